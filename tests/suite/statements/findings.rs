//! Each planted difference is found, with no others.

use sha2::{Digest, Sha256};

use super::*;
use crate::service::assert_has;

const STATES: &str = "SELECT count(*) FROM events WHERE aggregate_type IN ('payment', 'refund')";

#[tokio::test]
async fn planted_differences_are_each_found_and_change_no_payment() {
    let service = service().await;
    for no in [
        "fine", "amount", "currency", "fee", "failed", "twice", "absent", "revoked", "pending",
    ] {
        paid(&service, no, "19.90", json!({"fee": "0.119400"})).await;
    }
    for no in ["unpaid", "never"] {
        service.create_payment(no, "1.67").await.is(201);
    }
    for no in ["r-fine", "r-amount", "r-absent", "r-accepted"] {
        refunded(&service, no, "fine", "2.68").await;
    }
    service
        .create_refund("r-flying", "fine", "0.03")
        .await
        .is(201);
    let file = HEADER.to_owned()
        + "payment,fine,,,19.90,CNY,0.1194,succeeded
payment,amount,,,19.91,CNY,,succeeded
payment,currency,,,19.90,USD,,succeeded
payment,fee,,,19.90,CNY,0.119401,succeeded
payment,failed,,,19.90,CNY,,failed
payment,twice,,a,19.90,CNY,,succeeded
payment,twice,,b,19.90,CNY,,succeeded
payment,revoked,,,19.90,CNY,,succeeded
payment,revoked,,,19.90,CNY,,reversed
payment,pending,,,19.90,CNY,,pending
payment,unpaid,,,1.67,CNY,,succeeded
payment,never,,,1.67,CNY,,failed
payment,stranger,,,5.00,CNY,,succeeded
payment,declined-stranger,,,5.00,CNY,,failed
refund,fine,r-fine,,2.68,CNY,,succeeded
refund,fine,r-amount,,2.69,CNY,,succeeded
refund,fine,r-accepted,,2.68,CNY,,pending
refund,fine,r-flying,,0.03,CNY,,succeeded
refund,fine,r-stranger,,1.00,CNY,,succeeded
";
    let (events, states) = (service.event_count().await, service.sql(STATES).await);
    let expected = json!({"rows": 19, "matched": 5, "day": DAY, "sha256": hex::encode(Sha256::digest(&file)), "findings": {
        "STATEMENT_ONLY": 2, "LEDGER_ONLY": 2, "STATEMENT_AMOUNT_MISMATCH": 3, "STATEMENT_FEE_MISMATCH": 1,
        "STATEMENT_STATUS_MISMATCH": 5, "STATEMENT_DUPLICATE": 1}});

    let preview = import(&service, &format!("day={DAY}&dry_run=true"), &file)
        .await
        .is(200);
    assert_has(&preview, expected.clone());
    assert_eq!(service.event_count().await, events);
    assert_eq!(service.sql("SELECT count(*) FROM statement_row").await, "0");
    assert!(service.payment("amount").await["next_query_time"].is_null());

    let imported = import_day(&service, DAY, &file).await;
    assert_has(&imported, expected.clone());
    assert_eq!(imported["unmatched"], preview["unmatched"]);
    assert_eq!(
        open(&service).await,
        [
            "absent LEDGER_ONLY",
            "amount STATEMENT_AMOUNT_MISMATCH",
            "currency STATEMENT_AMOUNT_MISMATCH",
            "failed STATEMENT_STATUS_MISMATCH",
            "fee STATEMENT_FEE_MISMATCH",
            "pending STATEMENT_STATUS_MISMATCH",
            "r-absent LEDGER_ONLY",
            "r-amount STATEMENT_AMOUNT_MISMATCH",
            "r-flying STATEMENT_STATUS_MISMATCH",
            "r-stranger STATEMENT_ONLY",
            "revoked STATEMENT_STATUS_MISMATCH",
            "stranger STATEMENT_ONLY",
            "twice STATEMENT_DUPLICATE",
            "unpaid STATEMENT_STATUS_MISMATCH",
        ]
    );
    let issue = &service.list("/v1/issues?business_no=r-amount").await[0];
    assert_has(
        issue,
        json!({"expected": "2.68", "actual": "2.69", "payment_no": "fine", "severity": "money"}),
    );
    assert_eq!(service.sql(STATES).await, states);
    assert!(service.payment("amount").await["next_query_time"].is_string());
    assert!(service.payment("fine").await["next_query_time"].is_null());
    let event = service
        .sql("SELECT payload FROM events WHERE event_type = 'statement.imported'")
        .await;
    let event: Value = serde_json::from_str(&event).unwrap();
    assert_has(&event["fact"]["imported"], expected.clone());
    assert_eq!(
        event["fact"]["imported"]["totals"]["CNY"]["refunded"],
        "9.08"
    );

    let events = service.event_count().await;
    let again = import(&service, &format!("day={DAY}"), &file).await.is(200);
    assert_has(&again, with(expected, json!({"repeated": true})));
    assert_eq!(service.event_count().await, events);
}

