//! Syslog: RFC 3164, RFC 5424 and rsyslog's file format.

use std::borrow::Cow;
use std::io::BufRead;
use std::rc::Rc;

use chrono::{DateTime, Datelike, Days, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use indexmap::IndexMap;

use super::frame::{Fault, Lines};
use super::{Body, Event, File, Line, Reader, Zone, linux};
use crate::input::time;

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const MAX_PRIORITY: u8 = 191;
/// A message goes on over at most this many lines.
const MAX_LINES: usize = 200;
/// Past this, the hosts' last messages are forgotten.
const MAX_REMEMBERED_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub struct Message {
    time: DateTime<Utc>,
    host: Option<String>,
    program: Option<String>,
    text: String,
    count: u64,
}

/// Gives years to times that have none, so that time moves on across New Year and from file to file.
#[derive(Default)]
pub struct Calendar {
    /// The time before.
    pub last: Option<NaiveDateTime>,
    given: Option<i32>,
    pub(super) first_year: Option<i32>,
}

impl Calendar {
    pub(super) fn begin(&mut self, year: Option<i32>) {
        (self.given, self.first_year) = (year, None);
    }

    fn place(&mut self, month: u32, day: u64, clock: NaiveTime) -> Option<NaiveDateTime> {
        // Counting days makes a 29 February in the wrong year the day after the 28th.
        let at = |year| {
            Some(
                NaiveDate::from_ymd_opt(year, month, 1)?
                    .checked_add_days(Days::new(day - 1))?
                    .and_time(clock),
            )
        };
        let first_from = |earliest: NaiveDateTime| {
            (earliest.year()..=earliest.year() + 1).filter_map(at).find(|time| *time >= earliest)
        };
        let time = match (self.first_year, self.given, self.last) {
            (Some(_), _, Some(last)) => first_from(last - TimeDelta::days(60)),
            // Rotated files come in any order. One that lies across New Year from a given year is its neighbour.
            (_, Some(year), last)
                if last.is_none_or(|last| {
                    at(year).is_some_and(|time| (time - last).abs() < TimeDelta::days(183))
                }) =>
            {
                at(year)
            }
            (_, _, Some(last)) => first_from(last - TimeDelta::days(183)),
            _ => first_from(Utc::now().naive_utc() - TimeDelta::days(364)),
        }?;
        self.first_year.get_or_insert(time.year());
        self.last = Some(time);
        Some(time)
    }
}

fn word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(' ');
    text.split_once(' ').unwrap_or((text, ""))
}

/// The time at the start of `text`, and what follows it.
fn stamp<'t>(text: &'t str, calendar: &mut Calendar, zone: Zone) -> Option<(DateTime<Utc>, &'t str)> {
    let (first, rest) = word(text);
    let Some(month) = MONTHS.iter().position(|month| month.eq_ignore_ascii_case(first)) else {
        let full = first.len() >= 19 && first.as_bytes()[10] == b'T';
        return Some((full.then(|| time::read_in(first, None, zone).ok())??, rest));
    };
    let (day, rest) = word(rest);
    let (clock, rest) = word(rest);
    let (day, clock) =
        (day.parse().ok().filter(|day| (1..=31).contains(day))?, clock.trim_end_matches(':').parse().ok()?);
    Some((zone.resolve(calendar.place(month as u32 + 1, day, clock)?)?, rest))
}

/// Skips RFC 5424's structured data: a hyphen, or bracketed elements in whose values `]` is escaped.
fn after_data(text: &str) -> &str {
    let mut ends = text
        .match_indices(']')
        .map(|(at, _)| at)
        .filter(|at| !text[..*at].ends_with('\\') && !text[at + 1..].starts_with('['));
    if text.starts_with('[') { ends.next().map_or("", |end| &text[end + 1..]) } else { word(text).1 }
}

/// Drops the codes that `grep --color` adds, and no others, with which a user's name could hide the rest.
fn uncoloured(line: &str) -> Cow<'_, str> {
    let Some((first, rest)) = line.split_once("\x1b[") else { return line.into() };
    let after_code = |part: &'_ str| {
        part.find(|c: char| !c.is_ascii_digit() && c != ';')
            .filter(|at| part[*at..].starts_with(['m', 'K']))
            .map_or(0, |at| at + 1)
    };
    rest.split("\x1b[").fold(first.to_owned(), |text, part| text + &part[after_code(part)..]).into()
}

