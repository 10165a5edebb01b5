//! What a node does around the real use cases: it commits, calls, hears and crashes.

use std::fmt;
use std::rc::Rc;

use counterfoil::ledger::calls::{Answer, Standing};
use counterfoil::ledger::leases::{self, Lease, Work};
use counterfoil::ledger::reports::{hear_payment, hear_refund};
use counterfoil::store::{Stop, Unit};
use counterfoil::{Error, Result};
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::{Outcome, Report, Source};
use counterfoil_aggregates::schedule::Action;
use counterfoil_aggregates::{StreamId, Timestamp};
use counterfoil_projections::Tracked;

use super::agenda::MINUTE;
use super::channel::{Call, Key, Kind, Reply, Request};
use super::faults::{Fault, Manner};
use super::memory::{cny, fen};
use super::world::{Step, World};

/// The default `channel-timeout`, in seconds.
pub const TIMEOUT: i64 = 10;

/// What a node remembers of a call until it has recorded the answer.
#[derive(Clone)]
pub struct Ticket {
    node: usize,
    life: u32,
    payment: Tracked<Payment>,
    refund: Option<Tracked<Refund>>,
    call: Call,
    source: Source,
    recorded_at: Timestamp,
    attempt: Option<usize>,
    last_close: Option<Report>,
}

impl Ticket {
    /// Its payment or refund, and the version that it had.
    fn subject(&self) -> (StreamId, u64) {
        let payment = (self.payment.id, self.payment.version);
        (self.refund.as_ref()).map_or(payment, |refund| (refund.id, refund.version))
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (node, source, (id, version)) = (self.node, self.source, self.subject());
        write!(
            f,
            "node {node} {source} {id} v{version} {}",
            self.recorded_at.time()
        )
    }
}

