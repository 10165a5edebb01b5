//! The event feed, and search.

use axum::Json;
use axum::extract::State;
use counterfoil_aggregates::access::Permission;
use counterfoil_projections::list::Page;
use counterfoil_projections::search::Hit;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::Listing;
use super::routes::Routes;
use crate::Result;
use crate::ledger::feed::{EventView, FeedRequest};
use crate::ledger::input::Words;
use crate::ledger::queries::Paging;
use crate::ledger::{Caller, Ledger};

pub(super) fn add(routes: &mut Routes) {
    routes.guarded(Permission::Audit, routes!(list_events));
    routes.guarded(Permission::Read, routes!(search));
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Search {
    /// A whole number, serial or wallet receipt.
    q: Words,
}

/// Follow the tenant's log
#[utoipa::path(get, path = "/v1/events", tag = "history", params(FeedRequest, Paging), responses((status = 200, body = Page<EventView>)))]
async fn list_events(
    State(ledger): State<Ledger>,
    caller: Caller,
    Listing(asked, paging): Listing<FeedRequest>,
) -> Result<Json<Page<EventView>>> {
    ledger
        .events(caller.tenant, &asked, &paging)
        .await
        .map(Json)
}

/// Find whatever has a number, serial or reference
///
/// Issues are among the hits for roles that may read them.
#[utoipa::path(get, path = "/v1/search", tag = "history", params(Search, Paging), responses((status = 200, body = Page<Hit>)))]
async fn search(
    State(ledger): State<Ledger>,
    caller: Caller,
    Listing(asked, paging): Listing<Search>,
) -> Result<Json<Page<Hit>>> {
    ledger.search(&caller, &asked.q, &paging).await.map(Json)
}
