//! A tenant's log, as it is stored.

use counterfoil_aggregates::{Fact, StreamId, TenantId, Timestamp};
use serde::Deserialize;
use sqlx::PgPool;

use crate::column::JsonText;
use crate::stream::{Envelope, Unreadable};
use crate::table;
use crate::table::Table;

table! {
    "events", key "position";
    #[derive(Clone, Debug, PartialEq)]
    pub struct StoredEvent {
        pub position: i64,
        pub recorded_at: Timestamp,
        pub aggregate_type: String,
        pub aggregate_id: String,
        pub sequence: i64,
        pub event_type: String,
        pub event_version: String,
        pub payload: JsonText,
        pub metadata: JsonText,
        pub hash: [u8; 32],
    }
}

/// Who caused an event, from its metadata.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Provenance {
    pub actor: String,
    pub request_id: String,
}

impl StoredEvent {
    pub fn envelope(&self) -> Envelope<'_> {
        Envelope {
            position: self.position,
            aggregate_type: &self.aggregate_type,
            aggregate_id: &self.aggregate_id,
            sequence: self.sequence,
            event_type: &self.event_type,
            event_version: &self.event_version,
            payload: &self.payload.0,
        }
    }

    pub fn fact<F: Fact>(&self) -> Result<F, Unreadable> {
        self.envelope().decode().map(|event| event.fact)
    }

    pub fn provenance(&self) -> Result<Provenance, Unreadable> {
        serde_json::from_str(&self.metadata.0).map_err(|error| self.envelope().unreadable(error))
    }
}

pub async fn after(
    pool: &PgPool,
    tenant: TenantId,
    position: i64,
    limit: i64,
) -> sqlx::Result<Vec<StoredEvent>> {
    let sql =
        StoredEvent::select("WHERE tenant_id = $1 AND position > $2 ORDER BY position LIMIT $3");
    let query = sqlx::query(&sql).bind(tenant.0).bind(position).bind(limit);
    query
        .try_map(|row| StoredEvent::read(&row))
        .fetch_all(pool)
        .await
}

/// The events of some streams, in the log's order.
pub async fn of_streams(
    pool: &PgPool,
    tenant: TenantId,
    ids: &[StreamId],
) -> sqlx::Result<Vec<StoredEvent>> {
    let stream = StoredEvent::select(
        "WHERE aggregate_id = wanted.id AND tenant_id = $1 ORDER BY aggregate_type, sequence",
    );
    let sql = format!(
        "SELECT stream.* FROM unnest($2::text[]) AS wanted (id), LATERAL ({stream}) stream ORDER BY position"
    );
    let ids: Vec<String> = ids.iter().map(StreamId::to_string).collect();
    let query = sqlx::query(&sql).bind(tenant.0).bind(ids);
    query
        .try_map(|row| StoredEvent::read(&row))
        .fetch_all(pool)
        .await
}

/// The first event of each of these streams, which names it.
pub async fn firsts(
    pool: &PgPool,
    tenant: TenantId,
    types: &[&str],
    ids: &[&str],
) -> sqlx::Result<Vec<StoredEvent>> {
    let first = StoredEvent::select(
        "WHERE aggregate_id = wanted.id AND aggregate_type = wanted.type AND tenant_id = $1 ORDER BY sequence LIMIT 1",
    );
    let sql = format!(
        "SELECT first.* FROM unnest($2::text[], $3::text[]) AS wanted (type, id), LATERAL ({first}) first"
    );
    let query = sqlx::query(&sql).bind(tenant.0).bind(types).bind(ids);
    query
        .try_map(|row| StoredEvent::read(&row))
        .fetch_all(pool)
        .await
}

/// The last position recorded before `time`, or 0. Time never decreases along a log, so this bisects it.
pub async fn position_before(
    pool: &PgPool,
    tenant: TenantId,
    time: Timestamp,
) -> sqlx::Result<i64> {
    const BISECT: &str = "
        WITH RECURSIVE bounds (low, high) AS (
            SELECT 0::bigint, position FROM tenant_head WHERE tenant_id = $1
          UNION ALL
            SELECT CASE WHEN recorded_at < $2 THEN position ELSE low END,
                   CASE WHEN recorded_at < $2 THEN high ELSE position - 1 END
            FROM bounds, LATERAL (
                SELECT position, recorded_at FROM events
                WHERE tenant_id = $1 AND position = (low + high + 1) / 2 LIMIT 1
            ) middle
            WHERE low < high
        )
        SELECT coalesce(max(low), 0) FROM bounds";
    sqlx::query_scalar(BISECT)
        .bind(tenant.0)
        .bind(time)
        .fetch_one(pool)
        .await
}
