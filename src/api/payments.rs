//! `/v1/payments`.

use axum::Json;
use axum::extract::State;
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::report::Source;
use counterfoil_projections::list::Page;
use counterfoil_projections::timeline::Entry;
use utoipa_axum::routes;

use super::extract::{Body, Listing, Nothing, Path, Query, RawBody};
use super::routes::Routes;
use crate::Result;
use crate::audit::as_of::When;
use crate::ledger::payments::{Confirmation, NewPayment};
use crate::ledger::queries::{Paging, PaymentFilter};
use crate::ledger::refunds::{Abandonment, Approval};
use crate::ledger::reports::ExternalReport;
use crate::ledger::views::PaymentView;
use crate::ledger::{Caller, Ledger, Recorded};

pub(super) fn add(routes: &mut Routes) {
    routes.guarded(Permission::Collect, routes!(create_payment));
    routes.guarded(Permission::Read, routes!(list_payments));
    routes.guarded(Permission::Read, routes!(get_payment));
    routes.guarded(Permission::Read, routes!(get_payment_timeline));
    routes.guarded(Permission::Collect, routes!(close_payment));
    routes.guarded(Permission::Collect, routes!(confirm_payment));
    routes.guarded(Permission::Refresh, routes!(refresh_payment));
    routes.guarded(Permission::Report, routes!(report_payment));
    routes.guarded(Permission::Operate, routes!(abandon_confirm));
    routes.guarded(Permission::Operate, routes!(approve_abandon_confirm));
}

/// Create a payment
///
/// The same number with the same terms gives the current state, and with other terms a 409.
#[utoipa::path(post, path = "/v1/payments", tag = "payments", request_body = NewPayment,
    responses((status = 201, description = "New.", body = PaymentView), (status = 200, description = "A repeat.", body = PaymentView)))]
async fn create_payment(
    State(ledger): State<Ledger>,
    caller: Caller,
    Body(asked): Body<NewPayment>,
) -> Result<Recorded<PaymentView>> {
    ledger.create_payment(&caller, asked).await
}

/// List payments, newest first
#[utoipa::path(get, path = "/v1/payments", tag = "payments", params(PaymentFilter, Paging), responses((status = 200, body = Page<PaymentView>)))]
async fn list_payments(
    State(ledger): State<Ledger>,
    caller: Caller,
    Listing(filter, paging): Listing<PaymentFilter>,
) -> Result<Json<Page<PaymentView>>> {
    ledger
        .payments(caller.tenant, &filter, &paging)
        .await
        .map(Json)
}

/// Read a payment
#[utoipa::path(get, path = "/v1/payments/{no}", tag = "payments", params(("no" = String, Path), When), responses((status = 200, body = PaymentView)))]
async fn get_payment(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
    Query(when): Query<When>,
) -> Result<Json<PaymentView>> {
    if let Some(point) = when.as_of {
        let id = caller.tenant.stream::<Payment>(&no);
        let past = ledger.as_of::<Payment>(caller.tenant, id, *point).await?;
        return Ok(Json(past.into()));
    }
    ledger.payment(caller.tenant, &no).await.map(Json)
}

/// Read a payment's whole story
#[utoipa::path(get, path = "/v1/payments/{no}/timeline", tag = "payments", params(("no" = String, Path)), responses((status = 200, body = Page<Entry>)))]
async fn get_payment_timeline(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
) -> Result<Json<Page<Entry>>> {
    ledger
        .payment_timeline(caller.tenant, &no)
        .await
        .map(Page::whole)
        .map(Json)
}

/// Close an unpaid payment
///
/// It becomes `CLOSING` until the channel agrees.
#[utoipa::path(post, path = "/v1/payments/{no}/close", tag = "payments", params(("no" = String, Path)), responses((status = 200, body = PaymentView)))]
async fn close_payment(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
    _: Body<Nothing>,
) -> Result<Json<PaymentView>> {
    ledger.close_payment(&caller, &no).await.map(Json)
}

/// Release a payment with delayed settlement
#[utoipa::path(post, path = "/v1/payments/{no}/confirm", tag = "payments", params(("no" = String, Path)), request_body = Option<Confirmation>,
    responses((status = 200, body = PaymentView)))]
async fn confirm_payment(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
    Body(asked): Body<Confirmation>,
) -> Result<Json<PaymentView>> {
    ledger.confirm_payment(&caller, &no, asked).await.map(Json)
}

/// Ask the channel about a payment now
///
/// On an `external` channel, this makes a query due for the next lease.
#[utoipa::path(post, path = "/v1/payments/{no}/refresh", tag = "payments", params(("no" = String, Path)), responses((status = 200, body = PaymentView)))]
async fn refresh_payment(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
    _: Body<Nothing>,
) -> Result<Json<PaymentView>> {
    ledger.refresh_payment(&caller, &no).await.map(Json)
}

/// Report what the provider said of a payment
///
/// For `external` channels only.
#[utoipa::path(post, path = "/v1/payments/{no}/{source}", tag = "payments", params(("no" = String, Path), ("source" = inline(Source), Path)),
    request_body = ExternalReport, responses((status = 200, body = PaymentView)))]
async fn report_payment(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path((no, source)): Path<(String, Source)>,
    body: RawBody,
) -> Result<Json<PaymentView>> {
    ledger
        .report_payment(&caller, &no, source, body.json()?, body.sha256())
        .await
        .map(Json)
}

/// Ask to abandon a confirm
///
/// The key must belong to a user, and a different user must approve.
#[utoipa::path(post, path = "/v1/payments/{no}/confirm/abandon", tag = "payments", params(("no" = String, Path)), request_body = Abandonment,
    responses((status = 200, body = PaymentView)))]
async fn abandon_confirm(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
    Body(asked): Body<Abandonment>,
) -> Result<Json<PaymentView>> {
    Ok(Json(
        ledger.abandon::<Payment>(&caller, &no, asked).await?.into(),
    ))
}

/// Approve abandoning a confirm
#[utoipa::path(post, path = "/v1/payments/{no}/confirm/abandon/approve", tag = "payments", params(("no" = String, Path)), request_body = Option<Approval>,
    responses((status = 200, body = PaymentView)))]
async fn approve_abandon_confirm(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
    Body(asked): Body<Approval>,
) -> Result<Json<PaymentView>> {
    Ok(Json(
        ledger
            .approve_abandon::<Payment>(&caller, &no, asked)
            .await?
            .into(),
    ))
}
