//! Faults that other event stores shipped.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use counterfoil::ledger::rebuild::PAGE_POSITIONS;
use futures::future::join_all;
use futures::{StreamExt, stream};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::steps::*;
use crate::cluster::on_citus;
use crate::service::*;

async fn pay_order(client: &Client, no: &str) {
    let asked = with(payment(no, "1.00"), json!({"order_no": no}));
    assert!(insist(client, "/v1/payments", asked).await.status < 300);
    let callback = format!("/v1/payments/{no}/callback");
    insist(client, &callback, success(no, "1.00")).await.is(200);
}

/// Sends `bad` between two good payments until all three share a batch, and returns its reply.
async fn fails_alone(service: &Service, path: &str, bad: Value) -> Reply {
    let mut round = 0;
    eventually("three commands share a batch", async || {
        round += 1;
        let (hold, pause) = (Hold::head(service).await, Duration::from_millis(100));
        let create = |name: &str| ("/v1/payments", payment(&format!("{name}{round}"), "1.00"));
        // The first occupies the committer, so that the rest queue up behind it.
        let commands = [
            create("lead"),
            create("left"),
            (path, bad.clone()),
            create("right"),
        ];
        let sent = commands
            .into_iter()
            .zip(0..)
            .map(async |((path, body), turn)| {
                sleep(pause * turn).await;
                service.post(path, body).await
            });
        let releasing = async {
            sleep(pause * 5).await;
            let queued = count_sessions(service, "wait_event_type = 'Lock'").await == 1;
            hold.release().await;
            queued
        };
        let (mut replies, queued) = tokio::join!(join_all(sent), releasing);
        if !queued || replies.iter().any(|reply| reply.status == 503) {
            return None;
        }
        let bad = replies.remove(2);
        replies.into_iter().for_each(|good| drop(good.is(201)));
        Some(bad)
    })
    .await
}

#[tokio::test]
async fn a_reader_sees_every_event_once_and_in_order_past_a_commit_that_is_held_open() {
    let service = Service::start().await;
    let (_node, other) = service.join(&[]).await;
    let _stalled = Hold::after(&service, "SELECT txid_current(), count(*) FROM events").await;
    let hold = Hold::write(&service).await;
    let clients = [&service.admin, &other];
    let writing = async {
        let payments = (0..40).map(async |n| pay_order(clients[n % 2], &format!("P{n}")).await);
        tokio::join!(join_all(payments), async {
            until_blocked(&service, 2).await;
            hold.release().await;
        });
        other.create_payment("last", "1.00").await.is(201);
    };
    let reading = async {
        let mut events = Vec::new();
        eventually("the reader reaches the last event", async || {
            let path = format!("/v1/events?after={}&limit=7&wait=5", events.len());
            events.extend(other.list(&path).await);
            events
                .last()?
                .to_string()
                .contains("\"last\"")
                .then_some(())
        })
        .await;
        events
    };
    let ((), events) = tokio::join!(writing, reading);
    assert_eq!(events.len() as u64, service.event_count().await);
    for (event, position) in events.iter().zip(1..) {
        assert_eq!(event["position"], position);
    }
    assert_chain_holds(&service).await;
}

#[tokio::test]
async fn whenever_a_node_is_killed_what_it_acknowledged_is_kept_and_read_models_equal_a_replay() {
    let mut service = Service::start().await;
    let acknowledged = RefCell::new(Vec::new());
    for round in 1..=4 {
        let client = service.admin.clone();
        let writers = (0..16).map(async |writer| {
            for n in 0.. {
                let no = format!("P{round}-{writer}-{n}");
                let callback = format!("/v1/payments/{no}/callback");
                for (path, body) in [
                    ("/v1/payments", payment(&no, "1")),
                    (&callback, success(&no, "1")),
                ] {
                    match send(client.request(Method::POST, path).json(&body)).await {
                        Ok(reply) if reply.body["status"] == "SUCCEEDED" => {
                            acknowledged.borrow_mut().push(no.clone())
                        }
                        Ok(_) => {}
                        Err(_) => return,
                    }
                }
            }
        });
        let killing = async {
            eventually("payments flow", async || {
                (acknowledged.borrow().len() >= round * 40).then_some(())
            })
            .await;
            let mut hold = None;
            if round % 2 == 0 {
                hold = Some(Hold::write(&service).await);
                until_blocked(&service, 1).await;
            }
            service.node.kill().await;
            drop(hold);
        };
        tokio::join!(join_all(writers), killing);
        (service.node, service.admin) = service.join(&[]).await;
    }
    let acknowledged = acknowledged.into_inner();
    let kept = format!(
        "SELECT count(*) FROM payment_transaction WHERE status = 'SUCCEEDED' AND payment_no = ANY('{{{}}}')",
        acknowledged.join(",")
    );
    assert_eq!(service.sql(&kept).await, acknowledged.len().to_string());
    assert_read_models_equal_a_replay(&service).await;
    assert_chain_holds(&service).await;
}

