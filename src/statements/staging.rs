//! Streams a file's rows into `statement_staging` with `COPY`, while another thread reads it.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::DateTime;
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::{StreamId, TenantId};
use sha2::{Digest, Sha256};
use sqlx::PgConnection;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use uuid::Uuid;

use super::import::Progress;
use super::read::{self, Account, Cause, Kind, ReadError, Row, Summary};
use super::upload::disk;
use crate::{Error, Result};

const CHUNK_BYTES: usize = 256 << 10;
const MAX_CHUNKS_WAITING: usize = 8;
const NULL: &[u8] = b"\t\\N";

const COPY: &str = "
    COPY statement_staging (
        tenant_id, ordinal, line, unix_time, unix_day, amount, fee, kind, status, currency, fee_currency,
        trace_no, number, serial, reference, payment_number, merchant_id
    ) FROM STDIN";

pub(super) struct Staged {
    pub summary: Summary,
    pub sha256: String,
    /// Some row names no merchant.
    pub anonymous: bool,
}

/// After an error, the transaction must be abandoned.
pub(super) async fn stage(
    connection: &mut PgConnection,
    tenant: TenantId,
    path: PathBuf,
    account: Account,
    progress: Arc<Progress>,
) -> Result<Staged> {
    let (sender, mut chunks) = mpsc::channel(MAX_CHUNKS_WAITING);
    let reading = spawn_blocking(move || encode(tenant, &path, &account, &progress, sender));
    let mut copy = connection.copy_in_raw(COPY).await?;
    while let Some(chunk) = chunks.recv().await {
        copy.send(chunk).await?;
    }
    copy.finish().await?;
    reading.await?
}

fn encode(
    tenant: TenantId,
    path: &Path,
    account: &Account,
    progress: &Progress,
    chunks: mpsc::Sender<Vec<u8>>,
) -> Result<Staged> {
    let tenant_id = tenant.0.simple().to_string();
    let (mut chunk, mut ordinal, mut anonymous) = (Vec::new(), 0, false);
    let summary = read::read(path, account, &progress.bytes_read, |row| {
        ordinal += 1;
        anonymous |= row.merchant_id.is_none();
        chunk.extend(tenant_id.as_bytes());
        write_row(&mut chunk, tenant, ordinal, row);
        if chunk.len() >= CHUNK_BYTES {
            let full = std::mem::replace(&mut chunk, Vec::with_capacity(CHUNK_BYTES * 2));
            if chunks.blocking_send(full).is_err() {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    })?;
    // If nobody is listening, the import has already failed.
    let _ = chunks.blocking_send(chunk);
    drop(chunks);
    let mut digest = digest_io::IoWrapper(Sha256::new());
    let mut file = BufReader::with_capacity(CHUNK_BYTES, File::open(path).map_err(disk)?);
    std::io::copy(&mut file, &mut digest).map_err(disk)?;
    Ok(Staged {
        summary,
        sha256: hex::encode(digest.0.finalize()),
        anonymous,
    })
}

fn write_row(out: &mut Vec<u8>, tenant: TenantId, ordinal: u64, row: &Row) {
    for count in [ordinal, row.line] {
        write_value(out, Some(count));
    }
    let epoch = DateTime::UNIX_EPOCH.date_naive();
    write_value(out, row.time.map(|time| time.timestamp()));
    write_value(out, row.day.map(|day| (day - epoch).num_days()));
    write_value(out, Some(row.amount.amount));
    write_value(out, row.fee.map(|fee| fee.amount));
    let mut buffer = Uuid::encode_buffer();
    let trace_no = row.number.map(|number| {
        let id = as_trace_no(number).unwrap_or_else(|| stream_of(tenant, row.kind, number));
        &*id.0.simple().encode_lower(&mut buffer)
    });
    for text in [
        Some(row.kind.into()),
        Some(row.status.into()),
        Some(row.amount.currency.as_str()),
        row.fee.as_ref().map(|fee| fee.currency.as_str()),
        trace_no,
        row.number,
        row.serial,
        row.reference,
        row.payment_number.or(row.payment_serial),
        row.merchant_id,
    ] {
        write_text(out, text);
    }
    out.push(b'\n');
}

/// A `trace_no` is its stream's id.
pub(super) fn as_trace_no(number: &str) -> Option<StreamId> {
    (number.len() == 32).then(|| number.parse().ok())?
}

pub(super) fn stream_of(tenant: TenantId, kind: Kind, number: &str) -> StreamId {
    match kind {
        Kind::Payment => tenant.stream::<Payment>(number),
        Kind::Refund => tenant.stream::<Refund>(number),
    }
}

fn write_value(out: &mut Vec<u8>, value: Option<impl Display>) {
    match value {
        Some(value) => write!(out, "\t{value}").expect("a vector takes any bytes"),
        None => out.extend(NULL),
    }
}

/// The reader lets no control character through, which leaves the backslash to escape.
fn write_text(out: &mut Vec<u8>, text: Option<&str>) {
    let Some(text) = text else {
        return out.extend(NULL);
    };
    out.push(b'\t');
    if text.contains('\\') {
        out.extend(text.replace('\\', r"\\").as_bytes());
    } else {
        out.extend(text.as_bytes());
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        match error.cause {
            Cause::Io(_) | Cause::Stopped => Self::Internal(error.to_string()),
            Cause::TooLarge(_) => Self::TooLarge(format!("the statement is refused: {error}")),
            _ => Self::invalid("file", format!("is refused: {error}")),
        }
    }
}
