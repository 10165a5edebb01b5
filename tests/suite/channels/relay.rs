//! The public URL must be known before a node has a port, so callbacks pass through this.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::{StatusCode, Uri};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::service::{Client, Node};

pub struct Relay {
    /// For `serve`.
    pub flag: String,
    state: Arc<Mutex<State>>,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

#[derive(Default)]
struct State {
    node_url: String,
    bodies: Vec<Bytes>,
}

impl Relay {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let flag = format!("--public-url=http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let (shared, http) = (state.clone(), Client::new("", "").http);
        let pass = move |uri: Uri, body: Bytes| async move {
            let url = {
                let mut state = shared.lock().unwrap();
                state.bodies.push(body.clone());
                format!("{}{uri}", state.node_url)
            };
            match http.post(url).body(body).send().await {
                Ok(reply) => (reply.status(), reply.bytes().await.unwrap_or_default()),
                Err(_) => (StatusCode::BAD_GATEWAY, Bytes::new()),
            }
        };
        let serving = axum::serve(listener, Router::new().fallback(pass));
        Self {
            flag,
            state,
            _serving: AbortOnDropHandle::new(tokio::spawn(serving.into_future())),
        }
    }

    pub fn aim(&self, node: &Node) {
        self.state.lock().unwrap().node_url = node.url.clone();
    }

    pub fn bodies(&self) -> Vec<Bytes> {
        self.state.lock().unwrap().bodies.clone()
    }
}
