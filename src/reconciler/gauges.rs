//! The backlog's gauges, by kind of channel, so that they name nothing of any tenant's.

use std::time::Duration;

use metrics::gauge;

use crate::ledger::Ledger;
use crate::store::timely;
use crate::{Result, channels};

const MEASURE_EVERY: Duration = Duration::from_secs(5);

const BACKLOGS: &str = "
    SELECT kind, count(*), extract(epoch FROM now() - min(due_at))::float8
    FROM channel_account JOIN due_work USING (tenant_id, channel)
    WHERE keys_digest IS NOT NULL AND due_at <= now() GROUP BY kind";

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
