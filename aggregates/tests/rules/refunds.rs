//! A refund, from its first send to its end.

use counterfoil_aggregates::Refusal;
use counterfoil_aggregates::issue::IssueType::*;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::{Outcome::*, Report, Source::*};
use counterfoil_aggregates::schedule::Action::QueryRefund;
use counterfoil_aggregates::transfer::{TransferCommand, TransferCommand::Send, TransferStatus};

use crate::story::*;

fn refuse_for_now(refund: &mut Story<Refund>) {
    refund
        .tell(Report {
            retryable: true,
            ..Report::new(CreateResult, Failed)
        })
        .then(&["answered"], &[]);
}

#[test]
fn a_repeated_refund_is_not_sent_again() {
    let mut refund = sent_refund();
    refund.when(create_refund("60.00", false)).nothing();
    refund.refuses(
        create_refund("60.01", false),
        Refusal::TermsDiffer("amount"),
    );
    refund.refuses(Send, Refusal::NothingToSend);
}

#[test]
fn a_paused_channel_records_an_automatic_refund_and_sends_nothing() {
    let mut refund = Story::<Refund>::blank();
    refund.policy.paused = true;
    refund.refuses(create_refund("60.00", false), Refusal::ChannelPaused);
    refund
        .when(create_refund("60.00", true))
        .then(&["created"], &[]);
    refund.refuses(Send, Refusal::ChannelPaused);
    refund.hear(QueryResult, Failed).nothing();
}

#[test]
fn a_failure_in_a_reply_or_callback_only_prompts_a_query() {
    let mut refund = sent_refund();
    refund
        .hear(Callback, Failed)
        .then(&[], &[])
        .queries(Some(QueryRefund));
    refund
        .hear(CreateResult, Failed)
        .then(&["answered"], &[])
        .queries(Some(QueryRefund));
    assert!(refund.state.transfer.is_in_flight());
    refund
        .hear(QueryResult, NotFound)
        .then(&["failed"], &[])
        .clears(RefundPendingTimeout);
}

#[test]
fn no_query_fails_a_refund_while_a_send_may_be_in_transit() {
    let mut refund = sent_refund();
    refund.hear(CreateResult, Unknown).nothing();
    refund
        .at(PENDING_AFTER - 1)
        .hear(QueryResult, Failed)
        .nothing();
    refund.hear(QueryResult, NotFound).nothing();
    let slow = Report {
        began_at: Some(time(1)),
        ..report(QueryResult, Failed, 2)
    };
    refund
        .at(PENDING_AFTER)
        .tell(slow)
        .then(&[], &[RefundPendingTimeout]);
    refund.hear(QueryResult, Failed).then(&["failed"], &[]);
}

#[test]
fn an_accepted_refund_outlives_an_overtaken_query_and_not_found() {
    let mut refund = sent_refund();
    refund.hear(CreateResult, Pending).then(&["answered"], &[]);
    refund.tell(report(QueryResult, Failed, 2)).nothing();
    refund.hear(QueryResult, NotFound).nothing();
    assert_eq!(refund.state.transfer.status, TransferStatus::Refunding);
    refund.hear(QueryResult, Failed).then(&["failed"], &[]);
}

#[test]
fn an_unanswered_refund_is_sent_three_times_under_one_timestamp() {
    let mut refund = sent_refund();
    for round in 1..=2 {
        refund
            .at(round * PENDING_AFTER)
            .hear(QueryResult, NotFound)
            .then(&["resend_wanted"], &[RefundPendingTimeout]);
        refund.when(Send).then(&["sent"], &[RefundPendingTimeout]);
    }
    refund
        .at(LIFETIME)
        .hear(QueryResult, NotFound)
        .then(&[], &[RefundPendingTimeout]);
    refund.refuses(Send, Refusal::NothingToSend);
    assert_eq!(refund.state.transfer.requested_at(), time(0));
}

#[test]
fn a_temporary_refusal_is_sent_again_until_one_is_for_good() {
    let mut refund = sent_refund();
    refuse_for_now(&mut refund);
    refund
        .hear(QueryResult, NotFound)
        .then(&["resend_wanted"], &[]);
    refund.when(Send);
    refund.hear(CreateResult, Failed);
    refund.hear(QueryResult, NotFound).then(&["failed"], &[]);
}

#[test]
fn a_refused_resend_does_not_answer_for_a_lost_send() {
    let mut refund = sent_refund();
    refund.at(PENDING_AFTER).hear(QueryResult, NotFound);
    refund.when(Send);
    refund.hear(CreateResult, Failed);
    refund
        .hear(QueryResult, NotFound)
        .then(&[], &[RefundPendingTimeout]);
}

#[test]
fn a_resend_is_dropped_once_the_channel_has_the_refund() {
    let mut refund = sent_refund();
    refund.at(PENDING_AFTER).hear(QueryResult, NotFound);
    refund.hear(Callback, Pending).then(&["acknowledged"], &[]);
    refund.refuses(Send, Refusal::NothingToSend);
}

#[test]
fn a_channel_that_may_not_deduplicate_is_never_sent_a_refund_twice() {
    for outcome in [Failed, NotFound] {
        let mut refund = sent_refund();
        refund.policy.capabilities.safe_to_resend = false;
        refund
            .at(LIFETIME)
            .hear(QueryResult, outcome)
            .then(&[], &[RefundPendingTimeout]);
        refuse_for_now(&mut refund);
        refund.hear(QueryResult, outcome).then(&["failed"], &[]);
    }
}

