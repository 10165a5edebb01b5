//! Works out what a file speaks for. A wrong guess would report a whole day as missing, so doubt is refused.

use std::collections::BTreeSet;

use chrono::{Datelike, NaiveDate, TimeDelta};
use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::statement::Scope;

use super::import::ImportRequest;
use super::read::{Days, Format, Summary};
use super::staging::Staged;
use crate::{Error, Result};

const MAX_DAYS: i64 = 366;
const ONE_DAY: TimeDelta = TimeDelta::days(1);

pub(super) fn of(channel: &Channel, asked: &ImportRequest, staged: &Staged) -> Result<Scope> {
    let summary = &staged.summary;
    let Days { first, last } = days(asked, summary)?;
    check_day("day", first)?;
    if (last - first).num_days() >= MAX_DAYS {
        let problem = format!("a statement must cover at most {MAX_DAYS} days");
        return Err(Error::TooLarge(problem));
    }
    let registered = |id| channel.merchants.contains_key(id);
    let merchants = match &asked.merchant_id {
        Some(id) => BTreeSet::from([id.to_string()]),
        None if summary.rows == 0
            && summary.merchants.is_empty()
            && channel.merchants.len() > 1 =>
        {
            let problem =
                "is required, since the file has no rows and the channel has several merchants";
            return Err(Error::invalid("merchant_id", problem));
        }
        None if !staged.anonymous && summary.merchants.iter().all(registered) => {
            summary.merchants.clone()
        }
        None => BTreeSet::new(),
    };
    Ok(Scope {
        channel: channel.config.name.clone(),
        day: first,
        through: last,
        coverage: summary.coverage,
        merchants,
    })
}

pub(super) fn check_day(field: &str, day: NaiveDate) -> Result<NaiveDate> {
    if (2000..2200).contains(&day.year()) {
        return Ok(day);
    }
    Err(Error::invalid(field, "must be in the years 2000 to 2199"))
}

fn days(asked: &ImportRequest, summary: &Summary) -> Result<Days> {
    let given = match (asked.day, asked.through) {
        (None, None) => None,
        (None, Some(_)) => return Err(Error::invalid("day", "is required with through")),
        (Some(first), Some(last)) if last < first => {
            return Err(Error::invalid("through", "must not be before day"));
        }
        (Some(first), last) => Some(Days {
            first: check_day("day", first)?,
            last: check_day("through", last.unwrap_or(first))?,
        }),
    };
    // Huifu dates a row by its request, which may have been the day before.
    let early = TimeDelta::days(i64::from(summary.format == Format::Huifu));
    let problem = match (summary.stated_days, given, summary.row_days) {
        (Some(stated), Some(given), _) if stated != given => {
            format!(
                "disagrees with the file, which says that it is for {}",
                span(stated)
            )
        }
        (Some(stated), ..) => return Ok(stated),
        (None, Some(given), Some(rows))
            if rows.first > given.last
                || rows.last > given.last + ONE_DAY
                || rows.last < given.first - early =>
        {
            format!(
                "disagrees with the file, whose rows are dated {}",
                span(rows)
            )
        }
        (None, Some(given), _) => return Ok(given),
        (None, None, Some(rows)) if rows.last - rows.first <= early => {
            return Ok(Days {
                first: rows.last,
                ..rows
            });
        }
        (None, None, Some(rows)) => format!(
            "is required, since the rows are dated {}; add through if the file covers several whole days",
            span(rows)
        ),
        (None, None, None) => "is required, since the file has no dates".to_owned(),
    };
    Err(Error::invalid("day", problem))
}

pub(super) fn span(Days { first, last }: Days) -> String {
    if first == last {
        first.to_string()
    } else {
        format!("{first} to {last}")
    }
}
