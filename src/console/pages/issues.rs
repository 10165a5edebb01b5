//! The list of issues, and "reconcile now".

use axum::extract::State;
use chrono::Utc;
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::issue::{IssueStatus, IssueType, Severity};
use counterfoil_projections::issue::IssueRow;
use counterfoil_projections::triage::{self, MAX_COUNTED};
use maud::{Html, html};
use strum::VariantArray;

use super::issues_in_bulk::BULK;
use super::payments::channel_field;
use crate::Result;
use crate::console::extract::{Fields, Filters};
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::{Done, Screen};
use crate::console::routes::{Group, Pages};
use crate::console::visit::{self, address};
use crate::ledger::issues::IssueFilter;
use crate::ledger::queries::Paging;
use crate::ledger::refresh::RunRequest;
use crate::ledger::{Caller, Ledger};
use crate::store::timely;

pub(super) const ISSUES: &str = "/admin/issues";
const RECONCILE: &str = "/admin/issues/reconcile";

pub(super) fn add(pages: &mut Pages) {
    let label = ("Issues", "异常");
    pages.section(Permission::ReadIssues, ISSUES, Group::Daily, label, list);
    pages.action(Permission::Reconcile, RECONCILE, reconcile_now);
}

async fn list(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(mut asked): Filters<IssueFilter>,
    paging: Paging,
) -> Result<Screen> {
    let status = *asked.status.get_or_insert(IssueStatus::Open);
    let (tenant, pool, filter) = (caller.tenant, ledger.store.pool(), asked.filter());
    let (cursor, limit) = (paging.cursor(), paging.limit());
    // What is concluded needs no working, and the latest is what people look for.
    let (page, counts) = if status == IssueStatus::Open {
        let queue = triage::queue(pool, tenant, &filter, asked.r#type, cursor, limit);
        timely(async { Ok((queue.await?, triage::open_by_type(pool, tenant).await?)) }).await?
    } else {
        (
            ledger.list(tenant, &filter, cursor, limit).await?,
            Vec::new(),
        )
    };
    let channel = channel_field(&ledger, tenant).await?;
    let visit = visit::current();
    let actions = html! {
        @if caller.role.may(Permission::Reconcile) { (reconcile_dialog(channel.clone())) }
        @if caller.role.may(Permission::Operate) && !page.data.is_empty() {
            a.button href=(visit.refiltered(BULK, &[])) { (t("Act on all that match", "批量处理")) }
        }
    };
    let fields = [
        Field::choice::<IssueType>("type", t("Type", "类型")),
        Field::choice::<Severity>("severity", t("Severity", "级别")),
        channel,
        Field::text("business_no", t("Number", "业务单号")),
        Field::since(),
        Field::until(),
    ];
    let nothing = if status == IssueStatus::Open && counts.is_empty() {
        t(
            "No open issues. Nothing needs a person.",
            "没有待处理的异常。",
        )
    } else {
        t("No issues match.", "没有符合条件的异常。")
    };
    let body = html! {
        nav.tabs aria-label=(t("Status", "状态")) {
            @for &tab in IssueStatus::VARIANTS {
                a href=(visit.refiltered(ISSUES, &[("status", tab.into())])) aria-current=[(tab == status).then_some("page")] { (tab.words()) }
            }
        }
        @if !counts.is_empty() { (chips(&counts, asked.r#type)) }
        (filters(fields))
        @if let Some(kind) = asked.r#type { (notice(Tone::Plain, html! { strong { (meaning(kind)) } " " (advice(kind)) })) }
        (table(&page.data).or_empty(nothing))
        (pager(page.next.as_deref()))
    };
    Ok(Screen::new(t("Issues", "异常"), body).actions(actions))
}

fn chips(counts: &[(IssueType, i64)], chosen: Option<IssueType>) -> Html {
    html! {
        nav.chips aria-label=(t("Open issues by type", "各类待处理异常")) {
            @for &(kind, count) in counts {
                a class=(kind.tone().class()) href=(address(ISSUES, &[("type", <&str>::from(kind))])) aria-current=[(chosen == Some(kind)).then_some("true")] {
                    (kind.words()) " " strong { (grouped(count)) @if count == MAX_COUNTED { "+" } }
                }
            }
        }
    }
}

pub(super) fn table(rows: &[IssueRow]) -> Table<'_, IssueRow> {
    let now = Utc::now();
    Table::of(rows)
        .column(t("Issue", "异常"), |row| html! { a href=(issue_address(&row.id)) title=(meaning(row.r#type)) { (row.r#type.words()) } })
        .column(t("Severity", "级别"), |row| row.severity.badge())
        .prose(t("Number", "业务单号"), |row| code(&row.business_no))
        .number(t("At stake", "涉及金额"), |row| or_dash(row.amount.zip(row.currency).map(|(amount, currency)| money(amount, currency))))
        .column(t("Channel", "渠道"), |row| &row.channel)
        .column(t("Detected", "发现时间"), |row| time(row.detected_at))
        .number(t("Open for", "持续"), |row| elapsed(row.resolved_at.unwrap_or(now) - row.detected_at))
}

fn reconcile_dialog(channel: Field) -> Html {
    let age = t(
        "Only what is older than, in minutes (optional)",
        "只查询创建超过多少分钟的（选填）",
    );
    Form::new(RECONCILE, t("Reconcile", "开始对账"))
        .explain(t(
            "Brings forward the next query of everything that is waiting on a channel. It never shortens a safety wait.",
            "把所有等待渠道答复的支付和退款的下一次查询提前到现在，不会缩短任何安全等待时间。",
        ))
        .field(channel.optional().hint(t("Leave it blank for every channel.", "留空表示全部渠道。")))
        .field(Field::input("number", "older_than_minutes", age).optional())
        .dialog(t("Reconcile now", "立即对账"))
}

async fn reconcile_now(
    State(ledger): State<Ledger>,
    caller: Caller,
    Fields(asked): Fields<RunRequest>,
) -> Result<Done> {
    let run = ledger.reconcile_now(&caller, asked).await?;
    let news = tf!(
        "Queries brought forward: {} for payments, {} for refunds. Calls already due: {}. Issues resolve as the answers arrive.",
        "已提前查询：支付 {} 笔，退款 {} 笔；另有 {} 项此前已到期。收到答复后，相关异常会自动解决。",
        grouped(run.payments),
        grouped(run.refunds),
        grouped(run.already_due)
    );
    Ok(Done::new(ISSUES, news))
}
