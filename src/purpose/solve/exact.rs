//! Settles in rational arithmetic what the bounds left open.
//!
//! Only the rows that may be optimal matter, and only the states that such rows reach from an open
//! one. That is mostly a small part of the model, in small components.

use dashu_ratio::RBig;

use super::policy::{self, Budget, Choice};
use super::{Plan, Problem, Standing};
use crate::purpose::lists::Lists;

/// Elimination on a larger component would not end within the budget.
const MAX_COMPONENT: usize = 5_000;
/// For one purpose. It is some ten seconds of work.
const BUDGET: u64 = 10_000_000_000;

type Known = foldhash::HashMap<u32, RBig>;

pub fn settle(problem: Problem, plan: &mut Plan) {
    let model = problem.model;
    let rows = || model.rows.iter().zip(0..).map(|(row, index)| (row.state, index));
    let open: Vec<_> =
        rows().filter(|(_, row)| plan.standing(*row) == Standing::Undecided).map(|row| row.0).collect();
    if open.is_empty() {
        return;
    }
    let needed =
        rows().filter(|(_, row)| matches!(plan.standing(*row), Standing::Serves | Standing::Undecided));
    let pairs = needed.flat_map(|(state, row)| model.edges(row).iter().map(move |edge| (state, edge.to)));
    let (components, mut known, mut left) =
        (Lists::group(model.states.len(), pairs).components(open), Known::default(), BUDGET);
    for states in components.iter().filter(|states| states.len() <= MAX_COMPONENT) {
        // One hard component must leave something for the others.
        let mut budget = Budget(left / 2);
        component(problem, plan, states, &mut known, &mut budget);
        left -= left / 2 - budget.0;
    }
}

/// `None` if the budget runs out, or ran out for a state that these lead to.
fn component(
    problem: Problem,
    plan: &mut Plan,
    states: &[u32],
    known: &mut Known,
    budget: &mut Budget,
) -> Option<()> {
    let (model, discount) = (problem.model, problem.model.exact.of(problem.model.discount));
    let places: foldhash::HashMap<_, _> = states.iter().copied().zip(0..).collect();
    let mut choice = |row: &u32| {
        let mut choice = Choice { gain: model.exact.of(model.reward(problem.purpose, *row)), to: Vec::new() };
        // An idle row is known to be worth 0, wherever it leads.
        for edge in model.edges(*row).iter().filter(|_| plan.standing(*row) != Standing::Idle) {
            let weight = model.exact.of(edge.probability) * &discount;
            match places.get(&edge.to) {
                Some(place) => choice.to.push((*place, weight)),
                None => budget.add(&mut choice.gain, &weight, known.get(&edge.to)?)?,
            }
        }
        Some(choice)
    };
    let rivals = |state: &u32| {
        let mut rows = model.by_state[*state].to_vec();
        rows.retain(|row| plan.standing(*row) != Standing::Suboptimal);
        let worth = |row: &u32| problem.q(*row, &plan.values.values);
        rows.sort_by(|one, other| worth(other).total_cmp(&worth(one)));
        rows
    };
    let rows: Vec<_> = states.iter().map(rivals).collect();
    let choices: Vec<Vec<_>> =
        rows.iter().map(|rows| rows.iter().map(&mut choice).collect()).collect::<Option<_>>()?;
    let values = policy::iterate(&choices, budget)?;
    for (((state, rows), choices), value) in states.iter().zip(rows).zip(choices).zip(&values) {
        for (row, choice) in rows.into_iter().zip(choices) {
            if plan.standing(row) != Standing::Undecided {
                continue;
            }
            let worth = choice.worth(&values, budget)?;
            plan.futile[row as usize] = worth <= RBig::ZERO;
            plan.standings[row as usize] = match worth == *value {
                true if value.is_zero() => Standing::Idle,
                true => Standing::Serves,
                false => {
                    plan.regrets.insert(row, (value - worth).to_f64().value());
                    Standing::Suboptimal
                }
            };
        }
        plan.values.values[*state as usize] = value.to_f64().value();
        known.insert(*state, value.clone());
    }
    Some(())
}
