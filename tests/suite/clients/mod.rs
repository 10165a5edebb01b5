//! Other people's programs against the API: the manual's example, a generated client and Schemathesis.

mod generated_requests;

use serde_json::json;
use tokio::process::Command;

use crate::python;
use crate::service::*;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/external.py");

#[tokio::test]
async fn the_example_concludes_everything_through_lost_messages() {
    let service = Service::start_with(HURRIED).await;
    let mut example = Command::new("python3");
    // With no site packages, it has only the standard library.
    example.args(["-B", "-S", EXAMPLE, &service.url, CHANNEL]);
    example.envs([("COUNTERFOIL_API_KEY", &*service.key), ("no_proxy", "*")]);
    let printed = run(example.kill_on_drop(true)).await.exits(0).stdout;
    for line in [
        "lost: the reply to a create",
        "lost: a refund request",
        "lost: the reply to a refund",
        "lost: the reply to a close",
        "The provider paid out ['20.00']",
    ] {
        assert!(printed.contains(line), "{line} in {printed}");
    }
    let payments = service.list("/v1/payments").await;
    assert_eq!(payments[0]["status"], "CLOSED");
    assert_has(
        &payments[1],
        json!({"status": "SUCCEEDED", "refunded_amount": "20.00", "refunding_amount": "0.00"}),
    );
    service.cli(&["verify"]).await.exits(0);
}

#[tokio::test]
async fn a_client_generated_from_the_document_pays_and_refunds() {
    let service = Service::start().await;
    let printed = python::run("generated_client.py", &[&service.url, &service.key, "shop"]).await;
    let expected = "CREATED SUCCEEDED refund_exceeds_budget CREATED SUCCEEDED 68.50 key:admin 1";
    assert_eq!(Vec::from_iter(printed.lines()).join(" "), expected);
    assert_eq!(service.payment("P1").await["refunded_amount"], "20.00");
}

/// After a deliberate change, run this with `INSTA_UPDATE=always` and read the difference.
#[tokio::test]
async fn the_document_changes_only_on_purpose() {
    let service = Service::start().await;
    let mut document = service.get("/openapi.json").await.is(200);
    assert_eq!(
        document["info"]["version"].take(),
        env!("CARGO_PKG_VERSION")
    );
    document.sort_all_objects();
    insta::assert_snapshot!("openapi", format!("{document:#}"));
}
