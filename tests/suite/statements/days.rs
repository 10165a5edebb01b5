//! Which day a row belongs to.

use super::*;
use crate::service::assert_has;

const NEXT: &str = "2026-03-10";

fn dated(rows: &[(&str, &str)]) -> String {
    let lines = rows
        .iter()
        .map(|(no, time)| format!("payment,{no},1.00,CNY,{time}\n"));
    "type,payment_no,amount,currency,time\n".to_owned() + &lines.collect::<String>()
}

#[tokio::test]
async fn a_payment_that_crosses_midnight_is_no_finding_once_both_days_are_in() {
    let first = (DAY, payments(&[("dawn", "1.00"), ("early", "1.00")]));
    let second = (NEXT, payments(&[("late", "1.00")]));
    for (order, meanwhile) in [
        ([&first, &second], "late LEDGER_ONLY"),
        ([&second, &first], "early LEDGER_ONLY"),
    ] {
        let service = service().await;
        for (no, time) in [
            ("eve", "2026-03-08T15:59:59Z"),
            ("dawn", "2026-03-08T16:00:00Z"),
            ("late", "2026-03-09T15:59:59Z"),
            ("early", "2026-03-09T16:00:00Z"),
        ] {
            paid(&service, no, "1.00", json!({"occurred_at": time})).await;
        }
        import_day(&service, order[0].0, &order[0].1).await;
        assert_eq!(open(&service).await, [meanwhile]);
        assert_eq!(
            import_day(&service, order[1].0, &order[1].1).await["findings"],
            json!({})
        );
        assert_eq!(open(&service).await, NONE);
        let days = service.list(&format!("/v1/statements?to={NEXT}")).await;
        assert!(
            days.len() == 2 && days.iter().all(|day| day["unmatched"] == 0),
            "{days:?}"
        );

        // Once the only file that listed it is corrected, it is missing after all.
        import_day(&service, NEXT, HEADER).await;
        assert_eq!(open(&service).await, ["late LEDGER_ONLY"]);
    }
}

#[tokio::test]
async fn a_payment_on_two_days_statements_is_a_duplicate_in_either_order() {
    for days in [[DAY, NEXT], [NEXT, DAY]] {
        let service = service().await;
        paid(&service, "P1", "1.00", json!({})).await;
        for day in days {
            import(&service, "", &dated(&[("P1", day)])).await.is(201);
        }
        assert_eq!(open(&service).await, ["P1 STATEMENT_DUPLICATE"]);
        import_day(&service, NEXT, HEADER).await;
        assert_eq!(open(&service).await, NONE);
    }
}

#[tokio::test]
async fn a_file_of_several_days_can_have_one_of_them_corrected() {
    let service = service().await;
    paid(&service, "P1", "1.00", json!({})).await;
    for no in ["P2", "P3"] {
        paid(
            &service,
            no,
            "1.00",
            json!({"occurred_at": "2026-03-10T04:00:00Z"}),
        )
        .await;
    }
    let file = dated(&[("P1", DAY), ("P2", NEXT)]);
    import(&service, &format!("day={DAY}&through={NEXT}"), &file)
        .await
        .is(201);
    assert_eq!(open(&service).await, ["P3 LEDGER_ONLY"]);
    import(&service, "", &dated(&[("P2", NEXT), ("P3", NEXT)]))
        .await
        .is(201);
    assert_eq!(open(&service).await, NONE);
    let rows = service
        .list(&format!("/v1/channels/{CHANNEL}/statements/{DAY}/rows"))
        .await;
    assert_eq!((rows.len(), text(&rows[0]["business_no"])), (1, "P1"));
}

#[tokio::test]
async fn a_day_whose_midnight_was_skipped_begins_when_the_clocks_resume() {
    let service = Service::start().await;
    let settings = json!({"kind": "external", "timezone": "America/Havana"});
    service
        .put(&format!("/v1/channels/{CHANNEL}"), settings)
        .await
        .is(200);
    for (no, time) in [
        ("before", "2026-03-07T23:59:59-05:00"),
        ("first", "2026-03-08T01:00:00-04:00"),
        ("last", "2026-03-08T23:59:59-04:00"),
        ("after", "2026-03-09T00:00:00-04:00"),
    ] {
        paid(&service, no, "1.00", json!({"occurred_at": time})).await;
    }
    import_day(&service, "2026-03-08", HEADER).await;
    assert_eq!(
        open(&service).await,
        ["first LEDGER_ONLY", "last LEDGER_ONLY"]
    );
}

