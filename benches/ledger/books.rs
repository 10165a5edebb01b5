//! Reports at two sizes: from the summary, from a cold start, and from an export.

use std::fs::File;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use counterfoil::books::overview::{OverviewRequest, Step};

use crate::load::{Client, drive};
use crate::rig::{Rig, Server, counterfoil, execute, number, report, timed};
use crate::stock::{self, TENANT};

const RUN: Duration = Duration::from_secs(1);
const OVERVIEWS: usize = 101;

pub async fn run(rig: &Rig) -> Result<()> {
    for payments in [10_000, if rig.small { 100_000 } else { 1_000_000 }] {
        let database = stock::payments(rig, payments).await?;
        let events = number(&database.url, "SELECT max(position) FROM events").await?;
        replays(&database.url, payments, events).await?;

        let server = Server::counterfoil(&database.url, &[]).await?;
        for (name, query) in [
            ("Daily report", "daily"),
            ("Balances", "balances"),
            ("Balances at a random position", "balances?as_of=#"),
        ] {
            let step = async |client: &mut Client| {
                let position = rand::random_range(100..events).to_string();
                let request = format!("GET /v1/reports/{}", query.replace('#', &position));
                let reply = client.call(&database.keys[0], &request, "").await?;
                ensure!(
                    str::from_utf8(reply)?.contains("CNY"),
                    "{request} gave no rows"
                );
                Ok(())
            };
            let median = drive(server.address, 1, RUN, step).await?.median_ms;
            report(
                format!("{name}, {payments} payments"),
                format!("{median:.2} ms"),
            );
        }
        let median = overview(&database.url, payments).await?;
        report(
            format!("Overview figures, {payments} payments"),
            format!("{median:.2} ms"),
        );
    }
    Ok(())
}

/// The commands that read the whole log. The first leaves the summary behind it.
async fn replays(url: &str, payments: u64, events: i64) -> Result<()> {
    execute(url, "TRUNCATE book_mark, book_figures").await?;
    let export = tempfile::NamedTempFile::new()?;
    let exported = File::create(&export)?.into();
    timed(
        counterfoil(url).args(["export", "--tenant", TENANT]),
        Some(exported),
    )
    .await?;
    let mut answers = Vec::new();
    for (name, what, offline) in [
        ("First report, with no summary", "balances", false),
        ("Report from an export", "balances", true),
        ("Journal", "journal", false),
        ("Journal from an export", "journal", true),
    ] {
        let mut command = counterfoil(url);
        command.args(["report", what, "--tenant", TENANT]);
        if offline {
            command.arg("--export").arg(export.path());
        }
        let ran = timed(&mut command, (what == "journal").then(Stdio::null)).await?;
        let rate = events as f64 / ran.seconds;
        report(
            format!("{name}, {payments} payments"),
            format!(
                "{:.1} s, {rate:.0} events/s; {} MB",
                ran.seconds, ran.peak_megabytes
            ),
        );
        answers.push(ran.stdout);
    }
    ensure!(
        answers[0] == answers[1],
        "the summary and the export disagree"
    );
    Ok(())
}

/// The median, in milliseconds, of what the console's first page asks for.
async fn overview(url: &str, payments: u64) -> Result<f64> {
    let ledger = stock::open(url).await?;
    let tenant = ledger.tenant(TENANT).await?;
    let asked = OverviewRequest {
        step: Step::Day,
        buckets: 30,
        timezone: chrono_tz::Asia::Shanghai,
        channel: None,
    };
    let mut times = Vec::new();
    for _ in 0..OVERVIEWS {
        let began = Instant::now();
        let buckets = ledger.overview(tenant, &asked).await?.buckets;
        times.push(began.elapsed());
        let created: i64 = buckets.iter().map(|bucket| bucket.created).sum();
        ensure!(created == payments as i64, "the overview missed payments");
    }
    ledger.close().await;
    times.sort();
    Ok(times[OVERVIEWS / 2].as_secs_f64() * 1000.0)
}
