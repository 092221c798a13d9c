//! Scores with cuts: their likelihood, their tuning, and the weighted sums among them.

pub mod likelihood;
pub mod newton;
pub mod present;
pub mod sum;
mod table;

use super::data::{Data, Row};
use super::rules::{Shape, Vocabulary};
use crate::policy::Direction;
use crate::policy::syntax::{Condition, Formula};

/// Something that a score can read as a number.
#[derive(Clone, Debug)]
pub struct Variable {
    pub formula: Formula,
    /// The number or ordinal that it stands for, if it is one.
    pub attribute: Option<usize>,
    pub risk: Option<Direction>,
}

impl Variable {
    fn of(formula: Formula) -> Self {
        Self { formula, attribute: None, risk: None }
    }

    /// The numbers and ordinals that vary. Where examples lack one, its median stands in.
    pub fn numbers(data: &Data, rows: &[Row]) -> Vec<Self> {
        let variable = |attribute: usize| {
            let (sorted, mut formula) = (data.sorted(attribute, rows), Formula::Attribute(attribute));
            if data.gaps[attribute] {
                formula = Formula::choice(
                    Condition::Missing(attribute),
                    Formula::Constant(*sorted.get(sorted.len() / 2)?),
                    formula,
                );
            }
            (sorted.first()? < sorted.last()?).then(|| Self {
                formula,
                attribute: Some(attribute),
                risk: data.definition.attributes[attribute].risk,
            })
        };
        data.ordered().into_iter().filter_map(variable).collect()
    }

    /// Flags and relations, as 1 where they hold and 0 elsewhere.
    fn facts(vocabulary: &Vocabulary) -> impl Iterator<Item = Self> {
        let facts = vocabulary.atoms.0.iter().filter(|atom| atom.shape == Shape::Fact && !atom.numeric);
        facts.map(|atom| {
            let known = Condition::all(vocabulary.data.made_known(vec![atom.condition.clone()]));
            Self::of(Formula::choice(known, Formula::Constant(1.0), Formula::Constant(0.0)))
        })
    }

    pub fn value(&self, data: &Data, row: Row) -> f64 {
        self.formula.compute(data.values(row)).unwrap_or(0.0)
    }

    /// Whether a score may move with this variable at the given `rate`.
    fn admits(&self, rate: f64) -> bool {
        self.risk.is_none_or(|risk| if risk == Direction::Rises { rate >= 0.0 } else { rate <= 0.0 })
    }
}
