//! Settlement records, asked of the channel as the page loads.

use axum::extract::State;
use counterfoil_aggregates::access::Permission;
use maud::{Html, html};
use rust_decimal::Decimal;

use crate::Result;
use crate::channels::settlements::{
    SettlementFailure, SettlementFilter, SettlementRecord, SettlementStatus,
};
use crate::console::extract::Filters;
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::Screen;
use crate::console::routes::{Group, Pages};
use crate::console::visit;
use crate::ledger::{Caller, Ledger};

impl Worded for SettlementStatus {
    fn wording(self) -> (Tone, &'static str, &'static str) {
        match self {
            Self::Settled => (Tone::Good, "Settled", "已结算"),
            Self::Processing => (Tone::Busy, "Processing", "处理中"),
            Self::Failed => (Tone::Bad, "Failed", "失败"),
            Self::Unknown => (Tone::Warning, "Unknown", "未知"),
        }
    }
}

pub(super) fn add(pages: &mut Pages) {
    let (path, label) = ("/admin/settlements", ("Settlements", "结算记录"));
    pages.section(Permission::Audit, path, Group::Records, label, list);
}

async fn list(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(mut filter): Filters<SettlementFilter>,
) -> Result<Screen> {
    let title = t("Settlements", "结算记录");
    let channels = ledger.channels_with_books(caller.tenant).await?;
    let Some(first) = channels.first() else {
        let none = t(
            "None of your channels has settlement records. A Huifu channel lists its payouts to merchants' bank cards here.",
            "现有渠道都不提供结算记录。汇付渠道向商户银行卡的结算会显示在这里。",
        );
        return Ok(Screen::new(title, empty(none)));
    };
    filter.channel.get_or_insert_with(|| first.clone());
    filter.cursor = visit::current().parameter("cursor").map(str::to_owned);
    let found = ledger.settlements(caller.tenant, &filter).await?;
    let options = channels.iter().map(|name| (name, name));
    let fields = [
        Field::select("channel", t("Channel", "渠道"), options).value(first),
        Field::text("merchant", t("Merchant id or name", "商户号或名称")),
        Field::input("tel", "phone", t("Phone", "手机号")),
        Field::text("type", t("Merchant type", "商户类型")),
        Field::choice::<SettlementStatus>("status", t("Status", "状态")),
        Field::input("date", "from", t("From", "开始日期")).value(found.from),
        Field::input("date", "to", t("To", "结束日期")).value(found.to),
    ];
    let body = html! {
        (filters(fields))
        @if !found.failures.is_empty() { (failures(&found.failures)) }
        (records(&found.data))
        div.between {
            span.aside {
                (tf!(
                    "Records that match: {}, asked of the channel just now. Days are Beijing's.",
                    "共 {} 条记录，为刚刚向渠道查询所得。日期按北京时间。",
                    grouped(found.total)
                ))
            }
            (pager(found.next.as_deref()))
        }
    };
    Ok(Screen::new(title, body))
}

fn merchant(id: &str, name: &Option<String>) -> Html {
    html! { div { @if let Some(name) = name { (name) " " } span.faint { (code(id)) } } }
}

fn records(records: &[SettlementRecord]) -> Html {
    let amount = |record: &SettlementRecord, amount: Option<Decimal>| {
        or_dash(
            amount
                .zip(record.currency.parse().ok())
                .map(|(amount, currency)| money(amount, currency)),
        )
    };
    let card = |record: &SettlementRecord| {
        let parts = [&record.bank_code, &record.card_no, &record.card_name];
        parts
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join(" ")
    };
    Table::of(records)
        .column(t("Date", "结算日期"), |it| it.date.to_string())
        .prose(t("Merchant", "商户"), |it| merchant(&it.merchant_id, &it.merchant_name))
        .number(t("Amount", "金额"), |it| amount(it, it.amount))
        .number(t("Fee", "手续费"), |it| or_dash(it.fee.map(grouped)))
        .column(t("Status", "状态"), |it| it.status.badge())
        .column(t("Card", "银行卡"), card)
        .column(t("Cycle", "结算周期"), |it| or_dash(it.cycle.as_ref()))
        .column(t("Number", "结算单号"), |it| html! {
            div { (code(&it.id)) @if let Some(batch) = &it.batch_no { small { (tf!("Batch {batch}", "批次 {batch}")) } } }
        })
        .or_empty(t("No settlement records match.", "没有符合条件的结算记录。"))
}

fn failures(failures: &[SettlementFailure]) -> Html {
    let warning = tf!(
        "This list is incomplete. Merchants that could not be asked: {}.",
        "列表不完整：有 {} 个商户查询失败，其记录未包含在内。",
        failures.len()
    );
    let table = Table::of(failures)
        .prose(t("Merchant", "商户"), |it| {
            merchant(&it.merchant_id, &it.merchant_name)
        })
        .column(t("Channel's code", "渠道返回码"), |it| {
            or_dash(it.channel_code.as_ref().map(code))
        })
        .prose(t("Cause", "原因"), |it| &it.detail);
    notice(Tone::Warning, html! { strong { (warning) } (table) })
}
