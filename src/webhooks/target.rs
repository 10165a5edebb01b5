//! An endpoint's URL and secrets, and the signed call that is made with them.

use std::collections::{BTreeMap, HashMap};

use aws_lc_rs::hmac;
use base64::prelude::*;
use counterfoil_aggregates::webhooks::{Endpoint, MAX_SECRETS, Webhooks};
use counterfoil_aggregates::{TenantId, Timestamp};
use counterfoil_projections::table::Table;
use reqwest::header::HeaderMap;
use secrecy::ExposeSecret;
use sqlx::PgConnection;
use url::Url;

use crate::ledger::Ledger;
use crate::ledger::secrets::SealedSecret;
use crate::outbound::Outbound;
use crate::{Error, Result};

pub(super) fn url_name(endpoint: &str) -> String {
    format!("webhook/{endpoint}/url")
}

/// The names go round, so a new secret overwrites one that no longer signs.
pub(super) fn secret_name(endpoint: &str, number: u64) -> String {
    format!("webhook/{endpoint}/secret/{}", number % MAX_SECRETS)
}

pub(super) fn sealed_names(endpoint: &str) -> impl Iterator<Item = String> {
    let secrets = (0..MAX_SECRETS).map(|number| secret_name(endpoint, number));
    secrets.chain([url_name(endpoint)])
}

pub(super) struct Target {
    pub endpoint: Endpoint,
    /// Secrets that do not open fail this endpoint's attempts, and no other's.
    opened: Result<Opened>,
}

struct Opened {
    url: Url,
    /// Newest first.
    keys: Vec<hmac::Key>,
}

impl Target {
    pub async fn load_all(
        ledger: &Ledger,
        connection: &mut PgConnection,
        tenant: TenantId,
        webhooks: &Webhooks,
        now: Timestamp,
    ) -> Result<BTreeMap<String, Self>> {
        let endpoints = &webhooks.endpoints;
        let names = endpoints.keys().flat_map(|name| sealed_names(name));
        let sql = SealedSecret::select("WHERE tenant_id = $1 AND name = ANY($2)");
        let sealed: HashMap<String, SealedSecret> = sqlx::query(&sql)
            .bind(tenant.0)
            .bind(Vec::from_iter(names))
            .try_map(|row| SealedSecret::read(&row).map(|secret| (secret.name.clone(), secret)))
            .fetch_all(connection)
            .await?
            .into_iter()
            .collect();
        let unseal = |name: String| match sealed.get(&name) {
            Some(secret) => ledger.unseal(tenant, secret.clone()),
            None => Err(Error::Internal(format!("the secret {name} is missing"))),
        };
        let open = |name: &str, endpoint: &Endpoint| {
            let url = String::from_utf8_lossy(unseal(url_name(name))?.expose_secret()).parse();
            let keys = endpoint.signing_secrets(now).map(|number| {
                let secret = unseal(secret_name(name, number))?;
                Ok(hmac::Key::new(hmac::HMAC_SHA256, secret.expose_secret()))
            });
            Ok(Opened {
                url: url
                    .map_err(|_| Error::Internal(format!("the URL of {name} is unreadable")))?,
                keys: keys.collect::<Result<_>>()?,
            })
        };
        let targets = endpoints.iter().map(|(name, endpoint)| {
            let (opened, endpoint) = (open(name, endpoint), endpoint.clone());
            (name.clone(), Self { endpoint, opened })
        });
        Ok(targets.collect())
    }

    pub fn url(&self) -> Option<&Url> {
        self.opened.as_ref().ok().map(|opened| &opened.url)
    }

    /// The reply's status, or why there was none.
    pub async fn call(
        &self,
        outbound: &Outbound,
        id: &str,
        body: String,
        now: Timestamp,
    ) -> Result<u16, String> {
        let Opened { url, keys } = self.opened.as_ref().map_err(Error::to_string)?;
        let timestamp = now.timestamp();
        let signed = format!("{id}.{timestamp}.{body}");
        let signatures: Vec<String> = keys
            .iter()
            .take(self.endpoint.signing_secrets(now).count())
            .map(|key| BASE64_STANDARD.encode(hmac::sign(key, signed.as_bytes())))
            .map(|signature| format!("v1,{signature}"))
            .collect();
        let mut headers = HeaderMap::new();
        for (name, value) in [
            ("content-type", "application/json"),
            ("webhook-id", id),
            ("webhook-timestamp", &timestamp.to_string()),
            ("webhook-signature", &signatures.join(" ")),
        ] {
            let malformed = |_| format!("its {name} is malformed");
            headers.insert(name, value.parse().map_err(malformed)?);
        }
        match outbound.post_for_status(url, headers, body.into()).await {
            Ok(status) => Ok(status.as_u16()),
            Err(error) => Err(error.to_string()),
        }
    }
}
