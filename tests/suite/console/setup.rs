//! Webhooks, the event log, channels, merchants, keys and users, over plain HTTP.

use chrono::{TimeDelta, Utc};
use futures::future::join_all;
use serde_json::json;

use super::*;
use crate::channels::shop::{KINDS, LOOPBACK, PATIENT, Shop};
use crate::webhooks::receiver::Receiver;

const SECTIONS: [&str; 6] = [
    "webhooks",
    "events",
    "channels",
    "merchants",
    "keys",
    "users",
];

/// What the links that begin with `prefix` go on with, over all of a list's pages.
async fn listed(user: &Visitor, path: &str, prefix: &str) -> Vec<String> {
    let (mut found, mut next) = (Vec::new(), Some(path.to_owned()));
    while let Some(address) = next {
        let page = user.page(&address).await.replace("&amp;", "&");
        found.extend(after(&page, prefix).into_iter().map(str::to_owned));
        next = after(&page, r#"rel="next" href=""#)
            .pop()
            .map(str::to_owned);
    }
    found
}

#[tokio::test]
async fn each_page_and_change_needs_its_role_and_each_change_its_token() {
    let service = Service::start().await;
    let pages = [
        (
            "webhooks webhooks/W webhooks/W/deliveries/1",
            "operator auditor admin",
        ),
        (
            "events events/1 events.jsonl checkpoint.json",
            "auditor admin",
        ),
        (
            "channels channels/C merchants keys users users/U",
            "auditor admin",
        ),
        ("channels.new", "admin"),
    ];
    let actions = [
        ("webhooks/W/replay", "operator admin"),
        (
            "webhooks webhooks/W webhooks/W/rotate webhooks/W/enable webhooks/W/remove",
            "admin",
        ),
        (
            "channels channels/C channels/C/pause channels/C/resume",
            "admin",
        ),
        ("merchants/C merchants/C/M keys keys/K/revoke", "admin"),
        (
            "users/U/role users/U/disable users/U/enable users/U/sign-out",
            "admin",
        ),
    ];
    let each = |table: &[(&'static str, &'static str)]| -> Vec<(String, &'static str)> {
        let row = |&(paths, roles): &(&'static str, &'static str)| {
            paths
                .split(' ')
                .map(move |path| (format!("/admin/{path}"), roles))
        };
        table.iter().flat_map(row).collect()
    };
    for role in ["merchant", "reconciler", "operator", "auditor", "admin"] {
        let user = Visitor::new(&service, role, role).await;
        for (path, allowed) in each(&pages) {
            let status = user.get(&path).await.status;
            assert_eq!(status != 403, allowed.contains(role), "{role}: {path}");
            assert!(status < 500, "{path}");
        }
        for (path, allowed) in each(&actions) {
            let status = user.post(&path, &[]).await.status;
            assert_eq!(status != 403, allowed.contains(role), "{role}: {path}");
            assert!(status < 500, "{path}");
            let tokenless = user.request(Method::POST, &path).form(&[("csrf", "0")]);
            send(tokenless).await.unwrap().is(403);
        }
    }
}

#[tokio::test]
async fn another_tenants_setup_is_as_if_it_did_not_exist() {
    let (service, receiver) = (
        Service::start_with(&[LOOPBACK]).await,
        Receiver::willing().await,
    );
    let other = service.tenant("other").await;
    for (path, body) in [
        (
            "webhooks/theirs",
            json!({"url": receiver.url, "types": ["payment.succeeded"]}),
        ),
        ("channels/theirs", json!({"kind": "external"})),
    ] {
        other.put(&format!("/v1/{path}"), body).await.is(200);
    }
    let key = other.post("/v1/keys", json!({"name": "theirs", "role": "merchant"}));
    let revoke = format!("keys/{}/revoke", text(&key.await.is(201)["key_id"]));
    invite(&service, "other", "theirs", "operator").await;
    other.pay("theirs", "1.00").await;
    let merchant = other.put("/v1/channels/outside/merchants/theirs", json!({}));
    merchant.await.is(200);
    let position = &other.list("/v1/webhooks/theirs/deliveries").await[0]["position"];

    let user = Visitor::new(&service, "first", "admin").await;
    let ours = service.put(
        "/v1/webhooks/ours",
        json!({"url": receiver.url, "types": ["payment.succeeded"]}),
    );
    ours.await.is(200);
    let before = service.event_count().await;
    for section in SECTIONS {
        let page = user.page(&format!("/admin/{section}")).await;
        assert!(!page.contains("theirs"), "{section}");
    }
    assert!(!user.page("/admin/events.jsonl").await.contains("theirs"));
    for path in [
        "webhooks/theirs",
        &format!("webhooks/theirs/deliveries/{position}"),
        &format!("webhooks/ours/deliveries/{position}"),
        "channels/theirs",
        "merchants?channel=theirs",
        "users/theirs",
    ] {
        user.get(&format!("/admin/{path}")).await.is(404);
    }
    for path in [
        "webhooks/theirs/rotate",
        "webhooks/theirs/remove",
        "webhooks/theirs/replay",
        "channels/theirs/pause",
        "merchants/theirs/M1",
        "users/theirs/disable",
        &revoke,
    ] {
        user.post(&format!("/admin/{path}"), &[]).await.is(404);
    }
    assert_eq!(service.event_count().await, before);
}

#[tokio::test]
async fn a_channel_of_each_kind_set_up_by_its_form_takes_a_payment_and_shows_no_key() {
    let shop = Shop::called_back(PATIENT).await;
    let user = Visitor::new(&shop, "first", "admin").await;
    for kind in KINDS {
        let (name, sandbox) = (format!("new-{kind}"), shop.channel(kind));
        let settings = sandbox.settings();
        let settings = settings.as_object().unwrap().iter();
        // A browser sends a text area's line breaks so.
        let settings: Vec<_> = settings
            .map(|(field, value)| (field.as_str(), text(value).replace('\n', "\r\n")))
            .collect();
        let mut fields: Vec<_> = settings
            .iter()
            .map(|(field, value)| (*field, &**value))
            .collect();
        let form = user.page(&format!("/admin/channels.new?kind={kind}")).await;
        for (field, _) in &fields {
            assert!(form.contains(&format!(r#"name="{field}""#)), "{field}");
        }
        fields.push(("name", &name));
        user.post("/admin/channels", &fields).await.is(303);
        user.post("/admin/channels", &fields).await.is(409);
        let (merchants, id) = (
            format!("/admin/merchants/{name}"),
            sandbox.merchant_ids()[0],
        );
        user.post(&merchants, &[("merchant_id", id)]).await.is(303);
        user.post(&merchants, &[("merchant_id", id)]).await.is(409);
        let terms = json!({"channel": name, "method": "wechat_qr"});
        let created = shop.post("/v1/payments", with(payment(&name, "1.00"), terms));
        assert_eq!(created.await.is(201)["status"], "PREPAY_CREATED");

        // The form of a channel in use repeats its account, and the same keys are no change.
        let address = format!("/admin/channels/{name}");
        let page = user.page(&address).await;
        let channel = shop.read(&format!("channels/{name}")).await;
        assert!(page.contains(text(&channel["callback_url"])));
        fields.pop();
        for (field, value) in &mut fields {
            if field.ends_with("key") {
                assert!(value.lines().all(|line| !page.contains(line)), "{field}");
            } else {
                *value = hidden(&page, field);
            }
        }
        fields.extend([("timezone", "Asia/Tokyo"), ("fetch_statements", "false")]);
        user.post(&address, &fields).await.is(303);
        let channel = shop.read(&format!("channels/{name}")).await;
        assert_eq!(channel["timezone"], "Asia/Tokyo");
    }
    assert!(shop.open_issues().await.is_empty());
}

#[tokio::test]
async fn a_replays_range_is_on_the_readers_clock_and_only_an_admin_sees_a_whole_url() {
    let (service, receiver) = (
        Service::start_with(&[LOOPBACK]).await,
        Receiver::willing().await,
    );
    let admin = Visitor::new(&service, "first", "admin").await;
    let url = format!("{}?token=hush", receiver.url);
    let fields = [
        ("name", "shop"),
        ("url", &url),
        ("types", "payment.succeeded"),
    ];
    let created = admin.post("/admin/webhooks", &fields).await;
    assert_eq!(created.headers["cache-control"], "no-store");
    assert!(text(&created.is(200)).contains("whsec_"));
    admin.post("/admin/webhooks", &fields).await.is(409);
    service.pay("P1", "1.00").await;

    let mut user = Visitor::new(&service, "second", "operator").await;
    for page in ["/admin/webhooks", "/admin/webhooks/shop"] {
        assert!(admin.page(page).await.contains("hush"));
        assert!(!user.page(page).await.contains("hush"));
    }
    user.cookie += "; counterfoil_zone=Asia/Shanghai";
    let clock = |hours| {
        (Utc::now() + TimeDelta::hours(hours))
            .format("%Y-%m-%dT%H:%M")
            .to_string()
    };
    let replay = async |from: &str, to: &str| {
        let fields = [("from", from), ("to", to)];
        user.post("/admin/webhooks/shop/replay", &fields).await
    };
    for (from, to, count) in [(-1, 1, "%200."), (7, 9, "%201.")] {
        let reply = replay(&clock(from), &clock(to)).await;
        let news = reply.headers["set-cookie"].to_str().unwrap();
        assert!(news.contains(count), "{news}");
    }
    for (from, to) in [("", ""), ("noon", ""), (&*clock(1), &*clock(0))] {
        replay(from, to).await.is(422);
    }
    eventually("the log names who replayed", async || {
        let is_it = |line: &str| line.contains("shop/replay") && line.contains("user:second");
        service.node.log().lines().any(is_it).then_some(())
    })
    .await;
}

#[tokio::test]
async fn long_lists_of_events_and_merchants_are_paged_without_gaps() {
    let service = Service::start().await;
    let user = Visitor::new(&service, "first", "admin").await;
    let ids: Vec<_> = (100..210).map(|n| format!("M{n}")).collect();
    join_all(ids.iter().map(async |id| {
        let path = format!("/v1/channels/outside/merchants/{id}");
        service.put(&path, json!({})).await.is(200)
    }))
    .await;
    let edit = r#"action="/admin/merchants/outside/"#;
    let rows = listed(&user, "/admin/merchants", edit).await;
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row[..4])), ids);
    assert_eq!(
        listed(&user, "/admin/merchants?find=m20", edit).await.len(),
        10
    );

    let checkpoint = user.get("/admin/checkpoint.json").await.is(200);
    assert_eq!(checkpoint, service.get("/v1/checkpoint").await.is(200));
    let head = checkpoint["position"].as_i64().unwrap();
    for (query, top) in [("", head), ("through=70", 70), ("until=2020-01-01", 0)] {
        let path = format!("/admin/events?{query}");
        let expected: Vec<_> = (1..=top).rev().map(|at| at.to_string()).collect();
        assert_eq!(
            listed(&user, &path, r#"href="/admin/events/"#).await,
            expected
        );
    }
    user.get(&format!("/admin/events/{}", head + 1))
        .await
        .is(404);
    let export = service.get("/v1/export").await.is(200);
    assert_eq!(user.page("/admin/events.jsonl").await, text(&export));
}

#[tokio::test]
async fn an_admin_manages_users_but_cannot_become_another() {
    let service = Service::start().await;
    let admin = Visitor::new(&service, "first", "admin").await;
    let link = invite(&service, TENANT, "second", "operator").await;
    let (_, token) = link.split_once("token=").unwrap();
    for path in ["users", "users/second", "events.jsonl"] {
        assert!(!admin.page(&format!("/admin/{path}")).await.contains(token));
    }
    let key = |user| [("name", "k"), ("role", "operator"), ("user", user)];
    admin.post("/admin/keys", &key("second")).await.is(403);
    admin.post("/admin/keys", &key("first")).await.is(200);
    admin.post("/admin/users/second/link", &[]).await.is(404);
    admin.post("/admin/users/first/disable", &[]).await.is(403);

    let stranger = Visitor::stranger(&service.url);
    let second = stranger.keeping(stranger.accept(&link, PASSWORD).await);
    assert!(second.is_signed_in().await);
    admin
        .post("/admin/users/second/sign-out", &[])
        .await
        .is(303);
    assert!(!second.is_signed_in().await);
    for (change, status) in [("disable", 403), ("enable", 303)] {
        admin
            .post(&format!("/admin/users/second/{change}"), &[])
            .await
            .is(303);
        assert_eq!(second.sign_in("second", PASSWORD).await.status, status);
    }
    let last = service.list("/v1/events").await.pop().unwrap();
    assert_has(
        &last,
        json!({"type": "user.enabled", "actor": "user:first"}),
    );
}
