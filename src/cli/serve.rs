//! `counterfoil serve`.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use counterfoil_aggregates::Refusal;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};

use super::output::Exit;
use super::settings::{DEFAULT_TENANT, Database, Network, Waits, private_file};
use super::users::invite_first_user;
use crate::ledger::Ledger;
use crate::reconciler::{self, Limits};
use crate::{Error, api, console};

pub const DEFAULT_LISTEN: &str = "127.0.0.1:8080";
const LISTEN_BACKLOG: u32 = 4096;
/// How long requests that have begun get to finish, once the node is told to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, clap::Args)]
pub struct Args {
    /// Address to listen on.
    #[arg(long, env = "COUNTERFOIL_LISTEN", default_value = DEFAULT_LISTEN)]
    pub listen: SocketAddr,

    #[command(flatten)]
    pub network: Network,

    #[command(flatten)]
    pub waits: Waits,

    #[command(flatten)]
    pub reconciling: Reconciling,
}

#[derive(Clone, clap::Args)]
pub struct Reconciling {
    /// Whether this node makes the calls that fall due on built-in channels. At least one must.
    #[arg(long, env = "COUNTERFOIL_RECONCILER", default_value_t = true, action = clap::ArgAction::Set)]
    pub reconciler: bool,

    /// How many calls this node's reconciler has open at once, for each channel account.
    #[arg(long, env = "COUNTERFOIL_CHANNEL_CONCURRENCY", default_value_t = Limits::default().concurrency)]
    pub channel_concurrency: NonZeroU32,

    /// How many calls it starts a second, for each channel account. 0 lifts the limit.
    #[arg(long, env = "COUNTERFOIL_CHANNEL_RATE", default_value_t = Limits::default().rate.map_or(0, u32::from))]
    pub channel_rate: u32,
}

impl Reconciling {
    pub fn limits(&self) -> Option<Limits> {
        self.reconciler.then_some(Limits {
            concurrency: self.channel_concurrency,
            rate: NonZeroU32::new(self.channel_rate),
        })
    }
}

pub async fn run(database: Database, args: Args) -> Result<Exit> {
    let timings = args.waits.timings()?;
    let listener = listen(args.listen)?;
    let stop = stop_signal()?;
    let opened = database.open_on(args.network, timings).await?;
    let outcome = async {
        if let Some((_, directory)) = &opened.embedded {
            found_default_tenant(&opened.ledger, &directory.join("admin.key")).await?;
            invite_first_user(&opened.ledger, listener.local_addr()?).await?;
        }
        serve(
            opened.ledger.clone(),
            listener,
            args.reconciling.limits(),
            stop,
        )
        .await
    };
    let outcome = outcome.await;
    opened.close(outcome).await.map(|()| Exit::Fine)
}

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    let bound = || {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(LISTEN_BACKLOG)
    };
    bound().with_context(|| format!("cannot listen on {address}"))
}

/// Ctrl-C or SIGTERM, from now on.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Runs the API and the background work until `stop`.
pub async fn serve(
    ledger: Ledger,
    listener: TcpListener,
    reconciling: Option<Limits>,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    ledger.check_secret_key().await?;
    if ledger.public_url.is_none() {
        tracing::info!(
            "with no --public-url, channels cannot call back, so queries alone conclude everything"
        );
    }
    api::install_metrics();
    if let Some(limits) = reconciling {
        reconciler::start(&ledger, limits);
        ledger.tasks.spawn(ledger.clone().fetch_statements_daily());
    }
    ledger.tasks.spawn(ledger.clone().save_tallies());
    ledger.tasks.spawn(ledger.clone().deliver_webhooks());
    ledger
        .tasks
        .spawn(ledger.clone().watch_for_absent_reconcilers());
    ledger.tasks.spawn(ledger.clone().keep_books());
    tracing::info!("listening on http://{}", listener.local_addr()?);
    let router = api::router(ledger.clone(), console::router(&ledger));
    let server = api::server::serve(listener, router, ledger.stopping.clone());
    let draining = async {
        stop.await;
        tracing::info!("stopping");
        ledger.stopping.cancel();
        tokio::time::sleep(DRAIN_TIMEOUT).await;
    };
    tokio::select! {
        served = server => served?,
        () = draining => tracing::warn!("some requests did not finish in {DRAIN_TIMEOUT:?}"),
    }
    Ok(())
}

async fn found_default_tenant(ledger: &Ledger, key_file: &Path) -> Result<()> {
    match ledger
        .create_tenant(&DEFAULT_TENANT.parse().expect("it is a name"))
        .await
    {
        Ok(tenant) => drop(private_file(key_file, &tenant.api_key)?.persist(key_file)?),
        Err(Error::Refused(Refusal::NameTaken(_))) => {}
        Err(error) => return Err(error.into()),
    }
    if key_file.exists() {
        tracing::info!(
            "the admin key of the tenant {DEFAULT_TENANT} is in {}",
            key_file.display()
        );
    }
    Ok(())
}
