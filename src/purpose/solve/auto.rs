//! Solves the strongly connected components one after another, each in the way that suits it.

use rayon::prelude::*;

use super::policy::{self, Budget};
use super::sweeps::{GRAIN, Part};
use super::{MAX_WORK, Problem};
use crate::purpose::Model;
use crate::purpose::lists::Lists;

/// Up to this many states, elimination beats sweeps at any discount.
const SMALL: usize = 48;
/// Above this discount, sweeps take so long that elimination is worth a try at any size.
const PATIENT: f64 = 0.999_9;
const BUDGET: u64 = 50_000_000;
/// A component whose states lie this many steps apart mixes slowly.
const DEEP: u32 = 48;
const NONE: u32 = u32::MAX;

/// For each state, the states that can lead to it.
pub fn predecessors(model: &Model) -> Lists {
    Lists::group(model.states.len(), model.arrows().map(|(from, _, to)| (to, from)))
}

/// The states that can reach a reward, nearest first, and each state's distance. The rest are worth 0.
pub fn hopeful(problem: Problem, predecessors: &Lists) -> (Vec<u32>, Vec<u32>) {
    let model = problem.model;
    let (mut order, mut depths, mut next) = (Vec::new(), vec![NONE; model.states.len()], 0);
    let rewarded =
        model.rewards[problem.purpose].iter().zip(&model.rows).filter(|(reward, _)| reward.float() > 0.0);
    let mut reach = |order: &mut Vec<u32>, state: u32, from: Option<u32>| {
        if depths[state as usize] == NONE {
            depths[state as usize] = from.map_or(0, |from| depths[from as usize] + 1);
            order.push(state);
        }
    };
    rewarded.for_each(|(_, row)| reach(&mut order, row.state, None));
    while let Some(&state) = order.get(next).filter(|_| order.len() < model.states.len()) {
        predecessors[state].iter().for_each(|before| reach(&mut order, *before, Some(state)));
        next += 1;
    }
    (order, depths)
}

/// Whether the first state reaches half of all in a few steps.
fn mixes(model: &Model) -> bool {
    let (mut seen, mut front, mut left) = (vec![false; model.states.len()], vec![0], model.states.len() / 2);
    (0..DEEP / 2).any(|_| {
        let onward = front.iter().flat_map(|state| model.moves(*state)).flat_map(|row| model.edges(*row));
        let fresh = onward.map(|edge| edge.to).filter(|to| !std::mem::replace(&mut seen[*to as usize], true));
        front = fresh.take(left).collect();
        left -= front.len();
        left == 0
    })
}

pub fn solve(problem: Problem, goal: f64) -> Vec<f64> {
    let count = problem.model.states.len();
    // Taking a large, well-mixing model apart would cost more than solving it.
    let whole = || Part::new(problem, &Vec::from_iter(0..count as u32), Some, &[]).in_step(goal);
    let mut values = (count > GRAIN && mixes(problem.model))
        .then(whole)
        .flatten()
        .unwrap_or_else(|| by_components(problem, goal));
    values.iter_mut().for_each(|value| *value = value.max(0.0));
    values
}

fn by_components(problem: Problem, goal: f64) -> Vec<f64> {
    let (count, predecessors) = (problem.model.states.len(), &predecessors(problem.model));
    let (order, depths) = hopeful(problem, predecessors);
    // On the reversed graph, a component comes after all that lead to it.
    let found = predecessors.components(order.iter().copied());
    let mut homes = vec![(NONE, 0); count];
    for (component, states) in (0..).zip(found.iter()) {
        states.iter().for_each(|state| homes[*state as usize].0 = component);
    }
    let components =
        Lists::group(found.count(), order.iter().map(|state| (homes[*state as usize].0, *state)));
    // The components of one level need only those of lower levels, so they are solved side by side.
    let mut levels = vec![0; components.count()];
    for component in (0..components.count() as u32).rev() {
        let (states, above) = (&components[component], levels[component as usize] + 1);
        (0..).zip(states).for_each(|(place, state)| homes[*state as usize].1 = place);
        for before in states.iter().filter(|_| component > 0).flat_map(|state| &predecessors[*state]) {
            let other = homes[*before as usize].0;
            if other != component {
                levels[other as usize] = above.max(levels[other as usize]);
            }
        }
    }
    let height = levels.iter().max().map_or(0, |top| *top as usize + 1);
    let mut values = vec![0.0; count];
    for level in Lists::group(height, levels.iter().copied().zip(0..)).iter() {
        let solve = |component: &u32| match components[*component] {
            [state] => (alone(problem, state, &values), Vec::new()),
            ref states @ [first, .., last] => {
                let place = |state: u32| {
                    Some(homes[state as usize]).filter(|home| home.0 == *component).map(|home| home.1)
                };
                let deep = depths[last as usize] - depths[first as usize] > DEEP;
                (
                    0.0,
                    together(
                        Part::new(problem, states, place, &values),
                        deep,
                        problem.model.discount.float() > PATIENT,
                        goal,
                        MAX_WORK / count * states.len(),
                    ),
                )
            }
            [] => (0.0, Vec::new()),
        };
        let states: usize = level.iter().map(|component| components[*component].len()).sum();
        let solved: Vec<_> = match states < 512 {
            true => level.iter().map(solve).collect(),
            false => level.par_iter().map(solve).collect(),
        };
        for (component, (one, several)) in level.iter().zip(solved) {
            let own = several.into_iter().chain([one]);
            components[*component].iter().zip(own).for_each(|(state, value)| values[*state as usize] = value);
        }
    }
    values
}

/// A state that nothing but itself leads back to. Its own entry in `values` is still 0.
fn alone(problem: Problem, state: u32, values: &[f64]) -> f64 {
    let worth = |row: &u32| {
        let stays = problem.ahead(*row, |to| f64::from(to == state as usize));
        problem.q(*row, values) / (1.0 - stays)
    };
    problem.model.moves(state).iter().map(worth).fold(0.0, f64::max)
}

fn together(mut part: Part, deep: bool, patient: bool, goal: f64, work: usize) -> Vec<f64> {
    let eliminate = |part: &Part, budget| policy::iterate(&part.choices(), &mut Budget(budget));
    let direct = if part.states() <= SMALL {
        eliminate(&part, BUDGET)
    } else if !deep && let Some(values) = part.in_step(goal) {
        Some(values)
    } else if patient {
        eliminate(&part, BUDGET.min(work as u64))
    } else {
        None
    };
    direct.unwrap_or_else(|| part.in_place(goal, work))
}
