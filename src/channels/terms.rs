//! The payer, and the checks that providers make on a payment's terms.

use std::fmt;
use std::net::IpAddr;

use counterfoil_aggregates::Currency;
use counterfoil_aggregates::payment::PaymentTerms;
use serde::{Deserialize, Serialize};

use super::wire::is_identifier;

const MAX_PAYER_FIELD: usize = 128;
const MAX_MERCHANT_ID: usize = 32;

/// Input that a channel would refuse. The message never repeats the value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} {problem}")]
pub struct Invalid {
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub(super) fn new(field: &str, problem: impl Into<String>) -> Self {
        Self {
            field: field.to_owned(),
            problem: problem.into(),
        }
    }
}

/// Who pays. It is passed to the channel and never stored; `Serialize` is for its digest.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Payer {
    /// The WeChat OpenID or Alipay buyer id, for JSAPI and mini-program payments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_id: Option<String>,
    /// The WeChat app that the OpenID belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_id: Option<String>,
    /// The code that the payer shows at the till.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth_code: Option<String>,
    /// The address of the payer's device or the till.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip: Option<String>,
}

impl fmt::Debug for Payer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Payer(..)")
    }
}

impl Payer {
    /// Every field given is well formed, and those that the method `needs` are given.
    pub(super) fn check(&self, needs: &[&str]) -> Result<(), Invalid> {
        let fields = [
            ("open_id", &self.open_id),
            ("app_id", &self.app_id),
            ("auth_code", &self.auth_code),
            ("ip", &self.ip),
        ];
        for (name, value) in fields {
            let field = format!("payer.{name}");
            match value {
                None if needs.contains(&name) => {
                    return Err(Invalid::new(&field, "is required for this method"));
                }
                None => {}
                Some(address) if name == "ip" => {
                    let parsed = address.parse::<IpAddr>();
                    parsed.map_err(|_| Invalid::new(&field, "must be an IP address"))?;
                }
                Some(value) => check_identifier(&field, value, MAX_PAYER_FIELD)?,
            }
        }
        Ok(())
    }
}

pub(super) fn check_identifier(field: &str, value: &str, max: usize) -> Result<(), Invalid> {
    if is_identifier(value, max) {
        return Ok(());
    }
    let problem = format!("must be 1 to {max} of A-Z, a-z, 0-9, _ and -");
    Err(Invalid::new(field, problem))
}

/// The entry for the payment's method in a provider's table.
pub(super) fn find_method<'a, T>(
    methods: &'a [(&str, T)],
    terms: &PaymentTerms,
) -> Result<&'a T, Invalid> {
    let asked = terms.method.as_deref();
    let found = methods.iter().find(|(name, _)| Some(*name) == asked);
    found.map(|(_, method)| method).ok_or_else(|| {
        let names = method_names(methods).join(", ");
        Invalid::new("method", format!("must be one of {names} on this channel"))
    })
}

pub(super) fn method_names<'a, T>(methods: &[(&'a str, T)]) -> Vec<&'a str> {
    methods.iter().map(|(name, _)| *name).collect()
}

/// A payment in yuan, to a named merchant, with something to show the payer.
pub(super) fn check_domestic(terms: &PaymentTerms) -> Result<(), Invalid> {
    if terms.money.currency != Currency::CNY {
        return Err(Invalid::new("currency", "must be CNY on this channel"));
    }
    if terms.description.trim().is_empty() {
        return Err(Invalid::new("description", "must not be empty"));
    }
    match &terms.merchant_id {
        Some(merchant_id) => check_identifier("merchant_id", merchant_id, MAX_MERCHANT_ID),
        None => Err(Invalid::new("merchant_id", "is required on this channel")),
    }
}
