//! Intent first: a request's call to a built-in channel leaves only after its record is committed.

use std::sync::Arc;
use std::time::Instant;

use counterfoil_aggregates::channel::ChannelConfig;
use counterfoil_aggregates::schedule::Reconciled;
use tokio::sync::OwnedSemaphorePermit;

use super::accounts::Account;
use super::calls::{Call, Standing};
use super::{Caller, Ledger, Recorded, channels};
use crate::store::{Stop, Unit};
use crate::{Error, Result};

/// The first try may find the account not loaded, and the second that its keys have just changed.
const MAX_TRIES: usize = 3;

enum Intent {
    /// A repeat, or the channel is `external`.
    Unsent(Recorded<Call>),
    Sent(Call, Arc<Account>, OwnedSemaphorePermit),
    /// Nothing was recorded. A send that this node could not make might never be made at all.
    AccountNeeded(ChannelConfig),
}

impl Ledger {
    /// Commits `case` and, if its call is new, makes it and records the answer.
    /// It is a task of its own, so a client that hangs up cancels nothing.
    pub(super) async fn dispatch(
        &self,
        caller: &Caller,
        case: impl Fn(&mut Unit) -> Result<Recorded<Call>, Stop> + Send + Sync + 'static,
    ) -> Result<Recorded<Standing>> {
        let (ledger, tenant, origin) = (self.clone(), caller.tenant, caller.origin.clone());
        let case = Arc::new(case);
        let task = async move {
            for _ in 0..MAX_TRIES {
                let (node, case, began) = (ledger.clone(), case.clone(), Instant::now());
                let intend =
                    move |unit: &mut Unit| case(unit).and_then(|call| node.intend(unit, call));
                match ledger.store.submit(tenant, origin.clone(), intend).await? {
                    Intent::Unsent(call) => return Ok(call.map(Standing::from)),
                    Intent::AccountNeeded(config) => drop(ledger.account(tenant, &config).await?),
                    Intent::Sent(call, account, _place) => {
                        // Boxed, so that payments with no call to make do not carry its state.
                        let calling =
                            Box::pin(ledger.call(&account, call, began, origin.request_id));
                        return Ok(Recorded {
                            object: calling.await,
                            is_new: true,
                        });
                    }
                }
            }
            Err(Error::Overloaded)
        };
        self.tasks.spawn(task).await?
    }

    fn intend(&self, unit: &mut Unit, call: Recorded<Call>) -> Result<Intent, Stop> {
        if !call.is_new {
            return Ok(Intent::Unsent(call));
        }
        let channel = channels::named(unit, call.object.payment().channel())?;
        let config = &channel.config;
        let Some(keys_digest) = &config.keys_digest else {
            return Ok(Intent::Unsent(call));
        };
        let Some(account) = self.accounts.ready(unit.tenant, &config.name, keys_digest) else {
            unit.discard();
            return Ok(Intent::AccountNeeded(config.clone()));
        };
        let place = account.admit()?;
        Ok(Intent::Sent(call.object, account, place))
    }
}
