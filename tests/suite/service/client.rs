//! A client for the API.

use reqwest::Method;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::{Node, PATIENCE, payment, success, text};

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub key: String,
    pub http: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// A JSON string, if the reply was not JSON.
    pub body: Value,
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:#}", self.body);
        self.body
    }

    /// A problem document with this status and code.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> Value {
        assert_eq!(
            (self.status, self.body["code"].as_str()),
            (status, Some(code)),
            "{:#}",
            self.body
        );
        assert_eq!(self.headers["content-type"], "application/problem+json");
        self.body
    }
}

impl Client {
    pub fn new(url: &str, key: &str) -> Self {
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(PATIENCE)
            .build()
            .unwrap();
        Self {
            url: url.to_owned(),
            key: key.to_owned(),
            http,
        }
    }

    pub fn at(&self, node: &Node) -> Self {
        Self {
            url: node.url.clone(),
            ..self.clone()
        }
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self {
            key: key.to_owned(),
            ..self.clone()
        }
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(&self.key)
    }

    pub async fn get(&self, path: &str) -> Reply {
        send(self.request(Method::GET, path)).await.unwrap()
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        send(self.request(Method::POST, path).json(&body))
            .await
            .unwrap()
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        send(self.request(Method::PUT, path).json(&body))
            .await
            .unwrap()
    }

    /// The `data` of a list.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).await.is(200)["data"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub async fn payment(&self, no: &str) -> Value {
        self.get(&format!("/v1/payments/{no}")).await.is(200)
    }

    pub async fn create_payment(&self, no: &str, amount: &str) -> Reply {
        self.post("/v1/payments", payment(no, amount)).await
    }

    /// Reports a payment paid, under the serial `serial-{no}`.
    pub async fn report_paid(&self, no: &str, amount: &str) -> Reply {
        self.post(&format!("/v1/payments/{no}/callback"), success(no, amount))
            .await
    }

    /// A `SUCCEEDED` payment in CNY on the external channel.
    pub async fn pay(&self, no: &str, amount: &str) -> Value {
        self.create_payment(no, amount).await.is(201);
        self.report_paid(no, amount).await.is(200)
    }

    pub async fn create_refund(&self, no: &str, payment_no: &str, amount: &str) -> Reply {
        self.post(
            "/v1/refunds",
            json!({"refund_no": no, "payment_no": payment_no, "amount": amount}),
        )
        .await
    }

    /// The type of each open issue, oldest first.
    pub async fn open_issues(&self) -> Vec<String> {
        let issues = self.list("/v1/issues?status=open&limit=500").await;
        issues
            .iter()
            .rev()
            .map(|issue| text(&issue["type"]).to_owned())
            .collect()
    }
}

pub async fn send(request: reqwest::RequestBuilder) -> reqwest::Result<Reply> {
    let response = request.send().await?;
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let body = response.text().await?;
    Ok(Reply {
        status,
        headers,
        body: serde_json::from_str(&body).unwrap_or(Value::String(body)),
    })
}
