//! The system account that PostgreSQL runs as: ours, unless we are root, which it refuses.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::unistd::{User, geteuid};

use super::home::Home;

const UNPRIVILEGED_NAMES: [&str; 2] = ["postgres", "nobody"];
/// The rest of our environment may hold secrets, or `PG*` settings meant for another server.
const INHERITED_VARIABLES: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

pub enum Account {
    Ours,
    Other { uid: u32, gid: u32 },
}

impl Account {
    pub fn choose(home: &Home) -> Result<Account> {
        if !geteuid().is_root() {
            return Ok(Account::Ours);
        }
        // Root visiting a user's database leaves it that user's.
        let owner = home.root.metadata()?;
        if owner.uid() != 0 {
            let (uid, gid) = (owner.uid(), owner.gid());
            return Ok(Account::Other { uid, gid });
        }

        let (uid, gid) = match home.data().metadata() {
            Ok(data) if data.uid() != 0 => (data.uid(), data.gid()),
            _ => unprivileged_ids()?,
        };
        let outer = home.data_dir.metadata()?;
        let group_writes = outer.gid() == gid && outer.mode() & 0o020 != 0;
        ensure!(
            outer.uid() != uid && !group_writes,
            "PostgreSQL's account (uid {uid}) could replace the keys there: \
             use a directory that only root can write"
        );
        Ok(Account::Other { uid, gid })
    }

    /// A command in its own process group, which Ctrl-C at our terminal does not reach.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let inherited = INHERITED_VARIABLES
            .into_iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = Command::new(program);
        command.env_clear().envs(inherited).env("LC_ALL", "C");
        command.current_dir("/").stdin(Stdio::null());
        command.process_group(0);
        if let Account::Other { uid, gid } = *self {
            command.uid(uid).gid(gid);
        }
        command
    }

    /// Hands over a directory that root has just made, or has restored from a copy.
    pub fn take_over(&self, directory: &Path) -> Result<()> {
        if let Account::Other { uid, gid } = *self
            && directory.metadata()?.uid() == 0
        {
            let status = Command::new("chown")
                .args(["-R", "-h", &format!("{uid}:{gid}")])
                .arg(directory)
                .status()
                .context("cannot run chown")?;
            ensure!(status.success(), "cannot chown {}", directory.display());
        }
        Ok(())
    }
}

fn unprivileged_ids() -> Result<(u32, u32)> {
    for name in UNPRIVILEGED_NAMES {
        if let Some(user) = User::from_name(name)? {
            return Ok((user.uid.as_raw(), user.gid.as_raw()));
        }
    }
    anyhow::bail!("PostgreSQL refuses to run as root: add a user named postgres")
}
