//! What a handler answers with.

use axum::Extension;
use axum::response::{IntoResponse, Redirect, Response};
use axum_extra::extract::CookieJar;
use maud::Html;

use super::visit;

pub(super) const NOTICE_COOKIE: &str = "counterfoil_notice";

/// A page's own content. The layout is put around it.
#[derive(Clone)]
pub struct Screen {
    pub(super) title: String,
    pub(super) kind: Option<String>,
    pub(super) badges: Html,
    pub(super) actions: Html,
    pub(super) body: Html,
}

impl Screen {
    pub fn new(title: impl Into<String>, body: Html) -> Self {
        Self {
            title: title.into(),
            kind: None,
            badges: Html::default(),
            actions: Html::default(),
            body,
        }
    }

    /// What sort of thing the title names, shown above it.
    pub fn kind(self, kind: impl Into<String>) -> Self {
        let kind = Some(kind.into());
        Self { kind, ..self }
    }

    /// Shown beside the title.
    pub fn badges(self, badges: Html) -> Self {
        Self { badges, ..self }
    }

    /// Buttons, shown across from the title.
    pub fn actions(self, actions: Html) -> Self {
        Self { actions, ..self }
    }
}

impl IntoResponse for Screen {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

/// An action is done: go to a page, which shows a notice once. Reloading it repeats nothing.
pub struct Done {
    address: String,
    notice: String,
}

impl Done {
    pub fn new(address: impl Into<String>, notice: impl Into<String>) -> Self {
        Self {
            address: address.into(),
            notice: notice.into(),
        }
    }
}

impl IntoResponse for Done {
    fn into_response(self) -> Response {
        let jar = CookieJar::new().add(visit::cookie(NOTICE_COOKIE, self.notice));
        (jar, Redirect::to(&self.address)).into_response()
    }
}
