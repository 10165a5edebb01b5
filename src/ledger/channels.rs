//! Configuring channels and their merchants, and what a channel means for the rules.

use std::collections::BTreeMap;

use counterfoil_aggregates::channel::{Channel, ChannelCommand, ChannelConfig, EXTERNAL, Merchant};
use counterfoil_aggregates::issue::Subject;
use counterfoil_aggregates::{Capabilities, Policy, TenantId, Timings};
use counterfoil_projections::directory::Listing;
use counterfoil_projections::table::{Statement, Working};
use counterfoil_projections::{Tracked, table};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::consequences::raise;
use super::input::{Name, Text, owned};
use super::{Caller, Ledger, accounts};
use crate::channels::{RawSettings, kinds, provider};
use crate::statements::fetch;
use crate::store::{Stop, Unit, timely};
use crate::{Error, Result};

const BUILT_IN_TIMEZONE: &str = "Asia/Shanghai";

#[derive(Clone, Deserialize, ToSchema)]
pub struct ChannelSettings {
    pub kind: Name,
    /// An IANA name. It decides which day a payment belongs to.
    pub timezone: Option<Text>,
    /// On Huifu: import each day's statement once it is ready. False, if absent.
    pub fetch_statements: Option<bool>,
    /// The settings of that kind.
    #[serde(flatten)]
    #[schema(value_type = BTreeMap<String, String>)]
    pub settings: RawSettings,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Channel)]
pub struct ChannelView {
    pub name: String,
    pub kind: String,
    pub timezone: String,
    pub paused: bool,
    pub fetch_statements: bool,
    /// It has a payment, which fixes its kind and account.
    pub in_use: bool,
    /// Its settings, apart from its keys.
    pub account: BTreeMap<String, String>,
    /// Where a built-in channel sends its callbacks, if the service has a `--public-url`.
    pub callback_url: Option<String>,
    pub version: u64,
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MerchantSettings {
    pub name: Option<Text>,
    /// Kept outside the log, so that it can be erased.
    pub phone: Option<Text>,
    pub r#type: Option<Text>,
    /// Whether it takes new payments. True, if absent.
    pub collecting: Option<bool>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Merchant)]
pub struct MerchantView {
    pub merchant_id: String,
    pub name: Option<String>,
    pub phone: Option<String>,
    pub r#type: Option<String>,
    pub collecting: bool,
}

table! {
    "merchant_contact", key "channel, merchant_id";
    pub struct Contact {
        pub channel: String,
        pub merchant_id: String,
        pub phone: Option<String>,
    }
}

impl Working for Contact {
    fn write(rows: Vec<Self>, statement: &mut Statement) {
        statement.upsert_latest(rows, |row| (row.channel.clone(), row.merchant_id.clone()));
    }
}

/// The time zone of a channel that names none.
pub fn usual_zone(kind: &str) -> &'static str {
    provider(kind).map_or("UTC", |_| BUILT_IN_TIMEZONE)
}

/// For a `channel` field in a body.
pub fn unknown() -> Error {
    Error::invalid("channel", "names no configured channel")
}

pub fn named(unit: &mut Unit, name: &str) -> Result<Tracked<Channel>, Stop> {
    unit.get(unit.id::<Channel>(name))
}

pub fn policy_of(unit: &mut Unit, channel: &str) -> Result<Policy, Stop> {
    Ok(policy(unit.timings, &named(unit, channel)?.state)?)
}

pub fn policy(timings: Timings, channel: &Channel) -> Result<Policy> {
    let kind = &channel.config.kind;
    let capabilities = match provider(kind) {
        Some(provider) => provider.capabilities(),
        None if channel.is_external() => Capabilities::EXTERNAL,
        None => {
            return Err(Error::Unavailable(format!(
                "this release does not know the channel kind {kind}; upgrade this node"
            )));
        }
    };
    Ok(Policy {
        timings,
        capabilities,
        paused: channel.paused,
    })
}

pub fn configure(unit: &mut Unit, config: ChannelConfig) -> Result<Tracked<Channel>, Stop> {
    let name = config.name.clone();
    let verdict =
        unit.record::<Channel>(unit.id::<Channel>(&name), ChannelCommand::Configure(config))?;
    raise(unit, &Subject::new(&name, &name), verdict.findings, &[])?;
    unit.keep(Listing::of::<Channel>(&name));
    named(unit, &name)
}

