//! Working issues, one at a time or in bulk. None of this changes a payment or refund.

use std::collections::BTreeMap;

use counterfoil_aggregates::issue::{Issue, IssueCommand, IssueStatus, IssueType, Note, Severity};
use counterfoil_aggregates::{Policy, StreamId, TenantId};
use counterfoil_projections::Tracked;
use counterfoil_projections::issue::IssueRow;
use counterfoil_projections::list::{self, Filter, MAX_PAGE};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::input::{Moment, Name, Words};
use super::{Caller, Ledger};
use crate::store::{Stop, Unit, timely};
use crate::webhooks::announce;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IssueAction {
    Resolve,
    Ignore,
    Comment,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Remark {
    pub note: Words,
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct IssueFilter {
    pub status: Option<IssueStatus>,
    pub r#type: Option<IssueType>,
    pub severity: Option<Severity>,
    pub channel: Option<Name>,
    pub business_no: Option<Words>,
    pub payment_no: Option<Name>,
    pub order_no: Option<Name>,
    /// First detected at or after this.
    pub from: Option<Moment>,
    /// First detected before this.
    pub to: Option<Moment>,
}

impl IssueFilter {
    pub fn filter(&self) -> Filter {
        Filter::default()
            .with("status", self.status)
            .with("type", self.r#type)
            .with("severity", self.severity)
            .with("channel", self.channel.as_ref())
            .with("business_no", self.business_no.as_ref())
            .with("payment_no", self.payment_no.as_ref())
            .with("order_no", self.order_no.as_ref())
            .created(self.from.as_deref().copied(), self.to.as_deref().copied())
    }
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BulkRequest {
    pub action: IssueAction,
    pub note: Words,
    /// Its `status` is `open`, if absent.
    pub filter: IssueFilter,
    /// Only count.
    pub dry_run: Option<bool>,
    /// A dry run's `through`. It leaves out the issues that were first opened after that preview.
    pub through: Option<i64>,
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct BulkOutcome {
    pub matched: i64,
    /// Those that were changed meanwhile, or already had this conclusion, are left alone.
    pub changed: i64,
    pub by_type: BTreeMap<String, i64>,
    /// The `position` of the newest issue that matched.
    pub through: i64,
}

pub fn row(issue: &Tracked<Issue>) -> IssueRow {
    IssueRow::of(issue, issue.id, issue.position)
}

pub fn issue_id(id: &str) -> Result<StreamId> {
    id.parse().map_err(|_| Error::not_found("issue"))
}

pub fn work(
    unit: &mut Unit,
    id: StreamId,
    action: IssueAction,
    note: &str,
) -> Result<Tracked<Issue>, Stop> {
    let note = Note {
        by: unit.origin.actor.to_string(),
        note: note.to_owned(),
    };
    let command = match action {
        IssueAction::Resolve => IssueCommand::Resolve(note),
        IssueAction::Ignore => IssueCommand::Ignore(note),
        IssueAction::Comment => IssueCommand::Comment(note),
    };
    announce::execute::<Issue>(unit, id, command, &Policy::default())?;
    unit.get(id)
}

/// Returns how many it changed: none, if the issue is no longer as it was listed.
fn work_listed(
    unit: &mut Unit,
    listed: &IssueRow,
    action: IssueAction,
    note: &str,
) -> Result<i64, Stop> {
    let issue = unit.get::<Issue>(issue_id(&listed.id)?)?;
    let concluded = matches!(
        (action, issue.status),
        (IssueAction::Resolve, IssueStatus::Resolved) | (IssueAction::Ignore, IssueStatus::Ignored)
    );
    if concluded || issue.version as i64 != listed.version {
        return Ok(0);
    }
    work(unit, issue.id, action, note).map(|_| 1)
}

impl Ledger {
    pub async fn issue(&self, tenant: TenantId, id: &str) -> Result<Tracked<Issue>> {
        self.find(tenant, issue_id(id)?)
            .await?
            .ok_or(Error::not_found("issue"))
    }

    pub async fn work_issue(
        &self,
        caller: &Caller,
        id: &str,
        action: IssueAction,
        asked: Remark,
    ) -> Result<IssueRow> {
        let id = issue_id(id)?;
        Ok(row(&self
            .submit(caller, move |unit| work(unit, id, action, &asked.note))
            .await?))
    }

    /// What a bulk action would reach.
    pub async fn count_issues(
        &self,
        tenant: TenantId,
        filter: &Filter,
        through: Option<i64>,
    ) -> Result<BulkOutcome> {
        let before = through.map(|through| through.saturating_add(1));
        let counts = list::count_by::<IssueRow>(self.store.pool(), tenant, filter, before, "type");
        let mut outcome = BulkOutcome::default();
        for (kind, count, newest) in timely(async { Ok(counts.await?) }).await? {
            outcome.matched += count;
            outcome.through = outcome.through.max(newest);
            outcome.by_type.insert(kind, count);
        }
        Ok(outcome)
    }

    pub async fn work_issues(
        &self,
        caller: &Caller,
        mut asked: BulkRequest,
    ) -> Result<BulkOutcome> {
        asked.filter.status.get_or_insert(IssueStatus::Open);
        let (tenant, filter) = (caller.tenant, asked.filter.filter());
        let mut outcome = self.count_issues(tenant, &filter, asked.through).await?;
        let mut cursor = (asked.dry_run != Some(true)).then_some(outcome.through + 1);
        while cursor.is_some() {
            let page = self
                .list::<IssueRow>(tenant, &filter, cursor, MAX_PAGE)
                .await?;
            cursor = page.next.and(page.data.last().map(|last| last.position));
            let (action, note) = (asked.action, asked.note.clone());
            let mut changes = self.submit_each(
                tenant,
                caller.origin.clone(),
                page.data,
                move |unit, listed| work_listed(unit, listed, action, &note),
            );
            while let Some(changed) = changes.try_next().await? {
                outcome.changed += changed;
            }
        }
        Ok(outcome)
    }
}
