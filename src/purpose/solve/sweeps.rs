//! Modified policy iteration on one component: a sweep that picks the best actions, then several
//! cheap sweeps that only follow them.

use std::hint::select_unpredictable;

use rayon::prelude::*;

use super::Problem;
use super::policy::Choice;

/// Fewer states than this are not worth another thread.
pub const GRAIN: usize = 4_096;
/// How many sweeps follow a policy before the next is picked.
const FOLLOW: usize = 8;

/// How many states are stored, and swept by one thread, together.
const BLOCK: usize = 2 * GRAIN;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Term {
    weight: f64,
    to: u32,
}

/// Actions, each as a gain and weights on the values of the component's states.
#[derive(Default)]
struct Rows {
    /// Each row's gain, and how many terms it has.
    heads: Vec<(f64, u32)>,
    terms: Vec<Term>,
}

type Row<'r> = (f64, &'r [Term]);

#[inline(always)]
fn worth((gain, terms): Row, values: &[f64]) -> f64 {
    terms.iter().fold(gain, |sum, term| sum + term.weight * values[term.to as usize])
}

impl Rows {
    fn push(&mut self, (gain, terms): Row) {
        self.heads.push((gain, terms.len() as u32));
        self.terms.extend_from_slice(terms);
    }

    fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        let mut rest = &self.terms[..];
        self.heads
            .iter()
            .map(move |(gain, count)| (*gain, rest.split_off(..*count as usize).unwrap_or_default()))
    }
}

/// The actions of some consecutive states, but for `stop`.
#[derive(Default)]
struct Block {
    rows: Rows,
    /// How many rows each state has.
    counts: Vec<u32>,
    /// The best row of each state, as last picked.
    policy: Rows,
}

impl Block {
    /// Picks each state's best row under `values`, and tells `keep` its worth.
    fn pick<V: AsRef<[f64]>>(&mut self, values: &mut V, mut keep: impl FnMut(&mut V, usize, f64)) {
        let (Rows { heads, terms }, mut row, mut start) = (&self.rows, 0, 0);
        self.policy.heads.clear();
        self.policy.terms.clear();
        for (state, count) in self.counts.iter().enumerate() {
            // The best row's worth, and its place with that of its terms. None is `stop`.
            let (mut value, mut best) = (0.0, u64::MAX);
            for (gain, length) in &heads[row..][..*count as usize] {
                let own = worth((*gain, &terms[start..][..*length as usize]), values.as_ref());
                best = select_unpredictable(own > value, (row as u64) << 32 | start as u64, best);
                value = if own > value { own } else { value };
                (row, start) = (row + 1, start + *length as usize);
            }
            let chosen = heads.get((best >> 32) as usize);
            self.policy.push(chosen.map_or(Row::default(), |(gain, length)| {
                (*gain, &terms[best as u32 as usize..][..*length as usize])
            }));
            keep(values, state, value);
        }
    }
}

/// A component, with the values of the states outside it folded into gains.
pub struct Part(Vec<Block>);

/// The largest difference, or 0 if rounding alone could explain it.
pub fn change(after: &[f64], before: &[f64]) -> f64 {
    let larger = |a: f64, b: f64| if b > a { b } else { a };
    let (change, top) = after
        .iter()
        .zip(before)
        .fold((0.0, 0.0), |(change, top), (a, b)| (larger(change, (a - b).abs()), larger(top, *a)));
    if change > 8.0 * f64::EPSILON * top { change } else { 0.0 }
}

impl Part {
    /// `place` gives a state's position in `states`, and `values` those of the states outside.
    pub fn new(
        problem: Problem,
        states: &[u32],
        place: impl Fn(u32) -> Option<u32> + Sync,
        values: &[f64],
    ) -> Self {
        let (model, discount) = (problem.model, problem.model.discount.float());
        let block = |states: &[u32]| {
            let (mut block, all) = (Block::default(), || states.iter().flat_map(|state| model.moves(*state)));
            block.counts.extend(states.iter().map(|state| model.moves(*state).len() as u32));
            let Rows { heads, terms } = &mut block.rows;
            heads.reserve_exact(block.counts.iter().sum::<u32>() as usize);
            terms.reserve_exact(all().map(|row| model.edges(*row).len()).sum());
            all().for_each(|row| {
                let (mut gain, before) = (problem.reward(*row), terms.len());
                for edge in model.edges(*row) {
                    let weight = discount * edge.probability.float();
                    match place(edge.to) {
                        Some(to) => terms.push(Term { weight, to }),
                        None => gain += weight * values[edge.to as usize],
                    }
                }
                heads.push((gain, (terms.len() - before) as u32));
            });
            block
        };
        Self(states.par_chunks(BLOCK).map(block).collect())
    }

