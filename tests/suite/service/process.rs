//! The binary as a process: a command that ends, or a node that serves.

use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{BINARY, PATIENCE, SECRET_KEY, eventually};

/// The binary, with this database and the tests' secret key.
pub fn counterfoil(database_url: &str) -> Command {
    let mut command = Command::new(BINARY);
    command
        .env("DATABASE_URL", database_url)
        .env("COUNTERFOIL_SECRET_KEY", SECRET_KEY);
    command.env_remove("RUST_LOG").kill_on_drop(true);
    command
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub async fn run(command: &mut Command) -> Ran {
    let output = tokio::time::timeout(PATIENCE, command.output())
        .await
        .expect("the command hung")
        .unwrap();
    let lossy = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran {
        code: output.status.code(),
        stdout: lossy(&output.stdout),
        stderr: lossy(&output.stderr),
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    /// What a command that succeeded printed.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.exits(0).stdout).unwrap()
    }
}

/// A `serve` process. Dropping it kills it.
pub struct Node {
    pub url: String,
    process: Child,
    log: Arc<Mutex<String>>,
}

impl Node {
    pub async fn start(database_url: &str, flags: &[&str]) -> Self {
        Self::spawn(counterfoil(database_url).arg("serve").args(flags)).await
    }

    /// `command` runs `serve`, or something like it.
    pub async fn spawn(command: &mut Command) -> Self {
        let mut process = command
            .env("COUNTERFOIL_LISTEN", "127.0.0.1:0")
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();
        let log = Arc::new(Mutex::new(String::new()));
        let written = log.clone();
        let reading = tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                written.lock().unwrap().extend([&line, "\n"]);
            }
        });
        let url = eventually("the node listens", async || {
            let (ended, log) = (reading.is_finished(), log.lock().unwrap());
            let address = log
                .split_once("listening on ")
                .and_then(|(_, rest)| rest.split(['\n', '"']).next());
            assert!(address.is_some() || !ended, "the node ended:\n{log}");
            address.map(str::to_owned)
        });
        Self {
            url: url.await,
            process,
            log,
        }
    }

    /// All that it has written to stderr.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
        // On a busy machine, its threads run on for a while after the signal is sent.
        if signal == Signal::SIGSTOP {
            waitid(Id::Pid(self.pid()), WaitPidFlag::WSTOPPED).unwrap();
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().unwrap() as i32)
    }

    pub async fn kill(&mut self) {
        self.process.kill().await.unwrap();
    }

    /// Asks it to stop, and waits.
    pub async fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        tokio::time::timeout(PATIENCE, self.process.wait())
            .await
            .expect("the node did not stop")
            .unwrap()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "the log of {} ends:\n{}",
                self.url,
                lines[lines.len().saturating_sub(30)..].join("\n")
            );
        }
    }
}
