//! The one HTTP client for URLs that users supply. It keeps them out of our own network.

use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use tempfile::NamedTempFile;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use url::{Host, Url};

pub const MAX_REPLY_BYTES: u64 = 1 << 20;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(600);

/// Public IPv6 addresses all lie here, which also rules out NAT64 and IPv4-compatible forms.
static GLOBAL_UNICAST: LazyLock<IpNet> = LazyLock::new(|| range("2000::/3"));
static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = [
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",
        "127.0.0.0/8",
        "168.63.129.16/32", // Azure's host agent, at an address that looks public.
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",
        "2001::/23", // Teredo, and 6to4 below, carry an IPv4 address inside.
        "2001:db8::/32",
        "2002::/16",
        "3fff::/20",
    ];
    ranges.map(range).into()
});

fn range(cidr: &str) -> IpNet {
    cidr.parse().expect("a built-in range is well formed")
}

/// No message holds the URL, which may carry a token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OutboundError {
    #[error("the URL must be http or https, with a host and no user name or password")]
    MalformedUrl,
    #[error("the address is private, loopback or otherwise special, and not in --outbound-allow")]
    Forbidden,
    #[error("the host name did not resolve")]
    Unresolved,
    #[error("the connection could not be made")]
    Unreachable,
    #[error("no reply came in time")]
    Timeout,
    #[error("the connection broke before the reply was complete")]
    Broken,
    #[error("the reply is larger than {0} bytes")]
    TooLarge(u64),
    #[error("the reply was HTTP {0}")]
    Status(u16),
    #[error("the download could not be written to a temporary file: {0}")]
    Disk(std::io::ErrorKind),
}

impl From<reqwest::Error> for OutboundError {
    fn from(error: reqwest::Error) -> Self {
        let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
        match causes.find_map(|cause| cause.downcast_ref::<Self>()) {
            Some(refusal) => refusal.clone(),
            None if error.is_timeout() => Self::Timeout,
            None if error.is_connect() => Self::Unreachable,
            None => Self::Broken,
        }
    }
}

impl From<std::io::Error> for OutboundError {
    fn from(error: std::io::Error) -> Self {
        Self::Disk(error.kind())
    }
}

/// Which addresses may be connected to: public ones, and those in `--outbound-allow`.
#[derive(Clone, Debug)]
pub struct Guard(Arc<[IpNet]>);

impl Guard {
    pub fn new(allow: Vec<IpNet>) -> Self {
        Self(allow.into())
    }

    pub fn permits(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let within = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address));
        let routable = address.is_ipv4() || GLOBAL_UNICAST.contains(&address);
        within(&self.0) || (routable && !within(&SPECIAL))
    }

    /// An IP literal never reaches the resolver, so it is judged here.
    fn admit(&self, url: &Url) -> Result<(), OutboundError> {
        let is_plain = matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none();
        let permitted = match url.host().filter(|_| is_plain) {
            None => return Err(OutboundError::MalformedUrl),
            Some(Host::Domain(_)) => true,
            Some(Host::Ipv4(address)) => self.permits(address.into()),
            Some(Host::Ipv6(address)) => self.permits(address.into()),
        };
        permitted.then_some(()).ok_or(OutboundError::Forbidden)
    }

    async fn lookup(&self, name: &str) -> Result<Vec<SocketAddr>, OutboundError> {
        let found = tokio::net::lookup_host((name, 0)).await;
        let permitted: Vec<_> = found
            .map_err(|_| OutboundError::Unresolved)?
            .filter(|address| self.permits(address.ip()))
            .collect();
        if permitted.is_empty() {
            return Err(OutboundError::Forbidden);
        }
        Ok(permitted)
    }
}

/// The connection uses the very addresses that were judged, so a name cannot change in between.
impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let permitted = guard.lookup(name.as_str()).await?;
            Ok(Box::new(permitted.into_iter()) as Addrs)
        })
    }
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

/// Cheap to clone; clones share one connection pool.
#[derive(Clone, Debug)]
pub struct Outbound {
    client: Client,
    guard: Guard,
    timeout: Duration,
}

impl Outbound {
    /// `timeout` covers a whole call, from the name lookup to the reply's last byte.
    pub fn new(allow: Vec<IpNet>, timeout: Duration) -> reqwest::Result<Self> {
        let guard = Guard::new(allow);
        let client = Client::builder()
            .dns_resolver(guard.clone())
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            // Only the ledger may decide to send something twice.
            .retry(reqwest::retry::never())
            .user_agent(concat!("counterfoil/", env!("CARGO_PKG_VERSION")))
            .build()?;
        Ok(Self {
            client,
            guard,
            timeout,
        })
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// The same pool and guard.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self {
            timeout,
            ..self.clone()
        }
    }

    /// For a URL being saved. A name that does not resolve yet passes: each connection is judged anyway.
    pub async fn check(&self, url: &str) -> Result<Url, OutboundError> {
        let url = Url::parse(url).map_err(|_| OutboundError::MalformedUrl)?;
        self.guard.admit(&url)?;
        if let Some(name) = url.domain() {
            let found = tokio::time::timeout(self.timeout, self.guard.lookup(name)).await;
            if let Ok(Err(OutboundError::Forbidden)) = found {
                return Err(OutboundError::Forbidden);
            }
        }
        Ok(url)
    }

    /// Any status is a reply, a redirect included.
    pub async fn post(
        &self,
        url: &Url,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Reply, OutboundError> {
        let response = self.posting(url, headers, body)?.send().await?;
        let (status, mut body) = (response.status(), Vec::new());
        copy(response, &mut body, MAX_REPLY_BYTES).await?;
        Ok(Reply { status, body })
    }

    /// For webhooks, where a long or broken body does not undo a 200.
    pub async fn post_for_status(
        &self,
        url: &Url,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<StatusCode, OutboundError> {
        let response = self.posting(url, headers, body)?.send().await?;
        let status = response.status();
        // Reading to the end lets the connection be used again.
        let _ = copy(response, &mut tokio::io::sink(), MAX_REPLY_BYTES).await;
        Ok(status)
    }

    /// Streams a file to disk. It is deleted when the handle is dropped.
    pub async fn download(
        &self,
        url: &Url,
        max_bytes: u64,
    ) -> Result<NamedTempFile, OutboundError> {
        self.guard.admit(url)?;
        let request = self.client.get(url.clone()).timeout(DOWNLOAD_TIMEOUT);
        let response = tokio::time::timeout(self.timeout, request.send()).await;
        let response = response.map_err(|_| OutboundError::Timeout)??;
        if response.status() != StatusCode::OK {
            return Err(OutboundError::Status(response.status().as_u16()));
        }
        let file = NamedTempFile::new()?;
        let mut writer = tokio::fs::File::from_std(file.reopen()?);
        copy(response, &mut writer, max_bytes).await?;
        Ok(file)
    }

    fn posting(
        &self,
        url: &Url,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<RequestBuilder, OutboundError> {
        self.guard.admit(url)?;
        let request = self.client.post(url.clone()).timeout(self.timeout);
        Ok(request.headers(headers).body(body))
    }
}

async fn copy(
    mut response: Response,
    sink: &mut (impl AsyncWrite + Unpin),
    max_bytes: u64,
) -> Result<(), OutboundError> {
    let mut size = 0;
    while let Some(chunk) = response.chunk().await? {
        size += chunk.len() as u64;
        if size > max_bytes {
            return Err(OutboundError::TooLarge(max_bytes));
        }
        sink.write_all(&chunk).await?;
    }
    Ok(sink.flush().await?)
}
