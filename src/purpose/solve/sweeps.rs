//! Modified policy iteration on one component: a sweep that picks the best actions, then several
//! cheap sweeps that only follow them.

use rayon::prelude::*;

use super::policy::Choice;
use super::{MAX_WORK, Problem};

/// Fewer states than this are not worth another thread.
pub const GRAIN: usize = 4_096;
/// How many sweeps follow a policy before the next is picked.
const FOLLOW: usize = 8;

/// Actions, each as a gain and weights on the values of the component's states.
#[derive(Default)]
struct Rows {
    gains: Vec<f64>,
    /// One more than there are rows.
    starts: Vec<u32>,
    to: Vec<u32>,
    weights: Vec<f64>,
}

impl Rows {
    fn clear(&mut self) {
        self.gains.clear();
        self.starts.splice(.., [0]);
        self.to.clear();
        self.weights.clear();
    }

    fn range(&self, row: usize) -> std::ops::Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }

    fn terms(&self, row: usize) -> impl Iterator<Item = (u32, f64)> + Clone {
        self.to[self.range(row)].iter().copied().zip(self.weights[self.range(row)].iter().copied())
    }

    fn push(&mut self, gain: f64, terms: impl Iterator<Item = (u32, f64)>) {
        terms.for_each(|(to, weight)| {
            self.to.push(to);
            self.weights.push(weight);
        });
        self.gains.push(gain);
        self.starts.push(self.to.len() as u32);
    }

    #[inline]
    fn worth(&self, row: usize, values: &[f64]) -> f64 {
        self.terms(row).fold(self.gains[row], |sum, (to, weight)| sum + weight * values[to as usize])
    }
}

/// A component, with the values of the states outside it folded into gains.
pub struct Part {
    rows: Rows,
    /// Each state's range of rows. The first stands for `stop`.
    starts: Vec<u32>,
}

/// The largest difference, or 0 if rounding alone could explain it.
pub fn change(values: &[f64], others: &[f64]) -> f64 {
    let pairs = values.iter().zip(others);
    let larger = |a: f64, b: f64| if b > a { b } else { a };
    let (change, top) =
        pairs.fold((0.0, 0.0), |(change, top), (a, b)| (larger(change, (a - b).abs()), larger(top, *a)));
    if change > 8.0 * f64::EPSILON * top { change } else { 0.0 }
}

impl Part {
    /// `place` gives a state's position in `states`. In `values`, the states inside are still 0.
    pub fn new(problem: Problem, states: &[u32], place: impl Fn(u32) -> Option<u32>, values: &[f64]) -> Self {
        let (model, mut rows, mut starts) = (problem.model, Rows::default(), vec![0]);
        let all = || states.iter().flat_map(|state| model.moves(*state));
        let edges = all().map(|row| model.edges(*row).len()).sum();
        rows.clear();
        rows.to.reserve_exact(edges);
        rows.weights.reserve_exact(edges);
        for state in states {
            rows.push(0.0, std::iter::empty());
            for row in model.moves(*state) {
                let mut gain = problem.reward(*row);
                for edge in model.edges(*row) {
                    let weight = model.discount.float() * edge.probability.float();
                    match place(edge.to) {
                        Some(to) => {
                            rows.to.push(to);
                            rows.weights.push(weight);
                        }
                        None => gain += weight * values[edge.to as usize],
                    }
                }
                rows.push(gain, std::iter::empty());
            }
            starts.push(rows.gains.len() as u32);
        }
        Self { rows, starts }
    }

    pub fn states(&self) -> usize {
        self.starts.len() - 1
    }

    fn range(&self, state: usize) -> std::ops::Range<usize> {
        self.starts[state] as usize..self.starts[state + 1] as usize
    }

    pub fn choices(&self) -> Vec<Vec<Choice<f64>>> {
        let choice = |row| Choice { gain: self.rows.gains[row], to: self.rows.terms(row).collect() };
        (0..self.states()).map(|state| self.range(state).map(choice).collect()).collect()
    }

    /// A state's best value, and the row that gives it.
    #[inline]
    fn best(&self, state: usize, values: &[f64]) -> (f64, u32) {
        self.range(state).skip(1).fold((0.0, self.starts[state]), |best, row| {
            let worth = self.rows.worth(row, values);
            if worth > best.0 { (worth, row as u32) } else { best }
        })
    }

    fn follow(&self, chosen: &[u32], policy: &mut Rows) {
        policy.clear();
        chosen
            .iter()
            .for_each(|row| policy.push(self.rows.gains[*row as usize], self.rows.terms(*row as usize)));
    }

    /// Sweeps all states at once, on all cores. Where the states mix well, the error soon is the same
    /// in all of them, and one shift removes it whatever the discount. `None` if they don't.
    pub fn in_step(&self, goal: f64) -> Option<Vec<f64>> {
        let states = || (0..self.states()).into_par_iter().with_min_len(GRAIN);
        let (mut values, mut next, mut chosen) = (vec![0.0; self.states()], Vec::new(), Vec::new());
        let (mut policy, mut changes) = (Rows::default(), Vec::new());
        loop {
            states().map(|state| self.best(state, &values)).unzip_into_vecs(&mut next, &mut chosen);
            match (change(&next, &values), &changes[..]) {
                (change, _) if change <= goal => return Some(next),
                (change, [.., _, earlier, _, _]) if change > earlier / 2.0 => return None,
                (change, _) => changes.push(change),
            }
            self.follow(&chosen, &mut policy);
            for _ in 0..FOLLOW {
                std::mem::swap(&mut values, &mut next);
                states().map(|state| policy.worth(state, &values)).collect_into_vec(&mut next);
            }
            let count = self.states() as f64;
            let rise = next.iter().zip(&values).map(|(next, value)| next - value).sum::<f64>() / count;
            let kept = policy.weights.iter().sum::<f64>() / count;
            let shift = rise * kept / (1.0 - kept);
            values.iter_mut().zip(&next).for_each(|(value, next)| *value = next + shift);
        }
    }

    /// Sweeps in place from 0, nearest to a reward first, so that one sweep carries a value along a
    /// whole path. This always converges.
    pub fn in_place(&self, goal: f64) -> Vec<f64> {
        let (mut values, mut chosen) = (vec![0.0; self.states()], vec![0; self.states()]);
        let mut policy = Rows::default();
        for _ in 0..MAX_WORK / (FOLLOW * self.rows.to.len()).max(1) {
            let before = values.clone();
            for state in 0..self.states() {
                (values[state], chosen[state]) = self.best(state, &values);
            }
            if change(&values, &before) <= goal {
                break;
            }
            self.follow(&chosen, &mut policy);
            for _ in 0..FOLLOW {
                (0..self.states()).for_each(|state| values[state] = policy.worth(state, &values));
            }
        }
        values
    }
}
