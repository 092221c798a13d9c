//! The checked form of a version. Attributes and bands are positions in its definition.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Text, Value};

/// A decision list: the first rule whose condition holds gives the answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    /// A request that fails one of these is unfamiliar.
    pub expects: Vec<Condition>,
    pub rules: Vec<Rule>,
    pub otherwise: Answer,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub when: Condition,
    pub then: Answer,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Band(usize),
    Uncertain,
    Score(Score),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    pub formula: Formula,
    /// Where each band after the first begins. With none, the band is the score rounded down.
    pub cuts: Vec<f64>,
    /// Half-open ranges of the score that go to a person.
    pub uncertain: Vec<(f64, f64)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    Constant(bool),
    Flag(usize),
    Missing(usize),
    Not(Box<Condition>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Compare(Comparison, Formula, Formula),
    Relate(Relation, Term, Term),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum Comparison {
    #[strum(to_string = "==")]
    Equal,
    #[strum(to_string = "!=")]
    Unequal,
    #[strum(to_string = "<")]
    Below,
    #[strum(to_string = "<=")]
    AtMost,
    #[strum(to_string = ">")]
    Above,
    #[strum(to_string = ">=")]
    AtLeast,
}

/// How two categories, sets or booleans stand to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Relation {
    #[strum(to_string = "==")]
    Same,
    #[strum(to_string = "!=")]
    Different,
    In,
    Contains,
    Intersects,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    Attribute(usize),
    Literal(Value),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Formula {
    Constant(f64),
    Attribute(usize),
    Unary(Unary, Box<Formula>),
    Binary(Binary, Box<Formula>, Box<Formula>),
    If(Box<Condition>, Box<Formula>, Box<Formula>),
    Weights(Box<Weights>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "camelCase")]
pub enum Unary {
    Negate,
    Abs,
    Sqrt,
    Exp,
    Log,
    Log10,
    Sin,
    Cos,
    Ceil,
    Floor,
    Round,
    ProtectedLog10,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "camelCase")]
pub enum Binary {
    Add,
    Minus,
    Multiply,
    Divide,
    Pow,
    Min,
    Max,
    ProtectedDiv,
}

/// A weight for each value of some categories, or for each member of one set.
#[derive(Clone, Debug, PartialEq)]
pub struct Weights {
    pub attributes: Vec<usize>,
    /// By [`Weights::key`]. A value that is not listed weighs 0.
    pub entries: IndexMap<Text, f64, foldhash::fast::RandomState>,
}

impl Weights {
    /// Joins one value of each attribute. Values are never empty, so empty stands for missing.
    pub fn key<'a>(parts: impl IntoIterator<Item = Option<&'a Text>>) -> Text {
        let mut key = Text::default();
        for (index, part) in parts.into_iter().enumerate() {
            key.extend((index > 0).then_some('\0'));
            key.push_str(part.map_or("", Text::as_str));
        }
        key
    }

    pub fn parts(key: &str) -> impl Iterator<Item = Option<&str>> {
        key.split('\0').map(|part| Some(part).filter(|part| !part.is_empty()))
    }
}

/// A version's length as a reader sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Size {
    /// The `when` lines and the `otherwise` line.
    pub rules: usize,
    /// Every name, value, operator, cut and band in those lines.
    pub nodes: usize,
}

/// Called for each node that a reader sees, with its attribute if it names one.
type Visit<'a> = &'a mut dyn FnMut(Option<usize>);

impl Program {
    pub fn new(rules: Vec<Rule>, otherwise: Answer) -> Self {
        Self { expects: Vec::new(), rules, otherwise }
    }

    /// Every rule's answer, with `otherwise` last.
    pub fn answers(&self) -> impl Iterator<Item = &Answer> {
        self.rules.iter().map(|rule| &rule.then).chain([&self.otherwise])
    }

    pub fn size(&self) -> Size {
        let mut nodes = 0;
        self.walk(&mut |_| nodes += 1);
        Size { rules: self.rules.len() + 1, nodes }
    }

    /// The attributes that the rules mention.
    pub fn reads(&self) -> BTreeSet<usize> {
        let mut reads = BTreeSet::new();
        self.walk(&mut |attribute| reads.extend(attribute));
        reads
    }

