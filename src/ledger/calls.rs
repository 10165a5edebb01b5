//! Making one recorded call to a built-in channel, and recording what it answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::{Outcome, Report, Source};
use counterfoil_aggregates::schedule::{Action, Reconciled};
use counterfoil_projections::Tracked;
use tokio::time::timeout_at;

use super::Ledger;
use super::accounts::Account;
use super::channels::policy_of;
use super::checkouts::CheckoutRow;
use super::leases::Work;
use super::reports::{hear_payment, hear_refund};
use super::views::RefundView;
use crate::channels::{Checkout, Payer};
use crate::store::{Origin, Stop, Unit};
use crate::{Error, Result};

/// The pauses between tries to record an answer. After the last, queries must find it out again.
const RECORD_AGAIN_AFTER: [Duration; 4] = [
    Duration::from_millis(250),
    Duration::from_secs(1),
    Duration::from_secs(4),
    Duration::from_secs(16),
];

pub enum Call {
    Create(Tracked<Payment>, Option<Payer>),
    Due(Work),
}

/// Where things stand after a call, as far as is recorded.
pub struct Standing {
    pub payment: Tracked<Payment>,
    pub refund: Option<Tracked<Refund>>,
    pub checkout: Option<Checkout>,
}

impl Call {
    pub(super) fn payment(&self) -> &Tracked<Payment> {
        match self {
            Self::Create(payment, _) | Self::Due(Work { payment, .. }) => payment,
        }
    }
}

impl From<Call> for Standing {
    fn from(call: Call) -> Self {
        let (payment, refund) = match call {
            Call::Create(payment, _) => (payment, None),
            Call::Due(work) => (work.payment, work.refund),
        };
        Self {
            payment,
            refund,
            checkout: None,
        }
    }
}

impl Standing {
    pub(super) fn into_refund(self) -> RefundView {
        self.refund.expect("the call was about a refund").into()
    }
}

/// What a call brought back, with its subject as it was before.
pub struct Answer {
    pub before: Standing,
    pub report: Report,
    /// What the close query that came before a payment's query said.
    pub last_close: Option<Report>,
}

impl Answer {
    pub fn hear(&self, unit: &mut Unit) -> Result<Standing, Stop> {
        let Standing {
            payment,
            refund,
            checkout,
        } = &self.before;
        if let Some(checkout) = checkout {
            unit.keep(CheckoutRow::of(payment.id, checkout.clone()));
        }
        let refund = match refund {
            Some(refund) => Some(hear_refund(unit, refund.id, self.report.clone())?),
            None => self.hear_of_payment(unit).map(|()| None)?,
        };
        Ok(Standing {
            payment: unit.get(payment.id)?,
            refund,
            checkout: checkout.clone(),
        })
    }

    fn hear_of_payment(&self, unit: &mut Unit) -> Result<(), Stop> {
        let (before, report) = (&self.before.payment, &self.report);
        let is_success = report.outcome == Outcome::Succeeded;
        if let Some(close) = self.last_close.as_ref().filter(|_| !is_success) {
            hear_payment(unit, before.id, close.clone())?;
            if close.outcome == Outcome::AlreadyPaid {
                // The query that this calls for is the one below. Another would come here again, at once.
                let (policy, now) = (policy_of(unit, before.channel())?, unit.now);
                unit.schedule::<Payment>(before.id, &policy, |slot| {
                    slot.claim(Action::QueryPayment, now)
                })?;
            }
        }
        hear_payment(unit, before.id, report.clone()).map(drop)
    }
}

impl Ledger {
    /// `began` is from before the call was recorded. Nothing here fails: silence is an answer too.
    pub async fn call(
        &self,
        account: &Account,
        call: Call,
        began: Instant,
        request_id: Arc<str>,
    ) -> Standing {
        let answer = Arc::new(match call {
            Call::Create(payment, payer) => self.create_at(account, payment, payer, began).await,
            Call::Due(work) => self.work_at(account, work, began).await,
        });
        let origin = account.origin(request_id);
        let (ledger, tenant, heard) = (self.clone(), account.tenant, answer.clone());
        let record = move || {
            let (ledger, origin, heard) = (ledger.clone(), origin.clone(), heard.clone());
            async move {
                ledger
                    .store
                    .submit(tenant, origin, move |unit| heard.hear(unit))
                    .await
            }
        };
        match record().await {
            Ok(after) => {
                let slot = after
                    .refund
                    .as_ref()
                    .map_or(after.payment.slot, |refund| refund.slot);
                if slot.is_due(chrono::Utc::now()) {
                    self.work_due.notify_one();
                }
                after
            }
            Err(error) => {
                self.tasks.spawn(self.clone().record_again(error, record));
                let Standing {
                    payment,
                    refund,
                    checkout,
                } = &answer.before;
                Standing {
                    payment: payment.clone(),
                    refund: refund.clone(),
                    checkout: checkout.clone(),
                }
            }
        }
    }

