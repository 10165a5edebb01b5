//! The reconciler and the adapters, against a sandbox that shares the machine and signs its own replies.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::RSA_PKCS1_SHA256;
use futures::future::try_join_all;
use serde_json::Value;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{interval, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::load::{Client, drive};
use crate::rig::{Rig, Server, counterfoil, number, report};
use crate::stock;

const KINDS: [&str; 2] = ["huifu", "leshouying"];
const CLIENTS: u64 = 50;
const RUN: Duration = Duration::from_secs(4);
const POLL: Duration = Duration::from_millis(100);
const LONGEST_DRAIN: Duration = Duration::from_secs(600);
const PAYERS_PAY: &str = r#"{"switch":"auto_pay"}"#;
const QUERIES_TAKE_50_MS: &str = r#"{"switch":"latency","operation":"query","delay_ms":50}"#;
/// The most that a scan can do in a second, if it waits 50 ms for each answer and nothing else takes time.
const ONE_AT_A_TIME: f64 = 20.0;

/// An empty ledger with one channel, named after its kind, on a sandbox of its own.
struct Shop {
    kind: &'static str,
    url: String,
    key: String,
    _sandbox: Server,
}

impl Shop {
    async fn open(
        rig: &Rig,
        kind: &'static str,
        switches: &[&str],
        flags: &[&str],
    ) -> Result<(Self, Server)> {
        let mut database = stock::tenants(rig, 1).await?;
        let mut command = counterfoil(&database.url);
        let sandbox = Server::spawn(
            command
                .args(["sandbox", "--listen=127.0.0.1:0"])
                .stdout(Stdio::null()),
        )
        .await?;
        let mut control = Client::connect(sandbox.address).await?;
        let described: Value =
            serde_json::from_slice(control.call("", "GET /control/settings", "").await?)?;
        for rule in switches {
            control
                .call("", &format!("POST /control/{kind}/switches"), rule)
                .await?;
        }
        let shop = Self {
            kind,
            key: database.keys.remove(0),
            url: database.url,
            _sandbox: sandbox,
        };
        let server = shop.serve(flags).await?;
        let mut client = Client::connect(server.address).await?;
        let put = format!("PUT /v1/channels/{kind}");
        client
            .call(&shop.key, &put, &described[kind]["settings"].to_string())
            .await?;
        client
            .call(&shop.key, &format!("{put}/merchants/6666000000000001"), "")
            .await?;
        Ok((shop, server))
    }

    async fn serve(&self, flags: &[&str]) -> Result<Server> {
        Server::counterfoil(
            &self.url,
            &[flags, &["--outbound-allow=127.0.0.0/8"]].concat(),
        )
        .await
    }

    async fn order(&self, client: &mut Client) -> Result<()> {
        let asked = format!(
            r#"{{"payment_no":"{:x}","channel":"{}","method":"wechat_qr","amount":"88.50","currency":"CNY","description":"Two pots of tea"}}"#,
            rand::random::<u64>(),
            self.kind
        );
        let reply = client.call(&self.key, "POST /v1/payments", &asked).await?;
        let reply = str::from_utf8(reply)?;
        ensure!(
            reply.contains("PREPAY_CREATED") || reply.contains("SUCCEEDED"),
            "the channel did not take a payment"
        );
        Ok(())
    }

    async fn until_all_are_paid(&self) -> Result<()> {
        let any_unpaid =
            "EXISTS (SELECT FROM payment_transaction WHERE status <> 'SUCCEEDED')::int";
        let began = Instant::now();
        while number(&self.url, any_unpaid).await? == 1 {
            ensure!(
                began.elapsed() < LONGEST_DRAIN,
                "some payments never concluded"
            );
            sleep(POLL).await;
        }
        Ok(())
    }
}

/// Payments that were paid unheard, all due at once. Each takes a query and a recorded success.
pub async fn backlog(rig: &Rig) -> Result<()> {
    let size = if rig.small { 10_000 } else { 50_000 };
    for kind in KINDS {
        let (shop, idle) = Shop::open(
            rig,
            kind,
            &[PAYERS_PAY, QUERIES_TAKE_50_MS],
            &["--reconciler=false"],
        )
        .await?;
        try_join_all((0..CLIENTS).map(async |_| {
            let mut client = Client::connect(idle.address).await?;
            for _ in 0..size / CLIENTS {
                shop.order(&mut client).await?;
            }
            anyhow::Ok(())
        }))
        .await?;
        Client::connect(idle.address)
            .await?
            .call(&shop.key, "POST /v1/reconciliation/run", "")
            .await?;
        drop(idle);

        let began = Instant::now();
        let server = shop.serve(&["--channel-rate=0"]).await?;
        shop.until_all_are_paid().await?;
        let rate = size as f64 / began.elapsed().as_secs_f64();
        report(
            format!("A backlog of {size} on {kind}, answering in 50 ms"),
            format!(
                "{rate:.0} a second, {:.0}x the best of a one-at-a-time scan; {} MB",
                rate / ONE_AT_A_TIME,
                server.peak_megabytes()?
            ),
        );
    }
    Ok(())
}

/// Under the default limits. It times the recorded success, which is later than the query's start.
pub async fn punctuality(rig: &Rig) -> Result<()> {
    let flags = ["--pending-after=2s", "--channel-timeout=1s"];
    let (shop, server) =
        Shop::open(rig, "huifu", &[PAYERS_PAY, QUERIES_TAKE_50_MS], &flags).await?;
    let (mut client, mut pace) = (
        Client::connect(server.address).await?,
        interval(Duration::from_millis(33)),
    );
    let count = if rig.small { 200 } else { 1000 };
    for _ in 0..count {
        pace.tick().await;
        shop.order(&mut client).await?;
    }
    shop.until_all_are_paid().await?;
    let late_ms = async |share: f64| {
        let late = "1000 * extract(epoch FROM paid_at - created_at - interval '2s')";
        let sql = format!(
            "SELECT percentile_disc({share}) WITHIN GROUP (ORDER BY {late}) FROM payment_transaction"
        );
        number(&shop.url, &sql).await
    };
    report(
        format!("From falling due to concluded, {count} queries at 30 a second, answered in 50 ms"),
        format!(
            "median {} ms, 99% {} ms",
            late_ms(0.5).await?,
            late_ms(0.99).await?
        ),
    );
    Ok(())
}

/// Each payment is paid at once, and only its callback can say so within the run.
async fn called_back(rig: &Rig, kind: &'static str) -> Result<()> {
    // A callback's address must be known before the service starts, so a relay stands there.
    let relay = TcpListener::bind("127.0.0.1:0").await?;
    let public = format!("--public-url=http://{}", relay.local_addr()?);
    let flags = [public.as_str(), "--channel-rate=0"];
    let (shop, server) = Shop::open(rig, kind, &[PAYERS_PAY], &flags).await?;
    let address = server.address;
    let _relaying = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((mut caller, _)) = relay.accept().await {
            tokio::spawn(async move {
                copy_bidirectional(&mut caller, &mut TcpStream::connect(address).await?).await
            });
        }
    }));
    let began = Instant::now();
    drive(address, 64, RUN, async |client| shop.order(client).await).await?;
    shop.until_all_are_paid().await?;
    let paid = number(&shop.url, "SELECT count(*) FROM payment_transaction").await?;
    report(
        format!("Payments created and concluded by callback through {kind}"),
        format!(
            "{:.0} a second",
            paid as f64 / began.elapsed().as_secs_f64()
        ),
    );
    Ok(())
}

