//! A merchant's server, which keeps what it is sent and answers as it is told.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::serve::ListenerExt;
use serde::Serialize;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::service::eventually;

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Status(u16),
    Redirect(String),
    /// Until it is told otherwise.
    Hold,
}

#[derive(Clone, Debug, Serialize)]
pub struct Received {
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Received {
    pub fn id(&self) -> &str {
        &self.headers["webhook-id"]
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Receiver {
    pub url: String,
    answer: watch::Sender<Answer>,
    received: Arc<Mutex<Vec<Received>>>,
    connections: Arc<AtomicUsize>,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

impl Receiver {
    pub async fn start(answer: Answer) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        let (answer, mut told) = watch::channel(answer);
        let received = Arc::<Mutex<Vec<Received>>>::default();
        let connections = Arc::<AtomicUsize>::default();
        let (kept, counted) = (received.clone(), connections.clone());
        let receive = move |headers: HeaderMap, body: String| async move {
            let headers = headers.iter();
            let headers =
                headers.map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()));
            let headers = headers.collect();
            kept.lock().unwrap().push(Received { headers, body });
            match told
                .wait_for(|answer| *answer != Answer::Hold)
                .await
                .as_deref()
            {
                Ok(Answer::Status(status)) => {
                    StatusCode::from_u16(*status).unwrap().into_response()
                }
                Ok(Answer::Redirect(url)) => (
                    StatusCode::TEMPORARY_REDIRECT,
                    [(header::LOCATION, url.clone())],
                )
                    .into_response(),
                _ => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            }
        };
        let listener = listener.tap_io(move |_| _ = counted.fetch_add(1, Ordering::SeqCst));
        let serving = axum::serve(listener, axum::Router::new().fallback(receive));
        Self {
            url,
            answer,
            received,
            connections,
            _serving: AbortOnDropHandle::new(tokio::spawn(serving.into_future())),
        }
    }

    pub async fn willing() -> Self {
        Self::start(Answer::Status(204)).await
    }

    pub fn answer(&self, status: u16) {
        self.answer.send_replace(Answer::Status(status));
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    pub fn ids(&self) -> BTreeSet<String> {
        self.received()
            .iter()
            .map(|one| one.id().to_owned())
            .collect()
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    /// All that it has received, once that is at least `count`.
    pub async fn wait_for(&self, count: usize) -> Vec<Received> {
        eventually("the webhooks arrive", async || {
            Some(self.received()).filter(|received| received.len() >= count)
        })
        .await
    }
}
