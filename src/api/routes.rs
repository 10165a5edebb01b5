//! The only way to add a route: it names the permission that it needs, or says that it is open.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use counterfoil_aggregates::access::Permission;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};

use super::{RequestId, document, problem};
use crate::ledger::Ledger;
use crate::{Error, Result};

const SCHEME: &str = "api_key";
const FEED: &str = "/v1/events";
const PROBLEMS: [(&str, &str); 8] = [
    ("401", "The key is missing, wrong or revoked."),
    ("403", "The key's role may not do this."),
    ("404", "This tenant has no such thing."),
    ("409", "A rule refused it."),
    ("413", "The body is too large."),
    ("422", "Bad input. Nothing was recorded."),
    ("429", "Overloaded. Safe to repeat."),
    ("503", "The database is unavailable. Safe to repeat."),
];

pub(super) struct Routes {
    ledger: Ledger,
    router: OpenApiRouter<Ledger>,
}

impl Routes {
    pub fn new(ledger: Ledger, mut document: OpenApi) -> Self {
        let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        document
            .components
            .get_or_insert_default()
            .add_security_scheme(SCHEME, bearer);
        Self {
            ledger,
            router: OpenApiRouter::with_openapi(document),
        }
    }

    /// Its handler can take a [`Caller`](crate::ledger::Caller).
    pub fn guarded(
        &mut self,
        permission: Permission,
        (schemas, mut paths, handler): UtoipaMethodRouter<Ledger>,
    ) {
        for operation in document::operations(&mut paths) {
            operation.security = Some(vec![SecurityRequirement::new(SCHEME, [""; 0])]);
            let description = operation.description.take().unwrap_or_default();
            operation.description = Some(
                format!("{description}\n\nTo call this, {}.", permission.holders())
                    .trim_start()
                    .to_owned(),
            );
            for (status, meaning) in PROBLEMS {
                let content = Content::new(Some(Ref::from_schema_name("Problem")));
                let response = ResponseBuilder::new()
                    .description(meaning)
                    .content(problem::CONTENT_TYPE, content);
                operation
                    .responses
                    .responses
                    .entry(status.to_owned())
                    .or_insert(response.into());
            }
        }
        let guard = from_fn_with_state((self.ledger.clone(), permission), guard);
        self.open((schemas, paths, handler.route_layer(guard)));
    }

    /// Anyone who can reach the port may call it.
    pub fn open(&mut self, route: UtoipaMethodRouter<Ledger>) {
        self.router = std::mem::take(&mut self.router).routes(route);
    }

    pub fn finish(self) -> (Router<Ledger>, OpenApi) {
        let (router, mut described) = self.router.split_for_parts();
        document::complete(&mut described);
        (router, described)
    }
}

async fn guard(
    State((ledger, permission)): State<(Ledger, Permission)>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let RequestId(request_id) = request
        .extensions()
        .get()
        .cloned()
        .expect("every request is observed");
    let credentials = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let (_, api_key) = credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .ok_or(Error::Unauthenticated)?;
    let caller = ledger.authenticate(api_key.trim(), request_id).await?;
    caller.require(permission)?;
    let _admitted = ledger.shares.admit(caller.tenant)?;
    // The feed takes a turn for each poll, since it spends most of its time waiting.
    let _turn = if request.method().is_safe() && request.uri().path() != FEED {
        Some(ledger.shares.turn(caller.tenant).await?)
    } else {
        None
    };
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}
