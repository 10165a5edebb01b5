//! Every command on a payment or refund passes through here, and all that follows commits with it.

use std::sync::Arc;

use counterfoil_aggregates::issue::{Finding, Issue, IssueCommand, IssueType, Severity, Subject};
use counterfoil_aggregates::order::{Order, OrderCommand};
use counterfoil_aggregates::payment::{CloseReason, Payment, PaymentCommand, PaymentFact};
use counterfoil_aggregates::refund::{
    Refund, RefundCommand, RefundFact, RefundTerms, automatic_refund_no,
};
use counterfoil_aggregates::schedule::{Reconciled, Slot};
use counterfoil_aggregates::transfer::TransferFact;
use counterfoil_aggregates::{Money, Policy, StreamId, Verdict};
use counterfoil_projections::Tracked;

use super::channels::policy_of;
use crate::Error;
use crate::store::{Stop, Unit};
use crate::webhooks::announce::{self, Announced};

/// A payment or a refund.
pub trait Object: Announced + Reconciled {
    /// What its issues are about.
    fn subject(&self) -> Subject;

    /// Carries out what one of its facts means for other aggregates.
    fn follow(
        unit: &mut Unit,
        object: &Tracked<Self>,
        fact: &Self::Fact,
        policy: &Policy,
    ) -> Result<(), Stop>;
}

/// Runs a command, opens and resolves issues, follows its facts, and plans the object's next turn.
pub fn command<A: Object>(
    unit: &mut Unit,
    id: StreamId,
    intent: A::Intent,
    policy: &Policy,
) -> Result<Tracked<A>, Stop> {
    let Verdict {
        facts,
        findings,
        mut cleared,
        query_now,
        query_again,
    } = announce::execute::<A>(unit, id, intent, policy)?;
    let now = unit.now;
    let object = unit.schedule::<A>(id, policy, |slot| {
        slot.has_issues |= !findings.is_empty();
        slot.prompt = query_again.or(slot.prompt);
        if let Some(query) = query_now {
            slot.prompt(query, now);
        }
    })?;
    // Almost every payment ends with no issue, and looking for three each time would double its cost.
    cleared.retain(|(kind, _)| object.slot.has_issues || !is_about_waiting(*kind));
    if !findings.is_empty() || !cleared.is_empty() {
        raise(unit, &object.subject(), findings, &cleared)?;
    }
    for fact in &facts {
        A::follow(unit, &object, fact, policy)?;
    }
    unit.get(id)
}

fn is_about_waiting(kind: IssueType) -> bool {
    kind.severity() == Severity::Stuck || kind == IssueType::PaymentCloseConflict
}

/// Opens issues, then resolves others. In that order, a finding can be left on record as resolved.
pub fn raise(
    unit: &mut Unit,
    subject: &Subject,
    findings: Vec<Finding>,
    cleared: &[(IssueType, &str)],
) -> Result<(), Stop> {
    let found = findings.into_iter().map(|finding| {
        (
            finding.kind,
            IssueCommand::Find {
                subject: subject.clone(),
                finding,
            },
        )
    });
    let gone = cleared.iter().map(|(kind, reason)| {
        (
            *kind,
            IssueCommand::Clear {
                reason: (*reason).to_owned(),
            },
        )
    });
    let commands: Vec<_> = found
        .chain(gone)
        .map(|(kind, command)| (subject.issue_id(unit.tenant, kind), command))
        .collect();
    unit.need(commands.iter().map(|(id, _)| *id))?;
    for (id, command) in commands {
        announce::execute::<Issue>(unit, id, command, &Policy::default())?;
    }
    Ok(())
}

/// A success settles a statement's claim that it had succeeded.
fn bear_out_statement<A: Object>(unit: &mut Unit, object: &Tracked<A>) -> Result<(), Stop> {
    if !object.slot.has_issues {
        return Ok(());
    }
    let (subject, kind) = (object.subject(), IssueType::StatementStatusMismatch);
    let issue = unit.find::<Issue>(subject.issue_id(unit.tenant, kind))?;
    if issue.is_some_and(|issue| issue.finding.actual.as_deref() == Some("SUCCEEDED")) {
        let cleared = [(kind, "The channel bore the statement out.")];
        raise(unit, &subject, Vec::new(), &cleared)?;
    }
    Ok(())
}

impl Object for Payment {
    fn subject(&self) -> Subject {
        let terms = &self.terms;
        Subject {
            payment_no: Some(terms.payment_no.clone()),
            order_no: terms.order_no.clone(),
            ..Subject::new(&terms.channel, &terms.payment_no)
        }
    }

