//! Accounts for every line of a trail: part of an event, a duplicate, or unread.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry as Slot;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Body, Entry, Event, Format, Line, Options, Reading, TrailError};

const MAX_SAMPLES: usize = 10;
/// Memory holds a few bytes for each event with a source id.
const MAX_IDS: usize = 50_000_000;
/// How much of a line is quoted.
const QUOTED_BYTES: usize = 4_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Input {
    /// Several are joined with `+`.
    pub format: String,
    pub files: u64,
    /// Not counting empty lines, or a table's title and header.
    pub lines: u64,
    pub events: u64,
    /// Records that share a source id with an earlier one.
    pub duplicates: u64,
    pub unread: u64,
    /// Events that have no time.
    pub untimed: u64,
    pub first: Option<DateTime<Utc>>,
    pub last: Option<DateTime<Utc>>,
    /// What was assumed for syslog times without a year: that of the first, and their zone.
    pub year: Option<i32>,
    pub zone: Option<String>,
    /// The first of the unread lines.
    pub samples: Vec<Unread>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Unread {
    pub file: String,
    pub line: u64,
    pub reason: String,
    pub text: String,
}

impl Line {
    /// The text, cut short if it is very long.
    pub fn quoted(&self) -> String {
        let end = self.text.floor_char_boundary(QUOTED_BYTES);
        [&self.text[..end], if end < self.text.len() { "…" } else { "" }].concat()
    }
}

impl Input {
    pub fn formats(&self) -> impl Iterator<Item = Format> {
        self.format.split('+').flat_map(str::parse)
    }

    pub fn add_file(&mut self, reading: &Reading, options: &Options) {
        let format = reading.format.map(|format| format.to_string()).unwrap_or_default();
        let zone = reading.year.map(|_| options.zone.into());
        self.add(Self {
            format,
            files: 1,
            lines: reading.lines,
            year: reading.year,
            zone,
            ..Self::default()
        });
    }

    pub fn add(&mut self, other: Self) {
        self.format = self.formats().chain(other.formats()).collect::<BTreeSet<_>>().iter().join("+");
        (self.files, self.lines, self.events) =
            (self.files + other.files, self.lines + other.lines, self.events + other.events);
        (self.duplicates, self.unread, self.untimed) =
            (self.duplicates + other.duplicates, self.unread + other.unread, self.untimed + other.untimed);
        (self.first, self.last) =
            (self.first.into_iter().chain(other.first).min(), self.last.max(other.last));
        (self.year, self.zone) = (self.year.or(other.year), self.zone.take().or(other.zone));
        self.samples.extend(other.samples.into_iter().take(MAX_SAMPLES - self.samples.len()));
    }

    /// A trail without events is an error, and never "nothing found".
    pub fn require_events(&self) -> Result<(), TrailError> {
        if self.events > 0 { Ok(()) } else { Err(TrailError::Empty(self.samples.first().cloned())) }
    }
}

#[derive(Default)]
pub struct Tally {
    pub input: Input,
    /// The latest stage of each source id.
    pub stages: foldhash::HashMap<u64, u8>,
}

impl Tally {
    /// Counts an entry of the file `name`, and gives its event if it is one.
    pub fn count<'e>(&mut self, entry: &'e Entry, name: &str) -> Result<Option<Event<'e>>, TrailError> {
        let input = &mut self.input;
        let event = match entry.event() {
            Ok(event) => event,
            Err(reason) => {
                let line = &entry.lines[0];
                input.unread +=
                    entry.lines.iter().map(|line| line.text.lines().count().max(1) as u64).sum::<u64>();
                input.samples.extend((input.samples.len() < MAX_SAMPLES).then(|| Unread {
                    file: name.to_owned(),
                    line: line.number,
                    reason,
                    text: line.quoted(),
                }));
                return Ok(None);
            }
        };
        if let Body::Auditd(repeats) = entry.body {
            input.duplicates += repeats;
        }
        match event.id.map(|id| self.stages.entry(id)) {
            Some(Slot::Occupied(mut stage)) => {
                stage.insert(event.stage.max(*stage.get()));
                input.duplicates += 1;
                return Ok(Some(event));
            }
            Some(Slot::Vacant(stage)) => _ = stage.insert(event.stage),
            None => {}
        }
        if self.stages.len() > MAX_IDS {
            return Err(TrailError::TooLarge(format!("a trail holds at most {MAX_IDS} events with ids")));
        }
        input.events += 1;
        input.untimed += u64::from(event.time.is_none());
        (input.first, input.last) =
            (input.first.into_iter().chain(event.time).min(), input.last.max(event.time));
        Ok(Some(event))
    }
}
