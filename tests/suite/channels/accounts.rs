//! Configuring built-in channels, their secrets, and their settlement records.

use chrono::{Days, Utc};
use counterfoil::sandbox::{Kind, Operation, Settlement, Switch};
use counterfoil::secrets::Keyring;
use serde_json::{Value, json};

use super::shop::{KINDS, LOOPBACK, PATIENT, Shop, order};
use crate::service::{Node, SECRET_KEY, Service, assert_has, counterfoil, run, text, with};

#[tokio::test]
async fn a_channel_shows_its_callback_url_and_its_keys_appear_nowhere() {
    let shop = Shop::called_back(PATIENT).await;
    let events = shop.event_count().await;
    let mut shown = Vec::new();
    for kind in KINDS {
        let before = shop.read(&format!("channels/{kind}")).await;
        assert_has(
            &before,
            json!({"kind": kind.to_string(), "timezone": "Asia/Shanghai"}),
        );
        assert!(text(&before["callback_url"]).contains("/callbacks/"));
        shown.push(shop.connect(&shop.admin, &kind.to_string(), kind).await);
        assert_eq!(shown.last(), Some(&before));
    }
    assert_ne!(shown[0]["callback_url"], shown[1]["callback_url"]);
    assert_eq!(shop.event_count().await, events);
    for kind in KINDS {
        shop.sale(kind, &kind.to_string(), "1.00").await;
    }
    let sealed = shop
        .sql("SELECT string_agg(encode(ciphertext, 'escape'), '') FROM secret")
        .await;
    shown.extend([
        shop.read("events").await,
        shop.node.log().into(),
        sealed.into(),
    ]);
    let shown = Value::from(shown).to_string();
    for (kind, setting) in [(Kind::Huifu, "private_key"), (Kind::Leshouying, "key")] {
        let settings = shop.channel(kind).settings();
        let longest_line = text(&settings[setting])
            .lines()
            .max_by_key(|line| line.len());
        assert!(!shown.contains(longest_line.unwrap()));
    }
}

#[tokio::test]
async fn bad_settings_and_an_address_that_is_not_allowed_are_refused_by_field() {
    let (shop, guarded) = tokio::join!(Shop::unheard(PATIENT), Service::start());
    let [huifu, leshouying] = KINDS.map(|kind| shop.channel(kind).settings());
    let cases = [
        (
            with(huifu.clone(), json!({"private_key": "AAAA"})),
            "private_key",
        ),
        (
            with(huifu.clone(), json!({"timezone": "Beijing"})),
            "timezone",
        ),
        (with(leshouying.clone(), json!({"key": ""})), "key"),
        (json!({"kind": "paypal"}), "kind"),
        (huifu, "base_url"),
        (leshouying, "base_url"),
    ];
    for (settings, field) in cases {
        assert_eq!(
            guarded.put("/v1/channels/new", settings).await.is(422)["field"],
            field
        );
    }
    assert_eq!(guarded.sql("SELECT count(*) FROM secret").await, "0");

    // The guard also holds at connect time, for a channel that was saved when it was allowed.
    let (_node, strict) = shop.join(PATIENT).await;
    let created = strict
        .post("/v1/payments", order(Kind::Huifu, "P1", "1.00"))
        .await
        .is(201);
    assert_eq!(created["status"], "CREATE_UNKNOWN");
    assert_eq!(shop.channel(Kind::Huifu).calls(Operation::Create), 0);
}

#[tokio::test]
async fn new_keys_reach_every_node_and_open_an_issue_but_the_account_is_fixed() {
    let shop = Shop::unheard(PATIENT).await;
    let (_node, other) = shop.node_at(shop.database.url(), &[]).await;
    let (path, right) = (
        "/v1/channels/leshouying",
        shop.channel(Kind::Leshouying).settings(),
    );
    assert_eq!(
        shop.order(Kind::Leshouying, "P1", "1.00").await["status"],
        "PREPAY_CREATED"
    );
    other
        .put(path, with(right.clone(), json!({"key": "another"})))
        .await
        .is(200);
    assert_eq!(
        shop.order(Kind::Leshouying, "P2", "1.00").await["status"],
        "CREATE_UNKNOWN"
    );
    other.put(path, right.clone()).await.is(200);
    assert_eq!(
        shop.order(Kind::Leshouying, "P3", "1.00").await["status"],
        "PREPAY_CREATED"
    );
    assert_eq!(shop.open_issues().await, ["CHANNEL_KEYS_CHANGED"]);
    let elsewhere = with(
        right,
        json!({"base_url": format!("{}/elsewhere", shop.sandbox.url())}),
    );
    for settings in [elsewhere, json!({"kind": "external"})] {
        other
            .put(path, settings)
            .await
            .refused(409, "channel_in_use");
    }

    let unused = other
        .put("/v1/channels/huifu", json!({"kind": "external"}))
        .await
        .is(200);
    assert_has(&unused, json!({"account": {}, "callback_url": null}));
    assert_eq!(
        shop.order(Kind::Huifu, "P4", "1.00").await["status"],
        "CREATED"
    );
    let sealed = shop
        .sql("SELECT length(ciphertext) FROM secret WHERE name = 'channel/huifu'")
        .await;
    assert_eq!(sealed, "28", "only a nonce and a tag are left");
}

