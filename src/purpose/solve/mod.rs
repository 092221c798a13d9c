//! Solves a model for each purpose.
//!
//! A method only proposes values. [`bounds`] then proves how far off they can be, so no method
//! has to be trusted.

mod auto;
mod bounds;
mod exact;
mod policy;
mod slides;
mod standing;
mod sweeps;

use rayon::prelude::*;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

pub(super) use standing::{Plan, Standing};

use super::{Model, PurposeError};

/// How close V* is brought, as a share of the largest reward or of 1, whichever is less.
pub const TOLERANCE: f64 = 1e-6;
/// The same for audits, where closer values leave less to exact arithmetic.
const AUDIT_TOLERANCE: f64 = 1e-11;
/// How many outcomes a method may visit before it settles for wider bounds.
const MAX_WORK: usize = 50_000_000_000;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[schema(as = SolvingMethod)]
pub enum Method {
    #[default]
    Auto,
    ValueIteration,
    Lp,
}

/// A model with one purpose's rewards.
#[derive(Clone, Copy)]
pub(super) struct Problem<'m> {
    pub model: &'m Model,
    pub purpose: usize,
}

impl Problem<'_> {
    fn reward(self, row: u32) -> f64 {
        self.model.reward(self.purpose, row).float()
    }

    /// The discounted expectation of `value` after a row.
    fn ahead(self, row: u32, value: impl Fn(usize) -> f64) -> f64 {
        let sum: f64 =
            self.model.edges(row).iter().map(|edge| edge.probability.float() * value(edge.to as usize)).sum();
        self.model.discount.float() * sum
    }

    pub fn q(self, row: u32, values: &[f64]) -> f64 {
        self.reward(row) + self.ahead(row, |state| values[state])
    }

    /// The change in a sweep below which values are within `tolerance`.
    fn goal(self, tolerance: f64) -> f64 {
        let largest =
            self.model.rewards[self.purpose].iter().map(|reward| reward.float()).fold(0.0, f64::max);
        0.9 * tolerance * largest.min(1.0) * self.model.decay()
    }
}

/// V* for one purpose, by state.
#[derive(Debug)]
pub struct Values {
    pub values: Vec<f64>,
    /// No value is further than this from the true one.
    pub error: f64,
}

impl Model {
    /// V* for each purpose.
    pub fn values(&self, method: Method, tolerance: f64) -> Result<Vec<Values>, PurposeError> {
        let solve = |purpose| {
            let problem = Problem { model: self, purpose };
            let values = match method {
                Method::Auto => auto::solve(problem, problem.goal(tolerance)),
                Method::Lp => slides::linear_program(problem)?,
                Method::ValueIteration => slides::value_iteration(problem, problem.goal(tolerance)),
            };
            Ok(Values { error: bounds::error(problem, &values), values })
        };
        (0..self.purposes.len()).into_par_iter().map(solve).collect()
    }
}

/// A model, and what is best to do in it for each purpose.
#[derive(Debug)]
pub struct Solved {
    pub model: Model,
    pub(super) plans: Vec<Plan>,
    /// What looks like a slip in the model.
    pub warning: Option<String>,
}

impl Solved {
    pub fn new(model: Model, method: Method) -> Result<Self, PurposeError> {
        let values = model.values(method, AUDIT_TOLERANCE)?.into_par_iter().enumerate();
        let plans =
            values.map(|(purpose, values)| Plan::new(Problem { model: &model, purpose }, values)).collect();
        Ok(Self { warning: model.likely_typo(), model, plans })
    }

    /// What is known of a state for a purpose.
    pub fn state(&self, purpose: usize, state: u32) -> StateSolution<'_> {
        let (model, plan) = (&self.model, &self.plans[purpose]);
        let action = |row: &u32| &model.actions[model.rows[*row as usize].action];
        let rows = || model.by_state[state].iter();
        let those = |wanted: fn(Standing) -> bool| {
            rows().filter(|row| wanted(plan.standing(**row))).map(action).collect()
        };
        StateSolution {
            value: plan.values.values[state as usize],
            q: rows()
                .map(|row| (action(row), Problem { model, purpose }.q(*row, &plan.values.values)))
                .collect(),
            optimal: those(|standing| matches!(standing, Standing::Serves | Standing::Idle)),
            undecided: those(|standing| standing == Standing::Undecided),
        }
    }
}

#[derive(Serialize)]
pub struct StateSolution<'s> {
    pub value: f64,
    pub q: indexmap::IndexMap<&'s str, f64>,
    pub optimal: Vec<&'s str>,
    /// Actions that may be optimal, but are too close to call.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undecided: Vec<&'s str>,
}

/// A solution as users read it. It is written as it goes, since it may be very long.
pub enum Solution<'s> {
    Values(&'s Model, &'s [Values]),
    Actions(&'s Solved),
}

/// Serializes what a function gives as a map.
struct Entries<F>(F);

impl<K: Serialize, V: Serialize, I: Iterator<Item = (K, V)>, F: Fn() -> I> Serialize for Entries<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0())
    }
}

impl<'s> Solution<'s> {
    pub fn parts(&self) -> (&'s Model, Vec<&'s Values>) {
        match *self {
            Self::Values(model, values) => (model, values.iter().collect()),
            Self::Actions(solved) => (&solved.model, solved.plans.iter().map(|plan| &plan.values).collect()),
        }
    }
}

impl Serialize for Solution<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let ((model, values), mut map) = (self.parts(), serializer.serialize_map(None)?);
        let purposes = || model.purposes.iter().zip(&values);

        map.serialize_entry(
            "values",
            &Entries(|| {
                purposes().map(|(name, own)| (name, Entries(|| model.states.iter().zip(&own.values))))
            }),
        )?;
        map.serialize_entry("error", &Entries(|| purposes().map(|(name, own)| (name, own.error))))?;
        if let Self::Actions(solved) = self {
            let states = |purpose| {
                Entries(move || model.states.iter().zip((0..).map(move |state| solved.state(purpose, state))))
            };
            map.serialize_entry("actions", &Entries(|| model.purposes.iter().zip((0..).map(states))))?;
        }
        map.end()
    }
}
