//! A merchant that sells and refunds through any node, repeats what is not answered, and remembers what was.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use counterfoil::sandbox::{Kind, Sandbox};
use futures::{StreamExt, future, stream};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::fleet::NODES;
use crate::channels::shop::{KINDS, order, wait_until};
use crate::service::{Client, Node, Reply, eventually, send, text};

/// How long the sandbox takes to answer a refund.
pub const CALL_TIME: Duration = Duration::from_millis(200);
const BETWEEN_SHOPPERS: Duration = Duration::from_millis(400);
const MAX_SHOPPERS: usize = 12;
/// After this the merchant tries another node, while the first may still be at work.
const GIVE_UP_AFTER: Duration = Duration::from_secs(7);
const BETWEEN_READS: Duration = Duration::from_millis(400);

/// What the nodes told the merchant.
#[derive(Default)]
pub struct Heard {
    /// The payment or refund in each 2xx reply to a command.
    pub acknowledged: Vec<Value>,
    /// The hash of each event in the feed, from position 1.
    pub hashes: Vec<String>,
}

#[derive(Default)]
pub struct Door {
    /// `None` while the node is dead, since its port may then be anyone's.
    pub url: RefCell<Option<String>>,
    pub refunds_open: Cell<usize>,
    pub unanswered: Cell<usize>,
    pub unavailable: Cell<usize>,
    pub acknowledged: Cell<usize>,
}

pub struct Load<'a> {
    /// One for each node.
    pub doors: [Door; NODES],
    admin: Client,
    sandbox: &'a Sandbox,
    dice: RefCell<StdRng>,
    heard: RefCell<Heard>,
    is_stopping: Cell<bool>,
}

impl<'a> Load<'a> {
    pub fn new(admin: Client, sandbox: &'a Sandbox, nodes: &[Node], seed: u64) -> Self {
        Self {
            doors: std::array::from_fn(|index| Door {
                url: Some(nodes[index].url.clone()).into(),
                ..Door::default()
            }),
            admin,
            sandbox,
            dice: StdRng::seed_from_u64(seed).into(),
            heard: RefCell::default(),
            is_stopping: false.into(),
        }
    }

    pub fn into_heard(self) -> Heard {
        self.heard.into_inner()
    }

    /// Until it is stopped, and the last shopper has left.
    pub async fn run(&self) {
        let shopping = stream::iter(0..)
            .then(async |number| {
                sleep(BETWEEN_SHOPPERS).await;
                number
            })
            .take_while(|_| future::ready(!self.is_stopping.get()))
            .for_each_concurrent(MAX_SHOPPERS, |number| self.shop(number));
        tokio::join!(shopping, self.follow_feed());
    }

    pub fn stop(&self) {
        self.is_stopping.set(true);
    }

    /// Waits until each node has acknowledged one more command.
    pub async fn flows(&self) {
        let before = self.doors.each_ref().map(|door| door.acknowledged.get());
        wait_until("every node takes a command", || {
            let mut doors = self.doors.iter().zip(before);
            doors.all(|(door, before)| door.acknowledged.get() > before)
        })
        .await;
    }

    /// Records a payment through this node and no other, and gives its number.
    pub async fn write_through(&self, node: usize) -> String {
        let no = format!("probe-{}", self.dice.borrow_mut().random::<u64>());
        let asked = order(Kind::Huifu, &no, "1.00");
        let attempt = async || self.attempt(node, "payments", Some(&asked)).await;
        self.acknowledge(eventually("the node writes", attempt).await);
        no
    }

    pub async fn close(&self, no: &str) {
        let path = format!("payments/{no}/close");
        self.acknowledge(self.insist(&path, Some(&json!({}))).await);
    }

    async fn shop(&self, number: usize) {
        let (yuan, pays, refunds) = {
            let mut dice = self.dice.borrow_mut();
            (
                dice.random_range(10..100),
                dice.random_bool(0.85),
                dice.random_range(0..=2),
            )
        };
        let (kind, no) = (KINDS[number % KINDS.len()], format!("P{number}"));
        let asked = order(kind, &no, &format!("{yuan}.37"));
        let payment = self.acknowledge(self.insist("payments", Some(&asked)).await);
        if !pays || payment["checkout"].is_null() {
            return self.close(&no).await;
        }
        let channel = self.sandbox.channel(kind);
        channel.pay(text(&payment["trace_no"])).unwrap();
        eventually(&format!("{no} succeeds"), async || {
            sleep(BETWEEN_READS).await;
            let payment = self.insist(&format!("payments/{no}"), None).await.is(200);
            (payment["status"] == "SUCCEEDED").then_some(())
        })
        .await;
        for nth in 0..refunds {
            // Small, so that the channel's own budget would not stop a second payout.
            let asked = json!({"refund_no": format!("R{number}-{nth}"), "payment_no": no, "amount": "2.01"});
            let reply = self.insist("refunds", Some(&asked)).await;
            if reply.body["code"] != "refund_in_flight" {
                self.acknowledge(reply);
            }
        }
    }

    async fn follow_feed(&self) {
        while !self.is_stopping.get() {
            let path = format!(
                "events?limit=500&after={}",
                self.heard.borrow().hashes.len()
            );
            let page = self.insist(&path, None).await.is(200);
            let events = page["data"].as_array().unwrap().iter();
            let hashes = events.map(|event| text(&event["hash"]).to_owned());
            self.heard.borrow_mut().hashes.extend(hashes);
            sleep(BETWEEN_READS).await;
        }
    }

    fn acknowledge(&self, reply: Reply) -> Value {
        assert!([200, 201].contains(&reply.status), "{reply:#?}");
        self.heard
            .borrow_mut()
            .acknowledged
            .push(reply.body.clone());
        reply.body
    }

    async fn insist(&self, path: &str, body: Option<&Value>) -> Reply {
        eventually(&format!("{path} is answered"), async || {
            let node = self.dice.borrow_mut().random_range(0..NODES);
            self.attempt(node, path, body).await
        })
        .await
    }

    /// `None` where the manual says to repeat the request.
    async fn attempt(&self, node: usize, path: &str, body: Option<&Value>) -> Option<Reply> {
        let door = &self.doors[node];
        let client = Client {
            url: door.url.borrow().clone()?,
            ..self.admin.clone()
        };
        let (is_refund, path) = (usize::from(path == "refunds"), format!("/v1/{path}"));
        let request = match body {
            Some(body) => client.request(Method::POST, &path).json(body),
            None => client.request(Method::GET, &path),
        };
        door.refunds_open.update(|open| open + is_refund);
        let reply = send(request.timeout(GIVE_UP_AFTER)).await.ok();
        door.refunds_open.update(|open| open - is_refund);
        match reply.as_ref().map(|reply| reply.status) {
            None => door.unanswered.update(|count| count + 1),
            Some(503) => door.unavailable.update(|count| count + 1),
            Some(200 | 201) if body.is_some() => door.acknowledged.update(|count| count + 1),
            Some(_) => {}
        }
        reply.filter(|reply| ![429, 503].contains(&reply.status))
    }
}
