//! Closed-loop HTTP clients. They share two cores with what they measure, so they do as little as they can.

use std::io::Write;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const WARM_UP: Duration = Duration::from_secs(1);
const MAX_HEADERS: usize = 24;

/// One keep-alive connection, which times each of its requests.
pub struct Client {
    stream: TcpStream,
    buffer: Vec<u8>,
    latencies: Vec<Duration>,
}

impl Client {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self {
            stream,
            buffer: Vec::with_capacity(8 << 10),
            latencies: Vec::new(),
        })
    }

    /// `request` is a method and a path. Any reply but a 2xx fails the benchmark.
    pub async fn call(&mut self, key: &str, request: &str, body: &str) -> Result<&[u8]> {
        self.call_with(["Authorization: Bearer ", key], request, body)
            .await
    }

    /// The same, with another header to say who is asking.
    pub async fn call_with(
        &mut self,
        [header, secret]: [&str; 2],
        request: &str,
        body: &str,
    ) -> Result<&[u8]> {
        let began = Instant::now();
        self.buffer.clear();
        write!(
            self.buffer,
            "{request} HTTP/1.1\r\nHost: localhost\r\n{header}{secret}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )?;
        self.stream.write_all(&self.buffer).await?;
        self.buffer.clear();
        let (status, start) = loop {
            ensure!(
                self.stream.read_buf(&mut self.buffer).await? > 0,
                "the server hung up"
            );
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            let mut reply = httparse::Response::new(&mut headers);
            if let httparse::Status::Complete(start) = reply.parse(&self.buffer)? {
                if reply.code == Some(204) {
                    break (204, start);
                }
                let length = reply
                    .headers
                    .iter()
                    .find(|header| header.name == "content-length")
                    .context("no content-length")?;
                if self.buffer.len() >= start + str::from_utf8(length.value)?.parse::<usize>()? {
                    break (reply.code.unwrap_or_default(), start);
                }
            }
        };
        self.latencies.push(began.elapsed());
        let reply = &self.buffer[start..];
        ensure!(
            (200..300).contains(&status),
            "{request}: {status} {}",
            String::from_utf8_lossy(reply)
        );
        Ok(reply)
    }
}

#[derive(Clone, Copy)]
pub struct Measured {
    /// Requests, not steps.
    pub per_second: f64,
    pub median_ms: f64,
    pub p99_ms: f64,
}

/// Each client repeats `step` for `duration`, after a warm-up that is not counted.
pub async fn drive(
    address: SocketAddr,
    clients: usize,
    duration: Duration,
    step: impl AsyncFn(&mut Client) -> Result<()>,
) -> Result<Measured> {
    let mut clients = try_join_all((0..clients).map(|_| Client::connect(address))).await?;
    let mut elapsed = Duration::ZERO;
    for phase in [WARM_UP.min(duration / 4), duration] {
        let began = Instant::now();
        try_join_all(clients.iter_mut().map(async |client| {
            client.latencies.clear();
            while began.elapsed() < phase {
                step(client).await?;
            }
            anyhow::Ok(())
        }))
        .await?;
        elapsed = began.elapsed();
    }
    let mut latencies: Vec<Duration> = clients
        .into_iter()
        .flat_map(|client| client.latencies)
        .collect();
    latencies.sort_unstable();
    let percentile = |share: usize| latencies[latencies.len() * share / 100].as_secs_f64() * 1e3;
    Ok(Measured {
        per_second: latencies.len() as f64 / elapsed.as_secs_f64(),
        median_ms: percentile(50),
        p99_ms: percentile(99),
    })
}
