//! Delimited text as lines of cells.

use std::io::{self, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use csv::{ByteRecord, ReaderBuilder, Terminator};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    BUFFER_BYTES, Cause, Format, ReadError,
    layout::Layout,
    reading::Reading,
    table::{Ending, MAX_TITLE_LINES, Table},
};

const MAX_LINE_BYTES: usize = 1 << 20;
const SAMPLE_BYTES: u64 = 32 << 10;
pub const DELIMITERS: [u8; 4] = *b",;\t|";

fn encoding(sample: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, false);
    detector.guess(Some(b"cn"), Utf8Detection::Allow)
}

/// A short text that is safe to put in a message, such as a member's name.
pub fn decode(bytes: &[u8]) -> String {
    let text = encoding(bytes).decode(bytes).0;
    text.replace(char::is_control, " ")
}

pub fn check_length(bytes: usize) -> Result<(), Cause> {
    if bytes > MAX_LINE_BYTES {
        return Err(Cause::TooLarge("1 MiB in a line"));
    }
    Ok(())
}

/// Bounds a line, and supplies a missing last line end so that how the text ended can be told.
struct Lines<R> {
    input: R,
    terminator: u8,
    last_byte: u8,
    line_bytes: usize,
    ending: Ending,
    exhausted: bool,
}

impl<R: Read> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        check_length(self.line_bytes).map_err(io::Error::other)?;
        let mut length = self.input.read(buffer)?;
        if length == 0 && self.last_byte != self.terminator {
            (buffer[0], length, self.ending) = (self.terminator, 1, Ending::Missing);
        }
        match buffer[..length].last() {
            Some(byte) => self.last_byte = *byte,
            None => self.exhausted = true,
        }
        self.line_bytes += length;
        Ok(length)
    }
}

/// The delimiter is the one under which a header appears.
fn dialect(sample: &str, terminator: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true);
    builder.terminator(Terminator::Any(terminator));
    builder.buffer_capacity(BUFFER_BYTES);
    for delimiter in DELIMITERS {
        let reader = builder.delimiter(delimiter).from_reader(sample.as_bytes());
        let mut titles = reader.into_byte_records().take(MAX_TITLE_LINES).flatten();
        if let Some(header) = titles.find_map(|line| Layout::recognize(&line).transpose()) {
            // WeChat quotes nothing, so a quote in a product's name is only a character.
            let is_wechat = header.is_ok_and(|layout| layout.format == Format::Wechat);
            builder.quoting(!(is_wechat && sample.contains("\n`")));
            return builder;
        }
    }
    builder.delimiter(DELIMITERS[0]);
    builder
}

pub fn read(input: &mut dyn Read, name: &str, reading: &mut Reading) -> Result<(), ReadError> {
    let mut head = Vec::new();
    input.take(SAMPLE_BYTES).read_to_end(&mut head)?;
    let (sample, encoding, _) = encoding(&head).decode(&head);
    let terminator = if sample.contains('\n') { b'\n' } else { b'\r' };
    let mut reader = dialect(&sample, terminator).from_reader(Lines {
        input: DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding))
            .strip_bom(true)
            .build(head.as_slice().chain(input)),
        terminator,
        last_byte: terminator,
        line_bytes: 0,
        ending: Ending::Present,
        exhausted: false,
    });
    let mut table = Table::new(name, reading);
    let (mut line, mut record) = (0, ByteRecord::new());
    while reader.read_byte_record(&mut record).map_err(|error| {
        let cause = match error.into_kind() {
            csv::ErrorKind::Io(error) => error.into(),
            _ => Cause::damaged("the text is not CSV"),
        };
        cause.at(line + 1)
    })? {
        if reader.get_ref().exhausted {
            return Err(Cause::Truncated("a quote is never closed").at(line + 1));
        }
        line = (reader.position().line() - 1).max(line + 1);
        reader.get_mut().line_bytes = 0;
        table.line(line, &record, reader.get_ref().ending)?;
    }
    table.finish()
}
