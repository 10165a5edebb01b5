//! The pools, their deadlines, and the migrations.

use std::time::Duration;

use anyhow::Context;
use futures::future::BoxFuture;
use sqlx::pool::PoolConnectionMetadata;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, Executor, PgConnection, PgPool};
use tokio::time::timeout;

use super::head;
use crate::{Error, Result};

const MAX_READERS: u32 = 12;
const MAX_WRITERS: u32 = 8;
const MAX_LOCKERS: u32 = 4;
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(2);
const FIRST_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(1);
/// A connection that was in use this recently is taken to be alive.
const FRESH: Duration = Duration::from_millis(250);
/// For one batch or one read. A server's own timeouts do not help when the link is dead.
const DEADLINE: Duration = Duration::from_secs(6);

/// Plans are cached, and one made while a table was young would scan it for ever.
const WRITER_SESSION: &str = "
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET plan_cache_mode = force_generic_plan;
    SET jit = off;
    SET lock_timeout = '3s';
    SET statement_timeout = '6s';
    SET idle_in_transaction_session_timeout = '8s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';";

const READER_SESSION: &str = "
    SET enable_seqscan = off;
    SET jit = off;
    SET statement_timeout = '60s';
    SET default_transaction_read_only = on;";

/// Citus can mix a table's changes with a function's only over one connection to each worker.
const MIGRATOR_SESSION: &str = "
    SET client_min_messages = warning;
    SET citus.multi_shard_modify_mode = sequential;";

/// Gives up on database work that is past the deadline. Its connection is then discarded.
pub async fn timely<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| {
        Err(Error::Unavailable(format!(
            "it did not answer within {DEADLINE:?}"
        )))
    };
    timeout(DEADLINE, work).await.unwrap_or_else(late)
}

pub fn connect_options(url: &str) -> anyhow::Result<PgConnectOptions> {
    let options: PgConnectOptions = url.parse().context("the database URL is malformed")?;
    Ok(options
        .application_name("counterfoil")
        .disable_statement_logging())
}

/// A connection outside the pools, with none of their settings.
pub(super) async fn connect(options: &PgConnectOptions) -> anyhow::Result<PgConnection> {
    timeout(FIRST_CONNECT_TIMEOUT, options.connect())
        .await
        .unwrap_or_else(|late| Err(sqlx::Error::Io(late.into())))
        .context("cannot reach the database")
}

pub(super) async fn migrate(options: &PgConnectOptions) -> anyhow::Result<()> {
    let mut connection = connect(options).await?;
    let mut migrator = sqlx::migrate!();
    // Asking first lets a role that may only read run the commands that only read.
    let checksums: Vec<Vec<u8>> = migrator
        .iter()
        .map(|migration| migration.checksum.to_vec())
        .collect();
    let applied = sqlx::query_scalar(
        "SELECT count(*) FROM _sqlx_migrations WHERE checksum = ANY($1) AND success",
    );
    if applied
        .bind(&checksums)
        .fetch_one(&mut connection)
        .await
        .ok()
        != Some(checksums.len() as i64)
    {
        connection.execute(MIGRATOR_SESSION).await?;
        // Citus passes on the whole message that a statement came in. In a block, each is its own.
        for migration in migrator.migrations.to_mut() {
            if !migration.no_tx {
                migration.sql = format!("DO $file$ BEGIN\n{}\nEND $file$", migration.sql).into();
            }
        }
        // Migrations only add, so an older node tolerates newer ones.
        let migrating = migrator
            .set_ignore_missing(true)
            .run_direct(&mut connection);
        migrating.await.context("cannot migrate the database")?;
    }
    Ok(connection.close().await?)
}

pub(super) fn writers(options: PgConnectOptions) -> PgPool {
    writing_pool(MAX_WRITERS, options)
}

pub(super) fn lockers(options: PgConnectOptions) -> PgPool {
    writing_pool(MAX_LOCKERS, options)
}

fn writing_pool(size: u32, options: PgConnectOptions) -> PgPool {
    pool(size)
        .after_connect(|connection, _| {
            Box::pin(async {
                connection.execute(WRITER_SESSION).await?;
                head::prepare_lock(connection).await
            })
        })
        .connect_lazy_with(options.application_name(head::WRITER))
}

pub(super) fn readers(options: PgConnectOptions) -> PgPool {
    pool(MAX_READERS)
        .after_connect(|connection, _| {
            Box::pin(async { connection.execute(READER_SESSION).await.map(drop) })
        })
        // A read that was given up on leaves its connection waiting, perhaps for ever.
        .after_release(|connection, _| Box::pin(ping(connection)))
        .connect_lazy_with(options)
}

fn pool(size: u32) -> PgPoolOptions {
    fn check(
        connection: &mut PgConnection,
        metadata: PoolConnectionMetadata,
    ) -> BoxFuture<'_, sqlx::Result<bool>> {
        Box::pin(async move {
            if metadata.idle_for < FRESH {
                Ok(true)
            } else {
                ping(connection).await
            }
        })
    }
    PgPoolOptions::new()
        .max_connections(size)
        .acquire_timeout(ACQUIRE_TIMEOUT)
        .test_before_acquire(false)
        .before_acquire(check)
}

/// An error makes the pool drop the connection without a goodbye, which could hang as well.
async fn ping(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let answer = timeout(PING_TIMEOUT, connection.ping()).await;
    answer
        .map_err(|late| sqlx::Error::Io(late.into()))?
        .map(|()| true)
}
