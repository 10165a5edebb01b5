//! Delayed settlement: the merchant's confirm releases the money, and excludes refunds.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{Decision, Payment, PaymentFact, PaymentStatus, Settlement};
use crate::issue::{Finding, IssueType, IssueType::*};
use crate::report::Outcome;
use crate::schedule::Action;
use crate::transfer::{Sign, Transfer, TransferCommand, TransferFact, TransferStatus};
use crate::{Policy, Refusal, Timestamp, TraceNo, Verdict};

const STUCK: &[IssueType] = &[ConfirmPendingTimeout, PaymentQueryFailed];

/// The latest confirm. One that failed can be followed by another, under a new number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confirm {
    pub trace_no: TraceNo,
    pub attempt: usize,
    pub transfer: Transfer,
}

impl Payment {
    /// A confirm is in flight or done.
    pub fn is_confirm_standing(&self) -> bool {
        self.confirm
            .as_ref()
            .is_some_and(|confirm| confirm.transfer.status != TransferStatus::Failed)
    }

    pub(super) fn request_confirm(&self, named: Option<Decimal>, policy: &Policy) -> Decision {
        if let Some(confirm) = self.confirm.as_ref().filter(|_| self.is_confirm_standing()) {
            Refusal::unless_same([(
                "amount",
                named.is_none_or(|amount| amount == confirm.transfer.money.amount),
            )])?;
            return Ok(Verdict::no_change());
        }
        let remainder = self.terms.money.with_amount(self.refundable());
        if self.status != PaymentStatus::Succeeded || self.terms.settlement != Settlement::Delayed {
            return Err(Refusal::NotConfirmable);
        } else if !self.refunding().is_zero() {
            return Err(Refusal::RefundInFlight);
        } else if remainder.amount.is_zero() {
            return Err(Refusal::NotConfirmable);
        } else if named.unwrap_or(self.terms.money.amount) != remainder.amount {
            return Err(Refusal::ConfirmAmountDiffers(remainder));
        } else if policy.paused {
            return Err(Refusal::ChannelPaused);
        }
        let attempt = self.confirm.as_ref().map_or(1, |failed| failed.attempt + 1);
        let trace_no = self.terms.trace_no.follow_up("confirm", attempt);
        let mut verdict = Verdict::record(PaymentFact::ConfirmRequested {
            trace_no,
            amount: remainder.amount,
        });
        verdict
            .facts
            .push(PaymentFact::Confirm(TransferFact::Sent { attempt: 1 }));
        Ok(verdict)
    }

    pub(super) fn advance_confirm(
        &self,
        mut command: TransferCommand,
        now: Timestamp,
        policy: &Policy,
    ) -> Decision {
        let confirm = self.confirm.as_ref().ok_or(Refusal::ConfirmNotRequested)?;
        let mut verdict = Verdict::no_change();
        if let TransferCommand::Report(report) = &mut command {
            // It speaks of a confirm that this one replaced, which only matters if it released the money.
            if confirm.attempt > 1 && report.predates(confirm.transfer.created_at) {
                if report.outcome != Outcome::Succeeded {
                    return Ok(verdict);
                }
                confirm.heed(Sign::LateSuccess, &mut verdict);
            }
            // A channel may confirm the amount net of its fee, so its figure is not compared.
            report.money = None;
        }
        let step = confirm
            .transfer
            .decide(command, self.version, now, policy)?;
        verdict.facts.extend(step.fact.map(PaymentFact::Confirm));
        for sign in step.signs {
            confirm.heed(sign, &mut verdict);
        }
        Ok(verdict)
    }
}

impl Confirm {
    fn heed(&self, sign: Sign, verdict: &mut Verdict<PaymentFact>) {
        let about = |kind, detail: &str, actual: &str| {
            Finding::new(kind, detail).comparing(format_args!("confirm {}", self.trace_no), actual)
        };
        let finding = match sign {
            Sign::OtherAmount(_) => return,
            Sign::QueryNow => return verdict.query_now = Some(Action::QueryConfirm),
            Sign::QueryAgain => return verdict.query_again = Some(Action::QueryConfirm),
            Sign::Readable => {
                return verdict.clear(&[PaymentQueryFailed], "The channel answered a query.");
            }
            Sign::Succeeded => {
                verdict.clear(STUCK, "The confirm succeeded.");
                return verdict.clear(&[ConfirmFailed], "A confirm succeeded.");
            }
            Sign::Failed => {
                verdict.clear(STUCK, "The confirm failed.");
                about(
                    ConfirmFailed,
                    "The confirm failed, so the money is still held at the channel.",
                    "failed",
                )
            }
            Sign::Unreadable => Finding::new(
                PaymentQueryFailed,
                "A query for the confirm had no readable answer.",
            ),
            Sign::Overdue => Finding::new(
                ConfirmPendingTimeout,
                "The confirm is still in flight past pending-after.",
            ),
            Sign::LateSuccess => about(
                ConfirmConflict,
                "The confirm succeeded after it was recorded as failed.",
                "succeeded late",
            ),
            Sign::Reversed => about(
                ConfirmConflict,
                "A query says that the confirm failed after it had succeeded.",
                "reversed",
            ),
            Sign::SecondSerial(serial) => about(
                ConfirmConflict,
                "The channel reported a second serial for the confirm.",
                &serial,
            ),
        };
        verdict.findings.push(finding.over(self.transfer.money));
    }
}
