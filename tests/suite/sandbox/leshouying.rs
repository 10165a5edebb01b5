//! The Leshouying simulator, and its dangerous answers.

use counterfoil::sandbox::{Operation, Switch};
use serde_json::{Value, json};

use super::merchant::{Merchant, TIME, assert_has, with};

const LATER: &str = "20270104130000";

impl Merchant {
    async fn with_paid_order() -> Self {
        let merchant = Self::start().await;
        merchant.leshouying_order("prepay", "P1", json!({})).await;
        merchant.sandbox.leshouying().pay("P1").unwrap();
        merchant
    }

    /// The result code, or "FAIL" if the call itself failed.
    async fn code(&self, service: &str, fields: Value) -> String {
        let reply = self.leshouying(service, fields).await;
        let code = reply["result_code"]
            .as_str()
            .or(reply["return_code"].as_str());
        code.unwrap().into()
    }

    async fn order_code(&self, number: &str, time: &str) -> String {
        self.code(
            "queryorder",
            json!({"pay_trace_no": number, "pay_time": time}),
        )
        .await
    }

    async fn send_refund(&self, number: &str, time: &str, fen: i64) -> String {
        let refund = json!({"refund_trace_no": number, "refund_fee": fen, "pay_time": time});
        self.code("refundorder", with(refund, json!({"pay_trace_no": "P1"})))
            .await
    }

    async fn refund_code(&self, number: &str, time: &str) -> String {
        self.code(
            "queryrefund",
            json!({"refund_trace_no": number, "refund_time": time}),
        )
        .await
    }
}

#[tokio::test]
async fn each_scene_creates_an_unpaid_order_and_calls_that_success() {
    let merchant = Merchant::start().await;
    let scenes = [
        ("prepay", "qrcode"),
        ("h5pay", "code_url"),
        ("jspay", "packages"),
        ("minipay", "packages"),
    ];
    for (scene, checkout) in scenes {
        let reply = merchant
            .leshouying_order(scene, scene, json!({"open_id": "o1"}))
            .await;
        assert_has(
            &reply,
            json!({"result_code": "PAY_SUCCESS", "total_amount": "10000"}),
        );
        assert!(reply[checkout].is_string(), "{reply}");
        assert_eq!(merchant.order_code(scene, TIME).await, "PAY_IN_PROCESS");
        assert_eq!(merchant.order_code(scene, LATER).await, "FAIL");
    }
    let channel = merchant.sandbox.leshouying();
    channel.set(Switch::NoQrCode).unwrap();
    let reply = merchant.leshouying_order("prepay", "P1", json!({})).await;
    assert_has(
        &reply,
        json!({"result_code": "PAY_IN_PROCESS", "qrcode": null}),
    );
    assert_eq!(channel.books().received_fen(), 0);
}

#[tokio::test]
async fn bad_requests_are_refused_with_their_cause() {
    let merchant = Merchant::start().await;
    let channel = merchant.sandbox.leshouying();
    channel.set(Switch::RequireCallbackUrl).unwrap();
    for (field, value) in [
        ("total_amount", json!("1.00")),
        ("pay_time", json!("20270104")),
        ("pay_type", json!("500")),
        ("notify_url", Value::Null),
        ("open_id", Value::Null),
    ] {
        let fields = json!({"open_id": "o1", field: value});
        let reply = merchant.leshouying_order("jspay", "P1", fields).await;
        assert!(
            reply["return_msg"].as_str().unwrap().contains(field),
            "{reply}"
        );
    }
    let forged = merchant.leshouying_request("prepay", json!({"sign": "0".repeat(32)}));
    let reply: Value = forged.send().await.unwrap().json().await.unwrap();
    assert_eq!(reply["return_msg"], "sign does not match");
    assert!(channel.books().payments.is_empty());

    let query = json!({"query_trace_no": "Q1", "trade_no": "1"});
    merchant.leshouying("queryorder", query.clone()).await;
    let reply = merchant.leshouying("queryorder", query).await;
    assert_eq!(
        reply["return_msg"],
        "query_trace_no must be new on each call"
    );
}

#[tokio::test]
async fn a_close_succeeds_once_and_never_on_a_paid_order() {
    let merchant = Merchant::with_paid_order().await;
    let channel = merchant.sandbox.leshouying();
    let close = async |number| {
        let serial = channel.payment(number).unwrap().serial;
        let fields = json!({"close_trace_no": "C1", "close_time": LATER, "trade_no": serial});
        merchant.code("closeorder", fields).await
    };
    merchant.leshouying_order("prepay", "P2", json!({})).await;
    merchant.leshouying_order("prepay", "P3", json!({})).await;
    assert_eq!(close("P1").await, "PAY_FAIL");
    assert_eq!(merchant.order_code("P1", TIME).await, "PAY_SUCCESS");
    assert_eq!(close("P2").await, "PAY_SUCCESS");
    assert_eq!(close("P2").await, "PAY_FAIL");
    assert_eq!(merchant.order_code("P2", TIME).await, "PAY_FAIL");
    channel.set(Switch::MisspeltClose).unwrap();
    assert_eq!(close("P3").await, "PAY_SUCEESS");
}

