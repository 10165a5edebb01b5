//! Creating a payment, and the rows of its table that report no success.

use counterfoil_aggregates::Refusal;
use counterfoil_aggregates::issue::IssueType::*;
use counterfoil_aggregates::payment::{Payment, PaymentCommand, PaymentStatus, PaymentTerms};
use counterfoil_aggregates::report::{Outcome::*, Report, Source::*};
use counterfoil_aggregates::schedule::Action::QueryPayment;

use crate::story::*;

#[test]
fn a_number_can_be_repeated_only_with_the_same_terms() {
    let mut payment = created();
    payment
        .when(PaymentCommand::Create(terms().into()))
        .nothing();
    let other = PaymentTerms {
        money: cny("100.01"),
        ..terms()
    };
    payment.refuses(
        PaymentCommand::Create(other.into()),
        Refusal::TermsDiffer("amount"),
    );
}

#[test]
fn a_paused_channel_takes_no_payment_but_is_still_heard() {
    let (mut new, mut old) = (Story::<Payment>::blank(), created());
    (new.policy.paused, old.policy.paused) = (true, true);
    new.refuses(
        PaymentCommand::Create(terms().into()),
        Refusal::ChannelPaused,
    );
    new.refuses(CLOSE, Refusal::NotFound("payment"));
    old.tell(success(Callback)).then(&["succeeded"], &[]);
}

#[test]
fn already_paid_opens_a_conflict_that_an_unpaid_ending_leaves_open() {
    let mut payment = closing();
    payment
        .hear(CloseResult, AlreadyPaid)
        .then(&[], &[PaymentCloseConflict])
        .queries(Some(QueryPayment));
    assert!(
        !payment
            .hear(QueryResult, Closed)
            .then(&["closed"], &[])
            .has_cleared(PaymentCloseConflict)
    );
    paid().hear(CloseResult, AlreadyPaid).nothing();
}

#[test]
fn a_query_that_denies_money_is_a_conflict_unless_a_refund_explains_it() {
    for outcome in [Failed, Closed, NotFound] {
        let (mut payment, mut mismatched) = (paid(), created());
        mismatched.hear(Callback, Succeeded);
        mismatched
            .hear(QueryResult, outcome)
            .then(&[], &[PaymentQueryConflict]);
        payment
            .hear(QueryResult, outcome)
            .then(&[], &[PaymentQueryConflict]);
        payment.when(reserve("R1", "100.00", false));
        payment.hear(QueryResult, outcome).nothing();
    }
}

#[test]
fn a_callbacks_failure_only_prompts_a_query() {
    for outcome in [Failed, Closed] {
        acknowledged()
            .hear(Callback, outcome)
            .then(&[], &[])
            .queries(Some(QueryPayment));
        paid().hear(Callback, outcome).nothing();
    }
}

#[test]
fn an_overtaken_denial_is_ignored() {
    for outcome in [Failed, NotFound] {
        for mut payment in [acknowledged(), paid()] {
            payment
                .at(LIFETIME)
                .tell(report(QueryResult, outcome, 1))
                .nothing();
        }
    }
}

#[test]
fn a_denial_waits_until_the_create_cannot_be_in_transit() {
    for outcome in [Failed, NotFound] {
        let mut payment = created();
        payment
            .at(PENDING_AFTER - 1)
            .hear(QueryResult, outcome)
            .nothing();
        let slow = Report {
            began_at: Some(time(1)),
            ..report(QueryResult, outcome, 1)
        };
        payment.at(PENDING_AFTER).tell(slow).nothing();
        payment
            .hear(QueryResult, outcome)
            .then(&["failed"], &[PaymentProviderFailed])
            .clears(PaymentProviderFailed)
            .clears(PaymentPendingTimeout);
        assert_eq!(payment.state.status, PaymentStatus::CreateFailed);
    }
}

#[test]
fn not_found_is_pending_until_an_acknowledged_payment_expires() {
    let mut payment = acknowledged();
    payment.hear(QueryResult, NotFound).nothing();
    payment
        .at(LIFETIME - 1)
        .hear(QueryResult, NotFound)
        .then(&[], &[PaymentPendingTimeout]);
    payment
        .at(LIFETIME)
        .hear(QueryResult, NotFound)
        .then(&["failed"], &[PaymentProviderFailed]);
}

#[test]
fn an_ending_is_closed_if_said_or_wanted_and_otherwise_failed() {
    created().hear(CreateResult, Failed).then(&["failed"], &[]);
    created().hear(QueryResult, Closed).then(&["closed"], &[]);
    closing().hear(CreateResult, Failed).then(&["closed"], &[]);
    closing().hear(QueryResult, Failed).then(&["closed"], &[]);
    let mut payment = closing();
    payment.hear(CloseResult, Closed).then(&["closed"], &[]);
    for outcome in [Closed, Failed, Pending, Unknown] {
        payment.hear(QueryResult, outcome).nothing();
    }
}

#[test]
fn only_a_querys_pending_times_out_or_expires_a_payment() {
    let mut payment = acknowledged();
    payment
        .at(PENDING_AFTER - 1)
        .hear(QueryResult, Pending)
        .nothing();
    payment
        .at(PENDING_AFTER)
        .hear(QueryResult, Pending)
        .then(&[], &[PaymentPendingTimeout]);
    payment.at(LIFETIME).hear(Callback, Pending).nothing();
    payment
        .hear(QueryResult, Unknown)
        .then(&[], &[PaymentQueryFailed]);
    payment
        .hear(QueryResult, Pending)
        .then(&["close_wanted"], &[PaymentPendingTimeout])
        .clears(PaymentQueryFailed);
}

#[test]
fn an_unanswered_create_is_unknown_until_the_channel_speaks() {
    let mut payment = created();
    payment
        .hear(CreateResult, Unknown)
        .then(&["create_unanswered"], &[]);
    assert_eq!(payment.state.status, PaymentStatus::CreateUnknown);
    payment.hear(CreateResult, Unknown).nothing();
    payment
        .hear(QueryResult, Pending)
        .then(&["acknowledged"], &[]);
    payment.hear(CreateResult, Unknown).nothing();
    assert_eq!(payment.state.status, PaymentStatus::PrepayCreated);
}
