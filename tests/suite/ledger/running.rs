//! A node as its operator meets it: starting, watching and stopping it.

use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::process::Command;

use super::steps::*;
use crate::service::*;

#[tokio::test]
async fn a_stopping_node_finishes_what_it_began_and_ends_long_polls() {
    let mut service = Service::start().await;
    let hold = Hold::write(&service).await;
    let stopping = async {
        until_blocked(&service, 1).await;
        service.node.signal(Signal::SIGTERM);
        eventually("it takes no new connection", async || {
            let address = service.url.trim_start_matches("http://");
            tokio::net::TcpStream::connect(address).await.err()
        })
        .await;
        hold.release().await;
    };
    let (polled, created, ()) = tokio::join!(
        service.get("/v1/events?after=1000&wait=60"),
        service.create_payment("P1", "1.00"),
        stopping
    );
    polled.is(200);
    created.is(201);
    assert!(service.node.stop().await.success());
    assert!(!service.node.log().contains("did not finish"));
    assert_eq!(count_events(&service, "payment.created").await, 1);
}

#[tokio::test]
async fn json_logs_carry_each_requests_id_and_nothing_that_it_sent() {
    let service = Service::start().await;
    let mut command = counterfoil(service.database.url());
    command.args(["serve", "--log-format=json"]);
    let node = Node::spawn(command.env("RUST_LOG", "counterfoil=debug")).await;
    let client = service.at(&node);
    let create = async |id: &str, body: Value| {
        let request = client.request(Method::POST, "/v1/payments");
        send(request.header("x-request-id", id).json(&body))
            .await
            .unwrap()
    };
    let created = create("mine-1", payment("private", "1.00")).await;
    assert_eq!(created.headers["x-request-id"], "mine-1");
    let refused = create("not \"an\" id", json!({"settlement": "private"})).await;
    let made = refused.headers["x-request-id"].to_str().unwrap();
    assert!(!made.contains(' '));

    let log = eventually("both are logged", async || {
        Some(node.log()).filter(|log| log.contains(made))
    })
    .await;
    let lines: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
    for (id, status) in [("mine-1", 201), (made, 422)] {
        let line = lines.iter().find(|line| line["request_id"] == id).unwrap();
        assert_has(line, json!({"route": "/v1/payments", "status": status}));
    }
    assert!(
        !log.contains("private") && !log.contains(&client.key),
        "{log}"
    );
}

#[tokio::test]
async fn health_and_metrics_need_no_key_and_name_no_tenants_data() {
    let service = Service::start().await;
    service.pay("private", "10.00").await;
    service.get("/private").await.is(404);
    let anyone = service.with_key("");
    anyone.get("/healthz").await.is(200);
    anyone.get("/readyz").await.is(200);
    let metrics = anyone.get("/metrics").await.is(200);
    let metrics = text(&metrics);
    for line in [
        r#"counterfoil_http_request_seconds_count{method="POST",route="/v1/payments",status="201"} 1"#,
        "counterfoil_events_total ",
        "counterfoil_batch_seconds_bucket",
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
    let tenant_id = service.sql("SELECT tenant_id FROM tenant").await;
    for private in ["private", TENANT, &tenant_id] {
        assert!(!metrics.contains(private), "{metrics}");
    }
}

#[tokio::test]
async fn a_first_serve_makes_its_database_and_keys_and_other_commands_share_them() {
    let directory = tempfile::tempdir().unwrap();
    let command = |arguments: &[&str]| {
        let mut command = Command::new(BINARY);
        command.args(arguments).kill_on_drop(true);
        command
            .env_remove("DATABASE_URL")
            .env_remove("COUNTERFOIL_SECRET_KEY");
        command.env("COUNTERFOIL_DATA_DIR", directory.path());
        command
    };
    let keys = || {
        ["admin.key", "secret.key"].map(|name| {
            let path = directory.path().join(name);
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
            std::fs::read_to_string(path).unwrap().trim().to_owned()
        })
    };
    let mut node = Node::spawn(&mut command(&["serve"])).await;
    let first = keys();
    let admin = Client::new(&node.url, &first[0]);
    let channel = json!({"kind": "external"});
    admin.put("/v1/channels/outside", channel).await.is(200);
    admin.pay("P1", "10.00").await;
    let story = run(&mut command(&["timeline", "P1"])).await.exits(0);
    assert!(story.stdout.contains("10.00"), "{story:?}");
    run(&mut command(&["rebuild"])).await.exits(0);
    let issued = run(&mut command(&[
        "key",
        "create",
        "--role=merchant",
        "--name=shop",
    ]))
    .await;
    let shop = admin.with_key(text(&issued.json()["api_key"]));
    shop.pay("P2", "10.00").await;
    assert!(first.iter().all(|key| !node.log().contains(key)));

    node.kill().await;
    let mut node = Node::spawn(&mut command(&["serve"])).await;
    assert_eq!(keys(), first);
    assert_eq!(admin.at(&node).list("/v1/payments").await.len(), 2);
    assert!(node.stop().await.success());
}

#[tokio::test]
async fn a_node_that_cannot_run_says_why_and_exits_with_two() {
    let service = Service::start().await;
    let taken = format!("--listen={}", service.url.trim_start_matches("http://"));
    for (flag, cause) in [
        (taken.as_str(), "cannot listen"),
        ("--channel-timeout=5m", "must be below --pending-after"),
        ("--retry-every=10ms", "--retry-every must be from 1s"),
    ] {
        let ran = service.cli(&["serve", flag]).await.exits(2);
        assert!(ran.stderr.contains(cause), "{ran:?}");
    }
}
