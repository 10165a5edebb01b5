//! A merchant that signs its calls, checks the replies, and collects callbacks.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use aws_lc_rs::{rand::SystemRandom, rsa::KeyPair, signature};
use base64::{Engine, prelude::BASE64_STANDARD};
use counterfoil::sandbox::{Channel, Options, Sandbox};
use md5::{Digest, Md5};
use serde_json::{Value, json};

pub const DATE: &str = "20270104";
pub const TIME: &str = "20270104120000";
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Merchant {
    pub sandbox: Sandbox,
    pub http: reqwest::Client,
    /// Acknowledges callbacks. With `/deaf` appended, it answers them wrongly.
    pub notify_url: String,
    heard: Arc<Mutex<Vec<Value>>>,
}

pub fn with(mut base: Value, more: Value) -> Value {
    let more = more.as_object().unwrap().clone();
    base.as_object_mut().unwrap().extend(more);
    base.as_object_mut()
        .unwrap()
        .retain(|_, value| !value.is_null());
    base.sort_all_objects();
    base
}

/// Asserts that `actual` has these members; a null stands for absence.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[name], value, "{name} in {actual}");
    }
}

pub async fn eventually(condition: impl Fn() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, poll)
        .await
        .expect("never happened");
}

pub fn beijing_date(days_from_now: i64) -> chrono::NaiveDate {
    let now = chrono::Utc::now().with_timezone(&chrono_tz::Asia::Shanghai);
    now.date_naive() + chrono::TimeDelta::days(days_from_now)
}

pub fn day(days_from_now: i64) -> String {
    beijing_date(days_from_now).format("%Y%m%d").to_string()
}

fn decoded(text: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap()
}

