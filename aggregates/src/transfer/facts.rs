//! What can happen to a refund or confirm, and how each fact changes it.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{Answer, Sending, Transfer, TransferStatus};
use crate::Timestamp;
use crate::report::Evidence;

#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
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

impl Transfer {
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
                    self.acknowledge();
                }
                self.resend_wanted &= answer == Answer::RefusedForNow;
                self.receipt.note(evidence);
            }
            TransferFact::Acknowledged { evidence } => {
                self.acknowledge();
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

    /// The channel has it after all, which a written answer from before cannot have known.
    fn acknowledge(&mut self) {
        self.status = TransferStatus::Refunding;
        (self.resend_wanted, self.abandon_requested_by) = (false, None);
    }

    fn end(&mut self, status: TransferStatus, spent: Decimal, at: Timestamp) {
        if self.status != status {
            self.ended_at = Some(at);
        }
        (self.status, self.spent) = (status, spent);
        (self.resend_wanted, self.reversed, self.abandon_requested_by) = (false, false, None);
    }
}
