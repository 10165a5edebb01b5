//! What an auditor can prove.

mod export;

use std::path::PathBuf;

use serde_json::json;

use crate::service::*;

/// Orders, refunds in each standing, a stranded payment, an issue, and text that JSON escapes.
async fn history(service: &Service) {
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
