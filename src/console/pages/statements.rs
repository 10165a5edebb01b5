//! Each channel's days, with or without a statement, and one day's rows.

use axum::extract::State;
use chrono::NaiveDate;
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::issue::IssueType;
use counterfoil_aggregates::statement::{Coverage, Format, Import, Totals};
use maud::{Html, html};
use rust_decimal::Decimal;

use super::issues::ISSUES;
use super::payments::channel_field;
use super::statement_import::buttons;
use crate::api::statements::export_statement_rows;
use crate::books::figures::shown;
use crate::console::extract::{Filters, Path};
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::Screen;
use crate::console::routes::{Group, Pages};
use crate::console::visit::{self, address};
use crate::ledger::input::Name;
use crate::ledger::queries::Paging;
use crate::ledger::{Caller, Ledger};
use crate::statements::days::{Day, DayFile, DayFilter, DayStatus};
use crate::statements::read::{Kind, Status};
use crate::statements::rows::{RowFilter, StatementRow};
use crate::{Error, Result};

pub(super) const STATEMENTS: &str = "/admin/statements";

impl Worded for DayStatus {
    fn wording(self) -> (Tone, &'static str, &'static str) {
        match self {
            Self::Imported => (Tone::Good, "Imported", "已导入"),
            Self::Partial => (Tone::Warning, "Partial", "不完整"),
            Self::Unfinished => (Tone::Bad, "Unfinished", "导入未完成"),
            Self::Missing => (Tone::Warning, "Missing", "缺失"),
        }
    }
}

impl Worded for Status {
    fn wording(self) -> (Tone, &'static str, &'static str) {
        match self {
            Self::Succeeded => (Tone::Good, "succeeded", "成功"),
            Self::Pending => (Tone::Busy, "pending", "处理中"),
            Self::Failed => (Tone::Plain, "failed", "失败"),
            Self::Reversed => (Tone::Warning, "reversed", "冲正"),
        }
    }
}

pub(super) fn add(pages: &mut Pages) {
    let (read, label) = (Permission::ReadIssues, ("Statements", "对账单"));
    pages.section(read, STATEMENTS, Group::Records, label, list);
    pages.page(read, "/admin/statements/{channel}/{day}", show);
    let export = "/admin/statements/{channel}/{day}/export";
    pages.page(read, export, export_statement_rows);
}

pub(super) fn day_address(channel: &str, day: NaiveDate) -> String {
    format!("{STATEMENTS}/{channel}/{day}")
}

async fn list(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(filter): Filters<DayFilter>,
    paging: Paging,
) -> Result<Screen> {
    let page = ledger
        .statement_days(caller.tenant, &filter, &paging)
        .await?;
    let fields = [
        channel_field(&ledger, caller.tenant).await?,
        Field::input("date", "from", t("From", "开始日期")),
        Field::input("date", "to", t("To", "结束日期")),
    ];
    let formats = |day: &Day| {
        let mut names: Vec<_> = day
            .files
            .iter()
            .map(|file| format_name(file.import.format))
            .collect();
        names.sort_unstable();
        names.dedup();
        (!names.is_empty()).then(|| names.join(", "))
    };
    let table = Table::of(&page.data)
        .column(
            t("Day", "账单日期"),
            |it| html! { a href=(day_address(&it.channel, it.day)) { (it.day) } },
        )
        .column(t("Channel", "渠道"), |it| &it.channel)
        .column(t("Status", "状态"), |it| it.status.badge())
        .number(t("Unmatched rows", "不一致行数"), |it| {
            or_dash((it.status != DayStatus::Missing).then(|| {
                html! {
                    span class=[(it.unmatched > 0).then_some("alarm bad")] { (grouped(it.unmatched)) }
                }
            }))
        })
        .column(t("Format", "格式"), |it| or_dash(formats(it)))
        .column(t("Imported", "导入时间"), |it| {
            or_dash(it.files.last().map(|file| time(file.imported_at)))
        })
        .or_empty(t(
            "No days to show. A channel's day is listed once it is over, or has a statement.",
            "没有可显示的日期。渠道的一天结束后，或导入了对账单后，才会列在这里。",
        ));
    let body = html! { (filters(fields)) (table) (pager(page.next.as_deref())) };
    let actions = buttons(&ledger, &caller, filter.channel.as_ref(), None).await?;
    Ok(Screen::new(t("Statements", "对账单"), body).actions(actions))
}

