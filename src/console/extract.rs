//! Reads filters and forms into the same checked types that the API takes.

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use chrono::{Days, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use serde::de::DeserializeOwned;

use super::guard::CSRF_FIELD;
use super::language::t;
use super::visit::{self, encoded, filled};
pub use crate::api::extract::Path;
use crate::api::extract::{RawBody, form};
use crate::ledger::input::{Limit, Name};
use crate::ledger::queries::Paging;
use crate::{Error, Result};

pub const PAGE_ROWS: usize = 50;

/// The query string, without blank fields and `cursor`.
///
/// The days `since` and `until`, in the reader's zone, arrive as the times `from` and `to`.
pub struct Filters<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Filters<T> {
    type Rejection = Error;

    async fn from_request_parts(_: &mut Parts, _: &S) -> Result<Self> {
        let mut fields = Vec::new();
        for (name, value) in visit::current().query.clone() {
            match name.as_str() {
                "cursor" => {}
                "since" => fields.push(("from".to_owned(), midnight(&name, &value, 0)?)),
                "until" => fields.push(("to".to_owned(), midnight(&name, &value, 1)?)),
                _ => fields.push((name, value)),
            }
        }
        form(&encoded(&fields)).map(Self)
    }
}

/// A time on the reader's clock, in RFC 3339. One that summer time skips is an hour later.
fn zoned(time: NaiveDateTime) -> Option<String> {
    let zone = visit::current().zone;
    [time, time.checked_add_signed(TimeDelta::hours(1))?]
        .into_iter()
        .find_map(|time| time.and_local_timezone(zone).earliest())
        .map(|time| time.to_rfc3339())
}

fn midnight(field: &str, day: &str, days_later: u64) -> Result<String> {
    let start = || {
        let day: NaiveDate = day.parse().ok()?;
        let time = day.checked_add_days(Days::new(days_later))?;
        zoned(time.and_time(NaiveTime::MIN))
    };
    let problem = t(
        "must be a date, such as 2027-01-31",
        "必须是日期，如 2027-01-31",
    );
    start().ok_or_else(|| Error::invalid(field, problem))
}

/// The query's `cursor`, with the console's page size.
impl<S: Sync> FromRequestParts<S> for Paging {
    type Rejection = Error;

    async fn from_request_parts(_: &mut Parts, _: &S) -> Result<Self> {
        let cursor = visit::current().parameter("cursor").map(str::parse);
        Ok(Self {
            limit: Limit::try_from(PAGE_ROWS as i64).ok(),
            cursor: cursor
                .transpose()
                .map_err(|problem| Error::invalid("cursor", problem))?,
        })
    }
}

/// A posted form, trimmed and without blank fields.
pub struct Fields<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Fields<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        Posted::from_request(request, state).await?.read().map(Self)
    }
}

/// The same, for a form with fields that the API takes elsewhere or in another shape.
pub struct Posted(Vec<(String, String)>);

impl<S: Sync> FromRequest<S> for Posted {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let mut posted = Self(filled(&RawBody::from_request(request, state).await?.0));
        posted.take(CSRF_FIELD);
        Ok(posted)
    }
}

impl Posted {
    /// Removes a field, and gives each value that it had.
    pub fn take(&mut self, field: &str) -> Vec<String> {
        let taken = self.0.extract_if(.., |(name, _)| name == field);
        taken.map(|(_, value)| value).collect()
    }

    pub fn take_name(&mut self, field: &str) -> Result<Name> {
        Name::of(field, self.take(field).pop().unwrap_or_default())
    }

    /// Gives the reader's zone to the value of a `datetime-local` field.
    pub fn zone(&mut self, field: &str) -> Result<()> {
        let problem = t(
            "must be a date and a time, such as 2027-01-31T08:00",
            "必须是日期和时间，如 2027-01-31T08:00",
        );
        for text in self.take(field) {
            let time = NaiveDateTime::parse_from_str(&text, "%Y-%m-%dT%H:%M").ok();
            let time = time.and_then(zoned).ok_or(Error::invalid(field, problem))?;
            self.0.push((field.to_owned(), time));
        }
        Ok(())
    }

    pub fn read<T: DeserializeOwned>(self) -> Result<T> {
        form(&encoded(&self.0))
    }
}