#[tokio::test]
async fn an_unreadable_event_is_named_and_fails_only_its_own_payment() {
    let service = Service::start().await;
    let attempt = |no| with(payment(no, "1.00"), json!({"order_no": "O1"}));
    let poisoned = service.post("/v1/payments", attempt("A")).await.is(201);
    service.post("/v1/payments", attempt("B")).await.is(201);
    let position = &poisoned["position"];
    service
        .tamper(&format!(
            "UPDATE events SET payload = '{{}}' WHERE position = {position}"
        ))
        .await;
    let reply = fails_alone(&service, "/v1/payments/A/callback", success("A", "1.00")).await;
    for reply in [reply, service.get("/v1/payments/A").await] {
        let problem = reply.refused(500, "unreadable_event");
        assert!(
            text(&problem["detail"]).starts_with(&format!("event {position} (payment.created"))
        );
    }
    let sibling = service.report_paid("B", "1.00").await.is(200);
    assert_eq!(sibling["status"], "SUCCEEDED");
}

#[tokio::test]
async fn a_row_that_the_database_rejects_fails_alone() {
    let service = Service::start().await;
    service
        .execute(
            "ALTER TABLE payment_transaction ADD CONSTRAINT planted CHECK (payment_no <> 'bad')",
        )
        .await;
    let reply = fails_alone(&service, "/v1/payments", payment("bad", "1.00")).await;
    assert!(
        !reply
            .refused(500, "internal")
            .to_string()
            .contains("planted")
    );
    service.get("/v1/payments/bad").await.is(404);
    assert_chain_holds(&service).await;
    eventually("the log has the cause", async || {
        service.node.log().contains("planted").then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_schedule_row_that_cannot_be_read_fails_alone() {
    let service = Service::start().await;
    service.create_payment("A", "1.00").await.is(201);
    service
        .tamper("UPDATE due_work SET action = 'nonsense'")
        .await;
    let reply = fails_alone(&service, "/v1/payments/A/close", json!({})).await;
    reply.refused(500, "internal");
}

#[tokio::test]
async fn a_rebuild_that_is_killed_half_way_is_run_again_beside_live_traffic() {
    let service = Service::start().await;
    // Each is four events, so together they fill a page of the rebuild.
    let orders = PAGE_POSITIONS / 4;
    stream::iter(0..orders)
        .for_each_concurrent(64, async |n| pay_order(&service, &format!("P{n}")).await)
        .await;
    pay_order(&service, "slow").await;
    service.execute("TRUNCATE payment_transaction").await;
    service
        .add_trigger(
            "BEFORE INSERT ON payment_transaction FOR EACH ROW WHEN (NEW.payment_no = 'slow')",
            "PERFORM pg_sleep(2); RETURN NEW",
        )
        .await;
    let (done, live) = (Cell::new(false), Cell::new(0));
    let traffic = async {
        while !done.get() {
            let no = live.replace(live.get() + 1);
            pay_order(&service, &format!("live{no}")).await;
            let old = format!("P{}", no % orders);
            let refund =
                json!({"refund_no": format!("R{no}"), "payment_no": old, "amount": "0.01"});
            assert!(insist(&service, "/v1/refunds", refund).await.status < 300);
            assert_eq!(service.payment(&old).await["status"], "SUCCEEDED");
        }
    };
    let rebuilding = async {
        let mut first = counterfoil(service.database.url())
            .arg("rebuild")
            .spawn()
            .unwrap();
        eventually("the rebuild reaches its second page", async || {
            (count_sessions(&service, "wait_event = 'PgSleep'").await > 0).then_some(())
        })
        .await;
        first.kill().await.unwrap();
        assert_eq!(service.list("/v1/payments?payment_no=P99").await.len(), 1);
        assert!(
            service
                .list("/v1/payments?payment_no=slow")
                .await
                .is_empty()
        );
        service.execute("DROP FUNCTION planted CASCADE").await;
        service.cli(&["rebuild"]).await.exits(0);
        done.set(true);
    };
    tokio::join!(traffic, rebuilding);
    let rows = service
        .sql("SELECT count(*) FROM payment_transaction")
        .await;
    assert_eq!(rows, (orders + 1 + live.get()).to_string());
    assert_read_models_equal_a_replay(&service).await;

    let strays_from_an_empty_page = "DELETE FROM payment_transaction WHERE payment_no <> 'P0';
                                     UPDATE payment_transaction SET position = 999999";
    service.execute(strays_from_an_empty_page).await;
    service.cli(&["rebuild"]).await.exits(0);
    assert_read_models_equal_a_replay(&service).await;
}

#[tokio::test]
async fn a_client_that_hangs_up_cancels_nothing_and_leaves_no_transaction_open() {
    let service = Service::start().await;
    let hold = Hold::write(&service).await;
    tokio::select! {
        reply = insist(&service, "/v1/payments", payment("P1", "1.00")) => panic!("it was not held: {reply:?}"),
        () = until_blocked(&service, 1) => {}
    }
    sleep(Duration::from_millis(100)).await;
    hold.release().await;
    eventually(
        "the write is visible and its transaction over",
        async || {
            let visible = service.get("/v1/payments/P1").await.status == 200;
            let open = count_sessions(&service, "state LIKE 'idle in transaction%'").await;
            (visible && open == 0).then_some(())
        },
    )
    .await;
    service.pay("P2", "1.00").await;
    assert_eq!(count_events(&service, "payment.succeeded").await, 1);
}

/// A plan that scans, or walks a tenant's whole index, reads rows by the square of the payments.
#[tokio::test]
async fn statements_planned_on_an_empty_database_still_use_their_indexes() {
    const PAYMENTS: usize = 300;
    const MAX_ROWS_READ_EACH: usize = 60;
    let mut service = Service::start().await;
    service.execute("VACUUM ANALYZE").await;
    let life = async |n| {
        let no = format!("P{n}");
        pay_order(&service, &no).await;
        service.create_refund(&no, &no, "1.00").await.is(201);
        order(&service, &format!("refunds/{no}/refresh")).await;
        lease(&service).await;
        report(
            &service,
            &format!("refunds/{no}/query-result"),
            outcome("succeeded"),
        )
        .await;
        service.payment(&no).await;
    };
    stream::iter(0..PAYMENTS).for_each_concurrent(4, life).await;
    // Search has several indexes to choose from, and needs statistics for that.
    service.execute("ANALYZE").await;
    for n in 0..PAYMENTS {
        service.list(&format!("/v1/search?q=serial-P{n}")).await;
    }
    // A session's counts are published when it ends.
    service.node.stop().await;
    eventually("its sessions end", async || {
        (count_sessions(&service, "application_name LIKE 'counterfoil%'").await == 0).then_some(())
    })
    .await;
    let mut counts = "SELECT json_object_agg(name, read) FROM (
             SELECT relname AS name, seq_tup_read AS read FROM pg_stat_user_tables
             UNION ALL SELECT indexrelname, idx_tup_read FROM pg_stat_user_indexes) counts"
        .to_owned();
    if on_citus() {
        // A worker plans each read anew, and rightly scans `due_work` while it is a few pages.
        counts = format!(
            "SELECT json_object_agg(name, read) FROM (
                SELECT regexp_replace(key, '_[0-9]+$', '') AS name, sum(value::bigint) AS read
                FROM run_command_on_workers($${counts}$$), json_each_text(result::json) GROUP BY 1) shards
             WHERE name <> 'due_work'"
        );
    }
    let reads = service.sql(&counts);
    let reads: std::collections::BTreeMap<String, usize> =
        serde_json::from_str(&reads.await).unwrap();
    assert!(reads["events_stream"] >= PAYMENTS, "{reads:#?}");
    assert!(
        reads
            .values()
            .all(|read| *read <= PAYMENTS * MAX_ROWS_READ_EACH),
        "{reads:#?}"
    );
}
