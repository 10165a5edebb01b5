//! A channel's settings: split into what the log may hold and what is sealed, and joined again.

use std::collections::BTreeMap;

use argon2::Argon2;
use secrecy::{ExposeSecret, SecretSlice};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

use super::terms::check_identifier;
use super::{Account, Invalid};

pub const BASE_URL: &str = "base_url";
const MAX_ACCOUNT_FIELD: usize = 32;
const MAX_URL_BYTES: usize = 500;
const DIGEST_BYTES: usize = 16;

pub type RawSettings = serde_json::Map<String, Value>;

#[derive(Debug)]
pub struct Settings {
    /// For `ChannelConfig::account`. It always has `base_url`.
    pub account: BTreeMap<String, String>,
    /// To be sealed.
    pub secrets: SecretSlice<u8>,
    /// For `ChannelConfig::keys_digest`. It does not depend on the secret key, which rotates.
    pub keys_digest: String,
    /// A `base_url` other than the provider's own. Pass it to `Outbound::check`.
    pub custom_url: Option<String>,
}

/// The settings that a provider takes, besides `base_url`. All are required.
pub struct Form {
    pub account: &'static [&'static str],
    pub secrets: &'static [(&'static str, Normalize)],
    pub base_url: &'static str,
}

/// Gives one spelling of a key, so that another spelling is no change of keys, or says what is wrong.
pub type Normalize = fn(&str) -> Result<String, &'static str>;

impl Form {
    pub fn read(&self, raw: &RawSettings) -> Result<Settings, Invalid> {
        let mut known = self.account.to_vec();
        known.extend(self.secrets.iter().map(|(name, _)| name));
        known.push(BASE_URL);
        if let Some(unknown) = raw.keys().find(|name| !known.contains(&name.as_str())) {
            let problem = format!("is not a setting; this kind takes {}", known.join(", "));
            return Err(Invalid::new(unknown, problem));
        }
        let required = |name| text(raw, name)?.ok_or_else(|| Invalid::new(name, "is required"));
        let (mut account, mut secrets) = (BTreeMap::new(), BTreeMap::new());
        for &name in self.account {
            let value = required(name)?;
            check_identifier(name, value, MAX_ACCOUNT_FIELD)?;
            account.insert(name.to_owned(), value.to_owned());
        }
        for &(name, normalize) in self.secrets {
            let key = normalize(required(name)?).map_err(|problem| Invalid::new(name, problem))?;
            secrets.insert(name, key);
        }
        let base_url = base_url(text(raw, BASE_URL)?.unwrap_or(self.base_url))?;
        account.insert(BASE_URL.to_owned(), base_url.clone());
        let secrets = serde_json::to_vec(&secrets).expect("strings serialize");
        Ok(Settings {
            keys_digest: keys_digest(&account, &secrets),
            custom_url: (base_url != self.base_url).then_some(base_url),
            secrets: secrets.into(),
            account,
        })
    }
}

fn text<'a>(raw: &'a RawSettings, name: &str) -> Result<Option<&'a str>, Invalid> {
    match raw.get(name) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) if !text.trim().is_empty() => Ok(Some(text)),
        Some(_) => Err(Invalid::new(name, "must be a string, and not empty")),
    }
}

/// It goes into the log, so it may carry no credentials.
fn base_url(text: &str) -> Result<String, Invalid> {
    let url = Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().or(url.query()).or(url.fragment()).is_none()
            && url.as_str().len() <= MAX_URL_BYTES
    });
    let problem = format!(
        "must be an http or https URL of at most {MAX_URL_BYTES} bytes, \
         with no credentials, query or fragment"
    );
    let url = url.ok_or_else(|| Invalid::new(BASE_URL, problem))?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

/// Auditors see it, and a shared key may be short, so guesses are made slow. A stored format.
fn keys_digest(account: &BTreeMap<String, String>, secrets: &[u8]) -> String {
    let salt = Sha256::digest(serde_json::to_vec(account).expect("strings serialize"));
    let mut digest = [0; DIGEST_BYTES];
    Argon2::default()
        .hash_password_into(secrets, &salt, &mut digest)
        .expect("the lengths suit Argon2");
    hex::encode(digest)
}

impl Account<'_> {
    pub(super) fn setting(&self, name: &str) -> Result<String, Invalid> {
        let value = self.account.get(name).cloned();
        value.ok_or_else(|| Invalid::new(name, "is missing from the stored account"))
    }

    pub(super) fn base_url(&self) -> Result<String, Invalid> {
        self.setting(BASE_URL)
    }

    pub(super) fn secret(&self, name: &str) -> Result<String, Invalid> {
        serde_json::from_slice::<BTreeMap<String, String>>(self.secrets.expose_secret())
            .ok()
            .and_then(|mut secrets| secrets.remove(name))
            .ok_or_else(|| Invalid::new(name, "is missing from the stored secrets"))
    }
}
