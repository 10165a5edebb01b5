//! The real binary on a real database, and a client for its API.

use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::Method;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use sqlx::{Connection, Executor, PgConnection};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::cluster::{Database, evaluate, execute, fresh_database};

pub const BINARY: &str = env!("CARGO_BIN_EXE_counterfoil");
pub const SECRET_KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
pub const TENANT: &str = "acme";
/// An `external` channel that every [`Service`] has.
pub const CHANNEL: &str = "outside";
/// The shortest waits that the settings allow.
pub const HURRIED: &[&str] = &[
    "--pending-after=2s",
    "--retry-every=1s",
    "--close-min-age=1s",
    "--channel-timeout=1s",
];
const PATIENCE: Duration = Duration::from_secs(90);

/// One node with one tenant. It dereferences to the admin's client.
pub struct Service {
    pub node: Node,
    pub admin: Client,
    pub database: Database,
}

impl std::ops::Deref for Service {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.admin
    }
}

impl Service {
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// `flags` are passed to `serve`.
    pub async fn start_with(flags: &[&str]) -> Self {
        let database = fresh_database().await;
        let node = Node::start(database.url(), flags).await;
        let admin = add_tenant(database.url(), &node, TENANT).await;
        Self {
            node,
            admin,
            database,
        }
    }

    /// Its node dies if it takes more than 384 MiB.
    pub async fn start_capped() -> Self {
        let mut service = Self::start().await;
        service.node.kill().await;
        let mut capped = Command::new("sh");
        capped.args(["-c", "ulimit -d 393216 && exec \"$0\" serve", BINARY]);
        capped.envs([
            ("DATABASE_URL", service.database.url()),
            ("COUNTERFOIL_SECRET_KEY", SECRET_KEY),
            // Each thread's stack counts, however many cores there are.
            ("TOKIO_WORKER_THREADS", "2"),
        ]);
        service.node = Node::spawn(capped.kill_on_drop(true)).await;
        service.admin = service.admin.at(&service.node);
        service
    }

    /// Another tenant, with the same channel, and its admin's client.
    pub async fn tenant(&self, name: &str) -> Client {
        add_tenant(self.database.url(), &self.node, name).await
    }

    /// Another node on the same database, and the admin's client for it.
    pub async fn join(&self, flags: &[&str]) -> (Node, Client) {
        let node = Node::start(self.database.url(), flags).await;
        let client = self.admin.at(&node);
        (node, client)
    }

    /// Kills the node with SIGKILL and starts another, on a new port unless `flags` name one.
    pub async fn restart(&mut self, flags: &[&str]) {
        self.node.kill().await;
        (self.node, self.admin) = self.join(flags).await;
    }

    /// A client with a new key of this role.
    pub async fn role(&self, role: &str) -> Client {
        let issued = self
            .post("/v1/keys", json!({"name": role, "role": role}))
            .await
            .is(201);
        self.with_key(text(&issued["api_key"]))
    }

    /// A client with a key that belongs to a new user.
    pub async fn user(&self, name: &str, role: &str) -> Client {
        self.cli(&["user", "create", "--tenant", TENANT, name, "--role", role])
            .await
            .json();
        let issued = self
            .cli(&[
                "key", "create", "--tenant", TENANT, "--name", name, "--role", role, "--user", name,
            ])
            .await;
        self.with_key(text(&issued.json()["api_key"]))
    }

    pub async fn cli(&self, arguments: &[&str]) -> Ran {
        run(counterfoil(self.database.url()).args(arguments)).await
    }

    /// The value of one SQL expression, as text.
    pub async fn sql(&self, expression: &str) -> String {
        evaluate(self.database.url(), expression).await.unwrap()
    }

    pub async fn execute(&self, statements: &str) {
        execute(self.database.url(), statements).await.unwrap();
    }

