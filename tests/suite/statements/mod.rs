//! Importing statements through the API and the command line.

mod days;
mod faults;
mod fetching;
mod findings;
mod limits;
mod listing;

use reqwest::Method;
use serde_json::{Value, json};

use crate::service::{CHANNEL, Client, Reply, Service, payment, send, success, text, with};

const DAY: &str = "2026-03-09";
const NOON: &str = "2026-03-09T12:00:00+08:00";
const HEADER: &str = "type,payment_no,refund_no,serial,amount,currency,fee,status\n";
const NONE: [&str; 0] = [];

/// Its channel keeps Beijing time.
async fn service() -> Service {
    let service = Service::start().await;
    let settings = json!({"kind": "external", "timezone": "Asia/Shanghai"});
    service
        .put(&format!("/v1/channels/{CHANNEL}"), settings)
        .await
        .is(200);
    service
}

/// A payment that the channel says was paid at noon, unless `report` says otherwise.
async fn paid(client: &Client, no: &str, amount: &str, report: Value) -> Value {
    let merchant = json!({"merchant_id": report["merchant_id"]});
    client
        .post("/v1/payments", with(payment(no, amount), merchant))
        .await
        .is(201);
    let report = with(
        with(success(no, amount), json!({"occurred_at": NOON})),
        report,
    );
    client
        .post(&format!("/v1/payments/{no}/callback"), report)
        .await
        .is(200)
}

async fn refunded(client: &Client, no: &str, payment_no: &str, amount: &str) -> Value {
    client.create_refund(no, payment_no, amount).await.is(201);
    let report = json!({"outcome": "succeeded", "channel_serial": format!("serial-{no}"), "occurred_at": NOON});
    client
        .post(&format!("/v1/refunds/{no}/callback"), report)
        .await
        .is(200)
}

/// A generic file of succeeded payments.
fn payments(rows: &[(&str, &str)]) -> String {
    let lines = rows
        .iter()
        .map(|(no, amount)| format!("payment,{no},,,{amount},CNY,,succeeded\n"));
    HEADER.to_owned() + &lines.collect::<String>()
}

fn upload(client: &Client, query: &str, file: &str) -> reqwest::RequestBuilder {
    let path = format!("/v1/channels/{CHANNEL}/statements?{query}");
    client.request(Method::POST, &path).body(file.to_owned())
}

async fn import(client: &Client, query: &str, file: &str) -> Reply {
    send(upload(client, query, file)).await.unwrap()
}

async fn import_day(client: &Client, day: &str, file: &str) -> Value {
    import(client, &format!("day={day}"), file).await.is(201)
}

/// Each open issue's number and type, sorted.
async fn open(client: &Client) -> Vec<String> {
    let issues = client.list("/v1/issues?status=open&limit=500").await;
    let named = issues
        .iter()
        .map(|issue| format!("{} {}", text(&issue["business_no"]), text(&issue["type"])));
    let mut named: Vec<String> = named.collect();
    named.sort();
    named
}
