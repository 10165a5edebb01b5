//! Secrets and payers' details go in by every door, and are then looked for wherever anything is kept or shown.

use std::collections::BTreeSet;

use base64::prelude::*;
use counterfoil::sandbox::{Kind, Switch};
use reqwest::Method;
use serde_json::{Value, json};

use crate::adapters::{huifu, leshouying};
use crate::channels::shop::{KINDS, PATIENT, Shop, order};
use crate::console::{PASSWORD, Visitor, invite};
use crate::service::*;
use crate::webhooks::receiver::Receiver;

/// The WeChat bill has this one too.
const OPEN_ID: &str = "oPayer";
const PAYER_CODE: &str = "134567890123456789";
const PAYER_IP: &str = "203.0.113.77";
const PAYER_PHONE: &str = "13912345678";
/// The sandbox's settlement records have this one too.
const CARD: &str = "6200000000000005";
/// It is kept in one table, to be erasable, and shown with its merchant.
const MERCHANT_PHONE: &str = "13887654321";
const MISTYPED_PASSWORD: &str = "correct horse buttery";
const NEW_PASSWORD: &str = "another staple entirely";
const WECHAT_BILL: &str = include_str!("statement_files/bills/wechat_all.csv");
const MAX_PAGES: usize = 120;

/// Gives the keys and signatures that were used.
async fn pay_through_the_sandbox(shop: &Shop) -> Vec<String> {
    let mut planted = Vec::new();
    for kind in KINDS {
        let settings = shop.channel(kind).settings();
        let path = format!("/v1/channels/{kind}");
        shop.put(&path, settings.clone()).await.is(200);
        let misspelt = with(settings.clone(), json!({"timezone": "Mars"}));
        shop.put(&path, misspelt).await.is(422);
        planted.extend(keys_in(&settings));
    }
    let payer =
        json!({"open_id": OPEN_ID, "app_id": "wx1", "auth_code": PAYER_CODE, "ip": PAYER_IP});
    let huifu = shop.channel(Kind::Huifu);
    huifu.set(Switch::PayerEntersPin).unwrap();
    for (kind, no, method) in [
        (Kind::Huifu, "till", "barcode"),
        (Kind::Huifu, "app", "wechat_jsapi"),
        (Kind::Leshouying, "mini", "wechat_mini_program"),
    ] {
        let terms = json!({"method": method, "payer": payer});
        let asked = with(order(kind, no, "8.00"), terms);
        shop.scan(kind, &shop.post("/v1/payments", asked).await.is(201));
        shop.reaches(&format!("payments/{no}"), "SUCCEEDED").await;
        shop.create_refund(no, no, "1.00").await.is(201);
        shop.await_callbacks(kind).await;
    }
    let outside = with(payment("outside", "8.00"), json!({"payer": payer}));
    shop.post("/v1/payments", outside.clone()).await.is(201);
    let as_number = json!({"payer": {"auth_code": PAYER_CODE.parse::<u64>().unwrap()}});
    let refused = shop.post("/v1/payments", with(outside, as_number));
    refused.await.is(422);

    let merchant = format!("/v1/channels/huifu/merchants/{}", huifu.merchant_ids()[0]);
    let contact = json!({"phone": MERCHANT_PHONE});
    shop.put(&merchant, contact).await.is(200);
    huifu.settle().unwrap();
    huifu.set(Switch::UnmaskedCard.always()).unwrap();
    shop.read(&format!("settlements?phone={MERCHANT_PHONE}"))
        .await;
    assert!(huifu.fired(Switch::UnmaskedCard) > 0);

    let callbacks = shop.callbacks();
    assert!(callbacks.len() >= 3);
    for body in callbacks {
        let fields: Value = serde_json::from_slice(&body)
            .or_else(|_| serde_urlencoded::from_bytes(&body))
            .unwrap();
        planted.push(text(&fields["sign"]).to_owned());
    }
    planted
}

/// Of a long key, a piece from within one line of its PEM.
fn keys_in(settings: &Value) -> Option<String> {
    let key = settings["key"].as_str().or_else(|| {
        let pem = text(&settings["private_key"]);
        let line = pem.lines().nth(10).unwrap_or_else(|| &pem[640..]);
        line.get(..48)
    });
    key.map(str::to_owned)
}