#[tokio::test]
async fn rows_match_by_trace_number_then_number_serial_or_reference_within_their_channel() {
    let service = service().await;
    let hex_no = "0123456789abcdef0123456789abcdef";
    let traced = paid(&service, "traced", "1.00", json!({})).await;
    let old = paid(
        &service,
        "old",
        "2.00",
        json!({"occurred_at": "2026-01-01T00:00:00Z"}),
    )
    .await;
    paid(&service, hex_no, "3.00", json!({})).await;
    paid(&service, "by-serial", "4.00", json!({})).await;
    paid(
        &service,
        "by-receipt",
        "5.00",
        json!({"references": ["wallet\\5"]}),
    )
    .await;
    let refund = refunded(&service, "traced", "traced", "0.50").await;
    refunded(&service, "r-serial", "old", "0.60").await;
    service
        .put("/v1/channels/other", json!({"kind": "external"}))
        .await
        .is(200);
    service
        .post(
            "/v1/payments",
            with(payment("elsewhere", "6.00"), json!({"channel": "other"})),
        )
        .await
        .is(201);
    paid(&service.tenant("rival").await, "theirs", "7.00", json!({})).await;
    let [traced, old, refund] = [&traced, &old, &refund].map(|object| text(&object["trace_no"]));
    let file = format!(
        "type,trace_no,serial,reference,amount,currency
payment,{traced},serial-by-serial,,1.00,CNY
payment,{old},,,2.00,CNY
payment,{hex_no},,,3.00,CNY
payment,unknown-to-us,serial-by-serial,,4.00,CNY
payment,,,wallet\\5,5.00,CNY
refund,{refund},,,0.50,CNY
refund,,serial-r-serial,,0.60,CNY
payment,elsewhere,,,6.00,CNY
payment,theirs,,,7.00,CNY
"
    );
    assert_eq!(import_day(&service, DAY, &file).await["matched"], 7);
    assert_eq!(
        open(&service).await,
        ["elsewhere STATEMENT_ONLY", "theirs STATEMENT_ONLY"]
    );
}

#[tokio::test]
async fn every_format_matches_the_same_ledger() {
    let service = service().await;
    for (no, amount) in [("P1", "0.03"), ("P2", "1.67"), ("P3", "19.90")] {
        paid(&service, no, amount, json!({})).await;
    }
    refunded(&service, "R1", "P3", "2.68").await;
    for (query, file) in [
        ("", include_str!("../statement_files/bills/huifu.csv")),
        ("", include_str!("../statement_files/bills/wechat_all.csv")),
        ("", include_str!("../statement_files/bills/alipay.csv")),
        (
            "day=2026-03-09",
            include_str!("../statement_files/bills/stripe.csv"),
        ),
        (
            "day=2026-03-09",
            include_str!("../statement_files/bills/generic.csv"),
        ),
    ] {
        let imported = import(&service, query, file).await.is(201);
        assert_has(
            &imported,
            json!({"day": DAY, "rows": 4, "matched": 4, "findings": {}}),
        );
    }
    let kept = "SELECT count(*) || '/' || count(*) FILTER (WHERE kept::text LIKE '%oPayer%') FROM statement_row kept";
    assert_eq!(service.sql(kept).await, "4/0");
}

#[tokio::test]
async fn a_corrected_file_resolves_what_it_clears_and_respects_a_persons_conclusion() {
    let service = service().await;
    for no in ["P1", "P2", "P3"] {
        paid(&service, no, "1.00", json!({})).await;
    }
    let wrong = payments(&[("P1", "1.10"), ("P3", "1.30"), ("ghost", "9.00")]);
    import_day(&service, DAY, &wrong).await;
    let issue = &service.list("/v1/issues?business_no=P3").await[0];
    let resolve = format!("/v1/issues/{}/resolve", text(&issue["id"]));
    service
        .post(&resolve, json!({"note": "A tip"}))
        .await
        .is(200);
    let found = [
        "P1 STATEMENT_AMOUNT_MISMATCH",
        "P2 LEDGER_ONLY",
        "ghost STATEMENT_ONLY",
    ];
    assert_eq!(open(&service).await, found);

    import_day(
        &service,
        DAY,
        &payments(&[("P1", "1.00"), ("P2", "1.00"), ("P3", "1.30")]),
    )
    .await;
    assert_eq!(open(&service).await, NONE);
    assert_eq!(
        service.list("/v1/issues?business_no=ghost").await[0]["resolved_by"],
        "system"
    );

    import_day(&service, DAY, &wrong).await;
    assert_eq!(open(&service).await, found);
}

