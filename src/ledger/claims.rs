//! What a callback only claims. Queries get two chances to bear it out; then a claimed success is an issue.

use std::collections::BTreeMap;

use counterfoil_aggregates::issue::{Finding, IssueType, SYSTEM};
use counterfoil_aggregates::payment::{Payment, Standing};
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::schedule::Action;
use counterfoil_aggregates::transfer::TransferStatus;
use counterfoil_aggregates::{StreamId, TenantId, Timestamp};
use counterfoil_projections::table::{Statement, Table, Working};
use counterfoil_projections::{Tracked, table, word_columns};
use futures::future::join_all;
use sqlx::Row;
use sqlx::postgres::PgRow;
use uuid::Uuid;

use super::consequences::{Object, raise};
use super::refresh::prompt;
use super::{BULK_AT_ONCE, Ledger};
use crate::channels::Claim;
use crate::store::{Origin, Stop, Unit, timely};
use crate::{Error, Result};

word_columns!(Claim);

table! {
    "callback_claim", key "id";
    #[derive(Clone)]
    pub struct CallbackClaim {
        pub id: Uuid,
        /// The payment, or the refund if the callback named one.
        pub aggregate_id: Uuid,
        pub claim: Claim,
        pub due_at: Timestamp,
        pub asked_again_at: Option<Timestamp>,
    }
}

/// A claim's row as it should be, or `None` to delete it.
pub struct Change(pub Uuid, pub Option<CallbackClaim>);

impl Working for Change {
    fn write(changes: Vec<Self>, statement: &mut Statement) {
        let latest: BTreeMap<_, _> = changes.into_iter().map(|Self(id, row)| (id, row)).collect();
        let settled: Vec<Uuid> = latest
            .iter()
            .filter(|(_, row)| row.is_none())
            .map(|(id, _)| *id)
            .collect();
        statement.upsert(&latest.into_values().flatten().collect::<Vec<_>>());
        statement.delete::<CallbackClaim, _>(&settled);
    }
}

fn refunds_of(unit: &mut Unit, payment: &Payment) -> Result<Vec<Tracked<Refund>>, Stop> {
    let ids: Vec<_> = payment
        .refunds
        .iter()
        .map(|refund| unit.id::<Refund>(&refund.refund_no))
        .collect();
    unit.need(ids.iter().copied())?;
    ids.into_iter().map(|id| unit.get(id)).collect()
}

fn has_refund(payment: &Payment, standing: Standing) -> bool {
    let mut refunds = payment.refunds.iter();
    refunds.any(|refund| refund.standing == standing)
}

/// Makes a payment and all its refunds due now, concluded or not.
pub(super) fn prompt_all(unit: &mut Unit, id: StreamId) -> Result<(), Stop> {
    let payment = prompt::<Payment>(unit, id, Action::QueryPayment)?;
    for refund in refunds_of(unit, &payment)? {
        prompt::<Refund>(unit, refund.id, Action::QueryRefund)?;
    }
    Ok(())
}

pub(super) fn note(unit: &mut Unit, subject: StreamId, claim: Claim) -> Result<(), Stop> {
    let claim = CallbackClaim {
        id: Uuid::new_v4(),
        aggregate_id: subject.0,
        claim,
        due_at: unit.now,
        asked_again_at: None,
    };
    if claim.doubted(unit)?.is_some() {
        claim.wait(unit, None);
    }
    Ok(())
}

impl CallbackClaim {
    /// The payment concerned, unless the ledger agrees with the claim by now.
    fn doubted(&self, unit: &mut Unit) -> Result<Option<Tracked<Payment>>, Stop> {
        let subject = StreamId(self.aggregate_id);
        let refund = unit.find::<Refund>(subject)?;
        let id = refund.as_ref().map_or(subject, |refund| {
            unit.id::<Payment>(&refund.terms.payment_no)
        });
        let payment = unit.get::<Payment>(id)?;
        let is_borne_out = match (self.claim, refund) {
            (Claim::PaymentSucceeded, _) => payment.paid.is_some(),
            (Claim::RefundSucceeded, Some(refund)) => {
                refund.transfer.status == TransferStatus::Succeeded
            }
            // With no refund named, it may be a late success of one that we failed.
            (Claim::RefundSucceeded, None) => {
                has_refund(&payment, Standing::Spent) && !has_refund(&payment, Standing::Released)
            }
            (Claim::RefundFailed, Some(refund)) => {
                refund.transfer.status == TransferStatus::Failed || refund.transfer.reversed
            }
            (Claim::RefundFailed, None) => {
                !has_refund(&payment, Standing::Spent) && !has_refund(&payment, Standing::InFlight)
            }
        };
        Ok((!is_borne_out).then_some(payment))
    }

