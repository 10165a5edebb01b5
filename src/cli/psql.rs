//! `counterfoil psql`.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::output::Exit;
use super::serve::stop_signal;
use super::settings::Database;
use crate::embedded::{Cluster, default_data_dir};

#[derive(clap::Args)]
pub struct Args {
    /// Passed to psql.
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

pub async fn run(database: Database, args: Args) -> Result<Exit> {
    ensure!(
        database.database_url.is_none(),
        "this is for the private database; give your URL to psql itself"
    );
    let cluster = Cluster::open(&database.data_dir.map_or_else(default_data_dir, Ok)?).await?;
    // Ctrl-C is psql's way to cancel a query, and must not take its server away.
    let _ignored = stop_signal()?;
    let ended = Command::new("psql")
        .arg("--dbname")
        .arg(cluster.url())
        .args(args.arguments)
        .status()
        .await;
    cluster.close().await?;
    let status = ended.context("cannot run psql")?;
    ensure!(status.success(), "psql failed ({status})");
    Ok(Exit::Fine)
}
