//! CSV that is safe to open in a spreadsheet.

use std::borrow::Cow;

/// Without it, Excel reads Chinese in the system's code page.
pub const BYTE_ORDER_MARK: &str = "\u{feff}";
/// A spreadsheet shows a longer run of digits as 4.2E+27, and keeps only 15 of them.
const MAX_PLAIN_DIGITS: usize = 11;

/// An apostrophe keeps text from being run as a formula, or changed as a number.
pub fn inert(text: &str) -> Cow<'_, str> {
    let signs = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let is_plain_number = text.len() <= MAX_PLAIN_DIGITS
        && !text.starts_with('0')
        && text.bytes().all(|byte| byte.is_ascii_digit());
    if text.trim_start().starts_with(signs) || (text.parse::<f64>().is_ok() && !is_plain_number) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

pub fn lines(records: impl Iterator<Item = impl IntoIterator<Item = impl AsRef<str>>>) -> Vec<u8> {
    // Quoted throughout, so that a spreadsheet that splits at semicolons cannot begin a cell mid-text.
    let mut writer = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::Always)
        .from_writer(Vec::new());
    for record in records {
        let cells = Vec::from_iter(record);
        let written = writer.write_record(cells.iter().map(|cell| cell.as_ref()));
        written.expect("memory takes any write");
    }
    writer.into_inner().expect("memory takes any write")
}
