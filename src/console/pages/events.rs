//! The event log, one event of it, and the auditor's downloads.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use counterfoil_aggregates::access::Permission::Audit;
use counterfoil_projections::State as Aggregate;
use counterfoil_projections::list::Filter;
use maud::{Html, html};
use serde::Deserialize;

use super::keys::KEYS;
use crate::api::audit::get_export;
use crate::api::extract::{Nothing, Query};
use crate::console::extract::{Filters, Path};
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::Screen;
use crate::console::routes::{Group, Pages};
use crate::console::story::states::order_link;
use crate::ledger::feed::Logged;
use crate::ledger::input::Moment;
use crate::ledger::queries::Paging;
use crate::ledger::{Caller, Ledger};
use crate::{Error, Result};

const EVENTS: &str = "/admin/events";
const CHECKPOINT: &str = "/admin/checkpoint.json";
const EXPORT: &str = "/admin/events.jsonl";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EventFilter {
    from: Option<Moment>,
    to: Option<Moment>,
    /// The highest position to list.
    through: Option<i64>,
}

pub(super) fn add(pages: &mut Pages) {
    let label = ("Event log", "事件日志");
    pages.section(Audit, EVENTS, Group::Records, label, list);
    pages.page(Audit, "/admin/events/{position}", show);
    pages.page(Audit, CHECKPOINT, checkpoint);
    pages.page(Audit, EXPORT, export);
}

async fn list(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(asked): Filters<EventFilter>,
    paging: Paging,
) -> Result<Screen> {
    let [from, to] = [asked.from, asked.to].map(|moment| moment.as_deref().copied());
    let filter = Filter::default().created(from, to);
    let top = asked.through.map(|through| through.saturating_add(1));
    let page = ledger.recent_events(
        caller.tenant,
        &filter,
        paging.cursor().or(top),
        paging.limit(),
    );
    let page = page.await?;
    let fields = [
        Field::since(),
        Field::until(),
        Field::input("number", "through", t("Up to position", "截至序号")),
    ];
    let table = Table::of(&page.data)
        .column(
            t("Position", "序号"),
            |it| html! { span.faint { (it.event.position) } },
        )
        .column(
            t("Event", "事件"),
            |it| html! { a.quiet href={ (EVENTS) "/" (it.event.position) } { (code(&it.event.r#type)) } },
        )
        .prose(t("About", "对象"), subject)
        .prose(t("By", "操作者"), |it| actor(&it.event.actor))
        .column(t("Recorded", "记录时间"), |it| {
            time(it.event.recorded_at)
        })
        .or_empty(t("No events match.", "没有符合条件的事件。"));
    let body = html! {
        (lead(t(
            "Each event's hash covers all before it. A checkpoint, kept outside the database, later proves whether the log was cut short or rewritten.",
            "每个事件的哈希都涵盖它之前的全部事件。把检查点保存在数据库之外，日后即可查出日志是否被截断或改写。",
        )))
        (filters(fields)) (table) (pager(page.next.as_deref()))
    };
    let actions = html! {
        a.button href=(EXPORT) { (t("Export the whole log", "导出全部日志")) }
        a.button.primary href=(CHECKPOINT) { (t("Download checkpoint", "下载检查点")) }
    };
    Ok(Screen::new(t("Event log", "事件日志"), body).actions(actions))
}

fn subject(Logged { event, origin }: &Logged) -> Html {
    let link = |address: String, text: &str| html! { a href=(address) { (text) } };
    match origin {
        Some(Aggregate::Payment(payment)) => payment_link(&payment.terms.payment_no),
        Some(Aggregate::Refund(refund)) => refund_link(&refund.terms.refund_no),
        Some(Aggregate::Order(order)) => order_link(&order.order_no),
        Some(Aggregate::Issue(issue)) => link(
            issue_address(&event.aggregate_id),
            issue.finding.kind.words(),
        ),
        Some(Aggregate::Channel(channel)) => {
            link(channel_address(&channel.config.name), &channel.config.name)
        }
        Some(Aggregate::User(user)) => link(user_address(&user.name), &user.name),
        Some(Aggregate::Key(key)) => link(KEYS.to_owned(), &key.grant.name),
        _ => or_dash(None::<&str>),
    }
}

async fn show(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(position): Path<i64>,
) -> Result<Screen> {
    let (every, before) = (Filter::default(), position.saturating_add(1));
    let page = ledger.recent_events(caller.tenant, &every, Some(before), 1);
    let found = page.await?.data.pop();
    let found = found.filter(|it| it.event.position == position);
    let logged = found.ok_or(Error::not_found("event"))?;
    let event = &logged.event;
    let facts = Facts::default()
        .with(t("About", "对象"), subject(&logged))
        .with(t("By", "操作者"), actor(&event.actor))
        .with(t("Recorded", "记录时间"), time(event.recorded_at))
        .with(t("Request", "请求"), code(&event.request_id))
        .with(t("Stream", "事件流"), code(&event.aggregate_id))
        .with(t("Sequence", "流内序号"), event.sequence)
        .with(t("Format", "格式版本"), &event.event_version)
        .with(t("Hash", "哈希"), code(&event.hash));
    let body = html! {
        section.card { (facts) }
        (card(t("Payload", "事件内容"), document(event.payload.get())))
    };
    let actions = html! {
        a.button href={ (EVENTS) "?through=" (position) } { (t("The log up to here", "查看截至此处的日志")) }
    };
    let screen = Screen::new(&event.r#type, body).kind(tf!("Event {position}", "事件 {position}"));
    Ok(screen.actions(actions))
}

fn saved_as(file: &str) -> [(header::HeaderName, String); 1] {
    let disposition = format!("attachment; filename=\"{file}\"");
    [(header::CONTENT_DISPOSITION, disposition)]
}

async fn checkpoint(State(ledger): State<Ledger>, caller: Caller) -> Result<impl IntoResponse> {
    let signed = ledger.checkpoint(caller.tenant).await?;
    let file = format!("checkpoint-{}-{}.json", signed.tenant, signed.position);
    Ok((saved_as(&file), axum::Json(signed)))
}

async fn export(ledger: State<Ledger>, caller: Caller) -> Result<impl IntoResponse> {
    let lines = get_export(ledger, caller, Query(Nothing {})).await?;
    Ok((saved_as("events.jsonl"), lines))
}
