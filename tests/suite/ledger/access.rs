//! Keys, roles, tenants and the two-person rule.

use std::time::Duration;

use serde_json::json;

use crate::service::*;

#[tokio::test]
async fn each_role_may_do_what_it_is_for_and_no_more() {
    let service = Service::start().await;
    // Bodies are empty and numbers unknown, so what is allowed fails later, and not with a 403.
    let calls = [
        ("POST /v1/payments", "merchant"),
        ("POST /v1/payments/P/close", "merchant"),
        ("POST /v1/payments/P/confirm", "merchant"),
        ("POST /v1/payments/P/refresh", "merchant operator"),
        ("POST /v1/payments/P/callback", "merchant reconciler"),
        ("POST /v1/refunds", "merchant operator"),
        ("POST /v1/refunds/R/query-result", "merchant reconciler"),
        ("POST /v1/refunds/R/abandon", "operator"),
        ("POST /v1/reconciliation/leases", "reconciler"),
        ("POST /v1/reconciliation/run", "reconciler operator"),
        ("POST /v1/issues/bulk", "operator"),
        ("GET /v1/payments", "merchant reconciler operator auditor"),
        (
            "GET /v1/refunds/R/timeline",
            "merchant reconciler operator auditor",
        ),
        ("GET /v1/issues", "operator auditor"),
        ("GET /v1/events", "auditor"),
        ("GET /v1/keys", "auditor"),
        ("POST /v1/keys", ""),
        ("PUT /v1/channels/other", ""),
    ];
    for role in ["merchant", "reconciler", "operator", "auditor", "admin"] {
        let client = service.role(role).await;
        for (call, allowed) in calls {
            let (method, path) = call.split_once(' ').unwrap();
            let reply = send(client.request(method.parse().unwrap(), path))
                .await
                .unwrap();
            assert_eq!(
                reply.status != 403,
                role == "admin" || allowed.contains(role),
                "{role}: {call}: {reply:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_revoked_key_stops_working_on_every_node_within_two_seconds() {
    let service = Service::start().await;
    let (other, _) = service.join(&[]).await;
    let issued = service
        .cli(&[
            "key", "create", "--tenant", TENANT, "--role", "merchant", "--name", "shop",
        ])
        .await
        .json();
    let key = text(&issued["api_key"]);
    let clients = [service.with_key(key), service.with_key(key).at(&other)];
    for client in &clients {
        client.get("/v1/payments").await.is(200);
    }
    let forged = format!(
        "{}{}",
        &key[..key.len() - 1],
        if key.ends_with('0') { '1' } else { '0' }
    );
    service
        .with_key(&forged)
        .get("/v1/payments")
        .await
        .refused(401, "unauthenticated");
    service
        .cli(&["key", "revoke", "--tenant", TENANT, text(&issued["key_id"])])
        .await
        .json();
    tokio::time::sleep(Duration::from_secs(2)).await;
    for client in &clients {
        client
            .get("/v1/payments")
            .await
            .refused(401, "unauthenticated");
    }
    let listed = service
        .cli(&["key", "list", "--tenant", TENANT])
        .await
        .json();
    assert_has(&listed["data"][1], json!({"name": "shop", "revoked": true}));
}

#[tokio::test]
async fn two_tenants_share_numbers_and_nothing_else() {
    let service = Service::start().await;
    let other = service.tenant("other").await;
    let mine = service.pay("P1", "10.00").await;
    service.create_refund("R1", "P1", "1.00").await.is(201);
    service
        .post("/v1/payments/P1/callback", success("P1", "9.00"))
        .await
        .is(200);
    let issue = service.list("/v1/issues").await.remove(0);
    for path in [
        "/v1/payments/P1",
        "/v1/refunds/R1/timeline",
        &format!("/v1/issues/{}", text(&issue["id"])),
    ] {
        other.get(path).await.refused(404, "not_found");
    }
    for path in [
        "/v1/payments?cursor=999",
        "/v1/refunds",
        "/v1/issues",
        "/v1/search?q=serial-P1",
        &format!("/v1/search?q={}", text(&mine["trace_no"])),
    ] {
        assert!(other.list(path).await.is_empty(), "{path}");
    }
    other
        .create_refund("R2", "P1", "1.00")
        .await
        .refused(404, "not_found");
    other
        .post(
            &format!("/v1/issues/{}/ignore", text(&issue["id"])),
            json!({"note": "No"}),
        )
        .await
        .refused(404, "not_found");
    assert_ne!(other.pay("P1", "20.00").await["trace_no"], mine["trace_no"]);
    assert_eq!(service.payment("P1").await["paid_amount"], "10.00");
    assert_eq!(service.open_issues().await, ["PAYMENT_AMOUNT_MISMATCH"]);
    service.cli(&["tenant", "create", "other"]).await.exits(2);
}

#[tokio::test]
async fn abandoning_a_refund_takes_two_users_and_not_two_keys() {
    let service = Service::start_with(HURRIED).await;
    let (asker, approver) = (
        service.user("first", "admin").await,
        service.user("second", "operator").await,
    );
    service.pay("P1", "10.00").await;
    service.create_refund("R1", "P1", "10.00").await.is(201);
    service
        .post(
            "/v1/refunds/R1/create-result",
            json!({"outcome": "pending"}),
        )
        .await
        .is(200);
    let evidence = json!({"evidence": "Ticket 7: it will never be paid"});
    service
        .post("/v1/refunds/R1/abandon", evidence.clone())
        .await
        .refused(403, "forbidden");
    asker.post("/v1/refunds/R1/abandon", evidence).await.is(200);

    let key_of = |user| json!({"name": "spare", "role": "operator", "user": user});
    asker
        .post("/v1/keys", key_of("second"))
        .await
        .refused(403, "forbidden");
    let spare = asker.post("/v1/keys", key_of("first")).await.is(201);
    let approve = "/v1/refunds/R1/abandon/approve";
    asker
        .with_key(text(&spare["api_key"]))
        .post(approve, json!({}))
        .await
        .refused(409, "second_user_required");
    assert_eq!(
        approver.post(approve, json!({})).await.is(200)["status"],
        "FAILED"
    );
    assert_eq!(service.payment("P1").await["refundable_amount"], "10.00");
}
