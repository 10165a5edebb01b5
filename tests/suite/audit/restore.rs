//! The commands of docs/backup.md and docs/audit.md, run as they are written.

use std::path::Path;

use serde_json::json;
use tokio::process::Command;

use super::*;
use crate::cluster::Holder;

const BACKUP: &str = include_str!("../../../docs/backup.md");
const AUDIT: &str = include_str!("../../../docs/audit.md");

/// Runs each shell block under a heading.
async fn follow(page: &str, heading: &str, desk: &Desk, variables: &[(&str, &str)]) -> String {
    let (_, section) = page.split_once(&format!("\n## {heading}\n")).unwrap();
    let blocks = section.split("\n## ").next().unwrap().split("```sh\n");
    let script: String = blocks
        .skip(1)
        .filter_map(|block| block.split("```").next())
        .collect();
    assert!(!script.is_empty());
    let binaries = Path::new(BINARY).parent().unwrap().display();
    let mut shell = Command::new("bash");
    shell
        .args(["-euo", "pipefail", "-c", &script])
        .current_dir(desk.path(""))
        .env_clear()
        .env(
            "PATH",
            format!("{binaries}:{}", std::env::var("PATH").unwrap()),
        )
        .envs(variables.iter().copied());
    run(&mut shell).await.exits(0).stdout
}

#[tokio::test]
async fn a_dump_restored_into_a_new_cluster_verifies_names_its_losses_and_goes_on() {
    let [old, new] = [(); 2].map(|()| Holder::start(Path::new("")));
    let (desk, mut node) = (Desk::new(), Node::start(&old.url, &[]).await);
    let mut admins = Vec::new();
    for name in [TENANT, "other"] {
        let tenant = run(counterfoil(&old.url).args(["tenant", "create", name]))
            .await
            .json();
        let admin = Client::new(&node.url, text(&tenant["api_key"]));
        for channel in [CHANNEL, "retired"] {
            admin
                .put(
                    &format!("/v1/channels/{channel}"),
                    json!({"kind": "external"}),
                )
                .await
                .is(200);
        }
        admin
            .post("/v1/channels/retired/pause", json!({}))
            .await
            .is(200);
        admins.push(admin);
    }
    let admin = &admins[0];
    history(admin).await;
    let kept = admin.get("/v1/checkpoint").await.is(200)["position"]
        .as_i64()
        .unwrap();
    let secret = ("COUNTERFOIL_SECRET_KEY", SECRET_KEY);
    follow(
        BACKUP,
        "Back up",
        &desk,
        &[secret, ("DATABASE_URL", &old.url)],
    )
    .await;
    admin.pay("lost", "3.00").await;
    admin.create_refund("R3", "P1", "2.00").await.is(201);
    follow(
        BACKUP,
        "Keep the log elsewhere",
        &desk,
        &[secret, ("DATABASE_URL", &old.url)],
    )
    .await;
    node.kill().await;

    follow(
        BACKUP,
        "Restore",
        &desk,
        &[secret, ("DATABASE_URL", &new.url)],
    )
    .await;
    let restored = std::fs::read_to_string(desk.path("restored.jsonl")).unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(restored.lines().next().unwrap()).unwrap(),
        json!({"tenant": TENANT, "kept": kept, "paused": [CHANNEL], "already_paused": ["retired"]})
    );
    let lost = follow(BACKUP, "Find what was lost", &desk, &[]).await;
    assert!(lost.contains("payment.created\tlost\t3.00\tCNY"), "{lost}");
    assert!(lost.contains("refund.created\tR3\t2.00\tCNY"), "{lost}");
    assert_eq!(lost.lines().count(), 2);

    let node = Node::start(&new.url, &[]).await;
    for admin in &admins {
        admin
            .at(&node)
            .create_payment("next", "1.00")
            .await
            .refused(409, "channel_paused");
    }
    let admin = admin.at(&node);
    admin.get("/v1/payments/lost").await.is(404);
    let api = [
        ("COUNTERFOIL_URL", node.url.as_str()),
        ("API_KEY", &admin.key),
    ];
    follow(BACKUP, "Resume", &desk, &api).await;
    admin.pay("next", "1.00").await;
    admin.create_refund("R4", "P1", "5.01").await.is(409);
    let verify = async |flags: &[&str]| {
        run(counterfoil(&new.url)
            .args(["verify", "--tenant", TENANT])
            .args(flags))
        .await
    };
    assert_eq!(
        verify(&[]).await.json()["restores"][0]["position"],
        kept + 1
    );
    let overtaken = verify(&[
        "--checkpoint",
        desk.path("acme.checkpoints").to_str().unwrap(),
    ])
    .await;
    assert!(
        overtaken
            .exits(1)
            .stdout
            .contains(r#""check":"checkpoint""#)
    );
    let rewrite = crate::cluster::execute(&new.url, "DELETE FROM events").await;
    assert!(rewrite.unwrap_err().to_string().contains("append-only"));
}

#[tokio::test]
async fn a_copy_of_the_private_database_opens_elsewhere() {
    let desk = Desk::new();
    let data = desk.path("data");
    let variables = [("COUNTERFOIL_DATA_DIR", data.to_str().unwrap())];
    let mut create = Command::new(BINARY);
    create.env_remove("DATABASE_URL").envs(variables);
    run(create.args(["tenant", "create", TENANT]))
        .await
        .exits(0);
    let printed = follow(BACKUP, "The private database", &desk, &variables).await;
    assert!(
        printed.contains(r#""ok":true"#) && printed.contains(r#""kept":"#),
        "{printed}"
    );
}

#[tokio::test]
async fn the_audit_in_the_manual_passes() {
    let (service, desk) = (Service::start().await, Desk::new());
    history(&service).await;
    let (auditor, key) = (service.role("auditor").await, public_key(&service).await);
    let variables = [
        ("COUNTERFOIL_URL", auditor.url.as_str()),
        ("API_KEY", &auditor.key),
        ("PUBLIC_KEY", &key),
    ];
    let report = follow(AUDIT, "An audit", &desk, &variables).await;
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_has(
        &report,
        json!({"ok": true, "checkpointed": service.event_count().await}),
    );
}
