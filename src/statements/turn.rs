//! One import at a time for each channel, across all nodes, since neighbouring days bear on each other.

use std::time::Duration;

use counterfoil_aggregates::TenantId;
use sqlx::{ConnectOptions, Executor, PgConnection};
use tokio::time::{sleep, timeout};

use crate::store::{Store, citus, timely};
use crate::{Error, Result};

const LONGEST_WAIT: Duration = Duration::from_secs(600);
const HEARTBEAT: Duration = Duration::from_secs(2);

/// A node that freezes misses its heartbeats, and so loses the turn.
const HOLD: &str = "
    SET idle_in_transaction_session_timeout = '60s';
    SET lock_timeout = '10min';
    BEGIN ISOLATION LEVEL READ COMMITTED";

/// The rows of an import are too new to have statistics, so the planner is left only joins that scale.
const BULK_SESSION: &str = "
    SET enable_nestloop = off;
    SET enable_mergejoin = off;
    SET jit = off;
    SET work_mem = '64MB';
    SET plan_cache_mode = force_custom_plan;
    SET statement_timeout = '1h';
    SET idle_in_transaction_session_timeout = '60s';";

pub(super) struct Turn {
    connection: PgConnection,
    tenant: TenantId,
}

impl Turn {
    pub async fn wait(store: &Store, tenant: TenantId, channel: &str) -> Result<Self> {
        let mut connection = connect(store, tenant, HOLD).await?;
        let take = sqlx::query("INSERT INTO statement_turn (tenant_id, channel) VALUES ($1, $2)");
        let taken = take.bind(tenant.0).bind(channel).execute(&mut connection);
        timeout(LONGEST_WAIT, taken)
            .await
            .map_err(|_| Error::Overloaded)??;
        Ok(Self { connection, tenant })
    }

    /// Abandons `work` if the turn is lost, which is also its deadline when the link is dead.
    pub async fn during<T>(mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            outcome = work => outcome,
            lost = self.keep() => Err(lost),
        }
    }

    async fn keep(&mut self) -> Error {
        loop {
            sleep(HEARTBEAT).await;
            // On Citus the turn is held on a worker, so the beat must go there.
            let beat = sqlx::query("SELECT FROM statement_turn WHERE tenant_id = $1 LIMIT 1");
            let beat = beat.bind(self.tenant.0).execute(&mut self.connection);
            if let Err(lost) = timely(async { Ok(beat.await?) }).await {
                return lost;
            }
        }
    }
}

/// Outside the pools, whose deadlines and plans are made for live commands.
pub(super) async fn bulk_connection(store: &Store, tenant: TenantId) -> Result<PgConnection> {
    connect(store, tenant, BULK_SESSION).await
}

async fn connect(store: &Store, tenant: TenantId, session: &'static str) -> Result<PgConnection> {
    let options = (*store.pool().connect_options()).clone();
    let options = options.application_name("counterfoil statements");
    timely(async {
        let mut connection = options.connect().await?;
        connection.execute(session).await?;
        citus::carry_settings(&mut connection, tenant).await?;
        Ok(connection)
    })
    .await
}
