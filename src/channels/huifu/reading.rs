//! From a verified Huifu message to a report.

use counterfoil_aggregates::money::parse_decimal;
use counterfoil_aggregates::report::{Outcome, Report, Source};
use counterfoil_aggregates::{Currency, Money};
use rust_decimal::Decimal;

use super::client::Identity;
use super::codes::{Column, Meaning};
use crate::channels::wire::{BAD_AMOUNT, Fields, Message, NOT_ECHOED, UNLISTED};
use crate::channels::{NoAnswer, Notice};

/// What a message is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Payment,
    Close,
    Refund,
    Confirm,
}

/// Reads the reply to a call about `asked`, or, without one, a notification.
pub fn read(
    message: &Message,
    subject: Subject,
    source: Source,
    asked: Option<&Identity<'_>>,
) -> Result<Report, NoAnswer> {
    let fields = &message.fields;
    let column = match subject {
        Subject::Close => Column::Close,
        _ if source.is_query() || source == Source::Callback => Column::Query,
        Subject::Payment => Column::Create,
        Subject::Refund | Subject::Confirm => Column::Transfer,
    };
    let meaning = Meaning::of(message.code.as_deref(), column);
    let mut outcome = meaning.outcome(fields.text("trans_stat").as_deref());
    if subject == Subject::Close && meaning != Meaning::Unknown {
        outcome = of_close(outcome, fields.text("org_trans_stat").as_deref());
    }
    if outcome == Outcome::Unknown {
        return Err(message.no_answer(UNLISTED));
    }
    // A query or a close names its subject, and the subject's serial, with this prefix.
    let is_about_another = source.is_query() || subject == Subject::Close;
    let prefix = if is_about_another { "org_" } else { "" };
    let named = |field: &str| [prefix, field].concat();
    if let Some(asked) = asked {
        // The rules judge a payment that went to another merchant; it must not be hidden from them.
        let any_merchant =
            subject == Subject::Payment && matches!(outcome, Outcome::Succeeded | Outcome::Pending);
        let differs = fields.contradicts(&named("req_seq_id"), asked.number)
            || fields.contradicts(&named("req_date"), &asked.date)
            || (fields.contradicts("huifu_id", asked.merchant_id) && !any_merchant);
        if differs || !(fields.is(&named("req_seq_id"), asked.number) || meaning.is_error()) {
            return Err(message.no_answer(NOT_ECHOED));
        }
    }
    let mut report = message.report(source, outcome);
    report.retryable = meaning == Meaning::Later && outcome == Outcome::Failed;
    report.evidence.channel_serial = match subject {
        Subject::Confirm => fields.identifier("hf_seq_id"),
        _ => fields.identifier(&named("hf_seq_id")),
    };
    match (subject, outcome) {
        (Subject::Payment, Outcome::Succeeded) => describe_payment(fields, &mut report),
        (Subject::Refund, Outcome::Succeeded) => {
            // A refund with no amount counts as the amount asked, so a garbled one must not pass as none.
            let amount = fields.text("actual_ref_amt").or(fields.text("ord_amt"));
            let money =
                amount.map(|text| money(&text).ok_or_else(|| message.no_answer(BAD_AMOUNT)));
            report.money = money.transpose()?;
            report.evidence.occurred_at = fields.time("trans_finish_time");
            // As on its statements, the figure is unsigned and is the share given back.
            report.evidence.fee = fee(fields).map(|share| Decimal::ZERO - share.abs());
        }
        _ => {}
    }
    Ok(report)
}

/// In a close's reply, `trans_stat` is about the close and `org_trans_stat` about the payment.
fn of_close(close: Outcome, payment_status: Option<&str>) -> Outcome {
    match (close, payment_status) {
        (_, Some("S")) => Outcome::AlreadyPaid,
        (Outcome::Succeeded, None | Some("F")) => Outcome::Closed,
        (Outcome::Succeeded, _) => Outcome::Unknown,
        _ => close,
    }
}

fn fee(fields: &Fields) -> Option<Decimal> {
    parse_decimal(&fields.text("fee_amt").or(fields.text("fee_amount"))?).ok()
}

fn describe_payment(fields: &Fields, report: &mut Report) {
    report.money = fields.text("trans_amt").and_then(|text| money(&text));
    report.merchant_id = fields.identifier("huifu_id");
    report.evidence.fee = fee(fields);
    report.evidence.references = fields.identifiers(&["out_trans_id", "party_order_id"]);
    report.evidence.occurred_at = fields.time("end_time");
}

pub fn money(yuan: &str) -> Option<Money> {
    Money::new(parse_decimal(yuan).ok()?.normalize(), Currency::CNY).ok()
}

pub fn notice(message: &Message) -> Notice {
    let fields = &message.fields;
    // Type 3 says that funds were unfrozen. It repeats the payment's ids, but is no result.
    let is_result = !fields.is("notify_type", "3") && fields.text("trans_stat").is_some();
    let Some(trace_no) = fields.identifier("req_seq_id").filter(|_| is_result) else {
        return Notice::Nothing;
    };
    let report = |subject| {
        read(message, subject, Source::Callback, None)
            .unwrap_or_else(|no_answer| no_answer.report(Source::Callback))
    };
    if fields.is("trans_type", "TRANS_REFUND") {
        let report = Report {
            merchant_id: fields.identifier("huifu_id"),
            ..report(Subject::Refund)
        };
        Notice::Refund { trace_no, report }
    } else {
        let report = report(Subject::Payment);
        Notice::Payment { trace_no, report }
    }
}
