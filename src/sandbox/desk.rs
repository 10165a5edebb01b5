//! One channel's state, and the steps that move its money whichever protocol asked.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::{Duration, Instant},
};

use chrono::{TimeDelta, Utc};
use serde::Serialize;

use super::{
    Kind,
    books::{Movement, Order, Payment, PaymentStatus, Progress, Register, Settlement},
    courier::{Delivery, Notice},
    fields::{Outcome, Refusal},
    switches::{MAX_DELAY, Operation, Rule, Scope, Switch, Switchboard},
};

const ORDER_LIFETIME: TimeDelta = TimeDelta::hours(2);
/// Long enough for the reply to leave first.
const CALLBACK_LAG: Duration = Duration::from_millis(50);
const REPEATED_COPIES: usize = 3;

/// What a channel has seen and done since it started.
#[derive(Clone, Debug, Serialize)]
pub struct Activity {
    /// Requests received, refused and lost ones included, and callback attempts.
    pub calls: BTreeMap<Operation, u64>,
    pub fired: BTreeMap<Switch, u64>,
    pub rules: Vec<Rule>,
    pub callbacks: Callbacks,
}

/// Callback attempts, by how they ended.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Callbacks {
    pub acknowledged: u64,
    pub unacknowledged: u64,
    /// Not sent, because the URL is not on loopback.
    pub blocked: u64,
    /// Queued or on their way.
    pub waiting: u64,
}

/// Work in order of when it falls due.
pub(super) struct Agenda<T> {
    entries: BTreeMap<(Instant, u64), T>,
    added: u64,
}

impl<T> Default for Agenda<T> {
    fn default() -> Self {
        Self {
            entries: BTreeMap::new(),
            added: 0,
        }
    }
}

impl<T> Agenda<T> {
    pub fn add(&mut self, delay: Duration, entry: T) {
        self.added += 1;
        let due = Instant::now() + delay.min(MAX_DELAY);
        self.entries.insert((due, self.added), entry);
    }

    pub fn pop_due(&mut self) -> Option<T> {
        let first = self.entries.first_entry()?;
        (first.key().0 <= Instant::now()).then(|| first.remove())
    }
}

/// Each does nothing if its record has moved on meanwhile.
#[derive(Clone, Copy)]
enum Task {
    Pay(usize),
    Expire(usize),
    FinishClose(usize),
    FinishRefund(usize, Progress),
    FinishConfirm(usize),
}

/// What a refund or a confirm asks for.
pub(super) struct Instruction<'a> {
    pub number: &'a str,
    pub date: &'a str,
    pub payment: usize,
    pub amount_fen: i64,
    pub notify_url: Option<String>,
}

#[derive(Default)]
pub(super) struct Desk {
    pub kind: Kind,
    pub close_min_age: Duration,
    pub payments: Register<Payment>,
    pub payouts: Register<Movement>,
    pub confirms: Register<Movement>,
    pub settlements: HashMap<String, Vec<Settlement>>,
    pub settlement_count: usize,
    pub switches: Switchboard,
    pub calls: BTreeMap<Operation, u64>,
    pub callbacks: Callbacks,
    pub deliveries: Agenda<Delivery>,
    /// Callbacks to deliver before the current call is answered.
    pub early: Option<Vec<Notice>>,
    /// Hashes of recent query numbers, which Leshouying wants new each time.
    pub query_numbers: HashSet<u64>,
    tasks: Agenda<Task>,
}

impl Desk {
    pub fn new(kind: Kind, close_min_age: Duration) -> Self {
        Self {
            kind,
            close_min_age,
            ..Self::default()
        }
    }

    fn new_serial(&self) -> String {
        let random = uuid::Uuid::new_v4();
        match self.kind {
            Kind::Huifu => format!("0029topA{}", random.simple()),
            Kind::Leshouying => format!("9{:029}", random.as_u128() % 10_u128.pow(29)),
        }
    }

