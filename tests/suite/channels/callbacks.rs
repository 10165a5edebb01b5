//! Callbacks: early, late, repeated, forged, misdirected and untrue.

use counterfoil::sandbox::{Kind, Operation, Order, Switch};
use futures::future::join_all;
use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::shop::{BRISK, KINDS, PATIENT, Shop, order, wait_until};
use crate::service::{Reply, assert_has, eventually, send, text, with};

async fn url_of(shop: &Shop, kind: Kind) -> String {
    text(&shop.read(&format!("channels/{kind}")).await["callback_url"]).to_owned()
}

async fn deliver(shop: &Shop, url: &str, body: impl Into<reqwest::Body>) -> Reply {
    send(shop.http.post(url).body(body)).await.unwrap()
}

/// A Leshouying callback that claims a success, signed with the channel's key.
async fn claim(shop: &Shop, fields: Value) {
    let fields = with(
        json!({"return_code": "SUCCESS", "result_code": "PAY_SUCCESS"}),
        fields,
    );
    let mut pairs: Vec<_> = fields
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| format!("{name}={}&", text(value)))
        .collect();
    pairs.sort();
    let key = shop.channel(Kind::Leshouying).settings()["key"].clone();
    let sign = hex::encode(Md5::digest(format!("{}key={}", pairs.concat(), text(&key))));
    let body = with(fields, json!({"sign": sign})).to_string();
    let reply = deliver(shop, &url_of(shop, Kind::Leshouying).await, body).await;
    assert_eq!(reply.is(200)["return_code"], "SUCCESS");
}

#[tokio::test]
async fn callbacks_conclude_at_once_and_an_old_one_changes_nothing() {
    let shop = Shop::called_back(PATIENT).await;
    shop.channel(Kind::Huifu)
        .set(Switch::UnfreezeCallback)
        .unwrap();
    for kind in KINDS {
        let (channel, no) = (shop.channel(kind), kind.to_string());
        channel.set(Switch::RepeatCallback).unwrap();
        channel.set(Switch::SlowRefund).unwrap();
        shop.scan(kind, &shop.order(kind, &no, "20.00").await);
        shop.reaches(&format!("payments/{no}"), "SUCCEEDED").await;
        for refund_no in [format!("{kind}-a"), format!("{kind}-b")] {
            let refund = shop.create_refund(&refund_no, &no, "5.00").await.is(201);
            channel.complete_refund(text(&refund["trace_no"])).unwrap();
            shop.reaches(&format!("refunds/{refund_no}"), "SUCCEEDED")
                .await;
        }
        channel
            .notify_refund(&channel.books().payouts[0].serial)
            .unwrap();
        shop.await_callbacks(kind).await;
        assert_eq!(channel.activity().callbacks.unacknowledged, 0);
        assert_eq!(shop.payment(&no).await["refunded_amount"], "10.00");
        let timeline = shop.list(&format!("/v1/payments/{no}/timeline")).await;
        let success = timeline
            .iter()
            .find(|entry| entry["type"] == "payment.succeeded");
        assert_eq!(success.unwrap()["actor"], format!("channel:{kind}"));
    }
    assert_eq!(shop.channel(Kind::Huifu).calls(Operation::Query), 0);
    assert!(shop.open_issues().await.is_empty());
}

#[tokio::test]
async fn a_callback_that_overtakes_its_reply_still_counts() {
    let shop = Shop::called_back(PATIENT).await;
    for kind in KINDS {
        let (channel, no) = (shop.channel(kind), kind.to_string());
        channel.set(Switch::EarlyCallback).unwrap();
        shop.order(kind, &no, "3.00").await;
        shop.reaches(&format!("payments/{no}"), "SUCCEEDED").await;
        shop.create_refund(&no, &no, "3.00").await.is(201);
        shop.reaches(&format!("refunds/{no}"), "SUCCEEDED").await;
        assert_eq!(
            (
                channel.fired(Switch::EarlyCallback),
                channel.activity().callbacks.unacknowledged
            ),
            (2, 0)
        );
    }
    assert!(shop.open_issues().await.is_empty());
}

