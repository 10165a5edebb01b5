//! The user's own settings: language, theme, zone, password and sessions.

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::post;
use axum_extra::extract::CookieJar;
use chrono_tz::TZ_VARIANTS;
use counterfoil_aggregates::access::Permission;
use maud::{Html, html};
use secrecy::SecretString;
use serde::Deserialize;

use super::sign_in::{SIGN_IN, SessionCookie, denied, typed_twice, with_new_password};
use crate::Result;
use crate::console::extract::Fields;
use crate::console::language::{Language, t};
use crate::console::parts::*;
use crate::console::reply::{Done, Screen};
use crate::console::routes::Pages;
use crate::console::visit::{self, LANGUAGE_COOKIE, THEME_COOKIE, ZONE_COOKIE, within_console};
use crate::ledger::input::Text;
use crate::ledger::users::UserChange;
use crate::ledger::{Caller, Ledger};

const ACCOUNT: &str = "/admin/account";
const PREFERENCES: &str = "/admin/preferences";
const PASSWORD: &str = "/admin/account/password";
const SIGN_OUT: &str = "/admin/account/sign-out";

pub(super) fn add(pages: &mut Pages) {
    pages.page(Permission::Read, ACCOUNT, account);
    pages.action(Permission::Read, PASSWORD, change_password);
    pages.action(Permission::Read, SIGN_OUT, sign_out_everywhere);
    pages.open(PREFERENCES, post(prefer));
}

/// They are kept in the browser. A value that is not known reads as the default.
#[derive(Deserialize)]
struct Preferences {
    language: Option<Text>,
    theme: Option<Text>,
    zone: Option<Text>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct NewPassword {
    current: SecretString,
    password: SecretString,
    again: SecretString,
}

/// A button that shows this page in the other language.
pub fn language_switch() -> Html {
    let other = t(Language::Chinese, Language::English);
    Form::new(PREFERENCES, t("中文", "English"))
        .hidden("language", <&str>::from(other))
        .hidden("next", visit::current().address())
        .button()
}

async fn account(caller: Caller) -> Result<Screen> {
    let visit = visit::current();
    let themes = [
        ("system", t("As the system", "跟随系统")),
        ("light", t("Light", "浅色")),
        ("dark", t("Dark", "深色")),
    ];
    let zones = TZ_VARIANTS.iter().map(|zone| (zone.name(), zone.name()));
    let display = Form::new(PREFERENCES, t("Save", "保存"))
        .hidden("next", ACCOUNT)
        .field(Field::select("theme", t("Theme", "主题"), themes).value(<&str>::from(visit.theme)))
        .field(Field::select("zone", t("Time zone", "时区"), zones).value(visit.zone));
    let current = Field::input("password", "current", t("Current password", "当前密码"));
    let password = Form::new(PASSWORD, t("Change password", "修改密码"))
        .field(current.autocomplete("current-password"));
    let sessions = Form::new(SIGN_OUT, t("Sign out everywhere", "退出所有设备")).explain(t(
        "Ends your sessions in every browser, this one too. Your API keys go on working.",
        "结束你在所有浏览器中的会话，包括当前这个。你的 API 密钥不受影响。",
    ));
    let body = html! {
        div.narrow {
            (card(t("Display", "显示"), html! { (display) }))
            (card(t("Password", "密码"), html! { (with_new_password(password)) }))
            (card(t("Sessions", "会话"), html! { (sessions) }))
        }
    };
    let screen = Screen::new(caller.person()?, body).kind(t("Your account", "我的账户"));
    Ok(screen.badges(caller.role.badge()))
}

async fn prefer(Fields(given): Fields<Preferences>) -> (CookieJar, Redirect) {
    let mut jar = CookieJar::new();
    for (name, value) in [
        (LANGUAGE_COOKIE, given.language),
        (THEME_COOKIE, given.theme),
        (ZONE_COOKIE, given.zone),
    ] {
        if let Some(value) = value {
            let mut cookie = visit::cookie(name, value.as_str());
            cookie.make_permanent();
            jar = jar.add(cookie);
        }
    }
    (jar, Redirect::to(within_console(given.next.as_deref())))
}

async fn change_password(
    State(ledger): State<Ledger>,
    caller: Caller,
    headers: HeaderMap,
    Fields(given): Fields<NewPassword>,
) -> Result<Response> {
    let cookie = SessionCookie::for_request(&headers)?;
    let password = typed_twice(given.password, &given.again)?;
    let changed = ledger.change_password(&caller, given.current, password);
    let news = t(
        "Your password is changed, and your other sessions have ended.",
        "密码已修改，其他会话均已退出。",
    );
    Ok(match changed.await? {
        Ok(token) => (cookie.holding(token), Done::new(ACCOUNT, news)).into_response(),
        Err(denial) => denied(denial),
    })
}

async fn sign_out_everywhere(State(ledger): State<Ledger>, caller: Caller) -> Result<Redirect> {
    let name = caller.person()?;
    let ended = ledger.change_user(&caller, &name, UserChange::SignOut);
    ended.await.map(|_| Redirect::to(SIGN_IN))
}
