//! A private PostgreSQL under the data directory, shared by every process that opens it.
//!
//! Processes agree through file locks, which the kernel releases however a process ends:
//!
//! ```text
//! postgres/          closed to other users
//!   gate.lock        exclusive, while a process starts, joins or leaves the server
//!   holders.lock     shared, by every open `Cluster`
//!   server.log
//!   server/          locked by PostgreSQL's own processes, for as long as any lives
//!     data/          the database and its socket
//! ```

mod account;
mod address;
mod binaries;
mod home;
mod server;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::task::spawn_blocking;

use home::{Home, acquired};
use server::Server;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// Where this platform keeps an application's data.
pub fn default_data_dir() -> Result<PathBuf> {
    let directories = directories::ProjectDirs::from("", "", "counterfoil")
        .context("this user has no home directory: pass --data-dir")?;
    Ok(directories.data_local_dir().to_owned())
}

/// One process's hold on the private PostgreSQL. While it is held, a server that dies is started
/// again at the same URL. Dropping it does what [`Cluster::close`] does, but blocks the thread.
pub struct Cluster {
    server: Arc<Server>,
    hold: Option<Hold>,
}

struct Hold {
    holders: File,
    keep_watching: mpsc::Sender<()>,
    watcher: JoinHandle<()>,
}

impl Cluster {
    /// Creates the database, starts it, or joins the running one.
    pub async fn open(data_dir: &Path) -> Result<Cluster> {
        let path = data_dir.to_owned();
        spawn_blocking(move || Self::join(&path))
            .await?
            .with_context(|| format!("cannot open the database in {}", data_dir.display()))
    }

    /// The URL of the database `counterfoil`, for sqlx or psql, good while this is held.
    pub fn url(&self) -> &str {
        self.server.url()
    }

    /// Lets go. The last holder stops the server; the others leave it running.
    pub async fn close(mut self) -> Result<()> {
        spawn_blocking(move || self.leave()).await?
    }

    fn join(data_dir: &Path) -> Result<Cluster> {
        let home = Home::prepare(data_dir)?;
        let _gate = home.enter_gate()?;
        let holders = home.holders()?;
        holders.lock_shared()?;
        let server = Arc::new(Server::locate(home)?);
        server.ensure_running()?;

        let (keep_watching, released) = mpsc::channel();
        let watched = Arc::clone(&server);
        let watcher = thread::spawn(move || {
            while released.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = revive(&watched) {
                    tracing::error!("cannot restart the embedded database: {error:#}");
                }
            }
        });
        let hold = Some(Hold {
            holders,
            keep_watching,
            watcher,
        });
        Ok(Cluster { server, hold })
    }

    fn leave(&mut self) -> Result<()> {
        let Some(hold) = self.hold.take() else {
            return Ok(());
        };
        drop(hold.keep_watching);
        let watched = hold.watcher.join();
        let _gate = self.server.home().enter_gate()?;
        hold.holders.unlock()?;
        if acquired(hold.holders.try_lock())? {
            hold.holders.unlock()?;
            self.server.stop()?;
        }
        watched.ok().context("the database's watcher panicked")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Err(error) = self.leave() {
            tracing::error!("cannot stop the embedded database: {error:#}");
        }
    }
}

fn revive(server: &Server) -> Result<()> {
    if server.is_alive()? {
        return Ok(());
    }
    tracing::warn!("the embedded database has stopped; starting it again");
    let _gate = server.home().enter_gate()?;
    // An empty database must not take the place of the one in use.
    let made_by = server.home().major_version()?;
    made_by.context("its files are gone")?;
    server.ensure_running()
}
