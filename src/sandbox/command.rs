//! The `counterfoil sandbox` command.

use std::{io::Write, net::SocketAddr};

use tokio::signal::unix::{SignalKind, signal};

use super::{Options, Sandbox};

/// Run the Huifu and Leshouying simulators, with switchable faults.
#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// Address to listen on. Whoever can reach it controls the sandbox.
    #[arg(long, env = "COUNTERFOIL_LISTEN", default_value = "127.0.0.1:8090")]
    pub listen: SocketAddr,

    /// Where clients reach the sandbox, if not at the address that it listens on.
    #[arg(long, env = "COUNTERFOIL_SANDBOX_URL")]
    pub sandbox_url: Option<url::Url>,

    /// Huifu refuses to close an order younger than this.
    #[arg(long, env = "COUNTERFOIL_CLOSE_MIN_AGE")]
    #[arg(default_value_t = Options::default().close_min_age.into())]
    pub close_min_age: humantime::Duration,

    /// The wait before an unacknowledged callback is sent again.
    #[arg(long, env = "COUNTERFOIL_CALLBACK_RETRY")]
    #[arg(default_value_t = Options::default().callback_retry.into())]
    pub callback_retry: humantime::Duration,

    /// Send callbacks to any host, not only to loopback.
    #[arg(long, env = "COUNTERFOIL_REMOTE_CALLBACKS")]
    pub remote_callbacks: bool,
}

/// Prints the channel settings as JSON, then serves until Ctrl-C or SIGTERM.
pub async fn run(args: Args) -> anyhow::Result<()> {
    // Whoever reads the settings may signal at once, so listen first.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let options = Options {
        url: args.sandbox_url,
        close_min_age: args.close_min_age.into(),
        callback_retry: args.callback_retry.into(),
        remote_callbacks: args.remote_callbacks,
    };
    let sandbox = Sandbox::start_with(args.listen, options).await?;
    writeln!(std::io::stdout(), "{:#}", sandbox.description())?;
    tracing::info!("play the payer and flip switches at {}", sandbox.url());
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(())
}
