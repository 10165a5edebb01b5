//! The channel's orders, and the payers who may pay them.

use counterfoil_aggregates::Timestamp;
use counterfoil_aggregates::report::Outcome;

use super::super::agenda::{HOUR, MINUTE};
use super::super::faults::{Dice, Fault, Manner};
use super::super::memory::{OTHER_MERCHANT, OUR_MERCHANT};
use super::{Channel, Event, Key, Reply, Request, STALE_FOR, TransferState, thinned};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OrderState {
    Unpaid,
    Paid { fen: i64, merchant: &'static str },
    Closed,
}

#[derive(Debug)]
pub struct Order {
    pub key: Key,
    pub fen: i64,
    pub state: OrderState,
    /// A reply or a query called it over, and it was not. A false callback is no such excuse.
    pub misled: bool,
    /// A query said that there is no such order.
    pub denied: bool,
    changed_at: Timestamp,
    closable: bool,
    unscanned: bool,
}

impl Channel {
    pub(super) fn create(
        &mut self,
        request: &Request,
        fen: i64,
        expires_at: Timestamp,
        now: Timestamp,
        dice: &mut Dice,
    ) -> Reply {
        if dice.hit(Fault::CreateRefused) {
            return Outcome::Failed.into();
        }
        let (order, false_failure) = (self.orders.len(), dice.hit(Fault::FalseFailureReply));
        self.orders.push(Order {
            key: request.order.clone(),
            fen,
            state: OrderState::Unpaid,
            misled: false_failure || request.very_late,
            denied: false,
            changed_at: now,
            closable: !dice.hit(Fault::CannotClose),
            unscanned: dice.hit(Fault::UnknownUntilScanned),
        });
        self.agenda.plan(expires_at, Event::Expire(order));
        let lifetime = (expires_at - now).num_seconds().max(0);
        if let Some(within) = dice.pick(&[Some(1), Some(MINUTE), Some(lifetime), None]) {
            let at = now + dice.seconds(0, within);
            self.agenda.plan(at, Event::Pay(order));
        }
        if self.lies_in_callback(Fault::FalseFailureCallback, dice) {
            let outcome = dice.pick(&[Outcome::Failed, Outcome::Closed]);
            self.call_back(order, None, outcome.into());
        }
        if self.lies_in_callback(Fault::FalseSuccessCallback, dice) {
            self.call_back(order, None, Outcome::Succeeded.into());
        }
        if false_failure {
            Outcome::Failed.into()
        } else {
            self.describe(order, dice)
        }
    }

    pub(super) fn query(&mut self, index: usize, now: Timestamp, dice: &mut Dice) -> Reply {
        let is_refunded = (self.transfers.iter())
            .any(|transfer| transfer.order == index && transfer.state == TransferState::Done);
        let order = &mut self.orders[index];
        let is_stale = now < order.changed_at + STALE_FOR && dice.hit(Fault::StaleAnswer);
        let lie = match order.state {
            OrderState::Unpaid if is_stale || order.unscanned && dice.stormy => self.denial,
            _ if is_stale => Outcome::Pending,
            OrderState::Closed => return self.describe(index, dice),
            _ if is_refunded && dice.hit(Fault::FailedOnceRefunded) => Outcome::Failed,
            _ if dice.hit(Fault::FalseFailureQuery) => Outcome::Failed,
            _ => return self.describe(index, dice),
        };
        order.misled |= lie == Outcome::Failed;
        order.denied |= lie == Outcome::NotFound;
        lie.into()
    }

    pub(super) fn close(&mut self, order: usize, now: Timestamp, dice: &mut Dice) -> Reply {
        let outcome = match self.orders[order].state {
            OrderState::Paid { .. } if dice.manner != Manner::Leshouying => Outcome::AlreadyPaid,
            OrderState::Unpaid if self.orders[order].closable => {
                if dice.hit(Fault::CloseSlow) {
                    let at = now + dice.seconds(1, 5 * MINUTE);
                    self.agenda.plan(at, Event::Close(order));
                    Outcome::Pending
                } else {
                    self.shut(order, now, dice);
                    Outcome::Closed
                }
            }
            _ => Outcome::Failed,
        };
        outcome.into()
    }

    pub(super) fn query_close(&self, order: usize) -> Reply {
        Reply::from(match self.orders[order].state {
            OrderState::Unpaid => Outcome::Pending,
            OrderState::Paid { .. } => Outcome::AlreadyPaid,
            OrderState::Closed => Outcome::Closed,
        })
    }

    pub(super) fn pay(&mut self, index: usize, now: Timestamp, dice: &mut Dice) {
        let order = &mut self.orders[index];
        let (mut fen, mut merchant) = (order.fen, OUR_MERCHANT);
        if dice.hit(Fault::OtherAmountPaid) {
            fen += dice.pick(&[-1, 1]);
        } else if dice.hit(Fault::OtherMerchantPaid) {
            merchant = dice.pick(&[OTHER_MERCHANT, "stranger"]);
        }
        (order.state, order.changed_at) = (OrderState::Paid { fen, merchant }, now);
        let mut says = self.describe(index, dice);
        if self.lies_in_callback(Fault::SecondSerial, dice) {
            let serial = Some("second".to_owned());
            self.call_back(
                index,
                None,
                Reply {
                    serial,
                    ..says.clone()
                },
            );
        }
        if self.lies_in_callback(Fault::WrongAmountInCallback, dice) {
            says.fen = Some(fen * 100);
        }
        self.call_back(index, None, says);
    }

    pub(super) fn expire(&mut self, order: usize, now: Timestamp, dice: &mut Dice) {
        if !dice.hit(Fault::ExpiresLate) {
            return self.shut(order, now, dice);
        }
        let (expiry, payer) = (dice.seconds(MINUTE, HOUR), dice.seconds(0, HOUR));
        self.agenda.plan(now + expiry, Event::Expire(order));
        self.agenda.plan(now + payer, Event::Pay(order));
    }

    pub(super) fn shut(&mut self, index: usize, now: Timestamp, dice: &mut Dice) {
        let order = &mut self.orders[index];
        (order.state, order.changed_at) = (OrderState::Closed, now);
        if dice.hit(Fault::PaidAfterClose) {
            order.misled = true;
            let at = now + dice.seconds(0, 10 * MINUTE);
            self.agenda.plan(at, Event::PayRegardless(index));
        }
        if dice.chance(50) {
            let says = self.describe(index, dice);
            self.call_back(index, None, says);
        }
    }

    /// The truth. Neither built-in channel has a word for "closed".
    fn describe(&self, order: usize, dice: &mut Dice) -> Reply {
        let mut reply = Reply::from(match self.orders[order].state {
            OrderState::Unpaid => Outcome::Pending,
            OrderState::Paid { .. } => Outcome::Succeeded,
            OrderState::Closed if dice.manner == Manner::External => Outcome::Closed,
            OrderState::Closed => Outcome::Failed,
        });
        if let OrderState::Paid { fen, merchant } = self.orders[order].state {
            (reply.fen, reply.merchant) = (Some(fen), Some(merchant));
        }
        reply.serial = Some(format!("order-{order}"));
        thinned(reply, dice)
    }
}
