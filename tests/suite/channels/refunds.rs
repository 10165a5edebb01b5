//! Refunds: each is paid out once, whatever is lost, late or untrue.

use std::time::Duration;

use counterfoil::sandbox::{Kind, Operation, Switch};
use futures::future::join_all;
use serde_json::json;

use super::shop::{BRISK, KINDS, PATIENT, Shop, wait_until};
use crate::service::{assert_has, text};

#[tokio::test]
async fn two_nodes_cannot_over_refund_and_the_last_fen_can_be_refunded() {
    let shop = Shop::unheard(PATIENT).await;
    let (_node, other) = shop.node_at(shop.database.url(), &[]).await;
    for kind in KINDS {
        let (no, [a, b, c, d]) = (
            kind.to_string(),
            ["a", "b", "c", "d"].map(|n| format!("{kind}-{n}")),
        );
        shop.sale(kind, &no, "100.00").await;
        let (one, two) = tokio::join!(
            shop.create_refund(&a, &no, "60.00"),
            other.create_refund(&b, &no, "60.00")
        );
        assert_eq!(
            (one.status.min(two.status), one.status.max(two.status)),
            (201, 409)
        );
        assert_eq!(shop.channel(kind).calls(Operation::Refund), 1);
        shop.create_refund(&c, &no, "40.00").await.is(201);
        shop.create_refund(&d, &no, "0.01").await.is(409);
        assert_eq!(shop.channel(kind).books().paid_out_fen(), 10_000);
    }
}

#[tokio::test]
async fn equal_refunds_under_two_numbers_are_two_and_under_one_are_one() {
    let shop = Shop::unheard(PATIENT).await;
    for kind in KINDS {
        let no = kind.to_string();
        shop.sale(kind, &no, "20.00").await;
        for (refund_no, status) in [("a", 201), ("b", 201), ("b", 200)] {
            shop.create_refund(&format!("{kind}-{refund_no}"), &no, "5.00")
                .await
                .is(status);
        }
        let channel = shop.channel(kind);
        assert_eq!(
            (
                channel.calls(Operation::Refund),
                channel.books().paid_out_fen()
            ),
            (2, 1000)
        );
    }
}

#[tokio::test]
async fn a_lost_reply_keeps_its_reservation_across_a_restart_until_a_query_answers() {
    let mut shop = Shop::unheard(PATIENT).await;
    for kind in KINDS {
        let no = kind.to_string();
        shop.sale(kind, &no, "10.00").await;
        shop.channel(kind)
            .set(Switch::LoseReply.on(Operation::Refund))
            .unwrap();
        assert_eq!(
            shop.create_refund(&no, &no, "10.00").await.is(201)["status"],
            "CREATED"
        );
        shop.restart().await;
        shop.create_refund(&no, &no, "10.00").await.is(200);
        shop.create_refund("retry", &no, "10.00").await.is(409);
        assert_eq!(shop.payment(&no).await["refunding_amount"], "10.00");
        assert_eq!(
            shop.act(&format!("refunds/{no}/refresh")).await.is(200)["status"],
            "SUCCEEDED"
        );
        let channel = shop.channel(kind);
        assert_eq!(
            (
                channel.calls(Operation::Refund),
                channel.books().paid_out_fen()
            ),
            (1, 1000)
        );
    }
}

#[tokio::test]
async fn a_query_that_a_send_overtakes_fails_nothing() {
    let shop = Shop::unheard(PATIENT).await;
    shop.channel(Kind::Leshouying)
        .set(Switch::MissingReadsAsFailed)
        .unwrap();
    let race = async |kind: Kind| {
        let (channel, no) = (shop.channel(kind), kind.to_string());
        shop.sale(kind, &no, "10.00").await;
        channel.set(Switch::SlowRefund).unwrap();
        channel
            .set(
                Switch::DelayRequest
                    .on(Operation::Refund)
                    .delay(Duration::from_secs(4)),
            )
            .unwrap();
        channel
            .set(
                Switch::Latency
                    .on(Operation::RefundQuery)
                    .delay(Duration::from_secs(6)),
            )
            .unwrap();
        let (_, asked) = tokio::join!(shop.create_refund(&no, &no, "10.00"), async {
            wait_until("the send is in transit", || {
                channel.fired(Switch::DelayRequest) == 1
            })
            .await;
            shop.act(&format!("refunds/{no}/refresh")).await.is(200)
        });
        assert_has(
            &asked,
            json!({"status": "REFUNDING", "send_attempts": 1, "last_reconciled_at": null}),
        );
    };
    join_all(KINDS.map(race)).await;
    assert_eq!(
        shop.channel(Kind::Leshouying)
            .fired(Switch::MissingReadsAsFailed),
        1
    );
}

