//! `counterfoil distribute`.

use anyhow::Result;

use super::output::{Exit, print_json};
use super::settings::Database;

#[derive(clap::Args)]
pub struct Args {
    /// How many groups the tenants are hashed into, and so the most workers that can be used. Only the first run uses it.
    #[arg(long, env = "COUNTERFOIL_SHARDS", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=1024))]
    shards: u16,
}

pub async fn run(database: Database, args: Args) -> Result<Exit> {
    database
        .with(async |ledger| print_json(&ledger.store.distribute(args.shards).await?))
        .await
}
