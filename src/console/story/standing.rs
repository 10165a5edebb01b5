//! The one sentence: where the money is, what we are waiting for, and what happens next.

use chrono::Utc;
use counterfoil_aggregates::Money;
use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::payment::{Payment, PaymentStatus, Settlement};
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::schedule::{Action, Slot};
use counterfoil_aggregates::transfer::{Answer, TransferStatus};
use counterfoil_projections::Tracked;
use maud::{Html, html};

use crate::console::language::{t, tf};
use crate::console::parts::{Tone, Worded, elapsed, grouped};

pub fn of_payment(payment: &Tracked<Payment>, channel: &Channel) -> Html {
    let tone = match payment.status {
        PaymentStatus::Stranded if payment.is_returned() => Tone::Plain,
        status => status.tone(),
    };
    let next = next_step(&payment.slot, channel);
    // Its refunds have schedules of their own.
    let next = next.filter(|_| payment.refunding().is_zero());
    sentence(tone, payment_money(payment), next)
}

pub fn of_refund(refund: &Tracked<Refund>, channel: &Channel) -> Html {
    let transfer = &refund.transfer;
    let tone = if transfer.reversed {
        Tone::Bad
    } else {
        transfer.status.tone()
    };
    sentence(tone, refund_money(refund), next_step(&refund.slot, channel))
}

