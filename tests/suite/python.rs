//! Runs the scripts in `tests/python`, in a virtual environment that is made on first use.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::LazyLock,
    time::Duration,
};

const SCRIPT_TIMEOUT: Duration = Duration::from_secs(400);
const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python");

static INTERPRETER: LazyLock<PathBuf> = LazyLock::new(|| {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    fs::create_dir_all(scratch).unwrap();
    // Another test process may be installing too.
    let lock = File::create(scratch.join("python.lock")).unwrap();
    lock.lock().unwrap();

    let environment = scratch.join("python");
    let python = environment.join("bin/python");
    let requirements = Path::new(SCRIPTS).join("requirements.txt");
    let installed = environment.join("requirements.txt");
    if fs::read(&installed).ok() != Some(fs::read(&requirements).unwrap()) {
        let mut create = Command::new("python3");
        create.args(["-m", "venv", "--clear"]).arg(&environment);
        succeeded("python3 -m venv", create.output());
        let mut install = Command::new(&python);
        install
            .args(["-m", "pip", "install", "-r"])
            .arg(&requirements);
        succeeded("pip install", install.output());
        fs::copy(requirements, installed).unwrap();
    }
    python
});

/// The environment's Python, with `requirements.txt` installed. Panics if it cannot be made.
pub async fn interpreter() -> &'static Path {
    let made = tokio::task::spawn_blocking(|| INTERPRETER.as_path()).await;
    made.expect("cannot make the Python environment")
}

/// Runs a script and gives its stdout. Panics with its stderr if it fails.
pub async fn run(script: &str, arguments: &[&str]) -> String {
    let mut command = tokio::process::Command::new(interpreter().await);
    command.arg("-B").arg(Path::new(SCRIPTS).join(script));
    command
        .args(arguments)
        .env("no_proxy", "*")
        .kill_on_drop(true);
    let output = tokio::time::timeout(SCRIPT_TIMEOUT, command.output()).await;
    succeeded(script, output.unwrap_or_else(|late| Err(late.into())))
}

fn succeeded(what: &str, output: std::io::Result<Output>) -> String {
    let output = output.unwrap_or_else(|error| panic!("cannot run {what}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{what} failed:\n{stdout}\n{stderr}"
    );
    stdout.into_owned()
}
