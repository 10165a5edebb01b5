//! Delayed settlement.

use counterfoil_aggregates::Refusal;
use counterfoil_aggregates::issue::IssueType::*;
use counterfoil_aggregates::payment::{Payment, PaymentCommand, PaymentTerms, Settlement};
use counterfoil_aggregates::report::{Outcome::*, Source::*};
use counterfoil_aggregates::schedule::Action;
use counterfoil_aggregates::transfer::TransferCommand;

use crate::story::*;

const REQUESTED: &[&str] = &["confirm_requested", "confirm_sent"];

fn confirm(amount: Option<&str>) -> PaymentCommand {
    PaymentCommand::RequestConfirm {
        amount: amount.map(decimal),
    }
}

fn held() -> Story<Payment> {
    let mut payment = created_with(PaymentTerms {
        settlement: Settlement::Delayed,
        ..terms()
    });
    payment.refuses(confirm(None), Refusal::NotConfirmable);
    payment.tell(success(Callback));
    payment
}

fn confirming() -> Story<Payment> {
    let mut payment = held();
    payment.when(confirm(None)).then(REQUESTED, &[]);
    payment
}

#[test]
fn only_delayed_money_is_confirmed_and_only_once() {
    paid().refuses(confirm(None), Refusal::NotConfirmable);
    let mut payment = confirming();
    payment.when(confirm(None)).nothing();
    payment.refuses(confirm(Some("1.00")), Refusal::TermsDiffer("amount"));
}

#[test]
fn no_refund_follows_a_confirm_in_flight_or_done() {
    let mut payment = confirming();
    payment.refuses(reserve("R1", "1.00", true), Refusal::SettlementConfirmed);
    payment
        .hear(ConfirmResult, Succeeded)
        .then(&["confirm_succeeded"], &[])
        .clears(ConfirmPendingTimeout);
    payment.refuses(reserve("R1", "1.00", true), Refusal::SettlementConfirmed);
}

#[test]
fn after_a_refund_a_confirm_must_name_the_exact_remainder() {
    let mut payment = held();
    payment.when(reserve("R1", "30.00", false));
    payment.refuses(confirm(Some("70.00")), Refusal::RefundInFlight);
    payment.when(settle("R1", Some("30.00")));
    for named in [None, Some("69.99"), Some("100.00")] {
        payment.refuses(confirm(named), Refusal::ConfirmAmountDiffers(cny("70.00")));
    }
    payment.when(confirm(Some("70.00"))).then(REQUESTED, &[]);
}

#[test]
fn only_a_query_fails_a_confirm_and_the_next_has_a_new_number() {
    let number = |payment: &Story<Payment>| payment.state.confirm.clone().unwrap().trace_no;
    let mut payment = confirming();
    let first = number(&payment);
    payment.hear(ConfirmQueryResult, Failed).nothing();
    payment
        .hear(ConfirmResult, Failed)
        .then(&["confirm_answered"], &[])
        .queries(Some(Action::QueryConfirm));
    payment
        .hear(ConfirmQueryResult, Failed)
        .then(&["confirm_failed"], &[ConfirmFailed]);
    assert_eq!(payment.state.refundable(), decimal("100.00"));
    payment.when(confirm(None)).then(REQUESTED, &[]);
    assert_ne!(number(&payment), first);
    payment.hear(ConfirmResult, Succeeded).clears(ConfirmFailed);
}

#[test]
fn a_lost_confirm_is_sent_again() {
    let mut payment = confirming();
    payment
        .at(PENDING_AFTER)
        .hear(ConfirmQueryResult, NotFound)
        .then(&["confirm_resend_wanted"], &[ConfirmPendingTimeout]);
    payment
        .when(TransferCommand::Send)
        .then(&["confirm_sent"], &[ConfirmPendingTimeout]);
}

#[test]
fn a_confirm_that_contradicts_its_ending_is_a_conflict() {
    let mut payment = confirming();
    payment.at(PENDING_AFTER).when(ask_to_abandon("asker"));
    payment
        .when(approve_abandon("approver"))
        .then(&["confirm_abandoned"], &[ConfirmFailed]);
    payment
        .hear(ConfirmQueryResult, Succeeded)
        .then(&["confirm_succeeded"], &[ConfirmConflict]);
    payment
        .hear(ConfirmQueryResult, Failed)
        .then(&["confirm_reversed"], &[ConfirmConflict]);
}
