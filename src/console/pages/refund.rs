//! One refund, with its payment's whole story.

use axum::extract::State;
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::Refund;
use maud::html;

use crate::Result;
use crate::console::extract::{Filters, Path};
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::{Done, Screen};
use crate::console::routes::Pages;
use crate::console::story::standing::{self, written};
use crate::console::story::timeline::{Chosen, Subject, timeline};
use crate::console::story::{self, abandon, states};
use crate::ledger::{Caller, Ledger};

pub(super) fn add(pages: &mut Pages) {
    pages.page(Permission::Read, "/admin/refunds/{no}", show);
    pages.action(Permission::Refresh, "/admin/refunds/{no}/refresh", refresh);
    abandon::add::<Refund>(pages, refund_address);
}

async fn show(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
    Filters(chosen): Filters<Chosen>,
) -> Result<Screen> {
    let refund = ledger.get::<Refund>(caller.tenant, &no).await?;
    let (terms, transfer, page) = (&refund.terms, &refund.transfer, refund_address(&no));
    let payment = ledger
        .get::<Payment>(caller.tenant, &terms.payment_no)
        .await?;
    let channel = ledger.get::<Channel>(caller.tenant, &terms.channel).await?;
    let entries = ledger
        .payment_timeline(caller.tenant, &terms.payment_no)
        .await?;
    let actions = html! {
        @if caller.role.may(Permission::Refresh) { (Form::new(format!("{page}/refresh"), t("Refresh", "刷新")).button()) }
        (abandon::button(&caller, &page, transfer, t("Abandon", "放弃退款")))
    };
    let details = states::refund(&refund)
        .maybe(t("Reason", "原因"), terms.reason.as_ref())
        .with(t("Channel", "渠道"), &terms.channel)
        .with(
            t("Trace number", "请求流水号"),
            code(terms.trace_no.as_str()),
        )
        .with(t("Created", "创建时间"), time(transfer.created_at))
        .maybe(t("Concluded", "结束时间"), transfer.ended_at.map(time))
        .maybe(
            t("Took", "用时"),
            transfer
                .ended_at
                .map(|end| elapsed(end - transfer.created_at)),
        );
    let of_payment = states::payment(&payment)
        .maybe(
            t("Order", "订单号"),
            terms.order_no.as_ref().map(states::order_link),
        )
        .with(t("Description", "描述"), &payment.terms.description);
    let own = entries
        .iter()
        .filter(|entry| entry.number == no && entry.r#type.starts_with("refund."));
    let body = html! {
        (standing::of_refund(&refund, &channel))
        (abandon::request(&caller, &page, transfer, own))
        div.split {
            div {
                (story::open_issues(&caller, &entries))
                (timeline(&caller, Subject::Refund(&no), &entries, &chosen))
            }
            div {
                (card(t("This refund", "本次退款"), html! { (details) }))
                (card(t("Its payment", "原支付"), html! { (of_payment) }))
                (states::metadata(&terms.metadata))
            }
        }
    };
    let badges = html! {
        (transfer.status.badge())
        (states::refund_marks(transfer.reversed, &transfer.abandon_requested_by))
        @if terms.automatic { (badge(Tone::Plain, t("Automatic", "自动退款"))) }
    };
    let screen = Screen::new(written(terms.money), body).kind(tf!("Refund {no}", "退款 {no}"));
    Ok(screen.badges(badges).actions(actions))
}

async fn refresh(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(no): Path<String>,
) -> Result<Done> {
    let refund = ledger.refresh_refund(&caller, &no).await?;
    let channel = ledger
        .get::<Channel>(caller.tenant, &refund.row.channel)
        .await?;
    Ok(Done::new(
        refund_address(&no),
        story::refreshed(channel.is_external()),
    ))
}
