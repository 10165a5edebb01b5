//! The pages where a person plays the payer and flips switches.

use maud::{DOCTYPE, Html, html};
use strum::{EnumMessage, IntoEnumIterator};

use super::{
    Activity, Channel, ControlError, Kind, Movement, Operation, Payment, PaymentStatus, Progress,
    Rule, Switch,
    fields::{beijing, yuan},
};

const RECENT_ROWS: usize = 20;

pub(super) fn channel_path(kind: Kind) -> String {
    format!("/play/{kind}")
}

pub(super) fn order_path(kind: Kind, serial: &str) -> String {
    format!("{}/orders/{serial}", channel_path(kind))
}

fn words(name: impl ToString) -> String {
    name.to_string().replace('_', " ")
}

fn layout(kind: Kind, content: Html) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Counterfoil sandbox" }
                style { (Html::from_already_escaped_const(include_str!("page.css"))) }
            }
            body {
                header {
                    strong { "Counterfoil sandbox" }
                    nav {
                        @for each in Kind::iter() {
                            @let current = (each == kind).then_some("page");
                            a href=(channel_path(each)) aria-current=[current] { (each) }
                        }
                    }
                    span.quiet { "No real money moves here" }
                }
                main { (content) }
            }
        }
    };
    page.into_string()
}

fn button(kind: Kind, action: &str, name: Option<&str>, label: &str) -> Html {
    html! {
        form method="post" action={ (channel_path(kind)) "/actions" } {
            @if let Some(name) = name { input type="hidden" name="name" value=(name); }
            button.primary[action == "pay"] name="action" value=(action) { (label) }
        }
    }
}

fn badge(status: impl ToString) -> Html {
    let status = status.to_string();
    html! { span class={ "badge " (status) } { (status) } }
}

pub(super) fn problem(kind: Kind, error: &ControlError) -> String {
    let content = html! {
        section.checkout {
            h1 { "That did not work" }
            p role="alert" { (error) }
            a href=(channel_path(kind)) { "Back to the channel" }
        }
    };
    layout(kind, content)
}

pub(super) fn checkout(kind: Kind, payment: &Payment) -> String {
    let (order, name) = (&payment.order, Some(payment.serial.as_str()));
    let content = html! {
        section.checkout {
            p { (order.description) }
            h1.amount { "¥" (yuan(order.amount_fen)) }
            p { (badge(payment.status)) }
            dl {
                dt { "Merchant" } dd { code { (order.merchant_id) } }
                dt { "Number" } dd { code { (order.number) } }
                dt { "Serial" } dd { code { (payment.serial) } }
                dt { "Created" } dd { (beijing(payment.created_at, "%F %T")) " Beijing" }
                @if payment.paid_at.is_some() {
                    dt { "Fee" } dd { "¥" (yuan(payment.fee_fen)) }
                    dt { "Refunded" } dd { "¥" (yuan(payment.refunded_fen)) }
                }
                @if order.delayed {
                    dt { "Unconfirmed" } dd { "¥" (yuan(payment.unconfirmed_fen())) }
                }
            }
            .buttons {
                @if payment.status == PaymentStatus::Pending {
                    (button(kind, "pay", name, "Pay"))
                    (button(kind, "decline", name, "Decline"))
                    (button(kind, "expire", name, "Let it expire"))
                } @else {
                    (button(kind, "notify_payment", name, "Send the callback again"))
                }
                @if matches!(payment.status, PaymentStatus::Closed | PaymentStatus::Expired) {
                    (button(kind, "pay", name, "Try to pay anyway"))
                }
            }
        }
    };
    layout(kind, content)
}

pub(super) fn overview(channel: &Channel) -> String {
    let (kind, activity) = (channel.kind(), channel.activity());
    let (payments, payouts) = {
        let desk = channel.desk();
        (recent(&desk.payments.rows), recent(&desk.payouts.rows))
    };
    let content = html! {
        .columns {
            div {
                (payment_table(kind, &payments))
                (payout_table(kind, &payouts))
                (counts(kind, &activity))
                section {
                    h2 { "Connect" }
                    p { "Any merchant id works, such as " code { (channel.merchant_ids()[0]) } "." }
                    details {
                        summary { "The body for " code { "PUT /v1/channels/" (kind) } }
                        pre { (format!("{:#}", channel.settings())) }
                    }
                }
            }
            (switchboard(kind, &activity))
        }
    };
    layout(kind, content)
}

fn recent<T: Clone>(rows: &[T]) -> Vec<T> {
    rows.iter().rev().take(RECENT_ROWS).cloned().collect()
}

