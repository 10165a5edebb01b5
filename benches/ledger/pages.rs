//! The console's pages at two sizes, beside the API's read of one payment.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use counterfoil::books::reports::Balances;
use counterfoil::ledger::Caller;
use counterfoil::ledger::input::Name;
use counterfoil_aggregates::access::Role;

use crate::load::{Client, drive};
use crate::rig::{Rig, Server, report};
use crate::stock::{self, TENANT, numbered};

const RUN: Duration = Duration::from_millis(600);
const OUTAGE_ISSUES: u64 = 50_000;
/// A delivery for each payment, written directly because sending a million takes minutes.
const DELIVERED: &str = "
    INSERT INTO webhook_message
    SELECT tenant_id, position, created_at, trace_no::uuid, 'msg_' || trace_no || '_2_succeeded', 'payment.succeeded', payment_no, '{}'
    FROM payment_transaction ORDER BY position;
    INSERT INTO webhook_delivery SELECT tenant_id, position, NULL, NULL, 1, 0, 'shop', 'delivered' FROM webhook_message;
    INSERT INTO webhook_attempt SELECT tenant_id, position, created_at, 204, 'shop' FROM webhook_message;
    ANALYZE webhook_message, webhook_delivery, webhook_attempt";

/// Makes a path from a random multiple of 100 below the number of payments.
type Path = fn(u64) -> String;

/// The first is what the others are compared with.
const PAGES: &[(&str, Path)] = &[
    ("A payment, by the API", |n| {
        format!("/v1/payments/{}", numbered("payment", n))
    }),
    ("A payment's page", |n| {
        format!("/admin/payments/{}", numbered("payment", n))
    }),
    ("A refund's page", |n| {
        format!("/admin/refunds/{}", numbered("refund", n))
    }),
    ("A search that finds nothing", |n| {
        format!("/admin/search?q={}", numbered("nothing", n))
    }),
    ("The overview", |_| "/admin/overview".to_owned()),
    ("The overview of 30 days", |_| {
        "/admin/overview?period=month".to_owned()
    }),
    ("The daily report", |_| "/admin/reports".to_owned()),
    ("Balances", |_| "/admin/reports/balances".to_owned()),
    ("Statements' days", |_| {
        "/admin/statements?from=2026-01-01&to=2026-12-31".to_owned()
    }),
    ("The list of payments", |_| "/admin/payments".to_owned()),
    ("Payments in a range of days", |_| {
        "/admin/payments?since=2020-01-01&until=2999-01-01".to_owned()
    }),
    ("The list of refunds", |_| "/admin/refunds".to_owned()),
    ("Open issues", |_| "/admin/issues".to_owned()),
    ("A bulk action's preview", |_| {
        "/admin/issues/bulk".to_owned()
    }),
    ("Webhook endpoints", |_| "/admin/webhooks".to_owned()),
    ("An endpoint's deliveries", |_| {
        "/admin/webhooks/shop".to_owned()
    }),
    ("Its failed deliveries", |_| {
        "/admin/webhooks/shop?status=failed".to_owned()
    }),
    ("The event log", |_| "/admin/events".to_owned()),
    ("The event log further back", |n| {
        format!("/admin/events?through={}", n + 100)
    }),
    ("One event", |n| format!("/admin/events/{}", n + 1)),
    ("Channels", |_| "/admin/channels".to_owned()),
    ("A channel's page", |_| {
        format!("/admin/channels/{}", stock::CHANNEL)
    }),
    ("Merchants", |_| "/admin/merchants".to_owned()),
    ("API keys", |_| "/admin/keys".to_owned()),
    ("Users", |_| "/admin/users".to_owned()),
];

pub async fn run(rig: &Rig) -> Result<()> {
    let mut figures = vec![Vec::new(); PAGES.len()];
    for payments in rig.sizes(10_000, 1_000_000) {
        let database = stock::payments(rig, payments).await?;
        let cookie = format!("counterfoil_session={}", session(&database.url).await?);
        let server = Server::counterfoil(&database.url, &["--outbound-allow=127.0.0.1/32"]).await?;
        subscribe(&server, &database).await?;
        let mut single = None;
        for ((_, path), figures) in PAGES.iter().zip(&mut figures) {
            let step = async |client: &mut Client| {
                let request = format!("GET {}", path(rand::random_range(0..payments / 100) * 100));
                if request.starts_with("GET /admin") {
                    client
                        .call_with(["Cookie: ", &cookie], &request, "")
                        .await
                        .map(drop)
                } else {
                    client.call(&database.keys[0], &request, "").await.map(drop)
                }
            };
            let median = drive(server.address, 1, RUN, step).await?.median_ms;
            let ratio = median / *single.get_or_insert(median);
            figures.push(format!("{median:.2} ms ({ratio:.0}x) at {payments}"));
        }
    }
    for ((name, _), figures) in PAGES.iter().zip(figures) {
        report(name, figures.join(", "));
    }
    after_an_outage(rig).await
}

/// Lists, previews and resolves the issues that an outage left, all at once.
async fn after_an_outage(rig: &Rig) -> Result<()> {
    let database = stock::unanswered(rig, OUTAGE_ISSUES).await?;
    let cookie = format!("counterfoil_session={}", session(&database.url).await?);
    let server = Server::counterfoil(&database.url, &[]).await?;
    let mut figures = Vec::new();
    for (name, request) in [
        ("list", "GET /admin/issues"),
        ("preview", "GET /admin/issues/bulk"),
    ] {
        let step = async |client: &mut Client| {
            client
                .call_with(["Cookie: ", &cookie], request, "")
                .await
                .map(drop)
        };
        let median = drive(server.address, 1, RUN, step).await?.median_ms;
        figures.push(format!("{name} {median:.1} ms"));
    }
    let asked = r#"{"action": "resolve", "note": "The outage", "filter": {"type": "PAYMENT_QUERY_FAILED"}}"#;
    let (mut client, began) = (Client::connect(server.address).await?, Instant::now());
    let reply = client
        .call(&database.keys[0], "POST /v1/issues/bulk", asked)
        .await?;
    figures.push(format!("resolve all {:.1?}", began.elapsed()));
    let outcome: serde_json::Value = serde_json::from_slice(reply)?;
    ensure!(outcome["changed"] == OUTAGE_ISSUES, "{outcome}");
    report(format!("{OUTAGE_ISSUES} open issues"), figures.join(", "));
    Ok(())
}

/// Gives the tenant an endpoint with a past. Nothing is paid during the run, so it is never called.
async fn subscribe(server: &Server, database: &stock::Stocked) -> Result<()> {
    let url = format!("http://{}/", server.address);
    let settings = serde_json::json!({"url": url, "types": ["payment.succeeded"]}).to_string();
    let mut client = Client::connect(server.address).await?;
    client
        .call(&database.keys[0], "PUT /v1/webhooks/shop", &settings)
        .await?;
    crate::rig::execute(&database.url, DELIVERED).await
}

/// Signs a new admin in, and brings the books up to date.
async fn session(url: &str) -> Result<String> {
    let ledger = stock::open(url).await?;
    let (tenant, name) = (
        ledger.tenant(TENANT).await?,
        Name::of("name", "bench".into())?,
    );
    ledger
        .create_user(&Caller::command_line(tenant), name.clone(), Role::Admin)
        .await?;
    ledger
        .whole_report::<Balances>(tenant, &Default::default())
        .await?;
    let (_, link) = ledger.issue_link(tenant, &name).await?;
    let session = ledger
        .accept_link(&link, "only for the benchmark".into(), "bench".into())
        .await?;
    ledger.close().await;
    Ok(session)
}
