//! What adapters share on the wire: posting JSON, reading allow-listed fields, and Beijing time.

use std::collections::BTreeMap;

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveDateTime, SubsecRound};
use counterfoil_aggregates::Timestamp;
use counterfoil_aggregates::report::{Outcome, Report, Source};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use url::Url;

use super::Account;
use super::Invalid;
use crate::outbound::{Outbound, OutboundError};

const MAX_IDENTIFIER: usize = 128;
const MAX_CODE: usize = 32;
const BEIJING: FixedOffset = FixedOffset::east_opt(8 * 3600).expect("UTC+8 is an offset");
const COMPACT_TIME: &str = "%Y%m%d%H%M%S";
pub(super) const JSON: &str = "application/json;charset=UTF-8";

pub(super) const UNVERIFIED: &str = "the reply is unsigned, malformed or wrongly signed";
pub(super) const UNLISTED: &str = "the reply's code or status does not say what happened";
pub(super) const NOT_ECHOED: &str = "the reply does not echo what was asked about";
pub(super) const BAD_AMOUNT: &str = "the reply's amount is unreadable";

/// Why a call told us nothing. The words are ours: a channel's own text may hold anything.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct NoAnswer {
    pub detail: String,
    pub channel_code: Option<String>,
    pub sha256: Option<String>,
}

impl NoAnswer {
    pub(super) fn new(detail: impl ToString) -> Self {
        Self {
            detail: detail.to_string(),
            channel_code: None,
            sha256: None,
        }
    }

    pub(super) fn report(self, source: Source) -> Report {
        let mut report = Report::new(source, Outcome::Unknown);
        report.evidence.detail = Some(self.detail);
        report.evidence.channel_code = self.channel_code;
        report.evidence.sha256 = self.sha256;
        report
    }
}

impl From<OutboundError> for NoAnswer {
    fn from(error: OutboundError) -> Self {
        Self::new(error)
    }
}

/// A request's fields, in the byte order that both signatures want.
pub(super) type Request = BTreeMap<&'static str, String>;

/// Leaves out what is absent or empty, on which the makers' own clients disagree.
pub(super) fn request<const N: usize>(fields: [(&'static str, Option<&str>); N]) -> Request {
    let given = |(name, value): (_, Option<&str>)| Some((name, value?.to_owned()));
    let fields = fields.into_iter().filter_map(given);
    fields.filter(|(_, value)| !value.is_empty()).collect()
}

/// A JSON object whose values keep their spelling, since signatures cover it.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Fields(pub BTreeMap<String, Box<RawValue>>);

impl Fields {
    /// A string, or a number or boolean as written. Null, nested and empty values are absent.
    pub fn text(&self, name: &str) -> Option<String> {
        scalar(self.0.get(name)?).filter(|text| !text.is_empty())
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.text(name).is_some_and(|text| text == value)
    }

    pub fn contradicts(&self, name: &str, value: &str) -> bool {
        self.text(name).is_some_and(|text| text != value)
    }

    /// A value that is safe to store and show.
    pub fn identifier(&self, name: &str) -> Option<String> {
        self.text(name)
            .filter(|text| is_identifier(text, MAX_IDENTIFIER))
    }

    pub fn identifiers(&self, names: &[&str]) -> Vec<String> {
        let found = names.iter().filter_map(|name| self.identifier(name));
        found.collect()
    }

    pub fn code(&self, name: &str) -> Option<String> {
        self.text(name).filter(|text| is_identifier(text, MAX_CODE))
    }

    pub fn time(&self, name: &str) -> Option<Timestamp> {
        let text = self.text(name)?;
        let local = NaiveDateTime::parse_from_str(&text, COMPACT_TIME)
            .or_else(|_| NaiveDateTime::parse_from_str(&text, "%Y-%m-%d %H:%M:%S%.f"))
            .ok()?;
        let time = local.and_local_timezone(BEIJING).single()?.to_utc();
        // The database would reject a wilder year, and with it the success that it dates.
        Some(time.trunc_subsecs(0)).filter(|time| (1970..=9999).contains(&time.year()))
    }
}

pub(super) fn scalar(value: &RawValue) -> Option<String> {
    let raw = value.get();
    match raw.bytes().next()? {
        b'"' => serde_json::from_str(raw).ok(),
        b'{' | b'[' | b'n' => None,
        _ => Some(raw.to_owned()),
    }
}

/// A message whose signature held.
pub(super) struct Message {
    pub fields: Fields,
    pub code: Option<String>,
    pub sha256: String,
}

impl Message {
    pub fn report(&self, source: Source, outcome: Outcome) -> Report {
        let mut report = Report::new(source, outcome);
        report.evidence.channel_code = self.code.clone();
        report.evidence.sha256 = Some(self.sha256.clone());
        report
    }

    pub fn no_answer(&self, detail: &str) -> NoAnswer {
        NoAnswer {
            channel_code: self.code.clone(),
            sha256: Some(self.sha256.clone()),
            ..NoAnswer::new(detail)
        }
    }
}

/// Where an account's calls go.
pub(super) struct Gateway {
    pub outbound: Outbound,
    base_url: String,
}

impl Gateway {
    pub fn new(account: &Account<'_>) -> Result<Self, Invalid> {
        Ok(Self {
            outbound: account.outbound.clone(),
            base_url: account.base_url()?,
        })
    }

    /// Posts JSON. Only a 2xx reply that `verify` accepts is a message.
    pub async fn post(
        &self,
        path: &str,
        body: Vec<u8>,
        verify: impl FnOnce(&[u8]) -> Option<Message>,
    ) -> Result<Message, NoAnswer> {
        let url = Url::parse(&[&self.base_url, path].concat());
        let url = url.map_err(|_| OutboundError::MalformedUrl)?;
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(JSON))]);
        let reply = self.outbound.post(&url, headers, body).await?;
        let message = if reply.status.is_success() {
            verify(&reply.body).ok_or_else(|| NoAnswer::new(UNVERIFIED))
        } else {
            Err(OutboundError::Status(reply.status.as_u16()).into())
        };
        message.map_err(|no_answer| NoAnswer {
            sha256: Some(sha256(&reply.body)),
            ..no_answer
        })
    }
}

pub(super) fn is_identifier(text: &str, max: usize) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    (1..=max).contains(&text.len()) && text.bytes().all(is_plain)
}

pub(super) fn sha256(raw: &[u8]) -> String {
    hex::encode(Sha256::digest(raw))
}

/// The number of a call that moves nothing, and so need not be recorded.
pub(super) fn fresh_number() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

pub(super) fn beijing_day(at: Timestamp) -> NaiveDate {
    at.with_timezone(&BEIJING).date_naive()
}

pub(super) fn beijing_time(at: Timestamp) -> String {
    at.with_timezone(&BEIJING).format(COMPACT_TIME).to_string()
}
