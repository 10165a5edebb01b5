//! Verifies a tenant in its database, beside live traffic. It only reads, and takes no lock.
//!
//! Events never change, so a page needs no snapshot. Rows do: one that differs from its page's replay
//! is only a suspect, until its whole stream and the row are read again in one short snapshot.

use counterfoil_aggregates::{StreamId, TenantId};
use counterfoil_projections::issue::IssueRow;
use counterfoil_projections::log::StoredEvent;
use counterfoil_projections::payment::PaymentRow;
use counterfoil_projections::read_models::Rows;
use counterfoil_projections::refund::RefundRow;
use counterfoil_projections::{State, Stream, Streamed};
use futures::TryStreamExt;
use rand::seq::IndexedRandom;
use sqlx::{Connection, PgConnection};

use super::findings::{Check, Findings};
use super::review::{Review, by_stream, stream_id};
use super::{Audit, PAGE_BYTES, Report, Witnesses, in_background, joined, rows};
use crate::audit::Link;
use crate::audit::pages::{self, Page};
use crate::ledger::Ledger;
use crate::store::timely;
use crate::{Error, Result};

const STREAMS_A_SNAPSHOT: usize = 256;
/// Streams for postgres-es to replay: from the first page, and from each later one.
const FIRST_SAMPLE: usize = 32;
const LATER_SAMPLE: usize = 1;
const SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// A page whose own streams, those that begin in it, have been replayed.
struct Begun {
    review: Review,
    rows: Rows,
    sample: Vec<Stream>,
    /// The streams that began earlier.
    older: Vec<StreamId>,
    /// Where those begin that could not be replayed.
    unreadable: Vec<i64>,
}

impl Ledger {
    /// Checks the log up to its head as of now. `progress` is told how many events are done, and of how many.
    pub async fn verify(
        &self,
        tenant: TenantId,
        witnesses: Witnesses,
        progress: impl Fn(u64, u64),
    ) -> Result<Report> {
        let (name, head) = self.head(tenant).await?;
        let mut audit = Audit::new(&name, tenant, witnesses);
        let mut last = Link::START;
        let pages = self.pages(tenant, head.position, PAGE_BYTES);
        let reviews = pages.map_ok(|page| {
            let previous = last;
            last = page.last().map_or(last, Link::of);
            joined(tokio::spawn(self.clone().review(tenant, previous, page)))
        });
        let progress = |done| progress(done as u64, head.position as u64);
        audit.gather(reviews, progress).await?;
        audit.end_at(&head);
        timely(async {
            let connection = &mut *self.store.pool().acquire().await?;
            Ok(look_past_the_end(connection, tenant, &mut audit.findings).await?)
        })
        .await?;
        Ok(audit.report())
    }

    async fn review(self, tenant: TenantId, previous: Link, page: Page) -> Result<Review> {
        let (begun, page) = in_background(move || (begin(tenant, previous, &page), page)).await;
        let (mut review, mut doubted) = (begun.review, begun.older);

        // The first page also sweeps the rows whose positions are before the log.
        let after = Some(previous.position).filter(|position| *position != 0);
        let until = page.last().map_or(0, |event| event.position);
        let differences = timely(async {
            let connection = &mut *self.store.pool().acquire().await?;
            let after = after.unwrap_or(i64::MIN);
            Ok(begun.rows.compare(connection, tenant, after, until).await?)
        })
        .await?;
        let (unreadable, findings) = (&begun.unreadable, &mut review.findings);
        let suspects = [
            rows::suspects(differences.payments, unreadable, findings),
            rows::suspects(differences.refunds, unreadable, findings),
            rows::suspects(differences.issues, unreadable, findings),
        ];
        doubted.extend(suspects.concat().into_iter().filter_map(|position| {
            let first = page.binary_search_by_key(&position, |event| event.position);
            stream_id(&page[first.ok()?].aggregate_id)
        }));
        drop(page);

        for ids in doubted.chunks(STREAMS_A_SNAPSHOT) {
            timely(async {
                let mut connection = self.store.pool().acquire().await?;
                let mut snapshot = connection.begin_with(SNAPSHOT).await?;
                let span = previous.position.saturating_add(1)..=until;
                replay_whole(&mut snapshot, ids, span, &mut review).await?;
                Ok(snapshot.commit().await?)
            })
            .await?;
        }
        for stream in &begun.sample {
            self.second_opinion(stream, &mut review).await?;
        }
        Ok(review)
    }

