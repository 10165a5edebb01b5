//! The figures of the console's overview: payments over time, and the money that has not come to rest.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, TimeDelta, Timelike};
use chrono_tz::Tz;
use counterfoil_aggregates::{Currency, TenantId, Timestamp};
use counterfoil_projections::table::next_column;
use rust_decimal::Decimal;

use super::figures::Measure::*;
use super::figures::{ACTIVITY, Figures, Measure, shown};
use super::keeper::{Book, Booking};
use super::sheet::{Scope, Sheet};
use super::snapshot::{Reflected, read_figures};
use super::summary::each;
use crate::ledger::Ledger;
use crate::{Error, Result};

pub const MAX_BUCKETS: usize = 400;
/// Every time zone's hours and days begin on a quarter of an hour.
const QUARTER_SECONDS: i64 = 15 * 60;
const OUTSTANDING: &[Measure] = &[
    Unconcluded,
    HeldForConfirmation,
    RefundsInFlight,
    Stranded,
    Mismatched,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Quarter,
    Hour,
    Day,
}

#[derive(Clone, Debug)]
pub struct OverviewRequest {
    pub step: Step,
    /// How many quarters of an hour, hours or days. The last is the present one.
    pub buckets: usize,
    /// Where they begin and end.
    pub timezone: Tz,
    pub channel: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Overview {
    pub reflected: Reflected,
    /// Oldest first, empty ones included.
    pub buckets: Vec<Bucket>,
    /// For each currency that has any.
    pub outstanding: Vec<Outstanding>,
}

/// What was recorded in one step.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bucket {
    pub start: Timestamp,
    pub created: i64,
    pub succeeded: i64,
    /// Payments whose merchant was told that they are over: closed, failed or cancelled.
    pub ended_unpaid: i64,
    /// The amounts of those that succeeded.
    pub paid: BTreeMap<Currency, Decimal>,
}

/// Unlike balances, these are all positive.
#[derive(Clone, Debug, PartialEq)]
pub struct Outstanding {
    pub currency: Currency,
    /// Asked for by payments that have not concluded.
    pub unconcluded: Decimal,
    pub held_for_confirmation: Decimal,
    /// Stranded money is here while its refund is in flight.
    pub refunds_in_flight: Decimal,
    pub stranded: Decimal,
    pub mismatched: Decimal,
}

pub(super) fn quarter_of(time: Timestamp) -> i64 {
    time.timestamp().div_euclid(QUARTER_SECONDS)
}

impl OverviewRequest {
    /// The first quarter of each bucket, oldest first. They are walked, as clocks skip and repeat hours.
    fn starts(&self, now: Timestamp) -> Vec<i64> {
        let label = |quarter: i64| -> (NaiveDate, Option<Timestamp>) {
            let local = start_of(quarter).with_timezone(&self.timezone);
            let hour = start_of(quarter) - TimeDelta::minutes(local.minute().into());
            (
                local.date_naive(),
                (self.step == Step::Hour).then_some(hour),
            )
        };
        let mut starts: Vec<i64> = (0..=quarter_of(now))
            .rev()
            .filter(|quarter| self.step == Step::Quarter || label(*quarter) != label(quarter - 1))
            .take(self.buckets)
            .collect();
        starts.reverse();
        starts
    }
}

fn start_of(quarter: i64) -> Timestamp {
    DateTime::UNIX_EPOCH + TimeDelta::seconds(quarter * QUARTER_SECONDS)
}

struct Chart {
    starts: Vec<i64>,
    /// By the bucket's number, from 1.
    activity: BTreeMap<(i64, Currency), Figures>,
    outstanding: Sheet,
}

impl Book for Chart {
    fn enter(&mut self, booking: &Booking) {
        self.outstanding.enter(booking);
        let quarter = quarter_of(booking.recorded_at);
        let bucket = self.starts.partition_point(|start| *start <= quarter);
        if bucket > 0 && self.outstanding.scope.admits(booking) {
            let cell = (bucket as i64, booking.entry.currency);
            *self.activity.entry(cell).or_default() += &booking.entry.figures;
        }
    }
}