/// Real callbacks say more of the payer than the sandbox's do, so these are signed here.
async fn hear_callbacks_that_name_the_payer(shop: &Shop) -> Vec<String> {
    let mut planted = Vec::new();
    let payer = json!({
        "sub_openid": OPEN_ID, "user_id": OPEN_ID, "auth_code": PAYER_CODE, "mobile": PAYER_PHONE,
        "card_no": CARD, "resp_desc": PAYER_PHONE, "return_msg": PAYER_PHONE,
    });
    for (kind, keys) in [
        (Kind::Huifu, huifu::settings()),
        (Kind::Leshouying, json!({"key": leshouying::KEY})),
    ] {
        let name = format!("own-{kind}");
        shop.connect(&shop.admin, &name, kind).await;
        planted.extend(keys_in(&keys));
        let settings = with(shop.channel(kind).settings(), keys);
        let channel = shop.put(&format!("/v1/channels/{name}"), settings).await;
        let url = text(&channel.is(200)["callback_url"]).to_owned();
        let asked = with(order(kind, &name, "8.00"), json!({"channel": name}));
        let created = shop.post("/v1/payments", asked).await.is(201);
        for number in [text(&created["trace_no"]), "stray"] {
            let result = json!({
                "req_seq_id": number, "resp_code": "00000000", "trans_stat": "S", "trans_amt": "8.00", "hf_seq_id": "S1",
                "pay_trace_no": number, "return_code": "SUCCESS", "result_code": "PAY_SUCCESS",
            });
            let fields = with(payer.clone(), result);
            let body = if kind == Kind::Huifu {
                let data = fields.to_string();
                let form = [("sign", huifu::sign(&data)), ("resp_data", data)];
                serde_urlencoded::to_string(form).unwrap()
            } else {
                leshouying::signed(fields)
            };
            let forged = body.replace("8.00", "9.00");
            send(shop.http.post(&url).body(forged))
                .await
                .unwrap()
                .is(400);
            send(shop.http.post(&url).body(body)).await.unwrap().is(200);
        }
    }
    shop.issue("PAYMENT_NOT_FOUND", "stray").await;
    planted
}

async fn import_bills(shop: &Shop) {
    let path = format!("/v1/channels/{CHANNEL}/statements");
    let shifted = WECHAT_BILL.replacen("`0.03", &format!("`{OPEN_ID}"), 1);
    for (bill, status) in [(shifted.as_str(), 422), (WECHAT_BILL, 201)] {
        let upload = shop.request(Method::POST, &path).body(bill.to_owned());
        let reply = send(upload).await.unwrap().is(status);
        assert!(!reply.to_string().contains(OPEN_ID), "{reply}");
    }
}

/// Gives someone who is signed in, and each token that they held.
async fn use_the_console(shop: &Shop) -> (Visitor, Vec<String>) {
    let stranger = Visitor::stranger(&shop.url);
    let link = invite(shop, TENANT, "ops", "admin").await;
    stranger.page(&link[shop.url.len()..]).await;
    let first = stranger.keeping(stranger.accept(&link, PASSWORD).await);
    for (name, password) in [("ops", MISTYPED_PASSWORD), (PASSWORD, "ops")] {
        assert_ne!(stranger.sign_in(name, password).await.status, 303);
    }
    let change = [
        ("current", PASSWORD),
        ("password", NEW_PASSWORD),
        ("again", NEW_PASSWORD),
    ];
    first.post("/admin/account/password", &change).await;
    let second = stranger.keeping(stranger.sign_in("ops", NEW_PASSWORD).await);
    let tokens = [&link, &first.cookie, &second.cookie];
    let tokens = tokens.map(|held| held.split_once('=').unwrap().1.to_owned());
    (second, tokens.into())
}

/// Each table's rows as text, in which `bytea` is hex.
async fn tables(shop: &Shop) -> Vec<(String, String)> {
    let names = "SELECT string_agg(tablename, ' ') FROM pg_tables WHERE schemaname = 'public'";
    let mut tables = Vec::new();
    for name in shop.sql(names).await.split(' ') {
        let rows = format!("SELECT coalesce(string_agg(whole::text, ' '), '') FROM {name} whole");
        tables.push((name.to_owned(), shop.sql(&rows).await));
    }
    tables
}

/// Every `GET` in the document, for each name that its path could take.
async fn replies(shop: &Shop, names: &[&str]) -> Vec<(String, String)> {
    let document = shop.get("/openapi.json").await.is(200);
    let mut paths = BTreeSet::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for name in names.iter().filter(|_| item["get"].is_object()) {
            let path = path.replace("{day}", "2026-03-09");
            let path = path.replace("{no}", name).replace("{name}", name);
            paths.insert(path.replace("/settlements", "/settlements?channel=huifu"));
        }
    }
    let mut replies = Vec::new();
    for path in paths {
        let body = shop.get(&path).await.body.to_string();
        replies.push((path, body));
    }
    replies
}

