//! Who is paid, and when: merchants and delayed settlement.

use serde_json::{Value, json};

use super::steps::*;
use crate::service::*;

async fn pay_delayed(client: &Client, no: &str) {
    let asked = with(payment(no, "10.00"), json!({"settlement": "delayed"}));
    client.post("/v1/payments", asked).await.is(201);
    client.report_paid(no, "10.00").await.is(200);
}

async fn save_merchant(client: &Client, id: &str, settings: Value) -> Value {
    let path = format!("/v1/channels/{CHANNEL}/merchants/{id}");
    client.put(&path, settings).await.is(200)
}

#[tokio::test]
async fn after_a_partial_refund_only_the_exact_remainder_is_confirmed() {
    let service = Service::start().await;
    let confirm = async |no: &str, body| {
        let path = format!("/v1/payments/{no}/confirm");
        service.post(&path, body).await
    };
    service.pay("immediate", "10.00").await;
    let immediate = confirm("immediate", json!({})).await;
    immediate.refused(409, "not_confirmable");
    pay_delayed(&service, "P1").await;
    service.create_refund("R1", "P1", "4.00").await.is(201);
    let remainder = json!({"amount": "6.00"});
    let early = confirm("P1", remainder.clone()).await;
    early.refused(409, "refund_in_flight");
    report(&service, "refunds/R1/callback", outcome("succeeded")).await;
    for wrong in [json!({}), json!({"amount": "5.99"})] {
        let refused = confirm("P1", wrong).await;
        refused.refused(409, "confirm_amount_differs");
    }
    let sent = confirm("P1", remainder.clone()).await.is(200);
    assert_eq!(confirm("P1", remainder).await.is(200), sent);
    assert_has(
        &report(&service, "payments/P1/confirm-result", outcome("succeeded")).await,
        json!({"confirm_status": "SUCCEEDED", "confirm_amount": "6.00", "refundable_amount": "0.00"}),
    );
    let late = service.create_refund("R2", "P1", "1.00").await;
    late.refused(409, "settlement_confirmed");
}

#[tokio::test]
async fn a_confirm_and_a_refund_at_once_exclude_each_other() {
    let service = Service::start().await;
    let (_node, other) = service.join(&[]).await;
    pay_delayed(&service, "P1").await;
    let refund = json!({"refund_no": "R1", "payment_no": "P1", "amount": "10.00"});
    let both = [
        ("/v1/payments/P1/confirm", json!({})),
        ("/v1/refunds", refund),
    ];
    let replies = race(&service, &other, both).await;
    assert!(replies[0].status < 300 && replies[1].status == 409);
}

#[tokio::test]
async fn only_a_query_fails_a_confirm_and_frees_the_money_for_a_refund() {
    let service = Service::start().await;
    pay_delayed(&service, "P1").await;
    order(&service, "payments/P1/confirm").await;
    report(&service, "payments/P1/confirm-result", outcome("failed")).await;
    let held = service.create_refund("R1", "P1", "10.00").await;
    held.refused(409, "settlement_confirmed");
    let asked = leased(&service, "query_confirm").await;
    let denial = answer("failed", &asked["payment"]);
    let failed = report(&service, "payments/P1/confirm-query-result", denial).await;
    assert_eq!(failed["confirm_status"], "FAILED");
    assert_eq!(service.open_issues().await, ["CONFIRM_FAILED"]);
    service.create_refund("R1", "P1", "10.00").await.is(201);
}

#[tokio::test]
async fn a_merchant_is_implied_only_where_one_is_collecting() {
    let service = Service::start().await;
    let create = async |no, merchant_id: Option<&str>| {
        let asked = with(payment(no, "1.00"), json!({"merchant_id": merchant_id}));
        service.post("/v1/payments", asked).await
    };
    let contact = json!({"name": "Tea House", "phone": "13800138000"});
    save_merchant(&service, "M1", contact.clone()).await;
    save_merchant(&service, "idle", json!({"collecting": false})).await;
    assert_eq!(create("P1", None).await.is(201)["merchant_id"], "M1");
    save_merchant(&service, "M2", json!({})).await;
    for merchant_id in [None, Some("idle"), Some("stranger")] {
        let refused = create("P2", merchant_id).await;
        assert_eq!(
            refused.refused(422, "invalid_input")["field"],
            "merchant_id"
        );
    }
    create("P2", Some("M2")).await.is(201);
    create("P1", None).await.is(200);

    let listed = service.list("/v1/channels/outside/merchants").await;
    assert_has(&listed[0], contact);
    let logged = "SELECT count(*) FROM events WHERE payload::text LIKE '%13800138000%'";
    assert_eq!(service.sql(logged).await, "0");
}

#[tokio::test]
async fn money_that_reached_another_merchant_is_neither_fulfilled_nor_refunded() {
    let service = Service::start().await;
    save_merchant(&service, "ours", json!({})).await;
    save_merchant(&service, "sibling", json!({"collecting": false})).await;
    for (no, paid_to, issue) in [
        ("P1", Some("sibling"), "PAYMENT_MERCHANT_MISMATCH"),
        ("P2", Some("stranger"), "PAYMENT_COLLECTOR_UNKNOWN"),
        ("P3", None, "PAYMENT_MERCHANT_UNVERIFIED"),
    ] {
        service.create_payment(no, "1.00").await.is(201);
        let heard = with(success(no, "1.00"), json!({"merchant_id": paid_to}));
        let doubtful = report(&service, &format!("payments/{no}/query-result"), heard).await;
        assert_eq!(doubtful["status"], "MISMATCHED");
        assert_eq!(service.open_issues().await.last().unwrap(), issue);
        let refund = service.create_refund(no, no, "1.00").await;
        refund.refused(409, "not_refundable");
    }
    let fitting = with(success("P3", "1.00"), json!({"merchant_id": "ours"}));
    let cleared = report(&service, "payments/P3/query-result", fitting).await;
    assert_eq!(cleared["status"], "SUCCEEDED");
    assert_eq!(service.open_issues().await.len(), 2);
}
