//! The values that callers may send. Each is checked as it is read, so no use case sees a bad one.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime};
use counterfoil_aggregates::money::{MoneyError, parse_decimal};
use counterfoil_aggregates::{Currency, Money, Timestamp};
use counterfoil_projections::list::{DEFAULT_PAGE, MAX_PAGE};
use rust_decimal::Decimal;
use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, Schema, SchemaFormat, Type};
use utoipa::{PartialSchema, ToSchema};

use crate::channels::Payer;
use crate::{Error, Result};

pub const MAX_NAME: usize = 64;
pub const MAX_TEXT: usize = 500;
pub const MAX_METADATA: usize = 20;

/// Declares a string with a check, which serde, clap and the OpenAPI document all go by.
macro_rules! checked {
    ($(#[$meta:meta])* $name:ident($inner:ty), $schema:expr, $check:expr) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name($inner);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let check: fn(String) -> Result<$inner, String> = $check;
                check(text).map(Self)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                text.to_owned().try_into()
            }
        }

        impl std::ops::Deref for $name {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                let describe: fn(ObjectBuilder) -> ObjectBuilder = $schema;
                describe(ObjectBuilder::new().schema_type(Type::String)).into()
            }
        }

        impl ToSchema for $name {}
    };
}

checked!(
    /// A caller's own number, or the name of a channel, user or tenant.
    Name(String),
    |schema| schema.pattern(Some(format!("^[A-Za-z0-9_-]{{1,{MAX_NAME}}}$"))),
    |text| {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        if (1..=MAX_NAME).contains(&text.len()) && text.bytes().all(allowed) {
            Ok(text)
        } else {
            Err(format!("must be 1 to {MAX_NAME} of A-Z, a-z, 0-9, _ and -"))
        }
    }
);

checked!(
    /// Free text, which may be empty.
    Text(String),
    |schema| schema
        .max_length(Some(MAX_TEXT))
        .description(Some("Without control characters.")),
    plain_text
);

checked!(
    /// Text that must say something.
    Words(String),
    |schema| schema
        .min_length(Some(1))
        .max_length(Some(MAX_TEXT))
        .description(Some("Not blank, and without control characters.")),
    |text| if text.trim().is_empty() {
        Err("must not be blank".to_owned())
    } else {
        plain_text(text)
    }
);

checked!(
    /// A number whose currency is not known yet.
    Amount(Decimal),
    |schema| schema
        .pattern(Some(r"^-?[0-9]{1,12}(\.[0-9]{1,6})?$"))
        .examples(["88.50"]),
    |text| parse_decimal(&text).map_err(|error| error.to_string())
);

checked!(
    CurrencyCode(Currency),
    |schema| schema.pattern(Some("^[A-Z]{3}$")).examples(["CNY"]),
    |text| {
        let known = text
            .parse()
            .and_then(|currency: Currency| currency.scale().map(|_| currency));
        known.map_err(|error| error.to_string())
    }
);

checked!(
    Time(Timestamp),
    |schema| schema.format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime))),
    |text| instant(&text).ok_or_else(|| {
        "must be an RFC 3339 time from 1970 on, such as 2027-01-31T08:00:00Z".to_owned()
    })
);

checked!(
    /// A day on a channel's calendar.
    Day(NaiveDate),
    |schema| schema.format(Some(SchemaFormat::KnownFormat(KnownFormat::Date))),
    |text| {
        let day = text
            .parse::<NaiveDate>()
            .ok()
            .filter(|day| (1970..=9999).contains(&day.year()));
        day.ok_or_else(|| "must be a date from 1970 on, such as 2027-01-31".to_owned())
    }
);

checked!(
    /// One end of a range of times.
    Moment(Timestamp),
    |schema| schema.description(Some("An RFC 3339 time, or a date for its midnight in UTC.")),
    |text| {
        let midnight = || {
            instant(
                &text
                    .parse::<NaiveDate>()
                    .ok()?
                    .and_time(NaiveTime::MIN)
                    .and_utc()
                    .to_rfc3339(),
            )
        };
        instant(&text)
            .or_else(midnight)
            .ok_or_else(|| "must be a date or an RFC 3339 time (in a URL, + is %2B)".to_owned())
    }
);

/// A place in a tenant's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Point {
    Position(i64),
    Time(Timestamp),
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Position(position) => position.fmt(f),
            Self::Time(time) => time.fmt(f),
        }
    }
}

