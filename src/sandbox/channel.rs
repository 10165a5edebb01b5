//! The handle on one simulated channel: play the payer, flip switches, read the books.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use chrono::Utc;
use serde::Deserialize;
use serde_json::{Value, json};
use strum::{Display, EnumIter};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{
    Options,
    books::{
        Books, MAX_AMOUNT_FEN, MAX_RECORDS, Movement, Order, Payment, PaymentStatus, Progress,
        Settlement,
    },
    courier::{self, Notice},
    desk::{Activity, Desk},
    fields::{Refusal, beijing_date},
    protocol::{Protocol, merged},
    switches::{Operation, Rule, Switch},
};

const MAX_CALLS_IN_FLIGHT: usize = 10_000;
/// Only resending can queue callbacks without adding a record, so only resending is refused.
const MAX_WAITING_CALLBACKS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Display, EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    #[default]
    Huifu,
    Leshouying,
}

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error("nothing has the number or serial {0:?}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Invalid(String),
}

impl From<Refusal> for ControlError {
    fn from(refusal: Refusal) -> Self {
        Self::Conflict(refusal.reason)
    }
}

type Result<T = ()> = std::result::Result<T, ControlError>;

/// One simulated channel. Where a method takes a `name`, that is the channel's serial or the
/// number that the channel was sent; of several records with one number, the newest is meant.
#[derive(Clone)]
pub struct Channel(pub(super) Arc<Simulator>);

pub(super) struct Simulator {
    pub protocol: Arc<dyn Protocol>,
    pub options: Options,
    pub client: reqwest::Client,
    pub calls_in_flight: Arc<Semaphore>,
    pub stop: CancellationToken,
    kind: Kind,
    site: String,
    desk: Mutex<Desk>,
}

impl Channel {
    pub(super) fn start(
        kind: Kind,
        protocol: Arc<dyn Protocol>,
        site: &str,
        options: &Options,
        stop: &CancellationToken,
    ) -> anyhow::Result<Self> {
        let channel = Self(Arc::new(Simulator {
            protocol,
            options: options.clone(),
            client: courier::client()?,
            calls_in_flight: Arc::new(Semaphore::new(MAX_CALLS_IN_FLIGHT)),
            stop: stop.clone(),
            kind,
            site: site.into(),
            desk: Mutex::new(Desk::new(kind, options.close_min_age)),
        }));
        tokio::spawn(courier::keep_time(channel.clone()));
        Ok(channel)
    }

