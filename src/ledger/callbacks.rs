//! Callbacks: found by a random id, trusted by signature alone, and acknowledged once committed.

use std::sync::Arc;

use counterfoil_aggregates::issue::{Finding, IssueType, Subject};
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::{Outcome, Report, Source};
use counterfoil_aggregates::schedule::Action;
use counterfoil_aggregates::{StreamId, TenantId};
use counterfoil_projections::State;
use metrics::counter;

use super::accounts::Account;
use super::consequences::raise;
use super::refresh::prompt;
use super::reports::{hear_payment, hear_refund};
use super::{Ledger, claims};
use crate::channels::{Body, Claim, Notice, Rejected};
use crate::store::{Stop, Unit, timely};
use crate::{Error, Result};

/// What a number in a callback names, if it is one that we gave this very channel.
fn named(
    unit: &mut Unit,
    channel: &str,
    trace_no: &str,
) -> Result<Option<(StreamId, State)>, Stop> {
    let Ok(id) = trace_no.parse() else {
        return Ok(None);
    };
    let state = unit.stream(id)?.map(|stream| &stream.state);
    let is_ours = |state: &&State| {
        state.scheduled_on() == Some(channel) && StreamId::to_string(&id) == trace_no
    };
    Ok(state.filter(is_ours).map(|state| (id, state.clone())))
}

/// `by_serial` is the payment whose serial a prompt gave as its original.
pub fn hear(
    unit: &mut Unit,
    channel: &str,
    notice: &Notice,
    by_serial: Option<StreamId>,
) -> Result<(), Stop> {
    match notice {
        Notice::Nothing => Ok(()),
        Notice::Payment { trace_no, report } => match named(unit, channel, trace_no)? {
            Some((id, State::Payment(_))) => hear_payment(unit, id, report.clone()).map(drop),
            _ => not_found(unit, channel, trace_no, false, Some(report)),
        },
        Notice::Refund { trace_no, report } => match named(unit, channel, trace_no)? {
            // A channel signs every merchant's callbacks alike, and numbers are unique only within one.
            Some((id, State::Refund(refund)))
                if report.merchant_id.is_some()
                    && report.merchant_id != refund.terms.merchant_id =>
            {
                prompt::<Refund>(unit, id, Action::QueryRefund).map(drop)
            }
            Some((id, State::Refund(_))) => hear_refund(unit, id, report.clone()).map(drop),
            _ => not_found(unit, channel, trace_no, true, Some(report)),
        },
        Notice::Prompt {
            trace_no,
            original,
            claim,
            sha256,
        } => {
            let mut found = named(unit, channel, trace_no)?;
            if let (None, Some(original)) = (&found, original) {
                found = named(unit, channel, original)?;
            }
            let (subject, payment) = match (found, by_serial) {
                (Some((id, State::Refund(refund))), _) => {
                    (id, unit.id::<Payment>(&refund.terms.payment_no))
                }
                (Some((id, _)), _) | (None, Some(id)) => (id, id),
                (None, None) => {
                    let of_refund = original.is_some()
                        || claim.is_some_and(|claim| claim != Claim::PaymentSucceeded);
                    return not_found(unit, channel, trace_no, of_refund, None);
                }
            };
            let mut note = Report::new(Source::Callback, Outcome::Unknown);
            note.evidence.detail = Some("this channel's callbacks only prompt queries".to_owned());
            note.evidence.sha256 = Some(sha256.clone());
            hear_payment(unit, payment, note)?;
            claims::prompt_all(unit, payment)?;
            match claim {
                Some(Claim::PaymentSucceeded) if subject != payment => {
                    claims::note(unit, subject, Claim::RefundSucceeded)
                }
                Some(claim) => claims::note(unit, subject, *claim),
                None => Ok(()),
            }
        }
    }
}

fn not_found(
    unit: &mut Unit,
    channel: &str,
    trace_no: &str,
    of_refund: bool,
    report: Option<&Report>,
) -> Result<(), Stop> {
    let (kind, what) = match of_refund {
        true => (IssueType::RefundNotFound, "refund"),
        false => (IssueType::PaymentNotFound, "payment"),
    };
    let detail = format!("A signed callback names a {what} that this channel was never sent.");
    let finding = Finding {
        actual: report.map(|report| report.outcome.to_string()),
        money: report.and_then(|report| report.money),
        ..Finding::new(kind, detail)
    };
    raise(unit, &Subject::new(channel, trace_no), vec![finding], &[])
}

impl Ledger {
    /// Gives the channel's own form of acknowledgement or refusal.
    pub async fn hear_callback(
        &self,
        tenant: TenantId,
        callback_id: &str,
        body: &[u8],
        request_id: Arc<str>,
    ) -> Result<Result<Body, Rejected>> {
        let account = self.called_back(tenant, callback_id).await?;
        let verified = account.adapter.callback(body);
        let result = if verified.is_ok() {
            "verified"
        } else {
            "rejected"
        };
        counter!("counterfoil_callbacks_total", "kind" => account.kind, "result" => result)
            .increment(1);
        let callback = match verified {
            Ok(callback) => callback,
            Err(rejected) => {
                self.count_rejected_callback(&account);
                return Ok(Err(rejected));
            }
        };
        let (channel, notice) = (account.name.clone(), callback.notice);
        let by_serial = match &notice {
            Notice::Prompt {
                original: Some(serial),
                ..
            } => self.payment_by_serial(&account, serial).await?,
            _ => None,
        };
        let concludes = matches!(&notice, Notice::Payment { report, .. } | Notice::Refund { report, .. } if report.outcome == Outcome::Succeeded);
        let case = move |unit: &mut Unit| hear(unit, &channel, &notice, by_serial);
        self.store
            .submit(tenant, account.origin(request_id), case)
            .await?;
        if !concludes {
            self.work_due.notify_one();
        }
        Ok(Ok(callback.acknowledgement))
    }

    async fn called_back(&self, tenant: TenantId, callback_id: &str) -> Result<Arc<Account>> {
        let query = sqlx::query_as(
            "SELECT channel, keys_digest FROM channel_account
             WHERE tenant_id = $1 AND callback_id = $2 AND keys_digest IS NOT NULL",
        );
        let query = query.bind(tenant.0).bind(callback_id);
        let found = timely(async { Ok(query.fetch_optional(self.store.pool()).await?) }).await?;
        let (name, keys_digest): (String, String) = found.ok_or(Error::not_found("path"))?;
        self.account_at(tenant, &name, &keys_digest).await
    }

    async fn payment_by_serial(&self, account: &Account, serial: &str) -> Result<Option<StreamId>> {
        let query = sqlx::query_as(
            "SELECT channel, payment_no FROM payment_transaction WHERE tenant_id = $1 AND channel_serial = $2",
        );
        let query = query.bind(account.tenant.0).bind(serial);
        let found: Vec<(String, String)> =
            timely(async { Ok(query.fetch_all(self.store.pool()).await?) }).await?;
        let ours = found
            .into_iter()
            .find(|(channel, _)| *channel == account.name);
        Ok(ours.map(|(_, payment_no)| account.tenant.stream::<Payment>(&payment_no)))
    }
}
