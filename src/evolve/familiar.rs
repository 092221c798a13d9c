//! The values that a version was trained for, written as its `expect` lines.

use itertools::Itertools;
use rayon::prelude::*;

use super::data::{Data, Row, rounded};
use crate::policy::syntax::{Comparison, Condition, Formula, Program, Relation, Term};
use crate::policy::{Kind, Value};

/// How far beyond the seen range a number may lie, as a share of its width.
const MARGIN: f64 = 0.1;

/// For each attribute, the condition that familiar values meet, if not all do.
pub struct Familiar(Vec<Option<Condition>>);

impl Familiar {
    pub fn new(data: &Data, rows: &[Row]) -> Self {
        let attributes = (0..data.definition.attributes.len()).into_par_iter();
        Self(attributes.map(|attribute| expectation(data, rows, attribute)).collect())
    }

    /// `program` with an `expect` line for each attribute that it reads.
    pub fn guard(&self, mut program: Program) -> Program {
        program.expects.extend(program.reads().into_iter().filter_map(|attribute| self.0[attribute].clone()));
        program
    }
}

/// The numbers that a version accepts: the declared bounds, or the seen ones and a `margin`.
pub fn range(data: &Data, rows: &[Row], attribute: usize, margin: bool) -> Option<(f64, f64)> {
    let declared = &data.definition.attributes[attribute];
    if declared.kind == Kind::Ordinal {
        return Some((0.0, (declared.levels.len() - 1) as f64));
    }
    let (low, high) =
        rows.iter().filter_map(|row| data.values(*row)[attribute].number()).minmax().into_option()?;
    let margin = if margin { high * MARGIN - low * MARGIN } else { 0.0 };
    // Rounding only removes the noise of binary fractions.
    let from = rounded(low - margin, 12).min(low).max(f64::MIN);
    let to = rounded(high + margin, 12).max(high).min(f64::MAX);
    Some((declared.min.unwrap_or(from), declared.max.unwrap_or(to)))
}

fn expectation(data: &Data, rows: &[Row], attribute: usize) -> Option<Condition> {
    let declared = &data.definition.attributes[attribute];
    match declared.kind {
        Kind::Number => {
            let Some((low, high)) = range(data, rows, attribute, true) else {
                return Some(Condition::Missing(attribute));
            };
            let bound = |comparison, number| {
                Condition::Compare(comparison, Formula::Attribute(attribute), Formula::Constant(number))
            };
            let low = declared.min.is_none().then(|| bound(Comparison::AtLeast, low));
            let high = declared.max.is_none().then(|| bound(Comparison::AtMost, high));
            Some(low.into_iter().chain(high).collect_vec())
                .filter(|bounds| !bounds.is_empty())
                .map(Condition::all)
        }
        Kind::Category | Kind::Set if !declared.open => {
            let coded = &data.coded[attribute];
            let mut seen = vec![false; coded.values.len()];
            rows.iter().flat_map(|row| coded.of(*row)).for_each(|code| seen[*code as usize] = true);
            let values = seen.iter().positions(|seen| *seen).map(|code| coded.values[code].clone());
            Some(Condition::Relate(
                Relation::In,
                Term::Attribute(attribute),
                Term::Literal(Value::set(values).ok()?),
            ))
        }
        _ => None,
    }
}
