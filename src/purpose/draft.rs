//! Drafts a model from a past log and the actions that are each purpose's goals.
//!
//! A state is the set of goals that can still be reached. Each pays once, and reaching one also ends
//! the goals that never came after it in the history, as one kind of release ends the others. So a
//! case that lost its beginning can only seem to have more left to do, never less.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::habits::Habits;
use super::model::STOPS;
use super::{Audit, Method, Model, Outcome, PurposeError, Rule, STOP, Solved, Summary, invalid};
use crate::input::cases::Cases;
use crate::input::names::Names;
use crate::policy::quote;

const MAX_GOALS: usize = 64;
const MAX_TRANSITIONS: usize = 1_000_000;
/// A goal must have ended this many cases before it is taken to end goals that it never met.
const EVIDENCE: usize = 3;
/// More violations than this in the history mean that the goals or protected actions need thought.
const NOTABLE: f64 = 0.02;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Drafting {
    /// For each purpose, the actions that achieve it.
    pub goals: IndexMap<String, Vec<String>>,
    /// The actions to judge when the draft is tried on its history. Without any, all are.
    #[serde(default)]
    pub protected: Vec<String>,
    /// The actions that begin a new case.
    #[serde(default)]
    pub restart: Vec<String>,
}

#[derive(Serialize)]
pub struct Draft {
    /// The model, as JSON with one transition on each line.
    #[serde(skip)]
    pub source: String,
    pub states: usize,
    pub transitions: usize,
    /// What the draft makes of its own history.
    #[serde(flatten)]
    pub history: Summary,
}

/// For each goal, the set of goals that are over once it is reached.
fn endings(cases: &[Vec<u32>], goals: &[u32]) -> Vec<u64> {
    // For each goal: in how many cases it came, and the goals that ever came after it.
    let mut seen = vec![(0, 0u64); goals.len()];
    for case in cases {
        let mut later = 0;
        for goal in case.iter().rev().filter_map(|action| goals.iter().position(|goal| goal == action)) {
            seen[goal] = (seen[goal].0 + usize::from(later >> goal & 1 == 0), seen[goal].1 | later);
            later |= 1 << goal;
        }
    }
    let follows = |goal: usize, other: usize| seen[other].1 >> goal & 1 == 1;
    let ends = |goal: usize, other: usize| {
        goal == other || (!follows(other, goal) && (seen[goal].0 >= EVIDENCE || follows(goal, other)))
    };
    (0..goals.len())
        .map(|goal| (0..goals.len()).map(|other| u64::from(ends(goal, other)) << other).sum())
        .collect()
}

/// JSON with the items of each long list on lines of their own.
fn layout(value: &serde_json::Value, depth: usize) -> String {
    let lines = |open, items: Vec<String>, close| {
        let indent = "\n".to_owned() + &"  ".repeat(depth);
        format!("{open}{indent}  {}{indent}{close}", items.join(&format!(",{indent}  ")))
    };
    match value {
        serde_json::Value::Object(fields) => lines(
            '{',
            fields
                .iter()
                .map(|(name, value)| format!("{}: {}", json!(name), layout(value, depth + 1)))
                .collect(),
            '}',
        ),
        serde_json::Value::Array(items) if items.iter().any(serde_json::Value::is_object) => {
            lines('[', items.iter().map(ToString::to_string).collect(), ']')
        }
        other => other.to_string(),
    }
}

impl Drafting {
    pub fn check(&self) -> Result<(), PurposeError> {
        let filled = !self.goals.is_empty() && self.goals.values().all(|actions| !actions.is_empty());
        (filled && self.goals.values().flatten().count() <= MAX_GOALS).then_some(()).ok_or_else(|| {
            invalid("goals", format!("give each purpose an action, and at most {MAX_GOALS} in all"))
        })
    }

