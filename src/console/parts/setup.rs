//! What the pages of webhooks, events, channels and keys share.

use maud::{Html, ToHtml, html};

use super::{Tone, Worded, code, notice};
use crate::console::language::t;
use crate::webhooks::DeliveryStatus;

/// A sentence on what a page is for.
pub fn lead(text: impl ToHtml) -> Html {
    html! { p.lead { (text) } }
}

pub fn copyable(text: &str) -> Html {
    html! {
        div.copyable {
            (code(text))
            button type="button" data-copied=(t("Copied", "已复制")) { (t("Copy", "复制")) }
        }
    }
}

/// The body of a form's own reply. A redirect would have to put the secret in an address or a cookie.
pub fn shown_once(secret: &str, advice: &str, onward: &str) -> Html {
    html! {
        div.narrow.once {
            (notice(Tone::Warning, t("Copy it now. It is shown only this once.", "请立即复制保存，它只显示这一次。")))
            (copyable(secret))
            (lead(advice))
            p { a.button.primary href=(onward) { (t("Done", "完成")) } }
        }
    }
}

/// JSON, indented for reading.
pub fn document(json: &str) -> Html {
    let indented = serde_json::from_str(json).map(|value: serde_json::Value| format!("{value:#}"));
    html! { pre.document { (indented.as_deref().unwrap_or(json)) } }
}

pub fn channel_address(name: &str) -> String {
    format!("/admin/channels/{name}")
}

pub fn user_address(name: &str) -> String {
    format!("/admin/users/{name}")
}

pub fn webhook_address(name: &str) -> String {
    format!("/admin/webhooks/{name}")
}

pub fn delivery_address(endpoint: &str, position: i64) -> String {
    format!("{}/deliveries/{position}", webhook_address(endpoint))
}

impl Worded for DeliveryStatus {
    fn wording(self) -> (Tone, &'static str, &'static str) {
        match self {
            Self::Pending => (Tone::Busy, "Pending", "待投递"),
            Self::Delivered => (Tone::Good, "Delivered", "已送达"),
            Self::Failed => (Tone::Bad, "Failed", "失败"),
        }
    }
}
