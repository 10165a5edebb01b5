//! Crashes, races and damaged read models.

use futures::future::join_all;

use super::*;
use crate::ledger::steps::{Hold, count_sessions};
use crate::service::eventually;

const IMPORTS: &str = "SELECT count(*) FROM events WHERE event_type = 'statement.imported'";

#[tokio::test]
async fn emptied_or_half_rebuilt_read_models_are_refused_and_find_nothing() {
    let service = service().await;
    for no in ["P1", "P2", "P3"] {
        paid(&service, no, "1.00", json!({})).await;
    }
    refunded(&service, "R1", "P1", "1.00").await;
    let file = "type,serial,amount,currency\npayment,serial-P1,1,CNY\npayment,serial-P2,1,CNY\nrefund,serial-R1,1,CNY\n";
    for damage in [
        "TRUNCATE payment_transaction, order_refund",
        "DELETE FROM payment_transaction WHERE payment_no = 'P3'",
        "DELETE FROM order_refund",
    ] {
        service.execute(damage).await;
        import(&service, &format!("day={DAY}"), file)
            .await
            .refused(409, "read_models_incomplete");
        service.cli(&["rebuild"]).await.exits(0);
        assert_eq!(open(&service).await, NONE);
    }
    import_day(&service, DAY, file).await;
    assert_eq!(open(&service).await, ["P3 LEDGER_ONLY"]);
}

#[tokio::test]
async fn a_wrong_read_model_decides_no_finding() {
    let service = service().await;
    for no in ["P1", "P2"] {
        paid(&service, no, "1.00", json!({})).await;
    }
    service.create_payment("unpaid", "1.00").await.is(201);
    service
        .execute(&format!(
            "UPDATE payment_transaction SET paid_amount = 2, occurred_at = '{NOON}';
             UPDATE payment_transaction SET channel = 'other' WHERE payment_no = 'P2'"
        ))
        .await;
    let imported = import_day(&service, DAY, &payments(&[("P1", "1.00"), ("P2", "1.00")])).await;
    assert_eq!(imported["matched"], 2);
    assert_eq!(
        service
            .sql("SELECT count(*) FROM statement_row WHERE NOT agrees")
            .await,
        "3"
    );
    assert_eq!(open(&service).await, NONE);
}

/// Kills the node once it has opened some of a file's 300 issues, and not all.
async fn crash_half_way(service: &mut Service) -> String {
    let numbers: Vec<String> = (0..300).map(|n| format!("ghost-{n:03}")).collect();
    let file = payments(
        &numbers
            .iter()
            .map(|no| (no.as_str(), "1.00"))
            .collect::<Vec<_>>(),
    );
    // The import stops where it would take its first page off the queue.
    service
        .add_trigger(
            "BEFORE DELETE ON statement_review",
            "PERFORM FROM merchant_contact WHERE false; RETURN NULL",
        )
        .await;
    let gate = Hold::after(service, "LOCK merchant_contact").await;
    let importing = tokio::spawn(send(upload(service, &format!("day={DAY}"), &file)));
    eventually("the import is half-way", async || {
        (count_sessions(service, "wait_event = 'relation'").await > 0).then_some(())
    })
    .await;
    service.pay("live", "1.00").await;
    service.restart(&[]).await;
    assert!(importing.await.unwrap().is_err());
    gate.release().await;
    assert!((1..300).contains(&open(service).await.len()));
    assert_eq!(service.sql(IMPORTS).await, "0");
    assert_eq!(
        service.list(&format!("/v1/statements?to={DAY}")).await[0]["status"],
        "unfinished"
    );
    file
}

#[tokio::test]
async fn a_crash_half_way_is_finished_by_importing_again() {
    let mut service = service().await;
    let file = crash_half_way(&mut service).await;
    assert_eq!(
        import_day(&service, DAY, &file).await["findings"],
        json!({"STATEMENT_ONLY": 300})
    );
    assert_eq!(open(&service).await.len(), 300);
    assert_eq!(
        service
            .sql("SELECT count(*) FROM events WHERE aggregate_type = 'issue'")
            .await,
        "300"
    );
    assert_eq!(
        service.list(&format!("/v1/statements?to={DAY}")).await[0]["status"],
        "imported"
    );
}

#[tokio::test]
async fn a_corrected_file_after_a_crash_leaves_none_of_its_issues() {
    let mut service = service().await;
    crash_half_way(&mut service).await;
    import_day(&service, DAY, HEADER).await;
    assert_eq!(open(&service).await, NONE);
}

#[tokio::test]
async fn concurrent_imports_on_two_nodes_end_as_if_one_followed_another() {
    let service = service().await;
    let (_node, other) = service.join(&[]).await;
    let (query, clients) = (format!("day={DAY}"), [&service.admin, &other]);
    let race = async |files: Vec<String>| {
        let racers = files.iter().zip(clients.iter().cycle());
        let replies = join_all(racers.map(|(file, client)| import(client, &query, file))).await;
        let mut statuses: Vec<u16> = replies.iter().map(|reply| reply.status).collect();
        statuses.sort();
        statuses
    };
    assert_eq!(
        race(vec![payments(&[("same", "1.00")]); 4]).await,
        [200, 200, 200, 201]
    );
    assert_eq!(service.sql(IMPORTS).await, "1");

    let files = (0..6).map(|n| payments(&[(&format!("ghost-{n}"), &format!("{n}.50"))]));
    assert_eq!(race(files.collect()).await, [201; 6]);
    let day = &service.list(&format!("/v1/statements?to={DAY}")).await[0];
    let winner = &text(&day["files"][0]["totals"]["CNY"]["paid"])[..1];
    assert_eq!(
        open(&service).await,
        [format!("ghost-{winner} STATEMENT_ONLY")]
    );
    assert_eq!(service.sql("SELECT count(*) FROM statement_row").await, "1");
}

#[tokio::test]
async fn an_unreadable_payment_is_left_unmatched_and_holds_back_no_other() {
    let service = service().await;
    let poisoned = paid(&service, "P1", "1.00", json!({})).await;
    let trace_no = text(&poisoned["trace_no"]);
    service
        .tamper(&format!(
            "UPDATE events SET payload = '{{}}' WHERE aggregate_id = '{trace_no}'"
        ))
        .await;
    let imported = import_day(&service, DAY, &payments(&[("P1", "2.00"), ("P2", "1.00")])).await;
    assert_eq!(imported["matched"], 0);
    assert!(text(&imported["unmatched"][0]["detail"]).contains("is unreadable"));
    assert_eq!(open(&service).await, ["P2 STATEMENT_ONLY"]);
}