impl Merchant {
    pub async fn start() -> Self {
        let options = Options {
            callback_retry: Duration::from_millis(10),
            ..Options::default()
        };
        let loopback = "127.0.0.1:0".parse().unwrap();
        let heard = Arc::<Mutex<Vec<Value>>>::default();
        let inbox = heard.clone();
        let shop = move |uri: axum::http::Uri, body: String| async move {
            let callback = serde_json::from_str(&body).unwrap_or_else(|_| {
                let form: Value = serde_urlencoded::from_str(&body).unwrap();
                serde_json::from_str::<Value>(form["resp_data"].as_str().unwrap()).unwrap()
            });
            inbox.lock().unwrap().push(callback.clone());
            match callback["req_seq_id"].as_str() {
                _ if uri.path().ends_with("/deaf") => "OK".into(),
                Some(number) => format!("RECV_ORD_ID_{number}"),
                None => json!({"return_code": "SUCCESS"}).to_string(),
            }
        };
        let listener = tokio::net::TcpListener::bind(loopback).await.unwrap();
        let notify_url = format!("http://{}/notify", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(shop)).into_future());
        Self {
            sandbox: Sandbox::start_with(loopback, options).await.unwrap(),
            http: reqwest::Client::builder().no_proxy().build().unwrap(),
            notify_url,
            heard,
        }
    }

    /// The callbacks received so far, which are then forgotten.
    pub fn take_callbacks(&self) -> Vec<Value> {
        std::mem::take(&mut self.heard.lock().unwrap())
    }

    /// The same, once the channel has no more to send.
    pub async fn callbacks(&self, channel: &Channel) -> Vec<Value> {
        eventually(|| channel.activity().callbacks.waiting == 0).await;
        self.take_callbacks()
    }

    pub fn post(&self, channel: &Channel, path: &str, body: &Value) -> reqwest::RequestBuilder {
        let base = channel.settings()["base_url"].as_str().unwrap().to_owned();
        self.http.post(format!("{base}/{path}")).json(body)
    }

    pub fn huifu_envelope(&self, fields: Value) -> Value {
        let huifu = self.sandbox.huifu();
        let head =
            json!({"huifu_id": huifu.merchant_ids()[0], "req_date": DATE, "req_seq_id": "Q"});
        let (data, settings) = (with(head, fields), huifu.settings());
        let key = KeyPair::from_pkcs8(&decoded(&settings["private_key"])).unwrap();
        let (text, mut sign) = (data.to_string(), [0; 256]);
        let padding = &signature::RSA_PKCS1_SHA256;
        key.sign(padding, &SystemRandom::new(), text.as_bytes(), &mut sign)
            .unwrap();
        json!({
            "sys_id": settings["sys_id"],
            "product_id": settings["product_id"],
            "sign": BASE64_STANDARD.encode(sign),
            "data": data,
        })
    }

    pub fn huifu_request(&self, service: &str, fields: Value) -> reqwest::RequestBuilder {
        let family = if service.starts_with("v2/") {
            ""
        } else {
            "v2/trade/payment/"
        };
        let envelope = self.huifu_envelope(fields);
        self.post(
            self.sandbox.huifu(),
            &format!("{family}{service}"),
            &envelope,
        )
    }

    /// The verified `data` of a reply.
    pub async fn huifu(&self, service: &str, fields: Value) -> Value {
        let response = self.huifu_request(service, fields).send().await.unwrap();
        let reply: Value = response.json().await.unwrap();
        let key = decoded(&self.sandbox.huifu().settings()["channel_public_key"]);
        signature::UnparsedPublicKey::new(&signature::RSA_PKCS1_2048_8192_SHA256, key)
            .verify(
                reply["data"].to_string().as_bytes(),
                &decoded(&reply["sign"]),
            )
            .unwrap();
        reply["data"].clone()
    }

    /// Creates an order of 100.00, unless `fields` say otherwise.
    pub async fn huifu_order(&self, number: &str, fields: Value) -> Value {
        let order = json!({
            "req_seq_id": number,
            "trade_type": "T_NATIVE",
            "trans_amt": "100.00",
            "goods_desc": "咖啡",
            "notify_url": self.notify_url,
        });
        self.huifu("jspay", with(order, fields)).await
    }

    /// Calls a service about an earlier record.
    pub async fn huifu_about(&self, service: &str, number: &str, fields: Value) -> Value {
        self.huifu(service, with(original(number), fields)).await
    }

    pub async fn huifu_refund(&self, payment: &str, number: &str, amount: &str) -> Value {
        let refund =
            json!({"req_seq_id": number, "ord_amt": amount, "notify_url": self.notify_url});
        self.huifu_about("scanpay/refund", payment, refund).await
    }

    pub fn md5(&self, message: &Value) -> String {
        let members = with(message.clone(), json!({"sign": null}));
        let pairs = members.as_object().unwrap().iter().map(|(name, value)| {
            format!(
                "{name}={}&",
                value.as_str().map_or(value.to_string(), String::from)
            )
        });
        let settings = self.sandbox.leshouying().settings();
        let key = settings["key"].as_str().unwrap();
        hex::encode(Md5::digest(format!(
            "{}key={key}",
            pairs.collect::<String>()
        )))
    }

    pub fn leshouying_request(&self, service: &str, fields: Value) -> reqwest::RequestBuilder {
        let channel = self.sandbox.leshouying();
        let head = json!({
            "inst_no": channel.settings()["inst_no"],
            "mch_no": channel.merchant_ids()[0],
            "query_trace_no": uuid::Uuid::new_v4(),
        });
        let body = with(head, fields);
        let body = with(json!({"sign": self.md5(&body)}), body);
        self.post(channel, &format!("v3/{service}"), &body)
    }

    /// A verified reply.
    pub async fn leshouying(&self, service: &str, fields: Value) -> Value {
        let response = self
            .leshouying_request(service, fields)
            .send()
            .await
            .unwrap();
        let reply: Value = response.json().await.unwrap();
        assert_eq!(reply["sign"], self.md5(&reply), "{reply}");
        reply
    }

    /// Creates an order of 100.00, unless `fields` say otherwise.
    pub async fn leshouying_order(&self, service: &str, number: &str, fields: Value) -> Value {
        let order = json!({
            "pay_trace_no": number,
            "pay_time": TIME,
            "pay_type": "400",
            "total_amount": "10000",
            "order_body": "充值",
            "attach": "",
            "notify_url": self.notify_url,
        });
        self.leshouying(service, with(order, fields)).await
    }
}

pub fn original(number: &str) -> Value {
    json!({"org_req_seq_id": number, "org_req_date": DATE})
}
