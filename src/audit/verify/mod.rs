//! Checks a log: its chain, its money rules and, in a database, its read models.
//!
//! Each page of the log is reviewed by itself, several at a time, and the reviews are joined in order.
//! A page replays the streams that it touches, and fetches the past of those that began earlier.

mod claims;
mod database;
mod file;
mod findings;
mod review;
mod rows;

use std::pin::pin;

use counterfoil_aggregates::{TenantId, Timestamp};
use futures::{Stream, TryStreamExt};
use serde::Serialize;

use self::claims::Balance;
pub use self::file::ExportFile;
use self::findings::Findings;
pub use self::findings::{Check, Finding};
use self::review::Review;
use super::{Checkpoint, Link, PublicKey};

/// A larger page has fewer streams that began earlier, and takes more memory.
const PAGE_BYTES: usize = 3 << 20;
const PAGES_AT_ONCE: usize = 3;

/// What an auditor brings: checkpoints of one log, and the keys that they trust.
#[derive(Clone, Debug, Default)]
pub struct Witnesses {
    pub checkpoints: Vec<Checkpoint>,
    pub trusted: Vec<PublicKey>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub tenant: String,
    pub tenant_id: TenantId,
    pub ok: bool,
    pub events: usize,
    /// Of the last event.
    pub hash: String,
    /// Read-model rows that were compared with a replay.
    pub rows: usize,
    /// Streams that postgres-es replayed too.
    pub sampled: usize,
    /// The position of the latest checkpoint that holds. Only a checkpoint can show a rewritten log.
    pub checkpointed: Option<i64>,
    pub restores: Vec<Restore>,
    /// Causes come before their effects, so begin with the first.
    pub findings: Vec<Finding>,
}

/// A `tenant.restored` event: whatever followed the backup is no longer in the log.
#[derive(Debug, Serialize)]
pub struct Restore {
    pub position: i64,
    pub recorded_at: Timestamp,
}

impl Report {
    /// For a checkpoint whose log is gone.
    pub fn of_missing_log(checkpoint: &Checkpoint) -> Self {
        let mut audit = Audit::new(
            &checkpoint.tenant,
            checkpoint.tenant_id,
            Witnesses::default(),
        );
        let problem = "the log that the checkpoint is of is not here";
        audit.findings.add(Check::Checkpoint, 1, problem);
        audit.report()
    }
}

struct Audit {
    report: Report,
    last: Link,
    /// Signed by a trusted key and not yet reached, latest first.
    checkpoints: Vec<Checkpoint>,
    /// What the log itself calls the tenant.
    recorded_name: Option<String>,
    balance: Balance,
    findings: Findings,
}

impl Audit {
    fn new(name: &str, tenant_id: TenantId, witnesses: Witnesses) -> Self {
        let (mut findings, mut checkpoints) = (Findings::default(), Vec::new());
        for checkpoint in witnesses.checkpoints {
            match checkpoint.doubt(&witnesses.trusted) {
                Some(doubt) => findings.add(Check::Checkpoint, checkpoint.position, doubt),
                None => checkpoints.push(checkpoint),
            }
        }
        checkpoints.sort_by_key(|checkpoint| std::cmp::Reverse(checkpoint.position));
        Self {
            report: Report {
                tenant: name.to_owned(),
                tenant_id,
                ok: false,
                events: 0,
                hash: String::new(),
                rows: 0,
                sampled: 0,
                checkpointed: None,
                restores: Vec::new(),
                findings: Vec::new(),
            },
            last: Link::START,
            checkpoints,
            recorded_name: None,
            balance: Balance::default(),
            findings,
        }
    }

    /// `progress` is told how many events are done.
    async fn gather<E>(
        &mut self,
        reviews: impl Stream<Item = Result<impl Future<Output = Result<Review, E>>, E>>,
        progress: impl Fn(usize),
    ) -> Result<(), E> {
        let mut reviews = pin!(reviews.try_buffered(PAGES_AT_ONCE));
        while let Some(review) = reviews.try_next().await? {
            for link in &review.links {
                self.pass(*link);
            }
            self.report.rows += review.rows;
            self.report.sampled += review.sampled;
            self.report.restores.extend(review.restores);
            self.recorded_name = self.recorded_name.take().or(review.tenant_name);
            self.findings.absorb(review.findings);
            self.balance.absorb(review.balance, &mut self.findings);
            progress(self.report.events);
        }
        Ok(())
    }

    fn pass(&mut self, link: Link) {
        self.last = link;
        self.report.events += 1;
        let reached = |checkpoint: &mut Checkpoint| checkpoint.position <= link.position;
        while let Some(checkpoint) = self.checkpoints.pop_if(reached) {
            if checkpoint.hash == hex::encode(link.hash) {
                self.report.checkpointed = Some(checkpoint.position);
            } else {
                let problem = format!(
                    "its hash is not the checkpoint's: the log was rewritten after position {}",
                    self.report.checkpointed.unwrap_or(0)
                );
                self.findings
                    .add(Check::Checkpoint, checkpoint.position, problem);
            }
        }
    }

    /// Once every event has passed.
    fn end_at(&mut self, head: &Link) {
        if let Some((position, problem)) = self.last.misses(head) {
            self.findings.add(Check::Chain, position, problem);
        }
        if let Some(checkpoint) = self.checkpoints.first() {
            let problem = format!(
                "it is missing: the log had reached {} by {}",
                checkpoint.position, checkpoint.recorded_at
            );
            let next = self.last.position.saturating_add(1);
            self.findings.add(Check::Checkpoint, next, problem);
        }
        if self.recorded_name.as_ref() != Some(&self.report.tenant) {
            let problem = format!("it does not create the tenant {:?}", self.report.tenant);
            self.findings.add(Check::Replay, 1, problem);
        }
        self.balance.close(&mut self.findings);
    }

    fn report(self) -> Report {
        let findings = self.findings.into_list();
        Report {
            ok: findings.is_empty(),
            hash: hex::encode(self.last.hash),
            findings,
            ..self.report
        }
    }
}

/// Runs `work` off the async threads, beginning now.
fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = T> {
    joined(tokio::task::spawn_blocking(work))
}

async fn joined<T>(task: tokio::task::JoinHandle<T>) -> T {
    let outcome = task.await;
    outcome.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
}
