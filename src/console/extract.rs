//! Reads filters and forms into the same checked types that the API takes.

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use chrono::{Days, NaiveDate, NaiveTime, TimeDelta};
use serde::de::DeserializeOwned;

use super::guard::CSRF_FIELD;
use super::language::t;
use super::visit::{self, encoded, filled};
pub use crate::api::extract::Path;
use crate::api::extract::{RawBody, form};
use crate::ledger::input::Limit;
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

fn midnight(field: &str, day: &str, days_later: u64) -> Result<String> {
    let zone = visit::current().zone;
    let start = || {
        let day: NaiveDate = day.parse().ok()?;
        let time = day.checked_add_days(Days::new(days_later))?;
        let time = time.and_time(NaiveTime::MIN);
        // Where summer time begins at midnight, the day begins an hour later.
        [time, time + TimeDelta::hours(1)]
            .into_iter()
            .find_map(|time| time.and_local_timezone(zone).earliest())
    };
    let problem = t(
        "must be a date, such as 2027-01-31",
        "必须是日期，如 2027-01-31",
    );
    start()
        .map(|time| time.to_rfc3339())
        .ok_or_else(|| Error::invalid(field, problem))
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
        let mut fields = filled(&RawBody::from_request(request, state).await?.0);
        fields.retain(|(name, _)| name != CSRF_FIELD);
        form(&encoded(&fields)).map(Self)
    }
}
