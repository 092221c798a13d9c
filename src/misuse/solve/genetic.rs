//! A genetic algorithm with repair, in the manner of Chu and Beasley.
//!
//! The network's prices settle most attacks as clearly in or clearly out. Evolution works on the
//! rest, the core, and starts afresh on a core of another size whenever it stalls.

use itertools::Itertools;
use rand::{RngExt, SeedableRng};

use super::network::Relaxed;
use super::{Item, Knapsack, Limit};
use crate::evolve::{Random, bits};

const POPULATION: usize = 60;
/// The fixed amount of work, in genes, and the most children for each item.
const WORK: f64 = 1e8;
const CHILDREN_PER_ITEM: f64 = 1_000.0;
/// A run ends after this many children for each gene without a better one.
const PATIENCE: usize = 60;

#[derive(Clone)]
struct Individual {
    genes: Vec<u64>,
    /// What is left of each resource. It is negative only during repair.
    room: Vec<i64>,
    weight: f64,
}

/// The undecided items, the most useful first.
struct Core<'k> {
    items: Vec<&'k Item>,
    empty: Individual,
}

impl Individual {
    fn has(&self, gene: usize) -> bool {
        self.genes[gene / 64] >> (gene % 64) & 1 == 1
    }

    fn flip(&mut self, gene: usize, item: &Item) {
        let sign = if self.has(gene) { -1 } else { 1 };
        self.genes[gene / 64] ^= 1 << (gene % 64);
        self.weight += sign as f64 * item.weight;
        item.needs.iter().for_each(|(resource, amount)| self.room[*resource] -= sign * *amount as i64);
    }

    fn fits(&self, item: &Item) -> bool {
        item.needs.iter().all(|(resource, amount)| *amount as i64 <= self.room[*resource])
    }
}

impl Core<'_> {
    /// Drops the least useful items that strain a resource, sparing `kept` if it can, then adds the most useful that fit.
    fn repair(&self, child: &mut Individual, kept: usize) {
        let mut strained = child.room.iter().any(|room| *room < 0);
        for gene in (0..self.items.len()).rev().filter(|gene| *gene != kept).chain([kept]) {
            if !strained {
                break;
            } else if child.has(gene)
                && self.items[gene].needs.iter().any(|(resource, _)| child.room[*resource] < 0)
            {
                child.flip(gene, self.items[gene]);
                strained = child.room.iter().any(|room| *room < 0);
            }
        }
        for (gene, item) in self.items.iter().enumerate() {
            if !child.has(gene) && child.fits(item) {
                child.flip(gene, item);
            }
        }
    }

    /// A randomised rounding of the network's answer.
    fn founder(&self, shares: &[f64], random: &mut Random) -> Individual {
        let (mut founder, noise) = (self.empty.clone(), random.random_range(0.1..1.5));
        let keys = shares.iter().map(|share| share + noise * random.random::<f64>()).collect_vec();
        for gene in (0..keys.len()).sorted_unstable_by(|one, other| keys[*other].total_cmp(&keys[*one])) {
            if founder.fits(self.items[gene]) {
                founder.flip(gene, self.items[gene]);
            }
        }
        founder
    }

    fn breed(&self, population: &[Individual], child: &mut Individual, random: &mut Random) {
        let [mother, father] = [(); 2].map(|()| {
            let [one, other] = [(); 2].map(|()| &population[random.random_range(0..population.len())]);
            if one.weight >= other.weight { one } else { other }
        });
        child.genes.clone_from(&mother.genes);
        child.room.clone_from(&mother.room);
        child.weight = mother.weight;
        // Uniform crossover, thinned out for a long genome, in which a wide mix is rarely an improvement.
        let thinning = random.random_range(0..=(self.items.len() / 64).max(1).ilog2());
        for (word, (own, other)) in mother.genes.iter().zip(&father.genes).enumerate() {
            let taken = (0..=thinning).fold(own ^ other, |word, _| word & random.random::<u64>());
            bits(taken).for_each(|bit| child.flip(word * 64 + bit, self.items[word * 64 + bit]));
        }
        let [first, second] = [(); 2].map(|()| random.random_range(0..self.items.len()));
        child.flip(first, self.items[first]);
        if random.random_bool(0.5) {
            child.flip(second, self.items[second]);
        }
        self.repair(child, first);
    }
}

