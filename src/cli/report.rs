//! `counterfoil report`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result};
use chrono::SecondsFormat;
use futures::TryStreamExt;

use super::output::{Exit, print, print_json};
use super::settings::{Database, TenantArg};
use crate::audit::ExportReader;
use crate::books::offline;
use crate::books::reports::{Balances, Line, Report, ReportFilter, Takings};
use crate::ledger::Ledger;

/// Day, channel, merchant and currency. The columns after them are figures.
const LABELS: [&str; 4] = ["day", "channel", "merchant_id", "currency"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Paid, refunded, fees and net, by day, channel, merchant and currency.
    Daily(TableArgs),
    /// Double-entry balances, by channel, merchant and currency.
    Balances(TableArgs),
    /// Every posting, in hledger's format.
    Journal(Args),
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    tenant: TenantArg,
    /// Read this export, whichever tenant's it is, and no database.
    #[arg(long, env = "COUNTERFOIL_EXPORT", value_name = "FILE")]
    export: Option<PathBuf>,
    #[command(flatten)]
    filter: ReportFilter,
}

#[derive(clap::Args)]
pub struct TableArgs {
    #[command(flatten)]
    args: Args,
    /// Print it as the API does, in one page.
    #[arg(long, env = "COUNTERFOIL_JSON")]
    json: bool,
}

impl Command {
    pub async fn run(self, database: Database) -> Result<Exit> {
        match self {
            Self::Daily(args) => report::<Takings>(database, args).await,
            Self::Balances(args) => report::<Balances>(database, args).await,
            Self::Journal(args) => journal(database, args).await.map(|()| Exit::Fine),
        }
    }
}

impl Args {
    /// `None` without `--export`.
    fn offline<T>(&self, read: impl FnOnce(ExportReader) -> Result<T>) -> Option<Result<T>> {
        let path = self.export.as_ref()?;
        let read = || read(ExportReader::open(path)?);
        Some(read().with_context(|| format!("cannot report from {}", path.display())))
    }
}

async fn report<L: Line>(database: Database, TableArgs { args, json }: TableArgs) -> Result<Exit> {
    let online = async |ledger: &Ledger| {
        let tenant = args.tenant.find(ledger).await?;
        Ok(ledger.whole_report(tenant, &args.filter).await?)
    };
    let report: Report<L> = match args.offline(|export| offline::report(export, &args.filter)) {
        Some(report) => report?,
        None => database.with(online).await?,
    };
    if json {
        print_json(&report)
    } else {
        print_table(&report)
    }
}

async fn journal(database: Database, args: Args) -> Result<()> {
    let online = async |ledger: &Ledger| {
        let tenant = args.tenant.find(ledger).await?;
        let mut pages = ledger.journal(tenant, &args.filter).await?;
        while let Some(text) = pages.try_next().await? {
            stdout().write_all(text.as_bytes())?;
        }
        Ok(())
    };
    match args.offline(|export| offline::journal(export, &args.filter, stdout())) {
        Some(written) => written,
        None => database.with(online).await,
    }
}

fn print_table<L: Line>(report: &Report<L>) -> Result<Exit> {
    let skipped = usize::from(!L::BY_DAY);
    let line = |labels: [&str; 4], figures: Vec<String>| -> Vec<String> {
        let labels = labels[skipped..]
            .iter()
            .map(|it| it.escape_debug().to_string());
        labels.chain(figures).collect()
    };
    let lines = || {
        let header = line(LABELS, L::COLUMNS.iter().map(|it| it.to_string()).collect());
        let rows = report.data.iter().map(|row| {
            let day = row.day.map(|day| day.to_string()).unwrap_or_default();
            let merchant_id = row.merchant_id.as_deref().unwrap_or("-");
            let labels = [&day, &row.channel, merchant_id, row.currency.as_str()];
            line(labels, row.figures.cells())
        });
        let totals = report.totals.iter().map(|total| {
            let mut labels = ["", "", "", total.currency.as_str()];
            labels[skipped] = "(total)";
            line(labels, total.figures.cells())
        });
        std::iter::once(header).chain(rows).chain(totals)
    };
    let mut widths = vec![0; LABELS.len() + L::COLUMNS.len()];
    for line in lines() {
        for (width, cell) in widths.iter_mut().zip(line) {
            *width = cell.len().max(*width);
        }
    }
    for line in lines() {
        let cells = line.iter().zip(&widths).zip(skipped..);
        let cells = cells.map(|((cell, width), column)| match column < LABELS.len() {
            true => format!("{cell:<width$}"),
            false => format!("{cell:>width$}"),
        });
        print(cells.collect::<Vec<_>>().join("  "))?;
    }
    let time = report.reflected.recorded_at.map(|time| {
        format!(
            ", recorded at {}",
            time.to_rfc3339_opts(SecondsFormat::Micros, true)
        )
    });
    let position = report.reflected.position;
    print(format_args!(
        "\nAs of position {position}{}.",
        time.unwrap_or_default()
    ))
}
