//! The real binary on a real database, and a client for its API.

mod client;
mod process;

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sqlx::{Connection, Executor, PgConnection};
use tokio::process::Command;

pub use self::client::{Client, Reply, send};
pub use self::process::{Node, Ran, counterfoil, run};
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