    /// Replays a stream through postgres-es, which shares no query with us.
    async fn second_opinion(&self, stream: &Stream, review: &mut Review) -> Result<()> {
        let agreed = match &stream.state {
            State::Payment(ours) => self.agrees(stream, &**ours).await,
            State::Refund(ours) => self.agrees(stream, &**ours).await,
            State::Issue(ours) => self.agrees(stream, &**ours).await,
            State::Order(ours) => self.agrees(stream, &**ours).await,
            _ => return Ok(()),
        };
        review.sampled += 1;
        let problem = match agreed {
            Ok(true) => return Ok(()),
            Ok(false) => format!("postgres-es replays stream {} to another state", stream.id),
            Err(Error::Internal(problem)) => problem,
            Err(error) => return Err(error),
        };
        review.findings.add(Check::Replay, stream.position, problem);
        Ok(())
    }

    async fn agrees<A: Streamed + PartialEq>(&self, stream: &Stream, ours: &A) -> Result<bool> {
        let steps = self.replay::<A>(stream.id).await?;
        let theirs = steps.get(stream.state.version() as usize - 1);
        Ok(theirs.is_some_and(|step| step.state == *ours))
    }
}

fn begin(tenant: TenantId, previous: Link, page: &[StoredEvent]) -> Begun {
    let mut review = Review::of_chain(tenant, previous, page);
    let (mut rows, mut older, mut unreadable) = (Rows::default(), Vec::new(), Vec::new());
    let streams = by_stream(page);
    let size = match previous.position {
        0 => FIRST_SAMPLE,
        _ => LATER_SAMPLE,
    };
    let own: Vec<i64> = (streams.iter().map(|events| events[0]))
        .filter_map(|first| (first.sequence == 1).then_some(first.position))
        .collect();
    let chosen: Vec<&i64> = own.sample(&mut rand::rng(), size).collect();
    let mut sample = Vec::new();
    for events in streams {
        let first = events[0];
        if first.sequence != 1
            && let Some(id) = stream_id(&first.aggregate_id)
        {
            older.push(id);
        } else if let Some(stream) = review.replay(&[], &events, &[]) {
            rows.project(&stream);
            sample.extend(chosen.contains(&&stream.position).then_some(stream));
        } else {
            unreadable.push(first.position);
        }
    }
    review.rows = rows.payments.len() + rows.refunds.len() + rows.issues.len();
    Begun {
        review,
        rows,
        sample,
        older,
        unreadable,
    }
}

/// Judges what the page at `span` has not yet judged of these streams, and compares their rows.
async fn replay_whole(
    snapshot: &mut PgConnection,
    ids: &[StreamId],
    span: std::ops::RangeInclusive<i64>,
    review: &mut Review,
) -> Result<()> {
    let tenant = review.tenant;
    let mut events = pages::of_streams(snapshot, tenant, ids).await?;
    let mut replayed = Rows::default();
    for events in events.chunk_by_mut(|one, next| one.aggregate_id == next.aggregate_id) {
        events.sort_by_key(|event| event.position);
        let from = events.partition_point(|event| event.position < *span.start());
        let to = events.partition_point(|event| event.position <= *span.end());
        let within: Vec<&StoredEvent> = events[from..to].iter().collect();
        let stream = match within.first() {
            Some(first) if first.sequence != 1 => {
                review.replay(&events[..from], &within, &events[to..])
            }
            _ => review.replay(events, &[], &[]),
        };
        stream.iter().for_each(|stream| replayed.project(stream));
    }
    let findings = &mut review.findings;
    rows::confirm(snapshot, tenant, replayed.payments, findings).await?;
    rows::confirm(snapshot, tenant, replayed.refunds, findings).await?;
    Ok(rows::confirm(snapshot, tenant, replayed.issues, findings).await?)
}

/// What no page would show.
async fn look_past_the_end(
    connection: &mut PgConnection,
    tenant: TenantId,
    findings: &mut Findings,
) -> sqlx::Result<()> {
    const BEYOND: &str = "
        SELECT min(position) FROM events
        WHERE tenant_id = $1 AND position > (SELECT position FROM tenant_head WHERE tenant_id = $1)";
    const STREAMS_ARE_UNIQUE: &str = "
        SELECT count(*) > 0 FROM pg_index
        WHERE indrelid = 'events'::regclass AND indisunique AND indisvalid
          AND pg_get_indexdef(indexrelid) LIKE '%(aggregate_id, aggregate_type, sequence, tenant_id)'";
    let beyond = sqlx::query_scalar::<_, Option<i64>>(BEYOND).bind(tenant.0);
    if let Some(position) = beyond.fetch_one(&mut *connection).await? {
        findings.add(Check::Chain, position, "it is beyond the head");
    }
    let unique = sqlx::query_scalar::<_, bool>(STREAMS_ARE_UNIQUE);
    if !unique.fetch_one(&mut *connection).await? {
        let problem = "the unique index events_stream is gone, so a stream could begin twice";
        findings.add(Check::Replay, 1, problem);
    }
    rows::beyond_the_head::<PaymentRow>(connection, tenant, findings).await?;
    rows::beyond_the_head::<RefundRow>(connection, tenant, findings).await?;
    rows::beyond_the_head::<IssueRow>(connection, tenant, findings).await
}
