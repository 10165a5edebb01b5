//! The daily `checkpoint.created`, which leaves a signed head with someone other than the database's owner.

use std::time::Duration;

use chrono::{NaiveDate, Utc};
use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::issue::SYSTEM;
use counterfoil_aggregates::webhooks::{DailyCheckpoint, Endpoint, MessageType, Webhooks};
use cqrs_es::Aggregate;
use uuid::Uuid;

use super::announce::{News, listening, queue};
use crate::Result;
use crate::ledger::Ledger;
use crate::store::{Origin, Unit, timely};

const KIND: MessageType = MessageType::CheckpointCreated;
const LOOK_EVERY: Duration = Duration::from_secs(60);

impl Ledger {
    /// Every node tries once a day, from midnight in UTC, and the first one's counts.
    pub(super) async fn announce_checkpoints(&self) {
        let mut done = None;
        loop {
            let today = Utc::now().date_naive();
            if done != Some(today) {
                match self.announce_all_checkpoints(today).await {
                    Ok(()) => done = Some(today),
                    Err(error) => tracing::warn!("cannot announce today's checkpoints: {error}"),
                }
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn announce_all_checkpoints(&self, day: NaiveDate) -> Result<()> {
        let query = sqlx::query_scalar("SELECT tenant_id FROM directory WHERE aggregate_type = $1");
        let query = query.bind(Webhooks::TYPE);
        let tenants: Vec<Uuid> =
            timely(async { Ok(query.fetch_all(self.store.pool()).await?) }).await?;
        let mut outcome = Ok(());
        for tenant in tenants {
            outcome = outcome.and(self.announce_checkpoint(TenantId(tenant), day).await);
        }
        outcome
    }

    async fn announce_checkpoint(&self, tenant: TenantId, day: NaiveDate) -> Result<()> {
        let webhooks = self.get::<Webhooks>(tenant, "").await?;
        let is_owed = |one: &Endpoint| one.wants(KIND) && one.created_at.date_naive() < day;
        if !webhooks.endpoints.values().any(is_owed) {
            return Ok(());
        }
        let (checkpoint, day) = (self.checkpoint(tenant).await?, day.to_string());
        let case = move |unit: &mut Unit| {
            let object = unit.id::<DailyCheckpoint>(&day);
            let verdict = unit.record::<DailyCheckpoint>(object, checkpoint.position)?;
            if let Some(webhooks) = listening(unit, KIND)?.filter(|_| !verdict.facts.is_empty()) {
                let news = News {
                    kind: KIND,
                    object,
                    version: 1,
                    position: unit.position(),
                    number: &day,
                };
                queue(unit, &webhooks, news, &checkpoint);
            }
            Ok(())
        };
        self.store.submit(tenant, Origin::new(SYSTEM), case).await
    }
}
