//! A channel account and its merchants. Keys and phone numbers live outside the log.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::issue::{Finding, IssueType};
use crate::rules::aggregate;
use crate::{Policy, Refusal, Rules, Timestamp, Verdict};

pub const EXTERNAL: &str = "external";
pub const MAX_MERCHANTS: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChannelConfig {
    pub name: String,
    pub kind: String,
    /// Whose account this is and where it is reached. Fixed once the channel has a payment.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub account: BTreeMap<String, String>,
    /// Settings that may change at any time.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, String>,
    pub timezone: String,
    /// Changes when the keys do, and reveals nothing of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys_digest: Option<String>,
    /// The random part of its callback URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub callback_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Merchant {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// It takes new payments.
    pub collecting: bool,
}

#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ChannelFact {
    Configured(ChannelConfig),
    /// It took its first payment, which fixes its account.
    Used {},
    Paused {},
    Resumed {},
    MerchantSaved {
        merchant_id: String,
        merchant: Merchant,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum ChannelCommand {
    Configure(ChannelConfig),
    Use,
    SetPaused(bool),
    /// `contact_changed` is about the phone number, which only the ledger sees.
    SaveMerchant {
        merchant_id: String,
        merchant: Merchant,
        contact_changed: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Channel {
    pub version: u64,
    pub config: ChannelConfig,
    pub used: bool,
    pub paused: bool,
    pub merchants: BTreeMap<String, Merchant>,
}

aggregate!(Channel, "channel", ChannelFact);

impl Rules for Channel {
    type Fact = ChannelFact;
    type Intent = ChannelCommand;

    fn decide(
        &self,
        command: ChannelCommand,
        _: Timestamp,
        _: &Policy,
    ) -> Result<Verdict<ChannelFact>, Refusal> {
        match command {
            ChannelCommand::Configure(config) => self.configure(config),
            _ if !self.exists() => Err(Refusal::NotFound("channel")),
            ChannelCommand::Use => Ok(Verdict::record_if(!self.used, ChannelFact::Used {})),
            ChannelCommand::SetPaused(true) => {
                Ok(Verdict::record_if(!self.paused, ChannelFact::Paused {}))
            }
            ChannelCommand::SetPaused(false) => {
                Ok(Verdict::record_if(self.paused, ChannelFact::Resumed {}))
            }
            ChannelCommand::SaveMerchant {
                merchant_id,
                merchant,
                contact_changed,
            } => {
                let known = self.merchants.get(&merchant_id);
                if known.is_none() && self.merchants.len() >= MAX_MERCHANTS {
                    return Err(Refusal::TooManyMerchants(MAX_MERCHANTS));
                }
                let changed = contact_changed || known != Some(&merchant);
                Ok(Verdict::record_if(
                    changed,
                    ChannelFact::MerchantSaved {
                        merchant_id,
                        merchant,
                    },
                ))
            }
        }
    }

    fn evolve(&mut self, _: Timestamp, fact: ChannelFact) {
        match fact {
            ChannelFact::Configured(config) => self.config = config,
            ChannelFact::Used {} => self.used = true,
            ChannelFact::Paused {} => self.paused = true,
            ChannelFact::Resumed {} => self.paused = false,
            ChannelFact::MerchantSaved {
                merchant_id,
                merchant,
            } => {
                self.merchants.insert(merchant_id, merchant);
            }
        }
    }
}

impl Channel {
    pub fn is_external(&self) -> bool {
        self.config.kind == EXTERNAL
    }

    fn configure(&self, config: ChannelConfig) -> Result<Verdict<ChannelFact>, Refusal> {
        let current = &self.config;
        let mut findings = Vec::new();
        if self.used {
            // Otherwise an admin could point the channel at a server that calls anything paid.
            if config.kind != current.kind {
                return Err(Refusal::ChannelInUse("kind".to_owned()));
            }
            let mut settings = config.account.keys().chain(current.account.keys());
            if let Some(changed) =
                settings.find(|name| config.account.get(*name) != current.account.get(*name))
            {
                return Err(Refusal::ChannelInUse(changed.clone()));
            }
            // Removing and adding count too, or keys could be swapped unseen in two steps.
            if config.keys_digest != current.keys_digest {
                let [before, after] =
                    [current, &config].map(|side| side.keys_digest.as_deref().unwrap_or("none"));
                let finding = Finding::new(
                    IssueType::ChannelKeysChanged,
                    "The keys of a channel that has payments were changed.",
                );
                findings.push(finding.comparing(before, after));
            }
        }
        Ok(Verdict {
            findings,
            ..Verdict::record_if(config != *current, ChannelFact::Configured(config))
        })
    }
}
