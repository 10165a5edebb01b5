//! Replays stored events into aggregates.

use std::fmt::Display;
use std::sync::Arc;

use counterfoil_aggregates::access::{Key, User};
use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::issue::Issue;
use counterfoil_aggregates::order::Order;
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::schedule::Slot;
use counterfoil_aggregates::statement::StatementDay;
use counterfoil_aggregates::tenant::Tenant;
use counterfoil_aggregates::webhooks::{DailyCheckpoint, Webhooks};
use counterfoil_aggregates::{Event, Fact, Rules, StreamId, TenantId, stored};
use cqrs_es::Aggregate;
use futures::TryStreamExt;
use serde::Serialize;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::Query;
use sqlx::{PgConnection, Postgres, Row};

use crate::slots;

/// One of the aggregates that a log can hold.
pub trait Streamed: Rules {
    fn into_state(this: Arc<Self>) -> State;
    fn from_state(state: &State) -> Option<&Arc<Self>>;
}

macro_rules! states {
    ($($aggregate:ident),* $(,)?) => {
        /// The state of an aggregate of any type.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum State { $($aggregate(Arc<$aggregate>)),* }

        impl State {
            fn blank(aggregate_type: &str) -> Option<Self> {
                $(if aggregate_type == $aggregate::TYPE {
                    return Some(Self::$aggregate(Arc::default()));
                })*
                None
            }

            fn apply(&mut self, event: &Envelope) -> Result<(), Unreadable> {
                match self { $(Self::$aggregate(state) => Arc::make_mut(state).apply(event.decode()?)),* }
                Ok(())
            }

            pub fn version(&self) -> u64 {
                match self { $(Self::$aggregate(state) => state.version),* }
            }

            pub fn violation(&self) -> Option<&'static str> {
                match self { $(Self::$aggregate(state) => state.violation()),* }
            }
        }

        $(impl Streamed for $aggregate {
            fn into_state(this: Arc<Self>) -> State {
                State::$aggregate(this)
            }

            fn from_state(state: &State) -> Option<&Arc<Self>> {
                match state {
                    State::$aggregate(state) => Some(state),
                    _ => None,
                }
            }
        })*
    };
}
states! {
    Payment,
    Refund,
    Issue,
    Order,
    Channel,
    Webhooks,
    DailyCheckpoint,
    Key,
    User,
    Tenant,
    StatementDay,
}

impl State {
    /// The channel that it may be waiting on, if it is of a type that has a slot.
    pub fn scheduled_on(&self) -> Option<&str> {
        match self {
            Self::Payment(payment) => Some(&payment.terms.channel),
            Self::Refund(refund) => Some(&refund.terms.channel),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "event {position} ({event_type}, number {sequence} of stream {aggregate_id}) is unreadable: {cause}"
)]
pub struct Unreadable {
    pub position: i64,
    /// The position of its stream's first event.
    pub stream_position: i64,
    pub aggregate_id: String,
    pub sequence: i64,
    pub event_type: String,
    pub cause: String,
}

/// The columns that replay needs, borrowed.
#[derive(Clone, Copy, Debug)]
pub struct Envelope<'a> {
    pub position: i64,
    pub aggregate_type: &'a str,
    pub aggregate_id: &'a str,
    pub sequence: i64,
    pub event_type: &'a str,
    pub event_version: &'a str,
    pub payload: &'a str,
}

impl<'a> Envelope<'a> {
    pub const COLUMNS: &'static str =
        "position, aggregate_type, aggregate_id, sequence, event_type, event_version, payload";

    pub fn read(row: &'a PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            position: row.try_get_unchecked(0)?,
            aggregate_type: row.try_get_unchecked(1)?,
            aggregate_id: row.try_get_unchecked(2)?,
            sequence: row.try_get_unchecked(3)?,
            event_type: row.try_get_unchecked(4)?,
            event_version: row.try_get_unchecked(5)?,
            payload: row.try_get_unchecked(6)?,
        })
    }

    pub fn decode<F: Fact>(&self) -> Result<Event<F>, Unreadable> {
        stored::decode(self.event_type, self.event_version, self.payload)
            .map_err(|error| self.unreadable(error))
    }

    pub fn unreadable(&self, cause: impl Display) -> Unreadable {
        Unreadable {
            position: self.position,
            stream_position: self.position,
            aggregate_id: self.aggregate_id.to_owned(),
            sequence: self.sequence,
            event_type: self.event_type.to_owned(),
            cause: cause.to_string(),
        }
    }
}

