//! API keys. A key names its tenant and its id; only its SHA-256 is stored.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use counterfoil_aggregates::access::{Grant, Key, KeyCommand, Role, User};
use counterfoil_aggregates::{Refusal, TenantId};
use counterfoil_projections::directory::Listing;
use counterfoil_projections::table;
use counterfoil_projections::table::{Statement, Working};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::timeout;
use utoipa::ToSchema;

use super::input::{Name, Words, owned};
use super::{Caller, Ledger};
use crate::store::{Origin, Stop, Unit, timely};
use crate::{Error, Result};

const PREFIX: &str = "cf_";
const TENANT_DIGITS: usize = 32;
const ID_DIGITS: usize = 16;
/// One request checks a key again after this long, while the others go on trusting it.
const RECHECK_AFTER: Duration = Duration::from_secs(1);
/// So a revoked key stops working on every node within this long.
const TRUSTED_FOR: Duration = Duration::from_millis(1500);
/// So a burst under one key costs one lookup, and wrong keys cannot take every connection.
const MAX_LOOKUPS: usize = 4;
const LOOKUP_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Deserialize, ToSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    /// What the key is for. The log names it as the actor.
    #[arg(long, env = "COUNTERFOIL_NAME")]
    pub name: Words,
    /// merchant, reconciler, operator, auditor or admin.
    #[arg(long, env = "COUNTERFOIL_ROLE")]
    pub role: Role,
    /// The user who holds it. Two-person rules count users, not keys.
    #[arg(long, env = "COUNTERFOIL_USER")]
    pub user: Option<Name>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Key)]
pub struct KeyView {
    pub key_id: String,
    pub name: String,
    pub role: Role,
    pub user: Option<String>,
    pub created_at: DateTime<Utc>,
    pub revoked: bool,
}

#[derive(Serialize, ToSchema)]
pub struct IssuedKey {
    /// Shown only this once.
    pub api_key: String,
    #[serde(flatten)]
    pub key: KeyView,
}

impl From<&Key> for KeyView {
    fn from(key: &Key) -> Self {
        let Grant {
            key_id,
            name,
            role,
            user,
        } = key.grant.clone();
        Self {
            key_id,
            name,
            role,
            user,
            created_at: key.created_at,
            revoked: key.revoked,
        }
    }
}

table! {
    "api_key", key "key_id";
    pub struct KeyDigest {
        pub key_id: String,
        pub sha256: [u8; 32],
    }
}

impl Working for KeyDigest {
    fn write(rows: Vec<Self>, statement: &mut Statement) {
        statement.insert(&rows);
    }
}

/// The keys that were lately found valid, by their SHA-256.
#[derive(Default)]
pub(super) struct Credentials {
    known: Mutex<HashMap<[u8; 32], Credential>>,
    lookups: [tokio::sync::Mutex<()>; MAX_LOOKUPS],
}

struct Credential {
    caller: Caller,
    /// When the lookup began, since a revocation may have come during it.
    checked_at: Instant,
    rechecking: bool,
}

pub(super) fn new_key_id() -> String {
    hex::encode(rand::random::<[u8; ID_DIGITS / 2]>())
}

pub(super) fn issue(unit: &mut Unit, key_id: &str, asked: &NewKey) -> Result<IssuedKey, Stop> {
    if let Some(user) = &asked.user {
        let holder = unit
            .find::<User>(unit.id::<User>(user))?
            .ok_or(Error::invalid("user", "names no user"))?;
        if holder.disabled {
            return Err(Refusal::UserDisabled.into());
        }
        if !holder.may_hold_key(asked.role) {
            return Err(
                Error::invalid("role", format!("must be the user's own, {}", holder.role)).into(),
            );
        }
    }
    let api_key = format!(
        "{PREFIX}{}{key_id}{}",
        unit.tenant.0.simple(),
        hex::encode(rand::random::<[u8; 24]>())
    );
    let id = unit.id::<Key>(key_id);
    let grant = Grant {
        key_id: key_id.to_owned(),
        name: asked.name.to_string(),
        role: asked.role,
        user: owned(&asked.user),
    };
    unit.record::<Key>(id, KeyCommand::Create(grant))?;
    unit.keep(Listing::of::<Key>(key_id));
    unit.keep(KeyDigest {
        key_id: key_id.to_owned(),
        sha256: Sha256::digest(&api_key).into(),
    });
    Ok(IssuedKey {
        api_key,
        key: KeyView::from(&*unit.get::<Key>(id)?),
    })
}

impl Ledger {
    /// For the command line, which may make a key for any user.
    pub async fn create_key(&self, caller: &Caller, asked: NewKey) -> Result<IssuedKey> {
        let key_id = new_key_id();
        self.submit(caller, move |unit| issue(unit, &key_id, &asked))
            .await
    }

