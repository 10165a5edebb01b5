//! Webhooks to one endpoint on the loopback interface: how soon when idle, and how many a second.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::body::Bytes;
use axum::http::StatusCode;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::commands::{baseline_rate, pay, payments};
use crate::load::Client;
use crate::rig::{Rig, Server, number, report};
use crate::stock;

const RUN: Duration = Duration::from_secs(6);
const PATIENCE: Duration = Duration::from_secs(120);
const IDLE_SAMPLES: usize = 200;
const PAUSE: Duration = Duration::from_millis(30);
/// Before every fiftieth sample, so that the courier has left and the caches are cold.
const LONG_PAUSE: Duration = Duration::from_millis(1500);
const PAID: &str = "SELECT count(*) FROM payment_transaction WHERE status = 'SUCCEEDED'";
const UNDELIVERED: &str = "SELECT count(*) FROM webhook_delivery WHERE status <> 'delivered'";

pub async fn run(rig: &Rig) -> Result<()> {
    let baseline = baseline_rate(rig, 64).await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let settings = format!(r#"{{"url":"http://{}/"}}"#, listener.local_addr()?);
    let (count, mut taken) = watch::channel(0);
    let gone = Arc::new(AtomicBool::new(false));
    let is_gone = gone.clone();
    let receiver = axum::Router::new().fallback(move |_: Bytes| async move {
        if is_gone.load(Ordering::Relaxed) {
            return StatusCode::GONE;
        }
        count.send_modify(|count| *count += 1);
        StatusCode::NO_CONTENT
    });
    let _serving =
        AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, receiver).into_future()));

    let stock::Stocked { url, keys } = stock::tenants(rig, 1).await?;
    let server = Server::counterfoil(&url, &["--outbound-allow=127.0.0.1/32"]).await?;
    let (mut client, key) = (Client::connect(server.address).await?, &keys[0]);
    client.call(key, "PUT /v1/webhooks/shop", &settings).await?;

    let mut waits = Vec::new();
    for n in 0..IDLE_SAMPLES {
        sleep(if n % 50 == 0 { LONG_PAUSE } else { PAUSE }).await;
        let began = Instant::now();
        pay(&mut client, key, &format!("idle-{n}")).await?;
        timeout(PATIENCE, taken.wait_for(|count| *count > n as i64)).await??;
        waits.push(began.elapsed());
    }
    waits.sort_unstable();
    let [median, p99] = [50, 99].map(|share| waits[IDLE_SAMPLES * share / 100]);
    report(
        "Idle: from creating a payment to its webhook's arrival",
        format!("median {median:.1?}, 99% {p99:.1?}"),
    );

    let live = payments(&server, &keys, 64, RUN).await?;
    let ended = Instant::now();
    drained(&url).await?;
    report(
        "64 clients, with a webhook for each payment",
        format!(
            "{:.0} commands/s, {:.1}x; all delivered {:.1?} after the last",
            live.per_second,
            live.per_second / baseline,
            ended.elapsed()
        ),
    );

    // A disabled endpoint keeps its messages, which makes a backlog.
    gone.store(true, Ordering::Relaxed);
    payments(&server, &keys, 64, RUN).await?;
    gone.store(false, Ordering::Relaxed);
    let (backlog, paid) = (number(&url, UNDELIVERED).await?, number(&url, PAID).await?);
    let began = Instant::now();
    client
        .call(key, "POST /v1/webhooks/shop/enable", "")
        .await?;
    timeout(PATIENCE, taken.wait_for(|count| *count >= paid)).await??;
    drained(&url).await?;
    let rate = backlog as f64 / began.elapsed().as_secs_f64();
    ensure!(*taken.borrow() == paid, "some webhooks were sent twice");
    report(
        format!("Delivering and recording a backlog of {backlog}"),
        format!("{rate:.0} deliveries/s, {:.1}x", rate / baseline),
    );
    Ok(())
}

async fn drained(url: &str) -> Result<()> {
    let draining = async {
        while number(url, UNDELIVERED).await? > 0 {
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    };
    timeout(PATIENCE, draining)
        .await
        .context("the outbox did not drain")?
}
