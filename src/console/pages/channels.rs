//! Channels: the list, adding one, and changing, pausing or resuming it.

use axum::extract::State;
use counterfoil_aggregates::Refusal;
use counterfoil_aggregates::access::Permission::{Audit, Configure};
use counterfoil_aggregates::channel::{Channel, EXTERNAL};
use maud::{Html, html};
use serde::Deserialize;

use super::channel_form::{kind_name, setting_name, with_settings};
use super::merchants::merchants_address;
use crate::channels::kinds;
use crate::console::extract::{Filters, Path, Posted};
use crate::console::language::t;
use crate::console::parts::*;
use crate::console::reply::{Done, Screen};
use crate::console::routes::{Group, Pages};
use crate::console::visit::address;
use crate::ledger::channels::ChannelView;
use crate::ledger::input::Name;
use crate::ledger::{Caller, Ledger};
use crate::{Error, Result};

const CHANNELS: &str = "/admin/channels";
/// Not `channels/new`, which a channel may be called.
const NEW: &str = "/admin/channels.new";

#[derive(Deserialize)]
struct Chosen {
    kind: Option<String>,
}

pub(super) fn add(pages: &mut Pages) {
    pages.section(Audit, CHANNELS, Group::Setup, ("Channels", "渠道"), list);
    pages.page(Audit, "/admin/channels/{name}", show);
    pages.page(Configure, NEW, blank);
    pages.action(Configure, CHANNELS, create);
    pages.action(Configure, "/admin/channels/{name}", save);
    pages.action(Configure, "/admin/channels/{name}/pause", pause::<true>);
    pages.action(Configure, "/admin/channels/{name}/resume", pause::<false>);
}

async fn list(State(ledger): State<Ledger>, caller: Caller) -> Result<Screen> {
    let channels = ledger.all::<Channel>(caller.tenant).await?;
    let table = Table::of(&channels)
        .column(t("Channel", "渠道"), |it| html! { a href=(channel_address(&it.config.name)) { (it.config.name) } })
        .column(t("Status", "状态"), |it| status(it.paused))
        .column(t("Kind", "类型"), |it| kind_name(&it.config.kind))
        .column(t("Time zone", "时区"), |it| &it.config.timezone)
        .number(t("Merchants", "商户数"), |it| merchants_link(it))
        .or_empty(t(
            "No channels yet. A channel is an account at a payment provider, and every payment goes through one.",
            "还没有渠道。渠道是你在支付机构的账户，每笔支付都要通过一个渠道。",
        ));
    let actions = html! {
        @if caller.role.may(Configure) { a.button.primary href=(NEW) { (t("Add channel", "添加渠道")) } }
    };
    Ok(Screen::new(t("Channels", "渠道"), table).actions(actions))
}

fn status(paused: bool) -> Html {
    if paused {
        badge(Tone::Warning, t("Paused", "已暂停"))
    } else {
        badge(Tone::Good, t("Active", "正常"))
    }
}

fn merchants_link(channel: &Channel) -> Html {
    html! { a href=(merchants_address(&channel.config.name)) { (grouped(channel.merchants.len())) } }
}

async fn blank(Filters(chosen): Filters<Chosen>) -> Result<Screen> {
    let every: Vec<_> = kinds().chain([EXTERNAL]).collect();
    let kind = chosen.kind.as_deref().unwrap_or(every[0]);
    if !every.contains(&kind) {
        return Err(Error::not_found("kind"));
    }
    let about = if kind == EXTERNAL {
        t(
            "Your own code calls the provider, and reports what it hears through the API.",
            "由你自己的程序调用支付机构，再通过 API 上报结果。",
        )
    } else {
        t(
            "Counterfoil calls this channel itself. The keys are stored encrypted and never shown, and the first payment fixes the account.",
            "由 Counterfoil 直接调用此渠道。密钥加密保存，不会回显；产生第一笔支付后，账户信息不可再改。",
        )
    };
    let name = Field::text("name", t("Name", "名称")).hint(t(
        "What payments give as their channel. It cannot be changed.",
        "创建支付时填写的渠道名，之后不可修改。",
    ));
    let form = Form::new(CHANNELS, t("Create channel", "创建渠道"));
    let body = html! {
        div.narrow {
            nav.tabs aria-label=(t("Kind", "类型")) {
                @for &tab in &every {
                    a href=(address(NEW, &[("kind", tab)])) aria-current=[(tab == kind).then_some("page")] { (kind_name(tab)) }
                }
            }
            (lead(about))
            (with_settings(form.primary().field(name), kind, None))
        }
    };
    Ok(Screen::new(t("Add channel", "添加渠道"), body))
}

