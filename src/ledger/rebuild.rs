//! Rebuilds a tenant's read models in place, a page of streams at a time, beside live traffic.

use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::schedule::Slot;
use counterfoil_aggregates::{Policy, StreamId, TenantId};
use counterfoil_projections::read_models::Rows;
use counterfoil_projections::slots::{self, SlotRow};
use counterfoil_projections::table::Statement;
use counterfoil_projections::{State, Stream, Unreadable, directory, stream};
use foldhash::{HashMap, HashSet};
use serde::Serialize;
use sqlx::PgConnection;
use tokio_util::task::AbortOnDropHandle;

use super::{Ledger, channels};
use crate::store::{Locked, timely};
use crate::{Error, Result};

/// The streams that begin within this many positions are one transaction. Live commands wait for it.
pub const PAGE_POSITIONS: i64 = 4000;
const MAX_UNREADABLE_NAMED: usize = 100;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Rebuilt {
    pub events: i64,
    pub streams: usize,
    /// Read-model rows that were missing, wrong or orphaned.
    pub rows_repaired: usize,
    /// Payments and refunds that needed something and had no due time.
    pub rescheduled: usize,
    /// The first hundred. Their rows are left as they are.
    pub unreadable: Vec<String>,
}

/// The streams that begin in one range of positions, and their rows.
#[derive(Default)]
struct Page {
    rows: Rows,
    streams: Vec<Stream>,
    unreadable: Vec<Unreadable>,
}

impl Page {
    async fn read(connection: &mut PgConnection, tenant: TenantId, after: i64) -> Result<Self> {
        let mut page = Self::default();
        for replayed in
            stream::begun_between(connection, tenant, after, after + PAGE_POSITIONS).await?
        {
            match replayed {
                Ok(stream) => {
                    page.rows.project(&stream);
                    page.streams.push(stream);
                }
                Err(error) => page.unreadable.push(error),
            }
        }
        Ok(page)
    }
}

struct Ahead {
    /// The head's position just before `page` was read.
    head: i64,
    page: Page,
}

impl Ahead {
    /// Whether no event since belongs to the page that ends at `until`.
    async fn is_current(&self, locked: &mut Locked, until: i64) -> Result<bool> {
        if self.head == locked.head.position {
            return Ok(true);
        }
        let since = sqlx::query_scalar(
            "SELECT aggregate_id FROM events WHERE tenant_id = $1 AND position > $2",
        );
        let since: Vec<String> = since
            .bind(locked.tenant.0)
            .bind(self.head)
            .fetch_all(locked.connection())
            .await?;
        let changed: HashSet<StreamId> = since.iter().filter_map(|id| id.parse().ok()).collect();
        let mut streams = self.page.streams.iter();
        Ok(until <= self.head && !streams.any(|stream| changed.contains(&stream.id)))
    }
}

impl Ledger {
    /// `progress` is told how many positions are done, and of how many. Nothing is sent to anyone.
    pub async fn rebuild(&self, tenant: TenantId, progress: impl Fn(i64, i64)) -> Result<Rebuilt> {
        let (mut rebuilt, mut policies) = (Rebuilt::default(), HashMap::default());
        let read_ahead =
            |after| AbortOnDropHandle::new(tokio::spawn(self.clone().read_ahead(tenant, after)));
        let mut reading = read_ahead(0);
        loop {
            let ahead = reading.await??;
            reading = read_ahead(rebuilt.events + PAGE_POSITIONS);
            let hoping = self.rebuild_page(tenant, Some(ahead), &mut policies, &mut rebuilt);
            let head = match timely(hoping).await {
                Err(Error::Rejected(_)) => {
                    timely(self.rebuild_page(tenant, None, &mut policies, &mut rebuilt)).await?
                }
                outcome => outcome?,
            };
            progress(rebuilt.events, head);
            if rebuilt.events == head {
                return self.reset_books(tenant).await.map(|()| rebuilt);
            }
        }
    }

