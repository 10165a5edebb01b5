//! Commands a second over HTTP, beside the baseline and beside plain row updates.

use std::cell::Cell;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use counterfoil_aggregates::payment::MAX_REFUNDS;
use rand::seq::IndexedRandom;
use tokio::process::Command;

use crate::baseline;
use crate::load::{Client, Measured, drive};
use crate::rig::{Rig, Server, number, report, timed};
use crate::stock::{self, CHANNEL};

const RUN: Duration = Duration::from_secs(6);
const SHORT_RUN: Duration = Duration::from_secs(3);
const POOL_SIZES: [u32; 3] = [10, 32, 64];
const HOT_PAYMENTS: usize = 4;
/// More than any run can use up.
const REFUNDABLE_PAYMENTS: usize = 1000;

const ROW_UPDATES: &str = r#"
\set n random(1, 9000000000000000000)
INSERT INTO payment_transaction (tenant_id, position, version, created_at, updated_at, expires_at, close_attempts,
    payment_no, trace_no, channel, status, amount, currency, description, settlement, paid_amount, paid_currency,
    refunded_amount, refunding_amount, refundable_amount, "references", metadata)
VALUES ('00000000-0000-0000-0000-000000000000', extract(epoch FROM now()) * 1e6, 1, now(), now(), now(), 0,
    :n, md5(:n), 'outside', 'CREATED', 88.50, 'CNY', 'Two pots of tea', 'immediate', 0, 'CNY', 0, 0, 0, '[]', '{}');
UPDATE payment_transaction SET status = 'SUCCEEDED', version = 2, updated_at = now(), paid_at = now(),
    paid_amount = 88.50, refundable_amount = 88.50, channel_serial = :n
WHERE tenant_id = '00000000-0000-0000-0000-000000000000' AND payment_no = :n;
"#;

/// Creates a payment and reports it paid: two commands.
pub async fn pay(client: &mut Client, key: &str, no: &str) -> Result<()> {
    let asked = format!(
        r#"{{"payment_no":"{no}","channel":"{CHANNEL}","amount":"88.50","currency":"CNY","description":"Two pots of tea"}}"#
    );
    client.call(key, "POST /v1/payments", &asked).await?;
    let heard = format!(
        r#"{{"outcome":"succeeded","amount":"88.50","currency":"CNY","channel_serial":"S{no}"}}"#
    );
    client
        .call(key, &format!("POST /v1/payments/{no}/callback"), &heard)
        .await
        .map(drop)
}

/// Each payment is under a random number, for a random one of the tenants.
pub async fn payments(
    server: &Server,
    keys: &[String],
    clients: usize,
    duration: Duration,
) -> Result<Measured> {
    let step = async |client: &mut Client| {
        let key = keys.choose(&mut rand::rng()).map_or("", String::as_str);
        pay(client, key, &hex::encode(rand::random::<[u8; 10]>())).await
    };
    drive(server.address, clients, duration, step).await
}

/// The baseline at its best pool size, on an empty database.
pub async fn baseline_rate(rig: &Rig, clients: usize) -> Result<f64> {
    let mut best = (0.0, 0);
    for pool_size in POOL_SIZES {
        let (server, _) = baseline::start(rig, pool_size).await?;
        let rate = payments(&server, &[], clients, SHORT_RUN).await?.per_second;
        best = if rate > best.0 {
            (rate, pool_size)
        } else {
            best
        };
    }
    report(
        format!("Baseline, {clients} clients, best pool ({})", best.1),
        format!("{:.0} commands/s", best.0),
    );
    Ok(best.0)
}

fn compare(measure: &str, ours: Measured, baseline: f64) {
    let Measured {
        per_second,
        median_ms,
        p99_ms,
    } = ours;
    report(
        measure,
        format!(
            "{per_second:.0} commands/s, {:.1}x; median {median_ms:.1} ms, 99% {p99_ms:.1} ms",
            per_second / baseline
        ),
    );
}