/// An aggregate that exists.
#[derive(Clone, Debug, PartialEq)]
pub struct Stream {
    pub id: StreamId,
    /// Of its first event.
    pub position: i64,
    pub state: State,
    /// Empty unless it was loaded with [`load`].
    pub slot: Slot,
}

impl Stream {
    pub fn begin(first: &Envelope) -> Result<Self, Unreadable> {
        let mut stream = Self {
            id: first
                .aggregate_id
                .parse()
                .map_err(|error| first.unreadable(error))?,
            position: first.position,
            state: State::blank(first.aggregate_type)
                .ok_or_else(|| first.unreadable("its aggregate type is unknown"))?,
            slot: Slot::default(),
        };
        stream.apply(first)?;
        Ok(stream)
    }

    pub fn apply(&mut self, event: &Envelope) -> Result<(), Unreadable> {
        let applied = if event.sequence as u64 == self.state.version() + 1 {
            self.state.apply(event)
        } else {
            Err(event.unreadable("an earlier event of its stream is missing"))
        };
        applied.map_err(|unreadable| Unreadable {
            stream_position: self.position,
            ..unreadable
        })
    }

    pub fn tracked<A: Streamed>(&self) -> Option<Tracked<A>> {
        let state = A::from_state(&self.state)?.clone();
        Some(Tracked {
            id: self.id,
            position: self.position,
            state,
            slot: self.slot,
        })
    }
}

/// A [`Stream`] of a known type.
#[derive(Clone, Debug)]
pub struct Tracked<A> {
    pub id: StreamId,
    pub position: i64,
    pub state: Arc<A>,
    pub slot: Slot,
}

impl<A: Streamed> From<Tracked<A>> for Stream {
    fn from(tracked: Tracked<A>) -> Self {
        Self {
            id: tracked.id,
            position: tracked.position,
            state: A::into_state(tracked.state),
            slot: tracked.slot,
        }
    }
}

impl<A> std::ops::Deref for Tracked<A> {
    type Target = A;

    fn deref(&self) -> &A {
        &self.state
    }
}

/// One unreadable stream spoils no other.
pub type Replayed = Result<Stream, Unreadable>;

/// Those of these streams that exist, each with its slot.
pub async fn load(
    connection: &mut PgConnection,
    tenant: TenantId,
    ids: &[StreamId],
) -> sqlx::Result<Vec<Replayed>> {
    let sql = each_stream_of("unnest($2::text[]) AS wanted (id)");
    let ids: Vec<String> = ids.iter().map(StreamId::to_string).collect();
    let mut streams = replay(connection, sqlx::query(&sql).bind(tenant.0).bind(ids)).await?;
    let scheduled = streams
        .iter_mut()
        .flatten()
        .filter(|stream| stream.state.scheduled_on().is_some());
    slots::attach(connection, tenant, scheduled.collect()).await?;
    Ok(streams)
}

/// The whole of every stream whose first event is in `after + 1 ..= until`, without slots.
pub async fn begun_between(
    connection: &mut PgConnection,
    tenant: TenantId,
    after: i64,
    until: i64,
) -> sqlx::Result<Vec<Replayed>> {
    let sql = each_stream_of(
        "(SELECT aggregate_id FROM events
          WHERE tenant_id = $1 AND position > $2 AND position <= $3 AND sequence = 1) AS wanted (id)",
    );
    replay(
        connection,
        sqlx::query(&sql).bind(tenant.0).bind(after).bind(until),
    )
    .await
}

/// The inner `ORDER BY` keeps this one index probe a stream, even if it was planned on an empty table.
fn each_stream_of(wanted: &str) -> String {
    format!(
        "SELECT stream.* FROM {wanted}, LATERAL (
            SELECT {} FROM events
            WHERE aggregate_id = wanted.id AND tenant_id = $1 ORDER BY aggregate_type, sequence
         ) stream",
        Envelope::COLUMNS
    )
}

async fn replay(
    connection: &mut PgConnection,
    query: Query<'_, Postgres, PgArguments>,
) -> sqlx::Result<Vec<Replayed>> {
    let mut streams: Vec<Replayed> = Vec::new();
    let mut current_id = String::new();
    let mut rows = query.fetch(connection);
    while let Some(row) = rows.try_next().await? {
        let event = Envelope::read(&row)?;
        match streams
            .last_mut()
            .filter(|_| current_id == event.aggregate_id)
        {
            Some(current) => {
                if let Ok(stream) = current
                    && let Err(unreadable) = stream.apply(&event)
                {
                    *current = Err(unreadable);
                }
            }
            None => {
                event.aggregate_id.clone_into(&mut current_id);
                streams.push(Stream::begin(&event));
            }
        }
    }
    Ok(streams)
}