    /// Replays a page without the lock, while the one before is written.
    async fn read_ahead(self, tenant: TenantId, after: i64) -> Result<Ahead> {
        timely(async {
            let mut connection = self.store.pool().acquire().await?;
            let head = sqlx::query_scalar("SELECT position FROM tenant_head WHERE tenant_id = $1");
            let head = head.bind(tenant.0).fetch_one(&mut *connection).await?;
            let page = Page::read(&mut connection, tenant, after).await?;
            Ok(Ahead { head, page })
        })
        .await
    }

    /// Returns the head's position. Only a second try has no `ahead`, and takes nothing for granted.
    async fn rebuild_page(
        &self,
        tenant: TenantId,
        ahead: Option<Ahead>,
        policies: &mut HashMap<String, Policy>,
        rebuilt: &mut Rebuilt,
    ) -> Result<i64> {
        let mut locked = self.store.lock(tenant).await?;
        let head = locked.head;
        let (after, until) = (
            rebuilt.events,
            head.position.min(rebuilt.events + PAGE_POSITIONS),
        );
        let hopeful = ahead.is_some();
        let Page {
            rows,
            streams,
            unreadable,
        } = match ahead {
            Some(ahead) if ahead.is_current(&mut locked, until).await? => ahead.page,
            _ => Page::read(locked.connection(), tenant, after).await?,
        };
        // The first and last pages also sweep the rows whose positions are outside the log.
        let low = if after == 0 { i64::MIN } else { after };
        let high = if until == head.position {
            i64::MAX
        } else {
            until
        };
        let differences = rows.compare(locked.connection(), tenant, low, high).await?;
        let mut statement = Statement::new(tenant);
        let spared: Vec<i64> = unreadable
            .iter()
            .map(|error| error.stream_position)
            .collect();
        let repaired = differences.repair(&mut statement, &spared, hopeful);
        let replayed = streams.len();
        let lost = self.lost_slots(&mut locked, policies, streams).await?;
        statement.upsert(&lost);
        if statement.is_empty() {
            locked.release().await?;
        } else {
            locked.write(statement, head).await?;
            locked.commit().await?;
        }
        rebuilt.events = until;
        rebuilt.streams += replayed;
        rebuilt.rows_repaired += repaired;
        rebuilt.rescheduled += lost.len();
        rebuilt
            .unreadable
            .extend(unreadable.iter().map(Unreadable::to_string));
        rebuilt.unreadable.truncate(MAX_UNREADABLE_NAMED);
        Ok(head.position)
    }

    /// A slot for each of these that needs something and has no due time.
    async fn lost_slots(
        &self,
        locked: &mut Locked,
        policies: &mut HashMap<String, Policy>,
        mut streams: Vec<Stream>,
    ) -> Result<Vec<SlotRow>> {
        let tenant = locked.tenant;
        if streams
            .iter()
            .filter_map(|stream| stream.state.scheduled_on())
            .any(|channel| !policies.contains_key(channel))
        {
            for channel in directory::all::<Channel>(locked.connection(), tenant).await? {
                policies.insert(
                    channel.config.name.clone(),
                    channels::policy(self.store.timings(), &channel)?,
                );
            }
        }
        let plan = |stream: &mut Stream| {
            let policy = stream
                .state
                .scheduled_on()
                .and_then(|channel| policies.get(channel));
            match (&stream.state, policy) {
                (State::Payment(payment), Some(policy)) => stream.slot.plan(&**payment, policy),
                (State::Refund(refund), Some(policy)) => stream.slot.plan(&**refund, policy),
                _ => {}
            }
            stream.slot.due_at.is_some()
        };
        streams.retain_mut(plan);
        slots::attach(locked.connection(), tenant, streams.iter_mut().collect()).await?;
        streams.retain_mut(|stream| {
            let unplanned = stream.slot.due_at.is_none();
            stream.slot = Slot {
                has_issues: true,
                ..stream.slot
            };
            unplanned && plan(stream)
        });
        Ok(streams.iter().filter_map(SlotRow::of).collect())
    }
}
