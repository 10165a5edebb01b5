//! Keeps the stored summary near the head of each log. Reports replay whatever it has not reached.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono_tz::Tz;
use counterfoil_aggregates::TenantId;
use counterfoil_projections::table::Statement;
use foldhash::HashMap;
use sqlx::PgExecutor;
use sqlx::types::Json;
use strum::{IntoStaticStr, VariantArray};
use uuid::Uuid;

use super::figures::{ACTIVITY, Cell, Figures, Measure, period_of};
use super::keeper::{Book, Booking, Keeper, SPAN};
use super::overview::quarter_of;
use crate::ledger::Ledger;
use crate::store::timely;
use crate::{Error, Result};

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// Fewer events than this are quicker to replay on request than they are worth a commit.
const MIN_BEHIND: i64 = 256;
/// How far one tenant's summary advances before the next has its turn.
const TURN_POSITIONS: i64 = 16 * SPAN;
const SWEEP_ROWS: u64 = 5000;
const KEY: &str = "grain, span, period, channel, merchant_id, currency";

const BEHIND: &str = "
    SELECT tenant_id, reached, position FROM (
        SELECT tenant_id, position, coalesce((
            SELECT position FROM book_mark WHERE tenant_id = head.tenant_id ORDER BY span DESC LIMIT 1
        ), 0) AS reached FROM tenant_head head
    ) tenants WHERE position - reached >= $1";

const NEXT_EDITION: &str = "
    SELECT 1 + greatest(0, (SELECT max(edition) FROM book_mark WHERE tenant_id = $1),
                           (SELECT max(edition) FROM book_figures WHERE tenant_id = $1))";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Grain {
    Ever,
    Day,
    Quarter,
    Change,
}

/// A position that the summary can give figures for.
#[derive(Clone, Debug, Default, PartialEq, sqlx::FromRow)]
pub struct Mark {
    pub span: i64,
    pub position: i64,
    /// 0 until the tenant has a summary.
    pub edition: i64,
    zones: Json<BTreeMap<String, Tz>>,
}

impl Mark {
    /// The last one at or before `position`.
    pub async fn before(
        executor: impl PgExecutor<'_>,
        tenant: TenantId,
        position: i64,
    ) -> sqlx::Result<Self> {
        let query = sqlx::query_as(
            "SELECT span, position, edition, zones FROM book_mark
             WHERE tenant_id = $1 AND span <= $2 AND position <= $3 ORDER BY span DESC LIMIT 1",
        );
        let query = query.bind(tenant.0).bind(position / SPAN + 1);
        let found = query.bind(position).fetch_optional(executor).await?;
        Ok(found.unwrap_or_default())
    }

    pub async fn last(executor: impl PgExecutor<'_>, tenant: TenantId) -> sqlx::Result<Self> {
        Self::before(executor, tenant, i64::MAX).await
    }

    pub fn keeper(&self) -> Keeper {
        Keeper {
            position: self.position,
            zones: self.zones.0.clone(),
        }
    }

    fn write(&self, statement: &mut Statement) {
        let [span, position, edition] =
            [self.span, self.position, self.edition].map(|value| statement.bind(value));
        let zones = statement.bind(&self.zones);
        statement.push(&format!(
            "INSERT INTO book_mark VALUES ($1, ${span}, ${position}, ${edition}, ${zones})
             ON CONFLICT (tenant_id, span) DO UPDATE
             SET position = excluded.position, edition = excluded.edition, zones = excluded.zones"
        ));
    }
}

/// What one page adds to the summary.
#[derive(Default)]
struct Additions(BTreeMap<(Grain, Cell), Figures>);

impl Book for Additions {
    fn enter(&mut self, booking: &Booking) {
        let figures = &booking.entry.figures;
        self.add(
            Grain::Change,
            booking.cell(period_of(booking.entry.day)),
            figures,
        );
        if figures.has_any(ACTIVITY) {
            let mut cell = booking.cell(quarter_of(booking.recorded_at));
            cell.merchant_id.clear();
            self.add(Grain::Quarter, cell, figures);
        }
    }
}

impl Additions {
    fn add(&mut self, grain: Grain, cell: Cell, figures: &Figures) {
        *self.0.entry((grain, cell)).or_default() += figures;
    }

    fn write(mut self, mark: &Mark, statement: &mut Statement) {
        for ((grain, mut cell), figures) in self.0.clone() {
            if grain == Grain::Change {
                self.add(Grain::Day, cell.clone(), &figures);
                cell.period.0 = 0;
                self.add(Grain::Ever, cell, &figures);
            }
        }
        let edition = statement.bind(mark.edition);
        let mut values = Vec::new();
        let mut column = |cast, value: &dyn Fn(Grain, &Cell, &Figures) -> String| {
            let rows = self.0.iter();
            let texts = rows.map(|((grain, cell), figures)| value(*grain, cell, figures));
            let texts = statement.bind(texts.collect::<Vec<_>>());
            values.push(format!("unnest(${texts})::{cast}"));
        };
        let span = |grain| if grain == Grain::Change { mark.span } else { 0 };
        column("text", &|grain, _, _| <&str>::from(grain).to_owned());
        column("bigint", &|grain, _, _| span(grain).to_string());
        column("bigint", &|_, cell, _| cell.period.0.to_string());
        column("text", &|_, cell, _| cell.channel.clone());
        column("text", &|_, cell, _| cell.merchant_id.clone());
        column("text", &|_, cell, _| cell.currency.to_string());
        for measure in Measure::VARIANTS {
            column("numeric", &|_, _, figures| figures[*measure].to_string());
        }
        statement.push(&format!(
            "INSERT INTO book_figures AS known (tenant_id, edition, {KEY}, {}) SELECT $1, ${edition}, {}
             ON CONFLICT (tenant_id, edition, {KEY}) DO UPDATE SET {}",
            each(Measure::VARIANTS, "#", ", "),
            values.join(", "),
            each(Measure::VARIANTS, "# = known.# + excluded.#", ", "),
        ));
    }
}

