//! The sandbox's control API, page and limits.

use std::time::Duration;

use counterfoil::sandbox::{MAX_RECORDS, Operation, Order, Switch};
use reqwest::Method;
use serde_json::{Value, json};

use super::merchant::{Merchant, assert_has};

#[tokio::test]
async fn a_person_follows_the_qr_link_pays_and_flips_switches() {
    let merchant = Merchant::start().await;
    let huifu = merchant.sandbox.huifu();
    merchant.huifu_order("P1", json!({})).await;
    huifu.pay("P1").unwrap();
    huifu.set(Switch::SlowRefund.always().times(1)).unwrap();
    merchant.huifu_refund("P1", "R1", "19.90").await;
    let order = json!({"trans_amt": "88.50", "goods_desc": "<b>咖啡</b> & cake"});
    let created = merchant.huifu_order("P2", order).await;

    let arguments = [
        created["qr_code"].as_str().unwrap(),
        env!("CARGO_TARGET_TMPDIR"),
    ];
    crate::python::run("sandbox_page.py", &arguments).await;
    let books = huifu.books();
    assert_eq!((books.received_fen(), books.paid_out_fen()), (18_850, 1990));
    let rule = Switch::LoseReply.on(Operation::Refund).times(2);
    assert_eq!(huifu.activity().rules, [rule.delay(Duration::from_secs(3))]);
}

#[tokio::test]
async fn the_control_api_acts_reports_and_names_what_it_refuses() {
    let merchant = Merchant::start().await;
    merchant.leshouying_order("prepay", "P1", json!({})).await;
    let request = |method, path: &str| {
        let url = format!("{}/control/leshouying/{path}", merchant.sandbox.url());
        merchant.http.request(method, url)
    };
    let pay = json!({"action": "pay", "name": "P1"});
    let foreign = request(Method::POST, "actions").header("sec-fetch-site", "cross-site");
    assert_eq!(foreign.json(&pay).send().await.unwrap().status(), 403);

    for (path, body, status, text) in [
        ("switches", json!({"switch": "drop_callback"}), 204, ""),
        (
            "switches",
            json!({"switch": "slow_close"}),
            422,
            "no switch slow_close",
        ),
        (
            "switches",
            json!({"switch": "dead", "times": 0}),
            422,
            "at least 1",
        ),
        (
            "switches",
            json!({"switch": "dead", "delay_ms": u64::MAX}),
            422,
            "30days",
        ),
        (
            "switches",
            json!({"switch": "dead", "count": 1}),
            422,
            "count",
        ),
        ("actions", pay.clone(), 204, ""),
        ("actions", pay, 409, "P1 is paid"),
        ("actions", json!({"action": "pay", "name": "P2"}), 404, "P2"),
        ("actions", json!({"action": "finish_pending"}), 204, ""),
    ] {
        let response = request(Method::POST, path)
            .json(&body)
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), status, "{body}");
        assert!(response.text().await.unwrap().contains(text), "{body}");
    }
    request(Method::DELETE, "switches/drop_callback")
        .send()
        .await
        .unwrap();
    let read = async |path| -> Value {
        request(Method::GET, path)
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap()
    };
    let activity = json!({"calls": {"create": 1}, "fired": {"drop_callback": 1}, "rules": []});
    assert_has(&read("activity").await, activity);
    let payment = json!({"number": "P1", "status": "paid", "amount_fen": 10_000, "fee_fen": 60});
    assert_has(&read("books").await["payments"][0], payment);
}

#[tokio::test]
async fn full_books_refuse_new_orders_and_keep_the_old() {
    let merchant = Merchant::start().await;
    let huifu = merchant.sandbox.huifu();
    merchant.huifu_order("P1", json!({})).await;
    for number in 1..MAX_RECORDS {
        let order = Order {
            number: number.to_string(),
            amount_fen: 1,
            ..Order::default()
        };
        huifu.add_order(order).unwrap();
    }
    let refused = merchant.huifu_order("P2", json!({})).await;
    assert!(refused["resp_desc"].as_str().unwrap().contains("250000"));
    let first = merchant.huifu_about("scanpay/query", "P1", json!({})).await;
    assert_eq!(first["trans_stat"], "P");
}
