//! The same books from an export, with no database.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, BufRead, BufWriter, Write};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use counterfoil_projections::log::StoredEvent;
use counterfoil_projections::stream::Envelope;
use foldhash::fast::RandomState;

use super::journal::Journal;
use super::keeper::{Book, Keeper, SPAN, begun_earlier, is_about_money};
use super::reports::{Line, Reflected, Report, ReportFilter};
use crate::audit::ExportReader;
use crate::ledger::input::Point;

/// Eight bytes each. More streams than this only make chains longer.
const CHAINS: usize = 1 << 21;
const SPOOL_BUFFER_BYTES: usize = 256 << 10;

pub fn report<L: Line>(
    export: ExportReader<impl BufRead>,
    filter: &ReportFilter,
) -> Result<Report<L>> {
    let mut sheet = filter.sheet::<L>()?;
    let reflected = replay(export, filter.point(), &mut sheet, |_| Ok(()))?;
    Ok(Report::of(sheet, reflected, usize::MAX))
}

pub fn journal(
    export: ExportReader<impl BufRead>,
    filter: &ReportFilter,
    mut output: impl Write,
) -> Result<()> {
    let mut journal = Journal::new(filter)?;
    let mut drain =
        |journal: &mut Journal| output.write_all(std::mem::take(&mut journal.text).as_bytes());
    let reflected = replay(export, filter.point(), &mut journal, &mut drain)?;
    journal.end(reflected.position);
    Ok(drain(&mut journal)?)
}

/// Reads to the end whatever `as_of` is, since only a whole export's hash chain is checked against its head.
fn replay<B: Book>(
    mut export: ExportReader<impl BufRead>,
    as_of: Option<Point>,
    book: &mut B,
    mut after_page: impl FnMut(&mut B) -> io::Result<()>,
) -> Result<Reflected> {
    const SCRATCH: &str = "cannot use a temporary file; TMPDIR says where it goes";
    let (mut keeper, mut reflected) = (Keeper::default(), Reflected::default());
    let mut spool = Spool::new().context(SCRATCH)?;
    loop {
        let mut events: Vec<StoredEvent> =
            (export.by_ref().take(SPAN as usize)).collect::<Result<_, _>>()?;
        if events.is_empty() {
            return Ok(reflected.check(as_of)?);
        }
        events.retain(|event| match as_of {
            Some(Point::Position(position)) => event.position <= position,
            Some(Point::Time(time)) => event.recorded_at <= time,
            None => true,
        });
        if let Some(last) = events.last() {
            (reflected.position, reflected.recorded_at) = (last.position, Some(last.recorded_at));
        }
        let page: Vec<Envelope> = events.iter().map(StoredEvent::envelope).collect();
        let history = spool.streams(&begun_earlier(&page)).context(SCRATCH)?;
        let history: Vec<Envelope> = history.iter().map(envelope).collect();
        keeper.post(&history, &page, book)?;
        spool.keep(&page).context(SCRATCH)?;
        after_page(book)?;
    }
}

/// An [`Envelope`]'s fields, in order.
type Spooled = (i64, String, String, i64, String, String, String);

fn envelope(event: &Spooled) -> Envelope<'_> {
    Envelope {
        position: event.0,
        aggregate_type: &event.1,
        aggregate_id: &event.2,
        sequence: event.3,
        event_type: &event.4,
        event_version: &event.5,
        payload: &event.6,
    }
}

/// Past events on disk, since any payment may be refunded later and a million do not fit in memory.
///
/// Each record ends with its length and the end of the record before it in its stream's chain.
struct Spool {
    file: BufWriter<File>,
    length: u64,
    hasher: RandomState,
    /// Where the last record of each chain ends, or 0.
    ends: Vec<u64>,
}

impl Spool {
    fn new() -> io::Result<Self> {
        Ok(Self {
            file: BufWriter::with_capacity(SPOOL_BUFFER_BYTES, tempfile::tempfile()?),
            length: 0,
            hasher: RandomState::default(),
            ends: vec![0; CHAINS],
        })
    }

    fn chain(&self, id: &str) -> usize {
        self.hasher.hash_one(id) as usize % CHAINS
    }

    fn keep(&mut self, page: &[Envelope]) -> io::Result<()> {
        let mut record = Vec::new();
        for event in page.iter().filter(|event| is_about_money(event)) {
            let fields = (
                event.position,
                event.aggregate_type,
                event.aggregate_id,
                event.sequence,
                event.event_type,
                event.event_version,
                event.payload,
            );
            record.clear();
            serde_json::to_writer(&mut record, &fields)?;
            let chain = self.chain(event.aggregate_id);
            let tail = [record.len() as u64, self.ends[chain]].map(u64::to_le_bytes);
            record.extend(tail.as_flattened());
            self.file.write_all(&record)?;
            self.length += record.len() as u64;
            self.ends[chain] = self.length;
        }
        self.file.flush()
    }

    /// The events of these streams, each stream's in order.
    fn streams(&self, ids: &[&str]) -> io::Result<Vec<Spooled>> {
        let (file, mut events) = (self.file.get_ref(), Vec::new());
        for id in ids {
            let mut end = self.ends[self.chain(id)];
            while end > 0 {
                let mut tail = [[0; 8]; 2];
                let tail_at = end - size_of_val(&tail) as u64;
                file.read_exact_at(tail.as_flattened_mut(), tail_at)?;
                let [length, earlier] = tail.map(u64::from_le_bytes);
                let mut record = vec![0; length as usize];
                file.read_exact_at(&mut record, tail_at - length)?;
                let event: Spooled = serde_json::from_slice(&record)?;
                events.extend(Some(event).filter(|event| envelope(event).aggregate_id == *id));
                end = earlier;
            }
        }
        events.reverse();
        Ok(events)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_that_share_a_chain_stay_apart() {
        let mut spool = Spool::new().unwrap();
        let mut ids = (0..).map(|number: u64| number.to_string());
        let mut seen = foldhash::HashMap::default();
        let (one, other) = ids
            .find_map(|id| Some((seen.insert(spool.chain(&id), id.clone())?, id)))
            .unwrap();
        let event = |position, id: &str| -> Spooled {
            let [kind, id, name, version, payload] =
                ["payment", id, "payment.x", "1", "{\"a\":\n\"茶\"}"].map(str::to_owned);
            (position, kind, id, position, name, version, payload)
        };
        let events = [event(1, &one), event(2, &other), event(3, &one)];
        spool.keep(&events.each_ref().map(envelope)).unwrap();
        assert_eq!(
            spool.streams(&[&one]).unwrap(),
            [event(1, &one), event(3, &one)]
        );
        assert_eq!(
            spool.streams(&[&other, "absent"]).unwrap(),
            [event(2, &other)]
        );
    }
}
