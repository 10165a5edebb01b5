//! Schemathesis makes requests from the OpenAPI document, and holds each reply to it.

use counterfoil::sandbox::Kind;
use reqwest::Method;
use serde_json::{Value, json};

use crate::channels::shop::{PATIENT, Shop};
use crate::python;
use crate::service::*;
use crate::webhooks::receiver::Receiver;

/// `SCHEMATHESIS_OPTIONS` replaces these, for a longer run.
const QUICK: &str = "--seed=1 --phases=coverage,fuzzing --max-examples=3 --no-shrink";

/// One of everything, so that replies have something in them. Gives their names, by collection.
async fn furnish(shop: &Shop, listener: &str) -> Value {
    for name in ["all", "spare"] {
        let path = format!("/v1/webhooks/{name}");
        shop.put(&path, json!({"url": listener})).await.is(200);
    }
    shop.pay("paid", "100.00").await;
    shop.sale(Kind::Huifu, "sold", "19.90").await;
    shop.order(Kind::Leshouying, "unpaid", "1.67").await;
    shop.create_payment("open", "5.00").await.is(201);
    shop.create_payment("short", "5.00").await.is(201);
    shop.report_paid("short", "4.00").await.is(200);
    shop.create_refund("part", "paid", "1.00").await.is(201);
    shop.create_refund("sent", "sold", "2.68").await.is(201);
    let today = shop.sql("(now() AT TIME ZONE 'UTC')::date").await;
    let path = format!("/v1/channels/{CHANNEL}/statements?day={today}");
    let rows = "type,payment_no,amount,currency\npayment,paid,100.00,CNY\npayment,stray,1.00,CNY\n";
    let upload = shop.request(Method::POST, &path);
    send(upload.body(rows)).await.unwrap().is(201);
    let key = json!({"name": "spare", "role": "auditor"});
    let key = shop.post("/v1/keys", key).await.is(201);
    let issues = shop.list("/v1/issues").await;
    let channels = [CHANNEL, "huifu", "leshouying"];
    let payments = ["paid", "sold", "unpaid", "open", "short"];
    json!({
        "listener": listener,
        "anywhere": {"channel": channels, "currency": ["CNY", "KWD"], "day": [today], "q": payments},
        "payments": {"no": payments, "amount": ["5.00", "0.03"]},
        "refunds": {"no": ["part", "sent"], "payment_no": payments, "amount": ["0.03"]},
        "issues": {"id": Vec::from_iter(issues.iter().map(|issue| &issue["id"]))},
        "channels": {"name": channels, "kind": ["external"]},
        "webhooks": {"name": ["all", "spare"]},
        "keys": {"key_id": [key["key_id"]]},
    })
}

#[tokio::test]
async fn schemathesis_finds_no_server_error_and_no_reply_outside_the_document() {
    let (shop, listener) = (Shop::unheard(PATIENT).await, Receiver::willing().await);
    let steering = furnish(&shop, &listener.url).await.to_string();
    let options = std::env::var("SCHEMATHESIS_OPTIONS").unwrap_or(QUICK.to_owned());
    let mut arguments = vec![&*shop.url, &shop.key, &steering];
    arguments.extend(options.split_whitespace());
    let succeeded = python::run("generated_requests.py", &arguments).await;
    assert!(succeeded.lines().count() >= 40, "only {succeeded}");

    let hosts = r#"SELECT string_agg(DISTINCT host[1], ' ')
        FROM events, regexp_matches(payload::text, 'url":"[a-z]+://([^:/"]+)', 'g') host"#;
    assert_eq!(shop.sql(hosts).await, "127.0.0.1");
}
