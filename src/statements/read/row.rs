//! One payment or refund, the same for every format.

use chrono::{DateTime, NaiveDate, Utc};
use counterfoil_aggregates::money::Money;
use serde::Serialize;
use strum::{Display, EnumString, IntoStaticStr};
use utoipa::ToSchema;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, Display, EnumString, IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Payment,
    Refund,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, Display, EnumString, IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Succeeded,
    Pending,
    Failed,
    /// A further row that undoes an earlier one with the same numbers, so it is no duplicate.
    Reversed,
}

/// Every row has a number, a serial or a reference. None has anything about the payer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row<'a> {
    /// An index into the summary's `parts`.
    pub part: usize,
    /// Counted from 1 in each part.
    pub line: u64,
    pub kind: Kind,
    /// What the channel was told to call it: our trace number or the caller's number.
    pub number: Option<&'a str>,
    /// What the channel calls it.
    pub serial: Option<&'a str>,
    /// A second identifier, such as the wallet's receipt number.
    pub reference: Option<&'a str>,
    /// On a refund, the `number` of its payment.
    pub payment_number: Option<&'a str>,
    /// On a refund, the `serial` of its payment.
    pub payment_serial: Option<&'a str>,
    pub merchant_id: Option<&'a str>,
    /// Never negative.
    pub amount: Money,
    /// Positive when the channel charged it, negative when the channel gave it back. It can be finer
    /// than its currency's scale, and after a conversion its currency is not the amount's.
    pub fee: Option<Money>,
    pub status: Status,
    pub time: Option<DateTime<Utc>>,
    /// The channel's day of `time`, or without one the day of the request.
    pub day: Option<NaiveDate>,
}
