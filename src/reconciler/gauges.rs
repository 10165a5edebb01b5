//! Gauges of the backlog and of open issues. They are totals, so that they name nothing of any tenant's.

use std::time::Duration;

use counterfoil_aggregates::issue::{IssueType, Severity};
use metrics::gauge;
use strum::VariantArray;

use crate::ledger::Ledger;
use crate::store::timely;
use crate::{Result, channels};

const MEASURE_EVERY: Duration = Duration::from_secs(5);
const COUNT_ISSUES_EVERY: Duration = Duration::from_secs(30);

const BACKLOGS: &str = "
    SELECT kind, count(*), extract(epoch FROM now() - min(due_at))::float8
    FROM channel_account JOIN due_work USING (tenant_id, channel)
    WHERE keys_digest IS NOT NULL AND due_at <= now() GROUP BY kind";

/// By type, since that index holds only the open ones.
const OPEN_ISSUES: &str =
    "SELECT type, count(*) FROM payment_reconciliation_issue WHERE status = 'open' GROUP BY type";

pub async fn keep(ledger: Ledger) {
    loop {
        if let Err(error) = measure(&ledger).await {
            tracing::warn!("cannot measure the backlog: {error}");
        }
        if !ledger.rest(MEASURE_EVERY).await {
            return;
        }
    }
}

async fn measure(ledger: &Ledger) -> Result<()> {
    let query = sqlx::query_as(BACKLOGS);
    let backlogs: Vec<(String, i64, f64)> =
        timely(async { Ok(query.fetch_all(ledger.store.pool()).await?) }).await?;
    for kind in channels::kinds() {
        let found = backlogs.iter().find(|(of, ..)| of == kind);
        let (count, age) = found.map_or((0, 0.0), |(_, count, age)| (*count, *age));
        gauge!("counterfoil_reconciler_backlog", "kind" => kind).set(count as f64);
        gauge!("counterfoil_reconciler_oldest_due_seconds", "kind" => kind).set(age);
    }
    Ok(())
}

pub async fn keep_issues(ledger: Ledger) {
    loop {
        if let Err(error) = count_issues(&ledger).await {
            tracing::warn!("cannot count the open issues: {error}");
        }
        if !ledger.rest(COUNT_ISSUES_EVERY).await {
            return;
        }
    }
}

async fn count_issues(ledger: &Ledger) -> Result<()> {
    let query = sqlx::query_as(OPEN_ISSUES);
    let open: Vec<(String, i64)> =
        timely(async { Ok(query.fetch_all(ledger.store.pool()).await?) }).await?;
    for severity in Severity::VARIANTS {
        // A newer node's type counts as the gravest.
        let of_severity = open.iter().filter(|(kind, _)| {
            kind.parse().map_or(Severity::Money, IssueType::severity) == *severity
        });
        let count: i64 = of_severity.map(|(_, count)| count).sum();
        gauge!("counterfoil_open_issues", "severity" => severity.to_string()).set(count as f64);
    }
    Ok(())
}