#[tokio::test]
async fn the_channels_answer_decides_a_status_mismatch() {
    let service = service().await;
    paid(&service, "P1", "5.00", json!({})).await;
    service.create_payment("P2", "1.00").await.is(201);
    service.create_refund("R1", "P1", "2.00").await.is(201);
    let file = payments(&[("P1", "5.00"), ("P2", "1.00")]) + "refund,P1,R1,,2.00,CNY,,succeeded\n";
    import_day(&service, DAY, &file).await;
    assert_eq!(
        open(&service).await,
        [
            "P2 STATEMENT_STATUS_MISMATCH",
            "R1 STATEMENT_STATUS_MISMATCH"
        ]
    );
    let leased = service
        .post(
            "/v1/reconciliation/leases",
            json!({"channel": CHANNEL, "limit": 10}),
        )
        .await
        .is(200);
    let mut actions: Vec<_> = leased["data"]
        .as_array()
        .unwrap()
        .iter()
        .map(|lease| text(&lease["action"]))
        .collect();
    actions.sort();
    assert_eq!(actions, ["query_payment", "query_refund"]);
    service
        .post("/v1/payments/P2/query-result", success("P2", "1.00"))
        .await
        .is(200);
    service
        .post(
            "/v1/refunds/R1/query-result",
            json!({"outcome": "succeeded"}),
        )
        .await
        .is(200);
    assert_eq!(open(&service).await, NONE);
}

#[tokio::test]
async fn a_bill_of_payments_says_nothing_of_refunds() {
    let service = service().await;
    for (no, amount) in [("P1", "0.03"), ("P2", "1.67"), ("P3", "19.90")] {
        paid(&service, no, amount, json!({})).await;
    }
    refunded(&service, "R1", "P3", "2.68").await;
    refunded(&service, "P3", "P3", "1.00").await;
    let of_payments = include_str!("../statement_files/bills/wechat_success.csv");
    let of_refunds = include_str!("../statement_files/bills/wechat_refund.csv");
    let status =
        async || service.list(&format!("/v1/statements?to={DAY}")).await[0]["status"].clone();
    assert_eq!(
        import(&service, "", of_payments).await.is(201)["findings"],
        json!({})
    );
    assert_eq!(status().await, "partial");
    assert_eq!(
        import(&service, "", of_refunds).await.is(201)["findings"],
        json!({"LEDGER_ONLY": 1})
    );
    assert_eq!(status().await, "imported");
    import(&service, "", of_payments).await.is(200);
    // The payment P3 is listed again, which is no news of the refund P3.
    import(&service, "", &format!("{of_payments}\n"))
        .await
        .is(201);
    assert_eq!(open(&service).await, ["P3 LEDGER_ONLY"]);
}

#[tokio::test]
async fn a_merchants_file_speaks_for_that_merchant_alone() {
    let service = service().await;
    for merchant in ["A", "B"] {
        service
            .put(
                &format!("/v1/channels/{CHANNEL}/merchants/{merchant}"),
                json!({}),
            )
            .await
            .is(200);
    }
    for (no, merchant) in [("A1", "A"), ("A2", "A"), ("B1", "B")] {
        paid(&service, no, "1.00", json!({"merchant_id": merchant})).await;
    }
    let file = |no: &str| {
        format!(
            "type,payment_no,amount,currency,merchant_id\npayment,{no},1.00,CNY,{}\n",
            &no[..1]
        )
    };
    import_day(&service, DAY, &file("A1")).await;
    assert_eq!(
        service.list(&format!("/v1/statements?to={DAY}")).await[0]["status"],
        "partial"
    );
    import(
        &service,
        &format!("day={DAY}&merchant_id=B"),
        &payments(&[("B1", "1.00")]),
    )
    .await
    .is(201);
    assert_eq!(open(&service).await, ["A2 LEDGER_ONLY"]);
    let day = &service.list(&format!("/v1/statements?to={DAY}")).await[0];
    assert_has(day, json!({"status": "imported", "unmatched": 1}));
    assert_eq!(day["files"].as_array().unwrap().len(), 2);
    let refused = import(&service, &format!("day={DAY}"), &file("C1"))
        .await
        .refused(422, "invalid_input");
    assert!(
        text(&refused["detail"]).contains("line 2: this bill is for merchant C"),
        "{refused}"
    );
    let nobodys = import(&service, &format!("day={DAY}"), HEADER).await;
    assert_eq!(
        nobodys.refused(422, "invalid_input")["field"],
        "merchant_id"
    );
    assert_eq!(open(&service).await, ["A2 LEDGER_ONLY"]);

    // An unknown row of the whole channel's file may be either merchant's.
    let whole = ["A1", "A2", "B1", "ghost", "stray"].map(|no| (no, "1.00"));
    import_day(&service, DAY, &payments(&whole)).await;
    let of_b = payments(&[("B1", "1.00"), ("stray", "1.00")]);
    import(&service, &format!("day={DAY}&merchant_id=B"), &of_b)
        .await
        .is(201);
    assert_eq!(
        open(&service).await,
        ["ghost STATEMENT_ONLY", "stray STATEMENT_ONLY"]
    );
}
