//! The task that delivers one tenant's webhooks, for as long as it has any to deliver.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::webhooks::Webhooks;
use counterfoil_projections::attempts::Attempt;
use counterfoil_projections::stream;
use metrics::counter;
use sqlx::Executor;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::outbox::DeliveryStatus;
use super::round::{self, CALL_TIMEOUT, CLAIM_LIFETIME, Claim, Outcome, START_WITHIN};
use super::target::Target;
use crate::Result;
use crate::ledger::Ledger;
use crate::outbound::Outbound;
use crate::store::{Locked, timely};

/// For one endpoint, on one node.
const MAX_CALLS: usize = 32;
const MAX_CLAIMS: usize = 256;
/// For all endpoints together, beyond the one call that each may always make.
const MAX_SHARED_CALLS: usize = 512;
/// Keeps a round, and so the wait of live payments, to milliseconds.
const MAX_ROUND: usize = 512;
/// Leaves most of the writers' connections to payments.
const MAX_ROUNDS_AT_ONCE: usize = 4;
/// Lets results and commits gather, so that rounds are few and large.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(10);
const AFTER_FAILED_ROUND: Duration = Duration::from_secs(1);
const BETWEEN_RECOVERIES: Duration = Duration::from_secs(1);
const LINGER: Duration = Duration::from_secs(1);
/// How long calls get to finish, once the node is told to stop.
const STOP_GRACE: Duration = Duration::from_secs(2);

/// What a node's couriers share.
pub(super) struct Depot {
    ledger: Ledger,
    outbound: Outbound,
    calls: Semaphore,
    rounds: Semaphore,
}

impl Depot {
    pub fn new(ledger: Ledger) -> Arc<Self> {
        Arc::new(Self {
            outbound: ledger.outbound.with_timeout(CALL_TIMEOUT),
            ledger,
            calls: Semaphore::new(MAX_SHARED_CALLS),
            rounds: Semaphore::new(MAX_ROUNDS_AT_ONCE),
        })
    }
}

/// One endpoint's limits, which are its own so that a slow endpoint delays no other.
struct Lane {
    calls: Semaphore,
    own_call: Semaphore,
}

pub(super) struct Courier {
    depot: Arc<Depot>,
    tenant: TenantId,
    /// Of the stream that `targets` came from.
    version: u64,
    targets: BTreeMap<String, Arc<Target>>,
    /// Cancelled when `targets` is replaced, which hands back the claims that have not begun.
    current: CancellationToken,
    /// Each claim holds a clone of its lane, so the clones count them.
    lanes: HashMap<String, Arc<Lane>>,
    calls: JoinSet<Outcome>,
    unrecorded: Vec<Outcome>,
    /// Endpoints that took a retry or a replay, and whose issue may be over.
    recovering: BTreeSet<String>,
}

impl Courier {
    pub fn new(depot: Arc<Depot>, tenant: TenantId) -> Self {
        Self {
            depot,
            tenant,
            version: 0,
            targets: BTreeMap::new(),
            current: CancellationToken::new(),
            lanes: HashMap::new(),
            calls: JoinSet::new(),
            unrecorded: Vec::new(),
            recovering: BTreeSet::new(),
        }
    }

    pub async fn run(mut self, wake: Arc<Notify>) {
        let stopping = self.depot.ledger.stopping.clone();
        let mut recovered = Instant::now();
        loop {
            let pause = self.turn().await;
            if recovered.elapsed() >= BETWEEN_RECOVERIES {
                self.recover().await;
                recovered = Instant::now();
            }
            stopping.run_until_cancelled(sleep(pause)).await;
            tokio::select! {
                biased;
                () = stopping.cancelled() => break,
                () = wake.notified() => {}
                Some(joined) = self.calls.join_next() => self.unrecorded.extend(joined),
                () = async {}, if !self.unrecorded.is_empty() => {}
                () = sleep(LINGER), if self.calls.is_empty() => break,
            }
        }
        while let Some(joined) = self.calls.join_next().await {
            self.unrecorded.extend(joined);
        }
        if !self.unrecorded.is_empty() {
            self.turn().await;
        }
        self.recover().await;
    }

    /// Returns how long to pause.
    async fn turn(&mut self) -> Duration {
        while let Some(joined) = self.calls.try_join_next() {
            self.unrecorded.extend(joined);
        }
        let depot = self.depot.clone();
        let claimed = async {
            // First, so that an endpoint that is gone is claimed nothing more.
            depot
                .ledger
                .note_trouble(self.tenant, &self.unrecorded)
                .await?;
            let _permit = depot.rounds.acquire().await;
            timely(self.round()).await
        };
        match claimed.await {
            Ok(claims) => {
                let recovered = self.unrecorded.drain(..).map(|outcome| outcome.delivery);
                let recovered = recovered
                    .filter(|one| one.status == DeliveryStatus::Delivered && one.attempts > 1);
                self.recovering.extend(recovered.map(|one| one.endpoint));
                claims.into_iter().for_each(|claim| self.start(claim));
                BETWEEN_ROUNDS
            }
            Err(error) => {
                tracing::warn!(tenant = %self.tenant, "cannot deliver webhooks: {error}");
                // Those that have lapsed are due again, for any node.
                self.unrecorded
                    .retain(|one| one.began.elapsed() < CLAIM_LIFETIME);
                AFTER_FAILED_ROUND
            }
        }
    }