#[tokio::test]
async fn the_books_show_a_double_payout_and_a_second_order() {
    let merchant = Merchant::with_paid_order().await;
    let channel = merchant.sandbox.leshouying();
    let paid_out_after = async |time| {
        assert_eq!(merchant.send_refund("R1", time, 3000).await, "PAY_SUCCESS");
        channel.books().paid_out_fen()
    };
    assert_eq!(paid_out_after(TIME).await, 3000);
    assert_eq!(paid_out_after(TIME).await, 3000);
    assert_eq!(paid_out_after(LATER).await, 6000);
    channel.set(Switch::RepeatedRefundPaysAgain).unwrap();
    assert_eq!(paid_out_after(TIME).await, 9000);
    assert_eq!(merchant.send_refund("R2", TIME, 1001).await, "PAY_FAIL");
    assert_eq!(merchant.refund_code("R2", TIME).await, "PAY_FAIL");

    merchant.leshouying_order("prepay", "P1", json!({})).await;
    assert_eq!(channel.books().payments.len(), 1);
    channel.set(Switch::RepeatedOrderOpensAgain).unwrap();
    merchant.leshouying_order("prepay", "P1", json!({})).await;
    assert_eq!(channel.books().payments.len(), 2);
}

#[tokio::test]
async fn pay_fail_can_mean_missing_or_refunded() {
    let merchant = Merchant::with_paid_order().await;
    let channel = merchant.sandbox.leshouying();
    channel
        .set(Switch::RefuseRefundForNow.always().times(1))
        .unwrap();
    assert_eq!(merchant.send_refund("R1", LATER, 1).await, "FAIL");
    assert_eq!(merchant.refund_code("R1", LATER).await, "FAIL");
    channel.set(Switch::MissingReadsAsFailed).unwrap();
    channel.set(Switch::PaidReadsAsFailed).unwrap();
    assert_eq!(merchant.refund_code("R1", LATER).await, "PAY_FAIL");
    assert_eq!(merchant.order_code("P9", TIME).await, "PAY_FAIL");
    assert_eq!(merchant.order_code("P1", TIME).await, "PAY_SUCCESS");

    channel.set(Switch::SlowRefund).unwrap();
    assert_eq!(merchant.send_refund("R1", LATER, 1).await, "PAY_IN_PROCESS");
    channel.complete_refund("R1").unwrap();
    assert_eq!(merchant.refund_code("R1", LATER).await, "PAY_SUCCESS");
    assert_eq!(merchant.order_code("P1", TIME).await, "PAY_FAIL");
}

#[tokio::test]
async fn a_refund_callback_looks_like_the_payments() {
    let merchant = Merchant::with_paid_order().await;
    let channel = merchant.sandbox.leshouying();
    let paid = merchant.callbacks(channel).await.remove(0);
    assert_eq!(paid["sign"], merchant.md5(&paid));
    assert_has(
        &paid,
        json!({"result_code": "PAY_SUCCESS", "trade_type": "1"}),
    );

    merchant.send_refund("R1", LATER, 500).await;
    let refunded = merchant.callbacks(channel).await.remove(0);
    let differences = json!({
        "o_trade_no": paid["trade_no"],
        "trade_type": null,
        "sign": merchant.md5(&refunded),
    });
    assert_eq!(refunded, with(paid, differences));

    channel.set(Switch::CallbackNamesRefund).unwrap();
    channel
        .set(Switch::FalseFailure.on(Operation::RefundCallback))
        .unwrap();
    channel.notify_refund("R1").unwrap();
    let lie = json!({"result_code": "TRADE_REFUND_FAIL", "pay_trace_no": "R1"});
    assert_has(&merchant.callbacks(channel).await[0], lie);
    assert_eq!(channel.books().paid_out_fen(), 500);
    assert_eq!(channel.activity().callbacks.acknowledged, 3);
}

#[tokio::test]
async fn a_refund_query_names_its_refund_only_on_request() {
    let merchant = Merchant::with_paid_order().await;
    merchant.send_refund("R1", LATER, 500).await;
    let query = json!({"refund_trace_no": "R1", "refund_time": LATER});
    let bare = merchant.leshouying("queryrefund", query.clone()).await;
    assert_has(&bare, json!({"refund_trace_no": null, "refund_fee": null}));
    merchant
        .sandbox
        .leshouying()
        .set(Switch::EchoRefundQuery)
        .unwrap();
    let full = merchant.leshouying("queryrefund", query).await;
    assert_has(&full, json!({"refund_trace_no": "R1", "refund_fee": "500"}));
}
