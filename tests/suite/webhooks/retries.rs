//! Endpoints that fail, hang or go away, and nodes that die.

use std::collections::BTreeSet;

use chrono::{DateTime, TimeDelta};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::receiver::{Answer, Receiver};
use super::{ALLOW, attempted, drained, hurry, issues_become, subscribe};
use crate::ledger::steps::Hold;
use crate::service::{Client, Service, assert_has, eventually, text};

const REPLAY: &str = "/v1/webhooks/shop/replay";

fn wait_before_retry(delivery: &Value) -> TimeDelta {
    let time = |field| DateTime::parse_from_rfc3339(text(&delivery[field])).unwrap();
    time("next_attempt_at") - time("last_attempt_at")
}

/// Each payment goes to the next client in turn.
async fn pay_many(clients: &[&Client], count: usize) {
    let pay = async |n: usize| {
        drop(
            clients[n % clients.len()]
                .pay(&format!("P{n}"), "1.00")
                .await,
        )
    };
    stream::iter(0..count).for_each_concurrent(16, pay).await
}

#[tokio::test]
async fn the_same_message_is_delivered_after_a_failure_and_a_restart() {
    let mut service = Service::start_with(ALLOW).await;
    let shop = Receiver::start(Answer::Status(500)).await;
    subscribe(&service, "shop", &shop.url).await;
    service.pay("P1", "1.00").await;
    let failed = attempted(&service, "shop", 1).await;
    assert_has(
        &failed,
        json!({"status": "pending", "last_http_status": 500, "number": "P1"}),
    );
    assert!(wait_before_retry(&failed) >= TimeDelta::seconds(5));
    service.restart(ALLOW).await;
    shop.answer(200);
    drained(&service).await;

    let received = shop.received();
    let (first, last) = (&received[0], &received[received.len() - 1]);
    assert_eq!((first.id(), &first.body), (last.id(), &last.body));
    assert_ne!(
        first.headers["webhook-timestamp"],
        last.headers["webhook-timestamp"]
    );
    let story = service.list("/v1/payments/P1/timeline").await;
    let attempts = story.iter().filter(|entry| entry["type"] == "webhook");
    let attempts: Vec<&str> = attempts.map(|entry| text(&entry["summary"])).collect();
    assert_eq!(
        [attempts[0], attempts[attempts.len() - 1]],
        [
            "The webhook for payment.succeeded could not be delivered to shop (HTTP 500).",
            "The webhook for payment.succeeded was delivered to shop (HTTP 200)."
        ]
    );
}

#[tokio::test]
async fn retries_last_three_days_with_one_early_issue_and_then_wait_for_a_replay() {
    let service = Service::start_with(ALLOW).await;
    let (shop, pager) = (
        Receiver::start(Answer::Status(503)).await,
        Receiver::willing().await,
    );
    subscribe(&service, "shop", &shop.url).await;
    subscribe(&service, "pager", &pager.url).await;
    service.pay("P1", "1.00").await;
    let mut waited = TimeDelta::zero();
    let mut delivery = attempted(&service, "shop", 1).await;
    while delivery["status"] == "pending" {
        let attempts = delivery["attempts"].as_u64().unwrap();
        if attempts != 2 {
            assert_eq!(service.open_issues().await.len(), usize::from(attempts > 2));
        }
        waited += wait_before_retry(&delivery);
        hurry(&service).await;
        delivery = attempted(&service, "shop", attempts + 1).await;
    }
    assert_has(
        &delivery,
        json!({"status": "failed", "attempts": 15, "next_attempt_at": null}),
    );
    assert!((72..84).contains(&waited.num_hours()), "{waited}");
    let issues = service.list("/v1/issues").await;
    let issue = json!({"type": "WEBHOOK_UNDELIVERED", "business_no": "shop", "version": 1});
    assert_eq!(issues.len(), 1);
    assert_has(&issues[0], issue);
    assert_has(
        &service.get("/v1/webhooks/shop").await.is(200),
        json!({"pending": 0, "failed": 1}),
    );

    shop.answer(200);
    let operator = service.role("operator").await;
    assert_eq!(
        operator
            .post(REPLAY, json!({"status": "failed"}))
            .await
            .is(200)["replayed"],
        1
    );
    issues_become(&service, &[]).await;
    assert_eq!((shop.received().len(), shop.ids().len()), (16, 1));
    assert_eq!(
        service.sql("SELECT count(*) FROM webhook_message").await,
        "1"
    );
    assert_eq!(pager.received().len(), 1);
}

