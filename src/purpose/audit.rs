//! Follows each case through a solved model, and judges its steps.

use std::ops::ControlFlow;
use std::sync::Arc;

use itertools::Itertools;

use super::model::STOPS;
use super::paths::{Failure, Paths, Set};
use super::rule::Bound;
use super::solve::Standing;
use super::verdict::{self, Answer, Finding, Grounds, Outcome, Reason, Report, Summary, Verdict, Visit};
use super::{PurposeError, Rule, Solved, grounds, invalid};
use crate::input::cases::{Case, Cases, Step};
use crate::policy::{choices, quote};

const BLIND_SPOT: &str = "A drafted model shows accesses after the last goal, and steps that are rare in its history. \
    It mostly can't see snooping in the middle of a case, nor misuse that was habitual there.";

pub struct Audit<'a> {
    pub solved: &'a Solved,
    pub rule: &'a Rule,
    /// Actions that begin a new case, beside the model's own.
    pub restart: &'a [String],
    /// Hears what share of the cases is done, and cancels by breaking.
    pub watcher: &'a (dyn Fn(f64) -> ControlFlow<()> + Sync),
}

/// What is asked of a row. Each has a number, under which [`Paths`] remembers the answers.
#[derive(Clone, Copy)]
enum Test {
    /// It is not known to offend a purpose, or with `None`, the rule.
    MayFit(Option<usize>),
    /// It is known not to.
    Fits(Option<usize>),
    Serves,
    MayServe,
}

struct Judge<'a> {
    solved: &'a Solved,
    rule: Bound,
    cases: &'a Cases,
    /// The log's names as the model's.
    actions: Vec<Option<u32>>,
    states: Vec<Option<u32>>,
    /// A step of a drafted model is rare below this likelihood.
    threshold: f64,
}

/// What carries over from case to case.
struct Memory<'m> {
    paths: Paths<'m>,
    grounds: foldhash::HashMap<(Set, Reason, bool), Arc<Grounds>>,
}

impl Audit<'_> {
    pub fn run(&self, cases: &Cases) -> Result<Report, PurposeError> {
        let (model, rule) = (&self.solved.model, self.rule.bind(&self.solved.model)?);
        let threshold = model.drafted.as_ref().map_or(0.0, |habits| habits.threshold(&rule.judged));
        let (actions, states) =
            (model.actions.translate(&cases.actions), model.states.translate(&cases.states));
        let judge = Judge { solved: self.solved, rule, cases, actions, states, threshold };
        let (mut memory, mut verdicts) =
            (Memory { paths: Paths::new(model), grounds: Default::default() }, Vec::new());
        model.actions.find_all(self.restart, "action").map_err(|why| invalid("restart", why))?;
        let all = cases.split(&[&model.restart, self.restart].concat());
        for case in &all {
            if (self.watcher)(verdicts.len() as f64 / all.len() as f64).is_break() {
                return Err(PurposeError::Cancelled);
            } else if memory.paths.tidy() {
                memory.grounds.clear();
            }
            verdicts.push(judge.case(case, &mut memory));
        }
        let summary = Summary {
            input: cases.input.clone(),
            rule: self.rule.clone(),
            drafted: model.is_drafted(),
            cases: all.len(),
            steps: all.iter().map(|case| case.steps.len()).sum(),
            outcomes: verdicts.iter().map(|verdict| verdict.outcome).counts().into_iter().collect(),
            actors: verdict::rank(&mut verdicts),
            incomplete: cases.is_incomplete(),
            warnings: cases.warnings().into_iter().chain(judge.warnings()).collect(),
        };
        Ok(Report { summary, verdicts })
    }
}

