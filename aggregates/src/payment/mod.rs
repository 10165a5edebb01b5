//! A payment: one attempt to collect money.

mod budget;
mod closing;
mod confirm;
mod facts;
mod reports;
mod terms;

use std::sync::Arc;

use chrono::TimeDelta;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

pub use self::budget::{MAX_REFUNDS, Reservation, Standing};
pub use self::closing::{Close, MAX_CLOSE_ATTEMPTS};
pub use self::confirm::Confirm;
pub use self::facts::{CloseReason, PaymentFact, StrandedReason};
pub use self::reports::Circumstances;
pub use self::terms::{BARCODE, DEFAULT_LIFETIME, PaymentTerms, Settlement};
use crate::report::{Receipt, Report};
use crate::rules::{aggregate, words};
use crate::schedule::{Action, Need, Reconciled, Slot};
use crate::transfer::TransferCommand;
use crate::{Money, Policy, Refusal, Rules, Timestamp, Verdict};

/// How often a barcode payment is queried while its payer waits at the till.
const TILL_INTERVAL: TimeDelta = TimeDelta::seconds(3);

words! {
    /// `SUCCEEDED` is the only status that a merchant may fulfil.
    #[derive(Default)]
    "SCREAMING_SNAKE_CASE"
    pub enum PaymentStatus {
        /// Recorded; the channel may or may not have it.
        #[default]
        Created,
        /// The create call's outcome is unknown.
        CreateUnknown,
        /// The channel has it, unpaid.
        PrepayCreated,
        /// A close is wanted and unconfirmed.
        Closing,
        /// Three closes went unconfirmed. The merchant is told it is cancelled; we only query.
        CancelUnconfirmed,
        /// A success was reported that does not fit.
        Mismatched,
        Succeeded,
        /// Paid, but too late or twice. To be returned.
        Stranded,
        Closed,
        CreateFailed,
    }
}

impl PaymentStatus {
    pub fn is_open(self) -> bool {
        matches!(
            self,
            Self::Created | Self::CreateUnknown | Self::PrepayCreated
        )
    }

    pub fn is_unconcluded(self) -> bool {
        self.is_open() || matches!(self, Self::Closing | Self::CancelUnconfirmed)
    }

