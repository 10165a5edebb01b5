//! The timeline. Choosing an event, by `?at=POSITION`, shows the state just after it.

use std::collections::HashSet;

use counterfoil_aggregates::Timestamp;
use counterfoil_aggregates::access::Permission;
use counterfoil_projections::State;
use counterfoil_projections::timeline::{Entry, Happening};
use maud::{Html, html};
use serde::Deserialize;

use super::headlines::headline;
use super::states;
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::visit;
use crate::ledger::Caller;

#[derive(Deserialize)]
pub struct Chosen {
    pub at: Option<i64>,
}

/// The page that a timeline is on.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject<'a> {
    Payment,
    Refund(&'a str),
    Issue,
}

pub fn timeline(caller: &Caller, subject: Subject, entries: &[Entry], chosen: &Chosen) -> Html {
    let visit = visit::current();
    let day = |at: Timestamp| (at.with_timezone(&visit.zone).date_naive(), zone(at));
    let mut shown = HashSet::new();
    let items = html! {
        ol.timeline {
            @for (index, entry) in entries.iter().enumerate() {
                @let before = index.checked_sub(1).map(|before| entries[before].at);
                @let (date, zone) = day(entry.at);
                @if before.map(day) != Some((date, zone.clone())) { li.day { (date) " · " (zone) } }
                @let is_chosen = entry.position.is_some() && entry.position == chosen.at;
                @let then = is_chosen.then(|| state_after(&entries[..=index], subject));
                (item(entry, before, about(caller, subject, entry), then, &mut shown))
            }
        }
    };
    let hint = t(
        "Choose an event to see the state as it then was.",
        "点击任一事件，可查看当时的状态。",
    );
    html! { section.card { div.heading { h2 { (t("Timeline", "时间线")) } p.kind { (hint) } } (items) } }
}

fn item(
    entry: &Entry,
    before: Option<Timestamp>,
    about: Option<Html>,
    then: Option<Html>,
    shown: &mut HashSet<String>,
) -> Html {
    let (mut headline, visit) = (headline(entry), visit::current());
    headline
        .numbers
        .retain(|number| shown.insert(number.clone().into_string()));
    let id = entry.position.map(|position| format!("event-{position}"));
    let gap = before
        .map(|before| entry.at - before)
        .filter(|gap| gap.num_milliseconds() > 0);
    html! {
        li class=(headline.tone.class()) id=[&id] aria-current=[then.is_some().then_some("step")] {
            div.when {
                time datetime=(entry.at.to_rfc3339()) { (entry.at.with_timezone(&visit.zone).format("%H:%M:%S")) }
                @if let Some(gap) = gap { span { "+" (elapsed(gap)) } }
            }
            div.what {
                div.line {
                    @if let (Some(position), Some(id)) = (entry.position, &id) {
                        @let query = if then.is_some() { String::new() } else { format!("?at={position}") };
                        a.headline href={ (visit.path) (query) "#" (id) } { (headline.text) }
                    } @else {
                        span.headline { (headline.text) }
                    }
                    span.actor { (actor(&entry.actor)) }
                }
                p.details { @for detail in about.iter().chain(&headline.details).chain(&headline.numbers) { span { (detail) } " " } }
                @if let Some(quote) = &headline.quote { blockquote { (quote) } }
                @if let Some(then) = &then { (then) }
            }
        }
    }
}

/// A link to what an entry is about, unless that is this page or the payment.
fn about(caller: &Caller, subject: Subject, entry: &Entry) -> Option<Html> {
    if let Happening::Webhook { attempt, .. } = &entry.happening
        && caller.role.may(Permission::ReadIssues)
    {
        let address = delivery_address(&attempt.endpoint, attempt.position);
        return Some(html! { a href=(address) { (t("View delivery", "查看投递")) } });
    }
    let number = entry.number.as_str();
    match &entry.state {
        State::Refund(_) if subject != Subject::Refund(number) => {
            Some(html! { (t("Refund", "退款")) " " (refund_link(number)) })
        }
        State::Issue(_) if subject != Subject::Issue && caller.role.may(Permission::ReadIssues) => {
            Some(html! { a href=(issue_address(number)) { (t("View issue", "查看异常")) } })
        }
        _ => None,
    }
}

/// The payment, the page's refund, and whatever the last of `entries` is about.
fn state_after(entries: &[Entry], subject: Subject) -> Html {
    let last = entries.last().expect("it ends with the chosen event");
    // An exchange or a webhook carries the state of an earlier event.
    let events = || {
        entries
            .iter()
            .rev()
            .filter(|entry| entry.position.is_some())
    };
    let payment = events().find_map(|entry| match &entry.state {
        State::Payment(payment) => Some(states::payment(payment)),
        _ => None,
    });
    let is_own = |entry: &Entry| subject == Subject::Refund(&entry.number);
    let own_refund = events().find_map(|entry| match &entry.state {
        State::Refund(refund) if is_own(entry) => Some(states::refund(refund)),
        _ => None,
    });
    let other = match &last.state {
        State::Refund(refund) if !is_own(last) => Some(states::refund(refund)),
        State::Issue(issue) => Some(states::issue(issue)),
        _ => None,
    };
    let position = last.position.unwrap_or_default();
    html! {
        section.then {
            h3 { (tf!("State just after event {position}", "事件 {position} 之后的状态")) }
            div { @for facts in [other, own_refund, payment].into_iter().flatten() { (facts) } }
            p.details {
                span { (code(&last.r#type)) } " "
                span { (time(last.at)) } " "
                @if let Some(id) = &last.request_id { span { (t("Request", "请求")) " " (code(id)) } }
            }
        }
    }
}
