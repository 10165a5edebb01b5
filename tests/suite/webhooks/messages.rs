//! What is sent, and how it is signed.

use counterfoil::store::{Batch, Head, Origin, Stop, Streams};
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::webhooks::Webhooks;
use counterfoil_aggregates::{TenantId, Timings};
use serde_json::{Value, json};

use super::receiver::{Received, Receiver};
use super::{ALLOW, drained, subscribe};
use crate::python;
use crate::service::{
    CHANNEL, Client, HURRIED, Service, TENANT, assert_has, eventually, payment, success, text, with,
};

/// Each one's type, if the `standardwebhooks` package accepts it under that secret.
async fn verified(cases: &[(&str, &Received)]) -> Value {
    let printed = python::run("verify_webhooks.py", &[&json!(cases).to_string()]).await;
    serde_json::from_str(&printed).unwrap()
}

async fn report(admin: &Client, path: &str, body: Value) -> Value {
    admin.post(&format!("/v1/{path}"), body).await.is(200)
}

#[tokio::test]
async fn the_standard_library_verifies_deliveries_across_rotations() {
    python::interpreter().await;
    let (mut service, shop) = (Service::start_with(ALLOW).await, Receiver::willing().await);
    let first = subscribe(&service, "shop", &shop.url).await;
    let odd = json!({"description": "茶 \"🍵\" \\", "metadata": {"z": "1", "a": "é"}});
    service
        .post("/v1/payments", with(payment("P1", "88.50"), odd))
        .await
        .is(201);
    service.report_paid("P1", "88.50").await.is(200);
    let before = shop.wait_for(1).await.remove(0);
    assert_eq!(before.headers["content-type"], "application/json");

    // The first rotation's reply is lost, so it is repeated.
    report(&service, "webhooks/shop/rotate", json!({})).await;
    let rotated = report(&service, "webhooks/shop/rotate", json!({})).await;
    let newest = text(&rotated["secret"]);
    service.pay("P2", "1.00").await;
    let during = shop.wait_for(2).await.remove(1);
    drained(&service).await;

    service.tamper(&backdate("webhook.rotated")).await;
    service.restart(ALLOW).await;
    service.pay("P3", "1.00").await;
    let after = shop.wait_for(3).await.remove(2);
    let forged = Received {
        body: before.body.replace("88.50", "98.50"),
        ..before.clone()
    };
    let good = [
        (&*first, &before),
        (&first, &during),
        (newest, &during),
        (newest, &after),
    ];
    assert_eq!(verified(&good).await, json!(vec!["payment.succeeded"; 4]));
    let bad = [(&*first, &forged), (newest, &before), (&first, &after)];
    assert_eq!(verified(&bad).await, json!([null, null, null]));
}

/// Makes the events of a type 25 hours old.
fn backdate(event_type: &str) -> String {
    format!(
        "UPDATE events SET payload = jsonb_set(payload::jsonb, '{{at}}', to_jsonb(now() - interval '25 hours'))::json
         WHERE event_type = '{event_type}'"
    )
}

#[tokio::test]
async fn each_outcome_is_announced_once_with_the_object_as_of_its_event() {
    let service = Service::start_with(ALLOW).await;
    let (shop, refunds) = (Receiver::willing().await, Receiver::willing().await);
    subscribe(&service, "shop", &shop.url).await;
    let only_refunds = json!({"url": refunds.url, "types": ["refund.succeeded"]});
    service
        .put("/v1/webhooks/refunds", only_refunds)
        .await
        .is(200);

    service.pay("paid", "10.00").await;
    service.report_paid("paid", "10.00").await.is(200);
    service.create_refund("R1", "paid", "4.00").await.is(201);
    service.create_refund("R2", "paid", "7.00").await.is(409);
    report(
        &service,
        "refunds/R1/callback",
        json!({"outcome": "succeeded"}),
    )
    .await;
    service.create_refund("R3", "paid", "1.00").await.is(201);
    let refused = report(
        &service,
        "refunds/R3/create-result",
        json!({"outcome": "failed"}),
    )
    .await;
    let failure = json!({"outcome": "failed", "seen_version": refused["version"]});
    report(&service, "refunds/R3/query-result", failure).await;
    for no in ["failed", "late", "short"] {
        service.create_payment(no, "5.00").await.is(201);
    }
    report(
        &service,
        "payments/failed/create-result",
        json!({"outcome": "failed"}),
    )
    .await;
    report(&service, "payments/late/close", json!({})).await;
    report(
        &service,
        "payments/late/close-result",
        json!({"outcome": "closed"}),
    )
    .await;
    service.report_paid("late", "5.00").await.is(200);
    report(
        &service,
        "payments/short/callback",
        success("short", "4.00"),
    )
    .await;
    let issue = service.list("/v1/issues?payment_no=short").await.remove(0);
    let issue = format!("issues/{}", text(&issue["id"]));
    report(
        &service,
        &format!("{issue}/comment"),
        json!({"note": "Looking."}),
    )
    .await;
    report(
        &service,
        &format!("{issue}/resolve"),
        json!({"note": "Agreed."}),
    )
    .await;
    let delayed = with(payment("voucher", "9.00"), json!({"settlement": "delayed"}));
    service.post("/v1/payments", delayed).await.is(201);
    service.report_paid("voucher", "9.00").await.is(200);
    report(&service, "payments/voucher/confirm", json!({})).await;
    report(
        &service,
        "payments/voucher/confirm-result",
        json!({"outcome": "succeeded"}),
    )
    .await;
    drained(&service).await;

    let received = shop.received();
    assert_eq!(shop.ids().len(), received.len());
    let (mut seen, log) = (Vec::new(), service.list("/v1/events?limit=500").await);
    for delivery in service
        .list("/v1/webhooks/shop/deliveries")
        .await
        .iter()
        .rev()
    {
        let body = received
            .iter()
            .find(|one| one.id() == delivery["id"])
            .unwrap()
            .json();
        let event = log
            .iter()
            .find(|event| event["position"] == delivery["position"])
            .unwrap();
        let data = &body["data"];
        assert_eq!(body["timestamp"], event["recorded_at"]);
        assert_eq!(data["version"], event["sequence"], "{event}");
        seen.push(
            [&body["type"], &data["payment_no"], &data["status"]]
                .map(text)
                .join(" "),
        );
        if body["type"] == "payment.succeeded" {
            assert_eq!(data["refunded_amount"], "0.00");
        }
    }
    let expected = [
        "payment.succeeded paid SUCCEEDED",
        "refund.succeeded paid SUCCEEDED",
        "refund.failed paid FAILED",
        "payment.failed failed CREATE_FAILED",
        "payment.closed late CLOSED",
        "payment.stranded late STRANDED",
        "issue.opened late open",
        "payment.mismatched short MISMATCHED",
        "issue.opened short open",
        "issue.resolved short resolved",
        "payment.succeeded voucher SUCCEEDED",
        "payment.confirmed voucher SUCCEEDED",
    ];
    assert_eq!(seen, expected);
    assert_eq!(received.len(), expected.len());
    let [refund] = &refunds.received()[..] else {
        panic!("{:?}", refunds.received())
    };
    assert_has(
        &refund.json()["data"],
        json!({"refund_no": "R1", "amount": "4.00"}),
    );
    service.cli(&["rebuild"]).await.exits(0);
    service.cli(&["verify"]).await.exits(0);
    assert_eq!(
        service
            .sql("SELECT count(*) FROM webhook_delivery WHERE status = 'delivered'")
            .await,
        "13"
    );
}

