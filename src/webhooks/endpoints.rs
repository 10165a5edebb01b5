//! Saving, rotating, enabling, removing and listing endpoints.

use std::collections::BTreeSet;

use base64::prelude::*;
use chrono::{DateTime, Utc};
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::webhooks::{MessageType, Subscription, WebhookCommand, Webhooks};
use counterfoil_projections::directory::Listing;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::announce::make_due;
use super::target::{Target, sealed_names, secret_name, url_name};
use super::trouble;
use crate::ledger::input::{Name, Words};
use crate::ledger::{Caller, Ledger};
use crate::store::{Stop, Unit, timely};
use crate::{Error, Result};

const SECRET_BYTES: usize = 32;
const UNDELIVERED: &str = "
    SELECT count(*) FILTER (WHERE status = 'pending'), count(*) FILTER (WHERE status = 'failed')
    FROM webhook_delivery WHERE tenant_id = $1 AND endpoint = $2 AND status <> 'delivered'";

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EndpointSettings {
    pub url: Words,
    /// Every type, if absent.
    #[schema(value_type = Option<Vec<MessageType>>)]
    pub types: Option<BTreeSet<MessageType>>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Webhook)]
pub struct EndpointView {
    pub name: String,
    /// Only an admin sees its path and query, which may carry a token.
    pub url: String,
    /// Every type, if null.
    pub types: Option<BTreeSet<MessageType>>,
    /// It answered 410. Its messages are kept until it is enabled.
    pub disabled: bool,
    /// Deliveries that are waiting for an attempt.
    pub pending: i64,
    /// Deliveries whose retries have ended.
    pub failed: i64,
    pub created_at: DateTime<Utc>,
    /// When the secret before the last rotation stops signing.
    pub previous_secret_expires_at: Option<DateTime<Utc>>,
    /// Shown once: when the endpoint is created, and on each rotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

/// Returns whether anything changed.
pub(super) fn change(unit: &mut Unit, name: &str, command: WebhookCommand) -> Result<bool, Stop> {
    let verdict = unit.record::<Webhooks>(Webhooks::id(unit.tenant), (name.to_owned(), command))?;
    Ok(!verdict.facts.is_empty())
}

/// The secret as its owner is shown it.
fn issue_secret(ledger: &Ledger, unit: &mut Unit, name: &str) -> Result<String, Stop> {
    let webhooks = unit.get::<Webhooks>(Webhooks::id(unit.tenant))?;
    let secret: [u8; SECRET_BYTES] = rand::random();
    let sealed_as = secret_name(name, webhooks.endpoint(name)?.secret);
    unit.keep(ledger.seal(unit.tenant, &sealed_as, &secret)?);
    Ok(format!("whsec_{}", BASE64_STANDARD.encode(secret)))
}

impl Ledger {
    /// Creates or changes an endpoint, and enables it.
    pub async fn save_webhook(
        &self,
        caller: &Caller,
        name: Name,
        asked: EndpointSettings,
    ) -> Result<EndpointView> {
        if asked.types.as_ref().is_some_and(BTreeSet::is_empty) {
            let problem = "must not be empty; leave it out for every type";
            return Err(Error::invalid("types", problem));
        }
        let url = self.outbound.check(&asked.url).await;
        let url =
            url.map_err(|error| Error::invalid("url", format!("is not accepted: {error}")))?;
        let sealed_url = self.seal(caller.tenant, &url_name(&name), url.as_str().as_bytes())?;
        let known = self.secret(caller.tenant, &sealed_url.name).await?;
        let save = WebhookCommand::Save {
            url_changed: known.is_none_or(|known| known.expose_secret() != url.as_str().as_bytes()),
            subscription: Subscription {
                origin: url.origin().ascii_serialization(),
                types: asked.types,
            },
        };
        self.change_webhook(caller, &name, move |ledger, unit, name| {
            let before = unit.find::<Webhooks>(Webhooks::id(unit.tenant))?;
            if change(unit, name, save.clone())? {
                unit.keep(sealed_url.clone());
                unit.keep(Listing::of::<Webhooks>(""));
                make_due(unit, name);
            }
            let is_new = before.is_none_or(|before| before.endpoint(name).is_err());
            is_new.then(|| issue_secret(ledger, unit, name)).transpose()
        })
        .await
    }

