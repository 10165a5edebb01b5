//! The merchant and the operators. They act on what the ledger tells them, and retry on silence.

use chrono::TimeDelta;
use counterfoil::channels::Payer;
use counterfoil::ledger::leases::Work;
use counterfoil::ledger::payments::{self, Confirmation, NewPayment};
use counterfoil::ledger::refresh::{prompt, prompt_payment};
use counterfoil::ledger::refunds::{self, NewRefund, advance};
use counterfoil::store::Unit;
use counterfoil_aggregates::StreamId;
use counterfoil_aggregates::channel::{Channel, ChannelCommand};
use counterfoil_aggregates::payment::{BARCODE, Payment, PaymentStatus, Settlement};
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::schedule::Action;
use counterfoil_aggregates::transfer::{TransferCommand, TransferStatus};
use counterfoil_projections::Tracked;

use super::agenda::{HOUR, MINUTE};
use super::faults::{Fault, Manner};
use super::memory::{CHANNEL, TENANT, fen, new_payment, new_refund};
use super::world::{Step, World};

const PRICE: i64 = 10_000;
const MAX_REFUNDS_ASKED: usize = 8;

#[derive(Clone, Copy, Debug)]
pub enum Moving {
    Refund(StreamId),
    ConfirmOf(StreamId),
}

#[derive(Clone, Debug)]
pub enum Act {
    Create(Box<NewPayment>),
    Close(StreamId),
    Refund(Box<NewRefund>, bool),
    Confirm(StreamId),
    RefreshPayment(StreamId),
    RefreshRefund(StreamId),
    /// For so many seconds.
    Pause(i64),
    Resume,
    AskToAbandon(Moving),
    Approve(Moving, &'static str),
}

impl World<'_> {
    /// One order, with up to three attempts to collect it.
    pub fn open_shop(&mut self) {
        let has_extras = self.dice.manner != Manner::Leshouying;
        for attempt in 0..self.dice.pick(&[1, 2, 3, 3]) {
            let mut asked = new_payment(&format!("P{attempt}"), "O", PRICE);
            let mut minutes = self.dice.pick(&[20, 20, 30, 30, 60, 120]);
            if has_extras && self.dice.chance(15) {
                (asked.method, minutes) = (Some(BARCODE.parse().unwrap()), 20);
                asked.payer = Some(Payer {
                    auth_code: Some("130000000000000000".to_owned()),
                    ip: Some("192.0.2.1".to_owned()),
                    ..Payer::default()
                });
            } else if self.dice.chance(4) {
                minutes = 36 * 60;
            }
            let expires_at = self.now() + TimeDelta::minutes(minutes);
            asked.expires_at = Some(expires_at.to_rfc3339().parse().unwrap());
            asked.settlement = (has_extras && self.dice.chance(40)).then_some(Settlement::Delayed);
            let within = self.dice.pick(&[1, MINUTE, 5 * MINUTE]);
            self.intend(0, attempt * within, Act::Create(asked.into()));
        }
        if self.dice.hit(Fault::Paused) {
            self.intend(MINUTE, 10 * MINUTE, Act::Pause(20 * MINUTE));
        }
    }

    fn intend(&mut self, least: i64, most: i64, act: Act) {
        self.plan(least, most, Step::Act(act));
    }

    fn race(&mut self, refresh: Act) {
        if self.dice.hit(Fault::RefreshRaces) {
            self.intend(0, 0, refresh);
        }
    }

    pub fn notice_payment(&mut self, payment: &Tracked<Payment>) {
        let id = payment.id;
        if self.dice.chance(20) {
            let within = self.dice.pick(&[10, 10 * MINUTE]);
            self.intend(0, within, Act::RefreshPayment(id));
        }
        match payment.status {
            PaymentStatus::Created if self.dice.chance(35) => {
                self.intend(0, 5 * MINUTE, Act::Close(id))
            }
            PaymentStatus::Succeeded => {
                for _ in 0..self.dice.pick(&[0, 1, 2, 3]) {
                    self.want_refund(payment, false);
                }
                if payment.terms.settlement == Settlement::Delayed {
                    self.intend(0, 10 * MINUTE, Act::Confirm(id));
                }
            }
            PaymentStatus::Stranded | PaymentStatus::Mismatched if self.dice.chance(50) => {
                let by_operator = self.dice.chance(80);
                self.want_refund(payment, by_operator);
            }
            _ => {}
        }
    }

    pub fn notice_transfer(&mut self, what: Moving, status: TransferStatus, of: &Tracked<Payment>) {
        if self.dice.chance(30) {
            let within = self.dice.pick(&[10 * MINUTE, 5 * HOUR]);
            self.intend(0, within, Act::AskToAbandon(what));
        }
        if self.dice.chance(20) {
            let refresh = match what {
                Moving::Refund(id) => Act::RefreshRefund(id),
                Moving::ConfirmOf(id) => Act::RefreshPayment(id),
            };
            self.intend(0, MINUTE, refresh);
        }
        // Trying again under a new number is what makes a false failure cost money.
        if status == TransferStatus::Failed && self.dice.stormy && self.dice.chance(70) {
            match what {
                Moving::Refund(_) => self.want_refund(of, true),
                Moving::ConfirmOf(id) => self.intend(0, 10 * MINUTE, Act::Confirm(id)),
            }
        }
    }

