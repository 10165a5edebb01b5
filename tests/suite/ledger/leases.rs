//! An outside reconciler's leases, and what brings them forward or holds them back.

use serde_json::json;

use super::steps::*;
use crate::service::*;

#[tokio::test]
async fn an_unanswered_query_is_leased_again_under_the_same_number() {
    let service = Service::start_with(HURRIED).await;
    let created = service.create_payment("P1", "10.00").await.is(201);
    for _ in 0..2 {
        assert_has(
            &leased(&service, "query_payment").await,
            json!({"request_no": created["trace_no"], "requested_at": created["created_at"], "refund": null}),
        );
    }
    let query = "payments/P1/query-result";
    report(&service, query, outcome("unknown")).await;
    assert_eq!(service.open_issues().await, ["PAYMENT_QUERY_FAILED"]);
    report(&service, query, outcome("pending")).await;
    assert_eq!(service.open_issues().await, ["PAYMENT_PENDING_TIMEOUT"]);
    let paid = report(&service, query, success("P1", "10.00")).await;
    assert_has(&paid, json!({"status": "SUCCEEDED", "next_action": null}));
    assert!(service.open_issues().await.is_empty());
}

#[tokio::test]
async fn three_closes_are_leased_each_under_its_own_number_and_then_only_queries() {
    let service = Service::start_with(HURRIED).await;
    let created = service.create_payment("P1", "10.00").await.is(201);
    order(&service, "payments/P1/close").await;
    let mut numbers = vec![created["trace_no"].clone()];
    for attempt in 1..=3 {
        let close = leased(&service, "close_payment").await;
        assert_eq!(close["attempt"], attempt);
        assert!(!numbers.contains(&close["request_no"]));
        numbers.push(close["request_no"].clone());
        report(&service, "payments/P1/close-result", outcome("unknown")).await;
        leased(&service, "query_payment").await;
        report(&service, "payments/P1/query-result", outcome("pending")).await;
    }
    assert_has(
        &leased(&service, "query_payment").await["payment"],
        json!({"status": "CANCEL_UNCONFIRMED", "close_attempts": 3}),
    );
    let issues = service.open_issues().await;
    assert!(issues.contains(&"PAYMENT_CLOSE_UNCONFIRMED".to_owned()));
    let late = service.report_paid("P1", "10.00").await.is(200);
    assert_eq!(late["status"], "STRANDED");
}

#[tokio::test]
async fn a_lost_refund_or_confirm_is_sent_again_under_its_first_number_and_time() {
    let service = Service::start_with(HURRIED).await;
    for (kind, path, holder) in [
        ("refund", "refunds/R1/query-result", "refund"),
        (
            "confirm",
            "payments/confirm/confirm-query-result",
            "payment",
        ),
    ] {
        let delayed = with(payment(kind, "10.00"), json!({"settlement": "delayed"}));
        service.post("/v1/payments", delayed).await.is(201);
        service.report_paid(kind, "10.00").await.is(200);
        if kind == "refund" {
            service.create_refund("R1", kind, "4.00").await.is(201);
        } else {
            order(&service, "payments/confirm/confirm").await;
        }
        let (query, send) = (format!("query_{kind}"), format!("send_{kind}"));
        let asked = eventually("the send can no longer be in transit", async || {
            let asked = leased(&service, &query).await;
            let state = report(&service, path, answer("not_found", &asked[holder])).await;
            (state["next_action"] == *send).then_some(asked)
        })
        .await;
        assert_has(
            &leased(&service, &send).await,
            json!({"attempt": 2, "request_no": asked["request_no"], "requested_at": asked["requested_at"]}),
        );
        let done = report(&service, path, outcome("succeeded")).await;
        assert_eq!(done["next_action"], json!(null));
    }
    assert!(service.open_issues().await.is_empty());
}

#[tokio::test]
async fn work_that_nobody_leases_opens_one_issue_which_a_lease_resolves() {
    let service = Service::start_with(HURRIED).await;
    let _second_watcher = service.join(HURRIED).await;
    for no in ["P1", "P2"] {
        service.create_payment(no, "10.00").await.is(201);
    }
    let issue = eventually("the absence is noticed", async || {
        service.list("/v1/issues").await.pop()
    })
    .await;
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    assert_eq!(
        service.list("/v1/issues").await,
        std::slice::from_ref(&issue)
    );
    assert_has(
        &issue,
        json!({"type": "RECONCILER_ABSENT", "channel": CHANNEL, "version": 1}),
    );
    assert_eq!(lease(&service).await.len(), 2);
    assert!(service.open_issues().await.is_empty());
}

