//! Creating, closing and confirming.

use std::time::Duration;

use counterfoil::sandbox::{Kind, Operation, PaymentStatus, Switch};
use reqwest::Method;
use serde_json::{Value, json};

use super::shop::{BRISK, KINDS, PATIENT, Shop, order, wait_until};
use crate::service::{assert_has, text, with};

#[tokio::test]
async fn with_no_callback_at_all_queries_conclude_a_payment_and_its_refund() {
    let shop = Shop::unheard(BRISK).await;
    assert!(
        shop.node
            .log()
            .contains("queries alone conclude everything")
    );
    for kind in KINDS {
        let (no, refund_no) = (format!("P-{kind}"), format!("R-{kind}"));
        let created = shop.order(kind, &no, "19.90").await;
        assert_eq!(created["status"], "PREPAY_CREATED");
        shop.scan(kind, &created);
        let paid = shop.reaches(&format!("payments/{no}"), "SUCCEEDED").await;
        let books = shop.channel(kind).books();
        assert_has(
            &paid,
            json!({"paid_amount": "19.90", "channel_serial": books.payments[0].serial}),
        );
        shop.create_refund(&refund_no, &no, "2.68").await.is(201);
        shop.reaches(&format!("refunds/{refund_no}"), "SUCCEEDED")
            .await;
        let books = shop.channel(kind).books();
        assert_eq!((books.received_fen(), books.paid_out_fen()), (1990, 268));
    }
    assert!(shop.callbacks().is_empty() && shop.open_issues().await.is_empty());
}

#[tokio::test]
async fn a_checkout_is_kept_for_repeats_until_it_cannot_be_paid() {
    let mut shop = Shop::unheard(PATIENT).await;
    for kind in KINDS {
        let no = kind.to_string();
        let created = shop.order(kind, &no, "1.00").await;
        let link = text(&created["checkout"]["qr_code"]);
        shop.restart().await;
        let repeat = shop
            .post("/v1/payments", order(kind, &no, "1.00"))
            .await
            .is(200);
        assert_eq!(repeat, created);
        assert_eq!(shop.payment(&no).await, created);
        assert_eq!(shop.channel(kind).calls(Operation::Create), 1);
        assert!(!shop.read("events").await.to_string().contains(link));

        shop.scan(kind, &created);
        let refreshed = shop.act(&format!("payments/{no}/refresh")).await.is(200);
        assert_has(&refreshed, json!({"status": "SUCCEEDED", "checkout": null}));
    }
}

#[tokio::test]
async fn what_a_channel_would_refuse_is_refused_before_anything_is_recorded() {
    let shop = Shop::unheard(PATIENT).await;
    shop.sale(Kind::Huifu, "P0", "1.00").await;
    let events = shop.event_count().await;
    let cases = [
        (Kind::Huifu, json!({"method": null}), "method"),
        (Kind::Huifu, json!({"amount": "1.005"}), "amount"),
        (Kind::Huifu, json!({"currency": "USD"}), "currency"),
        (
            Kind::Huifu,
            json!({"method": "wechat_jsapi"}),
            "payer.open_id",
        ),
        (Kind::Leshouying, json!({"method": "barcode"}), "method"),
        (
            Kind::Leshouying,
            json!({"settlement": "delayed"}),
            "settlement",
        ),
    ];
    for (kind, changes, field) in cases {
        let reply = shop
            .post("/v1/payments", with(order(kind, "P1", "1.00"), changes))
            .await;
        assert_eq!(reply.refused(422, "invalid_input")["field"], field);
    }
    let refund =
        json!({"refund_no": "R1", "payment_no": "P0", "amount": "1.00", "reason": "x".repeat(85)});
    assert_eq!(
        shop.post("/v1/refunds", refund).await.is(422)["field"],
        "reason"
    );
    assert_eq!(shop.event_count().await, events);
    assert_eq!(
        KINDS.map(|kind| shop.channel(kind).calls(Operation::Create)),
        [1, 0]
    );
}

#[tokio::test]
async fn silence_is_a_201_and_a_query_finds_out() {
    let shop = Shop::unheard(BRISK).await;
    let huifu = shop.channel(Kind::Huifu);
    huifu
        .set(Switch::LoseRequest.on(Operation::Create).times(1))
        .unwrap();
    assert_eq!(
        shop.order(Kind::Huifu, "lost", "1.00").await["status"],
        "CREATE_UNKNOWN"
    );
    huifu
        .set(Switch::LoseReply.on(Operation::Create).times(1))
        .unwrap();
    let landed = shop.order(Kind::Huifu, "landed", "1.00").await;
    assert_has(
        &landed,
        json!({"status": "CREATE_UNKNOWN", "checkout": null}),
    );
    shop.scan(Kind::Huifu, &landed);
    shop.reaches("payments/landed", "SUCCEEDED").await;
    shop.reaches("payments/lost", "CREATE_FAILED").await;
    assert_eq!(huifu.calls(Operation::Create), 2);
}

