//! Reads a whole log quickly: binary `COPY`, one short statement a page, so no snapshot is held for long.

use counterfoil_aggregates::{StreamId, TenantId};
use counterfoil_projections::column::{self, JsonText};
use counterfoil_projections::log::StoredEvent;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use sqlx::{PgConnection, PgPool};
use tokio::sync::mpsc;

use super::Link;
use crate::ledger::Ledger;
use crate::store::timely;
use crate::{Error, Result};

/// Later pages ask for as many as would have filled the one before.
const FIRST_PAGE_EVENTS: usize = 1024;
const COLUMNS: &str = "position, recorded_at, aggregate_type, aggregate_id, sequence, event_type, event_version, payload, metadata, hash";
const COPY_HEADER_BYTES: usize = 19;
const COPY_TRAILER: [u8; 2] = [0xff; 2];

pub(super) type Page = Vec<StoredEvent>;

impl Ledger {
    /// The tenant's name and head. A head that is missing or malformed reads as one that nothing matches.
    pub(super) async fn head(&self, tenant: TenantId) -> Result<(String, Link)> {
        let query = sqlx::query_as(
            "SELECT name, position, hash FROM tenant LEFT JOIN tenant_head USING (tenant_id) WHERE tenant_id = $1",
        );
        let query = query.bind(tenant.0).fetch_optional(self.store.pool());
        let found: Option<(String, Option<i64>, Option<Vec<u8>>)> =
            timely(async { Ok(query.await?) }).await?;
        let (name, position, hash) = found.ok_or(Error::not_found("tenant"))?;
        let head = Link {
            position: position.unwrap_or_default(),
            hash: hash.unwrap_or_default().try_into().unwrap_or_default(),
            ..Link::START
        };
        Ok((name, head))
    }

    /// The events up to `until`, read one page ahead. A slow consumer holds no connection.
    pub(super) fn pages(
        &self,
        tenant: TenantId,
        until: i64,
        page_bytes: usize,
    ) -> BoxStream<'static, Result<Page>> {
        let mut cursor = Cursor {
            pool: self.store.pool().clone(),
            tenant,
            after: i64::MIN,
            until,
            limit: FIRST_PAGE_EVENTS,
            page_bytes,
        };
        let (sender, receiver) = mpsc::channel(1);
        tokio::spawn(async move {
            loop {
                let page = timely(cursor.next()).await;
                let ended = !matches!(page, Ok(Some(_)));
                if sender.send(page).await.is_err() || ended {
                    break;
                }
            }
        });
        let next = |mut receiver: mpsc::Receiver<Result<Option<Page>>>| async move {
            let died = || Error::Internal("the reader of the log died".to_owned());
            let page = receiver.recv().await.ok_or_else(died)??;
            Ok(page.map(|page| (page, receiver)))
        };
        stream::try_unfold(receiver, next).boxed()
    }
}

struct Cursor {
    pool: PgPool,
    tenant: TenantId,
    after: i64,
    until: i64,
    limit: usize,
    page_bytes: usize,
}

impl Cursor {
    async fn next(&mut self) -> Result<Option<Page>> {
        let source = format!(
            "events WHERE tenant_id = '{}' AND position > '{}'::bigint AND position <= {} ORDER BY position LIMIT {}",
            self.tenant, self.after, self.until, self.limit
        );
        let mut connection = self.pool.acquire().await?;
        // The slack lets a page of slightly larger events be kept whole.
        let (page, bytes) = copy(&mut connection, &source, self.page_bytes * 3 / 2).await?;
        let Some(last) = page.last() else {
            return Ok(None);
        };
        self.after = last.position;
        self.limit = (page.len() * self.page_bytes / bytes).max(1);
        Ok(Some(page))
    }
}

/// Every event of these streams, one stream after another.
pub(super) async fn of_streams(
    connection: &mut PgConnection,
    tenant: TenantId,
    ids: &[StreamId],
) -> Result<Vec<StoredEvent>> {
    // `COPY` takes no parameters, and these are only hex digits.
    let ids: Vec<String> = ids.iter().map(StreamId::to_string).collect();
    let source = format!(
        "unnest('{{{}}}'::text[]) AS wanted (id), LATERAL (
            SELECT * FROM events
            WHERE aggregate_id = wanted.id AND tenant_id = '{tenant}' ORDER BY aggregate_type, sequence
         ) stream",
        ids.join(",")
    );
    Ok(copy(connection, &source, usize::MAX).await?.0)
}

/// The events of `source` and their size. Those past `max_bytes` are dropped.
async fn copy(
    connection: &mut PgConnection,
    source: &str,
    max_bytes: usize,
) -> Result<(Page, usize)> {
    let sql = format!("COPY (SELECT {COLUMNS} FROM {source}) TO STDOUT (FORMAT binary)");
    let mut messages = connection.copy_out_raw(&sql).await?;
    let (mut events, mut bytes, mut skip) = (Vec::new(), 0, COPY_HEADER_BYTES);
    // The protocol promises one message a row.
    while let Some(message) = messages.try_next().await? {
        let row = message.get(std::mem::take(&mut skip)..).unwrap_or_default();
        if row != COPY_TRAILER && bytes < max_bytes {
            let garbled = || Error::Internal("the columns of events have been altered".to_owned());
            events.push(Fields(row).event().ok_or_else(garbled)?);
            bytes += row.len();
        }
    }
    Ok((events, bytes))
}

/// What is left of one row.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// An impossible time or hash reads as zero, so that the chain names its position.
    fn event(mut self) -> Option<StoredEvent> {
        let _field_count = self.0.split_off(..2)?;
        Some(StoredEvent {
            position: self.number()?,
            recorded_at: column::timestamp(self.number()?).unwrap_or_default(),
            aggregate_type: self.text()?,
            aggregate_id: self.text()?,
            sequence: self.number()?,
            event_type: self.text()?,
            event_version: self.text()?,
            payload: JsonText(self.text()?),
            metadata: JsonText(self.text()?),
            hash: self.bytes()?.try_into().unwrap_or_default(),
        })
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_be_bytes(self.0.split_off(..4)?.try_into().ok()?);
        self.0.split_off(..length as usize)
    }

    fn number(&mut self) -> Option<i64> {
        Some(i64::from_be_bytes(self.bytes()?.try_into().ok()?))
    }

    fn text(&mut self) -> Option<String> {
        str::from_utf8(self.bytes()?).ok().map(str::to_owned)
    }
}
