//! The settings that several commands share, and opening the ledger from them.

use std::io::{IsTerminal, Write, stderr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use chrono::TimeDelta;
use counterfoil_aggregates::{TenantId, Timings};
use humantime::Duration;
use ipnet::IpNet;
use secrecy::{ExposeSecret, SecretString};
use tracing_subscriber::EnvFilter;
use url::Url;

use crate::embedded::{Cluster, default_data_dir};
use crate::ledger::Ledger;
use crate::outbound::Outbound;
use crate::secrets::Keyring;
use crate::store::Store;

const SECRET_KEY_FILE: &str = "secret.key";
const SHORTEST_WAIT: TimeDelta = TimeDelta::seconds(1);
const LONGEST_WAIT: TimeDelta = TimeDelta::days(1);

#[derive(Clone, clap::Args)]
pub struct Database {
    /// Without it, a private PostgreSQL runs under the data directory.
    #[arg(long, env = "DATABASE_URL", hide_env_values = true, global = true)]
    pub database_url: Option<SecretString>,

    /// Holds the private database, its secret.key and admin.key. Defaults to the platform's usual place.
    #[arg(long, env = "COUNTERFOIL_DATA_DIR", global = true)]
    pub data_dir: Option<PathBuf>,

    /// 32 bytes in Base64. In a comma list, the first encrypts and all decrypt.
    #[arg(
        long,
        env = "COUNTERFOIL_SECRET_KEY",
        hide_env_values = true,
        global = true
    )]
    pub secret_key: Option<SecretString>,
}

#[derive(Clone, Default, clap::Args)]
pub struct Network {
    /// Where channels can reach this service. Without it, queries alone conclude everything.
    #[arg(long, env = "COUNTERFOIL_PUBLIC_URL", value_parser = public_url)]
    pub public_url: Option<Url>,

    /// Private, loopback or link-local CIDRs that channels and webhooks may be at, separated by commas.
    #[arg(long, env = "COUNTERFOIL_OUTBOUND_ALLOW", value_delimiter = ',', value_parser = cidr)]
    pub outbound_allow: Vec<IpNet>,
}

fn public_url(text: &str) -> Result<Url> {
    let url = Url::parse(&format!("{}/", text.trim_end_matches('/'))).ok();
    url.filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password()) == ("", None)
            && (url.query(), url.fragment()) == (None, None)
    })
    .context("it must be an http or https URL with no password or query, such as https://pay.example.com")
}

fn cidr(text: &str) -> Result<IpNet> {
    let range = text.trim().parse();
    range.context("it must be a CIDR, such as 10.0.0.0/8 or 127.0.0.1/32")
}

/// A ledger, and the private database under it if there is one.
pub struct Opened {
    pub ledger: Ledger,
    pub embedded: Option<(Cluster, PathBuf)>,
}

impl Database {
    /// Opens the ledger for one command, and closes it however that ends.
    pub async fn with<T>(self, command: impl AsyncFnOnce(&Ledger) -> Result<T>) -> Result<T> {
        let opened = self.open(Timings::default()).await?;
        let outcome = command(&opened.ledger).await;
        opened.close(outcome).await
    }

    /// The keys that [`Self::open`] would use, without a database and without making one.
    pub fn existing_keyring(&self) -> Result<Option<Keyring>> {
        match (&self.secret_key, &self.database_url) {
            (Some(keys), _) => Ok(Some(keys.expose_secret().parse()?)),
            (None, Some(_)) => Ok(None),
            (None, None) => {
                let directory = self.data_dir.clone().map_or_else(default_data_dir, Ok)?;
                let path = directory.join(SECRET_KEY_FILE);
                path.exists().then(|| stored_keyring(&path)).transpose()
            }
        }
    }

    pub async fn open(self, timings: Timings) -> Result<Opened> {
        self.open_on(Network::default(), timings).await
    }

    pub async fn open_on(self, network: Network, timings: Timings) -> Result<Opened> {
        let outbound = Outbound::new(network.outbound_allow, timings.channel_timeout.to_std()?)?;
        let mut keyring = self
            .secret_key
            .map(|keys| keys.expose_secret().parse::<Keyring>())
            .transpose()?;
        let (url, embedded) = match self.database_url {
            Some(url) => (url, None),
            None => {
                let directory = self.data_dir.map_or_else(default_data_dir, Ok)?;
                let cluster = Cluster::open(&directory).await?;
                if keyring.is_none() {
                    keyring = Some(stored_keyring(&directory.join(SECRET_KEY_FILE))?);
                }
                (cluster.url().into(), Some((cluster, directory)))
            }
        };
        let store = Store::open(url.expose_secret(), timings).await?;
        Ok(Opened {
            ledger: Ledger::new(store, keyring, outbound, network.public_url),
            embedded,
        })
    }
}

