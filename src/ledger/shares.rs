//! How much of a node one tenant may take, so that it cannot starve another.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use counterfoil_aggregates::TenantId;
use foldhash::HashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::{Error, Result};

/// A tenant's requests in progress on one node. More are refused at once.
pub const MAX_REQUESTS: usize = 1024;
/// A tenant's reads at the database at one time: half of the connections for reading.
const MAX_READS: usize = 6;
/// Longer than it takes to find the database down, which is a 503 and not a 429.
const TURN_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Shares(Mutex<HashMap<TenantId, Share>>);

struct Share {
    requests: Arc<Semaphore>,
    reads: Arc<Semaphore>,
}

impl Shares {
    /// Hold it while the request is in progress.
    pub fn admit(&self, tenant: TenantId) -> Result<OwnedSemaphorePermit> {
        let requests = self.of(tenant, |share| &share.requests);
        requests.try_acquire_owned().map_err(|_| Error::Overloaded)
    }

    /// Hold it while reading, and never while waiting for something to read.
    pub async fn turn(&self, tenant: TenantId) -> Result<OwnedSemaphorePermit> {
        let reads = self.of(tenant, |share| &share.reads);
        let turn = timeout(TURN_TIMEOUT, reads.acquire_owned()).await;
        turn.ok().and_then(Result::ok).ok_or(Error::Overloaded)
    }

    fn of(&self, tenant: TenantId, part: fn(&Share) -> &Arc<Semaphore>) -> Arc<Semaphore> {
        let mut shares = self.0.lock().expect("no holder panics");
        let share = shares.entry(tenant).or_insert_with(|| Share {
            requests: Arc::new(Semaphore::new(MAX_REQUESTS)),
            reads: Arc::new(Semaphore::new(MAX_READS)),
        });
        part(share).clone()
    }
}