#[tokio::test]
async fn a_doubtful_day_or_a_damaged_file_is_refused_whole() {
    let service = service().await;
    let wechat = include_str!("../statement_files/bills/wechat_success.csv");
    let alipay = include_str!("../statement_files/bills/alipay.csv");
    let undated = payments(&[("P1", "1.00")]);
    import_day(&service, "2026-03-01", &undated).await;
    let events = service.event_count().await;
    for (query, file, field, cause) in [
        ("", undated.as_str(), "day", "has no dates"),
        (
            "",
            &dated(&[("P1", DAY), ("P2", NEXT)]),
            "day",
            "2026-03-09 to 2026-03-10",
        ),
        ("day=2026-03-10", wechat, "day", "rows are dated 2026-03-09"),
        ("day=2026-03-08", wechat, "day", "rows are dated 2026-03-09"),
        ("day=2026-03-10", alipay, "day", "it is for 2026-03-09"),
        (
            "day=2026-03-09&through=2026-03-08",
            wechat,
            "through",
            "before day",
        ),
        ("day=0026-03-09", wechat, "day", "2000 to 2199"),
        ("day=today", wechat, "day", "not accepted"),
        ("merchant_id=M", wechat, "merchant_id", "not one of"),
        (
            "day=2026-03-02",
            &undated,
            "file",
            "already imported for 2026-03-01",
        ),
        ("", &wechat.replace("`3,", "`4,"), "file", "line 6"),
        (
            "",
            &wechat[..wechat.find("总交易单数").unwrap()],
            "file",
            "cut short",
        ),
        ("day=2026-03-09", "", "file", "no statement header"),
    ] {
        let refused = import(&service, query, file)
            .await
            .refused(422, "invalid_input");
        assert_has(&refused, json!({"field": field}));
        assert!(text(&refused["detail"]).contains(cause), "{refused}");
    }
    import(&service, "day=2025-01-01&through=2026-03-09", wechat)
        .await
        .refused(413, "too_large");
    assert_eq!(service.event_count().await, events);
    assert_eq!(service.sql("SELECT count(*) FROM statement_row").await, "1");
}

#[tokio::test]
async fn a_success_learned_of_after_its_days_statement_is_checked_with_the_next() {
    let service = service().await;
    paid(&service, "prompt", "1.00", json!({})).await;
    service.create_payment("denied", "1.00").await.is(201);
    let file = payments(&[("prompt", "1.00")]) + "payment,denied,,,1.00,CNY,,failed\n";
    assert_eq!(
        import_day(&service, DAY, &file).await["findings"],
        json!({})
    );

    let late = with(success("denied", "1.00"), json!({"occurred_at": NOON}));
    service
        .post("/v1/payments/denied/callback", late)
        .await
        .is(200);
    paid(&service, "unlisted", "1.00", json!({})).await;
    paid(&service, "overnight", "1.00", json!({})).await;
    refunded(&service, "back", "prompt", "1.00").await;
    let found = [
        "back LEDGER_ONLY",
        "denied STATEMENT_STATUS_MISMATCH",
        "unlisted LEDGER_ONLY",
    ];
    for (day, file) in [
        (NEXT, &*payments(&[("overnight", "1.00")])),
        ("2026-03-11", HEADER),
    ] {
        import_day(&service, day, file).await;
        assert_eq!(open(&service).await, found);
        let days = service.list(&format!("/v1/statements?to={DAY}")).await;
        assert_eq!(days[0]["unmatched"], 3);
    }
}

#[tokio::test]
async fn a_payment_listed_as_pending_must_be_listed_on_the_day_that_it_is_paid() {
    let service = service().await;
    paid(
        &service,
        "P1",
        "1.00",
        json!({"occurred_at": "2026-03-10T04:00:00Z"}),
    )
    .await;
    import_day(
        &service,
        DAY,
        &format!("{HEADER}payment,P1,,,1.00,CNY,,pending\n"),
    )
    .await;
    assert_eq!(open(&service).await, NONE);
    import_day(&service, NEXT, HEADER).await;
    assert_eq!(open(&service).await, ["P1 LEDGER_ONLY"]);
    import_day(&service, NEXT, &payments(&[("P1", "1.00")])).await;
    assert_eq!(open(&service).await, NONE);
}
