//! `statement_import`: every file that a channel was given, in order.

use chrono::NaiveDate;
use counterfoil_aggregates::statement::Import;
use counterfoil_aggregates::{TenantId, Timestamp};
use counterfoil_projections::column::JsonText;
use counterfoil_projections::table;
use counterfoil_projections::table::{Statement, Table, Working};
use sqlx::PgExecutor;

use crate::{Error, Result};

/// The step of `statement_import_id`. An import's rows have the ids above its own and below the next.
pub(super) const ID_SPAN: i64 = 1 << 32;

table! {
    "statement_import", key "id";
    pub struct ImportRow {
        pub id: i64,
        pub imported_at: Option<Timestamp>,
        pub day: NaiveDate,
        pub through: NaiveDate,
        pub channel: String,
        pub sha256: String,
        pub summary: JsonText,
    }
}

impl Working for ImportRow {
    fn write(rows: Vec<Self>, statement: &mut Statement) {
        statement.upsert_latest(rows, |row| row.id);
    }
}

#[derive(Clone, Debug)]
pub(super) struct Filed {
    pub id: i64,
    /// Absent while it is unfinished.
    pub imported_at: Option<Timestamp>,
    pub import: Import,
}

impl Filed {
    pub fn row(&self) -> ImportRow {
        let scope = &self.import.scope;
        let summary = serde_json::to_string(&self.import).expect("it has only string keys");
        ImportRow {
            id: self.id,
            imported_at: self.imported_at,
            day: scope.day,
            through: scope.through,
            channel: scope.channel.clone(),
            sha256: self.import.sha256.clone(),
            summary: JsonText(summary),
        }
    }
}

/// A channel's imports that have any of these days, oldest first.
pub(super) async fn between(
    database: impl PgExecutor<'_>,
    tenant: TenantId,
    channel: &str,
    first: NaiveDate,
    last: NaiveDate,
) -> Result<Vec<Filed>> {
    let sql = ImportRow::select(
        "WHERE tenant_id = $1 AND channel = $2 AND through >= $3 AND day <= $4 ORDER BY id",
    );
    let query = sqlx::query(&sql).bind(tenant.0).bind(channel);
    let rows = query.bind(first).bind(last).fetch_all(database).await?;
    let filed = rows.iter().map(|row| {
        let row = ImportRow::read(row)?;
        Ok(Filed {
            id: row.id,
            imported_at: row.imported_at,
            import: serde_json::from_str(&row.summary.0)
                .map_err(|error| Error::Internal(format!("an import is unreadable: {error}")))?,
        })
    });
    filed.collect()
}

/// Those of `all` that have this day, and that no later one has wholly replaced on it.
pub(super) fn in_force(all: &[Filed], day: NaiveDate) -> Vec<&Filed> {
    let mut standing: Vec<&Filed> = Vec::new();
    for filed in all.iter().filter(|filed| filed.import.scope.has_day(day)) {
        standing.retain(|earlier| !filed.import.scope.eclipses(&earlier.import.scope));
        standing.push(filed);
    }
    standing
}