    pub(super) fn desk(&self) -> MutexGuard<'_, Desk> {
        (self.0.desk.lock()).expect("a panic may have left the books half written")
    }

    pub(super) fn site(&self) -> &str {
        &self.0.site
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    /// The body for `PUT /v1/channels/{name}`.
    pub fn settings(&self) -> Value {
        let kind = self.kind().to_string();
        let address = json!({"kind": kind, "base_url": format!("{}/{kind}", self.site())});
        merged(address, self.0.protocol.settings())
    }

    /// Ids of the right shape. Any other id works too.
    pub fn merchant_ids(&self) -> [&'static str; 3] {
        self.0.protocol.vocabulary().merchant_ids
    }

    /// Turns a switch on, replacing any rule for the same switch, operation and merchant.
    pub fn set(&self, rule: impl Into<Rule>) -> Result {
        self.desk().switches.set(self.kind(), rule.into())
    }

    pub fn clear(&self, switch: Switch) {
        (self.desk().switches.rules).retain(|rule| rule.switch != switch);
    }

    /// Turns every switch off. Counts stay, and so does whatever is pending.
    pub fn clear_all(&self) {
        self.desk().switches.rules.clear();
    }

    pub fn set_close_min_age(&self, age: Duration) {
        self.desk().close_min_age = age;
    }

    pub fn fired(&self, switch: Switch) -> u64 {
        *self.desk().switches.fired.get(&switch).unwrap_or(&0)
    }

    pub fn calls(&self, operation: Operation) -> u64 {
        *self.desk().calls.get(&operation).unwrap_or(&0)
    }

    pub fn activity(&self) -> Activity {
        let desk = self.desk();
        Activity {
            calls: desk.calls.clone(),
            fired: desk.switches.fired.clone(),
            rules: desk.switches.rules.clone(),
            callbacks: desk.callbacks,
        }
    }

    /// Copies the whole books. To watch one record, use [`Self::payment`] or [`Self::payout`].
    pub fn books(&self) -> Books {
        let desk = self.desk();
        let mut settlements: Vec<_> = desk.settlements.values().flatten().cloned().collect();
        settlements.sort_by(|a, b| (a.date, &a.merchant_id).cmp(&(b.date, &b.merchant_id)));
        Books {
            payments: desk.payments.rows.clone(),
            payouts: desk.payouts.rows.clone(),
            confirms: desk.confirms.rows.clone(),
            settlements,
        }
    }

    pub fn payment(&self, name: &str) -> Option<Payment> {
        let desk = self.desk();
        Some(desk.payments[desk.payments.named(name)?].clone())
    }

    pub fn payout(&self, name: &str) -> Option<Movement> {
        let desk = self.desk();
        Some(desk.payouts[desk.payouts.named(name)?].clone())
    }

    /// Books an unpaid order without a call, to prepare a backlog. Gives its serial.
    pub fn add_order(&self, order: Order) -> Result<String> {
        check_amount(order.amount_fen)?;
        let mut desk = self.desk();
        let position = desk.open_order(order)?;
        Ok(desk.payments[position].serial.clone())
    }

    /// The payer pays.
    pub fn pay(&self, name: &str) -> Result {
        let mut desk = self.desk();
        let position = found(desk.payments.named(name), name)?;
        let status = desk.payments[position].status;
        let scope = Notice::Result(position).scope(&desk);
        let ended = matches!(status, PaymentStatus::Closed | PaymentStatus::Expired);
        if !(ended && desk.switches.fires(Switch::PayableAfterClose, &scope)) {
            require(status == PaymentStatus::Pending, name, status)?;
        }
        desk.pay(position);
        Ok(())
    }

    /// The payer's bank declines.
    pub fn decline(&self, name: &str) -> Result {
        self.end_unpaid(name, PaymentStatus::Failed)
    }

    /// The order's time runs out now.
    pub fn expire(&self, name: &str) -> Result {
        self.end_unpaid(name, PaymentStatus::Expired)
    }

    fn end_unpaid(&self, name: &str, ending: PaymentStatus) -> Result {
        let mut desk = self.desk();
        let position = found(desk.payments.named(name), name)?;
        let status = desk.payments[position].status;
        require(status == PaymentStatus::Pending, name, status)?;
        desk.end_unpaid(position, ending);
        Ok(())
    }

    /// Sends a finished payment's callbacks again.
    pub fn notify_payment(&self, name: &str) -> Result {
        let mut desk = self.desk();
        let position = found(desk.payments.named(name), name)?;
        let status = desk.payments[position].status;
        require(status != PaymentStatus::Pending, name, status)?;
        check_callback_queue(&desk)?;
        desk.notify_payment(position);
        Ok(())
    }

    /// Sends a finished refund's callback again.
    pub fn notify_refund(&self, name: &str) -> Result {
        let mut desk = self.desk();
        let position = found(desk.payouts.named(name), name)?;
        let status = desk.payouts[position].status;
        require(status != Progress::Pending, name, status)?;
        check_callback_queue(&desk)?;
        desk.notify(Notice::Refund(position));
        Ok(())
    }

    /// Pays out a pending refund.
    pub fn complete_refund(&self, name: &str) -> Result {
        self.finish_refund(name, Progress::Succeeded)
    }

    /// Fails a pending refund, which frees its amount.
    pub fn fail_refund(&self, name: &str) -> Result {
        self.finish_refund(name, Progress::Failed)
    }

    fn finish_refund(&self, name: &str, result: Progress) -> Result {
        let mut desk = self.desk();
        let position = found(desk.payouts.named(name), name)?;
        let status = desk.payouts[position].status;
        require(status == Progress::Pending, name, status)?;
        desk.finish_refund(position, result);
        Ok(())
    }

    /// Ends every slow close, refund and confirm now.
    pub fn finish_pending(&self) {
        self.desk().finish_pending();
    }

    /// Adds a settlement record, such as one from before the sandbox started.
    pub fn add_settlement(&self, settlement: Settlement) -> Result {
        check_amount(settlement.amount_fen)?;
        let known = ["S", "F", "I", "P", ""].contains(&settlement.status.as_str());
        if !known || settlement.merchant_id.len() > 32 {
            let expected = "status must be S, F, I, P or empty, and merchant_id at most 32 bytes";
            return Err(ControlError::Invalid(expected.into()));
        }
        file_settlement(&mut self.desk(), settlement)
    }

    /// Settles, under today's date, whatever each merchant is still owed.
    pub fn settle(&self) -> Result {
        let mut desk = self.desk();
        let mut owed = BTreeMap::<String, i64>::new();
        for payment in &desk.payments.rows {
            *owed.entry(payment.order.merchant_id.clone()).or_default() += payment.settleable_fen();
        }
        for (merchant_id, mut amount_fen) in owed {
            let earlier = desk.settlements.get(&merchant_id).into_iter().flatten();
            let sent = earlier.filter(|row| row.status != "F");
            amount_fen -= sent.map(|row| row.amount_fen).sum::<i64>();
            if amount_fen > 0 {
                let settlement = Settlement {
                    merchant_id,
                    date: beijing_date(Utc::now()),
                    amount_fen,
                    status: "S".into(),
                };
                file_settlement(&mut desk, settlement)?;
            }
        }
        Ok(())
    }
}

fn file_settlement(desk: &mut Desk, settlement: Settlement) -> Result {
    if desk.settlement_count == MAX_RECORDS {
        return Err(Refusal::full().into());
    }
    desk.settlement_count += 1;
    let rows = desk.settlements.entry(settlement.merchant_id.clone());
    rows.or_default().push(settlement);
    Ok(())
}

fn check_callback_queue(desk: &Desk) -> Result {
    let has_room = desk.callbacks.waiting < MAX_WAITING_CALLBACKS;
    let state = format!("at its limit of {MAX_WAITING_CALLBACKS}");
    require(has_room, "the callback queue", state)
}

fn check_amount(amount_fen: i64) -> Result {
    if (1..=MAX_AMOUNT_FEN).contains(&amount_fen) {
        return Ok(());
    }
    let expected = format!("amount_fen must be from 1 to {MAX_AMOUNT_FEN}");
    Err(ControlError::Invalid(expected))
}

fn found(position: Option<usize>, name: &str) -> Result<usize> {
    position.ok_or_else(|| ControlError::NotFound(name.into()))
}

fn require(allowed: bool, name: &str, status: impl std::fmt::Display) -> Result {
    let conflict = || ControlError::Conflict(format!("{name} is {status}"));
    allowed.then_some(()).ok_or_else(conflict)
}
