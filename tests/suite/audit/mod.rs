//! What an auditor can prove.

mod as_of;
mod export;
mod formats;
mod live;
mod restore;
mod tampering;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::service::*;

/// Orders, refunds in each standing, a stranded payment, an issue, and text that JSON escapes.
async fn history(service: &Client) {
    service.pay("P1", "10.00").await;
    for (no, amount) in [("R1", "4.00"), ("R2", "1.00")] {
        service.create_refund(no, "P1", amount).await.is(201);
    }
    let refunded = json!({"outcome": "succeeded"});
    let reply = service.post("/v1/refunds/R1/callback", refunded).await;
    assert_eq!(reply.is(200)["status"], "SUCCEEDED");
    let metadata = json!({"metadata": {"z": "\"\\ é 😀", "a": "\u{2028}"}, "currency": "KWD"});
    let odd = with(payment("P2", "1.5"), metadata);
    service.post("/v1/payments", odd).await.is(201);
    for no in ["A", "B"] {
        let attempt = with(payment(no, "7.00"), json!({"order_no": "O1"}));
        service.post("/v1/payments", attempt).await.is(201);
    }
    for (no, status) in [("A", "SUCCEEDED"), ("B", "STRANDED")] {
        assert_eq!(
            service.report_paid(no, "7.00").await.is(200)["status"],
            status
        );
    }
}

/// Files that are removed with this value.
struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn keep(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name).to_str().unwrap().to_owned()
    }
}

async fn printed(service: &Service, command: &str) -> String {
    let ran = service.cli(&[command, "--tenant", TENANT]).await;
    ran.exits(0).stdout
}

/// `verify --export`, with no database, no secret and nowhere to make either.
async fn verify_export(path: &str, flags: &[&str]) -> Ran {
    let mut command = tokio::process::Command::new(BINARY);
    command
        .env_clear()
        .env("COUNTERFOIL_DATA_DIR", "/dev/null/none");
    run(command.args(["verify", "--export", path]).args(flags)).await
}

async fn public_key(service: &Service) -> String {
    let ran = service.cli(&["secret", "public-key"]).await;
    ran.exits(0).stdout.trim().to_owned()
}

/// Asserts that a verification failed, and what it names first.
#[track_caller]
fn assert_finds(ran: Ran, check: &str, position: i64, words: &str) {
    let ran = ran.exits(1);
    let mut reports = ran
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let report = reports.find(|report| report["ok"] == false).unwrap();
    let first = &report["findings"][0];
    let named = (text(&first["check"]), first["position"].as_i64());
    assert_eq!(named, (check, Some(position)), "{report:#}");
    assert!(text(&first["problem"]).contains(words), "{report:#}");
    assert!(ran.stderr.contains(&format!("position {position}:")));
}

/// The first event that fits.
async fn position(service: &Service, condition: &str) -> i64 {
    let query = format!("SELECT min(position) FROM events WHERE {condition}");
    service.sql(&query).await.parse().unwrap()
}

/// What a thorough forger does after `statements`: closes the gaps, rehashes the one tenant's log,
/// moves its head and rebuilds its rows.
async fn forge(service: &Service, statements: &str) {
    service
        .tamper(&format!(
            "{statements};
             UPDATE events SET position = -position;
             UPDATE events SET position = place
             FROM (SELECT position AS old, row_number() OVER (ORDER BY position DESC) AS place FROM events) places
             WHERE position = old;
             DO $$
             DECLARE event events; previous bytea := decode(repeat('00', 32), 'hex');
             BEGIN
               FOR event IN SELECT * FROM events ORDER BY position LOOP
                 SELECT sha256(string_agg(int4send(length(part)) || part, '' ORDER BY n)) INTO previous
                 FROM unnest(ARRAY[
                   textsend('counterfoil.event.v1'), previous, uuid_send(event.tenant_id), int8send(event.position),
                   int8send((extract(epoch FROM event.recorded_at) * 1000000)::bigint), textsend(event.aggregate_type),
                   textsend(event.aggregate_id), int8send(event.sequence), textsend(event.event_type),
                   textsend(event.event_version), json_send(event.payload), json_send(event.metadata)
                 ]) WITH ORDINALITY AS parts (part, n);
                 UPDATE events SET hash = previous WHERE tenant_id = event.tenant_id AND position = event.position;
               END LOOP;
               UPDATE tenant_head SET position = event.position, hash = previous;
             END $$"
        ))
        .await;
    service.cli(&["rebuild"]).await;
}
