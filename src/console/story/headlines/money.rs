//! The lines for payments, refunds and confirms.

use counterfoil_aggregates::Money;
use counterfoil_aggregates::payment::{
    CloseReason, MAX_CLOSE_ATTEMPTS, Payment, PaymentFact, StrandedReason,
};
use counterfoil_aggregates::transfer::{Answer, TransferFact};

use super::{Headline, line};
use crate::console::language::{t, tf};
use crate::console::parts::Tone::{Bad, Busy, Good, Plain, Warning};
use crate::console::parts::code;
use crate::console::story::standing::written;

pub fn payment(fact: &PaymentFact, payment: &Payment) -> Headline {
    use PaymentFact::*;
    let sum = |amount| written(payment.terms.money.with_amount(amount));
    let (asked, left) = (written(payment.terms.money), sum(payment.refundable()));
    let budget = |text, refund_no| {
        line(Plain, text)
            .noting(t("Refund", "退款"), Some(code(refund_no)))
            .noting(t("Refundable", "剩余可退"), Some(&left))
    };
    match fact {
        Created(_) => line(
            Busy,
            tf!("Payment of {asked} created", "已创建 {asked} 的支付"),
        ),
        CreateUnanswered { evidence } => line(
            Warning,
            tf!(
                "No readable answer from the channel; a query will decide",
                "下单没有得到有效答复，以查询结果为准"
            ),
        )
        .known_from(evidence),
        Acknowledged { evidence } => line(
            Busy,
            tf!(
                "The channel has the payment, unpaid",
                "渠道已受理，等待付款"
            ),
        )
        .known_from(evidence),
        DetailsLearned { evidence } => line(
            Plain,
            tf!("The channel gave more details", "渠道补充了信息"),
        )
        .known_from(evidence),
        Succeeded { evidence } => {
            line(Good, tf!("The payer paid {asked}", "付款人已支付 {asked}")).known_from(evidence)
        }
        Stranded {
            reason: StrandedReason::OrderCancelled,
            evidence,
        } => line(
            Warning,
            tf!(
                "The payer paid {asked} after it was over",
                "支付结束后，付款人才支付了 {asked}"
            ),
        )
        .known_from(evidence),
        Stranded {
            reason: StrandedReason::Duplicate,
            evidence,
        } => line(
            Warning,
            tf!(
                "The payer paid {asked} for an order already paid",
                "付款人为已付订单又支付了 {asked}"
            ),
        )
        .known_from(evidence),
        Mismatched {
            paid,
            merchant_id,
            evidence,
        } => line(
            Bad,
            tf!(
                "{} was reported paid, and does not fit",
                "渠道报告已支付 {}，与支付不符",
                written(*paid)
            ),
        )
        .known_from(evidence)
        .noting(t("Merchant", "商户号"), merchant_id.as_ref().map(code)),
        Failed { evidence } => line(
            Bad,
            tf!("Payment failed; no money moved", "支付失败，没有资金变动"),
        )
        .known_from(evidence),
        Closed { evidence } => {
            line(Busy, tf!("Payment closed, unpaid", "支付已关闭，未付款")).known_from(evidence)
        }
        CloseWanted {
            reason: CloseReason::Requested,
        } => line(Busy, tf!("Close requested", "已申请关闭")),
        CloseWanted {
            reason: CloseReason::Expired,
        } => line(
            Busy,
            tf!("Expired unpaid, so closing began", "到期未付款，开始关闭"),
        ),
        CloseWanted {
            reason: CloseReason::OrderPaid,
        } => line(
            Busy,
            tf!(
                "Another payment paid the order, so closing began",
                "订单已由另一笔支付付清，开始关闭"
            ),
        ),
        CloseSent { trace_no } => {
            let sent = payment.closes.len();
            line(
                Busy,
                tf!(
                    "Close {sent} of {MAX_CLOSE_ATTEMPTS} sent",
                    "已发送关单请求（第 {sent} 次，最多 {MAX_CLOSE_ATTEMPTS} 次）"
                ),
            )
            .noting(
                t("Trace number", "请求流水号"),
                Some(code(trace_no.as_str())),
            )
        }
        Cancelled {} => line(
            Warning,
            tf!(
                "No close was confirmed; the merchant was told that it is cancelled",
                "关单均未确认，已告知商户支付取消"
            ),
        ),
        RefundReserved { refund_no, amount } => {
            budget(tf!("{} reserved", "已预留 {}", sum(*amount)), refund_no)
        }
        RefundSpent { refund_no, .. } => budget(
            tf!("{} refunded in all", "累计已退 {}", sum(payment.refunded())),
            refund_no,
        ),
        RefundReleased { refund_no } => {
            budget(tf!("Reservation released", "已释放预留金额"), refund_no)
        }
        ConfirmRequested { trace_no, amount } => line(
            Busy,
            tf!(
                "The merchant confirmed {} for settlement",
                "商户确认结算 {}",
                sum(*amount)
            ),
        )
        .noting(
            t("Trace number", "请求流水号"),
            Some(code(trace_no.as_str())),
        ),
        Confirm(fact) => transfer(fact, t("Confirm", "结算确认"), payment.terms.money),
    }
}

