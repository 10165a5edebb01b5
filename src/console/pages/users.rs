//! Users: their roles, and whether they may sign in. No page creates one or shows a link, since
//! whoever sees a link can become its user, and so be both people of a two-person rule.

use axum::Extension;
use axum::extract::State;
use chrono::Utc;
use counterfoil_aggregates::access::Permission::{Audit, Configure};
use counterfoil_aggregates::access::{Role, User};
use maud::{Html, html};
use serde::Deserialize;

use super::keys::key_table;
use crate::console::extract::{Path, Posted};
use crate::console::guard::SignedIn;
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::{Done, Screen};
use crate::console::routes::{Group, Pages};
use crate::ledger::input::Name;
use crate::ledger::users::UserChange;
use crate::ledger::{Caller, Ledger};
use crate::{Error, Result};

#[derive(Deserialize)]
struct NewRole {
    role: Role,
}

pub(super) fn add(pages: &mut Pages) {
    pages.section(Audit, "/admin/users", Group::Setup, ("Users", "用户"), list);
    pages.page(Audit, "/admin/users/{name}", show);
    pages.action(Configure, "/admin/users/{name}/{change}", change);
}

async fn list(
    State(ledger): State<Ledger>,
    Extension(SignedIn { caller, tenant }): Extension<SignedIn>,
) -> Result<Screen> {
    let users = ledger.all::<User>(caller.tenant).await?;
    let table = Table::of(&users)
        .column(t("User", "用户"), |user| {
            html! {
                a href=(user_address(&user.name)) { (user.name) }
                @if is_own(&caller, user) { " " span.faint { (t("(you)", "（你）")) } }
            }
        })
        .column(t("Status", "状态"), |user| status(user))
        .column(t("Role", "角色"), |user| user.role.words())
        .prose(
            t("May", "权限"),
            |user| html! { span.faint { (powers(user.role)) } },
        );
    let command = format!("counterfoil user create --tenant {tenant} NAME --role ROLE");
    let body = html! {
        (table)
        @if caller.role.may(Configure) { (by_command_line(t("Adding a user", "添加用户"), &command)) }
    };
    Ok(Screen::new(t("Users", "用户"), body))
}

fn by_command_line(title: &str, command: &str) -> Html {
    let reason = t(
        "Only the command line prints a sign-in link. An admin who saw one could become its user, and approve their own request.",
        "登录链接只能通过命令行生成。否则管理员拿到链接就能冒充该用户，批准自己提出的申请。",
    );
    card(title, html! { (lead(reason)) (copyable(command)) })
}

fn is_own(caller: &Caller, user: &User) -> bool {
    caller.user.as_deref() == Some(&user.name)
}

fn status(user: &User) -> Html {
    if user.disabled {
        badge(Tone::Plain, t("Disabled", "已停用"))
    } else if user.has_password {
        badge(Tone::Good, t("Active", "正常"))
    } else if user.has_link(Utc::now()) {
        badge(Tone::Busy, t("Invited", "已邀请"))
    } else {
        badge(Tone::Warning, t("Needs a new link", "需要新链接"))
    }
}

fn powers(role: Role) -> &'static str {
    match role {
        Role::Merchant => t("Take, close and refund payments", "收款、关单和退款"),
        Role::Reconciler => t(
            "Lease work, report and reconcile",
            "领取任务、上报结果和对账",
        ),
        Role::Operator => t(
            "Refund, work issues, abandon, import statements and replay webhooks",
            "退款、处理异常、放弃请求、导入对账单和重放 Webhook",
        ),
        Role::Auditor => t("Read everything but secrets", "查看除密钥外的全部内容"),
        Role::Admin => t("Everything, and change the setup", "全部操作，包括修改配置"),
    }
}

async fn show(
    State(ledger): State<Ledger>,
    Extension(SignedIn { caller, tenant }): Extension<SignedIn>,
    Path(name): Path<Name>,
) -> Result<Screen> {
    let user = ledger.get::<User>(caller.tenant, &name).await?;
    let mut keys = ledger.keys(caller.tenant).await?;
    keys.retain(|key| key.user.as_ref() == Some(&user.name));
    let facts = Facts::default()
        .with(t("Role", "角色"), user.role.words())
        .with(t("May", "权限"), powers(user.role))
        .maybe(
            t("Link expires", "链接过期时间"),
            user.link_expires_at.map(time),
        );
    let may_change = caller.role.may(Configure) && !is_own(&caller, &user);
    let command = format!("counterfoil user link --tenant {tenant} {name}");
    let body = html! {
        section.card { (facts) }
        @if !keys.is_empty() { (card(t("API keys", "API 密钥"), key_table(&caller, keys))) }
        @if may_change && !user.disabled { (by_command_line(t("A new link, or a forgotten password", "重发链接或忘记密码"), &command)) }
    };
    let actions = html! {
        @if may_change { (changes(&user)) }
        @if is_own(&caller, &user) { a.button href="/admin/account" { (t("Your account", "我的账户")) } }
    };
    let screen = Screen::new(&user.name, body).kind(t("User", "用户"));
    Ok(screen.badges(status(&user)).actions(actions))
}

fn changes(user: &User) -> Html {
    let form = |change, submit| Form::new(format!("{}/{change}", user_address(&user.name)), submit);
    let role = form("role", t("Save", "保存"))
        .explain(t(
            "This signs them out, and revokes their API keys that the new role does not allow.",
            "修改后该用户会被退出登录，新角色不允许的 API 密钥会被吊销。",
        ))
        .field(Field::choice::<Role>("role", t("Role", "角色")).value(user.role));
    let sign_out = form("sign-out", t("End them", "全部结束")).explain(t(
        "This signs them out in every browser. Their password and API keys go on working.",
        "结束该用户在所有浏览器中的会话，其密码和 API 密钥不受影响。",
    ));
    let disable = form("disable", t("Disable user", "停用用户")).dangerous().explain(t(
        "This signs them out, refuses their password and revokes their API keys. Keys that they made for programs go on working.",
        "该用户会被退出登录且无法再登录，其本人的 API 密钥会被吊销；其为程序创建的密钥不受影响。",
    ));
    let enable = form("enable", t("Enable user", "启用用户")).explain(t(
        "Their password works again. Their API keys stay revoked.",
        "该用户可以重新登录，已吊销的 API 密钥不会恢复。",
    ));
    html! {
        @if user.disabled {
            (enable.dialog(t("Enable", "启用")))
        } @else {
            (disable.dialog(t("Disable", "停用")))
            (sign_out.dialog(t("End sessions", "结束会话")))
        }
        (role.dialog(t("Change role", "修改角色")))
    }
}

async fn change(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path((name, change)): Path<(Name, String)>,
    posted: Posted,
) -> Result<Done> {
    let (change, news) = match change.as_str() {
        "role" => (
            UserChange::Role(posted.read::<NewRole>()?.role),
            tf!("The role of {name} is saved.", "{name} 的角色已保存。"),
        ),
        "disable" => (
            UserChange::Disable,
            tf!("{name} is disabled.", "{name} 已停用。"),
        ),
        "enable" => (
            UserChange::Enable,
            tf!("{name} is enabled.", "{name} 已启用。"),
        ),
        "sign-out" => (
            UserChange::SignOut,
            tf!(
                "{name} is signed out everywhere.",
                "{name} 的所有会话均已结束。"
            ),
        ),
        _ => return Err(Error::not_found("page")),
    };
    ledger.change_user(&caller, &name, change).await?;
    Ok(Done::new(user_address(&name), news))
}
