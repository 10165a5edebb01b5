//! Badges, and what each status is called.

use counterfoil_aggregates::access::Role;
use counterfoil_aggregates::issue::{IssueStatus, Severity};
use counterfoil_aggregates::payment::PaymentStatus;
use counterfoil_aggregates::transfer::TransferStatus;
use maud::{Html, ToHtml, html};

use crate::console::language::t;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Tone {
    Plain,
    Good,
    /// Under way, and needing nobody.
    Busy,
    Warning,
    Bad,
}

impl Tone {
    pub fn class(self) -> &'static str {
        self.into()
    }
}

pub fn badge(tone: Tone, label: impl ToHtml) -> Html {
    html! { span class={ "badge " (tone.class()) } { (label) } }
}

/// An enum whose values have names for people.
pub trait Worded: Copy + Into<&'static str> {
    /// Its tone, and its name in English and in Chinese.
    fn wording(self) -> (Tone, &'static str, &'static str);

    fn words(self) -> &'static str {
        let (_, english, chinese) = self.wording();
        t(english, chinese)
    }

    fn tone(self) -> Tone {
        self.wording().0
    }

    /// Its tooltip is the API's word.
    fn badge(self) -> Html {
        let word: &str = self.into();
        html! { span class={ "badge " (self.tone().class()) } title=(word) { (self.words()) } }
    }
}

impl Worded for PaymentStatus {
    fn wording(self) -> (Tone, &'static str, &'static str) {
        match self {
            Self::Created => (Tone::Busy, "Created", "已创建"),
            Self::CreateUnknown => (Tone::Warning, "Outcome unknown", "下单结果未知"),
            Self::PrepayCreated => (Tone::Busy, "Awaiting payment", "待支付"),
            Self::Closing => (Tone::Busy, "Closing", "关闭中"),
            Self::CancelUnconfirmed => (Tone::Warning, "Cancel unconfirmed", "取消未确认"),
            Self::Mismatched => (Tone::Bad, "Mismatched", "信息不符"),
            Self::Succeeded => (Tone::Good, "Succeeded", "支付成功"),
            Self::Stranded => (Tone::Warning, "Stranded", "款项滞留"),
            Self::Closed => (Tone::Plain, "Closed", "已关闭"),
            Self::CreateFailed => (Tone::Plain, "Failed", "支付失败"),
        }
    }
}

impl Worded for TransferStatus {
    fn wording(self) -> (Tone, &'static str, &'static str) {
        match self {
            Self::Created => (Tone::Busy, "Created", "已创建"),
            Self::Refunding => (Tone::Busy, "In progress", "处理中"),
            Self::Succeeded => (Tone::Good, "Succeeded", "成功"),
            Self::Failed => (Tone::Bad, "Failed", "失败"),
        }
    }
}

impl Worded for IssueStatus {
    fn wording(self) -> (Tone, &'static str, &'static str) {
        match self {
            Self::Open => (Tone::Busy, "Open", "待处理"),
            Self::Resolved => (Tone::Good, "Resolved", "已解决"),
            Self::Ignored => (Tone::Plain, "Ignored", "已忽略"),
        }
    }
}

impl Worded for Severity {
    fn wording(self) -> (Tone, &'static str, &'static str) {
        match self {
            Self::Money => (Tone::Bad, "Money", "资金"),
            Self::Stuck => (Tone::Warning, "Stuck", "卡单"),
            Self::Info => (Tone::Plain, "Info", "提示"),
        }
    }
}

impl Worded for Role {
    fn wording(self) -> (Tone, &'static str, &'static str) {
        match self {
            Self::Merchant => (Tone::Plain, "Merchant", "商户"),
            Self::Reconciler => (Tone::Plain, "Reconciler", "对账程序"),
            Self::Operator => (Tone::Plain, "Operator", "运营"),
            Self::Auditor => (Tone::Plain, "Auditor", "审计"),
            Self::Admin => (Tone::Busy, "Admin", "管理员"),
        }
    }
}
