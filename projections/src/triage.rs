//! Issues in the order to work them: money first, then oldest.

use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::issue::{IssueType, Severity};
use sqlx::{PgPool, QueryBuilder};
use strum::VariantArray;

use crate::issue::IssueRow;
use crate::list::{Filter, Page};
use crate::table::Table;

/// Counting stops here, so that it takes no longer after an outage.
pub const MAX_COUNTED: i64 = 1000;
/// A cursor is a severity's rank times this, plus a position.
const RANK: i64 = 1_000_000_000_000_000;

/// Reads one severity after another, each in the order of its index. `kind` is the filter's type, if any.
pub async fn queue(
    pool: &PgPool,
    tenant: TenantId,
    filter: &Filter,
    kind: Option<IssueType>,
    cursor: Option<i64>,
    limit: usize,
) -> sqlx::Result<Page<IssueRow>> {
    let mut rows = Vec::new();
    for &severity in Severity::VARIANTS {
        let after = cursor.unwrap_or(0).saturating_sub(severity as i64 * RANK);
        if after >= RANK || rows.len() > limit || kind.is_some_and(|it| it.severity() != severity) {
            continue;
        }
        let mut sql = QueryBuilder::new(IssueRow::select(""));
        let filter = filter.clone().with("severity", Some(severity));
        filter.push_where(&mut sql, pool, tenant).await?;
        sql.push(" AND position > ").push_bind(after);
        sql.push(" ORDER BY position LIMIT ")
            .push_bind((limit + 1 - rows.len()) as i64);
        let query = sql.build().persistent(false);
        rows.extend(
            query
                .try_map(|row| IssueRow::read(&row))
                .fetch_all(pool)
                .await?,
        );
    }
    Ok(Page::cut(rows, limit, |row| {
        row.severity as i64 * RANK + row.position
    }))
}

/// Each type that has open issues, gravest first, and how many, up to [`MAX_COUNTED`].
pub async fn open_by_type(pool: &PgPool, tenant: TenantId) -> sqlx::Result<Vec<(IssueType, i64)>> {
    const COUNTS: &str = "
        SELECT (SELECT count(*) FROM (
            SELECT FROM payment_reconciliation_issue
            WHERE tenant_id = $1 AND status = 'open' AND type = kinds.kind ORDER BY position LIMIT $3
        ) counted) FROM unnest($2::text[]) WITH ORDINALITY AS kinds (kind, place) ORDER BY place";
    let kinds = IssueType::VARIANTS.iter().copied();
    let names: Vec<&str> = kinds.clone().map(Into::into).collect();
    let query = sqlx::query_scalar(COUNTS).bind(tenant.0).bind(names);
    let counts: Vec<i64> = query.bind(MAX_COUNTED).fetch_all(pool).await?;
    let mut open: Vec<_> = kinds.zip(counts).filter(|(_, count)| *count > 0).collect();
    open.sort_by_key(|(kind, count)| (kind.severity(), -count));
    Ok(open)
}
