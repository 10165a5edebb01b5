//! The use cases of one transaction, run in memory. Nothing here does I/O.

use counterfoil_aggregates::schedule::Slot;
use counterfoil_aggregates::{StreamId, TenantId, Timings};
use counterfoil_projections::chain;
use counterfoil_projections::log::StoredEvent;
use counterfoil_projections::read_models::Rows;
use counterfoil_projections::slots::SlotRow;
use counterfoil_projections::stream::Replayed;
use counterfoil_projections::table::{Statement, Working};
use foldhash::HashMap;

use super::unit::Scratch;
use super::writes::Writes;
use super::{Head, Origin, Stop, Streams, Unit};

pub struct Batch<'a> {
    tenant: TenantId,
    head: Head,
    timings: Timings,
    streams: &'a mut Streams,
    missing: Vec<StreamId>,
    events: Vec<StoredEvent>,
    /// The version and slot that the database has for each stream that was touched.
    stored: HashMap<StreamId, (u64, Slot)>,
    writes: Writes,
    pub(super) rings: bool,
}

impl<'a> Batch<'a> {
    pub fn new(tenant: TenantId, head: Head, timings: Timings, streams: &'a mut Streams) -> Self {
        Self {
            tenant,
            head,
            timings,
            streams,
            missing: Vec::new(),
            events: Vec::new(),
            stored: HashMap::default(),
            writes: Writes::default(),
            rings: false,
        }
    }

    /// Runs a use case. Unless it returns `Ok`, the batch is as it was.
    pub fn run<T>(
        &mut self,
        origin: &Origin,
        case: impl Fn(&mut Unit) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let mut unit = Unit {
            tenant: self.tenant,
            now: self.head.now,
            timings: self.timings,
            origin,
            after: self.head.position,
            streams: self.streams,
            missing: &mut self.missing,
            scratch: Scratch::default(),
        };
        let value = case(&mut unit)?;
        let scratch = unit.scratch;
        self.merge(scratch, origin);
        Ok(value)
    }

    /// The streams that use cases have asked for since the last call, and the webhooks if they are unknown.
    pub fn take_missing(&mut self) -> Vec<StreamId> {
        if !self.missing.is_empty() {
            self.missing.extend(self.streams.pin_webhooks(self.tenant));
        }
        self.missing.sort_unstable();
        self.missing.dedup();
        std::mem::take(&mut self.missing)
    }

    /// Those of `asked` that are not among `loaded` do not exist.
    pub fn supply(&mut self, asked: &[StreamId], loaded: Vec<Replayed>) {
        for id in asked {
            self.streams.put(*id, Ok(None));
        }
        for replayed in loaded {
            match replayed {
                Ok(stream) => self.streams.put(stream.id, Ok(Some(stream))),
                Err(unreadable) => {
                    let id = unreadable
                        .aggregate_id
                        .parse()
                        .expect("it was found by this id");
                    self.streams.put(id, Err(Box::new(unreadable)))
                }
            };
        }
    }

    pub fn head(&self) -> Head {
        self.head
    }

    pub fn events(&self) -> &[StoredEvent] {
        &self.events
    }

    /// The rows that its use cases have kept for one working table.
    pub fn kept<W: Working>(&self) -> &[W] {
        self.writes.of()
    }

    /// Everything that the batch changed, and the head that results.
    pub(super) fn into_statement(self) -> (Statement, Head) {
        let (mut new_rows, mut changed_rows) = (Rows::default(), Rows::default());
        let (mut new_slots, mut changed_slots, mut emptied_slots) =
            (Vec::new(), Vec::new(), Vec::new());
        for (id, (version, slot)) in &self.stored {
            let Some(Ok(Some(stream))) = self.streams.get(*id) else {
                unreachable!("a batch forgets no stream");
            };
            let (rows, slots) = match version {
                0 => (&mut new_rows, &mut new_slots),
                _ => (&mut changed_rows, &mut changed_slots),
            };
            if stream.state.version() != *version {
                rows.project(stream);
            }
            if stream.slot != *slot {
                match SlotRow::of(stream) {
                    Some(row) => slots.push(row),
                    None => emptied_slots.push(id.0),
                }
            }
        }
        let mut statement = Statement::new(self.tenant);
        statement.insert(&self.events);
        new_rows.insert(&mut statement);
        changed_rows.upsert(&mut statement);
        statement.insert(&new_slots);
        statement.upsert(&changed_slots);
        statement.delete::<SlotRow, _>(&emptied_slots);
        self.writes.write(&mut statement);
        (statement, self.head)
    }

    fn merge(&mut self, scratch: Scratch, origin: &Origin) {
        for mut event in scratch.events {
            event.metadata.0 = serde_json::to_string(origin).expect("strings always serialize");
            event.hash = chain::hash(self.tenant, &self.head.hash, &event);
            (self.head.position, self.head.hash) = (event.position, event.hash);
            self.events.push(event);
        }
        for (id, stream) in scratch.streams {
            let before = match self.streams.put(id, Ok(Some(stream))) {
                Some(Ok(Some(before))) => (before.state.version(), before.slot),
                _ => (0, Slot::default()),
            };
            self.stored.entry(id).or_insert(before);
        }
        self.writes.absorb(scratch.writes);
        self.rings |= scratch.rings;
    }
}
