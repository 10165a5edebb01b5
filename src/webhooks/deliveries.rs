//! Listing an endpoint's deliveries, and sending them again.

use chrono::{DateTime, Utc};
use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::webhooks::{MessageType, Webhooks};
use counterfoil_projections::attempts::{self, Attempt};
use counterfoil_projections::list::{Filter, Page};
use counterfoil_projections::table::{Statement, Table, Working, next_column};
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgRow;
use sqlx::{Postgres, QueryBuilder};
use utoipa::{IntoParams, ToSchema};

use super::outbox::{Delivery, DeliveryStatus, Due, Message};
use crate::ledger::input::{Moment, Name};
use crate::ledger::queries::Paging;
use crate::ledger::{Caller, Ledger};
use crate::store::timely;
use crate::{Error, Result};

/// How many deliveries a replay queues each time that it holds the head.
const REPLAY_PAGE: usize = 500;

#[derive(Clone, Debug, Default, Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeliveryFilter {
    /// One message's `webhook-id`.
    pub id: Option<Name>,
    #[param(inline)]
    pub status: Option<DeliveryStatus>,
    /// Of events at or after this.
    pub from: Option<Moment>,
    /// Of events before this.
    pub to: Option<Moment>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = WebhookDelivery)]
pub struct DeliveryView {
    /// Its `webhook-id`.
    pub id: String,
    pub r#type: MessageType,
    /// The `payment_no`, `refund_no`, issue `id` or checkpoint's date that it is about.
    pub number: String,
    /// Of its event.
    pub position: i64,
    pub created_at: DateTime<Utc>,
    pub status: DeliveryStatus,
    pub attempts: i64,
    pub next_attempt_at: Option<DateTime<Utc>>,
    pub last_attempt_at: Option<DateTime<Utc>>,
    pub last_http_status: Option<i64>,
    /// Why the last attempt had no reply.
    pub last_error: Option<String>,
}

