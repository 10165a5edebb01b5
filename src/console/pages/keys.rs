//! API keys: the list, making one, and revoking it.

use axum::extract::State;
use counterfoil_aggregates::access::Permission::{Audit, Configure};
use counterfoil_aggregates::access::Role;
use maud::{Html, html};

use crate::Result;
use crate::console::extract::{Fields, Path};
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::{Done, Screen};
use crate::console::routes::{Group, Pages};
use crate::ledger::input::Name;
use crate::ledger::keys::{KeyView, NewKey};
use crate::ledger::{Caller, Ledger};

pub(super) const KEYS: &str = "/admin/keys";

pub(super) fn add(pages: &mut Pages) {
    pages.section(Audit, KEYS, Group::Setup, ("API keys", "API 密钥"), list);
    pages.action(Configure, KEYS, create);
    pages.action(Configure, "/admin/keys/{key_id}/revoke", revoke);
}

async fn list(State(ledger): State<Ledger>, caller: Caller) -> Result<Screen> {
    let me = caller.person()?;
    let holders = [
        ("", t("A program", "程序").to_owned()),
        (me.as_str(), tf!("Me, {me}", "我本人（{me}）")),
    ];
    let form = Form::new(KEYS, t("Create key", "创建密钥"))
        .primary()
        .field(Field::text("name", t("Name", "名称")).hint(t(
            "What it is for. The log names it as the actor.",
            "说明用途，日志会以此名称记录操作者。",
        )))
        .field(Field::choice::<Role>("role", t("Role", "角色")))
        .field(Field::select("user", t("Held by", "持有者"), holders).hint(t(
            "Your own key acts as you, and is revoked if you are disabled. A program's key cannot abandon or approve.",
            "本人的密钥以你的身份操作，你被停用时随之吊销。程序的密钥不能申请或批准放弃。",
        )));
    let body = key_table(&caller, ledger.keys(caller.tenant).await?);
    let actions =
        html! { @if caller.role.may(Configure) { (form.dialog(t("Add key", "添加密钥"))) } };
    Ok(Screen::new(t("API keys", "API 密钥"), body).actions(actions))
}

/// Those that work come first, and the newest of them.
pub(super) fn key_table(caller: &Caller, mut keys: Vec<KeyView>) -> Html {
    keys.reverse();
    keys.sort_by_key(|key| key.revoked);
    let mut table = Table::of(&keys)
        .prose(t("Name", "名称"), |key| &key.name)
        .column(t("Status", "状态"), |key| {
            if key.revoked {
                badge(Tone::Plain, t("Revoked", "已吊销"))
            } else {
                badge(Tone::Good, t("Active", "有效"))
            }
        })
        .column(t("Role", "角色"), |key| key.role.words())
        .column(t("Held by", "持有者"), |key| match &key.user {
            Some(user) => html! { a href=(user_address(user)) { (user) } },
            None => html! { span.faint { (t("A program", "程序")) } },
        })
        .column(t("Key id", "密钥 ID"), |key| code(&key.key_id))
        .column(t("Created", "创建时间"), |key| time(key.created_at));
    if caller.role.may(Configure) {
        table = table.number(
            "",
            |key| html! { @if !key.revoked { (revoke_dialog(key)) } },
        );
    }
    table.or_empty(t("No API keys.", "没有 API 密钥。"))
}

fn revoke_dialog(key: &KeyView) -> Html {
    let (action, name) = (format!("{KEYS}/{}/revoke", key.key_id), &key.name);
    Form::new(action, t("Revoke key", "吊销密钥"))
        .dangerous()
        .explain(tf!(
            "Whatever uses the key “{name}” is refused within 2 seconds. This cannot be undone.",
            "密钥“{name}”会在 2 秒内失效，且无法恢复。"
        ))
        .dialog(t("Revoke", "吊销"))
}

async fn create(
    State(ledger): State<Ledger>,
    caller: Caller,
    Fields(asked): Fields<NewKey>,
) -> Result<Screen> {
    let issued = ledger.create_own_key(&caller, asked).await?;
    let advice = t(
        "Send it in the Authorization header, after “Bearer”. Only its digest is stored.",
        "请在 Authorization 请求头中以 Bearer 方式发送。系统只保存它的摘要。",
    );
    let screen = Screen::new(issued.key.name, shown_once(&issued.api_key, advice, KEYS));
    let screen = screen.kind(t("New API key", "新的 API 密钥"));
    Ok(screen.badges(issued.key.role.badge()))
}

async fn revoke(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(key_id): Path<Name>,
) -> Result<Done> {
    ledger.revoke_key(&caller, &key_id).await?;
    let news = tf!("The key {key_id} is revoked.", "密钥 {key_id} 已吊销。");
    Ok(Done::new(KEYS, news))
}
