//! Leshouying's envelope: one flat JSON object, signed with MD5 and a shared key.

use counterfoil_aggregates::payment::Payment;
use md5::{Digest, Md5};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use crate::channels::wire::{Fields, Gateway, Message, Request, request, scalar, sha256};
use crate::channels::{Account, Invalid, NoAnswer};

pub struct Client {
    pub callback_url: Option<String>,
    gateway: Gateway,
    inst_no: String,
    key: SecretString,
}

impl Client {
    pub fn new(account: Account<'_>) -> Result<Self, Invalid> {
        Ok(Self {
            gateway: Gateway::new(&account)?,
            inst_no: account.setting("inst_no")?,
            key: account.secret("key")?.into(),
            callback_url: account.callback_url,
        })
    }

    /// Calls on behalf of the payment's merchant.
    pub async fn call(
        &self,
        path: &str,
        payment: &Payment,
        mut fields: Request,
    ) -> Result<Message, NoAnswer> {
        fields.extend(request([
            ("inst_no", Some(&self.inst_no)),
            ("mch_no", payment.terms.merchant_id.as_deref()),
        ]));
        let sign = self.sign(fields.iter().map(|(name, value)| (*name, value.as_str())));
        fields.insert("sign", sign);
        let body = serde_json::to_vec(&fields).expect("strings serialize");
        self.gateway.post(path, body, |raw| self.verify(raw)).await
    }

    /// Every member counts, known or not. Nulls are left out and empty strings are not.
    /// Nobody knows how a nested value is signed, so a message with one does not verify.
    pub fn verify(&self, raw: &[u8]) -> Option<Message> {
        let fields: Fields = serde_json::from_slice(raw).ok()?;
        let signed = (fields.0.iter())
            .filter(|(name, value)| *name != "sign" && value.get() != "null")
            .map(|(name, value)| Some((name.as_str(), scalar(value)?)))
            .collect::<Option<Vec<_>>>()?;
        let expected = self.sign(signed.iter().map(|(name, value)| (*name, value.as_str())));
        let holds = expected.as_bytes().ct_eq(fields.text("sign")?.as_bytes());
        let is_ours = !fields.contradicts("inst_no", &self.inst_no);
        (bool::from(holds) && is_ours).then(|| Message {
            code: fields.code("result_code").or(fields.code("return_code")),
            sha256: sha256(raw),
            fields,
        })
    }

    fn sign<'a>(&self, sorted: impl Iterator<Item = (&'a str, &'a str)>) -> String {
        let mut digest = Md5::new();
        for (name, value) in sorted {
            digest.update([name, "=", value, "&"].concat());
        }
        digest.update("key=");
        digest.update(self.key.expose_secret());
        hex::encode(digest.finalize())
    }
}
