//! `counterfoil secret`.

use anyhow::Result;
use serde_json::json;

use super::output::{Exit, print, print_json};
use super::settings::Database;
use crate::ledger::Ledger;
use crate::secrets::Keyring;

#[derive(clap::Subcommand)]
pub enum SecretCommand {
    /// Print a new secret key.
    Generate,
    /// Print the public key that checks checkpoints, then those of the older secret keys.
    PublicKey,
    /// Encrypt every secret under the first secret key. Give every node the new key before this.
    Rotate,
}

impl SecretCommand {
    pub async fn run(self, database: Database) -> Result<Exit> {
        match self {
            Self::Generate => print(Keyring::generate()),
            Self::PublicKey => super::audit::public_keys(&database),
            Self::Rotate => database.with(rotate).await,
        }
    }
}

async fn rotate(ledger: &Ledger) -> Result<Exit> {
    ledger.check_secret_key().await?;
    let (key_id, mut rotated) = (ledger.keyring()?.key_id(), 0);
    for tenant in ledger.tenants().await? {
        rotated += ledger.rotate_secrets(tenant.tenant_id).await?;
    }
    print_json(&json!({"key_id": key_id, "rotated": rotated}))
}
