//! Grammars in BNF, and the genomes that choose a sentence from one.

mod bnf;
mod mapping;
mod variation;

pub use mapping::{Derivation, Step};
pub use variation::{flip_bits, one_point};

/// A codon picks the alternative at `codon % alternatives`.
pub type Codon = u32;
pub type Genome = Vec<Codon>;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct GrammarError {
    pub line: usize,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Symbol {
    Text(String),
    Rule(usize),
}

#[derive(Clone, Debug, Default)]
pub struct Alternative {
    symbols: Vec<Symbol>,
    /// The depth of its shallowest derivation.
    depth: usize,
    /// It can derive sentences of any depth.
    recursive: bool,
}

#[derive(Clone, Debug)]
pub struct Grammar {
    /// The alternatives of each rule. The first rule is the start.
    rules: Vec<Vec<Alternative>>,
}

impl Alternative {
    fn rules(&self) -> impl Iterator<Item = usize> {
        self.symbols.iter().filter_map(|symbol| match symbol {
            Symbol::Rule(rule) => Some(*rule),
            Symbol::Text(_) => None,
        })
    }
}

impl Grammar {
    /// Fails with the number of a rule that can never finish.
    pub fn new(rules: Vec<Vec<Vec<Symbol>>>) -> Result<Self, usize> {
        let alternative = |symbols| Alternative { symbols, depth: usize::MAX, recursive: true };
        let mut rules: Vec<Vec<_>> =
            rules.into_iter().map(|rule| rule.into_iter().map(alternative).collect()).collect();
        loop {
            let depths: Vec<_> = rules.iter().map(|rule| least_depth(rule)).collect();
            let endless: Vec<_> = rules.iter().map(|rule| rule.iter().any(|way| way.recursive)).collect();
            let mut changed = false;
            for way in rules.iter_mut().flatten() {
                let depth = way.rules().map(|rule| depths[rule]).max().unwrap_or(0).saturating_add(1);
                let recursive = way.rules().any(|rule| endless[rule]);
                changed |= (depth, recursive) != (way.depth, way.recursive);
                (way.depth, way.recursive) = (depth, recursive);
            }
            if !changed {
                return depths.iter().position(|depth| *depth == usize::MAX).map_or(Ok(Self { rules }), Err);
            }
        }
    }

    /// The bits that a codon needs to reach every alternative, and at least the usual 8.
    pub fn codon_bits(&self) -> u32 {
        self.rules.iter().map(Vec::len).max().unwrap_or(0).next_power_of_two().ilog2().max(8)
    }
}

fn least_depth(rule: &[Alternative]) -> usize {
    rule.iter().map(|way| way.depth).min().unwrap_or(usize::MAX)
}
