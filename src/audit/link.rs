//! One place in a hash chain, and what may follow it.

use counterfoil_aggregates::{TenantId, Timestamp};
use counterfoil_projections::chain::{self, GENESIS, Hash};
use counterfoil_projections::log::StoredEvent;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Link {
    pub position: i64,
    #[serde(with = "in_hex")]
    pub hash: Hash,
    /// No later event is older than this.
    #[serde(skip)]
    pub recorded_at: Timestamp,
}

impl Link {
    /// What a log's first event follows.
    pub const START: Self = Self {
        position: 0,
        hash: GENESIS,
        recorded_at: Timestamp::UNIX_EPOCH,
    };

    pub fn of(event: &StoredEvent) -> Self {
        Self {
            position: event.position,
            hash: event.hash,
            recorded_at: event.recorded_at,
        }
    }

    /// The position at fault and why, if `event` cannot come next.
    pub fn refuses(&self, tenant: TenantId, event: &StoredEvent) -> Option<(i64, String)> {
        let (expected, found) = (self.position.saturating_add(1), event.position);
        if found > expected {
            Some((
                expected,
                format!("it is missing: the next event is {found}"),
            ))
        } else if found < expected {
            Some((
                found,
                format!("it is out of place: {expected} belongs there"),
            ))
        } else if chain::hash(tenant, &self.hash, event) != event.hash {
            let problem = "its hash does not match its contents and the hash before it";
            Some((found, problem.to_owned()))
        } else if event.recorded_at < self.recorded_at {
            Some((found, "it is older than the event before it".to_owned()))
        } else {
            None
        }
    }

    /// The same, if a log that ends here does not end at `head`.
    pub fn misses(&self, head: &Self) -> Option<(i64, String)> {
        let (last, stated) = (self.position, head.position);
        if last < stated {
            Some((
                last.saturating_add(1),
                format!("it is missing: the head is at {stated}"),
            ))
        } else if last > stated {
            let problem = format!("it is beyond the head, which is at {stated}");
            Some((stated + 1, problem))
        } else if self.hash != head.hash {
            Some((last, "its hash is not the head's".to_owned()))
        } else {
            None
        }
    }
}

pub(super) mod in_hex {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Hash;

    pub fn serialize<S: Serializer>(hash: &Hash, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(hash))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Hash, D::Error> {
        hex::FromHex::from_hex(<&str>::deserialize(deserializer)?)
            .map_err(|_| Error::custom("a hash must be 64 hex digits"))
    }
}
