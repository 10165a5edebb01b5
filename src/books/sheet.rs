//! The rows and totals of one report, added up from the summary, from events, or from both.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use counterfoil_aggregates::Currency;

use super::figures::{Cell, Figures, Measure, period_of};
use super::keeper::{Book, Booking};

/// Which entries count. Both days are included.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub from: Option<NaiveDate>,
    pub to: Option<NaiveDate>,
    pub channel: Option<String>,
    pub merchant_id: Option<String>,
    pub currency: Option<Currency>,
}

impl Scope {
    pub fn admits(&self, booking: &Booking) -> bool {
        let entry = &booking.entry;
        self.from.is_none_or(|from| from <= entry.day)
            && self.to.is_none_or(|to| entry.day <= to)
            && self.channel.as_ref().is_none_or(|it| it == booking.channel)
            && (self.merchant_id.as_ref()).is_none_or(|it| it == booking.merchant_id)
            && self.currency.is_none_or(|it| it == entry.currency)
    }
}

pub struct Sheet {
    pub measures: &'static [Measure],
    pub by_day: bool,
    pub scope: Scope,
    /// Rows begin after this one. Totals take in every row.
    pub after: Option<Cell>,
    pub rows: BTreeMap<Cell, Figures>,
    pub totals: BTreeMap<Currency, Figures>,
}

impl Sheet {
    pub fn new(measures: &'static [Measure], by_day: bool, scope: Scope) -> Self {
        Self {
            measures,
            by_day,
            scope,
            after: None,
            rows: BTreeMap::new(),
            totals: BTreeMap::new(),
        }
    }
}

impl Book for Sheet {
    fn enter(&mut self, booking: &Booking) {
        let entry = &booking.entry;
        if !entry.figures.has_any(self.measures) || !self.scope.admits(booking) {
            return;
        }
        *self.totals.entry(entry.currency).or_default() += &entry.figures;
        let cell = booking.cell(if self.by_day { period_of(entry.day) } else { 0 });
        if self.after.as_ref().is_none_or(|after| *after < cell) {
            *self.rows.entry(cell).or_default() += &entry.figures;
        }
    }
}
