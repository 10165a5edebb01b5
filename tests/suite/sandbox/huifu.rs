//! The Huifu simulator's payments, closes, refunds, confirms and notifications.

use std::time::Duration;

use counterfoil::sandbox::{Operation, PaymentStatus, Switch};
use serde_json::{Value, json};

use super::merchant::{Merchant, assert_has, day, eventually, original, with};

/// A reply's code and status, such as "00000100 P".
fn verdict(reply: Value) -> String {
    let parts = [&reply["resp_code"], &reply["trans_stat"]];
    let parts: Vec<_> = parts.into_iter().filter_map(Value::as_str).collect();
    parts.join(" ")
}

impl Merchant {
    async fn ask(&self, service: &str, number: &str) -> String {
        verdict(self.huifu_about(service, number, json!({})).await)
    }

    async fn refund_verdict(&self, number: &str, amount: &str) -> String {
        verdict(self.huifu_refund("P1", number, amount).await)
    }

    async fn confirm(&self, number: &str, amount: &str) -> String {
        let split = json!({"acct_infos": [{"huifu_id": "1", "div_amt": amount}]});
        let fields = json!({"req_seq_id": number, "acct_split_bunch": split.to_string()});
        verdict(self.huifu_about("delaytrans/confirm", "P1", fields).await)
    }
}

#[tokio::test]
async fn the_makers_sdk_pays_refunds_and_verifies_notifications() {
    let merchant = Merchant::start().await;
    crate::python::run("huifu_sdk.py", &[merchant.sandbox.url()]).await;
    let huifu = merchant.sandbox.huifu();
    let books = huifu.books();
    assert_eq!((books.received_fen(), books.paid_out_fen()), (1230, 230));
    assert_eq!(huifu.fired(Switch::UnsortedReply), 1);
    eventually(|| huifu.activity().callbacks.acknowledged == 3).await;
}

#[tokio::test]
async fn the_gateway_refuses_what_it_cannot_authenticate() {
    let merchant = Merchant::start().await;
    let (huifu, path) = (merchant.sandbox.huifu(), "v3/trade/payment/scanpay/query");
    let good = merchant.huifu_envelope(original("P1"));
    for (path, change, status) in [
        (path, json!({}), 200),
        (path, json!({"data": original("P2")}), 922),
        (path, json!({"sys_id": "1"}), 921),
        (path, json!({"data": "{}"}), 412),
        (path, json!({"data": {"wx_data": {}}}), 412),
        ("v3/trade/payment/scanpay/close", json!({}), 404),
    ] {
        let request = merchant.post(huifu, path, &with(good.clone(), change));
        assert_eq!(request.send().await.unwrap().status(), status);
    }
    let url = format!("{}/huifu/{path}", merchant.sandbox.url());
    let untyped = merchant.http.post(url).body(good.to_string()).send().await;
    let reply: Value = untyped.unwrap().json().await.unwrap();
    assert_has(&reply, json!({"sign": null}));
    assert_eq!(reply["data"]["resp_code"], "10000000");
}

#[tokio::test]
async fn a_malformed_order_is_refused_by_the_name_of_its_field() {
    let merchant = Merchant::start().await;
    for (field, value) in [
        ("trans_amt", json!("1.005")),
        ("trans_amt", json!("1.5")),
        ("trans_amt", json!("0.00")),
        ("trans_amt", json!("-1.00")),
        ("trans_amt", json!(1.25)),
        ("goods_desc", json!("长".repeat(128))),
        ("goods_desc", json!("")),
        ("req_date", json!("20270230")),
        ("trade_type", json!("T_QR")),
        ("time_expire", json!("2027-01-04")),
        ("notify_url", json!(format!("{}?a=1", merchant.notify_url))),
    ] {
        let reply = merchant.huifu_order("P1", json!({field: value})).await;
        assert_eq!(reply["resp_code"], "10000000", "{field}");
        assert!(reply["resp_desc"].as_str().unwrap().contains(field));
    }
    let reply = merchant
        .huifu_order("P1", json!({"trade_type": "T_JSAPI"}))
        .await;
    assert_eq!(reply["resp_desc"], "wx_data is required");
    assert!(merchant.sandbox.huifu().books().payments.is_empty());
}

#[tokio::test]
async fn number_date_and_merchant_together_are_the_identity() {
    let merchant = Merchant::start().await;
    let order = async |fields| verdict(merchant.huifu_order("P1", fields).await);
    assert_eq!(order(json!({})).await, "00000100 P");
    assert_eq!(order(json!({})).await, "20000000");
    for other in [
        json!({"org_req_date": "20270105"}),
        json!({"huifu_id": "7"}),
    ] {
        let reply = merchant.huifu_about("scanpay/query", "P1", other).await;
        assert_eq!(verdict(reply), "23000001");
    }
    assert_eq!(order(json!({"req_date": "20270105"})).await, "00000100 P");
    assert_eq!(order(json!({"huifu_id": "7"})).await, "00000100 P");
    assert_eq!(merchant.sandbox.huifu().books().payments.len(), 3);
}

