//! More than a node can take, and clients that take too long.

use std::cell::Cell;
use std::time::Duration;

use counterfoil::ledger::shares::MAX_REQUESTS;
use futures::future::join_all;
use futures::{StreamExt, stream};
use reqwest::Method;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::steps::*;
use crate::console::Visitor;
use crate::service::*;

const MAX_MEMORY_KIB: u64 = 400 << 10;

async fn begin(client: &Client, bytes: &str) -> TcpStream {
    let address = client.url.trim_start_matches("http://");
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(bytes.as_bytes()).await.unwrap();
    stream
}

/// All that the node says before it hangs up.
async fn rest(mut stream: TcpStream) -> String {
    let mut said = Vec::new();
    let reading = timeout(Duration::from_secs(90), stream.read_to_end(&mut said));
    // A reset is a hang-up too.
    drop(reading.await.expect("the node kept the connection"));
    String::from_utf8_lossy(&said).into_owned()
}

fn peak_memory_kib(node: &Node) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.pid())).unwrap();
    let (_, peak) = status.split_once("VmHWM:").unwrap();
    peak.split_whitespace().next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn clients_that_stall_in_a_header_a_body_or_a_reply_are_dropped() {
    const COPIES: usize = 100;
    let service = Service::start().await;
    let post = format!(
        "POST /v1/payments HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {}\r\n",
        service.key
    );
    let large = "GET /docs/swagger-ui-bundle.js HTTP/1.1\r\nhost: a\r\n\r\n";
    let deaf = begin(&service, &large.repeat(COPIES)).await;
    let mut dripping = begin(&service, &post).await;
    let (silent, header, body, oversize, _) = tokio::join!(
        rest(begin(&service, "").await),
        rest(begin(&service, &post).await),
        rest(begin(&service, &format!("{post}content-length: 9\r\n\r\n{{")).await),
        rest(begin(&service, &format!("{post}a: {}", "a".repeat(1 << 20))).await),
        eventually("a dripping header is cut off", async || dripping
            .write_all(b"a")
            .await
            .err()),
    );
    assert_eq!((silent.as_str(), header.as_str()), ("", ""));
    assert!(body.contains("did not arrive"), "{body}");
    assert!(oversize.starts_with("HTTP/1.1 431"), "{oversize}");
    let mut deaf = deaf;
    eventually("a client that does not read is cut off", async || {
        deaf.write_all(b"a").await.err()
    })
    .await;
    service.pay("P1", "1.00").await;
}

#[tokio::test]
async fn connections_past_the_bound_are_refused_and_leave_files_for_the_database() {
    const FILES: usize = 256;
    let service = Service::start().await;
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        &format!("ulimit -n {FILES}; exec \"$0\" serve"),
        BINARY,
    ]);
    limited
        .env("DATABASE_URL", service.database.url())
        .env("COUNTERFOIL_SECRET_KEY", SECRET_KEY);
    let node = Node::spawn(limited.kill_on_drop(true)).await;
    let client = service.at(&node);
    client.get("/healthz").await.is(200);
    let idle: Vec<TcpStream> = stream::iter(0..FILES)
        .then(|_| begin(&client, ""))
        .collect()
        .await;
    let newcomer = Client::new(&node.url, &client.key);
    newcomer.get("/healthz").await.refused(503, "overloaded");
    client.pay("P1", "1.00").await;
    drop(idle);
    insist(&newcomer, "/v1/payments", payment("P2", "1.00"))
        .await
        .is(201);
}

#[tokio::test]
async fn at_ten_times_its_share_a_tenant_is_refused_in_bounded_memory_and_another_is_served() {
    rlimit::increase_nofile_limit(4 * MAX_REQUESTS as u64).unwrap();
    let service = Service::start().await;
    let other = service.tenant("other").await;
    let (refused, created, done) = (Cell::new(0), Cell::new(0), Cell::new(false));
    // Its commands cannot finish, so they pile up however fast this machine is.
    let hold = Hold::head(&service).await;
    let flooding = async {
        let flood = async |n: usize| {
            let request = match n % 8 {
                0 => service.request(Method::GET, "/v1/events?limit=500"),
                1 => service.request(Method::GET, "/v1/payments?limit=500"),
                _ => service.request(Method::POST, "/v1/payments").json(&with(
                    payment(&format!("P{n}"), "1.00"),
                    json!({"description": "a".repeat(500)}),
                )),
            };
            let reply = send(request).await.unwrap();
            match reply.status {
                200 | 503 => {}
                201 => created.set(created.get() + 1),
                _ => {
                    assert_eq!(reply.headers["retry-after"], "1");
                    reply.refused(429, "overloaded");
                    refused.set(refused.get() + 1);
                }
            }
        };
        stream::iter(0..10 * MAX_REQUESTS)
            .for_each_concurrent(MAX_REQUESTS * 3 / 2, flood)
            .await;
        done.set(true);
    };
    let neighbour = async {
        let mut served = 0;
        while !done.get() {
            served += 1;
            let no = format!("P{served}");
            other.pay(&no, "1.00").await;
            other.payment(&no).await;
            sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::join!(flooding, neighbour);
    hold.release().await;
    assert!(refused.get() > 0 && created.get() == 0);
    let peak = peak_memory_kib(&service.node);
    assert!(peak < MAX_MEMORY_KIB, "{peak} KiB");
    let mine = "SELECT count(*) FROM payment_transaction JOIN tenant USING (tenant_id) WHERE name = 'acme'";
    assert_eq!(service.sql(mine).await, "0");
    service.pay("after", "1.00").await;
}

#[tokio::test]
async fn one_tenants_slow_reads_and_long_polls_leave_connections_for_another() {
    let service = Service::start().await;
    let other = service.tenant("other").await;
    let user = Visitor::new(&service, "ann", "operator").await;
    // A poll waits its turn behind the slow reads, so it too may be refused.
    let polls =
        (0..30).map(
            async |_| {
                while service.get("/v1/events?after=1000&wait=60").await.status == 429 {}
            },
        );
    let hold = Hold::after(&service, "LOCK order_refund").await;
    let reads = join_all((0..30).map(|_| service.get("/v1/refunds")));
    let pages = join_all((0..30).map(|_| user.get("/admin/refunds")));
    let neighbour = async {
        until_blocked(&service, 6).await;
        other.pay("P1", "1.00").await;
        other.list("/v1/payments").await;
        eventually("the surplus is refused", async || {
            service.node.log().contains("status=429").then_some(())
        })
        .await;
        hold.release().await;
    };
    let beside_polls = async {
        tokio::join!(reads, pages, neighbour);
        service.list("/v1/payments").await;
    };
    tokio::select! {
        _ = join_all(polls) => panic!("the long polls ended"),
        () = beside_polls => {}
    }
}
