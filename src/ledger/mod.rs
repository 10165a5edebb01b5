//! The use cases and queries that the API, the console, the command line and the reconciler share.
//!
//! A use case is a free function over a [`Unit`](crate::store::Unit). [`Ledger`]'s methods submit them.

pub mod absence;
pub mod accounts;
pub mod callbacks;
pub mod caller;
pub mod calls;
pub mod channels;
mod checkouts;
pub mod claims;
pub mod consequences;
mod dispatch;
pub mod feed;
pub mod health;
pub mod input;
pub mod issues;
pub mod keys;
pub mod leases;
pub mod passwords;
pub mod payments;
pub mod queries;
pub mod rebuild;
pub mod refresh;
pub mod refunds;
pub mod replay;
pub mod reports;
pub mod secrets;
pub mod sessions;
mod settlements;
pub mod shares;
pub mod tenants;
pub mod users;
pub mod views;

use std::sync::Arc;
use std::time::Duration;

use counterfoil_aggregates::TenantId;
use futures::{Stream, StreamExt, stream};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use url::Url;

pub use self::caller::Caller;
use crate::Result;
use crate::outbound::Outbound;
use crate::secrets::Keyring;
use crate::store::{Origin, Stop, Store, Unit};

/// How many commands one bulk job keeps in the queue, which leaves room for live ones.
const BULK_AT_ONCE: usize = 256;

#[derive(Clone)]
pub struct Ledger(Arc<Node>);

/// What one process holds.
pub struct Node {
    pub store: Store,
    /// Absent with `--database-url` and no `--secret-key`.
    pub keyring: Option<Keyring>,
    /// The client for channels and webhooks.
    pub outbound: Outbound,
    /// Where others reach this service. Its path ends in a slash.
    pub public_url: Option<Url>,
    /// Cancelled when the node begins to stop.
    pub stopping: CancellationToken,
    /// Background work, which is waited for before the store closes.
    pub tasks: TaskTracker,
    /// Wakes the reconciler before its next scan.
    pub work_due: Notify,
    /// Held while a page is added to any summary, so that the books take one core at most.
    pub(crate) bookkeeping: tokio::sync::Mutex<()>,
    pub shares: shares::Shares,
    credentials: keys::Credentials,
    accounts: accounts::Accounts,
    tallies: health::Tallies,
    passwords: passwords::Passwords,
}

impl std::ops::Deref for Ledger {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

/// The reply to a command whose number is its idempotency key.
#[derive(Clone, Debug)]
pub struct Recorded<T> {
    pub object: T,
    /// False for a repeat.
    pub is_new: bool,
}

impl<T> Recorded<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Recorded<U> {
        Recorded {
            object: convert(self.object),
            is_new: self.is_new,
        }
    }
}

impl Ledger {
    pub fn new(
        store: Store,
        keyring: Option<Keyring>,
        outbound: Outbound,
        public_url: Option<Url>,
    ) -> Self {
        Self(Arc::new(Node {
            store,
            keyring,
            outbound,
            public_url,
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            work_due: Notify::new(),
            bookkeeping: Default::default(),
            shares: shares::Shares::default(),
            credentials: keys::Credentials::default(),
            accounts: accounts::Accounts::default(),
            tallies: health::Tallies::default(),
            passwords: passwords::Passwords::default(),
        }))
    }

    /// Sleeps, and says whether the node is still running.
    pub async fn rest(&self, pause: Duration) -> bool {
        let sleep = tokio::time::sleep(pause);
        self.stopping.run_until_cancelled(sleep).await.is_some()
    }

    pub async fn close(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.store.close().await;
    }

    pub async fn submit<T: Send + 'static>(
        &self,
        caller: &Caller,
        case: impl Fn(&mut Unit) -> Result<T, Stop> + Send + 'static,
    ) -> Result<T> {
        self.store
            .submit(caller.tenant, caller.origin.clone(), case)
            .await
    }

    /// Runs a use case for each item, each whole or not at all, and yields the outcomes in order.
    pub fn submit_each<I, T, F>(
        &self,
        tenant: TenantId,
        origin: Origin,
        items: Vec<I>,
        case: F,
    ) -> impl Stream<Item = Result<T>> + Send + Unpin + use<I, T, F>
    where
        I: Send + 'static,
        T: Send + 'static,
        F: Fn(&mut Unit, &I) -> Result<T, Stop> + Clone + Send + 'static,
    {
        let ledger = self.clone();
        let submit = move |item: I| {
            let (ledger, origin, case) = (ledger.clone(), origin.clone(), case.clone());
            async move {
                ledger
                    .store
                    .submit(tenant, origin, move |unit| case(unit, &item))
                    .await
            }
        };
        stream::iter(items)
            .map(submit)
            .buffered(BULK_AT_ONCE)
            .boxed()
    }
}
