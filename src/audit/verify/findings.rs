//! What is wrong with a log.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

/// The earliest of each check are kept.
pub const MAX_FINDINGS_OF_A_CHECK: usize = 20;

/// Causes first: an edited event also breaks its replay, its money and its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Chain,
    Checkpoint,
    Replay,
    Money,
    Row,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub check: Check,
    /// For a row, that of its stream's first event.
    pub position: i64,
    pub problem: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The text may be a forger's, and is shown on a terminal.
        let problem = self.problem.replace(char::is_control, " ");
        write!(f, "position {}: {problem}", self.position)
    }
}

#[derive(Default)]
pub(super) struct Findings(BTreeMap<Check, BTreeSet<Finding>>);

impl Findings {
    pub fn add(&mut self, check: Check, position: i64, problem: impl Into<String>) {
        let kept = self.0.entry(check).or_default();
        kept.insert(Finding {
            check,
            position,
            problem: problem.into(),
        });
        if kept.len() > MAX_FINDINGS_OF_A_CHECK {
            kept.pop_last();
        }
    }

    pub fn absorb(&mut self, other: Self) {
        for finding in other.into_list() {
            self.add(finding.check, finding.position, finding.problem);
        }
    }

    pub fn into_list(self) -> Vec<Finding> {
        self.0.into_values().flatten().collect()
    }
}
