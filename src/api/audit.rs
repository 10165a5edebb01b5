//! The auditor's copy of the log, and the signed statement of its head.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use counterfoil_aggregates::access::Permission;
use futures::TryStreamExt;
use utoipa_axum::routes;

use super::extract::{Nothing, Query};
use super::routes::Routes;
use crate::Result;
use crate::audit::Checkpoint;
use crate::ledger::{Caller, Ledger};

const JSON_LINES: &str = "application/x-ndjson";

pub(super) fn add(routes: &mut Routes) {
    routes.guarded(Permission::Audit, routes!(get_checkpoint));
    routes.guarded(Permission::Audit, routes!(get_export));
}

/// Get a signed statement of the log's head
///
/// Kept elsewhere, it lets `counterfoil verify` catch a log that was cut short or rewritten.
#[utoipa::path(get, path = "/v1/checkpoint", tag = "history", responses((status = 200, body = Checkpoint)))]
async fn get_checkpoint(
    State(ledger): State<Ledger>,
    caller: Caller,
    _: Query<Nothing>,
) -> Result<Json<Checkpoint>> {
    ledger.checkpoint(caller.tenant).await.map(Json)
}

/// Download the tenant's log
///
/// JSON Lines: a header, each event, then the head. A download without that last line was cut off.
#[utoipa::path(get, path = "/v1/export", tag = "history", responses((status = 200, body = String, content_type = JSON_LINES)))]
pub(crate) async fn get_export(
    State(ledger): State<Ledger>,
    caller: Caller,
    _: Query<Nothing>,
) -> Result<impl IntoResponse> {
    let chunks = ledger.export(caller.tenant).await?.chunks;
    let bytes = chunks
        .map_ok(|chunk| chunk.bytes)
        .inspect_err(|error| tracing::error!("an export was cut off: {error}"));
    Ok((
        [(header::CONTENT_TYPE, JSON_LINES)],
        Body::from_stream(bytes),
    ))
}