async fn show(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path((channel, date)): Path<(Name, NaiveDate)>,
    Filters(filter): Filters<RowFilter>,
    paging: Paging,
) -> Result<Screen> {
    let tenant = caller.tenant;
    let zone = ledger
        .get::<Channel>(tenant, &channel)
        .await?
        .config
        .timezone
        .clone();
    let only = DayFilter {
        channel: Some(channel.clone()),
        from: Some(date),
        to: Some(date),
    };
    let mut days = ledger
        .statement_days(tenant, &only, &Paging::default())
        .await?;
    let day = days.data.pop().ok_or(Error::not_found("statement"))?;
    let mut actions = buttons(&ledger, &caller, Some(&channel), Some(date)).await?;
    let body = if day.status == DayStatus::Missing {
        empty(tf!(
            "No statement has been imported for this day ({zone}).",
            "这一天（{zone}）还没有导入对账单。"
        ))
    } else {
        let page = ledger
            .statement_rows(tenant, &channel, date, filter, &paging)
            .await?;
        actions =
            html! { (export_button(&format!("{}/export", day_address(&channel, date)))) (actions) };
        html! {
            @if let Some(warning) = warning(day.status) { (notice(day.status.tone(), warning)) }
            @if !day.files.is_empty() { (card(&tf!("Files for this day ({zone})", "当日（{zone}）的文件"), files(&day.files))) }
            (outcome_tabs(day.unmatched))
            (rows(&channel, &page.data, true))
            (pager(page.next.as_deref()))
        }
    };
    let screen = Screen::new(format!("{channel} · {date}"), body).kind(t("Statement", "对账单"));
    Ok(screen.badges(day.status.badge()).actions(actions))
}

fn warning(status: DayStatus) -> Option<&'static str> {
    match status {
        DayStatus::Partial => Some(t(
            "These files leave out payments, refunds or a collecting merchant. What they leave out has not been checked.",
            "这些文件缺少支付、退款或某个收款商户，缺少的部分尚未核对。",
        )),
        DayStatus::Unfinished => Some(t(
            "An import is running, or stopped half-way. Importing the file again finishes it.",
            "导入正在进行或中途停止了。重新导入该文件即可完成。",
        )),
        DayStatus::Imported | DayStatus::Missing => None,
    }
}

fn outcome_tabs(unmatched: i64) -> Html {
    let visit = visit::current();
    let tabs = [
        ("", t("All rows", "全部").to_owned()),
        (
            "unmatched",
            tf!("Unmatched ({})", "不一致（{}）", grouped(unmatched)),
        ),
        ("matched", t("Matched", "一致").to_owned()),
    ];
    html! {
        nav.tabs aria-label=(t("Outcome", "核对结果")) {
            @for (outcome, label) in tabs {
                @let is_shown = visit.parameter("outcome").unwrap_or_default() == outcome;
                a href=(visit.refiltered(&visit.path, &[("outcome", outcome)])) aria-current=[is_shown.then_some("page")] { (label) }
            }
        }
    }
}

pub(super) fn format_name(format: Format) -> &'static str {
    match format {
        Format::Huifu => t("Huifu", "汇付"),
        Format::Wechat => t("WeChat Pay", "微信支付"),
        Format::Alipay => t("Alipay", "支付宝"),
        Format::Stripe => "Stripe",
        Format::Generic => t("Generic", "通用格式"),
    }
}

