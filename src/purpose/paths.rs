//! The sets of transitions that a logged step may have been, where its state is not logged.
//!
//! Cases repeat each other, so each set is kept once and each operation on sets is remembered.

use std::cell::RefCell;

use indexmap::IndexSet;
use itertools::Itertools;

use super::Model;

/// What is remembered is dropped between cases once it holds this many rows.
const MAX_KEPT: usize = 4_000_000;

/// Rows of one action, in the order of their states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Set {
    Empty,
    One(u32),
    /// The action's rows in all states.
    All(u32),
    Some(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Question {
    After(Set, Set),
    Before(Set, Set),
    Passing(Set, usize),
}

pub struct Paths<'m> {
    model: &'m Model,
    sets: IndexSet<Box<[u32]>, foldhash::fast::RandomState>,
    answers: foldhash::HashMap<Question, Set>,
    kept: usize,
    /// A set of states: those whose entry equals the latest mark.
    marks: RefCell<(Vec<u64>, u64)>,
}

impl<'m> Paths<'m> {
    pub fn new(model: &'m Model) -> Self {
        Self {
            model,
            sets: Default::default(),
            answers: Default::default(),
            kept: 0,
            marks: Default::default(),
        }
    }

    /// Whether one case has taken more memory than it may.
    pub fn is_spent(&self) -> bool {
        self.kept > 6 * MAX_KEPT
    }

    /// Says whether it forgot, which ends all earlier sets.
    pub fn tidy(&mut self) -> bool {
        let full = self.kept > MAX_KEPT;
        if full {
            *self = Self::new(self.model);
        }
        full
    }

    pub fn rows<'s>(&'s self, set: &'s Set) -> &'s [u32] {
        match set {
            Set::Empty => &[],
            Set::One(row) => std::slice::from_ref(row),
            Set::All(action) => &self.model.by_action[*action],
            Set::Some(index) => &self.sets[*index as usize],
        }
    }

    /// The part of `whole` that `work` picks.
    fn part(&mut self, question: Question, whole: Set, work: impl FnOnce(&Self) -> Vec<u32>) -> Set {
        if let Some(answer) = self.answers.get(&question) {
            return *answer;
        }
        let rows = work(self);
        let answer = match rows[..] {
            [] => Set::Empty,
            [row] => Set::One(row),
            _ if rows.len() == self.rows(&whole).len() => whole,
            _ => {
                self.kept += rows.len();
                Set::Some(self.sets.insert_full(rows.into()).0 as u32)
            }
        };
        self.kept += 8;
        self.answers.insert(question, answer);
        answer
    }

    fn state(&self, row: u32) -> u32 {
        self.model.rows[row as usize].state
    }

    /// The rows of `set` that pass a test, which can ask whether a state is among `states`.
    fn marking(
        &self,
        states: impl Iterator<Item = u32>,
        set: &Set,
        test: impl Fn(u32, &[u64], u64) -> bool,
    ) -> Vec<u32> {
        let (marks, mark) = &mut *self.marks.borrow_mut();
        marks.resize(self.model.states.len(), 0);
        *mark += 1;
        states.for_each(|state| marks[state as usize] = *mark);
        self.rows(set).iter().copied().filter(|row| test(*row, marks, *mark)).collect()
    }

    /// The rows of `next` that can follow one of `from`.
    pub fn after(&mut self, from: Set, next: Set) -> Set {
        let model = self.model;
        if let (Set::One(from), Set::One(row)) = (from, next) {
            return if model.leads(from, model.rows[row as usize].state) { next } else { Set::Empty };
        }
        self.part(Question::After(from, next), next, |paths| {
            let states = paths.rows(&from).iter().flat_map(|row| model.edges(*row)).map(|edge| edge.to);
            let (few, rows) = (paths.rows(&from).len() * 64, paths.rows(&next));
            if few > rows.len() {
                return paths
                    .marking(states, &next, |row, marks, mark| marks[paths.state(row) as usize] == mark);
            }
            let found = states
                .sorted_unstable()
                .dedup()
                .flat_map(|state| rows.binary_search_by_key(&state, |row| paths.state(*row)));
            found.map(|at| rows[at]).collect()
        })
    }

    /// The rows of `set` that can lead to one of `next`, which some row of `set` can.
    pub fn before(&mut self, set: Set, next: Set) -> Set {
        if let Set::One(_) = set {
            return set;
        }
        self.part(Question::Before(set, next), set, |paths| {
            let (model, states) = (paths.model, paths.rows(&next).iter().map(|row| paths.state(*row)));
            paths.marking(states, &set, |row, marks, mark| {
                model.edges(row).iter().any(|edge| marks[edge.to as usize] == mark)
            })
        })
    }

    /// The rows that pass a test. Tests with one `name` must be the same.
    pub fn passing(&mut self, set: Set, name: usize, test: impl Fn(u32) -> bool) -> Set {
        match set {
            Set::One(row) if test(row) => set,
            Set::One(_) | Set::Empty => Set::Empty,
            _ => self.part(Question::Passing(set, name), set, |paths| {
                paths.rows(&set).iter().copied().filter(|row| test(*row)).collect()
            }),
        }
    }

    /// The steps at which the last path that passed the test so far fails it. `steps` holds the
    /// rows of each step that lie on a whole path.
    pub fn failures(
        &mut self,
        steps: &[Set],
        judged: impl Fn(usize) -> bool,
        (name, test): (usize, impl Fn(u32) -> bool),
        most: usize,
    ) -> Vec<Failure> {
        let (mut failures, mut innocent, mut narrowed) = (Vec::new(), None, Vec::new());
        for (step, all) in steps.iter().copied().enumerate() {
            let here = innocent.map_or(all, |before| self.after(before, all));
            if here == all {
                narrowed.clear();
            }
            let passing = if judged(step) { self.passing(here, name, &test) } else { here };
            // Where no path has been ruled out, there is nothing to follow.
            let mut follow = |set| innocent = Some(set).filter(|set| *set != all);
            if passing != Set::Empty {
                narrowed.extend((passing != here).then_some(step));
                follow(passing);
            } else if self.passing(all, name, &test) == Set::Empty {
                failures.push(Failure { step, rows: all, shared_with: Vec::new() });
                follow(here);
            } else {
                failures.push(Failure { step, rows: here, shared_with: std::mem::take(&mut narrowed) });
                follow(all);
            }
            if failures.len() == most {
                break;
            }
        }
        failures
    }
}

pub struct Failure {
    pub step: usize,
    pub rows: Set,
    /// On some paths this step passes, and one of these earlier ones fails.
    pub shared_with: Vec<usize>,
}
