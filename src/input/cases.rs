//! A log as cases: who did what, in which order.

use std::ops::ControlFlow;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::Deserialize;
use utoipa::ToSchema;

use super::names::Names;
use super::time::Moment;
use super::trail::{Input, Phase, Placer, StepColumns, Trail, TrailError};
use crate::policy::{Text, Word};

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
    /// It is only the start of an activity.
    starts: bool,
}

pub struct Case<'c> {
    pub id: Text,
    pub steps: &'c [Step],
    /// A line of it could not be read.
    pub gapped: bool,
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
    gapped: foldhash::HashSet<u32>,
    /// How many events did not happen.
    void: u64,
}

/// A case as it comes in a request.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Behaviour {
    /// The default is its position, from 0.
    #[schema(value_type = Option<String>)]
    pub case: Option<Word>,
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
                starts: false,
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
        let tally = trail.entries(|entry, event| {
            let (file, line) = (entry.lines[0].file, entry.lines[0].number);
            if entry.ordinal.is_multiple_of(4_096) && watcher(entry.ordinal).is_break() {
                return Err(TrailError::Cancelled);
            } else if cases.steps.len() >= MAX_STEPS {
                return Err(TrailError::TooLarge(format!("a purpose audit takes at most {MAX_STEPS} steps")));
            } else if event.and_then(|event| event.id).is_some_and(|id| !seen.insert(id)) {
                return Ok(());
            }
            let name = &trail.sources[file].name;
            let placed =
                placer.place(entry, event).map_err(|error| TrailError::File { file: name.clone(), error })?;
            match (&placed.case, &placed.action) {
                _ if placed.phase == Phase::Void => cases.void += 1,
                (Some(case), Some(action)) => {
                    let step = Step {
                        case: keys.add(case),
                        action: cases.actions.add(action),
                        state: placed.state.map(|state| cases.states.add(&state)),
                        actor: placed.actor.map(|actor| cases.actors.add(&actor)),
                        time: event.and_then(|event| event.time),
                        file: file as u32,
                        line,
                        starts: placed.phase == Phase::Start,
                    };
                    cases.steps.push(step);
                    cases
                        .steps
                        .extend(placed.others.iter().map(|other| Step { case: keys.add(other), ..step }));
                }
                (case, _) => {
                    cases.gapped.extend(case.as_ref().map(|case| keys.add(case)));
                    if event.is_some() && cases.unplaced.0 == 0 {
                        cases.unplaced.1 = format!(
                            "{name}, line {line} has no {}",
                            if case.is_none() { "case" } else { "action" }
                        );
                    }
                    cases.unplaced.0 += u64::from(event.is_some());
                }
            }
            Ok(())
        })?;
        if cases.steps.is_empty() {
            return Err(TrailError::NoCases(match cases.unplaced {
                (0, _) => "every event in it was denied, failed or cancelled".to_owned(),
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
        if self.steps.iter().any(|step| step.starts) {
            // Going backwards, each completion takes the nearest start before it.
            let mut completions = foldhash::HashMap::<_, u32>::default();
            self.steps.reverse();
            self.steps.retain(|step| {
                let waiting = completions.entry((step.case, step.action)).or_default();
                let taken = step.starts && *waiting > 0;
                *waiting = *waiting + u32::from(!step.starts) - u32::from(taken);
                !taken
            });
            self.steps.reverse();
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
        parts
            .map(|part| Case { id: case(part), steps: part.1, gapped: self.gapped.contains(&part.1[0].case) })
            .collect()
    }

    pub fn is_incomplete(&self) -> bool {
        self.unplaced.0 > 0 || self.input.as_ref().is_some_and(|input| input.unread > 0)
    }

    pub fn warnings(&self) -> Vec<String> {
        let (Self { unplaced: (unplaced, first), void, .. }, unread) =
            (self, self.input.as_ref().map_or(0, |input| input.unread));
        let all = [
            (unread > 0).then(|| format!("{unread} line(s) could not be read, so cases may lack steps.")),
            (*unplaced > 0).then(|| {
                format!("{unplaced} event(s) were left out for want of a case or an action: {first}.")
            }),
            (*void > 0).then(|| format!("{void} event(s) were left out as denied, failed, or only planned.")),
        ];
        all.into_iter().flatten().collect()
    }
}
