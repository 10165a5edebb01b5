//! Reads requests. Whatever is wrong with one becomes an error that names the field.

use std::fmt::Display;
use std::time::Duration;

use axum::Json;
use axum::body::{Bytes, to_bytes};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tokio::time::timeout;
use url::form_urlencoded;

use crate::ledger::queries::Paging;
use crate::ledger::{Caller, Recorded};
use crate::{Error, Result};

pub const MAX_BODY_BYTES: usize = 64 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(15);

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.remove().ok_or(Error::Unauthenticated)
    }
}

/// A body within the limit, as it was sent.
pub struct RawBody(pub Bytes);

impl<S: Sync> FromRequest<S> for RawBody {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        match timeout(BODY_TIMEOUT, to_bytes(request.into_body(), MAX_BODY_BYTES)).await {
            Ok(Ok(bytes)) => Ok(Self(bytes)),
            Ok(Err(_)) => Err(Error::TooLarge(format!(
                "the body must be at most {} KiB",
                MAX_BODY_BYTES >> 10
            ))),
            Err(_) => Err(Error::invalid(
                "body",
                format!("did not arrive within {BODY_TIMEOUT:?}"),
            )),
        }
    }
}

impl RawBody {
    /// No body at all reads as `{}`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let text = match self.0.trim_ascii() {
            [] => b"{}",
            object @ [b'{', ..] => object,
            _ => return Err(Error::invalid("body", "must be a JSON object")),
        };
        // Tracking the path is slow, so it is done only to explain a failure.
        serde_json::from_slice(text).map_err(|error| {
            match serde_path_to_error::deserialize::<_, T>(
                &mut serde_json::Deserializer::from_slice(text),
            ) {
                Err(traced) if error.is_data() => complaint(traced),
                Err(traced) if traced.path().iter().len() > 0 && !error.is_eof() => {
                    complaint(traced)
                }
                _ => Error::invalid("body", format!("is not valid JSON: {error}")),
            }
        })
    }

    pub fn sha256(&self) -> String {
        hex::encode(Sha256::digest(&self.0))
    }
}

/// A JSON object.
pub struct Body<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        RawBody::from_request(request, state)
            .await?
            .json()
            .map(Self)
    }
}

/// The body of a command that takes no fields.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

/// The query string.
pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        form(parts.uri.query().unwrap_or_default()).map(Self)
    }
}

/// A list's query string: its own fields, and `limit` and `cursor`.
pub struct Listing<T, P = Paging>(pub T, pub P);

impl<S: Sync, T: DeserializeOwned, P: DeserializeOwned> FromRequestParts<S> for Listing<T, P> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let (paging, own): (Vec<_>, Vec<_>) =
            pairs.partition(|pair| pair.starts_with("limit=") || pair.starts_with("cursor="));
        Ok(Self(form(&own.join("&"))?, form(&paging.join("&"))?))
    }
}

/// Reads URL-encoded fields.
pub fn form<T: DeserializeOwned>(encoded: &str) -> Result<T> {
    let fields = serde_urlencoded::Deserializer::new(form_urlencoded::parse(encoded.as_bytes()));
    serde_path_to_error::deserialize(fields).map_err(complaint)
}

/// The path's parameters. One that cannot be read names nothing that exists.
pub struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0))
            .map_err(|_| Error::not_found("path"))
    }
}

fn complaint(error: serde_path_to_error::Error<impl Display>) -> Error {
    let (path, message) = (error.path().to_string(), error.inner().to_string());
    let message = message
        .rsplit_once(" at line ")
        .map_or(message.as_str(), |(message, _)| message);
    let named = |prefix| {
        let field = message.strip_prefix(prefix)?.strip_suffix('`')?;
        Some(if path == "." {
            field.to_owned()
        } else {
            format!("{path}.{field}")
        })
    };
    if let Some(field) = named("missing field `") {
        Error::invalid(field, "is required")
    } else if let Some(field) = named("duplicate field `") {
        Error::invalid(field, "is given twice")
    } else if message.starts_with("must ") || message.starts_with("has ") {
        Error::invalid(path, message)
    } else {
        Error::invalid(path, format!("is not accepted: {message}"))
    }
}

/// 201 for a new number, and 200 for a repeat.
impl<T: Serialize> IntoResponse for Recorded<T> {
    fn into_response(self) -> Response {
        (
            if self.is_new {
                StatusCode::CREATED
            } else {
                StatusCode::OK
            },
            Json(self.object),
        )
            .into_response()
    }
}
