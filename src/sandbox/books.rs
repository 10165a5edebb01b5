//! What really happened to the money. No switch makes these records lie.

use std::{
    collections::HashMap,
    ops::{Index, IndexMut},
};

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use strum::Display;

/// How many payments, payouts, confirms and settlements one channel keeps, of each.
pub const MAX_RECORDS: usize = 250_000;
pub(super) const MAX_AMOUNT_FEN: i64 = 9_999_999_999_999;
const FEE_PER_THOUSAND: i64 = 6;

/// A merchant's request for a payment.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Order {
    pub merchant_id: String,
    /// The caller's `req_seq_id` or `pay_trace_no`.
    pub number: String,
    /// The caller's `req_date` or `pay_time`, which completes the identity.
    pub date: String,
    pub amount_fen: i64,
    /// Huifu's `trade_type` or Leshouying's `pay_type`.
    pub method: String,
    pub description: String,
    /// The money waits for a confirm.
    pub delayed: bool,
    /// The fee is billed apart, not deducted.
    pub fee_outside: bool,
    /// The total of a split given with the order.
    pub split_fen: Option<i64>,
    pub notify_url: Option<String>,
    pub attach: Option<String>,
    /// Two hours after creation, if absent.
    pub expires_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PaymentStatus {
    Pending,
    Paid,
    Failed,
    Closed,
    Expired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Progress {
    Pending,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Payment {
    pub serial: String,
    #[serde(flatten)]
    pub order: Order,
    pub status: PaymentStatus,
    /// The latest attempt to close it.
    pub close: Option<Progress>,
    pub fee_fen: i64,
    /// The part of the fee that pending and paid refunds give back.
    pub fee_returned_fen: i64,
    pub refunded_fen: i64,
    pub refunding_fen: i64,
    pub refund_count: u32,
    /// Pending confirms included.
    pub confirmed_fen: i64,
    pub created_at: DateTime<Utc>,
    pub paid_at: Option<DateTime<Utc>>,
}

impl Payment {
    pub(super) fn new(serial: String, order: Order) -> Self {
        Self {
            serial,
            order,
            status: PaymentStatus::Pending,
            close: None,
            fee_fen: 0,
            fee_returned_fen: 0,
            refunded_fen: 0,
            refunding_fen: 0,
            refund_count: 0,
            confirmed_fen: 0,
            created_at: Utc::now(),
            paid_at: None,
        }
    }

    pub(super) fn receive(&mut self) {
        self.status = PaymentStatus::Paid;
        self.paid_at = Some(Utc::now());
        self.fee_fen = (self.order.amount_fen * FEE_PER_THOUSAND + 500) / 1000;
    }

    /// What is left of an amount once its fee is deducted.
    pub(super) fn net_fen(&self, amount_fen: i64, fee_fen: i64) -> i64 {
        amount_fen - if self.order.fee_outside { 0 } else { fee_fen }
    }

    fn refundable_fen(&self) -> i64 {
        match self.status {
            PaymentStatus::Paid => self.order.amount_fen - self.refunded_fen - self.refunding_fen,
            _ => 0,
        }
    }

    /// The merchant's money from this payment, after refunds and fees.
    fn kept_fen(&self) -> i64 {
        self.net_fen(self.refundable_fen(), self.fee_fen - self.fee_returned_fen)
    }

    /// What still waits in the delay account.
    pub fn unconfirmed_fen(&self) -> i64 {
        if self.order.delayed {
            self.kept_fen() - self.confirmed_fen
        } else {
            0
        }
    }

    /// The fee that a refund would give back, or `None` if the refund does not fit.
    pub(super) fn refund_fee_fen(&self, amount_fen: i64) -> Option<i64> {
        if amount_fen > self.refundable_fen() {
            return None;
        }
        // A share of what is left, so that the last refund returns the last fen of the fee.
        let fee_left = i128::from(self.fee_fen - self.fee_returned_fen);
        let share = fee_left * i128::from(amount_fen) / i128::from(self.refundable_fen());
        let fee_fen = i64::try_from(share).ok()?;
        let fits = self.net_fen(amount_fen, fee_fen) <= self.unconfirmed_fen();
        (fits || !self.order.delayed).then_some(fee_fen)
    }

    pub(super) fn settleable_fen(&self) -> i64 {
        self.kept_fen() - self.unconfirmed_fen()
    }
}

/// Money moving on from a payment: a refund's payout, or a confirm.
#[derive(Clone, Debug, Serialize)]
pub struct Movement {
    pub serial: String,
    pub merchant_id: String,
    pub number: String,
    pub date: String,
    /// The payment's position in [`Books::payments`].
    pub payment: usize,
    pub payment_number: String,
    pub amount_fen: i64,
    /// The part of the payment's fee given back.
    pub fee_fen: i64,
    pub status: Progress,
    pub notify_url: Option<String>,
    pub created_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
}

/// A transfer to a merchant's bank card.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settlement {
    pub merchant_id: String,
    pub date: NaiveDate,
    pub amount_fen: i64,
    /// Huifu's letter: `S`, `F`, `I`, `P` or empty.
    pub status: String,
}

/// A copy of one channel's books, oldest first.
#[derive(Clone, Debug, Serialize)]
pub struct Books {
    pub payments: Vec<Payment>,
    pub payouts: Vec<Movement>,
    pub confirms: Vec<Movement>,
    pub settlements: Vec<Settlement>,
}

impl Books {
    /// Everything that payers have paid.
    pub fn received_fen(&self) -> i64 {
        let paid = self.payments.iter().filter(|row| row.paid_at.is_some());
        paid.map(|payment| payment.order.amount_fen).sum()
    }

    /// Everything that refunds have paid out.
    pub fn paid_out_fen(&self) -> i64 {
        self.payments.iter().map(|row| row.refunded_fen).sum()
    }
}

/// Records in order of arrival, found in constant time by serial or by the caller's number.
pub(super) struct Register<T> {
    pub rows: Vec<T>,
    by_name: HashMap<String, usize>,
    by_identity: HashMap<(String, String, String), usize>,
}

impl<T> Default for Register<T> {
    fn default() -> Self {
        Self {
            rows: Vec::new(),
            by_name: HashMap::new(),
            by_identity: HashMap::new(),
        }
    }
}

/// The names that a record is filed under.
pub(super) struct Identity<'a> {
    pub serial: &'a str,
    pub merchant_id: &'a str,
    pub number: &'a str,
    pub date: &'a str,
}