impl World<'_> {
    /// `None` if the caller cannot tell whether it was committed.
    pub fn commit<T>(&mut self, case: impl Fn(&mut Unit) -> Result<T, Stop>) -> Option<Result<T>> {
        if self.dice.hit(Fault::CommitLost) {
            self.say(format_args!("    the commit is lost"));
            return None;
        }
        let outcome = self.memory.run(case);
        if let Err(Error::Refused(refusal)) = &outcome {
            self.say(format_args!("    refused: {refusal}"));
            self.tally.add_name(refusal.into());
        }
        self.watch();
        if self.dice.hit(Fault::CommitReplyLost) {
            self.say(format_args!("    the reply to the commit is lost"));
            return None;
        }
        Some(outcome)
    }

    /// Its calls are forgotten, and the log must give back the state that it had.
    pub fn crash(&mut self) {
        let node = self.dice.pick(&[0, 1]);
        self.say(format_args!("Node {node} crashes"));
        self.lives[node] += 1;
        self.memory.restart();
    }

    pub fn reconcile(&mut self) {
        let now = self.now();
        if let Some(claim) = self.memory.claims.iter().find(|c| c.due_at <= now).cloned() {
            self.say(format_args!("A callback's claim is weighed"));
            if let Some(weighed) = self.commit(|unit| claim.weigh(unit)) {
                weighed.expect("a claim can be weighed");
            }
        } else if let Some((_, id)) = self.memory.next_due()
            && let Some(claimed) = self.commit(|unit| leases::claim(unit, id))
            && let Some(work) = claimed.expect("due work can be claimed")
        {
            self.dispatch(work);
        }
        let away = self.dice.hit(Fault::ReconcilerAway);
        let pause = self.dice.seconds(0, if away { 20 * MINUTE } else { 1 });
        self.reconciler_back_at = self.now() + pause;
    }

    pub fn dispatch_create(&mut self, payment: &Tracked<Payment>) {
        let call = Call::Create {
            fen: fen(payment.terms.money.amount),
            expires_at: payment.terms.expires_at,
        };
        let ticket = self.ticket(payment.clone(), call, Source::CreateResult);
        self.call(ticket, order_key(payment));
    }

    pub fn dispatch(&mut self, work: Work) {
        let (payment, refund) = (work.payment.clone(), work.refund.clone());
        let send = |kind, amount: Option<_>| Call::Send {
            kind,
            fen: fen(amount.expect("it has what it is to send")),
        };
        let is_closing = payment.status.is_unconcluded() && !payment.closes.is_empty();
        let asks_about_close = is_closing && self.dice.manner == Manner::Huifu;
        let (call, source) = match work.action {
            Action::QueryPayment if asks_about_close => (Call::QueryClose, Source::CloseResult),
            Action::QueryPayment => (Call::Query, Source::QueryResult),
            Action::ClosePayment => (Call::Close, Source::CloseResult),
            Action::QueryRefund => (Call::QueryTransfer, Source::QueryResult),
            Action::QueryConfirm => (Call::QueryTransfer, Source::ConfirmQueryResult),
            Action::SendRefund => {
                let amount = refund.as_ref().map(|refund| refund.terms.money.amount);
                (send(Kind::Refund, amount), Source::CreateResult)
            }
            Action::SendConfirm => {
                let amount = payment.confirm.as_ref().map(|c| c.transfer.money.amount);
                (send(Kind::Confirm, amount), Source::ConfirmResult)
            }
        };
        let lease = Lease::from(work);
        let own = Key {
            number: lease.request_no,
            stamp: lease.requested_at,
        };
        let ticket = Ticket {
            refund,
            attempt: lease.attempt,
            ..self.ticket(payment, call, source)
        };
        self.call(ticket, own);
    }

    fn ticket(&mut self, payment: Tracked<Payment>, call: Call, source: Source) -> Ticket {
        let node = self.dice.pick(&[0, 1]);
        Ticket {
            node,
            life: self.lives[node],
            payment,
            refund: None,
            call,
            source,
            recorded_at: self.now(),
            attempt: None,
            last_close: None,
        }
    }

    fn call(&mut self, ticket: Ticket, own: Key) {
        let request = Request {
            call: ticket.call,
            order: order_key(&ticket.payment),
            own,
            very_late: false,
        };
        self.check_call(&request);
        let frozen = self.dice.hit(Fault::FrozenBeforeCall);
        let most = if frozen { 2 * TIMEOUT } else { 0 };
        self.plan(0, most, Step::Depart(ticket.into(), request));
    }

    pub fn depart(&mut self, ticket: Rc<Ticket>, request: Request) {
        let is_in_time = (self.now() - ticket.recorded_at).num_seconds() < TIMEOUT;
        if self.lives[ticket.node] == ticket.life && (is_in_time || ticket.call.is_query()) {
            self.carry(ticket, request);
        }
    }

    pub fn hear(&mut self, ticket: Rc<Ticket>, reply: Reply) {
        if self.lives[ticket.node] != ticket.life {
            return;
        }
        if ticket.call == Call::QueryClose {
            let query = Ticket {
                call: Call::Query,
                source: Source::QueryResult,
                last_close: Some(report(ticket.source, reply)),
                ..Ticket::clone(&ticket)
            };
            return self.call(query, order_key(&ticket.payment));
        }
        let (id, version) = ticket.subject();
        if !ticket.call.is_query() && reply.outcome != Outcome::Unknown {
            self.past.entry(id).or_default().unanswered_at = None;
        }
        let answer = Answer {
            before: Standing {
                payment: ticket.payment.clone(),
                refund: ticket.refund.clone(),
                checkout: None,
            },
            report: Report {
                seen_version: Some(version),
                began_at: self.dates_reports.then_some(ticket.recorded_at),
                attempt: ticket.attempt,
                ..report(ticket.source, reply.clone())
            },
            last_close: ticket.last_close.clone(),
        };
        let (manner, report) = (self.dice.manner, &answer.report);
        let is_recorded = self.rule_on(id, report, |unit| match (manner, &ticket.refund) {
            (Manner::External, Some(_)) => hear_refund(unit, id, report.clone()).map(drop),
            (Manner::External, None) => hear_payment(unit, id, report.clone()).map(drop),
            _ => answer.hear(unit).map(drop),
        });
        if !is_recorded && self.dice.chance(70) {
            self.plan(0, 16, Step::Hear(ticket, reply));
        }
    }

    /// Commits a use case that hears this report, and counts its ruling. False if no reply came.
    pub fn rule_on(
        &mut self,
        id: StreamId,
        report: &Report,
        case: impl Fn(&mut Unit) -> Result<(), Stop>,
    ) -> bool {
        let before = self.memory.standing(id);
        let Some(heard) = self.commit(case) else {
            return false;
        };
        heard.expect("no report is refused");
        self.tally
            .add_ruling(report, before, self.memory.standing(id));
        true
    }
}

fn order_key(payment: &Payment) -> Key {
    Key {
        number: payment.terms.trace_no.to_string(),
        stamp: payment.created_at,
    }
}

/// An adapter's part, less the wire.
pub fn report(source: Source, reply: Reply) -> Report {
    let mut report = Report {
        money: reply.fen.map(cny),
        merchant_id: reply.merchant.map(str::to_owned),
        retryable: reply.retryable,
        ..Report::new(source, reply.outcome)
    };
    report.evidence.channel_serial = reply.serial;
    report
}
