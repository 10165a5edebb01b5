//! The database's corner of the data directory: its paths, permissions and locks.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::fcntl::OFlag;
use nix::unistd::geteuid;

/// Long enough for crash recovery or a last checkpoint on a slow disk.
const WAIT_LIMIT: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub const DATA: &str = "data";

pub struct Home {
    pub data_dir: PathBuf,
    pub root: PathBuf,
}

impl Home {
    /// Makes whatever is missing, and refuses a place that another user could have prepared.
    pub fn prepare(data_dir: &Path) -> Result<Home> {
        let mut private = DirBuilder::new();
        private.recursive(true).mode(0o700).create(data_dir)?;
        let data_dir = data_dir.canonicalize()?;
        let outer = data_dir.metadata()?;
        ensure!(
            outer.mode() & 0o002 == 0,
            "every user can write there: use a directory inside it, or run chmod o-w on it"
        );

        let root = data_dir.join("postgres");
        private.create(&root)?;
        let inner = root.symlink_metadata()?;
        let us = geteuid();
        let ours = inner.uid() == us.as_raw() || (us.is_root() && inner.uid() == outer.uid());
        ensure!(ours, "{} belongs to another user", root.display());
        fs::set_permissions(&root, Permissions::from_mode(0o700))?;

        let home = Home { data_dir, root };
        private.create(home.server())?;
        // PostgreSQL's account starts from here, and so never needs to enter the parents.
        fs::set_permissions(home.server(), Permissions::from_mode(0o755))?;
        Ok(home)
    }

    pub fn server(&self) -> PathBuf {
        self.root.join("server")
    }

    pub fn data(&self) -> PathBuf {
        self.server().join(DATA)
    }

    pub fn log_path(&self) -> PathBuf {
        self.root.join("server.log")
    }

    pub fn log(&self) -> Result<File> {
        open_private(&self.log_path())
    }

    pub fn holders(&self) -> Result<File> {
        open_private(&self.root.join("holders.lock"))
    }

    /// Keeps every other process from starting, joining or leaving until the file is dropped.
    pub fn enter_gate(&self) -> Result<File> {
        let gate = open_private(&self.root.join("gate.lock"))?;
        wait_until("another process to start or stop the database", || {
            acquired(gate.try_lock())
        })?;
        Ok(gate)
    }

    /// The major version of PostgreSQL that made the data, if there is any.
    pub fn major_version(&self) -> Result<Option<u32>> {
        if !self.data().try_exists()? {
            return Ok(None);
        }
        let path = self.data().join("PG_VERSION");
        let unreadable = || format!("cannot read {}", path.display());
        let text = fs::read_to_string(&path).with_context(unreadable)?;
        Ok(Some(text.trim().parse().with_context(unreadable)?))
    }
}

fn open_private(path: &Path) -> Result<File> {
    OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(OFlag::O_NOFOLLOW.bits())
        .open(path)
        .with_context(|| format!("cannot open {}", path.display()))
}

/// Whether an attempt at a lock got it.
pub fn acquired(attempt: Result<(), TryLockError>) -> Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error).context("cannot lock a file"),
    }
}

/// The outcome of a removal, where it is as good that there was nothing to remove.
pub fn gone(removal: io::Result<()>) -> io::Result<()> {
    match removal {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

pub fn wait_until(awaited: &str, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + WAIT_LIMIT;
    while !done()? {
        if Instant::now() > deadline {
            bail!("waited {} seconds for {awaited}", WAIT_LIMIT.as_secs());
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}
