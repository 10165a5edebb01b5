//! How money that we send is tracked to its end. Refunds and confirms share these rules.

mod facts;
mod reports;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

pub use self::facts::TransferFact;
use crate::report::{Receipt, Report};
use crate::rules::words;
use crate::schedule::{Action, Need, Slot, backoff};
use crate::{Money, Policy, Refusal, Timestamp};

words! {
    /// `CREATED`: recorded; the channel may or may not have it. `REFUNDING`: the channel has it.
    #[derive(Default)]
    "SCREAMING_SNAKE_CASE"
    pub enum TransferStatus { #[default] Created, Refunding, Succeeded, Failed }
}

words! {
    /// The channel's reply to one send. `unknown` is no answer.
    "snake_case"
    pub enum Answer { Accepted, RefusedForNow, RefusedForGood }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sending {
    pub at: Timestamp,
    pub answer: Option<Answer>,
}

#[derive(Clone, Debug, PartialEq)]
#[expect(
    clippy::large_enum_variant,
    reason = "the commands that hold it box it whole"
)]
pub enum TransferCommand {
    Send,
    /// A query is being handed out.
    Ask,
    Report(Report),
    RequestAbandon {
        user: String,
        evidence: String,
    },
    ApproveAbandon {
        user: String,
        evidence: Option<String>,
    },
}

/// What a command showed. Refunds and confirms each turn these into their own issues.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Sign {
    QueryNow,
    QueryAgain,
    Readable,
    Unreadable,
    Overdue,
    Succeeded,
    Failed,
    LateSuccess,
    Reversed,
    OtherAmount(Money),
    SecondSerial(String),
}

#[derive(Default)]
pub(crate) struct Step {
    pub fact: Option<TransferFact>,
    pub signs: Vec<Sign>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    pub money: Money,
    pub status: TransferStatus,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub sends: Vec<Sending>,
    pub resend_wanted: bool,
    pub spent: Decimal,
    /// It succeeded, and a later query said that it failed.
    pub reversed: bool,
    pub abandon_requested_by: Option<String>,
    pub receipt: Receipt,
}

impl Transfer {
    pub(crate) fn new(money: Money, created_at: Timestamp) -> Self {
        Self {
            money,
            created_at,
            ..Self::default()
        }
    }

    pub fn is_in_flight(&self) -> bool {
        matches!(
            self.status,
            TransferStatus::Created | TransferStatus::Refunding
        )
    }

    pub fn is_abandonable(&self) -> bool {
        self.is_in_flight() || self.reversed
    }

    /// The timestamp that every send and query repeats.
    pub fn requested_at(&self) -> Timestamp {
        self.sends.first().map_or(self.created_at, |send| send.at)
    }

    pub fn wants_send(&self) -> bool {
        self.is_in_flight() && (self.sends.is_empty() || self.resend_wanted)
    }

    pub(crate) fn need(&self, send: Action, slot: &Slot, policy: &Policy) -> Option<Need> {
        let since = self.sends.last().map_or(self.created_at, |send| send.at);
        let every = policy.timings.retry_every;
        match self.status {
            TransferStatus::Succeeded => None,
            TransferStatus::Failed => {
                Need::recheck(send.query_twin(), self.ended_at?, slot, policy)
            }
            _ if self.sends.is_empty() => Some(Need::new(send, since, since, policy)),
            _ if self.resend_wanted => Some(Need::new(
                send,
                since,
                since + backoff(every, self.sends.len() as u32),
                policy,
            )),
            _ => Some(Need::new(send.query_twin(), since, since + every, policy)),
        }
    }

    /// `version` is that of the aggregate which holds this transfer.
    pub(crate) fn decide(
        &self,
        command: TransferCommand,
        version: u64,
        now: Timestamp,
        policy: &Policy,
    ) -> Result<Step, Refusal> {
        let mut signs = Vec::new();
        let mut asked = true;
        let fact = match command {
            TransferCommand::Send if policy.paused => return Err(Refusal::ChannelPaused),
            TransferCommand::Send if !self.wants_send() => return Err(Refusal::NothingToSend),
            TransferCommand::Send => Some(TransferFact::Sent {
                attempt: self.sends.len() + 1,
            }),
            TransferCommand::Ask => None,
            TransferCommand::Report(report) => {
                asked = report.source().is_query();
                self.judge(report, version, now, policy, &mut signs)
            }
            TransferCommand::RequestAbandon { user, evidence } => {
                self.check_abandonable()?;
                Refusal::unless_written("evidence", &evidence)?;
                let repeated = self.abandon_requested_by.as_ref() == Some(&user);
                (!repeated).then_some(TransferFact::AbandonRequested { by: user, evidence })
            }
            TransferCommand::ApproveAbandon { user, evidence } => {
                self.check_approval(&user, now, policy)?;
                signs.push(Sign::Failed);
                Some(TransferFact::Abandoned {
                    approved_by: user,
                    evidence,
                })
            }
        };
        let ends = signs.contains(&Sign::Succeeded) || signs.contains(&Sign::Failed);
        if asked
            && self.is_in_flight()
            && !ends
            && now >= self.created_at + policy.timings.pending_after
        {
            signs.push(Sign::Overdue);
        }
        Ok(Step { fact, signs })
    }

    fn may_be_in_transit(&self, now: Timestamp, policy: &Policy) -> bool {
        self.sends
            .iter()
            .any(|send| send.answer.is_none() && now < send.at + policy.timings.pending_after)
    }

    fn check_abandonable(&self) -> Result<(), Refusal> {
        if self.is_abandonable() {
            Ok(())
        } else {
            Err(Refusal::NotAbandonable)
        }
    }

    fn check_approval(&self, user: &str, now: Timestamp, policy: &Policy) -> Result<(), Refusal> {
        self.check_abandonable()?;
        match self.abandon_requested_by.as_deref() {
            None => Err(Refusal::AbandonNotRequested),
            Some(asker) if asker == user => Err(Refusal::SecondUserRequired),
            _ if self.is_in_flight() && self.may_be_in_transit(now, policy) => {
                Err(Refusal::SendInTransit)
            }
            _ => Ok(()),
        }
    }
}