#[tokio::test]
async fn jsapi_gives_a_payment_sheet_and_a_barcode_pays_at_once() {
    let merchant = Merchant::start().await;
    let huifu = merchant.sandbox.huifu();
    let wechat = json!({"sub_appid": "wx1", "sub_openid": "o1"}).to_string();
    let fields = json!({"trade_type": "T_JSAPI", "wx_data": wechat});
    let reply = merchant.huifu_order("P0", fields).await;
    assert!(reply["pay_info"].as_str().unwrap().contains("\"package\""));

    let scan = async |number: &str, code: &str, date: String| {
        let fields = json!({
            "req_seq_id": number, "req_date": date, "auth_code": code,
            "trans_amt": "0.03", "goods_desc": "tea", "risk_check_data": "{}",
        });
        verdict(merchant.huifu("micropay", fields).await)
    };
    assert_eq!(scan("P1", "134000", day(-1)).await, "10000000");
    assert_eq!(scan("P1", "134000", day(0)).await, "00000000 S");
    assert_eq!(scan("P2", "994000", day(0)).await, "90000000 F");
    huifu.set(Switch::PayerEntersPin).unwrap();
    assert_eq!(scan("P3", "284000", day(0)).await, "00000100 P");
    assert_eq!(huifu.books().received_fen(), 3);
}

#[tokio::test]
async fn only_an_unpaid_order_that_is_old_enough_closes() {
    let merchant = Merchant::start().await;
    let huifu = merchant.sandbox.huifu();
    merchant.huifu_order("P1", json!({})).await;
    merchant.huifu_order("P2", json!({})).await;
    merchant
        .huifu_order("P3", json!({"trade_type": "U_NATIVE"}))
        .await;
    assert_eq!(merchant.ask("scanpay/close", "P1").await, "20000001");
    assert_eq!(merchant.ask("scanpay/closequery", "P1").await, "23000001");

    huifu.set_close_min_age(Duration::ZERO);
    assert_eq!(merchant.ask("scanpay/close", "P3").await, "23000004");
    huifu.set(Switch::Unclosable.always().times(1)).unwrap();
    assert_eq!(merchant.ask("scanpay/close", "P1").await, "90000000 F");
    huifu.set(Switch::SlowClose).unwrap();
    assert_eq!(merchant.ask("scanpay/close", "P1").await, "00000100 P");
    assert_eq!(merchant.ask("scanpay/close", "P2").await, "00000100 P");
    huifu.pay("P2").unwrap();
    huifu.finish_pending();
    assert_eq!(merchant.ask("scanpay/closequery", "P1").await, "00000000 S");
    assert_eq!(merchant.ask("scanpay/query", "P1").await, "00000000 F");
    let paid = merchant.huifu_about("scanpay/close", "P2", json!({})).await;
    assert_has(&paid, json!({"trans_stat": "F", "org_trans_stat": "S"}));

    assert!(huifu.pay("P1").is_err());
    huifu.set(Switch::PayableAfterClose).unwrap();
    huifu.pay("P1").unwrap();
    assert!(huifu.pay("P1").is_err());
}

#[tokio::test]
async fn an_order_expires_at_its_time() {
    let merchant = Merchant::start().await;
    let huifu = merchant.sandbox.huifu();
    huifu.set(Switch::CallbackOnClose).unwrap();
    let soon = chrono::Utc::now() + chrono::TimeDelta::hours(8) + chrono::TimeDelta::seconds(2);
    let expiry = json!({"time_expire": soon.format("%Y%m%d%H%M%S").to_string()});
    merchant.huifu_order("P1", expiry).await;
    eventually(|| huifu.payment("P1").unwrap().status == PaymentStatus::Expired).await;
    assert_eq!(merchant.callbacks(huifu).await[0]["trans_stat"], "F");
}