    pub fn is_paid(self) -> bool {
        matches!(self, Self::Succeeded | Self::Stranded)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum PaymentCommand {
    Create(Arc<PaymentTerms>),
    Report(Box<Report>, Circumstances),
    Close(CloseReason),
    /// Uses a close attempt, or finds them all used.
    SendClose,
    ReserveRefund {
        refund_no: String,
        amount: Decimal,
        by_operator: bool,
    },
    /// Follows a refund to its end: `spent` is `None` if it failed.
    SettleRefund {
        refund_no: String,
        spent: Option<Decimal>,
    },
    RequestConfirm {
        amount: Option<Decimal>,
    },
    Confirm(Box<TransferCommand>),
}

impl From<TransferCommand> for PaymentCommand {
    fn from(command: TransferCommand) -> Self {
        Self::Confirm(Box::new(command))
    }
}

/// What the channel says it took, and when we recorded that.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Paid {
    pub money: Money,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mismatch {
    /// Who the channel says was paid.
    pub merchant_id: Option<String>,
    /// A query reported it.
    pub confirmed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Payment {
    pub version: u64,
    pub terms: Arc<PaymentTerms>,
    pub status: PaymentStatus,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// The channel has said that it holds this payment.
    pub acknowledged: bool,
    pub receipt: Receipt,
    pub paid: Option<Paid>,
    pub mismatch: Option<Mismatch>,
    pub stranded: Option<StrandedReason>,
    pub close_wanted_at: Option<Timestamp>,
    pub closes: Vec<Close>,
    /// When the merchant was last told that it is over. No later success can be fulfilled.
    pub told_over_at: Option<Timestamp>,
    pub refunds: Vec<Reservation>,
    /// The channel paid out more than was reserved, so the budget may be exceeded.
    pub overdrawn: bool,
    pub confirm: Option<Box<Confirm>>,
}

aggregate!(Payment, "payment");

type Decision = Result<Verdict<PaymentFact>, Refusal>;

impl Rules for Payment {
    type Fact = PaymentFact;
    type Intent = PaymentCommand;

    fn decide(&self, command: PaymentCommand, now: Timestamp, policy: &Policy) -> Decision {
        match command {
            PaymentCommand::Create(terms) if self.exists() => self
                .terms
                .check_repeat(&terms)
                .map(|()| Verdict::no_change()),
            PaymentCommand::Create(_) if policy.paused => Err(Refusal::ChannelPaused),
            PaymentCommand::Create(terms) => Ok(Verdict::record(PaymentFact::Created(terms))),
            _ if !self.exists() => Err(Refusal::NotFound("payment")),
            PaymentCommand::Report(report, _) if report.source().is_about_confirm() => {
                self.advance_confirm(TransferCommand::Report(*report), now, policy)
            }
            PaymentCommand::Report(report, circumstances) => {
                Ok(self.judge(*report, &circumstances, now, policy))
            }
            PaymentCommand::Close(reason) => self.close(reason),
            PaymentCommand::SendClose => self.send_close(now, policy),
            PaymentCommand::ReserveRefund {
                refund_no,
                amount,
                by_operator,
            } => self.reserve(refund_no, amount, by_operator, policy),
            PaymentCommand::SettleRefund { refund_no, spent } => self.settle(refund_no, spent),
            PaymentCommand::RequestConfirm { amount } => self.request_confirm(amount, policy),
            PaymentCommand::Confirm(command) => self.advance_confirm(*command, now, policy),
        }
    }

    fn evolve(&mut self, at: Timestamp, fact: PaymentFact) {
        self.record(at, fact);
    }

    fn violation(&self) -> Option<&'static str> {
        if self.refunded() + self.refunding() > self.budget() && !self.overdrawn {
            Some("its refunds exceed what was paid")
        } else if self.status == PaymentStatus::Succeeded && self.told_over_at.is_some() {
            Some("it succeeded after the merchant was told that it is over")
        } else if self.paid.is_some()
            != (self.status.is_paid() || self.status == PaymentStatus::Mismatched)
        {
            Some("its status hides a success")
        } else if self.closes.len() > MAX_CLOSE_ATTEMPTS {
            Some("it was sent too many closes")
        } else {
            None
        }
    }
}

impl Reconciled for Payment {
    fn channel(&self) -> &str {
        &self.terms.channel
    }

    fn need(&self, slot: &Slot, policy: &Policy) -> Option<Need> {
        use PaymentStatus::*;
        let query = |since, wait| Need::new(Action::QueryPayment, since, since + wait, policy);
        let timings = &policy.timings;
        match self.status {
            Created | CreateUnknown | PrepayCreated => {
                let need = if self.terms.method.as_deref() == Some(BARCODE) {
                    let every = TILL_INTERVAL.min(timings.retry_every);
                    Need {
                        every,
                        ..query(self.created_at, every)
                    }
                } else {
                    query(self.created_at, timings.pending_after)
                };
                Some(Need {
                    also_at: Some(self.terms.expires_at),
                    ..need
                })
            }
            Closing => self.closing_need(slot, policy),
            CancelUnconfirmed => Some(query(self.told_over_at?, TimeDelta::zero())),
            Mismatched if self.mismatch.as_ref()?.confirmed => None,
            Mismatched => Some(query(self.paid?.at, TimeDelta::zero())),
            Succeeded => self
                .confirm
                .as_ref()?
                .transfer
                .need(Action::SendConfirm, slot, policy),
            Stranded => None,
            Closed | CreateFailed => {
                Need::recheck(Action::QueryPayment, self.told_over_at?, slot, policy)
            }
        }
    }
}
