//! Read models are a function of the log.

use serde_json::json;

use crate::service::*;

async fn read_models(service: &Service) -> String {
    let rows = |table| {
        format!(
            "(SELECT coalesce(string_agg(r::text, E'\\n' ORDER BY position), '') FROM {table} r)"
        )
    };
    service
        .sql(
            &[
                "payment_transaction",
                "order_refund",
                "payment_reconciliation_issue",
            ]
            .map(rows)
            .join(" || "),
        )
        .await
}

async fn varied_history(service: &Service) {
    service.pay("P1", "10.00").await;
    service.create_refund("R1", "P1", "4.00").await.is(201);
    let metadata = json!({"metadata": {"z": "\"\\ é 😀", "a": "\u{2028}"}, "currency": "KWD"});
    service
        .post("/v1/payments", with(payment("P2", "1.5"), metadata))
        .await
        .is(201);
    service.report_paid("P2", "1.00").await.is(200);
}

#[tokio::test]
async fn emptied_edited_and_invented_rows_are_all_put_right() {
    let mut service = Service::start().await;
    varied_history(&service).await;
    let right = read_models(&service).await;
    assert_has(
        &service.cli(&["rebuild"]).await.json(),
        json!({"rows_repaired": 0, "rescheduled": 0}),
    );

    service
        .execute(
            "TRUNCATE payment_transaction, order_refund, payment_reconciliation_issue, due_work",
        )
        .await;
    service.restart(&[]).await;
    assert_has(
        &service.cli(&["rebuild"]).await.json(),
        json!({"rows_repaired": 4, "rescheduled": 2}),
    );
    assert_eq!(read_models(&service).await, right);
    assert_eq!(
        service.get("/v1/refunds/R1").await.is(200)["next_action"],
        "query_refund"
    );

    let damage =
        "UPDATE payment_transaction SET status = 'NONSENSE', position = -5 WHERE payment_no = 'P1';
                  UPDATE payment_transaction SET amount = 9 WHERE payment_no = 'P2';
                  UPDATE order_refund SET refund_no = 'invented', position = 999";
    service.execute(damage).await;
    service.cli(&["rebuild", "--tenant", TENANT]).await.json();
    assert_eq!(read_models(&service).await, right);
    assert!(service.node.stop().await.success());
}

#[tokio::test]
async fn an_unreadable_stream_is_named_and_keeps_its_row() {
    let service = Service::start().await;
    varied_history(&service).await;
    let right = read_models(&service).await;
    service.tamper("UPDATE events SET payload = '{}' WHERE event_type = 'refund.sent'; TRUNCATE payment_transaction").await;
    let ran = service.cli(&["rebuild"]).await.exits(1);
    assert!(
        ran.stdout.contains("(refund.sent, number 2 of stream"),
        "{ran:?}"
    );
    assert_eq!(read_models(&service).await, right);
}