#[tokio::test]
async fn an_order_is_paid_whether_its_failed_attempt_is_heard_first_or_last() {
    let shop = Shop::called_back(PATIENT).await;
    for (kind, failure_first) in KINDS
        .into_iter()
        .flat_map(|kind| [(kind, true), (kind, false)])
    {
        let order_no = format!("{kind}-{failure_first}");
        let attempt = async |name| {
            let asked = with(
                order(kind, &format!("{order_no}-{name}"), "1.00"),
                json!({"order_no": order_no}),
            );
            shop.post("/v1/payments", asked).await.is(201)
        };
        let (failing, paying) = (attempt("a").await, attempt("b").await);
        for fails in [failure_first, !failure_first] {
            match fails {
                true => shop
                    .channel(kind)
                    .decline(text(&failing["trace_no"]))
                    .unwrap(),
                false => shop.scan(kind, &paying),
            }
            shop.await_callbacks(kind).await;
        }
        shop.reaches(&format!("payments/{order_no}-b"), "SUCCEEDED")
            .await;
        eventually("the other attempt has ended", async || {
            let status = shop.payment(&format!("{order_no}-a")).await["status"].take();
            (status == "CLOSED" || status == "CREATE_FAILED").then_some(())
        })
        .await;
    }
    assert!(shop.open_issues().await.is_empty());
}

#[tokio::test]
async fn a_new_field_is_accepted_and_a_flood_of_altered_ones_is_counted_and_not_stored() {
    let shop = Shop::called_back(PATIENT).await;
    for kind in KINDS {
        let (no, url) = (kind.to_string(), url_of(&shop, kind).await);
        shop.channel(kind)
            .set(Switch::UnknownField.on(Operation::PaymentCallback))
            .unwrap();
        shop.scan(kind, &shop.order(kind, &no, "1.00").await);
        shop.reaches(&format!("payments/{no}"), "SUCCEEDED").await;
        shop.await_callbacks(kind).await;
        let genuine = String::from_utf8(shop.callbacks().pop().unwrap().into()).unwrap();
        let altered = genuine.replace("added_next_year", "forged_field");
        assert_ne!(altered, genuine);

        let events = shop.event_count().await;
        let commands = async || shop.metric("counterfoil_commands_total").await;
        let before = commands().await;
        for reply in join_all((0..100).map(|_| deliver(&shop, &url, altered.clone()))).await {
            reply.is(400);
        }
        shop.until(
            &format!("channels/{kind}/health"),
            "rejected_callbacks",
            100,
        )
        .await;
        assert!(commands().await - before < 50.0);
        assert_eq!(shop.event_count().await, events);
        deliver(&shop, &format!("{url}0"), genuine).await.is(404);
    }
    assert!(!shop.node.log().contains("forged_field"));
}

#[tokio::test]
async fn a_callback_counts_only_for_the_account_that_it_came_through() {
    let shop = Shop::called_back(PATIENT).await;
    let other = shop.tenant("other").await;
    for kind in KINDS {
        let (channel, no) = (shop.channel(kind), kind.to_string());
        // The same keys, so that each signature holds.
        let twin = shop
            .connect(&shop.admin, &format!("{kind}-twin"), kind)
            .await;
        let foreign = shop.connect(&other, &no, kind).await;
        let created = shop.order(kind, &no, "1.00").await;
        for elsewhere in [&twin, &foreign] {
            let serial = channel.add_order(Order {
                number: text(&created["trace_no"]).into(),
                notify_url: Some(text(&elsewhere["callback_url"]).into()),
                date: channel.books().payments.len().to_string(),
                ..channel.books().payments[0].order.clone()
            });
            channel.pay(&serial.unwrap()).unwrap();
        }
        shop.await_callbacks(kind).await;
        assert_eq!(channel.activity().callbacks.unacknowledged, 0);
        let issue = shop
            .issue("PAYMENT_NOT_FOUND", text(&created["trace_no"]))
            .await;
        assert_eq!(issue["channel"], twin["name"]);
        assert_eq!(shop.payment(&no).await, created);
    }
    assert_eq!(other.open_issues().await, ["PAYMENT_NOT_FOUND"; 2]);
}

#[tokio::test]
async fn a_huifu_refund_callback_for_another_account_or_merchant_concludes_nothing() {
    let shop = Shop::called_back(PATIENT).await;
    let huifu = shop.channel(Kind::Huifu);
    shop.sale(Kind::Huifu, "P1", "5.00").await;
    shop.await_callbacks(Kind::Huifu).await;
    huifu
        .set(Switch::WrongMerchant.on(Operation::RefundCallback))
        .unwrap();
    huifu
        .set(Switch::Unsigned.on(Operation::RefundQuery))
        .unwrap();
    let refund = shop.create_refund("R1", "P1", "5.00").await.is(201);
    shop.issue("REFUND_QUERY_FAILED", "R1").await;
    assert_eq!(shop.read("refunds/R1").await["status"], "REFUNDING");

    let twin = shop.connect(&shop.admin, "twin", Kind::Huifu).await;
    deliver(
        &shop,
        text(&twin["callback_url"]),
        shop.callbacks().pop().unwrap(),
    )
    .await
    .is(200);
    let issue = shop
        .issue("REFUND_NOT_FOUND", text(&refund["trace_no"]))
        .await;
    assert_has(&issue, json!({"channel": "twin", "amount": "5.00"}));
}

