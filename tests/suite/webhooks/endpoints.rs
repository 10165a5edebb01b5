//! Configuring endpoints: who may, what is refused, and what stays secret.

use counterfoil_aggregates::webhooks::MAX_ENDPOINTS;
use reqwest::Method;
use serde_json::json;

use super::receiver::{Answer, Receiver};
use super::{ALLOW, attempted, drained, subscribe};
use crate::service::{Service, assert_has, send, text};

const SHOP: &str = "/v1/webhooks/shop";

#[tokio::test]
async fn a_secret_is_shown_once_and_neither_it_nor_a_token_enters_the_log() {
    let (service, shop) = (Service::start_with(ALLOW).await, Receiver::willing().await);
    let url = format!("{}?token=hunter2", shop.url);
    let secret = subscribe(&service, "shop", &url).await;
    let events = service.event_count().await;
    let again = service.put(SHOP, json!({"url": url})).await.is(200);
    assert_eq!((again.get("secret"), text(&again["url"])), (None, &*url));
    assert_eq!(service.event_count().await, events);
    service
        .put(SHOP, json!({"url": format!("{url}3")}))
        .await
        .is(200);
    assert_eq!(service.event_count().await, events + 1);

    let auditor = service.role("auditor").await;
    let seen = json!([
        auditor.list("/v1/webhooks").await,
        auditor.list("/v1/events").await
    ]);
    let seen = seen.to_string() + &service.node.log();
    assert!(seen.contains("webhook.saved") && seen.contains(shop.url.trim_end_matches("/hook")));
    assert!(!seen.contains("hunter2") && !seen.contains(&secret["whsec_".len()..]));
}

#[tokio::test]
async fn bad_settings_are_refused_by_field() {
    let (service, shop) = (Service::start_with(ALLOW).await, Receiver::willing().await);
    for (field, settings) in [
        ("url", json!({})),
        ("url", json!({"url": "shop"})),
        ("url", json!({"url": shop.url.replace("http", "ftp")})),
        (
            "url",
            json!({"url": shop.url.replace("//", "//user:password@")}),
        ),
        ("types", json!({"url": shop.url, "types": []})),
        (
            "types[0]",
            json!({"url": shop.url, "types": ["payment.paid"]}),
        ),
    ] {
        assert_eq!(service.put(SHOP, settings).await.is(422)["field"], field);
    }
    assert!(service.list("/v1/webhooks").await.is_empty());
    for n in 0..MAX_ENDPOINTS {
        subscribe(&service, &format!("shop-{n}"), &shop.url).await;
    }
    service
        .put(SHOP, json!({"url": shop.url}))
        .await
        .refused(409, "too_many_webhooks");
}

#[tokio::test]
async fn roles_and_tenants_reach_only_what_is_theirs() {
    let (service, shop) = (Service::start_with(ALLOW).await, Receiver::willing().await);
    subscribe(&service, "shop", &shop.url).await;
    service.pay("P1", "1.00").await;
    let replay = json!({"id": attempted(&service, "shop", 1).await["id"]});
    let (merchant, operator) = (
        service.role("merchant").await,
        service.role("operator").await,
    );
    let (auditor, stranger) = (service.role("auditor").await, service.tenant("other").await);
    for (method, path, body, statuses) in [
        (Method::GET, "", json!({}), [403, 200, 200, 404]),
        (Method::GET, "/deliveries", json!({}), [403, 200, 200, 404]),
        (
            Method::POST,
            "/replay",
            replay.clone(),
            [403, 200, 403, 404],
        ),
        (Method::POST, "/rotate", json!({}), [403, 403, 403, 404]),
        (Method::POST, "/enable", json!({}), [403, 403, 403, 404]),
        (Method::DELETE, "", json!({}), [403, 403, 403, 404]),
    ] {
        for (client, status) in [&merchant, &operator, &auditor, &stranger]
            .into_iter()
            .zip(statuses)
        {
            let request = client.request(method.clone(), &format!("{SHOP}{path}"));
            send(request.json(&body)).await.unwrap().is(status);
        }
    }
    operator.put(SHOP, json!({"url": shop.url})).await.is(403);

    let theirs = Receiver::willing().await;
    subscribe(&stranger, "shop", &theirs.url).await;
    stranger
        .post(&format!("{SHOP}/replay"), replay)
        .await
        .is(404);
    stranger.pay("P1", "2.00").await;
    drained(&service).await;
    assert_eq!((theirs.received().len(), shop.ids().len()), (1, 1));
    assert!(theirs.ids().is_disjoint(&shop.ids()));
}

#[tokio::test]
async fn a_removed_endpoint_leaves_its_deliveries_to_the_next_of_its_name() {
    let service = Service::start_with(ALLOW).await;
    let (old, new) = (
        Receiver::start(Answer::Status(410)).await,
        Receiver::willing().await,
    );
    let secret = subscribe(&service, "shop", &old.url).await;
    service.pay("P1", "1.00").await;
    attempted(&service, "shop", 1).await;
    send(service.request(Method::DELETE, SHOP))
        .await
        .unwrap()
        .is(204);
    service.get(SHOP).await.is(404);
    assert!(service.open_issues().await.is_empty());
    service.pay("unheard", "1.00").await;
    assert_ne!(subscribe(&service, "shop", &new.url).await, secret);
    drained(&service).await;
    assert_eq!(new.ids(), old.ids());
}

#[tokio::test]
async fn a_private_target_sees_no_connection_without_an_allowance() {
    let (mut service, inside) = (Service::start_with(ALLOW).await, Receiver::willing().await);
    let by_name = inside.url.replace("127.0.0.1", "localhost");
    let targets = [("by-address", &inside.url), ("by-name", &by_name)];
    for (name, url) in targets {
        subscribe(&service, name, url).await;
    }
    service.restart(&[]).await;
    service.pay("P1", "1.00").await;
    for (name, url) in targets {
        let refused = service.put(SHOP, json!({"url": url})).await.is(422);
        assert!(text(&refused["detail"]).contains("--outbound-allow"));
        let delivery = attempted(&service, name, 1).await;
        assert!(text(&delivery["last_error"]).contains("--outbound-allow"));
    }
    assert_eq!(inside.connections(), 0);
}

#[tokio::test]
async fn a_redirect_is_a_failure_and_is_not_followed() {
    let (service, inside) = (Service::start_with(ALLOW).await, Receiver::willing().await);
    let shop = Receiver::start(Answer::Redirect(inside.url.clone())).await;
    subscribe(&service, "shop", &shop.url).await;
    service.pay("P1", "1.00").await;
    let delivery = attempted(&service, "shop", 1).await;
    assert_has(
        &delivery,
        json!({"status": "pending", "last_http_status": 307}),
    );
    assert_eq!((shop.connections() > 0, inside.connections()), (true, 0));
}
