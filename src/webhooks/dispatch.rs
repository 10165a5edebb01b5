//! Wakes a tenant's courier: at once for this node's commits, and by polling for retries and other nodes' leftovers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use counterfoil_aggregates::TenantId;
use futures::FutureExt;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use uuid::Uuid;

use super::courier::{Courier, Depot};
use crate::ledger::Ledger;
use crate::store::timely;

const POLL_EVERY: Duration = Duration::from_millis(500);
const MAX_POLLED: i64 = 10_000;
const DUE: &str =
    "SELECT tenant_id FROM webhook_due WHERE due_at <= now() ORDER BY due_at LIMIT $1";

impl Ledger {
    /// Runs until the node stops.
    pub async fn deliver_webhooks(self) {
        let polling = async {
            tokio::join!(self.poll_outbox(), self.announce_checkpoints());
        };
        tokio::join!(
            self.stopping.run_until_cancelled(polling),
            self.wake_couriers()
        );
    }

    async fn wake_couriers(&self) {
        let (depot, bell) = (Depot::new(self.clone()), self.store.bell());
        let mut wakes: HashMap<TenantId, Arc<Notify>> = HashMap::new();
        let mut tenants = HashMap::new();
        let mut couriers = JoinSet::new();
        loop {
            tokio::select! {
                () = self.stopping.cancelled() => break,
                rung = bell.rung() => for tenant in rung {
                    wakes.entry(tenant).and_modify(|wake| wake.notify_one()).or_insert_with(|| {
                        let wake = Arc::new(Notify::new());
                        let courier = Courier::new(depot.clone(), tenant).run(wake.clone());
                        tenants.insert(couriers.spawn(courier).id(), tenant);
                        wake
                    });
                },
                Some(ended) = couriers.join_next_with_id() => {
                    let task = ended.map_or_else(|panic| panic.id(), |(task, ())| task);
                    // It may have been woken just as it left.
                    if let Some(tenant) = tenants.remove(&task)
                        && let Some(wake) = wakes.remove(&tenant)
                        && wake.notified().now_or_never().is_some()
                    {
                        bell.ring(tenant);
                    }
                }
            }
        }
        while couriers.join_next().await.is_some() {}
    }

    async fn poll_outbox(&self) {
        let mut was_failing = false;
        loop {
            let query = sqlx::query_scalar::<_, Uuid>(DUE).bind(MAX_POLLED);
            let due = timely(async { Ok(query.fetch_all(self.store.pool()).await?) }).await;
            if let (Err(error), false) = (&due, was_failing) {
                tracing::warn!("cannot look for due webhooks: {error}");
            }
            was_failing = due.is_err();
            for tenant in due.unwrap_or_default() {
                self.store.bell().ring(TenantId(tenant));
            }
            tokio::time::sleep(POLL_EVERY).await;
        }
    }
}
