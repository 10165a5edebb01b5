//! The command line. Results go to stdout; logs and progress bars go to stderr.

mod access;
mod audit;
mod demo;
mod distribute;
mod history;
mod output;
mod psql;
mod rebuild;
mod report;
mod secret;
mod serve;
mod settings;
mod statement;
mod users;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::output::Exit;
use self::settings::{Database, LogFormat};
use crate::sandbox;

/// An event-sourced payment ledger.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 fine, 1 a check found something, 2 could not run."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    database: Database,

    /// How logs are written. RUST_LOG chooses which.
    #[arg(
        long,
        env = "COUNTERFOIL_LOG_FORMAT",
        global = true,
        default_value = "text"
    )]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Migrate, then run the service. Any number may share a database.
    Serve(serve::Args),
    /// Run everything on a throwaway database, with simulated channels, traffic and faults.
    Demo(demo::Args),
    Sandbox(sandbox::Args),
    /// Create and list tenants.
    #[command(subcommand)]
    Tenant(access::TenantCommand),
    /// Create, list and revoke API keys.
    #[command(subcommand)]
    Key(access::KeyCommand),
    /// Manage the people who sign in to the console and hold keys.
    #[command(subcommand)]
    User(users::Command),
    /// Tell the story of whatever has a number or serial.
    Timeline(history::TimelineArgs),
    /// Print the events of whatever has a number or serial, with the state after each.
    Replay(history::Subject),
    /// Print the daily report, the balances or the journal.
    #[command(subcommand)]
    Report(report::Command),
    /// Rebuild the read models from events, while the service runs.
    Rebuild(rebuild::Args),
    /// Spread the tenants over the workers of a Citus cluster. Run it again after each upgrade.
    Distribute(distribute::Args),
    /// Check the hash chain, the money rules, and the read models against a replay.
    Verify(verify::Args),
    /// Run this after restoring a backup: it records that in each log, and pauses every channel.
    Restored,
    /// Print a tenant's log as JSON Lines, for an auditor.
    Export(settings::TenantArg),
    /// Print a signed statement of a tenant's head, to be kept elsewhere.
    Checkpoint(settings::TenantArg),
    /// Run psql on the private database.
    Psql(psql::Args),
    /// Match a channel's statement against the ledger.
    #[command(subcommand)]
    Statement(statement::Command),
    /// Manage the secret key.
    #[command(subcommand)]
    Secret(secret::SecretCommand),
    /// Print a script that completes these commands in a shell.
    Completions {
        shell: clap_complete::Shell,
    },
}

// The runtime starts here, or the binary would compile every future a second time.
#[tokio::main]
pub async fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.log_format.install();
    match run(cli.command, cli.database).await {
        Ok(Exit::Fine) => ExitCode::SUCCESS,
        Ok(Exit::Found) => ExitCode::from(1),
        // Such as `counterfoil replay … | head`.
        Err(error) if output::is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("counterfoil: {error:#}");
            ExitCode::from(2)
        }
    }
}

async fn run(command: Command, database: Database) -> anyhow::Result<Exit> {
    match command {
        Command::Serve(args) => serve::run(database, args).await,
        Command::Demo(args) => demo::run(args).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "counterfoil", &mut script);
            output::print(String::from_utf8(script)?)
        }
        Command::Sandbox(args) => sandbox::run(args).await.map(|()| Exit::Fine),
        Command::Tenant(command) => {
            database
                .with(async |ledger| command.run(ledger).await)
                .await
        }
        Command::Key(command) => {
            database
                .with(async |ledger| command.run(ledger).await)
                .await
        }
        Command::User(command) => {
            database
                .with(async |ledger| command.run(ledger).await)
                .await
        }
        Command::Timeline(args) => {
            database
                .with(async |ledger| history::timeline(ledger, args).await)
                .await
        }
        Command::Replay(args) => {
            database
                .with(async |ledger| history::replay(ledger, args).await)
                .await
        }
        Command::Verify(args) => verify::run(database, args).await,
        Command::Restored => database.with(audit::restored).await,
        Command::Export(tenant) => audit::export(database, tenant).await,
        Command::Checkpoint(tenant) => audit::checkpoint(database, tenant).await,
        Command::Psql(args) => psql::run(database, args).await,
        Command::Report(command) => command.run(database).await,
        Command::Statement(command) => statement::run(database, command).await,
        Command::Distribute(args) => distribute::run(database, args).await,
        Command::Rebuild(args) => rebuild::run(database, args).await,
        Command::Secret(command) => command.run(database).await,
    }
}