pub async fn adapters(rig: &Rig) -> Result<()> {
    for kind in KINDS {
        let (shop, server) = Shop::open(rig, kind, &[], &[]).await?;
        let created = drive(server.address, 64, RUN, async |client| {
            shop.order(client).await
        })
        .await?;
        report(
            format!("Payments created through {kind}, 64 clients"),
            format!(
                "{:.0} a second; median {:.1} ms, 99% {:.1} ms",
                created.per_second, created.median_ms, created.p99_ms
            ),
        );
    }
    for kind in KINDS {
        called_back(rig, kind).await?;
    }
    let key = KeyPair::generate(KeySize::Rsa2048)
        .ok()
        .context("cannot make a key")?;
    let (cores, began) = (std::thread::available_parallelism()?.get(), Instant::now());
    let sign = || {
        let mut signature = vec![0; key.public_modulus_len()];
        let signing = std::iter::repeat_with(|| {
            key.sign(
                &RSA_PKCS1_SHA256,
                &SystemRandom::new(),
                &[0; 300],
                &mut signature,
            )
        });
        signing
            .take_while(|signed| signed.is_ok() && began.elapsed() < RUN / 2)
            .count()
    };
    let signed: usize = std::thread::scope(|scope| {
        let signers: Vec<_> = (0..cores).map(|_| scope.spawn(sign)).collect();
        signers
            .into_iter()
            .map(|signer| signer.join().expect("signing does not panic"))
            .sum()
    });
    report(
        format!(
            "Bare RSA-2048 signatures on {cores} cores; a Huifu call takes ours and the sandbox's"
        ),
        format!(
            "{:.0} a second",
            signed as f64 / began.elapsed().as_secs_f64()
        ),
    );
    Ok(())
}
