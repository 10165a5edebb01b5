//! Working issues, one at a time and in bulk.

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::steps::*;
use crate::service::*;

async fn underpay(client: &Client, no: &str) {
    insist(client, "/v1/payments", payment(no, "10.00")).await;
    let callback = format!("/v1/payments/{no}/callback");
    insist(client, &callback, success(no, "9.00")).await.is(200);
}

#[tokio::test]
async fn a_conclusion_needs_a_note_keeps_its_history_and_changes_no_payment() {
    let service = Service::start().await;
    let operator = service.role("operator").await;
    underpay(&service, "P1").await;
    let before = service.payment("P1").await;
    let issue = operator.list("/v1/issues?business_no=P1").await.remove(0);
    assert_has(
        &issue,
        json!({"severity": "money", "status": "open", "expected": "10.00", "actual": "9.00"}),
    );
    let path = format!("/v1/issues/{}", text(&issue["id"]));
    let work = async |action: &str, note: Value| {
        let path = format!("{path}/{action}");
        operator.post(&path, json!({"note": note})).await
    };
    for blank in [json!(null), json!(" ")] {
        let refused = work("resolve", blank).await;
        assert_eq!(refused.refused(422, "invalid_input")["field"], "note");
    }
    let commented = work("comment", json!("Asked the bank")).await.is(200);
    assert_eq!(commented["status"], "open");
    assert_has(
        &work("ignore", json!("A coupon")).await.is(200),
        json!({"status": "ignored", "resolved_by": "key:operator", "note": "A coupon"}),
    );
    assert_eq!(service.payment("P1").await, before);

    service.report_paid("P1", "9.00").await.is(200);
    assert!(service.open_issues().await.is_empty());
    service.report_paid("P1", "8.00").await.is(200);
    assert_eq!(service.open_issues().await, ["PAYMENT_AMOUNT_MISMATCH"]);
    let resolved = work("resolve", json!("Paid in cash")).await.is(200);
    assert_eq!(resolved["status"], "resolved");
    let again = work("resolve", json!("Another reason")).await;
    again.refused(409, "issue_concluded");
    let story = json!(operator.list(&format!("{path}/timeline")).await).to_string();
    for note in ["Asked the bank", "A coupon", "Paid in cash"] {
        assert!(story.contains(note), "{story}");
    }
}

#[tokio::test]
async fn bulk_work_spans_pages_and_touches_only_what_its_preview_counted() {
    const ISSUES: usize = 510;
    let service = Service::start().await;
    stream::iter(0..ISSUES)
        .for_each_concurrent(64, async |n| underpay(&service, &format!("P{n}")).await)
        .await;
    report(
        &service,
        "payments/P0/close-result",
        outcome("already_paid"),
    )
    .await;
    let bulk = async |more| {
        let filter = json!({"type": "PAYMENT_AMOUNT_MISMATCH"});
        let asked = json!({"action": "resolve", "note": "A coupon", "filter": filter});
        report(&service, "issues/bulk", with(asked, more)).await
    };
    let before = service.event_count().await;
    let preview = bulk(json!({"dry_run": true})).await;
    assert_has(&preview, json!({"matched": ISSUES, "changed": 0}));
    assert_eq!(service.event_count().await, before);

    underpay(&service, "later").await;
    let through = json!({"through": preview["through"]});
    assert_eq!(bulk(through.clone()).await["changed"], ISSUES);
    assert_eq!(bulk(through).await["changed"], 0);
    assert_eq!(
        service.open_issues().await,
        ["PAYMENT_CLOSE_CONFLICT", "PAYMENT_AMOUNT_MISMATCH"]
    );
}
