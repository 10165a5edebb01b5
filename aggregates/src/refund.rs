//! A refund: its terms, and the issues that its [`Transfer`] can raise.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::issue::{Finding, IssueType};
use crate::rules::aggregate;
use crate::schedule::{Action, Need, Reconciled, Slot};
use crate::transfer::{Sign, Transfer, TransferCommand, TransferFact};
use crate::{Fact, Money, Policy, Refusal, Rules, Timestamp, TraceNo, Verdict};

const AUTOMATIC_PREFIX: &str = "stranded-";
const STUCK: &[IssueType] = &[
    IssueType::RefundPendingTimeout,
    IssueType::RefundQueryFailed,
];

/// The number of the one automatic refund that returns a stranded payment.
pub fn automatic_refund_no(payment: &TraceNo) -> String {
    format!("{AUTOMATIC_PREFIX}{payment}")
}

/// Callers may not take such a number, or they could block a stranded payment's return.
pub fn is_automatic_refund_no(refund_no: &str) -> bool {
    refund_no
        .strip_prefix(AUTOMATIC_PREFIX)
        .is_some_and(|rest| rest.len() == 32 && rest.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RefundTerms {
    pub refund_no: String,
    pub trace_no: TraceNo,
    pub payment_no: String,
    pub channel: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order_no: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merchant_id: Option<String>,
    pub money: Money,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
    /// It returns stranded money, and no caller asked for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub automatic: bool,
    /// A person asked for it on an external channel, so no caller is there to send it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_lease: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefundFact {
    Created(Arc<RefundTerms>),
    Transfer(TransferFact),
}

impl Fact for RefundFact {
    fn event_type(&self) -> String {
        match self {
            Self::Created(_) => "refund.created".to_owned(),
            Self::Transfer(fact) => ["refund.", fact.into()].concat(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum RefundCommand {
    Create(Arc<RefundTerms>),
    Transfer(Box<TransferCommand>),
}

impl From<TransferCommand> for RefundCommand {
    fn from(command: TransferCommand) -> Self {
        Self::Transfer(Box::new(command))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Refund {
    pub version: u64,
    pub terms: Arc<RefundTerms>,
    pub transfer: Transfer,
    pub updated_at: Timestamp,
}

aggregate!(Refund, "refund");

impl Rules for Refund {
    type Fact = RefundFact;
    type Intent = RefundCommand;

    fn decide(
        &self,
        command: RefundCommand,
        now: Timestamp,
        policy: &Policy,
    ) -> Result<Verdict<RefundFact>, Refusal> {
        match command {
            RefundCommand::Create(terms) => self.create(terms, policy),
            RefundCommand::Transfer(_) if !self.exists() => Err(Refusal::NotFound("refund")),
            RefundCommand::Transfer(command) => {
                let step = self.transfer.decide(*command, self.version, now, policy)?;
                let mut verdict = Verdict::no_change();
                verdict.facts.extend(step.fact.map(RefundFact::Transfer));
                for sign in step.signs {
                    self.heed(sign, &mut verdict);
                }
                Ok(verdict)
            }
        }
    }

    fn evolve(&mut self, at: Timestamp, fact: RefundFact) {
        self.updated_at = at;
        match fact {
            RefundFact::Created(terms) => {
                self.transfer = Transfer::new(terms.money, at);
                self.terms = terms;
            }
            RefundFact::Transfer(fact) => self.transfer.evolve(at, fact),
        }
    }
}

impl Refund {
    fn create(
        &self,
        terms: Arc<RefundTerms>,
        policy: &Policy,
    ) -> Result<Verdict<RefundFact>, Refusal> {
        if self.exists() {
            Refusal::unless_same([
                ("payment_no", terms.payment_no == self.terms.payment_no),
                ("amount", terms.money == self.terms.money),
                ("reason", terms.reason == self.terms.reason),
                ("metadata", terms.metadata == self.terms.metadata),
            ])?;
            return Ok(Verdict::no_change());
        }
        // A caller's refund leaves with the reply to that caller. Any other waits to be claimed.
        let first_send = (!terms.automatic && !terms.by_lease)
            .then_some(RefundFact::Transfer(TransferFact::Sent { attempt: 1 }));
        if !terms.automatic && policy.paused {
            return Err(Refusal::ChannelPaused);
        }
        let mut verdict = Verdict::record(RefundFact::Created(terms));
        verdict.facts.extend(first_send);
        Ok(verdict)
    }

    fn heed(&self, sign: Sign, verdict: &mut Verdict<RefundFact>) {
        use IssueType::*;
        let money = self.terms.money;
        let finding = match sign {
            Sign::QueryNow => return verdict.query_now = Some(Action::QueryRefund),
            Sign::QueryAgain => return verdict.query_again = Some(Action::QueryRefund),
            Sign::Readable => {
                return verdict.clear(&[RefundQueryFailed], "The channel answered a query.");
            }
            Sign::Succeeded => {
                if self.terms.automatic {
                    verdict.clear(
                        &[StrandedRefundRejected],
                        "The money was returned to the payer.",
                    );
                }
                return verdict.clear(STUCK, "The refund succeeded.");
            }
            Sign::Failed => {
                verdict.clear(STUCK, "The refund failed.");
                if !self.terms.automatic {
                    return;
                }
                Finding::new(
                    StrandedRefundRejected,
                    "The automatic refund failed, so the payer's money is still held.",
                )
            }
            Sign::Unreadable => Finding::new(
                RefundQueryFailed,
                "A query for the refund had no readable answer.",
            ),
            Sign::Overdue => Finding::new(
                RefundPendingTimeout,
                "The refund is still in flight past pending-after.",
            ),
            Sign::LateSuccess => Finding::new(
                LateRefundAfterTerminal,
                "The refund succeeded after it was recorded as failed.",
            )
            .comparing("FAILED", "SUCCEEDED"),
            Sign::Reversed => Finding::new(
                RefundReversed,
                "A query says that the refund failed after it had succeeded.",
            )
            .comparing("SUCCEEDED", "FAILED"),
            Sign::OtherAmount(reported) => Finding::new(
                RefundAmountMismatch,
                format!("The channel refunded {reported}, not {money}."),
            )
            .comparing_money(money, reported),
            Sign::SecondSerial(serial) => Finding::new(
                RefundDuplicate,
                "The channel reported a second payout for the refund.",
            )
            .comparing(
                self.transfer
                    .receipt
                    .channel_serial
                    .as_deref()
                    .unwrap_or_default(),
                serial,
            ),
        };
        verdict.findings.push(finding.over(money));
    }
}

impl Reconciled for Refund {
    fn channel(&self) -> &str {
        &self.terms.channel
    }

    fn need(&self, slot: &Slot, policy: &Policy) -> Option<Need> {
        self.transfer.need(Action::SendRefund, slot, policy)
    }
}
