//! The input is a workbook's parts, one to a line. They are zipped here, since a checksum stops any mutation.

#![no_main]

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

const PARTS: [&str; 6] = [
    "_rels/.rels",
    "xl/workbook.xml",
    "xl/_rels/workbook.xml.rels",
    "xl/styles.xml",
    "xl/sharedStrings.xml",
    "xl/worksheets/sheet1.xml",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let parts = bytes.splitn(PARTS.len(), |byte| *byte == b'\n');
    for (name, part) in PARTS.into_iter().zip(parts) {
        archive.start_file(name, stored).unwrap();
        archive.write_all(part).unwrap();
    }
    counterfoil_fuzz::check_statement(archive.finish().unwrap().get_ref());
});
