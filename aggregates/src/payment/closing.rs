//! Closing goes in rounds: ask what became of the payment, then use one of three attempts.

use serde::{Deserialize, Serialize};

use super::{CloseReason, Decision, Payment, PaymentFact, PaymentStatus};
use crate::issue::{Finding, IssueType};
use crate::schedule::{Action, Need, Slot};
use crate::{Policy, Refusal, Timestamp, TraceNo, Verdict};

pub const MAX_CLOSE_ATTEMPTS: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Close {
    pub trace_no: TraceNo,
    pub at: Timestamp,
}

impl Payment {
    pub(super) fn close(&self, reason: CloseReason) -> Decision {
        if self.paid.is_some() {
            return Err(Refusal::AlreadyPaid);
        }
        Ok(Verdict::record_if(
            self.status.is_open(),
            PaymentFact::CloseWanted { reason },
        ))
    }

    pub(super) fn send_close(&self, now: Timestamp, policy: &Policy) -> Decision {
        if policy.paused {
            return Err(Refusal::ChannelPaused);
        }
        if self.status != PaymentStatus::Closing
            || now < self.created_at + policy.timings.close_min_age
        {
            return Err(Refusal::NothingToSend);
        }
        if self.closes.len() < MAX_CLOSE_ATTEMPTS {
            let trace_no = self
                .terms
                .trace_no
                .follow_up("close", self.closes.len() + 1);
            return Ok(Verdict::record(PaymentFact::CloseSent { trace_no }));
        }
        let finding = Finding::new(
            IssueType::PaymentCloseUnconfirmed,
            "Three closes went unconfirmed, so the payer may still be able to pay.",
        );
        Ok(Verdict {
            findings: vec![finding.over(self.terms.money)],
            ..Verdict::record(PaymentFact::Cancelled {})
        })
    }

    pub(super) fn closing_need(&self, slot: &Slot, policy: &Policy) -> Option<Need> {
        let round = match self.closes.last() {
            Some(close) => close.at + policy.timings.retry_every,
            None => self
                .close_wanted_at?
                .max(self.created_at + policy.timings.close_min_age),
        };
        // An outside reconciler's first lease is the close itself: there is no earlier one to ask about.
        let first_lease = (policy.capabilities.external && self.closes.is_empty()).then_some(round);
        Some(match first_lease.or(slot.asked_since(round, policy)) {
            Some(asked) if !policy.paused => Need::new(Action::ClosePayment, round, asked, policy),
            _ => Need::new(Action::QueryPayment, round, round, policy),
        })
    }
}