impl Ledger {
    pub async fn configure_channel(
        &self,
        caller: &Caller,
        name: Name,
        asked: ChannelSettings,
    ) -> Result<ChannelView> {
        let provider = provider(&asked.kind);
        if provider.is_none() && *asked.kind != EXTERNAL {
            let kinds: Vec<_> = kinds().chain([EXTERNAL]).collect();
            return Err(Error::invalid(
                "kind",
                format!("must be one of {}", kinds.join(", ")),
            ));
        }
        if let (None, Some(setting)) = (provider, asked.settings.keys().next()) {
            return Err(Error::invalid(
                setting,
                "is not a setting of an external channel",
            ));
        }
        let timezone = owned(&asked.timezone).unwrap_or_else(|| usual_zone(&asked.kind).to_owned());
        if timezone.parse::<chrono_tz::Tz>().is_err() {
            return Err(Error::invalid(
                "timezone",
                "must be an IANA time zone, such as Asia/Shanghai",
            ));
        }
        let settings = match provider {
            Some(provider) => Some(self.read_settings(provider, asked.settings).await?),
            None => None,
        };
        let keys = self.seal_keys(caller.tenant, &name, settings.as_ref());
        let mut config = ChannelConfig {
            name: name.to_string(),
            kind: asked.kind.to_string(),
            timezone,
            ..ChannelConfig::default()
        };
        if asked.fetch_statements == Some(true) {
            fetch::turn_on(&mut config)?;
        }
        if let Some(settings) = settings {
            config.account = settings.account;
            config.keys_digest = Some(settings.keys_digest);
            config.callback_id = Some(hex::encode(rand::random::<[u8; 16]>()));
        }
        let case = move |unit: &mut Unit| {
            let mut config = config.clone();
            // Payments that are under way have told the channel the URL that it has.
            let known = unit.find::<Channel>(unit.id::<Channel>(&config.name))?;
            config.callback_id = known
                .and_then(|known| known.config.callback_id.clone())
                .or(config.callback_id);
            accounts::keep(unit, &config, &keys)?;
            configure(unit, config)
        };
        Ok(self.show_channel(caller.tenant, &self.submit(caller, case).await?))
    }

    pub async fn pause_channel(
        &self,
        caller: &Caller,
        name: &str,
        paused: bool,
    ) -> Result<ChannelView> {
        let id = caller.tenant.stream::<Channel>(name);
        let case = move |unit: &mut Unit| {
            unit.record::<Channel>(id, ChannelCommand::SetPaused(paused))?;
            unit.get::<Channel>(id)
        };
        Ok(self.show_channel(caller.tenant, &self.submit(caller, case).await?))
    }

    pub fn show_channel(&self, tenant: TenantId, channel: &Tracked<Channel>) -> ChannelView {
        let config = &channel.config;
        ChannelView {
            name: config.name.clone(),
            kind: config.kind.clone(),
            timezone: config.timezone.clone(),
            paused: channel.paused,
            fetch_statements: fetch::is_on(config),
            in_use: channel.used,
            account: config.account.clone(),
            callback_url: self.callback_url(tenant, config),
            version: channel.version,
        }
    }

    pub async fn save_merchant(
        &self,
        caller: &Caller,
        channel: &str,
        merchant_id: Name,
        asked: MerchantSettings,
    ) -> Result<MerchantView> {
        let (merchant_id, phone) = (merchant_id.to_string(), owned(&asked.phone));
        let merchant = Merchant {
            name: owned(&asked.name),
            kind: owned(&asked.r#type),
            collecting: asked.collecting.unwrap_or(true),
        };
        let known = self
            .phones(caller.tenant, channel, Some(&merchant_id))
            .await?
            .pop();
        let contact_changed = known.map(|(_, phone)| phone) != phone;
        let view = MerchantView::of(&merchant_id, &merchant, phone.clone());
        let channel = channel.to_owned();
        let case = move |unit: &mut Unit| {
            let save = ChannelCommand::SaveMerchant {
                merchant_id: merchant_id.clone(),
                merchant: merchant.clone(),
                contact_changed,
            };
            unit.record::<Channel>(unit.id::<Channel>(&channel), save)?;
            unit.keep(Contact {
                channel: channel.clone(),
                merchant_id: merchant_id.clone(),
                phone: phone.clone(),
            });
            Ok(())
        };
        self.submit(caller, case).await.map(|()| view)
    }

    pub async fn merchants(&self, tenant: TenantId, channel: &str) -> Result<Vec<MerchantView>> {
        let merchants = &self.get::<Channel>(tenant, channel).await?.merchants;
        let mut phones: foldhash::HashMap<_, _> = self
            .phones(tenant, channel, None)
            .await?
            .into_iter()
            .collect();
        Ok(merchants
            .iter()
            .map(|(id, merchant)| MerchantView::of(id, merchant, phones.remove(id)))
            .collect())
    }

    async fn phones(
        &self,
        tenant: TenantId,
        channel: &str,
        merchant_id: Option<&str>,
    ) -> Result<Vec<(String, String)>> {
        let query = sqlx::query_as(
            "SELECT merchant_id, phone FROM merchant_contact
             WHERE tenant_id = $1 AND channel = $2 AND ($3::text IS NULL OR merchant_id = $3) AND phone IS NOT NULL",
        );
        timely(async {
            Ok(query
                .bind(tenant.0)
                .bind(channel)
                .bind(merchant_id)
                .fetch_all(self.store.pool())
                .await?)
        })
        .await
    }
}

impl MerchantView {
    fn of(merchant_id: &str, merchant: &Merchant, phone: Option<String>) -> Self {
        Self {
            merchant_id: merchant_id.to_owned(),
            name: merchant.name.clone(),
            phone,
            r#type: merchant.kind.clone(),
            collecting: merchant.collecting,
        }
    }
}
