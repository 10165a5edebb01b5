//! `counterfoil rebuild` of emptied read models, beside cqrs-es's `QueryReplay`.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use counterfoil_aggregates::payment::Payment;
use cqrs_es::persist::QueryReplay;
use postgres_es::PostgresEventRepository;

use crate::rig::{Rig, counterfoil, execute, number, report, timed};
use crate::{baseline, commands, stock};

const BASELINE_STOCKING: Duration = Duration::from_secs(2);

pub async fn run(rig: &Rig) -> Result<()> {
    let baseline = query_replay(rig).await?;
    report("Baseline `QueryReplay`", format!("{baseline:.0} events/s"));
    for payments in rig.sizes(40_000, 1_000_000) {
        let url = stock::payments(rig, payments).await?.url;
        let events = number(&url, "SELECT max(position) FROM events").await?;
        let bytes = number(&url, "pg_database_size(current_database())").await?;
        report(
            format!("Stored, at {payments} payments"),
            format!("{} bytes a payment", bytes / payments as i64),
        );
        execute(
            &url,
            "TRUNCATE payment_transaction, order_refund, payment_reconciliation_issue",
        )
        .await?;
        let ran = timed(counterfoil(&url).arg("rebuild"), None).await?;
        ensure!(
            number(&url, "SELECT count(*) FROM payment_transaction").await? == payments as i64,
            "rows are missing"
        );
        let rate = events as f64 / ran.seconds;
        report(
            format!("Rebuild of {events} events"),
            format!(
                "{rate:.0} events/s, {:.0}x; {} MB",
                rate / baseline,
                ran.peak_megabytes
            ),
        );
    }
    Ok(())
}

async fn query_replay(rig: &Rig) -> Result<f64> {
    let (server, url) = baseline::start(rig, 32).await?;
    commands::payments(&server, &[], 64, BASELINE_STOCKING).await?;
    drop(server);
    execute(&url, "TRUNCATE payment_view").await?;
    let pool = postgres_es::default_postgress_pool(&url).await;
    let replay = QueryReplay::<_, _, Payment>::new(
        PostgresEventRepository::new(pool.clone()),
        baseline::view(&pool),
    );
    let began = Instant::now();
    replay.replay_all().await?;
    let seconds = began.elapsed().as_secs_f64();
    let events = number(&url, "SELECT count(*) FROM events").await?;
    ensure!(
        number(&url, "SELECT sum(version) FROM payment_view").await? == events,
        "the baseline skipped events"
    );
    Ok(events as f64 / seconds)
}
