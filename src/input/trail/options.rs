//! What a user can say about how to read a file.

use std::collections::BTreeMap;
use std::str::FromStr;

use chrono::{DateTime, FixedOffset, NaiveDateTime, TimeDelta, TimeZone, Utc};
use serde::{Deserialize, Serialize};

use super::{Format, StepColumns};
use crate::policy::{DateOrder, quote};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub format: Option<Format>,
    /// The column, or JSON field, that plays a role.
    pub columns: BTreeMap<Role, String>,
    #[serde(default)]
    pub steps: StepColumns,
    /// Of the first time in a syslog file that gives no years.
    pub year: Option<i32>,
    /// Of times that give none.
    pub zone: Zone,
    pub dates: Option<DateOrder>,
}

impl Options {
    pub fn name(&mut self, column: Column) {
        match column {
            Column::Role(role, name) => _ = self.columns.insert(role, name),
            Column::Case(name) => self.steps.case.push(name),
            Column::Action(name) => self.steps.action.push(name),
            Column::State(name) => self.steps.state.push(name),
        }
    }

    pub fn year(text: &str) -> Result<i32, String> {
        text.parse()
            .ok()
            .filter(|year| (1970..=9000).contains(year))
            .ok_or_else(|| format!("{} is not a year such as 2026", quote(text)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Time,
    Actor,
    /// The name that a matrix catalogue knows an event by.
    Event,
    /// Events that share one are duplicates.
    Id,
    /// How many times the event happened.
    Count,
}

impl Role {
    pub(super) const ALL: [Self; 5] = [Self::Time, Self::Actor, Self::Event, Self::Id, Self::Count];

    /// The usual names, in lower case, the likeliest first. A plain `id` or Windows's `EventID` may
    /// well repeat, and a `count` may count anything, so those are used only when the user names them.
    pub(super) fn usual(self) -> &'static [&'static str] {
        match self {
            Self::Time => &[
                "time",
                "timestamp",
                "@timestamp",
                "datetime",
                "date time",
                "event time",
                "eventtime",
                "time:timestamp",
                "ts",
                "created",
                "created at",
                "timecreated",
                "date",
                "complete timestamp",
                "start timestamp",
                "start time",
            ],
            Self::Actor => &[
                "actor",
                "user",
                "username",
                "user name",
                "user.name",
                "user id",
                "userid",
                "subject",
                "subject.id",
                "principal",
                "account",
                "org:resource",
                "source ip",
                "src ip",
                "source.ip",
                "ip",
                "org:group",
            ],
            Self::Event => &[
                "event",
                "event type",
                "event name",
                "eventname",
                "event.action",
                "action",
                "activity",
                "concept:name",
                "operation",
                "type",
            ],
            Self::Id => &["uuid", "event uuid", "event.id"],
            Self::Count => &[],
        }
    }
}

/// A column and its role, written `ROLE=NAME`.
#[derive(Clone, Debug)]
pub enum Column {
    Role(Role, String),
    Case(String),
    Action(String),
    State(String),
}

impl FromStr for Column {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.split_once('=').and_then(|(role, name)| match role {
            "case" => Some(Self::Case(name.to_owned())),
            "action" => Some(Self::Action(name.to_owned())),
            "state" => Some(Self::State(name.to_owned())),
            _ => Some(Self::Role(role.parse().ok()?, name.to_owned())),
        });
        parsed.ok_or_else(|| {
            format!(
                "{} is not ROLE=NAME, with the role time, actor, event, id, count, case, action or state",
                quote(text)
            )
        })
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Zone {
    Named(chrono_tz::Tz),
    Offset(FixedOffset),
}

impl Default for Zone {
    fn default() -> Self {
        Self::Named(chrono_tz::UTC)
    }
}

impl Zone {
    /// The earlier of two moments where clocks go back. A time that they skip counts as an hour later.
    pub fn resolve(self, local: NaiveDateTime) -> Option<DateTime<Utc>> {
        match self {
            Self::Named(chrono_tz::UTC) => Some(local.and_utc()),
            Self::Offset(offset) => Some(offset.from_local_datetime(&local).single()?.to_utc()),
            Self::Named(zone) => {
                let at = |local| zone.from_local_datetime(&local).earliest();
                Some(at(local).or_else(|| at(local.checked_add_signed(TimeDelta::hours(1))?))?.to_utc())
            }
        }
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // An unescaped `+` in a query string arrives as a space.
        let offset = || text.replace(' ', "+").parse().map(Self::Offset).ok();
        text.parse()
            .map(Self::Named)
            .ok()
            .or_else(offset)
            .ok_or_else(|| format!("{} is not a zone such as Europe/Oslo or +01:00", quote(text)))
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        match zone {
            Zone::Named(zone) => zone.to_string(),
            Zone::Offset(offset) => offset.to_string(),
        }
    }
}
