//! What must hold after every commit, and of every call.

use chrono::TimeDelta;
use counterfoil_aggregates::payment::{Payment, PaymentStatus};
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::transfer::{Transfer, TransferStatus};
use counterfoil_aggregates::{Timestamp, TraceNo};
use counterfoil_projections::Tracked;

use super::channel::{self, Call, Kind, Order, OrderState, Request, TransferState};
use super::memory::OUR_MERCHANT;
use super::people::Moving;
use super::world::World;

/// What the merchant has been told of a payment, refund or confirm, by its number.
#[derive(Debug, Default)]
pub struct Past {
    status: &'static str,
    /// When it first read as cancelled, closed or failed.
    pub over_at: Option<Timestamp>,
    /// When the channel's own word first ended it.
    pub ended_at: Option<Timestamp>,
    /// An acknowledged callback said that it was paid.
    pub claimed: bool,
    /// The timestamp of its first send.
    stamp: Option<Timestamp>,
    /// When a refund was last sent, until a node hears a reply.
    pub unanswered_at: Option<Timestamp>,
}

impl World<'_> {
    pub fn order(&self, payment: &Payment) -> Option<&Order> {
        let number = payment.terms.trace_no.as_str();
        self.channel.orders.iter().find(|o| o.key.number == number)
    }

    pub fn transfer(&self, number: &TraceNo) -> Option<&channel::Transfer> {
        let transfers = self.channel.transfers.iter();
        let mut found = transfers.filter(|transfer| transfer.key.number == number.as_str());
        let first = found.next();
        assert!(found.next().is_none(), "{number} was carried out twice");
        first
    }

    /// A confirm that the ledger has since replaced did release the money.
    pub fn was_confirmed_before(&self, payment: &Payment) -> bool {
        let latest = payment.confirm.as_ref().map(|c| c.trace_no.as_str());
        self.channel.transfers.iter().any(|transfer| {
            (transfer.kind, transfer.state) == (Kind::Confirm, TransferState::Done)
                && self.channel.orders[transfer.order].key.number == payment.terms.trace_no.as_str()
                && Some(transfer.key.number.as_str()) != latest
        })
    }

    pub fn check_call(&mut self, request: &Request) {
        let (now, own) = (self.now(), &request.own);
        let is_query = request.call.is_query();
        assert!(
            is_query || !self.paused,
            "a paused channel was sent {request:?}"
        );
        if request.call == Call::Close {
            let age = now - request.order.stamp;
            assert!(age >= TimeDelta::minutes(1), "a close was sent too early");
        }
        let past = self.past.entry(own.number.parse().unwrap()).or_default();
        past.stamp = past.stamp.or((!is_query).then_some(own.stamp));
        let is_same = past.stamp.is_none_or(|first| first == own.stamp);
        assert!(is_same, "{request:?} has a new timestamp");
        if let Call::Send {
            kind: Kind::Refund, ..
        } = request.call
            && let Some(last) = past.unanswered_at.replace(now)
        {
            let has_landed = now - last >= TimeDelta::minutes(5);
            assert!(has_landed, "{request:?} follows a send still in transit");
        }
    }

    pub fn watch(&mut self) {
        let payments = self.memory.all::<Payment>();
        let fulfilled = payments
            .iter()
            .filter(|p| p.status == PaymentStatus::Succeeded);
        assert!(fulfilled.count() <= 1, "the order was fulfilled twice");
        for payment in &payments {
            self.watch_payment(payment);
            if let Some(confirm) = &payment.confirm {
                let (what, due_at) = (Moving::ConfirmOf(payment.id), payment.slot.due_at);
                self.watch_transfer(what, &confirm.trace_no, &confirm.transfer, due_at, payment);
            }
        }
        for refund in self.memory.all::<Refund>() {
            let payment_no = &refund.terms.payment_no;
            let payment = payments.iter().find(|p| p.terms.payment_no == *payment_no);
            let (what, number) = (Moving::Refund(refund.id), &refund.terms.trace_no);
            let due_at = refund.slot.due_at;
            self.watch_transfer(what, number, &refund.transfer, due_at, payment.unwrap());
        }
    }

    fn watch_payment(&mut self, payment: &Tracked<Payment>) {
        use PaymentStatus::*;
        let (number, status, now) = (&payment.terms.payment_no, payment.status, self.now());
        let is_due = payment.slot.due_at.is_some();
        assert!(
            is_due || !status.is_unconcluded(),
            "{number} has no due time"
        );
        let past = self.past.entry(payment.id).or_default();
        let before = std::mem::replace(&mut past.status, status.into());
        if before == past.status {
            return;
        }
        assert!(
            !matches!(before, "SUCCEEDED" | "STRANDED"),
            "{number} left {before}"
        );
        match status {
            CancelUnconfirmed => past.over_at = Some(now),
            Closed | CreateFailed => (past.over_at, past.ended_at) = (Some(now), Some(now)),
            Succeeded => assert_eq!(past.over_at, None, "{number} was over, and is fulfilled"),
            _ => {}
        }
        if status.is_paid() {
            let truth = self.order(payment).map(|order| (order.state, order.fen));
            assert!(
                matches!(truth, Some((OrderState::Paid { fen, merchant: OUR_MERCHANT }, asked)) if fen == asked),
                "{number} is {status}, and the channel has {truth:?}"
            );
        }
        self.notice_payment(payment);
    }

    fn watch_transfer(
        &mut self,
        what: Moving,
        number: &TraceNo,
        transfer: &Transfer,
        due_at: Option<Timestamp>,
        payment: &Tracked<Payment>,
    ) {
        let (status, now) = (transfer.status, self.now());
        assert!(
            due_at.is_some() || !transfer.is_in_flight(),
            "{number} has no due time"
        );
        let past = self
            .past
            .entry(number.as_str().parse().unwrap())
            .or_default();
        if std::mem::replace(&mut past.status, status.into()) == past.status {
            return;
        }
        if status == TransferStatus::Failed {
            past.over_at = Some(now);
            let mut latest = self
                .memory
                .log
                .iter()
                .rev()
                .take_while(|e| e.recorded_at == now);
            if !latest.any(|event| event.event_type.ends_with("abandoned")) {
                past.ended_at = Some(now);
            }
        }
        let is_inherited =
            matches!(what, Moving::ConfirmOf(_)) && self.was_confirmed_before(payment);
        if status == TransferStatus::Succeeded && !is_inherited {
            let truth = self.transfer(number).map(|truth| truth.state);
            assert!(
                matches!(truth, Some(TransferState::Done | TransferState::Reversed)),
                "{number} succeeded, and the channel has {truth:?}"
            );
        }
        self.notice_transfer(what, status, payment);
    }
}
