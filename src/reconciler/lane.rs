//! One channel account's due work, under limits of its own, so that a dead account delays no other.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Instant;

use counterfoil_aggregates::issue::SYSTEM;
use counterfoil_aggregates::{StreamId, TenantId};
use counterfoil_projections::slots;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use metrics::histogram;
use tokio::sync::{Semaphore, watch};

use super::{Limits, PAUSE_AFTER_ERROR};
use crate::Result;
use crate::ledger::Ledger;
use crate::ledger::calls::Call;
use crate::store::{Origin, timely};

const MAX_ROUND: u32 = 256;
/// Under a rate limit, a round takes this share of a second's calls.
const ROUNDS_A_SECOND: u32 = 10;

/// Holds the digest of the account's keys, as last seen. Dropping it ends the lane.
pub struct Lane(watch::Sender<String>);

struct Worker {
    ledger: Ledger,
    tenant: TenantId,
    channel: String,
    places: Arc<Semaphore>,
    limiter: Option<DefaultDirectRateLimiter>,
    round_size: usize,
    is_fresh_turn: bool,
}

impl Lane {
    pub fn open(ledger: &Ledger, tenant: TenantId, channel: &str, limits: Limits) -> Self {
        let round_size = limits.rate.map_or(MAX_ROUND, |rate| {
            (rate.get() / ROUNDS_A_SECOND).clamp(1, MAX_ROUND)
        });
        let burst = NonZeroU32::new(round_size).expect("it was clamped");
        let worker = Worker {
            ledger: ledger.clone(),
            tenant,
            channel: channel.to_owned(),
            places: Arc::new(Semaphore::new(limits.concurrency.get() as usize)),
            limiter: limits
                .rate
                .map(|rate| RateLimiter::direct(Quota::per_second(rate).allow_burst(burst))),
            round_size: round_size as usize,
            is_fresh_turn: false,
        };
        let (wake, woken) = watch::channel(String::new());
        ledger.tasks.spawn(worker.run(woken));
        Self(wake)
    }

    pub fn wake(&self, keys_digest: String) {
        self.0.send_replace(keys_digest);
    }
}

impl Worker {
    async fn run(mut self, mut woken: watch::Receiver<String>) {
        while woken.changed().await.is_ok() {
            while !self.ledger.stopping.is_cancelled() {
                let keys_digest = woken.borrow_and_update().clone();
                match self.round(&keys_digest).await {
                    Ok(0) => break,
                    Ok(_) => {}
                    Err(error) => {
                        tracing::warn!(tenant = %self.tenant, channel = self.channel, "cannot reconcile: {error}");
                        self.ledger.rest(PAUSE_AFTER_ERROR).await;
                        break;
                    }
                }
            }
        }
    }

    /// Claims only what can start at once, since a claimed send is already recorded. Says how many did.
    async fn round(&mut self, keys_digest: &str) -> Result<usize> {
        // Only this task takes places, so those that are free stay free.
        drop(self.places.acquire().await);
        let account = self
            .ledger
            .account_at(self.tenant, &self.channel, keys_digest)
            .await?;
        let due = self
            .pick(self.places.available_permits().min(self.round_size))
            .await?;
        if let Some((limiter, count)) = self.limiter.as_ref().zip(NonZeroU32::new(due.len() as u32))
        {
            limiter
                .until_n_ready(count)
                .await
                .expect("a round fits in a burst");
        }
        if self.ledger.stopping.is_cancelled() {
            return Ok(0);
        }
        let (began, origin) = (Instant::now(), Origin::new(SYSTEM));
        let claimed = self
            .ledger
            .claim_each(self.tenant, origin.clone(), due)
            .await?;
        let (started, lag) = (
            claimed.len(),
            histogram!("counterfoil_reconciler_lag_seconds", "kind" => account.kind),
        );
        for work in claimed {
            let place = self
                .places
                .clone()
                .try_acquire_owned()
                .expect("it was free");
            let (ledger, account, request_id) = (
                self.ledger.clone(),
                account.clone(),
                origin.request_id.clone(),
            );
            lag.record(work.overdue.to_std().unwrap_or_default() + began.elapsed());
            self.ledger.tasks.spawn(async move {
                ledger
                    .call(&account, Call::Due(work), began, request_id)
                    .await;
                drop(place);
            });
        }
        Ok(started)
    }

    /// Oldest due first. Every other round goes to payments that have just fallen due, if there are
    /// any, so that a payer at the till does not wait behind a backlog.
    async fn pick(&mut self, limit: usize) -> Result<Vec<StreamId>> {
        self.is_fresh_turn = !self.is_fresh_turn;
        let (pool, tenant, channel) = (self.ledger.store.pool(), self.tenant, &self.channel);
        timely(async {
            if self.is_fresh_turn {
                let fresh = slots::freshly_due(pool, tenant, channel, limit).await?;
                if !fresh.is_empty() {
                    return Ok(fresh);
                }
            }
            Ok(slots::due(pool, tenant, channel, limit).await?)
        })
        .await
    }
}