pub(super) trait Filed {
    fn identity(&self) -> Identity<'_>;
}

impl Filed for Payment {
    fn identity(&self) -> Identity<'_> {
        Identity {
            serial: &self.serial,
            merchant_id: &self.order.merchant_id,
            number: &self.order.number,
            date: &self.order.date,
        }
    }
}

impl Filed for Movement {
    fn identity(&self) -> Identity<'_> {
        Identity {
            serial: &self.serial,
            merchant_id: &self.merchant_id,
            number: &self.number,
            date: &self.date,
        }
    }
}

impl<T: Filed> Register<T> {
    /// Gives the row's position, or `None` when the register is full.
    pub fn file(&mut self, row: T) -> Option<usize> {
        let position = self.rows.len();
        if position == MAX_RECORDS {
            return None;
        }
        let id = row.identity();
        self.by_name.insert(id.serial.into(), position);
        self.by_name.insert(id.number.into(), position);
        let key = (id.merchant_id.into(), id.number.into(), id.date.into());
        self.by_identity.insert(key, position);
        self.rows.push(row);
        Some(position)
    }

    /// The newest row with this serial or number, whoever's it is.
    pub fn named(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn by_serial(&self, merchant_id: &str, serial: &str) -> Option<usize> {
        self.named(serial).filter(|&position| {
            let id = self.rows[position].identity();
            id.serial == serial && id.merchant_id == merchant_id
        })
    }

    pub fn by_number(&self, merchant_id: &str, number: &str, date: &str) -> Option<usize> {
        let key = (merchant_id.into(), number.into(), date.into());
        self.by_identity.get(&key).copied()
    }
}

impl<T> Index<usize> for Register<T> {
    type Output = T;

    fn index(&self, position: usize) -> &T {
        &self.rows[position]
    }
}

impl<T> IndexMut<usize> for Register<T> {
    fn index_mut(&mut self, position: usize) -> &mut T {
        &mut self.rows[position]
    }
}
