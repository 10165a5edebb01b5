//! The exchange journal: reports that changed nothing, counted.

use counterfoil_aggregates::report::{Outcome, Source};
use counterfoil_aggregates::{StreamId, TenantId, Timestamp};
use sqlx::PgPool;
use uuid::Uuid;

use crate::table;
use crate::table::{Statement, Table, Working};

table! {
    "exchange", key "aggregate_id, version, source, outcome";
    #[derive(Clone, Debug)]
    pub struct Exchange {
        pub aggregate_id: Uuid,
        pub version: i64,
        pub source: Source,
        pub outcome: Outcome,
        pub count: i64,
        pub first_at: Timestamp,
        pub last_at: Timestamp,
        pub actor: String,
        pub channel_code: Option<String>,
        pub detail: Option<String>,
        pub sha256: Option<String>,
    }
}

impl Working for Exchange {
    /// Adds one batch's exchanges to the counts.
    fn write(mut exchanges: Vec<Self>, statement: &mut Statement) {
        let key = |exchange: &Exchange| {
            (
                exchange.aggregate_id,
                exchange.version,
                exchange.source,
                exchange.outcome,
            )
        };
        exchanges.sort_by_key(key);
        exchanges.dedup_by(|later, earlier| {
            let same = key(later) == key(earlier);
            if same {
                later.count += earlier.count;
                later.first_at = earlier.first_at;
                std::mem::swap(later, earlier);
            }
            same
        });
        statement.insert_with(&exchanges, || {
        format!(
            "ON CONFLICT (tenant_id, {}) DO UPDATE SET
                count = exchange.count + excluded.count, last_at = excluded.last_at, actor = excluded.actor,
                channel_code = excluded.channel_code, detail = excluded.detail, sha256 = excluded.sha256",
            Exchange::KEY
        )
    });
    }
}

pub async fn of_streams(
    pool: &PgPool,
    tenant: TenantId,
    ids: &[StreamId],
) -> sqlx::Result<Vec<Exchange>> {
    let sql = Exchange::select("WHERE aggregate_id = ANY($2) AND tenant_id = $1");
    let ids: Vec<Uuid> = ids.iter().map(|id| id.0).collect();
    sqlx::query(&sql)
        .bind(tenant.0)
        .bind(ids)
        .try_map(|row| Exchange::read(&row))
        .fetch_all(pool)
        .await
}
