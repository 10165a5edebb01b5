//! How each channel is doing: its backlog, its calls that told us nothing, and its rejected callbacks.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use chrono::{DateTime, DurationRound, TimeDelta, Timelike, Utc};
use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::issue::SYSTEM;
use counterfoil_aggregates::report::{Outcome, Report};
use counterfoil_aggregates::{TenantId, Timestamp};
use counterfoil_projections::table;
use counterfoil_projections::table::{Statement, Table, Working};
use futures::{StreamExt, stream};
use metrics::{counter, histogram};
use serde::Serialize;
use utoipa::ToSchema;

use super::accounts::Account;
use super::{BULK_AT_ONCE, Ledger};
use crate::Result;
use crate::store::{Origin, Unit, timely};

/// Counts gather in memory for this long, so that a flood of forged callbacks is one write.
const SAVE_EVERY: Duration = Duration::from_secs(2);

const HEALTH: &str = "
    SELECT * FROM (
        SELECT count(*) AS backlog, min(due_at) AS oldest_due_at FROM (
            SELECT due_at FROM due_work
            WHERE tenant_id = $1 AND channel = $2 AND due_at <= now() ORDER BY due_at LIMIT $3
        ) oldest
    ) due, (
        SELECT coalesce(sum(calls), 0)::bigint AS calls, coalesce(sum(errors), 0)::bigint AS errors,
               coalesce(sum(rejected_callbacks), 0)::bigint AS rejected_callbacks,
               max(last_error_at) AS last_error_at, max(last_rejected_at) AS last_rejected_at,
               (array_agg(last_error ORDER BY last_error_at DESC NULLS LAST))[1] AS last_error
        FROM channel_tally WHERE tenant_id = $1 AND channel = $2 AND hour > now() - interval '24 hours'
    ) recent";

/// The counts are of the last 24 hours, on all nodes, and are zero for an `external` channel.
#[derive(Clone, Debug, Serialize, ToSchema, sqlx::FromRow)]
pub struct ChannelHealth {
    /// Calls that are due and not yet claimed.
    pub backlog: i64,
    pub oldest_due_at: Option<DateTime<Utc>>,
    pub calls: i64,
    /// Calls with no readable answer.
    pub errors: i64,
    pub last_error: Option<String>,
    pub last_error_at: Option<DateTime<Utc>>,
    /// Callbacks that failed verification.
    pub rejected_callbacks: i64,
    pub last_rejected_at: Option<DateTime<Utc>>,
}

table! {
    "channel_tally", key "channel, hour_of_day";
    #[derive(Clone, Default)]
    pub struct Tally {
        pub channel: String,
        pub hour_of_day: i64,
        pub hour: Timestamp,
        pub calls: i64,
        pub errors: i64,
        pub rejected_callbacks: i64,
        pub last_error_at: Option<Timestamp>,
        pub last_rejected_at: Option<Timestamp>,
        pub last_error: Option<String>,
    }
}

impl Working for Tally {
    /// One node saves a channel's tally once at a time, so no two rows share a key.
    fn write(tallies: Vec<Self>, statement: &mut Statement) {
        let kept = |column| {
            format!("CASE WHEN channel_tally.hour = excluded.hour THEN channel_tally.{column} END")
        };
        let sums = ["calls", "errors", "rejected_callbacks"].map(|column| {
            format!(
                "{column} = excluded.{column} + coalesce({}, 0)",
                kept(column)
            )
        });
        let latest = ["last_error", "last_error_at", "last_rejected_at"]
            .map(|column| format!("{column} = coalesce(excluded.{column}, {})", kept(column)));
        statement.insert_with(&tallies, || {
            let (sums, latest) = (sums.join(", "), latest.join(", "));
            format!(
                "ON CONFLICT (tenant_id, {}) DO UPDATE SET hour = excluded.hour, {sums}, {latest}",
                Self::KEY
            )
        });
    }
}

#[derive(Default)]
pub(super) struct Tallies(Mutex<BTreeMap<(TenantId, String), Tally>>);

impl Tallies {
    fn add(&self, account: &Account, change: impl FnOnce(&mut Tally)) {
        let mut tallies = self.0.lock().expect("no holder panics");
        change(
            tallies
                .entry((account.tenant, account.name.clone()))
                .or_default(),
        );
    }
}

impl Ledger {
    pub(super) fn count_call(
        &self,
        account: &Account,
        call: &'static str,
        began: Instant,
        report: &Report,
    ) {
        let labels = [("kind", account.kind), ("call", call)];
        let is_error = report.outcome == Outcome::Unknown;
        histogram!("counterfoil_channel_call_seconds", &labels).record(began.elapsed());
        counter!("counterfoil_channel_errors_total", &labels).increment(is_error.into());
        self.tallies.add(account, |tally| {
            tally.calls += 1;
            if is_error {
                let detail = report.evidence.detail.as_deref().unwrap_or("no answer");
                tally.errors += 1;
                tally.last_error = Some(format!("{call}: {detail}"));
                tally.last_error_at = Some(Utc::now());
            }
        });
    }

    pub(super) fn count_rejected_callback(&self, account: &Account) {
        self.tallies.add(account, |tally| {
            tally.rejected_callbacks += 1;
            tally.last_rejected_at = Some(Utc::now());
        });
    }

    /// Runs until the node stops.
    pub async fn save_tallies(self) {
        let mut running = true;
        while running {
            running = self.rest(SAVE_EVERY).await;
            let tallies = std::mem::take(&mut *self.tallies.0.lock().expect("no holder panics"));
            let saving = stream::iter(tallies)
                .for_each_concurrent(BULK_AT_ONCE, |((tenant, channel), tally)| {
                    self.save_tally(tenant, Tally { channel, ..tally })
                });
            saving.await;
        }
    }

    async fn save_tally(&self, tenant: TenantId, tally: Tally) {
        let case = move |unit: &mut Unit| {
            let hour = unit
                .now
                .duration_trunc(TimeDelta::hours(1))
                .expect("now is in range");
            unit.keep(Tally {
                hour,
                hour_of_day: hour.hour().into(),
                ..tally.clone()
            });
            Ok(())
        };
        if let Err(error) = self.store.submit(tenant, Origin::new(SYSTEM), case).await {
            tracing::warn!(%tenant, "some of a channel's calls went uncounted: {error}");
        }
    }

    pub async fn channel_health(
        &self,
        tenant: TenantId,
        channel: &Channel,
    ) -> Result<ChannelHealth> {
        self.health_counting_to(tenant, channel, None).await
    }

    /// The backlog is counted up to `most`, so that reading it takes no longer after an outage.
    pub async fn health_counting_to(
        &self,
        tenant: TenantId,
        channel: &Channel,
        most: Option<i64>,
    ) -> Result<ChannelHealth> {
        let query = sqlx::query_as(HEALTH)
            .bind(tenant.0)
            .bind(&channel.config.name)
            .bind(most);
        timely(async { Ok(query.fetch_one(self.store.pool()).await?) }).await
    }
}