#[tokio::test]
async fn after_rotation_only_the_new_secret_key_starts_a_node() {
    let shop = Shop::unheard(PATIENT).await;
    let new_key = Keyring::generate();
    let under = |keys: &str| {
        let mut command = counterfoil(shop.database.url());
        command.env("COUNTERFOIL_SECRET_KEY", keys);
        command
    };
    let serve = ["serve", "--listen=127.0.0.1:0"];
    assert!(
        run(under(&new_key).args(serve))
            .await
            .exits(2)
            .stderr
            .contains("wrong secret key")
    );
    run(under(&new_key).args(["secret", "rotate"]))
        .await
        .exits(2);
    let keyless = run(under("").env_remove("COUNTERFOIL_SECRET_KEY").args(serve)).await;
    assert!(keyless.exits(2).stderr.contains("--secret-key is required"));

    for rotated in [2, 0] {
        let ran = run(under(&format!("{new_key},{SECRET_KEY}")).args(["secret", "rotate"])).await;
        assert_eq!(ran.json()["rotated"], rotated);
    }
    run(under(SECRET_KEY).args(serve)).await.exits(2);
    let node = Node::spawn(under(&new_key).args(["serve", LOOPBACK])).await;
    let created = shop
        .at(&node)
        .post("/v1/payments", order(Kind::Huifu, "P1", "1.00"))
        .await;
    assert_eq!(created.is(201)["status"], "PREPAY_CREATED");
    // The node that was left running cannot open the keys, so it records nothing that it cannot send.
    shop.post("/v1/payments", order(Kind::Huifu, "P2", "1.00"))
        .await
        .is(500);
    shop.get("/v1/payments/P2").await.is(404);
}

#[tokio::test]
async fn with_no_secret_key_a_built_in_channel_is_refused_clearly() {
    let service = Service::start().await;
    let mut command = counterfoil(service.database.url());
    let node = Node::spawn(command.env_remove("COUNTERFOIL_SECRET_KEY").arg("serve")).await;
    let keyless = service.at(&node);
    let settings = json!({"kind": "leshouying", "inst_no": "1", "key": "k"});
    let problem = keyless
        .put("/v1/channels/new", settings)
        .await
        .refused(409, "no_secret_key");
    assert!(text(&problem["detail"]).contains("--secret-key"));
    keyless
        .put("/v1/channels/new", json!({"kind": "external"}))
        .await
        .is(200);
}

#[tokio::test]
async fn settlement_records_are_asked_live_filtered_paged_and_masked() {
    let shop = Shop::unheard(PATIENT).await;
    let huifu = shop.channel(Kind::Huifu);
    let [tea, disabled, retired] = huifu.merchant_ids();
    let merchants = [
        (tea, json!({"name": "Tea House", "phone": "13800000001"})),
        (disabled, json!({})),
        (retired, json!({"collecting": false})),
    ];
    for (id, merchant) in merchants {
        shop.put(&format!("/v1/channels/huifu/merchants/{id}"), merchant)
            .await
            .is(200);
        for n in 0..60 {
            let (date, status) = (
                Utc::now().date_naive() - Days::new(n % 20),
                if n == 0 { "F" } else { "S" },
            );
            huifu
                .add_settlement(Settlement {
                    merchant_id: id.into(),
                    date,
                    amount_fen: 167,
                    status: status.into(),
                })
                .unwrap();
        }
    }
    for rule in [
        Switch::DisabledMerchant.always().merchant(disabled),
        Switch::UnmaskedCard.always(),
        Switch::ListAsText.always(),
    ] {
        huifu.set(rule).unwrap();
    }
    let events = shop.event_count().await;
    let first = shop.read("settlements").await;
    assert_eq!(
        (&first["total"], first["failures"].as_array().unwrap().len()),
        (&json!(60), 1)
    );
    assert_eq!(first["failures"][0]["merchant_id"], disabled);
    assert_has(
        &first["data"][0],
        json!({"amount": "1.67", "merchant_name": "Tea House"}),
    );
    assert!(
        text(&first["data"][0]["card_no"]).starts_with("****")
            && huifu.fired(Switch::UnmaskedCard) > 0
    );
    assert_eq!(
        shop.list(&format!("/v1/settlements?cursor={}", text(&first["next"])))
            .await
            .len(),
        10
    );
    let narrowed = shop
        .read("settlements?channel=huifu&phone=13800000001&status=failed")
        .await;
    assert_has(&narrowed, json!({"total": 1, "failures": []}));
    assert_eq!(shop.event_count().await, events);

    shop.connect(&shop.admin, "second", Kind::Huifu).await;
    for query in ["", "channel=leshouying", "channel=outside", "channel=none"] {
        assert_eq!(
            shop.get(&format!("/v1/settlements?{query}")).await.is(422)["field"],
            "channel"
        );
    }
    shop.role("merchant")
        .await
        .get("/v1/settlements")
        .await
        .is(403);
    shop.tenant("other")
        .await
        .get("/v1/settlements?channel=huifu")
        .await
        .is(422);
}
