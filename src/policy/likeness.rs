//! How alike two requests are.

use itertools::Itertools;

use super::{Definition, Value};

/// Gower's distance: the mean, over the attributes, of a difference from 0 to 1.
pub struct Likeness {
    /// For each attribute, the width of its numbers.
    widths: Vec<f64>,
}

impl Likeness {
    /// Numbers are measured against their range in `seen`.
    pub fn new<'v>(definition: &Definition, seen: impl Iterator<Item = &'v [Value]> + Clone) -> Self {
        let width = |attribute: usize| {
            let range = seen.clone().filter_map(|values| values[attribute].number()).minmax().into_option();
            range.map_or(0.0, |(low, high)| high - low).clamp(f64::MIN_POSITIVE, f64::MAX)
        };
        Self { widths: (0..definition.attributes.len()).map(width).collect() }
    }

    pub fn distance(&self, one: &[Value], other: &[Value]) -> f64 {
        let difference = |((one, other), width): ((&Value, &Value), &f64)| match (one, other) {
            (Value::Number(one), Value::Number(other)) => ((one - other).abs() / width).min(1.0),
            _ if one == other => 0.0,
            (Value::Set(one), Value::Set(other)) => {
                let shared = one.iter().filter(|member| other.binary_search(member).is_ok()).count();
                1.0 - shared as f64 / (one.len() + other.len() - shared) as f64
            }
            _ => 1.0,
        };
        one.iter().zip(other).zip(&self.widths).map(difference).sum::<f64>() / self.widths.len() as f64
    }
}
