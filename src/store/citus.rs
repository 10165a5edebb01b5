//! What a Citus cluster needs: spreading the tables, and getting a session's settings to the workers.

use std::time::Duration;

use anyhow::{Context, ensure};
use counterfoil_aggregates::TenantId;
use serde::Serialize;
use sqlx::{Connection, Executor, PgConnection};

use super::Store;
use super::connections::connect;

/// Names are unique across tenants, so every worker has all of this table.
const REFERENCE_TABLE: &str = "tenant";
/// A tenant's other rows are placed beside its head, so each of its transactions stays on one worker.
const ANCHOR_TABLE: &str = "tenant_head";
const LONGEST_WAIT: Duration = Duration::from_secs(60);

const INSTALLED: &str = "SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')";

const HAS_WORKERS: &str =
    "SELECT EXISTS (SELECT FROM pg_dist_node WHERE isactive AND shouldhaveshards AND groupid <> 0)";

/// The anchor comes first: holding it keeps every writer away from the rest.
const NOT_YET_SPREAD: &str = "
    SELECT name FROM unnest($1::text[]) AS ours (name)
    JOIN pg_attribute ON attrelid = to_regclass(name) AND attname = 'tenant_id'
    WHERE NOT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = attrelid)
    ORDER BY name <> $2, name";

/// A worker's own choice of `synchronous_commit` stands, unless it is `off`.
const REPEAT_SETTINGS: &str = "
    SELECT format(
        'concat(%s CASE current_setting(%2$L) WHEN ''off'' THEN set_config(%2$L, ''on'', false) END) IS NOT NULL',
        string_agg(format('set_config(%L, %L, false),', name, setting), ' '),
        'synchronous_commit')
    FROM pg_settings WHERE source = 'session' AND name <> 'synchronous_commit' AND name NOT LIKE '%.%'";

#[derive(Serialize)]
pub struct Distributed {
    /// The tables that this run moved to the workers.
    pub distributed: Vec<String>,
}

/// Read from the migrations, so that a new table needs no mention and a user's own is never touched.
pub fn table_names() -> Vec<String> {
    let migrator = sqlx::migrate!();
    let lines = migrator.iter().flat_map(|migration| migration.sql.lines());
    lines
        .filter_map(|line| line.strip_prefix("CREATE")?.split_once(" TABLE "))
        .filter_map(|(_, rest)| rest.split_whitespace().next())
        .map(str::to_owned)
        .collect()
}

impl Store {
    /// Spreads every table that is not yet spread, or none. `shards` counts only the first time.
    pub async fn distribute(&self, shards: u16) -> anyhow::Result<Distributed> {
        let mut connection = connect(&self.readers.connect_options()).await?;
        ensure!(
            is_installed(&mut connection).await?,
            "this database has no Citus extension; on a Citus coordinator, run CREATE EXTENSION citus and add the workers first"
        );
        let has_workers = sqlx::query_scalar(HAS_WORKERS).fetch_one(&mut connection);
        let has_workers: bool = has_workers.await?;
        ensure!(
            has_workers,
            "this Citus cluster has no workers; add them with citus_add_node first"
        );
        let spreading = spread_all(&mut connection, shards).await;
        let distributed = spreading.context("distributing stopped; it is safe to run again")?;
        connection.close().await?;
        Ok(Distributed { distributed })
    }
}

async fn spread_all(connection: &mut PgConnection, shards: u16) -> anyhow::Result<Vec<String>> {
    // Citus calls a trigger unsafe because it sees one shard only. Ours reads nothing.
    let session = format!(
        "SET citus.enable_unsafe_triggers = on;
         SET citus.shard_count = {shards};
         SET citus.shard_replication_factor = 1;
         SET client_min_messages = warning;
         SET statement_timeout = 0;
         SET lock_timeout = {}",
        LONGEST_WAIT.as_millis()
    );
    connection.execute(session.as_str()).await?;
    let mut transaction = connection.begin().await?;
    let tables = sqlx::query_scalar(NOT_YET_SPREAD).bind(table_names());
    let tables = tables.bind(ANCHOR_TABLE).fetch_all(&mut *transaction);
    let tables: Vec<String> = tables.await?;
    for table in &tables {
        let spreading = spread(&mut transaction, table).await;
        spreading.with_context(|| format!("table {table}"))?;
    }
    transaction.commit().await?;
    Ok(tables)
}

async fn spread(connection: &mut PgConnection, table: &str) -> sqlx::Result<()> {
    let beside = |other| {
        format!("create_distributed_table('{table}', 'tenant_id', colocate_with => '{other}')")
    };
    let create = match table {
        REFERENCE_TABLE => format!("create_reference_table('{table}')"),
        ANCHOR_TABLE => beside("none"),
        _ => beside(ANCHOR_TABLE),
    };
    // Citus leaves the old rows on the coordinator, where no later erasure or key rotation would reach them.
    let empty = format!("SELECT truncate_local_data_after_distributing_table('{table}')");
    let empty = match table {
        "events" => format!(
            "ALTER TABLE events DISABLE TRIGGER events_append_only;
             {empty};
             ALTER TABLE events ENABLE TRIGGER events_append_only"
        ),
        _ => empty,
    };
    // One at a time, since Citus passes a statement on to the workers with all the text around it.
    for statement in format!("SELECT {create}; {empty}").split(';') {
        connection.execute(statement).await?;
    }
    Ok(())
}

pub(super) async fn is_installed(connection: &mut PgConnection) -> sqlx::Result<bool> {
    sqlx::query_scalar(INSTALLED).fetch_one(connection).await
}

/// A condition that is always true, and repeats this session's `SET`s on the worker that evaluates it.
pub(super) async fn repeat_settings(connection: &mut PgConnection) -> sqlx::Result<String> {
    sqlx::query_scalar(REPEAT_SETTINGS)
        .fetch_one(connection)
        .await
}

/// On Citus, makes this session's `SET`s hold on the tenant's worker too.
pub async fn carry_settings(connection: &mut PgConnection, tenant: TenantId) -> sqlx::Result<()> {
    if is_installed(connection).await? {
        let repeat = repeat_settings(connection).await?;
        let visit = format!("SELECT FROM tenant_head WHERE tenant_id = '{tenant}' AND {repeat}");
        connection.execute(visit.as_str()).await?;
    }
    Ok(())
}
