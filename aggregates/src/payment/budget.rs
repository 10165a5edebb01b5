//! The refund budget: succeeded + in flight + this one never exceeds what was paid.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{Decision, Payment, PaymentFact, PaymentStatus};
use crate::{Policy, Refusal, Verdict};

pub const MAX_REFUNDS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    InFlight,
    Spent,
    Released,
}

/// One refund's claim on its payment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub refund_no: String,
    pub amount: Decimal,
    pub standing: Standing,
}

impl Payment {
    /// What our own merchant is known to have received, in the payment's currency.
    pub fn budget(&self) -> Decimal {
        let Some(paid) = self.paid else {
            return Decimal::ZERO;
        };
        let ours = self.status.is_paid()
            || self.mismatch.as_ref().is_some_and(|mismatch| {
                mismatch.confirmed
                    && paid.money.currency == self.terms.money.currency
                    && (self.terms.merchant_id.is_none()
                        || mismatch.merchant_id == self.terms.merchant_id)
            });
        if ours {
            paid.money.amount.max(Decimal::ZERO)
        } else {
            Decimal::ZERO
        }
    }

    pub fn refunded(&self) -> Decimal {
        self.total(Standing::Spent)
    }

    pub fn refunding(&self) -> Decimal {
        self.total(Standing::InFlight)
    }

    pub fn refundable(&self) -> Decimal {
        if self.is_confirm_standing() {
            return Decimal::ZERO;
        }
        (self.budget() - self.refunded() - self.refunding()).max(Decimal::ZERO)
    }

    /// Stranded money has all gone back to the payer.
    pub fn is_returned(&self) -> bool {
        self.status == PaymentStatus::Stranded && self.refunded() >= self.budget()
    }

    pub(super) fn has_refund_standing(&self) -> bool {
        self.refunds
            .iter()
            .any(|refund| refund.standing != Standing::Released)
    }

    pub(super) fn reserve(
        &self,
        refund_no: String,
        amount: Decimal,
        by_operator: bool,
        policy: &Policy,
    ) -> Decision {
        if let Some(held) = self.reservation(&refund_no) {
            // A second reservation under one number could never be settled.
            let same = held.standing == Standing::Spent || held.amount == amount;
            Refusal::unless_same([("amount", same)]).map(|()| Verdict::no_change())
        } else if self.budget().is_zero() {
            Err(Refusal::NotRefundable)
        } else if self.status != PaymentStatus::Succeeded && !by_operator {
            Err(Refusal::OperatorRequired)
        } else if self.is_confirm_standing() {
            Err(Refusal::SettlementConfirmed)
        } else if self.refunds.len() >= MAX_REFUNDS {
            Err(Refusal::TooManyRefunds(MAX_REFUNDS))
        } else if amount > self.refundable() {
            Err(Refusal::RefundExceedsBudget(
                self.terms.money.with_amount(self.refundable()),
            ))
        } else if policy.capabilities.one_refund_in_flight && !self.refunding().is_zero() {
            Err(Refusal::RefundInFlight)
        } else {
            Ok(Verdict::record(PaymentFact::RefundReserved {
                refund_no,
                amount,
            }))
        }
    }

    /// Records what the channel did, even beyond the budget.
    pub(super) fn settle(&self, refund_no: String, spent: Option<Decimal>) -> Decision {
        let held = self
            .reservation(&refund_no)
            .ok_or(Refusal::NotFound("refund"))?;
        let Some(amount) = spent else {
            return Ok(Verdict::record_if(
                held.standing != Standing::Released,
                PaymentFact::RefundReleased { refund_no },
            ));
        };
        let counted = if held.standing == Standing::Spent {
            held.amount
        } else {
            Decimal::ZERO
        };
        let mut verdict = Verdict::record_if(
            amount != counted,
            PaymentFact::RefundSpent { refund_no, amount },
        );
        if let Some(reason) = self
            .stranded
            .filter(|_| self.refunded() - counted + amount >= self.budget())
        {
            verdict.clear(&[reason.issue()], "The money was returned to the payer.");
        }
        Ok(verdict)
    }

    fn reservation(&self, refund_no: &str) -> Option<&Reservation> {
        self.refunds
            .iter()
            .find(|refund| refund.refund_no == refund_no)
    }

    fn total(&self, standing: Standing) -> Decimal {
        self.refunds
            .iter()
            .filter(|refund| refund.standing == standing)
            .map(|refund| refund.amount)
            .sum()
    }
}
