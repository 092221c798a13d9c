//! The two textbook methods, as cross-checks.

use microlp::{ComparisonOp, OptimizationDirection};
use rayon::prelude::*;

use super::{MAX_WORK, Problem, sweeps};
use crate::purpose::{PurposeError, invalid};

const MAX_LP_STATES: usize = 5_000;

/// Applies Bellman's equation to all states at once, from 0, until they stop changing.
pub fn value_iteration(problem: Problem, goal: f64) -> Vec<f64> {
    let model = problem.model;
    let (mut values, mut next) = (vec![0.0; model.states.len()], Vec::new());
    for _ in 0..MAX_WORK / model.edges.len() {
        let best =
            |state| model.by_state[state].iter().map(|row| problem.q(*row, &values)).fold(0.0, f64::max);
        (0..values.len() as u32)
            .into_par_iter()
            .with_min_len(sweeps::GRAIN)
            .map(best)
            .collect_into_vec(&mut next);
        std::mem::swap(&mut values, &mut next);
        if sweeps::change(&values, &next) <= goal {
            break;
        }
    }
    values
}

/// Minimises the sum of the values, where each is at least that of every action.
pub fn linear_program(problem: Problem) -> Result<Vec<f64>, PurposeError> {
    let model = problem.model;
    if model.states.len() > MAX_LP_STATES {
        return Err(invalid("method", format!("lp takes at most {MAX_LP_STATES} states; use auto")));
    }
    // The solver's tolerances are absolute, so rewards are scaled well above them.
    let rewards = model.rewards[problem.purpose].iter();
    let unit = rewards.map(|reward| reward.float().abs()).fold(f64::MIN_POSITIVE, f64::max) / 1e3;
    let mut program = microlp::Problem::new(OptimizationDirection::Minimize);
    // The lower bound of 0 is the constraint of `stop`.
    let values: Vec<_> = model.states.iter().map(|_| program.add_var(1.0, (0.0, f64::INFINITY))).collect();
    for (state, own) in (0..).zip(&values) {
        for row in model.moves(state) {
            let mut terms = std::collections::BTreeMap::from([(*own, 1.0)]);
            for edge in model.edges(*row) {
                *terms.entry(values[edge.to as usize]).or_default() -=
                    model.discount.float() * edge.probability.float();
            }
            program.add_constraint(terms, ComparisonOp::Ge, problem.reward(*row) / unit);
        }
    }
    let failed = |why: String| invalid("method", format!("lp failed on this model ({why}); use auto"));
    let outcome = program.solve().map_err(|error| failed(error.to_string()))?;
    let solution = outcome.into_solution().map_err(|_| failed("no solution".to_owned()))?;
    Ok(values.iter().map(|value| (solution.var_value(*value) * unit).max(0.0)).collect())
}
