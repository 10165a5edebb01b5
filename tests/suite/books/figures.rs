//! Reports against figures that were worked out apart from the code.

use chrono_tz::Tz;
use counterfoil::books::overview::{Bucket, OverviewRequest, Step};
use serde_json::json;

use super::shop::*;
use super::*;

#[tokio::test]
async fn every_way_that_money_moves_is_in_both_reports() {
    let service = Service::start().await;
    trade(&service).await;
    let daily = report(&service, "daily").await;
    assert_eq!(
        table(&daily["data"], DAILY),
        [
            "2026-03-02 east M1 CNY 3 110.00 1 30.00 0.36 79.64 20.00 0.00",
            "2026-03-02 outside - JPY 0 0 1 300 5 -305 0 0",
            "2026-03-02 outside - KWD 0 0.000 3 2.775 0.000 -2.775 0.000 0.000",
            "2026-03-01 east M1 CNY 2 107.00 0 0.00 0.60 106.40 0.00 7.00",
            "2026-03-01 outside - JPY 3 1700 0 0 3.6 1696.4 0 200",
            "2026-03-01 outside - KWD 3 3.875 0 0.000 0.011 3.864 0.125 0.000",
        ]
    );
    assert_eq!(
        table(&daily["totals"], DAILY),
        [
            "CNY 5 217.00 1 30.00 0.96 186.04 20.00 7.00",
            "JPY 3 1700 1 300 8.6 1391.4 0 200",
            "KWD 3 3.875 3 2.775 0.011 1.089 0.125 0.000",
        ]
    );
    let balances = report(&service, "balances").await;
    assert_eq!(
        table(&balances["data"], BALANCES),
        [
            "east M1 CNY 186.04 0.00 0.00 0.96 -150.00 -30.00 0.00 -7.00",
            "outside - JPY 891.4 500 0 8.6 -1200 0 0 -200",
            "outside - KWD 1.089 0.000 1.000 0.011 -1.975 0.000 -0.125 0.000",
        ]
    );
    assert_eq!(balances["position"], service.event_count().await);

    let export = export(&service).await;
    for (name, answer) in [("daily", daily), ("balances", balances)] {
        assert_eq!(offline(&export, &[name, "--json"]).await.json(), answer);
        let online = service
            .cli(&["report", name, "--json", "--tenant", TENANT])
            .await;
        assert_eq!(online.json(), answer);
    }
    let printed = offline(&export, &["daily", "--currency=JPY"])
        .await
        .exits(0);
    assert_eq!(
        printed.stdout.lines().take(4).collect::<Vec<_>>(),
        [
            "day         channel  merchant_id  currency  payments  paid  refunds  refunded  fees     net  stranded  mismatched",
            "2026-03-02  outside  -            JPY              0     0        1       300     5    -305         0           0",
            "2026-03-01  outside  -            JPY              3  1700        0         0   3.6  1696.4         0         200",
            "(total)                           JPY              3  1700        1       300   8.6  1391.4         0         200",
        ]
    );
    for (filter, rows) in [
        ("from=2026-03-02&channel=east", &["2026-03-02 CNY"][..]),
        ("to=2026-03-01&merchant_id=M1", &["2026-03-01 CNY"]),
        (
            "from=2026-03-01&to=2026-03-01&currency=KWD",
            &["2026-03-01 KWD"],
        ),
        ("channel=unknown", &[]),
    ] {
        let filtered = report(&service, &format!("daily?{filter}")).await;
        assert_eq!(table(&filtered["data"], "day currency"), rows, "{filter}");
    }
    let other = service.tenant("other").await;
    assert_has(
        &report(&other, "balances").await,
        json!({"data": [], "totals": []}),
    );
}

