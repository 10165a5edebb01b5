//! One client's reads, at two sizes. Each request is for a random object, so that none is served from habit.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::load::{Client, drive};
use crate::rig::{Rig, Server, number, report};
use crate::stock::{self, numbered};

const RUN: Duration = Duration::from_millis(600);

/// Makes a path from a random multiple of 100 below the number of payments, and a random position.
type Path = fn(u64, i64) -> String;

const READS: [(&str, Path); 18] = [
    ("A payment", |n, _| {
        format!("/v1/payments/{}", numbered("payment", n))
    }),
    ("A refund", |n, _| {
        format!("/v1/refunds/{}", numbered("refund", n))
    }),
    ("A payment as of a time", |n, _| {
        format!("/v1/payments/{}?as_of=2999-01-01", numbered("payment", n))
    }),
    ("A refund's timeline", |n, _| {
        format!("/v1/refunds/{}/timeline", numbered("refund", n))
    }),
    ("The timeline of 200 refunds", |_, _| {
        format!("/v1/payments/{}/timeline", numbered("payment", 7))
    }),
    ("Search by serial", |n, _| {
        format!("/v1/search?q={}", numbered("serial", n))
    }),
    ("Search by wallet receipt", |n, _| {
        format!("/v1/search?q={}", numbered("receipt", n + 1))
    }),
    ("The first 100 payments", |_, _| "/v1/payments".to_owned()),
    ("A deep page of 100", |_, position| {
        format!("/v1/payments?cursor={position}")
    }),
    ("10 of a rare status", |_, _| {
        "/v1/payments?status=MISMATCHED&limit=10".to_owned()
    }),
    ("A status that none has", |_, _| {
        "/v1/payments?status=STRANDED&channel=outside".to_owned()
    }),
    ("A channel that none has", |_, _| {
        "/v1/payments?status=SUCCEEDED&channel=unused".to_owned()
    }),
    ("An issue type that none has", |_, _| {
        "/v1/issues?status=open&type=REFUND_REVERSED".to_owned()
    }),
    ("An order's payments", |n, _| {
        format!("/v1/payments?order_no={}", numbered("order", n))
    }),
    ("100 in a range of dates", |_, _| {
        "/v1/payments?from=2020-01-01&to=2999-01-01".to_owned()
    }),
    ("A payment's refunds", |n, _| {
        format!("/v1/refunds?payment_no={}", numbered("payment", n))
    }),
    ("10 open issues", |_, _| {
        "/v1/issues?status=open&limit=10".to_owned()
    }),
    ("100 events of the feed", |_, position| {
        format!("/v1/events?after={position}")
    }),
];

pub async fn run(rig: &Rig) -> Result<()> {
    let mut medians = READS.map(|_| Vec::new());
    let sizes = rig.sizes(10_000, 1_000_000);
    for payments in &sizes {
        let database = stock::payments(rig, *payments).await?;
        let events = number(&database.url, "SELECT max(position) FROM events").await?;
        let server = Server::counterfoil(&database.url, &[]).await?;
        for ((name, path), medians) in READS.iter().zip(&mut medians) {
            let step = async |client: &mut Client| {
                let path = path(
                    rand::random_range(0..payments / 100) * 100,
                    rand::random_range(events / 10..events - 100),
                );
                let reply = client
                    .call(&database.keys[0], &format!("GET {path}"), "")
                    .await?;
                ensure!(
                    reply.starts_with(br#"{"data":[]"#) == name.ends_with("none has"),
                    "{path} gave the wrong rows"
                );
                Ok(())
            };
            medians.push(drive(server.address, 1, RUN, step).await?.median_ms);
        }
    }
    for ((name, _), medians) in READS.iter().zip(medians) {
        let figures: Vec<String> = medians
            .iter()
            .zip(&sizes)
            .map(|(median, size)| format!("{median:.2} ms at {size}"))
            .collect();
        report(name, figures.join(", "));
    }
    Ok(())
}
