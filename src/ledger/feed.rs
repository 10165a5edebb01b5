//! The event feed: a tenant's log in order, with a long poll at its end.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use chrono::{DateTime, Utc};
use counterfoil_aggregates::TenantId;
use counterfoil_projections::list::{self, Filter, Page};
use counterfoil_projections::log::{self, StoredEvent};
use counterfoil_projections::{State, Stream};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout};
use utoipa::{IntoParams, ToSchema};

use super::Ledger;
use super::queries::Paging;
use crate::store::timely;
use crate::{Error, Result};

const MAX_WAIT_SECONDS: u64 = 60;
/// How soon a long poll sees what another node appended.
const POLL_EVERY: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FeedRequest {
    /// The last `position` that you have.
    #[param(format = "uint64")]
    pub after: Option<u64>,
    /// Seconds to wait, if there is nothing new.
    #[param(maximum = 60)]
    pub wait: Option<u64>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Event)]
pub struct EventView {
    /// Counts 1, 2, 3 without gaps.
    pub position: i64,
    pub r#type: String,
    pub event_version: String,
    pub aggregate_type: String,
    /// For a payment or refund, its `trace_no`.
    pub aggregate_id: String,
    /// The aggregate's `version` after this event.
    pub sequence: i64,
    pub actor: String,
    pub request_id: String,
    pub recorded_at: DateTime<Utc>,
    #[schema(value_type = Object)]
    pub payload: Box<RawValue>,
    pub hash: String,
}

impl TryFrom<StoredEvent> for EventView {
    type Error = Error;

    fn try_from(event: StoredEvent) -> Result<Self> {
        let provenance = event.provenance()?;
        let payload = serde_json::from_str(&event.payload.0)
            .map_err(|error| event.envelope().unreadable(error))?;
        Ok(Self {
            position: event.position,
            r#type: event.event_type,
            event_version: event.event_version,
            aggregate_type: event.aggregate_type,
            aggregate_id: event.aggregate_id,
            sequence: event.sequence,
            actor: provenance.actor,
            request_id: provenance.request_id,
            recorded_at: event.recorded_at,
            payload,
            hash: hex::encode(event.hash),
        })
    }
}

/// An event, and its aggregate as that began. No origin means that its first event is unreadable.
pub struct Logged {
    pub event: EventView,
    pub origin: Option<State>,
}

impl Ledger {
    /// The log as people read it: newest first, with what each event is about.
    pub async fn recent_events(
        &self,
        tenant: TenantId,
        filter: &Filter,
        cursor: Option<i64>,
        limit: usize,
    ) -> Result<Page<Logged>> {
        let (pool, position) = (self.store.pool(), |event: &StoredEvent| event.position);
        let page = list::newest_first(pool, tenant, filter, cursor, limit, position);
        let Page { data, next } = timely(async { Ok(page.await?) }).await?;
        let streams: BTreeSet<(&str, &str)> = data
            .iter()
            .map(|event| (&*event.aggregate_type, &*event.aggregate_id))
            .collect();
        let (types, ids): (Vec<_>, Vec<_>) = streams.into_iter().unzip();
        let firsts = timely(async { Ok(log::firsts(pool, tenant, &types, &ids).await?) }).await?;
        let mut origins = HashMap::new();
        for first in firsts {
            if let Ok(stream) = Stream::begin(&first.envelope()) {
                origins.insert(first.aggregate_id, stream.state);
            }
        }
        let logged = data.into_iter().map(|event| {
            let origin = origins.get(&event.aggregate_id).cloned();
            event.try_into().map(|event| Logged { event, origin })
        });
        let data = logged.collect::<Result<_>>()?;
        Ok(Page { data, next })
    }

    pub async fn events(
        &self,
        tenant: TenantId,
        asked: &FeedRequest,
        paging: &Paging,
    ) -> Result<Page<EventView>> {
        let wait = asked.wait.unwrap_or(0);
        if wait > MAX_WAIT_SECONDS {
            return Err(Error::invalid(
                "wait",
                format!("must be at most {MAX_WAIT_SECONDS} seconds"),
            ));
        }
        let after = paging
            .cursor()
            .unwrap_or(asked.after.unwrap_or(0).try_into().unwrap_or(i64::MAX));
        let (limit, deadline) = (paging.limit(), Instant::now() + Duration::from_secs(wait));
        let mut commits = self.store.commits(tenant);
        loop {
            let turn = self.shares.turn(tenant).await?;
            let events = timely(async {
                Ok(log::after(self.store.pool(), tenant, after, limit as i64 + 1).await?)
            })
            .await?;
            drop(turn);
            if !events.is_empty() || Instant::now() >= deadline || self.stopping.is_cancelled() {
                let events = events
                    .into_iter()
                    .map(EventView::try_from)
                    .collect::<Result<_>>()?;
                return Ok(Page::cut(events, limit, |event| event.position));
            }
            let _ = timeout(POLL_EVERY, commits.changed()).await;
        }
    }
}
