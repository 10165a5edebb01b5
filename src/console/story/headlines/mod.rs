//! A short line for each thing that can happen, with how we know of it.

mod money;

use counterfoil_aggregates::issue::{Issue, IssueFact};
use counterfoil_aggregates::refund::RefundFact;
use counterfoil_aggregates::report::{Evidence, Outcome, Source};
use counterfoil_projections::State;
use counterfoil_projections::journal::Exchange;
use counterfoil_projections::timeline::{Entry, Happening};
use maud::{Html, ToHtml, html};

use self::money::{payment, transfer};
use super::standing::written;
use crate::console::language::{t, tf};
use crate::console::parts::Tone::{Busy, Good, Plain, Warning};
use crate::console::parts::{Tone, Worded, code, grouped, meaning, time};

pub struct Headline {
    /// `Plain` is for bookkeeping, which is shown more quietly.
    pub tone: Tone,
    pub text: String,
    pub details: Vec<Html>,
    /// Receipts and serials, which a timeline shows only where they are new.
    pub numbers: Vec<Html>,
    /// Somebody's own words, as they were recorded.
    pub quote: Option<String>,
}

fn line(tone: Tone, text: String) -> Headline {
    Headline {
        tone,
        text,
        details: Vec::new(),
        numbers: Vec::new(),
        quote: None,
    }
}

impl Headline {
    fn noting(mut self, label: &str, value: Option<impl ToHtml>) -> Self {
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
        self.details.push(source.to_html());
        for reference in &evidence.references {
            self.numbers
                .push(html! { (t("Receipt", "钱包单号")) " " (code(reference)) });
        }
        if let Some(serial) = &evidence.channel_serial {
            self.numbers
                .push(html! { (t("Serial", "渠道流水号")) " " (code(serial)) });
        }
        self.noting(t("Fee", "手续费"), evidence.fee.map(grouped))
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
                details: vec![code(about), attempt.outcome().to_html()],
                ..headline
            }
        }
        _ => unreachable!("a fact is decoded by the type of its stream"),
    }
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
    let details = vec![t(finding.detail.as_str(), meaning(kind)).to_html()];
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
        details: vec![t("No change of status", "状态未变").to_html()],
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
