//! What is due, and when. Times are seconds from creation, under the default timings.

use counterfoil_aggregates::payment::{BARCODE, Payment, PaymentCommand, PaymentTerms};
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::{Outcome, Outcome::*, Report, Source::*};
use counterfoil_aggregates::schedule::{Action, Action::*, Reconciled};
use counterfoil_aggregates::transfer::TransferCommand;

use crate::story::*;

const DAY: i64 = 86_400;

fn next<A: Reconciled>(story: &mut Story<A>) -> Option<(i64, Action)> {
    story.slot.plan(&story.state, &story.policy);
    let due = story.slot.due_at.map(|due| (due - time(0)).num_seconds());
    due.zip(story.slot.action)
}

/// Hands out the next query when it is due, and returns that time.
fn claim<A: Reconciled>(story: &mut Story<A>) -> i64 {
    let (due, action) = next(story).unwrap();
    assert!(action.is_query(), "{action} is due");
    story.now = time(due);
    story.slot.claim(action, story.now);
    next(story);
    due
}

fn answer(payment: &mut Story<Payment>, outcome: Outcome) {
    let version = payment.state.version;
    let report = report(QueryResult, outcome, version);
    payment
        .slot
        .answer(QueryPayment, &report, version, payment.now);
    payment.tell(report);
}

fn query(payment: &mut Story<Payment>, outcome: Outcome) -> i64 {
    let due = claim(payment);
    answer(payment, outcome);
    due
}

#[test]
fn the_slow_lane_repeats_ten_times_then_doubles_to_thirty_intervals() {
    let mut payment = created_with(PaymentTerms {
        expires_at: time(DAY),
        ..terms()
    });
    let times: Vec<_> = (0..17).map(|_| query(&mut payment, Pending) / 60).collect();
    assert_eq!(
        times,
        [
            5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 17, 21, 29, 45, 75, 105
        ]
    );
}

#[test]
fn a_claim_moves_the_due_time_though_no_answer_ever_comes() {
    for mut payment in [created(), cancelled()] {
        let times: Vec<_> = (0..100).map(|_| claim(&mut payment)).collect();
        assert!(
            times
                .windows(2)
                .all(|pair| (1..=1800).contains(&(pair[1] - pair[0])))
        );
    }
}

#[test]
fn expiry_has_a_query_of_its_own_and_an_outage_expires_nothing() {
    let mut payment = created_with(PaymentTerms {
        expires_at: time(100),
        ..terms()
    });
    assert_eq!(query(&mut payment, Unknown), 100);
    assert_eq!(query(&mut payment, Pending), 300);
    assert_eq!(next(&mut payment), Some((300, ClosePayment)));
}

#[test]
fn a_barcode_payment_is_queried_every_three_seconds_from_the_start() {
    let mut payment = created_with(PaymentTerms {
        method: Some(BARCODE.into()),
        ..terms()
    });
    assert_eq!([(); 3].map(|()| query(&mut payment, Pending)), [3, 6, 9]);
}

#[test]
fn each_closing_round_asks_first_even_if_no_answer_comes() {
    let mut payment = closing();
    payment.policy.capabilities.external = false;
    for due in [60, 120, 180] {
        assert_eq!(query(&mut payment, Pending), due);
        assert_eq!(next(&mut payment), Some((due, ClosePayment)));
        payment.when(PaymentCommand::SendClose);
    }
    assert_eq!(claim(&mut payment), 240);
    assert_eq!(next(&mut payment), Some((300, ClosePayment)));
    payment.at(300).when(PaymentCommand::SendClose);
    assert_eq!(next(&mut payment), Some((300, QueryPayment)));
}

#[test]
fn an_external_channels_first_lease_is_the_close() {
    assert_eq!(next(&mut closing()), Some((60, ClosePayment)));
}

#[test]
fn an_unpaid_ending_is_queried_twice_more_and_silence_does_not_count() {
    let mut payment = created();
    payment.at(10).hear(CreateResult, Failed);
    let times = [Unknown, NotFound, NotFound].map(|outcome| query(&mut payment, outcome));
    assert_eq!(times, [310, 370, DAY + 10]);
    assert_eq!(next(&mut payment), None);
}

#[test]
fn a_mismatch_is_due_until_a_query_reports_success() {
    let mut payment = created();
    payment.at(10).hear(Callback, Succeeded);
    assert_eq!(
        [NotFound, Succeeded].map(|outcome| query(&mut payment, outcome)),
        [10, 70]
    );
    assert_eq!(next(&mut payment), None);
}

#[test]
fn a_prompt_is_owed_until_a_readable_answer_even_when_paid() {
    let mut payment = paid();
    assert_eq!(next(&mut payment), None);
    payment.slot.prompt(QueryPayment, time(10));
    assert_eq!(
        [Unknown, Succeeded].map(|outcome| query(&mut payment, outcome)),
        [10, 70]
    );
    assert_eq!(next(&mut payment), None);
}

#[test]
fn a_query_that_left_before_a_prompt_does_not_serve_it() {
    let mut payment = acknowledged();
    claim(&mut payment);
    payment.slot.prompt(QueryPayment, time(301));
    answer(payment.at(302), Pending);
    assert_eq!(next(&mut payment), Some((301, QueryPayment)));
}

#[test]
fn a_paused_channel_is_queried_in_place_of_each_send() {
    let (mut payment, mut refund) = (closing(), Story::<Refund>::blank());
    refund.when(create_refund("60.00", true));
    assert_eq!(next(&mut refund), Some((0, SendRefund)));
    (payment.policy.paused, refund.policy.paused) = (true, true);
    assert_eq!(
        [(); 3].map(|()| query(&mut payment, Pending)),
        [60, 120, 180]
    );
    assert_eq!([(); 3].map(|()| claim(&mut refund)), [0, 60, 120]);
    (payment.policy.paused, refund.policy.paused) = (false, false);
    assert_eq!(next(&mut payment), Some((60, ClosePayment)));
    assert_eq!(next(&mut refund), Some((0, SendRefund)));
}

#[test]
fn a_refund_is_queried_resent_and_rechecked_at_its_own_pace() {
    let mut refund = sent_refund();
    assert_eq!(next(&mut refund), Some((60, QueryRefund)));
    refund.tell(Report {
        retryable: true,
        ..Report::new(CreateResult, Failed)
    });
    refund.hear(QueryResult, NotFound);
    assert_eq!(next(&mut refund), Some((60, SendRefund)));
    refund.at(60).when(TransferCommand::Send);
    assert_eq!(next(&mut refund), Some((120, QueryRefund)));
    refund.hear(CreateResult, Failed);
    refund.hear(QueryResult, Failed);
    assert_eq!(next(&mut refund), Some((360, QueryRefund)));
    refund.hear(Callback, Succeeded);
    assert_eq!(next(&mut refund), None);
}