    /// Otherwise one admin could hold the keys of two users, and approve their own request.
    pub async fn create_own_key(&self, caller: &Caller, asked: NewKey) -> Result<IssuedKey> {
        if asked
            .user
            .as_ref()
            .is_some_and(|user| caller.user.as_deref() != Some(user.as_str()))
        {
            return Err(Error::Forbidden(
                "only the command line can make a key for another user".to_owned(),
            ));
        }
        self.create_key(caller, asked).await
    }

    pub async fn revoke_key(&self, caller: &Caller, key_id: &str) -> Result<KeyView> {
        let id = caller.tenant.stream::<Key>(key_id);
        let revoke = move |unit: &mut Unit| {
            unit.record::<Key>(id, KeyCommand::Revoke)?;
            unit.get::<Key>(id)
        };
        let key = self.submit(caller, revoke).await?;
        self.credentials
            .lock()
            .retain(|_, known| known.caller.origin.key_id.as_deref() != Some(key_id));
        Ok(KeyView::from(&*key))
    }

    pub async fn keys(&self, tenant: TenantId) -> Result<Vec<KeyView>> {
        let mut keys = self.all::<Key>(tenant).await?;
        keys.sort_by_key(|key| key.position);
        Ok(keys.iter().map(|key| KeyView::from(&**key)).collect())
    }

    pub async fn authenticate(&self, api_key: &str, request_id: Arc<str>) -> Result<Caller> {
        let sha256: [u8; 32] = Sha256::digest(api_key).into();
        let mut caller = match self.credentials.trusted(&sha256) {
            Some(caller) => caller,
            None => self.check(api_key, sha256).await?,
        };
        caller.origin.request_id = request_id;
        Ok(caller)
    }

    async fn check(&self, api_key: &str, sha256: [u8; 32]) -> Result<Caller> {
        let lane = usize::from(sha256[0]) % MAX_LOOKUPS;
        let waiting = timeout(LOOKUP_WAIT, self.credentials.lookups[lane].lock()).await;
        let _turn =
            waiting.map_err(|_| Error::Unavailable("keys cannot be checked in time".to_owned()))?;
        if let Some(known) = self.credentials.lock().get(&sha256)
            && known.checked_at.elapsed() < RECHECK_AFTER
        {
            return Ok(known.caller.clone());
        }
        let checked_at = Instant::now();
        let found = self.look_up(api_key, sha256).await;
        // Or a key that was just refused would work again until its trust ran out.
        if matches!(found, Err(Error::Unauthenticated)) {
            self.credentials.lock().remove(&sha256);
        }
        let caller = found?;
        let known = Credential {
            caller: caller.clone(),
            checked_at,
            rechecking: false,
        };
        self.credentials.lock().insert(sha256, known);
        Ok(caller)
    }

    async fn look_up(&self, api_key: &str, sha256: [u8; 32]) -> Result<Caller> {
        let parts = || {
            let (tenant, rest) = api_key
                .strip_prefix(PREFIX)?
                .split_at_checked(TENANT_DIGITS)?;
            Some((TenantId(tenant.parse().ok()?), rest.get(..ID_DIGITS)?))
        };
        let (tenant, key_id) = parts().ok_or(Error::Unauthenticated)?;
        let query =
            sqlx::query("SELECT FROM api_key WHERE tenant_id = $1 AND key_id = $2 AND sha256 = $3");
        let issued = timely(async {
            Ok(query
                .bind(tenant.0)
                .bind(key_id)
                .bind(sha256)
                .fetch_optional(self.store.pool())
                .await?)
        });
        issued.await?.ok_or(Error::Unauthenticated)?;
        let key = self
            .find::<Key>(tenant, tenant.stream::<Key>(key_id))
            .await?;
        let grant = &key
            .filter(|key| !key.revoked)
            .ok_or(Error::Unauthenticated)?
            .grant
            .clone();
        if let Some(user) = &grant.user
            && !self
                .get::<User>(tenant, user)
                .await?
                .may_hold_key(grant.role)
        {
            return Err(Error::Unauthenticated);
        }
        let actor = match &grant.user {
            Some(user) => format!("user:{user}"),
            None => format!("key:{}", grant.name),
        };
        let origin = Origin {
            key_id: Some(key_id.into()),
            ..Origin::new(&actor)
        };
        Ok(Caller {
            tenant,
            role: grant.role,
            user: grant.user.as_deref().map(Arc::from),
            origin,
        })
    }
}

impl Credentials {
    fn lock(&self) -> std::sync::MutexGuard<'_, HashMap<[u8; 32], Credential>> {
        self.known.lock().expect("no holder panics")
    }

    fn trusted(&self, sha256: &[u8; 32]) -> Option<Caller> {
        let mut credentials = self.lock();
        let known = credentials.get_mut(sha256)?;
        let age = known.checked_at.elapsed();
        let must_check = age >= TRUSTED_FOR
            || (age >= RECHECK_AFTER && !std::mem::replace(&mut known.rechecking, true));
        (!must_check).then(|| known.caller.clone())
    }
}
