//! The landing page: what needs a person, the money that has not come to rest, and each channel's health.

use axum::extract::State;
use chrono::{TimeDelta, Utc};
use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::issue::{IssueType, Severity};
use counterfoil_aggregates::{TenantId, Timestamp};
use counterfoil_projections::Tracked;
use counterfoil_projections::triage::{self, MAX_COUNTED};
use maud::{Html, html};
use rust_decimal::Decimal;
use serde::Deserialize;

use super::issues::ISSUES;
use super::overview_charts::{Period, activity};
use crate::Result;
use crate::books::overview::Outstanding;
use crate::console::extract::Filters;
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::reply::Screen;
use crate::console::routes::{Group, Pages};
use crate::console::visit::{self, address};
use crate::ledger::health::ChannelHealth;
use crate::ledger::input::{CurrencyCode, Name, owned};
use crate::ledger::{Caller, Ledger, channels};
use crate::store::timely;

const OVERVIEW: &str = "/admin/overview";
/// Trouble colours a channel's status for this long, and so does work that is due for longer.
const FRESH: TimeDelta = TimeDelta::minutes(15);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Asked {
    #[serde(default)]
    period: Period,
    channel: Option<Name>,
    currency: Option<CurrencyCode>,
}

struct Watched {
    channel: Tracked<Channel>,
    health: ChannelHealth,
}

pub(super) fn add(pages: &mut Pages) {
    let label = ("Overview", "概览");
    pages.section(Permission::ReadIssues, OVERVIEW, Group::Daily, label, show);
}

async fn show(
    State(ledger): State<Ledger>,
    caller: Caller,
    Filters(asked): Filters<Asked>,
) -> Result<Screen> {
    let (tenant, only) = (caller.tenant, owned(&asked.channel));
    let request = asked.period.request(only.clone());
    let open_issues =
        timely(async { Ok(triage::open_by_type(ledger.store.pool(), tenant).await?) });
    let (overview, watched, open_issues) = tokio::try_join!(
        ledger.overview(tenant, &request),
        watch(&ledger, tenant),
        open_issues
    )?;
    let is_chosen = |it: &&Watched| {
        only.as_ref()
            .is_none_or(|name| *name == it.channel.config.name)
    };
    let chosen: Vec<&Watched> = watched.iter().filter(is_chosen).collect();
    if only.is_some() && chosen.is_empty() {
        return Err(channels::unknown());
    }
    let mut figures = unsettled(&overview.outstanding, &only);
    figures.push(backlog(&chosen));
    // Issues are counted for the whole tenant.
    figures.extend(only.is_none().then(|| issues(&open_issues)));
    let body = html! {
        (tiles(figures))
        (activity(&overview.buckets, asked.period, asked.currency.as_deref().copied()))
        section.card {
            div.between {
                h2 { (t("Channels", "渠道")) }
                span.aside { (t("Calls and callbacks in the last 24 hours", "调用与回调为最近 24 小时的统计")) }
            }
            (health_table(&chosen))
        }
    };
    let whole = visit::current().refiltered(OVERVIEW, &[("channel", "")]);
    let screen = Screen::new(t("Overview", "概览"), body);
    Ok(match only {
        Some(name) => screen
            .badges(badge(Tone::Plain, name))
            .actions(html! { a.button href=(whole) { (t("All channels", "全部渠道")) } }),
        None => screen,
    })
}

/// One after another, so that many channels cannot take every connection.
async fn watch(ledger: &Ledger, tenant: TenantId) -> Result<Vec<Watched>> {
    let mut watched = Vec::new();
    for channel in ledger.all::<Channel>(tenant).await? {
        let health = ledger.health_counting_to(tenant, &channel, Some(MAX_COUNTED));
        let health = health.await?;
        watched.push(Watched { channel, health });
    }
    Ok(watched)
}

fn unsettled(outstanding: &[Outstanding], channel: &Option<String>) -> Vec<Tile> {
    let has =
        |amount: fn(&Outstanding) -> Decimal| outstanding.iter().any(|it| !amount(it).is_zero());
    let tile = |label, amount: fn(&Outstanding) -> Decimal| {
        let held = outstanding.iter().filter(|it| !amount(it).is_zero());
        let amounts = html! { @for it in held { (money(amount(it), it.currency)) } };
        Tile::new(label, or_dash(has(amount).then_some(amounts)))
    };
    let list = |path, status| {
        let mut query = vec![("status", status)];
        query.extend(channel.as_deref().map(|name| ("channel", name)));
        address(path, &query)
    };
    let mut figures = vec![
        tile(t("Payments in flight", "支付在途"), |it| it.unconcluded)
            .note(t("Not yet concluded", "尚无结论")),
        tile(t("Refunds in flight", "退款在途"), |it| {
            it.refunds_in_flight
        })
        .note(t("Reserved until answered", "已预留，等待答复")),
        tile(t("Stranded", "滞留款项"), |it| it.stranded)
            .note(t("Paid late or twice", "迟到或重复的付款"))
            .alarm(Tone::Bad, has(|it| it.stranded))
            .link(list("/admin/payments", "STRANDED")),
        tile(t("Mismatched", "不符款项"), |it| it.mismatched)
            .note(t("Not to be fulfilled", "不可履约"))
            .alarm(Tone::Bad, has(|it| it.mismatched))
            .link(list("/admin/payments", "MISMATCHED")),
    ];
    if has(|it| it.held_for_confirmation) {
        let held = tile(t("Held at the channel", "渠道暂存"), |it| {
            it.held_for_confirmation
        });
        figures.insert(2, held.note(t("Until confirmed", "等待结算确认")));
    }
    figures
}