#[test]
fn a_success_spends_the_larger_of_asked_and_reported() {
    for (reported, spent, issues) in [
        (None, "60.00", &[][..]),
        (Some("59.00"), "60.00", &[RefundAmountMismatch]),
        (Some("61.00"), "61.00", &[RefundAmountMismatch]),
    ] {
        let mut refund = sent_refund();
        let report = Report {
            money: reported.map(cny),
            ..Report::new(Callback, Succeeded)
        };
        refund.tell(report.clone()).then(&["succeeded"], issues);
        refund.tell(report).then(&[], issues);
        refund.hear(CreateResult, Pending).nothing();
        assert_eq!(refund.state.transfer.spent, decimal(spent));
    }
}

#[test]
fn a_second_serial_is_a_second_payout() {
    let mut refund = sent_refund();
    refund.tell(with_serial(Report::new(Callback, Succeeded), "S1"));
    refund
        .tell(with_serial(Report::new(Callback, Succeeded), "S2"))
        .then(&[], &[RefundDuplicate]);
}

#[test]
fn a_failed_automatic_refund_needs_a_person_unless_it_succeeds_late() {
    let mut refund = Story::<Refund>::blank();
    refund.when(create_refund("60.00", true));
    refund.when(Send).then(&["sent"], &[]);
    refund.hear(CreateResult, Failed);
    refund
        .hear(QueryResult, Failed)
        .then(&["failed"], &[StrandedRefundRejected]);
    refund
        .hear(Callback, Succeeded)
        .then(&["succeeded"], &[LateRefundAfterTerminal])
        .clears(StrandedRefundRejected);
}

#[test]
fn a_reversed_refund_stays_spent_until_it_is_abandoned() {
    let mut refund = sent_refund();
    refund.hear(Callback, Succeeded);
    refund.refuses(ask_to_abandon("asker"), Refusal::NotAbandonable);
    refund
        .hear(Callback, Failed)
        .then(&[], &[])
        .queries(Some(QueryRefund));
    refund
        .hear(QueryResult, Failed)
        .then(&["reversed"], &[RefundReversed]);
    refund.hear(Callback, Succeeded).nothing();
    assert_eq!(refund.state.transfer.spent, decimal("60.00"));
    refund.when(ask_to_abandon("asker"));
    refund
        .when(approve_abandon("approver"))
        .then(&["abandoned"], &[]);
    assert_eq!(refund.state.transfer.spent, decimal("0"));
}

#[test]
fn an_unreadable_or_missing_answer_opens_an_issue() {
    let mut refund = sent_refund();
    refund
        .hear(QueryResult, Unknown)
        .then(&[], &[RefundQueryFailed]);
    refund
        .hear(QueryResult, Pending)
        .then(&["acknowledged"], &[])
        .clears(RefundQueryFailed);
    refund
        .at(PENDING_AFTER)
        .when(TransferCommand::Ask)
        .then(&[], &[RefundPendingTimeout]);
}

#[test]
fn abandoning_takes_evidence_two_users_and_no_send_in_transit() {
    let mut refund = sent_refund();
    refund.refuses(approve_abandon("approver"), Refusal::AbandonNotRequested);
    refund.refuses(
        TransferCommand::RequestAbandon {
            user: "asker".into(),
            evidence: " ".into(),
        },
        Refusal::TextRequired("evidence"),
    );
    refund.when(ask_to_abandon("asker"));
    refund.refuses(approve_abandon("asker"), Refusal::SecondUserRequired);
    refund.refuses(approve_abandon("approver"), Refusal::SendInTransit);
    refund
        .at(PENDING_AFTER)
        .when(approve_abandon("approver"))
        .then(&["abandoned"], &[]);
    assert_eq!(refund.state.transfer.status, TransferStatus::Failed);
}

#[test]
fn a_new_send_voids_a_request_to_abandon() {
    let mut refund = sent_refund();
    refund.when(ask_to_abandon("asker"));
    refund.at(PENDING_AFTER).hear(QueryResult, NotFound);
    refund.when(Send);
    refund
        .at(LIFETIME)
        .refuses(approve_abandon("approver"), Refusal::AbandonNotRequested);
}

#[test]
fn word_that_the_channel_has_the_refund_voids_a_request_to_abandon() {
    for source in [CreateResult, Callback, QueryResult] {
        let mut refund = sent_refund();
        refund.at(PENDING_AFTER).when(ask_to_abandon("asker"));
        refund.hear(source, Pending);
        refund.refuses(approve_abandon("approver"), Refusal::AbandonNotRequested);

        refund.when(ask_to_abandon("asker"));
        refund.hear(source, Pending);
        refund
            .when(approve_abandon("approver"))
            .then(&["abandoned"], &[]);
    }
}

#[test]
fn not_found_does_not_bear_out_a_refusal_that_the_channel_has_since_belied() {
    for source in [Callback, QueryResult] {
        let mut refund = sent_refund();
        refund.hear(CreateResult, Failed);
        refund.hear(source, Pending).then(&["acknowledged"], &[]);
        refund.hear(QueryResult, NotFound).nothing();
        refund.hear(QueryResult, Failed).then(&["failed"], &[]);
    }
}

#[test]
fn a_serial_that_only_the_reply_gave_outlives_answers_without_one() {
    let mut refund = sent_refund();
    refund.tell(with_serial(Report::new(CreateResult, Pending), "S1"));
    refund.hear(QueryResult, Pending).nothing();
    refund
        .hear(QueryResult, Succeeded)
        .then(&["succeeded"], &[]);
    let receipt = &refund.state.transfer.receipt;
    assert_eq!(receipt.channel_serial.as_deref(), Some("S1"));
}
