//! `/v1/refunds`.

use axum::Json;
use axum::extract::State;
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::Source;
use counterfoil_projections::list::Page;
use counterfoil_projections::timeline::Entry;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Body, Listing, Nothing, Path, Query, RawBody};
use super::routes::Routes;
use crate::Result;
use crate::audit::as_of::When;
use crate::ledger::queries::{Paging, RefundFilter};
use crate::ledger::refunds::{Abandonment, Approval, NewRefund};
use crate::ledger::reports::ExternalReport;
use crate::ledger::views::RefundView;
use crate::ledger::{Caller, Ledger, Recorded};

pub(super) fn add(routes: &mut Routes) {
    routes.guarded(Permission::Refund, routes!(create_refund));
    routes.guarded(Permission::Read, routes!(list_refunds));
    routes.guarded(Permission::Read, routes!(get_refund));
    routes.guarded(Permission::Read, routes!(get_refund_timeline));
    routes.guarded(Permission::Refresh, routes!(refresh_refund));
    routes.guarded(Permission::Report, routes!(report_refund));
    routes.guarded(Permission::Operate, routes!(abandon_refund));
    routes.guarded(Permission::Operate, routes!(approve_abandon_refund));
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
enum RefundSource {
    CreateResult,
    Callback,
    QueryResult,
}

/// Create a refund
///
/// On an `external` channel, a 201 is your leave to send it once. A 200 is not.
#[utoipa::path(post, path = "/v1/refunds", tag = "refunds", request_body = NewRefund,
    responses((status = 201, description = "New.", body = RefundView), (status = 200, description = "A repeat.", body = RefundView)))]
async fn create_refund(
    State(ledger): State<Ledger>,
    caller: Caller,
    Body(asked): Body<NewRefund>,
) -> Result<Recorded<RefundView>> {
    ledger.create_refund(&caller, asked).await
}

/// List refunds, newest first
#[utoipa::path(get, path = "/v1/refunds", tag = "refunds", params(RefundFilter, Paging), responses((status = 200, body = Page<RefundView>)))]
async fn list_refunds(
    State(ledger): State<Ledger>,
    caller: Caller,
    Listing(filter, paging): Listing<RefundFilter>,
) -> Result<Json<Page<RefundView>>> {
    ledger
        .refunds(caller.tenant, &filter, &paging)
        .await
        .map(Json)
}

/// Read a refund
#[utoipa::path(get, path = "/v1/refunds/{no}", tag = "refunds", params(("no" = String, Path), When), responses((status = 200, body = RefundView)))]
async fn get_refund(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
    Query(when): Query<When>,
) -> Result<Json<RefundView>> {
    if let Some(point) = when.as_of {
        let id = caller.tenant.stream::<Refund>(&no);
        let past = ledger.as_of::<Refund>(caller.tenant, id, *point).await?;
        return Ok(Json(past.into()));
    }
    ledger.refund(caller.tenant, &no).await.map(Json)
}

/// Read a refund's whole story, with its payment and the other refunds
#[utoipa::path(get, path = "/v1/refunds/{no}/timeline", tag = "refunds", params(("no" = String, Path)), responses((status = 200, body = Page<Entry>)))]
async fn get_refund_timeline(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
) -> Result<Json<Page<Entry>>> {
    ledger
        .refund_timeline(caller.tenant, &no)
        .await
        .map(Page::whole)
        .map(Json)
}

/// Ask the channel about a refund now
///
/// On an `external` channel, this makes a query due for the next lease.
#[utoipa::path(post, path = "/v1/refunds/{no}/refresh", tag = "refunds", params(("no" = String, Path)), responses((status = 200, body = RefundView)))]
async fn refresh_refund(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
    _: Body<Nothing>,
) -> Result<Json<RefundView>> {
    ledger.refresh_refund(&caller, &no).await.map(Json)
}

/// Report what the provider said of a refund
///
/// For `external` channels only.
#[utoipa::path(post, path = "/v1/refunds/{no}/{source}", tag = "refunds", params(("no" = String, Path), ("source" = inline(RefundSource), Path)),
    request_body = ExternalReport, responses((status = 200, body = RefundView)))]
async fn report_refund(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path((no, source)): Path<(String, RefundSource)>,
    body: RawBody,
) -> Result<Json<RefundView>> {
    let source = match source {
        RefundSource::CreateResult => Source::CreateResult,
        RefundSource::Callback => Source::Callback,
        RefundSource::QueryResult => Source::QueryResult,
    };
    ledger
        .report_refund(&caller, &no, source, body.json()?, body.sha256())
        .await
        .map(Json)
}

/// Ask to abandon a refund
///
/// For one that the channel will never answer for, or reversed. The key must belong to a user, and a different user must approve.
#[utoipa::path(post, path = "/v1/refunds/{no}/abandon", tag = "refunds", params(("no" = String, Path)), request_body = Abandonment,
    responses((status = 200, body = RefundView)))]
async fn abandon_refund(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
    Body(asked): Body<Abandonment>,
) -> Result<Json<RefundView>> {
    Ok(Json(
        ledger.abandon::<Refund>(&caller, &no, asked).await?.into(),
    ))
}

/// Approve abandoning a refund
///
/// It becomes `FAILED`, and its amount can be refunded again.
#[utoipa::path(post, path = "/v1/refunds/{no}/abandon/approve", tag = "refunds", params(("no" = String, Path)), request_body = Option<Approval>,
    responses((status = 200, body = RefundView)))]
async fn approve_abandon_refund(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
    Body(asked): Body<Approval>,
) -> Result<Json<RefundView>> {
    Ok(Json(
        ledger
            .approve_abandon::<Refund>(&caller, &no, asked)
            .await?
            .into(),
    ))
}