fn parse(line: &str, calendar: &mut Calendar, zone: Zone) -> Option<Message> {
    let line = &*uncoloured(line);
    let line = match line.strip_prefix('<') {
        Some(rest) => {
            rest.split_once('>')
                .filter(|(priority, _)| priority.parse().is_ok_and(|priority: u8| priority <= MAX_PRIORITY))?
                .1
        }
        None => line,
    };
    let (time, rest) = stamp(line.strip_prefix("1 ").unwrap_or(line), calendar, zone)?;
    let (first, after_first) = word(rest);
    let (second, after_second) = word(after_first);
    let (host, program, text) = match (first.strip_suffix(':'), second.strip_suffix(':')) {
        _ if line.starts_with("1 ") => (Some(first), Some(second), after_data(word(word(after_second).1).1)),
        (Some(tag), _) => (None, Some(tag), after_first),
        (_, Some(tag)) => (Some(first), Some(tag), after_second),
        _ => (Some(first), None, after_first),
    };
    let named = |name: Option<&str>| name.filter(|name| !name.starts_with('-')).map(str::to_owned);
    let program = program.map(|tag| tag.split('[').next().unwrap_or(tag));
    Some(Message { time, host: named(host), program: named(program), text: text.trim().to_owned(), count: 1 })
}

pub fn is_message(line: &str) -> bool {
    parse(line, &mut Calendar::default(), Zone::default()).is_some()
}

/// Whether a line that is no message belongs to the one before. One that has a clock time or a
/// priority is a damaged message of its own.
fn continues(line: &str) -> bool {
    let clock = |part: &[u8]| {
        part[2] == b':' && part[5] == b':' && [0, 1, 3, 4, 6, 7].iter().all(|at| part[*at].is_ascii_digit())
    };
    !line.starts_with('<')
        && !line.as_bytes()[..line.len().min(40)].windows(8).any(clock)
        && !line.contains('\u{fffd}')
}

/// Each host's last message, which a later line may say was repeated.
#[derive(Default)]
pub struct Previous {
    by_host: IndexMap<Option<String>, Message, foldhash::fast::RandomState>,
    latest: usize,
    bytes: usize,
}

impl Previous {
    /// Unfolds a line that says that a message was repeated.
    fn unfold(&mut self, mut message: Message) -> Body {
        let count = |text: &str| text.parse::<u32>().ok().map(u64::from);
        if let Some(rest) = message.text.trim_matches(['-', ' ']).strip_prefix("last message repeated ")
            && let Some(count) = count(word(rest).0)
            && (message.program.is_none() || message.host.is_none())
        {
            let own = if message.host.is_some() {
                self.by_host.get_index_of(&message.host)
            } else {
                Some(self.latest)
            };
            return match own.and_then(|index| self.by_host.get_index(index)) {
                Some((_, previous)) => {
                    Body::Syslog(Message { time: message.time, count, ..previous.clone() })
                }
                None => Body::Unread("it repeats a message that is not in the trail"),
            };
        }
        if let Some((times, text)) =
            message.text.strip_prefix("message repeated ").and_then(|rest| rest.split_once(" times: ["))
            && let Some(count) = count(times)
        {
            message =
                Message { text: text.strip_suffix(']').unwrap_or(text).trim().to_owned(), count, ..message };
        }
        if self.bytes > MAX_REMEMBERED_BYTES {
            *self = Self::default();
        }
        let (index, before) = self.by_host.insert_full(message.host.clone(), message.clone());
        (self.latest, self.bytes) =
            (index, self.bytes + message.bytes() - before.map_or(0, |before| before.bytes()));
        Body::Syslog(message)
    }
}

impl Message {
    fn bytes(&self) -> usize {
        let names = [&self.host, &self.host, &self.program].into_iter().flatten().map(String::len);
        2 * size_of::<Self>() + self.text.len() + names.sum::<usize>()
    }

    pub fn event(&self) -> Event<'_> {
        let mut event = Event { count: self.count, ..Event::new(Vec::new(), Some(self.time)) };
        linux::describe(
            &mut event,
            self.host.as_ref().map(Into::into),
            self.program.as_ref().map(Into::into),
            (&self.text).into(),
        );
        event
    }
}

impl Reader<'_> {
    pub(super) fn syslog(&mut self, file: &Rc<File>, lines: &mut Lines<impl BufRead>) -> Result<(), Fault> {
        let mut open: Option<(Vec<Line>, Message)> = None;
        loop {
            let line = lines.next()?.filter(|_| !self.stopped);
            let message = line
                .as_ref()
                .filter(|line| !line.is_cut_short())
                .and_then(|line| parse(&line.text, &mut self.calendar, file.options.zone));
            if let (Some((parts, open)), Some(line), None) = (&mut open, &line, &message)
                && parts.len() < MAX_LINES
                && continues(&line.text)
                // Only a logger that keeps line breaks writes further lines: indented, or in RFC 5424.
                && (line.text.starts_with([' ', '\t']) || parts[0].text.starts_with('<'))
            {
                open.text.extend(["\n", &line.text]);
                parts.push(line.clone());
                continue;
            }
            if let Some((parts, message)) = open.take() {
                let body = self.previous.unfold(message);
                self.emit(file, parts, body)?;
            }
            match (line, message) {
                (None, _) => return Ok(()),
                (Some(line), Some(message)) => open = Some((vec![line], message)),
                (Some(line), None) => self.emit(
                    file,
                    vec![line],
                    Body::Unread("not a syslog message: it does not start with a time"),
                )?,
            }
        }
    }
}
