//! The last exit for a refund or confirm: one user asks, and another approves.

use axum::extract::State;
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::payment::PaymentFact;
use counterfoil_aggregates::refund::RefundFact;
use counterfoil_aggregates::transfer::{Transfer, TransferCommand, TransferFact};
use counterfoil_projections::timeline::{Entry, Happening};
use maud::{Html, html};

use crate::Result;
use crate::console::extract::{Fields, Path};
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::Done;
use crate::console::routes::Pages;
use crate::ledger::consequences::Object;
use crate::ledger::refunds::{Abandonment, Approval};
use crate::ledger::{Caller, Ledger};

/// Adds both actions under the page of a refund, or of a confirm's payment, which is at `address`.
pub fn add<A: Object<Intent: From<TransferCommand>>>(
    pages: &mut Pages,
    address: fn(&str) -> String,
) {
    let ask = move |State(ledger): State<Ledger>,
                    caller: Caller,
                    Path(no): Path<String>,
                    Fields(asked): Fields<Abandonment>| async move {
        ledger.abandon::<A>(&caller, &no, asked).await?;
        let news = t(
            "Your request is recorded. A different user must approve it.",
            "申请已记录，需要另一位用户批准。",
        );
        Result::<_>::Ok(Done::new(address(&no), news))
    };
    let approve = move |State(ledger): State<Ledger>,
                        caller: Caller,
                        Path(no): Path<String>,
                        Fields(asked): Fields<Approval>| async move {
        ledger.approve_abandon::<A>(&caller, &no, asked).await?;
        Result::<_>::Ok(Done::new(
            address(&no),
            t(
                "It is abandoned, and counts as failed.",
                "已放弃，记为失败。",
            ),
        ))
    };
    let page = address("{no}");
    pages.action(Permission::Operate, &format!("{page}/abandon"), ask);
    pages.action(
        Permission::Operate,
        &format!("{page}/abandon/approve"),
        approve,
    );
}

/// The button that asks, if this caller can now. `page` is the page's address.
pub fn button(caller: &Caller, page: &str, transfer: &Transfer, label: &str) -> Html {
    let is_open = transfer.is_abandonable() && transfer.abandon_requested_by.is_none();
    let evidence = Field::text(
        "evidence",
        t("The channel's written answer", "渠道的书面答复"),
    )
    .hint(t(
        "Such as a ticket number and what it says.",
        "例如工单号及其内容。",
    ));
    let form = Form::new(format!("{page}/abandon"), t("Ask for approval", "提交审批"))
        .explain(t(
            "Do this only if the channel says in writing that the money did not and will not move. Nothing changes until a different user approves.",
            "仅当渠道书面确认资金没有也不会划出时才可以放弃。另一位用户批准之前，不会有任何变化。",
        ))
        .field(evidence);
    html! { @if is_open && caller.role.may(Permission::Operate) { (form.dialog(label)) } }
}

/// The request that is waiting, if any, and the button that approves it. `entries` are the object's own.
pub fn request<'a>(
    caller: &Caller,
    page: &str,
    transfer: &Transfer,
    entries: impl DoubleEndedIterator<Item = &'a Entry>,
) -> Html {
    let Some(asker) = &transfer.abandon_requested_by else {
        return html! {};
    };
    let cited = entries.rev().find_map(|entry| match &entry.happening {
        Happening::Refund(RefundFact::Transfer(TransferFact::AbandonRequested {
            evidence,
            ..
        }))
        | Happening::Payment(PaymentFact::Confirm(TransferFact::AbandonRequested {
            evidence,
            ..
        })) => Some(evidence),
        _ => None,
    });
    let form = Form::new(format!("{page}/abandon/approve"), t("Abandon it", "确认放弃"))
        .dangerous()
        .explain(t(
            "It will count as failed, and its amount can be sent again. If the channel carries it out after all, the money moves twice.",
            "放弃后记为失败，其金额可以再次发起。若渠道最终仍然执行，资金会划出两次。",
        ))
        .field(Field::text("evidence", t("Note (optional)", "备注（选填）")).optional());
    html! {
        div.notice.warning.request {
            div {
                p { (tf!("{asker} asks to abandon this, citing:", "{asker} 申请放弃，依据是：")) }
                blockquote { (or_dash(cited)) }
            }
            @if caller.role.may(Permission::Operate) && caller.user.as_deref() != Some(asker) {
                (form.dialog(t("Approve", "批准")))
            } @else {
                span.faint { (t("Waiting for another operator to approve", "等待另一位运营人员批准")) }
            }
        }
    }
}
