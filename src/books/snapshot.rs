//! Reads the summary at one position: stored figures up to a mark, and a replay of the few events after it.

use std::cmp::Reverse;

use counterfoil_aggregates::TenantId;
use counterfoil_projections::log;
use counterfoil_projections::table::next_column;
use serde::Serialize;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::Query;
use sqlx::{PgExecutor, Postgres, Transaction};
use utoipa::ToSchema;

use super::figures::{Cell, Figures, Measure, period_of};
use super::keeper::{Book, SPAN};
use super::sheet::Sheet;
use super::summary::{Grain, Mark, each};
use crate::ledger::Ledger;
use crate::ledger::input::Point;
use crate::store::timely;
use crate::{Error, Result};

/// Only a rebuild can undo the catching up, so it is seldom needed twice.
const MAX_CATCH_UPS: usize = 5;

/// The last event that a report takes in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, ToSchema, sqlx::FromRow)]
pub struct Reflected {
    /// As `as_of`, it gives the same figures for ever.
    pub position: i64,
    pub recorded_at: Option<chrono::DateTime<chrono::Utc>>,
}

/// Held for a few short queries, so that they all see the same mark.
pub struct Snapshot {
    transaction: Transaction<'static, Postgres>,
    tenant: TenantId,
    pub reflected: Reflected,
    pub mark: Mark,
    last_span: i64,
}

impl Ledger {
    /// The position that `as_of` names, or the head.
    pub(super) async fn reflected(
        &self,
        tenant: TenantId,
        as_of: Option<Point>,
    ) -> Result<Reflected> {
        let pool = self.store.pool();
        timely(async {
            let wanted = match as_of {
                None => i64::MAX,
                Some(Point::Position(position)) => position,
                Some(Point::Time(time)) => {
                    let next = time + chrono::TimeDelta::microseconds(1);
                    log::position_before(pool, tenant, next).await?
                }
            };
            let reflected = Reflected::at(pool, tenant, wanted).await?;
            reflected.check(as_of)
        })
        .await
    }

    pub(super) async fn snapshot(
        &self,
        tenant: TenantId,
        as_of: Option<Point>,
    ) -> Result<Snapshot> {
        let reflected = self.reflected(tenant, as_of).await?;
        for _ in 0..MAX_CATCH_UPS {
            let snapshot = timely(self.open_snapshot(tenant, reflected, as_of.is_none())).await?;
            if reflected.position - snapshot.mark.position <= SPAN {
                return Ok(snapshot);
            }
            drop(snapshot);
            self.summarize(tenant, reflected.position).await?;
        }
        Err(Error::Unavailable("the books are being rebuilt".to_owned()))
    }

    /// With `or_later`, it reflects the summary's own position if that has passed the one given.
    async fn open_snapshot(
        &self,
        tenant: TenantId,
        mut reflected: Reflected,
        or_later: bool,
    ) -> Result<Snapshot> {
        // In its own task, because sqlx leaks a transaction whose beginning is cancelled.
        let pool = self.store.pool().clone();
        let begin = async move {
            let begun = pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ");
            timely(async { Ok(begun.await?) }).await
        };
        let begun = tokio::spawn(begin).await;
        let mut transaction = begun.map_err(|panic| Error::Internal(panic.to_string()))??;
        let mut mark = Mark::last(&mut *transaction, tenant).await?;
        let last_span = mark.span;
        if mark.position > reflected.position && or_later {
            reflected = Reflected::at(&mut *transaction, tenant, mark.position).await?;
        } else if mark.position > reflected.position {
            mark = Mark::before(&mut *transaction, tenant, reflected.position).await?;
        }
        Ok(Snapshot {
            transaction,
            tenant,
            reflected,
            mark,
            last_span,
        })
    }

    /// Ends the snapshot, and posts the events between its mark and its position.
    pub(super) async fn top_up<B: Book>(&self, snapshot: Snapshot, mut book: B) -> Result<B> {
        drop(snapshot.transaction);
        let (mut keeper, until) = (snapshot.mark.keeper(), snapshot.reflected.position);
        while keeper.position < until {
            (keeper, book) = self.post_page(snapshot.tenant, keeper, until, book).await?;
        }
        Ok(book)
    }
}

impl Reflected {
    /// The last event at or before `position`.
    async fn at(
        executor: impl PgExecutor<'_>,
        tenant: TenantId,
        position: i64,
    ) -> sqlx::Result<Self> {
        let query = sqlx::query_as(
            "SELECT position, recorded_at FROM events
             WHERE tenant_id = $1 AND position <= $2 ORDER BY position DESC LIMIT 1",
        );
        let last = query.bind(tenant.0).bind(position).fetch_optional(executor);
        Ok(last.await?.unwrap_or_default())
    }

