//! The README's walk-through, as it is written.

use std::path::Path;

use tokio::process::Command;

use crate::service::{BINARY, Node, run};

const README: &str = include_str!("../../README.md");

/// The first block of this language under the walk-through's heading.
fn block(language: &str) -> &'static str {
    let (_, section) = README.split_once("## A payment and a refund").unwrap();
    section
        .split_once(&format!("```{language}\n"))
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0
}

#[tokio::test]
async fn the_walk_through_pays_refunds_and_rebuilds() {
    let clone = tempfile::tempdir().unwrap();
    std::fs::create_dir(clone.path().join("target")).unwrap();
    std::os::unix::fs::symlink(
        Path::new(BINARY).parent().unwrap(),
        clone.path().join("target/release"),
    )
    .unwrap();
    let in_clone = |program| {
        let mut command = Command::new(program);
        command
            .current_dir(clone.path())
            .env_remove("DATABASE_URL")
            .env("no_proxy", "*")
            .kill_on_drop(true);
        command
    };
    assert!(README.contains("cargo run --release -- serve --data-dir data"));
    let mut node = Node::spawn(in_clone(BINARY).args(["serve", "--data-dir", "data"])).await;
    let script = block("sh").replace("http://127.0.0.1:8080", &node.url);
    let ran = run(in_clone("bash").args(["-euo", "pipefail", "-c", &script])).await;
    assert!(node.stop().await.success());

    let printed = ran.exits(0).stdout;
    assert!(printed.contains(block("text")), "{printed}");
    assert!(printed.contains(r#""rows_repaired":2"#), "{printed}");
    assert!(printed.ends_with("\"68.50\"\n"), "{printed}");
}