    pub fn run(&self, log: &Cases) -> Result<Draft, PurposeError> {
        self.check()?;
        let actions = Names::from_iter(
            [STOP].into_iter().chain(log.actions.iter()).unique_by(|name| name.to_lowercase()),
        );
        let find = |field: &str, names: &[String]| {
            actions.find_all(names, "action").map_err(|why| invalid(field, why))
        };
        let names =
            |found: Vec<u32>| found.into_iter().map(|action| actions[action].to_owned()).collect_vec();
        let (restart, protected) =
            (names(find("restart", &self.restart)?), names(find("protected", &self.protected)?));
        let aims: Vec<_> = self.goals.values().map(|names| find("goals", names)).try_collect()?;
        let goals = aims.iter().flatten().copied().unique().collect_vec();
        if goals.contains(&STOPS) {
            return Err(invalid("goals", "`stop` earns nothing, so it can't be a goal"));
        }
        let own = actions.translate(&log.actions);
        let cases = log.split(&restart);
        let cases =
            cases.iter().map(|case| case.steps.iter().filter_map(|step| own[step.action as usize]).collect());
        let cases: Vec<Vec<_>> = cases.collect();

        let endings = endings(&cases, &goals);
        // Each state is named after the first goals that lead to it.
        let mut states = IndexMap::from([(u64::MAX >> (64 - goals.len()), "start".to_owned())]);
        let (mut transitions, mut next) = (Vec::new(), 0);
        while let Some((open, name)) = states.get_index(next).map(|(open, name)| (*open, name.clone())) {
            for action in 1..actions.len() as u32 {
                let goal = goals.iter().position(|goal| *goal == action);
                let after = goal.map_or(open, |goal| open & !endings[goal]);
                let to = states.entry(after).or_insert_with(|| match (after, next) {
                    (0, _) => "done".to_owned(),
                    (_, 0) => format!("after {}", &actions[action]),
                    _ => format!("{name}, then {}", &actions[action]),
                });
                let mut transition =
                    json!({"state": name, "action": &actions[action], "to": {to.as_str(): 1}});
                if goal.is_some_and(|goal| open >> goal & 1 == 1) {
                    let paid = self.goals.keys().zip(&aims).filter(|(_, aim)| aim.contains(&action));
                    transition["rewards"] =
                        json!(paid.map(|(purpose, _)| (purpose, 1)).collect::<BTreeMap<_, _>>());
                }
                transitions.push(transition);
            }
            next += 1;
            if states.len() * actions.len() > MAX_TRANSITIONS {
                let why = format!(
                    "so many independent goals and actions would need over {MAX_TRANSITIONS} transitions"
                );
                return Err(invalid("goals", why));
            }
        }
        let purposes = self.goals.keys().cloned().collect_vec();
        let document = json!({
            "discount": 0.95, "purposes": purposes, "restart": restart, "transitions": transitions,
            "drafted": Habits::learn(&cases, &actions),
        });
        let source = layout(&document, 0) + "\n";

        let solved = Solved::new(
            Model::read(source.as_bytes()).map_err(|error| invalid("goals", error))?,
            Method::Auto,
        )?;
        let rule = Rule { only_for: purposes, protected, ..Rule::default() };
        let report =
            Audit { solved: &solved, rule: &rule, restart: &[], watcher: &|_| ControlFlow::Continue(()) }
                .run(log)?;
        let mut history = report.summary;
        let findings = report.verdicts.iter().flat_map(|verdict| &verdict.findings);
        let offences = findings.filter(|finding| finding.grounds.reason.outcome() == Outcome::Violation);
        let commonest = offences
            .map(|finding| &finding.action)
            .counts()
            .into_iter()
            .max_by_key(|(name, count)| (*count, *name));
        if let Some((action, _)) =
            commonest.filter(|_| history.count(Outcome::Violation) as f64 > NOTABLE * cases.len() as f64)
        {
            history.warnings.push(format!(
                "Many cases go on after their last goal, most often with {}. If that is proper, leave it out of the protected actions, or let it restart the case.",
                quote(action)
            ));
        }
        if !endings.iter().any(|ended| ended.count_ones() as usize == goals.len()) {
            history.warnings.push(
                "No single goal ends all others, so a step is a violation only after several were reached."
                    .to_owned(),
            );
        }
        Ok(Draft {
            source,
            states: solved.model.states.len(),
            transitions: solved.model.transitions(),
            history,
        })
    }
}
