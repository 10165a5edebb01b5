//! Webhook endpoints: the list, one with its deliveries, and changing them.

use std::collections::BTreeSet;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use counterfoil_aggregates::Refusal;
use counterfoil_aggregates::access::Permission::{Configure, Operate, ReadIssues};
use counterfoil_aggregates::webhooks::MessageType;
use maud::{Html, html};
use strum::VariantArray;

use super::deliveries;
use crate::console::extract::{Filters, Path, Posted};
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::{Done, Screen};
use crate::console::routes::{Group, Pages};
use crate::ledger::input::Name;
use crate::ledger::queries::Paging;
use crate::ledger::{Caller, Ledger};
use crate::webhooks::deliveries::DeliveryFilter;
use crate::webhooks::endpoints::{EndpointSettings, EndpointView};
use crate::{Error, Result};

const WEBHOOKS: &str = "/admin/webhooks";

pub(super) fn add(pages: &mut Pages) {
    let label = ("Webhooks", "Webhook");
    pages.section(ReadIssues, WEBHOOKS, Group::Records, label, list);
    pages.page(ReadIssues, "/admin/webhooks/{name}", show);
    pages.action(Configure, WEBHOOKS, create);
    pages.action(Configure, "/admin/webhooks/{name}", save);
    pages.action(Configure, "/admin/webhooks/{name}/rotate", rotate);
    pages.action(Configure, "/admin/webhooks/{name}/enable", enable);
    pages.action(Configure, "/admin/webhooks/{name}/remove", remove);
}

async fn list(State(ledger): State<Ledger>, caller: Caller) -> Result<Screen> {
    let endpoints = ledger.webhooks(&caller).await?;
    let table = Table::of(&endpoints)
        .column(
            t("Endpoint", "端点"),
            |it| html! { a href=(webhook_address(&it.name)) { (it.name) } },
        )
        .column(t("Status", "状态"), status)
        .prose("URL", |it| code(&it.url))
        .column(t("Events", "事件类型"), |it| match &it.types {
            Some(types) => tf!(
                "{} of {}",
                "{} 种，共 {} 种",
                types.len(),
                MessageType::VARIANTS.len()
            ),
            None => t("All", "全部").to_owned(),
        })
        .number(t("Pending", "待投递"), |it| grouped(it.pending))
        .number(t("Failed", "失败"), |it| html! {
            @if it.failed == 0 { "0" } @else {
                a href={ (webhook_address(&it.name)) "?status=failed" } { (badge(Tone::Bad, grouped(it.failed))) }
            }
        })
        .or_empty(t(
            "No endpoints yet. An endpoint is told when a payment, refund or issue concludes.",
            "还没有端点。支付、退款或异常有结果时，会通知到端点。",
        ));
    let form = Form::new(WEBHOOKS, t("Create endpoint", "创建端点"))
        .primary()
        .field(Field::text("name", t("Name", "名称")));
    let actions = html! {
        @if caller.role.may(Configure) { (with_settings(form, None).dialog(t("Add endpoint", "添加端点"))) }
    };
    Ok(Screen::new(t("Webhooks", "Webhook"), table).actions(actions))
}

async fn show(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<Name>,
    Filters(filter): Filters<DeliveryFilter>,
    paging: Paging,
) -> Result<Screen> {
    let endpoint = ledger.webhook(&caller, &name).await?;
    let page = ledger.webhook_deliveries(caller.tenant, &name, &filter, &paging);
    let page = page.await?;
    let types = html! {
        @match &endpoint.types {
            Some(types) => span.words { @for kind in types { (code(kind.to_string())) } },
            None => (t("All", "全部")),
        }
    };
    let (pending, failed) = (grouped(endpoint.pending), grouped(endpoint.failed));
    let facts = Facts::default()
        .with("URL", code(&endpoint.url))
        .with(t("Events", "事件类型"), types)
        .with(
            t("Undelivered", "未送达"),
            tf!(
                "{pending} pending, {failed} failed",
                "待投递 {pending} 条，失败 {failed} 条"
            ),
        )
        .maybe(
            t("Old secret signs until", "旧密钥签名至"),
            endpoint.previous_secret_expires_at.map(time),
        );
    let enable = format!("{}/enable", webhook_address(&name));
    let body = html! {
        @if endpoint.disabled {
            (notice(Tone::Warning, html! { div.request {
                (t(
                    "It answered 410 Gone, so nothing is sent to it. Its messages are kept until it is enabled.",
                    "端点返回了 410，已停止投递。消息会一直保留，启用后继续发送。",
                ))
                @if caller.role.may(Configure) { (Form::new(enable, t("Enable", "启用")).button()) }
            } }))
        }
        section.card { (facts) }
        (deliveries::listing(&name, &page))
    };
    let actions = html! {
        @if caller.role.may(Configure) { (changes(&endpoint)) }
        @if caller.role.may(Operate) { (deliveries::range_dialog(&name)) }
    };
    let screen = Screen::new(&endpoint.name, body).kind(t("Webhook endpoint", "Webhook 端点"));
    Ok(screen.badges(status(&endpoint)).actions(actions))
}

