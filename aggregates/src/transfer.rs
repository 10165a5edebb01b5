//! How money that we send is tracked to its end. Refunds and confirms share these rules.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::report::{Evidence, Outcome, Receipt, Report, Source};
use crate::rules::words;
use crate::schedule::{Action, Need, Slot, backoff};
use crate::{Money, Policy, Refusal, Timestamp};

/// After this many unanswered sends, we only query.
const MAX_UNANSWERED_SENDS: usize = 3;
/// After this many sends of any kind, we only query.
const MAX_SENDS: usize = 100;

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TransferFact {
    /// Recorded before it leaves.
    Sent {
        attempt: usize,
    },
    Answered {
        attempt: usize,
        answer: Answer,
        evidence: Evidence,
    },
    Acknowledged {
        evidence: Evidence,
    },
    DetailsLearned {
        evidence: Evidence,
    },
    ResendWanted {
        evidence: Evidence,
    },
    /// `spent` is the larger of what was asked and what was reported.
    Succeeded {
        spent: Decimal,
        evidence: Evidence,
    },
    Failed {
        evidence: Evidence,
    },
    Reversed {
        evidence: Evidence,
    },
    AbandonRequested {
        by: String,
        evidence: String,
    },
    Abandoned {
        approved_by: String,
        evidence: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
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

    fn judge(
        &self,
        report: Report,
        version: u64,
        now: Timestamp,
        policy: &Policy,
        signs: &mut Vec<Sign>,
    ) -> Option<TransferFact> {
        let is_query = report.source().is_query();
        if is_query && report.outcome != Outcome::Unknown {
            signs.push(Sign::Readable);
        }
        match report.outcome {
            Outcome::Succeeded => self.judge_success(report, signs),
            Outcome::Pending => self.judge_pending(report),
            Outcome::Failed | Outcome::NotFound if report.is_overtaken(version) => None,
            Outcome::Failed | Outcome::NotFound if is_query => {
                self.judge_denial(report, now, policy, signs)
            }
            Outcome::Failed if self.status != TransferStatus::Failed => {
                signs.push(Sign::QueryNow);
                let temporary = report.retryable && policy.capabilities.safe_to_resend;
                let answer = if temporary {
                    Answer::RefusedForNow
                } else {
                    Answer::RefusedForGood
                };
                let attempt = self.send_answered_by(&report)?;
                Some(TransferFact::Answered {
                    attempt,
                    answer,
                    evidence: report.evidence,
                })
            }
            Outcome::Unknown if is_query && self.is_in_flight() => {
                signs.push(Sign::Unreadable);
                None
            }
            _ => None,
        }
    }

    fn judge_success(&self, report: Report, signs: &mut Vec<Sign>) -> Option<TransferFact> {
        let mut spent = self.money.amount;
        if let Some(reported) = report.money.filter(|reported| *reported != self.money) {
            signs.push(Sign::OtherAmount(reported));
            if reported.currency == self.money.currency {
                spent = spent.max(reported.amount);
            }
        }
        let evidence = report.evidence;
        if self.status != TransferStatus::Succeeded {
            signs.push(Sign::Succeeded);
            signs.extend((self.status == TransferStatus::Failed).then_some(Sign::LateSuccess));
            return Some(TransferFact::Succeeded { spent, evidence });
        }
        if let Some(serial) = self.receipt.second_serial(&evidence) {
            signs.push(Sign::SecondSerial(serial.to_owned()));
            return None;
        }
        if spent > self.spent || (self.reversed && evidence.source.is_query()) {
            return Some(TransferFact::Succeeded {
                spent: spent.max(self.spent),
                evidence,
            });
        }
        self.learn(evidence)
    }

    fn judge_pending(&self, report: Report) -> Option<TransferFact> {
        match self.send_answered_by(&report) {
            Some(attempt) => Some(TransferFact::Answered {
                attempt,
                answer: Answer::Accepted,
                evidence: report.evidence,
            }),
            None if self.status == TransferStatus::Created || self.resend_wanted => {
                Some(TransferFact::Acknowledged {
                    evidence: report.evidence,
                })
            }
            None => self.learn(report.evidence),
        }
    }

    /// A query's `failed` or `not_found`: the only report that can fail a transfer.
    fn judge_denial(
        &self,
        report: Report,
        now: Timestamp,
        policy: &Policy,
        signs: &mut Vec<Sign>,
    ) -> Option<TransferFact> {
        let (failed, evidence) = (report.outcome == Outcome::Failed, report.evidence);
        if self.status == TransferStatus::Succeeded && failed && !self.reversed {
            signs.push(Sign::Reversed);
            return Some(TransferFact::Reversed { evidence });
        }
        let last = self.sends.last()?.answer;
        if !self.is_in_flight() || self.may_be_in_transit(now, policy) {
            return None;
        }
        let count = |answer| {
            self.sends
                .iter()
                .filter(|send| send.answer == answer)
                .count()
        };
        let unanswered = count(None);
        let safe_to_resend = policy.capabilities.safe_to_resend;
        let is_final = if failed {
            safe_to_resend || unanswered == 0
        } else {
            last == Some(Answer::RefusedForGood) && unanswered + count(Some(Answer::Accepted)) == 0
        };
        if is_final {
            signs.push(Sign::Failed);
            return Some(TransferFact::Failed { evidence });
        }
        let resend = safe_to_resend
            && matches!(last, None | Some(Answer::RefusedForNow))
            && unanswered < MAX_UNANSWERED_SENDS
            && self.sends.len() < MAX_SENDS;
        (resend && !self.resend_wanted).then_some(TransferFact::ResendWanted { evidence })
    }

    /// The unanswered send, if any, that this report replies to.
    fn send_answered_by(&self, report: &Report) -> Option<usize> {
        let attempt = report.attempt.unwrap_or(self.sends.len());
        let send = self.sends.get(attempt.checked_sub(1)?)?;
        let is_reply = matches!(
            report.source(),
            Source::CreateResult | Source::ConfirmResult
        );
        (is_reply && self.is_in_flight() && send.answer.is_none()).then_some(attempt)
    }

    fn learn(&self, evidence: Evidence) -> Option<TransferFact> {
        self.receipt
            .would_learn(&evidence)
            .then_some(TransferFact::DetailsLearned { evidence })
    }

    fn may_be_in_transit(&self, now: Timestamp, policy: &Policy) -> bool {
        self.sends
            .iter()
            .any(|send| send.answer.is_none() && now < send.at + policy.timings.pending_after)
    }

    fn check_abandonable(&self) -> Result<(), Refusal> {
        if self.is_in_flight() || self.reversed {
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

    pub(crate) fn evolve(&mut self, at: Timestamp, fact: TransferFact) {
        match fact {
            TransferFact::Sent { .. } => {
                self.sends.push(Sending { at, answer: None });
                self.resend_wanted = false;
                // The channel's written answer predates this send, so it says nothing about it.
                self.abandon_requested_by = None;
            }
            TransferFact::Answered {
                attempt,
                answer,
                evidence,
            } => {
                if let Some(send) = self.sends.get_mut(attempt.wrapping_sub(1)) {
                    send.answer = Some(answer);
                }
                if answer == Answer::Accepted {
                    self.status = TransferStatus::Refunding;
                }
                self.resend_wanted &= answer == Answer::RefusedForNow;
                self.receipt.note(evidence);
            }
            TransferFact::Acknowledged { evidence } => {
                (self.status, self.resend_wanted) = (TransferStatus::Refunding, false);
                self.receipt.note(evidence);
            }
            TransferFact::DetailsLearned { evidence } => self.receipt.learn(evidence),
            TransferFact::ResendWanted { .. } => self.resend_wanted = true,
            TransferFact::Succeeded { spent, evidence } => {
                self.end(TransferStatus::Succeeded, spent, at);
                self.receipt.settle(evidence);
            }
            TransferFact::Failed { evidence } => {
                self.end(TransferStatus::Failed, Decimal::ZERO, at);
                self.receipt.note(evidence);
            }
            TransferFact::Reversed { evidence } => {
                self.reversed = true;
                self.receipt.note(evidence);
            }
            TransferFact::AbandonRequested { by, .. } => self.abandon_requested_by = Some(by),
            TransferFact::Abandoned { .. } => self.end(TransferStatus::Failed, Decimal::ZERO, at),
        }
    }

    fn end(&mut self, status: TransferStatus, spent: Decimal, at: Timestamp) {
        if self.status != status {
            self.ended_at = Some(at);
        }
        (self.status, self.spent) = (status, spent);
        (self.resend_wanted, self.reversed, self.abandon_requested_by) = (false, false, None);
    }
}
