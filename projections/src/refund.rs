//! `order_refund`.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use counterfoil_aggregates::Currency;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::transfer::TransferStatus;
use rust_decimal::Decimal;
use serde::Serialize;
use utoipa::ToSchema;

use crate::read_models::ReadModel;
use crate::table;

table! {
    "order_refund", key "refund_no";
    #[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
    pub struct RefundRow {
        pub refund_no: String,
        /// Our number for the refund, as the channel sees it. Every send repeats it.
        pub trace_no: String,
        pub status: TransferStatus,
        pub payment_no: String,
        pub channel: String,
        pub order_no: Option<String>,
        pub merchant_id: Option<String>,
        pub amount: Decimal,
        #[schema(value_type = String)]
        pub currency: Currency,
        pub reason: Option<String>,
        pub metadata: BTreeMap<String, String>,
        /// It returns stranded money, and no caller asked for it.
        pub automatic: bool,
        /// What it took from the payment's budget by succeeding.
        pub refunded_amount: Decimal,
        pub fee: Option<Decimal>,
        /// It succeeded, and a later query said that it failed.
        pub reversed: bool,
        pub abandon_requested_by: Option<String>,
        pub channel_serial: Option<String>,
        pub references: Vec<String>,
        pub channel_code: Option<String>,
        pub send_attempts: i64,
        /// Counts the refund's events. A query's `failed` or `not_found` repeats it as `seen_version`.
        pub version: i64,
        /// Of the event that created it.
        pub position: i64,
        pub created_at: DateTime<Utc>,
        pub updated_at: DateTime<Utc>,
        pub concluded_at: Option<DateTime<Utc>>,
        /// When the channel says that it was paid out.
        pub occurred_at: Option<DateTime<Utc>>,
    }
}

impl RefundRow {
    pub fn of(refund: &Refund, position: i64) -> Self {
        let (terms, transfer) = (&refund.terms, &refund.transfer);
        Self {
            refund_no: terms.refund_no.clone(),
            trace_no: terms.trace_no.as_str().to_owned(),
            status: transfer.status,
            payment_no: terms.payment_no.clone(),
            channel: terms.channel.clone(),
            order_no: terms.order_no.clone(),
            merchant_id: terms.merchant_id.clone(),
            amount: terms.money.amount,
            currency: terms.money.currency,
            reason: terms.reason.clone(),
            metadata: terms.metadata.clone(),
            automatic: terms.automatic,
            refunded_amount: terms.money.with_amount(transfer.spent).amount,
            fee: transfer.receipt.fee,
            reversed: transfer.reversed,
            abandon_requested_by: transfer.abandon_requested_by.clone(),
            channel_serial: transfer.receipt.channel_serial.clone(),
            references: transfer.receipt.references.clone(),
            channel_code: transfer.receipt.channel_code.clone(),
            send_attempts: transfer.sends.len() as i64,
            version: refund.version as i64,
            position,
            created_at: transfer.created_at,
            updated_at: refund.updated_at,
            concluded_at: transfer.ended_at,
            occurred_at: transfer.receipt.occurred_at,
        }
    }
}

impl ReadModel for RefundRow {
    fn key(&self) -> &str {
        &self.refund_no
    }

    fn position(&self) -> i64 {
        self.position
    }
}
