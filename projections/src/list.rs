//! Lists of read-model rows, newest first, with keyset cursors.

use counterfoil_aggregates::{TenantId, Timestamp};
use serde::Serialize;
use sqlx::{PgPool, Postgres, QueryBuilder};
use utoipa::ToSchema;

use crate::log;
use crate::read_models::ReadModel;
use crate::table::Table;

pub const MAX_PAGE: usize = 500;
pub const DEFAULT_PAGE: usize = 100;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Page<T> {
    pub data: Vec<T>,
    /// The `cursor` of the next page, if there is one.
    pub next: Option<String>,
}

impl<T> Page<T> {
    pub fn whole(data: Vec<T>) -> Self {
        Self { data, next: None }
    }

    /// `rows` was fetched with one more than `limit`, to learn whether more follow.
    pub fn cut(mut rows: Vec<T>, limit: usize, cursor: impl Fn(&T) -> i64) -> Self {
        let more = rows.len() > limit;
        rows.truncate(limit);
        Self {
            next: rows
                .last()
                .filter(|_| more)
                .map(|last| cursor(last).to_string()),
            data: rows,
        }
    }

    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        Page {
            data: self.data.into_iter().map(convert).collect(),
            next: self.next,
        }
    }
}

/// Which rows a list holds.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    equals: Vec<(&'static str, String)>,
    created_from: Option<Timestamp>,
    created_before: Option<Timestamp>,
}

impl Filter {
    /// Requires a column to have this value, if one is given.
    pub fn with(mut self, column: &'static str, value: Option<impl ToString>) -> Self {
        self.equals
            .extend(value.map(|value| (column, value.to_string())));
        self
    }

    pub fn created(self, from: Option<Timestamp>, before: Option<Timestamp>) -> Self {
        Self {
            created_from: from,
            created_before: before,
            ..self
        }
    }

    /// Appends `WHERE` and the conditions. Dates become positions, which every index ends with.
    pub async fn push_where(
        &self,
        sql: &mut QueryBuilder<'static, Postgres>,
        pool: &PgPool,
        tenant: TenantId,
    ) -> sqlx::Result<()> {
        sql.push(" WHERE tenant_id = ").push_bind(tenant.0);
        for (column, value) in &self.equals {
            sql.push(format_args!(" AND \"{column}\" = "))
                .push_bind(value.clone());
        }
        for (time, comparison) in [
            (self.created_from, " AND position > "),
            (self.created_before, " AND position <= "),
        ] {
            if let Some(time) = time {
                let position = log::position_before(pool, tenant, time).await?;
                sql.push(comparison).push_bind(position);
            }
        }
        Ok(())
    }
}

pub async fn list<R: ReadModel>(
    pool: &PgPool,
    tenant: TenantId,
    filter: &Filter,
    cursor: Option<i64>,
    limit: usize,
) -> sqlx::Result<Page<R>> {
    newest_first(pool, tenant, filter, cursor, limit, R::position).await
}

/// The same for any table with a `position`.
pub async fn newest_first<R: Table + Send + Unpin>(
    pool: &PgPool,
    tenant: TenantId,
    filter: &Filter,
    cursor: Option<i64>,
    limit: usize,
    position: fn(&R) -> i64,
) -> sqlx::Result<Page<R>> {
    let mut sql = QueryBuilder::new(R::select(""));
    filter.push_where(&mut sql, pool, tenant).await?;
    sql.push(" AND position < ")
        .push_bind(cursor.unwrap_or(i64::MAX));
    sql.push(" ORDER BY position DESC LIMIT ")
        .push_bind(limit as i64 + 1);
    // Planned for its values each time: the best index depends on how rare they are.
    let rows = sql
        .build()
        .persistent(false)
        .try_map(|row| R::read(&row))
        .fetch_all(pool)
        .await?;
    Ok(Page::cut(rows, limit, position))
}

/// For each value of a text column: how many rows match, and the position of the newest.
pub async fn count_by<R: ReadModel>(
    pool: &PgPool,
    tenant: TenantId,
    filter: &Filter,
    before: Option<i64>,
    column: &'static str,
) -> sqlx::Result<Vec<(String, i64, i64)>> {
    let mut sql = QueryBuilder::new(format!(
        "SELECT \"{column}\", count(*), max(position) FROM {}",
        R::NAME
    ));
    filter.push_where(&mut sql, pool, tenant).await?;
    sql.push(" AND position < ")
        .push_bind(before.unwrap_or(i64::MAX))
        .push(" GROUP BY 1");
    sql.build_query_as().persistent(false).fetch_all(pool).await
}