    async fn round(&mut self) -> Result<Vec<Claim>> {
        let mut locked = self.depot.ledger.store.lock(self.tenant).await?;
        // Losing a round only repeats its deliveries, so payments need not wait for it to reach the disk.
        locked
            .connection()
            .execute("SET LOCAL synchronous_commit = off")
            .await?;
        self.refresh_targets(&mut locked).await?;
        round::record(&mut locked, &self.unrecorded).await?;
        let share = match self.depot.ledger.stopping.is_cancelled() {
            true => 0,
            false => MAX_ROUND / self.targets.len().max(1),
        };
        let rooms = self.targets.keys().map(|name| {
            let held = self
                .lanes
                .get(name)
                .map_or(0, |lane| Arc::strong_count(lane) - 1);
            (name.as_str(), share.min(MAX_CLAIMS - held) as i64)
        });
        let claims = round::claim(&mut locked, rooms.collect()).await?;
        locked.commit().await.map(|()| claims)
    }

    async fn refresh_targets(&mut self, locked: &mut Locked) -> Result<()> {
        let (ledger, tenant, now) = (&self.depot.ledger, self.tenant, locked.head.now);
        let mut loaded = stream::load(locked.connection(), tenant, &[Webhooks::id(tenant)]).await?;
        let webhooks = loaded
            .pop()
            .transpose()?
            .and_then(|one| one.tracked::<Webhooks>());
        if let Some(webhooks) = webhooks.filter(|webhooks| webhooks.version != self.version) {
            let targets = Target::load_all(ledger, locked.connection(), tenant, &webhooks, now);
            let enabled = targets
                .await?
                .into_iter()
                .filter(|(_, one)| !one.endpoint.disabled);
            self.targets = enabled.map(|(name, one)| (name, Arc::new(one))).collect();
            self.version = webhooks.version;
            std::mem::replace(&mut self.current, ledger.stopping.child_token()).cancel();
        }
        Ok(())
    }

    fn start(&mut self, mut claim: Claim) {
        let name = claim.delivery.endpoint.clone();
        let (depot, current) = (self.depot.clone(), self.current.clone());
        let target = self.targets[&name].clone();
        let lane = self.lanes.entry(name).or_insert_with(|| {
            Arc::new(Lane {
                calls: Semaphore::new(MAX_CALLS),
                own_call: Semaphore::new(1),
            })
        });
        let lane = lane.clone();
        self.calls.spawn(async move {
            let attempt = attempt(&depot, &lane, &target, &current, &mut claim).await;
            claim.conclude(attempt, target.endpoint.revision)
        });
    }

    async fn recover(&mut self) {
        for name in std::mem::take(&mut self.recovering) {
            if let Err(error) = self.depot.ledger.note_recovery(self.tenant, &name).await {
                tracing::warn!(tenant = %self.tenant, "cannot resolve the issue of the webhook {name}: {error}");
                self.recovering.insert(name);
            }
        }
    }
}

/// `None` if the call did not begin in time, or the node stopped before it ended.
async fn attempt(
    depot: &Depot,
    lane: &Lane,
    target: &Target,
    current: &CancellationToken,
    claim: &mut Claim,
) -> Option<Attempt> {
    let permits = async {
        let of_lane = lane.calls.acquire().await;
        tokio::select! {
            biased;
            own = lane.own_call.acquire() => (of_lane, own),
            shared = depot.calls.acquire() => (of_lane, shared),
        }
    };
    let permits = tokio::time::timeout_at((claim.began + START_WITHIN).into(), permits);
    let _permits = current.run_until_cancelled(permits).await?.ok()?;
    let (at, body) = (claim.now(), std::mem::take(&mut claim.body));
    let reply = tokio::select! {
        reply = target.call(&depot.outbound, &claim.id, body, at) => reply,
        () = async { depot.ledger.stopping.cancelled().await; sleep(STOP_GRACE).await } => return None,
    };
    let attempt = Attempt {
        position: claim.delivery.position,
        endpoint: claim.delivery.endpoint.clone(),
        at,
        http_status: reply.as_ref().ok().map(|status| i64::from(*status)),
        error: reply.err(),
    };
    let outcome = if attempt.is_delivered() {
        "delivered"
    } else {
        "failed"
    };
    counter!("counterfoil_webhook_attempts_total", "outcome" => outcome).increment(1);
    Some(attempt)
}
