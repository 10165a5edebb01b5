//! `/callbacks`.

use axum::Extension;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use counterfoil_aggregates::TenantId;
use utoipa_axum::routes;

use super::RequestId;
use super::extract::{Path, RawBody};
use super::routes::Routes;
use crate::Result;
use crate::ledger::Ledger;
use crate::ledger::input::Name;

pub(super) fn add(routes: &mut Routes) {
    routes.open(routes!(hear_callback));
}

/// Hear a built-in channel's callback
///
/// This is a channel's `callback_url`. The body and the reply are in that channel's own form.
#[utoipa::path(post, path = "/callbacks/{tenant_id}/{callback_id}", tag = "channels", params(("tenant_id" = String, Path), ("callback_id" = String, Path)),
    request_body(content = inline(RawBody), content_type = "application/octet-stream"),
    responses((status = 200, description = "Committed."), (status = 400, description = "Its signature does not hold."), (status = 404, description = "No channel has this URL."),
        (status = 413, description = "The body is too large."), (status = 429, description = "Overloaded."), (status = 503, description = "The database is unavailable.")))]
async fn hear_callback(
    State(ledger): State<Ledger>,
    Extension(RequestId(request_id)): Extension<RequestId>,
    Path((tenant, callback_id)): Path<(TenantId, Name)>,
    RawBody(body): RawBody,
) -> Result<impl IntoResponse> {
    let (status, reply) = match ledger
        .hear_callback(tenant, &callback_id, &body, request_id)
        .await?
    {
        Ok(acknowledgement) => (StatusCode::OK, acknowledgement),
        Err(rejected) => (StatusCode::BAD_REQUEST, rejected.refusal),
    };
    Ok((
        status,
        [(header::CONTENT_TYPE, reply.content_type)],
        reply.text,
    ))
}
