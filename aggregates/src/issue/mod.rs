//! An issue: whatever needs a person. Concluding one changes no payment or refund.

mod types;

use std::fmt::Display;

use serde::{Deserialize, Serialize};

pub use self::types::{IssueType, Severity};
use crate::rules::{aggregate, words};
use crate::{Money, Policy, Refusal, Rules, StreamId, TenantId, Timestamp, Verdict};

/// Who concludes an issue that resolves itself.
pub const SYSTEM: &str = "system";

words! {
    #[derive(Default)]
    "snake_case"
    pub enum IssueStatus { #[default] Open, Resolved, Ignored }
}

/// What an issue is about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub channel: String,
    pub business_no: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payment_no: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order_no: Option<String>,
}

impl Subject {
    pub fn new(channel: &str, business_no: &str) -> Self {
        Self {
            channel: channel.to_owned(),
            business_no: business_no.to_owned(),
            ..Self::default()
        }
    }

    /// There is one issue per type, channel and business number. Neither of the first two can hold a slash.
    pub fn issue_id(&self, tenant: TenantId, kind: IssueType) -> StreamId {
        tenant.stream::<Issue>(
            &[
                kind.into(),
                self.channel.as_str(),
                self.business_no.as_str(),
            ]
            .join("/"),
        )
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    #[serde(rename = "type")]
    pub kind: IssueType,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actual: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub money: Option<Money>,
    /// One sentence.
    pub detail: String,
}

impl Finding {
    pub fn new(kind: IssueType, detail: impl Into<String>) -> Self {
        Self {
            kind,
            detail: detail.into(),
            ..Self::default()
        }
    }

    pub fn comparing(self, expected: impl Display, actual: impl Display) -> Self {
        Self {
            expected: Some(expected.to_string()),
            actual: Some(actual.to_string()),
            ..self
        }
    }

    pub fn comparing_money(self, expected: Money, actual: Money) -> Self {
        if expected.currency == actual.currency {
            self.comparing(expected.amount, actual.amount)
        } else {
            self.comparing(expected, actual)
        }
    }

    /// The money at stake.
    pub fn over(self, money: Money) -> Self {
        Self {
            money: Some(money),
            ..self
        }
    }

    fn has_same_facts(&self, other: &Self) -> bool {
        self.expected == other.expected && self.actual == other.actual && self.money == other.money
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub by: String,
    pub note: String,
}

#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum IssueFact {
    Opened {
        subject: Subject,
        finding: Finding,
    },
    Reopened {
        finding: Finding,
    },
    /// An open issue met other facts, such as a third serial, which must not be dropped.
    Extended {
        finding: Finding,
    },
    Resolved(Note),
    Ignored(Note),
    Commented(Note),
}

#[derive(Clone, Debug, PartialEq)]
pub enum IssueCommand {
    Find {
        subject: Subject,
        finding: Finding,
    },
    /// Automatic resolution, which never replaces a person's conclusion.
    Clear {
        reason: String,
    },
    Resolve(Note),
    Ignore(Note),
    Comment(Note),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Issue {
    pub version: u64,
    pub subject: Subject,
    pub status: IssueStatus,
    /// The latest finding.
    pub finding: Finding,
    /// Earlier findings with other facts.
    pub earlier: Vec<Finding>,
    pub detected_at: Timestamp,
    pub updated_at: Timestamp,
    pub conclusion: Option<(Timestamp, Note)>,
}

aggregate!(Issue, "issue", IssueFact);

impl Rules for Issue {
    type Fact = IssueFact;
    type Intent = IssueCommand;

