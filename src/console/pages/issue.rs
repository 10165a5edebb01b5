//! One issue: what it means, what to do, and what has been said of it.

use axum::extract::State;
use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::issue::{Issue, IssueStatus};
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::Refund;
use maud::{Html, html};

use crate::Result;
use crate::console::extract::{Fields, Filters, Path};
use crate::console::language::t;
use crate::console::parts::*;
use crate::console::reply::{Done, Screen};
use crate::console::routes::Pages;
use crate::console::story::states;
use crate::console::story::timeline::{Chosen, Subject, timeline};
use crate::ledger::issues::{IssueAction, Remark};
use crate::ledger::{Caller, Ledger};

pub(super) fn add(pages: &mut Pages) {
    pages.page(Permission::ReadIssues, "/admin/issues/{id}", show);
    pages.action(Permission::Operate, "/admin/issues/{id}/{action}", work);
}

async fn show(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path(id): Path<String>,
    Filters(chosen): Filters<Chosen>,
) -> Result<Screen> {
    let issue = ledger.issue(caller.tenant, &id).await?;
    let entries = ledger.issue_timeline(caller.tenant, &id).await?;
    let (kind, subject) = (issue.finding.kind, &issue.subject);
    let may_work = caller.role.may(Permission::Operate);
    let form = |action: &str, label: &str| {
        Form::new(
            format!("{}/{action}", issue_address(&issue.id.to_string())),
            label,
        )
    };
    let note = || Field::text("note", t("Note", "备注"));
    let resolve = form("resolve", t("Mark resolved", "标记为已解决")).primary().explain(t(
        "Say what was done. This changes no payment or refund, and the issue reopens if it is found anew.",
        "请说明处理结果。此操作不会改动任何支付或退款；若再次发现，异常会重新打开。",
    ));
    let ignore = form("ignore", t("Mark ignored", "标记为已忽略")).explain(t(
        "Say why it needs nothing. This changes no payment or refund, and it stays ignored until the facts differ.",
        "请说明无需处理的原因。此操作不会改动任何支付或退款；情况有变化之前会一直保持忽略。",
    ));
    let actions = html! {
        @if may_work && issue.status != IssueStatus::Ignored { (ignore.field(note()).dialog(t("Ignore", "忽略"))) }
        @if may_work && issue.status != IssueStatus::Resolved { (resolve.field(note()).dialog(t("Resolve", "解决"))) }
    };
    let conclusion = issue.conclusion.as_ref();
    let details = states::issue(&issue)
        .with(t("Number", "业务单号"), code(&subject.business_no))
        .maybe(
            t("Order", "订单号"),
            subject.order_no.as_ref().map(states::order_link),
        )
        .maybe(
            t("Channel", "渠道"),
            Some(&subject.channel).filter(|name| !name.is_empty()),
        )
        .with(t("Finding", "原始记录"), &issue.finding.detail)
        .with(t("Detected", "发现时间"), time(issue.detected_at))
        .maybe(
            t("Concluded", "处理时间"),
            conclusion.map(|(at, _)| time(*at)),
        )
        .maybe(
            t("By", "处理人"),
            conclusion.map(|(_, note)| actor(&note.by)),
        );
    let tone = if issue.is_open() {
        kind.tone()
    } else {
        Tone::Plain
    };
    let objects = objects(&ledger, caller.tenant, &issue).await?;
    let comment = form("comment", t("Add comment", "添加备注"))
        .field(Field::text("note", t("Comment", "备注内容")));
    let body = html! {
        div #standing class={ "notice " (tone.class()) } {
            p { (meaning(kind)) }
            p.advice { strong { (t("What to do: ", "如何处理：")) } (advice(kind)) }
        }
        div.split {
            div {
                (timeline(&caller, Subject::Issue, &entries, &chosen))
                @if may_work { section.card { (comment) } }
            }
            div { (card(t("Details", "详情"), html! { (details) })) (objects) }
        }
    };
    let badges = html! { (kind.severity().badge()) (issue.status.badge()) };
    let screen = Screen::new(kind.words(), body).kind(t("Issue", "异常"));
    Ok(screen.badges(badges).actions(actions))
}

/// The refund and the payment that it is about, as they are now.
async fn objects(ledger: &Ledger, tenant: TenantId, issue: &Issue) -> Result<Html> {
    let Some(payment_no) = &issue.subject.payment_no else {
        return Ok(html! {});
    };
    let (kind, number) = (issue.finding.kind, &issue.subject.business_no);
    let payment = ledger
        .find::<Payment>(tenant, tenant.stream::<Payment>(payment_no))
        .await?;
    let refund = ledger
        .find::<Refund>(tenant, tenant.stream::<Refund>(number))
        .await?;
    // A refund may have the same number as a payment.
    let refund = refund.filter(|it| {
        it.terms.payment_no == *payment_no && (kind.is_about_refund() || number != payment_no)
    });
    Ok(html! {
        @if let Some(refund) = refund { (card(t("The refund now", "退款现状"), html! { (states::refund(&refund)) })) }
        @if let Some(payment) = payment { (card(t("The payment now", "支付现状"), html! { (states::payment(&payment)) })) }
    })
}

async fn work(
    State(ledger): State<Ledger>,
    caller: Caller,
    Path((id, action)): Path<(String, IssueAction)>,
    Fields(asked): Fields<Remark>,
) -> Result<Done> {
    let issue = ledger.work_issue(&caller, &id, action, asked).await?;
    let news = match action {
        IssueAction::Resolve => t("The issue is resolved.", "异常已解决。"),
        IssueAction::Ignore => t("The issue is ignored.", "异常已忽略。"),
        IssueAction::Comment => t("Your comment is added.", "备注已添加。"),
    };
    Ok(Done::new(issue_address(&issue.id), news))
}
