//! What any part of a page may need to know of the request, so that none has to be handed it.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::header;
use axum_extra::extract::CookieJar;
use axum_extra::extract::cookie::{Cookie, SameSite};
use chrono_tz::Tz;
use sha2::{Digest, Sha256};
use url::form_urlencoded;

use super::language::Language;

pub const ROOT: &str = "/admin";
pub(super) const SESSION_COOKIE: &str = "counterfoil_session";
pub(super) const LANGUAGE_COOKIE: &str = "counterfoil_language";
pub(super) const THEME_COOKIE: &str = "counterfoil_theme";
/// The script sets it to the browser's zone, unless the user has chosen one.
pub(super) const ZONE_COOKIE: &str = "counterfoil_zone";

tokio::task_local! {
    static VISIT: Arc<Visit>;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Theme {
    #[default]
    System,
    Light,
    Dark,
}

#[derive(Default)]
pub struct Visit {
    pub language: Language,
    pub theme: Theme,
    pub zone: Tz,
    pub path: String,
    /// Without blank fields.
    pub query: Vec<(String, String)>,
    pub(super) session: Option<String>,
}

/// Outside a request's own task, this is English and UTC.
pub fn current() -> Arc<Visit> {
    VISIT.try_with(Arc::clone).unwrap_or_default()
}

impl Visit {
    pub(super) fn of(request: &Request) -> Self {
        let jar = CookieJar::from_headers(request.headers());
        let cookie = |name| jar.get(name).map_or("", Cookie::value);
        let accepted = match request.headers().get(header::ACCEPT_LANGUAGE) {
            Some(languages) if languages.as_bytes().starts_with(b"zh") => Language::Chinese,
            _ => Language::English,
        };
        Self {
            language: cookie(LANGUAGE_COOKIE).parse().unwrap_or(accepted),
            theme: cookie(THEME_COOKIE).parse().unwrap_or_default(),
            zone: cookie(ZONE_COOKIE).parse().unwrap_or_default(),
            path: request.uri().path().to_owned(),
            query: filled(request.uri().query().unwrap_or_default().as_bytes()),
            session: jar.get(SESSION_COOKIE).map(|kept| kept.value().to_owned()),
        }
    }

    pub(super) async fn during<T>(self, work: impl Future<Output = T>) -> T {
        VISIT.scope(Arc::new(self), work).await
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        let (_, value) = self.query.iter().find(|(field, _)| field == name)?;
        Some(value)
    }

    /// This page's address.
    pub fn address(&self) -> String {
        address(&self.path, &self.query)
    }

    /// `path` with this page's filters and `changes`, from the first row. A blank value removes a field.
    pub fn refiltered(&self, path: &str, changes: &[(&str, &str)]) -> String {
        let changed = |name| name == "cursor" || changes.iter().any(|(field, _)| *field == name);
        let fields = self.query.iter();
        let fields = fields.map(|(name, value)| (name.as_str(), value.as_str()));
        let kept = fields.filter(|(name, _)| !changed(*name));
        let added = changes.iter().filter(|(_, value)| !value.is_empty());
        address(path, &kept.chain(added.copied()).collect::<Vec<_>>())
    }

    /// Only a page of this session can know it, and it does not give the session away.
    pub(super) fn csrf_token(&self) -> Option<String> {
        let session = self.session.as_ref()?;
        Some(hex::encode(Sha256::digest(format!("csrf {session}"))))
    }
}

/// A path with a query, escaped.
pub fn address(path: &str, query: &[(impl AsRef<str>, impl AsRef<str>)]) -> String {
    if query.is_empty() {
        path.to_owned()
    } else {
        format!("{path}?{}", encoded(query))
    }
}

pub(super) fn encoded(fields: &[(impl AsRef<str>, impl AsRef<str>)]) -> String {
    let mut encoder = form_urlencoded::Serializer::new(String::new());
    encoder.extend_pairs(fields).finish()
}

/// A browser sends the fields that were left blank, and what is pasted often has space around it.
pub(super) fn filled(encoded: &[u8]) -> Vec<(String, String)> {
    form_urlencoded::parse(encoded)
        .map(|(name, value)| (name.into_owned(), value.trim().to_owned()))
        .filter(|(_, value)| !value.is_empty())
        .collect()
}

/// An address that a form supplied, if it is one of the console's own.
pub(super) fn within_console(address: Option<&str>) -> &str {
    let ours = |address: &&str| {
        address.starts_with("/admin/") && address.bytes().all(|byte| byte.is_ascii_graphic())
    };
    address.filter(ours).unwrap_or(ROOT)
}

pub(super) fn cookie(name: &'static str, value: impl Into<String>) -> Cookie<'static> {
    let cookie = Cookie::build((name, value.into()));
    cookie.path(ROOT).same_site(SameSite::Lax).build()
}
