//! An endpoint's deliveries, the attempts of one, and replaying them.

use axum::extract::State;
use chrono::Utc;
use counterfoil_aggregates::access::Permission::{Operate, ReadIssues};
use counterfoil_projections::attempts::Attempt;
use counterfoil_projections::list::Page;
use maud::{Html, html};

use crate::Result;
use crate::console::extract::{Path, Posted};
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::{Done, Screen};
use crate::console::routes::Pages;
use crate::console::visit::address;
use crate::ledger::input::Name;
use crate::ledger::{Caller, Ledger};
use crate::webhooks::DeliveryStatus;
use crate::webhooks::deliveries::{DeliveryFilter, DeliveryView};

pub(super) fn add(pages: &mut Pages) {
    let one = "/admin/webhooks/{name}/deliveries/{position}";
    pages.page(ReadIssues, one, show);
    pages.action(Operate, "/admin/webhooks/{name}/replay", replay);
}

pub(super) fn listing(endpoint: &str, page: &Page<DeliveryView>) -> Html {
    let fields = [
        Field::choice::<DeliveryStatus>("status", t("Status", "状态")),
        Field::text("id", t("Message id", "消息 ID")),
        Field::since(),
        Field::until(),
    ];
    let table = Table::of(&page.data)
        .column(t("Delivery", "投递"), |it| html! { a.quiet href=(delivery_address(endpoint, it.position)) { (code(it.r#type.to_string())) } })
        .column(t("Status", "状态"), |it| it.status.badge())
        .prose(t("About", "对象"), subject)
        .column(t("Attempts", "尝试次数"), |it| it.attempts)
        .prose(t("Last answer", "最近一次结果"), |it| {
            or_dash(it.last_http_status.map(|status| format!("HTTP {status}")).or(it.last_error.clone()))
        })
        .column(t("Created", "创建时间"), |it| time(it.created_at))
        .or_empty(t("No deliveries match.", "没有符合条件的投递。"));
    html! { h2 { (t("Deliveries", "投递记录")) } (filters(fields)) (table) (pager(page.next.as_deref())) }
}

fn subject(delivery: &DeliveryView) -> Html {
    let number = &delivery.number;
    match <&str>::from(delivery.r#type).split('.').next() {
        Some("payment") => payment_link(number),
        Some("refund") => refund_link(number),
        Some("issue") => html! { a href=(issue_address(number)) { (t("View issue", "查看异常")) } },
        _ => code(number),
    }
}

fn replay_form(endpoint: &str, submit: &str) -> Form {
    Form::new(format!("{}/replay", webhook_address(endpoint)), submit).primary()
}

pub(super) fn range_dialog(endpoint: &str) -> Html {
    let zone = zone(Utc::now());
    let moment = |name, label: String| Field::input("datetime-local", name, &label);
    let which = [
        ("", t("All of them", "全部")),
        ("failed", t("Only those that failed", "仅失败的")),
        ("pending", t("Only those still pending", "仅待投递的")),
    ];
    replay_form(endpoint, t("Send them again", "重新发送"))
        .explain(t(
            "Sends the messages about events in this range again. Each keeps its id, so the receiver can ignore those it has.",
            "重新发送这段时间内事件的消息。消息 ID 不变，接收方可据此忽略已收到的消息。",
        ))
        .field(moment("from", tf!("From ({zone})", "开始时间（{zone}）")))
        .field(moment("to", tf!("Until ({zone})", "截止时间（{zone}）")).optional().hint(t("Blank means the present.", "留空表示到现在。")))
        .field(Field::select("status", t("Which", "范围"), which))
        .dialog(t("Replay a range", "按时间重放"))
}

async fn show(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path((name, position)): Path<(Name, i64)>,
) -> Result<Screen> {
    let story = ledger.webhook_delivery(caller.tenant, &name, position);
    let story = story.await?;
    let delivery = &story.delivery;
    let attempts = Table::of(&story.attempts)
        .column(t("Time", "时间"), |it| time(it.at))
        .column(t("Result", "结果"), outcome)
        .prose(t("Answer", "应答"), Attempt::outcome)
        .number(t("After the event", "距事件"), |it| {
            elapsed(it.at - delivery.created_at)
        })
        .or_empty(t("Not tried yet.", "尚未尝试。"));
    let endpoint = html! { a href=(webhook_address(&name)) { (name.as_str()) } };
    let facts = Facts::default()
        .with(t("Endpoint", "端点"), endpoint)
        .with(t("About", "对象"), subject(delivery))
        .with(t("Message id", "消息 ID"), code(&delivery.id))
        .with(t("Created", "创建时间"), time(delivery.created_at))
        .maybe(
            t("Next attempt", "下次尝试"),
            delivery.next_attempt_at.map(time),
        );
    let body = html! {
        section.card { (facts) }
        (card(t("Attempts", "每次尝试"), attempts))
        (card(t("Body", "消息内容"), document(&story.body)))
    };
    let again = replay_form(&name, t("Replay", "重放")).hidden("id", &delivery.id);
    let actions = html! { @if caller.role.may(Operate) { (again.button()) } };
    let screen = Screen::new(delivery.r#type.to_string(), body);
    let screen = screen.kind(t("Webhook delivery", "Webhook 投递"));
    Ok(screen.badges(delivery.status.badge()).actions(actions))
}

fn outcome(attempt: &Attempt) -> Html {
    if attempt.is_delivered() {
        DeliveryStatus::Delivered.badge()
    } else {
        badge(Tone::Warning, t("Not delivered", "未送达"))
    }
}

async fn replay(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<Name>,
    mut posted: Posted,
) -> Result<Done> {
    posted.zone("from")?;
    posted.zone("to")?;
    let filter: DeliveryFilter = posted.read()?;
    let done = ledger.replay_webhook(&caller, &name, &filter).await?;
    let count = grouped(done.replayed);
    let mut news = tf!(
        "Deliveries queued again: {count}.",
        "已重新排队 {count} 条投递。"
    );
    if done.disabled {
        news += t(
            " They wait until the endpoint is enabled.",
            "端点启用后才会发送。",
        );
    }
    let only = filter.id.as_ref().map(|id| ("id", id.as_str()));
    let onward = address(&webhook_address(&name), only.as_slice());
    Ok(Done::new(onward, news))
}
