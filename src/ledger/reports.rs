//! Reports: every reply, callback and query result, from any channel, is heard here.

use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::order::Order;
use counterfoil_aggregates::payment::{Circumstances, Payment, PaymentCommand};
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::{Evidence, Outcome, Report, Source};
use counterfoil_aggregates::schedule::{Action, Reconciled};
use counterfoil_aggregates::transfer::TransferCommand;
use counterfoil_aggregates::{Money, Refusal, StreamId};
use counterfoil_projections::Tracked;
use counterfoil_projections::journal::Exchange;
use serde::Deserialize;
use utoipa::ToSchema;

use super::channels::{self, policy_of};
use super::consequences::{Object, command};
use super::input::{Amount, CurrencyCode, Text, Time, Words, owned};
use super::views::{PaymentView, RefundView};
use super::{Caller, Ledger, claims};
use crate::channels::Claim;
use crate::store::{Stop, Unit};
use crate::{Error, Result};

const MAX_REFERENCES: usize = 20;

/// What your own code heard from the provider.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Report)]
pub struct ExternalReport {
    pub outcome: Outcome,
    /// A payment's `succeeded` needs `amount`, `currency` and `channel_serial`.
    pub amount: Option<Amount>,
    pub currency: Option<CurrencyCode>,
    /// Who the provider says was paid.
    pub merchant_id: Option<Words>,
    pub channel_serial: Option<Words>,
    /// Up to 20 of the wallet's receipt numbers.
    pub references: Option<Vec<Words>>,
    pub channel_code: Option<Text>,
    /// Signed, and may be zero.
    pub fee: Option<Amount>,
    pub occurred_at: Option<Time>,
    pub detail: Option<Text>,
    /// The `version` read before asking. A query's `failed` or `not_found` needs it.
    #[schema(format = "uint64")]
    pub seen_version: Option<u64>,
    /// The `leased_at` of the query that this answers. Without it, a slow answer is taken to be newer than it is.
    pub leased_at: Option<Time>,
    /// Which send of a refund or confirm this answers, from 1. The latest, if absent.
    #[schema(format = "uint32")]
    pub attempt: Option<u32>,
    /// A send's `failed` is temporary (not yet posted, too frequent), so it may be sent again.
    pub retryable: Option<bool>,
}

impl ExternalReport {
    /// `asked` is the object's own money, which fills in whichever half the report leaves out.
    fn read(&self, source: Source, sha256: &str, asked: Money) -> Result<Report> {
        let denies = matches!(self.outcome, Outcome::Failed | Outcome::NotFound);
        if source.is_query() && denies && self.seen_version.is_none() {
            return Err(Error::invalid(
                "seen_version",
                "is required with a query's failed or not_found",
            ));
        }
        let references = self.references.as_deref().unwrap_or_default();
        if references.len() > MAX_REFERENCES {
            return Err(Error::invalid(
                "references",
                format!("must have at most {MAX_REFERENCES} entries"),
            ));
        }
        let currency = self.currency.as_deref().copied();
        let money = match &self.amount {
            Some(amount) => Some(amount.of(currency.unwrap_or(asked.currency))?),
            None => currency.map(|currency| Money { currency, ..asked }),
        };
        Ok(Report {
            outcome: self.outcome,
            money,
            merchant_id: owned(&self.merchant_id),
            seen_version: self.seen_version,
            began_at: self.leased_at.as_deref().copied(),
            attempt: self.attempt.map(|attempt| attempt as usize),
            retryable: self.retryable.unwrap_or_default(),
            evidence: Evidence {
                source,
                channel_serial: owned(&self.channel_serial),
                references: references.iter().map(Words::to_string).collect(),
                channel_code: owned(&self.channel_code),
                fee: self.fee.as_deref().copied(),
                occurred_at: self.occurred_at.as_deref().copied(),
                detail: owned(&self.detail),
                sha256: Some(sha256.to_owned()),
            },
        })
    }

    fn check_payment_success(&self) -> Result<()> {
        let given = [
            ("amount", self.amount.is_some()),
            ("currency", self.currency.is_some()),
            ("channel_serial", self.channel_serial.is_some()),
        ];
        match given.into_iter().find(|(_, given)| !given) {
            Some((field, _)) => Err(Error::invalid(
                field,
                "is required with a payment's succeeded",
            )),
            None => Ok(()),
        }
    }
}

