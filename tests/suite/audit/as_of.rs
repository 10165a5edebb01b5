//! One object, as it stood.

use serde_json::json;

use crate::service::*;

#[tokio::test]
async fn an_object_reads_as_it_did_at_each_position_and_time() {
    let service = Service::start().await;
    service.create_payment("P1", "10.00").await.is(201);
    service.report_paid("P1", "9.00").await.is(200);
    let issue = service.list("/v1/issues").await.remove(0);
    let issue = format!("/v1/issues/{}", text(&issue["id"]));
    let paths = ["/v1/payments/P1", "/v1/refunds/R1", &issue];
    let mut views = Vec::new();
    let mut look = async || {
        let last = service.list("/v1/events").await.pop().unwrap();
        for path in paths {
            views.push((path, last.clone(), service.get(path).await));
        }
    };
    look().await;
    service
        .post("/v1/payments/P1/query-result", success("P1", "10.00"))
        .await
        .is(200);
    look().await;
    service.create_refund("R1", "P1", "4.00").await.is(201);
    look().await;
    service
        .post("/v1/refunds/R1/callback", json!({"outcome": "succeeded"}))
        .await
        .is(200);
    look().await;
    assert_eq!(
        (views[1].2.status, &views[2].2.body["status"]),
        (404, &json!("open"))
    );

    for (path, last, mut then) in views {
        for unrecorded in ["next_action", "next_query_time", "last_reconciled_at"] {
            then.body.get_mut(unrecorded).map(serde_json::Value::take);
        }
        for point in [&last["position"].to_string(), text(&last["recorded_at"])] {
            let past = service.get(&format!("{path}?as_of={point}")).await;
            assert_eq!(past.status, then.status, "{path} at {point}");
            assert!(
                past.status == 404 || past.body == then.body,
                "{past:#?} {then:#?}"
            );
        }
    }

    for before in ["0", "2020-01-01"] {
        service
            .get(&format!("/v1/payments/P1?as_of={before}"))
            .await
            .is(404);
    }
    for bad in ["-1", "yesterday", "", "99999999999999999999"] {
        let refused = service.get(&format!("/v1/payments/P1?as_of={bad}")).await;
        assert_eq!(refused.is(422)["field"], "as_of");
    }
    let other = service.tenant("other").await;
    other.get(&format!("{issue}?as_of=99")).await.is(404);
    let trace_no = service.payment("P1").await["trace_no"].take();
    service
        .get(&format!("/v1/issues/{}?as_of=99", text(&trace_no)))
        .await
        .is(404);
}
