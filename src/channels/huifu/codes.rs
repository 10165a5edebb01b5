//! The one table from Huifu's business codes to outcomes.

use counterfoil_aggregates::report::Outcome;

use self::Meaning::*;

/// The table's columns.
#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    Create,
    /// A query for a payment, refund or confirm, or a notification.
    Query,
    /// A close, or its query.
    Close,
    /// A refund or a confirm.
    Transfer,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    /// `trans_stat` tells.
    Status,
    /// Accepted, and not finished.
    Working,
    /// Failed, but only if `trans_stat` agrees.
    IfFailed,
    /// This attempt was refused.
    Refused,
    /// Refused for now.
    Later,
    Missing,
    Unknown,
}

#[rustfmt::skip]
const CODES: &[(&str, [Meaning; 4])] = &[
    //            Create    Query     Close    Transfer
    ("00000000", [Status,   Status,   Status,  Status]),
    ("00000100", [Working,  Working,  Working, Working]),
    ("10000000", [Refused,  Unknown,  Refused, Refused]),  // malformed field
    ("10000015", [Unknown,  Unknown,  Later,   Unknown]),  // under a minute old
    ("10000016", [Unknown,  Unknown,  Refused, Unknown]),  // already final, paid or not
    ("10000017", [Unknown,  Unknown,  Refused, Unknown]),  // UnionPay cannot close
    ("10000018", [Unknown,  Unknown,  Refused, Unknown]),  // the close failed
    ("20000000", [Unknown,  Unknown,  Unknown, Unknown]),  // duplicate: an earlier attempt exists
    ("20000001", [Unknown,  Unknown,  Later,   Later]),    // clash, too frequent, too early
    ("20000004", [Refused,  Missing,  Missing, Refused]),  // as 23000001
    ("21000000", [Refused,  Unknown,  Refused, Refused]),  // inconsistent fields
    ("22000000", [Refused,  Unknown,  Refused, Refused]),  // 22…: product or merchant set-up
    ("22000002", [Refused,  Unknown,  Refused, Refused]),
    ("22000003", [Refused,  Unknown,  Refused, Refused]),
    ("22000004", [Refused,  Unknown,  Refused, Refused]),
    ("22000005", [Refused,  Unknown,  Refused, Refused]),
    ("23000000", [Refused,  Unknown,  Refused, Later]),    // wrong state; not yet posted
    ("23000001", [Refused,  Missing,  Missing, Refused]),  // not found; for a transfer, its payment
    ("23000002", [Refused,  Unknown,  Refused, Refused]),  // wrong party
    ("23000003", [Refused,  Unknown,  Refused, Refused]),  // too much, or balance too low
    ("23000004", [Refused,  Unknown,  Refused, Refused]),  // unsupported
    ("90000000", [IfFailed, IfFailed, Refused, IfFailed]), // risk, limits, bad payer code
];

impl Meaning {
    pub fn of(code: Option<&str>, column: Column) -> Self {
        let row = CODES.iter().find(|(listed, _)| Some(*listed) == code);
        row.map_or(Unknown, |(_, meanings)| meanings[column as usize])
    }

    pub fn outcome(self, status: Option<&str>) -> Outcome {
        match (self, status) {
            (Status, Some("S")) => Outcome::Succeeded,
            (Status | Working, Some("P" | "I")) | (Working, None) => Outcome::Pending,
            (Status | IfFailed, Some("F")) => Outcome::Failed,
            (Refused | Later, None | Some("F")) => Outcome::Failed,
            (Missing, None | Some("F")) => Outcome::NotFound,
            _ => Outcome::Unknown,
        }
    }

    /// Huifu documents that an error reply may leave out fields, the number among them.
    pub fn is_error(self) -> bool {
        matches!(self, Refused | Later | Missing)
    }
}
