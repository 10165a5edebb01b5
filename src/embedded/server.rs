//! Creates, starts and stops the server. Whoever does so holds the gate.

use std::fs::{self, File, Permissions};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};

use super::account::Account;
use super::address::{Address, NAME, PORT};
use super::binaries;
use super::home::{DATA, Home, acquired, gone, wait_until};

/// Where a database is made. It becomes `DATA` only when it is whole.
const UNFINISHED: &str = "unfinished";
/// A log that has outgrown this is emptied at the next start.
const MAX_LOG_BYTES: u64 = 16 << 20;
const QUOTED_LOG_BYTES: u64 = 1000;

/// Given at every start, so that no configuration file can undo them. The socket's directory is
/// relative to the data, which keeps it private and its path short.
const FIXED_SETTINGS: [&str; 5] = [
    "listen_addresses=",
    "unix_socket_directories=.",
    "unix_socket_permissions=0700",
    "fsync=on",
    "synchronous_commit=on",
];

/// Written once to `postgresql.conf`, where an operator may change them.
const TUNING: &str = "
max_connections = 300
shared_buffers = 256MB
max_wal_size = 4GB
checkpoint_timeout = 15min
random_page_cost = 1.1
jit = off
timezone = 'UTC'
log_timezone = 'UTC'
log_checkpoints = off
";

// Lines of `postmaster.pid`, from zero.
const SOCKET_DIRECTORY_LINE: usize = 4;
const STATUS_LINE: usize = 7;

pub struct Server {
    home: Home,
    account: Account,
    bin: PathBuf,
    address: Address,
}

