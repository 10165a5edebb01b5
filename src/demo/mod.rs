//! A tea shop and its payers, played against the real API and the sandbox.

mod shop;
mod stories;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use axum::http::StatusCode;
use chrono::TimeDelta;
use counterfoil_aggregates::Timings;
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::net::TcpListener;

use self::shop::Shop;
pub use self::stories::STORIES;
use crate::sandbox::{Kind, Sandbox};

/// Short enough to watch the reconciler work.
pub const TIMINGS: Timings = Timings {
    pending_after: TimeDelta::seconds(4),
    retry_every: TimeDelta::seconds(1),
    close_min_age: TimeDelta::seconds(1),
    channel_timeout: TimeDelta::seconds(2),
};
const MERCHANT_NAMES: [&str; 3] = ["Riverside tea house", "Station kiosk", "Market stall"];
/// Some hours of trade, which the sandbox's books have room for.
const MAX_SALES: u32 = 20_000;
const SALES_AT_ONCE: usize = 8;
const BETWEEN_SALES: Duration = Duration::from_millis(600);

pub struct Demo {
    shop: Shop,
}

impl Demo {
    /// Configures both channels and a webhook, through the API at `address`.
    pub async fn open(address: SocketAddr, api_key: String, sandbox: Sandbox) -> Result<Self> {
        let shop = Shop::new(address, api_key, sandbox)?;
        for kind in [Kind::Huifu, Kind::Leshouying] {
            let channel = shop.sandbox.channel(kind);
            channel.set_close_min_age(Duration::ZERO);
            shop.put(&format!("channels/{kind}"), channel.settings())
                .await?;
            for (merchant_id, name) in channel.merchant_ids().into_iter().zip(MERCHANT_NAMES) {
                shop.put(
                    &format!("channels/{kind}/merchants/{merchant_id}"),
                    json!({"name": name}),
                )
                .await?;
            }
        }
        let receiver = TcpListener::bind("127.0.0.1:0").await?;
        shop.put(
            "webhooks/shop",
            json!({"url": format!("http://{}/", receiver.local_addr()?)}),
        )
        .await?;
        tokio::spawn(
            axum::serve(
                receiver,
                axum::Router::new().fallback(StatusCode::NO_CONTENT),
            )
            .into_future(),
        );
        stories::rig(&shop)?;
        Ok(Self { shop })
    }

    /// Plays each story once, beside ordinary sales.
    pub async fn trade(&self) {
        let arrivals = stream::iter(1..=MAX_SALES).then(async |number| {
            tokio::time::sleep(BETWEEN_SALES.mul_f64(rand::random_range(0.2..1.8))).await;
            number
        });
        let sales = arrivals.for_each_concurrent(SALES_AT_ONCE, async |number| {
            note(stories::sale(&self.shop, number).await)
        });
        let (told, ()) = tokio::join!(stories::tell(&self.shop), sales);
        note(told);
    }
}

/// Someone at the console may pause a channel or close a payment under the shop's feet.
fn note(outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::info!("the demo's shop gave up on a sale: {error:#}");
    }
}
