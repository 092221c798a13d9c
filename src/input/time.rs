//! Times as exports spell them.

use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, FixedOffset, NaiveDateTime, NaiveTime, Utc};
use std::sync::LazyLock;

use super::trail::Zone;
use crate::policy::{DateOrder, quote};

type Format = Vec<Item<'static>>;

fn formats(patterns: &[&'static str]) -> Vec<Format> {
    patterns.iter().map(|pattern| StrftimeItems::new(pattern).collect()).collect()
}

static PLAIN_DATES: LazyLock<Vec<Format>> = LazyLock::new(|| {
    formats(&[
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%d/%B/%Y",
        "%d/%B/%y",
        "%d-%B-%Y",
        "%d-%B-%y",
        "%d %B %Y",
        "%d %B %y",
        "%B %d, %Y",
        "%B %d %Y",
        "%A, %d %B %Y",
        "%A, %B %d, %Y",
        "%Y%m%d",
    ])
});
static DAY_FIRST: LazyLock<Vec<Format>> =
    LazyLock::new(|| formats(&["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d.%m.%Y", "%d.%m.%y"]));
static MONTH_FIRST: LazyLock<Vec<Format>> = LazyLock::new(|| formats(&["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"]));
static CLOCKS: LazyLock<Vec<Format>> =
    LazyLock::new(|| formats(&["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M", "%H%M%S"]));

/// Every way to read `text`: one, or two where day and month can be swapped.
fn readings(text: &str, zone: Zone) -> [Option<DateTime<Utc>>; 2] {
    let exact = DateTime::parse_from_rfc3339(text).ok().map(|time| time.to_utc());
    match exact
        .or_else(|| packed(text, zone))
        .or_else(|| epoch(text))
        .or_else(|| spelled(text, &PLAIN_DATES, zone))
    {
        Some(time) => [Some(time); 2],
        None => [spelled(text, &DAY_FIRST, zone), spelled(text, &MONTH_FIRST, zone)],
    }
}

/// Digits alone, down to the minute or the second. As milliseconds, they would all lie in 1976.
fn packed(text: &str, zone: Zone) -> Option<DateTime<Utc>> {
    let format = match text.len() {
        12 => "%Y%m%d%H%M",
        14 => "%Y%m%d%H%M%S",
        _ => return None,
    };
    let time = NaiveDateTime::parse_from_str(text, format).ok()?;
    (1970..2100).contains(&time.year()).then(|| zone.resolve(time))?
}

/// Seconds, milliseconds, microseconds or nanoseconds since 1970, for the years 1973 to 2286.
fn epoch(text: &str) -> Option<DateTime<Utc>> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let count: i64 = whole.parse().ok().filter(|count| *count > 0)?;
    match whole.len() {
        9 | 10 => DateTime::from_timestamp(count, format!("{fraction:0<9.9}").parse().ok()?),
        12 | 13 => DateTime::from_timestamp_millis(count),
        15 | 16 => DateTime::from_timestamp_micros(count),
        18 | 19 => Some(DateTime::from_timestamp_nanos(count)),
        _ => None,
    }
}

fn spelled(text: &str, dates: &[Format], zone: Zone) -> Option<DateTime<Utc>> {
    fn start<'t>(text: &'t str, format: &Format) -> Option<(Parsed, &'t str)> {
        let mut parsed = Parsed::new();
        let rest = chrono::format::parse_and_remainder(&mut parsed, text, format.iter()).ok()?;
        Some((parsed, rest))
    }
    dates.iter().filter_map(|format| start(text, format)).find_map(|(parsed, rest)| {
        // `%Y` also takes two digits, which would put 24 in the first century.
        let date = parsed.to_naive_date().ok().filter(|date| (1000..=9999).contains(&date.year()))?;
        if rest.is_empty() {
            return zone.resolve(date.and_time(NaiveTime::MIN));
        }
        let rest = rest.strip_prefix([' ', 'T', ',', ':'])?.trim_start();
        CLOCKS.iter().filter_map(|format| start(rest, format)).find_map(|(parsed, written)| {
            let local = date.and_time(parsed.to_naive_time().ok()?);
            let offset: FixedOffset =
                match written.trim().trim_start_matches("UTC").trim_start_matches("GMT") {
                    "" if written.trim().is_empty() => return zone.resolve(local),
                    "" | "Z" => "+00:00".parse(),
                    hours if hours.len() == 3 => format!("{hours}:00").parse(),
                    offset => offset.parse(),
                }
                .ok()?;
            Zone::Offset(offset).resolve(local)
        })
    })
}

/// The order that `text` proves, as 25/01/2026 does.
pub fn order(text: &str) -> Option<DateOrder> {
    match readings(text, Zone::default()) {
        [Some(_), None] => Some(DateOrder::DayFirst),
        [None, Some(_)] => Some(DateOrder::MonthFirst),
        _ => None,
    }
}

pub fn is_time(text: &str) -> bool {
    readings(text, Zone::default()) != [None, None]
}

/// Whether a time lies in the years that logs and the store both handle.
pub fn is_plausible(time: &DateTime<Utc>) -> bool {
    (1000..=9999).contains(&time.year())
}

pub fn read(text: &str, order: Option<DateOrder>) -> Result<DateTime<Utc>, String> {
    read_in(text, order, Zone::default())
}

/// Reads a time, which is in `zone` unless it gives its own.
pub fn read_in(text: &str, order: Option<DateOrder>, zone: Zone) -> Result<DateTime<Utc>, String> {
    match (readings(text, zone), order) {
        ([None, None], _) => {
            Err(format!("{} is not a time; write it like 2026-01-31 or 2026-01-31T09:30:00Z", quote(text)))
        }
        ([Some(time), _], Some(DateOrder::DayFirst)) | ([_, Some(time)], Some(DateOrder::MonthFirst)) => {
            Ok(time)
        }
        (_, Some(_)) => {
            Err(format!("{} has day and month in another order than the other dates", quote(text)))
        }
        ([Some(one), Some(other)], None) if one != other => Err(format!(
            "{} may have the day or the month first; set dates to day-first or month-first",
            quote(text)
        )),
        ([Some(time), _] | [_, Some(time)], None) => Ok(time),
    }
}

/// A time that a person gave as a filter.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Moment(pub DateTime<Utc>);

impl TryFrom<String> for Moment {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // An unescaped `+` in a query string arrives as a space.
        read(&text, None).or_else(|error| read(&text.replace(' ', "+"), None).map_err(|_| error)).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_give_the_same_time() {
        let expected = read("2026-01-25T15:04:00Z", None);
        assert!(expected.is_ok());
        for text in [
            "2026-01-25 15:04",
            "2026-01-25 16:04:00+01",
            "2026/01/25 15:04:00 UTC",
            "25.01.2026 15:04",
            "1/25/26 3:04 PM",
            "25/Jan/26 3:04 PM",
            "January 25, 2026 15:04",
            "Sun, 25 Jan 2026 10:04:00 -0500",
            "1769353440",
            "1769353440000",
        ] {
            assert_eq!(read(text, None), expected, "{text}");
        }
    }

    #[test]
    fn an_ambiguous_date_needs_an_order() {
        assert!(read("01/02/2026", None).is_err_and(|message| message.contains("day-first")));
        assert_eq!(read("01/02/2026", Some(DateOrder::DayFirst)), read("2026-02-01", None));
        assert_eq!(read("01/02/2026", order("01/25/2026")), read("2026-01-02", None));
        assert!(read("25/01/2026", Some(DateOrder::MonthFirst)).is_err());
    }
}
