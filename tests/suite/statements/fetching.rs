//! Huifu's statements, fetched from the sandbox.

use counterfoil::sandbox::{Kind, Switch};

use super::*;
use crate::channels::shop::{BRISK, Shop};
use crate::service::{assert_has, eventually};

const BEIJING_TODAY: &str = "(now() AT TIME ZONE 'Asia/Shanghai')::date";

#[tokio::test]
async fn a_fetched_statement_matches_and_a_payment_that_no_callback_told_of_is_queried() {
    let shop = Shop::unheard(crate::channels::shop::PATIENT).await;
    let first_day = shop.sql(BEIJING_TODAY).await;
    shop.sale(Kind::Huifu, "P1", "19.90").await;
    shop.create_refund("R1", "P1", "2.68").await.is(201);
    eventually("the refund is paid out", async || {
        (shop.act("refunds/R1/refresh").await.is(200)["status"] == "SUCCEEDED").then_some(())
    })
    .await;
    shop.scan(Kind::Huifu, &shop.order(Kind::Huifu, "P2", "1.67").await);

    // The test may itself cross midnight.
    let mut rows = 0;
    for day in std::collections::BTreeSet::from([first_day, shop.sql(BEIJING_TODAY).await]) {
        let fetch = async || {
            shop.act(&format!("channels/huifu/statements/{day}/fetch"))
                .await
                .is(200)["data"][0]
                .clone()
        };
        let statement = fetch().await["statement"].clone();
        assert_has(
            &statement,
            json!({"format": "huifu", "day": day, "repeated": false}),
        );
        rows += statement["rows"].as_u64().unwrap();
        assert_eq!(fetch().await["statement"]["repeated"], true);
    }
    assert_eq!(rows, 3);
    shop.reaches("payments/P2", "SUCCEEDED").await;
    let issues = shop.list("/v1/issues").await;
    assert_eq!(issues.len(), 1, "{issues:?}");
    assert_has(
        &issues[0],
        json!({"type": "STATEMENT_STATUS_MISMATCH", "business_no": "P2", "status": "resolved"}),
    );
    shop.act(&format!("channels/leshouying/statements/{DAY}/fetch"))
        .await
        .refused(422, "invalid_input");
}

#[tokio::test]
async fn past_days_are_fetched_once_they_are_ready_on_channels_that_turn_it_on() {
    let shop = Shop::unheard(BRISK).await;
    shop.connect(&shop.admin, "quiet", Kind::Huifu).await;
    shop.tamper("UPDATE events SET recorded_at = now() - interval '30 days'")
        .await;
    let huifu = shop.channel(Kind::Huifu);
    let on = json!({"fetch_statements": true});
    for (name, settings) in [
        ("outside", json!({"kind": "external"})),
        ("huifu", with(huifu.settings(), json!({"timezone": "UTC"}))),
    ] {
        let refused = shop
            .put(&format!("/v1/channels/{name}"), with(settings, on.clone()))
            .await;
        assert_eq!(
            refused.refused(422, "invalid_input")["field"],
            "fetch_statements"
        );
    }
    huifu
        .set(Switch::StatementNotReady.always().times(1))
        .unwrap();
    assert_has(
        &shop
            .put("/v1/channels/huifu", with(huifu.settings(), on.clone()))
            .await
            .is(200),
        on,
    );
    let count = async |rows: &str| {
        shop.sql(&format!("SELECT count(*) FROM {rows}"))
            .await
            .parse::<u64>()
            .unwrap()
    };
    let finished = "statement_import WHERE imported_at IS NOT NULL";
    eventually("all but one day are in", async || {
        (count(finished).await >= 6).then_some(())
    })
    .await;
    assert!(shop.node.log().contains("it is not ready yet"));

    shop.execute("UPDATE statement_fetch SET due_at = now()")
        .await;
    eventually("that day is in", async || {
        (count(finished).await >= 7).then_some(())
    })
    .await;
    assert_eq!(count("statement_import WHERE channel <> 'huifu'").await, 0);
    let days = shop.list("/v1/statements?channel=huifu&limit=7").await;
    assert!(
        days[1..].iter().all(|day| day["status"] == "imported"),
        "{days:?}"
    );
}
