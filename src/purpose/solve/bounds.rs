//! Bounds on V* and Q* that hold in spite of rounding.

use rayon::prelude::*;

use super::sweeps::GRAIN;
use super::{Problem, Values};

/// More than underflow can lose in one row.
const TINY: f64 = 1e-290;
/// How many outcomes narrowing may visit.
const MAX_WORK: usize = 500_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub low: f64,
    /// Exactly 0 only if that is proved.
    pub high: f64,
}

impl Problem<'_> {
    /// More than rounding can move a row's reward plus `ahead`, which is a sum of terms that are not
    /// negative: each input, product and sum is off by at most half an epsilon.
    fn slack(self, row: u32, ahead: f64) -> f64 {
        (self.model.edges(row).len() + 6) as f64 * f64::EPSILON * (self.reward(row).abs() + ahead)
    }

    /// Bounds on Q*, given bounds on V*.
    pub(super) fn span(self, row: u32, spans: &[Span]) -> Span {
        let reward = self.reward(row);
        let (low, high) =
            (self.ahead(row, |state| spans[state].low), self.ahead(row, |state| spans[state].high));
        let hopeless =
            high == 0.0 && self.model.edges(row).iter().all(|edge| spans[edge.to as usize].high == 0.0);
        let slack = self.slack(row, high) + if hopeless { 0.0 } else { TINY };
        Span { low: reward + low - slack, high: reward + high + slack }
    }

    /// Whether a row stays where it is and earns nothing, as `stop` does. It adds nothing to V*.
    pub(super) fn idles(self, row: u32) -> bool {
        self.reward(row) <= 0.0
            && matches!(self.model.edges(row), [edge] if edge.to == self.model.rows[row as usize].state)
    }
}

/// If one application of Bellman's equation moves no value by more than d, then none is further
/// than d / (1 − γ) from V*. The values must not be negative.
pub fn error(problem: Problem, values: &[f64]) -> f64 {
    let residual = |(state, value): (usize, &f64)| {
        let (mut best, mut slack) = (0.0, 0.0);
        for row in problem.model.moves(state as u32) {
            let ahead = problem.ahead(*row, |state| values[state]);
            let (worth, own) = (problem.reward(*row) + ahead, problem.slack(*row, ahead));
            // A row that is surely worse than `stop` can't be the best, however large its slack.
            if worth + own >= 0.0 {
                (best, slack) = (worth.max(best), own.max(slack));
            }
        }
        (best - value).abs() + slack
    };
    let largest = values.par_iter().enumerate().with_min_len(GRAIN).map(residual).reduce(|| 0.0, f64::max);
    largest / problem.model.decay() * (1.0 + 1e-12) + TINY / 1e-10
}

/// Bounds for each state. Those not in `hopeful` can't reach a reward.
///
/// One error for all would drown the small values far from any reward, so the bounds are narrowed
/// by Bellman's equation for as long as that helps a state whose best action is not yet known.
pub fn spans(problem: Problem, Values { values, error }: &Values, hopeful: &[u32]) -> Vec<Span> {
    let (model, mut spans) = (problem.model, vec![Span::default(); values.len()]);
    for state in hopeful.iter().map(|state| *state as usize) {
        let (value, error) = (values[state], error + 2.0 * f64::EPSILON * (values[state] + error));
        spans[state] = Span { low: (value - error).max(0.0), high: value + error };
    }
    for _ in 0..(MAX_WORK / model.edges.len()).clamp(1, 5_000) {
        let mut helps = false;
        for state in hopeful {
            let (old, mut best, mut second) = (spans[*state as usize], Span::default(), 0.0);
            for row in model.moves(*state).iter().filter(|row| !problem.idles(**row)) {
                let Span { low, high } = problem.span(*row, &spans);
                second = high.min(best.high).max(second);
                best = Span { low: low.max(best.low), high: high.max(best.high) };
            }
            let new = Span { low: best.low.max(old.low), high: best.high.min(old.high) };
            helps |= second >= new.low && new.high - new.low < 0.98 * (old.high - old.low);
            spans[*state as usize] = new;
        }
        if !helps {
            break;
        }
    }
    spans
}