    fn decide(
        &self,
        command: IssueCommand,
        _: Timestamp,
        _: &Policy,
    ) -> Result<Verdict<IssueFact>, Refusal> {
        match command {
            IssueCommand::Find { subject, finding } => Ok(self.find(subject, finding)),
            IssueCommand::Clear { reason } => {
                // Returning one duplicate does not return the others.
                let several =
                    self.finding.kind == IssueType::PaymentDuplicate && !self.earlier.is_empty();
                let note = Note {
                    by: SYSTEM.to_owned(),
                    note: reason,
                };
                Ok(Verdict::record_if(
                    self.is_open() && !several,
                    IssueFact::Resolved(note),
                ))
            }
            _ if !self.exists() => Err(Refusal::NotFound("issue")),
            IssueCommand::Resolve(note) => {
                self.conclude(IssueStatus::Resolved, note, IssueFact::Resolved)
            }
            IssueCommand::Ignore(note) => {
                self.conclude(IssueStatus::Ignored, note, IssueFact::Ignored)
            }
            IssueCommand::Comment(note) => Ok(Verdict::record(IssueFact::Commented(note))),
        }
    }

    fn evolve(&mut self, at: Timestamp, fact: IssueFact) {
        self.updated_at = at;
        match fact {
            IssueFact::Opened { subject, finding } => {
                (self.subject, self.finding, self.detected_at) = (subject, finding, at)
            }
            IssueFact::Reopened { finding } => {
                (self.status, self.conclusion, self.detected_at) = (IssueStatus::Open, None, at);
                self.replace_finding(finding);
            }
            IssueFact::Extended { finding } => self.replace_finding(finding),
            IssueFact::Resolved(note) => {
                (self.status, self.conclusion) = (IssueStatus::Resolved, Some((at, note)))
            }
            IssueFact::Ignored(note) => {
                (self.status, self.conclusion) = (IssueStatus::Ignored, Some((at, note)))
            }
            IssueFact::Commented(_) => {}
        }
    }
}

impl Issue {
    pub fn is_open(&self) -> bool {
        self.exists() && self.status == IssueStatus::Open
    }

    fn find(&self, subject: Subject, finding: Finding) -> Verdict<IssueFact> {
        if !self.exists() {
            return Verdict::record(IssueFact::Opened { subject, finding });
        }
        if IssueType::OF_STATEMENTS.contains(&finding.kind) {
            return self.find_on_statement(finding);
        }
        let new_facts = !self
            .earlier
            .iter()
            .chain([&self.finding])
            .any(|known| known.has_same_facts(&finding));
        match self.status {
            IssueStatus::Open => Verdict::record_if(new_facts, IssueFact::Extended { finding }),
            IssueStatus::Resolved => Verdict::record_if(
                new_facts || finding.kind.is_found_anew(),
                IssueFact::Reopened { finding },
            ),
            IssueStatus::Ignored => Verdict::record_if(new_facts, IssueFact::Reopened { finding }),
        }
    }

    /// A file can be corrected and then corrected back, so only the latest facts count.
    /// A person's conclusion stands until they differ.
    fn find_on_statement(&self, finding: Finding) -> Verdict<IssueFact> {
        let new_facts = !self.finding.has_same_facts(&finding);
        match &self.conclusion {
            None => Verdict::record_if(new_facts, IssueFact::Extended { finding }),
            Some((_, note)) => Verdict::record_if(
                new_facts || note.by == SYSTEM,
                IssueFact::Reopened { finding },
            ),
        }
    }

    fn conclude(
        &self,
        status: IssueStatus,
        note: Note,
        fact: fn(Note) -> IssueFact,
    ) -> Result<Verdict<IssueFact>, Refusal> {
        Refusal::unless_written("note", &note.note)?;
        match &self.conclusion {
            Some((_, given)) if self.status == status && *given == note => Ok(Verdict::no_change()),
            Some(_) if self.status == status => Err(Refusal::IssueConcluded),
            _ => Ok(Verdict::record(fact(note))),
        }
    }

    fn replace_finding(&mut self, finding: Finding) {
        let replaced = std::mem::replace(&mut self.finding, finding);
        if !replaced.has_same_facts(&self.finding) {
            self.earlier.push(replaced);
        }
    }
}
