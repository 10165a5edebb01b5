//! Huifu's envelopes: a signed request out, a verified reply or notification in.

use chrono::NaiveDate;
use counterfoil_aggregates::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::signing::Keys;
use crate::channels::wire::{Fields, Gateway, Message, Request, beijing_day, request, sha256};
use crate::channels::{Account, Invalid, NoAnswer};

pub const DATE: &str = "%Y%m%d";

pub struct Client {
    pub gateway: Gateway,
    pub callback_url: Option<String>,
    sys_id: String,
    product_id: String,
    keys: Keys,
}

#[derive(Serialize)]
struct Envelope<'a> {
    sys_id: &'a str,
    product_id: &'a str,
    sign: String,
    data: &'a Request,
}

#[derive(Deserialize)]
struct Reply {
    data: Box<RawValue>,
    sign: String,
}

/// The form's own `resp_code` is unsigned, so it is not read.
#[derive(Deserialize)]
struct Notification {
    resp_data: String,
    sign: String,
}

impl Client {
    pub fn new(account: Account<'_>) -> Result<Self, Invalid> {
        Ok(Self {
            gateway: Gateway::new(&account)?,
            sys_id: account.setting("sys_id")?,
            product_id: account.setting("product_id")?,
            keys: Keys::new(&account)?,
            callback_url: account.callback_url,
        })
    }

    pub async fn call(&self, path: &str, data: Request) -> Result<Message, NoAnswer> {
        let text = serde_json::to_string(&data).expect("strings serialize");
        let sign = self.keys.sign(text).await;
        let envelope = Envelope {
            sys_id: &self.sys_id,
            product_id: &self.product_id,
            sign: sign.ok_or_else(|| NoAnswer::new("the request could not be signed"))?,
            data: &data,
        };
        let body = serde_json::to_vec(&envelope).expect("strings serialize");
        self.gateway.post(path, body, |raw| self.reply(raw)).await
    }

    fn reply(&self, raw: &[u8]) -> Option<Message> {
        let reply: Reply = serde_json::from_slice(raw).ok()?;
        Some(message(
            self.keys.open_reply(&reply.data, &reply.sign)?,
            raw,
        ))
    }

    pub fn notification(&self, raw: &[u8]) -> Option<Message> {
        let form: Notification = serde_urlencoded::from_bytes(raw).ok()?;
        if !self.keys.verifies(&form.resp_data, &form.sign) {
            return None;
        }
        Some(message(serde_json::from_str(&form.resp_data).ok()?, raw))
    }
}

fn message(fields: Fields, raw: &[u8]) -> Message {
    Message {
        code: fields.code("resp_code"),
        sha256: sha256(raw),
        fields,
    }
}

/// What identifies a transaction. The same number under another date is another transaction.
pub struct Identity<'a> {
    pub merchant_id: &'a str,
    pub number: &'a str,
    pub date: String,
}

impl<'a> Identity<'a> {
    pub fn new(merchant_id: &'a str, number: &'a str, at: Timestamp) -> Self {
        Self {
            merchant_id,
            number,
            date: date(beijing_day(at)),
        }
    }

    /// As the head of its own request.
    pub fn head(&self) -> Request {
        self.named("req_seq_id", "req_date")
    }

    /// As what another request is about.
    pub fn locator(&self) -> Request {
        self.named("org_req_seq_id", "org_req_date")
    }

    fn named(&self, number: &'static str, date: &'static str) -> Request {
        request([
            ("huifu_id", Some(self.merchant_id)),
            (number, Some(self.number)),
            (date, Some(&self.date)),
        ])
    }
}

pub fn date(day: NaiveDate) -> String {
    day.format(DATE).to_string()
}