/// Which days, kinds and merchants a file speaks for.
pub(super) fn covers(import: &Import) -> Html {
    let scope = &import.scope;
    let kinds = match scope.coverage {
        Coverage::Payments => t("Payments only", "仅支付"),
        Coverage::Refunds => t("Refunds only", "仅退款"),
        Coverage::Both => t("Payments and refunds", "支付和退款"),
    };
    html! {
        div {
            (kinds)
            @if scope.through != scope.day { " · " (scope.day) " – " (scope.through) }
            @if !scope.merchants.is_empty() { small { @for id in &scope.merchants { " " (code(id)) } } }
        }
    }
}

fn files(files: &[DayFile]) -> Html {
    let sums = |file: &DayFile, of: fn(&Totals) -> Decimal| {
        let totals = &file.import.totals;
        or_dash((!totals.is_empty()).then(|| html! { div { @for (currency, sum) in totals { div { (money(shown(of(sum), *currency), *currency)) } } } }))
    };
    let table = Table::of(files)
        .column(t("Format", "格式"), |it| html! {
            div { (format_name(it.import.format)) small title={ "SHA-256 " (it.import.sha256) } { (code(&it.import.sha256[..12])) } }
        })
        .prose(t("Covers", "范围"), |it| covers(&it.import))
        .number(t("Rows", "行数"), |it| grouped(it.import.rows))
        .number(t("Paid", "收款"), |it| sums(it, |sum| sum.paid))
        .number(t("Refunded", "退款"), |it| sums(it, |sum| sum.refunded))
        .number(t("Fees", "手续费"), |it| sums(it, |sum| sum.fees))
        .column(t("Imported", "导入时间"), |it| time(it.imported_at));
    html! { (table) }
}

/// A preview's findings are not issues yet, so they link to none.
pub(super) fn rows(channel: &str, rows: &[StatementRow], has_issues: bool) -> Html {
    let finding = |row: &StatementRow, kind: IssueType| {
        let filter = [
            ("type", kind.into()),
            ("channel", channel),
            ("business_no", row.business_no.as_str()),
        ];
        html! { @if has_issues { a href=(address(ISSUES, &filter)) { (kind.badge()) } } @else { (kind.badge()) } }
    };
    let outcome = |row: &StatementRow| {
        html! {
            div {
                @match &row.findings {
                    None => (badge(Tone::Good, t("Matched", "一致"))),
                    Some(kinds) => @for kind in kinds.iter().filter_map(|kind| kind.parse().ok()) { (finding(row, kind)) " " },
                }
                @if let Some(detail) = &row.detail { small { (detail) } }
            }
        }
    };
    let kind = |row: &StatementRow| {
        html! {
            @match row.kind {
                Kind::Payment => (t("Payment", "支付")),
                Kind::Refund => (t("Refund", "退款")),
            }
            @if let Some(status) = row.status.filter(|status| *status != Status::Succeeded) { " " (status.badge()) }
        }
    };
    // The number may be the file's own, which names nothing here.
    let number = |row: &StatementRow| {
        html! {
            div {
                a href=(address("/admin/search", &[("q", &row.business_no)])) { (code(&row.business_no)) }
                @if let Some(serial) = row.serial.as_ref().filter(|serial| **serial != row.business_no) { small { (code(serial)) } }
            }
        }
    };
    Table::of(rows)
        .number(t("Line", "行号"), |row| or_dash(row.line))
        .column(t("Type", "类型"), kind)
        .prose(t("Number", "单号"), number)
        .number(t("Amount", "金额"), |row| money(row.amount, row.currency))
        .number(t("Fee", "手续费"), |row| or_dash(row.fee.map(|fee| html! {
            (grouped(fee))
            @if let Some(currency) = row.fee_currency.filter(|it| *it != row.currency) { " " span.unit { (currency) } }
        })))
        .prose(t("Outcome", "核对结果"), outcome)
        .or_empty(t("No such rows.", "没有这样的行。"))
}
