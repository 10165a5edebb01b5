//! Huifu's signatures: RSASSA-PKCS1-v1_5 with SHA-256, over `data` with its top level sorted.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, PublicKey};
use aws_lc_rs::signature::{ParsedPublicKey, RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256};
use base64::prelude::*;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use crate::channels::wire::Fields;
use crate::channels::{Account, Invalid};

const MODULUS_BYTES: std::ops::RangeInclusive<usize> = 256..=1024;
const BAD_PRIVATE_KEY: &str =
    "must be an unencrypted PKCS#8 RSA private key of 2048 bits or more, in PEM or Base64";
const BAD_PUBLIC_KEY: &str = "must be an RSA public key of 2048 bits or more, in PEM or Base64";

/// A signature takes about a millisecond, so it runs off the async threads, one to a core.
static SIGNERS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get)));

pub struct Keys {
    ours: Arc<KeyPair>,
    theirs: ParsedPublicKey,
}

impl Keys {
    pub fn new(account: &Account<'_>) -> Result<Self, Invalid> {
        let ours = private_key(&account.secret("private_key")?);
        let theirs = public_key(&account.secret("channel_public_key")?)
            .and_then(|key| ParsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key).ok());
        Ok(Self {
            ours: Arc::new(ours.ok_or_else(|| Invalid::new("private_key", BAD_PRIVATE_KEY))?),
            theirs: theirs.ok_or_else(|| Invalid::new("channel_public_key", BAD_PUBLIC_KEY))?,
        })
    }

    pub async fn sign(&self, text: String) -> Option<String> {
        let (key, turn) = (self.ours.clone(), SIGNERS.acquire().await.ok()?);
        let signing = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let mut signature = vec![0; key.public_modulus_len()];
            let random = SystemRandom::new();
            key.sign(&RSA_PKCS1_SHA256, &random, text.as_bytes(), &mut signature)
                .ok()?;
            Some(BASE64_STANDARD.encode(signature))
        });
        signing.await.ok()?
    }

    pub fn verifies(&self, text: &str, signature: &str) -> bool {
        let signature = BASE64_STANDARD.decode(signature);
        signature.is_ok_and(|bytes| self.theirs.verify_sig(text.as_bytes(), &bytes).is_ok())
    }

    /// The bytes on the wire need not be the signed text, and Huifu's SDKs differ on signing nulls.
    pub fn open_reply(&self, data: &RawValue, signature: &str) -> Option<Fields> {
        let fields = serde_json::from_str(data.get()).ok()?;
        let as_sorted =
            |nulls| sorted(&fields, nulls).is_some_and(|text| self.verifies(&text, signature));
        let holds = self.verifies(data.get(), signature) || as_sorted(true) || as_sorted(false);
        holds.then_some(fields)
    }
}

fn sorted(fields: &Fields, with_nulls: bool) -> Option<String> {
    let members = fields.0.iter();
    let members = members.filter(|(_, value)| with_nulls || value.get() != "null");
    let members: std::collections::BTreeMap<_, _> = members.collect();
    compact(&serde_json::to_string(&members).ok()?)
}

/// Drops whitespace and needless escapes. Parsing would also reorder nested keys and turn `0.00` into `0.0`.
fn compact(json: &str) -> Option<String> {
    let (mut compacted, mut rest) = (String::with_capacity(json.len()), json);
    loop {
        let (between, quoted) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
        compacted.extend(between.split_ascii_whitespace());
        let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
        let Some(string) = strings.next() else {
            return Some(compacted);
        };
        compacted += &serde_json::to_string(&string.ok()?).ok()?;
        rest = &quoted[strings.byte_offset()..];
    }
}

pub fn normalize_private_key(text: &str) -> Result<String, &'static str> {
    let der = private_key(text).and_then(|key| key.as_der().ok());
    Ok(BASE64_STANDARD.encode(der.ok_or(BAD_PRIVATE_KEY)?.as_ref()))
}

pub fn normalize_public_key(text: &str) -> Result<String, &'static str> {
    Ok(BASE64_STANDARD.encode(public_key(text).ok_or(BAD_PUBLIC_KEY)?))
}

fn private_key(text: &str) -> Option<KeyPair> {
    KeyPair::from_pkcs8(&der(text)?).ok()
}

fn public_key(text: &str) -> Option<PublicKey> {
    let key = PublicKey::from_der(&der(text)?).ok()?;
    MODULUS_BYTES.contains(&key.modulus_len()).then_some(key)
}

/// PEM is Base64 between two labels, each set in five dashes.
fn der(text: &str) -> Option<Vec<u8>> {
    let base64 = text.split("-----").nth(2).unwrap_or(text);
    let base64: String = base64.split_ascii_whitespace().collect();
    BASE64_STANDARD.decode(base64).ok()
}
