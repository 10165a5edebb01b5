//! Settlement records: asked of the channel live, merchant by merchant, and never stored.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::time::Duration;

use base64::prelude::*;
use chrono::{Datelike, Days, NaiveDate};
use counterfoil_aggregates::Timestamp;
use futures::StreamExt;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};
use utoipa::{IntoParams, ToSchema};

use super::wire::beijing_day;
use super::{Books, Invalid, NoAnswer};

const DEFAULT_DAYS: u64 = 30;
const MAX_DAYS: i64 = 100;
const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 500;
pub const MAX_MERCHANTS_ASKED: usize = 500;
pub const MERCHANTS_AT_ONCE: usize = 8;
/// Merchants that are unanswered by then become failures.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// A registered merchant. It has no `Debug`, for its phone number's sake.
#[derive(Clone, Default)]
pub struct Payee {
    pub id: String,
    pub name: Option<String>,
    pub phone: Option<String>,
    pub kind: Option<String>,
    pub collecting: bool,
}

#[derive(Clone, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SettlementFilter {
    /// Implied if only one channel has settlement records.
    pub channel: Option<String>,
    /// The first settlement date. By default the range is 30 days; at most it is 100.
    pub from: Option<NaiveDate>,
    /// The last settlement date. By default today, in Beijing.
    pub to: Option<NaiveDate>,
    /// A merchant's id, or part of its name.
    pub merchant: Option<String>,
    /// A merchant's whole phone number.
    pub phone: Option<String>,
    /// A merchant's type.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[param(inline)]
    pub status: Option<SettlementStatus>,
    /// 1 to 500; by default 50.
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[derive(strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum SettlementStatus {
    Settled,
    Processing,
    Failed,
    /// The channel gave no status, or one that we do not know.
    Unknown,
}

/// One payout to a merchant's bank card.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct SettlementRecord {
    /// The channel's number, which is unique only within its date.
    pub id: String,
    pub date: NaiveDate,
    pub merchant_id: String,
    pub merchant_name: Option<String>,
    pub status: SettlementStatus,
    pub amount: Option<Decimal>,
    pub fee: Option<Decimal>,
    pub currency: String,
    /// Such as `D1` or `T1`.
    pub cycle: Option<String>,
    pub batch_no: Option<String>,
    pub bank_code: Option<String>,
    /// Masked but for its last four digits.
    pub card_no: Option<String>,
    /// Masked but for its first character.
    pub card_name: Option<String>,
}

/// A merchant whose records are missing from the list and its total.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct SettlementFailure {
    pub merchant_id: String,
    pub merchant_name: Option<String>,
    pub channel_code: Option<String>,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Settlements {
    /// Newest first.
    pub data: Vec<SettlementRecord>,
    pub next: Option<String>,
    /// How many records match, on all pages.
    pub total: usize,
    pub from: NaiveDate,
    pub to: NaiveDate,
    pub failures: Vec<SettlementFailure>,
}

/// A record's place in the list. A cursor holds one, so a new record shifts no page.
type Place<'a> = (Reverse<NaiveDate>, &'a str, &'a str);

impl SettlementRecord {
    fn place(&self) -> Place<'_> {
        (Reverse(self.date), &self.merchant_id, &self.id)
    }

    fn cursor(&self) -> String {
        let place = serde_json::json!([self.date, self.merchant_id, self.id]);
        BASE64_URL_SAFE_NO_PAD.encode(place.to_string())
    }
}

impl SettlementFilter {
    fn days(&self, now: Timestamp) -> Result<RangeInclusive<NaiveDate>, Invalid> {
        let to = self.to.unwrap_or_else(|| beijing_day(now));
        if !(2000..=9999).contains(&to.year()) {
            return Err(Invalid::new("to", "must be in the years 2000 to 9999"));
        }
        let from = self.from.unwrap_or(to - Days::new(DEFAULT_DAYS - 1));
        if !(0..MAX_DAYS).contains(&(to - from).num_days()) {
            let problem = format!("must begin a range of 1 to {MAX_DAYS} days that ends on {to}");
            return Err(Invalid::new("from", problem));
        }
        Ok(from..=to)
    }

    fn limit(&self) -> Result<usize, Invalid> {
        Some(self.limit.unwrap_or(DEFAULT_LIMIT))
            .filter(|limit| (1..=MAX_LIMIT).contains(limit))
            .ok_or_else(|| Invalid::new("limit", format!("must be 1 to {MAX_LIMIT}")))
    }