/// The sum of counts that each stopped at [`MAX_COUNTED`].
fn at_least(counts: impl Iterator<Item = i64> + Clone) -> String {
    let is_cut = counts.clone().any(|count| count == MAX_COUNTED);
    grouped(counts.sum::<i64>()) + if is_cut { "+" } else { "" }
}

fn backlog(watched: &[&Watched]) -> Tile {
    let healths = watched.iter().map(|it| &it.health);
    let oldest = healths.clone().filter_map(|it| it.oldest_due_at).min();
    let note = match oldest.map(|due_at| elapsed(Utc::now() - due_at)) {
        Some(wait) => tf!("Oldest due {wait} ago", "最早一项 {wait}前到期"),
        None => t("No call is overdue", "没有到期未发的调用").to_owned(),
    };
    Tile::new(t("Backlog", "积压"), at_least(healths.map(|it| it.backlog))).note(note)
}

fn issues(open: &[(IssueType, i64)]) -> Tile {
    let about_money = open
        .iter()
        .filter(|(kind, _)| kind.severity() == Severity::Money);
    let about_money = about_money.map(|(_, count)| *count);
    let all = at_least(open.iter().map(|(_, count)| *count));
    Tile::new(t("Open issues", "待处理异常"), all)
        .note(tf!(
            "{} about money",
            "{} 项涉及资金",
            at_least(about_money.clone())
        ))
        .alarm(Tone::Bad, about_money.count() > 0)
        .link(ISSUES.to_owned())
}

fn health_table(watched: &[&Watched]) -> Html {
    let (visit, now) = (visit::current(), Utc::now());
    let tally = |it: &Watched, count: i64, tone: Option<Tone>| {
        let class = tone
            .filter(|_| count > 0)
            .map(|tone| format!("alarm {}", tone.class()));
        or_dash(
            (!it.channel.is_external()).then(|| html! { span class=[class] { (grouped(count)) } }),
        )
    };
    Table::of(watched)
        .column(t("Channel", "渠道"), |it| {
            let name = &it.channel.config.name;
            html! { a href=(visit.refiltered(OVERVIEW, &[("channel", name)])) { (name) } }
        })
        .column(t("Status", "状态"), |it| standing(it))
        .number(t("Backlog", "积压"), |it| {
            at_least([it.health.backlog].into_iter())
        })
        .number(t("Oldest due", "最久已等"), |it| {
            or_dash(it.health.oldest_due_at.map(|due_at| elapsed(now - due_at)))
        })
        .number(t("Calls", "调用"), |it| tally(it, it.health.calls, None))
        .number(t("Unanswered", "无有效答复"), |it| {
            tally(it, it.health.errors, Some(Tone::Warning))
        })
        .number(t("Rejected callbacks", "被拒回调"), |it| {
            tally(it, it.health.rejected_callbacks, Some(Tone::Bad))
        })
        .prose(t("Last trouble", "最近的问题"), |it| {
            or_dash(last_trouble(&it.health))
        })
        .or_empty(t("No channel has been set up yet.", "还没有配置渠道。"))
}

fn standing(Watched { channel, health }: &Watched) -> Html {
    let is_fresh = |at: Timestamp| Utc::now() - at < FRESH;
    let (tone, words) = if channel.paused {
        (Tone::Warning, t("Paused", "已暂停"))
    } else if health.oldest_due_at.is_some_and(|at| !is_fresh(at)) {
        (Tone::Bad, t("Falling behind", "处理滞后"))
    } else if health.last_error_at.is_some_and(is_fresh) {
        (Tone::Warning, t("Recent errors", "近期有错误"))
    } else if health.last_rejected_at.is_some_and(is_fresh) {
        (Tone::Warning, t("Bad callbacks", "回调验签失败"))
    } else if channel.is_external() {
        (Tone::Plain, t("External", "外部渠道"))
    } else if health.calls == 0 {
        (Tone::Plain, t("Idle", "无调用"))
    } else {
        (Tone::Good, t("Healthy", "正常"))
    };
    badge(tone, words)
}

fn last_trouble(health: &ChannelHealth) -> Option<Html> {
    let rejected = t("A callback failed verification", "回调未通过验签");
    let troubles = [
        health.last_error_at.zip(health.last_error.as_deref()),
        health.last_rejected_at.map(|at| (at, rejected)),
    ];
    let (at, what) = troubles.into_iter().flatten().max()?;
    Some(html! { div { (what) small { (time(at)) } } })
}
