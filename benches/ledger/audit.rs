//! `counterfoil verify` and `export`, beside a bare `COPY` of the same events.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;
use tokio::process::Command;

use crate::rig::{Rig, Timed, counterfoil, number, report, timed};
use crate::stock::{self, TENANT};

const RUNS: usize = 3;

pub async fn run(rig: &Rig) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let [copied, exported] = ["copy", "export"].map(|name| directory.path().join(name));
    for payments in rig.sizes(40_000, 400_000) {
        let url = stock::payments(rig, payments).await?.url;
        let events = number(&url, "SELECT max(position) FROM events").await?;
        let mut copy = Command::new("psql");
        copy.args(["--no-psqlrc", "--command=COPY events TO STDOUT", &url]);
        let bare = median(&mut copy, Some(&copied)).await?.seconds;
        report(
            format!("Bare `COPY` of {events} events to a file"),
            format!("{bare:.2} s"),
        );
        let compare = |what: &str, ran: &Timed| {
            let (seconds, megabytes) = (ran.seconds, ran.peak_megabytes);
            report(
                format!("`{what}` of {events} events"),
                format!("{seconds:.2} s, {:.1}x; {megabytes} MB", seconds / bare),
            );
        };
        let mut export = counterfoil(&url);
        export.args(["export", "--tenant", TENANT]);
        compare("export", &median(&mut export, Some(&exported)).await?);

        let (mut in_place, mut of_export) = (counterfoil(&url), counterfoil(&url));
        in_place.arg("verify");
        of_export.args(["verify", "--export"]).arg(&exported);
        for (what, mut command) in [("verify", in_place), ("verify --export", of_export)] {
            let ran = median(&mut command, None).await?;
            let verified: Value = serde_json::from_str(&ran.stdout)?;
            ensure!(verified["events"] == events, "{what} skipped events");
            compare(what, &ran);
        }
    }
    Ok(())
}

/// The middle time of several runs, with the highest of their memory peaks.
async fn median(command: &mut Command, output: Option<&Path>) -> Result<Timed> {
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        let output = output.map(File::create).transpose()?;
        runs.push(timed(command, output.map(Into::into)).await?);
    }
    runs.sort_by(|one, other| one.seconds.total_cmp(&other.seconds));
    Ok(Timed {
        peak_megabytes: runs.iter().map(|run| run.peak_megabytes).max().unwrap_or(0),
        ..runs.swap_remove(RUNS / 2)
    })
}
