//! Each channel's days, with the files in force on them, or none.

use std::collections::BTreeMap;

use chrono::{DateTime, Datelike, NaiveDate, TimeDelta, Utc};
use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::statement::{Coverage, Import};
use counterfoil_projections::Tracked;
use counterfoil_projections::list::Page;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::calendar::{self, day_of};
use super::imports::{self, Filed, ID_SPAN};
use super::scope::check_day;
use crate::Result;
use crate::ledger::input::Name;
use crate::ledger::queries::Paging;
use crate::ledger::{Ledger, channels};
use crate::store::timely;

/// A cursor is a day's number, shifted by this, plus the position at which its channel was made.
const POSITION_BITS: u32 = 42;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DayFilter {
    pub channel: Option<Name>,
    /// The first day. If absent, that on which the channel was made, or of its earliest statement.
    pub from: Option<NaiveDate>,
    /// The last day, included. If absent, yesterday, or that of the latest statement.
    pub to: Option<NaiveDate>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, strum::Display, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DayStatus {
    Imported,
    /// Its files leave out payments, refunds or a collecting merchant.
    Partial,
    /// An import is running, or stopped half-way. Importing the file again finishes it.
    Unfinished,
    Missing,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = StatementDay)]
pub struct Day {
    pub channel: String,
    pub day: NaiveDate,
    pub status: DayStatus,
    /// Rows that are unmatched now. A neighbouring day's file can lower it.
    pub unmatched: i64,
    /// The finished imports in force, oldest first.
    pub files: Vec<DayFile>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = StatementFile)]
pub struct DayFile {
    #[serde(flatten)]
    pub import: Import,
    pub imported_at: DateTime<Utc>,
}

impl Ledger {
    /// Newest first.
    pub async fn statement_days(
        &self,
        tenant: TenantId,
        filter: &DayFilter,
        paging: &Paging,
    ) -> Result<Page<Day>> {
        let channels = match &filter.channel {
            Some(name) => {
                let channel = self
                    .find::<Channel>(tenant, tenant.stream::<Channel>(name))
                    .await?;
                vec![channel.ok_or_else(channels::unknown)?]
            }
            None => self.all::<Channel>(tenant).await?,
        };
        let from = filter.from.map(|day| check_day("from", day)).transpose()?;
        let to = filter.to.map(|day| check_day("to", day)).transpose()?;
        let (before, limit) = (paging.cursor().unwrap_or(i64::MAX), paging.limit());
        let mut keyed = BTreeMap::new();
        for channel in &channels {
            let (first, last) = timely(self.usual_days(tenant, channel)).await?;
            let key = |day: &NaiveDate| {
                (i64::from(day.num_days_from_ce()) << POSITION_BITS) + channel.position
            };
            let days: Vec<NaiveDate> =
                std::iter::successors(Some(to.unwrap_or(last)), NaiveDate::pred_opt)
                    .take_while(|day| *day >= from.unwrap_or(first))
                    .filter(|day| key(day) < before)
                    .take(limit + 1)
                    .collect();
            let described = timely(self.describe_days(tenant, channel, &days)).await?;
            keyed.extend(days.iter().map(key).zip(described));
        }
        let newest = keyed.into_iter().rev().take(limit + 1).collect();
        Ok(Page::cut(newest, limit, |(key, _)| *key).map(|(_, day)| day))
    }

    async fn usual_days(
        &self,
        tenant: TenantId,
        channel: &Tracked<Channel>,
    ) -> Result<(NaiveDate, NaiveDate)> {
        let query = sqlx::query_as(
            "SELECT (SELECT recorded_at FROM events WHERE tenant_id = $1 AND position = $3), now(), min(day), max(through)
             FROM statement_import WHERE tenant_id = $1 AND channel = $2",
        );
        let query = query
            .bind(tenant.0)
            .bind(&channel.config.name)
            .bind(channel.position);
        let (made_at, now, earliest, latest): (_, _, Option<NaiveDate>, Option<NaiveDate>) =
            query.fetch_one(self.store.pool()).await?;
        let zone = calendar::zone(channel)?;
        let (made, yesterday) = (
            day_of(made_at, zone),
            day_of(now, zone) - TimeDelta::days(1),
        );
        Ok((
            earliest.map_or(made, |day| day.min(made)),
            latest.map_or(yesterday, |day| day.max(yesterday)),
        ))
    }

    /// `days` run backwards.
    async fn describe_days(
        &self,
        tenant: TenantId,
        channel: &Channel,
        days: &[NaiveDate],
    ) -> Result<Vec<Day>> {
        let (Some(last), Some(first)) = (days.first(), days.last()) else {
            return Ok(Vec::new());
        };
        let (pool, name) = (self.store.pool(), &channel.config.name);
        let all = imports::between(pool, tenant, name, *first, *last).await?;
        let unmatched = sqlx::query_as(
            "SELECT day, sum(count)::bigint FROM unnest($2::bigint[]) AS import (id), LATERAL (
                SELECT day, count(*) FROM statement_row
                WHERE tenant_id = $1 AND id > import.id AND id < import.id + $3 AND findings IS NOT NULL GROUP BY day
             ) counted GROUP BY day",
        );
        let ids: Vec<i64> = all.iter().map(|filed| filed.id).collect();
        let unmatched = unmatched
            .bind(tenant.0)
            .bind(ids)
            .bind(ID_SPAN)
            .fetch_all(pool)
            .await?;
        let unmatched: BTreeMap<NaiveDate, i64> = unmatched.into_iter().collect();
        let describe = |day: &NaiveDate| {
            let files = imports::in_force(&all, *day);
            let finished = files.iter().filter_map(|filed| {
                Some(DayFile {
                    imported_at: filed.imported_at?,
                    import: filed.import.clone(),
                })
            });
            Day {
                channel: name.clone(),
                day: *day,
                status: status(channel, &files),
                unmatched: unmatched.get(day).copied().unwrap_or(0),
                files: finished.collect(),
            }
        };
        Ok(days.iter().map(describe).collect())
    }
}

fn status(channel: &Channel, files: &[&Filed]) -> DayStatus {
    let is_whole = |coverage| {
        let scopes = || {
            files
                .iter()
                .map(|filed| &filed.import.scope)
                .filter(|scope| scope.covers(coverage))
        };
        let mut collecting = channel
            .merchants
            .iter()
            .filter(|(_, merchant)| merchant.collecting);
        scopes().next().is_some()
            && collecting.all(|(id, _)| scopes().any(|scope| scope.has_merchant(id)))
    };
    if files.is_empty() {
        DayStatus::Missing
    } else if files.iter().any(|filed| filed.imported_at.is_none()) {
        DayStatus::Unfinished
    } else if is_whole(Coverage::Payments) && is_whole(Coverage::Refunds) {
        DayStatus::Imported
    } else {
        DayStatus::Partial
    }
}
