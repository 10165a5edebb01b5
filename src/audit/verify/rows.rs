//! Says which read-model rows are wrong, and how.

use counterfoil_aggregates::TenantId;
use counterfoil_projections::read_models::{Difference, ReadModel};
use foldhash::HashMap;
use serde::Serialize;
use serde_json::Value;
use sqlx::{PgConnection, Row};

use super::findings::{Check, Findings, MAX_FINDINGS_OF_A_CHECK};

/// The rows that may be wrong, by position. They may also have moved on since their page.
/// Orphans are certain, unless their streams are `unreadable`.
pub(super) fn suspects<R: ReadModel>(
    difference: Difference<R>,
    unreadable: &[i64],
    findings: &mut Findings,
) -> Vec<i64> {
    for (key, position) in difference.orphans {
        if !unreadable.contains(&position) {
            orphan::<R>(&key, position, findings);
        }
    }
    difference.wrong.iter().map(R::position).collect()
}

/// Compares rows with the stored ones. The caller holds the snapshot that they were replayed in.
pub(super) async fn confirm<R: ReadModel + Serialize>(
    connection: &mut PgConnection,
    tenant: TenantId,
    replayed: Vec<R>,
    findings: &mut Findings,
) -> sqlx::Result<()> {
    if replayed.is_empty() {
        return Ok(());
    }
    let (columns, key, table) = (R::select_list(), R::KEY, R::NAME);
    let sql =
        format!("SELECT {columns}, {key} FROM {table} WHERE tenant_id = $1 AND {key} = ANY($2)");
    let keys: Vec<&str> = replayed.iter().map(R::key).collect();
    let query = sqlx::query(&sql).bind(tenant.0).bind(keys);
    let mut stored = HashMap::default();
    for row in query.fetch_all(connection).await? {
        stored.insert(row.try_get::<String, _>(R::COLUMNS.len())?, R::read(&row));
    }
    for right in replayed {
        let problem = match stored.remove(right.key()) {
            Some(Ok(row)) if row == right => continue,
            Some(Ok(row)) => format!("differs from a replay{}", first_difference(&row, &right)),
            Some(Err(error)) => format!("is unreadable: {error}"),
            None => "is missing".to_owned(),
        };
        let problem = format!("the row {} of {table} {problem}", right.key());
        findings.add(Check::Row, right.position(), problem);
    }
    Ok(())
}

/// Rows that claim a position which the log has not reached. One statement, so one snapshot.
pub(super) async fn beyond_the_head<R: ReadModel>(
    connection: &mut PgConnection,
    tenant: TenantId,
    findings: &mut Findings,
) -> sqlx::Result<()> {
    let sql = format!(
        "SELECT {}, position FROM {} WHERE tenant_id = $1
           AND position > (SELECT position FROM tenant_head WHERE tenant_id = $1)
         ORDER BY position LIMIT {MAX_FINDINGS_OF_A_CHECK}",
        R::KEY,
        R::NAME
    );
    let query = sqlx::query_as::<_, (String, i64)>(&sql).bind(tenant.0);
    for (key, position) in query.fetch_all(connection).await? {
        orphan::<R>(&key, position, findings);
    }
    Ok(())
}

fn orphan<R: ReadModel>(key: &str, position: i64, findings: &mut Findings) {
    let problem = format!(
        "the row {key} of {} has no stream that begins here",
        R::NAME
    );
    findings.add(Check::Row, position, problem);
}

fn first_difference<R: Serialize>(stored: &R, right: &R) -> String {
    let [stored, right] = [stored, right].map(|row| serde_json::to_value(row).unwrap_or_default());
    let mut columns = right.as_object().into_iter().flatten();
    let differing = columns.find(|(name, value): &(_, &Value)| stored[*name] != **value);
    differing.map_or_else(String::new, |(name, value)| {
        format!(": {name} is {}, not {value}", stored[name])
    })
}
