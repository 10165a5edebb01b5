//! `counterfoil demo`, as a newcomer sees it.

use serde_json::json;

use crate::service::*;

#[tokio::test]
async fn the_demo_tells_its_stories_and_leaves_nothing_behind() {
    let (scratch, printed) = (
        tempfile::tempdir().unwrap(),
        tempfile::NamedTempFile::new().unwrap(),
    );
    // It must not so much as connect to a database that the environment names.
    let mut command = counterfoil("postgres://127.0.0.1:1/real");
    let mut node = Node::spawn(
        command
            .arg("demo")
            .env("TMPDIR", scratch.path())
            .stdout(printed.reopen().unwrap()),
    )
    .await;
    let key = eventually("it says how to get in", async || {
        let printed = std::fs::read_to_string(printed.path()).unwrap();
        Some(
            printed
                .split_once("API key")?
                .1
                .split_once("Sandbox")?
                .0
                .trim()
                .to_owned(),
        )
    });
    let client = Client::new(&node.url, &key.await);
    for (path, field, value) in [
        ("payments/lost-callback", "status", "SUCCEEDED"),
        ("payments/wrong-amount", "status", "MISMATCHED"),
        ("payments/paid-after-close", "status", "STRANDED"),
        ("refunds/false-failure", "status", "SUCCEEDED"),
    ] {
        eventually(path, async || {
            (client.get(&format!("/v1/{path}")).await.body[field] == value).then_some(())
        })
        .await;
    }
    let returned = async || {
        client
            .list("/v1/refunds?payment_no=paid-after-close&status=SUCCEEDED")
            .await
            .pop()
    };
    assert_has(
        &eventually("the stranded money is returned", returned).await,
        json!({"automatic": true}),
    );
    let timeline = json!(client.list("/v1/refunds/false-failure/timeline").await).to_string();
    assert!(
        timeline.contains("was refused, and stays in flight"),
        "{timeline}"
    );
    assert!(
        client
            .open_issues()
            .await
            .contains(&"PAYMENT_AMOUNT_MISMATCH".to_owned())
    );

    assert!(node.stop().await.success());
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}
