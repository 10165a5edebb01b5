//! What goes around every page: the navigation, the search box, the assets and the browser's policy.

use std::sync::{Arc, LazyLock};

use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum_extra::extract::CookieJar;
use maud::{DOCTYPE, Html, html};
use sha2::{Digest, Sha256};

use super::guard::{self, SignedIn};
use super::language::t;
use super::pages::account::language_switch;
use super::pages::sign_in::SIGN_IN;
use super::parts::{Form, Tone, Worded, notice};
use super::problem;
use super::reply::{NOTICE_COOKIE, Screen};
use super::routes::{Group, Pages, Section};
use super::visit::{self, ROOT, Visit};
use crate::Error;

/// Sent by the script with a form, which then shows a refusal in place and keeps what was typed.
const SCRIPTED: &str = "x-scripted";
const POLICY: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::CACHE_CONTROL, "no-store"),
];
const STYLES: &str = concat!(
    include_str!("assets/layout.css"),
    include_str!("assets/parts.css"),
    include_str!("assets/setup.css"),
    include_str!("assets/figures.css"),
    include_str!("assets/story.css"),
);
const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", STYLES),
    (
        "console.js",
        "text/javascript; charset=utf-8",
        include_str!("assets/console.js"),
    ),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// The address changes with the content, so that a browser may keep it for ever.
fn asset(name: &str) -> String {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        let contents = ASSETS.map(|(_, _, content)| content).concat();
        hex::encode(&Sha256::digest(contents)[..6])
    });
    format!("{ROOT}/assets/{}/{name}", *VERSION)
}

pub(super) fn add_assets(pages: &mut Pages) {
    for (name, kind, content) in ASSETS {
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CACHE_CONTROL, "max-age=31536000, immutable"),
        ];
        pages.open(&asset(name), get(async move || (headers, content)));
    }
}

pub(super) async fn frame(
    State(sections): State<Arc<[Section]>>,
    request: Request,
    next: Next,
) -> Response {
    let visit = Visit::of(&request);
    let mut response = visit.during(framed(&sections, request, next)).await;
    for (name, value) in POLICY {
        let entry = response.headers_mut().entry(name);
        entry.or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn framed(sections: &[Section], request: Request, next: Next) -> Response {
    let is_reading = request.method().is_safe();
    let is_scripted = request.headers().contains_key(SCRIPTED);
    let jar = CookieJar::from_headers(request.headers());
    let response = if is_reading || guard::is_same_origin(request.headers()) != Some(false) {
        next.run(request).await
    } else {
        guard::forged().into_response()
    };
    let (mut parts, body) = response.into_parts();
    let screen = match (parts.extensions.remove(), parts.extensions.remove()) {
        (Some(Error::Unauthenticated), _) if is_reading => {
            let back = [("next", visit::current().address())];
            return Redirect::to(&visit::address(SIGN_IN, &back)).into_response();
        }
        (Some(error), _) if is_scripted => {
            parts.headers.remove(header::CONTENT_TYPE);
            return (
                parts,
                axum::response::Html(problem::alert(&error).into_string()),
            )
                .into_response();
        }
        (Some(error), _) => problem::screen(&error),
        (None, Some(screen)) => screen,
        (None, None) => {
            // Otherwise the script's fetch would follow it, and use up the notice.
            if is_scripted && parts.status == StatusCode::SEE_OTHER {
                parts.status = StatusCode::NO_CONTENT;
            }
            return Response::from_parts(parts, body);
        }
    };
    let news = jar.get(NOTICE_COOKIE).map(|news| news.value());
    let page = document(&screen, news, parts.extensions.get(), sections);
    parts.headers.remove(header::CONTENT_TYPE);
    parts.headers.remove(header::CONTENT_LENGTH);
    let jar = jar.remove(visit::cookie(NOTICE_COOKIE, ""));
    (parts, jar, axum::response::Html(page.into_string())).into_response()
}

fn document(
    screen: &Screen,
    news: Option<&str>,
    user: Option<&SignedIn>,
    sections: &[Section],
) -> Html {
    let visit = visit::current();
    let main = html! {
        main #main tabindex="-1" {
            @if let Some(news) = news { (notice(Tone::Good, news)) }
            header.heading {
                div {
                    @if let Some(kind) = &screen.kind { p.kind { (kind) } }
                    div.title { h1 { (screen.title) } (screen.badges) }
                }
                div.actions { (screen.actions) }
            }
            (screen.body)
        }
    };
    html! {
        (DOCTYPE)
        html lang=(<&str>::from(visit.language)) data-theme=(<&str>::from(visit.theme)) {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { @if let Some(kind) = &screen.kind { (kind) " · " } (screen.title) " · Counterfoil" }
                link rel="icon" href=(asset("icon.svg"));
                link rel="stylesheet" href=(asset("console.css"));
                script defer src=(asset("console.js")) {}
            }
            body.outside[user.is_none()] data-offline=(t(
                "The service did not answer. Check the connection and send it again.",
                "服务没有响应，请检查网络后重新提交。",
            )) {
                @if let Some(user) = user {
                    a.skip href="#main" { (t("Skip to content", "跳到正文")) }
                    (sidebar(user, sections))
                    div.content { (top_bar()) (main) }
                } @else {
                    (brand()) (main) (language_switch())
                }
            }
        }
    }
}

fn brand() -> Html {
    html! { a.brand href=(ROOT) { img src=(asset("icon.svg")) alt="" width="22" height="22"; "Counterfoil" } }
}

fn sidebar(user: &SignedIn, sections: &[Section]) -> Html {
    let (visit, role) = (visit::current(), user.caller.role);
    let allowed: Vec<_> = sections
        .iter()
        .filter(|it| role.may(it.permission))
        .collect();
    html! {
        aside #sidebar {
            (brand())
            p.tenant { (user.tenant) }
            nav aria-label=(t("Sections", "栏目")) {
                @for group in allowed.chunk_by(|one, next| one.group == next.group) {
                    @match group[0].group {
                        Group::Daily => {}
                        Group::Records => h2 { (t("Records", "记录")) },
                        Group::Setup => h2 { (t("Setup", "配置")) },
                    }
                    @for section in group {
                        @let current = visit.path.starts_with(section.path).then_some("page");
                        a href=(section.path) aria-current=[current] { (t(section.label.0, section.label.1)) }
                    }
                }
            }
            footer {
                a.user href="/admin/account" {
                    strong { (user.caller.user.as_deref().unwrap_or_default()) }
                    span { (role.words()) }
                }
                div.row {
                    (language_switch())
                    (Form::new("/admin/sign-out", t("Sign out", "退出登录")).button())
                }
            }
        }
    }
}

fn top_bar() -> Html {
    let visit = visit::current();
    let hint = t(
        "Search any number, serial or receipt",
        "搜索单号、渠道流水号或钱包交易单号",
    );
    html! {
        div.top {
            button.menu type="button" aria-controls="sidebar" aria-expanded="false" { (t("Menu", "菜单")) }
            form role="search" action="/admin/search" {
                input #search type="search" name="q" value=[visit.parameter("q")] placeholder=(hint)
                    aria-label=(hint) aria-keyshortcuts="/" autocomplete="off" spellcheck="false" required;
                kbd aria-hidden="true" { "/" }
            }
        }
    }
}
