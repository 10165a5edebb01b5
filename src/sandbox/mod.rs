//! HTTP simulators of Huifu and Leshouying, with their own books and switchable faults.
//!
//! They share no wire code with the adapters, so a mistake on one side cannot hide on the other.

mod books;
mod channel;
mod command;
mod control;
mod courier;
mod desk;
mod fields;
mod gateway;
mod huifu;
mod leshouying;
mod page;
mod protocol;
mod switches;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{Router, extract::DefaultBodyLimit, serve::ListenerExt};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use books::{
    Books, MAX_RECORDS, Movement, Order, Payment, PaymentStatus, Progress, Settlement,
};
pub use channel::{Channel, ControlError, Kind};
pub use command::{Args, run};
pub use desk::{Activity, Callbacks};
pub use switches::{Operation, Rule, Switch};

const MAX_BODY_BYTES: usize = 64 * 1024;

#[derive(Clone, Debug)]
pub struct Options {
    /// Where clients reach the sandbox, if not at the address that it listens on.
    pub url: Option<url::Url>,
    /// Huifu refuses to close an order younger than this.
    pub close_min_age: Duration,
    /// The wait before an unacknowledged callback is sent again.
    pub callback_retry: Duration,
    /// Lets callbacks leave this machine.
    pub remote_callbacks: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            url: None,
            close_min_age: Duration::from_secs(60),
            callback_retry: Duration::from_secs(1),
            remote_callbacks: false,
        }
    }
}

/// Both simulators on one port. Dropping it stops them.
pub struct Sandbox {
    url: String,
    channels: Channels,
    _running: DropGuard,
}

impl Sandbox {
    /// Starts with fresh keys and empty books. Port 0 picks a free port.
    pub async fn start(address: SocketAddr) -> anyhow::Result<Self> {
        Self::start_with(address, Options::default()).await
    }

    pub async fn start_with(address: SocketAddr, options: Options) -> anyhow::Result<Self> {
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let url = match &options.url {
            Some(url) => url.as_str().trim_end_matches('/').to_owned(),
            None => format!("http://{}", listener.local_addr()?),
        };
        let stop = CancellationToken::new();
        let running = stop.clone().drop_guard();

        let huifu = Arc::new(tokio::task::spawn_blocking(huifu::Huifu::generate).await??);
        let leshouying = Arc::new(leshouying::Leshouying::generate());
        let channels = Channels {
            huifu: Channel::start(Kind::Huifu, huifu, &url, &options, &stop)?,
            leshouying: Channel::start(Kind::Leshouying, leshouying, &url, &options, &stop)?,
        };
        let router = Router::new()
            .nest("/huifu", gateway::routes(&channels.huifu))
            .nest("/leshouying", gateway::routes(&channels.leshouying))
            .merge(huifu::download_routes(&channels.huifu))
            .merge(control::routes(&channels))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
        let listener = listener.tap_io(|connection| {
            if let Err(error) = connection.set_nodelay(true) {
                tracing::debug!(%error, "sandbox connection closed on arrival");
            }
        });
        let server = axum::serve(listener, router).with_graceful_shutdown(stop.cancelled_owned());
        tokio::spawn(server.into_future());
        Ok(Self {
            url,
            channels,
            _running: running,
        })
    }

    /// The address of the page, without a trailing slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn huifu(&self) -> &Channel {
        &self.channels.huifu
    }

    pub fn leshouying(&self) -> &Channel {
        &self.channels.leshouying
    }

    pub fn channel(&self, kind: Kind) -> &Channel {
        self.channels.get(kind)
    }

    /// The page's address, and each channel's `settings` and `merchant_ids`.
    pub fn description(&self) -> Value {
        self.channels.description()
    }
}

#[derive(Clone)]
struct Channels {
    huifu: Channel,
    leshouying: Channel,
}

impl Channels {
    fn get(&self, kind: Kind) -> &Channel {
        match kind {
            Kind::Huifu => &self.huifu,
            Kind::Leshouying => &self.leshouying,
        }
    }

    fn description(&self) -> Value {
        let describe = |channel: &Channel| {
            json!({
                "settings": channel.settings(),
                "merchant_ids": channel.merchant_ids(),
            })
        };
        json!({
            "page": self.huifu.site(),
            "huifu": describe(&self.huifu),
            "leshouying": describe(&self.leshouying),
        })
    }
}
