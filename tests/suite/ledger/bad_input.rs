//! Bad input gets a problem document that names the field, and records nothing.

use futures::{StreamExt, stream};
use reqwest::Method;
use serde_json::{Map, Value, json};

use super::steps::*;
use crate::service::*;

const BODY_LIMIT: usize = 64 << 10;

async fn recorded(service: &Service) -> String {
    let rows = "(SELECT count(*) FROM events), (SELECT count(*) FROM exchange)";
    service.sql(&format!("ROW({rows})")).await
}

#[track_caller]
fn assert_names(reply: Reply, field: &str, limit: &str) {
    let problem = reply.refused(422, "invalid_input");
    assert!(
        text(&problem["field"]).starts_with(field),
        "{field}: {problem}"
    );
    assert!(
        text(&problem["detail"]).contains(limit),
        "{limit}: {problem}"
    );
}

fn pairs(count: usize, value: &str) -> Value {
    let pairs = (0..count).map(|n| (n.to_string(), json!(value)));
    Value::Object(pairs.collect::<Map<_, _>>())
}

async fn post_bytes(client: &Client, body: impl Into<Vec<u8>>) -> Reply {
    let request = client.request(Method::POST, "/v1/payments");
    send(request.body(body.into())).await.unwrap()
}

#[tokio::test]
async fn each_bad_value_is_refused_under_its_fields_name() {
    let service = Service::start().await;
    service.pay("P1", "10.00").await;
    service.create_refund("R1", "P1", "1.00").await.is(201);
    let before = recorded(&service).await;
    let texts = json!(["a\0b", "a\nb", "\u{1b}[2J", "\u{7f}", "\u{85}", 7, ["a"]]);
    let numbers = json!(["", "a b", "a/b", "单", "a\0", 7]);
    let amounts = json!([
        "0", "-1.00", "1.005", "1e2", "1,00", " 1", "1.", ".5", "+1", "1_0", "NaN", "１", "", 1.5,
        1
    ]);
    let currencies = json!(["cny", "RMB", "XXX", "CN\0", "", 156]);
    let times = json!([
        "tomorrow",
        "2999-01-01",
        "2999-02-30T00:00:00Z",
        "0000-01-01T00:00:00Z",
        1
    ]);
    let metadata = json!([{"a": "\0"}, {"\0": "a"}, {"a": 1}, {"a": {"b": "c"}}, ["a"]]);
    let refund = json!({"refund_no": "R2", "payment_no": "P1", "amount": "1.00"});
    let calls = json!([
        ["POST /v1/payments", payment("P2", "1.00"), {
            "payment_no": numbers, "order_no": numbers, "method": numbers, "merchant_id": numbers,
            "amount": amounts, "currency": currencies, "description": texts, "metadata": metadata,
            "channel": ["unconfigured", null], "settlement": ["later"], "status": ["SUCCEEDED"],
            "expires_at": ["2020-01-01T00:00:00Z", "soon"],
            "payer": [{"open_id": "a\0"}, {"auth_code": "1".repeat(501)}, {"name": "a"}, "a"],
        }],
        ["POST /v1/refunds", refund, {
            "refund_no": numbers, "payment_no": numbers, "amount": amounts, "reason": texts,
            "metadata": metadata, "currency": ["CNY"],
        }],
        ["POST /v1/payments/P1/callback", success("P1", "10.00"), {
            "outcome": ["paid", null], "amount": amounts, "currency": currencies, "detail": texts,
            "channel_serial": [null, "", "a\0"], "channel_code": texts, "merchant_id": texts,
            "references": [["a\0"], vec!["a"; 21], "a"], "fee": ["0.0000001", 1], "occurred_at": times,
            "raw": ["a"],
        }],
        ["POST /v1/refunds/R1/query-result", outcome("failed"), {"seen_version": [null, -1, 1e30, "1"]}],
        ["POST /v1/payments/P1/close", {}, {"force": [true]}],
        ["POST /v1/reconciliation/run", {}, {"older_than_minutes": [0, 1441, i64::MAX], "channel": ["unconfigured"]}],
        ["POST /v1/reconciliation/leases", {"channel": CHANNEL}, {"limit": [0, 501], "channel": ["unconfigured"]}],
        ["POST /v1/issues/bulk", {"action": "ignore", "note": "a", "filter": {}}, {
            "note": texts, "action": ["delete"], "filter": [{"typo": "a"}, {"business_no": "\0"}],
        }],
        ["POST /v1/keys", {"name": "a", "role": "merchant"}, {"name": texts, "role": ["root"]}],
        ["PUT /v1/channels/new", {"kind": "external"}, {"kind": ["pigeon"], "timezone": ["Mars/Olympus"], "typo": ["a"]}],
        ["PUT /v1/channels/outside/merchants/M1", {}, {"name": texts, "phone": texts, "collecting": ["no"]}],
    ]);
    for call in calls.as_array().unwrap() {
        let (method, path) = text(&call[0]).split_once(' ').unwrap();
        for (field, values) in call[2].as_object().unwrap() {
            for value in values.as_array().unwrap() {
                let body = with(call[1].clone(), json!({field: value}));
                let request = service.request(method.parse().unwrap(), path);
                let reply = send(request.json(&body)).await.unwrap();
                assert_eq!(reply.status, 422, "{path} took {field}: {value}");
                assert_names(reply, field, "");
            }
        }
    }
    assert_eq!(recorded(&service).await, before);
}