impl Chart {
    fn finish(self, reflected: Reflected) -> Overview {
        let empty = |start: &i64| Bucket {
            start: start_of(*start),
            ..Bucket::default()
        };
        let mut buckets: Vec<Bucket> = self.starts.iter().map(empty).collect();
        for ((number, currency), figures) in self.activity {
            let bucket = &mut buckets[number as usize - 1];
            bucket.created += figures.count(Created);
            bucket.succeeded += figures.count(Succeeded);
            bucket.ended_unpaid += figures.count(EndedUnpaid);
            if figures.has_any(&[Volume]) {
                bucket
                    .paid
                    .insert(currency, figures.amount(Volume, currency));
            }
        }
        let outstanding = (self.outstanding.totals.into_iter())
            .filter(|(_, figures)| figures.has_any(OUTSTANDING))
            .map(|(currency, figures)| Outstanding {
                currency,
                unconcluded: figures.amount(Unconcluded, currency),
                held_for_confirmation: figures.amount(HeldForConfirmation, currency),
                refunds_in_flight: shown(-figures[RefundsInFlight], currency),
                stranded: shown(-figures[Stranded], currency),
                mismatched: shown(-figures[Mismatched], currency),
            });
        Overview {
            reflected,
            buckets,
            outstanding: outstanding.collect(),
        }
    }
}

impl Ledger {
    pub async fn overview(&self, tenant: TenantId, asked: &OverviewRequest) -> Result<Overview> {
        if !(1..=MAX_BUCKETS).contains(&asked.buckets) {
            let problem = format!("must be 1 to {MAX_BUCKETS}");
            return Err(Error::invalid("buckets", problem));
        }
        let mut snapshot = self.snapshot(tenant, None).await?;
        let reflected = snapshot.reflected;
        let scope = Scope {
            channel: asked.channel.clone(),
            ..Scope::default()
        };
        // The database's clock may be ahead of this node's.
        let now = chrono::Utc::now().max(reflected.recorded_at.unwrap_or_default());
        let mut chart = Chart {
            starts: asked.starts(now),
            activity: BTreeMap::new(),
            outstanding: Sheet::new(OUTSTANDING, false, scope),
        };
        snapshot.add_totals(&mut chart.outstanding).await?;
        let sql = format!(
            "SELECT width_bucket(period, $3)::bigint, currency, {} FROM book_figures
             WHERE tenant_id = $1 AND edition = $2 AND grain = 'quarter' AND span = 0 AND period >= $3[1]
               AND ($4::text IS NULL OR channel = $4)
             GROUP BY 1, 2",
            each(ACTIVITY, "sum(#)::text", ", ")
        );
        let query = sqlx::query(&sql).bind(tenant.0).bind(snapshot.mark.edition);
        let query = query.bind(&chart.starts).bind(&asked.channel);
        for row in snapshot.fetch(query).await? {
            let index = &mut 0;
            let cell = (next_column(&row, index)?, next_column(&row, index)?);
            chart
                .activity
                .insert(cell, read_figures(&row, index, ACTIVITY)?);
        }
        Ok(self.top_up(snapshot, chart).await?.finish(reflected))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts(step: Step, timezone: Tz, now: &str) -> Vec<String> {
        let asked = OverviewRequest {
            step,
            buckets: 3,
            timezone,
            channel: None,
        };
        let shown = |quarter| start_of(quarter).format("%d %H:%M").to_string();
        asked
            .starts(now.parse().unwrap())
            .into_iter()
            .map(shown)
            .collect()
    }

    #[test]
    fn buckets_follow_odd_offsets_and_changing_clocks() {
        assert_eq!(
            starts(Step::Hour, Tz::Asia__Kathmandu, "2026-03-09T12:00:00Z"),
            ["09 09:15", "09 10:15", "09 11:15"]
        );
        assert_eq!(
            starts(Step::Quarter, Tz::Asia__Kathmandu, "2026-03-09T12:01:00Z"),
            ["09 11:30", "09 11:45", "09 12:00"]
        );
        assert_eq!(
            starts(Step::Day, Tz::America__New_York, "2026-03-09T12:00:00Z"),
            ["07 05:00", "08 05:00", "09 04:00"]
        );
        assert_eq!(
            starts(Step::Hour, Tz::America__New_York, "2026-11-01T07:30:00Z"),
            ["01 05:00", "01 06:00", "01 07:00"]
        );
    }
}
