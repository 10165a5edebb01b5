//! The overview, settlements, statements and reports, over plain HTTP.

use chrono::{Days, Utc};
use counterfoil::sandbox::{Kind, Operation, Settlement, Switch};
use serde_json::json;

use super::*;
use crate::channels::shop::{PATIENT, Shop};

const DAY: &str = "2026-03-09";
const HEADER: &str = "type,payment_no,amount,currency\n";

/// Each of `phrases` is in the page's text, with one space for any run of tags.
#[track_caller]
fn reads(page: &str, phrases: &[&str]) {
    let pieces = page
        .split('<')
        .map(|it| it.split_once('>').map_or(it, |(_, text)| text));
    let words: Vec<_> = pieces.flat_map(str::split_whitespace).collect();
    let text = words.join(" ");
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase} is not in: {text}");
    }
}

/// The address of the link with this text.
#[track_caller]
fn link(page: &str, text: &str) -> String {
    let (before, _) = page.split_once(&format!(">{text}</a>")).expect(text);
    let (_, address) = before.rsplit_once("href=\"").unwrap();
    address.split('"').next().unwrap().replace("&amp;", "&")
}

/// Sends a multipart form as a browser on the console's own page would.
async fn upload(user: &Visitor, action: &str, parts: &[(&str, &str)]) -> Reply {
    let part = |(name, value): &(&str, &str)| {
        format!("--cut\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
    };
    let request = user
        .request(Method::POST, &format!("/admin/statements/{action}"))
        .header("content-type", "multipart/form-data; boundary=cut")
        .header("sec-fetch-site", "same-origin");
    let body = parts.iter().map(part).collect::<String>() + "--cut--\r\n";
    send(request.body(body)).await.unwrap()
}

#[tokio::test]
async fn the_overview_adds_up_what_happened_and_never_across_currencies() {
    let service = Service::start().await;
    let user = Visitor::new(&service, "first", "operator").await;
    assert_eq!(
        user.get("/admin").await.headers["location"],
        "/admin/overview"
    );
    reads(
        &user.page("/admin/overview").await,
        &["Success rate — 0 paid of 0 ended"],
    );

    service.pay("P1", "1200.50").await;
    service.create_refund("R1", "P1", "20.00").await.is(201);
    for (no, amount) in [("waiting", "7.00"), ("failed", "5.00"), ("short", "10.00")] {
        service.create_payment(no, amount).await.is(201);
    }
    let failure = json!({"outcome": "failed"});
    service
        .post("/v1/payments/failed/create-result", failure)
        .await
        .is(200);
    service.report_paid("short", "9.00").await.is(200);
    let yen = json!({"currency": "JPY"});
    service
        .post("/v1/payments", with(payment("yen", "500"), yen.clone()))
        .await
        .is(201);
    service
        .post(
            "/v1/payments/yen/callback",
            with(success("yen", "500"), yen),
        )
        .await
        .is(200);

    for period in ["hours", "day", "week", "month"] {
        let page = user.page(&format!("/admin/overview?period={period}")).await;
        let expected = [
            "Payments in flight 7.00 CNY",
            "Refunds in flight 20.00 CNY",
            "Stranded —",
            "Mismatched 9.00 CNY",
            "Open issues 1 1 about money",
            "Volume 1,200.50 CNY",
            "Success rate 66.6% 2 paid of 3 ended",
        ];
        reads(&page, &expected);
        assert_eq!(page.matches("class=\"bar\"").count(), 1);
        reads(&user.page(&link(&page, "JPY")).await, &["Volume 500 JPY"]);
    }
    service
        .put("/v1/channels/idle", json!({"kind": "external"}))
        .await
        .is(200);
    let idle = user.page("/admin/overview?channel=idle").await;
    reads(&idle, &["Refunds in flight —", "Volume —"]);
    for bad in ["period=year", "channel=none", "currency=%00"] {
        user.get(&format!("/admin/overview?{bad}")).await.is(422);
    }

    service
        .execute(&format!(
            "INSERT INTO due_work (tenant_id, aggregate_id, due_at, repeats, has_issues, channel)
             SELECT tenant_id, gen_random_uuid(), now() - interval '50 hours', 0, false, 'idle'
             FROM tenant, generate_series(1, 1500) WHERE name = '{TENANT}'"
        ))
        .await;
    let behind = [
        "Backlog 1,000+ Oldest due 2 d 2 h ago",
        "idle Falling behind",
    ];
    reads(&user.page("/admin/overview?channel=idle").await, &behind);
    let health = service
        .role("operator")
        .await
        .get("/v1/channels/idle/health")
        .await;
    assert_eq!(health.is(200)["backlog"], 1500);
}

#[tokio::test]
async fn the_overview_shows_unanswered_calls_and_rejected_callbacks() {
    let shop = Shop::called_back(PATIENT).await;
    let user = Visitor::new(&shop, "first", "operator").await;
    let unsigned = Switch::BadSignature.on(Operation::PaymentCallback).times(1);
    shop.channel(Kind::Huifu).set(unsigned).unwrap();
    shop.scan(Kind::Huifu, &shop.order(Kind::Huifu, "P1", "1.00").await);
    shop.channel(Kind::Leshouying)
        .set(Switch::GatewayError.always())
        .unwrap();
    shop.order(Kind::Leshouying, "P2", "1.00").await;
    for (kind, count) in [("huifu", "rejected_callbacks"), ("leshouying", "errors")] {
        let path = format!("channels/{kind}/health");
        eventually(count, async || {
            (shop.read(&path).await[count] != 0).then_some(())
        })
        .await;
    }
    let expected = [
        "huifu Bad callbacks",
        "A callback failed verification",
        "leshouying Recent errors",
    ];
    reads(&user.page("/admin/overview").await, &expected);
}

#[tokio::test]
async fn settlements_are_filtered_and_paged_and_name_who_is_missing() {
    let shop = Shop::unheard(PATIENT).await;
    let user = Visitor::new(&shop, "first", "auditor").await;
    let huifu = shop.channel(Kind::Huifu);
    let [tea, kiosk, _] = huifu.merchant_ids();
    let details = json!({"name": "Tea <b>House", "phone": "13800000001", "type": "shop"});
    for (id, merchant) in [(tea, details), (kiosk, json!({"name": "Kiosk"}))] {
        shop.put(&format!("/v1/channels/huifu/merchants/{id}"), merchant)
            .await
            .is(200);
    }
    let day = Utc::now().date_naive() - Days::new(2);
    for n in 0..51 {
        let settlement = Settlement {
            merchant_id: tea.into(),
            date: if n < 3 { day - Days::new(1) } else { day },
            amount_fen: 123_456,
            status: if n == 0 { "F" } else { "S" }.into(),
        };
        huifu.add_settlement(settlement).unwrap();
    }
    huifu
        .set(Switch::DisabledMerchant.always().merchant(kiosk))
        .unwrap();
    huifu.set(Switch::UnmaskedCard.always()).unwrap();

    let page = user.page("/admin/settlements").await;
    let missing = format!("could not be asked: 1. Merchant Channel's code Cause Kiosk {kiosk}");
    reads(
        &page,
        &[&missing, "Tea &lt;b&gt;House", "****0005", "match: 51,"],
    );
    assert!(!page.contains("6200000000000005") && huifu.fired(Switch::UnmaskedCard) > 0);
    let last = user.page(&link(&page, "Next page")).await;
    assert_eq!(
        [page, last].map(|it| it.matches("1,234.56").count()),
        [50, 1]
    );
    for (filter, total, is_whole) in [
        ("merchant=house".to_owned(), 51, true),
        (format!("merchant={kiosk}"), 0, false),
        ("phone=13800000001&status=failed".to_owned(), 1, true),
        ("type=stall".to_owned(), 0, true),
        (format!("channel=huifu&from={day}&to={day}"), 48, false),
    ] {
        let page = user.page(&format!("/admin/settlements?{filter}")).await;
        reads(&page, &[&format!("match: {total},")]);
        assert_eq!(!page.contains("incomplete"), is_whole, "{filter}");
    }
    for bad in ["from=2001-01-01", "cursor=x", "channel=leshouying"] {
        user.get(&format!("/admin/settlements?{bad}")).await.is(422);
    }
}

#[tokio::test]
async fn a_statement_is_fetched_for_each_merchant_or_says_why_not() {
    let shop = Shop::unheard(PATIENT).await;
    let user = Visitor::new(&shop, "first", "operator").await;
    let paid = shop.sale(Kind::Huifu, "P1", "19.90").await;
    let paid_at: chrono::DateTime<Utc> = text(&paid["paid_at"]).parse().unwrap();
    let day = paid_at
        .with_timezone(&chrono_tz::Asia::Shanghai)
        .date_naive()
        .to_string();
    let late = Switch::StatementNotReady.always().times(1);
    shop.channel(Kind::Huifu).set(late).unwrap();
    for expected in [
        "Not fetched it is not ready yet",
        "matched: 1 of 1. Findings: 0",
        "already imported",
    ] {
        let fields = [("channel", "huifu"), ("day", &day)];
        reads(
            text(&user.post("/admin/statements/fetch", &fields).await.is(200)),
            &[expected],
        );
    }
    for (channel, is_offered) in [("huifu", true), ("leshouying", false)] {
        let page = user
            .page(&format!("/admin/statements/{channel}/{day}"))
            .await;
        assert_eq!(page.contains("/admin/statements/fetch"), is_offered);
    }
}

#[tokio::test]
async fn an_upload_may_be_large_but_must_be_one_whole_file_from_our_own_page() {
    let service = Service::start().await;
    let user = Visitor::new(&service, "first", "operator").await;
    let (channel, day) = (("channel", CHANNEL), ("day", DAY));
    let small = format!("{HEADER}payment,P1,1.00,CNY\n");
    let padding = "x".repeat(6 << 20);
    let events = service.event_count().await;
    for (parts, complaint) in [
        (vec![channel, day], "File is required"),
        (vec![day, ("file", &small)], "Channel is required"),
        (vec![channel, ("file", &small)], "Day is required"),
        (vec![channel, day, ("file", "")], "File is refused"),
        (
            vec![channel, day, ("file", &small), ("file", &small)],
            "File is given twice",
        ),
        (
            vec![channel, ("day", &padding), ("file", &small)],
            "4 MiB besides its file",
        ),
    ] {
        reads(
            text(&upload(&user, "import", &parts).await.is(422)),
            &[complaint],
        );
    }
    let unvouched = user.request(Method::POST, "/admin/statements/import");
    let unvouched = unvouched.header("content-type", "multipart/form-data; boundary=cut");
    send(unvouched.body("--cut--\r\n")).await.unwrap().is(403);

    let row = |n| format!("payment,P{n},1.00,CNY,failed,{}\n", &padding[..3000]);
    let large = "type,payment_no,amount,currency,status,note\n".to_owned()
        + &(0..2000).map(row).collect::<String>();
    let preview = upload(&user, "preview", &[channel, ("file", &large), day]).await;
    reads(text(&preview.is(200)), &["Rows 2,000"]);
    assert_eq!(service.event_count().await, events);
}

#[tokio::test]
async fn reports_can_be_pinned_to_their_position_and_so_is_the_journal() {
    let service = Service::start().await;
    let user = Visitor::new(&service, "first", "auditor").await;
    service.create_payment("P1", "1200.50").await.is(201);
    let report = json!({"fee": "7.20", "occurred_at": format!("{DAY}T12:00:00Z")});
    service
        .post(
            "/v1/payments/P1/callback",
            with(success("P1", "1200.50"), report),
        )
        .await
        .is(200);
    service.create_refund("R1", "P1", "20.00").await.is(201);
    let position = format!(
        "As of position {}, recorded",
        service.get("/v1/reports/daily").await.is(200)["position"]
    );
    let daily = user.page(&format!("/admin/reports?from={DAY}")).await;
    let balances = user.page(&link(&daily, "Balances")).await;
    service.pay("later", "1.00").await;

    let takings = "2026-03-09 outside — 1 1,200.50 0 0.00 7.20 1,193.30 CNY";
    let accounts = "outside — CNY 1,193.30 7.20 -1,180.50 -20.00";
    for (page, row) in [(daily, takings), (balances, accounts)] {
        reads(&page, &[&position, row]);
        reads(
            &user.page(&link(&page, "Permanent link")).await,
            &[&position, row],
        );
        let journal = user.page(&link(&page, "Download hledger journal")).await;
        assert!(
            journal.contains("payment:P1") && !journal.contains("later"),
            "{journal}"
        );
        assert!(journal.contains("; Complete to position"));
    }
    reads(
        &user.page("/admin/reports").await,
        &["Paid 1,201.50 CNY Payments: 2"],
    );
    reads(
        &user.page("/admin/reports?currency=JPY").await,
        &["No money moved"],
    );
    for bad in [
        "?as_of=999999",
        "?as_of=soon",
        "?cursor=x",
        "/balances?to=2026-01-01",
    ] {
        user.get(&format!("/admin/reports{bad}")).await.is(422);
    }
}

#[tokio::test]
async fn figures_need_their_role_and_stay_within_their_tenant() {
    let service = Service::start().await;
    service.pay("P1", "4321.00").await;
    let file = format!("{HEADER}payment,stray,4321.00,CNY\n");
    let parts = [("channel", CHANNEL), ("day", DAY), ("file", &file)];
    upload(
        &Visitor::new(&service, "first", "admin").await,
        "import",
        &parts,
    )
    .await
    .is(303);
    let day = format!("statements/{CHANNEL}/{DAY}");
    let pages = [
        ("overview", "operator auditor"),
        ("statements", "operator auditor"),
        (&day, "operator auditor"),
        (&format!("{day}/export"), "operator auditor"),
        ("statements/import", "operator"),
        ("settlements", "auditor"),
        ("reports", "auditor"),
        ("reports/balances", "auditor"),
        ("reports/journal", "auditor"),
    ];
    for role in ["merchant", "reconciler", "operator", "auditor"] {
        let user = Visitor::new(&service, role, role).await;
        for (path, allowed) in pages {
            let status = if allowed.contains(role) { 200 } else { 403 };
            assert_eq!(
                user.get(&format!("/admin/{path}")).await.status,
                status,
                "{role}: {path}"
            );
        }
        for action in ["preview", "import", "fetch"] {
            let status = upload(&user, action, &parts).await.status;
            assert_eq!(status != 403, role == "operator", "{role}: {action}");
        }
        let home = user.get("/admin").await.headers["location"] == "/admin/overview";
        assert_eq!(home, pages[0].1.contains(role), "{role}");
    }

    let other = service.tenant("other").await;
    other
        .put(
            &format!("/v1/channels/{CHANNEL}"),
            json!({"kind": "external"}),
        )
        .await
        .is(200);
    let stranger = Visitor::stranger(&service.url);
    let invitation = invite(&service, "other", "first", "admin").await;
    let outsider = stranger.keeping(stranger.accept(&invitation, PASSWORD).await);
    for (path, _) in pages {
        let reply = outsider.get(&format!("/admin/{path}")).await;
        assert_eq!(
            reply.status,
            if path.ends_with("export") { 404 } else { 200 },
            "{path}"
        );
        assert!(!text(&reply.body).contains("321.00"), "{path}");
        stranger.get(&format!("/admin/{path}")).await.is(303);
    }
}
