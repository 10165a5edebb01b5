//! Writes a tenant's log as JSON Lines: a header, each event, then the head. This is a stored format.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, LazyLock, Mutex};

use chrono::SecondsFormat;
use counterfoil_aggregates::{TenantId, Timestamp};
use counterfoil_projections::log::StoredEvent;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Link;
use crate::ledger::Ledger;
use crate::{Error, Result};

pub const FORMAT: &str = "counterfoil.export.v1";
/// For one tenant on one node. Each holds a few pages in memory.
pub const MAX_EXPORTS_AT_ONCE: usize = 4;
const PAGE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub format: String,
    pub tenant: String,
    pub tenant_id: TenantId,
}

/// The last line. A file without it was cut off.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Trailer {
    pub head: Link,
}

/// The log as it stood when the export began.
pub struct Export {
    pub head: Link,
    /// Nothing may be read after an error.
    pub chunks: BoxStream<'static, Result<Chunk>>,
}

/// Whole lines.
pub struct Chunk {
    pub bytes: Vec<u8>,
    pub events: usize,
}

impl Ledger {
    pub async fn export(&self, tenant: TenantId) -> Result<Export> {
        let turn = turn(tenant)?;
        let (name, head) = self.head(tenant).await?;
        let header = Header {
            format: FORMAT.to_owned(),
            tenant: name,
            tenant_id: tenant,
        };
        let events = self.pages(tenant, head.position, PAGE_BYTES);
        let events = events.map_ok(move |page| {
            let _held = &turn;
            Chunk {
                bytes: lines(&page).expect("a vector takes every write"),
                events: page.len(),
            }
        });
        let chunks = stream::iter([Ok(line(&header))])
            .chain(events)
            .chain(stream::iter([Ok(line(&Trailer { head }))]));
        Ok(Export {
            head,
            chunks: chunks.boxed(),
        })
    }
}

/// A place among the tenant's long downloads.
pub(crate) fn turn(tenant: TenantId) -> Result<OwnedSemaphorePermit> {
    static TURNS: LazyLock<Mutex<HashMap<TenantId, Arc<Semaphore>>>> =
        LazyLock::new(Mutex::default);
    let mut turns = TURNS.lock().expect("no holder panics");
    let turns = turns
        .entry(tenant)
        .or_insert_with(|| Arc::new(Semaphore::new(MAX_EXPORTS_AT_ONCE)));
    let turn = turns.clone().try_acquire_owned();
    turn.map_err(|_| Error::Overloaded)
}

fn line(value: &impl Serialize) -> Chunk {
    let mut bytes = serde_json::to_vec(value).expect("it has only string keys");
    bytes.push(b'\n');
    Chunk { bytes, events: 0 }
}

/// Written piece by piece, because serde would parse each payload before it let the text through.
fn lines(events: &[StoredEvent]) -> io::Result<Vec<u8>> {
    fn member(out: &mut Vec<u8>, lead: &str, value: &impl Serialize) -> io::Result<()> {
        out.write_all(lead.as_bytes())?;
        Ok(serde_json::to_writer(out, value)?)
    }
    let mut out = Vec::with_capacity(2 * PAGE_BYTES);
    // The events of one commit share a time.
    let mut time: (Option<Timestamp>, String) = Default::default();
    let mut hash = [0; 64];
    for event in events {
        if time.0 != Some(event.recorded_at) {
            let at = event.recorded_at;
            time = (Some(at), at.to_rfc3339_opts(SecondsFormat::Micros, true));
        }
        hex::encode_to_slice(event.hash, &mut hash).expect("two digits a byte");
        member(&mut out, r#"{"position":"#, &event.position)?;
        member(&mut out, r#","recorded_at":"#, &time.1)?;
        member(&mut out, r#","aggregate_type":"#, &event.aggregate_type)?;
        member(&mut out, r#","aggregate_id":"#, &event.aggregate_id)?;
        member(&mut out, r#","sequence":"#, &event.sequence)?;
        member(&mut out, r#","event_type":"#, &event.event_type)?;
        member(&mut out, r#","event_version":"#, &event.event_version)?;
        for piece in [
            br#","payload":"#.as_slice(),
            event.payload.0.as_bytes(),
            br#","metadata":"#,
            event.metadata.0.as_bytes(),
            br#","hash":""#,
            &hash,
            b"\"}\n",
        ] {
            out.write_all(piece)?;
        }
    }
    Ok(out)
}