/// `name` is "Refund" or "Confirm".
pub fn transfer(fact: &TransferFact, name: &str, money: Money) -> Headline {
    use TransferFact::*;
    let (tone, text, evidence) = match fact {
        Sent { attempt: 1 } => {
            return line(Busy, tf!("{name} sent to the channel", "{name}已发往渠道"));
        }
        Sent { attempt } => {
            return line(
                Busy,
                tf!(
                    "{name} sent again under the same number (send {attempt})",
                    "{name}以原单号重发（第 {attempt} 次）"
                ),
            );
        }
        AbandonRequested { by, evidence } => {
            return line(
                Warning,
                tf!("{by} asked to abandon it", "{by} 申请放弃{name}"),
            )
            .quoting(Some(evidence));
        }
        Abandoned {
            approved_by,
            evidence,
        } => {
            return line(
                Bad,
                tf!(
                    "{name} abandoned, approved by {approved_by}",
                    "经 {approved_by} 批准，已放弃{name}"
                ),
            )
            .quoting(evidence.as_ref());
        }
        Answered {
            answer: Answer::Accepted,
            evidence,
            ..
        } => (
            Busy,
            tf!("{name} accepted by the channel", "渠道已受理{name}"),
            evidence,
        ),
        Answered {
            answer: Answer::RefusedForNow,
            evidence,
            ..
        } => (
            Warning,
            tf!(
                "{name} refused for now; a query will decide",
                "渠道暂时拒绝{name}，以查询结果为准"
            ),
            evidence,
        ),
        Answered {
            answer: Answer::RefusedForGood,
            evidence,
            ..
        } => (
            Warning,
            tf!(
                "{name} refused; it stays in flight until a query agrees",
                "渠道拒绝{name}，查询证实前仍视为在途"
            ),
            evidence,
        ),
        Acknowledged { evidence } => (
            Busy,
            tf!("{name} in progress at the channel", "渠道正在处理{name}"),
            evidence,
        ),
        DetailsLearned { evidence } => (
            Plain,
            tf!("The channel gave more details", "渠道补充了信息"),
            evidence,
        ),
        ResendWanted { evidence } => (
            Warning,
            tf!(
                "{name} unknown to the channel; it will be sent again",
                "渠道查无此{name}，将重新发送"
            ),
            evidence,
        ),
        Succeeded { spent, evidence } => (
            Good,
            tf!(
                "{name} of {} succeeded",
                "{name}成功，金额 {}",
                written(money.with_amount(*spent))
            ),
            evidence,
        ),
        Failed { evidence } => (
            Bad,
            tf!("{name} failed; no money moved", "{name}失败，没有资金变动"),
            evidence,
        ),
        Reversed { evidence } => (
            Bad,
            tf!(
                "{name} denied after it had succeeded",
                "{name}成功后又被渠道否认"
            ),
            evidence,
        ),
    };
    line(tone, text).known_from(evidence)
}