#[tokio::test]
async fn the_overview_counts_outcomes_and_money_that_is_not_at_rest() {
    let service = Service::start().await;
    trade(&service).await;
    let (ledger, tenant) = open(&service).await;
    let mut asked = OverviewRequest {
        step: Step::Hour,
        buckets: 24,
        timezone: Tz::Asia__Kolkata,
        channel: None,
    };
    let overview = ledger.overview(tenant, &asked).await.unwrap();
    // The trade may have crossed an hour.
    let (earlier, recent) = overview.buckets.split_at(22);
    assert!(earlier.iter().all(|bucket| bucket.created == 0));
    let sum = |count: fn(&Bucket) -> i64| recent.iter().map(count).sum::<i64>();
    assert_eq!(
        [
            sum(|it| it.created),
            sum(|it| it.succeeded),
            sum(|it| it.ended_unpaid)
        ],
        [12, 7, 2]
    );
    for (currency, volume) in [("CNY", "190.00"), ("JPY", "1500"), ("KWD", "3.750")] {
        let currency = currency.parse().unwrap();
        let paid = recent.iter().filter_map(|it| it.paid.get(&currency));
        assert_eq!(paid.sum::<rust_decimal::Decimal>().to_string(), volume);
    }
    let outstanding = overview.outstanding.iter().map(|it| {
        let amounts = [
            it.unconcluded,
            it.held_for_confirmation,
            it.refunds_in_flight,
            it.stranded,
            it.mismatched,
        ];
        format!("{} {amounts:?}", it.currency)
    });
    assert_eq!(
        outstanding.collect::<Vec<_>>(),
        [
            "CNY [9.00, 0.00, 30.00, 0.00, 7.00]",
            "JPY [0, 500, 0, 0, 200]",
            "KWD [0.000, 0.000, 0.000, 0.125, 0.000]",
        ]
    );
    (asked.step, asked.channel) = (Step::Day, Some(EAST.to_owned()));
    let east = ledger.overview(tenant, &asked).await.unwrap();
    assert_eq!(east.buckets.iter().map(|it| it.created).sum::<i64>(), 6);
    assert_eq!(east.outstanding, overview.outstanding[..1]);
}

#[tokio::test]
async fn a_reversed_refund_stays_spent_until_it_is_abandoned_and_then_comes_back_that_day() {
    let service = Service::start().await;
    let shop = Shop(service.admin.clone());
    shop.sell(
        "P",
        "10.00 CNY",
        json!({"settlement": "delayed"}),
        at(FIRST),
    )
    .await;
    shop.refund("R", "P", "4.00").await;
    shop.refunded("R", charged("0.10", SECOND)).await;
    assert_eq!(shop.deny("R").await["reversed"], true);
    let before = report(&service, "balances").await;
    assert_eq!(
        table(&before["totals"], BALANCES),
        ["CNY -0.10 6.00 0.00 0.10 -6.00 0.00 0.00 0.00"]
    );

    abandon(&service, "R").await;
    assert_eq!(
        table(&report(&service, "balances").await["totals"], BALANCES),
        ["CNY 0.00 10.00 0.00 0.00 -10.00 0.00 0.00 0.00"]
    );
    let refund = service.get("/v1/refunds/R").await.is(200);
    let today = &text(&refund["concluded_at"])[..10];
    assert_eq!(
        table(
            &report(&service, "daily").await["data"],
            "day refunds refunded net"
        ),
        [
            &format!("{today} -1 -4.00 4.10"),
            "2026-03-02 1 4.00 -4.10",
            "2026-03-01 0 0.00 10.00"
        ]
    );

    let export = export(&service).await;
    for as_of in [
        &before["position"].to_string(),
        text(&before["recorded_at"]),
    ] {
        assert_eq!(
            report(&service, &format!("balances?as_of={as_of}")).await,
            before
        );
        let offline = offline(&export, &["balances", "--json", "--as-of", as_of]).await;
        assert_eq!(offline.json(), before);
    }
    assert_has(
        &report(&service, "daily?as_of=2020-01-01T00:00:00Z").await,
        json!({"position": 0, "recorded_at": null, "data": []}),
    );
}

