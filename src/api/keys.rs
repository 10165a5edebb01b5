//! `/v1/keys`.

use axum::Json;
use axum::extract::State;
use counterfoil_aggregates::access::Permission;
use counterfoil_projections::list::Page;
use utoipa_axum::routes;

use super::extract::{Body, Nothing, Path};
use super::routes::Routes;
use crate::Result;
use crate::ledger::keys::{IssuedKey, KeyView, NewKey};
use crate::ledger::{Caller, Ledger, Recorded};

pub(super) fn add(routes: &mut Routes) {
    routes.guarded(Permission::Configure, routes!(create_key));
    routes.guarded(Permission::Audit, routes!(list_keys));
    routes.guarded(Permission::Configure, routes!(revoke_key));
}

/// Create an API key
///
/// It can belong to no user but the caller.
#[utoipa::path(post, path = "/v1/keys", tag = "keys", request_body = NewKey, responses((status = 201, body = IssuedKey)))]
async fn create_key(
    State(ledger): State<Ledger>,
    caller: Caller,
    Body(asked): Body<NewKey>,
) -> Result<Recorded<IssuedKey>> {
    Ok(Recorded {
        object: ledger.create_own_key(&caller, asked).await?,
        is_new: true,
    })
}

/// List API keys
#[utoipa::path(get, path = "/v1/keys", tag = "keys", responses((status = 200, body = Page<KeyView>)))]
async fn list_keys(State(ledger): State<Ledger>, caller: Caller) -> Result<Json<Page<KeyView>>> {
    ledger.keys(caller.tenant).await.map(Page::whole).map(Json)
}

/// Revoke an API key
///
/// It stops working on every node within 2 seconds.
#[utoipa::path(post, path = "/v1/keys/{key_id}/revoke", tag = "keys", params(("key_id" = String, Path)), responses((status = 200, body = KeyView)))]
async fn revoke_key(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(key_id): Path<String>,
    _: Body<Nothing>,
) -> Result<Json<KeyView>> {
    ledger.revoke_key(&caller, &key_id).await.map(Json)
}
