//! Timelines, search, lists, the feed and replay.

use serde_json::{Value, json};

use crate::service::*;

async fn refunded_payment(service: &Service) {
    service
        .post(
            "/v1/payments",
            with(payment("P1", "88.50"), json!({"order_no": "O1"})),
        )
        .await
        .is(201);
    for _ in 0..3 {
        service
            .post(
                "/v1/payments/P1/query-result",
                json!({"outcome": "pending"}),
            )
            .await
            .is(200);
    }
    service
        .post(
            "/v1/payments/P1/callback",
            with(
                success("P1", "88.50"),
                json!({"references": ["4200-wallet"]}),
            ),
        )
        .await
        .is(200);
    service.create_refund("R1", "P1", "20").await.is(201);
    service
        .post(
            "/v1/refunds/R1/callback",
            json!({"outcome": "succeeded", "channel_serial": "serial-R1"}),
        )
        .await
        .is(200);
}

fn column<'a>(rows: &'a [Value], field: &str) -> Vec<&'a str> {
    rows.iter().map(|row| text(&row[field])).collect()
}

#[tokio::test]
async fn a_refunds_timeline_tells_its_payments_whole_story() {
    let service = Service::start().await;
    refunded_payment(&service).await;
    let timeline = service.list("/v1/refunds/R1/timeline").await;
    assert_eq!(
        column(&timeline, "type"),
        [
            "payment.created",
            "payment.acknowledged",
            "exchange",
            "payment.succeeded",
            "payment.refund_reserved",
            "refund.created",
            "refund.sent",
            "refund.succeeded",
            "payment.refund_spent"
        ]
    );
    assert!(
        column(&timeline, "actor")
            .iter()
            .all(|actor| *actor == "key:admin")
    );
    assert!(text(&timeline[2]["summary"]).starts_with("Queried the payment 2 times"));
    for number in ["R1", "P1", "O1", "serial-R1", "4200-wallet"] {
        let told = service
            .cli(&["timeline", "--tenant", TENANT, number])
            .await
            .exits(0)
            .stdout;
        assert_eq!(told.lines().count(), timeline.len(), "{told}");
        assert!(
            told.contains("Refund R1 succeeded, for 20.00 CNY"),
            "{told}"
        );
    }
    let unknown = service
        .cli(&["timeline", "--tenant", TENANT, "R2"])
        .await
        .exits(2);
    assert!(
        unknown
            .stderr
            .contains("nothing in the tenant acme has the number \"R2\"")
    );
}

#[tokio::test]
async fn replay_reads_through_postgres_es_and_agrees_with_the_api() {
    let service = Service::start().await;
    refunded_payment(&service).await;
    service.execute("TRUNCATE payment_transaction").await;
    let printed = service
        .cli(&["replay", "--tenant", TENANT, "P1"])
        .await
        .exits(0)
        .stdout;
    let steps: Vec<Value> = printed
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let statuses: Vec<&str> = steps
        .iter()
        .map(|step| text(&step["state"]["status"]))
        .collect();
    assert_eq!(
        statuses,
        [
            "CREATED",
            "PREPAY_CREATED",
            "SUCCEEDED",
            "SUCCEEDED",
            "SUCCEEDED"
        ]
    );
    assert_eq!(
        steps[4]["state"]["version"],
        service.payment("P1").await["version"]
    );
}

#[tokio::test]
async fn search_finds_every_kind_of_number() {
    let service = Service::start().await;
    refunded_payment(&service).await;
    let (payment, refund) = (
        service.payment("P1").await,
        service.get("/v1/refunds/R1").await.is(200),
    );
    let of_payment = [
        "P1",
        "O1",
        "serial-P1",
        "4200-wallet",
        text(&payment["trace_no"]),
    ]
    .map(|q| (q, "P1"));
    for (q, number) in of_payment
        .into_iter()
        .chain(["R1", "serial-R1", text(&refund["trace_no"])].map(|q| (q, "R1")))
    {
        assert_eq!(
            column(&service.list(&format!("/v1/search?q={q}")).await, "number"),
            [number],
            "{q}"
        );
    }
    assert!(
        service
            .list("/v1/search?q=%25'%20OR%201=1--")
            .await
            .is_empty()
    );
}

#[tokio::test]
async fn lists_page_without_gaps_while_payments_arrive_and_match_single_reads() {
    let service = Service::start().await;
    for n in 1..=7 {
        service
            .create_payment(&format!("P{n}"), "1.00")
            .await
            .is(201);
    }
    service.report_paid("P3", "1.00").await.is(200);
    let (mut seen, mut path) = (Vec::new(), "/v1/payments?limit=3".to_owned());
    loop {
        let page = service.get(&path).await.is(200);
        seen.extend(page["data"].as_array().unwrap().clone());
        service
            .create_payment(&format!("late-{}", seen.len()), "1.00")
            .await
            .is(201);
        let Some(next) = page["next"].as_str() else {
            break;
        };
        path = format!("/v1/payments?limit=3&cursor={next}");
    }
    assert_eq!(
        column(&seen, "payment_no"),
        ["P7", "P6", "P5", "P4", "P3", "P2", "P1"]
    );
    for listed in &seen {
        assert_eq!(listed, &service.payment(text(&listed["payment_no"])).await);
    }
    assert_eq!(
        column(
            &service.list("/v1/payments?status=SUCCEEDED").await,
            "payment_no"
        ),
        ["P3"]
    );
    let between = format!(
        "/v1/payments?from={}&to={}",
        text(&seen[4]["created_at"]),
        text(&seen[1]["created_at"])
    );
    assert_eq!(
        column(&service.list(&between).await, "payment_no"),
        ["P5", "P4", "P3"]
    );
    assert!(service.list("/v1/payments?to=2020-01-01").await.is_empty());
}

#[tokio::test]
async fn a_long_poll_wakes_for_another_nodes_event() {
    let service = Service::start().await;
    let (_node, other) = service.join(&[]).await;
    let path = format!("/v1/events?after={}&wait=60", service.event_count().await);
    let (events, _) = tokio::join!(service.list(&path), async {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        let request = other
            .request(reqwest::Method::POST, "/v1/payments")
            .header("x-request-id", "mine-1");
        send(request.json(&payment("P1", "1.00")))
            .await
            .unwrap()
            .is(201);
    });
    assert_eq!(column(&events, "type"), ["channel.used", "payment.created"]);
    assert_has(
        &events[1],
        json!({"actor": "key:admin", "request_id": "mine-1", "sequence": 1}),
    );
}
