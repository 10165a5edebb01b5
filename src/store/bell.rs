//! Tells this node's webhook dispatcher which tenants have something to deliver.

use std::collections::HashSet;
use std::sync::Mutex;

use counterfoil_aggregates::TenantId;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Bell {
    tenants: Mutex<HashSet<TenantId>>,
    rung: Notify,
}

impl Bell {
    pub fn ring(&self, tenant: TenantId) {
        self.tenants
            .lock()
            .expect("no holder panics")
            .insert(tenant);
        self.rung.notify_one();
    }

    /// The tenants that it was rung for since the last call. There is one listener.
    pub async fn rung(&self) -> HashSet<TenantId> {
        self.rung.notified().await;
        std::mem::take(&mut self.tenants.lock().expect("no holder panics"))
    }
}
