//! Errors as RFC 9457 problem documents.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use counterfoil_aggregates::Refusal;
use serde::Serialize;
use utoipa::ToSchema;

use crate::Error;

pub const CONTENT_TYPE: &str = "application/problem+json";
/// A message may quote the input that it complains of.
const MAX_QUOTED_CHARS: usize = 600;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Problem {
    pub r#type: &'static str,
    pub title: &'static str,
    pub status: u16,
    /// Stable, for programs.
    pub code: &'static str,
    pub detail: String,
    /// The field at fault, if one is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

/// The whole cause of a failed request, for the log. The caller may be told less.
#[derive(Clone)]
pub(super) struct Cause(pub String);

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: &str) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            r#type: "about:blank",
            title,
            status: status.as_u16(),
            code,
            detail: shortened(detail),
            field: None,
        }
    }

    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).expect("it was made from a status")
    }
}

fn shortened(text: &str) -> String {
    text.chars().take(MAX_QUOTED_CHARS).collect()
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        let (status, code) = match error {
            Error::Invalid { .. } | Error::Refused(Refusal::TextRequired(_)) => {
                (StatusCode::UNPROCESSABLE_ENTITY, "invalid_input")
            }
            Error::Refused(Refusal::NotFound(_)) => (StatusCode::NOT_FOUND, "not_found"),
            Error::Refused(refusal) => (StatusCode::CONFLICT, refusal.into()),
            Error::Unauthenticated => (StatusCode::UNAUTHORIZED, "unauthenticated"),
            Error::Forbidden(_) => (StatusCode::FORBIDDEN, "forbidden"),
            Error::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Error::NoSecretKey => (StatusCode::CONFLICT, "no_secret_key"),
            Error::Overloaded => (StatusCode::TOO_MANY_REQUESTS, "overloaded"),
            Error::Unavailable(_) => {
                let detail = "the database is unavailable; a command may or may not have been recorded, and is safe to repeat";
                return Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", detail);
            }
            Error::Unreadable(_) => (StatusCode::INTERNAL_SERVER_ERROR, "unreadable_event"),
            Error::Rejected(_) | Error::Internal(_) => {
                let detail = "nothing was recorded; the service's log has the cause, under this reply's X-Request-Id";
                return Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", detail);
            }
        };
        let field = match error {
            Error::Invalid { field, .. } => Some(field.as_str()),
            Error::Refused(refusal) => refusal.field(),
            _ => None,
        };
        Self {
            field: field.map(shortened),
            ..Self::new(status, code, &error.to_string())
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.status();
        let mut response =
            (status, [(header::CONTENT_TYPE, CONTENT_TYPE)], Json(self)).into_response();
        let (name, value) = match status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                (header::RETRY_AFTER, "1")
            }
            _ => return response,
        };
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
        response
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let problem = Problem::from(&self);
        // A complaint about input may quote it, and the input may be a key or a payer's code.
        let cause = if problem.status().is_server_error() {
            self.to_string()
        } else {
            problem.code.to_owned()
        };
        let mut response = problem.into_response();
        response.extensions_mut().insert(Cause(cause));
        // The console shows it as a page instead.
        response.extensions_mut().insert(self);
        response
    }
}
