//! Making genomes, and making new ones from old.

use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::mapping::MAX_STEPS;
use super::{Codon, Genome, Grammar, Step, least_depth};
use crate::evolve::Random;

impl Grammar {
    /// Sensible initialisation: the codons of a random derivation of `rule`, at most `depth` deep
    /// where the grammar allows. A `full` one takes a recursive alternative whenever one fits.
    pub fn grow(&self, rule: usize, depth: usize, full: bool, random: &mut Random) -> Genome {
        let (mut genome, mut open) = (Genome::new(), vec![(rule, depth)]);
        let codons = 1 << self.codon_bits();
        for _ in 0..MAX_STEPS {
            let Some((rule, depth)) = open.pop() else { break };
            let ways = &self.rules[rule];
            let depth = depth.max(least_depth(ways));
            let fitting = |recursive| {
                (0..ways.len())
                    .filter(move |way| ways[*way].depth <= depth && ways[*way].recursive == recursive)
            };
            let recursive = full || random.random_bool(0.5);
            let choice =
                fitting(recursive).choose(random).or_else(|| fitting(!recursive).choose(random)).unwrap_or(0);
            if ways.len() > 1 {
                // Any codon with the right remainder will do, and variety helps later mutations.
                let turns = random.random_range(0..(codons - choice).div_ceil(ways.len()));
                genome.push((choice + turns * ways.len()) as Codon);
            }
            let start = open.len();
            open.extend(ways[choice].rules().map(|rule| (rule, depth - 1)));
            open[start..].reverse();
        }
        genome
    }
}

impl Step {
    /// `genome` with this subtree's codons exchanged for `others`.
    pub fn replace<T: Clone>(&self, genome: &[T], others: &[T]) -> Vec<T> {
        [&genome[..self.codons.start], others, &genome[self.codons.end..]].concat()
    }

    /// Subtree crossover: `genome` with one subtree replaced by one of the same rule from `donor`.
    pub fn cross<T: Clone>(
        genome: (&[T], &[Self]),
        donor: (&[T], &[Self]),
        random: &mut Random,
    ) -> Option<Vec<T>> {
        let place = genome.1.choose(random)?;
        let gift = donor.1.iter().filter(|step| step.rule == place.rule).choose(random)?;
        Some(place.replace(genome.0, &donor.0[gift.codons.clone()]))
    }
}

/// Swaps the tails of two genomes, each cut within its first `reach` codons.
pub fn one_point(parents: [(&[Codon], usize); 2], random: &mut Random) -> [Genome; 2] {
    let [(head, tail), (other_head, other_tail)] =
        parents.map(|(genome, reach)| genome.split_at(random.random_range(0..=reach.min(genome.len()))));
    [[head, other_tail].concat(), [other_head, tail].concat()]
}

/// Flips each of a codon's `bits` with the probability `rate`.
pub fn flip_bits(genome: &mut [Codon], bits: u32, rate: f64, random: &mut Random) {
    // The gaps between flips are geometric, which saves a draw for every bit.
    let mut gap = || (libm::log(1.0 - random.random::<f64>()) / libm::log1p(-rate)) as usize;
    let (bits, mut next) = (bits as usize, if rate > 0.0 { gap() } else { usize::MAX });
    while let Some(codon) = genome.get_mut(next / bits) {
        *codon ^= 1 << (next % bits);
        next = next.saturating_add(gap()).saturating_add(1);
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn sensible_genomes_map_without_wrapping_and_full_ones_reach_their_depth() {
        let grammar = Grammar::parse("<e> ::= (<e> <e>) | <v>\n<v> ::= a | b | c", "").unwrap();
        let random = &mut Random::seed_from_u64(1);
        for depth in 2..8 {
            let leaves = |full, random: &mut Random| {
                let genome = grammar.grow(0, depth, full, random);
                let derivation = grammar.derive(&genome, 0).unwrap();
                assert!(derivation.used == genome.len() && genome.iter().all(|codon| *codon < 256));
                derivation.text.matches(char::is_alphabetic).count()
            };
            assert_eq!(leaves(true, random), 1 << (depth - 2));
            assert!(leaves(false, random) <= 1 << (depth - 2));
        }
    }

    #[test]
    fn bits_flip_at_the_given_rate() {
        let random = &mut Random::seed_from_u64(1);
        for (rate, expected) in [(0.0, 0..=0), (0.01, 700..=900), (1.0, 80_000..=80_000)] {
            let mut genome = vec![0; 10_000];
            flip_bits(&mut genome, 8, rate, random);
            assert!(expected.contains(&genome.iter().map(|codon| codon.count_ones()).sum::<u32>()));
        }
    }

    #[test]
    fn effective_crossover_cuts_within_the_used_codons() {
        let random = &mut Random::seed_from_u64(1);
        for _ in 0..100 {
            let [first, second] = one_point([(&[1; 50], 3), (&[2; 50], 3)], random);
            assert_eq!(first.len() + second.len(), 100);
            assert!(
                first[3..].iter().all(|codon| *codon == 2) && second[3..].iter().all(|codon| *codon == 1)
            );
        }
    }
}
