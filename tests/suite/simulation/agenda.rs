//! What will happen, in the order of time and then of planning.

use std::collections::BTreeMap;

use counterfoil_aggregates::Timestamp;

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 60 * MINUTE;

pub struct Agenda<T> {
    planned: BTreeMap<(Timestamp, u64), T>,
    count: u64,
}

impl<T> Default for Agenda<T> {
    fn default() -> Self {
        Self {
            planned: BTreeMap::new(),
            count: 0,
        }
    }
}

impl<T> Agenda<T> {
    pub fn plan(&mut self, at: Timestamp, item: T) {
        self.count += 1;
        self.planned.insert((at, self.count), item);
    }

    pub fn next_at(&self) -> Option<Timestamp> {
        self.planned.first_key_value().map(|((at, _), _)| *at)
    }

    pub fn take_due(&mut self, now: Timestamp) -> Option<T> {
        let first = self.planned.first_entry()?;
        (first.key().0 <= now).then(|| first.remove())
    }
}
