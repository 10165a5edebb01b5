//! A tenant's webhook endpoints. They share one stream, so that any use case can know who is listening.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::rules::aggregate;
use crate::{Policy, Refusal, Rules, StreamId, TenantId, Timestamp, Verdict};

pub const MAX_ENDPOINTS: usize = 16;
/// How many secrets sign at once. More than two, so that repeating a rotation retires no secret early.
pub const MAX_SECRETS: u64 = 5;
pub const SECRET_OVERLAP: TimeDelta = TimeDelta::days(1);

/// Each name is a bare token, because utoipa overlooks a `literal`.
macro_rules! message_types {
    ($($variant:ident = $name:tt,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[derive(utoipa::ToSchema, strum::Display, strum::EnumString, strum::IntoStaticStr)]
        #[derive(strum::VariantArray)]
        pub enum MessageType {
            $(#[serde(rename = $name)] #[strum(serialize = $name)] $variant,)*
        }
    };
}
message_types! {
    PaymentSucceeded = "payment.succeeded",
    PaymentFailed = "payment.failed",
    PaymentClosed = "payment.closed",
    PaymentCancelled = "payment.cancelled",
    PaymentStranded = "payment.stranded",
    PaymentMismatched = "payment.mismatched",
    PaymentConfirmed = "payment.confirmed",
    RefundSucceeded = "refund.succeeded",
    RefundFailed = "refund.failed",
    IssueOpened = "issue.opened",
    IssueResolved = "issue.resolved",
    CheckpointCreated = "checkpoint.created",
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    /// The URL's scheme, host and port. The rest may carry a token, and stays out of the log.
    pub origin: String,
    /// Every type, if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub types: Option<BTreeSet<MessageType>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub subscription: Subscription,
    /// It answered 410. Its messages are kept until it is enabled.
    pub disabled: bool,
    pub created_at: Timestamp,
    /// The stream's version when it was last saved or enabled.
    pub revision: u64,
    /// The number of its newest secret.
    pub secret: u64,
    /// When each earlier secret stops signing, newest first.
    pub retiring: Vec<Timestamp>,
}

impl Endpoint {
    pub fn wants(&self, kind: MessageType) -> bool {
        let types = self.subscription.types.as_ref();
        types.is_none_or(|types| types.contains(&kind))
    }

    /// The numbers of the secrets that sign at this time, newest first.
    pub fn signing_secrets(&self, now: Timestamp) -> impl Iterator<Item = u64> + use<> {
        let overlapping = self.retiring.iter().filter(|until| now < **until).count();
        (0..=self.secret).rev().take(1 + overlapping)
    }
}

#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WebhookFact {
    /// This also enables it.
    Saved {
        name: String,
        subscription: Subscription,
    },
    Rotated {
        name: String,
    },
    Disabled {
        name: String,
    },
    Enabled {
        name: String,
    },
    Removed {
        name: String,
    },
}

/// Each comes with the name of an endpoint.
#[derive(Clone, Debug, PartialEq)]
pub enum WebhookCommand {
    Save {
        subscription: Subscription,
        url_changed: bool,
    },
    Rotate,
    /// A 410 speaks only of the revision that was called.
    Disable {
        revision: u64,
    },
    Enable,
    Remove,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Webhooks {
    pub version: u64,
    pub endpoints: BTreeMap<String, Endpoint>,
}

aggregate!(Webhooks, "webhook", WebhookFact);

impl Webhooks {
    pub fn id(tenant: TenantId) -> StreamId {
        tenant.stream::<Self>("")
    }

    pub fn endpoint(&self, name: &str) -> Result<&Endpoint, Refusal> {
        self.endpoints.get(name).ok_or(Refusal::NotFound("webhook"))
    }
}

impl Rules for Webhooks {
    type Fact = WebhookFact;
    type Intent = (String, WebhookCommand);

    fn decide(
        &self,
        (name, command): Self::Intent,
        _: Timestamp,
        _: &Policy,
    ) -> Result<Verdict<WebhookFact>, Refusal> {
        let known = self.endpoint(&name);
        Ok(match command {
            WebhookCommand::Save { .. }
                if known.is_err() && self.endpoints.len() >= MAX_ENDPOINTS =>
            {
                return Err(Refusal::TooManyWebhooks(MAX_ENDPOINTS));
            }
            WebhookCommand::Save {
                subscription,
                url_changed,
            } => {
                let same = known.is_ok_and(|known| {
                    known.subscription == subscription && !known.disabled && !url_changed
                });
                Verdict::record_if(!same, WebhookFact::Saved { name, subscription })
            }
            WebhookCommand::Disable { revision } => Verdict::record_if(
                known.is_ok_and(|known| known.revision == revision && !known.disabled),
                WebhookFact::Disabled { name },
            ),
            WebhookCommand::Enable => {
                Verdict::record_if(known?.disabled, WebhookFact::Enabled { name })
            }
            WebhookCommand::Rotate => {
                known.and(Ok(Verdict::record(WebhookFact::Rotated { name })))?
            }
            WebhookCommand::Remove => {
                known.and(Ok(Verdict::record(WebhookFact::Removed { name })))?
            }
        })
    }

    fn evolve(&mut self, at: Timestamp, fact: WebhookFact) {
        match fact {
            WebhookFact::Saved { name, subscription } => {
                let endpoint = self.endpoints.entry(name).or_insert(Endpoint {
                    created_at: at,
                    ..Endpoint::default()
                });
                endpoint.subscription = subscription;
                (endpoint.disabled, endpoint.revision) = (false, self.version);
            }
            WebhookFact::Rotated { name } => {
                self.endpoints.entry(name).and_modify(|endpoint| {
                    endpoint.secret += 1;
                    endpoint.retiring.insert(0, at + SECRET_OVERLAP);
                    endpoint.retiring.truncate(MAX_SECRETS as usize - 1);
                });
            }
            WebhookFact::Disabled { name } => {
                let endpoint = self.endpoints.entry(name);
                endpoint.and_modify(|endpoint| endpoint.disabled = true);
            }
            WebhookFact::Enabled { name } => {
                self.endpoints.entry(name).and_modify(|endpoint| {
                    (endpoint.disabled, endpoint.revision) = (false, self.version);
                });
            }
            WebhookFact::Removed { name } => drop(self.endpoints.remove(&name)),
        }
    }
}

#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckpointFact {
    Created { position: i64 },
}

/// That a day's checkpoint was announced. Its key is the date, so all nodes together announce one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DailyCheckpoint {
    pub version: u64,
    pub position: i64,
}

aggregate!(DailyCheckpoint, "checkpoint", CheckpointFact);

impl Rules for DailyCheckpoint {
    type Fact = CheckpointFact;
    /// The position that was signed.
    type Intent = i64;

    fn decide(
        &self,
        position: i64,
        _: Timestamp,
        _: &Policy,
    ) -> Result<Verdict<CheckpointFact>, Refusal> {
        let created = CheckpointFact::Created { position };
        Ok(Verdict::record_if(!self.exists(), created))
    }

    fn evolve(&mut self, _: Timestamp, CheckpointFact::Created { position }: CheckpointFact) {
        self.position = position;
    }
}
