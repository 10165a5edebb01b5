//! Receives a statement into a private temporary file, which is deleted when dropped.

use std::fmt::Display;
use std::pin::pin;
use std::time::Duration;

use futures::{Stream, StreamExt};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::channels::MAX_STATEMENT_BYTES;
use crate::{Error, Result};

/// Files that one node holds on disk, arriving or waiting for their turn.
const MAX_UPLOADS: usize = 32;
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const BUFFER_BYTES: usize = 256 << 10;

static UPLOADS: Semaphore = Semaphore::const_new(MAX_UPLOADS);

pub struct Upload {
    path: TempPath,
    _place: SemaphorePermit<'static>,
}

impl Upload {
    pub async fn receive<B: AsRef<[u8]>, E: Display>(
        chunks: impl Stream<Item = Result<B, E>>,
    ) -> Result<Self> {
        let place = UPLOADS.try_acquire().map_err(|_| Error::Overloaded)?;
        let (file, path) = NamedTempFile::new().map_err(disk)?.into_parts();
        let mut file = BufWriter::with_capacity(BUFFER_BYTES, tokio::fs::File::from_std(file));
        let (mut chunks, mut size) = (pin!(chunks), 0);
        let silent = |_| Error::invalid("file", format!("stalled for {LONGEST_SILENCE:?}"));
        loop {
            let chunk = match timeout(LONGEST_SILENCE, chunks.next())
                .await
                .map_err(silent)?
            {
                None => break,
                Some(Ok(chunk)) => chunk,
                Some(Err(cause)) => {
                    return Err(Error::invalid(
                        "file",
                        format!("did not arrive whole: {cause}"),
                    ));
                }
            };
            size += chunk.as_ref().len() as u64;
            check_size(size)?;
            file.write_all(chunk.as_ref()).await.map_err(disk)?;
        }
        file.flush().await.map_err(disk)?;
        Ok(Self {
            path,
            _place: place,
        })
    }
}

impl AsRef<std::path::Path> for Upload {
    fn as_ref(&self) -> &std::path::Path {
        &self.path
    }
}

pub fn check_size(bytes: u64) -> Result<()> {
    if bytes <= MAX_STATEMENT_BYTES {
        return Ok(());
    }
    Err(Error::TooLarge(format!(
        "a statement must be at most {} GiB",
        MAX_STATEMENT_BYTES >> 30
    )))
}

pub(super) fn disk(error: std::io::Error) -> Error {
    Error::Internal(format!("cannot keep or read a statement on disk: {error}"))
}
