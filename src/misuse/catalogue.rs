//! Known attacks and the events that each needs, whichever way they were written.

use std::str::FromStr;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::matcher::Matcher;
use super::{matrix, sigma};
use crate::input::document::DocumentError;
use crate::input::trail::Format;
use crate::input::{self, InputError};
use crate::policy::quote;

/// The name of each catalogue that ships with the program, its text, and the formats that it is for.
pub const BUILT_IN: [(&str, &str, &[Format]); 5] = [
    ("linux-auth", include_str!("../../catalogues/linux-auth.yaml"), &[Format::Syslog, Format::Journald]),
    ("auditd", include_str!("../../catalogues/auditd.yaml"), &[Format::Auditd]),
    ("cloudtrail", include_str!("../../catalogues/cloudtrail.yaml"), &[Format::Cloudtrail]),
    ("kubernetes", include_str!("../../catalogues/kubernetes.yaml"), &[Format::Kubernetes]),
    (
        "decisions",
        include_str!("../../catalogues/decisions.yaml"),
        &[Format::Jsonl, Format::Csv, Format::Opa],
    ),
];

pub(super) const MAX_ATTACKS: usize = 200_000;

#[derive(Debug, thiserror::Error)]
pub enum CatalogueError {
    #[error(transparent)]
    Text(#[from] InputError),
    #[error(transparent)]
    Document(#[from] DocumentError),
    #[error("{}: {message}", quote(entry))]
    Entry { entry: String, message: String },
    #[error("{0}")]
    Whole(String),
}

impl CatalogueError {
    pub(super) fn of(entry: &str, message: impl ToString) -> Self {
        Self::Entry { entry: entry.to_owned(), message: message.to_string() }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Informational,
    Low,
    #[default]
    Medium,
    High,
    Critical,
}

/// A length of time in microseconds, written like `30s`, `15m`, `12h` or `7d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub(super) i64);

impl Span {
    pub(super) const HOUR: Self = Self(3_600_000_000);

    pub(super) fn of_seconds(seconds: u64) -> Self {
        // A century is as good as for ever, and keeps sums of times far from overflowing.
        Self(seconds.min(100 * 366 * 86_400) as i64 * 1_000_000)
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let units = [('s', 1), ('m', 60), ('h', 3_600), ('d', 86_400)];
        let seconds = units.into_iter().find_map(|(unit, seconds)| {
            Some(u64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) * seconds)
        });
        seconds
            .map(Self::of_seconds)
            .ok_or_else(|| format!("{} is not a length of time such as 30s, 15m, 12h or 7d", quote(text)))
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        format!("{}s", span.0 / 1_000_000)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Measure {
    Count,
    /// How many different values these fields have.
    Distinct(Vec<String>),
    Sum(String),
}

/// A row of the matrix: the events that count towards one need, and whose they are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Row {
    pub name: String,
    /// Each event type, with the fields that name its actor. `None` means the event's own actor.
    pub types: Vec<(usize, Option<Vec<String>>)>,
    pub measure: Measure,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Need {
    pub row: usize,
    pub least: u64,
    /// The sum must be above `least`, by however little.
    pub above: bool,
    /// A need that is a correlation of its own has its own window.
    pub window: Option<Span>,
}

/// What is said about an attack, beside what it needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct About {
    pub level: Level,
    /// ATT&CK technique ids.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub techniques: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Of the rule. Some rules' licence requires that a match shows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

#[derive(Debug)]
pub struct Attack {
    pub name: String,
    pub weight: f64,
    pub about: About,
    pub(super) needs: Vec<Need>,
    pub(super) window: Option<Span>,
    pub(super) ordered: bool,
}

pub struct Catalogue {
    pub attacks: Vec<Attack>,
    pub(super) rows: IndexSet<Row>,
    pub(super) matcher: Matcher,
    /// Empty where any format will do.
    pub(super) formats: &'static [Format],
}

impl Catalogue {
    /// Reads a matrix, or Sigma rules.
    pub fn read(bytes: &[u8]) -> Result<Self, CatalogueError> {
        let text = input::text(bytes)?;
        let is_matrix = text.lines().any(|line| line.starts_with("attacks:"))
            || (input::document::is_json(&text)
                && ["\"attacks\"", "attacks:"].iter().any(|key| text.contains(key)));
        let catalogue = if is_matrix { matrix::read(&text) } else { sigma::read(&text) }?;
        match catalogue.attacks.len() {
            1..=MAX_ATTACKS => Ok(catalogue),
            _ => Err(CatalogueError::Whole(format!("a catalogue holds 1 to {MAX_ATTACKS} attacks"))),
        }
    }

    pub fn built_in(name: &str) -> Option<Result<Self, CatalogueError>> {
        let (_, text, formats) = BUILT_IN.iter().find(|(known, ..)| *known == name)?;
        Some(Self::read(text.as_bytes()).map(|catalogue| Self { formats, ..catalogue }))
    }
}
