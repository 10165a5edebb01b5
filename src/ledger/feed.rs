//! The event feed: a tenant's log in order, with a long poll at its end.

use std::time::Duration;

use chrono::{DateTime, Utc};
use counterfoil_aggregates::TenantId;
use counterfoil_projections::list::Page;
use counterfoil_projections::log::{self, StoredEvent};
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

impl Ledger {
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
