//! Reads a form that has a file. The file goes to disk as it arrives.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request};
use futures::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::guard::CSRF_FIELD;
use super::visit::{encoded, filled};
use crate::api::extract::form;
use crate::statements::upload::{Upload, check_size};
use crate::{Error, Result};

pub const FILE_FIELD: &str = "file";
/// The parser keeps in memory whatever is not the file, so that is bounded apart from it.
const MAX_HELD_BYTES: usize = 4 << 20;
const FIELD_TIMEOUT: Duration = Duration::from_secs(15);

/// The other fields, trimmed and without blank ones, and the file.
pub struct WithFile<T>(pub T, pub Upload);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for WithFile<T> {
    type Rejection = Error;

    async fn from_request(mut request: Request, state: &S) -> Result<Self> {
        check_size(request.body().size_hint().lower())?;
        DefaultBodyLimit::disable().apply(&mut request);
        let held = Arc::new(AtomicUsize::new(0));
        let request = request.map(|body| bounded(body, held.clone()));
        let parts = Multipart::from_request(request, state).await;
        let mut parts = parts.map_err(|_| Error::invalid(FILE_FIELD, "is required"))?;
        let (mut fields, mut file) = (Vec::new(), None);
        while let Some(part) = promptly(parts.next_field()).await? {
            let name = part.name().unwrap_or_default().to_owned();
            if name != FILE_FIELD {
                fields.push((name, promptly(part.text()).await?));
            } else if file.is_some() {
                return Err(Error::invalid(FILE_FIELD, "is given twice"));
            } else {
                file = Some(Upload::receive(part.inspect_ok(|_| held.store(0, Relaxed))).await?);
            }
        }
        fields.retain(|(name, _)| name != CSRF_FIELD);
        let fields = form(&encoded(&filled(encoded(&fields).as_bytes())))?;
        let file = file.ok_or_else(|| Error::invalid(FILE_FIELD, "is required"))?;
        Ok(Self(fields, file))
    }
}

/// Fails once `held`, to which it adds each chunk, passes the bound.
fn bounded(body: Body, held: Arc<AtomicUsize>) -> Body {
    Body::from_stream(body.into_data_stream().map(move |chunk| {
        let chunk = chunk?;
        if held.fetch_add(chunk.len(), Relaxed) > MAX_HELD_BYTES {
            return Err(axum::Error::new("too much besides the file"));
        }
        Ok(chunk)
    }))
}

async fn promptly<T, E>(reading: impl Future<Output = Result<T, E>>) -> Result<T> {
    let read = timeout(FIELD_TIMEOUT, reading).await;
    read.ok().and_then(Result::ok).ok_or_else(|| {
        let most = MAX_HELD_BYTES >> 20;
        let problem = format!("must be a whole form, with at most {most} MiB besides its file");
        Error::invalid("body", problem)
    })
}
