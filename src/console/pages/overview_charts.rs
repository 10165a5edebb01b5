//! The overview's volume and success rate over time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chrono::Utc;
use counterfoil_aggregates::Currency;
use maud::{Html, html};
use rust_decimal::{Decimal, RoundingStrategy};
use serde::Deserialize;
use strum::{IntoStaticStr, VariantArray};

use crate::books::figures::shown;
use crate::books::overview::{Bucket, OverviewRequest, Step};
use crate::console::language::{t, tf};
use crate::console::parts::*;
use crate::console::visit;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(super) enum Period {
    Hours,
    #[default]
    Day,
    Week,
    Month,
}

impl Period {
    fn shape(self) -> (Step, usize, &'static str) {
        match self {
            Self::Hours => (Step::Quarter, 24, t("6 hours", "6 小时")),
            Self::Day => (Step::Hour, 24, t("24 hours", "24 小时")),
            Self::Week => (Step::Day, 7, t("7 days", "7 天")),
            Self::Month => (Step::Day, 30, t("30 days", "30 天")),
        }
    }

    pub fn request(self, channel: Option<String>) -> OverviewRequest {
        let (step, buckets, _) = self.shape();
        OverviewRequest {
            step,
            buckets,
            timezone: visit::current().zone,
            channel,
        }
    }

    /// When a bucket begins: in short, and in full.
    fn names(self, bucket: &Bucket) -> [String; 2] {
        let start = bucket.start.with_timezone(&visit::current().zone);
        let formats = match self.shape().0 {
            Step::Day => ["%m-%d", "%Y-%m-%d"],
            Step::Quarter | Step::Hour => ["%H:%M", "%m-%d %H:%M"],
        };
        formats.map(|format| start.format(format).to_string())
    }
}

/// Currencies are never added up, so volume is of one: `asked`, or the one most often paid in.
pub(super) fn activity(buckets: &[Bucket], period: Period, asked: Option<Currency>) -> Html {
    let mut currencies: BTreeMap<Currency, usize> = asked.map(|it| (it, 0)).into_iter().collect();
    for currency in buckets.iter().flat_map(|bucket| bucket.paid.keys()) {
        *currencies.entry(*currency).or_default() += 1;
    }
    let usual = currencies.iter().min_by_key(|(_, count)| Reverse(**count));
    let currency = asked.or(usual.map(|(currency, _)| *currency));
    let visit = visit::current();
    let choice = |name, value: &str, label: &str, is_chosen: bool| {
        html! {
            a.plain href=(visit.refiltered(&visit.path, &[(name, value)])) aria-current=[is_chosen.then_some("true")] { (label) }
        }
    };
    html! {
        div.between {
            nav.chips aria-label=(t("Period", "时间范围")) {
                @for &it in Period::VARIANTS { (choice("period", it.into(), it.shape().2, it == period)) }
            }
            @if currencies.len() > 1 {
                nav.chips aria-label=(t("Currency", "币种")) {
                    @for it in currencies.keys() {
                        @let code = it.to_string();
                        (choice("currency", &code, &code, Some(*it) == currency))
                    }
                }
            }
            span.aside { (tf!("Times are {}", "时间为 {}", zone(Utc::now()))) }
        }
        div.charts { (volume(buckets, period, currency)) (success(buckets, period)) }
        details.plotted {
            summary { (t("These figures as a table", "以表格查看这些数据")) }
            (table(buckets, period, currency))
        }
    }
}

fn paid(bucket: &Bucket, currency: Currency) -> Decimal {
    shown(
        bucket.paid.get(&currency).copied().unwrap_or_default(),
        currency,
    )
}

/// Of the payments that ended, the percentage that were paid. It is cut, so that 100 means all.
fn rate(succeeded: i64, ended_unpaid: i64) -> Option<Decimal> {
    let rate = Decimal::from(100 * succeeded).checked_div((succeeded + ended_unpaid).into())?;
    Some(
        rate.round_dp_with_strategy(1, RoundingStrategy::ToZero)
            .normalize(),
    )
}

fn points(
    buckets: &[Bucket],
    period: Period,
    reading: impl Fn(&Bucket) -> Option<(Decimal, String)>,
) -> Vec<Point> {
    let point = |bucket| {
        let [tick, name] = period.names(bucket);
        let (value, words) = reading(bucket).unzip();
        Point {
            tick,
            readout: format!("{name} · {}", words.as_deref().unwrap_or("—")),
            value,
        }
    };
    buckets.iter().map(point).collect()
}

fn volume(buckets: &[Bucket], period: Period, currency: Option<Currency>) -> Html {
    let title = t("Volume", "交易额");
    let points = points(buckets, period, |bucket| {
        let amount = paid(bucket, currency?);
        Some((amount, format!("{} {}", grouped(amount), currency?)))
    });
    let total: Decimal = points.iter().filter_map(|point| point.value).sum();
    let body = html! {
        p.figure {
            (or_dash(currency.map(|currency| money(shown(total, currency), currency))))
            span.faint { (t("in succeeded payments", "支付成功的金额")) }
        }
        (bar_chart(title, &points))
    };
    card(title, body)
}

fn success(buckets: &[Bucket], period: Period) -> Html {
    let title = t("Success rate", "支付成功率");
    let share = |succeeded: i64, unpaid: i64| {
        let (succeeded, ended) = (grouped(succeeded), grouped(succeeded + unpaid));
        tf!(
            "{succeeded} paid of {ended} ended",
            "结束 {ended} 笔，成功 {succeeded} 笔"
        )
    };
    let points = points(buckets, period, |bucket| {
        let (succeeded, unpaid) = (bucket.succeeded, bucket.ended_unpaid);
        let rate = rate(succeeded, unpaid)?;
        Some((rate, format!("{rate}% · {}", share(succeeded, unpaid))))
    });
    let succeeded = buckets.iter().map(|bucket| bucket.succeeded).sum();
    let unpaid = buckets.iter().map(|bucket| bucket.ended_unpaid).sum();
    let body = html! {
        p.figure {
            span { (or_dash(rate(succeeded, unpaid).map(|rate| format!("{rate}%")))) }
            span.faint { (share(succeeded, unpaid)) }
        }
        (rate_chart(title, &points))
    };
    card(title, body)
}

fn table(buckets: &[Bucket], period: Period, currency: Option<Currency>) -> Html {
    let is_active = |it: &&Bucket| it.created + it.succeeded + it.ended_unpaid > 0;
    let active: Vec<&Bucket> = buckets.iter().rev().filter(is_active).collect();
    Table::of(&active)
        .column(t("From", "开始时间"), |it| period.names(it)[1].clone())
        .number(t("Created", "创建"), |it| grouped(it.created))
        .number(t("Succeeded", "成功"), |it| grouped(it.succeeded))
        .number(t("Ended unpaid", "未付款结束"), |it| {
            grouped(it.ended_unpaid)
        })
        .number(t("Success rate", "成功率"), |it| {
            or_dash(rate(it.succeeded, it.ended_unpaid).map(|rate| format!("{rate}%")))
        })
        .number(t("Volume", "交易额"), |it| {
            or_dash(currency.map(|currency| money(paid(it, currency), currency)))
        })
        .or_empty(t("No payments in this period.", "这段时间没有支付。"))
}
