//! The books: the daily report, the balances and the journal.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use counterfoil_aggregates::access::Permission;
use futures::TryStreamExt;
use utoipa_axum::routes;

use super::extract::{Listing, Query};
use super::routes::Routes;
use crate::Result;
use crate::books::reports::{Balances, Report, ReportFilter, ReportPaging, Takings};
use crate::ledger::{Caller, Ledger};

pub(super) fn add(routes: &mut Routes) {
    routes.guarded(Permission::Audit, routes!(get_daily_report));
    routes.guarded(Permission::Audit, routes!(get_balances));
    routes.guarded(Permission::Audit, routes!(get_journal));
}

/// Paid, refunded, fees and net, by day
///
/// A row is one day, channel, merchant and currency. Days are in the channel's time zone.
#[utoipa::path(get, path = "/v1/reports/daily", tag = "reports", params(ReportFilter, ReportPaging), responses((status = 200, body = Report<Takings>)))]
async fn get_daily_report(
    State(ledger): State<Ledger>,
    caller: Caller,
    Listing(filter, paging): Listing<ReportFilter, ReportPaging>,
) -> Result<Json<Report<Takings>>> {
    ledger
        .report(caller.tenant, &filter, &paging)
        .await
        .map(Json)
}

/// Double-entry balances
///
/// A row is one channel, merchant and currency, and sums to zero.
#[utoipa::path(get, path = "/v1/reports/balances", tag = "reports", params(ReportFilter, ReportPaging), responses((status = 200, body = Report<Balances>)))]
async fn get_balances(
    State(ledger): State<Ledger>,
    caller: Caller,
    Listing(filter, paging): Listing<ReportFilter, ReportPaging>,
) -> Result<Json<Report<Balances>>> {
    ledger
        .report(caller.tenant, &filter, &paging)
        .await
        .map(Json)
}

/// Every posting, for hledger
///
/// It is streamed. A whole journal ends with a comment that gives its position.
#[utoipa::path(get, path = "/v1/reports/journal", tag = "reports", params(ReportFilter), responses((status = 200, body = String, content_type = "text/plain")))]
pub(crate) async fn get_journal(
    State(ledger): State<Ledger>,
    caller: Caller,
    Query(filter): Query<ReportFilter>,
) -> Result<impl IntoResponse> {
    let text = ledger.journal(caller.tenant, &filter).await?;
    let text = text.inspect_err(|error| tracing::error!("a journal was cut short: {error}"));
    let headers = [
        (header::CONTENT_TYPE, "text/plain; charset=utf-8"),
        (
            header::CONTENT_DISPOSITION,
            "attachment; filename=\"counterfoil.journal\"",
        ),
    ];
    Ok((headers, Body::from_stream(text)))
}
