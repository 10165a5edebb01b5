//! Identifiers. How they are derived is a stored format.

use std::fmt;
use std::str::FromStr;

use cqrs_es::Aggregate;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// A tenant's random id, which is also the namespace of its streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TenantId(pub Uuid);

impl TenantId {
    /// The stream of the aggregate with this key, whether or not it exists.
    pub fn stream<A: Aggregate>(self, key: &str) -> StreamId {
        StreamId(derive(&self.0, &[A::TYPE, key]))
    }
}

impl fmt::Display for TenantId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An aggregate's id, written as 32 lower-case hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StreamId(pub Uuid);

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.simple().fmt(f)
    }
}

impl FromStr for StreamId {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

/// Our number for a call, as the channel sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceNo(String);

impl TraceNo {
    /// The number of a later call about the same payment, such as its second close.
    pub(crate) fn follow_up(&self, call: &str, attempt: usize) -> Self {
        StreamId(derive(&Uuid::nil(), &[&self.0, call, &attempt.to_string()])).into()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<StreamId> for TraceNo {
    fn from(id: StreamId) -> Self {
        Self(id.to_string())
    }
}

impl fmt::Display for TraceNo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A UUIDv5 of the parts, each after its length as four big-endian bytes.
fn derive(namespace: &Uuid, parts: &[&str]) -> Uuid {
    let mut name = Vec::with_capacity(128);
    for part in parts {
        name.extend((part.len() as u32).to_be_bytes());
        name.extend(part.as_bytes());
    }
    Uuid::new_v5(namespace, &name)
}
