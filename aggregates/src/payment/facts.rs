//! What can happen to a payment, and how each fact changes it.

use std::sync::Arc;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{
    Close, Confirm, Mismatch, Paid, Payment, PaymentStatus, PaymentTerms, Reservation, Standing,
};
use crate::issue::IssueType;
use crate::report::{Evidence, Source};
use crate::rules::words;
use crate::transfer::{Transfer, TransferFact};
use crate::{Fact, Money, Timestamp, TraceNo};

words! {
    "snake_case"
    pub enum CloseReason { Requested, Expired, OrderPaid }
}

words! {
    "snake_case"
    pub enum StrandedReason { OrderCancelled, Duplicate }
}

impl StrandedReason {
    pub(super) fn issue(self) -> IssueType {
        match self {
            Self::OrderCancelled => IssueType::PaymentOrderCancelled,
            Self::Duplicate => IssueType::PaymentDuplicate,
        }
    }
}

#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PaymentFact {
    Created(Arc<PaymentTerms>),
    CreateUnanswered {
        evidence: Evidence,
    },
    Acknowledged {
        evidence: Evidence,
    },
    DetailsLearned {
        evidence: Evidence,
    },
    Succeeded {
        evidence: Evidence,
    },
    Stranded {
        reason: StrandedReason,
        evidence: Evidence,
    },
    Mismatched {
        paid: Money,
        merchant_id: Option<String>,
        evidence: Evidence,
    },
    Failed {
        evidence: Evidence,
    },
    Closed {
        evidence: Evidence,
    },
    CloseWanted {
        reason: CloseReason,
    },
    /// Recorded before it leaves.
    CloseSent {
        trace_no: TraceNo,
    },
    /// Every close went unconfirmed.
    Cancelled {},
    RefundReserved {
        refund_no: String,
        amount: Decimal,
    },
    RefundSpent {
        refund_no: String,
        amount: Decimal,
    },
    RefundReleased {
        refund_no: String,
    },
    ConfirmRequested {
        trace_no: TraceNo,
        amount: Decimal,
    },
    Confirm(TransferFact),
}

impl Fact for PaymentFact {
    fn event_type(&self) -> String {
        match self {
            Self::Confirm(fact) => ["payment.confirm_", fact.into()].concat(),
            fact => ["payment.", fact.into()].concat(),
        }
    }
}

impl Payment {
    pub(super) fn record(&mut self, at: Timestamp, fact: PaymentFact) {
        use PaymentStatus::*;
        self.updated_at = at;
        match fact {
            PaymentFact::Created(terms) => (self.terms, self.created_at) = (terms, at),
            PaymentFact::CreateUnanswered { evidence } => {
                self.status = CreateUnknown;
                self.receipt.note(evidence);
            }
            PaymentFact::Acknowledged { evidence } => {
                if matches!(self.status, Created | CreateUnknown) {
                    self.status = PrepayCreated;
                }
                self.acknowledged = true;
                self.receipt.note(evidence);
            }
            PaymentFact::DetailsLearned { evidence } => self.receipt.learn(evidence),
            PaymentFact::Succeeded { evidence } => {
                self.take_money(Succeeded, self.terms.money, evidence, at)
            }
            PaymentFact::Stranded { reason, evidence } => {
                self.stranded = Some(reason);
                self.take_money(Stranded, self.terms.money, evidence, at);
            }
            PaymentFact::Mismatched {
                paid,
                merchant_id,
                evidence,
            } => {
                self.mismatch = Some(Mismatch {
                    merchant_id,
                    confirmed: evidence.source == Source::QueryResult,
                });
                self.take_money(Mismatched, paid, evidence, at);
            }
            PaymentFact::Failed { evidence } => self.end_unpaid(CreateFailed, evidence, at),
            PaymentFact::Closed { evidence } => self.end_unpaid(Closed, evidence, at),
            PaymentFact::CloseWanted { .. } => {
                (self.status, self.close_wanted_at) = (Closing, Some(at))
            }
            PaymentFact::CloseSent { trace_no } => self.closes.push(Close { trace_no, at }),
            PaymentFact::Cancelled {} => {
                (self.status, self.told_over_at) = (CancelUnconfirmed, Some(at))
            }
            PaymentFact::RefundReserved { refund_no, amount } => {
                self.refunds.push(Reservation {
                    refund_no,
                    amount,
                    standing: Standing::InFlight,
                });
            }
            PaymentFact::RefundSpent { refund_no, amount } => {
                if let Some(refund) = self
                    .refunds
                    .iter_mut()
                    .find(|refund| refund.refund_no == refund_no)
                {
                    self.overdrawn |=
                        refund.standing == Standing::Released || amount > refund.amount;
                    (refund.standing, refund.amount) = (Standing::Spent, amount);
                }
            }
            PaymentFact::RefundReleased { refund_no } => {
                if let Some(refund) = self
                    .refunds
                    .iter_mut()
                    .find(|refund| refund.refund_no == refund_no)
                {
                    refund.standing = Standing::Released;
                }
            }
            PaymentFact::ConfirmRequested { trace_no, amount } => {
                let attempt = self
                    .confirm
                    .as_ref()
                    .map_or(1, |earlier| earlier.attempt + 1);
                let transfer = Transfer::new(self.terms.money.with_amount(amount), at);
                self.confirm = Some(Box::new(Confirm {
                    trace_no,
                    attempt,
                    transfer,
                }));
            }
            PaymentFact::Confirm(fact) => {
                if let Some(confirm) = &mut self.confirm {
                    confirm.transfer.evolve(at, fact);
                }
            }
        }
    }

    fn take_money(
        &mut self,
        status: PaymentStatus,
        money: Money,
        evidence: Evidence,
        at: Timestamp,
    ) {
        self.status = status;
        self.paid = Some(Paid { money, at });
        self.receipt.settle(evidence);
    }

    fn end_unpaid(&mut self, status: PaymentStatus, evidence: Evidence, at: Timestamp) {
        (self.status, self.told_over_at) = (status, Some(at));
        self.receipt.note(evidence);
    }
}
