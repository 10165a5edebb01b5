//! A service with both built-in channels, each named after its kind, on a sandbox of its own.

use std::time::Duration;

use axum::body::Bytes;
use counterfoil::sandbox::{Channel, Kind, Options, Sandbox};
use serde_json::{Value, json};

use super::relay::Relay;
use crate::service::{Client, Node, Reply, Service, eventually, payment, text, with};

pub const KINDS: [Kind; 2] = [Kind::Huifu, Kind::Leshouying];
pub const LOOPBACK: &str = "--outbound-allow=127.0.0.0/8";
/// Short waits, but with time for a call on a loaded machine.
pub const BRISK: &[&str] = &[
    "--pending-after=5s",
    "--channel-timeout=4s",
    "--retry-every=1s",
    "--close-min-age=1s",
];
/// Nothing falls due by itself while a test runs, and no call times out.
pub const PATIENT: &[&str] = &[
    "--pending-after=1h",
    "--channel-timeout=1m",
    "--retry-every=1h",
];

pub struct Shop {
    pub service: Service,
    pub sandbox: Sandbox,
    flags: Vec<String>,
    relay: Relay,
}

impl std::ops::Deref for Shop {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}

impl Shop {
    /// It has no public URL, so no callback ever comes.
    pub async fn unheard(flags: &[&str]) -> Self {
        Self::open(flags, false).await
    }

    pub async fn called_back(flags: &[&str]) -> Self {
        Self::open(flags, true).await
    }

    async fn open(flags: &[&str], is_public: bool) -> Self {
        let (sandbox, relay) = (start_sandbox().await, Relay::start().await);
        let flags = [
            flags,
            &[LOOPBACK],
            is_public.then_some(relay.flag.as_str()).as_slice(),
        ]
        .concat();
        let service = Service::start_with(&flags).await;
        relay.aim(&service.node);
        let shop = Self {
            flags: flags.into_iter().map(str::to_owned).collect(),
            service,
            sandbox,
            relay,
        };
        for kind in KINDS {
            shop.connect(&shop.admin, &kind.to_string(), kind).await;
        }
        shop
    }

    pub async fn connect(&self, admin: &Client, name: &str, kind: Kind) -> Value {
        connect(admin, name, self.channel(kind)).await
    }

    pub fn channel(&self, kind: Kind) -> &Channel {
        self.sandbox.channel(kind)
    }

    /// Another node with the same settings and `more`, at this database URL.
    pub async fn node_at(&self, database_url: &str, more: &[&str]) -> (Node, Client) {
        let flags: Vec<&str> = self
            .flags
            .iter()
            .map(String::as_str)
            .chain(more.iter().copied())
            .collect();
        let node = Node::start(database_url, &flags).await;
        let client = self.admin.at(&node);
        (node, client)
    }

    /// With SIGKILL.
    pub async fn restart(&mut self) {
        self.service.node.kill().await;
        (self.service.node, self.service.admin) = self.node_at(self.database.url(), &[]).await;
        self.relay.aim(&self.node);
    }

    /// Likewise, with the debug log of every library.
    pub async fn restart_verbose(&mut self) {
        self.service.node.kill().await;
        let mut serve = crate::service::counterfoil(self.database.url());
        serve
            .arg("serve")
            .args(&self.flags)
            .env("RUST_LOG", "debug");
        self.service.node = Node::spawn(&mut serve).await;
        self.service.admin = self.admin.at(&self.node);
        self.relay.aim(&self.node);
    }

    /// The body of each callback so far.
    pub fn callbacks(&self) -> Vec<Bytes> {
        self.relay.bodies()
    }

    pub async fn await_callbacks(&self, kind: Kind) {
        let is_done = async || (self.channel(kind).activity().callbacks.waiting == 0).then_some(());
        eventually("every callback is delivered", is_done).await;
    }

    pub async fn order(&self, kind: Kind, no: &str, amount: &str) -> Value {
        self.post("/v1/payments", order(kind, no, amount))
            .await
            .is(201)
    }

    /// The payer pays a payment that the ledger showed.
    pub fn scan(&self, kind: Kind, payment: &Value) {
        self.channel(kind).pay(text(&payment["trace_no"])).unwrap();
    }

    /// A `SUCCEEDED` payment.
    pub async fn sale(&self, kind: Kind, no: &str, amount: &str) -> Value {
        self.scan(kind, &self.order(kind, no, amount).await);
        self.act(&format!("payments/{no}/refresh")).await.is(200);
        self.reaches(&format!("payments/{no}"), "SUCCEEDED").await
    }

    /// A command with no fields. Here and below, paths are under `/v1`.
    pub async fn act(&self, path: &str) -> Reply {
        self.post(&format!("/v1/{path}"), json!({})).await
    }

    pub async fn read(&self, path: &str) -> Value {
        self.get(&format!("/v1/{path}")).await.is(200)
    }

    pub async fn until(&self, path: &str, field: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let probe = async || Some(self.read(path).await).filter(|object| object[field] == value);
        eventually(&format!("{path} has the {field} {value}"), probe).await
    }

    pub async fn reaches(&self, path: &str, status: &str) -> Value {
        self.until(path, "status", status).await
    }

    /// The value of one series, or zero.
    pub async fn metric(&self, series: &str) -> f64 {
        let metrics = self.get("/metrics").await.is(200);
        let value = text(&metrics)
            .lines()
            .find_map(|line| line.strip_prefix(series));
        value.map_or(0.0, |value| value.trim().parse().unwrap())
    }

    /// Waits for an open issue.
    pub async fn issue(&self, kind: &str, business_no: &str) -> Value {
        let path = format!("/v1/issues?status=open&type={kind}&business_no={business_no}");
        eventually(&format!("{business_no} has {kind}"), async || {
            self.list(&path).await.pop()
        })
        .await
    }
}

/// Its Huifu closes an order of any age.
pub async fn start_sandbox() -> Sandbox {
    let options = Options {
        close_min_age: Duration::ZERO,
        ..Options::default()
    };
    Sandbox::start_with(([127, 0, 0, 1], 0).into(), options)
        .await
        .unwrap()
}

/// Configures a channel with one merchant.
pub async fn connect(admin: &Client, name: &str, channel: &Channel) -> Value {
    let path = format!("/v1/channels/{name}");
    let configured = admin.put(&path, channel.settings()).await.is(200);
    let merchant = format!("{path}/merchants/{}", channel.merchant_ids()[0]);
    admin.put(&merchant, json!({})).await.is(200);
    configured
}

pub fn order(kind: Kind, no: &str, amount: &str) -> Value {
    with(
        payment(no, amount),
        json!({"channel": kind.to_string(), "method": "wechat_qr"}),
    )
}

pub async fn wait_until(what: &str, holds: impl Fn() -> bool) {
    eventually(what, async || holds().then_some(())).await;
}
