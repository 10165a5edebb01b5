//! A caller's own number is its idempotency key.

use serde_json::{Value, json};

use super::steps::*;
use crate::service::*;

/// Each of `changes`, made alone, is refused under its own name.
async fn assert_each_differs(service: &Service, path: &str, terms: &Value, changes: Value) {
    let before = service.event_count().await;
    for (field, value) in changes.as_object().unwrap() {
        let other = with(terms.clone(), json!({field: value}));
        let problem = service.post(path, other).await.refused(409, "terms_differ");
        assert_eq!(problem["field"], *field);
    }
    assert_eq!(service.event_count().await, before);
}

#[tokio::test]
async fn a_repeated_payment_gives_the_current_state_and_other_terms_are_refused() {
    let service = Service::start().await;
    let terms = with(
        payment("P1", "10.00"),
        json!({"order_no": "O1", "method": "barcode", "payer": {"auth_code": "134567890123456789"}}),
    );
    service.post("/v1/payments", terms.clone()).await.is(201);
    let paid = service.report_paid("P1", "10.00").await.is(200);
    // None of these may turn a retry into a refusal.
    order(&service, "channels/outside/pause").await;
    let merchant = "/v1/channels/outside/merchants/M1";
    service.put(merchant, json!({})).await.is(200);
    let respelled = with(terms.clone(), json!({"amount": "10", "metadata": {}}));
    assert_eq!(service.post("/v1/payments", respelled).await.is(200), paid);

    let changes = json!({
        "channel": "another", "amount": "10.01", "currency": "USD", "description": "Coffee",
        "order_no": null, "merchant_id": "M1", "method": "alipay_qr", "settlement": "delayed",
        "payer": {"auth_code": "134567890123456780"}, "expires_at": "2999-01-01T00:00:00Z",
        "metadata": {"a": "b"},
    });
    assert_each_differs(&service, "/v1/payments", &terms, changes).await;
}

#[tokio::test]
async fn a_repeated_refund_is_not_sent_again_and_other_terms_are_refused() {
    let service = Service::start().await;
    service.pay("P1", "10.00").await;
    service.pay("P2", "10.00").await;
    let terms = json!({"refund_no": "R1", "payment_no": "P1", "amount": "10", "reason": "Cold"});
    service.post("/v1/refunds", terms.clone()).await.is(201);
    let done = report(&service, "refunds/R1/callback", outcome("succeeded")).await;
    assert_eq!(
        service.post("/v1/refunds", terms.clone()).await.is(200),
        done
    );
    assert_eq!(done["send_attempts"], 1);
    let changes =
        json!({"payment_no": "P2", "amount": "9.99", "reason": null, "metadata": {"a": "b"}});
    assert_each_differs(&service, "/v1/refunds", &terms, changes).await;
}

#[tokio::test]
async fn metadata_with_unsorted_keys_escapes_and_emoji_reads_back_as_it_was_hashed() {
    let mut service = Service::start().await;
    let written = r#"{"payment_no": "P1", "channel": "outside", "amount": "1", "currency": "CNY",
        "description": "\u8336 \/", "metadata": {"zz": "\"\\u0000", "b": "\ud83d\ude00", "aaa": "é\u2028"}}"#;
    let create = |client: &Client| {
        send(
            client
                .request(reqwest::Method::POST, "/v1/payments")
                .body(written),
        )
    };
    let created = create(&service).await.unwrap().is(201);
    service.restart(&[]).await;
    assert_eq!(create(&service).await.unwrap().is(200), created);
    let respelled: Value = serde_json::from_str(written).unwrap();
    assert_eq!(created["metadata"], respelled["metadata"]);
    service.post("/v1/payments", respelled).await.is(200);
    assert_eq!(service.list("/v1/payments").await, [created]);
    assert_chain_holds(&service).await;
    assert_read_models_equal_a_replay(&service).await;
}
