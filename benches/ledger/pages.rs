//! The console's pages at two sizes, beside the API's read of one payment.

use std::time::Duration;

use anyhow::Result;
use counterfoil::ledger::Caller;
use counterfoil::ledger::input::Name;
use counterfoil_aggregates::access::Role;

use crate::load::{Client, drive};
use crate::rig::{Rig, Server, report};
use crate::stock::{self, TENANT, numbered};

const RUN: Duration = Duration::from_millis(600);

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
    ("The list of payments", |_| "/admin/payments".to_owned()),
    ("Payments in a range of days", |_| {
        "/admin/payments?since=2020-01-01&until=2999-01-01".to_owned()
    }),
    ("The list of refunds", |_| "/admin/refunds".to_owned()),
    ("Open issues", |_| "/admin/issues".to_owned()),
    ("A bulk action's preview", |_| {
        "/admin/issues/bulk".to_owned()
    }),
];

pub async fn run(rig: &Rig) -> Result<()> {
    let mut figures = vec![Vec::new(); PAGES.len()];
    for payments in rig.sizes(10_000, 1_000_000) {
        let database = stock::payments(rig, payments).await?;
        let cookie = format!("counterfoil_session={}", session(&database.url).await?);
        let server = Server::counterfoil(&database.url, &[]).await?;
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
    Ok(())
}

/// Signs a new admin in.
async fn session(url: &str) -> Result<String> {
    let ledger = stock::open(url).await?;
    let (tenant, name) = (
        ledger.tenant(TENANT).await?,
        Name::of("name", "bench".into())?,
    );
    ledger
        .create_user(&Caller::command_line(tenant), name.clone(), Role::Admin)
        .await?;
    let (_, link) = ledger.issue_link(tenant, &name).await?;
    let session = ledger
        .accept_link(&link, "only for the benchmark".into(), "bench".into())
        .await?;
    ledger.close().await;
    Ok(session)
}
