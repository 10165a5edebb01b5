//! A loopback server that says what it is told to, and keeps what it hears.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::serve::ListenerExt;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
struct State {
    reply: (u16, String),
    delay: Duration,
    heard: Vec<(String, String)>,
    connections: usize,
}

pub struct Script {
    pub url: String,
    state: Arc<Mutex<State>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Script {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State::default()));
        let (counting, answering) = (state.clone(), state.clone());
        let listener = listener.tap_io(move |_| counting.lock().unwrap().connections += 1);
        let router = Router::new().fallback(move |uri: Uri, body: String| async move {
            let ((status, reply), delay) = {
                let mut state = answering.lock().unwrap();
                state.heard.push((uri.path().to_owned(), body));
                (state.reply.clone(), state.delay)
            };
            tokio::time::sleep(delay).await;
            let status = StatusCode::from_u16(status).unwrap_or(StatusCode::OK);
            (status, [("location", "/elsewhere")], reply)
        });
        let server = tokio::spawn(axum::serve(listener, router).into_future());
        Self {
            url,
            state,
            _server: AbortOnDropHandle::new(server),
        }
    }

    pub fn say(&self, status: u16, body: impl ToString) {
        self.state.lock().unwrap().reply = (status, body.to_string());
    }

    pub fn stall(&self, delay: Duration) {
        self.state.lock().unwrap().delay = delay;
    }

    pub fn connections(&self) -> usize {
        self.state.lock().unwrap().connections
    }

    /// Each request's path and body.
    pub fn heard(&self) -> Vec<(String, String)> {
        self.state.lock().unwrap().heard.clone()
    }

    pub fn last(&self) -> Value {
        serde_json::from_str(&self.heard().last().unwrap().1).unwrap()
    }
}
