//! XLSX sheets as lines of cells.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek},
};

use calamine::{DataRef, Reader, Xlsx, XlsxError};
use csv::ByteRecord;
use quick_xml::events::Event;

use super::{
    Cause, ReadError,
    container::open_zip,
    reading::Reading,
    table::{Ending, Table},
};

const MAX_SHEET_BYTES: u64 = 256 << 20;
/// Shared strings and styles are held in memory, where sheets are streamed.
const MAX_OTHER_BYTES: u64 = 32 << 20;
const TOO_LARGE: Cause =
    Cause::TooLarge("256 MiB of sheets and 32 MiB of shared text in an XLSX; import the CSV");
const MAX_STYLES_BYTES: usize = 128 << 20;
/// About what one style takes in memory, however briefly it is written.
const STYLE_BYTES: usize = 512;
const MAX_COLUMNS: usize = 16_384;
/// A spreadsheet keeps 15 digits of a number.
const FIRST_INEXACT: f64 = 1e15;

/// False for a zip that is no workbook, and an error for a workbook past the limits.
pub fn is_within_limits(file: &mut File) -> Result<bool, Cause> {
    let mut archive = open_zip(BufReader::new(file))?;
    if archive.index_for_name("xl/workbook.xml").is_none() {
        return Ok(false);
    }
    let (mut sheets, mut others) = (MAX_SHEET_BYTES, MAX_OTHER_BYTES);
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(Cause::damaged)?;
        let name = member.name_raw().to_ascii_lowercase();
        let is_sheet = name.starts_with(b"xl/worksheets/")
            && matches!(name[..], [.., b'0'..=b'9', b'.', b'x', b'm', b'l']);
        let left = if is_sheet { &mut sheets } else { &mut others };
        if member.size() > *left {
            return Err(TOO_LARGE);
        }
        let size = io::copy(&mut member.take(*left + 1), &mut io::sink())?;
        *left = left.checked_sub(size).ok_or(TOO_LARGE)?;
        if name.ends_with(b"styles.xml") {
            check_styles(archive.by_index(index).map_err(Cause::damaged)?)?;
        }
    }
    Ok(true)
}

/// The reader copies a font and a number format into each style that names them, so a few
/// kilobytes of archive could fill any memory.
fn check_styles(styles: impl Read) -> Result<(), Cause> {
    let mut xml = quick_xml::Reader::from_reader(BufReader::new(styles));
    let (mut buffer, mut count, mut longest) = (Vec::new(), 0, STYLE_BYTES);
    loop {
        buffer.clear();
        match xml.read_event_into(&mut buffer).map_err(Cause::damaged)? {
            Event::Eof => return Ok(()),
            Event::Start(tag) | Event::Empty(tag) => {
                (count, longest) = (count + 1, longest.max(tag.len()));
            }
            _ => {}
        }
        if count * longest > MAX_STYLES_BYTES {
            return Err(Cause::TooLarge(
                "128 MiB of styles in an XLSX; import the CSV",
            ));
        }
    }
}

pub fn read(input: impl Read + Seek, reading: &mut Reading) -> Result<(), ReadError> {
    let mut workbook = Xlsx::new(input).map_err(Cause::damaged)?;
    for name in workbook.sheet_names() {
        let outcome = sheet(&mut workbook, &name, reading);
        reading.part_ended(&name, outcome, false)?;
    }
    Ok(())
}

fn sheet<R: Read + Seek>(
    workbook: &mut Xlsx<R>,
    name: &str,
    reading: &mut Reading,
) -> Result<(), ReadError> {
    let mut cells = match workbook.worksheet_cells_reader(name) {
        Err(XlsxError::NotAWorksheet(_)) => return Err(Cause::NoHeader.into()),
        cells => cells.map_err(Cause::damaged)?,
    };
    let mut table = Table::new(name, reading);
    let (mut line, mut record) = (1, ByteRecord::new());
    while let Some(cell) = cells.next_cell().map_err(Cause::damaged)? {
        let (row, column) = cell.get_position();
        if u64::from(row) + 1 != line {
            table.line(line, &record, Ending::Sheet)?;
            record.clear();
            line = u64::from(row) + 1;
        }
        if !(record.len()..MAX_COLUMNS).contains(&(column as usize)) {
            return Err(Cause::damaged("a cell is out of place").at(line));
        }
        for _ in record.len()..column as usize {
            record.push_field(b"");
        }
        push(&mut record, cell.get_value());
        super::text::check_length(record.as_slice().len()).map_err(|cause| cause.at(line))?;
    }
    table.line(line, &record, Ending::Sheet)?;
    table.finish()
}

fn push(record: &mut ByteRecord, value: &DataRef) {
    let text = match value {
        DataRef::SharedString(text) => return record.push_field(text.as_bytes()),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            return record.push_field(text.as_bytes());
        }
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        // To 15 digits, as the spreadsheet shows it, which drops binary noise.
        DataRef::Float(number) => {
            let shown = format!("{number:.14E}");
            match shown.parse::<f64>() {
                Ok(number) if number.abs() < FIRST_INEXACT => number.to_string(),
                _ => shown,
            }
        }
        DataRef::DateTime(time) => time
            .as_datetime()
            .map_or_else(|| "#".to_owned(), |time| time.to_string()),
        DataRef::Bool(_) | DataRef::Error(_) => "#".to_owned(),
    };
    record.push_field(text.as_bytes());
}
