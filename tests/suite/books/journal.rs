//! hledger reads the journal, and comes to the same totals.

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde_json::json;
use tokio::process::Command;

use super::shop::*;
use super::*;

async fn hledger(journal: &str, arguments: &[&str]) -> String {
    let (file, mut command) = (saved(journal), Command::new("hledger"));
    command.env("LC_ALL", "C.UTF-8").arg("-f").arg(file.path());
    run(command.args(arguments)).await.exits(0).stdout
}

async fn records(journal: &str, arguments: &[&str]) -> Vec<BTreeMap<String, String>> {
    let csv = hledger(journal, &[arguments, &["-O", "csv"]].concat()).await;
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

/// Each balance that is not zero, by its account's last parts and its currency.
async fn totals(journal: &str, query: &[&str]) -> BTreeMap<String, Decimal> {
    let arguments = [&["balance", "--no-total", "--layout=bare"], query].concat();
    let rows = records(journal, &arguments).await.into_iter().map(|row| {
        let account = row["account"].split_once(':').map_or("", |(_, rest)| rest);
        (
            format!("{account} {}", row["commodity"]),
            row["balance"].parse().unwrap(),
        )
    });
    rows.collect()
}

pub async fn assert_hledger_agrees(journal: &str, balances: &Value) {
    let mut expected = BTreeMap::new();
    for row in balances["data"].as_array().unwrap() {
        let merchant = row["merchant_id"].as_str().map(|id| format!(":{id}"));
        let place = format!("{}{}", text(&row["channel"]), merchant.unwrap_or_default());
        for account in BALANCES.split(' ').skip(3) {
            let balance: Decimal = text(&row[account]).parse().unwrap();
            expected.insert(
                format!("{account}:{place} {}", text(&row["currency"])),
                balance,
            );
        }
    }
    expected.retain(|_, balance| !balance.is_zero());
    assert!(!expected.is_empty());
    assert_eq!(totals(journal, &[]).await, expected);
}

#[tokio::test]
async fn hledger_gives_the_same_balances_and_the_same_net_for_each_day() {
    let service = Service::start().await;
    trade(&service).await;
    let journal = report(&service, "journal").await;
    let (journal, balances) = (text(&journal), report(&service, "balances").await);
    assert_hledger_agrees(journal, &balances).await;
    assert!(journal.ends_with(&format!(
        "; Complete to position {}.\n",
        balances["position"]
    )));
    for day in ["2026-03-01", "2026-03-02"] {
        let daily = report(&service, &format!("daily?from={day}&to={day}")).await;
        let net = daily["totals"].as_array().unwrap().iter().map(|total| {
            (
                format!(" {}", text(&total["currency"])),
                text(&total["net"]).parse().unwrap(),
            )
        });
        let query = [
            "at_channel",
            "held_for_confirmation",
            "--depth=1",
            "-p",
            day,
        ];
        assert_eq!(totals(journal, &query).await, net.collect());
    }

    let export = export(&service).await;
    assert_eq!(
        offline(&export, &["journal"]).await.exits(0).stdout,
        journal
    );
    let online = service
        .cli(&["report", "journal", "--tenant", TENANT])
        .await;
    assert_eq!(online.exits(0).stdout, journal);
    let part = report(&service, "journal?as_of=20&channel=east").await;
    let balances = report(&service, "balances?as_of=20&channel=east").await;
    assert_hledger_agrees(text(&part), &balances).await;
}

#[tokio::test]
async fn users_text_stays_text() {
    let service = Service::start().await;
    let shop = Shop(service.admin.clone());
    let description = "茶 | * (7) ; date:1999-01-01, payment:X\u{2028}    assets:cash  5 CNY";
    shop.sell(
        "P-1",
        "1.500 KWD",
        json!({"description": description}),
        at(FIRST),
    )
    .await;
    let journal = report(&service, "journal").await;
    let postings = records(text(&journal), &["print"]).await;
    let fields = [
        "date",
        "status",
        "description",
        "comment",
        "account",
        "amount",
    ];
    let postings = postings
        .iter()
        .map(|row| fields.map(|field| row[field].as_str()));
    let written =
        "payment.succeeded | 茶 | * (7) ； date:1999-01-01, payment:X     assets:cash  5 CNY";
    let posting = |account, amount| ["2026-03-01", "", written, "payment:P-1", account, amount];
    assert_eq!(
        postings.collect::<Vec<_>>(),
        [
            posting("assets:at_channel:outside", "1.500"),
            posting("liabilities:owed_to_merchant:outside", "-1.500"),
        ]
    );
    assert_eq!(hledger(text(&journal), &["tags"]).await, "payment\n");
}
