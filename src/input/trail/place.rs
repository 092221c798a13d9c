//! Finds an event's case, action and state, for purpose audits.

use std::borrow::Cow;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Body, Entry, Event, Format, json};
use crate::input::{InputError, table};
use crate::policy::{Text, choices};

/// The usual names, in lower case, the likeliest first.
const CASE: &[&str] = &[
    "case",
    "case id",
    "caseid",
    "case:concept:name",
    "case:id",
    "case name",
    "trace",
    "trace id",
    "encounter",
    "encounter id",
    "patient",
    "patient id",
    "attributes.resource.id",
];
const ACTION: &[&str] =
    &["action", "activity", "activity name", "concept:name", "task", "attributes.action.name"];
const STATE: &[&str] = &["state", "attributes.resource.state"];
const PHASE: &[&str] = &["lifecycle:transition", "lifecycle"];
/// Between the parts of a case's key. Unlike the `+` that is shown, it is in no real id.
const JOINT: &str = "\u{1f}";

/// The columns, or JSON fields, that make a step. Several are joined with `+`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StepColumns {
    pub case: Vec<String>,
    pub action: Vec<String>,
    /// An empty name says that the log has no states.
    pub state: Vec<String>,
}

impl StepColumns {
    /// Every name by which a table's header may be recognised.
    pub(super) fn wanted(&self) -> impl Iterator<Item = &str> {
        let named = [&self.case, &self.action, &self.state].into_iter().flatten().map(String::as_str);
        named.chain([CASE, ACTION, STATE].into_iter().flatten().copied()).filter(|name| !name.is_empty())
    }
}

pub struct Placed<'e> {
    pub case: Cow<'e, str>,
    pub action: Cow<'e, str>,
    pub state: Option<Cow<'e, str>>,
    pub actor: Option<Cow<'e, str>>,
    pub complete: bool,
    /// It is a request that Riskband denied.
    pub denied: bool,
}

/// Where one role is found in one file.
enum Finder {
    Cells(Vec<usize>),
    Fields(Vec<String>),
    Usual(&'static [&'static str]),
}

impl Finder {
    fn new(entry: &Entry, named: &[String], usual: &'static [&'static str]) -> Result<Self, InputError> {
        let header = &entry.file.header;
        let column = |name: &str| {
            header
                .iter()
                .position(|own| own == name)
                .or_else(|| header.iter().position(|own| table::spelled_alike(own, name)))
        };
        let lacking = |name| {
            let found = choices(header.iter().map(String::as_str));
            InputError::new(format!("the header lacks this column; it has {found}")).in_column(name)
        };
        Ok(match (entry.file.format, named) {
            (_, [none]) if none.is_empty() => Self::Cells(Vec::new()),
            (Format::Csv, []) => {
                Self::Cells(usual.iter().find_map(|name| column(name)).into_iter().collect())
            }
            (Format::Csv, _) => {
                Self::Cells(named.iter().map(|name| column(name).ok_or_else(|| lacking(name))).try_collect()?)
            }
            (_, []) => Self::Usual(usual),
            _ => Self::Fields(named.to_vec()),
        })
    }

    fn find<'e>(&self, entry: &'e Entry, event: &Event<'e>, joint: &str) -> Option<Cow<'e, str>> {
        let join = |parts: Vec<Cow<'e, str>>| {
            parts.iter().any(|part| !part.is_empty()).then(|| parts.join(joint).into())
        };
        match (self, &entry.body) {
            (Self::Cells(columns), Body::Row(cells)) => {
                let cell = |column: &usize| Cow::from(cells.get(*column).map_or("", String::as_str));
                match &columns[..] {
                    [only] => Some(cell(only)).filter(|text| !text.is_empty()),
                    several => join(several.iter().map(cell).collect()),
                }
            }
            (Self::Cells(_), _) => None,
            (Self::Fields(names), _) => {
                join(names.iter().map(|name| json::usual(event, &[name]).unwrap_or_default()).collect())
            }
            (Self::Usual(names), _) => json::usual(event, names),
        }
    }
}

pub struct Placer<'c> {
    columns: &'c StepColumns,
    /// For the file being read: its number, and the finders of case, action, state, phase and resource.
    file: Option<(usize, [Finder; 5])>,
}

impl<'c> Placer<'c> {
    pub fn new(columns: &'c StepColumns) -> Self {
        Self { columns, file: None }
    }

    /// A case's key as people see it.
    pub fn shown(key: &str) -> Text {
        if key.contains(JOINT) { key.replace(JOINT, "+").into() } else { key.into() }
    }

    /// The step, or the role that the event lacks. It is an error if a table lacks a named column.
    pub fn place<'e>(
        &mut self,
        entry: &'e Entry,
        event: &Event<'e>,
    ) -> Result<Result<Placed<'e>, &'static str>, InputError> {
        let (_, [case, action, state, phase, resource]) = match &mut self.file {
            Some(current) if current.0 == entry.file.index => current,
            stale => {
                let finder = |role: fn(&StepColumns) -> &Vec<String>, usual| {
                    let named = Some(role(self.columns)).filter(|named| !named.is_empty());
                    Finder::new(entry, named.unwrap_or(role(&entry.file.options.steps)), usual)
                };
                let (case, action) = (finder(|own| &own.case, CASE)?, finder(|own| &own.action, ACTION)?);
                // In process mining a resource is who did it. Elsewhere it is what was accessed.
                let mined = entry.file.header.iter().any(|name| table::spelled_alike(name, "activity"));
                stale.insert((
                    entry.file.index,
                    [
                        case,
                        action,
                        finder(|own| &own.state, STATE)?,
                        Finder::new(entry, &[], PHASE)?,
                        Finder::new(entry, &[], if mined { &["resource"] } else { &[] })?,
                    ],
                ))
            }
        };
        let Some(case) = case.find(entry, event, JOINT) else { return Ok(Err("case")) };
        let decided = event.get("band_name").and_then(|_| event.word("effect"));
        let action = match action {
            // FHIR's own `action` is only a letter for the kind of access.
            Finder::Usual(_) if entry.file.format == Format::Fhir => event.name.clone(),
            Finder::Usual(_) if decided.is_none() => {
                action.find(entry, event, "+").or_else(|| event.name.clone())
            }
            Finder::Cells(none) if none.is_empty() => event.name.clone(),
            _ => action.find(entry, event, "+"),
        };
        let Some(action) = action else { return Ok(Err("action")) };
        Ok(Ok(Placed {
            case,
            action,
            state: state.find(entry, event, "+"),
            actor: event.actor.clone().or_else(|| resource.find(entry, event, "+")),
            complete: phase
                .find(entry, event, "+")
                .is_none_or(|phase| phase.eq_ignore_ascii_case("complete")),
            denied: decided.is_some_and(|effect| effect == "deny"),
        }))
    }
}
