//! What a report means for a refund or confirm.

use super::{Answer, Sign, Transfer, TransferFact, TransferStatus};
use crate::report::{Evidence, Outcome, Report, Source};
use crate::{Policy, Timestamp};

/// After this many unanswered sends, we only query.
const MAX_UNANSWERED_SENDS: usize = 3;
/// After this many sends of any kind, we only query.
const MAX_SENDS: usize = 100;

impl Transfer {
    pub(super) fn judge(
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
            Outcome::Pending => {
                // The channel has not finished with it, and may yet pay or reverse it, days from now.
                if is_query && !self.is_in_flight() {
                    signs.push(Sign::QueryAgain);
                }
                self.judge_pending(report)
            }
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
            // It may have told of a success or a reversal, and nothing else may be due.
            Outcome::Unknown if report.source() == Source::Callback => {
                signs.push(Sign::QueryNow);
                None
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
        let began = report.as_of(now);
        let (failed, evidence) = (report.outcome == Outcome::Failed, report.evidence);
        if self.status == TransferStatus::Succeeded && failed && !self.reversed {
            signs.push(Sign::Reversed);
            return Some(TransferFact::Reversed { evidence });
        }
        let last = self.sends.last()?.answer;
        if !self.is_in_flight() || self.may_be_in_transit(began, policy) {
            return None;
        }
        let sends = self.sends.iter();
        let unanswered = sends.filter(|send| send.answer.is_none()).count();
        let safe_to_resend = policy.capabilities.safe_to_resend;
        let is_final = if failed {
            safe_to_resend || unanswered == 0
        } else {
            // Once the channel has said that it has it, no refusal shows that it never did.
            self.status == TransferStatus::Created
                && last == Some(Answer::RefusedForGood)
                && unanswered == 0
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
}
