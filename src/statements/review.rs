//! Works off `statement_review`: judges each number by its events, and makes its issues fit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chrono_tz::Tz;
use counterfoil_aggregates::issue::{Finding, IssueType, Subject};
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::schedule::Action;
use counterfoil_aggregates::{StreamId, TenantId};
use counterfoil_projections::table::Table;
use counterfoil_projections::{Stream, stream};
use futures::StreamExt;
use sqlx::{Executor, PgConnection};

use super::import::Progress;
use super::judge::{self, Ours};
use super::read::Kind;
use super::rows::StatementRow;
use super::staging::{as_trace_no, stream_of};
use crate::ledger::channels::policy_of;
use crate::ledger::consequences::{Object, raise};
use crate::ledger::refresh::prompt;
use crate::ledger::{Caller, Ledger};
use crate::store::{Stop, Unit, citus};
use crate::{Error, Result};

/// Live commands wait for at most one page.
const PAGE_NUMBERS: i64 = 128;
const KINDS: [Kind; 2] = [Kind::Payment, Kind::Refund];
const CLEARED: &str = "The statements now imported no longer show this difference.";

/// Every query from here on is a few index probes.
const PROBING: &str =
    "SET enable_nestloop = on; SET enable_hashjoin = off; SET enable_seqscan = off";

pub(super) struct Review<'a> {
    pub ledger: &'a Ledger,
    pub caller: &'a Caller,
    pub channel: &'a str,
    pub zone: Tz,
    pub dry_run: bool,
    pub progress: &'a Progress,
}

/// All that the files say of one number. A payment and a refund may share it, and then share its issues.
struct Case {
    subject: Subject,
    zone: Tz,
    rows: Vec<StatementRow>,
}

struct Judgement {
    kind: Kind,
    ours: Option<Ours>,
    findings: Vec<Finding>,
}

impl Case {
    /// A row that the read models missed is still found here, by its number or trace number.
    fn streams(&self, tenant: TenantId) -> Vec<StreamId> {
        let number = &self.subject.business_no;
        let listed = KINDS
            .into_iter()
            .filter(|kind| self.rows.iter().any(|row| row.kind == *kind));
        let named = listed.map(|kind| stream_of(tenant, kind, number));
        named.chain(as_trace_no(number)).collect()
    }

    fn judge(&self, streams: &[Stream]) -> [Judgement; 2] {
        KINDS.map(|kind| {
            let mut known = streams
                .iter()
                .filter_map(|stream| Ours::of(stream, self.zone));
            let ours = known
                .find(|ours| ours.kind == kind && ours.subject.channel == self.subject.channel);
            let rows: Vec<_> = self.rows.iter().filter(|row| row.kind == kind).collect();
            Judgement {
                kind,
                findings: judge::findings(&rows, ours.as_ref()),
                ours,
            }
        })
    }
}

fn settle(unit: &mut Unit, case: &Arc<Case>) -> Result<[Judgement; 2], Stop> {
    let (tenant, ids) = (unit.tenant, case.streams(unit.tenant));
    let issues = IssueType::OF_STATEMENTS.map(|kind| case.subject.issue_id(tenant, kind));
    unit.need(ids.iter().copied().chain(issues))?;
    let mut streams = Vec::new();
    for id in ids {
        streams.extend(unit.stream(id)?.cloned());
    }
    let judgements = case.judge(&streams);
    let mut unfound = IssueType::OF_STATEMENTS
        .map(|kind| (kind, CLEARED))
        .to_vec();
    for Judgement { ours, findings, .. } in &judgements {
        let subject = Subject {
            business_no: case.subject.business_no.clone(),
            ..ours
                .as_ref()
                .map_or(&case.subject, |ours| &ours.subject)
                .clone()
        };
        let before = unit.position();
        raise(unit, &subject, findings.clone(), &[])?;
        unfound.retain(|(kind, _)| findings.iter().all(|finding| finding.kind != *kind));
        match ours.as_ref().filter(|_| unit.position() > before) {
            Some(ours) if ours.kind == Kind::Payment => {
                ask::<Payment>(unit, ours, Action::QueryPayment)?
            }
            Some(ours) => ask::<Refund>(unit, ours, Action::QueryRefund)?,
            None => {}
        }
    }
    raise(unit, &case.subject, Vec::new(), &unfound)?;
    Ok(judgements)
}

/// The channel's answer decides, and may have an issue to resolve.
fn ask<A: Object>(unit: &mut Unit, ours: &Ours, query: Action) -> Result<(), Stop> {
    let policy = policy_of(unit, &ours.subject.channel)?;
    unit.schedule::<A>(ours.id, &policy, |slot| slot.has_issues = true)?;
    prompt::<A>(unit, ours.id, query).map(drop)
}

