//! For load balancers and Prometheus.

use axum::extract::State;
use utoipa_axum::routes;

use super::observe::METRICS;
use super::problem::{self, Problem};
use super::routes::Routes;
use crate::Result;
use crate::ledger::Ledger;

pub(super) fn add(routes: &mut Routes) {
    routes.open(routes!(healthz));
    routes.open(routes!(readyz));
    routes.open(routes!(metrics));
}

/// Whether the process runs
#[utoipa::path(get, path = "/healthz", tag = "service", responses((status = 200, body = String)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether the node can record commands
#[utoipa::path(get, path = "/readyz", tag = "service",
    responses((status = 200, body = String), (status = 503, body = Problem, content_type = problem::CONTENT_TYPE)))]
async fn readyz(State(ledger): State<Ledger>) -> Result<&'static str> {
    ledger.store.check().await.map(|()| "ok\n")
}

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", tag = "service", responses((status = 200, body = String)))]
async fn metrics() -> String {
    METRICS.render()
}
