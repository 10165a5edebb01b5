//! Reads a stored payload back, through the one list of upcasters.

use std::sync::LazyLock;

use cqrs_es::persist::{EventUpcaster, SerializedEvent};
use serde::de::Error;
use serde_json::Value;

use crate::{Event, Fact};

/// Upcasters from each older event version, oldest first. Every event is still at its first.
pub fn upcasters() -> Vec<Box<dyn EventUpcaster>> {
    Vec::new()
}

static UPCASTERS: LazyLock<Vec<Box<dyn EventUpcaster>>> = LazyLock::new(upcasters);

pub fn decode<F: Fact>(
    event_type: &str,
    version: &str,
    payload: &str,
) -> serde_json::Result<Event<F>> {
    if UPCASTERS
        .iter()
        .any(|upcaster| upcaster.can_upcast(event_type, version))
    {
        let mut stored = SerializedEvent {
            aggregate_id: String::new(),
            sequence: 0,
            aggregate_type: String::new(),
            event_type: event_type.to_owned(),
            event_version: version.to_owned(),
            payload: serde_json::from_str(payload)?,
            metadata: Value::Null,
        };
        for upcaster in UPCASTERS.iter() {
            if upcaster.can_upcast(&stored.event_type, &stored.event_version) {
                stored = upcaster.upcast(stored);
            }
        }
        return serde_json::from_value(stored.payload);
    }
    let event: Event<F> = serde_json::from_str(payload)?;
    // A newer version may parse and still mean something else.
    if event.fact.event_version() != version {
        return Err(Error::custom(format_args!(
            "version {version} is unknown to this release"
        )));
    }
    Ok(event)
}
