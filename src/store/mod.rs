//! The one write path. Each tenant's commands run one after another, in batches of one transaction.
//!
//! ```text
//! submit ─▶ queue ─▶ committer: lock the head ─▶ run each use case on a Unit ─▶ one bulk write ─▶ COMMIT ─▶ reply
//!                                                 ▲                    │
//!                                                 └─ load the misses ◀─┘
//! ```

mod batch;
mod bell;
pub mod citus;
mod committer;
mod connections;
mod head;
mod job;
mod streams;
mod unit;
mod writes;

use std::collections::HashMap;
use std::sync::{Arc, RwLock};

use counterfoil_aggregates::{TenantId, Timings};
use sqlx::PgPool;
use tokio::sync::{mpsc, watch};
use tokio_util::task::TaskTracker;

pub use self::batch::Batch;
pub use self::bell::Bell;
use self::committer::Committer;
pub use self::connections::{connect_options, timely};
pub use self::head::{FORMAT, Head, Locked};
use self::job::Job;
pub use self::streams::Streams;
pub use self::unit::{Origin, Stop, Unit};
use crate::{Error, Result};

/// Commands that may wait for one tenant's committer. More are refused at once.
pub const MAX_QUEUED: usize = 2048;

pub struct Store {
    readers: PgPool,
    /// Apart from the readers, so that slow reads never hold up a payment.
    writers: PgPool,
    /// For every other use of a head. A connection wakes the threads that opened it, so none is shared.
    lockers: PgPool,
    timings: Timings,
    lanes: RwLock<HashMap<TenantId, Arc<Lane>>>,
    committers: TaskTracker,
    bell: Arc<Bell>,
}

struct Lane {
    queue: mpsc::Sender<Box<dyn Job>>,
    commits: watch::Receiver<()>,
}

impl Store {
    /// Connects, and applies the migrations that the database lacks.
    pub async fn open(url: &str, timings: Timings) -> anyhow::Result<Self> {
        let options = connect_options(url)?;
        connections::migrate(&options).await?;
        Ok(Self {
            readers: connections::readers(options.clone()),
            writers: connections::writers(options.clone()),
            lockers: connections::lockers(options),
            timings,
            lanes: RwLock::default(),
            committers: TaskTracker::new(),
            bell: Arc::default(),
        })
    }

    /// For reading only. Wrap each use in [`timely`].
    pub fn pool(&self) -> &PgPool {
        &self.readers
    }

    pub fn timings(&self) -> Timings {
        self.timings
    }

    /// Runs a use case, whole or not at all. `Ok` means committed. Once queued, nothing cancels it.
    ///
    /// A use case is a short function with no I/O, and is run again after each load.
    pub async fn submit<T: Send + 'static>(
        &self,
        tenant: TenantId,
        origin: Origin,
        case: impl Fn(&mut Unit) -> Result<T, Stop> + Send + 'static,
    ) -> Result<T> {
        let (job, reply) = job::new(origin, case);
        self.lane(tenant)
            .queue
            .try_send(job)
            .map_err(|_| Error::Overloaded)?;
        reply.await
    }

    /// Begins a tenant's log with the events of `case`.
    pub async fn found<T: Send + 'static>(
        &self,
        tenant: TenantId,
        name: &str,
        origin: Origin,
        case: impl Fn(&mut Unit) -> Result<T, Stop> + Send + 'static,
    ) -> Result<T> {
        let (mut job, reply) = job::new(origin, case);
        let committed = timely(async {
            let locked = Locked::found(&self.lockers, tenant, name).await?;
            committer::commit(
                locked,
                self.timings,
                &mut Streams::default(),
                std::slice::from_mut(&mut job),
            )
            .await
        });
        let committed = committed.await;
        job.finish(committed.map(drop));
        reply.await
    }

    /// A transaction under the tenant's head, for writes that append no event. Wrap it in [`timely`].
    pub async fn lock(&self, tenant: TenantId) -> Result<Locked> {
        Locked::acquire(&self.lockers, self.lockers.acquire().await?, tenant).await
    }

    /// Changes when this node appends to the tenant's log. Other nodes' appends must be polled for.
    pub fn commits(&self, tenant: TenantId) -> watch::Receiver<()> {
        let mut commits = self.lane(tenant).commits.clone();
        commits.mark_unchanged();
        commits
    }

    /// Rung after each commit of this node that made a webhook due.
    pub fn bell(&self) -> &Bell {
        &self.bell
    }

    /// Whether a command could be recorded now.
    pub async fn check(&self) -> Result<()> {
        let standby = sqlx::query_scalar("SELECT pg_is_in_recovery()");
        match timely(async { Ok(standby.fetch_one(&self.readers).await?) }).await? {
            true => Err(Error::Unavailable("it is a standby".to_owned())),
            false => Ok(()),
        }
    }

    /// Finishes what is queued, then disconnects.
    pub async fn close(&self) {
        self.lanes.write().expect("no holder panics").clear();
        self.committers.close();
        let closing = async {
            self.committers.wait().await;
            tokio::join!(
                self.writers.close(),
                self.lockers.close(),
                self.readers.close()
            );
            Ok(())
        };
        if let Err(error) = timely(closing).await {
            tracing::warn!("disconnected abruptly: {error}");
        }
    }

    fn lane(&self, tenant: TenantId) -> Arc<Lane> {
        if let Some(lane) = self.lanes.read().expect("no holder panics").get(&tenant) {
            return lane.clone();
        }
        let mut lanes = self.lanes.write().expect("no holder panics");
        let lane = lanes.entry(tenant).or_insert_with(|| {
            let (queue, jobs) = mpsc::channel(MAX_QUEUED);
            let (committed, commits) = watch::channel(());
            let committer = Committer::new(
                tenant,
                self.writers.clone(),
                self.timings,
                committed,
                self.bell.clone(),
            );
            self.committers
                .spawn_on(committer.run(jobs), committer::THREADS.handle());
            Arc::new(Lane { queue, commits })
        });
        lane.clone()
    }
}
