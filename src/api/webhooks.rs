//! `/v1/webhooks`.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use counterfoil_aggregates::access::Permission;
use counterfoil_projections::list::Page;
use utoipa_axum::routes;

use super::extract::{Body, Listing, Nothing, Path, Query};
use super::routes::Routes;
use crate::Result;
use crate::ledger::input::Name;
use crate::ledger::queries::Paging;
use crate::ledger::{Caller, Ledger};
use crate::webhooks::deliveries::{DeliveryFilter, DeliveryView, Replayed};
use crate::webhooks::endpoints::{EndpointSettings, EndpointView};

pub(super) fn add(routes: &mut Routes) {
    routes.guarded(Permission::Configure, routes!(save_webhook));
    routes.guarded(Permission::Configure, routes!(remove_webhook));
    routes.guarded(Permission::Configure, routes!(rotate_webhook));
    routes.guarded(Permission::Configure, routes!(enable_webhook));
    routes.guarded(Permission::Operate, routes!(replay_webhook));
    routes.guarded(Permission::ReadIssues, routes!(list_webhooks));
    routes.guarded(Permission::ReadIssues, routes!(get_webhook));
    routes.guarded(Permission::ReadIssues, routes!(list_deliveries));
}

/// Create or change a webhook endpoint
///
/// Only the first reply has the `secret`. Saving an endpoint that is disabled enables it.
#[utoipa::path(put, path = "/v1/webhooks/{name}", tag = "webhooks", params(("name" = String, Path)),
    request_body = EndpointSettings, responses((status = 200, body = EndpointView)))]
async fn save_webhook(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<String>,
    Body(asked): Body<EndpointSettings>,
) -> Result<Json<EndpointView>> {
    let name = Name::of("name", name)?;
    ledger.save_webhook(&caller, name, asked).await.map(Json)
}

/// Remove an endpoint
///
/// Its deliveries are kept, and an endpoint that takes its name takes them over.
#[utoipa::path(delete, path = "/v1/webhooks/{name}", tag = "webhooks", params(("name" = String, Path)), responses((status = 204, description = "Removed.")))]
async fn remove_webhook(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    ledger.remove_webhook(&caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Give an endpoint a new secret
///
/// The old one also signs, for a day.
#[utoipa::path(post, path = "/v1/webhooks/{name}/rotate", tag = "webhooks", params(("name" = String, Path)), responses((status = 200, body = EndpointView)))]
async fn rotate_webhook(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<String>,
    _: Body<Nothing>,
) -> Result<Json<EndpointView>> {
    ledger.rotate_webhook(&caller, &name).await.map(Json)
}

/// Enable an endpoint that answered 410
///
/// It is sent all that was kept meanwhile.
#[utoipa::path(post, path = "/v1/webhooks/{name}/enable", tag = "webhooks", params(("name" = String, Path)), responses((status = 200, body = EndpointView)))]
async fn enable_webhook(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<String>,
    _: Body<Nothing>,
) -> Result<Json<EndpointView>> {
    ledger.enable_webhook(&caller, &name).await.map(Json)
}

/// Send deliveries again
///
/// It needs an `id`, a `status` or a `from`. Each message keeps its id and its body.
#[utoipa::path(post, path = "/v1/webhooks/{name}/replay", tag = "webhooks", params(("name" = String, Path)),
    request_body = DeliveryFilter, responses((status = 200, body = Replayed)))]
async fn replay_webhook(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<String>,
    Body(filter): Body<DeliveryFilter>,
) -> Result<Json<Replayed>> {
    ledger
        .replay_webhook(&caller, &name, &filter)
        .await
        .map(Json)
}

/// List endpoints
#[utoipa::path(get, path = "/v1/webhooks", tag = "webhooks", responses((status = 200, body = Page<EndpointView>)))]
async fn list_webhooks(
    State(ledger): State<Ledger>,
    caller: Caller,
    _: Query<Nothing>,
) -> Result<Json<Page<EndpointView>>> {
    ledger.webhooks(&caller).await.map(Page::whole).map(Json)
}

/// Read an endpoint
#[utoipa::path(get, path = "/v1/webhooks/{name}", tag = "webhooks", params(("name" = String, Path)), responses((status = 200, body = EndpointView)))]
async fn get_webhook(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<String>,
    _: Query<Nothing>,
) -> Result<Json<EndpointView>> {
    ledger.webhook(&caller, &name).await.map(Json)
}

/// List an endpoint's deliveries, newest first
#[utoipa::path(get, path = "/v1/webhooks/{name}/deliveries", tag = "webhooks", params(("name" = String, Path), DeliveryFilter, Paging),
    responses((status = 200, body = Page<DeliveryView>)))]
async fn list_deliveries(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<String>,
    Listing(filter, paging): Listing<DeliveryFilter>,
) -> Result<Json<Page<DeliveryView>>> {
    let listing = ledger.webhook_deliveries(caller.tenant, &name, &filter, &paging);
    listing.await.map(Json)
}
