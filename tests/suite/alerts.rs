//! The rules in docs/alerts.yml, against what a node really reports.

use serde_json::json;

use crate::channels::shop::{KINDS, PATIENT, Shop};
use crate::service::{eventually, text};
use crate::webhooks::receiver::{Answer, Receiver};
use crate::webhooks::subscribe;

const RULES: &str = include_str!("../../docs/alerts.yml");
const MANUAL: &str = include_str!("../../docs/operations.md");

/// Each series that a rule names, with the start of its label matcher: all of an exact one, or the name of a pattern's label.
fn selectors() -> impl Iterator<Item = (&'static str, &'static str)> {
    RULES.match_indices("counterfoil_").map(|(start, _)| {
        let rule = &RULES[start..];
        let end = rule.find(|letter: char| letter != '_' && !letter.is_alphanumeric());
        let (name, rest) = rule.split_at(end.unwrap());
        let matcher = rest.strip_prefix('{').unwrap_or_default();
        (name, matcher.split(['}', '~']).next().unwrap())
    })
}

#[tokio::test]
async fn every_series_that_an_alert_names_is_one_that_a_node_reports() {
    let (mut shop, kind) = (Shop::unheard(PATIENT).await, KINDS[0]);
    shop.create_payment("short", "2.00").await.is(201);
    shop.report_paid("short", "1.00").await.is(200);
    // Issues are counted at the start, and then seldom.
    shop.restart().await;
    let receiver = Receiver::start(Answer::Status(500)).await;
    subscribe(&shop, "broken", &receiver.url).await;
    shop.sale(kind, "P1", "1.00").await;
    let (_node, public) = shop.join(&["--public-url=http://127.0.0.1"]).await;
    let channel = public.get(&format!("/v1/channels/{kind}")).await.is(200);
    let callback = text(&channel["callback_url"]).trim_start_matches("http://127.0.0.1");
    shop.post(callback, json!({})).await.is(400);
    let failed = r#"counterfoil_webhook_attempts_total{outcome="failed"}"#;
    eventually("a webhook fails", async || {
        (shop.metric(failed).await > 0.0).then_some(())
    })
    .await;
    shop.execute("UPDATE tenant_head SET format = format + 1")
        .await;
    shop.create_payment("refused", "1.00").await.is(503);

    assert!(selectors().count() > 10);
    for (name, matcher) in selectors() {
        eventually(
            &format!("{name} has a series with {matcher:?}"),
            async || {
                let metrics = shop.get("/metrics").await.is(200);
                let mut series = text(&metrics)
                    .lines()
                    .filter_map(|line| line.strip_prefix(name));
                series
                    .any(|rest| rest.starts_with(['{', ' ']) && rest.contains(matcher))
                    .then_some(())
            },
        )
        .await;
    }
    assert_eq!(
        shop.metric(r#"counterfoil_open_issues{severity="money"}"#)
            .await,
        1.0
    );
}

#[test]
fn the_manual_says_what_to_do_about_every_alert() {
    let alerts = RULES.split("alert: Counterfoil").skip(1);
    let names: Vec<_> = alerts.filter_map(|rule| rule.lines().next()).collect();
    assert!(!names.is_empty());
    for name in names {
        assert!(MANUAL.contains(&format!("`{name}`")), "{name}");
    }
}