    pub fn states(&self) -> usize {
        self.0.iter().map(|block| block.counts.len()).sum()
    }

    /// For each state, `stop` and then its other actions.
    pub fn choices(&self) -> Vec<Vec<Choice<f64>>> {
        let choice = |(gain, terms): Row| Choice {
            gain,
            to: terms.iter().map(|term| (term.to, term.weight)).collect(),
        };
        let mut rows = self.0.iter().flat_map(|block| block.rows.iter());
        let own = |count: &u32| {
            [Row::default()].into_iter().chain(rows.by_ref().take(*count as usize)).map(choice).collect()
        };
        self.0.iter().flat_map(|block| &block.counts).map(own).collect()
    }

    /// Sweeps all states at once, on all cores. Where the states mix well, the error soon is the same
    /// in all of them, and one shift removes it whatever the discount. `None` if they don't.
    pub fn in_step(&mut self, goal: f64) -> Option<Vec<f64>> {
        let count = self.states();
        let (mut values, mut next, mut changes) = (vec![0.0; count], vec![0.0; count], Vec::new());
        loop {
            let blocks = self.0.par_iter_mut().zip(next.par_chunks_mut(BLOCK));
            blocks.for_each(|(block, next)| {
                block.pick(&mut &values[..], |_, state, value| next[state] = value)
            });
            match (change(&next, &values), &changes[..]) {
                (change, _) if change <= goal => return Some(next),
                (change, [.., _, _, earlier, _, _]) if change > earlier * 0.7 => return None,
                (change, _) => changes.push(change),
            }
            // The first policies are soon replaced, so they are followed only briefly.
            let mut rise = 0.0;
            for _ in 0..1 << changes.len().saturating_sub(2).min(4) {
                for _ in 0..FOLLOW / 2 {
                    std::mem::swap(&mut values, &mut next);
                    self.0.par_iter().zip(next.par_chunks_mut(BLOCK)).for_each(|(block, next)| {
                        next.iter_mut()
                            .zip(block.policy.iter())
                            .for_each(|(next, row)| *next = worth(row, &values))
                    });
                }
                let rises = || next.iter().zip(&values).map(|(next, value)| next - value);
                rise = rises().sum::<f64>() / count as f64;
                if rises().all(|own| (own - rise).abs() <= goal) {
                    break;
                }
            }
            let weights = |block: &Block| block.policy.terms.iter().map(|term| term.weight).sum::<f64>();
            let kept = self.0.iter().map(weights).sum::<f64>() / count as f64;
            let shift = rise * kept / (1.0 - kept);
            values.iter_mut().zip(&next).for_each(|(value, next)| *value = next + shift);
        }
    }

    /// Sweeps in place from 0, nearest to a reward first, so that one sweep carries a value along a
    /// whole path. This converges, unless it first visits `work` terms.
    pub fn in_place(&mut self, goal: f64, work: usize) -> Vec<f64> {
        let mut values = vec![0.0; self.states()];
        let terms: usize = self.0.iter().map(|block| block.rows.terms.len()).sum();
        for _ in 0..(work / (FOLLOW * terms).max(1)).max(1) {
            let before = values.clone();
            for (first, block) in (0..).step_by(BLOCK).zip(&mut self.0) {
                block.pick(&mut values, |values, state, value| values[first + state] = value);
            }
            if change(&values, &before) <= goal {
                break;
            }
            for _ in 0..FOLLOW {
                let rows = self.0.iter().flat_map(|block| block.policy.iter());
                rows.enumerate().for_each(|(state, row)| values[state] = worth(row, &values));
            }
        }
        values
    }
}
