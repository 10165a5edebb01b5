//! The tenant itself: the first event of every log.

use serde::{Deserialize, Serialize};

use crate::rules::aggregate;
use crate::{Policy, Refusal, Rules, Timestamp, Verdict};

/// A log holds one tenant, so its stream needs no key.
pub const TENANT_KEY: &str = "";

#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TenantFact {
    Created {
        name: String,
    },
    /// The database was restored from a backup, so events after the one before this may be lost.
    Restored {},
}

#[derive(Clone, Debug, PartialEq)]
pub enum TenantCommand {
    Create { name: String },
    NoteRestore,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tenant {
    pub version: u64,
    pub name: String,
}

aggregate!(Tenant, "tenant", TenantFact);

impl Rules for Tenant {
    type Fact = TenantFact;
    type Intent = TenantCommand;

    fn decide(
        &self,
        command: TenantCommand,
        _: Timestamp,
        _: &Policy,
    ) -> Result<Verdict<TenantFact>, Refusal> {
        match command {
            TenantCommand::Create { .. } if self.exists() => Err(Refusal::NameTaken("tenant")),
            TenantCommand::Create { name } => Ok(Verdict::record(TenantFact::Created { name })),
            TenantCommand::NoteRestore if !self.exists() => Err(Refusal::NotFound("tenant")),
            TenantCommand::NoteRestore => Ok(Verdict::record(TenantFact::Restored {})),
        }
    }

    fn evolve(&mut self, _: Timestamp, fact: TenantFact) {
        match fact {
            TenantFact::Created { name } => self.name = name,
            TenantFact::Restored {} => {}
        }
    }
}
