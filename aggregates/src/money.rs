//! Amounts and currencies.

use std::fmt;
use std::str::FromStr;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

/// Amounts stay below 10^12.
const MAX_WHOLE_DIGITS: usize = 12;
const MAX_DECIMALS: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MoneyError {
    #[error("must be a decimal string in major units, such as \"88.50\"")]
    Malformed,
    #[error("must be positive")]
    NotPositive,
    #[error("must be below 10^12")]
    TooLarge,
    #[error("has more than {MAX_DECIMALS} decimal places")]
    TooManyDecimals,
    #[error("has more precision than {0}, which has {1} decimal places")]
    TooPrecise(Currency, u32),
    #[error("must be an upper-case ISO 4217 currency code, such as CNY")]
    UnknownCurrency,
}

/// A currency code. Stored ones are never looked up again, since ISO 4217 withdraws codes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Currency([u8; 3]);

impl Currency {
    pub const CNY: Self = Self(*b"CNY");

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("a currency code is ASCII")
    }

    /// Its decimal places under ISO 4217.
    pub fn scale(self) -> Result<u32, MoneyError> {
        iso_currency::Currency::from_code(self.as_str())
            .and_then(iso_currency::Currency::exponent)
            .map(u32::from)
            .ok_or(MoneyError::UnknownCurrency)
    }
}

impl Default for Currency {
    /// ISO 4217's "no currency".
    fn default() -> Self {
        Self(*b"XXX")
    }
}

impl FromStr for Currency {
    type Err = MoneyError;

    fn from_str(code: &str) -> Result<Self, MoneyError> {
        <[u8; 3]>::try_from(code.as_bytes())
            .ok()
            .filter(|letters| letters.iter().all(u8::is_ascii_uppercase))
            .map(Self)
            .ok_or(MoneyError::UnknownCurrency)
    }
}

impl TryFrom<String> for Currency {
    type Error = MoneyError;

    fn try_from(code: String) -> Result<Self, MoneyError> {
        code.parse()
    }
}

impl From<Currency> for String {
    fn from(currency: Currency) -> Self {
        currency.as_str().to_owned()
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// An amount that carries its currency's scale.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Money {
    pub amount: Decimal,
    pub currency: Currency,
}

impl Money {
    /// A positive amount. Excess precision is refused, never rounded.
    pub fn new(mut amount: Decimal, currency: Currency) -> Result<Self, MoneyError> {
        let scale = currency.scale()?;
        if amount <= Decimal::ZERO {
            return Err(MoneyError::NotPositive);
        }
        if amount >= Decimal::from(10_u64.pow(MAX_WHOLE_DIGITS as u32)) {
            return Err(MoneyError::TooLarge);
        }
        if amount.scale() > scale {
            return Err(MoneyError::TooPrecise(currency, scale));
        }
        amount.rescale(scale);
        Ok(Self { amount, currency })
    }

    /// Another amount of the same currency, at the same scale.
    pub fn with_amount(self, mut amount: Decimal) -> Self {
        amount.rescale(self.amount.scale());
        Self { amount, ..self }
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.amount, self.currency)
    }
}

/// Reads plain decimal notation only: `Decimal`'s own parser also takes `1_0` and rounds long input.
pub fn parse_decimal(text: &str) -> Result<Decimal, MoneyError> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    if !is_digits(whole) || !is_digits(fraction) {
        return Err(MoneyError::Malformed);
    }
    if whole.len() > MAX_WHOLE_DIGITS {
        return Err(MoneyError::TooLarge);
    }
    if fraction.len() > MAX_DECIMALS {
        return Err(MoneyError::TooManyDecimals);
    }
    Decimal::from_str_exact(text).map_err(|_| MoneyError::Malformed)
}