    pub fn open_order(&mut self, mut order: Order) -> Outcome<usize> {
        let now = Utc::now();
        let expires_at = *order.expires_at.get_or_insert(now + ORDER_LIFETIME);
        let payment = Payment::new(self.new_serial(), order);
        let position = self.payments.file(payment).ok_or_else(Refusal::full)?;
        let lifetime = (expires_at - now).to_std().unwrap_or_default();
        self.tasks.add(lifetime, Task::Expire(position));
        Ok(position)
    }

    /// Lets the switches play the payer of a new order.
    pub fn await_payer(&mut self, position: usize, scope: &Scope) {
        if self.calls_back_early(scope) {
            self.pay(position);
        } else if let Some(delay) = self.switches.fire(Switch::AutoPay, scope) {
            self.schedule(delay, Task::Pay(position));
        }
    }

    fn calls_back_early(&mut self, scope: &Scope) -> bool {
        self.early = self
            .switches
            .fires(Switch::EarlyCallback, scope)
            .then(Vec::new);
        self.early.is_some()
    }

    pub fn pay(&mut self, position: usize) {
        self.payments[position].receive();
        self.notify_payment(position);
    }

    pub fn notify_payment(&mut self, position: usize) {
        self.notify(Notice::Result(position));
        if self.kind == Kind::Huifu && self.payments[position].paid_at.is_some() {
            self.notify(Notice::Posting(position));
            let scope = Notice::Unfreeze(position).scope(self);
            if self.switches.fires(Switch::UnfreezeCallback, &scope) {
                self.notify(Notice::Unfreeze(position));
            }
        }
    }

    pub fn end_unpaid(&mut self, position: usize, status: PaymentStatus) {
        self.payments[position].status = status;
        let scope = Notice::Result(position).scope(self);
        if status == PaymentStatus::Failed || self.switches.fires(Switch::CallbackOnClose, &scope) {
            self.notify_payment(position);
        }
    }

    /// Tries to close a pending order.
    pub fn close(&mut self, position: usize, scope: &Scope) {
        if self.switches.fires(Switch::Unclosable, scope) {
            self.payments[position].close = Some(Progress::Failed);
        } else if self.payments[position].close != Some(Progress::Pending) {
            self.payments[position].close = Some(Progress::Pending);
            let delay = self.switches.fire(Switch::SlowClose, scope);
            self.schedule(delay.unwrap_or_default(), Task::FinishClose(position));
        }
    }

    fn movement(&self, instruction: Instruction, fee_fen: i64) -> Movement {
        let order = &self.payments[instruction.payment].order;
        Movement {
            serial: self.new_serial(),
            merchant_id: order.merchant_id.clone(),
            number: instruction.number.into(),
            date: instruction.date.into(),
            payment: instruction.payment,
            payment_number: order.number.clone(),
            amount_fen: instruction.amount_fen,
            fee_fen,
            status: Progress::Pending,
            notify_url: instruction.notify_url,
            created_at: Utc::now(),
            finished_at: None,
        }
    }

    /// Accepts a refund that `Payment::refund_fee_fen` has found to fit.
    pub fn refund(&mut self, refund: Instruction, fee_fen: i64, scope: &Scope) -> Outcome<usize> {
        let payout = self.movement(refund, fee_fen);
        let position = self.payouts.file(payout).ok_or_else(Refusal::full)?;
        let payout = &self.payouts[position];
        let payment = &mut self.payments[payout.payment];
        payment.refunding_fen += payout.amount_fen;
        payment.fee_returned_fen += fee_fen;

        let result = if self.switches.fires(Switch::FailRefund, scope) {
            Progress::Failed
        } else {
            Progress::Succeeded
        };
        let delay = if self.calls_back_early(scope) {
            None
        } else {
            self.switches.fire(Switch::SlowRefund, scope)
        };
        self.schedule(
            delay.unwrap_or_default(),
            Task::FinishRefund(position, result),
        );
        Ok(position)
    }

