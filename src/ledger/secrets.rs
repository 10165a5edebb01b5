//! A tenant's secrets: sealed under the secret key, and kept outside the log.

use anyhow::bail;
use counterfoil_aggregates::TenantId;
use counterfoil_projections::table;
use counterfoil_projections::table::{Statement, Table, Working};
use secrecy::{ExposeSecret, SecretSlice};

use super::Ledger;
use crate::secrets::{Keyring, Sealed};
use crate::store::timely;
use crate::{Error, Result};

const ROTATED_AT_ONCE: usize = 256;

table! {
    "secret", key "name";
    /// Give it to `Unit::keep`. It replaces the secret of the same name.
    #[derive(Clone, Debug)]
    pub struct SealedSecret {
        pub name: String,
        pub key_id: String,
        pub ciphertext: Vec<u8>,
    }
}

impl Working for SealedSecret {
    fn write(rows: Vec<Self>, statement: &mut Statement) {
        statement.upsert_latest(rows, |row| row.name.clone());
    }
}

/// A ciphertext copied to another tenant or name does not open.
fn context(tenant: TenantId, name: &str) -> Vec<u8> {
    [tenant.0.as_bytes(), name.as_bytes()].concat()
}

impl Ledger {
    pub fn keyring(&self) -> Result<&Keyring> {
        self.keyring.as_ref().ok_or(Error::NoSecretKey)
    }

    /// `name` is the owner's kind and name, such as `channel/main`.
    pub fn seal(&self, tenant: TenantId, name: &str, plain: &[u8]) -> Result<SealedSecret> {
        let Sealed { key_id, ciphertext } = self.keyring()?.seal(&context(tenant, name), plain);
        Ok(SealedSecret {
            name: name.to_owned(),
            key_id,
            ciphertext,
        })
    }

    pub fn unseal(&self, tenant: TenantId, secret: SealedSecret) -> Result<SecretSlice<u8>> {
        let sealed = Sealed {
            key_id: secret.key_id,
            ciphertext: secret.ciphertext,
        };
        self.keyring()?
            .open(&context(tenant, &secret.name), &sealed)
            .map_err(|error| Error::Internal(format!("cannot open {}: {error}", secret.name)))
    }

    /// `None` if no secret has that name.
    pub async fn secret(&self, tenant: TenantId, name: &str) -> Result<Option<SecretSlice<u8>>> {
        let sql = SealedSecret::select("WHERE tenant_id = $1 AND name = $2");
        let query = sqlx::query(&sql).bind(tenant.0).bind(name);
        let query = query.try_map(|row| SealedSecret::read(&row));
        let found = timely(async { Ok(query.fetch_optional(self.store.pool()).await?) }).await?;
        found.map(|secret| self.unseal(tenant, secret)).transpose()
    }

    /// Refuses unless this node can open every stored secret.
    pub async fn check_secret_key(&self) -> anyhow::Result<()> {
        let query = sqlx::query_scalar("SELECT DISTINCT key_id FROM secret");
        let used: Vec<String> =
            timely(async { Ok(query.fetch_all(self.store.pool()).await?) }).await?;
        let held = self
            .keyring
            .as_ref()
            .map(Keyring::key_ids)
            .unwrap_or_default();
        match used.iter().find(|key_id| !held.contains(&key_id.as_str())) {
            None => Ok(()),
            Some(_) if held.is_empty() => {
                bail!("the database holds secrets, so --secret-key is required")
            }
            Some(key_id) => bail!(
                "wrong secret key: the database holds secrets sealed under key {key_id}, and this node has {}",
                held.join(", ")
            ),
        }
    }

    /// Seals a tenant's secrets under the first key, and says how many were not yet.
    pub async fn rotate_secrets(&self, tenant: TenantId) -> Result<usize> {
        let mut rotated = 0;
        loop {
            let page = timely(self.rotate_page(tenant)).await?;
            rotated += page;
            if page < ROTATED_AT_ONCE {
                return Ok(rotated);
            }
        }
    }

    async fn rotate_page(&self, tenant: TenantId) -> Result<usize> {
        let sql = SealedSecret::select(&format!(
            "WHERE tenant_id = $1 AND key_id <> $2 LIMIT {ROTATED_AT_ONCE}"
        ));
        let query = sqlx::query(&sql)
            .bind(tenant.0)
            .bind(self.keyring()?.key_id());
        let mut locked = self.store.lock(tenant).await?;
        let mut resealed = Vec::new();
        for old in query
            .try_map(|row| SealedSecret::read(&row))
            .fetch_all(locked.connection())
            .await?
        {
            let name = old.name.clone();
            resealed.push(self.seal(tenant, &name, self.unseal(tenant, old)?.expose_secret())?);
        }
        let mut statement = Statement::new(tenant);
        statement.upsert(&resealed);
        statement.execute(locked.connection()).await?;
        locked.commit().await.map(|()| resealed.len())
    }
}
