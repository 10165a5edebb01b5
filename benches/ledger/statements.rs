//! Matching a day's statement, beside a bare `COPY` of its rows and one join.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use serde_json::{Value, json};
use sqlx::{Connection, Executor, PgConnection};
use tokio::io::AsyncWriteExt;

use crate::commands;
use crate::rig::{Rig, Server, counterfoil, execute, report, timed};
use crate::stock::{self, CHANNEL, TENANT};

const LIVE_CLIENTS: usize = 8;
/// Of each kind.
const PLANTED: usize = 100;

const LEDGER: &str = "
    SELECT 'payment' AS type, trace_no, channel_serial AS serial, paid_amount AS amount, currency, paid_at AS time
    FROM payment_transaction WHERE paid_at IS NOT NULL
    UNION ALL
    SELECT 'refund', trace_no, channel_serial, amount, currency, concluded_at FROM order_refund WHERE status = 'SUCCEEDED'";

pub async fn run(rig: &Rig) -> Result<()> {
    for payments in rig.sizes(100_000, 1_000_000) {
        let database = stock::payments(rig, payments).await?;
        let (url, directory) = (&database.url, tempfile::tempdir()?);
        let mut connection = PgConnection::connect(url).await?;
        let days = format!(
            "SELECT min(time AT TIME ZONE 'UTC')::date::text, max(time AT TIME ZONE 'UTC')::date::text FROM ({LEDGER}) ledger"
        );
        let (day, through): (String, String) =
            sqlx::query_as(&days).fetch_one(&mut connection).await?;
        let [clean, planted] = ["clean.csv", "planted.csv"].map(|name| directory.path().join(name));
        write_statement(&mut connection, LEDGER, &clean).await?;
        let altered = format!(
            "WITH numbered AS (SELECT *, row_number() OVER (ORDER BY trace_no) AS n FROM ({LEDGER}) ledger)
             SELECT type, trace_no, serial, amount + (n <= {PLANTED})::int AS amount, currency, time FROM numbered
             UNION ALL SELECT type, 'x' || trace_no, NULL, amount, currency, time FROM numbered WHERE n <= {PLANTED}"
        );
        write_statement(&mut connection, &altered, &planted).await?;

        execute(url, "CHECKPOINT").await?;
        let baseline = copy_and_join(&mut connection, &clean).await?;
        execute(url, "DROP TABLE bare").await?;
        execute(url, "CHECKPOINT").await?;
        let mut import = counterfoil(url);
        import.args([
            "statement",
            "import",
            "--tenant",
            TENANT,
            "--channel",
            CHANNEL,
        ]);
        let ran = timed(
            import
                .args(["--day", &day, "--through", &through])
                .arg(&clean),
            None,
        )
        .await?;
        let imported: Value = serde_json::from_str(&ran.stdout)?;
        let rows = &imported["rows"];
        ensure!(*rows == imported["matched"], "a clean file did not match");
        report(
            format!("Bare `COPY` of {rows} rows, and one join"),
            format!("{baseline:.2} s"),
        );
        report(
            format!("Import of {rows} rows"),
            format!(
                "{:.2} s, {:.1}x; {} MB",
                ran.seconds,
                ran.seconds / baseline,
                ran.peak_megabytes
            ),
        );

        let server = Server::counterfoil(url, &[]).await?;
        let request = reqwest::Client::builder()
            .no_proxy()
            .build()?
            .post(format!(
                "http://{}/v1/channels/{CHANNEL}/statements?day={day}&through={through}",
                server.address
            ))
            .bearer_auth(&database.keys[0])
            .body(tokio::fs::File::open(&planted).await?);
        let began = Instant::now();
        let correcting = async {
            let reply: Value = request.send().await?.error_for_status()?.json().await?;
            anyhow::Ok((reply, began.elapsed().as_secs_f64()))
        };
        let duration = Duration::from_secs_f64(ran.seconds);
        let ((mut reply, seconds), live) = tokio::try_join!(
            correcting,
            commands::payments(&server, &database.keys, LIVE_CLIENTS, duration)
        )?;
        // The first live payments may be in the ledger already, and are rightly missed.
        reply["findings"]["LEDGER_ONLY"] = Value::Null;
        let expected = json!({"LEDGER_ONLY": null, "STATEMENT_ONLY": PLANTED, "STATEMENT_AMOUNT_MISMATCH": PLANTED});
        ensure!(
            reply["findings"] == expected,
            "it found {}",
            reply["findings"]
        );
        report(
            format!(
                "Replacing it over HTTP with {} differences, beside {LIVE_CLIENTS} clients",
                2 * PLANTED
            ),
            format!(
                "{seconds:.2} s; {} MB; {:.0} commands/s, median {:.1} ms, 99% {:.1} ms",
                server.peak_megabytes()?,
                live.per_second,
                live.median_ms,
                live.p99_ms
            ),
        );
    }
    Ok(())
}

async fn write_statement(connection: &mut PgConnection, rows: &str, path: &Path) -> Result<()> {
    let copy = format!(
        r#"COPY (SELECT type, trace_no, serial, amount, currency, to_char(time AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS') AS time
           FROM ({rows}) listed ORDER BY listed.time) TO STDOUT (FORMAT csv, HEADER)"#
    );
    let mut file = tokio::io::BufWriter::new(tokio::fs::File::create(path).await?);
    let mut lines = connection.copy_out_raw(&copy).await?;
    while let Some(line) = lines.try_next().await? {
        file.write_all(&line).await?;
    }
    Ok(file.flush().await?)
}

/// Seconds to load the file into a table with no index, and count what differs.
async fn copy_and_join(connection: &mut PgConnection, path: &Path) -> Result<f64> {
    let table = "CREATE TABLE bare (type text, trace_no text, serial text, amount numeric, currency text, time timestamp);
                 SET work_mem = '64MB'; SET jit = off";
    connection.execute(table).await?;
    let began = Instant::now();
    let mut copy = connection
        .copy_in_raw("COPY bare FROM STDIN (FORMAT csv, HEADER)")
        .await?;
    copy.read_from(tokio::fs::File::open(path).await?).await?;
    copy.finish().await?;
    let join = format!(
        "SELECT count(*) FROM bare FULL JOIN ({LEDGER}) ledger USING (trace_no) WHERE bare.amount IS DISTINCT FROM ledger.amount"
    );
    let differing: i64 = sqlx::query_scalar(&join).fetch_one(connection).await?;
    ensure!(differing == 0, "the baseline found differences");
    Ok(began.elapsed().as_secs_f64())
}
