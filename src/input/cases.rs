//! A log as cases: who did what, in which order.

use std::ops::ControlFlow;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::Deserialize;
use utoipa::ToSchema;

use super::json::Word;
use super::names::Names;
use super::time::Moment;
use super::trail::{Input, Placer, StepColumns, Trail, TrailError};
use crate::policy::Text;

/// Each takes about 64 bytes of memory.
const MAX_STEPS: usize = 50_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Step {
    case: u32,
    pub action: u32,
    pub state: Option<u32>,
    pub actor: Option<u32>,
    pub time: Option<DateTime<Utc>>,
    pub file: u32,
    /// 0 if it came from no file.
    pub line: u64,
    /// False for the start, or another early phase, of an activity.
    complete: bool,
}

pub struct Case<'c> {
    pub id: Text,
    pub steps: &'c [Step],
}

#[derive(Debug, Default)]
pub struct Cases {
    pub actions: Names,
    pub states: Names,
    pub actors: Names,
    pub files: Vec<Arc<str>>,
    pub input: Option<Input>,
    ids: Vec<Text>,
    /// By case, and within each in order.
    steps: Vec<Step>,
    /// How many events lack a case or an action, and where the first of them is.
    unplaced: (u64, String),
    denied: u64,
    phases: usize,
}

/// A case as it comes in a request.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Behaviour {
    /// The default is its position, from 0.
    #[schema(value_type = Option<String>)]
    case: Option<Word>,
    steps: Vec<GivenStep>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GivenStep {
    #[schema(value_type = Option<String>)]
    state: Option<Word>,
    #[schema(value_type = String)]
    action: Word,
    #[schema(value_type = Option<String>)]
    actor: Option<Word>,
    #[schema(value_type = Option<DateTime<Utc>>)]
    time: Option<Moment>,
}

impl Cases {
    /// Each behaviour is a case, with its steps in the order given. The error is the field that is empty.
    pub fn given(behaviours: &[Behaviour]) -> Result<Self, String> {
        let mut cases = Self::default();
        for (case, Behaviour { case: id, steps }) in (0u32..).zip(behaviours) {
            if steps.is_empty() {
                return Err(format!("behaviours[{case}].steps"));
            }
            cases.ids.push(id.as_ref().map_or_else(|| case.to_string().into(), Word::text));
            cases.steps.extend(steps.iter().map(|step| Step {
                case,
                action: cases.actions.add(&step.action.text()),
                state: step.state.as_ref().map(|state| cases.states.add(&state.text())),
                actor: step.actor.as_ref().map(|actor| cases.actors.add(&actor.text())),
                time: step.time.map(|time| time.0),
                file: 0,
                line: 0,
                complete: true,
            }));
        }
        if cases.ids.is_empty() { Err("behaviours".to_owned()) } else { Ok(cases) }
    }

