//! Creating refunds, and the last exit for a refund or confirm: abandoning it.

use std::sync::Arc;

use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::{Refund, RefundCommand, RefundTerms, is_automatic_refund_no};
use counterfoil_aggregates::schedule::{Action, Reconciled};
use counterfoil_aggregates::transfer::TransferCommand;
use counterfoil_aggregates::{Refusal, StreamId};
use counterfoil_projections::Tracked;
use serde::Deserialize;
use utoipa::ToSchema;

use super::calls::{Call, Standing};
use super::channels::{self, policy_of};
use super::consequences::{Object, begin_refund, command, refund_terms};
use super::input::{Amount, Metadata, Name, Text, Words, owned, pairs};
use super::leases::Work;
use super::views::RefundView;
use super::{Caller, Ledger, Recorded};
use crate::channels::provider;
use crate::store::{Stop, Unit};
use crate::{Error, Result};

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRefund {
    /// Your own number, unique in the tenant. It is the idempotency key.
    pub refund_no: Name,
    pub payment_no: Name,
    /// In the payment's currency.
    pub amount: Amount,
    pub reason: Option<Text>,
    pub metadata: Option<Metadata>,
    /// From a person at the console, who cannot call an external channel's provider.
    #[serde(skip)]
    pub by_hand: bool,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Abandonment {
    /// The channel's written answer, such as a ticket number and what it says.
    pub evidence: Words,
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    pub evidence: Option<Words>,
}

/// A new refund is recorded as sent, unless it must wait for a lease.
pub fn create(
    unit: &mut Unit,
    asked: &NewRefund,
    by_operator: bool,
) -> Result<Recorded<Tracked<Refund>>, Stop> {
    if is_automatic_refund_no(&asked.refund_no) {
        return Err(Error::invalid(
            "refund_no",
            "has the form that is kept for automatic refunds",
        )
        .into());
    }
    let (id, payment_id) = (
        unit.id::<Refund>(&asked.refund_no),
        unit.id::<Payment>(&asked.payment_no),
    );
    unit.need([id, payment_id])?;
    let recorded = unit.find::<Refund>(id)?;
    if let Some(recorded) = &recorded {
        Refusal::unless_same([("payment_no", recorded.terms.payment_no == *asked.payment_no)])?;
    }
    let payment = unit.get::<Payment>(payment_id)?;
    let policy = policy_of(unit, payment.channel())?;
    let money = asked.amount.of(payment.terms.money.currency)?;
    let terms = RefundTerms {
        reason: owned(&asked.reason),
        metadata: pairs(&asked.metadata),
        by_lease: asked.by_hand && policy.capabilities.external,
        ..refund_terms(unit, &payment, asked.refund_no.to_string(), money)
    };
    if let Some(object) = recorded {
        unit.execute::<Refund>(id, RefundCommand::Create(Arc::new(terms)), &policy)?;
        return Ok(Recorded {
            object,
            is_new: false,
        });
    }
    if let Some(provider) = provider(&channels::named(unit, payment.channel())?.config.kind) {
        provider
            .check_refund(&terms, &payment, unit.now)
            .map_err(Error::from)?;
    }
    Ok(Recorded {
        object: begin_refund(unit, terms, by_operator, &policy)?,
        is_new: true,
    })
}

/// A command on a refund, or on a payment's confirm.
pub fn advance<A: Object<Intent: From<TransferCommand>>>(
    unit: &mut Unit,
    id: StreamId,
    step: TransferCommand,
) -> Result<Tracked<A>, Stop> {
    let object = unit.get::<A>(id)?;
    let policy = policy_of(unit, object.channel())?;
    command::<A>(unit, id, step.into(), &policy)
}

impl Ledger {
    pub async fn create_refund(
        &self,
        caller: &Caller,
        asked: NewRefund,
    ) -> Result<Recorded<RefundView>> {
        let by_operator = caller.role.may(Permission::Operate);
        let case = move |unit: &mut Unit| {
            let refund = create(unit, &asked, by_operator)?;
            let payment = unit.get(unit.id::<Payment>(&asked.payment_no))?;
            Ok(refund.map(|refund| {
                Call::Due(Work::at_once(
                    unit,
                    Action::SendRefund,
                    payment,
                    Some(refund),
                ))
            }))
        };
        Ok(self
            .dispatch(caller, case)
            .await?
            .map(Standing::into_refund))
    }

    /// Asks to abandon a refund, or a payment's confirm.
    pub async fn abandon<A: Object<Intent: From<TransferCommand>>>(
        &self,
        caller: &Caller,
        number: &str,
        asked: Abandonment,
    ) -> Result<Tracked<A>> {
        let id = caller.tenant.stream::<A>(number);
        let step = TransferCommand::RequestAbandon {
            user: caller.person()?,
            evidence: asked.evidence.to_string(),
        };
        self.submit(caller, move |unit| advance(unit, id, step.clone()))
            .await
    }

    pub async fn approve_abandon<A: Object<Intent: From<TransferCommand>>>(
        &self,
        caller: &Caller,
        number: &str,
        asked: Approval,
    ) -> Result<Tracked<A>> {
        let id = caller.tenant.stream::<A>(number);
        let step = TransferCommand::ApproveAbandon {
            user: caller.person()?,
            evidence: owned(&asked.evidence),
        };
        self.submit(caller, move |unit| advance(unit, id, step.clone()))
            .await
    }
}
