//! Notices an `external` channel whose due work nobody leases.

use counterfoil_aggregates::issue::{Finding, IssueType, SYSTEM, Subject};
use counterfoil_aggregates::{TenantId, Timestamp};
use counterfoil_projections::table;
use counterfoil_projections::table::{Statement, Working};
use uuid::Uuid;

use super::consequences::raise;
use super::{Ledger, channels};
use crate::Result;
use crate::store::{Origin, Stop, Unit, timely};

const UNATTENDED: &str = "
    SELECT tenant_id, name FROM directory
    WHERE aggregate_type = 'channel'
      AND (SELECT min(due_at) FROM due_work
           WHERE tenant_id = directory.tenant_id AND channel = directory.name) < now() - $1
      AND NOT EXISTS (SELECT FROM last_lease
                      WHERE tenant_id = directory.tenant_id AND channel = directory.name AND leased_at > now() - $1)";

table! {
    "last_lease", key "channel";
    pub struct LastLease {
        pub channel: String,
        pub leased_at: Timestamp,
    }
}

impl Working for LastLease {
    fn write(rows: Vec<Self>, statement: &mut Statement) {
        statement.upsert_latest(rows, |row| row.channel.clone());
    }
}

/// A reconciler has asked for this channel's work.
pub(super) fn attend(unit: &mut Unit, channel: &str) -> Result<(), Stop> {
    unit.keep(LastLease {
        channel: channel.to_owned(),
        leased_at: unit.now,
    });
    let cleared = [(
        IssueType::ReconcilerAbsent,
        "A reconciler leased the channel's work.",
    )];
    raise(unit, &Subject::new(channel, channel), Vec::new(), &cleared)
}

fn miss(unit: &mut Unit, channel: &str) -> Result<(), Stop> {
    if !channels::named(unit, channel)?.is_external() {
        return Ok(());
    }
    let finding = Finding::new(
        IssueType::ReconcilerAbsent,
        "Work has been due for longer than pending-after, and nobody has leased it.",
    );
    raise(unit, &Subject::new(channel, channel), vec![finding], &[])
}

impl Ledger {
    /// Runs until the node stops.
    pub async fn watch_for_absent_reconcilers(self) {
        let every = self
            .store
            .timings()
            .retry_every
            .to_std()
            .expect("timings are positive");
        while self.rest(every).await {
            if let Err(error) = self.find_absent_reconcilers().await {
                tracing::warn!("cannot look for absent reconcilers: {error}");
            }
        }
    }

    async fn find_absent_reconcilers(&self) -> Result<()> {
        let query = sqlx::query_as(UNATTENDED).bind(self.store.timings().pending_after);
        let unattended: Vec<(Uuid, String)> =
            timely(async { Ok(query.fetch_all(self.store.pool()).await?) }).await?;
        let mut outcome = Ok(());
        for (tenant, channel) in unattended {
            let missed = self
                .store
                .submit(TenantId(tenant), Origin::new(SYSTEM), move |unit| {
                    miss(unit, &channel)
                });
            let Some(missed) = self.stopping.run_until_cancelled(missed).await else {
                break;
            };
            outcome = outcome.and(missed);
        }
        outcome
    }
}
