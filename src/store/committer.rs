//! The task that turns one tenant's queue into transactions.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use counterfoil_aggregates::{TenantId, Timings};
use counterfoil_projections::stream;
use metrics::{counter, histogram};
use sqlx::pool::PoolConnection;
use sqlx::{PgPool, Postgres};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::job::Job;
use super::{Batch, Bell, Locked, Streams, timely};
use crate::{Error, Result};

const MAX_BATCH: usize = 512;
/// The longest chain is a success that closes its order's other attempts, which takes five.
const MAX_LOAD_ROUNDS: usize = 16;
/// How long a committer keeps its connection for a next batch. Returning one costs a round trip.
const LINGER: Duration = Duration::from_millis(2);
const IDLE: Duration = Duration::from_secs(1);

/// A batch is a chain of round trips. Among the request handlers, each would wait behind the last
/// batch's replies, and the database would idle meanwhile.
pub(super) static THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut threads = Builder::new_multi_thread();
    threads
        .worker_threads(cores.div_ceil(2))
        .thread_name("committer");
    threads
        .enable_all()
        .build()
        .expect("threads can be started")
});

pub(super) struct Committer {
    tenant: TenantId,
    writers: PgPool,
    timings: Timings,
    committed: watch::Sender<()>,
    connection: Option<PoolConnection<Postgres>>,
    bell: Arc<Bell>,
    streams: Streams,
    /// The head's stamp when `streams` last agreed with the database.
    stamp: Option<i64>,
}

impl Committer {
    pub fn new(
        tenant: TenantId,
        writers: PgPool,
        timings: Timings,
        committed: watch::Sender<()>,
        bell: Arc<Bell>,
    ) -> Self {
        Self {
            tenant,
            writers,
            timings,
            committed,
            bell,
            streams: Streams::default(),
            stamp: None,
            connection: None,
        }
    }

    pub async fn run(mut self, mut queue: mpsc::Receiver<Box<dyn Job>>) {
        let mut jobs = Vec::new();
        loop {
            self.wait_for_jobs(&mut queue, &mut jobs).await;
            if jobs.is_empty() {
                return;
            }
            let mut outcome = self.transact(&mut jobs).await;
            if matches!(outcome, Err(Error::Rejected(_) | Error::Internal(_))) && jobs.len() > 1 {
                outcome = self.transact_singly(&mut jobs).await;
            }
            if let Err(error) = &outcome {
                tracing::warn!(tenant = %self.tenant, "a batch failed: {error}");
                counter!("counterfoil_batch_failures_total").increment(1);
            }
            if let Err(Error::Unavailable(_)) = outcome {
                // Those behind would only wait as long again for the same answer.
                jobs.extend((0..queue.len()).map_while(|_| queue.try_recv().ok()));
            }
            for job in jobs.drain(..) {
                job.finish(outcome.clone());
            }
        }
    }

    /// Lets go of more, the longer that nothing comes.
    async fn wait_for_jobs(
        &mut self,
        queue: &mut mpsc::Receiver<Box<dyn Job>>,
        jobs: &mut Vec<Box<dyn Job>>,
    ) {
        if timeout(LINGER, queue.recv_many(jobs, MAX_BATCH))
            .await
            .is_ok()
        {
            return;
        }
        self.connection = None;
        if timeout(IDLE, queue.recv_many(jobs, MAX_BATCH))
            .await
            .is_err()
        {
            self.streams.rest();
            queue.recv_many(jobs, MAX_BATCH).await;
        }
    }

    /// So that a row which cannot be written or read fails alone. An outage leaves the rest in `jobs`.
    async fn transact_singly(&mut self, jobs: &mut Vec<Box<dyn Job>>) -> Result<()> {
        while !jobs.is_empty() {
            match self.transact(&mut jobs[..1]).await {
                outage @ Err(Error::Unavailable(_)) => return outage,
                outcome => jobs.remove(0).finish(outcome),
            }
        }
        Ok(())
    }

    async fn transact(&mut self, jobs: &mut [Box<dyn Job>]) -> Result<()> {
        let began = Instant::now();
        let trusted = self.stamp.take();
        let Committed {
            stamp,
            events,
            rings,
            connection,
        } = timely(async {
            let connection = match self.connection.take() {
                Some(kept) => kept,
                None => self.writers.acquire().await?,
            };
            let locked = Locked::acquire(&self.writers, connection, self.tenant).await?;
            if trusted != Some(locked.stamp) {
                self.streams = Streams::default();
            }
            commit(locked, self.timings, &mut self.streams, jobs).await
        })
        .await?;
        self.stamp = Some(stamp);
        let others_have_one = self.writers.num_idle() > 0
            || self.writers.size() < self.writers.options().get_max_connections();
        self.connection = others_have_one.then_some(connection);
        self.streams.trim();
        if events > 0 {
            self.committed.send_replace(());
        }
        if rings {
            self.bell.ring(self.tenant);
        }
        counter!("counterfoil_commands_total").increment(jobs.len() as u64);
        counter!("counterfoil_events_total").increment(events);
        histogram!("counterfoil_batch_seconds").record(began.elapsed());
        Ok(())
    }
}

pub(super) struct Committed {
    stamp: i64,
    events: u64,
    connection: PoolConnection<Postgres>,
    rings: bool,
}

pub(super) async fn commit(
    mut locked: Locked,
    timings: Timings,
    streams: &mut Streams,
    jobs: &mut [Box<dyn Job>],
) -> Result<Committed> {
    let (tenant, before) = (locked.tenant, locked.head.position);
    let mut batch = Batch::new(tenant, locked.head, timings, streams);
    let mut waiting: Vec<_> = jobs.iter_mut().collect();
    for _ in 0..MAX_LOAD_ROUNDS {
        waiting.retain_mut(|job| !job.attempt(&mut batch));
        if waiting.is_empty() {
            break;
        }
        let missing = batch.take_missing();
        batch.supply(
            &missing,
            stream::load(locked.connection(), tenant, &missing).await?,
        );
    }
    let rings = batch.rings;
    let (statement, head) = batch.into_statement();
    let written = !statement.is_empty();
    if written {
        locked.write(statement, head).await?;
    }
    Ok(Committed {
        stamp: locked.stamp,
        events: (head.position - before) as u64,
        rings,
        connection: locked.end(written).await?,
    })
}
