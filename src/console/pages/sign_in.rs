//! Signing in, signing out, and setting a password at a one-time link.

use axum::Extension;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum_extra::extract::CookieJar;
use counterfoil_aggregates::access::Permission;
use maud::html;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::{Host, Url};

use crate::api::RequestId;
use crate::console::extract::Fields;
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::Screen;
use crate::console::routes::Pages;
use crate::console::visit::{self, ROOT, SESSION_COOKIE, within_console};
use crate::ledger::passwords::{Denial, MIN_PASSWORD};
use crate::ledger::{Caller, Ledger};
use crate::{Error, Result};

pub const SIGN_IN: &str = "/admin/sign-in";
const WELCOME: &str = "/admin/welcome";

pub(super) fn add(pages: &mut Pages) {
    pages.open(SIGN_IN, get(sign_in_form).post(sign_in));
    pages.open(WELCOME, get(welcome_form).post(welcome));
    pages.action(Permission::Read, "/admin/sign-out", sign_out);
}

/// `base` is where a browser reaches the service.
pub fn welcome_link(base: &str, token: &str) -> String {
    let base = base.trim_end_matches('/').trim_end_matches(ROOT);
    format!("{base}{WELCOME}?token={token}")
}

#[derive(Deserialize)]
struct Credentials {
    tenant: Option<String>,
    name: String,
    password: SecretString,
    next: Option<String>,
}

#[derive(Deserialize)]
struct Welcome {
    token: String,
    password: SecretString,
    again: SecretString,
}

async fn sign_in_form(State(ledger): State<Ledger>) -> Result<Screen> {
    let mut form = Form::new(SIGN_IN, t("Sign in", "登录")).primary();
    if ledger.sole_tenant().await?.is_none() {
        form = form.field(Field::text("tenant", t("Tenant", "租户")).autocomplete("organization"));
    }
    let password = Field::input("password", "password", t("Password", "密码"));
    let form = form
        .hidden("next", within_console(visit::current().parameter("next")))
        .field(Field::text("name", t("User name", "用户名")).autocomplete("username"))
        .field(password.autocomplete("current-password"));
    let body = html! {
        (form)
        p.faint {
            (t("No password? Whoever runs this service can make you a link with ", "没有密码？请服务的运维人员为你生成链接："))
            (code("counterfoil user link"))
        }
    };
    Ok(Screen::new(t("Sign in", "登录"), body))
}

async fn sign_in(
    State(ledger): State<Ledger>,
    headers: HeaderMap,
    Fields(given): Fields<Credentials>,
) -> Result<Response> {
    let cookie = SessionCookie::for_request(&headers)?;
    let tenant = match given.tenant {
        Some(tenant) => tenant,
        None => ledger.sole_tenant().await?.unwrap_or_default(),
    };
    let (Ok(tenant), Ok(name)) = (tenant.parse(), given.name.parse()) else {
        return Ok(denied(Denial::Wrong));
    };
    let next = Redirect::to(within_console(given.next.as_deref()));
    Ok(
        match ledger.sign_in(&tenant, &name, given.password).await? {
            Ok(token) => (cookie.holding(token), next).into_response(),
            Err(denial) => denied(denial),
        },
    )
}

pub(super) fn denied(denial: Denial) -> Response {
    let Denial::Throttled(wait) = denial else {
        let problem = t("the name or password is wrong", "用户名或密码错误");
        return Error::Forbidden(problem.to_owned()).into_response();
    };
    let seconds = wait.as_secs() + 1;
    let problem = tf!(
        "too many wrong passwords; try again in {seconds} s",
        "密码错误次数过多，请 {seconds} 秒后再试"
    );
    let retry = [(header::RETRY_AFTER, seconds.to_string())];
    let status = StatusCode::TOO_MANY_REQUESTS;
    (status, retry, Error::Forbidden(problem)).into_response()
}

async fn welcome_form(State(ledger): State<Ledger>) -> Result<Screen> {
    let visit = visit::current();
    let token = visit.parameter("token").unwrap_or_default();
    let (_, user) = ledger.link_holder(token).await?;
    let name = &user.name;
    let form = Form::new(WELCOME, t("Set password and sign in", "设置密码并登录"))
        .primary()
        .hidden("token", token)
        .explain(tf!(
            "Your user name is {name}. This link works once.",
            "你的用户名是 {name}。此链接只能使用一次。"
        ));
    let body = html! { (with_new_password(form)) };
    Ok(Screen::new(t("Choose a password", "设置密码"), body))
}

async fn welcome(
    State(ledger): State<Ledger>,
    Extension(RequestId(request_id)): Extension<RequestId>,
    headers: HeaderMap,
    Fields(given): Fields<Welcome>,
) -> Result<(CookieJar, Redirect)> {
    let cookie = SessionCookie::for_request(&headers)?;
    let password = typed_twice(given.password, &given.again)?;
    let token = ledger.accept_link(&given.token, password, request_id);
    Ok((cookie.holding(token.await?), Redirect::to(ROOT)))
}

pub(super) fn with_new_password(form: Form) -> Form {
    let field = |name, label| Field::input("password", name, label).autocomplete("new-password");
    let hint = tf!(
        "At least {MIN_PASSWORD} characters.",
        "至少 {MIN_PASSWORD} 个字符。"
    );
    form.field(field("password", t("New password", "新密码")).hint(hint))
        .field(field("again", t("Type it again", "再次输入")))
}

pub(super) fn typed_twice(password: SecretString, again: &SecretString) -> Result<SecretString> {
    if password.expose_secret() == again.expose_secret() {
        return Ok(password);
    }
    let problem = t("was not typed the same both times", "两次输入不一致");
    Err(Error::invalid("password", problem))
}

async fn sign_out(
    State(ledger): State<Ledger>,
    caller: Caller,
    jar: CookieJar,
) -> Result<(CookieJar, Redirect)> {
    let token = visit::current().session.clone().unwrap_or_default();
    ledger.sign_out(caller.tenant, &token).await?;
    let jar = jar.remove(visit::cookie(SESSION_COOKIE, ""));
    Ok((jar, Redirect::to(SIGN_IN)))
}

/// A session never travels unencrypted, except within one machine.
pub(super) struct SessionCookie {
    secure: bool,
}

impl SessionCookie {
    pub fn for_request(headers: &HeaderMap) -> Result<Self> {
        let origin = headers.get(header::ORIGIN);
        let origin = origin.and_then(|origin| Url::parse(origin.to_str().ok()?).ok());
        let Some(plain) = origin.filter(|origin| origin.scheme() == "http") else {
            return Ok(Self { secure: true });
        };
        match plain.host() {
            Some(Host::Domain("localhost")) => Ok(Self { secure: false }),
            Some(Host::Ipv4(address)) if address.is_loopback() => Ok(Self { secure: false }),
            Some(Host::Ipv6(address)) if address.is_loopback() => Ok(Self { secure: false }),
            _ => Err(Error::Forbidden(tf!(
                "the console needs HTTPS, except at localhost; put a TLS proxy in front of it, or use an SSH tunnel",
                "除 localhost 外，控制台必须通过 HTTPS 访问。请在前面部署 TLS 代理，或使用 SSH 隧道"
            ))),
        }
    }

    pub fn holding(self, token: String) -> CookieJar {
        let mut cookie = visit::cookie(SESSION_COOKIE, token);
        cookie.set_http_only(true);
        cookie.set_secure(self.secure);
        CookieJar::new().add(cookie)
    }
}
