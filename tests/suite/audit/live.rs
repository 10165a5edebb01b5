//! Long logs, and logs that are being written.

use std::cell::Cell;

use counterfoil::audit::export::MAX_EXPORTS_AT_ONCE;
use futures::{StreamExt, stream};
use reqwest::Method;
use serde_json::json;

use super::*;
use crate::ledger::steps::Hold;

/// Each is created, then each is paid, then each is refunded, so that streams span pages.
async fn long_history(service: &Service, payments: usize, notes: usize) {
    let metadata = (0..notes).map(|n| (format!("note{n}"), json!("é".repeat(500))));
    let metadata = Value::Object(metadata.collect());
    let each = || stream::iter(0..payments).map(|n| format!("P{n}"));
    each()
        .for_each_concurrent(32, async |no| {
            let extras = json!({"order_no": format!("O-{no}"), "metadata": metadata});
            let asked = with(payment(&no, "10.00"), extras);
            service.post("/v1/payments", asked).await.is(201);
        })
        .await;
    each()
        .for_each_concurrent(32, async |no| {
            _ = service.report_paid(&no, "10.00").await.is(200)
        })
        .await;
    each()
        .for_each_concurrent(32, async |no| {
            let refund_no = format!("R-{no}");
            service.create_refund(&refund_no, &no, "1.00").await.is(201);
        })
        .await;
}

#[tokio::test]
async fn streams_that_span_pages_are_checked_whole() {
    let (service, desk) = (Service::start().await, Desk::new());
    long_history(&service, 400, 10).await;
    let verify = async || {
        let export = printed(&service, "export").await;
        assert!(export.len() > 5 << 20, "it fits in one page");
        let by_file = verify_export(&desk.keep("export", export), &[]).await;
        [service.cli(&["verify"]).await, by_file]
    };
    let [database, export] = verify().await.map(Ran::json);
    let events = service.event_count().await;
    assert_has(&database, json!({"events": events, "rows": 800}));
    assert_eq!(export["events"], events);

    // The row is left as its first page would have it.
    let created = position(&service, "payload::text LIKE '%\"P399\"%'").await;
    let first = format!("SELECT aggregate_id FROM events WHERE position = {created}");
    service.execute(&format!(
        "UPDATE payment_transaction SET status = 'CREATED', version = 1, updated_at = created_at, paid_at = NULL,
           paid_amount = 0, refunding_amount = 0, refundable_amount = 0, channel_serial = NULL
         WHERE trace_no = ({first})"
    )).await;
    assert_finds(service.cli(&["verify"]).await, "row", created, "P399");

    let reserved = "event_type = 'payment.refund_reserved' AND payload::text LIKE '%\"R-P399\"%'";
    let overspend = "payload = replace(payload::text, '\"1.00\"', '\"11.00\"')::json";
    forge(
        &service,
        &format!("UPDATE events SET {overspend} WHERE {reserved}"),
    )
    .await;
    for ran in verify().await {
        assert!(
            ran.stdout.contains("refund R-P399 holds 11.00 CNY"),
            "{ran:?}"
        );
        let reserved = position(&service, reserved).await;
        assert_finds(ran, "money", reserved, "payment P399 breaks a rule");
    }
}

#[tokio::test]
async fn live_traffic_raises_no_false_alarm() {
    let (service, desk) = (Service::start().await, Desk::new());
    let (stop, paid) = (Cell::new(false), Cell::new(0));
    let client = async |name: usize| {
        for n in (0..).take_while(|_| !stop.get()) {
            let (no, refund_no) = (format!("P{name}-{n}"), format!("R{name}-{n}"));
            let asked = with(payment(&no, "10.00"), json!({"order_no": no}));
            service.post("/v1/payments", asked).await.is(201);
            service.report_paid(&no, "10.00").await.is(200);
            service.create_refund(&refund_no, &no, "1.00").await.is(201);
            let path = format!("/v1/refunds/{refund_no}/callback");
            service
                .post(&path, json!({"outcome": "succeeded"}))
                .await
                .is(200);
            paid.set(paid.get() + 1);
        }
    };
    let auditing = async {
        let mut overlapped = 0;
        while overlapped < 4 {
            let before = paid.get();
            let checkpoint = desk.keep("checkpoint", printed(&service, "checkpoint").await);
            let report = service
                .cli(&["verify", "--checkpoint", &checkpoint])
                .await
                .json();
            overlapped += usize::from(paid.get() > before && report["rows"] != 0);
        }
        let export = desk.keep("export", printed(&service, "export").await);
        stop.set(true);
        verify_export(&export, &[]).await.exits(0);
    };
    tokio::join!(auditing, futures::future::join_all((0..4).map(client)));
}

#[tokio::test]
async fn a_role_that_may_only_read_audits_while_the_head_is_locked() {
    let service = Service::start().await;
    history(&service).await;
    // Citus logs in to its workers as the role.
    let role = format!("reader_{}", uuid::Uuid::new_v4().simple());
    service.execute(&format!("CREATE ROLE {role} LOGIN")).await;
    service
        .execute(&format!("GRANT pg_read_all_data TO {role}"))
        .await;
    let hold = Hold::head(&service).await;
    let mut url = url::Url::parse(service.database.url()).unwrap();
    url.query_pairs_mut()
        .append_pair("options", &format!("-c role={role}"));
    let as_reader = async |command| run(counterfoil(url.as_str()).args(command)).await;
    for command in ["verify", "export", "checkpoint"] {
        as_reader(vec![command, "--tenant", TENANT]).await.exits(0);
    }
    let refused = as_reader(vec!["restored"]).await.exits(2);
    assert!(refused.stderr.contains("permission denied"), "{refused:?}");
    hold.release().await;
    service.execute(&format!("DROP ROLE {role}")).await;
}

#[tokio::test]
async fn stalled_downloads_are_few_hold_no_snapshot_and_fail_loudly() {
    let service = Service::start().await;
    service.pay("P1", "1.00").await;
    // Far more than the sockets and the node will buffer. An export does not check what it copies.
    let pad = "INSERT INTO events
               SELECT tenant_id, n, now(), n, 'pad', 'pad', 'pad', '1', to_json(repeat('x', 50000)), '{}', hash
               FROM tenant_head, generate_series(position + 1, 800) n;
               UPDATE tenant_head SET position = 800";
    service.execute(pad).await;
    let mut downloads = Vec::new();
    for _ in 0..MAX_EXPORTS_AT_ONCE {
        let download = service.request(Method::GET, "/v1/export").send().await;
        downloads.push(download.unwrap().error_for_status().unwrap());
    }
    service.get("/v1/export").await.is(429);
    service
        .tenant("other")
        .await
        .get("/v1/export")
        .await
        .is(200);
    let copying = "SELECT count(*) FROM pg_stat_activity
                   WHERE datname = current_database() AND query LIKE 'COPY%' AND state <> 'idle'";
    eventually("no page is being read", async || {
        (service.sql(copying).await == "0").then_some(())
    })
    .await;

    let whole = downloads.pop().unwrap().text().await.unwrap();
    assert_eq!(whole.lines().count(), 802);
    service.execute("ALTER TABLE events RENAME TO gone").await;
    assert!(downloads.pop().unwrap().bytes().await.is_err());
}
