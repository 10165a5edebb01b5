//! The record of each statement that was imported. A file changes no payment or refund.

use std::collections::{BTreeMap, BTreeSet};

use chrono::NaiveDate;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::issue::IssueType;
use crate::rules::{aggregate, words};
use crate::{Currency, Policy, Refusal, Rules, Timestamp, Verdict};

words! {
    "snake_case"
    pub enum Format { Huifu, Wechat, Alipay, Stripe, Generic }
}

words! {
    /// What the file would list if it had happened.
    "snake_case"
    pub enum Coverage { Payments, Refunds, Both }
}

/// Counts and fees take in every row. `paid` and `refunded` leave out failed and reversing rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = StatementTotals)]
pub struct Totals {
    pub payments: u64,
    pub paid: Decimal,
    pub refunds: u64,
    pub refunded: Decimal,
    pub fees: Decimal,
}

/// What a file speaks for. Within it, the file replaces every earlier one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = StatementScope)]
pub struct Scope {
    pub channel: String,
    /// In the channel's time zone.
    pub day: NaiveDate,
    /// The last day, which for a daily statement is `day`.
    pub through: NaiveDate,
    pub coverage: Coverage,
    /// Empty for the whole channel.
    pub merchants: BTreeSet<String>,
}

impl Scope {
    pub fn has_day(&self, day: NaiveDate) -> bool {
        (self.day..=self.through).contains(&day)
    }

    pub fn covers(&self, coverage: Coverage) -> bool {
        self.coverage == Coverage::Both || self.coverage == coverage
    }

    pub fn has_merchant(&self, merchant_id: &str) -> bool {
        self.merchants.is_empty() || self.merchants.contains(merchant_id)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.day <= other.through
            && other.day <= self.through
            && (self.covers(other.coverage) || other.covers(self.coverage))
            && (other.merchants.is_empty()
                || other.merchants.iter().any(|id| self.has_merchant(id)))
    }

    /// On a day that both have, nothing is left of `other`.
    pub fn eclipses(&self, other: &Self) -> bool {
        self.covers(other.coverage)
            && (self.merchants.is_empty()
                || (!other.merchants.is_empty() && other.merchants.is_subset(&self.merchants)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = StatementImport)]
pub struct Import {
    #[serde(flatten)]
    pub scope: Scope,
    /// Of the file as it was given, in hex.
    pub sha256: String,
    pub format: Format,
    /// The file's payments and refunds.
    pub rows: u64,
    /// Those that agree with the ledger.
    pub matched: u64,
    /// A count by issue type.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub findings: BTreeMap<IssueType, u64>,
    /// By currency.
    #[schema(value_type = BTreeMap<String, Totals>)]
    pub totals: BTreeMap<Currency, Totals>,
    /// Rows that are neither payment nor refund, by the file's word for them.
    pub skipped: BTreeMap<String, u64>,
}

#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StatementFact {
    Imported(Import),
}

/// The imports of one channel that begin on one day.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StatementDay {
    pub version: u64,
    pub latest: Option<Import>,
}

impl StatementDay {
    pub fn key(scope: &Scope) -> String {
        format!("{}/{}", scope.channel, scope.day)
    }
}

aggregate!(StatementDay, "statement", StatementFact);

impl Rules for StatementDay {
    type Fact = StatementFact;
    type Intent = Import;

    fn decide(
        &self,
        import: Import,
        _: Timestamp,
        _: &Policy,
    ) -> Result<Verdict<StatementFact>, Refusal> {
        Ok(Verdict::record(StatementFact::Imported(import)))
    }

    fn evolve(&mut self, _: Timestamp, StatementFact::Imported(import): StatementFact) {
        self.latest = Some(import);
    }
}