    pub async fn rotate_webhook(&self, caller: &Caller, name: &str) -> Result<EndpointView> {
        self.change_webhook(caller, name, |ledger, unit, name| {
            change(unit, name, WebhookCommand::Rotate)?;
            issue_secret(ledger, unit, name).map(Some)
        })
        .await
    }

    /// Sends what was kept since it answered 410.
    pub async fn enable_webhook(&self, caller: &Caller, name: &str) -> Result<EndpointView> {
        self.change_webhook(caller, name, |_, unit, name| {
            change(unit, name, WebhookCommand::Enable)?;
            make_due(unit, name);
            Ok(None)
        })
        .await
    }

    /// Its deliveries stay, and an endpoint that takes its name takes them over.
    pub async fn remove_webhook(&self, caller: &Caller, name: &str) -> Result<()> {
        let (ledger, name) = (self.clone(), name.to_owned());
        self.submit(caller, move |unit| {
            change(unit, &name, WebhookCommand::Remove)?;
            // Overwritten, because one statement cannot both delete a row and save it anew.
            for sealed in sealed_names(&name) {
                unit.keep(ledger.seal(unit.tenant, &sealed, &[])?);
            }
            trouble::clear(unit, &name, "The endpoint was removed.")
        })
        .await
    }

    /// `case` gives the secret that it issued, if any.
    async fn change_webhook(
        &self,
        caller: &Caller,
        name: &str,
        case: impl Fn(&Ledger, &mut Unit, &str) -> Result<Option<String>, Stop> + Send + 'static,
    ) -> Result<EndpointView> {
        let (ledger, owned) = (self.clone(), name.to_owned());
        let changed = self.submit(caller, move |unit| case(&ledger, unit, &owned));
        Ok(EndpointView {
            secret: changed.await?,
            ..self.webhook(caller, name).await?
        })
    }

    pub async fn webhook(&self, caller: &Caller, name: &str) -> Result<EndpointView> {
        let mut found = self.show_webhooks(caller, Some(name)).await?;
        found.pop().ok_or(Error::not_found("webhook"))
    }

    /// Every endpoint, by name.
    pub async fn webhooks(&self, caller: &Caller) -> Result<Vec<EndpointView>> {
        self.show_webhooks(caller, None).await
    }

    async fn show_webhooks(
        &self,
        caller: &Caller,
        only: Option<&str>,
    ) -> Result<Vec<EndpointView>> {
        let (tenant, now) = (caller.tenant, Utc::now());
        let Some(webhooks) = self.find::<Webhooks>(tenant, Webhooks::id(tenant)).await? else {
            return Ok(Vec::new());
        };
        timely(async {
            let mut connection = self.store.pool().acquire().await?;
            let mut targets =
                Target::load_all(self, &mut connection, tenant, &webhooks, now).await?;
            targets.retain(|name, _| only.is_none_or(|only| only == name));
            let mut views = Vec::new();
            for (name, target) in targets {
                let counting = sqlx::query_as(UNDELIVERED).bind(tenant.0).bind(&name);
                let (pending, failed) = counting.fetch_one(&mut *connection).await?;
                let url = target
                    .url()
                    .filter(|_| caller.role.may(Permission::Configure));
                let (url, endpoint) = (url.map(ToString::to_string), target.endpoint);
                let expiry = endpoint.retiring.first().filter(|until| now < **until);
                views.push(EndpointView {
                    name,
                    url: url.unwrap_or(endpoint.subscription.origin),
                    types: endpoint.subscription.types,
                    disabled: endpoint.disabled,
                    pending,
                    failed,
                    created_at: endpoint.created_at,
                    previous_secret_expires_at: expiry.copied(),
                    secret: None,
                });
            }
            Ok(views)
        })
        .await
    }
}
