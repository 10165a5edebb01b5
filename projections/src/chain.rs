//! The hash chain. Its layout is a stored format.

use counterfoil_aggregates::TenantId;
use sha2::{Digest, Sha256};

use crate::log::StoredEvent;

pub type Hash = [u8; 32];

/// What a log's first event follows.
pub const GENESIS: Hash = [0; 32];
const FORMAT_TAG: &str = "counterfoil.event.v1";

/// SHA-256 of the previous hash and every other column, each after its length as four big-endian bytes.
pub fn hash(tenant: TenantId, previous: &Hash, event: &StoredEvent) -> Hash {
    let mut digest = Sha256::new();
    for part in [
        FORMAT_TAG.as_bytes(),
        previous,
        tenant.0.as_bytes(),
        &event.position.to_be_bytes(),
        &event.recorded_at.timestamp_micros().to_be_bytes(),
        event.aggregate_type.as_bytes(),
        event.aggregate_id.as_bytes(),
        &event.sequence.to_be_bytes(),
        event.event_type.as_bytes(),
        event.event_version.as_bytes(),
        event.payload.0.as_bytes(),
        event.metadata.0.as_bytes(),
    ] {
        digest.update((part.len() as u32).to_be_bytes());
        digest.update(part);
    }
    digest.finalize().into()
}