checked!(
    /// When to look at one object.
    AsOf(Point),
    |schema| schema.description(Some(
        "Show it as it stood just after this position, or at this RFC 3339 time."
    )),
    |text| {
        let position = text
            .parse()
            .ok()
            .filter(|position| *position >= 0)
            .map(Point::Position);
        let time = || Some(Point::Time(*text.parse::<Moment>().ok()?));
        position.or_else(time).ok_or_else(|| {
            "must be a position, a date or an RFC 3339 time (in a URL, + is %2B)".to_owned()
        })
    }
);

checked!(
    /// Where a list goes on from.
    Cursor(i64),
    |schema| schema.description(Some("The `next` of the page before.")),
    |text| text
        .parse()
        .map_err(|_| "must be the `next` of an earlier page".to_owned())
);

fn plain_text(text: String) -> Result<String, String> {
    if text.contains(char::is_control) {
        Err("must not contain control characters".to_owned())
    } else if text.chars().count() > MAX_TEXT {
        Err(format!("must be at most {MAX_TEXT} characters"))
    } else {
        Ok(text)
    }
}

/// To the microsecond, as PostgreSQL will keep it.
fn instant(text: &str) -> Option<Timestamp> {
    let time = DateTime::from_timestamp_micros(
        DateTime::parse_from_rfc3339(text).ok()?.timestamp_micros(),
    )?;
    (1970..=9999).contains(&time.year()).then_some(time)
}

impl Name {
    /// For a name that arrives outside a body.
    pub fn of(field: &str, text: String) -> Result<Self> {
        text.try_into()
            .map_err(|problem| Error::invalid(field, problem))
    }
}

impl Amount {
    pub fn of(&self, currency: Currency) -> Result<Money> {
        Money::new(self.0, currency).map_err(|error| match error {
            MoneyError::UnknownCurrency => Error::invalid("currency", error),
            _ => Error::invalid("amount", error),
        })
    }
}

/// Up to 20 pairs of strings, for the caller's own use.
#[derive(Clone, Debug, Default, ToSchema)]
pub struct Metadata(BTreeMap<String, String>);

impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

/// By hand, because a map would drop the first of two values under one key.
impl<'de> Visitor<'de> for Metadata {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of strings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut pairs: A) -> Result<Self, A::Error> {
        while let Some((Text(key), Text(value))) = pairs.next_entry()? {
            if self.0.insert(key, value).is_some() {
                return Err(A::Error::custom("must not repeat a key"));
            } else if self.0.len() > MAX_METADATA {
                return Err(A::Error::custom(format!(
                    "must have at most {MAX_METADATA} pairs"
                )));
            }
        }
        Ok(self)
    }
}

/// A built-in channel asks more of a payer than this.
pub fn check_payer(payer: &Payer) -> Result<()> {
    let Payer {
        open_id,
        app_id,
        auth_code,
        ip,
    } = payer.clone();
    for (name, text) in [
        ("open_id", open_id),
        ("app_id", app_id),
        ("auth_code", auth_code),
        ("ip", ip),
    ] {
        plain_text(text.unwrap_or_default())
            .map_err(|problem| Error::invalid(format!("payer.{name}"), problem))?;
    }
    Ok(())
}

pub fn pairs(metadata: &Option<Metadata>) -> BTreeMap<String, String> {
    metadata
        .as_ref()
        .map(|metadata| metadata.0.clone())
        .unwrap_or_default()
}

/// An optional checked string, as the aggregates keep it.
pub fn owned(text: &Option<impl std::ops::Deref<Target = String>>) -> Option<String> {
    text.as_deref().cloned()
}

/// How many items a page holds.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "i64")]
pub struct Limit(usize);

impl Limit {
    pub fn or_default(limit: Option<Self>) -> usize {
        limit.map_or(DEFAULT_PAGE, |limit| limit.0)
    }
}

impl TryFrom<i64> for Limit {
    type Error = String;

    fn try_from(limit: i64) -> Result<Self, String> {
        let within = usize::try_from(limit)
            .ok()
            .filter(|limit| (1..=MAX_PAGE).contains(limit));
        within
            .map(Self)
            .ok_or_else(|| format!("must be 1 to {MAX_PAGE}"))
    }
}

impl PartialSchema for Limit {
    fn schema() -> RefOr<Schema> {
        let integer = ObjectBuilder::new().schema_type(Type::Integer);
        integer
            .minimum(Some(1))
            .maximum(Some(MAX_PAGE))
            .default(Some(DEFAULT_PAGE.into()))
            .into()
    }
}

impl ToSchema for Limit {}
