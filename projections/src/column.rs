//! How each Rust type travels to and from a column.

use std::borrow::Cow;
use std::collections::BTreeMap;

use counterfoil_aggregates::issue::{IssueStatus, IssueType, Severity};
use counterfoil_aggregates::payment::{PaymentStatus, Settlement};
use counterfoil_aggregates::report::{Outcome, Source};
use counterfoil_aggregates::schedule::Action;
use counterfoil_aggregates::transfer::TransferStatus;
use counterfoil_aggregates::webhooks::MessageType;
use counterfoil_aggregates::{Currency, Timestamp};
use rust_decimal::Decimal;
use sqlx::error::BoxDynError;
use sqlx::postgres::{PgHasArrayType, PgValueRef};
use sqlx::{Decode, Encode, Postgres, Type, ValueRef};
use uuid::Uuid;

pub trait Column: Sized {
    /// The column's type, if values travel as text and are cast to it.
    const CAST: Option<&'static str> = None;
    type Bound<'a>: Encode<'a, Postgres> + Type<Postgres> + PgHasArrayType
    where
        Self: 'a;

    fn bound(&self) -> Self::Bound<'_>;
    fn read(value: PgValueRef<'_>) -> Result<Self, BoxDynError>;
}

impl<T: Column> Column for Option<T> {
    const CAST: Option<&'static str> = T::CAST;
    type Bound<'a>
        = Option<T::Bound<'a>>
    where
        T: 'a;

    fn bound(&self) -> Self::Bound<'_> {
        self.as_ref().map(T::bound)
    }

    fn read(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
        (!value.is_null()).then(|| T::read(value)).transpose()
    }
}

macro_rules! native_columns {
    ($($native:ty),*) => {$(
        impl Column for $native {
            type Bound<'a> = &'a Self;

            fn bound(&self) -> &Self {
                self
            }

            fn read(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
                <Self as Decode<Postgres>>::decode(value)
            }
        }
    )*};
}
native_columns!(
    bool,
    chrono::NaiveDate,
    i64,
    String,
    Uuid,
    Vec<u8>,
    [u8; 32]
);

/// From PostgreSQL's binary form: microseconds since 2000.
pub fn timestamp(microseconds: i64) -> Option<Timestamp> {
    const UNTIL_2000: i64 = 946_684_800_000_000;
    Timestamp::from_timestamp_micros(microseconds.checked_add(UNTIL_2000)?)
}

/// sqlx panics on a time such as `infinity`, which an edited row may hold.
impl Column for Timestamp {
    type Bound<'a> = &'a Self;

    fn bound(&self) -> &Self {
        self
    }

    fn read(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
        Ok(timestamp(<i64 as Column>::read(value)?).ok_or("the time is out of range")?)
    }
}

/// Makes columns of enums that are stored by name.
#[macro_export]
macro_rules! word_columns {
    ($($word:ty),*) => {$(
        impl $crate::column::Column for $word {
            type Bound<'a> = &'static str;

            fn bound(&self) -> &'static str {
                self.into()
            }

            fn read(value: sqlx::postgres::PgValueRef<'_>) -> Result<Self, sqlx::error::BoxDynError> {
                Ok(value.as_str()?.parse()?)
            }
        }
    )*};
}
word_columns!(
    Action,
    IssueStatus,
    IssueType,
    MessageType,
    Outcome,
    PaymentStatus,
    Settlement,
    Severity,
    Source,
    TransferStatus
);

impl Column for Currency {
    type Bound<'a> = &'a str;

    fn bound(&self) -> &str {
        self.as_str()
    }

    fn read(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
        Ok(value.as_str()?.parse()?)
    }
}

/// As text, because sqlx drops the scale of zero and `0.00` must stay `0.00`.
impl Column for Decimal {
    const CAST: Option<&'static str> = Some("numeric");
    type Bound<'a> = String;

    fn bound(&self) -> String {
        self.to_string()
    }

    fn read(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
        Ok(Self::from_str_exact(value.as_str()?)?)
    }
}

macro_rules! jsonb_columns {
    ($($collection:ty => $empty:literal),*) => {$(
        impl Column for $collection {
            const CAST: Option<&'static str> = Some("jsonb");
            type Bound<'a> = Cow<'static, str>;

            fn bound(&self) -> Cow<'static, str> {
                if self.is_empty() {
                    return $empty.into();
                }
                serde_json::to_string(self).expect("strings always serialize").into()
            }

            fn read(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
                Ok(serde_json::from_str(value.as_str()?)?)
            }
        }
    )*};
}
jsonb_columns!(Vec<String> => "[]", BTreeMap<String, String> => "{}");

/// A `json` column's exact bytes. sqlx would bind JSON as `jsonb`, which reorders keys.
#[derive(Clone, Debug, PartialEq)]
pub struct JsonText(pub String);

impl Column for JsonText {
    const CAST: Option<&'static str> = Some("json");
    type Bound<'a> = &'a str;

    fn bound(&self) -> &str {
        &self.0
    }

    fn read(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
        String::read(value).map(Self)
    }
}
