//! Policy iteration with sparse elimination, in floats or in exact rationals.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Div, Mul, Sub};

use dashu_ratio::RBig;

pub trait Field:
    Clone
    + AddAssign
    + Sub<Output = Self>
    + for<'a> Mul<&'a Self, Output = Self>
    + for<'a> Div<&'a Self, Output = Self>
{
    const ZERO: Self;
    const ONE: Self;

    /// Whether it is larger, and not just by rounding.
    fn beats(&self, other: &Self) -> bool;

    /// Roughly the nanoseconds that an operation on it takes.
    fn cost(&self) -> u64;
}

impl Field for f64 {
    const ZERO: Self = 0.0;
    const ONE: Self = 1.0;

    fn beats(&self, other: &Self) -> bool {
        *self > other + 8.0 * f64::EPSILON * other.abs()
    }

    fn cost(&self) -> u64 {
        20
    }
}

impl Field for RBig {
    const ZERO: Self = Self::ZERO;
    const ONE: Self = Self::ONE;

    fn beats(&self, other: &Self) -> bool {
        self > other
    }

    fn cost(&self) -> u64 {
        let words = (self.numerator().as_sign_words().1.len() + self.denominator().as_words().len()) as u64;
        100 + words * (200 + words)
    }
}

/// How much work is left. It is counted, not timed, so that results are the same on every machine.
pub struct Budget(pub u64);

impl Budget {
    /// Adds `a × b` to `sum`, unless the budget is spent.
    pub fn add<T: Field>(&mut self, sum: &mut T, a: &T, b: &T) -> Option<()> {
        self.0 = self.0.checked_sub(sum.cost().max(a.cost()).max(b.cost()))?;
        *sum += a.clone() * b;
        Some(())
    }
}

/// An action of a state in a component.
pub struct Choice<T> {
    /// Its reward, and what it expects from states outside.
    pub gain: T,
    /// The discounted probabilities of states inside.
    pub to: Vec<(u32, T)>,
}

impl<T: Field> Choice<T> {
    pub fn worth(&self, values: &[T], budget: &mut Budget) -> Option<T> {
        let mut sum = self.gain.clone();
        self.to.iter().try_for_each(|(to, weight)| budget.add(&mut sum, weight, &values[*to as usize]))?;
        Some(sum)
    }
}

/// Solves v = gain + weights · v. The weights of a row sum to less than 1, so no pivot is 0.
fn evaluate<'c, T: Field + 'c>(
    policy: impl Iterator<Item = &'c Choice<T>>,
    budget: &mut Budget,
) -> Option<Vec<T>> {
    // Each state in terms of later ones only.
    let mut reduced: Vec<Choice<T>> = Vec::new();
    for (state, choice) in (0..).zip(policy) {
        let (mut gain, mut to) = (choice.gain.clone(), BTreeMap::from_iter(choice.to.iter().cloned()));
        while let Some((earlier, weight)) =
            to.first_entry().filter(|to| *to.key() < state).map(|to| to.remove_entry())
        {
            let earlier = &reduced[earlier as usize];
            budget.add(&mut gain, &weight, &earlier.gain)?;
            for (later, share) in &earlier.to {
                budget.add(to.entry(*later).or_insert(T::ZERO), &weight, share)?;
            }
        }
        let pivot = T::ONE - to.remove(&state).unwrap_or(T::ZERO);
        let to = to.into_iter().map(|(to, weight)| (to, weight / &pivot)).collect();
        reduced.push(Choice { gain: gain / &pivot, to });
    }
    let mut values = vec![T::ZERO; reduced.len()];
    for (state, choice) in reduced.iter().enumerate().rev() {
        values[state] = choice.worth(&values, budget)?;
    }
    Some(values)
}

/// The best values, starting from each state's first choice. `None` if the budget runs out.
pub fn iterate<T: Field>(states: &[Vec<Choice<T>>], budget: &mut Budget) -> Option<Vec<T>> {
    let mut policy: Vec<_> = states.iter().map(|choices| &choices[0]).collect();
    loop {
        let (values, mut changed) = (evaluate(policy.iter().copied(), budget)?, false);
        for (choices, chosen) in states.iter().zip(&mut policy).filter(|(choices, _)| choices.len() > 1) {
            let mut best = chosen.worth(&values, budget)?;
            for choice in choices {
                let worth = choice.worth(&values, budget)?;
                if worth.beats(&best) {
                    (best, *chosen, changed) = (worth, choice, true);
                }
            }
        }
        if !changed {
            return Some(values);
        }
    }
}
