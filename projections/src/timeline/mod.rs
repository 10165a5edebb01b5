//! The whole story of a payment: its events, its refunds, their exchanges, issues and webhooks, in order.

mod sentences;

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use counterfoil_aggregates::issue::{IssueFact, IssueType, SYSTEM, Subject};
use counterfoil_aggregates::payment::{Payment, PaymentFact};
use counterfoil_aggregates::refund::{Refund, RefundFact};
use counterfoil_aggregates::{StreamId, TenantId};
use serde::Serialize;
use sqlx::PgPool;
use strum::VariantArray;
use utoipa::ToSchema;

use crate::attempts::{self, Attempt};
use crate::journal::{self, Exchange};
use crate::log::{self, StoredEvent};
use crate::{ReadError, State, Stream, Tracked, Unreadable};

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = TimelineEntry)]
pub struct Entry {
    pub at: DateTime<Utc>,
    /// An event's type, `exchange` for reports that changed nothing, or `webhook` for an attempt to deliver one.
    pub r#type: String,
    pub actor: String,
    pub summary: String,
    /// The `payment_no`, `refund_no` or issue `id` that it is about.
    pub number: String,
    /// An event's position in the log.
    pub position: Option<i64>,
    pub request_id: Option<String>,
    /// How many times an exchange took place.
    pub count: Option<i64>,
    #[serde(skip)]
    pub happening: Happening,
    /// The state of what it is about, just afterwards.
    #[serde(skip)]
    pub state: State,
}

#[derive(Clone, Debug)]
pub enum Happening {
    Payment(PaymentFact),
    Refund(RefundFact),
    Issue(IssueFact),
    Exchange(Exchange),
    /// An attempt to announce the event of type `about`.
    Webhook {
        about: String,
        attempt: Attempt,
    },
}

/// It reads the log, not the read models, so it holds while they are rebuilt.
pub async fn of_payment(
    pool: &PgPool,
    tenant: TenantId,
    payment: &Tracked<Payment>,
) -> Result<Vec<Entry>, ReadError> {
    let terms = &payment.terms;
    let refund_nos = payment
        .refunds
        .iter()
        .map(|refund| refund.refund_no.as_str());
    let mut objects = vec![payment.id];
    objects.extend(
        refund_nos
            .clone()
            .map(|refund_no| tenant.stream::<Refund>(refund_no)),
    );
    let mut streams = objects.clone();
    for number in refund_nos.chain([terms.payment_no.as_str()]) {
        let subject = Subject::new(&terms.channel, number);
        streams.extend(
            IssueType::VARIANTS
                .iter()
                .map(|kind| subject.issue_id(tenant, *kind)),
        );
    }
    streams.sort();
    streams.dedup();
    // Exchanges first, so that each one's event is among those read next.
    let exchanges = journal::of_streams(pool, tenant, &objects).await?;
    let mut entries = narrate(&log::of_streams(pool, tenant, &streams).await?, exchanges)?;
    // Another payment may have the same number as one of these refunds.
    entries.retain(|entry| match &entry.state {
        State::Issue(issue) => issue.subject.payment_no.as_ref() == Some(&terms.payment_no),
        _ => true,
    });
    Ok(with_webhooks(pool, tenant, entries).await?)
}

pub async fn of_issue(
    pool: &PgPool,
    tenant: TenantId,
    id: StreamId,
) -> Result<Vec<Entry>, ReadError> {
    let entries = narrate(&log::of_streams(pool, tenant, &[id]).await?, Vec::new())?;
    Ok(with_webhooks(pool, tenant, entries).await?)
}

async fn with_webhooks(
    pool: &PgPool,
    tenant: TenantId,
    mut entries: Vec<Entry>,
) -> sqlx::Result<Vec<Entry>> {
    let events: HashMap<i64, usize> = (0..entries.len())
        .filter_map(|index| Some((entries[index].position?, index)))
        .collect();
    let positions: Vec<i64> = events.keys().copied().collect();
    for attempt in attempts::of_events(pool, tenant, &positions).await? {
        let event = entries[events[&attempt.position]].clone();
        let (at, about) = (attempt.at, event.r#type);
        let happening = Happening::Webhook { about, attempt };
        entries.push(Entry {
            at,
            r#type: "webhook".to_owned(),
            actor: SYSTEM.to_owned(),
            summary: sentences::summary(&happening, &event.state),
            position: None,
            request_id: None,
            happening,
            ..event
        });
    }
    entries.sort_by_key(|entry| entry.at);
    Ok(entries)
}

fn narrate(events: &[StoredEvent], exchanges: Vec<Exchange>) -> Result<Vec<Entry>, Unreadable> {
    let mut waiting: HashMap<(StreamId, i64), Vec<Exchange>> = HashMap::new();
    for exchange in exchanges {
        waiting
            .entry((StreamId(exchange.aggregate_id), exchange.version))
            .or_default()
            .push(exchange);
    }
    let mut streams: HashMap<&str, Stream> = HashMap::new();
    let mut entries = Vec::new();
    for event in events {
        let stream = match streams.remove(event.aggregate_id.as_str()) {
            Some(mut stream) => stream.apply(&event.envelope()).map(|()| stream)?,
            None => Stream::begin(&event.envelope())?,
        };
        let (number, happening) = match &stream.state {
            State::Payment(payment) => (
                payment.terms.payment_no.clone(),
                Happening::Payment(event.fact()?),
            ),
            State::Refund(refund) => (
                refund.terms.refund_no.clone(),
                Happening::Refund(event.fact()?),
            ),
            State::Issue(_) => (stream.id.to_string(), Happening::Issue(event.fact()?)),
            _ => continue,
        };
        let entry = |at, r#type: &str, actor, happening| Entry {
            at,
            r#type: r#type.to_owned(),
            actor,
            summary: sentences::summary(&happening, &stream.state),
            number: number.clone(),
            position: None,
            request_id: None,
            count: None,
            happening,
            state: stream.state.clone(),
        };
        let provenance = event.provenance()?;
        entries.push(Entry {
            position: Some(event.position),
            request_id: Some(provenance.request_id),
            ..entry(
                event.recorded_at,
                &event.event_type,
                provenance.actor,
                happening,
            )
        });
        for exchange in waiting
            .remove(&(stream.id, event.sequence))
            .unwrap_or_default()
        {
            let count = Some(exchange.count);
            entries.push(Entry {
                count,
                ..entry(
                    exchange.first_at,
                    "exchange",
                    exchange.actor.clone(),
                    Happening::Exchange(exchange),
                )
            });
        }
        streams.insert(&event.aggregate_id, stream);
    }
    // Stable, so events keep the log's order, and an exchange precedes the issue that it opened.
    entries.sort_by_key(|entry| entry.at);
    Ok(entries)
}
