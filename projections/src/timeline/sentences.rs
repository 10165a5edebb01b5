//! One plain sentence for each thing that can happen.

use chrono::SecondsFormat;
use counterfoil_aggregates::issue::{Issue, IssueFact};
use counterfoil_aggregates::payment::{
    CloseReason, MAX_CLOSE_ATTEMPTS, Payment, PaymentFact, StrandedReason,
};
use counterfoil_aggregates::refund::{Refund, RefundFact};
use counterfoil_aggregates::report::{Evidence, Outcome, Source};
use counterfoil_aggregates::transfer::{Answer, Transfer, TransferFact};

use super::Happening;
use crate::State;
use crate::journal::Exchange;

pub(super) fn summary(happening: &Happening, state: &State) -> String {
    match (happening, state) {
        (Happening::Payment(fact), State::Payment(state)) => payment(fact, state),
        (Happening::Refund(fact), State::Refund(state)) => refund(fact, state),
        (Happening::Issue(fact), State::Issue(state)) => issue(fact, state),
        (Happening::Exchange(heard), State::Refund(state)) => {
            exchange(heard, &format!("refund {}", state.terms.refund_no))
        }
        (Happening::Exchange(heard), _) if heard.source.is_about_confirm() => {
            exchange(heard, "the confirm")
        }
        (Happening::Exchange(heard), _) => exchange(heard, "the payment"),
        (Happening::Webhook { about, attempt }, _) => format!(
            "The webhook for {about} {} to {} ({}).",
            if attempt.is_delivered() {
                "was delivered"
            } else {
                "could not be delivered"
            },
            attempt.endpoint,
            attempt.outcome()
        ),
        _ => unreachable!("a fact is decoded by the type of its stream"),
    }
}

fn payment(fact: &PaymentFact, payment: &Payment) -> String {
    use PaymentFact::*;
    let money = payment.terms.money;
    match fact {
        Created(terms) => format!(
            "Payment {} of {money} was recorded for channel {}.",
            terms.payment_no, terms.channel
        ),
        CreateUnanswered { evidence } => said(
            "The create call had no readable answer, so a query will decide",
            evidence,
        ),
        Acknowledged { evidence } => said("The channel has the payment, unpaid", evidence),
        DetailsLearned { evidence } => {
            said("The channel gave more details of the payment", evidence)
        }
        Succeeded { evidence } => said(&format!("The payer paid {money}"), evidence),
        Stranded { reason, evidence } => {
            let when = match reason {
                StrandedReason::OrderCancelled => "after the merchant was told that it is over",
                StrandedReason::Duplicate => "for an order that was already paid",
            };
            said(
                &format!("The payer paid {money} {when}, so it goes back"),
                evidence,
            )
        }
        Mismatched {
            paid,
            merchant_id,
            evidence,
        } => {
            let to = merchant_id
                .as_ref()
                .map(|merchant| format!(" to merchant {merchant}"))
                .unwrap_or_default();
            said(
                &format!(
                    "The channel reported {paid} paid{to}, which does not fit and must not be fulfilled"
                ),
                evidence,
            )
        }
        Failed { evidence } => said("The payment failed, and no money moved", evidence),
        Closed { evidence } => said("The payment was closed, unpaid", evidence),
        CloseWanted {
            reason: CloseReason::Requested,
        } => "The merchant asked to close the payment.".to_owned(),
        CloseWanted {
            reason: CloseReason::Expired,
        } => "The payment expired unpaid, so closing began.".to_owned(),
        CloseWanted {
            reason: CloseReason::OrderPaid,
        } => "Another payment paid the order, so closing began.".to_owned(),
        CloseSent { trace_no } => format!(
            "Close {} of {MAX_CLOSE_ATTEMPTS} was sent, as {trace_no}.",
            payment.closes.len()
        ),
        Cancelled {} => {
            "No close was confirmed, so the merchant was told that it is cancelled; queries go on."
                .to_owned()
        }
        RefundReserved { refund_no, amount } => {
            let left = money.with_amount(payment.refundable());
            format!(
                "{} was reserved for refund {refund_no}, leaving {left} refundable.",
                money.with_amount(*amount)
            )
        }
        RefundSpent { refund_no, .. } => {
            format!(
                "With refund {refund_no}, {} of the payment has been refunded.",
                money.with_amount(payment.refunded())
            )
        }
        RefundReleased { refund_no } => {
            format!(
                "Refund {refund_no} gave up its reservation, leaving {} refundable.",
                money.with_amount(payment.refundable())
            )
        }
        ConfirmRequested { trace_no, amount } => format!(
            "The merchant confirmed {} for settlement, as {trace_no}.",
            money.with_amount(*amount)
        ),
        Confirm(fact) => payment
            .confirm
            .as_ref()
            .map(|confirm| transfer(fact, "The confirm", &confirm.transfer))
            .unwrap_or_default(),
    }
}

fn refund(fact: &RefundFact, refund: &Refund) -> String {
    let name = format!("Refund {}", refund.terms.refund_no);
    match fact {
        RefundFact::Created(terms) => {
            let automatic = terms.automatic.then_some("it returns stranded money");
            let why = terms
                .reason
                .as_deref()
                .or(automatic)
                .map(|why| format!(" ({why})"))
                .unwrap_or_default();
            format!(
                "{name} of {} was recorded for payment {}{why}.",
                terms.money, terms.payment_no
            )
        }
        RefundFact::Transfer(fact) => transfer(fact, &name, &refund.transfer),
    }
}

