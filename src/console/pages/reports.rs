//! The daily report and the balances, and the journal behind them.

use axum::extract::State;
use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::access::Permission;
use maud::{Html, html};
use rust_decimal::Decimal;

use super::payments::channel_field;
use crate::Result;
use crate::api::reports::get_journal;
use crate::books::reports::{Balances, Line, Report, ReportFilter, ReportPaging, Row, Takings};
use crate::console::extract::{Filters, PAGE_ROWS};
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::Screen;
use crate::console::routes::{Group, Pages};
use crate::console::visit;
use crate::ledger::input::Limit;
use crate::ledger::{Caller, Ledger};

const DAILY: &str = "/admin/reports";
const BALANCES: &str = "/admin/reports/balances";
const JOURNAL: &str = "/admin/reports/journal";

/// A figure's name, and where a line has it.
type Figure<L> = (&'static str, fn(&L) -> Decimal);

pub(super) fn add(pages: &mut Pages) {
    let label = ("Reports", "报表");
    pages.section(Permission::Audit, DAILY, Group::Records, label, daily);
    pages.page(Permission::Audit, BALANCES, balances);
    pages.page(Permission::Audit, JOURNAL, get_journal);
}

async fn daily(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(filter): Filters<ReportFilter>,
) -> Result<Screen> {
    let report = read::<Takings>(&ledger, caller.tenant, &filter).await?;
    let doubtful: [Figure<Takings>; 2] = [
        (t("Of which stranded", "其中滞留"), |it| it.stranded),
        (t("Of which mismatched", "其中不符"), |it| it.mismatched),
    ];
    let table = Table::of(&report.data).column(t("Day", "日期"), |row| {
        or_dash(row.day.map(|day| day.to_string()))
    });
    let table = whose(table)
        .number(t("Payments", "支付笔数"), |row| {
            grouped(row.figures.payments)
        })
        .number(t("Paid", "收款"), |row| figure(row.figures.paid));
    let table = those_in_use(table, &report, &doubtful)
        .number(t("Refunds", "退款笔数"), |row| {
            grouped(row.figures.refunds)
        })
        .number(t("Refunded", "退款"), |row| figure(row.figures.refunded))
        .number(t("Fees", "手续费"), |row| figure(row.figures.fees))
        .number(t("Net", "净额"), |row| {
            money(row.figures.net, row.currency)
        });
    let body = html! {
        @for total in &report.totals {
            @let (sum, currency) = (&total.figures, total.currency);
            (tiles([
                Tile::new(t("Paid", "收款"), money(sum.paid, currency)).note(tf!("Payments: {}", "{} 笔", grouped(sum.payments))),
                Tile::new(t("Refunded", "退款"), money(sum.refunded, currency)).note(tf!("Refunds: {}", "{} 笔", grouped(sum.refunds))),
                Tile::new(t("Fees", "手续费"), money(sum.fees, currency)).note(t("Charged, less given back", "已扣除退回的部分")),
                Tile::new(t("Net", "净额"), money(sum.net, currency)).note(t("Paid, less refunds and fees", "收款减去退款和手续费")),
            ]))
        }
        (table.or_empty(t("No money moved on these days.", "这些日期没有资金变动。")))
    };
    let note = t("Days are each channel's own.", "日期按各渠道的时区。");
    around(&ledger, caller.tenant, &report, body, note).await
}

async fn balances(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(filter): Filters<ReportFilter>,
) -> Result<Screen> {
    let report = read::<Balances>(&ledger, caller.tenant, &filter).await?;
    let accounts: [Figure<Balances>; 8] = [
        (t("At the channel", "渠道资金"), |it| it.at_channel),
        (t("Held for confirmation", "待确认结算"), |it| {
            it.held_for_confirmation
        }),
        (t("Over-refunded", "超额退款"), |it| it.over_refunded),
        (t("Fees", "手续费"), |it| it.fees),
        (t("Owed to merchants", "应付商户"), |it| {
            it.owed_to_merchant
        }),
        (t("Refunds in flight", "退款在途"), |it| {
            it.refunds_in_flight
        }),
        (t("Stranded", "滞留款项"), |it| it.stranded),
        (t("Mismatched", "不符款项"), |it| it.mismatched),
    ];
    let table = whose(Table::of(&report.data))
        .column(t("Currency", "币种"), |row| row.currency.to_string());
    let body = html! {
        @for total in &report.totals {
            @let held = accounts.iter().filter(|(_, balance)| !balance(&total.figures).is_zero());
            (tiles(held.map(|(name, balance)| Tile::new(name, money(balance(&total.figures), total.currency)))))
        }
        (those_in_use(table, &report, &accounts).or_empty(t("Every account is at zero.", "所有科目余额均为零。")))
    };
    let note = t(
        "Debits are positive and credits negative, so each row sums to zero. Empty accounts are left out.",
        "借方为正、贷方为负，每行合计为零。余额为零的科目不显示。",
    );
    around(&ledger, caller.tenant, &report, body, note).await
}

async fn read<L: Line>(
    ledger: &Ledger,
    tenant: TenantId,
    filter: &ReportFilter,
) -> Result<Report<L>> {
    let paging = ReportPaging {
        limit: Limit::try_from(PAGE_ROWS as i64).ok(),
        cursor: visit::current().parameter("cursor").map(str::to_owned),
    };
    ledger.report(tenant, filter, &paging).await
}

fn figure(amount: Decimal) -> Html {
    html! { span.faint[amount.is_zero()] { (grouped(amount)) } }
}

fn whose<L>(table: Table<'_, Row<L>>) -> Table<'_, Row<L>> {
    table
        .column(t("Channel", "渠道"), |row| &row.channel)
        .column(t("Merchant", "商户号"), |row| {
            or_dash(row.merchant_id.as_ref().map(code))
        })
}

/// Adds a column for each of `figures` that some row has.
fn those_in_use<'a, L>(
    table: Table<'a, Row<L>>,
    report: &Report<L>,
    figures: &[Figure<L>],
) -> Table<'a, Row<L>> {
    let is_used = |(_, of): &&Figure<L>| report.data.iter().any(|row| !of(&row.figures).is_zero());
    figures
        .iter()
        .filter(is_used)
        .fold(table, |table, (name, of)| {
            table.number(name, |row| figure(of(&row.figures)))
        })
}