fn payment_table(kind: Kind, payments: &[Payment]) -> Html {
    html! {
        section {
            h2 { "Latest orders" }
            @if payments.is_empty() { p.quiet { "None yet. Create a payment, then reload." } }
            table {
                @for payment in payments {
                    tr {
                        td {
                            a href=(order_path(kind, &payment.serial)) {
                                (payment.order.description)
                            }
                            br; code.quiet { (payment.order.number) }
                        }
                        td.money { "¥" (yuan(payment.order.amount_fen)) }
                        td { (badge(payment.status)) }
                        td { .buttons {
                            @if payment.status == PaymentStatus::Pending {
                                (button(kind, "pay", Some(&payment.serial), "Pay"))
                            }
                        } }
                    }
                }
            }
        }
    }
}

fn payout_table(kind: Kind, payouts: &[Movement]) -> Html {
    html! {
        section {
            h2 { "Latest refunds" }
            @if payouts.is_empty() { p.quiet { "None yet." } }
            table {
                @for payout in payouts {
                    @let name = Some(payout.serial.as_str());
                    tr {
                        td {
                            code { (payout.number) }
                            br; code.quiet { "of " (payout.payment_number) }
                        }
                        td.money { "¥" (yuan(payout.amount_fen)) }
                        td { (badge(payout.status)) }
                        td { .buttons {
                            @if payout.status == Progress::Pending {
                                (button(kind, "complete_refund", name, "Pay out"))
                                (button(kind, "fail_refund", name, "Fail"))
                            } @else {
                                (button(kind, "notify_refund", name, "Call back again"))
                            }
                        } }
                    }
                }
            }
        }
    }
}

fn counts(kind: Kind, activity: &Activity) -> Html {
    let callbacks = activity.callbacks;
    html! {
        section {
            h2 { "Calls" }
            .counts {
                @for (operation, count) in &activity.calls {
                    div { strong { (count) } span.quiet { (words(operation)) } }
                }
            }
            p.quiet {
                "Callbacks: " (callbacks.acknowledged) " acknowledged, "
                (callbacks.unacknowledged) " unacknowledged, " (callbacks.waiting) " waiting, "
                (callbacks.blocked) " blocked for leaving loopback."
            }
            .buttons {
                (button(kind, "finish_pending", None, "Finish everything slow"))
                @if kind == Kind::Huifu { (button(kind, "settle", None, "Settle merchants")) }
            }
        }
    }
}

fn switchboard(kind: Kind, activity: &Activity) -> Html {
    html! {
        section {
            h2 { "Switches" }
            @for switch in Switch::iter().filter(|switch| switch.applies_to(kind)) {
                @for (_, title, _) in Switch::GROUPS.iter().filter(|group| group.0 == switch) {
                    h3 { (title) }
                }
                (switch_form(kind, switch, activity))
            }
        }
    }
}

fn switch_form(kind: Kind, switch: Switch, activity: &Activity) -> Html {
    let rules = activity.rules.iter().filter(|rule| rule.switch == switch);
    let rules: Vec<_> = rules.map(describe).collect();
    let on = !rules.is_empty();
    let action = format!("{}/switches", channel_path(kind));
    html! {
        .switch id=(switch) {
            form method="post" action=(action) {
                input type="hidden" name="switch" value=(switch);
                button.toggle name="on" value=(!on) role="switch" aria-checked=(on)
                    aria-label=(words(switch)) {}
            }
            details {
                summary {
                    b { (words(switch)) }
                    @for rule in &rules { span.badge.pending { (rule) } }
                    @if let Some(count) = activity.fired.get(&switch) {
                        span.badge { "fired " (count) "×" }
                    }
                    span.quiet { (switch.get_documentation().unwrap_or_default()) }
                }
                form.narrow method="post" action=(action) {
                    input type="hidden" name="switch" value=(switch);
                    label { "On" select name="operation" {
                        option value="" { "any call" }
                        @for each in Operation::iter() { option value=(each) { (words(each)) } }
                    } }
                    label { "Times" input name="times" type="number" min="1" placeholder="always"; }
                    @if let Some(delay) = switch.default_delay().map(humantime::format_duration) {
                        label { "Delay" input name="delay" placeholder=(delay); }
                    }
                    button name="on" value="true" { "Apply" }
                }
            }
        }
    }
}

fn describe(rule: &Rule) -> String {
    let parts = [
        Some(rule.operation.map_or("any call".into(), words)),
        rule.merchant_id.clone(),
        rule.times.map(|times| format!("{times} left")),
        rule.delay_ms.map(|delay| format!("{delay} ms")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
