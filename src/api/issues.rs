//! `/v1/issues`.

use axum::Json;
use axum::extract::State;
use counterfoil_aggregates::access::Permission;
use counterfoil_projections::issue::IssueRow;
use counterfoil_projections::list::Page;
use counterfoil_projections::timeline::Entry;
use utoipa_axum::routes;

use super::extract::{Body, Listing, Path, Query};
use super::routes::Routes;
use crate::Result;
use crate::audit::as_of::When;
use crate::ledger::issues::{
    BulkOutcome, BulkRequest, IssueAction, IssueFilter, Remark, issue_id, row,
};
use crate::ledger::queries::Paging;
use crate::ledger::{Caller, Ledger};

pub(super) fn add(routes: &mut Routes) {
    routes.guarded(Permission::ReadIssues, routes!(list_issues));
    routes.guarded(Permission::ReadIssues, routes!(get_issue));
    routes.guarded(Permission::ReadIssues, routes!(get_issue_timeline));
    routes.guarded(Permission::Operate, routes!(work_issue));
    routes.guarded(Permission::Operate, routes!(work_issues));
}

/// List issues, newest first
#[utoipa::path(get, path = "/v1/issues", tag = "issues", params(IssueFilter, Paging), responses((status = 200, body = Page<IssueRow>)))]
async fn list_issues(
    State(ledger): State<Ledger>,
    caller: Caller,
    Listing(filter, paging): Listing<IssueFilter>,
) -> Result<Json<Page<IssueRow>>> {
    ledger
        .list(
            caller.tenant,
            &filter.filter(),
            paging.cursor(),
            paging.limit(),
        )
        .await
        .map(Json)
}

/// Read an issue
#[utoipa::path(get, path = "/v1/issues/{id}", tag = "issues", params(("id" = String, Path), When), responses((status = 200, body = IssueRow)))]
async fn get_issue(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(id): Path<String>,
    Query(when): Query<When>,
) -> Result<Json<IssueRow>> {
    let issue = match when.as_of {
        Some(point) => ledger.as_of(caller.tenant, issue_id(&id)?, *point).await?,
        None => ledger.issue(caller.tenant, &id).await?,
    };
    Ok(Json(row(&issue)))
}

/// Read an issue's findings, comments and conclusions
#[utoipa::path(get, path = "/v1/issues/{id}/timeline", tag = "issues", params(("id" = String, Path)), responses((status = 200, body = Page<Entry>)))]
async fn get_issue_timeline(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<Json<Page<Entry>>> {
    ledger
        .issue_timeline(caller.tenant, &id)
        .await
        .map(Page::whole)
        .map(Json)
}

/// Resolve, ignore or comment on an issue
///
/// This changes no payment or refund.
#[utoipa::path(post, path = "/v1/issues/{id}/{action}", tag = "issues", params(("id" = String, Path), ("action" = inline(IssueAction), Path)),
    request_body = Remark, responses((status = 200, body = IssueRow)))]
async fn work_issue(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path((id, action)): Path<(String, IssueAction)>,
    Body(asked): Body<Remark>,
) -> Result<Json<IssueRow>> {
    ledger
        .work_issue(&caller, &id, action, asked)
        .await
        .map(Json)
}

/// Work every issue that matches a filter
#[utoipa::path(post, path = "/v1/issues/bulk", tag = "issues", request_body = BulkRequest, responses((status = 200, body = BulkOutcome)))]
async fn work_issues(
    State(ledger): State<Ledger>,
    caller: Caller,
    Body(asked): Body<BulkRequest>,
) -> Result<Json<BulkOutcome>> {
    ledger.work_issues(&caller, asked).await.map(Json)
}