#[tokio::test]
async fn refunds_stop_at_the_last_fen_and_a_repeat_pays_once() {
    let merchant = Merchant::start().await;
    let huifu = merchant.sandbox.huifu();
    merchant.huifu_order("P1", json!({})).await;
    assert_eq!(merchant.refund_verdict("R1", "60.00").await, "23000000");
    huifu.pay("P1").unwrap();
    huifu.set(Switch::SlowRefund.always().times(1)).unwrap();
    assert_eq!(merchant.refund_verdict("R1", "60.00").await, "00000100 P");
    assert_eq!(
        merchant.ask("scanpay/refundquery", "R1").await,
        "00000000 P"
    );
    assert_eq!(merchant.refund_verdict("R2", "40.01").await, "23000003");
    huifu.finish_pending();
    assert_eq!(merchant.refund_verdict("R1", "60.00").await, "00000000 S");
    huifu.set(Switch::RefuseRepeatedRefund).unwrap();
    assert_eq!(merchant.refund_verdict("R1", "60.00").await, "20000000");

    for (switch, number, reply, query) in [
        (Switch::RefuseRefund, "R2", "22000004", "23000001"),
        (Switch::RefuseRefundForNow, "R2", "23000000", "23000001"),
        (Switch::Busy, "R2", "20000001", "23000001"),
        (Switch::FailRefund, "R2", "00000100 P", "00000000 F"),
        (Switch::FalseFailure, "R3", "90000000 F", "00000000 S"),
    ] {
        huifu.set(switch.on(Operation::Refund).times(1)).unwrap();
        assert_eq!(merchant.refund_verdict(number, "40.00").await, reply);
        assert_eq!(merchant.ask("scanpay/refundquery", number).await, query);
    }
    assert_eq!(merchant.refund_verdict("R4", "0.01").await, "23000003");
    let payment = huifu.payment("P1").unwrap();
    assert_eq!((payment.fee_fen, payment.fee_returned_fen), (60, 60));
    assert_eq!(huifu.books().paid_out_fen(), 10_000);
}

#[tokio::test]
async fn delayed_money_is_confirmed_net_of_its_fee_and_then_cannot_be_refunded() {
    let merchant = Merchant::start().await;
    let huifu = merchant.sandbox.huifu();
    merchant
        .huifu_order("P1", json!({"delay_acct_flag": "Y"}))
        .await;
    huifu.pay("P1").unwrap();
    assert_eq!(merchant.refund_verdict("R1", "50.00").await, "00000100 P");
    let query = merchant.huifu_about("scanpay/query", "P1", json!({})).await;
    assert_has(&query, json!({"fee_amt": "0.60", "unconfirm_amt": "49.70"}));

    assert_eq!(merchant.ask("delaytrans/confirm", "P1").await, "23000004");
    assert_eq!(merchant.confirm("C1", "50.00").await, "23000003");
    huifu.set(Switch::RefuseConfirm.always().times(1)).unwrap();
    assert_eq!(merchant.confirm("C1", "49.70").await, "22000005");
    assert_eq!(
        merchant.ask("delaytrans/confirmquery", "C1").await,
        "23000001"
    );
    huifu.set(Switch::SlowConfirm).unwrap();
    assert_eq!(merchant.confirm("C1", "49.70").await, "00000100 P");
    assert_eq!(merchant.confirm("C1", "49.70").await, "20000000");
    huifu.finish_pending();
    assert_eq!(
        merchant.ask("delaytrans/confirmquery", "C1").await,
        "00000000 S"
    );
    assert_eq!(merchant.refund_verdict("R2", "0.01").await, "23000003");
    assert_eq!(huifu.books().confirms[0].amount_fen, 4970);
}

#[tokio::test]
async fn a_notification_is_retried_three_times_unless_acknowledged() {
    let merchant = Merchant::start().await;
    let huifu = merchant.sandbox.huifu();
    let deaf = json!({"notify_url": format!("{}/deaf", merchant.notify_url)});
    merchant.huifu_order("P1", deaf).await;
    huifu.pay("P1").unwrap();
    assert_eq!(merchant.callbacks(huifu).await.len(), 2 * 4);

    huifu.set(Switch::UnfreezeCallback).unwrap();
    let by_name = merchant.notify_url.replace("127.0.0.1", "localhost");
    merchant
        .huifu_order("P2", json!({"notify_url": by_name}))
        .await;
    huifu.pay("P2").unwrap();
    let mut heard = merchant.callbacks(huifu).await;
    heard.sort_by_key(|callback| callback["notify_type"].as_u64());
    let statuses: Vec<_> = heard
        .iter()
        .map(|each| each["trans_stat"].as_str())
        .collect();
    assert_eq!(statuses, [Some("S"), Some("S"), None]);
    let counts = huifu.activity().callbacks;
    assert_eq!((counts.acknowledged, counts.unacknowledged), (3, 8));
}

#[tokio::test]
async fn a_confirm_without_a_split_can_release_everything_once() {
    let merchant = Merchant::start().await;
    let huifu = merchant.sandbox.huifu();
    huifu.set(Switch::AutoPay).unwrap();
    huifu.set(Switch::ConfirmWithoutSplit).unwrap();
    merchant
        .huifu_order("P1", json!({"delay_acct_flag": "Y"}))
        .await;
    assert_eq!(merchant.ask("delaytrans/confirm", "P1").await, "00000000 S");
    let again = merchant.huifu_about("delaytrans/confirm", "P1", json!({"req_seq_id": "C2"}));
    assert_eq!(verdict(again.await), "23000003");
    assert_eq!(huifu.payment("P1").unwrap().confirmed_fen, 9940);
}
