//! A loopback proxy in front of a test database, to break the link in chosen ways.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, Executor, PgConnection};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use url::Url;

use crate::cluster::{evaluate, execute, fresh_database};

const REPLY_BUFFER_BYTES: usize = 16 << 10;
/// Query parameters that would lead a client around the proxy, or hide its messages.
const ROUTING_PARAMETERS: [&str; 4] = ["host", "hostaddr", "port", "sslmode"];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Open,
    Frozen,
    Cut,
}

struct Link {
    upstream: watch::Sender<PgConnectOptions>,
    mode: watch::Sender<Mode>,
    /// Apart from `mode`, so that a connection notices even a cut that was restored at once.
    cuts: watch::Sender<()>,
    lose_commit_reply: AtomicBool,
    lost_commit_replies: AtomicUsize,
}

pub struct Proxy {
    url: String,
    link: Arc<Link>,
    listening: JoinHandle<()>,
}

impl Proxy {
    pub async fn start(database_url: &str) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let link = Arc::new(Link {
            upstream: watch::Sender::new(database_url.parse().unwrap()),
            mode: watch::Sender::new(Mode::Open),
            cuts: watch::Sender::new(()),
            lose_commit_reply: AtomicBool::new(false),
            lost_commit_replies: AtomicUsize::new(0),
        });

        let direct = Url::parse(database_url).unwrap();
        let kept = direct
            .query_pairs()
            .filter(|(name, _)| !ROUTING_PARAMETERS.contains(&name.as_ref()));
        let mut url = direct.clone();
        url.set_host(Some("127.0.0.1")).unwrap();
        let port = listener.local_addr().unwrap().port();
        url.set_port(Some(port)).unwrap();
        url.set_query(Some("sslmode=disable"));
        url.query_pairs_mut().extend_pairs(kept);

