//! The two methods of Diaz-Gomez and Hougen, "Misuse Detection: A Neural Network vs. A Genetic
//! Algorithm Approach". Both work on the whole matrix and ignore weights.

use rand::{RngExt, SeedableRng};

use super::{Budget, Knapsack};
use crate::evolve::{Random, bits};

/// The network has found an attack whose neuron ends above this.
pub const FOUND: f64 = 1e-9;
const STEPS: u32 = 6_000;
const RATE: f64 = 0.005;

const POPULATION: usize = 1_000;
const GENERATIONS: usize = 20_000;
const CROSSOVER: f64 = 0.6;
/// For each chromosome.
const MUTATION: f64 = 0.024;

/// Each attack's neuron after the last step.
///
/// Equation 1 as printed does not give the paper's numbers. This form, without its weights, does.
pub fn network(matrix: &Knapsack, start: f64, budget: &Budget) -> Vec<f64> {
    let (mut neurons, mut residuals) = (vec![start; matrix.items.len()], Vec::new());
    for step in (1..=STEPS).take_while(|_| (budget.going)()) {
        residuals.clear();
        residuals.extend(matrix.capacities.iter().map(|seen| -(*seen as f64)));
        for (item, neuron) in matrix.items.iter().zip(&neurons) {
            item.needs.iter().for_each(|(event, amount)| residuals[*event] += *amount as f64 * neuron);
        }
        let rate = RATE / libm::log(1.0 + f64::from(step));
        neurons
            .iter_mut()
            .zip(&matrix.items)
            .for_each(|(neuron, item)| *neuron = (*neuron - rate * item.cost(&residuals)).max(0.0));
    }
    neurons
}

#[derive(Clone)]
struct Chromosome {
    genes: Vec<u64>,
    /// The events that its attacks need together.
    load: Vec<u64>,
    fitness: f64,
}

impl Chromosome {
    fn flip(&mut self, gene: usize, matrix: &Knapsack) {
        self.genes[gene / 64] ^= 1 << (gene % 64);
        let on = self.genes[gene / 64] >> (gene % 64) & 1 == 1;
        for (event, amount) in &matrix.items[gene].needs {
            self.load[*event] = if on { self.load[*event] + amount } else { self.load[*event] - amount };
        }
    }

    /// Equation 2: the share of the needed events that were seen. It is 0/0 for no attacks, taken as 0.
    fn judge(&mut self, matrix: &Knapsack) {
        let seen: u64 = self.load.iter().zip(&matrix.capacities).map(|(load, seen)| *load.min(seen)).sum();
        self.fitness = seen as f64 / self.load.iter().sum::<u64>().max(1) as f64;
    }
}

/// The attacks that the union operator gathers from every feasible chromosome, in the order found.
pub fn genetic(matrix: &Knapsack, budget: &Budget) -> Vec<usize> {
    let (random, limit, length) =
        (&mut Random::seed_from_u64(budget.seed), budget.limit(1.0), matrix.items.len());
    let empty = Chromosome {
        genes: vec![0; length.div_ceil(64)],
        load: vec![0; matrix.capacities.len()],
        fitness: 0.0,
    };
    let (mut found, mut known) = (Vec::new(), empty.genes.clone());
    let mut unite = |chromosome: &mut Chromosome| {
        chromosome.judge(matrix);
        for (word, (own, known)) in
            chromosome.genes.iter().zip(&mut known).enumerate().filter(|_| chromosome.fitness == 1.0)
        {
            found.extend(bits(own & !*known).map(|bit| word * 64 + bit));
            *known |= own;
        }
        found.len()
    };
    let (possible, mut count) = (matrix.items.iter().filter(|item| item.fits(&matrix.capacities)).count(), 0);
    let mut population = vec![empty; POPULATION];
    for chromosome in &mut population {
        (0..length).filter(|_| random.random()).for_each(|gene| chromosome.flip(gene, matrix));
        count = unite(chromosome);
    }
    let mut next = population.clone();
    for generation in 0..GENERATIONS {
        // Once every possible attack is found, further generations can add nothing.
        if count == possible || limit.reached(generation as f64 / GENERATIONS as f64, 1.0) {
            break;
        }
        for child in &mut next {
            // The paper does not name its selection. This is a tournament of two.
            let [mother, father] = [(); 2].map(|()| {
                let [one, other] = [(); 2].map(|()| &population[random.random_range(0..POPULATION)]);
                if one.fitness >= other.fitness { one } else { other }
            });
            child.genes.copy_from_slice(&mother.genes);
            child.load.copy_from_slice(&mother.load);
            child.fitness = mother.fitness;
            let cut = if random.random_bool(CROSSOVER) { random.random_range(0..length) } else { length };
            for word in cut / 64..child.genes.len() {
                let differing = bits(mother.genes[word] ^ father.genes[word]).map(|bit| word * 64 + bit);
                differing.filter(|gene| *gene >= cut).for_each(|gene| child.flip(gene, matrix));
            }
            if random.random_bool(MUTATION) {
                child.flip(random.random_range(0..length), matrix);
            }
            if child.genes != mother.genes {
                count = unite(child);
            }
        }
        std::mem::swap(&mut population, &mut next);
    }
    found
}
