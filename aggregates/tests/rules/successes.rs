//! The rows of the payment table in which a success is reported.

use counterfoil_aggregates::Money;
use counterfoil_aggregates::issue::IssueType::*;
use counterfoil_aggregates::payment::{Circumstances, PaymentCommand, PaymentStatus, PaymentTerms};
use counterfoil_aggregates::report::Source;
use counterfoil_aggregates::report::{Outcome::*, Report, Source::*};
use counterfoil_aggregates::schedule::Action;

use crate::story::*;

fn short(source: Source) -> Report {
    Report {
        money: Some(cny("80.00")),
        ..success(source)
    }
}

#[test]
fn a_fitting_success_pays_whatever_its_source_and_clears_stuck_issues() {
    for source in [CreateResult, Callback, QueryResult] {
        for mut payment in [created(), acknowledged(), closing()] {
            payment
                .tell(success(source))
                .then(&["succeeded"], &[])
                .clears(PaymentPendingTimeout)
                .clears(PaymentQueryFailed)
                .clears(PaymentCloseConflict);
            assert_eq!(payment.state.status, PaymentStatus::Succeeded);
        }
    }
}

#[test]
fn a_repeated_success_changes_nothing_even_with_fields_absent() {
    let mut payment = paid();
    payment.tell(with_serial(success(Callback), "S1")).nothing();
    payment.hear(QueryResult, Succeeded).nothing();
    payment.hear(CreateResult, Pending).nothing();
    assert_eq!(payment.state.receipt.channel_serial.as_deref(), Some("S1"));
}

#[test]
fn a_differing_success_of_a_paid_payment_only_opens_an_issue() {
    let mut payment = paid();
    payment
        .tell(short(Callback))
        .then(&[], &[PaymentAmountMismatch]);
    payment
        .tell(with_serial(success(Callback), "S2"))
        .then(&[], &[PaymentDuplicate]);
}

#[test]
fn a_fee_or_reference_learned_later_is_added_once() {
    let mut payment = paid();
    let mut later = success(QueryResult);
    later.evidence.fee = Some(decimal("0.60"));
    later.evidence.references = vec!["W1".into()];
    payment.tell(later.clone()).then(&["details_learned"], &[]);
    payment.tell(later).nothing();
    let receipt = &payment.state.receipt;
    assert_eq!(receipt.fee, Some(decimal("0.60")));
    assert_eq!(receipt.references, ["W1"]);
    assert_eq!(receipt.channel_serial.as_deref(), Some("S1"));
}

#[test]
fn a_success_with_another_amount_or_currency_or_none_is_mismatched() {
    let dollars = Money {
        currency: "USD".parse().unwrap(),
        ..cny("100.00")
    };
    for money in [
        Some(cny("99.99")),
        Some(cny("100.01")),
        Some(cny("-100.00")),
        Some(dollars),
        None,
    ] {
        created()
            .tell(Report {
                money,
                ..success(QueryResult)
            })
            .then(&["mismatched"], &[PaymentAmountMismatch]);
    }
}

#[test]
fn a_success_for_another_merchant_is_mismatched_and_not_refundable() {
    for (named, merchant_registered, issue) in [
        (Some("M2"), true, PaymentMerchantMismatch),
        (Some("M2"), false, PaymentCollectorUnknown),
        (None, false, PaymentMerchantUnverified),
    ] {
        let mut payment = created();
        let report = Report {
            merchant_id: named.map(Into::into),
            ..success(QueryResult)
        };
        let known = Circumstances {
            merchant_registered,
            order_paid_by: None,
        };
        payment
            .when(PaymentCommand::Report(report.into(), known))
            .then(&["mismatched"], &[issue]);
        assert_eq!(payment.state.refundable(), decimal("0"));
    }
}

#[test]
fn a_payment_without_a_merchant_fits_any() {
    created_with(PaymentTerms {
        merchant_id: None,
        ..terms()
    })
    .tell(success(Callback))
    .then(&["succeeded"], &[]);
}

#[test]
fn only_a_query_clears_a_mismatch() {
    let mut payment = created();
    payment.tell(short(Callback));
    payment
        .tell(success(Callback))
        .then(&[], &[])
        .queries(Some(Action::QueryPayment));
    payment
        .tell(success(QueryResult))
        .then(&["succeeded"], &[])
        .clears(PaymentAmountMismatch);
}

#[test]
fn a_mismatch_is_refundable_once_a_query_confirms_it_and_then_stays() {
    let mut payment = created();
    payment.tell(short(Callback));
    assert_eq!(payment.state.refundable(), decimal("0"));
    payment
        .tell(short(QueryResult))
        .then(&["mismatched"], &[PaymentAmountMismatch]);
    payment
        .tell(short(QueryResult))
        .then(&[], &[PaymentAmountMismatch]);
    assert_eq!(payment.state.refundable(), decimal("80.00"));
    payment.when(reserve("R1", "80.00", true));
    payment.tell(success(QueryResult)).nothing();
}

#[test]
fn a_success_after_the_merchant_was_told_it_is_over_is_stranded_once() {
    let (mut closed, mut failed) = (created(), created());
    closed.hear(QueryResult, Closed);
    failed.hear(CreateResult, Failed);
    for mut payment in [cancelled(), closed, failed] {
        payment
            .tell(success(Callback))
            .then(&["stranded"], &[PaymentOrderCancelled]);
        payment.tell(success(Callback)).nothing();
    }
}

#[test]
fn a_mismatch_does_not_erase_that_the_merchant_was_told() {
    let mut payment = cancelled();
    payment
        .tell(short(Callback))
        .then(&["mismatched"], &[PaymentAmountMismatch])
        .clears(PaymentCloseUnconfirmed);
    payment
        .tell(success(QueryResult))
        .then(&["stranded"], &[PaymentOrderCancelled]);
}

#[test]
fn a_second_success_of_an_order_is_stranded_until_all_is_returned() {
    let mut payment = closing();
    let known = Circumstances {
        order_paid_by: Some("P0".into()),
        merchant_registered: true,
    };
    payment
        .when(PaymentCommand::Report(success(Callback).into(), known))
        .then(&["stranded"], &[PaymentDuplicate]);
    payment.when(reserve("R1", "99.99", true));
    assert!(
        !payment
            .when(settle("R1", Some("99.99")))
            .has_cleared(PaymentDuplicate)
    );
    payment.when(reserve("R2", "0.01", true));
    payment
        .when(settle("R2", Some("0.01")))
        .clears(PaymentDuplicate);
    assert!(payment.state.is_returned());
}
