//! `counterfoil export`, `checkpoint`, `restored` and `secret public-key`.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use serde::Serialize;

use super::output::{Exit, print, print_json, progress_bar};
use super::settings::{Database, TenantArg};
use crate::audit::PublicKey;
use crate::audit::restore::Restored;
use crate::ledger::Ledger;

pub async fn export(database: Database, tenant: TenantArg) -> Result<Exit> {
    let export = async |ledger: &Ledger| {
        let mut export = ledger.export(tenant.find(ledger).await?).await?;
        let bar = progress_bar(format!("exporting {}", tenant.tenant));
        bar.set_length(export.head.position as u64);
        let cut_off = "the export is incomplete";
        while let Some(chunk) = export.chunks.try_next().await.context(cut_off)? {
            // This is the main thread, so waiting here does not hold up the next page.
            io::stdout().write_all(&chunk.bytes).context(cut_off)?;
            bar.inc(chunk.events as u64);
        }
        Ok(Exit::Fine)
    };
    database.with(export).await
}

pub async fn checkpoint(database: Database, tenant: TenantArg) -> Result<Exit> {
    database
        .with(async |ledger| print_json(&ledger.checkpoint(tenant.find(ledger).await?).await?))
        .await
}

pub async fn restored(ledger: &Ledger) -> Result<Exit> {
    // Every tenant is paused before anything is printed, so that no failure leaves one sending.
    let mut outcomes = Vec::new();
    for tenant in ledger.tenants().await? {
        outcomes.push((ledger.restored(tenant.tenant_id).await, tenant.tenant));
    }
    let mut failed = false;
    for (outcome, tenant) in outcomes {
        match outcome {
            Ok(restored) => _ = print_json(&Line { tenant, restored })?,
            Err(error) => {
                eprintln!("counterfoil: the channels of {tenant} may not be paused: {error}");
                failed = true;
            }
        }
    }
    ensure!(!failed, "run `counterfoil restored` again before `serve`");
    Ok(Exit::Fine)
}

#[derive(Serialize)]
struct Line {
    tenant: String,
    #[serde(flatten)]
    restored: Restored,
}

pub fn public_keys(database: &Database) -> Result<Exit> {
    let keyring = database.existing_keyring()?;
    let keyring = keyring.context("there is no secret key here; give --secret-key")?;
    for key in PublicKey::all(&keyring) {
        print(key)?;
    }
    Ok(Exit::Fine)
}
