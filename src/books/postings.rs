//! What an event posts. No I/O and no clock.
//!
//! Each rule says where money stands in one state. An event posts the difference between the states before and
//! after it, so that corrections, late fees and late successes need no rules of their own.

use chrono::NaiveDate;
use chrono_tz::Tz;
use counterfoil_aggregates::payment::{Payment, PaymentStatus, Settlement};
use counterfoil_aggregates::transfer::{Transfer, TransferStatus};
use counterfoil_aggregates::{Currency, Timestamp};
use counterfoil_projections::State;
use rust_decimal::Decimal;
use strum::VariantArray;

use super::figures::Measure::*;
use super::figures::{Figures, Measure};

/// A balanced change to one day's books.
pub struct Entry {
    pub day: NaiveDate,
    pub currency: Currency,
    pub figures: Figures,
}

/// A part of where an object's money stands.
struct Part {
    /// When that money moved. Without it, a change belongs to the day on which it was recorded.
    moved_at: Option<Timestamp>,
    currency: Currency,
    figures: Figures,
}

/// Where the money of one payment or refund stands.
#[derive(Default)]
pub struct Holdings([Option<Part>; 3]);

impl Holdings {
    pub fn of(state: &State) -> Self {
        match state {
            State::Payment(payment) => {
                Self([taking(payment), confirm(payment), Some(standing(payment))])
            }
            State::Refund(refund) => Self([payout(&refund.transfer), None, None]),
            _ => Self::default(),
        }
    }
}

/// The entries of the event, recorded at `now`, that led from `before` to `after`.
pub fn entries(
    before: Holdings,
    after: Holdings,
    now: Timestamp,
    zone: Tz,
    mut post: impl FnMut(Entry),
) {
    let entry = |part: Part| Entry {
        day: part
            .moved_at
            .unwrap_or(now)
            .with_timezone(&zone)
            .date_naive(),
        currency: part.currency,
        figures: part.figures,
    };
    for (before, after) in before.0.into_iter().zip(after.0) {
        let mut undone = before.map(|part| {
            entry(Part {
                // Money that came back did so today. Only a correction restates an earlier day.
                moved_at: part.moved_at.filter(|_| after.is_some()),
                figures: -part.figures,
                ..part
            })
        });
        let mut done = after.map(entry);
        if let Some(done) = &mut done
            && let Some(undone) =
                undone.take_if(|undone| (undone.day, undone.currency) == (done.day, done.currency))
        {
            done.figures += &undone.figures;
        }
        for entry in undone.into_iter().chain(done) {
            if entry.figures.has_any(Measure::VARIANTS) {
                post(entry);
            }
        }
    }
}

/// What the channel took from the payer, in the currency that it reported.
fn taking(payment: &Payment) -> Option<Part> {
    let paid = payment.paid?;
    let amount = paid.money.amount;
    let mut figures = Figures::default();
    let place = if is_held(payment) {
        HeldForConfirmation
    } else {
        AtChannel
    };
    figures.post(place, owner(payment), amount);
    figures.post(Fees, AtChannel, payment.receipt.fee.unwrap_or_default());
    (figures[Payments], figures[Paid]) = (Decimal::ONE, amount);
    match payment.status {
        PaymentStatus::Stranded => figures[PaidStranded] = amount,
        PaymentStatus::Mismatched => figures[PaidMismatched] = amount,
        _ => {}
    }
    Some(Part {
        moved_at: Some(payment.receipt.occurred_at.unwrap_or(paid.at)),
        currency: paid.money.currency,
        figures,
    })
}

fn confirm(payment: &Payment) -> Option<Part> {
    transferred(
        &payment.confirm.as_ref()?.transfer,
        AtChannel,
        HeldForConfirmation,
    )
}

fn payout(refund: &Transfer) -> Option<Part> {
    let mut part = transferred(refund, RefundsInFlight, AtChannel)?;
    (part.figures[Refunds], part.figures[Refunded]) = (Decimal::ONE, refund.spent);
    Some(part)
}

/// One that a query says was reversed stays spent until it is abandoned.
fn transferred(transfer: &Transfer, debit: Measure, credit: Measure) -> Option<Part> {
    (transfer.status == TransferStatus::Succeeded).then(|| {
        let mut figures = Figures::default();
        figures.post(debit, credit, transfer.spent);
        figures.post(Fees, AtChannel, transfer.receipt.fee.unwrap_or_default());
        Part {
            moved_at: transfer.receipt.occurred_at.or(transfer.ended_at),
            currency: transfer.money.currency,
            figures,
        }
    })
}

/// What refunds have claimed of a payment, and how far it has come. A refund's own payout clears its claim.
fn standing(payment: &Payment) -> Part {
    let mut figures = Figures::default();
    let (budget, refunded) = (payment.budget(), payment.refunded());
    let claimed = refunded + payment.refunding();
    let covered = claimed.min(budget);
    figures.post(owner(payment), RefundsInFlight, covered);
    figures.post(OverRefunded, RefundsInFlight, claimed - covered);
    if is_held(payment) {
        // Refunds are paid from what is still held, as far as that goes.
        let confirmed = payment.confirm.as_ref().map(|latest| latest.transfer.spent);
        let held = budget - confirmed.unwrap_or_default();
        figures.post(AtChannel, HeldForConfirmation, refunded.min(held));
    }
    let asked = payment.terms.money;
    figures[Created] = Decimal::ONE;
    if payment.status == PaymentStatus::Succeeded {
        (figures[Succeeded], figures[Volume]) = (Decimal::ONE, asked.amount);
    }
    if payment.told_over_at.is_some() {
        figures[EndedUnpaid] = Decimal::ONE;
    }
    if payment.status.is_unconcluded() {
        figures[Unconcluded] = asked.amount;
    }
    Part {
        moved_at: None,
        currency: asked.currency,
        figures,
    }
}

/// Whose a paid payment's money is.
fn owner(payment: &Payment) -> Measure {
    match payment.status {
        PaymentStatus::Stranded => Stranded,
        PaymentStatus::Mismatched => Mismatched,
        _ => OwedToMerchant,
    }
}

fn is_held(payment: &Payment) -> bool {
    payment.status == PaymentStatus::Succeeded && payment.terms.settlement == Settlement::Delayed
}
