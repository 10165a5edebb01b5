//! A tenant's secrets: sealed under the secret key, and kept outside the log.

use counterfoil_aggregates::TenantId;
use counterfoil_projections::table;
use counterfoil_projections::table::{Statement, Table, Working};
use secrecy::SecretSlice;

use super::Ledger;
use crate::secrets::{Keyring, Sealed};
use crate::store::timely;
use crate::{Error, Result};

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
}