        Proxy {
            url: url.into(),
            listening: tokio::spawn(Arc::clone(&link).listen(listener)),
            link,
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Drops every connection, and hangs up on new ones.
    pub fn cut(&self) {
        self.link.mode.send_replace(Mode::Cut);
        self.link.cuts.send_replace(());
    }

    /// Accepts connections but passes nothing, not even a hang-up, until restored.
    pub fn freeze(&self) {
        self.link.mode.send_replace(Mode::Frozen);
    }

    pub fn restore(&self) {
        self.link.mode.send_replace(Mode::Open);
    }

    /// New connections go to another server, as they do after a failover.
    pub fn redirect(&self, database_url: &str) {
        self.link
            .upstream
            .send_replace(database_url.parse().unwrap());
    }

    /// Lets the next COMMIT take effect, then drops its connection in place of the reply.
    pub fn lose_next_commit_reply(&self) {
        self.link.lose_commit_reply.store(true, SeqCst);
    }

    pub fn lost_commit_replies(&self) -> usize {
        self.link.lost_commit_replies.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listening.abort();
    }
}

impl Link {
    async fn listen(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        while let Ok((client, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            let mut cuts = self.cuts.subscribe();
            if *self.mode.borrow() == Mode::Cut {
                continue;
            }
            let link = Arc::clone(&self);
            connections.spawn(async move {
                tokio::select! {
                    biased;
                    _ = cuts.changed() => {}
                    _ = link.connect(client) => {}
                }
            });
        }
    }

    async fn connect(&self, client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        self.until_open().await;
        let upstream = self.upstream.borrow().clone();
        let (host, port) = (upstream.get_host(), upstream.get_port());
        let socket_directory = upstream.get_socket().and_then(|path| path.to_str());
        let host = socket_directory.unwrap_or(host);
        if host.starts_with('/') {
            let server = UnixStream::connect(format!("{host}/.s.PGSQL.{port}")).await?;
            self.relay(client, server).await;
        } else {
            let server = TcpStream::connect((host, port)).await?;
            server.set_nodelay(true)?;
            self.relay(client, server).await;
        }
        Ok(())
    }

    async fn relay(&self, mut client: TcpStream, server: impl AsyncRead + AsyncWrite) {
        let (from_client, to_client) = client.split();
        let (from_server, to_server) = tokio::io::split(server);
        let doomed = AtomicBool::new(false);
        tokio::select! {
            _ = self.pass_requests(BufReader::new(from_client), to_server, &doomed) => {}
            _ = self.pass_replies(from_server, to_client, &doomed) => {}
        }
        self.until_open().await;
    }

    async fn pass_requests(
        &self,
        mut client: impl AsyncRead + Unpin,
        mut server: impl AsyncWrite + Unpin,
        doomed: &AtomicBool,
    ) -> io::Result<()> {
        // A message is a type byte, which the first one lacks, and a length that counts itself.
        let mut message = Vec::new();
        loop {
            let length = client.read_u32().await?;
            message.extend(length.to_be_bytes());
            let mut body = (&mut client).take(u64::from(length) - 4);
            body.read_to_end(&mut message).await?;
            self.until_open().await;
            if is_commit(&message) && self.lose_commit_reply.swap(false, SeqCst) {
                doomed.store(true, SeqCst);
            }
            server.write_all(&message).await?;
            message = vec![client.read_u8().await?];
        }
    }

    async fn pass_replies(
        &self,
        mut server: impl AsyncRead + Unpin,
        mut client: impl AsyncWrite + Unpin,
        doomed: &AtomicBool,
    ) -> io::Result<()> {
        let mut buffer = vec![0; REPLY_BUFFER_BYTES];
        while let length @ 1.. = server.read(&mut buffer).await? {
            if doomed.load(SeqCst) {
                self.lost_commit_replies.fetch_add(1, SeqCst);
                break;
            }
            self.until_open().await;
            client.write_all(&buffer[..length]).await?;
        }
        Ok(())
    }

    async fn until_open(&self) {
        let mut mode = self.mode.subscribe();
        mode.wait_for(|mode| *mode == Mode::Open).await.unwrap();
    }
}

fn is_commit(message: &[u8]) -> bool {
    matches!(message, [b'Q', _, _, _, _, query @ ..]
        if query.to_ascii_uppercase().starts_with(b"COMMIT"))
}

#[tokio::test]
async fn a_cut_drops_old_connections_and_new_ones_until_restored() {
    let database = fresh_database().await;
    // Two in a row, so that one has a TCP upstream.
    let inner = Proxy::start(database.url()).await;
    let proxy = Proxy::start(inner.url()).await;
    let mut old = PgConnection::connect(proxy.url()).await.unwrap();
    proxy.cut();
    assert!(old.ping().await.is_err());
    assert!(evaluate(proxy.url(), "1").await.is_err());
    proxy.restore();
    assert_eq!(evaluate(proxy.url(), "1").await.unwrap(), "1");
}

#[tokio::test]
async fn a_freeze_holds_traffic_back_until_restored() {
    let database = fresh_database().await;
    let proxy = Proxy::start(database.url()).await;
    let mut old = PgConnection::connect(proxy.url()).await.unwrap();
    proxy.freeze();
    let mut on_old = old.execute("CREATE TABLE late ()");
    let mut on_new = Box::pin(evaluate(proxy.url(), "1"));
    let either = futures::future::select(&mut on_old, &mut on_new);
    let waited = tokio::time::timeout(Duration::from_millis(300), either).await;
    assert!(waited.is_err());
    assert!(execute(database.url(), "TABLE late").await.is_err());
    proxy.restore();
    on_old.await.unwrap();
    assert_eq!(on_new.await.unwrap(), "1");
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_takes_effect() {
    let database = fresh_database().await;
    let proxy = Proxy::start(database.url()).await;
    proxy.lose_next_commit_reply();
    for (table, answered) in [("first", false), ("second", true)] {
        let mut connection = PgConnection::connect(proxy.url()).await.unwrap();
        let mut transaction = connection.begin().await.unwrap();
        let create = format!("CREATE TABLE {table} ()");
        transaction.execute(create.as_str()).await.unwrap();
        assert_eq!(transaction.commit().await.is_ok(), answered);
        assert_eq!(proxy.lost_commit_replies(), 1);
        let read = format!("TABLE {table}");
        execute(database.url(), &read).await.unwrap();
    }
}
