//! What the search box finds. One payment or refund is opened at once.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::issue::IssueStatus;
use counterfoil_aggregates::payment::PaymentStatus;
use counterfoil_aggregates::transfer::TransferStatus;
use counterfoil_projections::search::Hit;
use maud::{Html, html};
use serde::Deserialize;

use crate::Result;
use crate::console::extract::Filters;
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::Screen;
use crate::console::routes::Pages;
use crate::ledger::input::Text;
use crate::ledger::queries::Paging;
use crate::ledger::{Caller, Ledger};

#[derive(Deserialize)]
struct Asked {
    q: Option<Text>,
}

struct Found<'a> {
    hit: &'a Hit,
    kind: &'static str,
    address: String,
    status: Option<Html>,
}

pub(super) fn add(pages: &mut Pages) {
    pages.page(Permission::Read, "/admin/search", search);
}

async fn search(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(asked): Filters<Asked>,
    paging: Paging,
) -> Result<Response> {
    // Exports and channels' statements put these before a long number, to keep it text.
    let text = asked
        .q
        .as_deref()
        .map_or("", |q| q.trim_start_matches(['\'', '`']));
    let page = ledger.search(&caller, text, &paging).await?;
    let found: Vec<Found> = page.data.iter().map(found).collect();
    // A payment's page shows its issues, so they are no reason to stop here.
    let is_told_elsewhere = |it: &Found| {
        it.hit.r#type == "issue"
            && it.hit.payment_no.is_some()
            && it.hit.payment_no == page.data[0].payment_no
    };
    if let [first, rest @ ..] = found.as_slice()
        && paging.cursor.is_none()
        && rest.iter().all(is_told_elsewhere)
    {
        return Ok(Redirect::to(&first.address).into_response());
    }
    let table = Table::of(&found)
        .column(t("Type", "类型"), |it| it.kind)
        .column(t("Number", "单号"), |it| html! { a href=(it.address) { (code(&it.hit.number)) } })
        .number(t("Amount", "金额"), |it| or_dash(amount(it.hit)))
        .column(t("Status", "状态"), |it| or_dash(it.status.as_ref()))
        .column(t("Channel", "渠道"), |it| &it.hit.channel)
        .column(t("Created", "创建时间"), |it| time(it.hit.created_at))
        .or_empty(tf!(
            "Nothing has the number “{text}”. Search takes a whole payment, refund, order or trace number, a channel's serial, or a wallet's receipt number.",
            "没有找到“{text}”。请输入完整的支付单号、退款单号、订单号、请求流水号、渠道流水号或钱包交易单号。"
        ));
    let body = html! { (table) (pager(page.next.as_deref())) };
    Ok(Screen::new(t("Search", "搜索"), body).into_response())
}

fn found(hit: &Hit) -> Found<'_> {
    fn status<W: Worded + std::str::FromStr>(hit: &Hit) -> Option<Html> {
        hit.status.parse().ok().map(W::badge)
    }
    let (kind, address, status) = match hit.r#type.as_str() {
        "payment" => (
            t("Payment", "支付"),
            payment_address(&hit.number),
            status::<PaymentStatus>(hit),
        ),
        "refund" => (
            t("Refund", "退款"),
            refund_address(&hit.number),
            status::<TransferStatus>(hit),
        ),
        _ => (
            t("Issue", "异常"),
            issue_address(&hit.number),
            status::<IssueStatus>(hit),
        ),
    };
    Found {
        hit,
        kind,
        address,
        status,
    }
}

fn amount(hit: &Hit) -> Option<Html> {
    Some(money(
        hit.amount.as_ref()?.parse().ok()?,
        hit.currency.as_ref()?.parse().ok()?,
    ))
}
