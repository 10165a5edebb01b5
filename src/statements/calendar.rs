//! A channel's days.

use chrono::{NaiveDate, NaiveTime, TimeDelta};
use chrono_tz::Tz;
use counterfoil_aggregates::Timestamp;
use counterfoil_aggregates::channel::Channel;

use crate::{Error, Result};

pub(super) fn zone(channel: &Channel) -> Result<Tz> {
    let name = &channel.config.timezone;
    name.parse()
        .map_err(|_| Error::Internal(format!("this release does not know the time zone {name}")))
}

pub(super) fn day_of(time: Timestamp, zone: Tz) -> NaiveDate {
    time.with_timezone(&zone).date_naive()
}

/// A day's first instant. Where the clocks skip midnight, that is when they resume.
pub(super) fn start_of(day: NaiveDate, zone: Tz) -> Timestamp {
    let midnight = day.and_time(NaiveTime::MIN);
    (0..=24 * 4)
        .map(|quarters| midnight + TimeDelta::minutes(15 * quarters))
        .find_map(|time| time.and_local_timezone(zone).earliest())
        .expect("no zone skips more than a day")
        .to_utc()
}
