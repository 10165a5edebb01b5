//! `/v1/statements`, and each channel's statements.

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use chrono::NaiveDate;
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::channel::Channel;
use counterfoil_projections::list::Page;
use utoipa_axum::routes;

use super::extract::{Listing, Path, Query, RawBody};
use super::routes::Routes;
use crate::Result;
use crate::ledger::queries::Paging;
use crate::ledger::{Caller, Ledger, Recorded};
use crate::statements::days::{Day, DayFilter};
use crate::statements::fetch::{FetchRequest, Fetched};
use crate::statements::import::{ImportRequest, Imported};
use crate::statements::rows::{RowFilter, StatementRow};
use crate::statements::upload::{Upload, check_size};

pub(super) fn add(routes: &mut Routes) {
    routes.guarded(Permission::Operate, routes!(import_statement));
    routes.guarded(Permission::Operate, routes!(fetch_statements));
    routes.guarded(Permission::ReadIssues, routes!(list_statement_days));
    routes.guarded(Permission::ReadIssues, routes!(list_statement_rows));
    routes.guarded(Permission::ReadIssues, routes!(export_statement_rows));
}

/// Match a statement against the ledger
///
/// The body is the file itself. Findings become issues, and no payment or refund changes.
#[utoipa::path(post, path = "/v1/channels/{name}/statements", tag = "statements", params(("name" = String, Path), ImportRequest),
    request_body(content = inline(RawBody), content_type = "application/octet-stream"),
    responses((status = 201, body = Imported), (status = 200, body = Imported, description = "A dry run, or the same file again.")))]
async fn import_statement(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<String>,
    Query(asked): Query<ImportRequest>,
    body: Body,
) -> Result<Recorded<Imported>> {
    check_size(body.size_hint().lower())?;
    ledger.get::<Channel>(caller.tenant, &name).await?;
    let file = Upload::receive(body.into_data_stream()).await?;
    let imported = ledger
        .import_statement(&caller, &name, file, asked, Default::default())
        .await?;
    Ok(Recorded {
        is_new: !imported.dry_run && !imported.repeated,
        object: imported,
    })
}

/// Fetch a day's statements from Huifu now, and match them
#[utoipa::path(post, path = "/v1/channels/{name}/statements/{day}/fetch", tag = "statements",
    params(("name" = String, Path), ("day" = NaiveDate, Path), FetchRequest), responses((status = 200, body = Page<Fetched>)))]
async fn fetch_statements(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path((name, day)): Path<(String, NaiveDate)>,
    Query(asked): Query<FetchRequest>,
) -> Result<Json<Page<Fetched>>> {
    let fetched = ledger.fetch_statements(&caller, &name, day, asked).await?;
    Ok(Json(Page::whole(fetched)))
}

/// List each channel's days, newest first, with those that have no statement
#[utoipa::path(get, path = "/v1/statements", tag = "statements", params(DayFilter, Paging), responses((status = 200, body = Page<Day>)))]
async fn list_statement_days(
    State(ledger): State<Ledger>,
    caller: Caller,
    Listing(filter, paging): Listing<DayFilter>,
) -> Result<Json<Page<Day>>> {
    ledger
        .statement_days(caller.tenant, &filter, &paging)
        .await
        .map(Json)
}

/// List a day's matched and unmatched rows
#[utoipa::path(get, path = "/v1/channels/{name}/statements/{day}/rows", tag = "statements",
    params(("name" = String, Path), ("day" = NaiveDate, Path), RowFilter, Paging), responses((status = 200, body = Page<StatementRow>)))]
async fn list_statement_rows(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path((name, day)): Path<(String, NaiveDate)>,
    Listing(filter, paging): Listing<RowFilter>,
) -> Result<Json<Page<StatementRow>>> {
    ledger
        .statement_rows(caller.tenant, &name, day, filter, &paging)
        .await
        .map(Json)
}

/// Export a day's rows as CSV
#[utoipa::path(get, path = "/v1/channels/{name}/statements/{day}/export", tag = "statements",
    params(("name" = String, Path), ("day" = NaiveDate, Path), RowFilter), responses((status = 200, body = String, content_type = "text/csv")))]
pub(crate) async fn export_statement_rows(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path((name, day)): Path<(String, NaiveDate)>,
    Query(filter): Query<RowFilter>,
) -> Result<impl IntoResponse> {
    let csv = ledger
        .export_statement_rows(caller.tenant, &name, day, filter)
        .await?;
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (
            header::CONTENT_DISPOSITION,
            format!("attachment; filename=\"{name}-{day}.csv\""),
        ),
    ];
    Ok((headers, Body::from_stream(csv)))
}
