//! A checked purpose model.

use dashu_ratio::RBig;
use itertools::Itertools;

use super::habits::Habits;
use super::lists::Lists;
use super::number::{Exact, Number};
use crate::input::names::Names;
use crate::policy::quote;

/// The action that every state has: it stays there, and earns 0.
pub const STOP: &str = "stop";
/// Its place among a model's actions.
pub(super) const STOPS: u32 = 0;

/// How many states are looked through for a misspelling.
const MAX_COMPARED: usize = 200;

/// A transition: one action in one state.
#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    pub state: u32,
    pub action: u32,
    /// Its range of [`Model::edges`], which is ordered by state.
    pub start: u32,
    pub end: u32,
}

/// An outcome of a transition, with a probability above 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Edge {
    pub to: u32,
    pub probability: Number,
}

#[derive(Debug, Default)]
pub struct Model {
    pub purposes: Names,
    pub states: Names,
    pub actions: Names,
    /// The actions that begin a new case.
    pub restart: Vec<String>,
    /// Present if the model was drafted from a log.
    pub(super) drafted: Option<Habits>,
    pub(super) discount: Number,
    pub(super) rows: Vec<Row>,
    pub(super) edges: Vec<Edge>,
    /// By purpose and row. Rows past the end earn 0.
    pub(super) rewards: Vec<Vec<Number>>,
    /// Each state's rows, ordered by action, so `stop` comes first.
    pub(super) by_state: Lists,
    pub(super) by_action: Lists,
    pub(super) exact: Exact,
}

impl Model {
    pub fn is_drafted(&self) -> bool {
        self.drafted.is_some()
    }

    /// Not counting `stop`.
    pub fn transitions(&self) -> usize {
        self.rows.len() - self.states.len()
    }

    /// Each state, action and possible next state, but for `stop`.
    pub fn arrows(&self) -> impl Iterator<Item = (u32, u32, u32)> + Clone {
        let rows = self.rows[..self.transitions()].iter().zip(0..);
        rows.flat_map(|(row, index)| self.edges(index).iter().map(|edge| (row.state, row.action, edge.to)))
    }

    /// Roughly the memory that it takes once solved.
    pub fn bytes(&self) -> usize {
        16 * self.edges.len() + (24 + 16 * self.purposes.len()) * self.rows.len() + 64 * self.states.len()
    }

    pub(super) fn edges(&self, row: u32) -> &[Edge] {
        let Row { start, end, .. } = self.rows[row as usize];
        &self.edges[start as usize..end as usize]
    }

    pub(super) fn reward(&self, purpose: usize, row: u32) -> Number {
        self.rewards[purpose].get(row as usize).copied().unwrap_or_default()
    }

    /// A state's rows but for `stop`.
    pub(super) fn moves(&self, state: u32) -> &[u32] {
        &self.by_state[state][1..]
    }

    pub(super) fn row(&self, state: u32, action: u32) -> Option<u32> {
        let rows = &self.by_state[state];
        rows.binary_search_by_key(&action, |row| self.rows[*row as usize].action).ok().map(|at| rows[at])
    }

    pub(super) fn leads(&self, row: u32, state: u32) -> bool {
        self.edges(row).binary_search_by_key(&state, |edge| edge.to).is_ok()
    }

    /// A dead end that is spelled almost like a state which nothing leads to.
    pub(super) fn likely_typo(&self) -> Option<String> {
        let mut reached = vec![false; self.states.len()];
        self.arrows().for_each(|(.., to)| reached[to as usize] = true);
        let named = || (0..).zip(self.states.iter()).filter(|(_, name)| (5..100).contains(&name.len()));
        let ends = named().filter(|(state, _)| self.moves(*state).is_empty()).take(MAX_COMPARED);
        let unreached =
            named().filter(|(state, _)| !reached[*state as usize]).take(MAX_COMPARED).collect_vec();
        let digits = |name: &str| name.matches(char::is_numeric).collect::<String>();
        let alike = |one: &str, other: &str| {
            one != other && strsim::osa_distance(one, other) == 1 && digits(one) == digits(other)
        };
        let ((_, end), (_, other)) =
            ends.cartesian_product(unreached).find(|((_, end), (_, other))| alike(end, other))?;
        Some(format!(
            "Nothing can be done in state {}, and nothing leads to {}. If one is a misspelling, the verdicts are wrong.",
            quote(end),
            quote(other)
        ))
    }

    /// 1 − γ, without the cancellation that floats would suffer.
    pub(super) fn decay(&self) -> f64 {
        (RBig::ONE - self.exact.of(self.discount)).to_f64().value()
    }
}
