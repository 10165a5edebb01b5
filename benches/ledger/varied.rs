//! Other commands than the headline's, and the command line's reads, at two sizes.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use crate::commands::pay;
use crate::load::{Client, drive};
use crate::rig::{Rig, Server, counterfoil, report, timed};
use crate::stock::{self, CHANNEL, TENANT, numbered};

const RUN: Duration = Duration::from_secs(2);
const COMMAND_LINE_RUNS: usize = 11;

#[derive(Clone, Copy)]
enum Load {
    LongMetadata,
    Attempts,
    Refunds,
    Repeats,
    OldPayments,
}

const LOADS: [(&str, Load); 5] = [
    ("Payments with 10 kB of metadata", Load::LongMetadata),
    ("Orders of three attempts", Load::Attempts),
    ("Payments with a refund", Load::Refunds),
    ("Repeated callbacks of old payments", Load::Repeats),
    ("Refunds of old payments", Load::OldPayments),
];

pub async fn run(rig: &Rig) -> Result<()> {
    for payments in rig.sizes(10_000, 1_000_000) {
        let database = stock::payments(rig, payments).await?;
        for command in ["timeline", "replay"] {
            let median = command_line(&database.url, command, payments).await?;
            report(
                format!("`counterfoil {command}`, {payments} payments"),
                format!("{median:.0} ms"),
            );
        }
        let server = Server::counterfoil(&database.url, &[]).await?;
        for (name, load) in LOADS {
            let step =
                async |client: &mut Client| step(load, client, &database.keys[0], payments).await;
            let ran = drive(server.address, 64, RUN, step).await?;
            report(
                format!("{name}, {payments} payments"),
                format!(
                    "{:.0} commands/s; 99% {:.1} ms; {} MB",
                    ran.per_second,
                    ran.p99_ms,
                    server.peak_megabytes()?
                ),
            );
        }
    }
    Ok(())
}

async fn step(load: Load, client: &mut Client, key: &str, payments: u64) -> Result<()> {
    let no = hex::encode(rand::random::<[u8; 10]>());
    // These were paid in full, and have no refund yet.
    let old = rand::random_range(0..payments / 10) * 10 + rand::random_range(4..7);
    let requests = match load {
        Load::LongMetadata => {
            let noise = |n| {
                (
                    format!("key{n}"),
                    hex::encode(rand::random::<[u8; 250]>()).into(),
                )
            };
            let metadata: Map<String, Value> = (0..20).map(noise).collect();
            vec![create(&no, "metadata", metadata.into()), paid(&no, &no)]
        }
        Load::Attempts => {
            let [failed, left, won] = ["a", "b", "c"].map(|attempt| format!("{no}{attempt}"));
            vec![
                create(&failed, "order_no", no.as_str().into()),
                (
                    format!("payments/{failed}/create-result"),
                    json!({"outcome": "failed"}),
                ),
                create(&left, "order_no", no.as_str().into()),
                create(&won, "order_no", no.as_str().into()),
                paid(&won, &no),
            ]
        }
        Load::Refunds => {
            pay(client, key, &no).await?;
            refunded(&no, &no)
        }
        Load::Repeats => vec![paid(&numbered("payment", old), &numbered("serial", old))],
        Load::OldPayments => refunded(&numbered("payment", old), &no),
    };
    for (path, body) in requests {
        let request = format!("POST /v1/{path}");
        client.call(key, &request, &body.to_string()).await?;
    }
    Ok(())
}

fn create(no: &str, field: &str, value: Value) -> (String, Value) {
    let asked = json!({"payment_no": no, "channel": CHANNEL, "amount": "88.50", "currency": "CNY", "description": "Tea", field: value});
    ("payments".to_owned(), asked)
}

fn paid(no: &str, serial: &str) -> (String, Value) {
    let heard = json!({"outcome": "succeeded", "amount": "88.50", "currency": "CNY", "channel_serial": serial});
    (format!("payments/{no}/callback"), heard)
}

fn refunded(payment_no: &str, no: &str) -> Vec<(String, Value)> {
    let asked = json!({"refund_no": no, "payment_no": payment_no, "amount": "0.10"});
    let heard = json!({"outcome": "succeeded"});
    vec![
        ("refunds".to_owned(), asked),
        (format!("refunds/{no}/callback"), heard),
    ]
}

/// The median, in milliseconds, from starting the process to its end.
async fn command_line(url: &str, command: &str, payments: u64) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..COMMAND_LINE_RUNS {
        let number = numbered("refund", rand::random_range(0..payments / 100) * 100);
        let mut asking = counterfoil(url);
        let ran = timed(asking.args([command, "--tenant", TENANT, &number]), None).await?;
        ensure!(ran.stdout.contains(&number), "{command} told of another");
        times.push(ran.seconds * 1000.0);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[COMMAND_LINE_RUNS / 2])
}
