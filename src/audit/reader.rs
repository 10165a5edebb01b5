//! Reads an export back, one event at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use counterfoil_aggregates::Timestamp;
use counterfoil_projections::chain::Hash;
use counterfoil_projections::column::JsonText;
use counterfoil_projections::log::StoredEvent;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Link;
use super::export::{FORMAT, Header, Trailer};
use super::link::in_hex;

const MAX_LINE_BYTES: u64 = 8 << 20;
const BUFFER_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("this is not a Counterfoil export: {0}")]
    NotAnExport(String),
    #[error("line {line} is malformed: {problem}")]
    Malformed { line: u64, problem: String },
    #[error("the export was cut off after line {0}: its last line should state the head")]
    CutOff(u64),
    #[error("event {position} is not as it was recorded: {problem}")]
    Broken { position: i64, problem: String },
}

/// Yields each event of an export, checked against the hash chain. It yields nothing after an error,
/// and a file that was cut off ends with one.
pub struct ExportReader<R = BufReader<File>> {
    lines: Lines<R>,
    /// `None` once it has ended.
    last: Option<Link>,
}

impl ExportReader {
    pub fn open(path: &Path) -> Result<Self, ExportError> {
        Self::new(buffered(File::open(path)?))
    }
}

impl<R: BufRead> ExportReader<R> {
    pub fn new(input: R) -> Result<Self, ExportError> {
        Ok(Self {
            lines: Lines::new(input)?,
            last: Some(Link::START),
        })
    }

    /// Whose log it is.
    pub fn header(&self) -> &Header {
        &self.lines.header
    }

    fn after(&mut self, last: Link) -> Result<Option<StoredEvent>, ExportError> {
        let (fault, event) = match self.lines.entry()? {
            Entry::Event(event, _) => (last.refuses(self.header().tenant_id, &event), Some(event)),
            Entry::Head(head) => (last.misses(&head), None),
        };
        if let Some((position, problem)) = fault {
            return Err(ExportError::Broken { position, problem });
        }
        self.last = event.as_ref().map(Link::of);
        Ok(event)
    }
}

impl<R: BufRead> Iterator for ExportReader<R> {
    type Item = Result<StoredEvent, ExportError>;

    fn next(&mut self) -> Option<Self::Item> {
        let last = self.last.take()?;
        self.after(last).transpose()
    }
}

pub(super) fn buffered(file: File) -> BufReader<File> {
    BufReader::with_capacity(BUFFER_BYTES, file)
}

/// Where a line is in its file.
pub(super) type Extent = std::ops::Range<u64>;

pub(super) enum Entry {
    Event(StoredEvent, Extent),
    Head(Link),
}

/// An export's lines, parsed but not believed.
pub(super) struct Lines<R> {
    pub header: Header,
    input: Input<R>,
}

struct Input<R> {
    reader: R,
    line: Vec<u8>,
    number: u64,
    end: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R) -> Result<Self, ExportError> {
        let mut input = Input {
            reader,
            line: Vec::new(),
            number: 0,
            end: 0,
        };
        input.advance()?;
        let header = header(&input.line).map_err(ExportError::NotAnExport)?;
        Ok(Self { header, input })
    }

    /// The head is the last entry.
    pub fn entry(&mut self) -> Result<Entry, ExportError> {
        let input = &mut self.input;
        input.advance()?;
        let error = match event(&input.line) {
            Ok(event) => {
                let start = input.end - input.line.len() as u64;
                return Ok(Entry::Event(event, start..input.end));
            }
            Err(error) => error,
        };
        let problem = if let Ok(Trailer { head }) = serde_json::from_slice(&input.line) {
            input.advance()?;
            if input.line.is_empty() {
                return Ok(Entry::Head(head));
            }
            "nothing may follow the head".to_owned()
        } else if input.line.len() as u64 == MAX_LINE_BYTES {
            format!("it is longer than {} MiB", MAX_LINE_BYTES >> 20)
        } else if input.line.ends_with(b"\n") {
            error.to_string().replace(" at line 1 ", " at ")
        } else {
            return Err(ExportError::CutOff(input.number - 1));
        };
        Err(ExportError::Malformed {
            line: input.number,
            problem,
        })
    }
}

impl<R: BufRead> Input<R> {
    /// Moves to the next line that is not blank. At the end, the line is empty.
    fn advance(&mut self) -> io::Result<()> {
        loop {
            self.line.clear();
            self.number += 1;
            let mut bounded = (&mut self.reader).take(MAX_LINE_BYTES);
            self.end += bounded.read_until(b'\n', &mut self.line)? as u64;
            if self.line.is_empty() || !self.line.trim_ascii().is_empty() {
                return Ok(());
            }
        }
    }
}

fn header(line: &[u8]) -> Result<Header, String> {
    let problem = match line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line) {
        [] => "it is empty",
        [0x1f, 0x8b, ..] | [b'P', b'K', ..] => "it is compressed; unpack it first",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..] => {
            "it was saved as UTF-16; convert it to UTF-8"
        }
        line => match serde_json::from_slice::<Header>(line) {
            Ok(header) if header.format == FORMAT => return Ok(header),
            Ok(Header { format, .. }) => {
                return Err(format!(
                    "its format is {format:?}, and this release reads {FORMAT}"
                ));
            }
            Err(_) => {
                "its first line should be one JSON object in UTF-8, with `format`, `tenant` and `tenant_id`"
            }
        },
    };
    Err(problem.to_owned())
}

/// Unknown members are refused, since no hash would cover them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    position: i64,
    recorded_at: Timestamp,
    aggregate_type: String,
    aggregate_id: String,
    sequence: i64,
    event_type: String,
    event_version: String,
    #[serde(borrow)]
    payload: &'a RawValue,
    #[serde(borrow)]
    metadata: &'a RawValue,
    #[serde(with = "in_hex")]
    hash: Hash,
}

pub(super) fn event(line: &[u8]) -> serde_json::Result<StoredEvent> {
    // One check of the whole line is quicker than serde's check of each string.
    let text = str::from_utf8(line).map_err(serde::de::Error::custom)?;
    let line: Line = serde_json::from_str(text)?;
    Ok(StoredEvent {
        position: line.position,
        recorded_at: line.recorded_at,
        aggregate_type: line.aggregate_type,
        aggregate_id: line.aggregate_id,
        sequence: line.sequence,
        event_type: line.event_type,
        event_version: line.event_version,
        payload: JsonText(line.payload.get().to_owned()),
        metadata: JsonText(line.metadata.get().to_owned()),
        hash: line.hash,
    })
}