#[tokio::test]
async fn doubtful_money_leaves_its_account_when_it_is_corrected_or_returned() {
    let service = Service::start().await;
    let shop = Shop(service.admin.clone());
    shop.ask("P1", "10.00 CNY", json!({})).await;
    shop.paid("P1", "callback", "10 JPY", charged("1", FIRST))
        .await;
    shop.paid("P1", "query-result", "10.00 CNY", charged("0.06", FIRST))
        .await;
    shop.ask("P2", "8.00 CNY", json!({})).await;
    shop.paid("P2", "query-result", "5.00 CNY", at(FIRST)).await;
    shop.refund("R", "P2", "3.00").await;
    shop.refunded("R", at(FIRST)).await;
    let automatic = shop.strand("P3", "1.00 CNY", json!({}), at(FIRST)).await;
    shop.refunded(&automatic, at(FIRST)).await;
    assert_eq!(
        table(&report(&service, "balances").await["data"], BALANCES),
        ["outside - CNY 11.94 0.00 0.00 0.06 -10.00 0.00 0.00 -2.00"]
    );
    assert_eq!(
        table(&report(&service, "daily").await["data"], DAILY),
        ["2026-03-01 outside - CNY 3 16.00 2 4.00 0.06 11.94 1.00 5.00"]
    );
}

#[tokio::test]
async fn a_new_time_zone_moves_nothing_that_was_already_booked() {
    let service = Service::start().await;
    let shop = Shop(service.admin.clone());
    let evening = "2026-03-01T20:00:00Z";
    shop.sell("P1", "1.00 CNY", json!({}), at(evening)).await;
    let tokyo = json!({"kind": "external", "timezone": "Asia/Tokyo"});
    service.put("/v1/channels/outside", tokyo).await.is(200);
    shop.sell("P2", "2.00 CNY", json!({}), at(evening)).await;
    assert_eq!(
        table(&report(&service, "daily").await["data"], "day paid"),
        ["2026-03-02 2.00", "2026-03-01 1.00"]
    );
}

#[tokio::test]
async fn bad_questions_and_bad_logs_are_refused_by_name() {
    let service = Service::start().await;
    service.pay("P1", "1.00").await;
    for (query, field) in [
        ("daily?as_of=yesterday", "as_of"),
        ("daily?as_of=-1", "as_of"),
        ("balances?as_of=999", "as_of"),
        ("journal?as_of=999", "as_of"),
        ("daily?from=2026-02-30", "from"),
        ("journal?from=2026-03-02&to=2026-03-01", "to"),
        ("balances?to=2026-03-01", "to"),
        ("daily?currency=yuan", "currency"),
        ("daily?cursor=7", "cursor"),
        ("daily?limit=501", "limit"),
        ("daily?merchant=M1", "merchant"),
    ] {
        let reply = service.get(&format!("/v1/reports/{query}")).await;
        assert_eq!(
            reply.refused(422, "invalid_input")["field"],
            field,
            "{query}"
        );
    }
    let (auditor, merchant) = (
        service.role("auditor").await,
        service.role("merchant").await,
    );
    for name in ["daily", "balances", "journal"] {
        report(&auditor, name).await;
        merchant.get(&format!("/v1/reports/{name}")).await.is(403);
    }

    let whole = std::fs::read_to_string(export(&service).await).unwrap();
    for (damaged, complaint) in [
        (
            whole.replace("\"1.00\"", "\"9.00\""),
            "is not as it was recorded",
        ),
        (
            whole.trim_end().rsplit_once('\n').unwrap().0.to_owned(),
            "cut off",
        ),
    ] {
        let ran = offline(&saved(&damaged), &["balances", "--as-of=1"])
            .await
            .exits(2);
        assert!(
            ran.stdout.is_empty() && ran.stderr.contains(complaint),
            "{ran:?}"
        );
    }
    service
        .tamper("UPDATE events SET payload = '{}' WHERE event_type = 'payment.succeeded'")
        .await;
    service
        .get("/v1/reports/daily")
        .await
        .refused(500, "unreadable_event");
    let journal = service.request(reqwest::Method::GET, "/v1/reports/journal");
    assert!(
        send(journal).await.is_err(),
        "a journal that fails must not look whole"
    );
}
