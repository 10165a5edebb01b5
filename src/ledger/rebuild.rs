//! Rebuilds a tenant's read models in place, a page of streams at a time, beside live traffic.

use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::schedule::Slot;
use counterfoil_aggregates::{Policy, TenantId};
use counterfoil_projections::read_models::Rows;
use counterfoil_projections::slots::{self, SlotRow};
use counterfoil_projections::table::Statement;
use counterfoil_projections::{State, Stream, Unreadable, directory, stream};
use foldhash::HashMap;
use serde::Serialize;

use super::{Ledger, channels};
use crate::Result;
use crate::store::{Locked, timely};

/// The streams that begin within this many positions are one transaction. Live commands wait for it.
const PAGE_POSITIONS: i64 = 2000;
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

impl Ledger {
    /// `progress` is told how many positions are done, and of how many. Nothing is sent to anyone.
    pub async fn rebuild(&self, tenant: TenantId, progress: impl Fn(i64, i64)) -> Result<Rebuilt> {
        let mut rebuilt = Rebuilt::default();
        let mut policies = HashMap::default();
        loop {
            let head = timely(self.rebuild_page(tenant, &mut policies, &mut rebuilt)).await?;
            progress(rebuilt.events, head);
            if rebuilt.events == head {
                return Ok(rebuilt);
            }
        }
    }

    /// Returns the head's position.
    async fn rebuild_page(
        &self,
        tenant: TenantId,
        policies: &mut HashMap<String, Policy>,
        rebuilt: &mut Rebuilt,
    ) -> Result<i64> {
        let mut locked = self.store.lock(tenant).await?;
        let head = locked.head;
        let (after, until) = (
            rebuilt.events,
            head.position.min(rebuilt.events + PAGE_POSITIONS),
        );
        let (mut rows, mut streams, mut unreadable) =
            (Rows::default(), Vec::new(), Vec::<Unreadable>::new());
        for replayed in stream::begun_between(locked.connection(), tenant, after, until).await? {
            match replayed {
                Ok(stream) => {
                    rows.project(&stream);
                    streams.push(stream);
                }
                Err(error) => unreadable.push(error),
            }
        }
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
        rebuilt.rows_repaired += differences.repair(&mut statement, &spared);
        rebuilt.streams += streams.len();
        let lost = self.lost_slots(&mut locked, policies, streams).await?;
        statement.upsert(&lost);
        rebuilt.rescheduled += lost.len();
        if statement.is_empty() {
            locked.release().await?;
        } else {
            locked.write(statement, head).await?;
            locked.commit().await?;
        }
        rebuilt.events = until;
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
