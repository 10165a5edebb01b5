//! A tenant's head row, and the transaction that holds its lock.

use counterfoil_aggregates::{Refusal, TenantId, Timestamp};
use counterfoil_projections::chain::{GENESIS, Hash};
use counterfoil_projections::table::Statement;
use sqlx::pool::PoolConnection;
use sqlx::{Executor, PgConnection, PgPool, Postgres, Row};

use super::citus;
use crate::{Error, Result};

/// The newest stored format that this release can write.
pub const FORMAT: i32 = 1;
/// The `application_name` of every connection that takes a head.
pub(super) const WRITER: &str = "counterfoil writer";
const LOCK_TIMED_OUT: &str = "55P03";
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

/// No server timeout frees the lock of a node that froze in the middle of a message.
/// A commit that waits for a standby is spared: ending it would reveal what a failover could take back.
const END_FROZEN_WRITERS: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = $1
      AND xact_start < now() - interval '8 seconds' AND wait_event IS DISTINCT FROM 'SyncRep'";

/// The clock is the database's, so that nodes agree, and is read once the lock is held.
pub(super) async fn prepare_lock(connection: &mut PgConnection) -> sqlx::Result<()> {
    let mut on_worker = "true".to_owned();
    if citus::is_installed(connection).await? {
        // A generic plan cannot tell which worker has the tenant.
        connection
            .execute("SET plan_cache_mode = force_custom_plan")
            .await?;
        // It is evaluated before the row is locked, so `lock_timeout` holds for that wait too.
        on_worker = citus::repeat_settings(connection).await?;
    }
    let prepare = format!(
        "PREPARE lock_head (uuid) AS
         SELECT position, hash, greatest(recorded_at, clock_timestamp()), stamp, format
         FROM (SELECT * FROM tenant_head WHERE tenant_id = $1 AND {on_worker} FOR UPDATE) head"
    );
    connection.execute(prepare.as_str()).await.map(drop)
}

#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub position: i64,
    pub hash: Hash,
    /// The time of whatever is recorded next. It never decreases.
    pub now: Timestamp,
}

/// An open transaction. Dropping it closes its connection, so that none goes back to the pool mid-way.
pub struct Locked {
    pub tenant: TenantId,
    pub head: Head,
    pub(super) stamp: i64,
    session: Session,
}

struct Session(Option<PoolConnection<Postgres>>);

impl Locked {
    pub(super) async fn acquire(
        writers: &PgPool,
        connection: PoolConnection<Postgres>,
        tenant: TenantId,
    ) -> Result<Self> {
        let session = Session(Some(connection));
        match Self::lock(session, tenant, BEGIN).await {
            Err(sqlx::Error::Database(error))
                if error.code().as_deref() == Some(LOCK_TIMED_OUT) =>
            {
                let ended = sqlx::query(END_FROZEN_WRITERS)
                    .bind(WRITER)
                    .fetch_all(writers)
                    .await?;
                if !ended.is_empty() {
                    tracing::warn!(
                        "ended {} transactions of a node that stopped responding",
                        ended.len()
                    );
                }
                Err(Error::Unavailable(
                    "another transaction holds the tenant's log".to_owned(),
                ))
            }
            locked => locked?,
        }
    }

    /// Makes the tenant, in the transaction that will hold its first events.
    pub(super) async fn found(writers: &PgPool, tenant: TenantId, name: &str) -> Result<Self> {
        let mut session = Session(Some(writers.acquire().await?));
        session.connection().execute(BEGIN).await?;
        let named = sqlx::query(
            "INSERT INTO tenant (tenant_id, name) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        );
        if named
            .bind(tenant.0)
            .bind(name)
            .execute(session.connection())
            .await?
            .rows_affected()
            == 0
        {
            session.end("ROLLBACK").await?;
            return Err(Refusal::NameTaken("tenant").into());
        }
        let head = sqlx::query(
            "INSERT INTO tenant_head (tenant_id, position, hash, recorded_at, format, stamp) VALUES ($1, 0, $2, now(), $3, 0)",
        );
        head.bind(tenant.0)
            .bind(GENESIS)
            .bind(FORMAT)
            .execute(session.connection())
            .await?;
        Self::lock(session, tenant, "").await?
    }

    /// One round trip both begins and locks.
    async fn lock(
        mut session: Session,
        tenant: TenantId,
        begin: &str,
    ) -> sqlx::Result<Result<Self>> {
        let sql = format!("{begin}; EXECUTE lock_head('{tenant}')");
        let Some(row) = session.connection().fetch_all(sql.as_str()).await?.pop() else {
            return Ok(Err(Error::not_found("tenant")));
        };
        let format: i32 = row.try_get(4)?;
        if format > FORMAT {
            return Ok(Err(Error::Unavailable(format!(
                "its format {format} is newer than this release's {FORMAT}; upgrade this node"
            ))));
        }
        let head = Head {
            position: row.try_get(0)?,
            hash: row.try_get(1)?,
            now: row.try_get(2)?,
        };
        Ok(Ok(Self {
            tenant,
            head,
            stamp: row.try_get(3)?,
            session,
        }))
    }

    pub fn connection(&mut self) -> &mut PgConnection {
        self.session.connection()
    }

    /// Runs `statement` and moves the head. Anything that changes a stream or a slot must be written this
    /// way, because the new stamp is what tells other committers to forget the streams that they hold.
    pub async fn write(&mut self, mut statement: Statement, head: Head) -> Result<()> {
        (self.head, self.stamp) = (head, rand::random());
        let position = statement.bind(head.position);
        let hash = statement.bind(head.hash);
        let now = statement.bind(head.now);
        let stamp = statement.bind(self.stamp);
        statement.push(&format!(
            "UPDATE tenant_head SET position = ${position}, hash = ${hash}, recorded_at = ${now}, stamp = ${stamp} WHERE tenant_id = $1"
        ));
        Ok(statement.execute(self.connection()).await?)
    }

    /// After an error, nobody knows whether it committed.
    pub async fn commit(self) -> Result<()> {
        self.end(true).await.map(drop)
    }

    pub async fn release(self) -> Result<()> {
        self.end(false).await.map(drop)
    }

    pub(super) async fn end(self, commit: bool) -> Result<PoolConnection<Postgres>> {
        let ended = self
            .session
            .end(if commit { "COMMIT" } else { "ROLLBACK" })
            .await;
        ended.map_err(|error| Error::Unavailable(error.to_string()))
    }
}

impl Session {
    fn connection(&mut self) -> &mut PgConnection {
        self.0
            .as_mut()
            .expect("only ending a session takes its connection")
    }

    async fn end(mut self, command: &'static str) -> sqlx::Result<PoolConnection<Postgres>> {
        self.connection().execute(command).await?;
        Ok(self.0.take().expect("it was just used"))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.0.take().map(PoolConnection::detach));
    }
}
