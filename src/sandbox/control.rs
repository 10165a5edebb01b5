//! The control API, and the forms of the page, which do the same things.

use std::time::Duration;

use axum::{
    Form, Json, Router,
    extract::{Path, Request, State},
    http::{Method, StatusCode},
    middleware::{self, Next},
    response::{Html, IntoResponse, Redirect, Response},
    routing::{delete, get, post, put},
};
use serde::Deserialize;
use serde_json::json;

use super::{Channel, Channels, ControlError, Kind, Rule, Settlement, Switch, page};

type Shared = State<Channels>;

pub(super) fn routes(channels: &Channels) -> Router {
    let api = Router::new()
        .route("/books", get(books))
        .route("/activity", get(activity))
        .route("/switches", post(set).delete(clear_all))
        .route("/switches/{switch}", delete(clear))
        .route("/close-min-age", put(set_close_min_age))
        .route("/settlements", post(add_settlement))
        .route("/actions", post(act));
    let pages = Router::new()
        .route("/", get(overview))
        .route("/orders/{name}", get(order))
        .route("/switches", post(flip))
        .route("/actions", post(press));
    let home = || async { Redirect::to(&page::channel_path(Kind::Huifu)) };
    let settings = |State(channels): Shared| async move { Json(channels.description()) };
    Router::new()
        .route("/", get(home))
        .route("/control/settings", get(settings))
        .nest("/control/{kind}", api)
        .nest("/play/{kind}", pages)
        .layer(middleware::from_fn(refuse_other_sites))
        .with_state(channels.clone())
}

/// There is no login, so at least a page on another site must not press the buttons.
async fn refuse_other_sites(request: Request, next: Next) -> Response {
    let site = request.headers().get("sec-fetch-site");
    if request.method() != Method::GET && site.is_some_and(|site| site != "same-origin") {
        return (StatusCode::FORBIDDEN, "another site sent this request").into_response();
    }
    next.run(request).await
}

impl ControlError {
    fn status(&self) -> StatusCode {
        match self {
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
        }
    }
}

fn answer(result: Result<(), ControlError>) -> Response {
    match result {
        Ok(()) => StatusCode::NO_CONTENT.into_response(),
        Err(error) => (error.status(), Json(json!({"error": error.to_string()}))).into_response(),
    }
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
enum Action {
    Pay { name: String },
    Decline { name: String },
    Expire { name: String },
    NotifyPayment { name: String },
    CompleteRefund { name: String },
    FailRefund { name: String },
    NotifyRefund { name: String },
    FinishPending,
    Settle,
}

impl Action {
    fn perform(&self, channel: &Channel) -> Result<(), ControlError> {
        match self {
            Self::Pay { name } => channel.pay(name),
            Self::Decline { name } => channel.decline(name),
            Self::Expire { name } => channel.expire(name),
            Self::NotifyPayment { name } => channel.notify_payment(name),
            Self::CompleteRefund { name } => channel.complete_refund(name),
            Self::FailRefund { name } => channel.fail_refund(name),
            Self::NotifyRefund { name } => channel.notify_refund(name),
            Self::Settle => channel.settle(),
            Self::FinishPending => {
                channel.finish_pending();
                Ok(())
            }
        }
    }

    /// The page that shows the result.
    fn destination(&self, channel: &Channel) -> String {
        let payment = match self {
            Self::Pay { name }
            | Self::Decline { name }
            | Self::Expire { name }
            | Self::NotifyPayment { name } => channel.payment(name),
            _ => None,
        };
        match payment {
            Some(payment) => page::order_path(channel.kind(), &payment.serial),
            None => page::channel_path(channel.kind()),
        }
    }
}

async fn books(State(channels): Shared, Path(kind): Path<Kind>) -> Response {
    Json(channels.get(kind).books()).into_response()
}

async fn activity(State(channels): Shared, Path(kind): Path<Kind>) -> Response {
    Json(channels.get(kind).activity()).into_response()
}

async fn set(State(channels): Shared, Path(kind): Path<Kind>, Json(rule): Json<Rule>) -> Response {
    answer(channels.get(kind).set(rule))
}

async fn clear(State(channels): Shared, Path((kind, switch)): Path<(Kind, Switch)>) -> StatusCode {
    channels.get(kind).clear(switch);
    StatusCode::NO_CONTENT
}

async fn clear_all(State(channels): Shared, Path(kind): Path<Kind>) -> StatusCode {
    channels.get(kind).clear_all();
    StatusCode::NO_CONTENT
}

async fn set_close_min_age(
    State(channels): Shared,
    Path(kind): Path<Kind>,
    Json(milliseconds): Json<u64>,
) -> StatusCode {
    (channels.get(kind)).set_close_min_age(Duration::from_millis(milliseconds));
    StatusCode::NO_CONTENT
}

async fn add_settlement(
    State(channels): Shared,
    Path(kind): Path<Kind>,
    Json(settlement): Json<Settlement>,
) -> Response {
    answer(channels.get(kind).add_settlement(settlement))
}

async fn act(State(channels): Shared, Path(kind): Path<Kind>, action: Json<Action>) -> Response {
    answer(action.perform(channels.get(kind)))
}

fn problem(kind: Kind, error: &ControlError) -> Response {
    (error.status(), Html(page::problem(kind, error))).into_response()
}

async fn overview(State(channels): Shared, Path(kind): Path<Kind>) -> Html<String> {
    Html(page::overview(channels.get(kind)))
}

async fn order(State(channels): Shared, Path((kind, name)): Path<(Kind, String)>) -> Response {
    match channels.get(kind).payment(&name) {
        Some(payment) => Html(page::checkout(kind, &payment)).into_response(),
        None => problem(kind, &ControlError::NotFound(name)),
    }
}

async fn press(State(channels): Shared, Path(kind): Path<Kind>, action: Form<Action>) -> Response {
    let channel = channels.get(kind);
    match action.perform(channel) {
        Ok(()) => Redirect::to(&action.destination(channel)).into_response(),
        Err(error) => problem(kind, &error),
    }
}

/// A switch's form, in which a blank field means "any".
#[derive(Deserialize)]
struct Flip {
    switch: Switch,
    on: bool,
    #[serde(default)]
    operation: String,
    #[serde(default)]
    times: String,
    #[serde(default)]
    delay: String,
}

impl Flip {
    fn rule(&self) -> anyhow::Result<Rule> {
        let mut rule = self.switch.always();
        if !self.operation.is_empty() {
            rule.operation = Some(serde_json::from_value(json!(self.operation))?);
        }
        if !self.times.is_empty() {
            rule = rule.times(self.times.parse()?);
        }
        if !self.delay.is_empty() {
            rule = rule.delay(humantime::parse_duration(&self.delay)?);
        }
        Ok(rule)
    }
}

async fn flip(State(channels): Shared, Path(kind): Path<Kind>, Form(flip): Form<Flip>) -> Response {
    let channel = channels.get(kind);
    if flip.on {
        let rule = flip.rule();
        let rule = rule.map_err(|error| ControlError::Invalid(error.to_string()));
        if let Err(error) = rule.and_then(|rule| channel.set(rule)) {
            return problem(kind, &error);
        }
    } else {
        channel.clear(flip.switch);
    }
    Redirect::to(&format!("{}#{}", page::channel_path(kind), flip.switch)).into_response()
}
