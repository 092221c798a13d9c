//! From a genome to a sentence, by leftmost derivation.

use std::ops::Range;

use super::{Codon, Grammar, Symbol};

/// The most expansions in one derivation, and the longest sentence in bytes.
pub(super) const MAX_STEPS: usize = 2_000;
const MAX_TEXT: usize = 100_000;

/// One expansion. A leftmost derivation reads each subtree from one run of codons.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub rule: usize,
    pub choice: usize,
    pub codons: Range<usize>,
}

#[derive(Debug, Default)]
pub struct Derivation {
    /// In the order made, which is prefix order.
    pub steps: Vec<Step>,
    pub text: String,
    /// Counting each wrap's codons again.
    pub used: usize,
}

impl Grammar {
    /// `None` if the codons run out after `wraps` wraps. A rule with one alternative reads no codon.
    pub fn derive(&self, genome: &[Codon], wraps: usize) -> Option<Derivation> {
        let mut derivation =
            Derivation { steps: Vec::with_capacity(genome.len().min(64)), ..Derivation::default() };
        let mut codons = genome.iter().cycle().take(genome.len() * (wraps + 1));
        let mut open: Vec<(usize, std::slice::Iter<Symbol>)> = Vec::with_capacity(16);
        let mut next = Some(&Symbol::Rule(0));
        loop {
            match next {
                Some(Symbol::Text(text)) if derivation.text.len() < MAX_TEXT => {
                    derivation.text.push_str(text)
                }
                Some(&Symbol::Rule(rule)) if derivation.steps.len() < MAX_STEPS => {
                    let (ways, start) = (&self.rules[rule], derivation.used);
                    let choice =
                        if ways.len() == 1 { 0 } else { (codons.next()? % ways.len() as Codon) as usize };
                    derivation.used += usize::from(ways.len() > 1);
                    open.push((derivation.steps.len(), ways[choice].symbols.iter()));
                    derivation.steps.push(Step { rule, choice, codons: start..start });
                }
                Some(_) => return None,
                None => derivation.steps[open.pop()?.0].codons.end = derivation.used,
            }
            match open.last_mut() {
                Some((_, symbols)) => next = symbols.next(),
                None => return Some(derivation),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ARITHMETIC: &str = "<expr> ::= <expr><op><expr> | (<expr><op><expr>)\n  | <var>\n<op> ::= + | - | / | *\n<var> ::= X | Y";

    fn sentence(genome: &[Codon], wraps: usize) -> Option<String> {
        Grammar::parse(ARITHMETIC, "").unwrap().derive(genome, wraps).map(|derivation| derivation.text)
    }

    #[test]
    fn codons_choose_by_remainder_from_the_left() {
        assert_eq!(sentence(&[10, 5, 51, 8, 17, 48], 0).as_deref(), Some("(Y+X)"));
    }

    #[test]
    fn a_short_genome_wraps_until_the_limit() {
        assert_eq!(sentence(&[5], 0), None);
        assert_eq!(sentence(&[5], 1).as_deref(), Some("Y"));
        assert_eq!(sentence(&[0], 100), None);
    }

    #[test]
    fn a_faulty_grammar_names_its_line() {
        for (text, line, message) in [
            ("<a> ::= x\n<b> ::= <c>", 2, "<c> is not defined"),
            ("<a> ::= x\n\n<b> ::= <b> + 1", 3, "ever ends"),
            ("<a> ::= x\n<a> ::= y", 2, "twice"),
            ("x | y", 1, "expected"),
        ] {
            let error = Grammar::parse(text, "").unwrap_err();
            assert!(error.line == line && error.message.contains(message), "{error}");
        }
    }

    #[test]
    fn the_rule_languages_own_bars_and_brackets_stay_text() {
        let grammar = Grammar::parse("<a> ::= x < 1 || y == \"p|<q>\" | z", "").unwrap();
        assert_eq!(grammar.derive(&[0], 0).unwrap().text, "x < 1 || y == \"p|<q>\"");
    }
}
