//! A payment, refund or issue as labelled values: as it is now, or as it was at an event.

use std::collections::BTreeMap;

use counterfoil_aggregates::issue::Issue;
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::Receipt;
use maud::{Html, html};
use rust_decimal::Decimal;

use crate::console::language::t;
use crate::console::parts::*;
use crate::console::visit::address;

/// What events change.
pub fn payment(payment: &Payment) -> Facts {
    let asked = payment.terms.money;
    let sum = |amount: Decimal| money(asked.with_amount(amount).amount, asked.currency);
    let some = |amount: Decimal| (!amount.is_zero()).then(|| sum(amount));
    let confirm = payment.confirm.as_ref().map(|confirm| &confirm.transfer);
    let facts = Facts::default()
        .with(
            t("Payment", "支付单号"),
            payment_link(&payment.terms.payment_no),
        )
        .with(t("Status", "状态"), payment.status.badge())
        .with(t("Amount", "金额"), sum(asked.amount))
        .maybe(
            t("Paid", "实付"),
            payment
                .paid
                .map(|paid| money(paid.money.amount, paid.money.currency)),
        )
        .maybe(t("Refunded", "已退"), some(payment.refunded()))
        .maybe(t("Refunding", "退款中"), some(payment.refunding()))
        .maybe(
            t("Refundable", "可退"),
            payment.paid.map(|_| sum(payment.refundable())),
        )
        .maybe(
            t("Confirm", "结算确认"),
            confirm.map(|it| html! { (it.status.badge()) " " (sum(it.money.amount)) }),
        )
        .maybe(
            t("Closes sent", "关单次数"),
            Some(payment.closes.len()).filter(|sent| *sent > 0),
        );
    with_receipt(facts, &payment.receipt)
}

pub fn refund(refund: &Refund) -> Facts {
    let (transfer, asked) = (&refund.transfer, refund.terms.money);
    let spent = Some(transfer.spent).filter(|spent| !spent.is_zero() && *spent != asked.amount);
    let facts = Facts::default()
        .with(t("Refund", "退款单号"), refund_link(&refund.terms.refund_no))
        .with(t("Status", "状态"), html! { (transfer.status.badge()) " " (refund_marks(transfer.reversed, &transfer.abandon_requested_by)) })
        .with(t("Amount", "金额"), money(asked.amount, asked.currency))
        .maybe(t("Refunded", "已退"), spent.map(|spent| money(spent, asked.currency)))
        .with(t("Times sent", "发送次数"), transfer.sends.len());
    with_receipt(facts, &transfer.receipt)
}

pub fn issue(issue: &Issue) -> Facts {
    let finding = &issue.finding;
    Facts::default()
        .with(t("Issue", "异常类型"), code(finding.kind.to_string()))
        .with(t("Status", "状态"), issue.status.badge())
        .maybe(
            t("At stake", "涉及金额"),
            finding.money.map(|it| money(it.amount, it.currency)),
        )
        .maybe(t("Expected", "预期"), finding.expected.as_ref().map(code))
        .maybe(t("Actual", "实际"), finding.actual.as_ref().map(code))
}

/// What a refund's status alone does not say.
pub fn refund_marks(reversed: bool, abandon_requested_by: &Option<String>) -> Html {
    html! {
        @if reversed { (badge(Tone::Bad, t("Reversed", "被冲正"))) " " }
        @if abandon_requested_by.is_some() { (badge(Tone::Warning, t("Needs approval", "待批准放弃"))) }
    }
}

/// Leads to every attempt to pay the order.
pub fn order_link(order_no: &String) -> Html {
    html! { a href=(address("/admin/payments", &[("order_no", order_no)])) { (code(order_no)) } }
}

pub fn metadata(pairs: &BTreeMap<String, String>) -> Html {
    let facts = pairs.iter().fold(Facts::default(), |facts, (key, value)| {
        facts.with(key, value)
    });
    html! { @if !pairs.is_empty() { (card(t("Metadata", "附加信息"), html! { (facts) })) } }
}

fn with_receipt(facts: Facts, receipt: &Receipt) -> Facts {
    let facts = facts
        .maybe(t("Fee", "手续费"), receipt.fee.map(grouped))
        .maybe(
            t("Serial", "渠道流水号"),
            receipt.channel_serial.as_ref().map(code),
        );
    let references = receipt.references.iter();
    references.fold(facts, |facts, it| {
        facts.with(t("Receipt", "钱包单号"), code(it))
    })
}
