//! The streams that a committer holds in memory, within a batch and for a moment after it.

use std::time::{Duration, Instant};

use counterfoil_aggregates::webhooks::Webhooks;
use counterfoil_aggregates::{StreamId, TenantId};
use counterfoil_projections::{State, Stream, Unreadable};
use foldhash::HashMap;

/// A stream is forgotten after two generations. Bounding them in time bounds all tenants together.
const GENERATION_STREAMS: usize = 4096;
const GENERATION_AGE: Duration = Duration::from_secs(1);

/// `None`: it is known not to exist.
pub(super) type Known = Result<Option<Stream>, Box<Unreadable>>;

pub struct Streams {
    /// Each with whether it is of the young generation.
    known: HashMap<StreamId, (Known, bool)>,
    young: usize,
    born: Instant,
    /// Kept even if it does not exist, as for most tenants it does not.
    pinned: Option<StreamId>,
}

impl Default for Streams {
    fn default() -> Self {
        Self {
            known: HashMap::default(),
            young: 0,
            born: Instant::now(),
            pinned: None,
        }
    }
}

impl Streams {
    pub(super) fn get(&self, id: StreamId) -> Option<&Known> {
        self.known.get(&id).map(|(known, _)| known)
    }

    pub(super) fn put(&mut self, id: StreamId, known: Known) -> Option<Known> {
        self.young += 1;
        self.known
            .insert(id, (known, true))
            .map(|(replaced, _)| replaced)
    }

    /// Every outcome asks who is listening, so that stream joins the first load and never costs one of its own.
    pub(super) fn pin_webhooks(&mut self, tenant: TenantId) -> Option<StreamId> {
        let id = *self.pinned.get_or_insert_with(|| Webhooks::id(tenant));
        self.get(id).is_none().then_some(id)
    }

    /// The streams that exist and are readable.
    pub fn iter(&self) -> impl Iterator<Item = &Stream> {
        self.known
            .values()
            .filter_map(|(known, _)| known.as_ref().ok()?.as_ref())
    }

    pub(super) fn trim(&mut self) {
        if self.young >= GENERATION_STREAMS || self.born.elapsed() >= GENERATION_AGE {
            self.known.retain(|id, (known, young)| {
                std::mem::take(young) || self.pinned == Some(*id) || is_configuration(known)
            });
            (self.young, self.born) = (0, Instant::now());
        }
    }

    pub(super) fn rest(&mut self) {
        self.known
            .retain(|id, (known, _)| self.pinned == Some(*id) || is_configuration(known));
        self.known.shrink_to_fit();
    }
}

/// Few, long, and needed by almost every command.
fn is_configuration(known: &Known) -> bool {
    matches!(
        known,
        Ok(Some(Stream {
            state: State::Channel(_),
            ..
        }))
    )
}
