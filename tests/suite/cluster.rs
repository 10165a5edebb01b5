//! An empty database for each test, on one server for the whole test process.
//!
//! Nothing runs when a test process ends, so the embedded server is held by a second process, which
//! cleans up when its standard input closes. That also happens if the tests are killed.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use counterfoil::embedded::Cluster;
use sqlx::{Connection, Executor, PgConnection};
use tokio::sync::OnceCell;
use url::Url;
use uuid::Uuid;

use crate::citus;
use crate::service::eventually;

/// Tells a holder which data directory to open. Empty means a temporary one.
const HOLD_VARIABLE: &str = "COUNTERFOIL_TEST_HOLD";
const HOLDER_TEST: &str = "cluster::a_held_cluster_answers_until_it_is_closed";
const IN_USE: &str = "55006";
const ANNOUNCEMENT: &str = "holding ";

static SERVER: LazyLock<(String, Option<Holder>)> = LazyLock::new(|| {
    if let Ok(url) = std::env::var("TEST_DATABASE_URL") {
        return (url, None);
    }
    let holder = Holder::start(Path::new(""));
    (holder.url.clone(), Some(holder))
});

/// Empty, unless `TEST_DATABASE_URL` names a Citus coordinator.
static WORKERS: OnceCell<Vec<String>> = OnceCell::const_new();

/// A database that is dropped with this value.
pub struct Database {
    name: String,
    url: String,
}

pub async fn fresh_database() -> Database {
    let name = format!("test_{}", Uuid::new_v4().simple());
    WORKERS
        .get_or_init(|| citus::prepare_workers(&SERVER.0))
        .await;
    let template = if on_citus() {
        citus::TEMPLATE
    } else {
        "template0"
    };
    for server in servers().rev() {
        recreate(server, &name, template).await;
    }
    let url = url_of(&SERVER.0, &name);
    Database { name, url }
}

/// Known once a test has a database.
pub fn on_citus() -> bool {
    servers().count() > 1
}

/// The coordinator, then its workers.
fn servers() -> impl DoubleEndedIterator<Item = &'static String> {
    [&SERVER.0].into_iter().chain(WORKERS.get().unwrap())
}

pub fn url_of(server: &str, database: &str) -> String {
    let mut url = Url::parse(server).unwrap();
    url.set_path(database);
    url.into()
}

pub async fn recreate(server: &str, name: &str, template: &str) {
    drop_database(server, name).await;
    let create = format!("CREATE DATABASE {name} TEMPLATE {template}");
    execute(server, &create).await.unwrap();
}

async fn drop_database(server: &str, name: &str) {
    let statement = format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)");
    // On Citus, another server's upkeep may connect just after the others are ended.
    eventually("the database is dropped", async || {
        match execute(server, &statement).await {
            Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(IN_USE) => None,
            dropped => Some(dropped),
        }
    })
    .await
    .unwrap();
}

impl Database {
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let name = self.name.clone();
        // The test's own runtime cannot be blocked on from inside.
        let dropping = std::thread::spawn(move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_all().build().unwrap();
            servers().for_each(|server| runtime.block_on(drop_database(server, &name)));
        });
        assert!(dropping.join().is_ok() || std::thread::panicking());
    }
}

/// Runs statements on a connection of their own.
pub async fn execute(url: &str, statements: &str) -> sqlx::Result<()> {
    let mut connection = PgConnection::connect(url).await?;
    connection.execute(statements).await?;
    connection.close().await
}

/// The value of one SQL expression, as text, on a connection of its own.
pub async fn evaluate(url: &str, expression: &str) -> sqlx::Result<String> {
    let mut connection = PgConnection::connect(url).await?;
    let query = format!("SELECT ({expression})::text");
    sqlx::query_scalar(&query).fetch_one(&mut connection).await
}

/// Another process, with a `Cluster` open.
pub struct Holder {
    pub process: Child,
    pub url: String,
}

impl Holder {
    pub fn start(data_dir: &Path) -> Holder {
        Holder::start_with(Command::new(std::env::current_exe().unwrap()), data_dir)
    }

    /// `command` runs this test binary.
    pub fn start_with(mut command: Command, data_dir: &Path) -> Holder {
        command.args(["--exact", HOLDER_TEST, "--nocapture"]);
        command.env(HOLD_VARIABLE, data_dir).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(process.stdout.as_mut().unwrap())
            .lines()
            .find_map(|line| Some(line.unwrap().split_once(ANNOUNCEMENT)?.1.to_owned()));
        let Some(url) = url else {
            let complaint = process.wait_with_output().unwrap().stderr;
            panic!("no database: {}", String::from_utf8_lossy(&complaint));
        };
        Holder { process, url }
    }

    pub fn close(mut self) {
        assert!(self.process.wait().unwrap().success());
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        // Waiting closes its standard input first.
        self.process.wait().unwrap();
    }
}

/// Also the whole life of a `Holder`.
#[tokio::test]
async fn a_held_cluster_answers_until_it_is_closed() {
    let asked = std::env::var_os(HOLD_VARIABLE);
    let temporary;
    let data_dir = match &asked {
        Some(path) if !path.is_empty() => Path::new(path),
        _ => {
            temporary = tempfile::tempdir().unwrap();
            temporary.path()
        }
    };
    let cluster = Cluster::open(data_dir).await.unwrap();
    let url = cluster.url().to_owned();
    let name = evaluate(&url, "current_database()").await.unwrap();
    assert_eq!(name, "counterfoil");
    if asked.is_some() {
        writeln!(std::io::stdout(), "{ANNOUNCEMENT}{url}").unwrap();
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    }
    cluster.close().await.unwrap();
    assert!(asked.is_some() || evaluate(&url, "1").await.is_err());
}

#[tokio::test]
async fn each_database_is_separate_and_is_dropped_even_while_in_use() {
    let (first, second) = (fresh_database().await, fresh_database().await);
    for database in [&first, &second] {
        let created = execute(database.url(), "CREATE TABLE mine ()").await;
        created.unwrap();
    }
    let _in_use = PgConnection::connect(first.url()).await.unwrap();
    let name = &first.name;
    let count = format!("SELECT count(*) FROM pg_database WHERE datname = '{name}'");
    assert_eq!(evaluate(second.url(), &count).await.unwrap(), "1");
    drop(first);
    assert_eq!(evaluate(second.url(), &count).await.unwrap(), "0");
}
