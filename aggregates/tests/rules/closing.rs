//! Closing a payment, and the order claim that closes its rivals.

use counterfoil_aggregates::Refusal;
use counterfoil_aggregates::issue::IssueType::*;
use counterfoil_aggregates::order::{MAX_ATTEMPTS, Order, OrderCommand};
use counterfoil_aggregates::payment::{PaymentCommand::SendClose, PaymentStatus};
use counterfoil_aggregates::report::{Outcome::*, Source::*};

use crate::story::*;

fn attempt(payment_no: &str) -> OrderCommand {
    OrderCommand::Attempt {
        order_no: "O1".into(),
        payment_no: payment_no.into(),
    }
}

#[test]
fn closing_twice_changes_nothing_and_closing_what_is_paid_is_refused() {
    let (mut unknown, mut failed, mut mismatched) = (created(), created(), created());
    unknown.hear(CreateResult, Unknown);
    failed.hear(CreateResult, Failed);
    mismatched.hear(Callback, Succeeded);
    for mut payment in [created(), unknown, acknowledged()] {
        payment.when(CLOSE).then(&["close_wanted"], &[]);
        payment.hear(QueryResult, Pending);
        assert_eq!(payment.state.status, PaymentStatus::Closing);
    }
    for mut payment in [closing(), cancelled(), failed] {
        payment.when(CLOSE).nothing();
    }
    paid().refuses(CLOSE, Refusal::AlreadyPaid);
    mismatched.refuses(CLOSE, Refusal::AlreadyPaid);
}

#[test]
fn a_closes_own_trouble_says_nothing_of_the_payment() {
    for outcome in [Pending, Failed, NotFound, Unknown] {
        closing().at(LIFETIME).hear(CloseResult, outcome).nothing();
    }
}

#[test]
fn no_close_is_sent_early_unwanted_or_while_paused() {
    acknowledged()
        .at(60)
        .refuses(SendClose, Refusal::NothingToSend);
    let mut payment = closing();
    payment.at(59).refuses(SendClose, Refusal::NothingToSend);
    payment.policy.paused = true;
    payment.at(60).refuses(SendClose, Refusal::ChannelPaused);
}

#[test]
fn after_three_closes_only_a_query_concludes() {
    let mut payment = cancelled();
    assert_eq!(payment.state.status, PaymentStatus::CancelUnconfirmed);
    payment.refuses(SendClose, Refusal::NothingToSend);
    payment
        .hear(QueryResult, Closed)
        .then(&["closed"], &[])
        .clears(PaymentCloseUnconfirmed);
}

#[test]
fn one_attempt_claims_an_order_and_further_ones_are_refused() {
    let claim = |payment_no: &str| OrderCommand::Claim {
        payment_no: payment_no.into(),
    };
    let mut order = Story::<Order>::blank();
    order.when(attempt("P1")).then(&["attempted"], &[]);
    order.when(attempt("P2")).then(&["attempted"], &[]);
    order.when(claim("P2")).then(&["paid"], &[]);
    order.refuses(claim("P1"), Refusal::OrderPaid("P2".into()));
    order.refuses(attempt("P3"), Refusal::OrderPaid("P2".into()));
    assert_eq!(order.state.attempts, ["P1", "P2"]);
}

#[test]
fn an_orders_attempts_are_bounded() {
    let mut order = Story::<Order>::blank();
    for number in 0..MAX_ATTEMPTS {
        order.when(attempt(&number.to_string()));
    }
    order.refuses(attempt("last"), Refusal::TooManyAttempts(MAX_ATTEMPTS));
}