pub fn evolve(knapsack: &Knapsack, relaxed: &Relaxed, seed: u64, limit: &Limit) -> Vec<bool> {
    let (items, random) = (&knapsack.items, &mut Random::seed_from_u64(seed));
    let (utility, mut best) = (relaxed.utility(knapsack), relaxed.rounded(knapsack));
    let by_utility = |one: &usize, other: &usize| utility[*other].total_cmp(&utility[*one]);
    let margins = items.iter().map(|item| item.weight - item.cost(&relaxed.prices)).collect_vec();
    let doubtful = (0..items.len())
        .sorted_by(|one, other| margins[*one].abs().total_cmp(&margins[*other].abs()))
        .collect_vec();
    let (mut record, mut children, mut genes) = (knapsack.weight(&best), 0, 0);
    let mut is_over = |size: usize, record: f64| {
        (children, genes) = (children + 1, genes + size);
        let work = (genes as f64 / WORK).max(children as f64 / (CHILDREN_PER_ITEM * items.len() as f64));
        record >= relaxed.bound || ((children % 16 == 0 || size > 500) && limit.reached(work, 1.0))
    };
    let mut over = record >= relaxed.bound;
    while !over {
        let size = ((20.0 + 2.0 * knapsack.capacities.len() as f64) * random.random_range(1.0..2.5)) as usize;
        let (open, settled) = doubtful.split_at(size.min(items.len()));
        let mut room = knapsack.capacities.clone();
        let taken = settled
            .iter()
            .copied()
            .filter(|index| margins[*index] > 0.0)
            .sorted_by(by_utility)
            .filter(|index| items[*index].take(&mut room))
            .collect_vec();
        let open = open.iter().copied().sorted_by(by_utility).collect_vec();
        let weight = taken.iter().map(|index| items[*index].weight).sum();
        let empty = Individual {
            genes: vec![0; open.len().div_ceil(64)],
            room: room.iter().map(|room| (*room).min(i64::MAX as u64) as i64).collect(),
            weight,
        };
        let (core, shares) = (
            Core { items: open.iter().map(|index| &items[*index]).collect(), empty },
            open.iter().map(|index| relaxed.shares[*index]).collect_vec(),
        );

        let (mut population, mut child) = (Vec::<Individual>::new(), core.empty.clone());
        let (mut fittest, mut idle) = (core.empty.clone(), 0);
        for born in 0.. {
            if born < POPULATION {
                child = core.founder(&shares, random)
            } else {
                core.breed(&population, &mut child, random)
            }
            idle += 1;
            if child.weight > fittest.weight {
                (fittest, idle) = (child.clone(), 0);
            }
            let worst = population
                .iter()
                .map(|member| member.weight)
                .position_min_by(f64::total_cmp)
                .filter(|_| population.len() == POPULATION);
            let is_new = || {
                !population.iter().any(|member| member.weight == child.weight && member.genes == child.genes)
            };
            match worst {
                None if is_new() => population.push(child.clone()),
                Some(worst) if child.weight >= population[worst].weight && is_new() => {
                    std::mem::swap(&mut population[worst], &mut child)
                }
                _ => {}
            }
            over = is_over(open.len(), fittest.weight.max(record));
            if over || idle > PATIENCE * open.len() {
                break;
            }
        }
        // Whatever was settled as out may still fit into what is left.
        let chosen =
            taken.into_iter().chain((0..open.len()).filter(|gene| fittest.has(*gene)).map(|gene| open[gene]));
        let found = knapsack.first_fit(chosen.chain(doubtful.iter().copied()).unique());
        if knapsack.weight(&found) > record {
            (record, best) = (knapsack.weight(&found), found);
        }
    }
    best
}
