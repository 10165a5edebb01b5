//! Amounts, times and numbers as channels and spreadsheets write them.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeZone, Utc};
use chrono_tz::Tz;
use rust_decimal::Decimal;

/// Amounts are worked on as whole millionths.
pub const SCALE: u32 = 6;
const MAX_WHOLE_DIGITS: usize = 12;
const SPREADSHEET_DIGITS: usize = 15;
/// Long enough that no real serial ends in this many zeros.
const MIN_ZEROED_DIGITS: usize = 24;
/// Those that have four digits in every zone.
const YEARS: std::ops::Range<i32> = 1001..9999;
const NOT_AN_AMOUNT: &str = "is not an amount below 10^12, such as 1234.50";
const NOT_A_TIME: &str = "is not a time such as 2026-03-09 14:05:00";

pub type Parsed<T> = Result<T, &'static str>;

/// A cell without its padding, or the marks that stop a spreadsheet from seeing a number.
pub fn bare(cell: &str) -> &str {
    let cell = cell.trim();
    match cell.as_bytes().first() {
        Some(b'`' | b'\'') => cell[1..].trim_start(),
        Some(b'=' | b'"') => cell.trim_matches(['=', '"', '`']).trim(),
        _ => cell,
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether a spreadsheet has kept only the first digits, as in `4.2E+27`.
pub fn is_ruined(number: &str) -> bool {
    match number.as_bytes() {
        [b'0'..=b'9', b'.' | b',' | b'E' | b'e', ..] => {
            number
                .split_once(['E', 'e'])
                .is_some_and(|(mantissa, exponent)| {
                    is_digits(mantissa.get(2..).unwrap_or_default())
                        && (mantissa.len() > 1 || exponent.starts_with('+'))
                        && exponent.parse::<u8>().is_ok()
                })
        }
        [.., b'0'] if number.len() >= MIN_ZEROED_DIGITS => {
            let kept = number.trim_end_matches('0');
            (SPREADSHEET_DIGITS - 2..=SPREADSHEET_DIGITS).contains(&kept.len()) && is_digits(kept)
        }
        _ => false,
    }
}

pub fn decimal(millionths: i128, min_scale: u32) -> Decimal {
    let mut number = Decimal::from_i128_with_scale(millionths, SCALE).normalize();
    number.rescale(number.scale().max(min_scale));
    number
}

fn plain_millionths(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let point = unsigned.iter().position(|byte| *byte == b'.');
    let (whole, fraction) = point.map_or((unsigned, &[][..]), |at| {
        (&unsigned[..at], &unsigned[at + 1..])
    });
    if !(1..=MAX_WHOLE_DIGITS).contains(&whole.len()) || (point.is_some() && fraction.is_empty()) {
        return None;
    }
    let padding = 10_i64.pow(SCALE.checked_sub(fraction.len() as u32)?);
    let value = i64::try_from(digits(whole)?).ok()? * 10_i64.pow(SCALE)
        + i64::try_from(digits(fraction)?).ok()? * padding;
    Some(if text.starts_with('-') { -value } else { value })
}

/// Callers pass few enough digits for a `u64`.
fn digits(bytes: &[u8]) -> Option<u64> {
    bytes.iter().try_fold(0, |value, byte| {
        byte.is_ascii_digit()
            .then(|| value * 10 + u64::from(byte - b'0'))
    })
}

pub fn millionths(text: &str) -> Parsed<i64> {
    plain_millionths(text).map_or_else(|| formatted_millionths(text), Ok)
}

/// An amount with a symbol, grouped thousands, a decimal comma or an accountant's minus.
fn formatted_millionths(text: &str) -> Parsed<i64> {
    let text = text
        .replace(['¥', '￥', '$', '€', '£', '元'], "")
        .replace('−', "-");
    let text = text.trim();
    let negated = text
        .strip_prefix('-')
        .or_else(|| text.strip_suffix('-'))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let text = negated
        .unwrap_or(text.strip_prefix('+').unwrap_or(text))
        .trim();
    let (whole, fraction) = match text.rfind(['.', ',']) {
        Some(at) if !text[..at].contains(&text[at..=at]) => (&text[..at], &text[at + 1..]),
        _ => (text, "0"),
    };
    if fraction.len() == 3 && whole.len() <= 3 && whole != "0" && text.contains(',') {
        return Err(
            "is ambiguous: its comma may mark thousands or decimals; write 1234.00 or 1.234",
        );
    }
    let groups: Vec<_> = whole
        .split([',', '.', ' ', '\'', '\u{a0}', '\u{202f}'])
        .collect();
    if groups[1..].iter().any(|group| group.len() != 3) || !is_digits(groups[0]) {
        return Err(NOT_AN_AMOUNT);
    }
    let value =
        plain_millionths(&format!("{}.{fraction}", groups.concat())).ok_or(NOT_AN_AMOUNT)?;
    Ok(if negated.is_some() { -value } else { value })
}

/// The instant and its day in `days_in`. A time without an offset is in `written_in`.
pub fn time(text: &str, written_in: Tz, days_in: Tz) -> Parsed<(DateTime<Utc>, NaiveDate)> {
    let in_zone = |time: DateTime<Utc>| (time, time.with_timezone(&days_in).date_naive());
    let local = match fixed_width_time(text.as_bytes()) {
        Some(local) => local,
        None => match text.parse::<DateTime<Utc>>() {
            Ok(time) if YEARS.contains(&time.year()) => return Ok(in_zone(time)),
            Ok(_) => return Err(NOT_A_TIME),
            Err(_) => {
                let (date, clock) = text.split_once([' ', 'T']).unwrap_or((text, "0:00"));
                let clock = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
                    .iter()
                    .find_map(|form| NaiveTime::parse_from_str(clock, form).ok());
                day(date)?.and_time(clock.ok_or(NOT_A_TIME)?)
            }
        },
    };
    let time = written_in.from_local_datetime(&local).earliest();
    let time = time
        .ok_or("does not exist in the channel's time zone")?
        .to_utc();
    Ok(if written_in == days_in {
        (time, local.date())
    } else {
        in_zone(time)
    })
}

/// The forms that channels write, read without a format string because every row has one.
fn fixed_width_time(text: &[u8]) -> Option<NaiveDateTime> {
    let [month, day, hour, minute, second] = match text.len() {
        19 if [4, 7, 10, 13, 16].map(|at| text[at]) == *b"-- ::" => [5, 8, 11, 14, 17],
        14 => [4, 6, 8, 10, 12],
        _ => return None,
    };
    let pair = |at: usize| Some(digits(&text[at..at + 2])? as u32);
    let date = NaiveDate::from_ymd_opt(digits(&text[..4])? as i32, pair(month)?, pair(day)?)?;
    date.and_hms_opt(pair(hour)?, pair(minute)?, pair(second)?)
        .filter(|_| YEARS.contains(&date.year()))
}

pub fn day(text: &str) -> Parsed<NaiveDate> {
    let (year, month, day) = if text.len() == 8 && is_digits(text) {
        (&text[..4], &text[4..6], &text[6..])
    } else {
        let mut parts = text
            .trim_end_matches('日')
            .splitn(3, ['-', '/', '.', '年', '月']);
        let mut part = || parts.next().ok_or(NOT_A_TIME);
        let (first, second, third) = (part()?, part()?, part()?);
        let is_month = |part: &str| part.parse::<u32>().is_ok_and(|number| number <= 12);
        match (first.len(), is_month(first), is_month(second)) {
            (4, ..) => (first, second, third),
            (_, true, true) if first != second => {
                return Err("is ambiguous: the day or the month may come first; write 2026-03-09");
            }
            (_, true, _) => (third, first, second),
            _ => (third, second, first),
        }
    };
    let date =
        || NaiveDate::from_ymd_opt(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?);
    date()
        .filter(|date| YEARS.contains(&date.year()))
        .ok_or(NOT_A_TIME)
}
