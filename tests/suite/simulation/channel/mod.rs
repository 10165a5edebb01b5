//! A channel that keeps the true books. It shares only the words for outcomes with the ledger.
//!
//! It checks no budget, so that an over-refund shows in its books instead of being refused.

mod orders;
mod transfers;

use chrono::TimeDelta;
use counterfoil_aggregates::Timestamp;
use counterfoil_aggregates::report::Outcome;

pub use self::orders::{Order, OrderState};
pub use self::transfers::{Kind, Transfer, TransferState};
use super::agenda::Agenda;
use super::faults::{Dice, Fault, Manner};

/// How long after a change a query may still give the answer from before it.
const STALE_FOR: TimeDelta = TimeDelta::minutes(2);

/// The same number under another timestamp is another transaction.
#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    pub number: String,
    pub stamp: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Create { fen: i64, expires_at: Timestamp },
    Query,
    Close,
    QueryClose,
    Send { kind: Kind, fen: i64 },
    QueryTransfer,
}

impl Call {
    pub fn is_query(self) -> bool {
        matches!(self, Self::Query | Self::QueryClose | Self::QueryTransfer)
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub call: Call,
    pub order: Key,
    /// The close's, refund's or confirm's own. Otherwise the order's.
    pub own: Key,
    /// It was in transit for longer than the rules allow for.
    pub very_late: bool,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub outcome: Outcome,
    pub fen: Option<i64>,
    pub merchant: Option<&'static str>,
    pub serial: Option<String>,
    pub retryable: bool,
}

impl From<Outcome> for Reply {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            fen: None,
            merchant: None,
            serial: None,
            retryable: false,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Callback {
    pub order: String,
    pub refund: Option<String>,
    pub says: Reply,
    /// It is delivered in the end, because no query would ever find out what it says.
    pub insistent: bool,
}

/// What the channel and its payers do unasked.
#[derive(Debug)]
pub enum Event {
    Pay(usize),
    PayRegardless(usize),
    Expire(usize),
    Close(usize),
    Finish(usize, TransferState),
}

pub struct Channel {
    pub orders: Vec<Order>,
    pub transfers: Vec<Transfer>,
    pub agenda: Agenda<Event>,
    pub outbox: Vec<Callback>,
    pub calls_back: bool,
    /// What it says of a number that it does not have.
    pub denial: Outcome,
}

impl Channel {
    pub fn new(dice: &mut Dice) -> Self {
        let is_mute = dice.hit(Fault::NeverSaysNotFound);
        Self {
            orders: Vec::new(),
            transfers: Vec::new(),
            agenda: Agenda::default(),
            outbox: Vec::new(),
            calls_back: !dice.hit(Fault::NoCallbacks),
            denial: match dice.manner {
                _ if is_mute => Outcome::Unknown,
                Manner::Leshouying => Outcome::Failed,
                _ => Outcome::NotFound,
            },
        }
    }

    pub fn serve(&mut self, request: &Request, now: Timestamp, dice: &mut Dice) -> Reply {
        let order = self.orders.iter().position(|o| o.key == request.order);
        match (request.call, order) {
            (Call::Create { fen, expires_at }, None) => {
                self.create(request, fen, expires_at, now, dice)
            }
            // "Duplicate number", which says nothing about the first.
            (Call::Create { .. }, Some(_)) => Outcome::Unknown.into(),
            (Call::Send { .. }, None) => Outcome::Failed.into(),
            (_, None) => self.denial.into(),
            (Call::Query, Some(order)) => self.query(order, now, dice),
            (Call::Close, Some(order)) => self.close(order, now, dice),
            (Call::QueryClose, Some(order)) => self.query_close(order),
            (Call::Send { kind, fen }, Some(order)) => {
                self.send(request, order, (kind, fen), now, dice)
            }
            (Call::QueryTransfer, _) => self.query_transfer(&request.own, now, dice),
        }
    }

    pub fn happen(&mut self, event: Event, now: Timestamp, dice: &mut Dice) {
        match event {
            Event::Pay(order) | Event::Expire(order) | Event::Close(order)
                if self.orders[order].state != OrderState::Unpaid => {}
            Event::Pay(order) | Event::PayRegardless(order) => self.pay(order, now, dice),
            Event::Expire(order) => self.expire(order, now, dice),
            Event::Close(order) => self.shut(order, now, dice),
            Event::Finish(transfer, state) => self.finish(transfer, state, now, dice),
        }
    }

    fn call_back(&mut self, order: usize, refund: Option<usize>, says: Reply) {
        let transfer = refund.map(|refund| &self.transfers[refund]);
        if self.calls_back && transfer.is_none_or(|transfer| transfer.kind == Kind::Refund) {
            self.outbox.push(Callback {
                order: self.orders[order].key.number.clone(),
                refund: transfer.map(|transfer| transfer.key.number.clone()),
                insistent: transfer.is_some_and(|t| t.state == TransferState::Reversed),
                says,
            });
        }
    }

    fn lies_in_callback(&self, fault: Fault, dice: &mut Dice) -> bool {
        self.calls_back && dice.hit(fault)
    }
}

/// Every serial, amount and merchant in a message is optional.
fn thinned(mut reply: Reply, dice: &mut Dice) -> Reply {
    if dice.hit(Fault::FieldOmitted) {
        match dice.pick(&[0, 1, 2]) {
            0 => reply.fen = None,
            1 => reply.merchant = None,
            _ => reply.serial = None,
        }
    }
    reply
}
