//! Lists, exports and actions, over plain HTTP.

use futures::future::join_all;
use serde_json::json;

use super::*;

#[tokio::test]
async fn an_export_has_every_filtered_row_and_no_formula() {
    let service = Service::start().await;
    let user = Visitor::new(&service, "first", "auditor").await;
    let numbers: Vec<_> = (0..520).map(|n| format!("P{n}")).collect();
    for chunk in numbers.chunks(40) {
        join_all(
            chunk
                .iter()
                .map(async |no| service.create_payment(no, "1.00").await.is(201)),
        )
        .await;
    }
    let risky =
        json!({"description": " =1+1;\"咖啡\",@x", "order_no": "4200001234202701041234567890"});
    service
        .post("/v1/payments", with(payment("-1", "1234.50"), risky))
        .await
        .is(201);
    service.pay("paid", "2.00").await;

    let request = user.request(Method::GET, "/admin/payments.csv?status=CREATED");
    let file = request.send().await.unwrap().bytes().await.unwrap();
    assert!(file.starts_with(b"\xEF\xBB\xBF"));
    let rows: Vec<std::collections::HashMap<String, String>> = csv::Reader::from_reader(&*file)
        .deserialize()
        .map(Result::unwrap)
        .collect();
    let distinct: std::collections::HashSet<_> =
        rows.iter().map(|row| &row["payment_no"]).collect();
    assert_eq!((rows.len(), distinct.len()), (521, 521));
    let cells =
        ["payment_no", "order_no", "description", "amount"].map(|name| rows[0][name].as_str());
    assert_eq!(
        cells,
        [
            "'-1",
            "'4200001234202701041234567890",
            "' =1+1;\"咖啡\",@x",
            "1234.50"
        ]
    );
    assert!(user.page("/admin/payments").await.contains("1,234.50"));
}

#[tokio::test]
async fn days_in_a_filter_are_the_readers_own() {
    let service = Service::start().await;
    let mut user = Visitor::new(&service, "first", "operator").await;
    let paid = service.pay("P1", "1.00").await;
    let created: chrono::DateTime<chrono::Utc> = text(&paid["created_at"]).parse().unwrap();
    // These two zones are 25 hours apart, so they never share a date.
    let day = created
        .with_timezone(&chrono_tz::Pacific::Kiritimati)
        .date_naive();
    let session = user.cookie.clone();
    for (zone, shown) in [("Pacific/Kiritimati", true), ("Pacific/Pago_Pago", false)] {
        user.cookie = format!("{session}; counterfoil_zone={zone}");
        let page = user
            .page(&format!("/admin/payments?since={day}&until={day}&status="))
            .await;
        assert_eq!(page.contains("UTC+14"), shown, "{zone}");
        assert_eq!(page.contains("/admin/payments/P1"), shown, "{zone}");
    }
    for bad in ["since=tomorrow", "status=PAID", "cursor=x", "order_no=%00"] {
        user.get(&format!("/admin/payments?{bad}")).await.is(422);
    }
    user.get("/admin/search?q=%00").await.is(422);
    user.get("/admin/payments/%00").await.is(404);
}

#[tokio::test]
async fn issues_come_money_first_then_oldest_across_pages() {
    let service = Service::start().await;
    let user = Visitor::new(&service, "first", "operator").await;
    for n in 0..110 {
        let no = format!("P{n}");
        service.create_payment(&no, "1.00").await.is(201);
        if n % 2 == 0 {
            let path = format!("/v1/payments/{no}/query-result");
            service
                .post(&path, json!({"outcome": "unknown"}))
                .await
                .is(200);
        } else {
            service.report_paid(&no, "2.00").await.is(200);
        }
    }
    let mut expected = service.list("/v1/issues?limit=500").await;
    expected.sort_by_key(|issue| (issue["severity"] != "money", issue["position"].as_i64()));
    let expected: Vec<_> = expected.iter().map(|issue| text(&issue["id"])).collect();
    assert_eq!(expected.len(), 110);
    let (mut listed, mut next) = (Vec::new(), Some("/admin/issues".to_owned()));
    while let Some(address) = next {
        let page = user.page(&address).await;
        let ids = after(&page, r#"<a href="/admin/issues/"#);
        listed.extend(ids.into_iter().map(str::to_owned));
        next = after(&page, r#"rel="next" href=""#)
            .pop()
            .map(str::to_owned);
    }
    assert_eq!(listed, expected);
}

#[tokio::test]
async fn one_form_sent_many_times_is_one_refund_that_a_lease_sends() {
    let service = Service::start().await;
    let user = Visitor::new(&service, "first", "operator").await;
    service.pay("P1", "100.00").await;
    let page = user.page("/admin/payments/P1").await;
    let refund_no = hidden(&page, "refund_no");
    let fields = [
        ("refund_no", refund_no),
        ("payment_no", "P1"),
        ("amount", "10.00"),
    ];
    for reply in join_all([(); 6].map(|()| user.post("/admin/refunds", &fields))).await {
        reply.is(303);
    }
    assert_eq!(service.payment("P1").await["refunding_amount"], "10.00");
    let leases = service.post("/v1/reconciliation/leases", json!({"channel": CHANNEL}));
    let leases = leases.await.is(200);
    assert_eq!(leases["data"][0]["action"], "send_refund");
    let expected = json!({"refund_no": refund_no, "send_attempts": 1});
    assert_has(&leases["data"][0]["refund"], expected);
    assert_ne!(
        hidden(&user.page("/admin/payments/P1").await, "refund_no"),
        refund_no
    );
}

#[tokio::test]
async fn each_action_needs_its_role_whatever_the_page_offers() {
    let service = Service::start().await;
    let actions = [
        ("/admin/refunds", "merchant operator"),
        ("/admin/payments/P/refresh", "merchant operator"),
        ("/admin/payments/P/close", "merchant"),
        ("/admin/payments/P/abandon", "operator"),
        ("/admin/payments/P/abandon/approve", "operator"),
        ("/admin/refunds/R/refresh", "merchant operator"),
        ("/admin/refunds/R/abandon", "operator"),
        ("/admin/refunds/R/abandon/approve", "operator"),
        ("/admin/issues/I/resolve", "operator"),
        ("/admin/issues/bulk", "operator"),
        ("/admin/issues/reconcile", "reconciler operator"),
    ];
    for role in ["merchant", "reconciler", "operator", "auditor"] {
        let user = Visitor::new(&service, role, role).await;
        for (path, allowed) in actions {
            let status = user.post(path, &[]).await.status;
            assert_eq!(
                status != 403,
                allowed.contains(role),
                "{role}: {path}: {status}"
            );
        }
    }
    for (path, _) in actions {
        Visitor::stranger(&service.url)
            .post(path, &[])
            .await
            .is(401);
    }
}
