//! The path of one request through a simulated channel, with the network's faults on the way.

use std::{io, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::State,
    http::{HeaderMap, StatusCode, Uri, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::json;

use super::{
    Channel,
    courier::{self, Delivery},
    fields::{Fields, Refusal},
    protocol::{Call, Handler, Rejection, falsify, http_status},
    switches::{Scope, Switch},
};

pub(super) fn routes(channel: &Channel) -> Router {
    Router::new()
        .route("/{*path}", post(receive))
        .with_state(channel.clone())
}

/// The real gateways' error bodies are undocumented, so this one just says what was wrong.
pub(super) fn rejection(status: u16, reason: &str) -> Rejection {
    (http_status(status), json!(reason).to_string())
}

fn respond((status, body): Rejection) -> Response {
    let content_type = [(CONTENT_TYPE, "application/json;charset=UTF-8")];
    (status, content_type, body).into_response()
}

async fn receive(
    State(channel): State<Channel>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let protocol = &channel.0.protocol;
    let Some((operation, handler)) = protocol.route(uri.path()) else {
        return respond(rejection(404, "no such service"));
    };
    *channel.desk().calls.entry(operation).or_default() += 1;
    let Ok(permit) = channel.0.calls_in_flight.clone().try_acquire_owned() else {
        return respond(rejection(503, "too many calls are in flight"));
    };
    let content_type = headers.get(CONTENT_TYPE).map(|value| value.as_bytes());
    let is_json = content_type.is_some_and(|value| value.starts_with(b"application/json"));
    let fields = match protocol.open(is_json, &body) {
        Ok(fields) => fields,
        Err(rejection) => return respond(rejection),
    };
    let words = protocol.vocabulary();
    let scope = Scope {
        operation,
        merchant_id: fields.id(words.merchant, 32).unwrap_or_default().into(),
    };
    let fire = |switch| channel.desk().switches.fire(switch, &scope);

    if let Some(delay) = fire(Switch::Dead).or_else(|| fire(Switch::LoseRequest)) {
        return cut_connection(&channel, delay).await;
    }
    if fire(Switch::RateLimit).is_some() {
        return respond(rejection(words.rate_limit_status, "too many requests"));
    }
    // A task of its own, because a channel goes on after its caller has hung up.
    let work = tokio::spawn({
        let (channel, scope) = (channel.clone(), scope.clone());
        async move { (act(&channel, &scope, handler, &fields).await, permit) }
    });
    let Ok((reply, _permit)) = work.await else {
        return respond(rejection(500, "the sandbox failed"));
    };
    if let Some(delay) = fire(Switch::LoseReply) {
        return cut_connection(&channel, delay).await;
    }
    if let Some(delay) = fire(Switch::Latency) {
        wait(&channel, delay).await;
    }
    if fire(Switch::GatewayError).is_some() {
        return respond(rejection(words.gateway_error_status, "gateway error"));
    }
    respond((StatusCode::OK, reply))
}

async fn act(channel: &Channel, scope: &Scope, handler: Handler, fields: &Fields) -> String {
    let transit = channel.desk().switches.fire(Switch::DelayRequest, scope);
    if let Some(delay) = transit {
        wait(channel, delay).await;
    }
    let protocol = &channel.0.protocol;
    let words = protocol.vocabulary();
    let (message, seal, early) = {
        let mut desk = channel.desk();
        let mut call = Call {
            desk: &mut desk,
            scope,
            site: channel.site(),
        };
        let outcome = fields.id(words.merchant, 32).and_then(|_| {
            if call.fires(Switch::DisabledMerchant) {
                Err(Refusal::coded("22000000", "客户与产品关系已关闭"))
            } else if call.fires(Switch::Busy) {
                Err(Refusal::coded("20000001", "concurrent calls; try again"))
            } else {
                handler(&mut call, fields)
            }
        });
        let mut message = outcome.unwrap_or_else(|refusal| protocol.refusal(refusal));
        let seal = falsify(&mut message, words, &mut desk, scope);
        (message, seal, desk.early.take())
    };
    for notice in early.unwrap_or_default() {
        courier::deliver(channel, Delivery::first(notice)).await;
    }
    protocol.seal_reply(message, seal)
}

async fn wait(channel: &Channel, delay: Duration) {
    let sleep = tokio::time::sleep(delay);
    channel.0.stop.run_until_cancelled(sleep).await;
}

/// A body that fails makes the server drop the connection.
async fn cut_connection(channel: &Channel, delay: Duration) -> Response {
    wait(channel, delay).await;
    let failure = Err::<Bytes, _>(io::Error::from(io::ErrorKind::ConnectionAborted));
    Response::new(Body::from_stream(futures::stream::iter([failure])))
}