fn sentence(tone: Tone, money: String, next: Option<String>) -> Html {
    let sentence = match next {
        Some(next) => tf!("{money}; {next}.", "{money}；{next}。"),
        None => tf!("{money}.", "{money}。"),
    };
    html! { p #standing class={ "notice " (tone.class()) } { (sentence) } }
}

pub fn written(money: Money) -> String {
    format!("{}\u{a0}{}", grouped(money.amount), money.currency)
}

fn payment_money(payment: &Payment) -> String {
    use PaymentStatus::*;
    let asked = written(payment.terms.money);
    let paid = payment
        .paid
        .map(|paid| written(paid.money))
        .unwrap_or_default();
    match payment.status {
        Created | CreateUnknown => tf!(
            "Nothing has been paid that we know of, and we are waiting to learn whether the channel has this payment of {asked}",
            "目前没有已知的付款，正在等待确认渠道是否已受理这笔 {asked} 的支付"
        ),
        PrepayCreated => tf!(
            "The payer still has the money, and we are waiting for them to pay {asked}",
            "款项仍在付款人手中，正在等待其支付 {asked}"
        ),
        Closing => tf!(
            "Nothing has been paid that we know of, and we are waiting for the channel to close the payment",
            "目前没有已知的付款，正在等待渠道关闭这笔支付"
        ),
        CancelUnconfirmed => tf!(
            "The merchant was told that this is cancelled, but the channel has not agreed, so anything paid now goes back",
            "已告知商户支付取消，但渠道尚未确认，此后到账的款项都会退回"
        ),
        Closed => tf!(
            "The payment was closed, and no money moved",
            "支付已关闭，没有资金变动"
        ),
        CreateFailed => tf!(
            "The payment failed, and no money moved",
            "支付失败，没有资金变动"
        ),
        Mismatched => {
            let rest = refunded(payment).unwrap_or_else(|| match &payment.mismatch {
                Some(mismatch) if mismatch.confirmed => tf!(
                    "an operator must decide what to do",
                    "需要运营人员决定如何处理"
                ),
                _ => tf!(
                    "we are waiting for a query to confirm it",
                    "正在等待查询核实"
                ),
            });
            tf!(
                "The channel reports {paid} paid, but its amount or merchant does not fit this payment of {asked}, so do not fulfil it: {rest}",
                "渠道报告已支付 {paid}，但金额或商户与这笔 {asked} 的支付不符，请勿履约：{rest}"
            )
        }
        Stranded => {
            let rest = refunded(payment).unwrap_or_else(|| {
                tf!(
                    "its automatic refund failed, so an operator must return it",
                    "自动退款失败，需要运营人员手动退还"
                )
            });
            tf!(
                "The payer paid {paid} too late or twice, so it is not the merchant's to keep: {rest}",
                "付款人迟付或重复支付了 {paid}，商户不应保留：{rest}"
            )
        }
        Succeeded => {
            let rest: Vec<_> = [refunded(payment), settled(payment)]
                .into_iter()
                .flatten()
                .collect();
            let rest = rest.join(t(", and ", "，"));
            if rest.is_empty() {
                tf!(
                    "The payer paid {paid}, it is the merchant's, and nothing is outstanding",
                    "付款人已支付 {paid}，款项归商户所有，没有待办事项"
                )
            } else {
                tf!(
                    "The payer paid {paid}: {rest}",
                    "付款人已支付 {paid}：{rest}"
                )
            }
        }
    }
}

fn refunded(payment: &Payment) -> Option<String> {
    let (done, flying) = (payment.refunded(), payment.refunding());
    let [back, going] = [done, flying].map(|sum| written(payment.terms.money.with_amount(sum)));
    Some(match (done.is_zero(), flying.is_zero()) {
        (true, true) => return None,
        (false, true) if done == payment.budget() => {
            tf!("all of it has gone back to the payer", "已全部退还付款人")
        }
        (false, true) => tf!("{back} has gone back to the payer", "已退还付款人 {back}"),
        (true, false) => tf!(
            "we are waiting for the channel to refund {going}",
            "正在等待渠道退还 {going}"
        ),
        (false, false) => tf!(
            "{back} has gone back, and we are waiting for the channel to refund {going} more",
            "已退还 {back}，正在等待渠道再退还 {going}"
        ),
    })
}

fn settled(payment: &Payment) -> Option<String> {
    let confirm = payment.confirm.as_ref().map(|confirm| &confirm.transfer);
    Some(match confirm.filter(|_| payment.is_confirm_standing()) {
        Some(confirm) if confirm.reversed => tf!(
            "its settlement was confirmed and then denied, so a person must check with the channel",
            "结算确认成功后又被否认，需要人工与渠道核实"
        ),
        Some(confirm) if confirm.is_in_flight() => tf!(
            "we are waiting for the channel to release {} to the merchant",
            "正在等待渠道将 {} 结算给商户",
            written(confirm.money)
        ),
        Some(confirm) => tf!(
            "{} was released to the merchant",
            "{} 已结算给商户",
            written(confirm.money)
        ),
        None if payment.terms.settlement == Settlement::Delayed
            && !payment.refundable().is_zero() =>
        {
            tf!(
                "the channel holds {} until the merchant confirms it",
                "{} 暂存于渠道，等待商户确认结算",
                written(payment.terms.money.with_amount(payment.refundable()))
            )
        }
        None => return None,
    })
}

fn refund_money(refund: &Refund) -> String {
    let transfer = &refund.transfer;
    let money = written(transfer.money);
    let answer = transfer.sends.last().and_then(|send| send.answer);
    match transfer.status {
        TransferStatus::Succeeded if transfer.reversed => tf!(
            "The channel said that {money} went back and then denied it, so it stays spent until two people abandon this refund",
            "渠道曾确认退还 {money}，之后又予以否认；在两位用户共同放弃这笔退款之前，金额仍计为已退"
        ),
        TransferStatus::Succeeded => tf!(
            "{} has gone back to the payer, and nothing is outstanding",
            "{} 已退还付款人，没有待办事项",
            written(transfer.money.with_amount(transfer.spent))
        ),
        TransferStatus::Failed => tf!(
            "The refund failed, so the merchant still has the {money} and it can be refunded anew",
            "退款失败，{money} 仍在商户处，可以重新退款"
        ),
        _ if transfer.wants_send() => tf!(
            "{money} is reserved for the payer, and the refund is waiting to be sent",
            "已为付款人预留 {money}，退款等待发出"
        ),
        TransferStatus::Refunding => tf!(
            "{money} is on its way back to the payer, and we are waiting for the channel to finish",
            "{money} 正在退还付款人，等待渠道处理完成"
        ),
        TransferStatus::Created
            if matches!(answer, Some(Answer::RefusedForGood | Answer::RefusedForNow)) =>
        {
            tf!(
                "The channel refused the refund, and {money} stays reserved until a query agrees that it was not paid out",
                "渠道拒绝了这笔退款；在查询证实没有出款之前，{money} 保持预留"
            )
        }
        TransferStatus::Created => tf!(
            "The refund was sent with no answer yet, so {money} stays reserved until the channel says what became of it",
            "退款已发出但尚无答复，在渠道给出结果之前，{money} 保持预留"
        ),
    }
}

fn next_step(slot: &Slot, channel: &Channel) -> Option<String> {
    let (action, wait) = (slot.action?, slot.due_at? - Utc::now());
    let who = if channel.is_external() {
        t("your reconciler is due to", "你的对账程序应")
    } else {
        t("we are due to", "系统将")
    };
    let what = match action {
        Action::ClosePayment => t("send a close", "发送关单请求"),
        Action::SendRefund => t("send it", "发送退款"),
        Action::SendConfirm => t("send the confirm", "发送结算确认"),
        _ => t("ask the channel", "向渠道查询"),
    };
    let when = match wait.num_seconds() {
        1.. => tf!("in {}", "在 {}后", elapsed(wait)),
        _ => t("now", "立即").to_owned(),
    };
    let mut step = tf!("{who} {what} {when}", "{who}{when}{what}");
    if wait.num_minutes() < 0 {
        step += &tf!(" ({} overdue)", "（已逾期 {}）", elapsed(-wait));
    }
    if channel.paused {
        step += t(", and the channel is paused", "，渠道目前已暂停");
    }
    Some(step)
}
