//! Reading statement files: each format, each way of saving one, and each refusal.

mod bills;
mod formats;
mod refusals;
mod saved;

use std::io::{Cursor, Write};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};

use counterfoil::statements::read::{self, Account, ReadError, Row, Summary};
use flate2::{Compression, write::GzEncoder};
use zip::{ZipWriter, write::SimpleFileOptions};

#[derive(Debug, PartialEq)]
struct Statement {
    rows: Vec<String>,
    summary: Summary,
}

fn account(merchants: &[&str]) -> Account {
    Account {
        zone: chrono_tz::Asia::Shanghai,
        merchants: merchants.iter().map(|id| id.to_string()).collect(),
    }
}

/// Kind, status, amount, fee, the five identifiers, merchant, time and day.
fn describe(row: &Row) -> String {
    let cells = [
        Some(format!("{:?} {:?} {}", row.kind, row.status, row.amount)),
        row.fee.map(|fee| fee.to_string()),
        row.number.map(str::to_owned),
        row.serial.map(str::to_owned),
        row.reference.map(str::to_owned),
        row.payment_number.map(str::to_owned),
        row.payment_serial.map(str::to_owned),
        row.merchant_id.map(str::to_owned),
        row.time.map(|time| time.format("%dT%H:%M").to_string()),
        row.day.map(|day| day.to_string()),
    ];
    cells.map(Option::unwrap_or_default).join("|")
}

fn stream(
    bytes: &[u8],
    account: &Account,
    on_row: impl FnMut(&Row<'_>) -> ControlFlow<()>,
) -> Result<Summary, ReadError> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let bytes_read = AtomicU64::new(0);
    let summary = read::read(file.path(), account, &bytes_read, on_row)?;
    assert_eq!(bytes_read.load(Ordering::Relaxed), bytes.len() as u64);
    Ok(summary)
}

fn read_for(bytes: impl AsRef<[u8]>, merchants: &[&str]) -> Result<Statement, ReadError> {
    let mut rows = Vec::new();
    let summary = stream(bytes.as_ref(), &account(merchants), |row| {
        rows.push(describe(row));
        ControlFlow::Continue(())
    })?;
    Ok(Statement { rows, summary })
}

#[track_caller]
fn accepted(bytes: impl AsRef<[u8]>) -> Statement {
    read_for(bytes, &[]).unwrap()
}

fn gbk(text: &str) -> Vec<u8> {
    encoding_rs::GBK.encode(text).0.into_owned()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zipped(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive
            .start_file(*name, SimpleFileOptions::default())
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A workbook of comma-separated `text`, in which numbers of up to `max_digits` become numeric cells.
pub fn xlsx(text: &str, max_digits: usize) -> Vec<u8> {
    let cell = |cell: &str| match cell.parse::<f64>() {
        Ok(number) if cell.len() <= max_digits => format!("<c><v>{number:.17e}</v></c>"),
        _ => format!(r#"<c t="inlineStr"><is><t>{cell}</t></is></c>"#),
    };
    let row = |line: &str| {
        format!(
            "<row>{}</row>",
            String::from_iter(line.split(',').map(cell))
        )
    };
    let rows = String::from_iter(text.lines().map(row));
    let sheet = format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
    let schema = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |kind: &str, target: &str| {
        format!(
            r#"<Relationships><Relationship Id="r1" Type="{schema}/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let workbook = format!(
        r#"<workbook xmlns:r="{schema}"><sheets><sheet name="Day" sheetId="1" r:id="r1"/></sheets></workbook>"#
    );
    zipped(&[
        (
            "_rels/.rels",
            link("officeDocument", "xl/workbook.xml").as_bytes(),
        ),
        ("xl/workbook.xml", workbook.as_bytes()),
        (
            "xl/_rels/workbook.xml.rels",
            link("worksheet", "worksheets/sheet1.xml").as_bytes(),
        ),
        ("xl/worksheets/sheet1.xml", sheet.as_bytes()),
    ])
}
