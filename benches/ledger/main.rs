//! Times each feature through the interface that users call. docs/performance.md gives the method.

mod audit;
mod baseline;
mod books;
mod channels;
mod commands;
mod load;
mod pages;
mod reads;
mod rebuild;
mod rig;
mod statements;
mod stock;
mod varied;
mod webhooks;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use self::rig::Rig;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Args {
    /// All of them, if none is named.
    scenarios: Vec<Scenario>,
    /// Leave out the large sizes.
    #[arg(long)]
    small: bool,
    /// Keep the database here, so that the next run need not stock it again.
    #[arg(long)]
    keep: Option<PathBuf>,
    /// Be the baseline's server, on this database.
    #[arg(long, hide = true)]
    serve_baseline: Option<String>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    Commands,
    Tenants,
    Contention,
    Varied,
    Webhooks,
    Rebuild,
    Audit,
    Reads,
    Pages,
    Books,
    Backlog,
    Punctuality,
    Adapters,
    Statements,
}

fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(url) = &args.serve_baseline {
        return baseline::serve(url);
    }
    // One thread, so that the load takes as little as it can from what it measures.
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(run(args))
}

async fn run(args: Args) -> Result<()> {
    let rig = Rig::start(args.keep, args.small).await?;
    let scenarios = if args.scenarios.is_empty() {
        Scenario::value_variants()
    } else {
        &args.scenarios
    };
    for scenario in scenarios {
        match scenario {
            Scenario::Commands => commands::one_tenant(&rig).await?,
            Scenario::Tenants => commands::many_tenants(&rig).await?,
            Scenario::Contention => commands::contended_refunds(&rig).await?,
            Scenario::Varied => varied::run(&rig).await?,
            Scenario::Webhooks => webhooks::run(&rig).await?,
            Scenario::Audit => audit::run(&rig).await?,
            Scenario::Rebuild => rebuild::run(&rig).await?,
            Scenario::Backlog => channels::backlog(&rig).await?,
            Scenario::Punctuality => channels::punctuality(&rig).await?,
            Scenario::Adapters => channels::adapters(&rig).await?,
            Scenario::Reads => reads::run(&rig).await?,
            Scenario::Statements => statements::run(&rig).await?,
            Scenario::Pages => pages::run(&rig).await?,
            Scenario::Books => books::run(&rig).await?,
        }
    }
    Ok(())
}
