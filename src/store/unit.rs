//! What one use case sees: scratch copies of streams, which take effect together or not at all.

use std::sync::Arc;

use counterfoil_aggregates::schedule::{Reconciled, Slot};
use counterfoil_aggregates::{
    Event, Fact, Policy, Refusal, StreamId, TenantId, Timestamp, Timings, Verdict,
};
use counterfoil_projections::chain::GENESIS;
use counterfoil_projections::column::JsonText;
use counterfoil_projections::log::StoredEvent;
use counterfoil_projections::table::Working;
use counterfoil_projections::{Stream, Streamed, Tracked};
use foldhash::HashMap;
use serde::Serialize;

use super::Streams;
use super::writes::Writes;
use crate::Error;

/// Who caused an event. It is stored as the event's metadata.
#[derive(Clone, Debug, Serialize)]
pub struct Origin {
    /// `user:NAME`, `key:NAME`, `channel:NAME`, `cli` or `system`.
    pub actor: Arc<str>,
    pub request_id: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_id: Option<Arc<str>>,
}

impl Origin {
    /// For work that no request began.
    pub fn new(actor: &str) -> Self {
        Self {
            actor: actor.into(),
            request_id: Self::request_id(),
            key_id: None,
        }
    }

    pub fn request_id() -> Arc<str> {
        hex::encode(rand::random::<[u8; 8]>()).into()
    }
}

/// Why a use case ended early.
#[derive(Debug)]
pub enum Stop {
    /// It will be run again once the streams that it asked for are loaded.
    Missing,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Failed(refusal.into())
    }
}

pub struct Unit<'a> {
    pub tenant: TenantId,
    pub now: Timestamp,
    pub timings: Timings,
    pub origin: &'a Origin,
    /// Of the last event before this unit's.
    pub(super) after: i64,
    pub(super) streams: &'a Streams,
    pub(super) missing: &'a mut Vec<StreamId>,
    pub(super) scratch: Scratch,
}

#[derive(Default)]
pub(super) struct Scratch {
    pub streams: HashMap<StreamId, Stream>,
    /// Their metadata and hashes are filled in when they join the batch.
    pub events: Vec<StoredEvent>,
    pub writes: Writes,
    pub rings: bool,
}

impl Unit<'_> {
    pub fn id<A: Streamed>(&self, key: &str) -> StreamId {
        self.tenant.stream::<A>(key)
    }

    /// Of the latest event, this unit's own included.
    pub fn position(&self) -> i64 {
        self.after + self.scratch.events.len() as i64
    }

    /// Asks for several streams in one round of loading, not one round each.
    pub fn need(&mut self, ids: impl IntoIterator<Item = StreamId>) -> Result<(), Stop> {
        let asked = self.missing.len();
        self.missing
            .extend(ids.into_iter().filter(|id| self.streams.get(*id).is_none()));
        if self.missing.len() == asked {
            Ok(())
        } else {
            Err(Stop::Missing)
        }
    }

    /// A stream of whatever type, if it exists.
    pub fn stream(&mut self, id: StreamId) -> Result<Option<&Stream>, Stop> {
        match (self.scratch.streams.get(&id), self.streams.get(id)) {
            (Some(changed), _) => Ok(Some(changed)),
            (_, Some(Ok(stream))) => Ok(stream.as_ref()),
            (_, Some(Err(unreadable))) => Err(Error::Unreadable(unreadable.clone()).into()),
            (_, None) => {
                self.missing.push(id);
                Err(Stop::Missing)
            }
        }
    }

    pub fn find<A: Streamed>(&mut self, id: StreamId) -> Result<Option<Tracked<A>>, Stop> {
        Ok(self.stream(id)?.and_then(Stream::tracked))
    }

    /// Refuses if it does not exist.
    pub fn get<A: Streamed>(&mut self, id: StreamId) -> Result<Tracked<A>, Stop> {
        Ok(self.find(id)?.ok_or(Refusal::NotFound(A::TYPE))?)
    }

    /// Decides a command and appends its facts. The rest of the verdict is the caller's to carry out.
    pub fn execute<A: Streamed>(
        &mut self,
        id: StreamId,
        intent: A::Intent,
        policy: &Policy,
    ) -> Result<Verdict<A::Fact>, Stop> {
        let position = self.position() + 1;
        let version = self
            .stream(id)?
            .map_or(0, |stream| stream.state.version() as i64);
        let blank = || Tracked {
            id,
            position,
            state: Arc::default(),
            slot: Slot::default(),
        };
        let mut object: Tracked<A> = self.find(id)?.unwrap_or_else(blank);
        let verdict = object.decide(intent, self.now, policy)?;
        if verdict.facts.is_empty() {
            return Ok(verdict);
        }
        let state = Arc::make_mut(&mut object.state);
        for (fact, sequence) in verdict.facts.iter().zip(version + 1..) {
            let event = Event {
                at: self.now,
                fact: fact.clone(),
            };
            self.scratch.events.push(StoredEvent {
                position: self.position() + 1,
                recorded_at: self.now,
                aggregate_type: A::TYPE.to_owned(),
                aggregate_id: id.to_string(),
                sequence,
                event_type: fact.event_type(),
                event_version: fact.event_version().to_owned(),
                payload: JsonText(
                    serde_json::to_string(&event).expect("facts have only string keys"),
                ),
                metadata: JsonText(String::new()),
                hash: GENESIS,
            });
            state.apply(event);
        }
        if let Some(violation) = state.violation() {
            return Err(Error::Internal(format!(
                "refused to record {} {id}, because {violation}",
                A::TYPE
            ))
            .into());
        }
        self.scratch.streams.insert(id, object.into());
        Ok(verdict)
    }

    /// The same, for an aggregate whose rules do not depend on a channel.
    pub fn record<A: Streamed>(
        &mut self,
        id: StreamId,
        intent: A::Intent,
    ) -> Result<Verdict<A::Fact>, Stop> {
        self.execute::<A>(id, intent, &Policy::default())
    }

    /// Changes an object's slot, then plans its next turn.
    pub fn schedule<A: Streamed + Reconciled>(
        &mut self,
        id: StreamId,
        policy: &Policy,
        change: impl FnOnce(&mut Slot),
    ) -> Result<Tracked<A>, Stop> {
        let mut object = self.get::<A>(id)?;
        change(&mut object.slot);
        object.slot.plan(&*object.state, policy);
        self.scratch.streams.insert(id, object.clone().into());
        Ok(object)
    }

    /// Forgets all that this unit has done so far.
    pub fn discard(&mut self) {
        self.scratch = Scratch::default();
    }

    /// Rings the store's [`Bell`](super::Bell) after the commit.
    pub fn ring(&mut self) {
        self.scratch.rings = true;
    }

    /// Writes a row of a working table in the same commit.
    pub fn keep(&mut self, row: impl Working) {
        self.scratch.writes.push(row);
    }
}