    /// Runs statements with the append-only trigger off, and makes nodes forget the streams that they hold.
    pub async fn tamper(&self, statements: &str) {
        self.execute_each(&[
            "SET citus.propagate_set_commands = 'local'; BEGIN",
            "SET LOCAL session_replication_role = replica",
            statements,
            "UPDATE tenant_head SET stamp = stamp # 1; COMMIT",
        ])
        .await;
    }

    /// Runs `body` on `occasion`, as the function `planted`.
    pub async fn add_trigger(&self, occasion: &str, body: &str) {
        self.execute_each(&[
            "SET citus.enable_unsafe_triggers = on",
            &format!("CREATE FUNCTION planted() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; END $$"),
            &format!("CREATE TRIGGER planted {occasion} EXECUTE FUNCTION planted()"),
        ])
        .await;
    }

    /// Each in a message of its own, since Citus passes some on to its workers whole.
    async fn execute_each(&self, statements: &[&str]) {
        let mut connection = PgConnection::connect(self.database.url()).await.unwrap();
        for statement in statements {
            connection.execute(*statement).await.unwrap();
        }
    }

    /// A statement that locks the first tenant's head. Citus locks rows only if it is told their tenant.
    pub async fn head_lock(&self) -> String {
        let id = format!("SELECT tenant_id FROM tenant WHERE name = '{TENANT}'");
        let id = self.sql(&id).await;
        format!("SELECT FROM tenant_head WHERE tenant_id = '{id}' FOR UPDATE")
    }

    pub async fn event_count(&self) -> u64 {
        self.sql("SELECT count(*) FROM events")
            .await
            .parse()
            .unwrap()
    }
}

pub async fn add_tenant(database_url: &str, node: &Node, name: &str) -> Client {
    let tenant = run(counterfoil(database_url).args(["tenant", "create", name]))
        .await
        .json();
    let admin = Client::new(&node.url, text(&tenant["api_key"]));
    admin
        .put(
            &format!("/v1/channels/{CHANNEL}"),
            json!({"kind": "external"}),
        )
        .await
        .is(200);
    admin
}

/// The binary, with this database and the tests' secret key.
pub fn counterfoil(database_url: &str) -> Command {
    let mut command = Command::new(BINARY);
    command
        .env("DATABASE_URL", database_url)
        .env("COUNTERFOIL_SECRET_KEY", SECRET_KEY);
    command.env_remove("RUST_LOG").kill_on_drop(true);
    command
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub async fn run(command: &mut Command) -> Ran {
    let output = tokio::time::timeout(PATIENCE, command.output())
        .await
        .expect("the command hung")
        .unwrap();
    let lossy = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran {
        code: output.status.code(),
        stdout: lossy(&output.stdout),
        stderr: lossy(&output.stderr),
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    /// What a command that succeeded printed.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.exits(0).stdout).unwrap()
    }
}

/// A `serve` process. Dropping it kills it.
pub struct Node {
    pub url: String,
    process: Child,
    log: Arc<Mutex<String>>,
}

impl Node {
    pub async fn start(database_url: &str, flags: &[&str]) -> Self {
        Self::spawn(counterfoil(database_url).arg("serve").args(flags)).await
    }

    /// `command` runs `serve`, or something like it.
    pub async fn spawn(command: &mut Command) -> Self {
        let mut process = command
            .env("COUNTERFOIL_LISTEN", "127.0.0.1:0")
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();
        let log = Arc::new(Mutex::new(String::new()));
        let written = log.clone();
        let reading = tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                written.lock().unwrap().extend([&line, "\n"]);
            }
        });
        let url = eventually("the node listens", async || {
            let (ended, log) = (reading.is_finished(), log.lock().unwrap());
            let address = log
                .split_once("listening on ")
                .and_then(|(_, rest)| rest.split(['\n', '"']).next());
            assert!(address.is_some() || !ended, "the node ended:\n{log}");
            address.map(str::to_owned)
        });
        Self {
            url: url.await,
            process,
            log,
        }
    }

    /// All that it has written to stderr.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().unwrap() as i32)
    }

    pub async fn kill(&mut self) {
        self.process.kill().await.unwrap();
    }

    /// Asks it to stop, and waits.
    pub async fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        tokio::time::timeout(PATIENCE, self.process.wait())
            .await
            .expect("the node did not stop")
            .unwrap()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "the log of {} ends:\n{}",
                self.url,
                lines[lines.len().saturating_sub(30)..].join("\n")
            );
        }
    }
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub key: String,
    pub http: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// A JSON string, if the reply was not JSON.
    pub body: Value,
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:#}", self.body);
        self.body
    }

    /// A problem document with this status and code.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> Value {
        assert_eq!(
            (self.status, self.body["code"].as_str()),
            (status, Some(code)),
            "{:#}",
            self.body
        );
        assert_eq!(self.headers["content-type"], "application/problem+json");
        self.body
    }
}

