//! The embedded database, across accounts, paths, crashes and processes.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use counterfoil::embedded::Cluster;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, User, geteuid};
use sqlx::postgres::PgConnectOptions;
use tempfile::TempDir;

use crate::cluster::{Holder, evaluate, execute};

const MAX_POLLS: usize = 6000;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

fn directory(mode: u32) -> TempDir {
    let directory = tempfile::tempdir_in("/tmp").unwrap();
    fs::set_permissions(&directory, Permissions::from_mode(mode)).unwrap();
    directory
}

pub fn data(data_dir: &Path) -> PathBuf {
    data_dir.join("postgres/server/data")
}

pub fn postmaster(data_dir: &Path) -> Option<Pid> {
    let text = fs::read_to_string(data(data_dir).join("postmaster.pid")).ok()?;
    Some(Pid::from_raw(text.lines().next()?.parse().ok()?))
}

fn socket_directory(url: &str) -> PathBuf {
    let options: PgConnectOptions = url.parse().unwrap();
    options.get_socket().unwrap().clone()
}

async fn write_entry(url: &str) {
    let written = execute(url, "CREATE TABLE entry AS SELECT 42 AS amount").await;
    written.unwrap();
}

async fn assert_entry(url: &str) {
    assert_eq!(evaluate(url, "TABLE entry").await.unwrap(), "42");
}

async fn assert_reopens_with_entry(data_dir: &Path) {
    let cluster = Cluster::open(data_dir).await.unwrap();
    assert_entry(cluster.url()).await;
    cluster.close().await.unwrap();
    assert_eq!(postmaster(data_dir), None);
}

