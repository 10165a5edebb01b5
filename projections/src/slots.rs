//! The schedule's table: a [`Slot`] for each payment and refund that is due or was ever queried.

use std::collections::HashMap;

use chrono::{DateTime, TimeDelta, Utc};
use counterfoil_aggregates::schedule::{Action, Slot};
use counterfoil_aggregates::{StreamId, TenantId};
use serde::Serialize;
use sqlx::{PgConnection, PgPool};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::table::Table;
use crate::{Stream, table};

table! {
    "due_work", key "aggregate_id";
    pub struct SlotRow {
        pub aggregate_id: Uuid,
        pub channel: String,
        pub action: Option<Action>,
        pub due_at: Option<DateTime<Utc>>,
        pub since: Option<DateTime<Utc>>,
        pub repeats: i64,
        pub claimed_at: Option<DateTime<Utc>>,
        pub answered_at: Option<DateTime<Utc>>,
        pub reconciled_at: Option<DateTime<Utc>>,
        pub prompt: Option<Action>,
        pub prompted_at: Option<DateTime<Utc>>,
        pub owed_since: Option<DateTime<Utc>>,
        pub has_issues: bool,
    }
}

impl SlotRow {
    /// `None` if there is nothing to keep.
    pub fn of(stream: &Stream) -> Option<Self> {
        let slot = Some(stream.slot).filter(|slot| *slot != Slot::default())?;
        Some(Self {
            aggregate_id: stream.id.0,
            channel: stream.state.scheduled_on()?.to_owned(),
            action: slot.action,
            due_at: slot.due_at,
            since: slot.since,
            repeats: slot.repeats.into(),
            claimed_at: slot.claimed_at,
            answered_at: slot.answered_at,
            reconciled_at: slot.reconciled_at,
            prompt: slot.prompt,
            prompted_at: slot.prompted_at,
            owed_since: slot.owed_since,
            has_issues: slot.has_issues,
        })
    }

    fn slot(&self) -> Slot {
        Slot {
            action: self.action,
            due_at: self.due_at,
            since: self.since,
            repeats: self.repeats.try_into().unwrap_or(u32::MAX),
            claimed_at: self.claimed_at,
            answered_at: self.answered_at,
            reconciled_at: self.reconciled_at,
            prompt: self.prompt,
            prompted_at: self.prompted_at,
            owed_since: self.owed_since,
            has_issues: self.has_issues,
        }
    }
}

/// What callers see of a slot.
#[derive(Clone, Copy, Debug, Default, Serialize, ToSchema)]
pub struct Schedule {
    pub next_action: Option<Action>,
    /// When `next_action` falls due.
    pub next_query_time: Option<DateTime<Utc>>,
    /// When a query last had a readable answer.
    pub last_reconciled_at: Option<DateTime<Utc>>,
}

impl From<Slot> for Schedule {
    fn from(slot: Slot) -> Self {
        Self {
            next_action: slot.action,
            next_query_time: slot.due_at,
            last_reconciled_at: slot.reconciled_at,
        }
    }
}

pub async fn find(
    connection: &mut PgConnection,
    tenant: TenantId,
    ids: Vec<Uuid>,
) -> sqlx::Result<HashMap<StreamId, Slot>> {
    if ids.is_empty() {
        return Ok(HashMap::new());
    }
    let sql = SlotRow::select("WHERE aggregate_id = ANY($2) AND tenant_id = $1");
    let query = sqlx::query(&sql).bind(tenant.0).bind(ids);
    let rows = query
        .try_map(|row| SlotRow::read(&row))
        .fetch_all(connection)
        .await?;
    Ok(rows
        .iter()
        .map(|row| (StreamId(row.aggregate_id), row.slot()))
        .collect())
}

pub async fn attach(
    connection: &mut PgConnection,
    tenant: TenantId,
    streams: Vec<&mut Stream>,
) -> sqlx::Result<()> {
    let mut slots = find(
        connection,
        tenant,
        streams.iter().map(|stream| stream.id.0).collect(),
    )
    .await?;
    for stream in streams {
        stream.slot = slots.remove(&stream.id).unwrap_or_default();
    }
    Ok(())
}

/// A channel's due work, oldest first. Only a claim, under the head lock, makes it the reader's.
pub async fn due(
    pool: &PgPool,
    tenant: TenantId,
    channel: &str,
    limit: usize,
) -> sqlx::Result<Vec<StreamId>> {
    let query = sqlx::query_scalar(
        "SELECT aggregate_id FROM due_work
         WHERE tenant_id = $1 AND channel = $2 AND due_at <= now() ORDER BY due_at LIMIT $3",
    );
    let ids = query
        .bind(tenant.0)
        .bind(channel)
        .bind(limit as i64)
        .fetch_all(pool)
        .await?;
    Ok(ids.into_iter().map(StreamId).collect())
}

/// The queries and closes of payments that fell due in the last few seconds, oldest first.
pub async fn freshly_due(
    pool: &PgPool,
    tenant: TenantId,
    channel: &str,
    limit: usize,
) -> sqlx::Result<Vec<StreamId>> {
    let query = sqlx::query_scalar(
        "SELECT aggregate_id FROM due_work
         WHERE tenant_id = $1 AND channel = $2 AND due_at BETWEEN now() - interval '10 seconds' AND now()
           AND action IN ('query_payment', 'close_payment') ORDER BY due_at LIMIT $3",
    );
    let query = query.bind(tenant.0).bind(channel).bind(limit as i64);
    Ok(query
        .fetch_all(pool)
        .await?
        .into_iter()
        .map(StreamId)
        .collect())
}

/// A channel's work that is waiting for its next turn, apart from needs that arise later than `within`.
pub async fn waiting(
    pool: &PgPool,
    tenant: TenantId,
    channel: &str,
    within: TimeDelta,
) -> sqlx::Result<Vec<StreamId>> {
    let query = sqlx::query_scalar(
        "SELECT aggregate_id FROM due_work
         WHERE tenant_id = $1 AND channel = $2 AND due_at > now() AND since <= now() + $3 ORDER BY due_at",
    );
    let ids = query
        .bind(tenant.0)
        .bind(channel)
        .bind(within)
        .fetch_all(pool)
        .await?;
    Ok(ids.into_iter().map(StreamId).collect())
}

pub async fn count_due(pool: &PgPool, tenant: TenantId, channel: &str) -> sqlx::Result<i64> {
    let query = sqlx::query_scalar(
        "SELECT count(*) FROM due_work WHERE tenant_id = $1 AND channel = $2 AND due_at <= now()",
    );
    query.bind(tenant.0).bind(channel).fetch_one(pool).await
}

/// Moves work that cannot be claimed out of the way of the rest.
pub async fn postpone(
    connection: &mut PgConnection,
    tenant: TenantId,
    ids: &[StreamId],
    until: DateTime<Utc>,
) -> sqlx::Result<()> {
    let ids: Vec<Uuid> = ids.iter().map(|id| id.0).collect();
    let query = sqlx::query(
        "UPDATE due_work SET due_at = $3 WHERE aggregate_id = ANY($2) AND tenant_id = $1",
    );
    query
        .bind(tenant.0)
        .bind(ids)
        .bind(until)
        .execute(connection)
        .await
        .map(drop)
}
