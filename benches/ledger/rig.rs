//! One PostgreSQL with durable commits, its databases, and the processes that are measured on them.

use std::fmt::Display;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use counterfoil::embedded::Cluster;
use sqlx::{Connection, Executor, PgConnection};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use url::Url;

pub const SECRET_KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
const MEMORY_SAMPLE: Duration = Duration::from_millis(10);

pub struct Rig {
    /// Leave out the large sizes.
    pub small: bool,
    cluster: Cluster,
    _scratch: Option<TempDir>,
}

impl Rig {
    pub async fn start(keep: Option<PathBuf>, small: bool) -> Result<Self> {
        let scratch = keep.is_none().then(tempfile::tempdir).transpose()?;
        let directory = keep.or(scratch.as_ref().map(|scratch| scratch.path().to_owned()));
        Ok(Self {
            small,
            cluster: Cluster::open(&directory.context("no directory")?).await?,
            _scratch: scratch,
        })
    }

    /// `small` alone, or both.
    pub fn sizes(&self, small: u64, large: u64) -> Vec<u64> {
        if self.small {
            vec![small]
        } else {
            vec![small, large]
        }
    }

    pub fn url(&self, database: &str) -> String {
        let mut url = Url::parse(self.cluster.url()).expect("the cluster gives a URL");
        url.set_path(database);
        url.into()
    }

    /// The URL of an empty database, which replaces any of that name.
    pub async fn empty(&self, name: &str) -> Result<String> {
        self.copy("template0", name).await
    }

    pub async fn copy(&self, template: &str, name: &str) -> Result<String> {
        self.administer(&format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)"))
            .await?;
        self.administer(&format!(
            "CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy"
        ))
        .await?;
        Ok(self.url(name))
    }

    pub async fn administer(&self, statement: &str) -> Result<()> {
        execute(self.cluster.url(), statement).await
    }
}

pub async fn execute(url: &str, statements: &str) -> Result<()> {
    let mut connection = PgConnection::connect(url).await?;
    connection.execute(statements).await?;
    Ok(connection.close().await?)
}

/// The value of one SQL expression that is a whole number.
pub async fn number(url: &str, expression: &str) -> Result<i64> {
    let query = format!("SELECT ({expression})::bigint");
    Ok(sqlx::query_scalar(&query)
        .fetch_one(&mut PgConnection::connect(url).await?)
        .await?)
}

/// One line of the results.
pub fn report(measure: impl Display, figure: impl Display) {
    println!("| {measure} | {figure} |");
}

/// The binary, on this database.
pub fn counterfoil(url: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_counterfoil"));
    command
        .env("DATABASE_URL", url)
        .env("COUNTERFOIL_SECRET_KEY", SECRET_KEY)
        .env_remove("RUST_LOG");
    command
}

/// A command that ran to its end, and succeeded.
pub struct Timed {
    pub seconds: f64,
    pub peak_megabytes: u64,
    pub stdout: String,
}

/// Its output is kept, unless `stdout` says where else it goes.
pub async fn timed(command: &mut Command, stdout: Option<Stdio>) -> Result<Timed> {
    let began = Instant::now();
    let child = command
        .stdout(stdout.unwrap_or_else(Stdio::piped))
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let process = child.id();
    let mut ending = std::pin::pin!(child.wait_with_output());
    let mut peak = 0;
    let output = loop {
        match tokio::time::timeout(MEMORY_SAMPLE, &mut ending).await {
            Ok(output) => break output?,
            Err(_) => peak = peak_megabytes(process).unwrap_or(peak),
        }
    };
    let seconds = began.elapsed().as_secs_f64();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(
        output.status.success(),
        "{command:?} failed:\n{stdout}{stderr}"
    );
    Ok(Timed {
        seconds,
        peak_megabytes: peak,
        stdout,
    })
}

/// The most that a living process has had resident.
fn peak_megabytes(process: Option<u32>) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process?)).ok()?;
    Some(
        status
            .split_once("VmHWM:")?
            .1
            .split_whitespace()
            .next()?
            .parse::<u64>()
            .ok()?
            * 1024
            / 1_000_000,
    )
}

/// A server in its own process. Dropping it kills it.
pub struct Server {
    pub address: SocketAddr,
    pub start_up: Duration,
    process: Child,
}

impl Server {
    pub async fn counterfoil(url: &str, flags: &[&str]) -> Result<Self> {
        Self::spawn(
            counterfoil(url)
                .args(["serve", "--listen=127.0.0.1:0"])
                .args(flags),
        )
        .await
    }

    /// `command` writes a line to stderr that ends in `http://ADDRESS`.
    pub async fn spawn(command: &mut Command) -> Result<Self> {
        let began = Instant::now();
        let mut process = command.stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
        let mut lines = BufReader::new(process.stderr.take().context("no stderr")?).lines();
        let mut log = String::new();
        let address = loop {
            let line = lines
                .next_line()
                .await?
                .with_context(|| format!("the server ended:\n{log}"))?;
            match line
                .rsplit_once("http://")
                .and_then(|(_, address)| address.trim_end_matches('/').parse().ok())
            {
                Some(address) => break address,
                None => log.extend([&line, "\n"]),
            }
        };
        tokio::spawn(async move {
            tokio::io::copy(&mut lines.into_inner(), &mut tokio::io::stderr()).await
        });
        Ok(Self {
            address,
            start_up: began.elapsed(),
            process,
        })
    }

    pub fn peak_megabytes(&self) -> Result<u64> {
        peak_megabytes(self.process.id()).context("the server has ended")
    }
}