    /// A checkout, or the refusal of a refund that is never sent twice, cannot be asked for again.
    async fn record_again<F: Future<Output = Result<Standing>>>(
        self,
        mut error: Error,
        record: impl Fn() -> F,
    ) {
        for pause in RECORD_AGAIN_AFTER {
            // Citus reports a worker's passing trouble as it does a bad row.
            let may_pass = matches!(
                error,
                Error::Unavailable(_) | Error::Overloaded | Error::Rejected(_)
            );
            if !may_pass || !self.rest(pause).await {
                break;
            }
            match record().await {
                Ok(_) => return,
                Err(again) => error = again,
            }
        }
        tracing::warn!("a channel's answer was not recorded, so queries must find it out: {error}");
    }

    async fn create_at(
        &self,
        account: &Account,
        payment: Tracked<Payment>,
        payer: Option<Payer>,
        began: Instant,
    ) -> Answer {
        let mut checkout = None;
        let creating = async {
            let created = account
                .adapter
                .create(&payment, &payer.unwrap_or_default())
                .await;
            checkout = created.checkout;
            created.report
        };
        let creating = self.timed(account, "create_payment", creating);
        let report = self
            .unless_stale(began, Source::CreateResult, creating)
            .await;
        Answer {
            before: Standing {
                payment,
                refund: None,
                checkout,
            },
            report,
            last_close: None,
        }
    }

    async fn work_at(&self, account: &Account, work: Work, began: Instant) -> Answer {
        let (adapter, payment, action) = (&account.adapter, &*work.payment.state, work.action);
        let mut last_close = None;
        if let (Action::QueryPayment, Some(close)) = (action, payment.closes.last())
            && payment.status.is_unconcluded()
        {
            let asked = Instant::now();
            last_close = adapter.query_close(payment, close).await;
            if let Some(report) = &last_close {
                self.count_call(account, "query_close", asked, report);
            }
        }
        let refund = || {
            work.refund
                .as_ref()
                .expect("it was claimed with its refund")
        };
        let confirm = || {
            payment
                .confirm
                .as_ref()
                .expect("it was claimed for its confirm")
        };
        let (call, send) = match action {
            Action::QueryPayment => (adapter.query(payment), None),
            Action::QueryRefund => (adapter.query_refund(payment, refund()), None),
            Action::QueryConfirm => (adapter.query_confirm(payment, confirm()), None),
            Action::ClosePayment => {
                let close = payment.closes.last().expect("claiming recorded a close");
                (
                    adapter.close(payment, close),
                    Some((Source::CloseResult, payment.closes.len())),
                )
            }
            Action::SendRefund => (
                adapter.refund(payment, refund()),
                Some((Source::CreateResult, refund().transfer.sends.len())),
            ),
            Action::SendConfirm => (
                adapter.confirm(payment, confirm()),
                Some((Source::ConfirmResult, confirm().transfer.sends.len())),
            ),
        };
        let call = self.timed(account, action.into(), call);
        let report = match send {
            Some((source, attempt)) => Report {
                attempt: Some(attempt),
                began_at: Some(work.claimed_at),
                ..self.unless_stale(began, source, call).await
            },
            None => Report {
                seen_version: Some(
                    work.refund
                        .as_ref()
                        .map_or(payment.version, |refund| refund.version),
                ),
                began_at: Some(work.claimed_at),
                ..call.await
            },
        };
        Answer {
            before: Call::Due(work).into(),
            report,
            last_close,
        }
    }

    /// The rules take an unanswered send to be out of transit after `pending-after`, so none may start late.
    async fn unless_stale(
        &self,
        began: Instant,
        source: Source,
        send: impl Future<Output = Report>,
    ) -> Report {
        let mut detail = "it was not sent: it could not start within channel-timeout";
        if began.elapsed() < self.outbound.timeout() {
            let transit = self
                .store
                .timings()
                .pending_after
                .to_std()
                .expect("timings are positive");
            match timeout_at((began + transit).into(), send).await {
                Ok(report) => return report,
                Err(_) => detail = "no reply came within pending-after",
            }
        }
        let mut report = Report::new(source, Outcome::Unknown);
        report.evidence.detail = Some(detail.to_owned());
        report
    }

    async fn timed(
        &self,
        account: &Account,
        name: &'static str,
        call: impl Future<Output = Report>,
    ) -> Report {
        let began = Instant::now();
        let report = call.await;
        self.count_call(account, name, began, &report);
        report
    }
}

impl Account {
    /// Whatever a channel says is recorded in its own name.
    pub(super) fn origin(&self, request_id: Arc<str>) -> Origin {
        Origin {
            actor: format!("channel:{}", self.name).into(),
            request_id,
            key_id: None,
        }
    }
}
