//! Statement files in, normalized rows out, in bounded memory.

mod container;
mod error;
mod layout;
mod reading;
mod record;
mod row;
mod summary;
mod table;
mod text;
mod totals;
mod values;
mod workbook;

use std::{collections::BTreeSet, ops::ControlFlow, path::Path, sync::atomic::AtomicU64};

use chrono_tz::Tz;

pub use self::{
    error::{Cause, ReadError},
    row::{Kind, Row, Status},
    summary::{Coverage, Days, Format, Summary, Totals},
};

const BUFFER_BYTES: usize = 64 << 10;

/// The channel account that a file should belong to.
#[derive(Clone, Debug)]
pub struct Account {
    /// The zone of its days, and of times that have no offset.
    pub zone: Tz,
    /// A file that names another merchant is refused. Empty accepts any.
    pub merchants: BTreeSet<String>,
}

/// Hands each payment and refund to `on_row`, in the file's order.
///
/// Totals come last in a file, so rows count for nothing until this returns `Ok`. `bytes_read` rises
/// to the file's size, for another thread to display.
pub fn read(
    path: &Path,
    account: &Account,
    bytes_read: &AtomicU64,
    mut on_row: impl FnMut(&Row<'_>) -> ControlFlow<()>,
) -> Result<Summary, ReadError> {
    let mut reading = reading::Reading::new(account, &mut on_row);
    container::read(path, bytes_read, &mut reading)?;
    reading.finish()
}
