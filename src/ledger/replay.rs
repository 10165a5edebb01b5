//! Replays one stream through postgres-es: a second reader, which shares no query with ours.

use std::collections::HashMap;

use counterfoil_aggregates::{Rules, StreamId, stored};
use cqrs_es::persist::PersistedEventStore;
use cqrs_es::{AggregateError, DomainEvent, EventStore};
use postgres_es::PostgresEventRepository;
use serde::Serialize;

use super::Ledger;
use crate::store::timely;
use crate::{Error, Result};

#[derive(Serialize)]
pub struct Step<A: Rules> {
    pub sequence: usize,
    pub r#type: String,
    pub aggregate_id: String,
    pub metadata: HashMap<String, String>,
    pub event: A::Event,
    /// Just after the event.
    pub state: A,
    /// A money rule that this state breaks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub violation: Option<&'static str>,
}

impl Ledger {
    /// postgres-es knows no tenants, but `id` is derived from the tenant's own.
    pub async fn replay<A: Rules>(&self, id: StreamId) -> Result<Vec<Step<A>>> {
        let repository = PostgresEventRepository::new(self.store.pool().clone());
        let store = PersistedEventStore::<_, A>::new_event_store(repository)
            .with_upcasters(stored::upcasters());
        let failed = |error| match error {
            AggregateError::DeserializationError(error) => {
                Error::Internal(format!("postgres-es cannot replay stream {id}: {error}"))
            }
            error => Error::Unavailable(error.to_string()),
        };
        let events =
            timely(async { store.load_events(&id.to_string()).await.map_err(failed) }).await?;
        let mut state = A::default();
        let steps = events.into_iter().map(|envelope| {
            state.apply(envelope.payload.clone());
            Step {
                sequence: envelope.sequence,
                r#type: envelope.payload.event_type(),
                aggregate_id: envelope.aggregate_id,
                metadata: envelope.metadata,
                event: envelope.payload,
                state: state.clone(),
                violation: state.violation(),
            }
        });
        Ok(steps.collect())
    }
}
