//! The stored summary gives exactly what a replay of the whole log does.

use chrono_tz::Tz;
use counterfoil::books::overview::{OverviewRequest, Step};
use futures::{StreamExt, stream};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::journal::assert_hledger_agrees;
use super::shop::*;
use super::*;

const PAYMENTS: u64 = 700;
const SPAN: u64 = 2048;
const REACHED: &str = "SELECT coalesce(max(position), 0) FROM book_mark";

/// One step of a payment's life, which its number seeds.
async fn live(shop: &Shop, number: u64, step: u8) {
    let mut random = StdRng::seed_from_u64(number);
    let (no, refund_no) = (format!("P{number}"), format!("R{number}"));
    let currency = ["CNY", "JPY", "KWD"][random.random_range(0..3)];
    let money = format!("{} {currency}", random.random_range(10..1000));
    let channel = [EAST, CHANNEL][random.random_range(0..2)];
    let settlement = ["immediate", "delayed"][random.random_range(0..2)];
    let terms = json!({"channel": channel, "settlement": settlement});
    let [first, second] = [(); 2].map(|()| {
        let (day, hour) = (random.random_range(1..10), random.random_range(10..24));
        let fee = format!(
            "{}.{}",
            random.random_range(-1..3),
            random.random_range(0..999_999)
        );
        charged(&fee, &format!("2026-03-0{day}T{hour}:00:00Z"))
    });
    match (random.random_range(0..6), step) {
        (0, 0) => drop(shop.strand(&no, &money, terms, first).await),
        (0, _) => {}
        (1, 0) => {
            shop.ask(&no, &money, terms).await;
            shop.paid(&no, "callback", "3 JPY", first).await;
        }
        (1, 2) => drop(shop.paid(&no, "query-result", &money, second).await),
        (1, _) => {}
        (_, 0) => shop.sell(&no, &money, terms, first).await,
        (_, 1) => shop.refund(&refund_no, &no, "7").await,
        (2, _) => drop(shop.deny(&refund_no).await),
        (_, _) => shop.refunded(&refund_no, second).await,
    }
}

/// Each step is taken for every payment before the next, so that streams cross pages.
async fn bustle(shops: &[Shop]) {
    for step in 0..3 {
        let lives = stream::iter(0..PAYMENTS);
        let shop = |number| &shops[number as usize % shops.len()];
        lives
            .for_each_concurrent(32, |number| live(shop(number), number, step))
            .await;
    }
}

/// Follows small pages to the end.
async fn paged(client: &Client, name: &str, filter: &str) -> Value {
    let query = format!("{name}?limit=25&{filter}");
    let mut whole = report(client, &query).await;
    while let Value::String(cursor) = whole["next"].take() {
        let page = report(client, &format!("{query}&cursor={cursor}")).await;
        assert_eq!(page["totals"], whole["totals"]);
        whole["data"]
            .as_array_mut()
            .unwrap()
            .extend(page["data"].as_array().unwrap().clone());
        whole["next"] = page["next"].clone();
    }
    whole
}

async fn assert_as_replayed(client: &Client, export: &NamedTempFile, name: &str, filter: &str) {
    let flags = filter
        .split_terminator('&')
        .map(|pair| format!("--{}", pair.replace('_', "-")));
    let flags: Vec<String> = flags.collect();
    let mut arguments = vec![name, "--json"];
    arguments.extend(flags.iter().map(String::as_str));
    let replayed = offline(export, &arguments).await.json();
    assert_ne!(replayed["data"], json!([]));
    assert_eq!(
        paged(client, name, filter).await,
        replayed,
        "{name} {filter}"
    );
}

/// The daily totals by another road: the read models, and PostgreSQL's time zones.
async fn assert_as_read_models(service: &Service) {
    let moved = "
        SELECT string_agg(line, ',' ORDER BY day DESC, channel, currency) FROM (
            SELECT day, channel, currency, concat_ws(' ', day, channel, currency, trim_scale(sum(net))) AS line
            FROM (SELECT channel, occurred_at, paid_currency AS currency, paid_amount - fee AS net FROM payment_transaction
                  UNION ALL
                  SELECT channel, occurred_at, currency, -refunded_amount - fee FROM order_refund WHERE status = 'SUCCEEDED') moved,
                 LATERAL (SELECT (occurred_at AT TIME ZONE CASE channel WHEN 'east' THEN 'Asia/Shanghai' ELSE 'UTC' END)::date AS day) local
            GROUP BY 1, 2, 3) days";
    let mut daily = report(service, "daily").await;
    for row in daily["data"].as_array_mut().unwrap() {
        let net: rust_decimal::Decimal = text(&row["net"]).parse().unwrap();
        row["net"] = net.normalize().to_string().into();
    }
    let lines = table(&daily["data"], "day channel currency net");
    assert_eq!(lines.join(","), service.sql(moved).await);
}