    /// Records a refund that was refused, so that a query finds it failed.
    pub fn reject_refund(&mut self, refund: Instruction) -> Outcome<usize> {
        let payout = Movement {
            status: Progress::Failed,
            finished_at: Some(Utc::now()),
            ..self.movement(refund, 0)
        };
        self.payouts.file(payout).ok_or_else(Refusal::full)
    }

    pub fn finish_refund(&mut self, position: usize, result: Progress) {
        let payout = &mut self.payouts[position];
        if payout.status != Progress::Pending {
            return;
        }
        payout.status = result;
        payout.finished_at = Some(Utc::now());
        let payment = &mut self.payments[payout.payment];
        payment.refunding_fen -= payout.amount_fen;
        if result == Progress::Succeeded {
            payment.refunded_fen += payout.amount_fen;
            payment.refund_count += 1;
        } else {
            payment.fee_returned_fen -= std::mem::take(&mut payout.fee_fen);
        }
        self.notify(Notice::Refund(position));
    }

    pub fn confirm(&mut self, instruction: Instruction, scope: &Scope) -> Outcome<usize> {
        let confirm = self.movement(instruction, 0);
        let position = self.confirms.file(confirm).ok_or_else(Refusal::full)?;
        let confirm = &self.confirms[position];
        self.payments[confirm.payment].confirmed_fen += confirm.amount_fen;
        let delay = self.switches.fire(Switch::SlowConfirm, scope);
        self.schedule(delay.unwrap_or_default(), Task::FinishConfirm(position));
        Ok(position)
    }

    pub fn notify(&mut self, notice: Notice) {
        let scope = notice.scope(self);
        if notice.url(self).is_none() || self.switches.fires(Switch::DropCallback, &scope) {
            return;
        }
        let repeated = self.switches.fires(Switch::RepeatCallback, &scope);
        for _ in 0..if repeated { REPEATED_COPIES } else { 1 } {
            self.callbacks.waiting += 1;
            if let Some(early) = &mut self.early {
                early.push(notice);
            } else {
                let delay = self.switches.fire(Switch::LateCallback, &scope);
                (self.deliveries).add(delay.unwrap_or(CALLBACK_LAG), Delivery::first(notice));
            }
        }
    }

    fn schedule(&mut self, delay: Duration, task: Task) {
        if delay.is_zero() {
            self.perform(task);
        } else {
            self.tasks.add(delay, task);
        }
    }

    pub fn perform_due(&mut self) {
        while let Some(task) = self.tasks.pop_due() {
            self.perform(task);
        }
    }

    /// Ends every slow close, refund and confirm now.
    pub fn finish_pending(&mut self) {
        let slow = |_: &_, task: &mut Task| !matches!(task, Task::Pay(_) | Task::Expire(_));
        let tasks: Vec<_> = self.tasks.entries.extract_if(.., slow).collect();
        for (_, task) in tasks {
            self.perform(task);
        }
    }

    fn perform(&mut self, task: Task) {
        let pending = |position: usize| self.payments[position].status == PaymentStatus::Pending;
        match task {
            Task::Pay(position) if pending(position) => self.pay(position),
            Task::Expire(position) if pending(position) => {
                self.end_unpaid(position, PaymentStatus::Expired);
            }
            Task::Pay(_) | Task::Expire(_) => {}
            Task::FinishClose(position) if pending(position) => {
                self.payments[position].close = Some(Progress::Succeeded);
                self.end_unpaid(position, PaymentStatus::Closed);
            }
            Task::FinishClose(position) => self.payments[position].close = Some(Progress::Failed),
            Task::FinishRefund(position, result) => self.finish_refund(position, result),
            Task::FinishConfirm(position) => {
                self.confirms[position].status = Progress::Succeeded;
                self.confirms[position].finished_at = Some(Utc::now());
            }
        }
    }
}
