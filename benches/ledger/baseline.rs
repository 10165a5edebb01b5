//! The same aggregates on cqrs-es and postgres-es, wired as their guide does, behind axum.
//!
//! It has no keys, tenants, hash chain or schedule, and its view is one JSON document with one index.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use chrono::Utc;
use counterfoil_aggregates::payment::{
    Circumstances, DEFAULT_LIFETIME, Payment, PaymentCommand, PaymentTerms,
};
use counterfoil_aggregates::refund::{Refund, RefundCommand, RefundTerms};
use counterfoil_aggregates::report::{Outcome, Report, Source};
use counterfoil_aggregates::{Currency, Money, Policy, Rules};
use cqrs_es::persist::GenericQuery;
use cqrs_es::{Aggregate, AggregateError, EventEnvelope, View};
use postgres_es::{PostgresCqrs, PostgresViewRepository, postgres_cqrs};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use tokio::process::Command;

use crate::rig::{Rig, Server, execute};

const POOL_VARIABLE: &str = "BASELINE_POOL";
const SCHEMA: &str = "
    CREATE TABLE events (
        aggregate_type text NOT NULL, aggregate_id text NOT NULL, sequence bigint NOT NULL CHECK (sequence >= 0),
        event_type text NOT NULL, event_version text NOT NULL, payload json NOT NULL, metadata json NOT NULL,
        PRIMARY KEY (aggregate_type, aggregate_id, sequence));
    CREATE TABLE payment_view (view_id text PRIMARY KEY, version bigint NOT NULL CHECK (version >= 0), payload json NOT NULL);
    CREATE TABLE refund_view (LIKE payment_view INCLUDING ALL);";

/// The aggregate's own state.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Document<A>(A);

impl<A: Aggregate + std::fmt::Debug> View<A> for Document<A> {
    fn update(&mut self, event: &EventEnvelope<A>) {
        self.0.apply(event.payload.clone());
    }
}

pub type Query<A> = GenericQuery<PostgresViewRepository<Document<A>, A>, Document<A>, A>;

pub fn view<A: Aggregate + std::fmt::Debug>(pool: &PgPool) -> Query<A> {
    let mut query = GenericQuery::new(Arc::new(PostgresViewRepository::new(
        &format!("{}_view", A::TYPE),
        pool.clone(),
    )));
    // Under contention it loses updates, and its guide only logs that.
    query.use_error_handler(Box::new(drop));
    query
}

/// A baseline server on an empty database, and that database's URL.
pub async fn start(rig: &Rig, pool_size: u32) -> Result<(Server, String)> {
    let url = rig.empty("baseline").await?;
    execute(&url, SCHEMA).await?;
    let mut command = Command::new(std::env::current_exe()?);
    let server = Server::spawn(
        command
            .args(["--serve-baseline", &url])
            .env(POOL_VARIABLE, pool_size.to_string()),
    )
    .await?;
    Ok((server, url))
}

struct Frameworks {
    payments: PostgresCqrs<Payment>,
    refunds: PostgresCqrs<Refund>,
}

#[tokio::main]
pub async fn serve(url: &str) -> Result<()> {
    let size = std::env::var(POOL_VARIABLE)?.parse()?;
    let pool = PgPoolOptions::new()
        .min_connections(size)
        .max_connections(size)
        .connect(url)
        .await?;
    let frameworks = Frameworks {
        payments: postgres_cqrs(pool.clone(), vec![Box::new(view(&pool))], Policy::default()),
        refunds: postgres_cqrs(pool.clone(), vec![Box::new(view(&pool))], Policy::default()),
    };
    let router = Router::new()
        .route("/v1/payments", post(create_payment))
        .route("/v1/payments/{no}/callback", post(report_paid))
        .route("/v1/refunds", post(create_refund))
        .with_state(Arc::new(frameworks));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(
        listener.tap_io(|stream| drop(stream.set_nodelay(true))),
        router,
    )
    .await?)
}

type Reply = Result<StatusCode, (StatusCode, String)>;

/// Retries for as long as another command wins the race.
async fn command<A>(framework: &PostgresCqrs<A>, id: &str, intent: A::Intent) -> Reply
where
    A: Rules<Intent: Clone> + Aggregate<Command = (chrono::DateTime<Utc>, <A as Rules>::Intent)>,
{
    loop {
        let metadata = HashMap::from([("actor".to_owned(), "key:admin".to_owned())]);
        match framework
            .execute_with_metadata(id, (Utc::now(), intent.clone()), metadata)
            .await
        {
            Ok(()) => return Ok(StatusCode::OK),
            Err(AggregateError::AggregateConflict) => {}
            Err(error) => return Err((StatusCode::CONFLICT, error.to_string())),
        }
    }
}

/// The fields of all three requests.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    payment_no: String,
    refund_no: String,
    channel: String,
    amount: Decimal,
    currency: Currency,
    description: String,
    channel_serial: Option<String>,
}

async fn create_payment(
    State(frameworks): State<Arc<Frameworks>>,
    Json(asked): Json<Fields>,
) -> Reply {
    let terms = PaymentTerms {
        payment_no: asked.payment_no.clone(),
        channel: asked.channel,
        money: Money {
            amount: asked.amount,
            currency: asked.currency,
        },
        description: asked.description,
        expires_at: Utc::now() + DEFAULT_LIFETIME,
        ..PaymentTerms::default()
    };
    command(
        &frameworks.payments,
        &asked.payment_no,
        PaymentCommand::Create(Arc::new(terms)),
    )
    .await
}

async fn report_paid(
    State(frameworks): State<Arc<Frameworks>>,
    Path(no): Path<String>,
    Json(heard): Json<Fields>,
) -> Reply {
    let mut report = Report::new(Source::Callback, Outcome::Succeeded);
    report.money = Some(Money {
        amount: heard.amount,
        currency: heard.currency,
    });
    report.evidence.channel_serial = heard.channel_serial;
    command(
        &frameworks.payments,
        &no,
        PaymentCommand::Report(Box::new(report), Circumstances::default()),
    )
    .await
}

async fn create_refund(
    State(frameworks): State<Arc<Frameworks>>,
    Json(asked): Json<Fields>,
) -> Reply {
    let Fields {
        payment_no,
        refund_no,
        amount,
        ..
    } = asked;
    let reserve = PaymentCommand::ReserveRefund {
        refund_no: refund_no.clone(),
        amount,
        by_operator: false,
    };
    command(&frameworks.payments, &payment_no, reserve).await?;
    let terms = RefundTerms {
        refund_no: refund_no.clone(),
        payment_no,
        money: Money {
            amount,
            currency: Currency::CNY,
        },
        ..RefundTerms::default()
    };
    command(
        &frameworks.refunds,
        &refund_no,
        RefundCommand::Create(Arc::new(terms)),
    )
    .await
}