    fn walk(&self, visit: Visit) {
        self.rules.iter().for_each(|rule| rule.when.walk(visit));
        for answer in self.answers() {
            match answer {
                Answer::Band(_) | Answer::Uncertain => visit(None),
                Answer::Score(score) => {
                    score.formula.walk(visit);
                    (0..score.cuts.len() + 2 * score.uncertain.len()).for_each(|_| visit(None));
                }
            }
        }
    }
}

impl Condition {
    /// The conjunction of `parts`, without a wrapper around a single one.
    pub fn all(parts: Vec<Self>) -> Self {
        Self::joined(parts, Self::All, true)
    }

    pub fn any(parts: Vec<Self>) -> Self {
        Self::joined(parts, Self::Any, false)
    }

    fn joined(mut parts: Vec<Self>, join: fn(Vec<Self>) -> Self, empty: bool) -> Self {
        match parts.len() {
            0 | 1 => parts.pop().unwrap_or(Self::Constant(empty)),
            _ => join(parts),
        }
    }

    /// The conditions that must all hold for this one to.
    pub fn conjuncts(&self) -> &[Self] {
        match self {
            Self::All(parts) => parts,
            other => std::slice::from_ref(other),
        }
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Not(inner) => *inner,
            Self::Relate(Relation::Same, left, right) => Self::Relate(Relation::Different, left, right),
            other => Self::Not(Box::new(other)),
        }
    }

    pub fn nodes(&self) -> usize {
        let mut nodes = 0;
        self.walk(&mut |_| nodes += 1);
        nodes
    }

    pub fn reads(&self) -> BTreeSet<usize> {
        let mut reads = BTreeSet::new();
        self.walk(&mut |attribute| reads.extend(attribute));
        reads
    }

    fn walk(&self, visit: Visit) {
        match self {
            Self::Constant(_) => visit(None),
            Self::Flag(attribute) => visit(Some(*attribute)),
            Self::Missing(attribute) => [None, Some(*attribute)].into_iter().for_each(visit),
            Self::Not(inner) => {
                visit(None);
                inner.walk(visit);
            }
            Self::All(parts) | Self::Any(parts) => {
                (1..parts.len()).for_each(|_| visit(None));
                parts.iter().for_each(|part| part.walk(visit));
            }
            Self::Compare(_, left, right) => {
                visit(None);
                left.walk(visit);
                right.walk(visit);
            }
            Self::Relate(_, left, right) => {
                visit(None);
                for term in [left, right] {
                    match term {
                        Term::Attribute(attribute) => visit(Some(*attribute)),
                        Term::Literal(value) => (0..value.members().len().max(1)).for_each(|_| visit(None)),
                    }
                }
            }
        }
    }
}

impl Formula {
    pub fn unary(operator: Unary, operand: Self) -> Self {
        Self::Unary(operator, Box::new(operand))
    }

    pub fn binary(operator: Binary, left: Self, right: Self) -> Self {
        Self::Binary(operator, Box::new(left), Box::new(right))
    }

    pub fn choice(condition: Condition, yes: Self, no: Self) -> Self {
        Self::If(Box::new(condition), Box::new(yes), Box::new(no))
    }

    pub fn nodes(&self) -> usize {
        let mut nodes = 0;
        self.walk(&mut |_| nodes += 1);
        nodes
    }

    fn walk(&self, visit: Visit) {
        visit(if let Self::Attribute(attribute) = self { Some(*attribute) } else { None });
        match self {
            Self::Constant(_) | Self::Attribute(_) => {}
            Self::Unary(_, operand) => operand.walk(visit),
            Self::Binary(_, left, right) => {
                left.walk(visit);
                right.walk(visit);
            }
            Self::If(condition, yes, no) => {
                condition.walk(visit);
                yes.walk(visit);
                no.walk(visit);
            }
            Self::Weights(weights) => {
                weights.attributes.iter().for_each(|attribute| visit(Some(*attribute)));
                (0..weights.entries.len() * (weights.attributes.len() + 1)).for_each(|_| visit(None));
            }
        }
    }
}
