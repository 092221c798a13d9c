//! Says of each transition whether it is optimal, by the cheapest argument that is certain.

use super::bounds::{self, Span};
use super::{Problem, Values, auto, exact};
use crate::purpose::lists::Lists;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Q* = V* > 0.
    Serves,
    /// Q* = V* = 0, which makes any action but `stop` redundant.
    Idle,
    /// Q* < V*.
    Suboptimal,
    Undecided,
}

#[derive(Debug)]
pub struct Plan {
    pub values: Values,
    /// No row is undecided.
    pub settled: bool,
    pub(super) standings: Vec<Standing>,
    /// By row: Q* is certainly not above 0.
    pub(super) futile: Vec<bool>,
    /// The regrets that were too small for floats.
    pub(super) regrets: foldhash::HashMap<u32, f64>,
}

/// The states that are certainly worth more than 0, however little: those that the bounds show,
/// and those that can reach a reward or such a state at no cost.
fn positive(problem: Problem, spans: &[Span]) -> Vec<bool> {
    let model = problem.model;
    let free = (0..model.transitions() as u32).filter(|row| problem.reward(*row) >= 0.0);
    let source = |row: u32| model.rows[row as usize].state;
    let pairs = free.clone().flat_map(|row| model.edges(row).iter().map(move |edge| (edge.to, source(row))));
    let shown = (0..).zip(spans).filter(|(_, span)| span.low > 0.0).map(|(state, _)| state);
    let roots = shown.chain(free.filter(|row| problem.reward(*row) > 0.0).map(source));
    let mut positive = vec![false; spans.len()];
    let reached = Lists::group(spans.len(), pairs).components(roots);
    reached.iter().flatten().for_each(|state| positive[*state as usize] = true);
    positive
}

impl Plan {
    pub(super) fn new(problem: Problem, mut values: Values) -> Self {
        let model = problem.model;
        let spans = bounds::spans(problem, &values, &auto::hopeful(problem, &auto::predecessors(model)).0);
        values
            .values
            .iter_mut()
            .zip(&spans)
            .for_each(|(value, span)| *value = value.max(span.low).min(span.high));
        let (standings, futile) =
            (vec![Standing::Suboptimal; model.rows.len()], vec![false; model.rows.len()]);
        let mut plan = Self { values, settled: false, standings, futile, regrets: Default::default() };
        let mut rivals = Vec::new();
        for ((state, own), positive) in (0..).zip(&spans).zip(positive(problem, &spans)) {
            rivals.clear();
            for row in model.by_state[state].iter().copied() {
                let high = problem.span(row, &spans).high;
                plan.futile[row as usize] = high <= 0.0;
                let beaten = high < own.low || (positive && (high <= 0.0 || problem.idles(row)));
                rivals.extend((!beaten).then_some(row));
            }
            // Some rival is optimal, so if they are all the same, all are.
            let key = |row: &u32| (model.reward(problem.purpose, *row), model.edges(*row));
            let alike = rivals.iter().all(|row| key(row) == key(&rivals[0]));
            for row in &rivals {
                plan.standings[*row as usize] = match () {
                    () if positive && alike => Standing::Serves,
                    // Where V* is 0, a row that costs nothing has 0 ≤ Q* ≤ V*.
                    () if own.high == 0.0 && problem.reward(*row) >= 0.0 => Standing::Idle,
                    () => Standing::Undecided,
                };
            }
        }
        exact::settle(problem, &mut plan);
        plan.settled = !plan.standings.contains(&Standing::Undecided);
        plan
    }

    pub fn standing(&self, row: u32) -> Standing {
        self.standings[row as usize]
    }

    /// Whether nothing can be gained for the purpose by taking this row.
    pub fn is_futile(&self, row: u32) -> bool {
        self.futile[row as usize] || self.standing(row) == Standing::Idle
    }

    /// V* − Q*. It is above 0 just for the suboptimal rows.
    pub(in crate::purpose) fn regret(&self, problem: Problem, row: u32) -> f64 {
        if self.standing(row) != Standing::Suboptimal {
            return 0.0;
        }
        let values = &self.values.values;
        let estimate = || values[problem.model.rows[row as usize].state as usize] - problem.q(row, values);
        self.regrets.get(&row).copied().unwrap_or_else(estimate).max(f64::MIN_POSITIVE)
    }
}
