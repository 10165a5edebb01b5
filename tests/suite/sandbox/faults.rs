//! The switches that both simulators share: the network, wrong answers and callbacks.

use std::time::Duration;

use counterfoil::sandbox::{Operation, Switch};
use serde_json::{Value, json};

use super::merchant::{Merchant, TIME, assert_has, eventually, original, with};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_failed_call_has_acted_or_not_as_its_switch_says() {
    let merchant = Merchant::start().await;
    let huifu = merchant.sandbox.huifu();
    merchant.huifu_order("P1", json!({})).await;
    huifu.pay("P1").unwrap();
    let refund = Operation::Refund;
    for (rule, status, acts) in [
        (Switch::LoseRequest.on(refund), None, false),
        (Switch::LoseReply.on(refund), None, true),
        (Switch::Dead.on(refund), None, false),
        (Switch::Latency.on(refund).delay(HOUR), None, true),
        (Switch::RateLimit.on(refund), Some(911), false),
        (Switch::GatewayError.on(refund), Some(923), true),
    ] {
        let (switch, number) = (rule.switch, rule.switch.to_string());
        huifu.set(rule.times(1)).unwrap();
        merchant.huifu_about("scanpay/query", "P1", json!({})).await;
        assert_eq!(huifu.fired(switch), 0);

        let fields = with(
            original("P1"),
            json!({"req_seq_id": number, "ord_amt": "1.00"}),
        );
        let request = merchant.huifu_request("scanpay/refund", fields);
        let patience = Duration::from_secs(if status.is_some() { 30 } else { 1 });
        let answer = async {
            let response = request.timeout(patience).send().await.ok()?;
            let status = response.status().as_u16();
            response.bytes().await.ok().map(|_| status)
        };
        assert_eq!(answer.await, status, "{switch}");
        eventually(|| huifu.fired(switch) == 1).await;
        assert_eq!(huifu.payout(&number).is_some(), acts, "{switch}");
    }
    assert_eq!(huifu.calls(refund), 6);
    assert!(huifu.activity().rules.is_empty());
}

#[tokio::test]
async fn a_delayed_request_lands_after_its_caller_has_gone() {
    let merchant = Merchant::start().await;
    let channel = merchant.sandbox.leshouying();
    channel
        .set(Switch::DelayRequest.always().delay(Duration::from_secs(1)))
        .unwrap();
    tokio::select! {
        _ = merchant.leshouying_order("prepay", "P1", json!({})) => panic!("answered at once"),
        () = eventually(|| channel.fired(Switch::DelayRequest) == 1) => {}
    }
    assert!(channel.payment("P1").is_none());
    eventually(|| channel.payment("P1").is_some()).await;
}

#[tokio::test]
async fn wrong_answers_are_well_signed_and_leave_the_books_true() {
    let merchant = Merchant::start().await;
    let (huifu, leshouying) = (merchant.sandbox.huifu(), merchant.sandbox.leshouying());
    merchant.huifu_order("P1", json!({})).await;
    merchant.leshouying_order("prepay", "P1", json!({})).await;
    let query = json!({"pay_trace_no": "P1", "pay_time": TIME});
    let other = "9999999999999999";
    for (switch, from_huifu, from_leshouying) in [
        (
            Switch::WrongAmount,
            json!({"trans_amt": "100.01"}),
            json!({"total_amount": "10001"}),
        ),
        (
            Switch::WrongMerchant,
            json!({"huifu_id": other}),
            json!({"mch_no": other}),
        ),
        (
            Switch::FalseFailure,
            json!({"trans_stat": "F"}),
            json!({"result_code": "PAY_FAIL"}),
        ),
        (
            Switch::UnknownStatus,
            json!({"trans_stat": "X"}),
            json!({"result_code": "PAY_UNDER_REVIEW"}),
        ),
        (
            Switch::OmitSerial,
            json!({"org_hf_seq_id": null}),
            json!({"trade_no": null}),
        ),
        (
            Switch::UnknownField,
            json!({"added_next_year": "新字段"}),
            json!({"added_next_year": "新字段"}),
        ),
    ] {
        for channel in [huifu, leshouying] {
            channel.set(switch.always().times(1)).unwrap();
        }
        assert_has(
            &merchant.huifu_about("scanpay/query", "P1", json!({})).await,
            from_huifu,
        );
        assert_has(
            &merchant.leshouying("queryorder", query.clone()).await,
            from_leshouying,
        );
    }
    for channel in [huifu, leshouying] {
        channel.pay("P1").unwrap();
        assert_eq!(channel.books().received_fen(), 10_000);
    }
}

#[tokio::test]
async fn a_reply_can_be_unsigned_forged_or_unsorted() {
    let merchant = Merchant::start().await;
    let (huifu, leshouying) = (merchant.sandbox.huifu(), merchant.sandbox.leshouying());
    let huifu_reply = async || {
        let request = merchant.huifu_request("scanpay/query", original("P1"));
        request.send().await.unwrap().text().await.unwrap()
    };
    huifu.set(Switch::UnsortedReply).unwrap();
    assert!(huifu_reply().await.starts_with(r#"{"data":{"resp_desc": "#));
    huifu.set(Switch::Unsigned).unwrap();
    assert!(!huifu_reply().await.contains("sign"));

    for (switch, has_sign) in [(Switch::BadSignature, true), (Switch::Unsigned, false)] {
        leshouying.set(switch).unwrap();
        let request = merchant.leshouying_request("queryorder", json!({}));
        let reply: Value = request.send().await.unwrap().json().await.unwrap();
        assert_ne!(reply["sign"], merchant.md5(&reply));
        assert_eq!(reply["sign"].is_string(), has_sign);
    }
}

#[tokio::test]
async fn callbacks_are_dropped_repeated_early_or_late() {
    let merchant = Merchant::start().await;
    let channel = merchant.sandbox.leshouying();
    channel.set(Switch::EarlyCallback).unwrap();
    merchant.leshouying_order("prepay", "P1", json!({})).await;
    assert_eq!(merchant.take_callbacks()[0]["result_code"], "PAY_SUCCESS");
    let refund =
        json!({"pay_trace_no": "P1", "pay_time": TIME, "refund_trace_no": "R1", "refund_fee": "1"});
    let reply = merchant.leshouying("refundorder", refund).await;
    assert_eq!(reply["result_code"], "PAY_IN_PROCESS");
    assert_eq!(merchant.take_callbacks()[0]["result_code"], "PAY_SUCCESS");

    for (switch, copies) in [(Switch::DropCallback, 0), (Switch::RepeatCallback, 3)] {
        channel.set(switch.always().times(1)).unwrap();
        channel.notify_payment("P1").unwrap();
        assert_eq!(merchant.callbacks(channel).await.len(), copies);
        assert_eq!(channel.fired(switch), 1);
    }

    let late = Switch::LateCallback.on(Operation::PaymentCallback);
    channel.set(late.delay(Duration::from_secs(1))).unwrap();
    channel.notify_payment("P1").unwrap();
    channel.notify_refund("R1").unwrap();
    let heard = merchant.callbacks(channel).await;
    let is_refund: Vec<_> = heard
        .iter()
        .map(|each| each["o_trade_no"].is_string())
        .collect();
    assert_eq!(is_refund, [true, false]);
}