fn status(endpoint: &EndpointView) -> Html {
    if endpoint.disabled {
        badge(Tone::Warning, t("Disabled", "已停用"))
    } else {
        badge(Tone::Good, t("Enabled", "已启用"))
    }
}

fn changes(endpoint: &EndpointView) -> Html {
    let address = webhook_address(&endpoint.name);
    let remove = Form::new(format!("{address}/remove"), t("Remove endpoint", "删除端点")).dangerous().explain(t(
        "It is sent nothing more, and its secret is erased. What happens from now on is not kept for it.",
        "此后不再向它投递，其密钥会被清除，之后发生的事件也不会为它保留。",
    ));
    let rotate = Form::new(format!("{address}/rotate"), t("Make a new secret", "生成新密钥")).explain(t(
        "Messages are signed with both the old secret and the new one for a day, so that the receiver can change over.",
        "一天之内，消息会同时带有新旧两个密钥的签名，便于接收方切换。",
    ));
    let edit = with_settings(Form::new(address, t("Save", "保存")), Some(endpoint));
    html! {
        (remove.dialog(t("Remove", "删除")))
        (rotate.dialog(t("Rotate secret", "轮换密钥")))
        (edit.dialog(t("Edit", "编辑")))
    }
}

fn with_settings(form: Form, endpoint: Option<&EndpointView>) -> Form {
    let url = Field::input("url", "url", "URL").value(endpoint.map_or("", |it| &it.url));
    let types = endpoint.and_then(|it| it.types.as_ref());
    let options = MessageType::VARIANTS.iter();
    let options = options.map(|kind| (kind.into(), types.is_some_and(|all| all.contains(kind))));
    let legend = t(
        "Events (tick none for all of them)",
        "事件类型（不勾选表示全部）",
    );
    form.field(url).ticks("types", legend, options)
}

async fn create(
    State(ledger): State<Ledger>,
    caller: Caller,
    mut posted: Posted,
) -> Result<Response> {
    let name = posted.take_name("name")?;
    // Saving would point the endpoint that has this name somewhere else.
    let endpoints = ledger.webhooks(&caller).await?;
    if endpoints.iter().any(|known| known.name == *name) {
        return Err(Refusal::NameTaken("webhook").into());
    }
    save(State(ledger), caller, Path(name), posted).await
}

async fn save(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<Name>,
    mut posted: Posted,
) -> Result<Response> {
    let ticked = posted.take("types");
    let types: Result<BTreeSet<MessageType>, _> = ticked.iter().map(|it| it.parse()).collect();
    let types = types.map_err(|_| Error::invalid("types", "must be types of webhook"))?;
    let asked = EndpointSettings {
        types: Some(types).filter(|types| !types.is_empty()),
        ..posted.read()?
    };
    Ok(saved(ledger.save_webhook(&caller, name, asked).await?))
}

async fn rotate(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<Name>,
) -> Result<Response> {
    ledger.rotate_webhook(&caller, &name).await.map(saved)
}

fn saved(endpoint: EndpointView) -> Response {
    let (name, address) = (&endpoint.name, webhook_address(&endpoint.name));
    let Some(secret) = &endpoint.secret else {
        return Done::new(address, t("The endpoint is saved.", "端点已保存。")).into_response();
    };
    let advice = t(
        "The receiver checks each message's signature with it, by any Standard Webhooks library.",
        "接收方用它验证每条消息的签名，可使用任意 Standard Webhooks 库。",
    );
    Screen::new(name, shown_once(secret, advice, &address))
        .kind(t("Signing secret", "签名密钥"))
        .into_response()
}

async fn enable(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<Name>,
) -> Result<Done> {
    ledger.enable_webhook(&caller, &name).await?;
    let news = t(
        "The endpoint is enabled, and is being sent what was kept.",
        "端点已启用，正在发送保留的消息。",
    );
    Ok(Done::new(webhook_address(&name), news))
}

async fn remove(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<Name>,
) -> Result<Done> {
    ledger.remove_webhook(&caller, &name).await?;
    let news = tf!("The endpoint {name} is removed.", "端点 {name} 已删除。");
    Ok(Done::new(WEBHOOKS, news))
}
