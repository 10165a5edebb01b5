//! The reconciler: its limits, its fairness, many nodes, and what it tells operators.

use std::time::Instant;

use chrono::{TimeDelta, Utc};
use counterfoil::sandbox::{Kind, Operation, Switch};
use futures::{StreamExt, stream};
use serde_json::json;

use super::shop::{BRISK, KINDS, PATIENT, Shop, order, wait_until};
use crate::service::{TENANT, assert_has, eventually, text, with};

#[tokio::test]
async fn a_thousand_stuck_refunds_and_a_dead_channel_do_not_delay_a_fresh_payment() {
    let flags = [
        "--pending-after=1h",
        "--channel-timeout=10m",
        "--retry-every=1s",
        "--channel-rate=4",
        "--channel-concurrency=3",
    ];
    let (shop, began) = (Shop::unheard(&flags).await, Instant::now());
    let [huifu, dead] = KINDS.map(|kind| shop.channel(kind));
    huifu.set(Switch::SlowRefund).unwrap();
    for n in 0..5 {
        shop.sale(Kind::Huifu, &format!("P{n}"), "2.00").await;
        shop.order(Kind::Leshouying, &format!("dead{n}"), "1.00")
            .await;
    }
    let refund = async |n| {
        drop(
            shop.create_refund(&format!("R{n}"), &format!("P{}", n % 5), "0.01")
                .await
                .is(201),
        )
    };
    stream::iter(0..1000).for_each_concurrent(16, refund).await;
    dead.set(
        Switch::Dead
            .always()
            .delay(std::time::Duration::from_secs(600)),
    )
    .unwrap();
    shop.post("/v1/reconciliation/run", json!({"channel": "leshouying"}))
        .await
        .is(200);
    wait_until("the dead channel has hung every call", || {
        dead.fired(Switch::Dead) == 3
    })
    .await;

    huifu.set(Switch::PayerEntersPin).unwrap();
    let at_till = json!({"method": "barcode", "payer": {"auth_code": "134567890123456789", "ip": "203.0.113.7"}});
    shop.scan(
        Kind::Huifu,
        &shop
            .post(
                "/v1/payments",
                with(order(Kind::Huifu, "fresh", "1.00"), at_till),
            )
            .await
            .is(201),
    );
    shop.reaches("payments/fresh", "SUCCEEDED").await;

    let asked = huifu.calls(Operation::RefundQuery);
    assert!((1..1000).contains(&asked), "it waited for {asked} refunds");
    assert!(
        asked <= 4 * (began.elapsed().as_secs() + 2),
        "{asked} calls are over the rate"
    );
    assert_eq!(dead.fired(Switch::Dead), 3);
    assert_eq!(shop.read("channels/leshouying/health").await["backlog"], 2);
    let gauge = async || {
        (shop
            .metric(r#"counterfoil_reconciler_backlog{kind="leshouying"}"#)
            .await
            == 2.0)
            .then_some(())
    };
    eventually("the backlog is measured", gauge).await;
    assert!(
        shop.metric(r#"counterfoil_reconciler_oldest_due_seconds{kind="huifu"}"#)
            .await
            > 0.0
    );
}

#[tokio::test]
async fn refunds_that_never_conclude_take_turns_and_starve_none() {
    let shop =
        Shop::unheard(&[BRISK, &["--channel-rate=5", "--channel-concurrency=1"]].concat()).await;
    shop.sale(Kind::Huifu, "P1", "1.00").await;
    shop.channel(Kind::Huifu)
        .set(Switch::SlowRefund.always().times(20))
        .unwrap();
    for n in 0..=20 {
        shop.create_refund(&format!("R{n}"), "P1", "0.01")
            .await
            .is(201);
    }
    shop.reaches("refunds/R20", "SUCCEEDED").await;
    assert_eq!(shop.payment("P1").await["refunding_amount"], "0.20");
}

#[tokio::test]
async fn two_nodes_make_each_call_once_and_reach_one_conclusion() {
    let shop =
        Shop::unheard(&[PATIENT, &["--channel-concurrency=2", "--close-min-age=1s"]].concat())
            .await;
    let (_node, other) = shop.node_at(shop.database.url(), &[]).await;
    let channel = shop.channel(Kind::Leshouying);
    channel.set(Switch::PayableAfterClose).unwrap();
    channel
        .set(Switch::LoseReply.on(Operation::Refund))
        .unwrap();
    let mut created = Vec::new();
    for n in 0..30 {
        created.push(shop.order(Kind::Leshouying, &format!("P{n}"), "1.00").await);
        shop.act(&format!("payments/P{n}/close")).await.is(200);
    }
    for (n, payment) in created.iter().enumerate() {
        shop.reaches(&format!("payments/P{n}"), "CLOSED").await;
        shop.scan(Kind::Leshouying, payment);
        shop.act(&format!("payments/P{n}/refresh")).await.is(200);
    }
    wait_until("the automatic refunds are sent", || {
        channel.fired(Switch::LoseReply) >= 30
    })
    .await;
    channel
        .set(
            Switch::Latency
                .always()
                .delay(std::time::Duration::from_millis(300)),
        )
        .unwrap();
    assert_eq!(
        other
            .post("/v1/reconciliation/run", json!({}))
            .await
            .is(200)["refunds"],
        30
    );
    let concluded = "SELECT count(*) FROM events WHERE event_type = 'refund.succeeded'";
    eventually("all are concluded", async || {
        (shop.sql(concluded).await == "30").then_some(())
    })
    .await;
    let calls = [Operation::Close, Operation::Refund, Operation::RefundQuery]
        .map(|call| channel.calls(call));
    assert_eq!((calls, channel.books().paid_out_fen()), ([30; 3], 3000));
    for node in [&shop.admin, &other] {
        assert!(
            text(&node.get("/metrics").await.is(200)).contains("query_refund"),
            "both took part"
        );
    }
}

#[tokio::test]
async fn a_paused_channel_is_queried_and_sent_nothing_until_it_resumes() {
    let shop = Shop::unheard(BRISK).await;
    let huifu = shop.channel(Kind::Huifu);
    let paid = shop.order(Kind::Huifu, "paid", "1.00").await;
    shop.order(Kind::Huifu, "closing", "1.00").await;
    shop.act("channels/huifu/pause").await.is(200);
    shop.act("payments/closing/close").await.is(200);
    shop.scan(Kind::Huifu, &paid);
    shop.reaches("payments/paid", "SUCCEEDED").await;
    shop.create_refund("R1", "paid", "1.00")
        .await
        .refused(409, "channel_paused");
    shop.post("/v1/payments", order(Kind::Huifu, "new", "1.00"))
        .await
        .refused(409, "channel_paused");
    assert_eq!(
        [Operation::Create, Operation::Close, Operation::Refund].map(|call| huifu.calls(call)),
        [2, 0, 0]
    );
    shop.act("channels/huifu/resume").await.is(200);
    shop.reaches("payments/closing", "CLOSED").await;
}

#[tokio::test]
async fn an_expired_payment_is_closed_but_not_during_an_outage() {
    let shop = Shop::unheard(BRISK).await;
    let channel = shop.channel(Kind::Leshouying);
    channel
        .set(Switch::GatewayError.on(Operation::Query))
        .unwrap();
    let expiring = json!({"expires_at": Utc::now() + TimeDelta::seconds(4)});
    shop.post(
        "/v1/payments",
        with(order(Kind::Leshouying, "P1", "1.00"), expiring),
    )
    .await
    .is(201);
    shop.issue("PAYMENT_QUERY_FAILED", "P1").await;
    assert_eq!(shop.payment("P1").await["status"], "PREPAY_CREATED");
    channel.clear_all();
    shop.reaches("payments/P1", "CLOSED").await;
    assert!(shop.open_issues().await.is_empty());
}

#[tokio::test]
async fn a_new_status_opens_one_issue_however_often_it_comes_and_goes() {
    let shop = Shop::unheard(PATIENT).await;
    for kind in KINDS {
        let (channel, no) = (shop.channel(kind), kind.to_string());
        shop.order(kind, &no, "1.00").await;
        for status in ["open", "resolved", "open", "resolved", "open"] {
            if status == "open" {
                channel
                    .set(Switch::UnknownStatus.always().times(1))
                    .unwrap();
            }
            assert_eq!(
                shop.act(&format!("payments/{no}/refresh")).await.is(200)["status"],
                "PREPAY_CREATED"
            );
            let issues = shop.list(&format!("/v1/issues?business_no={no}")).await;
            assert_eq!(issues.len(), 1);
            assert_has(
                &issues[0],
                json!({"type": "PAYMENT_QUERY_FAILED", "status": status}),
            );
        }
        let health = shop
            .until(&format!("channels/{kind}/health"), "calls", 6)
            .await;
        assert_has(
            &health,
            json!({"errors": 3, "backlog": 0, "rejected_callbacks": 0}),
        );
        assert!(text(&health["last_error"]).starts_with("query_payment: "));
    }
    assert_eq!(
        shop.metric(r#"counterfoil_channel_errors_total{kind="huifu",call="query_payment"}"#)
            .await,
        3.0
    );
    shop.connect(&shop.admin, "private-name", Kind::Huifu).await;
    shop.post(
        "/v1/payments",
        with(
            order(Kind::Huifu, "P1", "1.00"),
            json!({"channel": "private-name"}),
        ),
    )
    .await
    .is(201);
    let metrics = shop.get("/metrics").await.is(200);
    assert!(!text(&metrics).contains("private-name") && !text(&metrics).contains(TENANT));
}

#[tokio::test]
async fn a_merchant_who_polls_does_not_put_off_the_reconcilers_own_query() {
    let shop = Shop::unheard(&["--retry-every=10m"]).await;
    shop.order(Kind::Leshouying, "P1", "1.00").await;
    for _ in 0..20 {
        shop.act("payments/P1/refresh").await.is(200);
    }
    let polled = shop.payment("P1").await;
    let next: chrono::DateTime<Utc> = text(&polled["next_query_time"]).parse().unwrap();
    assert!(polled["checkout"].is_object() && next <= Utc::now() + TimeDelta::minutes(10));
}

#[tokio::test]
async fn a_node_with_no_public_url_says_so_and_reconciles_every_tenant() {
    let shop = Shop::unheard(BRISK).await;
    let other = shop.tenant("other").await;
    shop.connect(&other, "huifu", Kind::Huifu).await;
    let tenants = [(&shop.admin, "1.00"), (&other, "2.00")];
    for (tenant, amount) in tenants {
        let created = tenant.post("/v1/payments", order(Kind::Huifu, "P1", amount));
        shop.scan(Kind::Huifu, &created.await.is(201));
    }
    for (tenant, amount) in tenants {
        let paid = eventually("a query finds it paid", async || {
            Some(tenant.payment("P1").await).filter(|found| found["status"] == "SUCCEEDED")
        });
        assert_eq!(paid.await["paid_amount"], amount);
    }
    assert!(shop.node.log().contains("with no --public-url"));
}
