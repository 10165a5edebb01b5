//! Amounts, and the refund budget.

use counterfoil_aggregates::money::{MoneyError, parse_decimal};
use counterfoil_aggregates::payment::{MAX_REFUNDS, PaymentTerms};
use counterfoil_aggregates::report::{Outcome::*, Report, Source::*};
use counterfoil_aggregates::{Currency, Money, Refusal};

use crate::story::*;

fn parse(amount: &str, currency: &str) -> Result<Money, MoneyError> {
    Money::new(parse_decimal(amount)?, currency.parse()?)
}

#[test]
fn an_amount_takes_its_currencys_scale() {
    for (amount, currency, shown, minor_units) in [
        ("500", "JPY", "500 JPY", 500),
        ("19.9", "CNY", "19.90 CNY", 1990),
        ("0.03", "CNY", "0.03 CNY", 3),
        ("1.5", "KWD", "1.500 KWD", 1500),
        (
            "999999999999.99",
            "CNY",
            "999999999999.99 CNY",
            99_999_999_999_999,
        ),
    ] {
        let money = parse(amount, currency).unwrap();
        assert_eq!(money.to_string(), shown);
        assert_eq!(money.amount.mantissa(), minor_units);
    }
}

#[test]
fn a_bad_amount_is_refused_with_its_cause() {
    for text in [
        "", " 1", "1.", ".5", "+1", "1e2", "1_0", "1,00", "1.2.3", "--1", "NaN", "１",
    ] {
        assert_eq!(parse(text, "CNY"), Err(MoneyError::Malformed), "{text}");
    }
    for text in ["0", "0.00", "-0", "-1"] {
        assert_eq!(parse(text, "CNY"), Err(MoneyError::NotPositive), "{text}");
    }
    for (text, code, scale) in [("1.5", "JPY", 0), ("1.005", "CNY", 2), ("1.0005", "KWD", 3)] {
        assert_eq!(
            parse(text, code),
            Err(MoneyError::TooPrecise(code.parse().unwrap(), scale))
        );
    }
    for code in ["cny", "CN", "ZZZ", "XXX", "元"] {
        assert_eq!(parse("1", code), Err(MoneyError::UnknownCurrency), "{code}");
    }
    assert_eq!(parse("1.0000001", "CNY"), Err(MoneyError::TooManyDecimals));
    assert_eq!(parse_decimal("1000000000000"), Err(MoneyError::TooLarge));
    assert_eq!(
        Money::new(decimal("1000000000000"), Currency::CNY),
        Err(MoneyError::TooLarge)
    );
}

#[test]
fn refunds_reach_the_last_minor_unit_and_no_further() {
    for (currency, total, first, too_much, rest, unit) in [
        ("JPY", "1000", "333", "668", "667", "1"),
        ("CNY", "100.00", "60.00", "40.01", "40.00", "0.01"),
        ("KWD", "1.250", "0.333", "0.918", "0.917", "0.001"),
    ] {
        let money = parse(total, currency).unwrap();
        let left = |amount| {
            Refusal::RefundExceedsBudget(Money {
                amount: decimal(amount),
                ..money
            })
        };
        let mut payment = created_with(PaymentTerms { money, ..terms() });
        payment.tell(Report {
            money: Some(money),
            ..success(Callback)
        });
        payment
            .when(reserve("R1", first, false))
            .then(&["refund_reserved"], &[]);
        payment.refuses(reserve("R2", too_much, false), left(rest));
        payment
            .when(settle("R1", Some(first)))
            .then(&["refund_spent"], &[]);
        assert_eq!(payment.state.refundable().to_string(), rest);
        payment
            .when(reserve("R2", rest, false))
            .then(&["refund_reserved"], &[]);
        payment.refuses(reserve("R3", unit, false), left("0"));
    }
}

#[test]
fn one_number_reserves_and_spends_once() {
    let mut payment = paid();
    payment.when(reserve("R1", "5.00", false));
    payment.when(reserve("R1", "5.00", false)).nothing();
    payment.refuses(reserve("R1", "6.00", false), Refusal::TermsDiffer("amount"));
    payment.when(settle("R1", Some("5.00")));
    payment.when(settle("R1", Some("5.00"))).nothing();
    assert_eq!(payment.state.refundable(), decimal("95.00"));
}

#[test]
fn a_failed_refund_frees_its_amount_and_its_late_success_is_recorded_beyond_the_budget() {
    let mut payment = paid();
    payment.when(reserve("R1", "60.00", false));
    payment
        .when(settle("R1", None))
        .then(&["refund_released"], &[]);
    payment.when(reserve("R2", "100.00", false));
    payment.when(settle("R2", Some("100.00")));
    payment
        .when(settle("R1", Some("60.00")))
        .then(&["refund_spent"], &[]);
    assert_eq!(payment.state.refunded(), decimal("160.00"));
    assert_eq!(payment.state.refundable(), decimal("0"));
}

#[test]
fn unpaid_money_is_not_refundable_and_doubtful_money_takes_an_operator() {
    acknowledged().refuses(reserve("R1", "1.00", true), Refusal::NotRefundable);
    let (mut stranded, mut mismatched) = (created(), created());
    stranded.hear(QueryResult, Closed);
    stranded.tell(success(Callback));
    mismatched.tell(Report {
        money: Some(cny("80.00")),
        ..success(QueryResult)
    });
    for mut payment in [stranded, mismatched] {
        payment.refuses(reserve("R1", "1.00", false), Refusal::OperatorRequired);
        payment
            .when(reserve("R1", "1.00", true))
            .then(&["refund_reserved"], &[]);
    }
}

#[test]
fn a_channel_may_allow_one_refund_in_flight_and_their_number_is_bounded() {
    let mut payment = paid();
    payment.policy.capabilities.one_refund_in_flight = true;
    for number in (0..MAX_REFUNDS).map(|number| number.to_string()) {
        payment.when(reserve(&number, "0.01", false));
        if number == "0" {
            payment.refuses(reserve("other", "0.01", false), Refusal::RefundInFlight);
        }
        payment.when(settle(&number, None));
    }
    payment.refuses(
        reserve("last", "0.01", false),
        Refusal::TooManyRefunds(MAX_REFUNDS),
    );
}