impl DeliveryView {
    const BEFORE_PAGE: &str = "
        SELECT id, type, number, page.position, created_at, status, attempts, due_at, at, http_status, error
        FROM (SELECT * FROM webhook_delivery";
    /// `$1` is the tenant, which Citus must be told for each table.
    const AFTER_PAGE: &str = ") page
        CROSS JOIN LATERAL (SELECT id, type, number, created_at FROM webhook_message
                            WHERE tenant_id = $1 AND position = page.position LIMIT 1) message
        LEFT JOIN LATERAL (SELECT at, http_status, error FROM webhook_attempt
                           WHERE tenant_id = $1 AND position = page.position AND endpoint = page.endpoint
                           ORDER BY at DESC LIMIT 1) attempt ON true
        ORDER BY page.position DESC";

    fn read(row: PgRow) -> sqlx::Result<Self> {
        let index = &mut 0;
        Ok(Self {
            id: next_column(&row, index)?,
            r#type: next_column(&row, index)?,
            number: next_column(&row, index)?,
            position: next_column(&row, index)?,
            created_at: next_column(&row, index)?,
            status: next_column(&row, index)?,
            attempts: next_column(&row, index)?,
            next_attempt_at: next_column(&row, index)?,
            last_attempt_at: next_column(&row, index)?,
            last_http_status: next_column(&row, index)?,
            last_error: next_column(&row, index)?,
        })
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Replayed {
    pub replayed: usize,
    /// The endpoint is disabled, so they wait until it is enabled.
    pub disabled: bool,
}

/// One delivery, with what was sent and each try at sending it.
pub struct DeliveryStory {
    pub delivery: DeliveryView,
    pub body: String,
    /// Oldest first.
    pub attempts: Vec<Attempt>,
}

impl Ledger {
    /// The delivery to an endpoint of the event at `position`.
    pub async fn webhook_delivery(
        &self,
        tenant: TenantId,
        name: &str,
        position: i64,
    ) -> Result<DeliveryStory> {
        let pool = self.store.pool();
        let sql = Message::select("WHERE tenant_id = $1 AND position = $2");
        let query = sqlx::query(&sql).bind(tenant.0).bind(position);
        let query = query.try_map(|row| Message::read(&row));
        let message = timely(async { Ok(query.fetch_optional(pool).await?) }).await?;
        let message = message.ok_or(Error::not_found("delivery"))?;
        let filter = DeliveryFilter {
            id: Some(Name::of("id", message.id)?),
            ..DeliveryFilter::default()
        };
        let paging = Paging::default();
        let listing = self.webhook_deliveries(tenant, name, &filter, &paging);
        let delivery = listing.await?.data.pop();
        let mut attempts =
            timely(async { Ok(attempts::of_events(pool, tenant, &[position]).await?) }).await?;
        attempts.retain(|attempt| attempt.endpoint == name);
        Ok(DeliveryStory {
            delivery: delivery.ok_or(Error::not_found("delivery"))?,
            body: message.body,
            attempts,
        })
    }

    /// Newest first.
    pub async fn webhook_deliveries(
        &self,
        tenant: TenantId,
        name: &str,
        filter: &DeliveryFilter,
        paging: &Paging,
    ) -> Result<Page<DeliveryView>> {
        self.get::<Webhooks>(tenant, "").await?.endpoint(name)?;
        timely(async {
            let mut sql = QueryBuilder::new(DeliveryView::BEFORE_PAGE);
            self.push_deliveries(&mut sql, tenant, name, filter).await?;
            sql.push(" AND position < ")
                .push_bind(paging.cursor().unwrap_or(i64::MAX))
                .push(" ORDER BY position DESC LIMIT ")
                .push_bind(paging.limit() as i64 + 1)
                .push(DeliveryView::AFTER_PAGE);
            let query = sql.build().persistent(false).try_map(DeliveryView::read);
            let rows = query.fetch_all(self.store.pool()).await?;
            Ok(Page::cut(rows, paging.limit(), |row| row.position))
        })
        .await
    }

    /// Makes the deliveries that match due now, each under its old id and with a whole new run of retries.
    pub async fn replay_webhook(
        &self,
        caller: &Caller,
        name: &str,
        filter: &DeliveryFilter,
    ) -> Result<Replayed> {
        let tenant = caller.tenant;
        let disabled = self
            .get::<Webhooks>(tenant, "")
            .await?
            .endpoint(name)?
            .disabled;
        if filter.id.is_none() && filter.status.is_none() && filter.from.is_none() {
            let problem = "is required, unless there is an id or a status";
            return Err(Error::invalid("from", problem));
        }
        if filter.from.is_some() && filter.to.is_some() && filter.to <= filter.from {
            return Err(Error::invalid("to", "must be after from"));
        }
        // What is recorded from now on is on its way anyway, and would keep this from ending.
        let head = sqlx::query_scalar("SELECT position FROM tenant_head WHERE tenant_id = $1");
        let head = head.bind(tenant.0).fetch_one(self.store.pool());
        let until: i64 = timely(async { Ok(head.await?) }).await?;
        let (mut after, mut replayed) = (0, 0);
        loop {
            let page = timely(self.replay_page(tenant, name, filter, after, until)).await?;
            let Some(last) = page.last() else { break };
            (after, replayed) = (*last, replayed + page.len());
            self.store.bell().ring(tenant);
        }
        if filter.id.is_some() && replayed == 0 {
            return Err(Error::not_found("delivery"));
        }
        tracing::info!(%tenant, actor = %caller.origin.actor, "replayed {replayed} deliveries to the webhook {name}");
        Ok(Replayed { replayed, disabled })
    }

    /// Returns the positions that it queued.
    async fn replay_page(
        &self,
        tenant: TenantId,
        name: &str,
        filter: &DeliveryFilter,
        after: i64,
        until: i64,
    ) -> Result<Vec<i64>> {
        let mut sql = QueryBuilder::new(format!("SELECT position FROM {}", Delivery::NAME));
        self.push_deliveries(&mut sql, tenant, name, filter).await?;
        sql.push(" AND position > ").push_bind(after);
        sql.push(" AND position <= ").push_bind(until);
        sql.push(format_args!(" ORDER BY position LIMIT {REPLAY_PAGE}"));
        let query = sql.build_query_scalar().persistent(false);
        let positions: Vec<i64> = query.fetch_all(self.store.pool()).await?;
        if positions.is_empty() {
            return Ok(positions);
        }
        let mut locked = self.store.lock(tenant).await?;
        let due_at = locked.head.now;
        let queued = positions
            .iter()
            .map(|at| Delivery::queued(name, *at, due_at));
        let mut statement = Statement::new(tenant);
        statement.insert_with(&Vec::from_iter(queued), || {
            "ON CONFLICT (tenant_id, endpoint, position) DO UPDATE
             SET status = excluded.status, due_at = excluded.due_at, claimed_at = NULL, failures = 0"
                .to_owned()
        });
        let endpoint = name.to_owned();
        Due::write(vec![Due { endpoint, due_at }], &mut statement);
        statement.execute(locked.connection()).await?;
        locked.commit().await.map(|()| positions)
    }

    /// Appends `WHERE` and the filter's conditions.
    async fn push_deliveries(
        &self,
        sql: &mut QueryBuilder<'static, Postgres>,
        tenant: TenantId,
        name: &str,
        filter: &DeliveryFilter,
    ) -> sqlx::Result<()> {
        Filter::default()
            .with("endpoint", Some(name))
            .with("status", filter.status)
            .created(
                filter.from.as_deref().copied(),
                filter.to.as_deref().copied(),
            )
            .push_where(sql, self.store.pool(), tenant)
            .await?;
        if let Some(id) = &filter.id {
            sql.push(" AND position = (SELECT position FROM webhook_message WHERE tenant_id = ")
                .push_bind(tenant.0)
                .push(" AND aggregate_id = ")
                .push_bind(Message::object_of(id))
                .push(" AND id = ")
                .push_bind(id.to_string())
                .push(")");
        }
        Ok(())
    }
}
