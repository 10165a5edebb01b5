//! Reading a request's fields strictly, and the channels' ways of writing money and time.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use chrono_tz::Asia::Shanghai;
use serde_json::Value;

use super::books::{MAX_AMOUNT_FEN, MAX_RECORDS};

pub(super) const DATE: &str = "%Y%m%d";
pub(super) const TIME: &str = "%Y%m%d%H%M%S";

/// Why a call was not carried out. Only Huifu has codes; without one, a field is at fault.
pub(super) struct Refusal {
    pub code: Option<&'static str>,
    pub reason: String,
}

pub(super) type Outcome<T> = Result<T, Refusal>;

impl Refusal {
    pub fn new(reason: impl Into<String>) -> Self {
        Self {
            code: None,
            reason: reason.into(),
        }
    }

    pub fn coded(code: &'static str, reason: &str) -> Self {
        Self {
            code: Some(code),
            ..Self::new(reason)
        }
    }

    pub fn full() -> Self {
        let reason = format!("the sandbox keeps at most {MAX_RECORDS} such records; restart it");
        Self::coded("22000000", &reason)
    }
}

/// A request's top-level members, in the byte order that both signatures use.
#[derive(serde::Deserialize)]
pub(super) struct Fields(pub BTreeMap<String, Value>);

impl Fields {
    pub fn optional(&self, name: &str, max_chars: usize) -> Outcome<Option<&str>> {
        match self.0.get(name) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) if text.chars().count() <= max_chars => {
                Ok(Some(text.as_str()).filter(|text| !text.is_empty()))
            }
            Some(_) => Err(Refusal::new(format!(
                "{name} must be a string of at most {max_chars} characters"
            ))),
        }
    }

    pub fn text(&self, name: &str, max_chars: usize) -> Outcome<&str> {
        self.optional(name, max_chars)?
            .ok_or_else(|| Refusal::new(format!("{name} is required")))
    }

    /// A number or id. Its alphabet keeps it harmless in a file name or a spreadsheet.
    pub fn id(&self, name: &str, max_chars: usize) -> Outcome<&str> {
        let id = self.text(name, max_chars)?;
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let checked = id.bytes().all(plain).then_some(id);
        checked.ok_or_else(|| malformed(name, "letters, digits, - and _"))
    }

    pub fn choice(&self, name: &str, choices: &[&str]) -> Outcome<Option<&str>> {
        match self.optional(name, 32)? {
            Some(text) if !choices.contains(&text) => {
                Err(malformed(name, &format!("one of {}", choices.join(", "))))
            }
            choice => Ok(choice),
        }
    }

    pub fn date(&self, name: &str) -> Outcome<NaiveDate> {
        let text = self.text(name, 8)?;
        let date = NaiveDate::parse_from_str(text, DATE).ok();
        date.filter(|date| date.format(DATE).to_string() == text)
            .ok_or_else(|| malformed(name, "a date as yyyyMMdd"))
    }

    pub fn time(&self, name: &str) -> Outcome<DateTime<Utc>> {
        let text = self.text(name, 14)?;
        let time = NaiveDateTime::parse_from_str(text, TIME).ok();
        time.filter(|time| time.format(TIME).to_string() == text)
            .and_then(|time| time.and_local_timezone(Shanghai).single())
            .map(|time| time.to_utc())
            .ok_or_else(|| malformed(name, "a time as yyyyMMddHHmmss"))
    }

    /// A date as the caller wrote it, for use in an identity.
    pub fn date_text(&self, name: &str) -> Outcome<&str> {
        self.date(name).and(self.text(name, 8))
    }

    pub fn time_text(&self, name: &str) -> Outcome<&str> {
        self.time(name).and(self.text(name, 14))
    }

    /// A positive whole number, as a string or a JSON number.
    pub fn whole(&self, name: &str, max: i64) -> Outcome<i64> {
        let number = match self.0.get(name) {
            Some(Value::Number(number)) => number.as_i64(),
            _ => digits(self.text(name, 18)?),
        };
        number
            .filter(|number| (1..=max).contains(number))
            .ok_or_else(|| malformed(name, &format!("a whole number from 1 to {max}")))
    }

    /// A positive number with exactly two decimals, in hundredths: yuan come out as fen.
    pub fn hundredths(&self, name: &str) -> Outcome<i64> {
        let parts = self.text(name, 14)?.split_once('.');
        parts
            .filter(|(_, decimals)| decimals.len() == 2)
            .and_then(|(whole, decimals)| Some(digits(whole)? * 100 + digits(decimals)?))
            .filter(|fen| (1..=MAX_AMOUNT_FEN).contains(fen))
            .ok_or_else(|| malformed(name, "at least 0.01, with two decimals"))
    }

    /// An object carried as JSON text.
    pub fn nested(&self, name: &str) -> Outcome<Self> {
        serde_json::from_str(self.text(name, 4000)?)
            .map_err(|_| malformed(name, "an object as JSON text"))
    }

    pub fn url(&self, name: &str, max_chars: usize) -> Outcome<Option<url::Url>> {
        let parse = |text| {
            let url = url::Url::parse(text).ok();
            url.filter(|url| matches!(url.scheme(), "http" | "https"))
                .ok_or_else(|| malformed(name, "an HTTP URL"))
        };
        self.optional(name, max_chars)?.map(parse).transpose()
    }

    pub fn has(&self, name: &str) -> bool {
        (self.0.get(name)).is_some_and(|value| !value.is_null() && value != "")
    }

    /// Reads a field only if it was sent.
    pub fn if_sent<'a, T>(
        &'a self,
        name: &str,
        read: impl FnOnce(&'a Self, &str) -> Outcome<T>,
    ) -> Outcome<Option<T>> {
        self.has(name).then(|| read(self, name)).transpose()
    }
}

pub(super) fn malformed(name: &str, expected: &str) -> Refusal {
    Refusal::new(format!("{name} must be {expected}"))
}

fn digits(text: &str) -> Option<i64> {
    let plain = text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| plain)
}

pub(super) fn yuan(fen: i64) -> String {
    rust_decimal::Decimal::new(fen, 2).to_string()
}

pub(super) fn beijing(time: DateTime<Utc>, format: &str) -> String {
    time.with_timezone(&Shanghai).format(format).to_string()
}

pub(super) fn beijing_date(time: DateTime<Utc>) -> NaiveDate {
    time.with_timezone(&Shanghai).date_naive()
}
