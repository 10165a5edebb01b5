//! `/v1/reconciliation`.

use axum::Json;
use axum::extract::State;
use counterfoil_aggregates::access::Permission;
use counterfoil_projections::list::Page;
use utoipa_axum::routes;

use super::extract::Body;
use super::routes::Routes;
use crate::Result;
use crate::ledger::leases::{Lease, LeaseRequest};
use crate::ledger::refresh::{Run, RunRequest};
use crate::ledger::{Caller, Ledger};

pub(super) fn add(routes: &mut Routes) {
    routes.guarded(Permission::Lease, routes!(lease_work));
    routes.guarded(Permission::Reconcile, routes!(reconcile_now));
}

/// Lease an external channel's due work
///
/// Make each call once, at once, and report what you hear. Work that is never reported falls due again.
#[utoipa::path(post, path = "/v1/reconciliation/leases", tag = "reconciliation", request_body = LeaseRequest, responses((status = 200, body = Page<Lease>)))]
async fn lease_work(
    State(ledger): State<Ledger>,
    caller: Caller,
    Body(asked): Body<LeaseRequest>,
) -> Result<Json<Page<Lease>>> {
    ledger
        .lease(&caller, asked)
        .await
        .map(Page::whole)
        .map(Json)
}

/// Reconcile now
///
/// It brings queries forward, and never shortens a safety wait.
#[utoipa::path(post, path = "/v1/reconciliation/run", tag = "reconciliation", request_body = Option<RunRequest>, responses((status = 200, body = Run)))]
async fn reconcile_now(
    State(ledger): State<Ledger>,
    caller: Caller,
    Body(asked): Body<RunRequest>,
) -> Result<Json<Run>> {
    ledger.reconcile_now(&caller, asked).await.map(Json)
}
