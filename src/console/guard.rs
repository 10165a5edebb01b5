//! Who gets in: the session, its role, and proof that a form is one of our own.

use axum::body::Body;
use axum::extract::{FromRequest, Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use counterfoil_aggregates::access::Permission;
use subtle::ConstantTimeEq;
use url::form_urlencoded;

use super::language::{t, tf};
use super::parts::Worded;
use super::visit;
use crate::api::RequestId;
use crate::api::extract::RawBody;
use crate::ledger::{Caller, Ledger};
use crate::{Error, Result};

pub(super) const CSRF_FIELD: &str = "csrf";

/// Who a reply is for, so that the layout can say.
#[derive(Clone)]
pub(super) struct SignedIn {
    pub caller: Caller,
    pub tenant: String,
}

pub(super) async fn admit(
    State((ledger, permission)): State<(Ledger, Permission)>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let RequestId(request_id) = request
        .extensions()
        .get()
        .cloned()
        .expect("every request is observed");
    let visit = visit::current();
    let token = visit.session.as_ref().ok_or(Error::Unauthenticated)?;
    let (caller, tenant) = ledger.resume(token, request_id).await?;
    let user = SignedIn { caller, tenant };
    let SignedIn { caller, tenant } = &user;
    request.extensions_mut().insert(caller.clone());
    request.extensions_mut().insert(user.clone());
    let is_action = !request.method().is_safe();
    let reply = async {
        if !caller.role.may(permission) {
            let role = caller.role.words();
            return Err(Error::Forbidden(tf!(
                "your role, {role}, does not allow this",
                "你的角色（{role}）无权进行此操作"
            )));
        }
        let _admitted = ledger.shares.admit(caller.tenant)?;
        let _turn = match is_action {
            true => None,
            false => Some(ledger.shares.turn(caller.tenant).await?),
        };
        Ok(next.run(with_token_checked(request).await?).await)
    };
    let mut response = reply.await.into_response();
    // Refresh, reconcile and replay append no event, so this is where their user is named.
    if is_action {
        let (actor, status) = (&caller.origin.actor, response.status().as_u16());
        tracing::info!(%tenant, %actor, status, "console action {}", visit.path);
    }
    response.extensions_mut().insert(user);
    Ok(response)
}

/// Whether the browser says that one of our pages sent the request. `None` if it is no browser.
pub(super) fn is_same_origin(headers: &HeaderMap) -> Option<bool> {
    if let Some(site) = headers.get("sec-fetch-site") {
        return Some(site == "same-origin");
    }
    let origin = headers.get(header::ORIGIN)?.to_str().unwrap_or_default();
    let hosts = origin.split_once("://").zip(headers.get(header::HOST));
    Some(hosts.is_some_and(|((_, theirs), ours)| ours == theirs))
}

pub(super) fn forged() -> Error {
    let problem = t(
        "this form did not come from your current session; reload the page and try again",
        "此表单不属于当前会话，请刷新页面后重试",
    );
    Error::Forbidden(problem.to_owned())
}

async fn with_token_checked(request: Request) -> Result<Request> {
    let kind = request.headers().get(header::CONTENT_TYPE);
    let is_upload = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/form-data"));
    // An upload is too large to read here, so the browser must vouch for it.
    if request.method().is_safe() || (is_upload && is_same_origin(request.headers()) == Some(true))
    {
        return Ok(request);
    }
    let (parts, body) = request.into_parts();
    let RawBody(body) = RawBody::from_request(Request::new(body), &()).await?;
    let given = form_urlencoded::parse(&body).find(|(name, _)| name == CSRF_FIELD);
    match given.zip(visit::current().csrf_token()) {
        Some(((_, given), right)) if given.as_bytes().ct_eq(right.as_bytes()).into() => {
            Ok(Request::from_parts(parts, Body::from(body)))
        }
        _ => Err(forged()),
    }
}