impl Review<'_> {
    /// Each page can be repeated, so a crash loses nothing.
    pub async fn run(&self, connection: &mut PgConnection) -> Result<()> {
        connection.execute(PROBING).await?;
        let tenant = self.caller.tenant;
        citus::carry_settings(connection, tenant).await?;
        let count = sqlx::query_scalar(
            "SELECT count(*) FROM statement_review WHERE tenant_id = $1 AND channel = $2",
        );
        let count: i64 = count
            .bind(tenant.0)
            .bind(self.channel)
            .fetch_one(&mut *connection)
            .await?;
        self.progress.in_doubt.store(count as u64, Relaxed);
        let mut after = String::new();
        loop {
            let cases = self.page(connection, &after).await?;
            let Some(last) = cases.last() else {
                return Ok(());
            };
            after.clone_from(&last.subject.business_no);
            let outcomes = if self.dry_run {
                preview(connection, tenant, &cases).await?
            } else {
                let origin = self.caller.origin.clone();
                self.ledger
                    .submit_each(tenant, origin, cases.clone(), settle)
                    .collect()
                    .await
            };
            self.note(connection, &cases, outcomes).await?;
            self.progress
                .reviewed
                .fetch_add(cases.len() as u64, Relaxed);
        }
    }

    async fn page(&self, connection: &mut PgConnection, after: &str) -> Result<Vec<Arc<Case>>> {
        let tenant = self.caller.tenant.0;
        let next = sqlx::query_scalar(
            "SELECT business_no FROM statement_review
             WHERE tenant_id = $1 AND channel = $2 AND business_no > $3 ORDER BY business_no LIMIT $4",
        );
        let next = next
            .bind(tenant)
            .bind(self.channel)
            .bind(after)
            .bind(PAGE_NUMBERS);
        let numbers: Vec<String> = next.fetch_all(&mut *connection).await?;
        let listed = StatementRow::select(
            "WHERE tenant_id = $1 AND channel = $2 AND business_no = wanted.number AND odd ORDER BY day, id",
        );
        let sql = format!(
            "SELECT listed.* FROM unnest($3::text[]) AS wanted (number), LATERAL ({listed}) listed"
        );
        let rows = sqlx::query(&sql)
            .bind(tenant)
            .bind(self.channel)
            .bind(&numbers);
        let rows = rows
            .try_map(|row| StatementRow::read(&row))
            .fetch_all(connection)
            .await?;
        let mut cases: BTreeMap<_, _> = numbers
            .into_iter()
            .map(|number| (number, Vec::new()))
            .collect();
        for row in rows {
            cases.entry(row.business_no.clone()).or_default().push(row);
        }
        let case = |(number, rows): (String, _)| Case {
            subject: Subject::new(self.channel, &number),
            zone: self.zone,
            rows,
        };
        Ok(cases.into_iter().map(case).map(Arc::new).collect())
    }

    /// Writes each row's findings beside it, and takes its number off the queue.
    async fn note(
        &self,
        connection: &mut PgConnection,
        cases: &[Arc<Case>],
        outcomes: Vec<Result<[Judgement; 2]>>,
    ) -> Result<()> {
        let (mut ids, mut findings, mut details) = (Vec::new(), Vec::new(), Vec::new());
        for (case, outcome) in cases.iter().zip(outcomes) {
            for row in &case.rows {
                let remark = match &outcome {
                    Ok(judgements) => remark(row, judgements),
                    // It must not hold back the rest, nor pass for matched.
                    Err(Error::Unreadable(cause)) => {
                        Some((Vec::new(), format!("It was not judged: {cause}.")))
                    }
                    Err(error) => return Err(error.clone()),
                };
                let (found, detail) = remark.unzip();
                if (&found, &detail) != (&row.findings, &row.detail) {
                    ids.push(row.id);
                    findings.push(found.map(sqlx::types::Json));
                    details.push(detail);
                }
            }
            // A number with no rows left is not done either, unless its issues were reached.
            match outcome {
                Ok(_) | Err(Error::Unreadable(_)) => {}
                Err(error) => return Err(error),
            }
        }
        // Not `SET detail = ($6)[n]`, which crashes Citus 13.2.
        let note = sqlx::query(
            "WITH done AS (DELETE FROM statement_review WHERE tenant_id = $1 AND channel = $2 AND business_no = ANY($3))
             UPDATE statement_row SET findings = found, detail = said
             FROM unnest($4, $5, $6) AS notes (noted, found, said)
             WHERE tenant_id = $1 AND id = ANY($4) AND id = noted",
        );
        let numbers: Vec<&str> = cases
            .iter()
            .map(|case| case.subject.business_no.as_str())
            .collect();
        let note = note
            .bind(self.caller.tenant.0)
            .bind(self.channel)
            .bind(numbers);
        note.bind(ids)
            .bind(findings)
            .bind(details)
            .execute(connection)
            .await?;
        Ok(())
    }
}

fn remark(row: &StatementRow, judgements: &[Judgement]) -> Option<(Vec<String>, String)> {
    let (kinds, details): (Vec<_>, Vec<_>) = judgements
        .iter()
        .filter(|judgement| judgement.kind == row.kind)
        .flat_map(|judgement| &judgement.findings)
        .filter(|finding| row.line.is_some() || finding.kind == IssueType::LedgerOnly)
        .map(|finding| (finding.kind.to_string(), finding.detail.as_str()))
        .unzip();
    (!kinds.is_empty()).then(|| (kinds, details.join(" ")))
}

async fn preview(
    connection: &mut PgConnection,
    tenant: TenantId,
    cases: &[Arc<Case>],
) -> Result<Vec<Result<[Judgement; 2]>>> {
    let mut ids: Vec<StreamId> = cases.iter().flat_map(|case| case.streams(tenant)).collect();
    ids.sort_unstable();
    ids.dedup();
    let loaded = stream::load(connection, tenant, &ids).await?;
    let loaded: foldhash::HashMap<String, _> = loaded
        .into_iter()
        .map(|replayed| match &replayed {
            Ok(stream) => (stream.id.to_string(), replayed),
            Err(unreadable) => (unreadable.aggregate_id.clone(), replayed),
        })
        .collect();
    let judge = |case: &Arc<Case>| {
        let ids = case.streams(tenant).into_iter();
        let streams: Result<Vec<_>, _> = ids
            .filter_map(|id| loaded.get(&id.to_string()).cloned())
            .collect();
        Ok(case.judge(&streams?))
    };
    Ok(cases.iter().map(judge).collect())
}
