//! The grammar of formulas over a definition's numbers, and the ways to vary their genomes.
//!
//! `<e> ::= <e> + <e> | … | exp(<e>) | … | constant | each variable`. Every codon carries a number
//! beside it. A constant takes that number as its value, and tuning writes the better value back.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::bounds::{Domain, Interval};
use crate::evolve::Random;
use crate::evolve::grammar::{Codon, Grammar, Step, Symbol};
use crate::policy::syntax::{Binary, Formula, Unary};

const BINARY: [Binary; 6] =
    [Binary::Add, Binary::Minus, Binary::Multiply, Binary::Divide, Binary::Min, Binary::Max];
const UNARY: [Unary; 4] = [Unary::Exp, Unary::Log, Unary::Sqrt, Unary::Abs];
const CONSTANT: usize = BINARY.len() + UNARY.len();

#[derive(Clone, Copy, Debug)]
pub struct Gene {
    pub codon: Codon,
    pub number: f32,
    /// The number has been rounded for the reader, so tuning leaves it alone.
    pub settled: bool,
}

/// One alternative of the grammar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Binary(Binary),
    Unary(Unary),
    Constant,
    Variable(usize),
}

impl Op {
    fn chosen(choice: usize) -> Self {
        match choice {
            _ if choice < BINARY.len() => Self::Binary(BINARY[choice]),
            _ if choice < CONSTANT => Self::Unary(UNARY[choice - BINARY.len()]),
            CONSTANT => Self::Constant,
            _ => Self::Variable(choice - CONSTANT - 1),
        }
    }

    fn operands(self) -> usize {
        match self {
            Self::Binary(_) => 2,
            Self::Unary(_) => 1,
            _ => 0,
        }
    }
}

/// A genome and its derivation. Each codon is one step, and one node in prefix order.
#[derive(Clone, Debug)]
pub struct Tree {
    pub genes: Vec<Gene>,
    pub steps: Vec<Step>,
}

impl Tree {
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub fn op(&self, node: usize) -> Op {
        Op::chosen(self.steps[node].choice)
    }

    pub fn ops(&self) -> impl Iterator<Item = Op> {
        (0..self.len()).map(|node| self.op(node))
    }

    /// A binary node's second operand. The first follows the node itself.
    pub fn second(&self, node: usize) -> usize {
        self.steps[node + 1].codons.end
    }

    /// The constants that are still to be tuned.
    pub fn constants(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(|node| self.op(*node) == Op::Constant && !self.genes[*node].settled)
    }

    /// The subtree at `node`, with `variable` giving each variable's formula.
    pub fn formula(&self, node: usize, variable: &impl Fn(usize) -> Formula) -> Formula {
        match self.op(node) {
            Op::Constant => Formula::Constant(self.genes[node].number.into()),
            Op::Variable(index) => variable(index),
            Op::Unary(operator) => Formula::unary(operator, self.formula(node + 1, variable)),
            Op::Binary(operator) => Formula::binary(
                operator,
                self.formula(node + 1, variable),
                self.formula(self.second(node), variable),
            ),
        }
    }

    /// Whether every operator reads a variable, and the root is no shift or scale, which the cuts give.
    pub fn is_lean(&self) -> bool {
        let constant = |node| self.op(node) == Op::Constant;
        let idle = |node| match self.op(node) {
            Op::Binary(Binary::Add | Binary::Minus | Binary::Multiply) if node == 0 => {
                constant(1) || constant(self.second(0))
            }
            Op::Binary(Binary::Divide) if node == 0 => constant(self.second(0)),
            Op::Binary(_) => constant(node + 1) && constant(self.second(node)),
            Op::Unary(_) => constant(node + 1),
            op => node == 0 && op == Op::Constant,
        };
        !(0..self.len()).any(idle)
    }
}

pub struct Genetics {
    grammar: Grammar,
    /// Of the variables, which stand in a formula as attributes with their own numbering.
    pub domain: Domain,
}

impl Genetics {
    pub fn new(domain: Domain) -> Option<Self> {
        let ways = (0..=CONSTANT + domain.0.len())
            .map(|choice| vec![Symbol::Rule(0); Op::chosen(choice).operands()]);
        Some(Self { grammar: Grammar::new(vec![ways.collect()]).ok()?, domain })
    }

    pub fn derive(&self, mut genes: Vec<Gene>) -> Option<Tree> {
        let steps = self.grammar.derive(&genes.iter().map(|gene| gene.codon).collect::<Vec<_>>(), 0)?.steps;
        genes.truncate(steps.len());
        Some(Tree { genes, steps })
    }

    /// The genes that derive `formula`, where `variable` recognises the variables.
    pub fn encode(formula: &Formula, variable: &impl Fn(&Formula) -> Option<usize>) -> Option<Vec<Gene>> {
        let (mut genes, mut open) = (Vec::with_capacity(32), vec![formula]);
        let mut add = |choice: usize, number: f64| {
            genes.push(Gene { codon: choice as Codon, number: number as f32, settled: false })
        };
        while let Some(formula) = open.pop() {
            match (variable(formula), formula) {
                (Some(index), _) => add(CONSTANT + 1 + index, 1.0),
                (_, Formula::Constant(value)) => add(CONSTANT, *value),
                (_, Formula::Unary(Unary::Negate, operand)) => {
                    add(BINARY.iter().position(|known| *known == Binary::Multiply)?, 1.0);
                    add(CONSTANT, -1.0);
                    open.push(operand);
                }
                (_, Formula::Unary(operator, operand)) => {
                    add(BINARY.len() + UNARY.iter().position(|known| known == operator)?, 1.0);
                    open.push(operand);
                }
                (_, Formula::Binary(operator, left, right)) => {
                    add(BINARY.iter().position(|known| known == operator)?, 1.0);
                    open.extend([&**right, left]);
                }
                _ => return None,
            }
        }
        Some(genes)
    }