impl Opened {
    pub async fn close<T>(self, outcome: Result<T>) -> Result<T> {
        self.ledger.close().await;
        let closed = match self.embedded {
            Some((cluster, _)) => cluster.close().await,
            None => Ok(()),
        };
        outcome.and_then(|value| closed.map(|()| value))
    }
}

fn stored_keyring(path: &Path) -> Result<Keyring> {
    // Another process may be making it too, and the first one wins.
    if !path.exists()
        && let Err(refused) = private_file(path, &Keyring::generate())?.persist_noclobber(path)
    {
        ensure!(path.exists(), "cannot write {}: {refused}", path.display());
    }
    let read = || anyhow::Ok(std::fs::read_to_string(path)?.parse()?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// A line on disk beside `path`, readable by its owner alone, and ready to be moved there whole.
pub fn private_file(path: &Path, line: &str) -> Result<tempfile::NamedTempFile> {
    let mut file =
        tempfile::NamedTempFile::new_in(path.parent().context("a key file needs a directory")?)?;
    writeln!(file, "{line}")?;
    file.as_file().sync_all()?;
    Ok(file)
}

#[derive(Clone, clap::Args)]
pub struct TenantArg {
    /// The tenant's name.
    #[arg(long, env = "COUNTERFOIL_TENANT", default_value = DEFAULT_TENANT)]
    pub tenant: String,
}

/// The tenant that a first `serve` makes in the private database.
pub const DEFAULT_TENANT: &str = "default";

impl TenantArg {
    pub async fn find(&self, ledger: &Ledger) -> Result<TenantId> {
        ledger
            .tenant(&self.tenant)
            .await
            .with_context(|| format!("--tenant {:?}", self.tenant))
    }
}

#[derive(Clone, clap::Args)]
pub struct EveryTenant {
    /// Only this tenant, not all of them.
    #[arg(long, env = "COUNTERFOIL_TENANT")]
    pub tenant: Option<String>,
}

impl EveryTenant {
    pub async fn find(&self, ledger: &Ledger) -> Result<Vec<(String, TenantId)>> {
        match self.tenant.clone() {
            Some(tenant) => Ok(vec![(
                tenant.clone(),
                TenantArg { tenant }.find(ledger).await?,
            )]),
            None => Ok(ledger
                .tenants()
                .await?
                .into_iter()
                .map(|found| (found.tenant, found.tenant_id))
                .collect()),
        }
    }
}

#[derive(Clone, clap::Args)]
pub struct Waits {
    /// How long a call may be in transit, and how long before waiting becomes an issue.
    #[arg(long, env = "COUNTERFOIL_PENDING_AFTER", default_value_t = shown(Timings::default().pending_after))]
    pub pending_after: Duration,

    /// The interval of repeated queries, before it backs off.
    #[arg(long, env = "COUNTERFOIL_RETRY_EVERY", default_value_t = shown(Timings::default().retry_every))]
    pub retry_every: Duration,

    /// No close is sent for a payment younger than this.
    #[arg(long, env = "COUNTERFOIL_CLOSE_MIN_AGE", default_value_t = shown(Timings::default().close_min_age))]
    pub close_min_age: Duration,

    /// How long one call to a channel may take. It must be below --pending-after.
    #[arg(long, env = "COUNTERFOIL_CHANNEL_TIMEOUT", default_value_t = shown(Timings::default().channel_timeout))]
    pub channel_timeout: Duration,
}

fn shown(wait: TimeDelta) -> Duration {
    wait.to_std().expect("timings are positive").into()
}

impl Waits {
    pub fn timings(&self) -> Result<Timings> {
        let checked = |flag, wait: Duration| {
            let wait = TimeDelta::from_std(wait.into())
                .ok()
                .filter(|wait| (SHORTEST_WAIT..=LONGEST_WAIT).contains(wait));
            // PostgreSQL keeps microseconds, and a due time must read back as it was written.
            wait.map(|wait| TimeDelta::milliseconds(wait.num_milliseconds()))
                .with_context(|| format!("--{flag} must be from 1s to 24h"))
        };
        let timings = Timings {
            pending_after: checked("pending-after", self.pending_after)?,
            retry_every: checked("retry-every", self.retry_every)?,
            close_min_age: checked("close-min-age", self.close_min_age)?,
            channel_timeout: checked("channel-timeout", self.channel_timeout)?,
        };
        ensure!(
            timings.channel_timeout < timings.pending_after,
            "--channel-timeout ({}) must be below --pending-after ({})",
            self.channel_timeout,
            self.pending_after
        );
        Ok(timings)
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    pub fn install(self) {
        let filter = EnvFilter::try_from_default_env()
            .unwrap_or_else(|_| EnvFilter::new("warn,counterfoil=info"));
        let logs = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(stderr);
        match self {
            Self::Text => logs
                .with_ansi(stderr().is_terminal())
                .with_target(false)
                .init(),
            Self::Json => logs.json().flatten_event(true).init(),
        }
    }
}