    /// Refuses a position that the log has not reached, whose figures could still change.
    pub(super) fn check(self, as_of: Option<Point>) -> Result<Self> {
        match as_of {
            Some(Point::Position(wanted)) if wanted > self.position => Err(Error::invalid(
                "as_of",
                format!("must be at most {}, the last position", self.position),
            )),
            _ => Ok(self),
        }
    }
}

impl Snapshot {
    pub async fn add_totals(&mut self, sheet: &mut Sheet) -> Result<()> {
        let sql = format!(
            "SELECT currency, {} FROM ({}) cells GROUP BY currency",
            each(sheet.measures, "sum(#)::text", ", "),
            self.cells(sheet)
        );
        let query = self.scoped(&sql, sheet);
        for row in self.fetch(query).await? {
            let index = &mut 0;
            let total = sheet.totals.entry(next_column(&row, index)?).or_default();
            *total += &read_figures(&row, index, sheet.measures)?;
        }
        Ok(())
    }

    /// Adds the first `limit` rows that are not all zero.
    pub async fn add_rows(&mut self, sheet: &mut Sheet, limit: i64) -> Result<()> {
        let sql = format!(
            "SELECT period, channel, merchant_id, currency, {} FROM ({}) cells
             WHERE $8::bigint IS NULL OR (-period, channel, merchant_id, currency) > (-$8, $9, $10, $11)
             GROUP BY 1, 2, 3, 4 HAVING {} ORDER BY 1 DESC, 2, 3, 4 LIMIT $12",
            each(sheet.measures, "sum(#)::text", ", "),
            self.cells(sheet),
            each(sheet.measures, "sum(#) <> 0", " OR "),
        );
        let after = sheet.after.as_ref();
        let query = self
            .scoped(&sql, sheet)
            .bind(after.map(|cell| cell.period.0))
            .bind(after.map(|cell| cell.channel.clone()))
            .bind(after.map(|cell| cell.merchant_id.clone()))
            .bind(after.map(|cell| cell.currency.to_string()))
            .bind(limit);
        for row in self.fetch(query).await? {
            let index = &mut 0;
            let cell = Cell {
                period: Reverse(next_column(&row, index)?),
                channel: next_column(&row, index)?,
                merchant_id: next_column(&row, index)?,
                currency: next_column(&row, index)?,
            };
            *sheet.rows.entry(cell).or_default() += &read_figures(&row, index, sheet.measures)?;
        }
        Ok(())
    }

    /// Stored rows that add up to the sheet's at the mark, reckoned from the nearer end of the log.
    fn cells(&self, sheet: &Sheet) -> String {
        let (running, period) = match sheet.by_day {
            true => (Grain::Day, "period"),
            false => (Grain::Ever, "0::bigint AS period"),
        };
        let select = |grain: Grain, spans: &str, sign: &str| {
            format!(
                "SELECT {period}, channel, merchant_id, currency, {} FROM book_figures
                 WHERE tenant_id = $1 AND edition = $2 AND grain = '{}' AND {spans}
                   AND period BETWEEN $3 AND $4 AND ($5::text IS NULL OR channel = $5)
                   AND ($6::text IS NULL OR merchant_id = $6) AND ($7::text IS NULL OR currency = $7)",
                each(sheet.measures, &format!("{sign}# AS #"), ", "),
                <&str>::from(grain),
            )
        };
        let (span, now) = (self.mark.span, select(running, "span = 0", ""));
        if span == self.last_span {
            now
        } else if span <= self.last_span / 2 {
            select(Grain::Change, &format!("span <= {span}"), "")
        } else {
            let since = select(Grain::Change, &format!("span > {span}"), "-");
            format!("{now} UNION ALL {since}")
        }
    }

    fn scoped<'q>(&self, sql: &'q str, sheet: &Sheet) -> Query<'q, Postgres, PgArguments> {
        let scope = sheet.scope.clone();
        sqlx::query(sql)
            .bind(self.tenant.0)
            .bind(self.mark.edition)
            .bind(scope.from.map_or(i64::MIN, period_of))
            .bind(scope.to.map_or(i64::MAX, period_of))
            .bind(scope.channel)
            .bind(scope.merchant_id)
            .bind(scope.currency.map(String::from))
    }

    pub async fn fetch(&mut self, query: Query<'_, Postgres, PgArguments>) -> Result<Vec<PgRow>> {
        // Not kept prepared: the best plan depends on the filters.
        let query = query.persistent(false);
        timely(async { Ok(query.fetch_all(&mut *self.transaction).await?) }).await
    }
}

pub fn read_figures(row: &PgRow, index: &mut usize, measures: &[Measure]) -> sqlx::Result<Figures> {
    let mut figures = Figures::default();
    for measure in measures {
        figures[*measure] = next_column(row, index)?;
    }
    Ok(figures)
}