    fn want_refund(&mut self, payment: &Payment, by_operator: bool) {
        if self.refunds_asked < MAX_REFUNDS_ASKED && self.dice.stormy {
            self.refunds_asked += 1;
            let left = fen(payment.refundable()).max(1);
            let amount = self.dice.pick(&[left, left, 6_000, 4_000, 500]);
            let refund_no = format!("R{}", self.refunds_asked);
            let asked = new_refund(&refund_no, &payment.terms.payment_no, amount);
            let within = self.dice.pick(&[1, 10 * MINUTE]);
            self.intend(0, within, Act::Refund(asked.into(), by_operator));
        }
    }

    pub fn act(&mut self, act: Act) {
        let is_repeatable = matches!(act, Act::Create(_) | Act::Refund(..) | Act::Confirm(_));
        if self.try_to(&act).is_none() || is_repeatable && self.dice.hit(Fault::CommandRepeated) {
            self.intend(0, 30, act);
        }
    }

    /// `None` if no reply came. A refusal is a reply.
    fn try_to(&mut self, act: &Act) -> Option<()> {
        match *act {
            Act::Create(ref asked) => {
                let created = self.commit(|unit| payments::create(unit, asked))?;
                if let Some(new) = created.ok().filter(|created| created.is_new) {
                    self.dispatch_create(&new.object);
                    self.race(Act::RefreshPayment(new.object.id));
                }
            }
            Act::Refund(ref asked, by_operator) => {
                let created = self.commit(|unit| refunds::create(unit, asked, by_operator))?;
                if let Some(new) = created.ok().filter(|created| created.is_new) {
                    let payment = self.memory.get(TENANT.stream::<Payment>(&asked.payment_no));
                    self.race(Act::RefreshRefund(new.object.id));
                    self.send_first(Action::SendRefund, payment, Some(new.object));
                }
            }
            Act::Confirm(id) => {
                let left = self.memory.get::<Payment>(id).refundable();
                let is_named = !left.is_zero() && self.dice.chance(70);
                let amount = is_named.then(|| left.to_string().parse().unwrap());
                let asked = Confirmation { amount };
                let confirmed = self.commit(|unit| payments::confirm(unit, id, &asked))?;
                if let Some(new) = confirmed.ok().filter(|confirmed| confirmed.is_new) {
                    self.send_first(Action::SendConfirm, new.object, None);
                }
            }
            Act::Close(id) => _ = self.commit(|unit| payments::close(unit, id))?,
            Act::RefreshPayment(id) => _ = self.commit(|unit| prompt_payment(unit, id))?,
            Act::RefreshRefund(id) => {
                _ = self.commit(|unit| prompt::<Refund>(unit, id, Action::QueryRefund))?
            }
            Act::Pause(seconds) => {
                self.set_paused(true);
                self.intend(MINUTE, seconds, Act::Resume);
            }
            Act::Resume => self.set_paused(false),
            Act::AskToAbandon(what) => self.ask_to_abandon(what)?,
            Act::Approve(what, user) => {
                let (user, evidence) = (user.to_owned(), None);
                self.step(what, TransferCommand::ApproveAbandon { user, evidence })?;
            }
        }
        Some(())
    }

    fn send_first(
        &mut self,
        action: Action,
        payment: Tracked<Payment>,
        refund: Option<Tracked<Refund>>,
    ) {
        self.dispatch(Work {
            action,
            payment,
            refund,
            claimed_at: self.now(),
            overdue: TimeDelta::zero(),
        });
    }

    fn set_paused(&mut self, paused: bool) {
        let (id, command) = (TENANT.stream::<Channel>(CHANNEL), ChannelCommand::SetPaused);
        let case = |unit: &mut Unit| unit.record::<Channel>(id, command(paused));
        self.memory.run(case).unwrap();
        self.paused = paused;
    }

    fn ask_to_abandon(&mut self, what: Moving) -> Option<()> {
        let number = match what {
            Moving::Refund(id) => id.to_string(),
            Moving::ConfirmOf(id) => {
                let payment = self.memory.get::<Payment>(id);
                payment.confirm.as_ref().unwrap().trace_no.to_string()
            }
        };
        if self.channel.writes_off(&number, &mut self.dice) {
            let (user, evidence) = ("ann".to_owned(), "ticket 7".to_owned());
            if self.step(what, TransferCommand::RequestAbandon { user, evidence })? {
                let approver = self.dice.pick(&["ann", "bo", "bo", "bo"]);
                self.intend(0, MINUTE, Act::Approve(what, approver));
            }
        }
        Some(())
    }

    /// Whether it was allowed.
    fn step(&mut self, what: Moving, step: TransferCommand) -> Option<bool> {
        let outcome = self.commit(|unit| match what {
            Moving::Refund(id) => advance::<Refund>(unit, id, step.clone()).map(drop),
            Moving::ConfirmOf(id) => advance::<Payment>(unit, id, step.clone()).map(drop),
        });
        outcome.map(|outcome| outcome.is_ok())
    }
}