async fn show(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<Name>,
) -> Result<Screen> {
    let channel = ledger.get::<Channel>(caller.tenant, &name).await?;
    let view = ledger.show_channel(caller.tenant, &channel);
    let is_built_in = !channel.is_external();
    let mut facts = Facts::default().with(t("Kind", "类型"), kind_name(&view.kind));
    for (setting, value) in view.account.iter().rev() {
        facts = facts.with(setting_name(setting), code(value));
    }
    let facts = facts
        .maybe(t("Keys", "密钥"), is_built_in.then_some(t("Stored encrypted, and never shown", "已加密保存，不会回显")))
        .with(t("Time zone", "时区"), &view.timezone)
        .maybe(t("Statements", "对账单"), view.fetch_statements.then_some(t("Fetched daily", "每日自动获取")))
        .with(t("Merchants", "商户数"), merchants_link(&channel))
        .maybe(t("Payments", "支付"), view.in_use.then(|| html! {
            a href=(address("/admin/payments", &[("channel", &view.name)])) { (t("View payments", "查看支付")) }
        }));
    let callbacks = match &view.callback_url {
        Some(url) => copyable(url),
        None => lead(t(
            "The service has no --public-url, so queries alone conclude everything.",
            "服务未配置 --public-url，所有结果都通过查询获得。",
        )),
    };
    let body = html! {
        @if view.paused { (notice(Tone::Warning, paused_means())) }
        (card(t("Settings", "设置"), html! {
            (facts)
            @if view.in_use { p.kind { (t("It has payments, so its kind and account are fixed.", "此渠道已有支付，类型和账户信息不可再改。")) } }
        }))
        @if is_built_in { (card(t("Callback URL", "回调地址"), callbacks)) }
    };
    let actions = html! { @if caller.role.may(Configure) { (changes(&view)) } };
    let screen = Screen::new(&view.name, body).kind(t("Channel", "渠道"));
    Ok(screen.badges(status(view.paused)).actions(actions))
}

fn paused_means() -> &'static str {
    t(
        "A paused channel refuses new payments, refunds and confirms. It is still queried, and its callbacks are heard.",
        "渠道暂停期间会拒绝新的支付、退款和结算确认，但仍会查询并接收回调。",
    )
}

fn changes(channel: &ChannelView) -> Html {
    let address = channel_address(&channel.name);
    let switch = if channel.paused {
        Form::new(format!("{address}/resume"), t("Resume channel", "恢复渠道"))
            .primary()
            .explain(t(
                "It takes new payments again, and what was held back is sent. After restoring a backup, first account for the refunds made since.",
                "恢复后可以发起新的支付，暂缓的请求也会发出。如果刚从备份恢复，请先核对备份之后发生的退款。",
            ))
            .dialog(t("Resume", "恢复"))
    } else {
        Form::new(format!("{address}/pause"), t("Pause channel", "暂停渠道"))
            .dangerous()
            .explain(paused_means())
            .dialog(t("Pause", "暂停"))
    };
    let edit = with_settings(
        Form::new(address, t("Save", "保存")),
        &channel.kind,
        Some(channel),
    );
    html! { (edit.dialog(t("Edit", "编辑"))) (switch) }
}

async fn create(State(ledger): State<Ledger>, caller: Caller, mut posted: Posted) -> Result<Done> {
    let name = posted.take_name("name")?;
    // Saving would replace the keys of the channel that has this name.
    let taken = ledger.names::<Channel>(caller.tenant).await?;
    if taken.contains(&name) {
        return Err(Refusal::NameTaken("channel").into());
    }
    save(State(ledger), caller, Path(name), posted).await
}

async fn save(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<Name>,
    posted: Posted,
) -> Result<Done> {
    let saving = ledger.configure_channel(&caller, name, posted.read()?);
    let address = channel_address(&saving.await?.name);
    Ok(Done::new(
        address,
        t("The channel is saved.", "渠道已保存。"),
    ))
}

async fn pause<const PAUSED: bool>(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(name): Path<Name>,
) -> Result<Done> {
    ledger.pause_channel(&caller, &name, PAUSED).await?;
    let news = if PAUSED {
        t("The channel is paused.", "渠道已暂停。")
    } else {
        t("The channel is resumed.", "渠道已恢复。")
    };
    Ok(Done::new(channel_address(&name), news))
}