/// The console's pages, breadth first.
async fn pages(visitor: &Visitor) -> Vec<(String, String)> {
    let (mut paths, mut pages) = (vec!["/admin/payments".to_owned()], Vec::new());
    while pages.len() < paths.len().min(MAX_PAGES) {
        let path = paths[pages.len()].clone();
        let body = visitor.get(&path).await.body;
        let page = body.as_str().map_or(body.to_string(), str::to_owned);
        for link in page.split("href=\"/admin/").skip(1) {
            let link = format!("/admin/{}", link.split(['"', '?', '#']).next().unwrap());
            if !paths.contains(&link) {
                paths.push(link);
            }
        }
        pages.push((path, page));
    }
    pages
}

/// As text, and as the hex of that text or of what its Base64 stands for.
fn spellings(secret: &str) -> Vec<String> {
    let decoded = [BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD]
        .into_iter()
        .filter_map(|alphabet| alphabet.decode(secret).ok());
    let mut spellings = vec![secret.to_owned(), hex::encode(secret)];
    spellings.extend(decoded.filter(|bytes| bytes.len() >= 16).map(hex::encode));
    spellings
}

#[tokio::test]
async fn no_secret_and_nothing_of_a_payer_is_kept_logged_exported_or_shown() {
    let mut shop = Shop::called_back(PATIENT).await;
    shop.restart_verbose().await;
    let constants = [
        OPEN_ID,
        PAYER_CODE,
        PAYER_IP,
        PAYER_PHONE,
        CARD,
        PASSWORD,
        MISTYPED_PASSWORD,
        NEW_PASSWORD,
        SECRET_KEY,
    ];
    let mut planted = constants.map(str::to_owned).to_vec();
    let receiver = Receiver::willing().await;
    let endpoint = shop.put("/v1/webhooks/all", json!({"url": receiver.url}));
    let secrets = [endpoint.await, shop.act("webhooks/all/rotate").await];
    planted.extend(secrets.map(|reply| text(&reply.is(200)["secret"]).replace("whsec_", "")));
    let auditor = shop.role("auditor").await;
    auditor.get("/v1/payments").await.is(200);
    let mistyped = shop.with_key(&format!("{}0", shop.key));
    mistyped.get("/v1/payments").await.is(401);
    planted.extend([&shop.key, &auditor.key].map(|key| key[key.len() - 32..].to_owned()));
    planted.extend(pay_through_the_sandbox(&shop).await);
    planted.extend(hear_callbacks_that_name_the_payer(&shop).await);
    import_bills(&shop).await;
    let (visitor, tokens) = use_the_console(&shop).await;
    planted.extend(tokens);

    let webhooks = receiver.wait_for(6).await;
    let names = [
        "till",
        "app",
        "mini",
        "all",
        CHANNEL,
        "huifu",
        "leshouying",
        "own-huifu",
        "own-leshouying",
    ];
    let mut places = [replies(&shop, &names).await, pages(&visitor).await].concat();
    let replayed = shop.cli(&["replay", "--tenant", TENANT, "app"]).await;
    shop.service.node.stop().await;
    places.extend(tables(&shop).await);
    places.extend([
        ("webhooks".to_owned(), json!(webhooks).to_string()),
        ("replay".to_owned(), replayed.exits(0).stdout),
        ("log".to_owned(), shop.node.log()),
    ]);

    let holding = |needle: &str| -> BTreeSet<&str> {
        let spellings = spellings(needle);
        let holders = places
            .iter()
            .filter(|(_, held)| spellings.iter().any(|spelling| held.contains(spelling)));
        holders.map(|(place, _)| place.as_str()).collect()
    };
    // The search does find what should be there.
    let public = holding("own-huifu");
    for place in ["events", "/v1/export", "/admin/payments.csv", "webhooks"] {
        assert!(public.contains(place), "{place} is not in {public:?}");
    }
    assert!(shop.node.log().contains("DEBUG"));
    for secret in &planted {
        assert_eq!(holding(secret), BTreeSet::new(), "{secret}");
    }
    let mut contacts = holding(MERCHANT_PHONE);
    assert!(contacts.remove("merchant_contact"));
    contacts.retain(|place| !place.starts_with("/admin/") && !place.ends_with("/merchants"));
    assert_eq!(contacts, BTreeSet::new());
}
