//! The channel's refunds and confirms.

use counterfoil_aggregates::Timestamp;
use counterfoil_aggregates::report::Outcome;

use super::super::agenda::{HOUR, MINUTE};
use super::super::faults::{Dice, Fault, Manner};
use super::{Channel, Event, Key, Reply, Request, STALE_FOR, thinned};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Refund,
    Confirm,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TransferState {
    Working,
    /// It reads as working, for ever.
    Hung,
    Done,
    Failed,
    /// The payer's bank sent the money back.
    Reversed,
}

#[derive(Debug)]
pub struct Transfer {
    pub key: Key,
    pub kind: Kind,
    pub order: usize,
    pub fen: i64,
    pub state: TransferState,
    /// A query called it over, and it was not. A false reply or callback alone is no such excuse.
    pub misled: bool,
    falsely_refused: bool,
    changed_at: Timestamp,
}

impl Transfer {
    pub fn moves_money(&self) -> bool {
        matches!(self.state, TransferState::Working | TransferState::Done)
    }
}

impl Channel {
    pub(super) fn send(
        &mut self,
        request: &Request,
        order: usize,
        (kind, mut fen): (Kind, i64),
        now: Timestamp,
        dice: &mut Dice,
    ) -> Reply {
        // Leshouying gives the dangerous answer to "is a repeated number paid again?".
        let known = self.transfers.iter().position(|t| t.key == request.own);
        if let Some(known) = known.filter(|_| dice.manner != Manner::Leshouying) {
            return match dice.pick(&[None, Some(Outcome::Unknown), Some(Outcome::Failed)]) {
                None => self.describe_transfer(known, dice),
                Some(outcome) => {
                    self.transfers[known].falsely_refused |= outcome == Outcome::Failed;
                    outcome.into()
                }
            };
        }
        if dice.hit(Fault::RefusedForNow) {
            return Reply {
                retryable: true,
                ..Outcome::Failed.into()
            };
        }
        let is_confirmed = (self.transfers.iter())
            .any(|t| t.order == order && t.kind == Kind::Confirm && t.moves_money());
        if kind == Kind::Confirm && is_confirmed || dice.hit(Fault::RefusedForGood) {
            return Outcome::Failed.into();
        }
        if kind == Kind::Refund && dice.hit(Fault::OtherAmountRefunded) {
            fen += 1;
        }
        let (index, falsely_refused) = (self.transfers.len(), dice.hit(Fault::FalseFailureReply));
        self.transfers.push(Transfer {
            key: request.own.clone(),
            kind,
            order,
            fen,
            state: TransferState::Working,
            misled: request.very_late,
            falsely_refused,
            changed_at: now,
        });
        if kind == Kind::Refund && self.lies_in_callback(Fault::FalseFailureCallback, dice) {
            self.call_back(order, Some(index), Outcome::Failed.into());
        }
        self.decide_fate(index, now, dice);
        if falsely_refused {
            Outcome::Failed.into()
        } else {
            self.describe_transfer(index, dice)
        }
    }

    fn decide_fate(&mut self, index: usize, now: Timestamp, dice: &mut Dice) {
        let (state, wait) = if dice.hit(Fault::TransferNeverEnds) {
            return self.transfers[index].state = TransferState::Hung;
        } else if dice.hit(Fault::TransferFails) {
            (TransferState::Failed, dice.seconds(0, 10 * MINUTE))
        } else if dice.hit(Fault::TransferTakesDays) {
            (TransferState::Done, dice.seconds(20 * HOUR, 40 * HOUR))
        } else if dice.chance(70) {
            (TransferState::Done, dice.seconds(0, 3 * MINUTE))
        } else {
            return self.finish(index, TransferState::Done, now, dice);
        };
        self.agenda.plan(now + wait, Event::Finish(index, state));
    }

    pub(super) fn query_transfer(&mut self, key: &Key, now: Timestamp, dice: &mut Dice) -> Reply {
        let Some(index) = self.transfers.iter().position(|t| t.key == *key) else {
            return self.denial.into();
        };
        let transfer = &mut self.transfers[index];
        let is_stale = now < transfer.changed_at + STALE_FOR && dice.hit(Fault::StaleAnswer);
        let lie = match transfer.state {
            TransferState::Working | TransferState::Hung if is_stale => self.denial,
            _ if is_stale => Outcome::Pending,
            _ if transfer.moves_money() && dice.hit(Fault::FalseFailureQuery) => Outcome::Failed,
            _ => return self.describe_transfer(index, dice),
        };
        transfer.misled |=
            lie == Outcome::Failed || lie == Outcome::NotFound && transfer.falsely_refused;
        lie.into()
    }

    pub(super) fn finish(
        &mut self,
        index: usize,
        state: TransferState,
        now: Timestamp,
        dice: &mut Dice,
    ) {
        let transfer = &mut self.transfers[index];
        (transfer.state, transfer.changed_at) = (state, now);
        let is_paid_refund = transfer.kind == Kind::Refund && state == TransferState::Done;
        let (order, says) = (transfer.order, self.describe_transfer(index, dice));
        if is_paid_refund && self.lies_in_callback(Fault::SecondSerial, dice) {
            let serial = Some("second".to_owned());
            self.call_back(
                order,
                Some(index),
                Reply {
                    serial,
                    ..says.clone()
                },
            );
        }
        self.call_back(order, Some(index), says);
        if is_paid_refund && self.calls_back && dice.hit(Fault::RefundReversed) {
            let at = now + dice.seconds(MINUTE, 2 * HOUR);
            self.agenda
                .plan(at, Event::Finish(index, TransferState::Reversed));
        }
    }

    /// What its staff write to an operator who asks whether this number will never be paid.
    pub fn writes_off(&self, number: &str, dice: &mut Dice) -> bool {
        let pays = |transfer: &Transfer| transfer.key.number == number && transfer.moves_money();
        !self.transfers.iter().any(pays) || dice.hit(Fault::WrongWrittenAnswer)
    }

    fn describe_transfer(&self, index: usize, dice: &mut Dice) -> Reply {
        let transfer = &self.transfers[index];
        let mut reply = Reply::from(match transfer.state {
            TransferState::Working | TransferState::Hung => Outcome::Pending,
            TransferState::Done => Outcome::Succeeded,
            TransferState::Failed | TransferState::Reversed => Outcome::Failed,
        });
        reply.serial = Some(format!("transfer-{index}"));
        // With no amount it would be taken for the amount asked, and only a statement could tell.
        Reply {
            fen: Some(transfer.fen),
            ..thinned(reply, dice)
        }
    }
}
