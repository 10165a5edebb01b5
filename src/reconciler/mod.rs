//! The built-in reconciler: it makes the calls that have fallen due on built-in channels.
//!
//! Any number of nodes may run it, because only a claim under the tenant's head makes work theirs.

mod gauges;
mod lane;

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::Duration;

use counterfoil_aggregates::TenantId;
use uuid::Uuid;

use self::lane::Lane;
use crate::Result;
use crate::ledger::Ledger;
use crate::store::timely;

const SCAN_EVERY: Duration = Duration::from_millis(200);
/// However often it is woken.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
const WEIGH_CLAIMS_EVERY: Duration = Duration::from_secs(1);

const ACCOUNTS_WITH_DUE_WORK: &str = "
    SELECT tenant_id, channel, keys_digest FROM channel_account account
    WHERE keys_digest IS NOT NULL
      AND (SELECT min(due_at) FROM due_work
           WHERE tenant_id = account.tenant_id AND channel = account.channel) <= now()";

/// For each channel account, on each node.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub concurrency: NonZeroU32,
    /// Calls a second. `None` lifts the limit.
    pub rate: Option<NonZeroU32>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            concurrency: NonZeroU32::new(128).expect("it is not zero"),
            rate: NonZeroU32::new(50),
        }
    }
}

/// Its tasks run until the node stops.
pub fn start(ledger: &Ledger, limits: Limits) {
    ledger.tasks.spawn(scan(ledger.clone(), limits));
    ledger.tasks.spawn(weigh_claims(ledger.clone()));
    ledger.tasks.spawn(gauges::keep(ledger.clone()));
    ledger.tasks.spawn(gauges::keep_issues(ledger.clone()));
}

async fn scan(ledger: Ledger, limits: Limits) {
    let mut lanes: HashMap<(TenantId, String), Lane> = HashMap::new();
    while ledger.rest(SHORTEST_PAUSE).await {
        match accounts_with_due_work(&ledger).await {
            Ok(accounts) => {
                for (tenant, channel, keys_digest) in accounts {
                    let lane = lanes.entry((TenantId(tenant), channel));
                    lane.or_insert_with_key(|(tenant, channel)| {
                        Lane::open(&ledger, *tenant, channel, limits)
                    })
                    .wake(keys_digest);
                }
            }
            Err(error) => {
                tracing::warn!("cannot look for due work: {error}");
                ledger.rest(PAUSE_AFTER_ERROR).await;
            }
        }
        tokio::select! {
            _ = ledger.rest(SCAN_EVERY) => {}
            () = ledger.work_due.notified() => {}
        }
    }
}

async fn accounts_with_due_work(ledger: &Ledger) -> Result<Vec<(Uuid, String, String)>> {
    let query = sqlx::query_as(ACCOUNTS_WITH_DUE_WORK);
    timely(async { Ok(query.fetch_all(ledger.store.pool()).await?) }).await
}

async fn weigh_claims(ledger: Ledger) {
    while ledger.rest(WEIGH_CLAIMS_EVERY).await {
        if let Err(error) = ledger.weigh_claims().await {
            tracing::warn!("cannot weigh the successes that callbacks claimed: {error}");
        }
    }
}
