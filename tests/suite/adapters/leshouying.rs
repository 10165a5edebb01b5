//! The Leshouying adapter against scripted replies and callbacks.

use std::sync::Arc;

use counterfoil::channels::{Adapter, Checkout, Claim, Notice, Payer};
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::report::Outcome::*;
use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::script::Script;
use super::{MERCHANT, at, close, connect, payment, refund, with};

pub const KEY: &str = "TEST_ONLY_KEY_123";

async fn scripted() -> (Script, Arc<dyn Adapter>) {
    let script = Script::start().await;
    let settings = json!({"inst_no": "INST_TEST", "key": KEY, "base_url": script.url});
    (script, connect("leshouying", settings, None))
}

pub fn signed(fields: Value) -> String {
    let members = fields.as_object().unwrap().iter();
    let mut members =
        Vec::from_iter(members.filter_map(|(name, value)| Some((name, value.as_str()?))));
    members.sort();
    let text = String::from_iter(
        members
            .iter()
            .map(|(name, value)| format!("{name}={value}&")),
    );
    let sign = hex::encode(Md5::digest(format!("{text}key={KEY}")));
    with(fields, json!({"sign": sign})).to_string()
}

fn answer(result: &str, more: Value) -> String {
    signed(with(
        json!({"return_code": "SUCCESS", "result_code": result}),
        more,
    ))
}

fn ours(method: &str) -> Payment {
    let mut payment = payment("P1", method, "19.90", at("2026-09-17T16:00:00Z"));
    payment.receipt.channel_serial = Some("T1".to_owned());
    payment
}

/// Both vectors are from the tests of Combo, a third party's client.
#[tokio::test]
async fn signatures_keep_empty_strings_and_drop_nulls() {
    let (_script, adapter) = scripted().await;
    let vectors = [
        json!({"empty": "", "inst_no": "INST_TEST", "mch_no": "MCH_TEST_001", "total_amount": 100,
            "absent": null, "sign": "182a863b3fdb32adb2991e78f67ab151"}),
        json!({"body": "充值", "empty": "", "memo": "a=b&c", "sign": "87144475138103c4b423d200d37455d6"}),
    ];
    for vector in vectors {
        let read = |changes| adapter.callback(with(vector.clone(), changes).to_string().as_bytes());
        assert_eq!(read(json!({})).unwrap().notice, Notice::Nothing);
        for changes in [
            json!({"empty": null}),
            json!({"new": "1"}),
            json!({"new": []}),
            json!({"sign": ""}),
        ] {
            assert!(read(changes).unwrap_err().refusal.text.contains("FAIL"));
        }
    }
}

#[tokio::test]
async fn one_word_means_different_things_to_different_calls() {
    let (script, adapter) = scripted().await;
    let (payment, now) = (ours("wechat_qr"), at("2026-09-19T00:00:00Z"));
    let refund = refund("R1", "1.00", now);
    let echo = json!({"pay_trace_no": "P1", "close_trace_no": "C1", "refund_trace_no": "R1"});
    let others = json!({"pay_trace_no": "P2", "close_trace_no": "C2", "refund_trace_no": "R2"});
    let cases = [
        (
            answer("PAY_SUCCESS", echo.clone()),
            [Pending, Succeeded, Closed, Succeeded, Succeeded],
        ),
        (answer("PAY_IN_PROCESS", echo.clone()), [Pending; 5]),
        (answer("PAY_FAIL", echo.clone()), [Failed; 5]),
        (
            answer("PAY_SUCEESS", echo.clone()),
            [Unknown, Unknown, Closed, Unknown, Unknown],
        ),
        (answer("SUCCESS", echo.clone()), [Unknown; 5]),
        (
            signed(with(echo.clone(), json!({"return_code": "SUCCESS"}))),
            [Unknown; 5],
        ),
        (
            signed(json!({"return_code": "FAIL"})),
            [Failed, Unknown, Unknown, Unknown, Unknown],
        ),
        (json!({"return_code": "FAIL"}).to_string(), [Unknown; 5]),
        (answer("PAY_SUCCESS", others), [Unknown; 5]),
        (
            answer("PAY_FAIL", json!({})),
            [Unknown, Unknown, Unknown, Unknown, Failed],
        ),
        (
            answer("PAY_FAIL", with(echo, json!({"mch_no": "other"}))),
            [Unknown; 5],
        ),
    ];
    for (reply, expected) in cases {
        script.say(200, &reply);
        let reports = [
            adapter.create(&payment, &Payer::default()).await.report,
            adapter.query(&payment).await,
            adapter.close(&payment, &close("C1", now)).await,
            adapter.refund(&payment, &refund).await,
            adapter.query_refund(&payment, &refund).await,
        ];
        assert!(reports.iter().all(|report| !report.retryable));
        assert_eq!(reports.map(|report| report.outcome), expected, "{reply}");
    }
}

