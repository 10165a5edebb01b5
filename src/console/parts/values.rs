//! Money, times and numbers, written the same way everywhere.

use chrono::{Offset, SecondsFormat, TimeDelta};
use counterfoil_aggregates::{Currency, Timestamp};
use maud::{Html, ToHtml, html};
use rust_decimal::Decimal;

use crate::console::language::{t, tf};
use crate::console::visit;

/// With commas between thousands.
pub fn grouped(number: impl Into<Decimal>) -> String {
    let mut text = number.into().to_string();
    let first_digit = usize::from(text.starts_with('-'));
    let point = text.find('.').unwrap_or(text.len());
    for place in (first_digit + 1..=point).rev().step_by(3).skip(1) {
        text.insert(place, ',');
    }
    text
}

pub fn money(amount: Decimal, currency: Currency) -> Html {
    html! { span.money { (grouped(amount)) " " span.unit { (currency) } } }
}

/// In the reader's zone, which it names.
pub fn time(at: Timestamp) -> Html {
    let exact = at.to_rfc3339_opts(SecondsFormat::Millis, true);
    let local = at.with_timezone(&visit::current().zone);
    html! {
        time datetime=(exact) title=(exact) {
            (local.format("%Y-%m-%d %H:%M:%S")) " " span.unit { (zone(at)) }
        }
    }
}

/// The reader's zone at that time, such as `UTC+8`. An abbreviation such as CST would be ambiguous.
pub fn zone(at: Timestamp) -> String {
    let offset = at.with_timezone(&visit::current().zone).offset().fix();
    let minutes = offset.local_minus_utc() / 60;
    match (minutes / 60, minutes.abs() % 60) {
        (0, 0) => "UTC".to_owned(),
        (hours, 0) => format!("UTC{hours:+}"),
        (hours, minutes) => format!("UTC{hours:+}:{minutes:02}"),
    }
}

/// Its two largest units, such as `3 h 12 min`.
pub fn elapsed(span: TimeDelta) -> String {
    let seconds = span.num_seconds();
    if seconds < 1 {
        let milliseconds = span.num_milliseconds().max(0);
        return tf!("{milliseconds} ms", "{milliseconds} 毫秒");
    }
    let units = [
        (seconds / 86_400, t("d", "天")),
        (seconds / 3600 % 24, t("h", "小时")),
        (seconds / 60 % 60, t("min", "分钟")),
        (seconds % 60, t("s", "秒")),
    ];
    let largest = units.iter().skip_while(|(count, _)| *count == 0).take(2);
    let shown = largest.filter(|(count, _)| *count > 0);
    let shown = shown.map(|(count, unit)| format!("{count} {unit}"));
    shown.collect::<Vec<_>>().join(" ")
}

/// A number or serial that people copy.
pub fn code(text: impl ToHtml) -> Html {
    html! { code { (text) } }
}

pub fn or_dash(value: Option<impl ToHtml>) -> Html {
    html! { @if let Some(value) = value { (value) } @else { span.faint { "—" } } }
}

/// The address of a payment's page.
pub fn payment_address(payment_no: &str) -> String {
    format!("/admin/payments/{payment_no}")
}

pub fn refund_address(refund_no: &str) -> String {
    format!("/admin/refunds/{refund_no}")
}

pub fn issue_address(id: &str) -> String {
    format!("/admin/issues/{id}")
}

pub fn payment_link(payment_no: &str) -> Html {
    html! { a href=(payment_address(payment_no)) { (code(payment_no)) } }
}

pub fn refund_link(refund_no: &str) -> Html {
    html! { a href=(refund_address(refund_no)) { (code(refund_no)) } }
}

/// Who did something, from an event's `actor`.
pub fn actor(actor: &str) -> String {
    match actor.split_once(':') {
        Some(("user", name)) => tf!("User {name}", "用户 {name}"),
        Some(("key", name)) => tf!("API key {name}", "API 密钥 {name}"),
        Some(("channel", name)) => tf!("Channel {name}", "渠道 {name}"),
        None if actor == "cli" => t("Command line", "命令行").to_owned(),
        None if actor == "system" => t("System", "系统").to_owned(),
        _ => actor.to_owned(),
    }
}