impl Judge<'_> {
    fn warnings(&self) -> Vec<String> {
        let (drafted, mut warnings) = (self.solved.model.is_drafted(), Vec::new());
        let states = if drafted { &[][..] } else { &self.states };
        for (kind, names, known) in
            [("actions", &self.cases.actions, &self.actions[..]), ("states", &self.cases.states, states)]
        {
            let unknown =
                choices(names.iter().zip(known).filter(|(_, known)| known.is_none()).map(|(name, _)| name));
            warnings.extend(
                (!unknown.is_empty()).then(|| format!("The model lacks these {kind} of the log: {unknown}.")),
            );
        }
        warnings.extend(self.solved.warning.clone());
        warnings.extend(drafted.then(|| BLIND_SPOT.to_owned()));
        warnings
    }

    /// The states of a drafted model are its own invention, so a log's are not used.
    fn logged_state(&self, step: &Step) -> Option<u32> {
        step.state.filter(|_| !self.solved.model.is_drafted())
    }

    fn serves(&self, purpose: usize, row: u32) -> bool {
        let plan = &self.solved.plans[purpose];
        match self.solved.model.is_drafted() {
            true => !plan.is_futile(row) && self.solved.model.rows[row as usize].action != STOPS,
            false => plan.standing(row) == Standing::Serves,
        }
    }

    fn passes(&self, test: Test, row: u32) -> bool {
        let Solved { model, plans, .. } = self.solved;
        let stops = model.rows[row as usize].action == STOPS;
        let open = |purpose: usize| plans[purpose].standing(row) == Standing::Undecided;
        let any = |test: &dyn Fn(usize) -> bool| self.rule.purposes.iter().copied().any(test);
        match test {
            Test::Fits(Some(purpose)) => {
                plans[purpose].standing(row) == if stops { Standing::Idle } else { Standing::Serves }
            }
            Test::MayFit(Some(purpose)) => open(purpose) || self.passes(Test::Fits(Some(purpose)), row),
            Test::Fits(None) | Test::MayFit(None) if model.is_drafted() => {
                stops || self.passes(Test::Serves, row)
            }
            Test::Fits(None) => any(&|purpose| self.passes(Test::Fits(Some(purpose)), row)),
            Test::MayFit(None) => any(&|purpose| self.passes(Test::MayFit(Some(purpose)), row)),
            Test::Serves => any(&|purpose| self.serves(purpose, row)),
            Test::MayServe => !stops && any(&open),
        }
    }

    fn test(&self, test: Test) -> (usize, impl Fn(u32) -> bool) {
        // Tests that come to the same share their answers.
        let only = Some(self.rule.purposes[0])
            .filter(|_| self.rule.purposes.len() == 1 && !self.solved.model.is_drafted());
        let test = match test {
            Test::Fits(purpose) => Test::Fits(purpose.or(only)),
            Test::MayFit(purpose) if self.solved.plans.iter().all(|plan| plan.settled) => {
                Test::Fits(purpose.or(only))
            }
            other => other,
        };
        let name = match test {
            Test::Serves => 0,
            Test::MayServe => 1,
            Test::MayFit(purpose) => purpose.map_or(2, |purpose| 4 + 2 * purpose),
            Test::Fits(purpose) => purpose.map_or(3, |purpose| 5 + 2 * purpose),
        };
        (name, move |row| self.passes(test, row))
    }

    /// The rows that a step can be after `before`, or why there are none.
    fn place(&self, step: &Step, before: Option<Set>, paths: &mut Paths) -> Result<Set, Grounds> {
        let (model, state) = (&self.solved.model, self.logged_state(step));
        let named = || quote(&self.cases.actions[step.action]);
        let at = |state: u32| quote(&self.cases.states[state]);
        let action = self.actions[step.action as usize]
            .ok_or_else(|| grounds::impossible(format_args!("The model has no action {}", named())))?;
        if paths.is_spent() {
            return Err(grounds::lost());
        }
        let rows = match state {
            None if before.is_none() && !self.rule.start.is_empty() => {
                paths.passing(Set::All(action), usize::MAX, |row| {
                    self.rule.start.contains(&model.rows[row as usize].state)
                })
            }
            None => Set::All(action),
            Some(state) => {
                let known = self.states[state as usize].ok_or_else(|| {
                    grounds::impossible(format_args!("The model has no state {}", at(state)))
                })?;
                let lacking =
                    || grounds::impossible(format_args!("State {} has no action {}", at(state), named()));
                Set::One(model.row(known, action).ok_or_else(lacking)?)
            }
        };
        match (before.map_or(rows, |before| paths.after(before, rows)), state) {
            (Set::Empty, Some(state)) => {
                Err(grounds::impossible(format_args!("The steps before can't lead to state {}", at(state))))
            }
            (Set::Empty, None) if before.is_none() => {
                Err(grounds::impossible(format_args!("A case can't begin with {}", named())))
            }
            (Set::Empty, None) => {
                Err(grounds::impossible(format_args!("{} can't follow the steps before", named())))
            }
            (rows, _) => Ok(rows),
        }
    }

    /// For each step up to the first impossible one, the rows that lie on a path through them all.
    fn trace(&self, steps: &[Step], paths: &mut Paths) -> (Vec<Set>, Option<Grounds>) {
        let mut sets = Vec::with_capacity(steps.len());
        let placed = steps
            .iter()
            .try_for_each(|step| self.place(step, sets.last().copied(), paths).map(|set| sets.push(set)));
        for step in (1..sets.len()).rev() {
            sets[step - 1] = paths.before(sets[step - 1], sets[step]);
        }
        (sets, placed.err())
    }

    /// The AUDIT algorithm, for a case that is possible.
    fn answer(&self, purpose: usize, sets: &[Set], paths: &mut Paths) -> Answer {
        let mut first = |test| paths.failures(sets, |_| true, self.test(test), 1).pop();
        if first(Test::Fits(Some(purpose))).is_none() {
            return Answer { audit: Some(false), ..Answer::default() };
        }
        let Some(Failure { step, rows, .. }) = first(Test::MayFit(Some(purpose))) else {
            return Answer::default();
        };
        let (.., regret) =
            grounds::Step { solved: self.solved, purposes: &[purpose], rows: paths.rows(&rows) }.mildest();
        let reason = if regret > 0.0 { Reason::Suboptimal } else { Reason::Redundant };
        Answer {
            audit: Some(true),
            step: Some(step),
            reason: Some(reason),
            regret: (regret > 0.0).then_some(regret),
        }
    }

    /// The steps that break the rule or, if none certainly does, those that may.
    fn breaches(
        &self,
        sets: &[Set],
        judged: &dyn Fn(usize) -> bool,
        paths: &mut Paths,
    ) -> (Reason, Vec<Failure>) {
        let mut find = |test| {
            if !self.rule.forbids {
                return paths.failures(sets, judged, self.test(test), usize::MAX);
            }
            let (name, test) = self.test(test);
            let steps = (0..sets.len()).filter(|step| judged(*step));
            let hits = steps.map(|step| Failure {
                step,
                rows: paths.passing(sets[step], name, &test),
                shared_with: Vec::new(),
            });
            hits.filter(|hit| hit.rows != Set::Empty).collect_vec()
        };
        let (reason, certain, possible) = match self.rule.forbids {
            true => (Reason::Serves, Test::Serves, Test::MayServe),
            false => (Reason::Suboptimal, Test::MayFit(None), Test::Fits(None)),
        };
        match find(certain) {
            none if none.is_empty() => (Reason::Undecided, find(possible)),
            some => (reason, some),
        }
    }

    fn case(
        &self,
        Case { id, steps, gapped }: &Case,
        Memory { paths, grounds: known }: &mut Memory,
    ) -> Verdict {
        let (model, cases) = (&self.solved.model, self.cases);
        let (sets, impossible) = self.trace(steps, paths);
        let actions =
            steps[..sets.len()].iter().filter_map(|step| self.actions[step.action as usize]).collect_vec();
        let judged = |step: usize| self.rule.judged[actions[step] as usize];
        let finding = |index: usize, grounds, shared_with| {
            let step: &Step = &steps[index];
            Finding {
                step: index,
                action: cases.actions[step.action].into(),
                actor: step.actor.map(|actor| cases.actors[actor].into()),
                time: step.time,
                file: cases.files.get(step.file as usize).cloned(),
                line: (step.line > 0).then_some(step.line),
                grounds,
                shared_with,
            }
        };

        let (reason, breaches) = self.breaches(&sets, &judged, paths);
        let mut findings = Vec::new();
        for Failure { step, rows, shared_with } in breaches {
            // Without its state, a step is judged by those around it, and the unread one may explain it.
            if *gapped && reason == Reason::Suboptimal && self.logged_state(&steps[step]).is_none() {
                findings.push(finding(
                    step,
                    Arc::new(grounds::gap(&model.actions[actions[step]])),
                    shared_with,
                ));
                continue;
            }
            let shared = !shared_with.is_empty();
            let grounds = known.entry((rows, reason, shared)).or_insert_with(|| {
                let step = grounds::Step {
                    solved: self.solved,
                    purposes: &self.rule.purposes,
                    rows: paths.rows(&rows),
                };
                Arc::new(match reason {
                    Reason::Serves => step.suspicion(|purpose, row| self.serves(purpose, row)),
                    Reason::Undecided => step.doubt(),
                    _ => step.offence(shared),
                })
            });
            findings.push(finding(step, grounds.clone(), shared_with));
        }
        if let Some(habits) = model.drafted.as_ref().filter(|_| !self.rule.forbids) {
            let unusual = (1..actions.len()).filter(|step| judged(*step) && actions[*step] != STOPS);
            let unusual = unusual.map(|step| (step, habits.likelihood(&actions[..=step])));
            findings.extend(unusual.filter(|(_, likelihood)| *likelihood < self.threshold).map(
                |(step, likelihood)| {
                    finding(
                        step,
                        Arc::new(grounds::rare(&model.actions[actions[step]], likelihood)),
                        Vec::new(),
                    )
                },
            ));
            // The sort is stable, so an offence outranks its own rarity.
            findings.sort_by_key(|finding| finding.step);
            findings.dedup_by_key(|finding| finding.step);
        }
        let answer = |purpose: &usize| {
            let answer = match &impossible {
                Some(grounds) if grounds.reason == Reason::Undecided => Answer::default(),
                Some(_) => Answer {
                    audit: Some(true),
                    step: Some(sets.len()),
                    reason: Some(Reason::Impossible),
                    regret: None,
                },
                None => self.answer(*purpose, &sets, paths),
            };
            (model.purposes[*purpose as u32].into(), answer)
        };
        let purposes = self.rule.purposes.iter().map(answer).collect();
        findings.extend(impossible.map(|grounds| finding(sets.len(), Arc::new(grounds), Vec::new())));

        let outcome =
            findings.iter().map(|finding| finding.grounds.reason.outcome()).min().unwrap_or(Outcome::Clear);
        let visit = |(index, step): (usize, &Step)| {
            let state = match sets.get(index).map(|set| paths.rows(set)) {
                Some([row]) => Some(&model.states[model.rows[*row as usize].state]),
                _ => self.logged_state(step).map(|state| &cases.states[state]),
            };
            Visit { state: state.map(Into::into), action: cases.actions[step.action].into() }
        };
        let path = if outcome == Outcome::Clear {
            Vec::new()
        } else {
            steps.iter().enumerate().map(visit).collect()
        };
        let times = || steps.iter().filter_map(|step| step.time);
        Verdict {
            case: id.clone(),
            outcome,
            incomplete: *gapped,
            rank: None,
            first: times().min(),
            last: times().max(),
            findings,
            purposes,
            path,
        }
    }
}
