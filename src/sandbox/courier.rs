//! Sends callbacks, checks their acknowledgements, and retries.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use reqwest::{Client, StatusCode, header::CONTENT_TYPE, redirect::Policy};
use tokio::sync::Semaphore;
use url::{Host, Url};

use super::{
    Channel,
    desk::Desk,
    protocol::falsify,
    switches::{Operation, Scope},
};

const TICK: Duration = Duration::from_millis(20);
const MAX_CONCURRENT_CALLBACKS: usize = 64;
const MAX_ATTEMPTS: u8 = 4;
const MAX_ANSWER_BYTES: usize = 4096;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// What a callback is about: a position among the payments, or among the payouts.
#[derive(Clone, Copy)]
pub(super) enum Notice {
    Result(usize),
    Posting(usize),
    Unfreeze(usize),
    Refund(usize),
}

impl Notice {
    pub fn scope(self, desk: &Desk) -> Scope {
        let (operation, payment) = match self {
            Self::Result(payment) | Self::Posting(payment) | Self::Unfreeze(payment) => {
                (Operation::PaymentCallback, payment)
            }
            Self::Refund(payout) => (Operation::RefundCallback, desk.payouts[payout].payment),
        };
        Scope {
            operation,
            merchant_id: desk.payments[payment].order.merchant_id.clone(),
        }
    }

    pub fn url(self, desk: &Desk) -> Option<&str> {
        match self {
            Self::Result(payment) | Self::Posting(payment) | Self::Unfreeze(payment) => {
                desk.payments[payment].order.notify_url.as_deref()
            }
            Self::Refund(payout) => desk.payouts[payout].notify_url.as_deref(),
        }
    }
}

pub(super) struct Delivery {
    notice: Notice,
    attempt: u8,
}

impl Delivery {
    pub fn first(notice: Notice) -> Self {
        Self { notice, attempt: 1 }
    }
}

/// A client that cannot be led off loopback by a proxy, a redirect or a resolver.
pub(super) fn client() -> reqwest::Result<Client> {
    Client::builder()
        .no_proxy()
        .redirect(Policy::none())
        .resolve("localhost", SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))
        .timeout(ANSWER_TIMEOUT)
        .build()
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Performs timed work and starts due callbacks, until the sandbox stops.
pub(super) async fn keep_time(channel: Channel) {
    let slots = Arc::new(Semaphore::new(MAX_CONCURRENT_CALLBACKS));
    while !channel.0.stop.is_cancelled() {
        tokio::time::sleep(TICK).await;
        let mut desk = channel.desk();
        desk.perform_due();
        while let Ok(slot) = slots.clone().try_acquire_owned()
            && let Some(delivery) = desk.deliveries.pop_due()
        {
            let channel = channel.clone();
            tokio::spawn(async move {
                deliver(&channel, delivery).await;
                drop(slot);
            });
        }
    }
}

pub(super) async fn deliver(channel: &Channel, Delivery { notice, attempt }: Delivery) {
    let (protocol, options) = (&channel.0.protocol, &channel.0.options);
    let words = protocol.vocabulary();
    let (url, message, seal) = {
        let mut desk = channel.desk();
        let url = notice.url(&desk).and_then(|url| Url::parse(url).ok());
        let Some(url) = url.filter(|url| options.remote_callbacks || is_loopback(url)) else {
            tracing::warn!("callback not sent: its URL is not on loopback; see --remote-callbacks");
            desk.callbacks.blocked += 1;
            desk.callbacks.waiting -= 1;
            return;
        };
        let scope = notice.scope(&desk);
        *desk.calls.entry(scope.operation).or_default() += 1;
        let mut message = protocol.callback(&mut desk, notice);
        let seal = falsify(&mut message, words, &mut desk, &scope);
        (url, message, seal)
    };
    let request = (channel.0.client.post(url))
        .header(CONTENT_TYPE, words.callback_content_type)
        .body(protocol.seal_callback(message.clone(), seal));
    let answer = read_answer(request).await;

    let mut desk = channel.desk();
    if answer.is_some_and(|answer| protocol.acknowledges(&message, &answer)) {
        desk.callbacks.acknowledged += 1;
    } else {
        desk.callbacks.unacknowledged += 1;
        if attempt < MAX_ATTEMPTS {
            let attempt = attempt + 1;
            (desk.deliveries).add(options.callback_retry, Delivery { notice, attempt });
            return;
        }
    }
    desk.callbacks.waiting -= 1;
}

/// The body of a timely, short HTTP 200.
async fn read_answer(request: reqwest::RequestBuilder) -> Option<Vec<u8>> {
    let mut response = request.send().await.ok()?;
    let mut answer = Vec::new();
    while let Some(chunk) = response.chunk().await.ok()? {
        answer.extend(chunk);
        if answer.len() > MAX_ANSWER_BYTES {
            return None;
        }
    }
    (response.status() == StatusCode::OK).then_some(answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_hosts_count_as_loopback() {
        let check = |host: &str| is_loopback(&format!("http://{host}/").parse().unwrap());
        for host in ["127.0.0.1:9", "127.8.8.8", "[::1]", "LOCALHOST"] {
            assert!(check(host), "{host}");
        }
        for host in [
            "192.0.2.1",
            "0.0.0.0",
            "localhost.example",
            "localhost@shop.example",
        ] {
            assert!(!check(host), "{host}");
        }
    }
}
