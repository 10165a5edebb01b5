//! The HTTP API. Handlers read a request, call the [`Ledger`], and do nothing else.

pub(crate) mod audit;
mod callbacks;
mod channels;
mod document;
mod events;
pub mod extract;
mod health;
mod issues;
mod keys;
mod observe;
mod payments;
pub mod problem;
mod reconciliation;
mod refunds;
pub(crate) mod reports;
mod routes;
pub mod server;
pub(crate) mod statements;
mod webhooks;

use axum::Router;
use axum::http::StatusCode;
use utoipa::OpenApi;
use utoipa_swagger_ui::{Config, SwaggerUi};

pub use self::observe::{RequestId, install_metrics};
use self::problem::Problem;
use self::routes::Routes;
use crate::ledger::{Ledger, input};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Counterfoil",
        description = "An event-sourced payment ledger. Amounts are decimal strings in major units. A reply of 2xx means committed; 429 and 503 are safe to repeat."
    ),
    components(schemas(Problem, input::Moment))
)]
struct Document;

/// `pages` are served beside the API, with the same request ids, logs and metrics.
pub fn router(ledger: Ledger, pages: Router<Ledger>) -> Router {
    let mut routes = Routes::new(ledger.clone(), Document::openapi());
    payments::add(&mut routes);
    refunds::add(&mut routes);
    issues::add(&mut routes);
    reconciliation::add(&mut routes);
    channels::add(&mut routes);
    callbacks::add(&mut routes);
    statements::add(&mut routes);
    events::add(&mut routes);
    audit::add(&mut routes);
    reports::add(&mut routes);
    webhooks::add(&mut routes);
    keys::add(&mut routes);
    health::add(&mut routes);
    let (router, document) = routes.finish();
    // Without this, the page would send the document's address to a validator elsewhere.
    let page = Config::from("/openapi.json").validator_url("none");
    router
        .merge(pages)
        .merge(
            SwaggerUi::new("/docs")
                .url("/openapi.json", document)
                .config(page),
        )
        .fallback(async || {
            Problem::new(
                StatusCode::NOT_FOUND,
                "no_such_route",
                "there is no such route; /docs lists them",
            )
        })
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method_not_allowed",
                "this route does not take that method",
            )
        })
        .layer(axum::middleware::from_fn(observe::observe))
        .with_state(ledger)
}