#[tokio::test]
async fn an_early_no_such_trade_does_not_stop_a_payment() {
    let shop = Shop::unheard(PATIENT).await;
    let huifu = shop.channel(Kind::Huifu);
    huifu
        .set(
            Switch::DelayRequest
                .on(Operation::Create)
                .delay(Duration::from_secs(4)),
        )
        .unwrap();
    let (created, early) = tokio::join!(shop.order(Kind::Huifu, "P1", "1.00"), async {
        wait_until("the create is in transit", || {
            huifu.fired(Switch::DelayRequest) == 1
        })
        .await;
        shop.act("payments/P1/refresh").await.is(200)
    });
    assert_eq!(early["status"], "CREATED");
    shop.scan(Kind::Huifu, &created);
    assert_eq!(
        shop.act("payments/P1/refresh").await.is(200)["status"],
        "SUCCEEDED"
    );
}

#[tokio::test]
async fn a_client_that_hangs_up_cancels_neither_the_call_nor_its_record() {
    let shop = Shop::unheard(PATIENT).await;
    let huifu = shop.channel(Kind::Huifu);
    huifu.set(Switch::Latency.on(Operation::Create)).unwrap();
    let request =
        shop.request(Method::POST, "/v1/payments")
            .json(&order(Kind::Huifu, "P1", "1.00"));
    tokio::select! {
        _ = request.send() => panic!("the reply came before the client hung up"),
        () = wait_until("the channel has it", || huifu.fired(Switch::Latency) == 1) => {}
    }
    let payment = shop.reaches("payments/P1", "PREPAY_CREATED").await;
    assert!(payment["checkout"]["qr_code"].is_string());
}

#[tokio::test]
async fn a_close_goes_as_soon_as_it_may_and_a_payment_after_it_is_returned_once() {
    let shop = Shop::called_back(&[PATIENT, &["--close-min-age=2s"]].concat()).await;
    for kind in KINDS {
        let (channel, no) = (shop.channel(kind), kind.to_string());
        channel.set_close_min_age(Duration::from_secs(1));
        let created = shop.order(kind, &no, "5.00").await;
        assert_eq!(
            shop.act(&format!("payments/{no}/close")).await.is(200)["status"],
            "CLOSING"
        );
        assert_eq!(
            shop.reaches(&format!("payments/{no}"), "CLOSED").await["close_attempts"],
            1
        );
        assert_eq!(channel.books().payments[0].status, PaymentStatus::Closed);

        channel.set(Switch::PayableAfterClose).unwrap();
        channel.set(Switch::RepeatCallback).unwrap();
        shop.scan(kind, &created);
        let returned = shop
            .until(&format!("payments/{no}"), "refunded_amount", "5.00")
            .await;
        shop.await_callbacks(kind).await;
        assert_eq!(returned["status"], "STRANDED");
        assert_eq!(
            (
                channel.calls(Operation::Refund),
                channel.books().paid_out_fen()
            ),
            (1, 500)
        );
        let issues = shop.list(&format!("/v1/issues?business_no={no}")).await;
        assert_eq!(issues.len(), 1, "{issues:?}");
        assert_has(
            &issues[0],
            json!({"type": "PAYMENT_ORDER_CANCELLED", "status": "resolved"}),
        );
    }
}

#[tokio::test]
async fn a_close_round_first_asks_whether_the_last_close_took_and_whether_it_was_paid() {
    let shop = Shop::unheard(BRISK).await;
    let huifu = shop.channel(Kind::Huifu);
    huifu.set(Switch::LoseReply.on(Operation::Close)).unwrap();
    shop.order(Kind::Huifu, "closed", "1.00").await;
    shop.act("payments/closed/close").await.is(200);
    assert_eq!(
        shop.reaches("payments/closed", "CLOSED").await["close_attempts"],
        1
    );
    assert!(huifu.fired(Switch::LoseReply) == 1 && huifu.calls(Operation::CloseQuery) >= 1);

    shop.scan(Kind::Huifu, &shop.order(Kind::Huifu, "paid", "1.00").await);
    shop.act("payments/paid/close").await.is(200);
    assert_eq!(
        shop.reaches("payments/paid", "SUCCEEDED").await["close_attempts"],
        0
    );
    assert!(shop.open_issues().await.is_empty());
}

