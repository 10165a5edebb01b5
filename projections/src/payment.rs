//! `payment_transaction`.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use counterfoil_aggregates::Currency;
use counterfoil_aggregates::payment::{Payment, PaymentStatus, Settlement};
use counterfoil_aggregates::transfer::TransferStatus;
use rust_decimal::Decimal;
use serde::Serialize;
use utoipa::ToSchema;

use crate::read_models::ReadModel;
use crate::table;

table! {
    "payment_transaction", key "payment_no";
    #[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
    pub struct PaymentRow {
        pub payment_no: String,
        /// Our number for the payment, as the channel sees it.
        pub trace_no: String,
        pub status: PaymentStatus,
        pub channel: String,
        pub order_no: Option<String>,
        pub merchant_id: Option<String>,
        pub amount: Decimal,
        #[schema(value_type = String)]
        pub currency: Currency,
        pub description: String,
        pub method: Option<String>,
        pub settlement: Settlement,
        pub metadata: BTreeMap<String, String>,
        pub paid_amount: Decimal,
        /// Differs from `currency` only on a `MISMATCHED` payment.
        #[schema(value_type = String)]
        pub paid_currency: Currency,
        pub refunded_amount: Decimal,
        pub refunding_amount: Decimal,
        pub refundable_amount: Decimal,
        pub fee: Option<Decimal>,
        /// Of the latest confirm: `CREATED`, `CONFIRMING`, `SUCCEEDED` or `FAILED`.
        pub confirm_status: Option<String>,
        pub confirm_amount: Option<Decimal>,
        pub channel_serial: Option<String>,
        /// The wallet's receipt numbers.
        pub references: Vec<String>,
        pub channel_code: Option<String>,
        pub close_attempts: i64,
        /// Counts the payment's events. A query's `failed` or `not_found` repeats it as `seen_version`.
        pub version: i64,
        /// Of the event that created it.
        pub position: i64,
        pub created_at: DateTime<Utc>,
        pub updated_at: DateTime<Utc>,
        pub expires_at: DateTime<Utc>,
        /// When we recorded the success.
        pub paid_at: Option<DateTime<Utc>>,
        /// When the channel says that it was paid.
        pub occurred_at: Option<DateTime<Utc>>,
        #[serde(skip)]
        pub search_terms: Option<Vec<String>>,
    }
}

impl PaymentRow {
    pub fn of(payment: &Payment, position: i64) -> Self {
        let (terms, receipt) = (&payment.terms, &payment.receipt);
        let scaled = |amount| terms.money.with_amount(amount);
        let paid = payment
            .paid
            .map_or(scaled(Decimal::ZERO), |paid| paid.money);
        let confirm = payment.confirm.as_ref().map(|confirm| &confirm.transfer);
        Self {
            payment_no: terms.payment_no.clone(),
            trace_no: terms.trace_no.as_str().to_owned(),
            status: payment.status,
            channel: terms.channel.clone(),
            order_no: terms.order_no.clone(),
            merchant_id: terms.merchant_id.clone(),
            amount: terms.money.amount,
            currency: terms.money.currency,
            description: terms.description.clone(),
            method: terms.method.clone(),
            settlement: terms.settlement,
            metadata: terms.metadata.clone(),
            paid_amount: paid.amount,
            paid_currency: paid.currency,
            refunded_amount: scaled(payment.refunded()).amount,
            refunding_amount: scaled(payment.refunding()).amount,
            refundable_amount: scaled(payment.refundable()).amount,
            fee: receipt.fee,
            confirm_status: confirm.map(|confirm| match confirm.status {
                TransferStatus::Refunding => "CONFIRMING".to_owned(),
                status => status.to_string(),
            }),
            confirm_amount: confirm.map(|confirm| confirm.money.amount),
            channel_serial: receipt.channel_serial.clone(),
            references: receipt.references.clone(),
            channel_code: receipt.channel_code.clone(),
            close_attempts: payment.closes.len() as i64,
            version: payment.version as i64,
            position,
            created_at: payment.created_at,
            updated_at: payment.updated_at,
            expires_at: terms.expires_at,
            paid_at: payment.paid.map(|paid| paid.at),
            occurred_at: receipt.occurred_at,
            search_terms: Some(search_terms(payment)).filter(|terms| !terms.is_empty()),
        }
    }
}

/// The numbers that have no column of their own.
fn search_terms(payment: &Payment) -> Vec<String> {
    let mut terms = payment.receipt.references.clone();
    terms.extend(
        payment
            .closes
            .iter()
            .map(|close| close.trace_no.to_string()),
    );
    if let Some(confirm) = &payment.confirm {
        terms.push(confirm.trace_no.to_string());
        terms.extend(confirm.transfer.receipt.channel_serial.clone());
    }
    terms
}

impl ReadModel for PaymentRow {
    fn key(&self) -> &str {
        &self.payment_no
    }

    fn position(&self) -> i64 {
        self.position
    }
}
