//! `counterfoil statement import`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::output::{Exit, print_json, progress_bar};
use super::settings::{Database, TenantArg, Waits};
use crate::ledger::{Caller, Ledger};
use crate::statements::import::{ImportRequest, Progress};

const REDRAW: Duration = Duration::from_millis(100);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Match a file, open issues for what differs, and print the result. Exits 1 if anything does.
    Import(ImportArgs),
}

#[derive(clap::Args)]
pub struct ImportArgs {
    #[command(flatten)]
    tenant: TenantArg,
    /// The channel whose statement it is.
    #[arg(long, env = "COUNTERFOIL_CHANNEL")]
    channel: String,
    #[command(flatten)]
    asked: ImportRequest,
    /// CSV or XLSX: plain, zipped or gzipped.
    file: PathBuf,
    #[command(flatten)]
    waits: Waits,
}

pub async fn run(database: Database, Command::Import(args): Command) -> Result<Exit> {
    let name = args.file.display();
    let file = std::fs::metadata(&args.file).with_context(|| format!("cannot read {name}"))?;
    ensure!(file.is_file(), "{name} is not a regular file");
    let opened = database.open(args.waits.timings()?).await?;
    let outcome = import(&opened.ledger, args, file.len()).await;
    opened.close(outcome).await
}

async fn import(ledger: &Ledger, args: ImportArgs, size: u64) -> Result<Exit> {
    let caller = Caller::command_line(args.tenant.find(ledger).await?);
    let progress = Arc::new(Progress::default());
    let importing = ledger.import_statement(
        &caller,
        &args.channel,
        args.file,
        args.asked,
        progress.clone(),
    );
    let import = tokio::select! {
        imported = importing => imported?,
        never = show(&progress, size) => match never {},
    };
    print_json(&import)?;
    Ok(Exit::found_if(
        !import.import.findings.is_empty() || import.import.matched < import.import.rows,
    ))
}

async fn show(progress: &Progress, size: u64) -> std::convert::Infallible {
    let bar = progress_bar(String::new());
    loop {
        let (stage, done, all) = match (
            progress.bytes_read.load(Relaxed),
            progress.in_doubt.load(Relaxed),
        ) {
            (read, _) if read < size => ("reading", read, size),
            (_, 0) => ("matching", size, size),
            (_, in_doubt) => (
                "reviewing differences",
                progress.reviewed.load(Relaxed),
                in_doubt,
            ),
        };
        bar.set_message(stage);
        bar.set_length(all);
        bar.set_position(done);
        tokio::time::sleep(REDRAW).await;
    }
}