/// `pattern` for each measure, with its column in place of `#`.
pub fn each(measures: &[Measure], pattern: &str, separator: &str) -> String {
    let parts = measures.iter().map(|it| pattern.replace('#', it.into()));
    parts.collect::<Vec<_>>().join(separator)
}

impl Ledger {
    /// Runs until the node stops.
    pub async fn keep_books(self) {
        let mut complaints = HashMap::default();
        let keeping = async {
            loop {
                match self.give_turns(&mut complaints).await {
                    Ok(true) => continue,
                    Ok(false) => {}
                    Err(error) => tracing::warn!("cannot see whose books are behind: {error}"),
                }
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        self.stopping.run_until_cancelled(keeping).await;
    }

    /// Returns whether any tenant needs another turn at once.
    async fn give_turns(&self, complaints: &mut HashMap<Uuid, Error>) -> Result<bool> {
        let query = sqlx::query_as(BEHIND).bind(MIN_BEHIND);
        let behind: Vec<(Uuid, i64, i64)> =
            timely(async { Ok(query.fetch_all(self.store.pool()).await?) }).await?;
        let mut unfinished = false;
        for (tenant, reached, head) in behind {
            let until = head.min(reached + TURN_POSITIONS);
            match self.summarize(TenantId(tenant), until).await {
                Ok(()) => {
                    complaints.remove(&tenant);
                    unfinished |= until < head;
                }
                Err(error) if complaints.get(&tenant) == Some(&error) => {}
                Err(error) => {
                    tracing::warn!(%tenant, "cannot advance the books: {error}");
                    complaints.insert(tenant, error);
                }
            }
        }
        Ok(unfinished)
    }

    /// Advances the summary to `until`, which the log must have reached.
    pub(super) async fn summarize(&self, tenant: TenantId, until: i64) -> Result<()> {
        loop {
            let _turn = self.bookkeeping.lock().await;
            let from = timely(async { Ok(Mark::last(self.store.pool(), tenant).await?) }).await?;
            if from.position >= until {
                return Ok(());
            }
            if from.edition == 0 {
                timely(self.begin_edition(tenant)).await?;
                continue;
            }
            let posting = self.post_page(tenant, from.keeper(), until, Additions::default());
            let (keeper, additions) = posting.await?;
            let reached = Mark {
                span: from.position / SPAN + 1,
                position: keeper.position,
                edition: from.edition,
                zones: Json(keeper.zones),
            };
            let mut statement = Statement::new(tenant);
            additions.write(&reached, &mut statement);
            reached.write(&mut statement);
            timely(async {
                let mut locked = self.store.lock(tenant).await?;
                // Another node may have added this page, or begun another edition.
                if Mark::last(locked.connection(), tenant).await? != from {
                    return locked.release().await;
                }
                statement.execute(locked.connection()).await?;
                locked.commit().await
            })
            .await?;
        }
    }

    async fn begin_edition(&self, tenant: TenantId) -> Result<i64> {
        let mut locked = self.store.lock(tenant).await?;
        let next = sqlx::query_scalar(NEXT_EDITION).bind(tenant.0);
        let edition = next.fetch_one(locked.connection()).await?;
        let mut statement = Statement::new(tenant);
        statement.push("DELETE FROM book_mark WHERE tenant_id = $1 AND span <> 0");
        let first = Mark {
            edition,
            ..Mark::default()
        };
        first.write(&mut statement);
        statement.execute(locked.connection()).await?;
        locked.commit().await.map(|()| edition)
    }

    /// Discards the summary. Any node, or the next report, derives it again.
    pub async fn reset_books(&self, tenant: TenantId) -> Result<()> {
        let edition = timely(self.begin_edition(tenant)).await?;
        while timely(self.sweep(tenant, edition)).await? == SWEEP_ROWS {}
        Ok(())
    }

    /// Deletes some figures of editions before this one, and returns how many.
    async fn sweep(&self, tenant: TenantId, edition: i64) -> Result<u64> {
        // A range of the primary key, so that no plan can scan what it leaves.
        let sql = format!(
            "WITH page AS (
                SELECT edition, {KEY} FROM book_figures WHERE tenant_id = $1 AND edition < $2
                ORDER BY edition, {KEY} LIMIT {SWEEP_ROWS})
             DELETE FROM book_figures WHERE tenant_id = $1 AND (edition, {KEY}) <= (
                SELECT * FROM page ORDER BY 1 DESC, 2 DESC, 3 DESC, 4 DESC, 5 DESC, 6 DESC, 7 DESC LIMIT 1)"
        );
        let mut locked = self.store.lock(tenant).await?;
        let query = sqlx::query(&sql).bind(tenant.0).bind(edition);
        let swept = query.execute(locked.connection()).await?;
        locked.commit().await.map(|()| swept.rows_affected())
    }
}