    /// `columns` go before those that the files were given. `watcher` hears how many entries are read.
    pub fn read(
        trail: &Trail,
        columns: &StepColumns,
        watcher: &dyn Fn(u64) -> ControlFlow<()>,
    ) -> Result<Self, TrailError> {
        let files = trail.sources.iter().map(|source| source.name.as_str().into()).collect();
        let (mut cases, mut placer) = (Self { files, ..Self::default() }, Placer::new(columns));
        let (mut keys, mut seen) = (Names::default(), foldhash::HashSet::default());
        let tally = trail.events(|entry, event| {
            let (file, line) = (entry.lines[0].file, entry.lines[0].number);
            if entry.ordinal.is_multiple_of(4_096) && watcher(entry.ordinal).is_break() {
                return Err(TrailError::Cancelled);
            } else if cases.steps.len() == MAX_STEPS {
                return Err(TrailError::TooLarge(format!("a purpose audit takes at most {MAX_STEPS} steps")));
            } else if event.id.is_some_and(|id| !seen.insert(id)) {
                return Ok(());
            }
            let name = &trail.sources[file].name;
            match placer
                .place(entry, event)
                .map_err(|error| TrailError::File { file: name.clone(), error })?
            {
                Ok(placed) if placed.denied => cases.denied += 1,
                Ok(placed) => cases.steps.push(Step {
                    case: keys.add(&placed.case),
                    action: cases.actions.add(&placed.action),
                    state: placed.state.map(|state| cases.states.add(&state)),
                    actor: placed.actor.map(|actor| cases.actors.add(&actor)),
                    time: event.time,
                    file: file as u32,
                    line,
                    complete: placed.complete,
                }),
                Err(role) if cases.unplaced.0 == 0 => {
                    cases.unplaced = (1, format!("{name}, line {line} has no {role}"))
                }
                Err(_) => cases.unplaced.0 += 1,
            }
            Ok(())
        })?;
        if cases.steps.is_empty() {
            return Err(TrailError::NoCases(match cases.unplaced {
                (0, _) => "every request in it was denied".to_owned(),
                (_, first) => format!("{first}; name the columns, as in case=NAME and action=NAME"),
            }));
        }
        cases.ids = keys.iter().map(Placer::shown).collect();
        cases.input = Some(tally.input);
        cases.order();
        Ok(cases)
    }

    /// Sorts each case by time, and lets an activity that was logged in several phases count once.
    fn order(&mut self) {
        if self.steps.iter().any(|step| !step.complete) {
            let key = |step: &Step| (step.case, step.action);
            let done: foldhash::HashSet<_> =
                self.steps.iter().filter(|step| step.complete).map(key).collect();
            let before = self.steps.len();
            self.steps.retain(|step| step.complete || !done.contains(&key(step)));
            self.phases = before - self.steps.len();
        }
        self.steps.sort_by_key(|step| step.case);
        for steps in self.steps.chunk_by_mut(|one, other| one.case == other.case) {
            if !steps.is_sorted_by_key(|step| step.time) {
                // A step without a time stays behind the one that it was logged after.
                let timed = steps.iter().scan(None, |time, step| {
                    *time = step.time.or(*time);
                    Some((*time, *step))
                });
                let sorted = timed.sorted_by_key(|(time, _)| *time);
                steps.iter_mut().zip(sorted).for_each(|(slot, (_, step))| *slot = step);
            }
        }
    }

    /// The cases in the order of their first lines. An action in `restart` begins a new one, such as `17#2`.
    pub fn split(&self, restart: &[String]) -> Vec<Case<'_>> {
        let restarts = Names::from_iter(restart).translate(&self.actions);
        let whole = self.steps.chunk_by(|one, other| one.case == other.case);
        let parts = whole
            .flat_map(|steps| (1..).zip(steps.chunk_by(|_, next| restarts[next.action as usize].is_none())));
        let case = |(part, steps): (u32, &'_ [Step])| match &self.ids[steps[0].case as usize] {
            id if part == 1 => id.clone(),
            id => compact_str::format_compact!("{id}#{part}"),
        };
        parts.map(|part| Case { id: case(part), steps: part.1 }).collect()
    }

    pub fn is_incomplete(&self) -> bool {
        self.unplaced.0 > 0 || self.input.as_ref().is_some_and(|input| input.unread > 0)
    }

    pub fn warnings(&self) -> Vec<String> {
        let (Self { unplaced: (unplaced, first), denied, phases, .. }, unread) =
            (self, self.input.as_ref().map_or(0, |input| input.unread));
        let all = [
            (unread > 0).then(|| format!("{unread} line(s) could not be read, so cases may lack steps.")),
            (*unplaced > 0).then(|| {
                format!("{unplaced} event(s) were left out for want of a case or an action: {first}.")
            }),
            (*denied > 0)
                .then(|| format!("{denied} denied request(s) were left out, since they did not happen.")),
            (*phases > 0).then(|| {
                format!("{phases} event(s) were left out as earlier phases of completed activities.")
            }),
        ];
        all.into_iter().flatten().collect()
    }
}
