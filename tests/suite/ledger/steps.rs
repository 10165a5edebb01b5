//! What an outside reconciler does, and ways to hold a write still.

use counterfoil_aggregates::TenantId;
use counterfoil_projections::{chain, log};
use futures::future::join_all;
use serde_json::{Value, json};
use sqlx::{Connection, Executor, PgConnection, PgPool};

use crate::cluster::on_citus;
use crate::service::*;

/// Reports to `/v1/{path}`, and returns the new state.
pub async fn report(client: &Client, path: &str, heard: Value) -> Value {
    client.post(&format!("/v1/{path}"), heard).await.is(200)
}

/// A command that takes no fields.
pub async fn order(client: &Client, path: &str) -> Value {
    report(client, path, json!({})).await
}

pub fn outcome(outcome: &str) -> Value {
    json!({"outcome": outcome})
}

/// The answer to a query that began when the object was `seen`.
pub fn answer(outcome: &str, seen: &Value) -> Value {
    json!({"outcome": outcome, "seen_version": seen["version"]})
}

pub async fn lease(client: &Client) -> Vec<Value> {
    let asked = json!({"channel": CHANNEL, "limit": 500});
    let page = report(client, "reconciliation/leases", asked).await;
    page["data"].as_array().unwrap().clone()
}

/// Waits for the next lease, which must be the only one, and for `action`.
pub async fn leased(client: &Client, action: &str) -> Value {
    let mut leases = eventually(action, async || {
        Some(lease(client).await).filter(|leases| !leases.is_empty())
    })
    .await;
    assert_eq!(fields(&leases, "action"), [action]);
    leases.remove(0)
}

pub fn fields<'a>(objects: &'a [Value], field: &str) -> Vec<&'a str> {
    objects.iter().map(|object| text(&object[field])).collect()
}

pub async fn count_events(service: &Service, event_type: &str) -> usize {
    let count = format!("SELECT count(*) FROM events WHERE event_type = '{event_type}'");
    service.sql(&count).await.parse().unwrap()
}

/// Repeats a command for as long as the reply says that this is safe.
pub async fn insist(client: &Client, path: &str, body: Value) -> Reply {
    eventually("the command is answered", async || {
        let reply = client.post(path, body.clone()).await;
        (![429, 503].contains(&reply.status)).then_some(reply)
    })
    .await
}

pub async fn assert_read_models_equal_a_replay(service: &Service) {
    let rebuilt = service.cli(&["rebuild"]).await.json();
    assert_has(&rebuilt, json!({"rows_repaired": 0, "rescheduled": 0}));
}

/// A transaction of the test's own.
pub struct Hold(pub PgConnection);

impl Hold {
    pub async fn after(service: &Service, statements: &str) -> Self {
        let mut connection = PgConnection::connect(service.database.url()).await.unwrap();
        let begun = format!("BEGIN; {statements}");
        connection.execute(begun.as_str()).await.unwrap();
        Self(connection)
    }

    /// Stops the first tenant's commands before they read anything.
    pub async fn head(service: &Service) -> Self {
        Self::after(service, &service.head_lock().await).await
    }

    /// Stops a payment's command in its write, while it holds the head.
    pub async fn write(service: &Service) -> Self {
        Self::after(service, "LOCK payment_transaction IN SHARE MODE").await
    }

    pub async fn release(mut self) {
        self.0.execute("ROLLBACK").await.unwrap();
    }
}

/// On Citus, those on the workers count too.
pub async fn count_sessions(service: &Service, condition: &str) -> usize {
    let view = if on_citus() {
        "citus_stat_activity"
    } else {
        "pg_stat_activity"
    };
    let count =
        format!("SELECT count(*) FROM {view} WHERE datname = current_database() AND {condition}");
    service.sql(&count).await.parse().unwrap()
}

pub async fn until_blocked(service: &Service, writers: usize) {
    eventually("writers wait for a lock", async || {
        (count_sessions(service, "wait_event_type = 'Lock'").await >= writers).then_some(())
    })
    .await
}

/// Sends a command to each of two nodes, and lets neither begin until both wait for the head.
pub async fn race(service: &Service, other: &Client, commands: [(&str, Value); 2]) -> Vec<Reply> {
    let hold = Hold::head(service).await;
    let sent = [&service.admin, other]
        .into_iter()
        .zip(commands)
        .map(|(client, (path, body))| insist(client, path, body));
    let starting = async {
        until_blocked(service, 2).await;
        hold.release().await;
    };
    let (mut replies, ()) = tokio::join!(join_all(sent), starting);
    replies.sort_by_key(|reply| reply.status);
    replies
}

/// Every position of the only tenant is there, and has the hash that its stored bytes give.
pub async fn assert_chain_holds(service: &Service) {
    let tenant = service.sql("SELECT tenant_id FROM tenant").await;
    let tenant = TenantId(tenant.parse().unwrap());
    let pool = PgPool::connect(service.database.url()).await.unwrap();
    let mut hash = chain::GENESIS;
    for (event, position) in log::after(&pool, tenant, 0, i64::MAX)
        .await
        .unwrap()
        .iter()
        .zip(1..)
    {
        hash = chain::hash(tenant, &hash, event);
        assert_eq!((event.position, event.hash), (position, hash));
    }
    let head = service.sql("SELECT encode(hash, 'hex') FROM tenant_head");
    assert_eq!(head.await, hex::encode(hash));
}