#[tokio::test]
async fn a_paused_channel_is_queried_and_heard_and_sent_nothing_new() {
    let service = Service::start_with(HURRIED).await;
    service.pay("paid", "10.00").await;
    service.create_payment("P1", "10.00").await.is(201);
    order(&service, "payments/P1/close").await;
    let paused = order(&service, "channels/outside/pause").await;
    assert_eq!(paused["paused"], true);
    for reply in [
        service.create_payment("P2", "1.00").await,
        service.create_refund("R1", "paid", "1.00").await,
    ] {
        reply.refused(409, "channel_paused");
    }
    assert_eq!(service.payment("paid").await["refunding_amount"], "0.00");
    leased(&service, "query_payment").await;
    report(&service, "payments/P1/query-result", outcome("closed")).await;
    let late = service.report_paid("P1", "10.00").await.is(200);
    assert_eq!(late["status"], "STRANDED");
    let held = leased(&service, "query_refund").await;
    assert_eq!(held["refund"]["send_attempts"], 0);

    order(&service, "channels/outside/resume").await;
    assert_eq!(leased(&service, "send_refund").await["attempt"], 1);
}

#[tokio::test]
async fn refresh_and_reconcile_now_bring_queries_forward_and_shorten_no_safety_wait() {
    let service = Service::start_with(&["--retry-every=1h", "--close-min-age=1h"]).await;
    service.pay("paid", "10.00").await;
    service.create_refund("R1", "paid", "1.00").await.is(201);
    service.create_payment("P1", "10.00").await.is(201);
    order(&service, "payments/P1/close").await;
    assert!(lease(&service).await.is_empty());

    order(&service, "payments/paid/refresh").await;
    let concluded = leased(&service, "query_payment").await;
    assert_eq!(concluded["payment"]["payment_no"], "paid");
    let heard = success("paid", "10.00");
    let answered = report(&service, "payments/paid/query-result", heard).await;
    assert!(answered["last_reconciled_at"].is_string());
    order(&service, "refunds/R1/refresh").await;
    let asked = leased(&service, "query_refund").await;
    let denial = answer("not_found", &asked["refund"]);
    let in_transit = report(&service, "refunds/R1/query-result", denial).await;
    assert_eq!(in_transit["next_action"], "query_refund");

    let run = "reconciliation/run";
    let none = report(&service, run, json!({"older_than_minutes": 1440})).await;
    assert_has(&none, json!({"payments": 0, "refunds": 0}));
    let all = report(&service, run, json!({"channel": CHANNEL})).await;
    assert_has(&all, json!({"payments": 1, "refunds": 1}));
    let leases = lease(&service).await;
    let mut actions = fields(&leases, "action");
    actions.sort();
    assert_eq!(actions, ["query_payment", "query_refund"]);
    report(&service, "payments/P1/query-result", outcome("pending")).await;
    assert!(lease(&service).await.is_empty());
    assert_eq!(service.payment("P1").await["close_attempts"], 0);
}

#[tokio::test]
async fn leases_go_oldest_due_first_and_past_a_stream_that_cannot_be_read() {
    let service = Service::start().await;
    for no in ["P1", "P2", "P3"] {
        service.create_payment(no, "10.00").await.is(201);
    }
    for no in ["P2", "P3", "P1"] {
        order(&service, &format!("payments/{no}/refresh")).await;
    }
    service
        .tamper("UPDATE events SET payload = '{}' WHERE payload::text LIKE '%\"P2\"%'")
        .await;
    let mut served = Vec::new();
    for _ in 0..4 {
        let one = json!({"channel": CHANNEL, "limit": 1});
        let page = report(&service, "reconciliation/leases", one).await;
        let number = page["data"][0]["payment"]["payment_no"].as_str();
        served.extend(number.map(str::to_owned));
    }
    assert_eq!(served, ["P3", "P1"]);
}
