//! The database, the link to it or another node fails.

use std::time::{Duration, Instant};

use futures::future::join_all;
use nix::sys::signal::Signal;
use sqlx::Executor;

use super::steps::*;
use crate::cluster::execute;
use crate::proxy::Proxy;
use crate::service::*;

/// Twice the node's own deadline: enough to tell a refusal from a hang.
const REFUSED_WITHIN: Duration = Duration::from_secs(12);
const TAKEN_OVER_WITHIN: Duration = Duration::from_secs(15);

/// The service's only node now reaches the database through the proxy.
async fn behind_proxy() -> (Service, Proxy) {
    let mut service = Service::start().await;
    let proxy = Proxy::start(service.database.url()).await;
    service.node = Node::start(proxy.url(), &[]).await;
    service.admin = service.at(&service.node);
    service.pay("before", "10.00").await;
    (service, proxy)
}

/// Twice: the node trusts the key for a moment, and then cannot check even that.
async fn assert_refuses_quickly(client: &Client) {
    for _ in 0..2 {
        let began = Instant::now();
        let writes = (0..20).map(async |n| client.create_payment(&format!("P{n}"), "1.00").await);
        let reads = ["/v1/payments", "/v1/payments/before", "/readyz"].map(|path| client.get(path));
        let (writes, reads) = tokio::join!(join_all(writes), join_all(reads));
        assert!(began.elapsed() < REFUSED_WITHIN);
        for reply in writes.into_iter().chain(reads) {
            assert_eq!(reply.headers["retry-after"], "1");
            reply.refused(503, "unavailable");
        }
        client.get("/healthz").await.is(200);
    }
}

async fn assert_recovers(service: &Service) {
    assert!(
        insist(service, "/v1/payments", payment("P0", "1.00"))
            .await
            .status
            < 300
    );
    eventually("the node is ready", async || {
        (service.get("/readyz").await.status == 200).then_some(())
    })
    .await;
    assert_eq!(service.payment("before").await["status"], "SUCCEEDED");
    assert_chain_holds(service).await;
}

#[tokio::test]
async fn with_the_database_down_callers_get_a_quick_503_until_it_is_back() {
    let service = Service::start().await;
    service.pay("before", "10.00").await;
    let name = service.sql("current_database()").await;
    let mut server: url::Url = service.database.url().parse().unwrap();
    server.set_path("postgres");
    let allow = |allowed| format!("ALTER DATABASE {name} ALLOW_CONNECTIONS {allowed}");
    let end = format!(
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '{name}'"
    );
    for statement in [allow(false), end] {
        execute(server.as_str(), &statement).await.unwrap();
    }
    assert_refuses_quickly(&service).await;
    execute(server.as_str(), &allow(true)).await.unwrap();
    assert_recovers(&service).await;
}

#[tokio::test]
async fn with_the_link_cut_callers_get_a_quick_503_until_it_is_back() {
    let (service, proxy) = behind_proxy().await;
    proxy.cut();
    assert_refuses_quickly(&service).await;
    proxy.restore();
    assert_recovers(&service).await;
}

#[tokio::test]
async fn with_the_link_frozen_callers_get_a_quick_503_until_it_is_back() {
    let (service, proxy) = behind_proxy().await;
    proxy.freeze();
    assert_refuses_quickly(&service).await;
    proxy.restore();
    assert_recovers(&service).await;
}

#[tokio::test]
async fn a_lost_commit_reply_is_a_503_and_its_repeat_is_no_leave_to_send() {
    let (service, proxy) = behind_proxy().await;
    proxy.lose_next_commit_reply();
    let unknown = service.create_refund("R1", "before", "6.00").await;
    unknown.refused(503, "unavailable");
    assert_eq!(proxy.lost_commit_replies(), 1);
    let another = service.create_refund("R2", "before", "6.00").await;
    another.refused(409, "refund_exceeds_budget");
    let repeat = service.create_refund("R1", "before", "6.00").await;
    assert_eq!(repeat.is(200)["send_attempts"], 1);
    assert_recovers(&service).await;
}

#[tokio::test]
async fn a_node_that_meets_a_newer_format_reads_and_does_not_write() {
    let mut service = Service::start().await;
    service.pay("before", "10.00").await;
    let before = service.event_count().await;
    service
        .execute(
            "UPDATE tenant_head SET format = format + 1;
             INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
             VALUES (99999999, 'from a newer release', true, '', 0)",
        )
        .await;
    let refused = service.create_payment("P1", "1.00").await;
    refused.refused(503, "unavailable");
    service.restart(&[]).await;
    service.payment("before").await;
    let rebuild = service.cli(&["rebuild"]).await.exits(2);
    assert!(rebuild.stderr.contains("upgrade this node"), "{rebuild:?}");
    assert_eq!(service.event_count().await, before);
}

#[tokio::test]
async fn beside_a_node_frozen_with_the_head_another_writes_within_fifteen_seconds() {
    let service = Service::start().await;
    service.pay("before", "10.00").await;
    let (_node, other) = service.join(&[]).await;
    let hold = Hold::write(&service).await;
    let meanwhile = async {
        until_blocked(&service, 1).await;
        service.node.signal(Signal::SIGSTOP);
        let began = Instant::now();
        hold.release().await;
        let lock = service.head_lock().await + " NOWAIT";
        let taken = execute(service.database.url(), &lock);
        assert!(taken.await.is_err(), "the frozen node holds no head");
        insist(&other, "/v1/payments", payment("P2", "1.00"))
            .await
            .is(201);
        assert!(began.elapsed() < TAKEN_OVER_WITHIN);
        service.node.signal(Signal::SIGCONT);
    };
    let (thawed, ()) = tokio::join!(service.create_payment("P1", "1.00"), meanwhile);
    thawed.refused(503, "unavailable");
    other.get("/v1/payments/P1").await.is(404);
    assert_recovers(&service).await;
}

/// A node that froze in the middle of a message is one that no server timeout ends.
#[tokio::test]
async fn a_stuck_writer_of_our_own_is_ended_and_a_strangers_transaction_is_not() {
    let service = Service::start().await;
    let mut stranger = Hold::after(&service, "SELECT count(*) FROM events").await;
    let stuck = format!(
        "SET application_name = 'counterfoil writer'; {}",
        service.head_lock().await
    );
    let mut writer = Hold::after(&service, &stuck).await;
    let began = Instant::now();
    insist(&service, "/v1/payments", payment("P1", "1.00"))
        .await
        .is(201);
    assert!(began.elapsed() < TAKEN_OVER_WITHIN);
    assert!(writer.0.execute("SELECT").await.is_err());
    stranger.0.execute("SELECT").await.unwrap();
}