fn transfer(fact: &TransferFact, name: &str, transfer: &Transfer) -> String {
    use TransferFact::*;
    let (happened, evidence) = match fact {
        Sent { attempt: 1 } => return format!("{name} was sent to the channel."),
        Sent { attempt } => {
            return format!("{name} was sent again under the same number (send {attempt}).");
        }
        AbandonRequested { by, evidence } => {
            return format!("{name} should be abandoned, says {by}, citing: {evidence}");
        }
        Abandoned { approved_by, .. } => {
            return format!(
                "{name} was abandoned with the approval of {approved_by}, and counts as failed."
            );
        }
        Succeeded { spent, evidence } => {
            return said(
                &format!(
                    "{name} succeeded, for {}",
                    transfer.money.with_amount(*spent)
                ),
                evidence,
            );
        }
        Answered {
            answer: Answer::Accepted,
            evidence,
            ..
        } => ("was accepted by the channel", evidence),
        Answered {
            answer: Answer::RefusedForNow,
            evidence,
            ..
        } => ("was refused for now, so a query will decide", evidence),
        Answered {
            answer: Answer::RefusedForGood,
            evidence,
            ..
        } => (
            "was refused, and stays in flight until a query agrees",
            evidence,
        ),
        Acknowledged { evidence } => ("is in progress at the channel", evidence),
        DetailsLearned { evidence } => ("gained more details from the channel", evidence),
        ResendWanted { evidence } => (
            "is unknown to the channel, so it will be sent again",
            evidence,
        ),
        Failed { evidence } => ("failed, and no money moved", evidence),
        Reversed { evidence } => (
            "failed after it had succeeded, and its amount stays spent",
            evidence,
        ),
    };
    said(&format!("{name} {happened}"), evidence)
}

fn issue(fact: &IssueFact, issue: &Issue) -> String {
    let name = format!(
        "Issue {} on {}",
        issue.finding.kind, issue.subject.business_no
    );
    match fact {
        IssueFact::Opened { finding, .. } => format!("{name} was opened: {}", finding.detail),
        IssueFact::Reopened { finding } => format!("{name} was reopened: {}", finding.detail),
        IssueFact::Extended { finding } => {
            format!(
                "{name} was found again, now with {}: {}",
                finding.actual.as_deref().unwrap_or("other facts"),
                finding.detail
            )
        }
        IssueFact::Resolved(note) => format!("{name} was resolved by {}: {}", note.by, note.note),
        IssueFact::Ignored(note) => format!("{name} was ignored by {}: {}", note.by, note.note),
        IssueFact::Commented(note) => {
            format!("{name} has a comment from {}: {}", note.by, note.note)
        }
    }
}

fn exchange(exchange: &Exchange, about: &str) -> String {
    let act = match exchange.source {
        Source::QueryResult | Source::ConfirmQueryResult => "Queried",
        Source::Callback => "Had a callback about",
        Source::CloseResult => "Heard back from closing",
        Source::CreateResult | Source::ConfirmResult => "Heard back from sending",
    };
    let times = match exchange.count {
        1 => "once".to_owned(),
        count => format!(
            "{count} times (last at {})",
            exchange.last_at.to_rfc3339_opts(SecondsFormat::Secs, true)
        ),
    };
    let heard = match exchange.outcome {
        Outcome::Pending => "still pending",
        Outcome::Unknown => "with no readable answer",
        Outcome::Succeeded => "said to have succeeded",
        Outcome::Failed => "said to have failed",
        Outcome::Closed => "said to be closed",
        Outcome::AlreadyPaid => "said to be already paid",
        Outcome::NotFound => "not found",
    };
    let notes: Vec<&str> = [&exchange.channel_code, &exchange.detail]
        .into_iter()
        .flatten()
        .map(String::as_str)
        .collect();
    let notes = if notes.is_empty() {
        String::new()
    } else {
        format!(" ({})", notes.join(": "))
    };
    format!("{act} {about} {times}, {heard}{notes}; its status did not change.")
}

/// Ends a sentence with how we know.
fn said(what: &str, evidence: &Evidence) -> String {
    let source = match evidence.source {
        Source::CreateResult | Source::ConfirmResult => "from the channel's reply",
        Source::Callback => "from a callback",
        Source::QueryResult | Source::ConfirmQueryResult => "from a query",
        Source::CloseResult => "from the reply to a close",
    };
    let mut known = vec![source.to_owned()];
    known.extend(
        evidence
            .channel_serial
            .iter()
            .map(|serial| format!("serial {serial}")),
    );
    known.extend(
        evidence
            .references
            .iter()
            .map(|reference| format!("receipt {reference}")),
    );
    known.extend(evidence.fee.map(|fee| format!("fee {fee}")));
    known.extend(
        evidence
            .channel_code
            .iter()
            .map(|code| format!("code {code}")),
    );
    known.extend(evidence.detail.clone());
    format!("{what} ({}).", known.join("; "))
}
