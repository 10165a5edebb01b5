//! What a channel can tell of its own books: settlement records and daily statements.

use std::ops::RangeInclusive;

use async_trait::async_trait;
use chrono::NaiveDate;
use counterfoil_aggregates::Timestamp;
use tempfile::NamedTempFile;

use super::NoAnswer;
use super::settlements::SettlementRecord;

/// For all of one day's files together, as downloaded.
pub const MAX_STATEMENT_BYTES: u64 = 1 << 30;

/// These calls move nothing, so they are dated `now`.
#[async_trait]
pub trait Books: Send + Sync {
    /// One merchant's records for these days, each once, with card numbers and names masked.
    async fn settlements(
        &self,
        merchant_id: &str,
        days: RangeInclusive<NaiveDate>,
        now: Timestamp,
    ) -> Result<Vec<SettlementRecord>, NoAnswer>;

    /// The statement of one merchant's trades on `day`.
    async fn statement(
        &self,
        merchant_id: &str,
        day: NaiveDate,
        now: Timestamp,
    ) -> Result<Statement, NoAnswer>;
}

#[derive(Debug)]
pub enum Statement {
    /// The day's files, as the channel packed them. They are deleted when dropped.
    Ready(Vec<NamedTempFile>),
    NotReady,
    /// The channel says that the day had no records.
    EmptyDay,
}
