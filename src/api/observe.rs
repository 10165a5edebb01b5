//! Request ids, the request log, and metrics. Neither of the last two holds a tenant's numbers.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use axum::body::HttpBody;
use axum::extract::{MatchedPath, Request};
use axum::http::{HeaderName, HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use metrics::{Label, SharedString, histogram};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use super::problem::Cause;
use crate::Error;
use crate::ledger::input::Name;
use crate::store::Origin;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const SECONDS: [f64; 12] = [
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0,
];
/// A longer body may still be arriving when its request is refused.
const SHORT_BODY_BYTES: u64 = 4096;
/// Samples pile up in memory until they are folded into buckets.
const FOLD_EVERY: Duration = Duration::from_secs(2);

pub(super) static METRICS: LazyLock<PrometheusHandle> = LazyLock::new(|| {
    let recorder = PrometheusBuilder::new()
        .set_buckets(&SECONDS)
        .and_then(PrometheusBuilder::install_recorder);
    let handle = recorder.expect("nothing else installs a recorder");
    let folding = handle.clone();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(FOLD_EVERY);
            folding.run_upkeep();
        }
    });
    handle
});

/// Until this is called, metrics are dropped.
pub fn install_metrics() {
    LazyLock::force(&METRICS);
}

/// The caller's `X-Request-Id` if it has the form of a number, or else a random one.
#[derive(Clone, Debug)]
pub struct RequestId(pub Arc<str>);

pub(super) async fn observe(mut request: Request, next: Next) -> Response {
    let began = Instant::now();
    let given = request
        .headers()
        .get(REQUEST_ID)
        .and_then(|id| id.to_str().ok()?.parse::<Name>().ok());
    let request_id = given.map_or_else(Origin::request_id, |id| id.as_str().into());
    request
        .extensions_mut()
        .insert(RequestId(request_id.clone()));
    let (method, matched) = (
        request.method().clone(),
        request.extensions().get::<MatchedPath>().cloned(),
    );
    let length = request.body().size_hint().upper();
    // Done here and not in layers of their own, since axum clones every layer for each request.
    let panicked = |_| Error::Internal("a handler panicked".to_owned()).into_response();
    let mut response = AssertUnwindSafe(next.run(request))
        .catch_unwind()
        .await
        .unwrap_or_else(panicked);
    response.headers_mut().insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );

    // An unread body ends the connection, and a client that is not told would lose its next request.
    if !response.status().is_success() && length.is_none_or(|bytes| bytes > SHORT_BODY_BYTES) {
        let close = HeaderValue::from_static("close");
        response.headers_mut().insert(header::CONNECTION, close);
    }

    let (route, status) = (
        matched.as_ref().map_or("none", MatchedPath::as_str),
        response.status(),
    );
    let (elapsed, cause) = (
        began.elapsed(),
        response
            .extensions()
            .get::<Cause>()
            .map(|cause| cause.0.as_str()),
    );
    macro_rules! log {
        ($level:ident) => {
            tracing::$level!(%request_id, %method, route, status = status.as_u16(), ?elapsed, cause, "request")
        };
    }
    match status.as_u16() {
        500.. => log!(error),
        400.. => log!(info),
        _ => log!(debug),
    }
    // Only methods that a route takes become labels, so a caller cannot make more series.
    let method = ["GET", "POST", "PUT", "DELETE"]
        .into_iter()
        .find(|known| *known == method)
        .unwrap_or("other");
    let labels = vec![
        Label::from_static_parts("method", method),
        Label::new("route", route.to_owned()),
        Label::new("status", SharedString::from(status.as_str().to_owned())),
    ];
    histogram!("counterfoil_http_request_seconds", labels).record(elapsed);
    response.headers_mut().insert(
        REQUEST_ID,
        HeaderValue::from_str(&request_id).expect("a number is a header value"),
    );
    response
}
