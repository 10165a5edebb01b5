//! Accounts at built-in channels: saving their settings, and keeping an adapter for each.

use std::sync::{Arc, RwLock};

use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::channel::{Channel, ChannelConfig};
use counterfoil_projections::table;
use counterfoil_projections::table::{Statement, Working};
use foldhash::HashMap;
use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret, SecretSlice};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Ledger;
use super::secrets::SealedSecret;
use crate::channels::{self, Adapter, Provider, RawSettings, Settings, provider};
use crate::statements::fetch;
use crate::store::Unit;
use crate::{Error, Result};

/// Calls to one account that requests may be waiting on. The reconciler has a limit of its own.
const MAX_LIVE_CALLS: usize = 512;
/// Digesting keys takes 19 MiB and a core.
static DIGESTS_AT_ONCE: Semaphore = Semaphore::const_new(2);

/// A built-in channel, ready to be called.
pub struct Account {
    pub tenant: TenantId,
    pub name: String,
    pub kind: &'static str,
    pub adapter: Arc<dyn Adapter>,
    /// It covers the account's settings too, so the adapter is good for as long as this is.
    keys_digest: String,
    live_calls: Arc<Semaphore>,
}

impl Account {
    /// A place for one call that a request waits on.
    pub(super) fn admit(&self) -> Result<OwnedSemaphorePermit> {
        let place = self.live_calls.clone().try_acquire_owned();
        place.map_err(|_| Error::Overloaded)
    }
}

#[derive(Default)]
pub(super) struct Accounts(RwLock<HashMap<(TenantId, String), Arc<Account>>>);

impl Accounts {
    pub fn ready(&self, tenant: TenantId, name: &str, keys_digest: &str) -> Option<Arc<Account>> {
        let accounts = self.0.read().expect("no holder panics");
        let account = accounts.get(&(tenant, name.to_owned()))?;
        (account.keys_digest == keys_digest).then(|| account.clone())
    }
}

table! {
    "channel_account", key "channel";
    pub struct AccountRow {
        pub channel: String,
        pub kind: String,
        pub callback_id: String,
        pub keys_digest: Option<String>,
        pub fetch_statements: bool,
    }
}

impl Working for AccountRow {
    fn write(rows: Vec<Self>, statement: &mut Statement) {
        statement.upsert_latest(rows, |row| row.channel.clone());
    }
}

/// Keeps what lives beside the log for a channel that is or was built in.
pub(super) fn keep(
    unit: &mut Unit,
    config: &ChannelConfig,
    keys: &Result<SealedSecret>,
) -> Result<()> {
    if let Some(callback_id) = config.callback_id.clone() {
        unit.keep(keys.clone()?);
        unit.keep(AccountRow {
            channel: config.name.clone(),
            kind: config.kind.clone(),
            callback_id,
            keys_digest: config.keys_digest.clone(),
            fetch_statements: fetch::is_on(config),
        });
    }
    Ok(())
}

fn secret_name(channel: &str) -> String {
    format!("channel/{channel}")
}

impl Ledger {
    pub(super) async fn read_settings(
        &self,
        provider: &'static dyn Provider,
        raw: RawSettings,
    ) -> Result<Settings> {
        let turn = DIGESTS_AT_ONCE.acquire().await;
        let reading = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            provider.configure(raw)
        });
        let settings = reading.await??;
        if let Some(url) = &settings.custom_url {
            let checked = self.outbound.check(url).await;
            checked.map_err(|error| Error::invalid("base_url", format!("is refused: {error}")))?;
        }
        Ok(settings)
    }

    /// The digest goes in with the keys, so that they are never used with another version's account.
    /// With no settings, it erases the keys that the channel had.
    pub(super) fn seal_keys(
        &self,
        tenant: TenantId,
        channel: &str,
        settings: Option<&Settings>,
    ) -> Result<SealedSecret> {
        let parts = settings.map(|new| [new.keys_digest.as_bytes(), new.secrets.expose_secret()]);
        let plain = Zeroizing::new(parts.unwrap_or_default().concat());
        self.seal(tenant, &secret_name(channel), &plain)
    }

    pub(super) fn callback_url(&self, tenant: TenantId, config: &ChannelConfig) -> Option<String> {
        provider(&config.kind)?;
        let (base, id) = (self.public_url.as_ref()?, config.callback_id.as_ref()?);
        Some(format!("{base}callbacks/{}/{id}", tenant.0.simple()))
    }

    /// The account of a built-in channel.
    pub async fn account(&self, tenant: TenantId, config: &ChannelConfig) -> Result<Arc<Account>> {
        let name = &config.name;
        let (provider, keys_digest) = provider(&config.kind)
            .zip(config.keys_digest.clone())
            .ok_or_else(|| Error::invalid("channel", "is not a built-in channel"))?;
        if let Some(account) = self.accounts.ready(tenant, name, &keys_digest) {
            return Ok(account);
        }
        let stored = self.secret(tenant, &secret_name(name)).await?;
        let secrets: SecretSlice<u8> = stored
            .as_ref()
            .and_then(|stored| stored.expose_secret().strip_prefix(keys_digest.as_bytes()))
            .ok_or_else(|| {
                Error::Unavailable(format!("it holds no such keys for the channel {name}"))
            })?
            .to_vec()
            .into();
        let adapter = provider.adapter(channels::Account {
            account: &config.account,
            secrets: &secrets,
            callback_url: self.callback_url(tenant, config),
            outbound: self.outbound.clone(),
        });
        let account = Arc::new(Account {
            tenant,
            name: name.clone(),
            kind: provider.kind(),
            adapter: adapter
                .map_err(|invalid| Error::Internal(format!("channel {name}: {invalid}")))?,
            keys_digest,
            live_calls: Arc::new(Semaphore::new(MAX_LIVE_CALLS)),
        });
        let mut accounts = self.accounts.0.write().expect("no holder panics");
        accounts.insert((tenant, name.clone()), account.clone());
        Ok(account)
    }

    /// The same from its row, which saves replaying the channel unless its keys have changed.
    pub async fn account_at(
        &self,
        tenant: TenantId,
        name: &str,
        keys_digest: &str,
    ) -> Result<Arc<Account>> {
        match self.accounts.ready(tenant, name, keys_digest) {
            Some(account) => Ok(account),
            None => {
                self.account(tenant, &self.get::<Channel>(tenant, name).await?.config)
                    .await
            }
        }
    }
}
