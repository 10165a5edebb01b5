//! Each try at delivering a webhook.

use chrono::{DateTime, Utc};
use counterfoil_aggregates::TenantId;
use serde::Serialize;
use sqlx::PgPool;
use utoipa::ToSchema;

use crate::table;
use crate::table::Table;

table! {
    "webhook_attempt", key "position, endpoint, at";
    #[derive(Clone, Debug, Serialize, ToSchema)]
    #[schema(as = WebhookAttempt)]
    pub struct Attempt {
        /// Of the event that was announced.
        pub position: i64,
        pub endpoint: String,
        pub at: DateTime<Utc>,
        pub http_status: Option<i64>,
        /// Why there was no reply.
        pub error: Option<String>,
    }
}

impl Attempt {
    pub fn is_delivered(&self) -> bool {
        matches!(self.http_status, Some(200..300))
    }

    /// Such as "HTTP 500".
    pub fn outcome(&self) -> String {
        match self.http_status {
            Some(status) => format!("HTTP {status}"),
            None => self.error.clone().unwrap_or_default(),
        }
    }
}

/// The attempts to announce these events, oldest first.
pub async fn of_events(
    pool: &PgPool,
    tenant: TenantId,
    positions: &[i64],
) -> sqlx::Result<Vec<Attempt>> {
    let sql = Attempt::select("WHERE tenant_id = $1 AND position = ANY($2) ORDER BY at");
    sqlx::query(&sql)
        .bind(tenant.0)
        .bind(positions)
        .persistent(false)
        .try_map(|row| Attempt::read(&row))
        .fetch_all(pool)
        .await
}
