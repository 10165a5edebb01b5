//! A signed statement of a tenant's head. What is signed, and how the key is derived, is a stored format.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use chrono::{DateTime, Utc};
use counterfoil_aggregates::TenantId;
use counterfoil_projections::log;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::Link;
use crate::ledger::Ledger;
use crate::secrets::Keyring;
use crate::store::timely;
use crate::{Error, Result};

const FORMAT_TAG: &str = "counterfoil.checkpoint.v1";
const KEY_PURPOSE: &str = "checkpoint";
const KEY_ID_BYTES: usize = 8;

/// Keep it where the database's owner cannot reach it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Checkpoint {
    pub tenant: String,
    #[schema(value_type = uuid::Uuid)]
    pub tenant_id: TenantId,
    /// Of the last event.
    pub position: i64,
    /// That event's hash, which covers every event before it.
    pub hash: String,
    /// When that event was recorded.
    pub recorded_at: DateTime<Utc>,
    /// The start of the public key's SHA-256.
    pub key_id: String,
    /// Note it once. `verify` never trusts this copy, since a forger would put their own here.
    pub public_key: String,
    /// Ed25519, in hex.
    pub signature: String,
}

/// An Ed25519 public key, written as 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    /// One for each secret key. The first signs; the others check checkpoints from before a rotation.
    pub fn all(keyring: &Keyring) -> Vec<Self> {
        let seeds = keyring.derive_each(KEY_PURPOSE);
        seeds.map(|seed| Self::of(&key_pair(seed))).collect()
    }

    fn of(pair: &Ed25519KeyPair) -> Self {
        let bytes = pair.public_key().as_ref().try_into();
        Self(bytes.expect("an Ed25519 key has 32 bytes"))
    }

    pub fn id(&self) -> String {
        hex::encode(&Sha256::digest(self.0)[..KEY_ID_BYTES])
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text.trim())
            .map(Self)
            .map_err(|_| "must be 64 hex digits, as `counterfoil secret public-key` prints")
    }
}

fn key_pair(seed: [u8; 32]) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are a seed")
}

impl Checkpoint {
    pub fn sign(keyring: &Keyring, tenant: String, tenant_id: TenantId, last: Link) -> Self {
        let pair = key_pair(keyring.derive(KEY_PURPOSE));
        let key = PublicKey::of(&pair);
        let mut checkpoint = Self {
            tenant,
            tenant_id,
            position: last.position,
            hash: hex::encode(last.hash),
            recorded_at: last.recorded_at,
            key_id: key.id(),
            public_key: key.to_string(),
            signature: String::new(),
        };
        checkpoint.signature = hex::encode(pair.sign(checkpoint.statement().as_bytes()));
        checkpoint
    }

    /// Why it cannot be believed, unless one of these keys signed it.
    pub fn doubt(&self, trusted: &[PublicKey]) -> Option<String> {
        let Some(key) = trusted.iter().find(|key| key.id() == self.key_id) else {
            return Some(format!(
                "the checkpoint names the key {:?}, which is not a trusted one; if the secret key was rotated since, give the old public key as --public-key",
                self.key_id
            ));
        };
        let signature = hex::decode(&self.signature).unwrap_or_default();
        UnparsedPublicKey::new(&ED25519, key.0)
            .verify(self.statement().as_bytes(), &signature)
            .err()
            .map(|_| "the checkpoint was altered: its signature does not match".to_owned())
    }

    fn statement(&self) -> String {
        format!(
            "{FORMAT_TAG}\n{}\n{}\n{}\n{}\n{}\n",
            self.tenant_id,
            self.position,
            self.hash,
            self.recorded_at.timestamp_micros(),
            self.tenant
        )
    }
}

impl Ledger {
    /// It only reads, and takes no lock. Without a secret key, it is [`Error::Invalid`].
    pub async fn checkpoint(&self, tenant: TenantId) -> Result<Checkpoint> {
        let keyring = self.keyring.as_ref().ok_or_else(|| {
            Error::invalid("--secret-key", "must be set before a checkpoint is signed")
        })?;
        let (name, head) = self.head(tenant).await?;
        let last = log::after(
            self.store.pool(),
            tenant,
            head.position.saturating_sub(1),
            1,
        );
        let last = timely(async { Ok(last.await?) }).await?;
        let last = last.first().map(Link::of);
        let last = last.filter(|last| last.misses(&head).is_none());
        let last = last.ok_or_else(|| {
            Error::Internal("the log does not end at its head; run `counterfoil verify`".to_owned())
        })?;
        Ok(Checkpoint::sign(keyring, name, tenant, last))
    }
}