#[tokio::test]
async fn an_endpoint_that_is_gone_is_sent_nothing_and_loses_nothing() {
    let service = Service::start_with(ALLOW).await;
    let (shop, other) = (
        Receiver::start(Answer::Status(410)).await,
        Receiver::willing().await,
    );
    subscribe(&service, "shop", &shop.url).await;
    subscribe(&service, "other", &other.url).await;
    service.pay("first", "1.00").await;
    issues_become(&service, &["WEBHOOK_UNDELIVERED"]).await;
    service.pay("second", "1.00").await;
    let replayed = service
        .post(REPLAY, json!({"status": "pending"}))
        .await
        .is(200);
    assert_eq!(replayed, json!({"replayed": 2, "disabled": true}));
    other.wait_for(2).await;
    eventually("no node polls for it", async || {
        (service.sql("SELECT count(due_at) FROM webhook_due").await == "0").then_some(())
    })
    .await;
    assert_has(
        &service.get("/v1/webhooks/shop").await.is(200),
        json!({"disabled": true, "pending": 2}),
    );
    assert_eq!(shop.received().len(), 1);

    shop.answer(200);
    service
        .post("/v1/webhooks/shop/enable", json!({}))
        .await
        .is(200);
    drained(&service).await;
    assert_eq!(shop.ids(), other.ids());
    issues_become(&service, &[]).await;
}

#[tokio::test]
async fn replay_sends_one_delivery_or_a_range_under_the_old_ids() {
    let (service, shop) = (Service::start_with(ALLOW).await, Receiver::willing().await);
    subscribe(&service, "shop", &shop.url).await;
    for no in ["P1", "P2", "P3", "P4"] {
        service.pay(no, "1.00").await;
    }
    drained(&service).await;
    let page = service
        .get("/v1/webhooks/shop/deliveries?limit=3")
        .await
        .is(200);
    let rest = format!(
        "/v1/webhooks/shop/deliveries?cursor={}",
        text(&page["next"])
    );
    let (oldest, newer) = (service.list(&rest).await.remove(0), &page["data"]);
    assert_eq!(oldest["number"], "P1");

    let one = service
        .post(REPLAY, json!({"id": oldest["id"]}))
        .await
        .is(200);
    let range = json!({"from": newer[2]["created_at"], "to": newer[0]["created_at"]});
    let range = service.post(REPLAY, range).await.is(200);
    assert_eq!(
        (&one["replayed"], &range["replayed"]),
        (&json!(1), &json!(2))
    );
    drained(&service).await;
    let again = shop.received().split_off(4);
    assert_eq!(
        BTreeSet::from_iter(again.iter().map(|one| one.id())),
        [&oldest["id"], &newer[1]["id"], &newer[2]["id"]]
            .map(text)
            .into()
    );

    service
        .post(REPLAY, json!({"id": "msg_unknown"}))
        .await
        .is(404);
    assert_eq!(
        service.post(REPLAY, json!({})).await.is(422)["field"],
        "from"
    );
    let backwards = json!({"from": "2027-01-02", "to": "2027-01-01"});
    assert_eq!(service.post(REPLAY, backwards).await.is(422)["field"], "to");
}