#[tokio::test]
async fn a_refund_whose_reply_has_no_refund_no_is_found_by_our_number_and_time() {
    let (script, adapter) = scripted().await;
    let (payment, refund) = (
        ours("wechat_qr"),
        refund("R1", "1.67", at("2026-09-19T16:00:01Z")),
    );
    script.say(
        200,
        answer(
            "PAY_IN_PROCESS",
            json!({"refund_trace_no": "R1", "refund_no": ""}),
        ),
    );
    let report = adapter.refund(&payment, &refund).await;
    assert_eq!(
        (report.outcome, report.evidence.channel_serial),
        (Pending, None)
    );
    let sent = script.last();
    assert_eq!(
        [&sent["refund_fee"], &sent["pay_time"], &sent["trade_no"]],
        ["167", "20260920000001", "T1"]
    );
    adapter.query_refund(&payment, &refund).await;
    let asked = script.last();
    assert_eq!(
        [&asked["refund_trace_no"], &asked["refund_time"]],
        ["R1", "20260920000001"]
    );
    assert_eq!(asked.get("refund_no"), None);
    script.say(
        200,
        answer(
            "PAY_SUCCESS",
            json!({"refund_trace_no": "R1", "refund_fee": "1.67"}),
        ),
    );
    assert_eq!(
        adapter.query_refund(&payment, &refund).await.outcome,
        Unknown
    );
}

#[tokio::test]
async fn pay_info_uses_the_wallets_names() {
    let (script, adapter) = scripted().await;
    script.say(
        200,
        answer(
            "PAY_SUCCESS",
            json!({"pay_trace_no": "P1", "packages": "prepay_id=1"}),
        ),
    );
    let created = adapter
        .create(&ours("wechat_jsapi"), &Payer::default())
        .await;
    let expected = Checkout::PayInfo(r#"{"package":"prepay_id=1"}"#.to_owned());
    assert_eq!(created.checkout, Some(expected));
}

#[tokio::test]
async fn a_callback_is_only_a_prompt_and_a_refunds_is_no_payment() {
    let (_script, adapter) = scripted().await;
    let common = json!({
        "pay_trace_no": "P1", "pay_time": "20260918000000", "trade_no": "T1", "total_amount": "1990",
        "inst_no": "INST_TEST", "mch_no": MERCHANT, "user_id": null, "not_yet_invented": "1",
    });
    let cases = [
        (
            "PAY_SUCCESS",
            json!({"o_trade_no": ""}),
            Some(Claim::PaymentSucceeded),
        ),
        (
            "PAY_SUCCESS",
            json!({"o_trade_no": "T0"}),
            Some(Claim::RefundSucceeded),
        ),
        (
            "PAY_SUCCESS",
            json!({"trade_type": "2"}),
            Some(Claim::RefundSucceeded),
        ),
        (
            "TRADE_REFUND_FAIL",
            json!({"o_trade_no": "T0"}),
            Some(Claim::RefundFailed),
        ),
        ("PAY_FAIL", json!({}), None),
    ];
    for (result, more, expected) in cases {
        let body = answer(result, with(common.clone(), more));
        let callback = adapter.callback(body.as_bytes()).unwrap();
        assert!(
            callback
                .acknowledgement
                .text
                .contains(r#""return_code":"SUCCESS""#)
        );
        let Notice::Prompt {
            trace_no, claim, ..
        } = callback.notice
        else {
            panic!("{callback:?}")
        };
        assert_eq!((&*trace_no, claim), ("P1", expected));
    }
    let foreign = answer("PAY_SUCCESS", with(common, json!({"inst_no": "OTHER"})));
    assert!(adapter.callback(foreign.as_bytes()).is_err());
}