#[tokio::test]
async fn an_unclosable_order_is_watched_after_three_closes_and_its_money_returned() {
    let shop = Shop::unheard(BRISK).await;
    let watch = async |kind: Kind| {
        let (channel, no) = (shop.channel(kind), kind.to_string());
        channel.set(Switch::Unclosable).unwrap();
        let created = shop.order(kind, &no, "3.00").await;
        shop.act(&format!("payments/{no}/close")).await.is(200);
        shop.issue("PAYMENT_CLOSE_UNCONFIRMED", &no).await;
        assert_eq!(shop.payment(&no).await["status"], "CANCEL_UNCONFIRMED");
        shop.scan(kind, &created);
        shop.until(&format!("payments/{no}"), "refunded_amount", "3.00")
            .await;
        assert_eq!(
            (
                channel.calls(Operation::Close),
                channel.books().paid_out_fen()
            ),
            (3, 300)
        );
    };
    futures::future::join_all(KINDS.map(watch)).await;
    assert!(shop.open_issues().await.is_empty());
}

#[tokio::test]
async fn a_close_query_that_says_paid_while_the_query_is_unreadable_waits_for_a_person_calmly() {
    let shop = Shop::unheard(BRISK).await;
    let huifu = shop.channel(Kind::Huifu);
    huifu.set(Switch::Unsigned.on(Operation::Query)).unwrap();
    huifu.set(Switch::SlowClose).unwrap();
    let created = shop.order(Kind::Huifu, "P1", "1.00").await;
    shop.act("payments/P1/close").await.is(200);
    wait_until("a close is pending", || huifu.fired(Switch::SlowClose) > 0).await;
    shop.scan(Kind::Huifu, &created);
    shop.issue("PAYMENT_CLOSE_CONFLICT", "P1").await;
    let (before, began) = (huifu.calls(Operation::Query), std::time::Instant::now());
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(huifu.calls(Operation::Query) - before <= 2 * began.elapsed().as_secs() + 2);
    huifu.clear_all();
    shop.until("payments/P1", "paid_amount", "1.00").await;
}

#[tokio::test]
async fn a_barcode_is_queried_while_the_payer_waits_and_its_code_is_kept_nowhere() {
    let shop = Shop::unheard(PATIENT).await;
    shop.channel(Kind::Huifu)
        .set(Switch::PayerEntersPin)
        .unwrap();
    let code = "134567890123456789";
    let at_till = json!({"method": "barcode", "payer": {"auth_code": code, "ip": "203.0.113.7"}});
    let created = shop
        .post(
            "/v1/payments",
            with(order(Kind::Huifu, "P1", "8.00"), at_till),
        )
        .await
        .is(201);
    assert_eq!(created["status"], "PREPAY_CREATED");
    shop.scan(Kind::Huifu, &created);
    shop.reaches("payments/P1", "SUCCEEDED").await;
    let kept = [
        shop.read("events").await,
        shop.read("payments/P1/timeline").await,
        shop.node.log().into(),
    ];
    assert!(!Value::from(kept).to_string().contains(code));
}

#[tokio::test]
async fn a_confirm_whose_reply_is_lost_is_found_by_query_and_excludes_refunds() {
    let shop = Shop::unheard(BRISK).await;
    let huifu = shop.channel(Kind::Huifu);
    let delayed = with(
        order(Kind::Huifu, "P1", "100.00"),
        json!({"settlement": "delayed"}),
    );
    shop.scan(
        Kind::Huifu,
        &shop.post("/v1/payments", delayed).await.is(201),
    );
    shop.act("payments/P1/refresh").await.is(200);
    huifu.set(Switch::LoseReply.on(Operation::Confirm)).unwrap();
    for _ in 0..2 {
        shop.act("payments/P1/confirm").await.is(200);
    }
    shop.create_refund("R1", "P1", "1.00").await.is(409);
    shop.until("payments/P1", "confirm_status", "SUCCEEDED")
        .await;
    assert_eq!(
        (
            huifu.fired(Switch::LoseReply),
            huifu.calls(Operation::Confirm)
        ),
        (1, 1)
    );
    assert_eq!(huifu.books().payments[0].unconfirmed_fen(), 0);
}

#[tokio::test]
async fn nobody_can_mark_a_payment_paid_and_a_success_that_does_not_fit_is_not_fulfilled() {
    let shop = Shop::unheard(PATIENT).await;
    let faults = [
        (Switch::WrongAmount, "PAYMENT_AMOUNT_MISMATCH"),
        (Switch::WrongMerchant, "PAYMENT_COLLECTOR_UNKNOWN"),
    ];
    for kind in KINDS {
        for (switch, issue) in faults {
            let no = format!("{kind}-{switch}");
            let created = shop.order(kind, &no, "1.00").await;
            shop.report_paid(&no, "1.00").await.is(409);
            shop.scan(kind, &created);
            shop.channel(kind).set(switch.always().times(1)).unwrap();
            assert_eq!(
                shop.act(&format!("payments/{no}/refresh")).await.is(200)["status"],
                "MISMATCHED"
            );
            shop.issue(issue, &no).await;
        }
        assert_eq!(shop.channel(kind).calls(Operation::Refund), 0);
    }
}
