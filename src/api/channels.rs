//! `/v1/channels`.

use axum::Json;
use axum::extract::State;
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::channel::Channel;
use counterfoil_projections::list::Page;
use utoipa_axum::routes;

use super::extract::{Body, Nothing, Path, Query};
use super::routes::Routes;
use crate::Result;
use crate::channels::settlements::{SettlementFilter, Settlements};
use crate::ledger::channels::{ChannelSettings, ChannelView, MerchantSettings, MerchantView};
use crate::ledger::health::ChannelHealth;
use crate::ledger::input::Name;
use crate::ledger::{Caller, Ledger};

pub(super) fn add(routes: &mut Routes) {
    routes.guarded(Permission::Configure, routes!(put_channel));
    routes.guarded(Permission::Audit, routes!(list_channels));
    routes.guarded(Permission::Audit, routes!(get_channel));
    routes.guarded(Permission::Configure, routes!(pause_channel));
    routes.guarded(Permission::Configure, routes!(resume_channel));
    routes.guarded(Permission::Configure, routes!(put_merchant));
    routes.guarded(Permission::Audit, routes!(list_merchants));
    routes.guarded(Permission::ReadIssues, routes!(get_channel_health));
    routes.guarded(Permission::Audit, routes!(list_settlements));
}

/// Configure a channel
///
/// Once it has a payment, its kind, account and `base_url` are fixed.
#[utoipa::path(put, path = "/v1/channels/{name}", tag = "channels", params(("name" = Name, Path)), request_body = ChannelSettings,
    responses((status = 200, body = ChannelView)))]
async fn put_channel(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<String>,
    Body(asked): Body<ChannelSettings>,
) -> Result<Json<ChannelView>> {
    ledger
        .configure_channel(&caller, Name::of("name", name)?, asked)
        .await
        .map(Json)
}

/// List channels
#[utoipa::path(get, path = "/v1/channels", tag = "channels", responses((status = 200, body = Page<ChannelView>)))]
async fn list_channels(
    State(ledger): State<Ledger>,
    caller: Caller,
) -> Result<Json<Page<ChannelView>>> {
    let channels = ledger.all::<Channel>(caller.tenant).await?;
    Ok(Json(Page::whole(channels).map(|channel| {
        ledger.show_channel(caller.tenant, &channel)
    })))
}

/// Read a channel
#[utoipa::path(get, path = "/v1/channels/{name}", tag = "channels", params(("name" = String, Path)), responses((status = 200, body = ChannelView)))]
async fn get_channel(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<ChannelView>> {
    Ok(Json(ledger.show_channel(
        caller.tenant,
        &ledger.get(caller.tenant, &name).await?,
    )))
}

/// Pause a channel
///
/// It is still queried and heard, and is sent nothing new.
#[utoipa::path(post, path = "/v1/channels/{name}/pause", tag = "channels", params(("name" = String, Path)), responses((status = 200, body = ChannelView)))]
async fn pause_channel(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<String>,
    _: Body<Nothing>,
) -> Result<Json<ChannelView>> {
    ledger.pause_channel(&caller, &name, true).await.map(Json)
}

/// Resume a channel
#[utoipa::path(post, path = "/v1/channels/{name}/resume", tag = "channels", params(("name" = String, Path)), responses((status = 200, body = ChannelView)))]
async fn resume_channel(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<String>,
    _: Body<Nothing>,
) -> Result<Json<ChannelView>> {
    ledger.pause_channel(&caller, &name, false).await.map(Json)
}

/// Register or change a merchant
#[utoipa::path(put, path = "/v1/channels/{name}/merchants/{merchant_id}", tag = "channels", params(("name" = String, Path), ("merchant_id" = Name, Path)),
    request_body = Option<MerchantSettings>, responses((status = 200, body = MerchantView)))]
async fn put_merchant(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path((name, merchant_id)): Path<(Name, String)>,
    Body(asked): Body<MerchantSettings>,
) -> Result<Json<MerchantView>> {
    ledger
        .save_merchant(&caller, &name, Name::of("merchant_id", merchant_id)?, asked)
        .await
        .map(Json)
}

/// List a channel's merchants
#[utoipa::path(get, path = "/v1/channels/{name}/merchants", tag = "channels", params(("name" = String, Path)), responses((status = 200, body = Page<MerchantView>)))]
async fn list_merchants(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<Page<MerchantView>>> {
    ledger
        .merchants(caller.tenant, &name)
        .await
        .map(Page::whole)
        .map(Json)
}

/// Read a channel's backlog and recent errors
#[utoipa::path(get, path = "/v1/channels/{name}/health", tag = "channels", params(("name" = String, Path)), responses((status = 200, body = ChannelHealth)))]
async fn get_channel_health(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<ChannelHealth>> {
    let channel = ledger.get::<Channel>(caller.tenant, &name).await?;
    ledger
        .channel_health(caller.tenant, &channel)
        .await
        .map(Json)
}

/// List settlement records, newest first
///
/// They are asked of the channel live, and never stored. A merchant that cannot be asked goes into `failures`.
#[utoipa::path(get, path = "/v1/settlements", tag = "channels", params(SettlementFilter), responses((status = 200, body = Settlements)))]
async fn list_settlements(
    State(ledger): State<Ledger>,
    caller: Caller,
    Query(filter): Query<SettlementFilter>,
) -> Result<Json<Settlements>> {
    ledger.settlements(caller.tenant, &filter).await.map(Json)
}