    fn follow(
        unit: &mut Unit,
        payment: &Tracked<Self>,
        fact: &PaymentFact,
        policy: &Policy,
    ) -> Result<(), Stop> {
        if matches!(
            fact,
            PaymentFact::Succeeded { .. } | PaymentFact::Stranded { .. }
        ) && payment.slot.prompt.is_some()
        {
            // The query that was owed could tell nothing more.
            unit.schedule::<Self>(payment.id, policy, Slot::drop_prompt)?;
        }
        if matches!(
            fact,
            PaymentFact::Succeeded { .. }
                | PaymentFact::Stranded { .. }
                | PaymentFact::Mismatched { .. }
        ) {
            bear_out_statement(unit, payment)?;
        }
        let payment_no = || payment.terms.payment_no.clone();
        match (fact, &payment.terms.order_no) {
            (PaymentFact::Created(_), Some(order_no)) => {
                let attempt = OrderCommand::Attempt {
                    order_no: order_no.clone(),
                    payment_no: payment_no(),
                };
                unit.record::<Order>(unit.id::<Order>(order_no), attempt)
                    .map(drop)
            }
            (PaymentFact::Succeeded { .. }, Some(order_no)) => {
                let order = unit.id::<Order>(order_no);
                unit.record::<Order>(
                    order,
                    OrderCommand::Claim {
                        payment_no: payment_no(),
                    },
                )?;
                close_attempts(unit, order)
            }
            (PaymentFact::Stranded { .. }, _) => {
                let refund_no = automatic_refund_no(&payment.terms.trace_no);
                let terms = RefundTerms {
                    automatic: true,
                    ..refund_terms(unit, payment, refund_no, payment.terms.money)
                };
                begin_refund(unit, terms, true, policy).map(drop)
            }
            _ => Ok(()),
        }
    }
}

fn close_attempts(unit: &mut Unit, order: StreamId) -> Result<(), Stop> {
    let order = unit.get::<Order>(order)?;
    let attempts: Vec<StreamId> = order
        .attempts
        .iter()
        .map(|payment_no| unit.id::<Payment>(payment_no))
        .collect();
    unit.need(attempts.iter().copied())?;
    for id in attempts {
        let attempt = match unit.get::<Payment>(id) {
            // It must not cost the winner its success. If it is ever paid, it is stranded.
            Err(Stop::Failed(Error::Unreadable(_))) => continue,
            attempt => attempt?,
        };
        if attempt.status.is_open() {
            let policy = policy_of(unit, attempt.channel())?;
            command::<Payment>(
                unit,
                id,
                PaymentCommand::Close(CloseReason::OrderPaid),
                &policy,
            )?;
        }
    }
    Ok(())
}

/// The terms that a refund takes from its payment.
pub(super) fn refund_terms(
    unit: &Unit,
    payment: &Payment,
    refund_no: String,
    money: Money,
) -> RefundTerms {
    let terms = &payment.terms;
    RefundTerms {
        trace_no: unit.id::<Refund>(&refund_no).into(),
        refund_no,
        payment_no: terms.payment_no.clone(),
        channel: terms.channel.clone(),
        order_no: terms.order_no.clone(),
        merchant_id: terms.merchant_id.clone(),
        money,
        ..RefundTerms::default()
    }
}

/// A new refund and its reservation on the payment.
pub(super) fn begin_refund(
    unit: &mut Unit,
    terms: RefundTerms,
    by_operator: bool,
    policy: &Policy,
) -> Result<Tracked<Refund>, Stop> {
    let reserve = PaymentCommand::ReserveRefund {
        refund_no: terms.refund_no.clone(),
        amount: terms.money.amount,
        by_operator,
    };
    command::<Payment>(unit, unit.id::<Payment>(&terms.payment_no), reserve, policy)?;
    command(
        unit,
        unit.id::<Refund>(&terms.refund_no),
        RefundCommand::Create(Arc::new(terms)),
        policy,
    )
}

impl Object for Refund {
    fn subject(&self) -> Subject {
        let terms = &self.terms;
        Subject {
            payment_no: Some(terms.payment_no.clone()),
            order_no: terms.order_no.clone(),
            ..Subject::new(&terms.channel, &terms.refund_no)
        }
    }

    fn follow(
        unit: &mut Unit,
        refund: &Tracked<Self>,
        fact: &RefundFact,
        policy: &Policy,
    ) -> Result<(), Stop> {
        let spent = match fact {
            RefundFact::Transfer(TransferFact::Succeeded { spent, .. }) => Some(*spent),
            RefundFact::Transfer(TransferFact::Failed { .. } | TransferFact::Abandoned { .. }) => {
                None
            }
            _ => return Ok(()),
        };
        if spent.is_some() {
            bear_out_statement(unit, refund)?;
        }
        let terms = &refund.terms;
        let settle = PaymentCommand::SettleRefund {
            refund_no: terms.refund_no.clone(),
            spent,
        };
        let payment =
            command::<Payment>(unit, unit.id::<Payment>(&terms.payment_no), settle, policy)?;
        if payment.is_returned() && !terms.automatic {
            let automatic = Subject::new(
                &terms.channel,
                &automatic_refund_no(&payment.terms.trace_no),
            );
            let cleared = [(
                IssueType::StrandedRefundRejected,
                "Another refund returned the money to the payer.",
            )];
            raise(unit, &automatic, Vec::new(), &cleared)?;
        }
        Ok(())
    }
}