#[tokio::test]
async fn a_leshouying_refund_callback_finds_its_payment_by_whichever_number_it_has() {
    let shop = Shop::called_back(PATIENT).await;
    let channel = shop.channel(Kind::Leshouying);
    let paid = shop.sale(Kind::Leshouying, "P1", "5.00").await;
    shop.await_callbacks(Kind::Leshouying).await;
    channel.set(Switch::SlowRefund).unwrap();
    for (refund_no, switch) in [
        ("R1", Switch::CallbackNamesRefund),
        ("R2", Switch::DropCallback),
    ] {
        channel.set(switch).unwrap();
        let refund = shop.create_refund(refund_no, "P1", "1.00").await.is(201);
        channel.complete_refund(text(&refund["trace_no"])).unwrap();
        wait_until("the switch fires", || channel.fired(switch) > 0).await;
        if switch == Switch::DropCallback {
            claim(
                &shop,
                json!({"pay_trace_no": "theirs", "o_trade_no": paid["channel_serial"]}),
            )
            .await;
        }
        shop.reaches(&format!("refunds/{refund_no}"), "SUCCEEDED")
            .await;
    }
    assert!(shop.open_issues().await.is_empty());
    claim(
        &shop,
        json!({"pay_trace_no": "theirs", "o_trade_no": "unheard-of"}),
    )
    .await;
    assert_eq!(shop.open_issues().await, ["REFUND_NOT_FOUND"]);
}

#[tokio::test]
async fn a_leshouying_success_that_queries_do_not_bear_out_is_an_issue_even_across_a_restart() {
    let mut shop = Shop::called_back(BRISK).await;
    let unpaid = shop.order(Kind::Leshouying, "unpaid", "1.00").await;
    let kept = shop.sale(Kind::Leshouying, "kept", "1.00").await;
    claim(&shop, json!({"pay_trace_no": unpaid["trace_no"]})).await;
    claim(
        &shop,
        json!({"pay_trace_no": kept["trace_no"], "o_trade_no": kept["channel_serial"]}),
    )
    .await;
    shop.restart().await;
    shop.issue("PAYMENT_QUERY_CONFLICT", "unpaid").await;
    shop.issue("REFUND_NOT_FOUND", "kept").await;
    assert_eq!(shop.payment("unpaid").await["status"], "PREPAY_CREATED");

    // One whose first query merely lags is no issue.
    let lagging = shop.order(Kind::Leshouying, "lagging", "1.00").await;
    shop.channel(Kind::Leshouying)
        .set(Switch::DropCallback)
        .unwrap();
    claim(&shop, json!({"pay_trace_no": lagging["trace_no"]})).await;
    eventually("it is queried", async || {
        shop.payment("lagging").await["last_reconciled_at"]
            .as_str()
            .map(drop)
    })
    .await;
    shop.scan(Kind::Leshouying, &lagging);
    eventually("every claim is settled", async || {
        (shop.sql("SELECT count(*) FROM callback_claim").await == "0").then_some(())
    })
    .await;
    assert!(
        shop.list("/v1/issues?type=PAYMENT_QUERY_CONFLICT&business_no=lagging")
            .await
            .is_empty()
    );
}

#[tokio::test]
async fn a_signed_callback_that_cannot_be_read_brings_a_query_even_after_an_ending() {
    let shop = Shop::called_back(&[PATIENT, &["--close-min-age=1s"]].concat()).await;
    let huifu = shop.channel(Kind::Huifu);
    huifu.set(Switch::PayableAfterClose).unwrap();
    huifu.set(Switch::SlowRefund).unwrap();
    let created = shop.order(Kind::Huifu, "P1", "1.00").await;
    shop.act("payments/P1/close").await.is(200);
    shop.reaches("payments/P1", "CLOSED").await;

    let garble = |callback| huifu.set(Switch::UnknownStatus.on(callback)).unwrap();
    garble(Operation::PaymentCallback);
    garble(Operation::RefundCallback);
    shop.scan(Kind::Huifu, &created);
    shop.reaches("payments/P1", "STRANDED").await;
    let path = format!("refunds/stranded-{}", text(&created["trace_no"]));
    let refund = shop.reaches(&path, "REFUNDING").await;
    huifu.complete_refund(text(&refund["trace_no"])).unwrap();
    shop.reaches(&path, "SUCCEEDED").await;
    assert!(huifu.fired(Switch::UnknownStatus) >= 2);
}
