//! Bringing queries forward: one object's, or "reconcile now". Neither shortens a safety wait.

use chrono::TimeDelta;
use counterfoil_aggregates::StreamId;
use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::schedule::Action;
use counterfoil_aggregates::transfer::TransferCommand;
use counterfoil_projections::{State, Tracked, slots};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::calls::Call;
use super::channels::{self, policy_of};
use super::consequences::Object;
use super::input::Name;
use super::leases::{Work, hand_out};
use super::views::{PaymentView, RefundView};
use super::{Caller, Ledger, Recorded};
use crate::store::{Stop, Unit, timely};
use crate::{Error, Result};

const MAX_OLDER_THAN_MINUTES: i64 = 1440;

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunRequest {
    /// Only what was created at least this long ago.
    #[schema(minimum = 1, maximum = 1440)]
    pub older_than_minutes: Option<i64>,
    pub channel: Option<Name>,
}

/// What "reconcile now" did.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Run {
    /// Payments whose next query was brought forward.
    pub payments: u64,
    /// Refunds whose next query was brought forward.
    pub refunds: u64,
    /// Calls that were due already.
    pub already_due: i64,
}

/// Makes a query due now, even if the object has concluded.
pub fn prompt<A: Object>(unit: &mut Unit, id: StreamId, query: Action) -> Result<Tracked<A>, Stop> {
    let object = unit.get::<A>(id)?;
    let (policy, now) = (policy_of(unit, object.channel())?, unit.now);
    unit.schedule(id, &policy, |slot| slot.prompt(query, now))
}

/// Asks about its confirm if one is in flight, since that is what the payment is waiting for.
pub fn prompt_payment(unit: &mut Unit, id: StreamId) -> Result<Tracked<Payment>, Stop> {
    let confirming = unit
        .get::<Payment>(id)?
        .confirm
        .as_ref()
        .is_some_and(|confirm| confirm.transfer.is_in_flight());
    prompt(
        unit,
        id,
        if confirming {
            Action::QueryConfirm
        } else {
            Action::QueryPayment
        },
    )
}

/// Claims a prompted query for the request itself, unless it must wait for an outside reconciler's lease.
fn ask_now<A: Object<Intent: From<TransferCommand>>>(
    unit: &mut Unit,
    mut object: Tracked<A>,
    query: Action,
) -> Result<Recorded<Tracked<A>>, Stop> {
    let policy = policy_of(unit, object.channel())?;
    let is_new = !policy.capabilities.external;
    if is_new {
        hand_out::<A>(unit, object.id, query, &policy)?;
        // A merchant who polls must not push the reconciler's own queries ever further apart.
        object = unit.schedule(object.id, &policy, |slot| {
            slot.repeats = object.slot.repeats
        })?;
    }
    Ok(Recorded { object, is_new })
}

/// Returns how many payments and refunds it brought forward.
fn hurry(unit: &mut Unit, id: StreamId, min_age: TimeDelta) -> Result<(u64, u64), Stop> {
    let newest = unit.now - min_age;
    match unit.stream(id)?.map(|stream| &stream.state) {
        Some(State::Payment(payment)) if payment.created_at <= newest => {
            prompt_payment(unit, id).map(|_| (1, 0))
        }
        Some(State::Refund(refund)) if refund.transfer.created_at <= newest => {
            prompt::<Refund>(unit, id, Action::QueryRefund).map(|_| (0, 1))
        }
        _ => Ok((0, 0)),
    }
}

impl Ledger {
    pub async fn refresh_payment(&self, caller: &Caller, payment_no: &str) -> Result<PaymentView> {
        let id = caller.tenant.stream::<Payment>(payment_no);
        let case = move |unit: &mut Unit| {
            let prompted = prompt_payment(unit, id)?;
            let query = prompted.slot.prompt.unwrap_or(Action::QueryPayment);
            let asking = ask_now(unit, prompted, query)?;
            Ok(asking.map(|payment| Call::Due(Work::at_once(unit, query, payment, None))))
        };
        let asked = self.dispatch(caller, case).await?;
        self.show_payment(caller.tenant, asked.object.payment).await
    }

    pub async fn refresh_refund(&self, caller: &Caller, refund_no: &str) -> Result<RefundView> {
        let (id, query) = (
            caller.tenant.stream::<Refund>(refund_no),
            Action::QueryRefund,
        );
        let case = move |unit: &mut Unit| {
            let prompted = prompt::<Refund>(unit, id, query)?;
            let payment = unit.get(unit.id::<Payment>(&prompted.terms.payment_no))?;
            let asking = ask_now(unit, prompted, query)?;
            Ok(asking.map(|refund| Call::Due(Work::at_once(unit, query, payment, Some(refund)))))
        };
        Ok(self.dispatch(caller, case).await?.object.into_refund())
    }

    pub async fn reconcile_now(&self, caller: &Caller, asked: RunRequest) -> Result<Run> {
        if asked
            .older_than_minutes
            .is_some_and(|minutes| !(1..=MAX_OLDER_THAN_MINUTES).contains(&minutes))
        {
            return Err(Error::invalid(
                "older_than_minutes",
                format!("must be 1 to {MAX_OLDER_THAN_MINUTES}"),
            ));
        }
        let min_age = TimeDelta::minutes(asked.older_than_minutes.unwrap_or(0));
        let (tenant, pool) = (caller.tenant, self.store.pool());
        let channels = match &asked.channel {
            Some(name) => vec![
                self.find::<Channel>(tenant, tenant.stream::<Channel>(name))
                    .await?
                    .ok_or_else(channels::unknown)?,
            ],
            None => self.all::<Channel>(tenant).await?,
        };
        // A payment that waits for its next close is asked about too. Tomorrow's rechecks are not.
        let timings = self.store.timings();
        let close_wait = timings.close_min_age.max(timings.retry_every);
        let mut run = Run::default();
        for channel in channels {
            let name = &channel.config.name;
            let (due, waiting) = timely(async {
                Ok((
                    slots::count_due(pool, tenant, name).await?,
                    slots::waiting(pool, tenant, name, close_wait).await?,
                ))
            })
            .await?;
            run.already_due += due;
            let mut outcomes =
                self.submit_each(tenant, caller.origin.clone(), waiting, move |unit, id| {
                    hurry(unit, *id, min_age)
                });
            while let Some(outcome) = outcomes.next().await {
                let (payments, refunds) = match outcome {
                    // It is logged each time that it falls due, and must not hold back the rest.
                    Err(Error::Unreadable(_)) => continue,
                    outcome => outcome?,
                };
                run.payments += payments;
                run.refunds += refunds;
            }
        }
        self.work_due.notify_one();
        Ok(run)
    }
}