impl Client {
    pub fn new(url: &str, key: &str) -> Self {
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(PATIENCE)
            .build()
            .unwrap();
        Self {
            url: url.to_owned(),
            key: key.to_owned(),
            http,
        }
    }

    pub fn at(&self, node: &Node) -> Self {
        Self {
            url: node.url.clone(),
            ..self.clone()
        }
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self {
            key: key.to_owned(),
            ..self.clone()
        }
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(&self.key)
    }

    pub async fn get(&self, path: &str) -> Reply {
        send(self.request(Method::GET, path)).await.unwrap()
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        send(self.request(Method::POST, path).json(&body))
            .await
            .unwrap()
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        send(self.request(Method::PUT, path).json(&body))
            .await
            .unwrap()
    }

    /// The `data` of a list.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).await.is(200)["data"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub async fn payment(&self, no: &str) -> Value {
        self.get(&format!("/v1/payments/{no}")).await.is(200)
    }

    pub async fn create_payment(&self, no: &str, amount: &str) -> Reply {
        self.post("/v1/payments", payment(no, amount)).await
    }

    /// Reports a payment paid, under the serial `serial-{no}`.
    pub async fn report_paid(&self, no: &str, amount: &str) -> Reply {
        self.post(&format!("/v1/payments/{no}/callback"), success(no, amount))
            .await
    }

    /// A `SUCCEEDED` payment in CNY on the external channel.
    pub async fn pay(&self, no: &str, amount: &str) -> Value {
        self.create_payment(no, amount).await.is(201);
        self.report_paid(no, amount).await.is(200)
    }

    pub async fn create_refund(&self, no: &str, payment_no: &str, amount: &str) -> Reply {
        self.post(
            "/v1/refunds",
            json!({"refund_no": no, "payment_no": payment_no, "amount": amount}),
        )
        .await
    }

    /// The type of each open issue, oldest first.
    pub async fn open_issues(&self) -> Vec<String> {
        let issues = self.list("/v1/issues?status=open&limit=500").await;
        issues
            .iter()
            .rev()
            .map(|issue| text(&issue["type"]).to_owned())
            .collect()
    }
}

pub async fn send(request: reqwest::RequestBuilder) -> reqwest::Result<Reply> {
    let response = request.send().await?;
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let body = response.text().await?;
    Ok(Reply {
        status,
        headers,
        body: serde_json::from_str(&body).unwrap_or(Value::String(body)),
    })
}

pub fn payment(no: &str, amount: &str) -> Value {
    json!({"payment_no": no, "channel": CHANNEL, "amount": amount, "currency": "CNY", "description": "Tea"})
}

pub fn success(no: &str, amount: &str) -> Value {
    json!({"outcome": "succeeded", "amount": amount, "currency": "CNY", "channel_serial": format!("serial-{no}")})
}

/// `base` with the fields of `changes` set.
pub fn with(mut base: Value, changes: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    base
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("not a string: {value}"))
}

/// Asserts that `actual` has each field of `expected`.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[field], value, "{field} of {actual:#}");
    }
}

/// Polls until `probe` gives something.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "waited in vain until {what}");
        tokio::time::sleep(Duration::from_millis(25).max(began.elapsed() / 20)).await;
    }
}
