//! Webhooks, from the real binary to receivers on the loopback interface.

mod endpoints;
mod messages;
pub mod receiver;
mod retries;

use serde_json::{Value, json};

use crate::service::{Client, Service, eventually, text};

const ALLOW: &[&str] = &["--outbound-allow=127.0.0.1/32"];

/// Returns its secret.
pub async fn subscribe(admin: &Client, name: &str, url: &str) -> String {
    let path = format!("/v1/webhooks/{name}");
    let saved = admin.put(&path, json!({"url": url}));
    text(&saved.await.is(200)["secret"]).to_owned()
}

/// An endpoint's newest delivery, once this many of its attempts are on record.
async fn attempted(admin: &Client, name: &str, attempts: u64) -> Value {
    eventually("the attempt is recorded", async || {
        let listed = admin.list(&format!("/v1/webhooks/{name}/deliveries")).await;
        listed
            .into_iter()
            .next()
            .filter(|newest| newest["attempts"].as_u64() >= Some(attempts))
    })
    .await
}

async fn drained(service: &Service) {
    eventually("nothing is pending", async || {
        let pending = service.sql("SELECT count(*) FROM webhook_delivery WHERE status = 'pending'");
        (pending.await == "0").then_some(())
    })
    .await
}

/// Skips the wait of every retry.
async fn hurry(service: &Service) {
    let statements = "UPDATE tenant_head SET stamp = stamp;
        UPDATE webhook_delivery SET due_at = now() WHERE status = 'pending' AND claimed_at IS NULL;
        UPDATE webhook_due SET due_at = now()";
    service.execute(statements).await
}

async fn issues_become(admin: &Client, expected: &[&str]) {
    eventually("the open issues are as expected", async || {
        (admin.open_issues().await == expected).then_some(())
    })
    .await
}
