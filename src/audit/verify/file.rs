//! Verifies an export, with no database. Only where each line is stays in memory.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, BufReader, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use counterfoil_aggregates::TenantId;
use counterfoil_projections::log::StoredEvent;
use foldhash::HashMap;
use foldhash::quality::RandomState;
use futures::stream;
use tokio::sync::mpsc;

use super::findings::Check;
use super::review::{Review, by_stream};
use super::{Audit, PAGE_BYTES, Report, Witnesses, in_background};
use crate::audit::export::Header;
use crate::audit::reader::{self, Entry, Extent, Lines};
use crate::audit::{ExportError, Link};

pub struct ExportFile {
    file: Arc<File>,
    lines: Lines<BufReader<File>>,
}

struct Page {
    previous: Link,
    events: Vec<StoredEvent>,
    /// By the stream's id, where its events before this page are, latest first.
    earlier: HashMap<String, Vec<Extent>>,
    /// How many bytes of the file come before its end.
    end: u64,
}

/// Every line so far, linked by a hash of its stream's id. Streams whose hashes collide share a list.
#[derive(Default)]
struct Index {
    hasher: RandomState,
    latest: HashMap<u32, u32>,
    places: Vec<Place>,
}

struct Place {
    start: u64,
    length: u32,
    /// Its own number, for the first of a list.
    previous: u32,
}

impl ExportFile {
    /// A pipe is copied to a temporary file first, since lines are read again.
    pub fn open(path: &Path) -> Result<Self, ExportError> {
        let mut file = File::open(path)?;
        if !file.metadata()?.is_file() {
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut file, &mut copy)?;
            copy.rewind()?;
            file = copy;
        }
        Ok(Self {
            lines: Lines::new(reader::buffered(file.try_clone()?))?,
            file: Arc::new(file),
        })
    }

    pub fn header(&self) -> &Header {
        &self.lines.header
    }

    /// `progress` is told how many bytes are read, and of how many.
    pub async fn verify(
        self,
        witnesses: Witnesses,
        progress: impl Fn(u64, u64),
    ) -> io::Result<Report> {
        let tenant = self.header().tenant_id;
        let mut audit = Audit::new(&self.header().tenant, tenant, witnesses);
        let Self { file, lines } = self;
        let size = file.metadata()?.len();
        let (sender, mut pages) = mpsc::channel(1);
        let ending = in_background(move || read(lines, &sender));
        let reviews = stream::poll_fn(move |context| {
            pages.poll_recv(context).map(|page: Option<Page>| {
                let (page, file) = (page?, file.clone());
                progress(page.end, size);
                Some(Ok(in_background(move || page.review(tenant, &file))))
            })
        });
        audit.gather(reviews, |_| ()).await?;
        match ending.await {
            Ok(head) => audit.end_at(&head),
            Err(ExportError::Io(error)) => return Err(error),
            Err(flaw) => {
                let next = audit.last.position.saturating_add(1);
                audit.findings.add(Check::Chain, next, flaw.to_string());
            }
        }
        Ok(audit.report())
    }
}

/// Sends each page, and returns the head that the file states.
fn read(
    mut lines: Lines<BufReader<File>>,
    pages: &mpsc::Sender<Page>,
) -> Result<Link, ExportError> {
    let (mut index, mut previous, mut end) = (Index::default(), Link::START, 0);
    loop {
        let (first, full) = (index.places.len(), end + PAGE_BYTES as u64);
        let (mut events, mut earlier, mut ending) = (Vec::new(), HashMap::default(), None);
        while ending.is_none() && end < full {
            match lines.entry() {
                Ok(Entry::Event(event, extent)) => {
                    end = extent.end;
                    let past = index.add(&event.aggregate_id, extent, first)?;
                    if let Some(past) = past.filter(|_| !earlier.contains_key(&event.aggregate_id))
                    {
                        earlier.insert(event.aggregate_id.clone(), index.list(past));
                    }
                    events.push(event);
                }
                Ok(Entry::Head(head)) => ending = Some(Ok(head)),
                Err(error) => ending = Some(Err(error)),
            }
        }
        let last = events.last().map_or(previous, Link::of);
        let page = Page {
            previous: std::mem::replace(&mut previous, last),
            events,
            earlier,
            end,
        };
        let given_up = |_| io::Error::other("the verification stopped");
        pages.blocking_send(page).map_err(given_up)?;
        if let Some(ending) = ending {
            return ending;
        }
    }
}

impl Index {
    /// Returns the latest line of its list before the line numbered `first`.
    fn add(&mut self, id: &str, extent: Extent, first: usize) -> io::Result<Option<usize>> {
        let number = u32::try_from(self.places.len())
            .map_err(|_| io::Error::other(format!("it has more than {} events", u32::MAX)))?;
        let key = self.hasher.hash_one(id) as u32;
        self.places.push(Place {
            start: extent.start,
            length: (extent.end - extent.start) as u32,
            previous: self.latest.insert(key, number).unwrap_or(number),
        });
        Ok(self.back_from(number as usize).find(|line| *line < first))
    }

    fn list(&self, latest: usize) -> Vec<Extent> {
        let places = self.back_from(latest).map(|line| &self.places[line]);
        let extents = places.map(|place| place.start..place.start + u64::from(place.length));
        extents.collect()
    }

    fn back_from(&self, line: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(line), |line| {
            Some(self.places[*line].previous as usize).filter(|previous| previous != line)
        })
    }
}

impl Page {
    fn review(self, tenant: TenantId, file: &File) -> io::Result<Review> {
        let mut review = Review::of_chain(tenant, self.previous, &self.events);
        let (mut line, mut before) = (Vec::new(), Vec::new());
        for within in by_stream(&self.events) {
            let id = &within[0].aggregate_id;
            before.clear();
            for extent in self.earlier.get(id).into_iter().flatten().rev() {
                line.resize((extent.end - extent.start) as usize, 0);
                file.read_exact_at(&mut line, extent.start)?;
                before
                    .extend(Some(reader::event(&line)?).filter(|event| event.aggregate_id == *id));
            }
            review.replay(&before, &within, &[]);
        }
        Ok(review)
    }
}