#[tokio::test]
async fn a_false_failure_in_a_reply_or_a_callback_never_frees_the_amount() {
    let shop = Shop::called_back(PATIENT).await;
    for kind in KINDS {
        let (channel, no) = (shop.channel(kind), kind.to_string());
        shop.sale(kind, &no, "10.00").await;
        for operation in [Operation::Refund, Operation::RefundCallback] {
            channel.set(Switch::FalseFailure.on(operation)).unwrap();
        }
        channel
            .set(Switch::Unsigned.on(Operation::RefundQuery))
            .unwrap();
        shop.create_refund(&no, &no, "10.00").await.is(201);
        shop.await_callbacks(kind).await;
        shop.issue("REFUND_QUERY_FAILED", &no).await;
        assert_eq!(channel.fired(Switch::FalseFailure), 2);
        shop.create_refund("again", &no, "10.00").await.is(409);
        channel.clear_all();
        shop.act(&format!("refunds/{no}/refresh")).await.is(200);
        shop.reaches(&format!("refunds/{no}"), "SUCCEEDED").await;
        assert_eq!(channel.books().paid_out_fen(), 1000);
    }
}

#[tokio::test]
async fn a_slow_refund_is_never_given_up_on_and_a_failed_one_frees_its_amount() {
    let shop = Shop::unheard(BRISK).await;
    let story = async |kind: Kind| {
        let (channel, no) = (shop.channel(kind), kind.to_string());
        shop.sale(kind, &no, "10.00").await;
        channel.set(Switch::SlowRefund.always().times(1)).unwrap();
        channel
            .set(Switch::OmitSerial.on(Operation::RefundQuery))
            .unwrap();
        let slow = shop.create_refund(&no, &no, "10.00").await.is(201);
        shop.issue("REFUND_PENDING_TIMEOUT", &no).await;
        let waiting = shop.read(&format!("refunds/{no}")).await;
        assert_has(
            &waiting,
            json!({"status": "REFUNDING", "concluded_at": null}),
        );
        assert!(waiting["next_query_time"].is_string());
        channel.fail_refund(text(&slow["trace_no"])).unwrap();
        let failed = shop.reaches(&format!("refunds/{no}"), "FAILED").await;
        assert_eq!(
            failed["channel_serial"],
            channel.books().payouts[0].serial,
            "a query erases no serial"
        );
        shop.create_refund(&format!("{no}-2"), &no, "10.00")
            .await
            .is(201);
        shop.until(&format!("payments/{no}"), "refunded_amount", "10.00")
            .await;
    };
    join_all(KINDS.map(story)).await;
    assert!(shop.open_issues().await.is_empty());
}

#[tokio::test]
async fn a_refund_refused_for_now_is_sent_again_under_its_own_number() {
    let shop = Shop::unheard(BRISK).await;
    let huifu = shop.channel(Kind::Huifu);
    shop.sale(Kind::Huifu, "P1", "10.00").await;
    huifu
        .set(Switch::RefuseRefundForNow.always().times(2))
        .unwrap();
    let refund = shop.create_refund("R1", "P1", "4.00").await.is(201);
    assert_eq!(
        shop.reaches("refunds/R1", "SUCCEEDED").await["send_attempts"],
        3
    );
    let payouts = huifu.books().payouts;
    assert_eq!(
        (payouts.len(), payouts[0].number.as_str()),
        (1, text(&refund["trace_no"]))
    );
}

#[tokio::test]
async fn leshouying_has_one_refund_in_flight_and_a_success_after_failure_is_recorded() {
    let shop = Shop::called_back(PATIENT).await;
    let channel = shop.channel(Kind::Leshouying);
    shop.sale(Kind::Leshouying, "P1", "10.00").await;
    shop.await_callbacks(Kind::Leshouying).await;
    channel.set(Switch::SlowRefund).unwrap();
    let refund = shop.create_refund("R1", "P1", "1.00").await.is(201);
    shop.create_refund("R2", "P1", "1.00").await.is(409);
    channel
        .set(Switch::FalseFailure.on(Operation::RefundQuery).times(1))
        .unwrap();
    assert_eq!(
        shop.act("refunds/R1/refresh").await.is(200)["status"],
        "FAILED"
    );
    channel.complete_refund(text(&refund["trace_no"])).unwrap();
    shop.issue("LATE_REFUND_AFTER_TERMINAL", "R1").await;
    assert_eq!(shop.payment("P1").await["refunded_amount"], "1.00");
}
