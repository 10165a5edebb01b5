//! The demo's merchant: an ordinary client of the API.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rand::seq::IndexedRandom;
use reqwest::Method;
use rust_decimal::Decimal;
use serde_json::{Value, json};

use crate::sandbox::{Kind, Sandbox};

const MENU: [(&str, i64); 6] = [
    ("Jasmine tea, one pot", 2800),
    ("Longjing, 100 g", 8850),
    ("Tasting for two", 16800),
    ("Clay teapot", 32000),
    ("Milk tea", 1990),
    ("Pu'er cake, 357 g", 26800),
];
const POLL_EVERY: Duration = Duration::from_millis(200);
const MAX_POLLS: u32 = 300;

pub struct Shop {
    pub sandbox: Sandbox,
    http: reqwest::Client,
    address: SocketAddr,
    api_key: String,
}

/// A payment that is waiting for its payer.
pub struct Sale<'a> {
    shop: &'a Shop,
    kind: Kind,
    payment_no: String,
    trace_no: String,
    price_fen: i64,
}

impl Shop {
    pub fn new(address: SocketAddr, api_key: String, sandbox: Sandbox) -> Result<Self> {
        Ok(Self {
            sandbox,
            http: reqwest::Client::builder().no_proxy().build()?,
            address,
            api_key,
        })
    }

    pub async fn put(&self, path: &str, body: Value) -> Result<Value> {
        self.call(Method::PUT, path, body).await
    }

    /// Something from the menu, at the channel's `till`th merchant.
    pub async fn sell(&self, payment_no: &str, kind: Kind, till: usize) -> Result<Sale<'_>> {
        let (description, price_fen) =
            *MENU.choose(&mut rand::rng()).context("the menu is empty")?;
        let asked = json!({
            "payment_no": payment_no,
            "order_no": format!("order-{payment_no}"),
            "channel": kind.to_string(),
            "merchant_id": self.sandbox.channel(kind).merchant_ids()[till],
            "method": if rand::random() { "wechat_qr" } else { "alipay_qr" },
            "amount": Decimal::new(price_fen, 2),
            "currency": "CNY",
            "description": description,
        });
        let payment = self.call(Method::POST, "payments", asked).await?;
        let trace_no = payment["trace_no"]
            .as_str()
            .context("no trace_no")?
            .to_owned();
        Ok(Sale {
            shop: self,
            kind,
            payment_no: payment_no.to_owned(),
            trace_no,
            price_fen,
        })
    }

    async fn call(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        let request = self
            .http
            .request(method, format!("http://{}/v1/{path}", self.address));
        let reply = request
            .bearer_auth(&self.api_key)
            .json(&body)
            .send()
            .await?;
        let (status, body) = (reply.status(), reply.json::<Value>().await?);
        ensure!(status.is_success(), "{path}: {}", body["detail"]);
        Ok(body)
    }
}

impl Sale<'_> {
    /// The payer scans the code and pays.
    pub fn pay(&self) -> Result<()> {
        Ok(self.shop.sandbox.channel(self.kind).pay(&self.trace_no)?)
    }

    pub async fn close(&self) -> Result<()> {
        self.shop
            .call(
                Method::POST,
                &format!("payments/{}/close", self.payment_no),
                json!({}),
            )
            .await
            .map(drop)
    }

    pub async fn refund_half(&self, refund_no: &str, reason: &str) -> Result<()> {
        self.until("SUCCEEDED").await?;
        let asked = json!({"refund_no": refund_no, "payment_no": self.payment_no, "amount": Decimal::new(self.price_fen / 2, 2), "reason": reason});
        self.shop
            .call(Method::POST, "refunds", asked)
            .await
            .map(drop)
    }

    pub async fn until(&self, status: &str) -> Result<()> {
        for _ in 0..MAX_POLLS {
            if self
                .shop
                .call(
                    Method::GET,
                    &format!("payments/{}", self.payment_no),
                    json!({}),
                )
                .await?["status"]
                == status
            {
                return Ok(());
            }
            tokio::time::sleep(POLL_EVERY).await;
        }
        bail!("{} never became {status}", self.payment_no)
    }
}
