//! Finds an event's case, action and state, for purpose audits.

use std::borrow::Cow;

use itertools::Itertools;
use rsigma_eval::EventValue;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Body, Entry, Event, Format, event, json};
use crate::input::{InputError, table};
use crate::policy::Text;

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
/// How many of those say outright that they are the case.
const NAMED_AS_CASES: usize = 8;
const ACTION: &[&str] =
    &["action", "activity", "activity name", "concept:name", "task", "attributes.action.name"];
const STATE: &[&str] = &["state", "attributes.resource.state"];
const PHASE: &[&str] = &["lifecycle:transition", "lifecycle"];
/// The phases of XES's standard lifecycle, beside start and complete.
const BOOKKEEPING: [&str; 10] = [
    "schedule",
    "assign",
    "reassign",
    "withdraw",
    "suspend",
    "resume",
    "pi_abort",
    "ate_abort",
    "autoskip",
    "manualskip",
];
/// The outcomes of an AuditEvent that failed, in releases 4 and 5.
const FAILURES: [&str; 5] = ["4", "8", "12", "error", "fatal"];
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Start,
    Complete,
    /// It was denied, it failed, or it is only bookkeeping about an activity.
    Void,
}

/// What an entry says of a step. An unread one may still show its case.
pub struct Placed<'e> {
    pub case: Option<Cow<'e, str>>,
    /// Further cases in which it is a step too.
    pub others: Vec<String>,
    pub action: Option<Cow<'e, str>>,
    pub state: Option<Cow<'e, str>>,
    pub actor: Option<Cow<'e, str>>,
    pub phase: Phase,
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
        Ok(match (entry.file.format, named) {
            (_, [none]) if none.is_empty() => Self::Cells(Vec::new()),
            (Format::Csv, []) => {
                Self::Cells(usual.iter().find_map(|name| header.first_column(name)).into_iter().collect())
            }
            (Format::Csv, _) => Self::Cells(
                named
                    .iter()
                    .map(|name| header.first_column(name).ok_or_else(|| header.lacks(name)))
                    .try_collect()?,
            ),
            (_, []) => Self::Usual(usual),
            _ => Self::Fields(named.to_vec()),
        })
    }

    fn find<'e>(&self, entry: &'e Entry, event: &Event<'e>, joint: &str) -> Option<Cow<'e, str>> {
        let join = |parts: Vec<Cow<'e, str>>| {
            (!parts.is_empty() && parts.iter().all(|part| !part.is_empty())).then(|| parts.join(joint).into())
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

    fn finders(&self, entry: &Entry) -> Result<[Finder; 5], InputError> {
        let named = |role: fn(&StepColumns) -> &Vec<String>| {
            Some(role(self.columns))
                .filter(|named| !named.is_empty())
                .unwrap_or(role(&entry.file.options.steps))
        };
        let header = |names: &[&str]| {
            entry
                .file
                .header
                .iter()
                .find(|own| names.iter().any(|name| table::spelled_alike(own, name)))
                .cloned()
        };
        // Encounters may be numbered for each patient.
        let visit = header(&["patient", "patient id"])
            .zip(header(&["encounter", "encounter id"]))
            .filter(|_| header(&CASE[..NAMED_AS_CASES]).is_none());
        let case = match visit {
            Some(columns) if named(|own| &own.case).is_empty() => {
                Finder::new(entry, &<[_; 2]>::from(columns), CASE)?
            }
            _ => Finder::new(entry, named(|own| &own.case), CASE)?,
        };
        // In process mining a resource is who did it. Elsewhere it is what was accessed.
        let resource = if header(&["activity"]).is_some() { &["resource"][..] } else { &[] };
        let (action, state) = (
            Finder::new(entry, named(|own| &own.action), ACTION)?,
            Finder::new(entry, named(|own| &own.state), STATE)?,
        );
        Ok([case, action, state, Finder::new(entry, &[], PHASE)?, Finder::new(entry, &[], resource)?])
    }

    /// It is an error if a table lacks a named column.
    pub fn place<'e>(
        &mut self,
        entry: &'e Entry,
        event: Option<&Event<'e>>,
    ) -> Result<Placed<'e>, InputError> {
        let (_, [case, action, state, phase, resource]) = match self.file.take() {
            Some(current) if current.0 == entry.file.index => self.file.insert(current),
            _ => self.file.insert((entry.file.index, self.finders(entry)?)),
        };
        let Some(event) = event else {
            let fields = match &entry.body {
                Body::Fields(fields) => fields.iter().map(|(key, value)| event::text(key, value)).collect(),
                _ => json::object(&entry.lines[0].text).unwrap_or_default(),
            };
            let case = case.find(entry, &Event::new(fields, None), JOINT);
            return Ok(Placed {
                case,
                others: Vec::new(),
                action: None,
                state: None,
                actor: None,
                phase: Phase::Complete,
            });
        };
        let (decided, fhir) =
            (event.get("band_name").and_then(|_| event.word("effect")), entry.file.format == Format::Fhir);
        let action = match action {
            // FHIR's own `action` is only a letter for the kind of access.
            Finder::Usual(_) if fhir => event.name.clone(),
            Finder::Usual(_) if decided.is_none() => {
                action.find(entry, event, "+").or_else(|| event.name.clone())
            }
            Finder::Cells(none) if none.is_empty() => event.name.clone(),
            _ => action.find(entry, event, "+"),
        };
        let failed = fhir
            && event.first(&["outcome", "outcome.code.code"]).is_some_and(|code| FAILURES.contains(&&*code));
        let phase = match phase.find(entry, event, "+").map(|phase| phase.to_lowercase()).as_deref() {
            _ if failed || decided.is_some_and(|effect| effect == "deny") => Phase::Void,
            Some(word) if BOOKKEEPING.contains(&word) => Phase::Void,
            Some("start") => Phase::Start,
            _ => Phase::Complete,
        };
        let (by_patient, case) = (fhir && matches!(case, Finder::Usual(_)), case.find(entry, event, JOINT));
        let others = match event.get("patients").filter(|_| by_patient).as_deref() {
            Some(EventValue::Array(all)) => all
                .iter()
                .filter_map(EventValue::as_str)
                .filter(|own| Some(own) != case.as_ref())
                .map(String::from)
                .collect(),
            _ => Vec::new(),
        };
        let actor = event.actor.clone().or_else(|| resource.find(entry, event, "+"));
        Ok(Placed { case, others, action, state: state.find(entry, event, "+"), actor, phase })
    }
}
