//! Claiming due work. The built-in reconciler and an outside one's leases both come through here.

use chrono::{DateTime, TimeDelta, Utc};
use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::payment::{Payment, PaymentCommand, PaymentStatus};
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::schedule::Action;
use counterfoil_aggregates::transfer::{Transfer, TransferCommand};
use counterfoil_aggregates::{Policy, Refusal, StreamId, TenantId, Timestamp};
use counterfoil_projections::table::Statement;
use counterfoil_projections::{State, Tracked, slots};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::channels::{self, policy_of};
use super::consequences::{Object, command};
use super::input::{Limit, Name};
use super::views::{PaymentView, RefundView};
use super::{Caller, Ledger, absence};
use crate::store::{Origin, Stop, Unit, timely};
use crate::{Error, Result};

/// A call that is now the claimant's to make. If it moves state, it is already recorded as sent.
#[derive(Clone, Debug)]
pub struct Work {
    pub action: Action,
    pub payment: Tracked<Payment>,
    pub refund: Option<Tracked<Refund>>,
    pub claimed_at: Timestamp,
    /// How long it had been due by then.
    pub overdue: TimeDelta,
}

impl Work {
    /// A call that a request asks for, so it never waited.
    pub(super) fn at_once(
        unit: &Unit,
        action: Action,
        payment: Tracked<Payment>,
        refund: Option<Tracked<Refund>>,
    ) -> Self {
        Self {
            action,
            payment,
            refund,
            claimed_at: unit.now,
            overdue: TimeDelta::zero(),
        }
    }
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LeaseRequest {
    pub channel: Name,
    pub limit: Option<Limit>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Lease {
    pub action: Action,
    /// Our number for this call: the `trace_no` of the payment or refund, or a close's or confirm's own.
    pub request_no: String,
    /// The timestamp that goes with `request_no`. Every send and query repeats both.
    pub requested_at: DateTime<Utc>,
    /// Repeat it in a query's report, which is then judged as of this moment.
    pub leased_at: DateTime<Utc>,
    /// Which send or close this is, from 1.
    pub attempt: Option<usize>,
    pub payment: PaymentView,
    pub refund: Option<RefundView>,
}

impl From<Work> for Lease {
    fn from(
        Work {
            action,
            payment,
            refund,
            claimed_at,
            ..
        }: Work,
    ) -> Self {
        let of_transfer = |transfer: &Transfer| (transfer.requested_at(), transfer.sends.len());
        let (number, (requested_at, attempt)) =
            match (action, &refund, &payment.confirm, payment.closes.last()) {
                (_, Some(refund), ..) => (&refund.terms.trace_no, of_transfer(&refund.transfer)),
                (Action::SendConfirm | Action::QueryConfirm, _, Some(confirm), _) => {
                    (&confirm.trace_no, of_transfer(&confirm.transfer))
                }
                (Action::ClosePayment, _, _, Some(close)) => {
                    (&close.trace_no, (close.at, payment.closes.len()))
                }
                _ => (&payment.terms.trace_no, (payment.created_at, 1)),
            };
        Self {
            action,
            request_no: number.to_string(),
            requested_at,
            leased_at: claimed_at,
            attempt: (!action.is_query()).then_some(attempt),
            payment: payment.into(),
            refund: refund.map(RefundView::from),
        }
    }
}

/// Claims a payment's or refund's next call, unless it is not due: someone else may have been first.
pub fn claim(unit: &mut Unit, id: StreamId) -> Result<Option<Work>, Stop> {
    let claimed_at = unit.now;
    let due_at = unit.stream(id)?.and_then(|stream| stream.slot.due_at);
    let work = |action, payment, refund| Work {
        action,
        payment,
        refund,
        claimed_at,
        overdue: claimed_at - due_at.unwrap_or(claimed_at),
    };
    match unit.stream(id)?.map(|stream| stream.state.clone()) {
        Some(State::Refund(refund)) => {
            let payment = unit.get(unit.id::<Payment>(&refund.terms.payment_no))?;
            let policy = policy_of(unit, &refund.terms.channel)?;
            let Some(action) = due_action::<Refund>(unit, id, &policy)? else {
                return Ok(None);
            };
            Ok(Some(work(
                action,
                payment,
                Some(hand_out(unit, id, action, &policy)?),
            )))
        }
        Some(State::Payment(payment)) => {
            let policy = policy_of(unit, &payment.terms.channel)?;
            let Some(mut action) = due_action::<Payment>(unit, id, &policy)? else {
                return Ok(None);
            };
            if action == Action::ClosePayment {
                let closing = command::<Payment>(unit, id, PaymentCommand::SendClose, &policy)?;
                if closing.status == PaymentStatus::Closing {
                    return Ok(Some(work(action, closing, None)));
                }
                // Its closes are used up, so from now on we only query.
                action = Action::QueryPayment;
            }
            Ok(Some(work(
                action,
                hand_out(unit, id, action, &policy)?,
                None,
            )))
        }
        _ => Err(Refusal::NotFound("payment or refund").into()),
    }
}

/// Plans afresh, because the channel may have been paused or resumed since.
fn due_action<A: Object>(
    unit: &mut Unit,
    id: StreamId,
    policy: &Policy,
) -> Result<Option<Action>, Stop> {
    let slot = unit.schedule::<A>(id, policy, |_| {})?.slot;
    Ok(slot.action.filter(|_| slot.is_due(unit.now)))
}

pub(super) fn hand_out<A: Object<Intent: From<TransferCommand>>>(
    unit: &mut Unit,
    id: StreamId,
    action: Action,
    policy: &Policy,
) -> Result<Tracked<A>, Stop> {
    if !action.is_query() {
        return command(unit, id, TransferCommand::Send.into(), policy);
    }
    if action != Action::QueryPayment {
        command::<A>(unit, id, TransferCommand::Ask.into(), policy)?;
    }
    let now = unit.now;
    unit.schedule(id, policy, |slot| slot.claim(action, now))
}

impl Ledger {
    /// Claims up to `limit` of a channel's due calls, oldest due first.
    pub async fn claim_due(
        &self,
        tenant: TenantId,
        origin: Origin,
        channel: &str,
        limit: usize,
    ) -> Result<Vec<Work>> {
        let due =
            timely(async { Ok(slots::due(self.store.pool(), tenant, channel, limit).await?) })
                .await?;
        self.claim_each(tenant, origin, due).await
    }

    /// Claims those of `due` that still are.
    pub async fn claim_each(
        &self,
        tenant: TenantId,
        origin: Origin,
        due: Vec<StreamId>,
    ) -> Result<Vec<Work>> {
        let outcomes: Vec<_> = self
            .submit_each(tenant, origin, due.clone(), |unit, id| claim(unit, *id))
            .collect()
            .await;
        let (mut claimed, mut broken, mut outage) = (Vec::new(), Vec::new(), None);
        for (id, outcome) in due.into_iter().zip(outcomes) {
            match outcome {
                Ok(work) => claimed.extend(work),
                Err(error @ (Error::Unavailable(_) | Error::Overloaded)) => outage = Some(error),
                Err(error) => {
                    tracing::error!(%tenant, stream = %id, "cannot claim due work: {error}");
                    broken.push(id);
                }
            }
        }
        if !broken.is_empty() {
            outage = outage.or(self.postpone(tenant, &broken).await.err());
        }
        // What was claimed is recorded as sent, so it is handed over whatever else went wrong.
        outage
            .filter(|_| claimed.is_empty())
            .map_or(Ok(claimed), Err)
    }

    async fn postpone(&self, tenant: TenantId, ids: &[StreamId]) -> Result<()> {
        timely(async {
            let mut locked = self.store.lock(tenant).await?;
            let head = locked.head;
            slots::postpone(
                locked.connection(),
                tenant,
                ids,
                head.now + self.store.timings().pending_after,
            )
            .await?;
            locked.write(Statement::new(tenant), head).await?;
            locked.commit().await
        })
        .await
    }

    pub async fn lease(&self, caller: &Caller, asked: LeaseRequest) -> Result<Vec<Lease>> {
        let name = asked.channel.clone();
        let attend = move |unit: &mut Unit| {
            if !unit
                .find::<Channel>(unit.id::<Channel>(&name))?
                .ok_or_else(channels::unknown)?
                .is_external()
            {
                return Err(Refusal::ChannelNotExternal.into());
            }
            absence::attend(unit, &name)
        };
        self.submit(caller, attend).await?;
        let claimed = self.claim_due(
            caller.tenant,
            caller.origin.clone(),
            &asked.channel,
            Limit::or_default(asked.limit),
        );
        Ok(claimed.await?.into_iter().map(Lease::from).collect())
    }
}
