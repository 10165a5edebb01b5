//! `counterfoil rebuild`.

use anyhow::{Context, Result};
use serde::Serialize;

use super::output::{Exit, print_json, progress};
use super::settings::{Database, EveryTenant, Waits};
use crate::ledger::Ledger;
use crate::ledger::rebuild::Rebuilt;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    tenants: EveryTenant,
    #[command(flatten)]
    waits: Waits,
}

#[derive(Serialize)]
struct Line {
    tenant: String,
    #[serde(flatten)]
    rebuilt: Rebuilt,
}

pub async fn run(database: Database, args: Args) -> Result<Exit> {
    let opened = database.open(args.waits.timings()?).await?;
    let outcome = rebuild(&opened.ledger, &args.tenants).await;
    opened.close(outcome).await
}

async fn rebuild(ledger: &Ledger, tenants: &EveryTenant) -> Result<Exit> {
    let mut unreadable = false;
    for (tenant, id) in tenants.find(ledger).await? {
        let bar = progress(format!("rebuilding {tenant}"));
        let rebuilt = ledger
            .rebuild(id, move |done, all| bar(done as u64, all as u64))
            .await
            .with_context(|| format!("rebuilding {tenant} stopped; it is safe to run again"))?;
        unreadable |= !rebuilt.unreadable.is_empty();
        print_json(&Line { tenant, rebuilt })?;
    }
    Ok(Exit::found_if(unreadable))
}
