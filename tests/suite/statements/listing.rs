//! Days, rows, their export, the command line, and who may see them.

use super::*;
use crate::service::{TENANT, assert_has};

const ROWS: &str = "/v1/channels/outside/statements/2026-03-09";

/// These fields of every item, fetched two to a page.
async fn walk(client: &Client, path: &str, fields: &[&str]) -> Vec<String> {
    let (mut items, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = client.get(&format!("{path}&limit=2{cursor}")).await.is(200);
        for item in page["data"].as_array().unwrap() {
            items.push(
                fields
                    .iter()
                    .map(|field| text(&item[field]))
                    .collect::<Vec<_>>()
                    .join(" "),
            );
        }
        match page["next"].as_str() {
            Some(next) => cursor = format!("&cursor={next}"),
            None => return items,
        }
    }
}

#[tokio::test]
async fn days_with_no_statement_are_listed_as_missing() {
    let service = service().await;
    service
        .put("/v1/channels/other", json!({"kind": "external"}))
        .await
        .is(200);
    for day in ["2026-03-07", DAY] {
        import_day(&service, day, HEADER).await;
    }
    let fields = ["day", "channel", "status"];
    assert_eq!(
        walk(
            &service,
            &format!("/v1/statements?from=2026-03-08&to={DAY}"),
            &fields
        )
        .await,
        [
            "2026-03-09 other missing",
            "2026-03-09 outside imported",
            "2026-03-08 other missing",
            "2026-03-08 outside missing"
        ]
    );
    assert_eq!(
        walk(&service, "/v1/statements?to=2026-03-10", &["status"]).await,
        ["missing", "imported", "missing", "imported"]
    );
    let yesterday = service
        .sql("(now() AT TIME ZONE 'Asia/Shanghai')::date - 1")
        .await;
    assert!(text(&service.list("/v1/statements").await[0]["day"]) >= yesterday.as_str());
    service
        .get("/v1/statements?channel=nowhere")
        .await
        .refused(422, "invalid_input");
}

#[tokio::test]
async fn rows_are_listed_and_exported_as_text_that_a_spreadsheet_leaves_alone() {
    let service = service().await;
    for no in ["P1", "P2", "P3", "absent"] {
        paid(&service, no, "1.00", json!({})).await;
    }
    let file = payments(&[("P3", "1.00"), ("P1", "1.00"), ("P2", "1.00")])
        + "refund,,@SUM(A1),4200000001202603091234567891,2.68,CNY,-0.02,succeeded\n";
    import_day(&service, DAY, &file).await;
    let numbers =
        async |query| walk(&service, &format!("{ROWS}/rows?{query}"), &["business_no"]).await;
    assert_eq!(numbers("").await, ["P3", "P1", "P2", "@SUM(A1)", "absent"]);
    assert_eq!(numbers("outcome=matched").await, ["P3", "P1", "P2"]);
    assert_eq!(numbers("outcome=unmatched").await, ["@SUM(A1)", "absent"]);

    let export = service
        .get(&format!("{ROWS}/export?outcome=unmatched"))
        .await;
    assert_eq!(export.headers["content-type"], "text/csv; charset=utf-8");
    let is_quoted = |line: &str| line.split(',').all(|cell| cell.starts_with('"'));
    assert!(text(&export.body).lines().skip(1).all(is_quoted));
    let unquoted = text(&export.body).replace('"', "");
    let lines: Vec<_> = unquoted.lines().collect();
    assert_eq!(
        lines[1..],
        [
            "2026-03-09,5,unmatched,STATEMENT_ONLY,refund,'@SUM(A1),'@SUM(A1),'4200000001202603091234567891,,,,succeeded,\
             2.68,CNY,-0.02,CNY,,Line 5 of the statement for 2026-03-09 has a refund of 2.68 CNY that the ledger does not have.",
            "2026-03-09,,unmatched,LEDGER_ONLY,payment,absent,,,,,,,1.00,CNY,,,,\
             The ledger has a payment of 1.00 CNY on 2026-03-09 that no statement lists.",
        ]
    );
    assert_eq!(lines[0].split(',').count(), lines[1].split(',').count());

    let (auditor, merchant) = (
        service.role("auditor").await,
        service.role("merchant").await,
    );
    let rival = service.tenant("rival").await;
    for path in [format!("{ROWS}/rows"), format!("{ROWS}/export")] {
        auditor.get(&path).await.is(200);
        merchant.get(&path).await.refused(403, "forbidden");
        rival.get(&path).await.refused(404, "not_found");
    }
    import(&auditor, "", &file).await.refused(403, "forbidden");
    import(
        &service.role("operator").await,
        &format!("day={DAY}"),
        &file,
    )
    .await
    .is(200);
}

#[tokio::test]
async fn the_command_line_imports_and_its_exit_status_tells_what_it_found() {
    let service = service().await;
    paid(&service, "P1", "1.00", json!({})).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let run = async |content: &str, flags: &[&str]| {
        std::fs::write(&file, content).unwrap();
        let command = [
            "statement",
            "import",
            "--tenant",
            TENANT,
            "--channel",
            CHANNEL,
            file.path().to_str().unwrap(),
        ];
        service.cli(&[&command, flags].concat()).await
    };
    let previewed = run(HEADER, &["--day", DAY, "--dry-run"]).await.exits(1);
    assert!(
        previewed.stdout.contains(r#""findings":{"LEDGER_ONLY":1}"#),
        "{previewed:?}"
    );
    let clean = payments(&[("P1", "1.00")]);
    assert!(
        run(&clean, &[])
            .await
            .exits(2)
            .stderr
            .contains("day is required")
    );
    assert_has(
        &run(&clean, &["--day", DAY]).await.json(),
        json!({"rows": 1, "matched": 1}),
    );
    assert_eq!(open(&service).await, NONE);
}
