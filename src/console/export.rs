//! CSV downloads: streamed a page at a time, and safe to open in a spreadsheet.

use std::fmt::Display;
use std::sync::Arc;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use chrono_tz::Tz;
use counterfoil_aggregates::{TenantId, Timestamp};
use counterfoil_projections::list::{Filter, MAX_PAGE};
use counterfoil_projections::read_models::ReadModel;
use futures::{StreamExt, stream};
use rust_decimal::Decimal;

use super::visit;
use crate::ledger::Ledger;
use crate::spreadsheet::{BYTE_ORDER_MARK, inert, lines};
use crate::{Error, Result};

pub enum Cell {
    Text(String),
    Number(Option<Decimal>),
    Time(Option<Timestamp>),
}

/// A heading, and how to fill its cells.
pub type Column<R> = (&'static str, fn(&R) -> Cell);

impl Cell {
    pub fn text(text: impl Display) -> Self {
        Self::Text(text.to_string())
    }

    pub fn optional(text: &Option<impl Display>) -> Self {
        Self::Text(text.as_ref().map(ToString::to_string).unwrap_or_default())
    }

    fn written(self, zone: Tz) -> String {
        match self {
            Self::Text(text) => inert(&text).into_owned(),
            Self::Number(Some(number)) => number.to_string(),
            Self::Time(Some(time)) => {
                let time = time.with_timezone(&zone);
                time.format("%Y-%m-%dT%H:%M:%S%:z").to_string()
            }
            Self::Number(None) | Self::Time(None) => String::new(),
        }
    }
}

/// Every row that fits a filter, newest first. A failure part-way breaks the download, and never just ends it.
pub fn csv<R: ReadModel + 'static>(
    name: &str,
    ledger: Ledger,
    tenant: TenantId,
    filter: Filter,
    columns: &'static [Column<R>],
) -> Response {
    let (zone, filter) = (visit::current().zone, Arc::new(filter));
    let headings = columns.iter().map(|(heading, _)| (*heading).to_owned());
    let start = [BYTE_ORDER_MARK.into(), lines(std::iter::once(headings))].concat();
    let rows = stream::try_unfold(Some(i64::MAX), move |cursor| {
        let (ledger, filter) = (ledger.clone(), filter.clone());
        async move {
            if cursor.is_none() {
                return Ok::<_, Error>(None);
            }
            let page = ledger.list::<R>(tenant, &filter, cursor, MAX_PAGE).await?;
            let next = page.next.and(page.data.last().map(R::position));
            let rows = page.data.iter();
            let cells =
                rows.map(|row| columns.iter().map(move |(_, cell)| cell(row).written(zone)));
            Ok(Some((lines(cells), next)))
        }
    });
    let start: Result<Vec<u8>> = Ok(start);
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (
            header::CONTENT_DISPOSITION,
            format!("attachment; filename=\"{name}.csv\""),
        ),
    ];
    let body = Body::from_stream(stream::iter([start]).chain(rows));
    (headers, body).into_response()
}