#[tokio::test]
async fn two_nodes_keep_one_summary_that_equals_a_replay_at_any_position() {
    let mut service = Service::start().await;
    let (mut other_node, other) = service.join(&[]).await;
    bustle(&[Shop::open(&service).await, Shop(other.clone())]).await;
    let head = service.event_count().await;
    assert!(head > 2 * SPAN + 256, "{head} events fill too few spans");
    eventually("the summary advances unasked", async || {
        let reached: u64 = service.sql(REACHED).await.parse().unwrap();
        (head - reached < 256).then_some(())
    })
    .await;

    let export = export(&service).await;
    for name in ["daily", "balances"] {
        for position in [700, SPAN, SPAN + 900, 2 * SPAN + 1, head - 1] {
            assert_as_replayed(&other, &export, name, &format!("as_of={position}")).await;
        }
        assert_as_replayed(&service, &export, name, "").await;
        assert_as_replayed(&service, &export, name, "merchant_id=M1&currency=KWD").await;
    }
    let narrow = format!(
        "as_of={}&from=2026-03-03&to=2026-03-05&channel=east",
        2 * SPAN + 9
    );
    assert_as_replayed(&service, &export, "daily", &narrow).await;
    assert_as_read_models(&service).await;
    let journal = report(&service, "journal").await;
    let balances = report(&service, "balances").await;
    assert_hledger_agrees(text(&journal), &balances).await;
    assert_eq!(
        offline(&export, &["journal"]).await.exits(0).stdout,
        text(&journal)
    );

    // Reports come from the summary, so damage to it shows, until a rebuild.
    other_node.kill().await;
    service.node.kill().await;
    service
        .execute("UPDATE book_figures SET fees = fees + 1")
        .await;
    let ask = ["report", "balances", "--json", "--tenant", TENANT];
    assert_ne!(service.cli(&ask).await.json(), balances);
    service.cli(&["rebuild"]).await.json();
    assert_eq!(service.sql("SELECT count(*) FROM book_figures").await, "0");

    // With no node running, these race to derive it again.
    let racing = futures::future::join_all((0..4).map(|_| service.cli(&ask))).await;
    for ran in racing {
        assert_eq!(ran.json(), balances);
    }
    assert_eq!(service.sql(REACHED).await, head.to_string());
    assert_overview_as_read_models(&service).await;
}

async fn assert_overview_as_read_models(service: &Service) {
    let (ledger, tenant) = open(service).await;
    let asked = OverviewRequest {
        step: Step::Day,
        buckets: 7,
        timezone: Tz::UTC,
        channel: Some(EAST.to_owned()),
    };
    let overview = ledger.overview(tenant, &asked).await.unwrap();
    let [mut created, mut succeeded, mut unpaid] = [0; 3];
    for bucket in &overview.buckets[5..] {
        created += bucket.created;
        succeeded += bucket.succeeded;
        unpaid += bucket.ended_unpaid;
    }
    let counts = "SELECT concat_ws(' ', count(*), count(*) FILTER (WHERE status = 'SUCCEEDED'),
        count(*) FILTER (WHERE status = 'STRANDED')) FROM payment_transaction WHERE channel = 'east'";
    assert_eq!(
        format!("{created} {succeeded} {unpaid}"),
        service.sql(counts).await
    );
    let in_flight = overview
        .outstanding
        .iter()
        .map(|it| it.refunds_in_flight.to_string());
    let reserved = "SELECT string_agg(sum::text, ' ' ORDER BY currency) FROM (
        SELECT currency, sum(refunding_amount) FROM payment_transaction WHERE channel = 'east' GROUP BY 1) sums";
    assert_eq!(
        in_flight.collect::<Vec<_>>().join(" "),
        service.sql(reserved).await
    );
}

#[tokio::test]
async fn later_pages_reflect_the_position_of_the_first() {
    let service = Service::start().await;
    let shop = Shop(service.admin.clone());
    shop.sell("P1", "1.00 CNY", json!({}), at(FIRST)).await;
    shop.sell("P2", "2.00 CNY", json!({}), at(SECOND)).await;
    let first = report(&service, "daily?limit=1").await;
    shop.sell("P3", "4.00 CNY", json!({}), at(FIRST)).await;
    let second = report(
        &service,
        &format!("daily?limit=1&cursor={}", text(&first["next"])),
    )
    .await;
    assert_eq!(table(&second["data"], "day paid"), ["2026-03-01 1.00"]);
    assert_has(
        &second,
        json!({"position": first["position"], "next": null}),
    );
}
