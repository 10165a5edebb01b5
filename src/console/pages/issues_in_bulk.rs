//! Acting on every issue that matches a filter, after a preview.

use axum::extract::State;
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::issue::{IssueStatus, IssueType, Severity};
use counterfoil_projections::issue::IssueRow;
use maud::html;
use serde::Deserialize;

use super::issues::{ISSUES, table};
use crate::Result;
use crate::console::extract::{Fields, Filters};
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::{Done, Screen};
use crate::console::routes::Pages;
use crate::console::visit;
use crate::ledger::input::Words;
use crate::ledger::issues::{BulkRequest, IssueAction, IssueFilter};
use crate::ledger::{Caller, Ledger};

pub(super) const BULK: &str = "/admin/issues/bulk";
const SAMPLE_ROWS: usize = 10;

#[derive(Deserialize)]
struct Decision {
    action: IssueAction,
    note: Words,
    through: i64,
}

pub(super) fn add(pages: &mut Pages) {
    pages.page(Permission::Operate, BULK, preview);
    pages.action(Permission::Operate, BULK, act);
}

async fn preview(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(mut asked): Filters<IssueFilter>,
) -> Result<Screen> {
    let status = *asked.status.get_or_insert(IssueStatus::Open);
    let (tenant, filter, visit) = (caller.tenant, asked.filter(), visit::current());
    let counted = ledger.count_issues(tenant, &filter, None).await?;
    let sample = ledger
        .list::<IssueRow>(tenant, &filter, Some(counted.through + 1), SAMPLE_ROWS)
        .await?;
    let kinds = counted
        .by_type
        .iter()
        .filter_map(|(kind, count)| Some((kind.parse().ok()?, *count)));
    let mut kinds: Vec<(IssueType, i64)> = kinds.collect();
    kinds.sort_by_key(|(kind, count)| (kind.severity(), -count));
    let about_money = kinds
        .iter()
        .filter(|(kind, _)| kind.severity() == Severity::Money);
    let about_money: i64 = about_money.map(|(_, count)| count).sum();
    let matched = grouped(counted.matched);
    let choices = [
        ("comment", t("Comment", "添加备注")),
        ("resolve", t("Resolve", "解决")),
        ("ignore", t("Ignore", "忽略")),
    ];
    let form = Form::new(visit.refiltered(BULK, &[]), tf!("Apply to {matched}", "应用于 {matched} 条异常"))
        .primary()
        .hidden("through", counted.through)
        .explain(t(
            "Each issue gets this note under your name. Those first opened after this preview are left alone, and no payment or refund changes.",
            "每条异常都会以你的名义记下这条备注。此预览之后新出现的异常不受影响，也不会改动任何支付或退款。",
        ))
        .field(Field::select("action", t("Action", "操作"), choices))
        .field(Field::text("note", t("Note", "备注")));
    let by_type = Table::of(&kinds)
        .prose(t("Type", "类型"), |(kind, _)| kind.words())
        .column(t("Severity", "级别"), |(kind, _)| kind.severity().badge())
        .number(t("Issues", "数量"), |(_, count)| grouped(*count));
    let body = html! {
        @if kinds.is_empty() {
            (empty(t("No issues match.", "没有符合条件的异常。")))
        } @else {
            @if about_money > 0 {
                (notice(Tone::Warning, tf!(
                    "Issues about money among these: {}. For each, the books may be wrong.",
                    "其中 {} 条涉及资金，每一条都可能意味着账目有误。",
                    grouped(about_money)
                )))
            }
            div.split {
                div {
                    (card(t("By type", "按类型"), html! { (by_type) }))
                    (card(t("The newest of them", "最新的几条"), html! { (table(&sample.data)) }))
                }
                div { section.card { (form) } }
            }
        }
    };
    let back = html! { a.button href=(visit.refiltered(ISSUES, &[])) { (t("Change the filters", "修改筛选条件")) } };
    let screen = Screen::new(
        tf!(
            "Issues that match: {matched}",
            "符合条件的异常：{matched} 条"
        ),
        body,
    );
    Ok(screen
        .kind(t("Preview", "批量处理预览"))
        .badges(status.badge())
        .actions(back))
}

async fn act(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(filter): Filters<IssueFilter>,
    Fields(decision): Fields<Decision>,
) -> Result<Done> {
    let Decision {
        action,
        note,
        through,
    } = decision;
    let asked = BulkRequest {
        action,
        note,
        filter,
        dry_run: None,
        through: Some(through),
    };
    let outcome = ledger.work_issues(&caller, asked).await?;
    let (changed, matched) = (grouped(outcome.changed), grouped(outcome.matched));
    let done = match action {
        IssueAction::Resolve => t("Resolved", "已解决"),
        IssueAction::Ignore => t("Ignored", "已忽略"),
        IssueAction::Comment => t("Commented on", "已备注"),
    };
    let news = tf!(
        "{done} {changed} of {matched} that matched.",
        "符合条件的 {matched} 条中，{done} {changed} 条。"
    );
    Ok(Done::new(visit::current().refiltered(ISSUES, &[]), news))
}
