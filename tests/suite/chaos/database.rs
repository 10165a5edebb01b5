//! A primary and its synchronous standby, which belong to one test and so can be wrecked.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use nix::sys::signal::{Signal, kill};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::task::spawn_blocking;

use crate::cluster::{Holder, evaluate, execute};
use crate::embedded::{data, postmaster};
use crate::proxy::Proxy;
use crate::service::{eventually, run};

/// Each standby inherits these with its copy. So once promoted, it waits for a standby of its own.
const SETTINGS: [&str; 4] = [
    "synchronous_standby_names = standby",
    "wal_keep_size = '128MB'",
    "wal_recycle = off",
    "wal_retrieve_retry_interval = '200ms'",
];
/// The kernel answers every write to it with ENOSPC, for any user.
const FULL_DEVICE: &str = "/dev/full";
pub const AWAITS_STANDBY: &str =
    "EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')";

/// Whenever it dies, its holder starts it again, as a service manager would.
pub struct Server {
    holder: Holder,
    directory: TempDir,
}

impl Server {
    /// Its commits wait for a standby that it does not have yet.
    pub async fn primary() -> Self {
        let server = Self::open(tempfile::tempdir().unwrap()).await;
        for setting in SETTINGS {
            let statement = format!("ALTER SYSTEM SET {setting}");
            execute(server.url(), &statement).await.unwrap();
        }
        server.until("pg_reload_conf()").await;
        server
    }

    async fn open(directory: TempDir) -> Self {
        let open = move || Self {
            holder: Holder::start(directory.path()),
            directory,
        };
        spawn_blocking(open).await.unwrap()
    }

    pub fn url(&self) -> &str {
        &self.holder.url
    }

    pub async fn sql(&self, expression: &str) -> String {
        evaluate(self.url(), expression).await.unwrap()
    }

    /// Waits until it is up and the condition holds.
    pub async fn until(&self, condition: &str) {
        eventually(condition, async || {
            let value = evaluate(self.url(), condition).await;
            value.ok().filter(|value| value == "true")
        })
        .await;
    }

    pub fn times_logged(&self, words: &str) -> usize {
        let log = fs::read(self.directory.path().join("postgres/server.log")).unwrap();
        String::from_utf8_lossy(&log).matches(words).count()
    }

    pub fn kill(&self) {
        kill(postmaster(self.directory.path()).unwrap(), Signal::SIGKILL).unwrap();
    }

    /// Puts the first WAL segment that does not exist yet on a full device. Removing the returned link frees space.
    pub async fn fill_disk(&self) -> PathBuf {
        assert!(Path::new(FULL_DEVICE).exists(), "this needs {FULL_DEVICE}");
        let wal = data(self.directory.path()).join("pg_wal");
        for ahead in 1..10 {
            let name = format!(
                "pg_walfile_name(pg_current_wal_insert_lsn()
                     + {ahead} * pg_size_bytes(current_setting('wal_segment_size')))"
            );
            let segment = wal.join(self.sql(&name).await);
            if symlink(FULL_DEVICE, &segment).is_ok() {
                return segment;
            }
        }
        panic!("cannot make a link in {}", wal.display());
    }
}

pub struct Pair {
    /// What the standby streams through.
    pub link: Proxy,
    pub standby: Server,
    pub primary: Server,
}

impl Pair {
    /// Gives a primary a new standby.
    pub async fn around(primary: Server) -> Self {
        let (link, standby) = standby_of(&primary).await;
        let pair = Self {
            link,
            standby,
            primary,
        };
        pair.until_in_step().await;
        pair
    }

    pub fn url(&self) -> &str {
        self.primary.url()
    }

    pub async fn until_in_step(&self) {
        let streaming =
            "SELECT bool_or(sync_state = 'sync' AND state = 'streaming') FROM pg_stat_replication";
        self.primary.until(streaming).await;
    }

    /// Fences and kills the primary, promotes the standby, and gives that a standby of its own.
    pub async fn fail_over(&mut self, clients: &[Proxy]) {
        clients.iter().chain([&self.link]).for_each(Proxy::cut);
        self.primary.kill();
        assert_eq!(self.standby.sql("pg_promote()").await, "true");
        for client in clients {
            client.redirect(self.standby.url());
            client.restore();
        }
        let (link, standby) = standby_of(&self.standby).await;
        self.link = link;
        let promoted = std::mem::replace(&mut self.standby, standby);
        let dead = std::mem::replace(&mut self.primary, promoted);
        spawn_blocking(|| drop(dead)).await.unwrap();
        self.until_in_step().await;
    }
}

async fn standby_of(primary: &Server) -> (Proxy, Server) {
    let (link, directory) = (
        Proxy::start(primary.url()).await,
        tempfile::tempdir().unwrap(),
    );
    let programs = primary.sql("SELECT setting FROM pg_config WHERE name = 'BINDIR'");
    let copy = data(directory.path());
    let mut backup = Command::new(Path::new(&programs.await).join("pg_basebackup"));
    backup
        .args([
            "--write-recovery-conf",
            "--checkpoint=fast",
            "--wal-method=fetch",
        ])
        .args(["--no-sync", "--no-manifest"])
        .arg(format!("--dbname={}&application_name=standby", link.url()))
        .arg("--pgdata")
        .arg(&copy);
    run(&mut backup).await.exits(0);
    // The primary's socket is among its data, and this names a process that still lives.
    fs::remove_file(copy.join(".s.PGSQL.5432.lock")).unwrap();
    (link, Server::open(directory).await)
}
