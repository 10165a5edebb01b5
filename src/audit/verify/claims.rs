//! The rules across aggregates, kept as double entry.
//!
//! A payment and its refund or order each state what they share, and the two statements cancel. Both
//! sides change in one command, so only the claims of the last few events are ever open.

use std::collections::hash_map::Entry;

use counterfoil_aggregates::Currency;
use counterfoil_aggregates::payment::{Payment, PaymentStatus, Standing};
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::transfer::TransferStatus;
use counterfoil_projections::State;
use foldhash::HashMap;
use rust_decimal::Decimal;

use super::findings::{Check, Findings};

/// Far more than one command leaves open. Past it the log is broken, and the earliest are reported.
const MAX_OPEN_CLAIMS: usize = 10_000;

#[derive(PartialEq, Eq, Hash)]
struct Claim {
    payment_no: String,
    about: About,
}

#[derive(PartialEq, Eq, Hash)]
enum About {
    /// A refund's number, and what it holds of the payment.
    Refund(String, Hold),
    /// An automatic refund returns this stranded payment.
    Return,
    /// The payment is an attempt at this order.
    Attempt(String),
    /// The payment is the one that paid this order.
    Win(String),
}

#[derive(PartialEq, Eq, Hash)]
enum Hold {
    InFlight(Decimal, Currency),
    Spent(Decimal, Currency),
    Released,
}

#[derive(Default)]
pub(super) struct Balance {
    /// Positive if only the payment says so. With the position of an event of that side.
    open: HashMap<Claim, (i64, i64)>,
    closed: bool,
}

impl Balance {
    /// `sign` is 1 to enter a state's claims, and -1 to withdraw them.
    pub fn post(&mut self, state: &State, sign: i64, position: i64) {
        let mut enter = |side: i64, payment_no: &str, about| {
            let payment_no = payment_no.to_owned();
            self.enter(Claim { payment_no, about }, side * sign, position);
        };
        match state {
            State::Payment(payment) => {
                for about in of_payment(payment) {
                    enter(1, &payment.terms.payment_no, about);
                }
            }
            State::Refund(refund) => {
                for about in of_refund(refund) {
                    enter(-1, &refund.terms.payment_no, about);
                }
            }
            State::Order(order) => {
                for payment_no in &order.attempts {
                    enter(-1, payment_no, About::Attempt(order.order_no.clone()));
                }
                if let Some(payment_no) = &order.paid_by {
                    enter(-1, payment_no, About::Win(order.order_no.clone()));
                }
            }
            _ => {}
        }
    }

    pub fn absorb(&mut self, later: Self, findings: &mut Findings) {
        if !self.closed {
            for (claim, (count, position)) in later.open {
                self.enter(claim, count, position);
            }
        }
        if self.open.len() > MAX_OPEN_CLAIMS {
            self.close(findings);
        }
    }

    /// Reports each claim that only one side makes.
    pub fn close(&mut self, findings: &mut Findings) {
        self.closed = true;
        for (claim, (count, position)) in self.open.drain() {
            findings.add(Check::Money, position, claim.unmatched(count > 0));
        }
    }

    fn enter(&mut self, claim: Claim, count: i64, position: i64) {
        match self.open.entry(claim) {
            Entry::Vacant(entry) => _ = entry.insert((count, position)),
            Entry::Occupied(entry) if entry.get().0 + count == 0 => _ = entry.remove(),
            Entry::Occupied(mut entry) => entry.get_mut().0 += count,
        }
    }
}

fn of_payment(payment: &Payment) -> impl Iterator<Item = About> {
    let currency = payment.terms.money.currency;
    let refunds = payment.refunds.iter().map(move |held| {
        let hold = match held.standing {
            Standing::InFlight => Hold::InFlight(held.amount, currency),
            Standing::Spent => Hold::Spent(held.amount, currency),
            Standing::Released => Hold::Released,
        };
        About::Refund(held.refund_no.clone(), hold)
    });
    let order = payment.terms.order_no.as_ref();
    let won = order.filter(|_| payment.status == PaymentStatus::Succeeded);
    refunds
        .chain((payment.status == PaymentStatus::Stranded).then_some(About::Return))
        .chain(order.cloned().map(About::Attempt))
        .chain(won.cloned().map(About::Win))
}

fn of_refund(refund: &Refund) -> impl Iterator<Item = About> {
    let (terms, transfer) = (&refund.terms, &refund.transfer);
    let hold = match transfer.status {
        TransferStatus::Created | TransferStatus::Refunding => {
            Hold::InFlight(terms.money.amount, terms.money.currency)
        }
        TransferStatus::Succeeded => Hold::Spent(transfer.spent, terms.money.currency),
        TransferStatus::Failed => Hold::Released,
    };
    std::iter::once(About::Refund(terms.refund_no.clone(), hold))
        .chain(terms.automatic.then_some(About::Return))
}

impl Claim {
    fn unmatched(&self, by_payment: bool) -> String {
        let payment = format!("payment {}", self.payment_no);
        let (statement, other) = match &self.about {
            About::Refund(refund_no, hold) => {
                let hold = match hold {
                    Hold::InFlight(amount, currency) => format!("holds {amount} {currency}"),
                    Hold::Spent(amount, currency) => format!("spent {amount} {currency}"),
                    Hold::Released => "failed, and holds nothing".to_owned(),
                };
                (format!("refund {refund_no} {hold} of {payment}"), "refund")
            }
            About::Return => (format!("{payment} is being returned as stranded"), "refund"),
            About::Attempt(order) => (format!("{payment} is for order {order}"), "order"),
            About::Win(order) => (format!("order {order} was paid by {payment}"), "order"),
        };
        let (says, denies) = match by_payment {
            true => ("payment", other),
            false => (other, "payment"),
        };
        format!("the {says} says that {statement}, and the {denies} does not")
    }
}
