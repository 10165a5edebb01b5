//! Moves money through the API in every way that the rules allow.

use serde_json::{Value, json};

use crate::service::*;

/// A channel on Shanghai's time, with the merchant `M1`.
pub const EAST: &str = "east";
pub const FIRST: &str = "2026-03-01T08:00:00Z";
pub const SECOND: &str = "2026-03-02T08:00:00Z";

pub struct Shop(pub Client);

impl Shop {
    pub async fn open(client: &Client) -> Self {
        let channel = json!({"kind": "external", "timezone": "Asia/Shanghai"});
        client.put("/v1/channels/east", channel).await.is(200);
        let merchant = client.put("/v1/channels/east/merchants/M1", json!({}));
        merchant.await.is(200);
        Self(client.clone())
    }

    async fn post(&self, path: String, body: Value) -> Value {
        let reply = self.0.post(&format!("/v1/{path}"), body).await;
        assert!(reply.status < 300, "{path}: {reply:?}");
        reply.body
    }

    /// `money` is such as `1.500 KWD`.
    pub async fn ask(&self, no: &str, money: &str, terms: Value) {
        let asked = with(with(payment(no, ""), amount(money)), terms);
        self.post("payments".to_owned(), asked).await;
    }

    pub async fn hear(&self, no: &str, source: &str, report: Value) -> Value {
        self.post(format!("payments/{no}/{source}"), report).await
    }

    /// Reports a success, and returns the status that it led to.
    pub async fn paid(&self, no: &str, source: &str, money: &str, details: Value) -> String {
        let report = with(success(no, ""), json!({"merchant_id": "M1"}));
        let report = with(with(report, amount(money)), details);
        text(&self.hear(no, source, report).await["status"]).to_owned()
    }

    pub async fn sell(&self, no: &str, money: &str, terms: Value, details: Value) {
        self.ask(no, money, terms).await;
        assert_eq!(self.paid(no, "callback", money, details).await, "SUCCEEDED");
    }

    /// Returns the number of its automatic refund.
    pub async fn strand(&self, no: &str, money: &str, terms: Value, details: Value) -> String {
        self.ask(no, money, terms).await;
        let failed = json!({"outcome": "failed"});
        let payment = self.hear(no, "create-result", failed).await;
        assert_eq!(self.paid(no, "callback", money, details).await, "STRANDED");
        format!("stranded-{}", text(&payment["trace_no"]))
    }

    pub async fn confirm(&self, no: &str, amount: &str) {
        let path = format!("payments/{no}/confirm");
        self.post(path, json!({"amount": amount})).await;
    }

    pub async fn refund(&self, no: &str, payment_no: &str, amount: &str) {
        self.0.create_refund(no, payment_no, amount).await.is(201);
    }

    pub async fn refunded(&self, no: &str, details: Value) {
        let report = with(json!({"outcome": "succeeded"}), details);
        self.post(format!("refunds/{no}/callback"), report).await;
    }

    /// A reply and then a query say `failed`.
    pub async fn deny(&self, no: &str) -> Value {
        let failed = json!({"outcome": "failed"});
        let refund = self.post(format!("refunds/{no}/create-result"), failed.clone());
        let seen = json!({"seen_version": refund.await["version"]});
        self.post(format!("refunds/{no}/query-result"), with(failed, seen))
            .await
    }
}

fn amount(money: &str) -> Value {
    let (amount, currency) = money.split_once(' ').unwrap();
    json!({"amount": amount, "currency": currency})
}

pub fn at(time: &str) -> Value {
    json!({"occurred_at": time})
}

pub fn charged(fee: &str, time: &str) -> Value {
    json!({"fee": fee, "occurred_at": time})
}

pub async fn abandon(service: &Service, refund_no: &str) {
    for (user, step) in [("asker", "abandon"), ("approver", "abandon/approve")] {
        let path = format!("/v1/refunds/{refund_no}/{step}");
        let user = service.user(user, "operator").await;
        user.post(&path, json!({"evidence": "Ticket 7"}))
            .await
            .is(200);
    }
}

/// Two days of trade in three currencies.
pub async fn trade(service: &Service) {
    let shop = Shop::open(service).await;
    trade_in_yuan(&shop).await;
    trade_in_yen(&shop).await;

    // A refund that succeeds after its money went to another, and one that pays out too much.
    shop.sell("K1", "1.500 KWD", json!({}), at(FIRST)).await;
    shop.refund("KR1", "K1", "1.000").await;
    assert_eq!(shop.deny("KR1").await["status"], "FAILED");
    shop.refund("KR2", "K1", "1.500").await;
    shop.refunded("KR2", at(SECOND)).await;
    shop.refunded("KR1", at(SECOND)).await;
    shop.sell("K2", "2.250 KWD", json!({}), charged("0.011", FIRST))
        .await;
    shop.refund("KR3", "K2", "0.250").await;
    shop.refunded("KR3", with(at(SECOND), json!({"amount": "0.275"})))
        .await;
    let automatic = shop.strand("K3", "0.125 KWD", json!({}), at(FIRST)).await;
    abandon(service, &automatic).await;
}

async fn trade_in_yuan(shop: &Shop) {
    let east = || json!({"channel": EAST});
    // A second apart, on either side of Shanghai's midnight.
    shop.sell(
        "P1",
        "100.00 CNY",
        east(),
        charged("0.60", "2026-03-01T15:59:59Z"),
    )
    .await;
    shop.refund("R1", "P1", "30.00").await;
    shop.refunded("R1", charged("-0.18", "2026-03-01T16:00:00Z"))
        .await;
    shop.refund("R2", "P1", "10.00").await;
    shop.refund("R3", "P1", "5.00").await;
    assert_eq!(shop.deny("R3").await["status"], "FAILED");

    shop.sell("P2", "50.00 CNY", east(), at(SECOND)).await;
    shop.paid("P2", "query-result", "50.00 CNY", json!({"fee": "0.30"}))
        .await;
    shop.strand("P3", "20.00 CNY", east(), at(SECOND)).await;

    shop.ask("P4", "40.00 CNY", east()).await;
    let wrong = shop.paid("P4", "callback", "39.00 CNY", charged("0.23", FIRST));
    assert_eq!(wrong.await, "MISMATCHED");
    let right = shop.paid("P4", "query-result", "40.00 CNY", charged("0.24", SECOND));
    assert_eq!(right.await, "SUCCEEDED");
    shop.ask("P5", "70.00 CNY", east()).await;
    shop.paid("P5", "callback", "7.00 CNY", at(FIRST)).await;

    // A fee that is only quoted is not charged.
    shop.ask("P6", "9.00 CNY", east()).await;
    shop.hear(
        "P6",
        "create-result",
        json!({"outcome": "pending", "fee": "0.05"}),
    )
    .await;
}

async fn trade_in_yen(shop: &Shop) {
    let delayed = || json!({"settlement": "delayed"});
    shop.sell("J1", "1000 JPY", delayed(), charged("3.6", FIRST))
        .await;
    shop.refund("JR1", "J1", "300").await;
    shop.refunded("JR1", at(SECOND)).await;
    shop.confirm("J1", "700").await;
    let confirmed = with(charged("5", SECOND), json!({"outcome": "succeeded"}));
    shop.hear("J1", "confirm-result", confirmed).await;
    shop.sell("J2", "500 JPY", delayed(), at(FIRST)).await;
    shop.confirm("J2", "500").await;
    shop.ask("J3", "10.00 CNY", json!({})).await;
    shop.paid("J3", "callback", "200 JPY", at(FIRST)).await;
}
