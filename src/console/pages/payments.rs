//! The list of payments.

use axum::extract::State;
use axum::response::Response;
use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::payment::PaymentStatus;
use counterfoil_projections::payment::PaymentRow;
use maud::html;

use crate::Result;
use crate::console::export::{self, Cell, Column};
use crate::console::extract::Filters;
use crate::console::language::t;
use crate::console::parts::*;
use crate::console::reply::Screen;
use crate::console::routes::{Group, Pages};
use crate::ledger::queries::{Paging, PaymentFilter};
use crate::ledger::{Caller, Ledger};

const EXPORT: &str = "/admin/payments.csv";
const COLUMNS: &[Column<PaymentRow>] = &[
    ("payment_no", |row| Cell::text(&row.payment_no)),
    ("order_no", |row| Cell::optional(&row.order_no)),
    ("status", |row| Cell::text(row.status)),
    ("amount", |row| Cell::Number(Some(row.amount))),
    ("currency", |row| Cell::text(row.currency)),
    ("paid_amount", |row| Cell::Number(Some(row.paid_amount))),
    ("paid_currency", |row| Cell::text(row.paid_currency)),
    ("refunded_amount", |row| {
        Cell::Number(Some(row.refunded_amount))
    }),
    ("refunding_amount", |row| {
        Cell::Number(Some(row.refunding_amount))
    }),
    ("fee", |row| Cell::Number(row.fee)),
    ("channel", |row| Cell::text(&row.channel)),
    ("merchant_id", |row| Cell::optional(&row.merchant_id)),
    ("method", |row| Cell::optional(&row.method)),
    ("description", |row| Cell::text(&row.description)),
    ("trace_no", |row| Cell::text(&row.trace_no)),
    ("channel_serial", |row| Cell::optional(&row.channel_serial)),
    ("references", |row| Cell::text(row.references.join(" "))),
    ("created_at", |row| Cell::Time(Some(row.created_at))),
    ("paid_at", |row| Cell::Time(row.paid_at)),
];

pub(super) fn add(pages: &mut Pages) {
    let label = ("Payments", "支付");
    pages.section(
        Permission::Read,
        "/admin/payments",
        Group::Daily,
        label,
        list,
    );
    pages.page(Permission::Read, EXPORT, download);
}

async fn list(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(filter): Filters<PaymentFilter>,
    paging: Paging,
) -> Result<Screen> {
    let (tenant, filter) = (caller.tenant, filter.filter());
    let page = ledger
        .list::<PaymentRow>(tenant, &filter, paging.cursor(), paging.limit())
        .await?;
    let fields = [
        Field::choice::<PaymentStatus>("status", t("Status", "状态")),
        channel_field(&ledger, tenant).await?,
        Field::text("order_no", t("Order", "订单号")),
        Field::since(),
        Field::until(),
    ];
    let table = Table::of(&page.data)
        .column(t("Payment", "支付单号"), |row| {
            payment_link(&row.payment_no)
        })
        .number(t("Amount", "金额"), |row| money(row.amount, row.currency))
        .column(
            t("Status", "状态"),
            |row| html! { (row.status.badge()) " " (refund_badge(row)) },
        )
        .prose(t("Description", "描述"), |row| &row.description)
        .column(t("Channel", "渠道"), |row| &row.channel)
        .column(t("Created", "创建时间"), |row| time(row.created_at))
        .or_empty(t("No payments match.", "没有符合条件的支付。"));
    let body = html! { (filters(fields)) (table) (pager(page.next.as_deref())) };
    Ok(Screen::new(t("Payments", "支付"), body).actions(export_button(EXPORT)))
}

async fn download(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(filter): Filters<PaymentFilter>,
) -> Response {
    export::csv("payments", ledger, caller.tenant, filter.filter(), COLUMNS)
}

/// A choice among the tenant's channels.
pub(super) async fn channel_field(ledger: &Ledger, tenant: TenantId) -> Result<Field> {
    let names = ledger.names::<Channel>(tenant).await?;
    let options = names.iter().map(|name| (name, name));
    Ok(Field::select("channel", t("Channel", "渠道"), options))
}

pub(super) fn refund_badge(row: &PaymentRow) -> maud::Html {
    if !row.refunding_amount.is_zero() {
        badge(Tone::Busy, t("Refunding", "退款中"))
    } else if row.refunded_amount.is_zero() {
        html! {}
    } else if row.refunded_amount < row.paid_amount {
        badge(Tone::Plain, t("Part refunded", "部分退款"))
    } else {
        badge(Tone::Plain, t("Refunded", "已退款"))
    }
}