#[tokio::test]
async fn malformed_bodies_queries_and_paths_are_refused() {
    let service = Service::start_capped().await;
    let before = recorded(&service).await;
    let nested = format!("{{\"metadata\": {}", "[".repeat(30_000));
    let huge = format!("{{\"amount\": {}}}", "9".repeat(5000));
    let bodies: [(&[u8], _); 10] = [
        (b"", "payment_no"),
        (b"[]", "body"),
        (b"payment_no=P1", "body"),
        (b"{\"amount\": \"1\"", "body"),
        (b"{\"amount\": \"1\", \"amount\": \"2\"}", "amount"),
        (b"{\"metadata\": {\"a\": \"1\", \"a\": \"2\"}}", "metadata"),
        (b"{\"description\": \"\xff\"}", "description"),
        (b"{\"description\": \"\\ud800\"}", "description"),
        (nested.as_bytes(), "metadata"),
        (huge.as_bytes(), "amount"),
    ];
    for (body, field) in bodies {
        assert_names(post_bytes(&service, body).await, field, "");
    }
    for query in [
        "payments?status=PAID",
        "payments?stauts=CLOSED",
        "payments?order_no=%00",
        "payments?from=yesterday",
        "payments?cursor=abc",
        "refunds?limit=0",
        "issues?business_no=a%00",
        "search?q=%00",
        "events?after=-1",
        "events?wait=61",
    ] {
        let field = query.split(['?', '=']).nth(1).unwrap();
        assert_names(service.get(&format!("/v1/{query}")).await, field, "");
    }
    for path in [
        "payments/%00",
        "refunds/%FF",
        "issues/%00",
        "channels/%00/merchants",
    ] {
        let reply = service.get(&format!("/v1/{path}")).await;
        reply.refused(404, "not_found");
    }
    let unnamed = service.put("/v1/channels/%00", json!({"kind": "external"}));
    assert_names(unnamed.await, "name", "");
    service.get("/v2").await.refused(404, "no_such_route");
    let wrong_method = service.put("/v1/payments", json!({})).await;
    wrong_method.refused(405, "method_not_allowed");
    assert_eq!(recorded(&service).await, before);
}

#[tokio::test]
async fn each_limit_admits_its_largest_value_and_is_named_past_it() {
    let service = Service::start_capped().await;
    // Four bytes each and all different, so that an index entry cannot be compressed.
    let widest: String = (0..500)
        .filter_map(|n| char::from_u32(0x20000 + n * 83))
        .collect();
    let letters = |count| json!("a".repeat(count));
    let limits = [
        (
            "payment_no",
            "64",
            [letters(64), letters(65), letters(60_000)],
        ),
        (
            "description",
            "500",
            [json!(widest), letters(501), letters(60_000)],
        ),
        (
            "metadata",
            "20",
            [pairs(20, &widest), pairs(21, "a"), pairs(4000, "a")],
        ),
        (
            "metadata",
            "500",
            [500, 501, 60_000].map(|count| pairs(1, &"a".repeat(count))),
        ),
        (
            "amount",
            "10^12",
            [
                json!("999999999999.99"),
                json!("1000000000000"),
                json!("9".repeat(60_000)),
            ],
        ),
    ];
    for (n, (field, limit, [largest, over, far_over])) in limits.into_iter().enumerate() {
        let asked = |value| with(payment(&format!("P{n}"), "1.00"), json!({field: value}));
        let before = recorded(&service).await;
        for value in [over, far_over] {
            assert_names(
                service.post("/v1/payments", asked(value)).await,
                field,
                limit,
            );
        }
        assert_eq!(recorded(&service).await, before);
        let created = service.post("/v1/payments", asked(largest.clone())).await;
        assert_eq!(created.is(201)[field], largest);
    }
    let heard = with(
        success("P4", "999999999999.99"),
        json!({"channel_serial": widest, "references": [widest], "fee": "-999999999999.999999"}),
    );
    let paid = report(&service, "payments/P4/callback", heard).await;
    assert_eq!(paid["status"], "SUCCEEDED");

    service.get("/v1/payments?limit=500").await.is(200);
    for limit in ["501", "9999999999"] {
        let page = service.get(&format!("/v1/payments?limit={limit}")).await;
        assert_names(page, "limit", "500");
    }
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_however_large_it_is() {
    let service = Service::start_capped().await;
    let padded = |size| {
        let mut body = payment("P1", "1.00").to_string().into_bytes();
        body.resize(size, b' ');
        body
    };
    for size in [BODY_LIMIT + 1, 64 << 20] {
        let refused = post_bytes(&service, padded(size)).await;
        assert_eq!(refused.headers["connection"], "close");
        let problem = refused.refused(413, "too_large");
        assert!(text(&problem["detail"]).contains("64 KiB"));
    }
    post_bytes(&service, padded(BODY_LIMIT)).await.is(201);
}

#[tokio::test]
async fn a_payment_takes_two_hundred_refunds_however_many_are_asked_at_once() {
    let service = Service::start_capped().await;
    service.pay("P1", "100.00").await;
    let refund = async |n| {
        let asked = json!({"refund_no": format!("R{n}"), "payment_no": "P1", "amount": "0.01"});
        insist(&service, "/v1/refunds", asked).await
    };
    let replies: Vec<Reply> = stream::iter(0..400)
        .map(refund)
        .buffered(50)
        .collect()
        .await;
    let refused: Vec<Reply> = replies
        .into_iter()
        .filter(|reply| reply.status != 201)
        .collect();
    assert_eq!(refused.len(), 200);
    for reply in refused {
        assert!(text(&reply.refused(409, "too_many_refunds")["detail"]).contains("200"));
    }
    assert_eq!(service.payment("P1").await["refunding_amount"], "2.00");
}
