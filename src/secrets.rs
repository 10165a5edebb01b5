//! The secret key, and what is sealed under it. How keys are derived and laid out is a stored format.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hkdf::{HKDF_SHA256, Prk, Salt};
use base64::prelude::*;
use secrecy::SecretSlice;
use secrecy::zeroize::Zeroizing;

const KEY_BYTES: usize = 32;
const KEY_ID_BYTES: usize = 8;
const SALT: &[u8] = b"counterfoil";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SecretError {
    #[error(
        "secret key {0} is not 32 bytes in Base64; `counterfoil secret generate` prints one that is"
    )]
    MalformedKey(usize),
    #[error("this secret was sealed under key {0}, which is not among the secret keys")]
    UnknownKey(String),
    #[error("this secret was altered, or belongs to another record")]
    Altered,
}

/// AES-256-GCM: a random 12-byte nonce, the encrypted bytes, then the tag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sealed {
    pub key_id: String,
    pub ciphertext: Vec<u8>,
}

/// One or more keys: the first encrypts, and all decrypt.
#[derive(Clone)]
pub struct Keyring(Arc<[Key]>);

struct Key {
    id: String,
    root: Prk,
    cipher: LessSafeKey,
}

impl Keyring {
    /// A new key, in Base64.
    pub fn generate() -> String {
        BASE64_STANDARD.encode(random::<KEY_BYTES>())
    }

    /// The id of the key that encrypts. It reveals nothing of the key.
    pub fn key_id(&self) -> &str {
        &self.0[0].id
    }

    pub fn key_ids(&self) -> Vec<&str> {
        self.0.iter().map(|key| key.id.as_str()).collect()
    }

    /// `context` names the record, so that a ciphertext copied to another one does not open.
    pub fn seal(&self, context: &[u8], plain: &[u8]) -> Sealed {
        let key = &self.0[0];
        let nonce = random::<NONCE_LEN>();
        let mut bytes = plain.to_vec();
        let tag = key
            .cipher
            .seal_in_place_separate_tag(Nonce::from(&nonce), Aad::from(context), &mut bytes)
            .expect("a secret is far below AES-GCM's 64 GiB limit");
        Sealed {
            key_id: key.id.clone(),
            ciphertext: [&nonce, bytes.as_slice(), tag.as_ref()].concat(),
        }
    }

    pub fn open(&self, context: &[u8], sealed: &Sealed) -> Result<SecretSlice<u8>, SecretError> {
        let key = self.0.iter().find(|key| key.id == sealed.key_id);
        let key = key.ok_or_else(|| SecretError::UnknownKey(sealed.key_id.clone()))?;
        let parts = sealed.ciphertext.split_first_chunk::<NONCE_LEN>();
        let (nonce, encrypted) = parts.ok_or(SecretError::Altered)?;
        let mut bytes = Zeroizing::new(encrypted.to_vec());
        key.cipher
            .open_in_place(Nonce::from(nonce), Aad::from(context), &mut bytes)
            .map(|plain| plain.to_vec().into())
            .map_err(|_| SecretError::Altered)
    }

    /// A key for one purpose. It comes from the first key, so it changes when that does.
    pub fn derive(&self, purpose: &str) -> [u8; 32] {
        let first = self.derive_each(purpose).next();
        first.expect("a keyring has a key")
    }

    /// The same from each key in turn, to check what was made before a rotation.
    pub fn derive_each(&self, purpose: &str) -> impl Iterator<Item = [u8; 32]> {
        let keys = self.0.iter();
        keys.map(move |key| expand(&key.root, &[b"derive/", purpose.as_bytes()]))
    }
}

impl FromStr for Keyring {
    type Err = SecretError;

    fn from_str(list: &str) -> Result<Self, SecretError> {
        list.split(',')
            .zip(1..)
            .map(|(text, place)| Key::parse(text).ok_or(SecretError::MalformedKey(place)))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Keyring").field(&self.key_ids()).finish()
    }
}

impl Key {
    fn parse(text: &str) -> Option<Self> {
        let bytes = Zeroizing::new(BASE64_STANDARD.decode(text.trim()).ok()?);
        if bytes.len() != KEY_BYTES {
            return None;
        }
        let root = Salt::new(HKDF_SHA256, SALT).extract(&bytes);
        let cipher = UnboundKey::new(&AES_256_GCM, &expand(&root, &[b"seal"])).ok()?;
        Some(Self {
            id: hex::encode(&expand(&root, &[b"id"])[..KEY_ID_BYTES]),
            cipher: LessSafeKey::new(cipher),
            root,
        })
    }
}

fn expand(root: &Prk, info: &[&[u8]]) -> [u8; KEY_BYTES] {
    let mut key = [0; KEY_BYTES];
    root.expand(info, HKDF_SHA256)
        .and_then(|material| material.fill(&mut key))
        .expect("HKDF yields one block");
    key
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a random source");
    bytes
}
