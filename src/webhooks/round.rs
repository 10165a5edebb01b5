//! What a courier does under the tenant's head: it writes results, and claims what is due.

use std::time::{Duration, Instant};

use counterfoil_aggregates::Timestamp;
use counterfoil_projections::attempts::Attempt;
use counterfoil_projections::table::{Statement, Table};
use sqlx::Row;

use super::outbox::{Delivery, DeliveryStatus};
use crate::Result;
use crate::store::Locked;

/// How long a claim may wait for a connection before it is handed back.
pub(super) const START_WITHIN: Duration = Duration::from_secs(3);
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// After this, a claim's node is taken to be dead.
pub(super) const CLAIM_LIFETIME: Duration =
    Duration::from_secs(START_WITHIN.as_secs() + CALL_TIMEOUT.as_secs() + 4);

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
/// The wait after each failure, in seconds. They add up to a little over three days.
#[rustfmt::skip]
const RETRY_WAITS: [u64; 14] = [
    5, 30, 2 * MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR, 2 * HOUR, 4 * HOUR, 6 * HOUR,
    12 * HOUR, 12 * HOUR, 12 * HOUR, 12 * HOUR, 12 * HOUR,
];
/// Each wait is stretched by up to this share, so that what failed together does not return together.
const JITTER: f64 = 0.1;
const GONE: i64 = 410;

pub(super) struct Claim {
    /// As it was before the claim, but for `claimed_at`.
    pub delivery: Delivery,
    pub id: String,
    pub body: String,
    claimed_at: Timestamp,
    pub began: Instant,
}

impl Claim {
    /// By the database's clock, as every due time is.
    pub fn now(&self) -> Timestamp {
        self.claimed_at + self.began.elapsed()
    }

    /// Without an attempt, the delivery is handed back as it was.
    pub fn conclude(self, attempt: Option<Attempt>, revision: u64) -> Outcome {
        let now = self.now();
        let mut delivery = self.delivery;
        delivery.attempts += i64::from(attempt.is_some());
        match &attempt {
            Some(attempt) if attempt.is_delivered() => {
                (delivery.status, delivery.due_at) = (DeliveryStatus::Delivered, None)
            }
            Some(attempt) if attempt.http_status != Some(GONE) => {
                let stretch = 1.0 + rand::random_range(0.0..JITTER);
                let wait = RETRY_WAITS.get(delivery.failures as usize);
                delivery.due_at =
                    wait.map(|wait| now + Duration::from_secs(*wait).mul_f64(stretch));
                delivery.failures += 1;
                if wait.is_none() {
                    delivery.status = DeliveryStatus::Failed;
                }
            }
            // It keeps its place in the queue.
            _ => {}
        }
        Outcome {
            delivery,
            attempt,
            revision,
            began: self.began,
        }
    }
}

pub(super) struct Outcome {
    pub delivery: Delivery,
    pub attempt: Option<Attempt>,
    /// Of the endpoint that was called.
    pub revision: u64,
    pub began: Instant,
}

impl Outcome {
    pub fn is_gone(&self) -> bool {
        self.attempt.as_ref().and_then(|tried| tried.http_status) == Some(GONE)
    }
}

/// Safe to repeat. A delivery that was replayed or claimed again meanwhile is left alone.
pub(super) async fn record(locked: &mut Locked, outcomes: &[Outcome]) -> Result<()> {
    // One row cannot be written twice in a statement, and a replay can put it in flight twice.
    let mut deliveries = Vec::from_iter(outcomes.iter().map(|one| one.delivery.clone()));
    deliveries.sort_by(|a, b| {
        (&a.endpoint, a.position, b.claimed_at).cmp(&(&b.endpoint, b.position, a.claimed_at))
    });
    deliveries.dedup_by(|a, b| a.position == b.position && a.endpoint == b.endpoint);
    let attempts = Vec::from_iter(outcomes.iter().filter_map(|one| one.attempt.clone()));
    let mut statement = Statement::new(locked.tenant);
    statement.insert_with(&deliveries, || {
        "ON CONFLICT (tenant_id, endpoint, position) DO UPDATE
         SET status = excluded.status, due_at = excluded.due_at, claimed_at = NULL,
             attempts = excluded.attempts, failures = excluded.failures
         WHERE webhook_delivery.claimed_at = excluded.claimed_at"
            .to_owned()
    });
    statement.insert_with(&attempts, || "ON CONFLICT DO NOTHING".to_owned());
    Ok(statement.execute(locked.connection()).await?)
}

/// Claims up to its `room` for each endpoint, oldest due first. Any other endpoint stops being due.
pub(super) async fn claim(locked: &mut Locked, rooms: Vec<(&str, i64)>) -> Result<Vec<Claim>> {
    let (endpoints, sizes): (Vec<&str>, Vec<i64>) = rooms.into_iter().unzip();
    let (claimed_at, began) = (locked.head.now, Instant::now());
    // Each LIMIT keeps its subquery an index probe, even if it was planned on an empty table.
    let due = Delivery::select(
        "WHERE tenant_id = $1 AND endpoint = room.name AND due_at <= $4 ORDER BY due_at, position LIMIT room.size",
    );
    let sql = format!(
        "SELECT due.*, message.* FROM unnest($2::text[], $3::bigint[]) room (name, size), LATERAL ({due}) due,
         LATERAL (SELECT id, body FROM webhook_message WHERE tenant_id = $1 AND position = due.position LIMIT 1) message"
    );
    let read = |row| {
        Ok(Claim {
            delivery: Delivery {
                claimed_at: Some(claimed_at),
                ..Delivery::read(&row)?
            },
            id: row.try_get(Delivery::COLUMNS.len())?,
            body: row.try_get(Delivery::COLUMNS.len() + 1)?,
            claimed_at,
            began,
        })
    };
    let query = sqlx::query(&sql).bind(locked.tenant.0).bind(&endpoints);
    let query = query.bind(sizes).bind(claimed_at).try_map(read);
    let claims = query.fetch_all(locked.connection()).await?;

    let held = claims.iter().map(|claim| Delivery {
        due_at: Some(claimed_at + CLAIM_LIFETIME),
        ..claim.delivery.clone()
    });
    let mut statement = Statement::new(locked.tenant);
    statement.insert_with(&Vec::from_iter(held), || {
        "ON CONFLICT (tenant_id, endpoint, position) DO UPDATE
         SET due_at = excluded.due_at, claimed_at = excluded.claimed_at"
            .to_owned()
    });
    // This sees the deliveries as they were before these claims, so it errs early, until the next round.
    let endpoints = statement.bind(endpoints);
    statement.push(&format!(
        "UPDATE webhook_due SET due_at = (
             SELECT due_at FROM webhook_delivery
             WHERE tenant_id = $1 AND endpoint = webhook_due.endpoint AND due_at IS NOT NULL
               AND webhook_due.endpoint = ANY(${endpoints})
             ORDER BY due_at LIMIT 1)
         WHERE tenant_id = $1 AND (endpoint = ANY(${endpoints}) OR due_at IS NOT NULL)"
    ));
    statement.execute(locked.connection()).await?;
    Ok(claims)
}