/// What both reports have: tabs, filters, the position that they reflect, and the journal up to it.
async fn around<L: Line>(
    ledger: &Ledger,
    tenant: TenantId,
    report: &Report<L>,
    body: Html,
    note: &str,
) -> Result<Screen> {
    let mut fields = vec![
        channel_field(ledger, tenant).await?,
        Field::text("merchant_id", t("Merchant", "商户号")),
        Field::text("currency", t("Currency", "币种")),
    ];
    if L::BY_DAY {
        fields.push(Field::input("date", "from", t("From", "开始日期")));
        fields.push(Field::input("date", "to", t("To", "结束日期")));
    }
    fields.push(Field::text(
        "as_of",
        t("As of position or time", "截至日志位置或时间"),
    ));
    let (visit, position) = (visit::current(), report.reflected.position.to_string());
    let pinned = |path| visit.refiltered(path, &[("as_of", &position)]);
    let body = html! {
        nav.tabs aria-label=(t("Reports", "报表")) {
            a href=(visit.refiltered(DAILY, &[])) aria-current=[L::BY_DAY.then_some("page")] { (t("Daily", "日报")) }
            a href=(visit.refiltered(BALANCES, &[("from", ""), ("to", "")])) aria-current=[(!L::BY_DAY).then_some("page")] { (t("Balances", "余额")) }
        }
        (filters(fields))
        p.aside #reflected {
            (tf!("As of position {position}", "截至日志位置 {position}"))
            @if let Some(at) = report.reflected.recorded_at { (t(", recorded ", "，记录于 ")) (time(at)) }
            @if visit.parameter("as_of") != Some(position.as_str()) {
                " · " a href=(pinned(&visit.path)) { (t("Permanent link", "固定链接")) }
            }
        }
        (body)
        div.between { span.aside { (note) } (pager(report.next.as_deref())) }
    };
    let journal = html! { a.button href=(pinned(JOURNAL)) download { (t("Download hledger journal", "下载 hledger 日记账")) } };
    Ok(Screen::new(t("Reports", "报表"), body).actions(journal))
}
