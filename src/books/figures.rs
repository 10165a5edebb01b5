//! What the books add up, and the cells that they add it into.

use std::cmp::Reverse;
use std::ops::{AddAssign, Index, IndexMut, Neg};

use chrono::{NaiveDate, TimeDelta};
use counterfoil_aggregates::Currency;
use rust_decimal::Decimal;
use strum::{EnumCount, IntoStaticStr, VariantArray};

use self::Measure::*;

/// Each is a column of `book_figures`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Measure {
    AtChannel,
    HeldForConfirmation,
    OverRefunded,
    Fees,
    OwedToMerchant,
    RefundsInFlight,
    Stranded,
    Mismatched,
    Payments,
    Paid,
    PaidStranded,
    PaidMismatched,
    Refunds,
    Refunded,
    Created,
    Succeeded,
    EndedUnpaid,
    Volume,
    Unconcluded,
}

/// Debits are positive and credits negative, so these always sum to zero.
pub const ACCOUNTS: &[Measure] = &[
    AtChannel,
    HeldForConfirmation,
    OverRefunded,
    Fees,
    OwedToMerchant,
    RefundsInFlight,
    Stranded,
    Mismatched,
];
pub const TAKINGS: &[Measure] = &[
    Payments,
    Paid,
    PaidStranded,
    PaidMismatched,
    Refunds,
    Refunded,
    Fees,
];
pub const ACTIVITY: &[Measure] = &[Created, Succeeded, EndedUnpaid, Volume];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures([Decimal; Measure::COUNT]);

impl Figures {
    /// The only way that an account changes.
    pub fn post(&mut self, debit: Measure, credit: Measure, amount: Decimal) {
        self[debit] += amount;
        self[credit] -= amount;
    }

    pub fn has_any(&self, measures: &[Measure]) -> bool {
        measures.iter().any(|measure| !self[*measure].is_zero())
    }

    pub fn count(&self, measure: Measure) -> i64 {
        i64::try_from(self[measure]).expect("it counts events")
    }

    pub fn amount(&self, measure: Measure, currency: Currency) -> Decimal {
        shown(self[measure], currency)
    }
}

/// At the currency's scale, or finer where a fee is. Nothing is rounded.
pub fn shown(amount: Decimal, currency: Currency) -> Decimal {
    let mut amount = amount.normalize();
    amount.rescale(amount.scale().max(currency.scale().unwrap_or(0)));
    amount
}

impl Index<Measure> for Figures {
    type Output = Decimal;

    fn index(&self, measure: Measure) -> &Decimal {
        &self.0[measure as usize]
    }
}

impl IndexMut<Measure> for Figures {
    fn index_mut(&mut self, measure: Measure) -> &mut Decimal {
        &mut self.0[measure as usize]
    }
}

impl AddAssign<&Self> for Figures {
    fn add_assign(&mut self, other: &Self) {
        for (sum, added) in self.0.iter_mut().zip(other.0) {
            if !added.is_zero() {
                *sum += added;
            }
        }
    }
}

impl Neg for Figures {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.map(Neg::neg))
    }
}

/// Cells sort as reports list them: the newest period first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cell {
    pub period: Reverse<i64>,
    pub channel: String,
    /// Empty if there is none.
    pub merchant_id: String,
    pub currency: Currency,
}

const FIRST_DAY: NaiveDate = NaiveDate::from_ymd_opt(1970, 1, 1).expect("it is a date");

pub fn period_of(day: NaiveDate) -> i64 {
    (day - FIRST_DAY).num_days()
}

pub fn day_of(period: i64) -> NaiveDate {
    FIRST_DAY + TimeDelta::days(period)
}
