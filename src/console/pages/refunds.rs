//! The list of refunds.

use axum::extract::State;
use axum::response::Response;
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::transfer::TransferStatus;
use counterfoil_projections::refund::RefundRow;
use maud::html;

use super::payments::channel_field;
use crate::Result;
use crate::console::export::{self, Cell, Column};
use crate::console::extract::Filters;
use crate::console::language::t;
use crate::console::parts::*;
use crate::console::reply::Screen;
use crate::console::routes::{Group, Pages};
use crate::console::story::states::refund_marks;
use crate::ledger::queries::{Paging, RefundFilter};
use crate::ledger::{Caller, Ledger};

const EXPORT: &str = "/admin/refunds.csv";
const COLUMNS: &[Column<RefundRow>] = &[
    ("refund_no", |row| Cell::text(&row.refund_no)),
    ("payment_no", |row| Cell::text(&row.payment_no)),
    ("order_no", |row| Cell::optional(&row.order_no)),
    ("status", |row| Cell::text(row.status)),
    ("amount", |row| Cell::Number(Some(row.amount))),
    ("currency", |row| Cell::text(row.currency)),
    ("refunded_amount", |row| {
        Cell::Number(Some(row.refunded_amount))
    }),
    ("fee", |row| Cell::Number(row.fee)),
    ("channel", |row| Cell::text(&row.channel)),
    ("merchant_id", |row| Cell::optional(&row.merchant_id)),
    ("reason", |row| Cell::optional(&row.reason)),
    ("automatic", |row| Cell::text(row.automatic)),
    ("reversed", |row| Cell::text(row.reversed)),
    ("trace_no", |row| Cell::text(&row.trace_no)),
    ("channel_serial", |row| Cell::optional(&row.channel_serial)),
    ("references", |row| Cell::text(row.references.join(" "))),
    ("created_at", |row| Cell::Time(Some(row.created_at))),
    ("concluded_at", |row| Cell::Time(row.concluded_at)),
];

pub(super) fn add(pages: &mut Pages) {
    let label = ("Refunds", "退款");
    pages.section(
        Permission::Read,
        "/admin/refunds",
        Group::Daily,
        label,
        list,
    );
    pages.page(Permission::Read, EXPORT, download);
}

async fn list(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(filter): Filters<RefundFilter>,
    paging: Paging,
) -> Result<Screen> {
    let (tenant, filter) = (caller.tenant, filter.filter());
    let page = ledger
        .list::<RefundRow>(tenant, &filter, paging.cursor(), paging.limit())
        .await?;
    let fields = [
        Field::choice::<TransferStatus>("status", t("Status", "状态")),
        channel_field(&ledger, tenant).await?,
        Field::text("payment_no", t("Payment", "支付单号")),
        Field::since(),
        Field::until(),
    ];
    let table = Table::of(&page.data)
        .column(t("Refund", "退款单号"), |row| refund_link(&row.refund_no))
        .number(t("Amount", "金额"), |row| money(row.amount, row.currency))
        .column(t("Status", "状态"), |row| html! { (row.status.badge()) " " (refund_marks(row.reversed, &row.abandon_requested_by)) })
        .column(t("Payment", "支付单号"), |row| payment_link(&row.payment_no))
        .prose(t("Reason", "原因"), |row| {
            let automatic = row.automatic.then(|| t("Returns stranded money", "退还滞留款项"));
            or_dash(automatic.or(row.reason.as_deref()))
        })
        .column(t("Channel", "渠道"), |row| &row.channel)
        .column(t("Created", "创建时间"), |row| time(row.created_at))
        .or_empty(t("No refunds match.", "没有符合条件的退款。"));
    let body = html! { (filters(fields)) (table) (pager(page.next.as_deref())) };
    Ok(Screen::new(t("Refunds", "退款"), body).actions(export_button(EXPORT)))
}

async fn download(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(filter): Filters<RefundFilter>,
) -> Response {
    export::csv("refunds", ledger, caller.tenant, filter.filter(), COLUMNS)
}
