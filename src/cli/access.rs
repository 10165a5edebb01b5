//! `counterfoil tenant` and `key`.

use anyhow::Result;
use counterfoil_projections::list::Page;

use super::output::{Exit, print_json};
use super::settings::TenantArg;
use crate::ledger::input::Name;
use crate::ledger::keys::NewKey;
use crate::ledger::{Caller, Ledger};

#[derive(clap::Subcommand)]
pub enum TenantCommand {
    /// Create a tenant, and print its first admin key.
    Create { name: Name },
    /// List tenants.
    List,
}

#[derive(clap::Subcommand)]
pub enum KeyCommand {
    /// Create a key, and print it. It cannot be shown again.
    Create {
        #[command(flatten)]
        tenant: TenantArg,
        #[command(flatten)]
        key: NewKey,
    },
    /// List keys, revoked ones too.
    List(TenantArg),
    /// Revoke a key. It stops working on every node within 2 seconds.
    Revoke {
        #[command(flatten)]
        tenant: TenantArg,
        /// As `key list` shows it.
        key_id: String,
    },
}

pub async fn caller(ledger: &Ledger, tenant: TenantArg) -> Result<Caller> {
    tenant.find(ledger).await.map(Caller::command_line)
}

impl TenantCommand {
    pub async fn run(self, ledger: &Ledger) -> Result<Exit> {
        match self {
            Self::Create { name } => print_json(&ledger.create_tenant(&name).await?),
            Self::List => print_json(&Page::whole(ledger.tenants().await?)),
        }
    }
}

impl KeyCommand {
    pub async fn run(self, ledger: &Ledger) -> Result<Exit> {
        match self {
            Self::Create { tenant, key } => print_json(
                &ledger
                    .create_key(&caller(ledger, tenant).await?, key)
                    .await?,
            ),
            Self::List(tenant) => {
                print_json(&Page::whole(ledger.keys(tenant.find(ledger).await?).await?))
            }
            Self::Revoke { tenant, key_id } => print_json(
                &ledger
                    .revoke_key(&caller(ledger, tenant).await?, &key_id)
                    .await?,
            ),
        }
    }
}
