//! What is sent, and what is not, when the database or the node fails around a call.

use std::time::Duration;

use counterfoil::sandbox::{Kind, Operation, Switch};
use serde_json::json;

use super::shop::{BRISK, KINDS, PATIENT, Shop, order, wait_until};
use crate::ledger::steps::{Hold, until_blocked};
use crate::proxy::Proxy;
use crate::service::{HURRIED, assert_has};

#[tokio::test]
async fn a_refund_recorded_and_never_sent_is_sent_later_by_huifu_and_held_by_leshouying() {
    let shop = Shop::unheard(BRISK).await;
    let proxy = Proxy::start(shop.database.url()).await;
    let (mut node, doomed) = shop.node_at(proxy.url(), &["--reconciler=false"]).await;
    let [huifu, leshouying] = KINDS.map(|kind| shop.channel(kind));
    leshouying.set(Switch::MissingReadsAsFailed).unwrap();
    for kind in KINDS {
        let no = kind.to_string();
        shop.sale(kind, &no, "10.00").await;
        proxy.lose_next_commit_reply();
        doomed.create_refund(&no, &no, "10.00").await.is(503);
        doomed.create_refund(&no, &no, "10.00").await.is(200);
        assert_eq!(shop.channel(kind).calls(Operation::Refund), 0);
    }
    assert_eq!(proxy.lost_commit_replies(), 2);
    node.kill().await;

    let sent = shop.reaches("refunds/huifu", "SUCCEEDED").await;
    assert_has(
        &sent,
        json!({"send_attempts": 2, "trace_no": huifu.books().payouts[0].number}),
    );
    assert_eq!(huifu.calls(Operation::Refund), 1);
    shop.issue("REFUND_PENDING_TIMEOUT", "leshouying").await;
    assert_eq!(
        shop.act("refunds/leshouying/refresh").await.is(200)["status"],
        "CREATED"
    );
    assert!(
        leshouying.calls(Operation::Refund) == 0
            && leshouying.fired(Switch::MissingReadsAsFailed) > 0
    );
}

#[tokio::test]
async fn a_send_that_cannot_start_within_channel_timeout_is_dropped() {
    let shop = Shop::unheard(HURRIED).await;
    shop.order(Kind::Huifu, "first", "1.00").await;
    let hold = Hold::head(&shop).await;
    let (created, ()) = tokio::join!(shop.order(Kind::Huifu, "late", "1.00"), async {
        until_blocked(&shop, 1).await;
        tokio::time::sleep(Duration::from_millis(1500)).await;
        hold.release().await;
    });
    assert_eq!(created["status"], "CREATE_UNKNOWN");
    assert!(
        shop.read("events")
            .await
            .to_string()
            .contains("it was not sent")
    );
    assert_eq!(shop.channel(Kind::Huifu).calls(Operation::Create), 1);
}

#[tokio::test]
async fn an_answer_that_cannot_be_recorded_is_still_a_201_and_is_recorded_later() {
    let shop = Shop::unheard(PATIENT).await;
    let proxy = Proxy::start(shop.database.url()).await;
    let (_node, client) = shop.node_at(proxy.url(), &[]).await;
    let huifu = shop.channel(Kind::Huifu);
    huifu.set(Switch::Latency.on(Operation::Create)).unwrap();
    let (created, ()) = tokio::join!(
        client.post("/v1/payments", order(Kind::Huifu, "P1", "1.00")),
        async {
            wait_until("the channel has it", || huifu.fired(Switch::Latency) == 1).await;
            proxy.cut();
        }
    );
    let created = created.is(201);
    assert!(created["status"] == "CREATED" && created["checkout"].is_object());
    proxy.restore();
    assert_eq!(
        shop.reaches("payments/P1", "PREPAY_CREATED").await["checkout"],
        created["checkout"]
    );
}

#[tokio::test]
async fn an_answer_that_the_database_rejects_for_a_while_is_recorded_later() {
    let shop = Shop::unheard(PATIENT).await;
    shop.execute(
        "ALTER TABLE payment_transaction ADD CONSTRAINT unwell CHECK (status = 'CREATED')",
    )
    .await;
    let created = shop.order(Kind::Huifu, "P1", "1.00").await;
    assert_eq!(created["status"], "CREATED");
    shop.execute("ALTER TABLE payment_transaction DROP CONSTRAINT unwell")
        .await;
    assert!(shop.reaches("payments/P1", "PREPAY_CREATED").await["checkout"].is_object());
}

#[tokio::test]
async fn a_callback_is_acknowledged_only_once_it_is_committed() {
    let shop = Shop::called_back(PATIENT).await;
    let huifu = shop.channel(Kind::Huifu);
    let created = shop.order(Kind::Huifu, "P1", "1.00").await;
    shop.execute(
        "ALTER TABLE payment_transaction ADD CONSTRAINT unwell CHECK (status <> 'SUCCEEDED')",
    )
    .await;
    shop.scan(Kind::Huifu, &created);
    wait_until("a callback is refused", || {
        huifu.activity().callbacks.unacknowledged > 0
    })
    .await;
    assert_eq!(huifu.activity().callbacks.acknowledged, 0);
    shop.execute("ALTER TABLE payment_transaction DROP CONSTRAINT unwell")
        .await;
    huifu
        .notify_payment(created["trace_no"].as_str().unwrap())
        .unwrap();
    wait_until("a callback is acknowledged", || {
        huifu.activity().callbacks.acknowledged > 0
    })
    .await;
    assert_eq!(shop.payment("P1").await["status"], "SUCCEEDED");
}

#[tokio::test]
async fn a_node_that_is_told_to_stop_records_the_calls_that_it_has_open() {
    let mut shop = Shop::unheard(PATIENT).await;
    let huifu = shop.channel(Kind::Huifu).clone();
    shop.scan(Kind::Huifu, &shop.order(Kind::Huifu, "P1", "1.00").await);
    huifu.set(Switch::Latency).unwrap();
    shop.act("reconciliation/run").await.is(200);
    wait_until("its query is open", || huifu.fired(Switch::Latency) == 1).await;
    assert!(shop.service.node.stop().await.success());
    assert_eq!(
        shop.sql("SELECT status FROM payment_transaction").await,
        "SUCCEEDED"
    );
}