    /// Sensible initialisation, with constants of the order of 1.
    pub fn grow(&self, depth: usize, random: &mut Random) -> Vec<Gene> {
        let codons = self.grammar.grow(0, depth, false, random);
        codons
            .into_iter()
            .map(|codon| Gene { codon, number: random.random_range(-2.0..2.0), settled: false })
            .collect()
    }

    pub fn vary(&self, parent: &Tree, donor: &Tree, random: &mut Random) -> Option<Vec<Gene>> {
        let node = random.random_range(0..parent.len());
        let place = &parent.steps[node];
        match random.random_range(0..20) {
            0..4 => Step::cross((&parent.genes, &parent.steps), (&donor.genes, &donor.steps), random),
            4 => Some(place.replace(&parent.genes, &self.grow(3, random))),
            // Another alternative with as many operands.
            5..8 => {
                let alike = (0..=CONSTANT + self.domain.0.len())
                    .filter(|choice| Op::chosen(*choice).operands() == parent.op(node).operands());
                let mut genes = parent.genes.clone();
                genes[node].codon = *alike.collect::<Vec<_>>().choose(random)? as Codon;
                Some(genes)
            }
            // A part of the subtree takes its place.
            8..11 => {
                let part = &parent.steps[random.random_range(place.codons.clone())];
                Some(place.replace(&parent.genes, &parent.genes[part.codons.clone()]))
            }
            kind => {
                let old = parent.formula(node, &Formula::Attribute);
                let new = if kind == 11 { self.flattened(&old)? } else { self.graft(old, donor, random)? };
                let index = |formula: &Formula| {
                    if let Formula::Attribute(index) = formula { Some(*index) } else { None }
                };
                Some(place.replace(&parent.genes, &Self::encode(&new, &index)?))
            }
        }
    }

    fn flattened(&self, formula: &Formula) -> Option<Formula> {
        self.domain.range(formula).map(|range| Formula::Constant(range.0 / 2.0 + range.1 / 2.0))
    }

    /// Builds on `old`, with constants sized to its range, so that tuning starts somewhere sensible.
    fn graft(&self, old: Formula, donor: &Tree, random: &mut Random) -> Option<Formula> {
        use Binary::{Add, Divide, Max, Min, Minus, Multiply};
        use Formula::Constant;
        let mut variable = || Formula::Attribute(random.random_range(0..self.domain.0.len()));
        let (one, other) = (variable(), variable());
        let new = match random.random_range(0..5) {
            0 if one != other => Formula::binary(Minus, one, other),
            1 => donor.formula(random.random_range(0..donor.len()), &Formula::Attribute),
            _ => one,
        };
        let (range, new_range) = (self.domain.range(&old)?, self.domain.range(&new)?);
        let span =
            |range: Interval| if range.width() > 0.0 { range.width() } else { range.0.abs().max(1e-3) };
        let (width, new_width) = (span(range), span(new_range));
        let sign = if random.random_bool(0.5) { 1.0 } else { -1.0 };
        let (share, small) = (random.random_range(0.05..0.95), sign * random.random_range(0.01..0.2));
        let inside = |range: Interval| Constant(range.0 + share * range.width());
        let extreme = if sign > 0.0 { Min } else { Max };
        let curve =
            |formula, width: f64| Formula::unary(Unary::Exp, scaled(sign * 12.0 * share / width, formula));
        Some(match random.random_range(0..13) {
            0 => scaled(1.0 + small, old),
            1 => Formula::binary(Add, old, Constant(small * width)),
            2 | 3 => Formula::binary(Add, old, scaled(small * width / new_width, new)),
            4 => Formula::binary(*BINARY.choose(random)?, old, new),
            5 => Formula::binary(*BINARY.choose(random)?, new, old),
            6 => Formula::binary(extreme, old, inside(range)),
            7 => Formula::binary(
                extreme,
                old,
                Formula::binary(Add, new, Constant(range.0 - new_range.0 + small * width)),
            ),
            8 => Formula::binary(
                Add,
                old,
                scaled(small * width / new_width, Formula::binary(extreme, new, inside(new_range))),
            ),
            9 => Formula::binary(
                if random.random_bool(0.5) { Multiply } else { Divide },
                old,
                Formula::binary(Add, scaled(small / new_width, new), Constant(1.0)),
            ),
            10 => Formula::binary(if small > 0.0 { Add } else { Minus }, old, curve(new, new_width)),
            11 => curve(old, width),
            _ => Formula::unary(
                *UNARY.choose(random)?,
                if share < 0.5 {
                    old
                } else {
                    Formula::binary(Minus, old, Constant(range.0 - small * width))
                },
            ),
        })
    }
}

fn scaled(factor: f64, formula: Formula) -> Formula {
    Formula::binary(Binary::Multiply, Formula::Constant(factor), formula)
}
