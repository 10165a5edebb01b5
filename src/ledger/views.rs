//! Payments and refunds as callers see them: the read-model row, and what is next for it.

use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::Refund;
use counterfoil_projections::Tracked;
use counterfoil_projections::payment::PaymentRow;
use counterfoil_projections::refund::RefundRow;
use counterfoil_projections::slots::Schedule;
use serde::Serialize;
use utoipa::ToSchema;

use crate::channels::Checkout;

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Payment)]
pub struct PaymentView {
    #[serde(flatten)]
    pub row: PaymentRow,
    #[serde(flatten)]
    pub schedule: Schedule,
    /// What the payer needs in order to pay, on a built-in channel, while it can be paid. Lists leave it out.
    pub checkout: Option<Checkout>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Refund)]
pub struct RefundView {
    #[serde(flatten)]
    pub row: RefundRow,
    #[serde(flatten)]
    pub schedule: Schedule,
}

impl From<Tracked<Payment>> for PaymentView {
    fn from(payment: Tracked<Payment>) -> Self {
        Self {
            row: PaymentRow::of(&payment, payment.position),
            schedule: payment.slot.into(),
            checkout: None,
        }
    }
}

impl From<Tracked<Refund>> for RefundView {
    fn from(refund: Tracked<Refund>) -> Self {
        Self {
            row: RefundRow::of(&refund, refund.position),
            schedule: refund.slot.into(),
        }
    }
}
