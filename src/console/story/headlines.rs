//! A short line for each thing that can happen, with how we know of it.

use counterfoil_aggregates::Money;
use counterfoil_aggregates::issue::{Issue, IssueFact};
use counterfoil_aggregates::payment::{
    CloseReason, MAX_CLOSE_ATTEMPTS, Payment, PaymentFact, StrandedReason,
};
use counterfoil_aggregates::refund::RefundFact;
use counterfoil_aggregates::report::{Evidence, Outcome, Source};
use counterfoil_aggregates::transfer::{Answer, TransferFact};
use counterfoil_projections::State;
use counterfoil_projections::journal::Exchange;
use counterfoil_projections::timeline::{Entry, Happening};
use maud::{Markup, Render, html};

use super::standing::written;
use crate::console::language::{t, tf};
use crate::console::parts::Tone::{Bad, Busy, Good, Plain, Warning};
use crate::console::parts::{Tone, Worded, code, grouped, meaning, time};

pub struct Headline {
    /// `Plain` is for bookkeeping, which is shown more quietly.
    pub tone: Tone,
    pub text: String,
    pub details: Vec<Markup>,
    /// Somebody's own words, as they were recorded.
    pub quote: Option<String>,
}

fn line(tone: Tone, text: String) -> Headline {
    Headline {
        tone,
        text,
        details: Vec::new(),
        quote: None,
    }
}

impl Headline {
    fn noting(mut self, label: &str, value: Option<impl Render>) -> Self {
        self.details
            .extend(value.map(|value| html! { (label) " " (value) }));
        self
    }

    fn quoting(self, quote: Option<&String>) -> Self {
        Self {
            quote: quote.cloned(),
            ..self
        }
    }

    fn known_from(mut self, evidence: &Evidence) -> Self {
        let source = match evidence.source {
            Source::CreateResult | Source::ConfirmResult => {
                t("From the channel's reply", "来自渠道应答")
            }
            Source::Callback => t("From a callback", "来自回调"),
            Source::QueryResult | Source::ConfirmQueryResult => t("From a query", "来自查询"),
            Source::CloseResult => t("From the reply to a close", "来自关单应答"),
        };
        self.details.push(source.render());
        for reference in &evidence.references {
            self = self.noting(t("Receipt", "钱包单号"), Some(code(reference)));
        }
        self.noting(
            t("Serial", "渠道流水号"),
            evidence.channel_serial.as_ref().map(code),
        )
        .noting(t("Fee", "手续费"), evidence.fee.map(grouped))
        .noting(
            t("Code", "返回码"),
            evidence.channel_code.as_ref().map(code),
        )
        .quoting(evidence.detail.as_ref())
    }
}

pub fn headline(entry: &Entry) -> Headline {
    match (&entry.happening, &entry.state) {
        (Happening::Payment(fact), State::Payment(state)) => payment(fact, state),
        (Happening::Refund(RefundFact::Created(terms)), _) => {
            let money = written(terms.money);
            let text = if terms.automatic {
                tf!(
                    "Automatic refund of {money} created",
                    "已创建 {money} 的自动退款"
                )
            } else {
                tf!("Refund of {money} created", "已创建 {money} 的退款")
            };
            line(Busy, text).quoting(terms.reason.as_ref())
        }
        (Happening::Refund(RefundFact::Transfer(fact)), State::Refund(state)) => {
            transfer(fact, t("Refund", "退款"), state.terms.money)
        }
        (Happening::Issue(fact), State::Issue(state)) => issue(fact, state),
        (Happening::Exchange(heard), _) => exchange(heard),
        (Happening::Webhook { about, attempt }, _) => {
            let endpoint = &attempt.endpoint;
            let headline = if attempt.is_delivered() {
                line(
                    Plain,
                    tf!(
                        "Webhook delivered to {endpoint}",
                        "Webhook 已送达 {endpoint}"
                    ),
                )
            } else {
                line(
                    Warning,
                    tf!(
                        "Webhook not delivered to {endpoint}",
                        "Webhook 未送达 {endpoint}"
                    ),
                )
            };
            Headline {
                details: vec![code(about), attempt.outcome().render()],
                ..headline
            }
        }
        _ => unreachable!("a fact is decoded by the type of its stream"),
    }
}

fn payment(fact: &PaymentFact, payment: &Payment) -> Headline {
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
fn transfer(fact: &TransferFact, name: &str, money: Money) -> Headline {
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

fn issue(fact: &IssueFact, issue: &Issue) -> Headline {
    let kind = issue.finding.kind;
    let name = kind.words();
    let (text, finding) = match fact {
        IssueFact::Opened { finding, .. } => {
            (tf!("Issue opened: {name}", "发现异常：{name}"), finding)
        }
        IssueFact::Reopened { finding } => (
            tf!("Issue reopened: {name}", "异常再次出现：{name}"),
            finding,
        ),
        IssueFact::Extended { finding } => (
            tf!(
                "Issue found with other facts: {name}",
                "异常有新情况：{name}"
            ),
            finding,
        ),
        IssueFact::Resolved(note) => {
            return line(Good, tf!("Issue resolved: {name}", "异常已解决：{name}"))
                .quoting(Some(&note.note));
        }
        IssueFact::Ignored(note) => {
            return line(Plain, tf!("Issue ignored: {name}", "异常已忽略：{name}"))
                .quoting(Some(&note.note));
        }
        IssueFact::Commented(note) => {
            return line(Plain, tf!("Comment on: {name}", "添加备注：{name}"))
                .quoting(Some(&note.note));
        }
    };
    // The recorded sentence is English.
    let details = vec![t(finding.detail.as_str(), meaning(kind)).render()];
    Headline {
        details,
        ..line(kind.tone(), text)
    }
    .noting(t("Expected", "预期"), finding.expected.as_ref().map(code))
    .noting(t("Actual", "实际"), finding.actual.as_ref().map(code))
}

fn exchange(exchange: &Exchange) -> Headline {
    let act = match exchange.source {
        Source::QueryResult => t("Queried", "查询"),
        Source::ConfirmQueryResult => t("Queried the confirm", "查询结算确认"),
        Source::Callback => t("Called back", "收到回调"),
        Source::CloseResult => t("Heard back from a close", "收到关单应答"),
        Source::CreateResult | Source::ConfirmResult => t("Heard back from a send", "收到应答"),
    };
    let times = match exchange.count {
        1 => tf!("once", "1 次"),
        count => tf!("{} times", "{} 次", grouped(count)),
    };
    let heard = match exchange.outcome {
        Outcome::Pending => t("still pending", "仍在处理中"),
        Outcome::Unknown => t("no readable answer", "没有有效答复"),
        Outcome::Succeeded => t("said to have succeeded", "称已成功"),
        Outcome::Failed => t("said to have failed", "称已失败"),
        Outcome::Closed => t("said to be closed", "称已关闭"),
        Outcome::AlreadyPaid => t("said to be paid", "称已支付"),
        Outcome::NotFound => t("not found", "查无此单"),
    };
    let headline = line(
        Plain,
        tf!("{act} {times}: {heard}", "{act} {times}：{heard}"),
    );
    Headline {
        details: vec![t("No change of status", "状态未变").render()],
        ..headline
    }
    .noting(
        t("Last at", "最近一次"),
        (exchange.count > 1).then(|| time(exchange.last_at)),
    )
    .noting(
        t("Code", "返回码"),
        exchange.channel_code.as_ref().map(code),
    )
    .quoting(exchange.detail.as_ref())
}
