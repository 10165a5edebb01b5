//! What a whole file amounts to.

use std::collections::{BTreeMap, BTreeSet};

use chrono::NaiveDate;
use counterfoil_aggregates::money::Currency;
pub use counterfoil_aggregates::statement::{Coverage, Format, Totals};
use serde::{Deserialize, Serialize};

use super::{Cause, Kind, Row, Status};

const MAX_MERCHANTS: usize = 100_000;
const MAX_SKIPPED_KINDS: usize = 64;

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Days {
    pub first: NaiveDate,
    pub last: NaiveDate,
}

impl Days {
    fn widen(days: &mut Option<Self>, day: NaiveDate) {
        *days = Some(Self {
            first: days.map_or(day, |days| days.first.min(day)),
            last: days.map_or(day, |days| days.last.max(day)),
        });
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Summary {
    pub format: Format,
    pub coverage: Coverage,
    /// From Alipay's title lines, or the names in Huifu's archive.
    pub stated_days: Option<Days>,
    /// The span of the rows' own days.
    pub row_days: Option<Days>,
    /// Every merchant that a row or Alipay's title names.
    pub merchants: BTreeSet<String>,
    pub rows: u64,
    pub totals: BTreeMap<Currency, Totals>,
    /// Rows that are neither payment nor refund, by the file's word for them.
    pub skipped: BTreeMap<String, u64>,
    /// The archive members or sheets read. A plain file is one part with an empty name.
    pub parts: Vec<String>,
}

/// A summary in the making.
#[derive(Default)]
pub(super) struct Tally {
    shape: Option<(Format, Coverage)>,
    /// The first and last day of each part that states them.
    pub stated_days: BTreeSet<(NaiveDate, NaiveDate)>,
    row_days: Option<Days>,
    merchants: BTreeSet<String>,
    rows: u64,
    totals: BTreeMap<Currency, Totals>,
    skipped: BTreeMap<String, u64>,
    pub parts: Vec<String>,
}

impl Tally {
    pub fn begin(&mut self, part: &str, format: Format, coverage: Coverage) -> Result<(), Cause> {
        self.shape = match self.shape {
            Some((earlier, _)) if earlier != format => return Err(Cause::MixedFormats),
            Some((_, earlier)) if earlier != coverage => Some((format, Coverage::Both)),
            _ => Some((format, coverage)),
        };
        self.parts.push(part.to_owned());
        Ok(())
    }

    pub fn merchant(&mut self, id: &str) -> Result<(), Cause> {
        if !self.merchants.contains(id) {
            if self.merchants.len() == MAX_MERCHANTS {
                return Err(Cause::TooLarge("100,000 merchants in a statement"));
            }
            self.merchants.insert(id.to_owned());
        }
        Ok(())
    }

    pub fn skip(&mut self, kind: &str) -> Result<(), Cause> {
        if let Some(count) = self.skipped.get_mut(kind) {
            *count += 1;
        } else if self.skipped.len() == MAX_SKIPPED_KINDS {
            return Err(Cause::TooLarge("64 kinds of row in a statement"));
        } else {
            self.skipped.insert(kind.to_owned(), 1);
        }
        Ok(())
    }

    pub fn count(&mut self, row: &Row) {
        self.rows += 1;
        let totals = self.totals.entry(row.amount.currency).or_default();
        let (count, sum) = match row.kind {
            Kind::Payment => (&mut totals.payments, &mut totals.paid),
            Kind::Refund => (&mut totals.refunds, &mut totals.refunded),
        };
        *count += 1;
        if matches!(row.status, Status::Succeeded | Status::Pending) {
            *sum += row.amount.amount;
        }
        if let Some(fee) = row.fee {
            self.totals.entry(fee.currency).or_default().fees += fee.amount;
        }
        if let Some(day) = row.day {
            Days::widen(&mut self.row_days, day);
        }
    }

    /// `None` if no part was a statement.
    pub fn finish(self) -> Result<Option<Summary>, Cause> {
        let mut stated_days: Option<Days> = None;
        for (first, last) in self.stated_days {
            let next = stated_days.and_then(|days| days.last.succ_opt());
            if let Some(missing) = next.filter(|next| *next < first) {
                return Err(Cause::MissingDay(missing));
            }
            Days::widen(&mut stated_days, first);
            Days::widen(&mut stated_days, last);
        }
        Ok(self.shape.map(|(format, coverage)| Summary {
            format,
            coverage,
            stated_days,
            row_days: self.row_days,
            merchants: self.merchants,
            rows: self.rows,
            totals: self.totals,
            skipped: self.skipped,
            parts: self.parts,
        }))
    }
}
