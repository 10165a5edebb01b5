//! How clients reach the server's socket, however long the path to it is.

use std::fs::{File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;
use url::form_urlencoded::byte_serialize;

/// The name of both the role and the database.
pub const NAME: &str = "counterfoil";
/// Only part of the socket's name: nothing listens on TCP.
pub const PORT: u16 = 5432;
/// A socket's whole path must fit in 104 bytes on macOS, and 108 on Linux.
const MAX_DIRECTORY_BYTES: usize = 88;

pub struct Address {
    pub url: String,
    socket: PathBuf,
    _shortcut: Option<(TempDir, File)>,
}

impl Address {
    pub fn of(directory: &Path) -> Result<Address> {
        // psql reads a comma as the start of another host.
        let direct = directory
            .to_str()
            .filter(|path| path.len() <= MAX_DIRECTORY_BYTES && !path.contains(','));
        let (host, shortcut) = match direct {
            Some(path) => (path.to_owned(), None),
            None => {
                // Not $TMPDIR, which may be too long as well.
                let shortcut = tempfile::Builder::new()
                    .prefix("counterfoil-")
                    .permissions(Permissions::from_mode(0o700))
                    .tempdir_in("/tmp")
                    .context("cannot make a short path to the socket")?;
                let link = shortcut.path().join("socket");
                symlink(directory, &link)?;
                // systemd's sweep of old files in /tmp passes over a locked directory.
                let in_use = File::open(shortcut.path())?;
                in_use.lock()?;
                (link.display().to_string(), Some((shortcut, in_use)))
            }
        };
        // psql does not read `+` as a space.
        let encoded = String::from_iter(byte_serialize(host.as_bytes())).replace('+', "%20");
        Ok(Address {
            url: format!(
                "postgres://{NAME}@localhost:{PORT}/{NAME}?host={encoded}&sslmode=disable"
            ),
            socket: Path::new(&host).join(format!(".s.PGSQL.{PORT}")),
            _shortcut: shortcut,
        })
    }

    pub fn is_listening(&self) -> bool {
        UnixStream::connect(&self.socket).is_ok()
    }
}