/// The caller has made sure that the report came through the payment's own channel.
pub fn hear_payment(
    unit: &mut Unit,
    id: StreamId,
    report: Report,
) -> Result<Tracked<Payment>, Stop> {
    let payment = unit.get::<Payment>(id)?;
    let mut circumstances = Circumstances::default();
    if report.outcome == Outcome::Succeeded {
        if let Some(named) = &report.merchant_id {
            circumstances.merchant_registered = channels::named(unit, payment.channel())?
                .merchants
                .contains_key(named);
        }
        if let Some(order_no) = &payment.terms.order_no {
            circumstances.order_paid_by = unit
                .get::<Order>(unit.id::<Order>(order_no))?
                .paid_by
                .clone();
        }
    }
    let query = if report.source().is_about_confirm() {
        Action::QueryConfirm
    } else {
        Action::QueryPayment
    };
    hear(unit, &payment, payment.version, query, report, |report| {
        PaymentCommand::Report(Box::new(report), circumstances)
    })
}

/// The caller has made sure that the report came through the refund's own channel.
pub fn hear_refund(unit: &mut Unit, id: StreamId, report: Report) -> Result<Tracked<Refund>, Stop> {
    let refund = unit.get::<Refund>(id)?;
    if (report.source(), report.outcome) == (Source::Callback, Outcome::Failed) {
        claims::note(unit, id, Claim::RefundFailed)?;
    }
    hear(
        unit,
        &refund,
        refund.version,
        Action::QueryRefund,
        report,
        |report| TransferCommand::Report(report).into(),
    )
}

fn hear<A: Object>(
    unit: &mut Unit,
    object: &Tracked<A>,
    version: u64,
    query: Action,
    mut report: Report,
    intent: impl FnOnce(Report) -> A::Intent,
) -> Result<Tracked<A>, Stop> {
    let (id, now) = (object.id, unit.now);
    let policy = policy_of(unit, object.channel())?;
    if report.source().is_query() {
        report.began_at = report.began_at.or(object.slot.claimed_at);
        unit.schedule::<A>(id, &policy, |slot| {
            slot.answer(query, &report, version, now)
        })?;
    }
    let exchange = Exchange {
        aggregate_id: id.0,
        version: version as i64,
        source: report.source(),
        outcome: report.outcome,
        count: 1,
        first_at: now,
        last_at: now,
        actor: unit.origin.actor.to_string(),
        channel_code: report.evidence.channel_code.clone(),
        detail: report.evidence.detail.clone(),
        sha256: report.evidence.sha256.clone(),
    };
    let after = command::<A>(unit, id, intent(report), &policy)?;
    if unit
        .stream(id)?
        .is_some_and(|stream| stream.state.version() == version)
    {
        unit.keep(exchange);
    }
    Ok(after)
}

fn require_external(channel: &Channel) -> Result<(), Refusal> {
    if channel.is_external() {
        Ok(())
    } else {
        Err(Refusal::ChannelNotExternal)
    }
}

impl Ledger {
    /// `sha256` is of the request's body.
    pub async fn report_payment(
        &self,
        caller: &Caller,
        payment_no: &str,
        source: Source,
        heard: ExternalReport,
        sha256: String,
    ) -> Result<PaymentView> {
        let id = caller.tenant.stream::<Payment>(payment_no);
        let case = move |unit: &mut Unit| {
            let payment = unit.get::<Payment>(id)?;
            require_external(&channels::named(unit, payment.channel())?.state)?;
            if heard.outcome == Outcome::Succeeded && !source.is_about_confirm() {
                heard.check_payment_success()?;
            }
            hear_payment(unit, id, heard.read(source, &sha256, payment.terms.money)?)
        };
        Ok(self.submit(caller, case).await?.into())
    }

    pub async fn report_refund(
        &self,
        caller: &Caller,
        refund_no: &str,
        source: Source,
        heard: ExternalReport,
        sha256: String,
    ) -> Result<RefundView> {
        let id = caller.tenant.stream::<Refund>(refund_no);
        let case = move |unit: &mut Unit| {
            let refund = unit.get::<Refund>(id)?;
            require_external(&channels::named(unit, refund.channel())?.state)?;
            hear_refund(unit, id, heard.read(source, &sha256, refund.terms.money)?)
        };
        Ok(self.submit(caller, case).await?.into())
    }
}