pub async fn one_tenant(rig: &Rig) -> Result<()> {
    let baseline = baseline_rate(rig, 64).await?;
    let alone = payments(
        &baseline::start(rig, POOL_SIZES[0]).await?.0,
        &[],
        1,
        SHORT_RUN,
    )
    .await?;
    report(
        "Baseline, one client",
        format!("median {:.2} ms", alone.median_ms),
    );
    let large = [400_000, 1_000_000].into_iter().filter(|_| !rig.small);
    for stocked in [0].into_iter().chain(large) {
        let database = if stocked == 0 {
            stock::tenants(rig, 1).await?
        } else {
            stock::payments(rig, stocked).await?
        };
        let paid = "SELECT count(*) FROM payment_transaction WHERE status = 'SUCCEEDED'";
        let (events, paid_before) = (
            number(&database.url, "SELECT max(position) FROM events").await?,
            number(&database.url, paid).await?,
        );
        let server = Server::counterfoil(&database.url, &[]).await?;
        let ours = payments(&server, &database.keys, 64, RUN).await?;
        compare(&format!("64 clients, from {events} events"), ours, baseline);
        let recorded = 2 * (number(&database.url, paid).await? - paid_before);
        ensure!(
            recorded as f64 >= ours.per_second * RUN.as_secs_f64(),
            "fewer commands were recorded than answered"
        );
        let alone = payments(&server, &database.keys, 1, SHORT_RUN).await?;
        report(
            format!("One client, from {events} events"),
            format!("median {:.2} ms", alone.median_ms),
        );
        report(
            "Service memory, and start-up",
            format!("{} MB, {:.0?}", server.peak_megabytes()?, server.start_up),
        );
    }
    row_updates(rig).await
}

async fn row_updates(rig: &Rig) -> Result<()> {
    let url = stock::tenants(rig, 1).await?.url;
    let mut script = tempfile::NamedTempFile::new()?;
    script.write_all(ROW_UPDATES.as_bytes())?;
    let mut pgbench = Command::new("pgbench");
    // As the service does. A plan made on the young table would otherwise keep scanning it.
    pgbench.env("PGOPTIONS", "-c enable_seqscan=off");
    pgbench
        .args([
            "-n",
            "-M",
            "prepared",
            "-c",
            "64",
            "-T",
            &RUN.as_secs().to_string(),
            "-f",
        ])
        .arg(script.path())
        .arg(&url);
    let printed = timed(&mut pgbench, None)
        .await
        .context("cannot run pgbench")?
        .stdout;
    let lifecycles = printed
        .split_once("tps = ")
        .and_then(|(_, rest)| rest.split(' ').next()?.parse::<f64>().ok());
    report(
        "Plain row updates by pgbench, 64 clients",
        format!(
            "{:.0} commands/s",
            2.0 * lifecycles.context("pgbench gave no rate")?
        ),
    );
    Ok(())
}

pub async fn many_tenants(rig: &Rig) -> Result<()> {
    let baseline = baseline_rate(rig, 128).await?;
    for tenants in [16, 1000] {
        let database = stock::tenants(rig, tenants).await?;
        let server = Server::counterfoil(&database.url, &[]).await?;
        compare(
            &format!("128 clients, {tenants} tenants"),
            payments(&server, &database.keys, 128, RUN).await?,
            baseline,
        );
    }
    Ok(())
}

/// All clients refund the same four payments, and move on to the next four when those have 200 refunds.
async fn refunds(server: &Server, key: &str) -> Result<Measured> {
    let mut client = Client::connect(server.address).await?;
    for n in 0..REFUNDABLE_PAYMENTS {
        pay(&mut client, key, &format!("hot-{n}")).await?;
    }
    let sent = Cell::new(0);
    let step = async |client: &mut Client| {
        let n = sent.replace(sent.get() + 1);
        let payment = n / (HOT_PAYMENTS * MAX_REFUNDS) * HOT_PAYMENTS + n % HOT_PAYMENTS;
        let asked = format!(
            r#"{{"refund_no":"{:x}","payment_no":"hot-{payment}","amount":"0.01"}}"#,
            rand::random::<u64>()
        );
        client.call(key, "POST /v1/refunds", &asked).await.map(drop)
    };
    drive(server.address, 64, RUN, step).await
}

pub async fn contended_refunds(rig: &Rig) -> Result<()> {
    let baseline = refunds(&baseline::start(rig, POOL_SIZES[0]).await?.0, "")
        .await?
        .per_second;
    report(
        "Baseline with retries, 64 clients refunding 4 payments",
        format!("{baseline:.0} commands/s"),
    );
    let database = stock::tenants(rig, 1).await?;
    let ours = refunds(
        &Server::counterfoil(&database.url, &[]).await?,
        &database.keys[0],
    )
    .await?;
    compare("64 clients refunding 4 payments", ours, baseline);
    Ok(())
}