async fn refusal(data_dir: &Path) -> String {
    format!("{:#}", Cluster::open(data_dir).await.err().unwrap())
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..MAX_POLLS {
        if holds().await {
            return;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    panic!("it never happened");
}

/// Signals the holder's whole process group, as a terminal does.
fn end_with(mut holder: Holder, signal: Signal) {
    let _kept_open = holder.process.stdin.take();
    killpg(Pid::from_raw(holder.process.id() as i32), signal).unwrap();
    assert_eq!(holder.process.wait().unwrap().signal(), Some(signal as i32));
}

#[tokio::test]
async fn it_is_durable_and_private_under_a_parent_that_stays_closed() {
    let parent = directory(0o700);
    let data_dir = parent.path().join("my ledger+1");
    let cluster = Cluster::open(&data_dir).await.unwrap();
    for (setting, expected) in [
        ("fsync", "on"),
        ("synchronous_commit", "on"),
        ("data_checksums", "on"),
        ("server_encoding", "UTF8"),
        ("max_connections", "300"),
        ("listen_addresses", ""),
    ] {
        let found = evaluate(cluster.url(), &format!("current_setting('{setting}')")).await;
        assert_eq!(found.unwrap(), expected, "{setting}");
    }
    for private in [parent.path(), &data_dir, &socket_directory(cluster.url())] {
        assert_eq!(private.metadata().unwrap().mode() & 0o777, 0o700);
    }
    write_entry(cluster.url()).await;
    drop(cluster);
    assert_eq!(postmaster(&data_dir), None);
    assert_reopens_with_entry(&data_dir).await;
}

#[tokio::test]
async fn psql_and_sqlx_reach_it_under_awkward_paths() {
    let long = "a long name ".repeat(15);
    for name in ["a b+%&'é", "a,b", &format!("{long}/{long}")] {
        let parent = directory(0o700);
        let cluster = Cluster::open(&parent.path().join(name)).await.unwrap();
        write_entry(cluster.url()).await;
        let mut psql = Command::new("psql");
        psql.args(["-XAtc", "TABLE entry", cluster.url()]);
        let output = psql.output().unwrap();
        assert_eq!(output.stdout, b"42\n", "{output:?}");
        let socket = socket_directory(cluster.url());
        cluster.close().await.unwrap();
        assert!(socket.starts_with(parent.path().canonicalize().unwrap()) || !socket.exists());
    }
}

#[tokio::test]
async fn only_a_server_of_our_own_account_can_touch_the_keys() {
    let data_dir = directory(0o755);
    let cluster = Cluster::open(data_dir.path()).await.unwrap();
    let key = data_dir.path().join("secret.key");
    fs::write(&key, "secret").unwrap();
    fs::set_permissions(&key, Permissions::from_mode(0o600)).unwrap();
    let key = key.display();
    let read = evaluate(cluster.url(), &format!("pg_read_file('{key}')")).await;
    let remove = format!("COPY (SELECT WHERE false) TO PROGRAM 'rm -f {key}'");
    let removed = execute(cluster.url(), &remove).await;
    assert_eq!(read.is_err(), geteuid().is_root());
    assert_eq!(removed.is_err(), geteuid().is_root());
}

#[tokio::test]
async fn an_ordinary_user_keeps_a_database_that_root_has_opened() {
    let parent = directory(0o755);
    let program = parent.path().join("suite");
    // By another process, lest a child forked meanwhile hold the file open for writing.
    let mut copy = Command::new("cp");
    copy.arg(std::env::current_exe().unwrap()).arg(&program);
    assert!(copy.status().unwrap().success());
    let nobody = User::from_name("nobody").unwrap().unwrap();
    let as_ordinary_user = || {
        let mut command = Command::new(&program);
        if geteuid().is_root() {
            chown(&parent, Some(nobody.uid.as_raw()), None).unwrap();
            command.uid(nobody.uid.as_raw()).gid(nobody.gid.as_raw());
        }
        command
    };
    let data_dir = parent.path().join("a long name ".repeat(15));
    let holder = Holder::start_with(as_ordinary_user(), &data_dir);
    write_entry(&holder.url).await;
    holder.close();
    assert_reopens_with_entry(&data_dir).await;
    let holder = Holder::start_with(as_ordinary_user(), &data_dir);
    assert_entry(&holder.url).await;
    holder.close();
}

#[tokio::test]
async fn racing_first_starts_share_one_server_which_the_last_to_leave_stops() {
    let data_dir = directory(0o700);
    let path = data_dir.path();
    let [first, second, last] = std::thread::scope(|scope| {
        let starting = [(); 3].map(|()| scope.spawn(|| Holder::start(path)));
        starting.map(|thread| thread.join().unwrap())
    });
    let server = postmaster(path).unwrap();
    write_entry(&first.url).await;
    Cluster::open(path).await.unwrap().close().await.unwrap();
    first.close();
    second.close();
    assert_entry(&last.url).await;
    assert_eq!(postmaster(path), Some(server));
    last.close();
    assert_eq!(postmaster(path), None);
}

#[tokio::test]
async fn the_server_outlives_ctrl_c_and_kill_9_and_is_adopted() {
    let data_dir = directory(0o700);
    let holder = Holder::start(data_dir.path());
    write_entry(&holder.url).await;
    let server = postmaster(data_dir.path()).unwrap();
    end_with(holder, Signal::SIGINT);
    end_with(Holder::start(data_dir.path()), Signal::SIGKILL);
    assert_eq!(postmaster(data_dir.path()), Some(server));
    assert_reopens_with_entry(data_dir.path()).await;
}

#[tokio::test]
async fn commits_survive_kill_9_of_both_processes() {
    let data_dir = directory(0o700);
    let holder = Holder::start(data_dir.path());
    write_entry(&holder.url).await;
    end_with(holder, Signal::SIGKILL);
    kill(postmaster(data_dir.path()).unwrap(), Signal::SIGKILL).unwrap();
    assert_reopens_with_entry(data_dir.path()).await;
    let log = fs::read_to_string(data_dir.path().join("postgres/server.log")).unwrap();
    assert!(log.contains("automatic recovery"), "{log}");
}

#[tokio::test]
async fn a_killed_server_comes_back_at_the_same_url() {
    let data_dir = directory(0o700);
    let cluster = Cluster::open(data_dir.path()).await.unwrap();
    write_entry(cluster.url()).await;
    let killed = postmaster(data_dir.path());
    kill(killed.unwrap(), Signal::SIGKILL).unwrap();
    eventually(async || evaluate(cluster.url(), "1").await.is_ok()).await;
    assert_ne!(postmaster(data_dir.path()), killed);
    assert_entry(cluster.url()).await;
}

#[tokio::test]
async fn a_half_finished_initdb_is_done_again() {
    let data_dir = directory(0o700);
    let unfinished = data(data_dir.path()).with_file_name("unfinished");
    fs::create_dir_all(unfinished.join("base/1")).unwrap();
    fs::write(unfinished.join("PG_VERSION"), "15\n").unwrap();
    let cluster = Cluster::open(data_dir.path()).await.unwrap();
    write_entry(cluster.url()).await;
    assert!(!unfinished.exists());
}

#[tokio::test]
async fn a_plain_copy_opens_and_damage_is_named_but_never_erased() {
    let (original, parent) = (directory(0o700), directory(0o700));
    let cluster = Cluster::open(original.path()).await.unwrap();
    write_entry(cluster.url()).await;
    cluster.close().await.unwrap();
    let copy = parent.path().join("copy");
    let mut cp = Command::new("cp");
    cp.arg("-R").arg(original.path()).arg(&copy);
    assert!(cp.status().unwrap().success());

    for (file, damage, named) in [
        ("PG_VERSION", "99\n", "install PostgreSQL 99"),
        ("PG_VERSION", "", "PG_VERSION"),
        ("postgresql.conf", "no_such_setting = 1", "no_such_setting"),
    ] {
        let path = data(&copy).join(file);
        let sound = fs::read(&path).unwrap();
        fs::write(&path, damage).unwrap();
        let refusal = refusal(&copy).await;
        assert!(refusal.contains(named), "{refusal}");
        fs::write(&path, sound).unwrap();
    }
    assert_reopens_with_entry(&copy).await;
}

#[tokio::test]
async fn a_directory_that_anyone_can_write_is_refused() {
    let data_dir = directory(0o1777);
    assert!(refusal(data_dir.path()).await.contains("every user can"));
    assert_eq!(fs::read_dir(&data_dir).unwrap().count(), 0);
}