impl Server {
    pub fn locate(home: Home) -> Result<Server> {
        let account = Account::choose(&home)?;
        Ok(Server {
            bin: binaries::find(&account, home.major_version()?)?,
            address: Address::of(&home.data())?,
            account,
            home,
        })
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn url(&self) -> &str {
        &self.address.url
    }

    /// Whether any of PostgreSQL's processes lives. Unlike a process id, the lock that they
    /// inherit cannot outlast them, be reused, or miss a backend whose parent was killed.
    pub fn is_alive(&self) -> Result<bool> {
        Ok(!acquired(self.directory()?.try_lock_shared())?)
    }

    pub fn ensure_running(&self) -> Result<()> {
        let directory = self.directory()?;
        let mut vacant = false;
        wait_until("an earlier PostgreSQL to come up or end", || {
            vacant = acquired(directory.try_lock())?;
            Ok(vacant || self.is_ready())
        })?;
        if !vacant {
            return Ok(());
        }

        let log = self.home.log()?;
        if log.metadata()?.len() > MAX_LOG_BYTES {
            log.set_len(0)?;
        }
        if self.home.major_version()?.is_none() {
            self.create(&directory)?;
        }
        self.start(directory)
    }

    /// A fast shutdown: ends the sessions, and takes a checkpoint.
    pub fn stop(&self) -> Result<()> {
        let mut asked = false;
        wait_until("PostgreSQL to stop", || {
            if !self.is_alive()? {
                return Ok(true);
            }
            if !asked {
                let mut pg_ctl = self.command("pg_ctl", DATA, &self.directory()?)?;
                pg_ctl.args(["stop", "--mode=fast", "--no-wait", "--silent"]);
                asked = pg_ctl.stderr(Stdio::null()).status()?.success();
            }
            Ok(false)
        })
    }

    fn create(&self, directory: &File) -> Result<()> {
        let unfinished = self.home.server().join(UNFINISHED);
        gone(fs::remove_dir_all(&unfinished))?;
        fs::create_dir(&unfinished)?;
        self.account.take_over(&unfinished)?;

        // The C locale, because an upgrade of the system's collations would corrupt indexes.
        let mut initdb = self.command("initdb", UNFINISHED, directory)?;
        initdb.args(["--encoding=UTF8", "--locale=C", "--data-checksums"]);
        initdb.args(["--auth-local=trust", "--auth-host=reject"]);
        initdb.args(["--no-instructions", "--username", NAME]);
        ensure!(initdb.status()?.success(), self.failure("initdb failed"));

        let configuration = unfinished.join("postgresql.conf");
        let mut configuration = File::options().append(true).open(configuration)?;
        configuration.write_all(TUNING.as_bytes())?;
        configuration.sync_all()?;

        let (script, mut writer) = std::io::pipe()?;
        writeln!(writer, "CREATE DATABASE {NAME}")?;
        drop(writer);
        let mut session = self.command("postgres", UNFINISHED, directory)?;
        session.args(["--single", "-c", "exit_on_error=on", "postgres"]);
        let created = session.stdin(script).status()?.success();
        ensure!(created, self.failure("CREATE DATABASE failed"));

        fs::rename(unfinished, self.home.data())?;
        for parent in [&self.home.server(), &self.home.root, &self.home.data_dir] {
            File::open(parent)?.sync_all()?;
        }
        Ok(())
    }

    fn start(&self, directory: File) -> Result<()> {
        let data = self.home.data();
        self.account.take_over(&data)?;
        fs::set_permissions(&data, Permissions::from_mode(0o700))?;
        // PostgreSQL would take a reused or unreaped process id for a running server. Files from a
        // server that someone started by hand, which holds no lock, are left for it to judge.
        if self.pid_file_says(SOCKET_DIRECTORY_LINE, ".") {
            gone(fs::remove_file(data.join(format!(".s.PGSQL.{PORT}.lock"))))?;
            gone(fs::remove_file(data.join("postmaster.pid")))?;
        }

        let mut postgres = self.command("postgres", DATA, &directory)?;
        postgres.args(["-p", &PORT.to_string()]);
        postgres.args(FIXED_SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        let mut child = postgres.spawn().context("cannot run postgres")?;
        // From here only PostgreSQL holds the lock.
        drop((postgres, directory));
        let reaper = std::thread::spawn(move || child.wait());
        wait_until("PostgreSQL to start", || {
            let running = !reaper.is_finished();
            ensure!(running, self.failure("PostgreSQL did not start"));
            Ok(self.is_ready())
        })
    }

    fn is_ready(&self) -> bool {
        self.pid_file_says(STATUS_LINE, "ready") && self.address.is_listening()
    }

    fn pid_file_says(&self, line: usize, expected: &str) -> bool {
        let bytes = fs::read(self.home.data().join("postmaster.pid")).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        text.lines().nth(line).map(str::trim) == Some(expected)
    }

    fn directory(&self) -> Result<File> {
        Ok(File::open(self.home.server())?)
    }

    /// Runs a program on the data named `data`, with the open `directory` as its descriptor 3.
    /// That passes on the lock, and on Linux lets another account reach the data through parents
    /// that it may not enter. Safe Rust can set only descriptors 0 to 2, so a shell moves it.
    fn command(&self, program: &str, data: &str, directory: &File) -> Result<Command> {
        let parent = match self.account {
            Account::Other { .. } if cfg!(target_os = "linux") => PathBuf::from("/proc/self/fd/3"),
            _ => self.home.server(),
        };
        let mut command = self.account.command("/bin/sh");
        command.args(["-c", r#"exec "$0" "$@" 3>&1 1>&2"#]);
        command.arg(self.bin.join(program));
        command.env("PGDATA", parent.join(data));
        command.stdout(directory.try_clone()?);
        command.stderr(self.home.log()?);
        Ok(command)
    }

    fn failure(&self, what: &str) -> anyhow::Error {
        let ending = self.log_ending().unwrap_or_else(|error| error.to_string());
        anyhow!("{what}; {} ends:\n{ending}", self.home.log_path().display())
    }

    fn log_ending(&self) -> Result<String> {
        let mut log = self.home.log()?;
        let start = log.metadata()?.len().saturating_sub(QUOTED_LOG_BYTES);
        log.seek(SeekFrom::Start(start))?;
        let mut bytes = Vec::new();
        log.take(QUOTED_LOG_BYTES).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
    }
}