    fn wait(&self, unit: &mut Unit, asked_again_at: Option<Timestamp>) {
        let due_at = unit.now + unit.timings.retry_every;
        unit.keep(Change(
            self.id,
            Some(Self {
                due_at,
                asked_again_at,
                ..*self
            }),
        ));
    }

    pub fn weigh(&self, unit: &mut Unit) -> Result<(), Stop> {
        let Some(payment) = self.doubted(unit)? else {
            unit.keep(Change(self.id, None));
            return Ok(());
        };
        // A channel's queries may lag behind its callbacks.
        if self.claim == Claim::RefundFailed {
            // A success that is older than the callback may yet arrive, so one query must follow the end.
            let is_in_flight = has_refund(&payment, Standing::InFlight);
            match is_in_flight {
                true => self.wait(unit, Some(unit.now)),
                false => unit.keep(Change(self.id, None)),
            }
            if is_in_flight && self.asked_again_at.is_some() {
                return Ok(());
            }
            return prompt_all(unit, payment.id);
        }
        let Some(asked_at) = self.asked_again_at else {
            self.wait(unit, Some(unit.now));
            return prompt_all(unit, payment.id);
        };
        let refunds = refunds_of(unit, &payment)?;
        let mut slots = refunds
            .iter()
            .map(|refund| refund.slot)
            .chain([payment.slot]);
        // A success drops its payment's prompt, so no answer is then to come.
        if slots.any(|slot| slot.prompt.is_some() && slot.answered_at < Some(asked_at)) {
            self.wait(unit, Some(asked_at));
            return Ok(());
        }
        unit.keep(Change(self.id, None));
        if self.aggregate_id == payment.id.0 && has_refund(&payment, Standing::Spent) {
            // It may be that refund's callback, delivered again.
            return Ok(());
        }
        let finding = if self.claim == Claim::RefundSucceeded {
            let detail = "A callback says that a refund of the payment succeeded, and queries find none that did.";
            Finding::new(IssueType::RefundNotFound, detail)
        } else {
            let detail =
                "A callback says that the payment was paid, and queries do not bear it out.";
            Finding::new(IssueType::PaymentQueryConflict, detail)
                .comparing(payment.status, "succeeded")
        };
        raise(
            unit,
            &payment.subject(),
            vec![finding.over(payment.terms.money)],
            &[],
        )
    }
}

impl Ledger {
    /// Weighs the claims that are due, a page at a time, until none is or the node stops.
    pub async fn weigh_claims(&self) -> Result<()> {
        let sql = format!(
            "SELECT {}, tenant_id FROM callback_claim WHERE due_at <= now() ORDER BY due_at LIMIT {BULK_AT_ONCE}",
            CallbackClaim::select_list()
        );
        while !self.stopping.is_cancelled() {
            let query = sqlx::query(&sql).try_map(|row: PgRow| {
                Ok((
                    TenantId(row.try_get("tenant_id")?),
                    CallbackClaim::read(&row)?,
                ))
            });
            let due = timely(async { Ok(query.fetch_all(self.store.pool()).await?) }).await?;
            let is_last = due.len() < BULK_AT_ONCE;
            let weighing = due.into_iter().map(|(tenant, claim)| {
                self.store.submit(tenant, Origin::new(SYSTEM), move |unit| {
                    match claim.weigh(unit) {
                        // It is logged when its own work falls due, and must not hold back the rest.
                        Err(Stop::Failed(Error::Unreadable(_))) => {
                            unit.discard();
                            claim.wait(unit, claim.asked_again_at);
                            Ok(())
                        }
                        weighed => weighed,
                    }
                })
            });
            join_all(weighing)
                .await
                .into_iter()
                .collect::<Result<()>>()?;
            if is_last {
                break;
            }
        }
        Ok(())
    }
}
