//! What a node does around the real use cases: it commits, calls, hears and crashes.

use counterfoil::ledger::leases::{self, Lease, Work};
use counterfoil::ledger::refresh::prompt;
use counterfoil::ledger::reports::{hear_payment, hear_refund};
use counterfoil::store::{Stop, Unit};
use counterfoil::{Error, Result};
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::{Report, Source};
use counterfoil_aggregates::schedule::Action;
use counterfoil_aggregates::{StreamId, Timestamp};
use counterfoil_projections::Tracked;

use super::agenda::MINUTE;
use super::channel::{Call, Callback, Key, Kind, Reply, Request};
use super::faults::{Fault, Manner};
use super::memory::{cny, fen};
use super::world::{Step, World};

/// The default `channel-timeout`, in seconds.
pub const TIMEOUT: i64 = 10;
const MAX_CALLBACK_ATTEMPTS: u32 = 4;

/// What a node remembers of a call until it has recorded the answer.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    node: usize,
    life: u32,
    object: StreamId,
    is_refund: bool,
    source: Source,
    version: u64,
    recorded_at: Timestamp,
    attempt: Option<usize>,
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

    pub fn reconcile(&mut self, id: StreamId) {
        if let Some(claimed) = self.commit(|unit| leases::claim(unit, id)) {
            let claimed = claimed.expect("due work can be claimed");
            claimed.into_iter().for_each(|work| self.dispatch(work));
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
        let ticket = self.ticket(payment, None, Source::CreateResult);
        self.call(ticket, call, payment, order_key(payment));
    }

    pub fn dispatch(&mut self, work: Work) {
        let (payment, refund) = (work.payment.clone(), work.refund.clone());
        let send = |kind, amount: Option<_>| Call::Send {
            kind,
            fen: fen(amount.expect("it has what it is to send")),
        };
        let (call, source) = match work.action {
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
        let is_closing = payment.status.is_unconcluded() && !payment.closes.is_empty();
        if call == Call::Query && is_closing && self.dice.manner == Manner::Huifu {
            let ticket = self.ticket(&payment, None, Source::CloseResult);
            self.call(ticket, Call::QueryClose, &payment, own.clone());
        }
        let ticket = Ticket {
            attempt: lease.attempt,
            ..self.ticket(&payment, refund.as_ref(), source)
        };
        self.call(ticket, call, &payment, own);
    }

    fn ticket(
        &mut self,
        payment: &Tracked<Payment>,
        refund: Option<&Tracked<Refund>>,
        source: Source,
    ) -> Ticket {
        let node = self.dice.pick(&[0, 1]);
        let (object, version) = refund.map_or((payment.id, payment.version), |r| (r.id, r.version));
        Ticket {
            node,
            life: self.lives[node],
            object,
            is_refund: refund.is_some(),
            source,
            version,
            recorded_at: self.now(),
            attempt: None,
        }
    }

    fn call(&mut self, ticket: Ticket, call: Call, payment: &Payment, own: Key) {
        let request = Request {
            call,
            order: order_key(payment),
            own,
            very_late: false,
        };
        self.check_call(&request);
        let frozen = self.dice.hit(Fault::FrozenBeforeCall);
        let most = if frozen { 2 * TIMEOUT } else { 0 };
        self.plan(0, most, Step::Depart(ticket, request));
    }

    pub fn depart(&mut self, ticket: Ticket, request: Request) {
        let is_in_time = (self.now() - ticket.recorded_at).num_seconds() < TIMEOUT;
        if is_in_time && self.lives[ticket.node] == ticket.life {
            self.carry(ticket, request);
        }
    }

    pub fn hear(&mut self, ticket: Ticket, reply: Reply) {
        if self.lives[ticket.node] != ticket.life {
            return;
        }
        let report = Report {
            seen_version: Some(ticket.version),
            began_at: Some(ticket.recorded_at).filter(|_| self.dates_reports),
            attempt: ticket.attempt,
            ..report(ticket.source, reply)
        };
        self.report(ticket.object, ticket.is_refund, report);
    }

    /// False if it was not acknowledged.
    fn report(&mut self, id: StreamId, is_refund: bool, report: Report) -> bool {
        let before = self.standing(id, is_refund);
        let heard = self.commit(|unit| match is_refund {
            true => hear_refund(unit, id, report.clone()).map(drop),
            false => hear_payment(unit, id, report.clone()).map(drop),
        });
        let Some(heard) = heard else { return false };
        heard.expect("no report is refused");
        let after = self.standing(id, is_refund);
        self.tally.add_ruling(&report, before, after);
        true
    }

    pub fn receive(&mut self, callback: Callback, attempt: u32) {
        let number = callback.refund.as_ref().unwrap_or(&callback.order);
        let id: StreamId = number.parse().expect("it is a trace_no");
        if !self.past.contains_key(&id) {
            return;
        }
        let acknowledged = if self.dice.manner == Manner::Leshouying {
            let payment: StreamId = callback.order.parse().expect("it is a trace_no");
            let prompted = self.commit(|unit| {
                for held in &prompt::<Payment>(unit, payment, Action::QueryPayment)?.refunds {
                    prompt::<Refund>(
                        unit,
                        unit.id::<Refund>(&held.refund_no),
                        Action::QueryRefund,
                    )?;
                }
                Ok(())
            });
            prompted.is_some()
        } else {
            let report = report(Source::Callback, callback.says.clone());
            self.report(id, callback.refund.is_some(), report)
        };
        if !acknowledged && (callback.insistent || attempt < MAX_CALLBACK_ATTEMPTS) {
            self.plan(5, MINUTE, Step::CallBack(callback, attempt + 1));
        }
    }

    fn standing(&self, id: StreamId, is_refund: bool) -> (&'static str, u64) {
        if is_refund {
            let refund = self.memory.get::<Refund>(id);
            (refund.transfer.status.into(), refund.version)
        } else {
            let payment = self.memory.get::<Payment>(id);
            (payment.status.into(), payment.version)
        }
    }
}

fn order_key(payment: &Payment) -> Key {
    Key {
        number: payment.terms.trace_no.to_string(),
        stamp: payment.created_at,
    }
}

/// An adapter's part, less the wire.
fn report(source: Source, reply: Reply) -> Report {
    let mut report = Report {
        money: reply.fen.map(cny),
        merchant_id: reply.merchant.map(str::to_owned),
        retryable: reply.retryable,
        ..Report::new(source, reply.outcome)
    };
    report.evidence.channel_serial = reply.serial;
    report
}
