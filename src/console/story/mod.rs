//! What the pages of a payment, a refund and an issue share: where it stands, and how it got there.

pub mod abandon;
mod headlines;
pub mod standing;
pub mod states;
pub mod timeline;

use counterfoil_aggregates::access::Permission;
use counterfoil_projections::State;
use counterfoil_projections::timeline::Entry;
use maud::{Html, html};

use super::language::t;
use super::parts::*;
use crate::ledger::Caller;

/// The issues of a timeline that are still open, each with what to do.
pub fn open_issues(caller: &Caller, entries: &[Entry]) -> Html {
    let mut latest = std::collections::BTreeMap::new();
    for entry in entries.iter().filter(|entry| entry.position.is_some()) {
        if let State::Issue(issue) = &entry.state {
            latest.insert(&entry.number, issue);
        }
    }
    latest.retain(|_, issue| issue.is_open() && caller.role.may(Permission::ReadIssues));
    let mut open: Vec<_> = latest.into_iter().collect();
    open.sort_by_key(|(_, issue)| (issue.finding.kind.severity(), issue.detected_at));
    html! {
        @if !open.is_empty() {
            (card(t("Open issues", "待处理异常"), html! {
                @for (id, issue) in open {
                    @let kind = issue.finding.kind;
                    div {
                        p { (kind.severity().badge()) " " a href=(issue_address(id)) { (kind.words()) } " " span.faint { (code(&issue.subject.business_no)) } }
                        p.faint { (advice(kind)) }
                    }
                }
            }))
        }
    }
}

/// What a query came to. On an external channel, it is only made due.
pub fn refreshed(is_external: bool) -> &'static str {
    if is_external {
        t(
            "A query is now due, for your reconciler to make.",
            "查询已提前到现在，将由你的对账程序发出。",
        )
    } else {
        t(
            "The channel was asked just now. The timeline shows what it said.",
            "已向渠道查询，答复见时间线。",
        )
    }
}
