//! `counterfoil verify`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use counterfoil_aggregates::TenantId;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;

use super::output::{Exit, is_broken_pipe, print_json, progress};
use super::settings::{Database, EveryTenant};
use crate::audit::verify::{ExportFile, Report, Witnesses};
use crate::audit::{Checkpoint, PublicKey};
use crate::ledger::Ledger;

const MAX_CHECKPOINT_FILE_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    tenants: EveryTenant,

    /// Check this export, with no database.
    #[arg(long, env = "COUNTERFOIL_EXPORT", value_name = "FILE")]
    export: Option<PathBuf>,

    /// A file of one or more checkpoints, each of which the log must still hold. May be repeated.
    #[arg(long, env = "COUNTERFOIL_CHECKPOINT", value_name = "FILE")]
    checkpoint: Vec<PathBuf>,

    /// The keys that may have signed them, separated by commas. Defaults to those that the secret keys give.
    #[arg(
        long,
        env = "COUNTERFOIL_PUBLIC_KEY",
        value_name = "KEY",
        value_delimiter = ','
    )]
    public_key: Vec<PublicKey>,
}

pub async fn run(database: Database, args: Args) -> Result<Exit> {
    let mut verdict = Verdict {
        witnesses: args.witnesses(&database)?,
        found: false,
    };
    let only = args.tenants.tenant.as_deref();
    match &args.export {
        Some(path) => verdict.of_export(path, only).await?,
        None => {
            let verify = async |ledger: &Ledger| verdict.of_database(ledger, &args.tenants).await;
            database.with(verify).await?;
        }
    }
    // What is left is of no log that was checked.
    while let Some(stray) = verdict.witnesses.checkpoints.first().cloned() {
        verdict.witnesses_of(stray.tenant_id);
        let named = |name| name == stray.tenant || name == stray.tenant_id.to_string();
        ensure!(
            only.is_none_or(named) || verdict.found,
            "a checkpoint is of the tenant {:?}, which --tenant leaves out",
            stray.tenant
        );
        verdict.tell(&Report::of_missing_log(&stray))?;
    }
    Ok(Exit::found_if(verdict.found))
}

impl Args {
    fn witnesses(&self, database: &Database) -> Result<Witnesses> {
        let mut witnesses = Witnesses {
            checkpoints: Vec::new(),
            trusted: self.public_key.clone(),
        };
        for path in &self.checkpoint {
            let read =
                checkpoints(path).with_context(|| format!("--checkpoint {}", path.display()));
            witnesses.checkpoints.extend(read?);
        }
        if witnesses.trusted.is_empty() && !witnesses.checkpoints.is_empty() {
            let keyring = database.existing_keyring()?.context(
                "a checkpoint needs --public-key, the key that `counterfoil secret public-key` gave you",
            )?;
            witnesses.trusted = PublicKey::all(&keyring);
        }
        Ok(witnesses)
    }
}

/// One after another, as `checkpoint` prints them or a `checkpoint.created` webhook carries them.
fn checkpoints(path: &Path) -> Result<Vec<Checkpoint>> {
    let mut text = String::new();
    DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(File::open(path)?)
        .take(MAX_CHECKPOINT_FILE_BYTES)
        .read_to_string(&mut text)?;
    ensure!(
        (text.len() as u64) < MAX_CHECKPOINT_FILE_BYTES,
        "it must be under {} MiB",
        MAX_CHECKPOINT_FILE_BYTES >> 20
    );
    let values = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
    let checkpoints = values.map(|value| {
        let value = value?;
        serde::Deserialize::deserialize(value.get("data").unwrap_or(&value))
    });
    let checkpoints: serde_json::Result<Vec<Checkpoint>> = checkpoints.collect();
    let checkpoints = checkpoints.context("it is not a checkpoint")?;
    ensure!(!checkpoints.is_empty(), "it is empty");
    Ok(checkpoints)
}

struct Verdict {
    /// Each checkpoint leaves when its log is checked.
    witnesses: Witnesses,
    found: bool,
}

impl Verdict {
    async fn of_export(&mut self, path: &Path, only: Option<&str>) -> Result<()> {
        let named = || format!("--export {}", path.display());
        let export = ExportFile::open(path).with_context(named)?;
        let (tenant, id) = (&export.header().tenant, export.header().tenant_id);
        if only.is_some_and(|name| name != tenant && name != id.to_string()) {
            bail!("the export is of the tenant {tenant:?}, which --tenant leaves out");
        }
        let progress = progress(format!("verifying {}", path.display()));
        let report = export.verify(self.witnesses_of(id), progress).await;
        self.tell(&report.with_context(named)?)
    }

    async fn of_database(&mut self, ledger: &Ledger, tenants: &EveryTenant) -> Result<()> {
        let tenants = tenants.find(ledger).await?;
        if tenants.is_empty() {
            eprintln!("counterfoil: this database has no tenants");
        }
        for (name, id) in tenants {
            let progress = progress(format!("verifying {name}"));
            let report = ledger.verify(id, self.witnesses_of(id), progress).await;
            self.tell(&report.with_context(|| format!("cannot verify {name}"))?)?;
        }
        Ok(())
    }

    fn witnesses_of(&mut self, tenant: TenantId) -> Witnesses {
        let all = &mut self.witnesses.checkpoints;
        let checkpoints = all.extract_if(.., |checkpoint| checkpoint.tenant_id == tenant);
        Witnesses {
            checkpoints: checkpoints.collect(),
            trusted: self.witnesses.trusted.clone(),
        }
    }

    fn tell(&mut self, report: &Report) -> Result<()> {
        if let Some(first) = report.findings.first() {
            self.found = true;
            eprintln!("counterfoil: {:?} fails at {first}", report.tenant);
        }
        match print_json(report) {
            // A closed pipe must not turn a failure into exit status 0.
            Err(error) if !is_broken_pipe(&error) => Err(error),
            _ => Ok(()),
        }
    }
}
