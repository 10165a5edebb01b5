//! Walks a log a page at a time. It holds the streams of one page, however long the log is.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};

use chrono_tz::Tz;
use counterfoil_aggregates::channel::ChannelFact;
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::{TenantId, Timestamp};
use counterfoil_projections::stream::Envelope;
use counterfoil_projections::{State, Stream, Unreadable};
use cqrs_es::Aggregate;
use foldhash::{HashMap, HashSet};
use sqlx::postgres::PgRow;

use super::figures::Cell;
use super::postings::{Entry, Holdings, entries};
use crate::ledger::Ledger;
use crate::store::timely;
use crate::{Error, Result};

/// The positions in a page. The summary's stored spans are this long too.
pub const SPAN: i64 = 2048;
const MONEY: [&str; 2] = [Payment::TYPE, Refund::TYPE];
const CONFIGURED: &str = "channel.configured";

/// An entry, with what it is about.
pub struct Booking<'a> {
    pub event: &'a Envelope<'a>,
    pub state: &'a State,
    pub recorded_at: Timestamp,
    pub channel: &'a str,
    pub merchant_id: &'a str,
    pub entry: Entry,
}

impl Booking<'_> {
    pub fn cell(&self, period: i64) -> Cell {
        Cell {
            period: Reverse(period),
            channel: self.channel.to_owned(),
            merchant_id: self.merchant_id.to_owned(),
            currency: self.entry.currency,
        }
    }
}

/// Takes what a [`Keeper`] posts.
pub trait Book: Send + 'static {
    fn enter(&mut self, booking: &Booking);
}

/// All that must be carried from one page to the next.
#[derive(Clone, Debug, Default)]
pub struct Keeper {
    pub position: i64,
    pub zones: BTreeMap<String, Tz>,
}

pub fn is_about_money(event: &Envelope) -> bool {
    MONEY.contains(&event.aggregate_type)
}

/// The payments and refunds that began before this page.
pub fn begun_earlier<'a>(page: &[Envelope<'a>]) -> Vec<&'a str> {
    let mut seen = HashSet::default();
    page.iter()
        .filter(|event| is_about_money(event))
        .filter(|event| seen.insert(event.aggregate_id) && event.sequence > 1)
        .map(|event| event.aggregate_id)
        .collect()
}

impl Keeper {
    /// `history` has the earlier events of the streams that [`begun_earlier`] names, each stream's in order.
    pub fn post(
        &mut self,
        history: &[Envelope],
        page: &[Envelope],
        book: &mut impl Book,
    ) -> Result<(), Unreadable> {
        let mut streams = HashMap::default();
        for event in history {
            apply(&mut streams, event)?;
        }
        for event in page {
            if event.event_type == CONFIGURED {
                self.configure(event)?;
            } else if is_about_money(event) {
                let before = streams.get(event.aggregate_id);
                let before = before.map(|stream| Holdings::of(&stream.state));
                let state = &apply(&mut streams, event)?.state;
                self.book(event, before.unwrap_or_default(), state, book)?;
            }
        }
        Ok(())
    }

    fn configure(&mut self, event: &Envelope) -> Result<(), Unreadable> {
        if let ChannelFact::Configured(config) = event.decode()?.fact {
            let zone = config.timezone.parse();
            let zone = zone.map_err(|error| event.unreadable(error))?;
            self.zones.insert(config.name, zone);
        }
        Ok(())
    }

    fn book(
        &self,
        event: &Envelope,
        before: Holdings,
        state: &State,
        book: &mut impl Book,
    ) -> Result<(), Unreadable> {
        let (channel, merchant_id, recorded_at) = match state {
            State::Payment(it) => (&it.terms.channel, &it.terms.merchant_id, it.updated_at),
            State::Refund(it) => (&it.terms.channel, &it.terms.merchant_id, it.updated_at),
            _ => return Ok(()),
        };
        let zone = self.zones.get(channel);
        let zone = zone.ok_or_else(|| event.unreadable("its channel was never configured"))?;
        entries(before, Holdings::of(state), recorded_at, *zone, |entry| {
            book.enter(&Booking {
                event,
                state,
                recorded_at,
                channel,
                merchant_id: merchant_id.as_deref().unwrap_or_default(),
                entry,
            });
        });
        Ok(())
    }
}

fn apply<'s, 'e>(
    streams: &'s mut HashMap<&'e str, Stream>,
    event: &Envelope<'e>,
) -> Result<&'s Stream, Unreadable> {
    match streams.entry(event.aggregate_id) {
        Vacant(place) => Ok(place.insert(Stream::begin(event)?)),
        Occupied(mut place) => {
            place.get_mut().apply(event)?;
            Ok(place.into_mut())
        }
    }
}

fn envelopes(rows: &[PgRow]) -> sqlx::Result<Vec<Envelope<'_>>> {
    rows.iter().map(Envelope::read).collect()
}

impl Ledger {
    /// Posts the next page, which ends with its span or at `until`. The log only grows, so no snapshot is needed.
    pub(super) async fn post_page<B: Book>(
        &self,
        tenant: TenantId,
        mut keeper: Keeper,
        until: i64,
        mut book: B,
    ) -> Result<(Keeper, B)> {
        let (after, columns) = (keeper.position, Envelope::COLUMNS);
        keeper.position = until.min((after / SPAN + 1) * SPAN);
        let events = format!(
            "SELECT {columns} FROM events
             WHERE tenant_id = $1 AND position > $2 AND position <= $3
               AND (aggregate_type = ANY($4) OR event_type = '{CONFIGURED}')
             ORDER BY position"
        );
        let earlier = format!(
            "SELECT stream.* FROM unnest($3::text[]) AS wanted (id), LATERAL (
                SELECT {columns} FROM events
                WHERE aggregate_id = wanted.id AND tenant_id = $1 ORDER BY aggregate_type, sequence OFFSET 0
             ) stream WHERE position <= $2"
        );
        let pool = self.store.pool();
        let (history, page) = timely(async {
            let page = sqlx::query(&events).bind(tenant.0).bind(after);
            let page = page.bind(keeper.position).bind(MONEY);
            let page = page.fetch_all(pool).await?;
            let history = sqlx::query(&earlier).bind(tenant.0).bind(after);
            let history = history.bind(begun_earlier(&envelopes(&page)?));
            Ok((history.fetch_all(pool).await?, page))
        })
        .await?;
        // A page is milliseconds of computing, which live requests should not queue behind.
        let posting = tokio::task::spawn_blocking(move || {
            keeper.post(&envelopes(&history)?, &envelopes(&page)?, &mut book)?;
            Ok((keeper, book))
        });
        posting
            .await
            .map_err(|panic| Error::Internal(panic.to_string()))?
    }
}