#[tokio::test]
async fn a_replay_is_not_undone_by_the_attempt_that_was_under_way() {
    let service = Service::start_with(ALLOW).await;
    let (old, new) = (
        Receiver::start(Answer::Hold).await,
        Receiver::willing().await,
    );
    subscribe(&service, "shop", &old.url).await;
    service.pay("P1", "1.00").await;
    let held = old.wait_for(1).await.remove(0);
    service
        .put("/v1/webhooks/shop", json!({"url": new.url}))
        .await
        .is(200);
    service.post(REPLAY, json!({"id": held.id()})).await.is(200);
    drained(&service).await;
    old.answer(410);
    eventually("both attempts are recorded", async || {
        (service.sql("SELECT count(*) FROM webhook_attempt").await == "2").then_some(())
    })
    .await;
    assert_has(
        &service.get("/v1/webhooks/shop").await.is(200),
        json!({"disabled": false, "pending": 0}),
    );
    assert_eq!(new.received().len(), 1);
}

#[tokio::test]
async fn an_endpoint_that_hangs_delays_no_other() {
    const PAYMENTS: usize = 600;
    let service = Service::start_with(ALLOW).await;
    let (slow, quick) = (
        Receiver::start(Answer::Hold).await,
        Receiver::willing().await,
    );
    subscribe(&service, "a-slow", &slow.url).await;
    subscribe(&service, "quick", &quick.url).await;
    pay_many(&[&service], PAYMENTS).await;
    quick.wait_for(PAYMENTS).await;
    assert!((1..PAYMENTS).contains(&slow.received().len()));
    slow.answer(200);
    drained(&service).await;
    assert_eq!(slow.ids(), quick.ids());

    let all = service.post("/v1/webhooks/quick/replay", json!({"from": "2020-01-01"}));
    assert_eq!(all.await.is(200)["replayed"], PAYMENTS);
    quick.wait_for(2 * PAYMENTS).await;
}

#[tokio::test]
async fn two_nodes_deliver_each_message_once() {
    const PAYMENTS: usize = 200;
    let (service, shop) = (Service::start_with(ALLOW).await, Receiver::willing().await);
    let (_node, other) = service.join(ALLOW).await;
    // The other node has already learned that nobody listens.
    other.pay("unheard", "1.00").await;
    subscribe(&service, "shop", &shop.url).await;
    pay_many(&[&service, &other], PAYMENTS).await;
    drained(&service).await;
    assert_eq!(
        (shop.received().len(), shop.ids().len()),
        (PAYMENTS, PAYMENTS)
    );
}

#[tokio::test]
async fn another_node_takes_over_from_one_that_dies_or_stops_in_mid_call() {
    let mut service = Service::start_with(ALLOW).await;
    let shop = Receiver::start(Answer::Hold).await;
    subscribe(&service, "shop", &shop.url).await;
    service.pay("P1", "1.00").await;
    shop.wait_for(1).await;
    assert!(service.node.stop().await.success());
    assert_eq!(
        service
            .sql("SELECT count(claimed_at) FROM webhook_delivery")
            .await,
        "0"
    );

    let (mut second, _) = service.join(ALLOW).await;
    shop.wait_for(2).await;
    second.kill().await;
    shop.answer(200);
    let _third = service.join(ALLOW).await;
    drained(&service).await;
    assert_eq!((shop.received().len(), shop.ids().len()), (3, 1));
}

#[tokio::test]
async fn two_pollers_make_one_message_and_a_stalled_transaction_does_not_hold_it_back() {
    let (service, shop) = (Service::start_with(ALLOW).await, Receiver::willing().await);
    let (_node, other) = service.join(ALLOW).await;
    service.pay("P1", "1.00").await;
    service.create_refund("R1", "P1", "1.00").await.is(201);
    subscribe(&service, "shop", &shop.url).await;
    let stalled = Hold::after(&service, "SELECT txid_current(), count(*) FROM events").await;

    let (path, found) = (
        "/v1/refunds/R1/query-result",
        json!({"outcome": "succeeded"}),
    );
    let replies = tokio::join!(service.post(path, found.clone()), other.post(path, found));
    assert_eq!(replies.0.is(200)["version"], replies.1.is(200)["version"]);
    let first = shop.wait_for(1).await.remove(0);
    drained(&service).await;
    assert_eq!(first.json()["type"], "refund.succeeded");
    assert_eq!(shop.ids().len(), 1);
    stalled.release().await;
}