#[tokio::test]
async fn a_payment_whose_closes_go_unconfirmed_is_announced_as_cancelled() {
    let service = Service::start_with(&[ALLOW, HURRIED].concat()).await;
    let shop = Receiver::willing().await;
    let settings = json!({"url": shop.url, "types": ["payment.cancelled"]});
    service.put("/v1/webhooks/shop", settings).await.is(200);
    service.create_payment("P1", "1.00").await.is(201);
    report(&service, "payments/P1/close", json!({})).await;
    let sent = eventually("the closes are used up", async || {
        report(
            &service,
            "reconciliation/leases",
            json!({"channel": CHANNEL}),
        )
        .await;
        report(
            &service,
            "payments/P1/query-result",
            json!({"outcome": "pending"}),
        )
        .await;
        shop.received().pop()
    });
    let expected = json!({"status": "CANCEL_UNCONFIRMED", "close_attempts": 3});
    assert_has(&sent.await.json()["data"], expected);
}

#[tokio::test]
async fn an_outcome_and_its_message_commit_together_or_not_at_all() {
    let (service, shop) = (Service::start_with(ALLOW).await, Receiver::willing().await);
    subscribe(&service, "shop", &shop.url).await;
    service.create_payment("P1", "1.00").await.is(201);
    service
        .execute("ALTER TABLE webhook_delivery ADD CONSTRAINT broken CHECK (false)")
        .await;
    service.report_paid("P1", "1.00").await.is(500);
    assert_eq!(service.payment("P1").await["status"], "CREATED");
    service
        .execute("ALTER TABLE webhook_delivery DROP CONSTRAINT broken")
        .await;
    service.report_paid("P1", "1.00").await.is(200);
    drained(&service).await;
    assert_eq!(shop.received().len(), 1);
}

#[tokio::test]
async fn two_nodes_announce_one_checkpoint_a_day() {
    let (mut service, shop) = (Service::start_with(ALLOW).await, Receiver::willing().await);
    subscribe(&service, "shop", &shop.url).await;
    service.tamper(&backdate("webhook.saved")).await;
    let head = service.get("/v1/checkpoint").await.is(200);
    service.node.kill().await;
    let ((_first, one), (_second, other)) = tokio::join!(service.join(ALLOW), service.join(ALLOW));
    let sent = shop.wait_for(1).await.remove(0).json();
    assert_has(&sent, json!({"type": "checkpoint.created", "data": head}));
    assert_eq!(sent["data"]["tenant"], TENANT);
    one.pay("P1", "1.00").await;
    other.pay("P2", "1.00").await;
    drained(&service).await;
    assert_eq!(shop.received().len(), 3);
}

#[test]
fn learning_that_nobody_listens_takes_no_load_of_its_own() {
    let (tenant, origin) = (TenantId(uuid::Uuid::nil()), Origin::new("test"));
    let head = Head {
        position: 0,
        hash: [0; 32],
        now: chrono::Utc::now(),
    };
    let mut streams = Streams::default();
    let mut batch = Batch::new(tenant, head, Timings::default(), &mut streams);
    let read = batch.run(&origin, |unit| {
        unit.find::<Payment>(unit.id::<Payment>("P1"))
    });
    assert!(matches!(read, Err(Stop::Missing)));
    let missing = batch.take_missing();
    batch.supply(&missing, Vec::new());
    let listening = batch.run(&origin, |unit| unit.find::<Webhooks>(Webhooks::id(tenant)));
    assert!(matches!(listening, Ok(None)));
}
