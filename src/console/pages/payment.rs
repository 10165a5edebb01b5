//! One payment, and what can be done to it.

use axum::extract::State;
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::payment::{Payment, PaymentStatus};
use counterfoil_projections::payment::PaymentRow;
use counterfoil_projections::timeline::Entry;
use maud::{Html, html};

use super::payments::refund_badge;
use crate::Result;
use crate::console::extract::{Fields, Filters, Path};
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::{Done, Screen};
use crate::console::routes::Pages;
use crate::console::story::standing::{self, written};
use crate::console::story::timeline::{Chosen, Subject, timeline};
use crate::console::story::{self, abandon, states};
use crate::ledger::refunds::NewRefund;
use crate::ledger::{Caller, Ledger};

const CREATE_REFUND: &str = "/admin/refunds";

pub(super) fn add(pages: &mut Pages) {
    pages.page(Permission::Read, "/admin/payments/{no}", show);
    pages.action(Permission::Refresh, "/admin/payments/{no}/refresh", refresh);
    pages.action(Permission::Collect, "/admin/payments/{no}/close", close);
    pages.action(Permission::Refund, CREATE_REFUND, refund);
    abandon::add::<Payment>(pages, payment_address);
}

async fn show(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
    Filters(chosen): Filters<Chosen>,
) -> Result<Screen> {
    let payment = ledger.get::<Payment>(caller.tenant, &no).await?;
    let (terms, page) = (&payment.terms, payment_address(&no));
    let channel = ledger.get::<Channel>(caller.tenant, &terms.channel).await?;
    let entries = ledger.payment_timeline(caller.tenant, &no).await?;
    let confirm = payment.confirm.as_ref().map(|confirm| &confirm.transfer);
    let may = |permission| caller.role.may(permission);
    let actions = html! {
        @if may(Permission::Refresh) { (Form::new(format!("{page}/refresh"), t("Refresh", "刷新")).button()) }
        @if may(Permission::Collect) && payment.status.is_open() { (close_dialog(&page)) }
        @if let Some(confirm) = confirm { (abandon::button(&caller, &page, confirm, t("Abandon confirm", "放弃结算确认"))) }
        @if !payment.refundable().is_zero() && may(Permission::Refund)
            && (payment.status == PaymentStatus::Succeeded || may(Permission::Operate)) {
            (refund_dialog(&payment, &channel))
        }
    };
    let details = Facts::default()
        .with(t("Description", "描述"), &terms.description)
        .maybe(
            t("Order", "订单号"),
            terms.order_no.as_ref().map(states::order_link),
        )
        .with(t("Channel", "渠道"), &terms.channel)
        .maybe(
            t("Merchant", "商户号"),
            terms.merchant_id.as_ref().map(code),
        )
        .maybe(t("Method", "支付方式"), terms.method.as_ref())
        .with(
            t("Trace number", "请求流水号"),
            code(terms.trace_no.as_str()),
        )
        .with(t("Created", "创建时间"), time(payment.created_at))
        .maybe(
            t("Paid", "支付时间"),
            payment.paid.map(|paid| time(paid.at)),
        )
        .maybe(
            t("Expires", "到期时间"),
            payment.status.is_open().then(|| time(terms.expires_at)),
        );
    let body = html! {
        (standing::of_payment(&payment, &channel))
        @if let Some(confirm) = confirm {
            (abandon::request(&caller, &page, confirm, entries.iter().filter(|entry| entry.r#type.starts_with("payment."))))
        }
        div.split {
            div {
                (story::open_issues(&caller, &entries))
                (timeline(&caller, Subject::Payment, &entries, &chosen))
            }
            div {
                (card(t("Money", "资金"), html! { (states::payment(&payment)) }))
                (refunds(&payment, &entries))
                (card(t("Details", "详情"), html! { (details) }))
                (states::metadata(&terms.metadata))
            }
        }
    };
    let screen = Screen::new(written(terms.money), body).kind(tf!("Payment {no}", "支付 {no}"));
    let refunds = refund_badge(&PaymentRow::of(&payment, payment.position));
    let badges = html! { (payment.status.badge()) (refunds) };
    Ok(screen.badges(badges).actions(actions))
}

fn refunds(payment: &Payment, entries: &[Entry]) -> Html {
    let mut latest = std::collections::HashMap::new();
    for entry in entries.iter().filter(|entry| entry.position.is_some()) {
        if let counterfoil_projections::State::Refund(refund) = &entry.state {
            latest.insert(&entry.number, refund);
        }
    }
    let in_order = payment
        .refunds
        .iter()
        .filter_map(|it| latest.get(&it.refund_no));
    let lines = html! {
        @for refund in in_order {
            div.refund {
                (money(refund.terms.money.amount, refund.terms.money.currency))
                (refund.transfer.status.badge())
                (refund_link(&refund.terms.refund_no))
            }
        }
    };
    html! { @if !latest.is_empty() { (card(t("Refunds", "退款"), lines)) } }
}

fn close_dialog(page: &str) -> Html {
    Form::new(format!("{page}/close"), t("Close it", "确认关闭"))
        .dangerous()
        .explain(t(
            "The payer will no longer be able to pay. If they pay before the channel closes it, the payment still succeeds.",
            "关闭后付款人将无法付款。若付款发生在渠道关单之前，这笔支付仍会成功。",
        ))
        .dialog(t("Close payment", "关闭支付"))
}

fn refund_dialog(payment: &Payment, channel: &Channel) -> Html {
    let terms = &payment.terms;
    let left = terms.money.with_amount(payment.refundable());
    // Every copy of this page names the same refund, so neither a second click nor a second tab makes another.
    let refund_no = format!(
        "console-{:.16}-{}",
        terms.trace_no.as_str(),
        payment.refunds.len() + 1
    );
    let explanation = if channel.is_external() {
        t(
            "The amount is reserved now, and your reconciler sends the refund with its next lease. It cannot be undone.",
            "金额会立即预留，退款由你的对账程序在下次领取任务时发出。此操作无法撤销。",
        )
    } else {
        t(
            "The refund goes to the channel at once, and cannot be undone.",
            "退款会立即发往渠道，且无法撤销。",
        )
    };
    let amount = Field::text("amount", &tf!("Amount in {}", "金额（{}）", left.currency))
        .value(left.amount)
        .hint(tf!("At most {}.", "最多 {}。", written(left)));
    Form::new(CREATE_REFUND, t("Send refund", "确认退款"))
        .primary()
        .hidden("refund_no", refund_no)
        .hidden("payment_no", &terms.payment_no)
        .explain(explanation)
        .field(amount)
        .field(Field::text("reason", t("Reason (optional)", "原因（选填）")).optional())
        .dialog(t("Refund", "退款"))
}

async fn refresh(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
) -> Result<Done> {
    let payment = ledger.refresh_payment(&caller, &no).await?;
    let channel = ledger
        .get::<Channel>(caller.tenant, &payment.row.channel)
        .await?;
    Ok(Done::new(
        payment_address(&no),
        story::refreshed(channel.is_external()),
    ))
}

async fn close(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
) -> Result<Done> {
    ledger.close_payment(&caller, &no).await?;
    Ok(Done::new(
        payment_address(&no),
        t("The close is recorded.", "关闭请求已记录。"),
    ))
}

async fn refund(
    State(ledger): State<Ledger>,
    caller: Caller,
    Fields(asked): Fields<NewRefund>,
) -> Result<Done> {
    let asked = NewRefund {
        by_hand: true,
        ..asked
    };
    let recorded = ledger.create_refund(&caller, asked).await?;
    let news = if recorded.is_new {
        t("The refund is recorded.", "退款已记录。")
    } else {
        t(
            "This refund was already recorded, so no second one was made.",
            "这笔退款此前已记录，没有重复发起。",
        )
    };
    Ok(Done::new(
        refund_address(&recorded.object.row.refund_no),
        news,
    ))
}