    fn after(&self) -> Result<Option<(NaiveDate, String, String)>, Invalid> {
        let read =
            |cursor| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok();
        let malformed = || Invalid::new("cursor", "must be the `next` of an earlier page");
        let cursor = self.cursor.as_deref();
        cursor
            .map(|cursor| read(cursor).ok_or_else(malformed))
            .transpose()
    }

    fn selects(&self, payee: &Payee) -> bool {
        let is_named = |asked: &String| {
            let name = payee.name.as_deref().unwrap_or_default().to_lowercase();
            payee.id == *asked || name.contains(&asked.to_lowercase())
        };
        payee.collecting
            && self.merchant.as_ref().is_none_or(is_named)
            && (self.phone.is_none() || self.phone == payee.phone)
            && (self.kind.is_none() || self.kind == payee.kind)
    }
}

/// One page of the merchants' records. Only that page and the merchants in hand are held in memory.
pub async fn list(
    books: &dyn Books,
    merchants: &[Payee],
    filter: &SettlementFilter,
    now: Timestamp,
) -> Result<Settlements, Invalid> {
    let (days, limit, after) = (filter.days(now)?, filter.limit()?, filter.after()?);
    let after = (after.as_ref()).map(|(date, merchant, id)| (Reverse(*date), &**merchant, &**id));
    let deadline = Instant::now() + TIME_LIMIT;
    let mut questions = Vec::new();
    for payee in merchants.iter().filter(|payee| filter.selects(payee)) {
        if questions.len() == MAX_MERCHANTS_ASKED {
            let problem = format!("must narrow the list to {MAX_MERCHANTS_ASKED} merchants");
            return Err(Invalid::new("merchant", problem));
        }
        questions.push(ask(books, payee, days.clone(), now, deadline));
    }
    let mut answers = futures::stream::iter(questions).buffer_unordered(MERCHANTS_AT_ONCE);
    let (mut data, mut failures, mut total) = (Vec::new(), Vec::new(), 0);
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(mut records) => {
                records.retain(|record| filter.status.is_none_or(|status| status == record.status));
                total += records.len();
                records.retain(|record| Some(record.place()) > after);
                data.append(&mut records);
                data.sort_by(|one, other| one.place().cmp(&other.place()));
                data.truncate(limit + 1);
            }
            Err(failure) => failures.push(failure),
        }
    }
    failures.sort_by(|one, other| one.merchant_id.cmp(&other.merchant_id));
    let next = (data.len() > limit).then(|| data[limit - 1].cursor());
    data.truncate(limit);
    Ok(Settlements {
        data,
        next,
        total,
        from: *days.start(),
        to: *days.end(),
        failures,
    })
}

async fn ask(
    books: &dyn Books,
    payee: &Payee,
    days: RangeInclusive<NaiveDate>,
    now: Timestamp,
    deadline: Instant,
) -> Result<Vec<SettlementRecord>, SettlementFailure> {
    let mut answer = None;
    if Instant::now() < deadline {
        let asking = books.settlements(&payee.id, days, now);
        answer = timeout_at(deadline, asking).await.ok();
    }
    let late = || NoAnswer::new("time ran out; ask for fewer merchants or days");
    let answer = answer.unwrap_or_else(|| Err(late()));
    let mut records = answer.map_err(|no_answer| SettlementFailure {
        merchant_id: payee.id.clone(),
        merchant_name: payee.name.clone(),
        channel_code: no_answer.channel_code,
        detail: no_answer.detail,
    })?;
    for record in &mut records {
        record.merchant_name.clone_from(&payee.name);
    }
    Ok(records)
}

/// A value too short to be a card number is hidden whole.
pub(super) fn mask_card(card_no: &str) -> String {
    let tail = card_no.get(card_no.len().saturating_sub(4)..);
    let tail = tail.filter(|tail| card_no.len() > 8 && tail.bytes().all(|b| b.is_ascii_digit()));
    ["****", tail.unwrap_or_default()].concat()
}

pub(super) fn mask_name(name: &str) -> String {
    let mut letters = name.chars().filter(|letter| letter.is_alphabetic());
    let initial = letters.next().filter(|_| letters.next().is_some());
    initial.into_iter().chain("**".chars()).collect()
}
