//! Finds whatever has a number, serial or reference.

use chrono::{DateTime, Utc};
use counterfoil_aggregates::{StreamId, TenantId};
use serde::Serialize;
use sqlx::PgPool;
use utoipa::ToSchema;

use crate::list::Page;

#[derive(Clone, Debug, Serialize, ToSchema, sqlx::FromRow)]
pub struct Hit {
    /// `payment`, `refund` or `issue`.
    pub r#type: String,
    /// Its `payment_no`, `refund_no` or issue `id`.
    pub number: String,
    pub payment_no: Option<String>,
    pub refund_no: Option<String>,
    pub order_no: Option<String>,
    pub channel: String,
    pub status: String,
    pub amount: Option<String>,
    pub currency: Option<String>,
    pub created_at: DateTime<Utc>,
    #[serde(skip)]
    pub position: i64,
}

/// Each branch is one index probe, once autovacuum has first analyzed the tables.
const SEARCH: &str = r#"
    WITH traced AS MATERIALIZED (
        SELECT position FROM (
            SELECT position FROM events
            WHERE aggregate_id = $3 AND tenant_id = $1 ORDER BY aggregate_type, sequence LIMIT 1
        ) first_event
    ), payments AS (
        SELECT * FROM payment_transaction WHERE tenant_id = $1 AND payment_no = $2
        UNION SELECT * FROM payment_transaction WHERE tenant_id = $1 AND order_no = $2
        UNION SELECT * FROM payment_transaction WHERE tenant_id = $1 AND channel_serial = $2
        UNION SELECT * FROM payment_transaction WHERE tenant_id = $1 AND search_terms @> $4::jsonb
        UNION SELECT * FROM payment_transaction WHERE tenant_id = $1 AND position = (SELECT position FROM traced)
    ), refunds AS (
        SELECT * FROM order_refund WHERE tenant_id = $1 AND refund_no = $2
        UNION SELECT * FROM order_refund WHERE tenant_id = $1 AND channel_serial = $2
        UNION SELECT * FROM order_refund WHERE tenant_id = $1 AND "references" @> $4::jsonb AND "references" <> '[]'
        UNION SELECT * FROM order_refund WHERE tenant_id = $1 AND position = (SELECT position FROM traced)
    ), issues AS (
        SELECT * FROM payment_reconciliation_issue WHERE tenant_id = $1 AND business_no = $2
        UNION SELECT * FROM payment_reconciliation_issue WHERE tenant_id = $1 AND id = $3
    )
    SELECT * FROM (
        SELECT 'payment' AS type, payment_no AS number, payment_no, NULL AS refund_no, order_no,
               channel, status, amount::text, currency, created_at, position FROM payments
        UNION ALL
        SELECT 'refund', refund_no, payment_no, refund_no, order_no,
               channel, status, amount::text, currency, created_at, position FROM refunds
        UNION ALL
        SELECT 'issue', id, payment_no, NULL, order_no,
               channel, status, amount::text, currency, detected_at, position FROM issues WHERE $7
    ) hits WHERE position > $5 ORDER BY position LIMIT $6"#;

/// Exact matches, oldest first, so that a payment comes before its issues.
pub async fn search(
    pool: &PgPool,
    tenant: TenantId,
    text: &str,
    with_issues: bool,
    cursor: Option<i64>,
    limit: usize,
) -> sqlx::Result<Page<Hit>> {
    let text = text.trim();
    let stream = text.parse::<StreamId>().ok().map(|id| id.to_string());
    let query = sqlx::query_as(SEARCH)
        .bind(tenant.0)
        .bind(text)
        .bind(stream)
        .bind(serde_json::json!([text]));
    let hits = query
        .bind(cursor.unwrap_or(0))
        .bind(limit as i64 + 1)
        .bind(with_issues)
        .fetch_all(pool)
        .await?;
    Ok(Page::cut(hits, limit, |hit: &Hit| hit.position))
}
