//! Evolves formulas for numeric risk.
//!
//! The population keeps the best few formulas of every length, so short ideas survive beside
//! long fits. Every child has its constants tuned before it is judged.

mod bounds;
mod genes;
mod kernel;
mod tuner;

use itertools::Itertools;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rayon::prelude::*;

pub use bounds::Domain;
use genes::{Gene, Genetics};
use tuner::{Reading, Tuned, Tuner};

use super::budget::Meter;
use super::data::{Data, rounded, thinned};
use super::rules::Lead;
use super::score::{Variable, present};
use super::search::{Model, Search};
use super::{Random, streams};
use crate::policy::syntax::{Answer, Binary, Formula, Unary};

/// The most nodes at each level of the front, with a variable counted as one.
const SIZES: [usize; 7] = [3, 7, 11, 15, 19, 24, 30];
const MAX_SIZE: usize = SIZES[SIZES.len() - 1];
/// How many formulas of one length are kept.
const NICHE: usize = 5;
/// Small broods take more steps early on, and large ones keep more threads busy later.
const BROODS: (usize, usize) = (32, 256);
/// The search runs on this many rows, and the results are tuned on more.
const SEARCH_ROWS: usize = 1_000;
const FINAL_ROWS: usize = 200_000;
/// The log-likelihood that round constants may cost in all.
const ROUNDING_PRICE: f64 = 1.0;

pub struct Formulas<'a> {
    data: &'a Data<'a>,
    lead: Lead,
    variables: Vec<Variable>,
    genetics: Genetics,
    tuner: Tuner,
    /// By length, the best first.
    niches: Vec<Vec<Tuned>>,
    models: Vec<Option<Model>>,
    births: usize,
}

impl<'a> Formulas<'a> {
    /// `None` where the rows that `lead` leaves have no number that varies.
    pub fn new(data: &'a Data, lead: Lead, ingredients: Vec<Variable>) -> Option<Self> {
        let mut variables =
            Some(Variable::numbers(data, &lead.rest)).filter(|numbers| !numbers.is_empty())?;
        variables.extend(ingredients);
        let attributes = Domain::of_attributes(data);
        let range = |variable: &Variable| attributes.range(&variable.formula);
        variables.retain(|variable| range(variable).is_some());
        let domain = variables.iter().filter_map(|variable| Some((range(variable)?, variable.risk)));
        let genetics = Genetics::new(Domain(domain.collect())).filter(|_| !variables.is_empty())?;
        // A rare band keeps enough of its rows to be heard.
        let share = |rows: &[_]| {
            thinned(
                rows,
                (rows.len() * SEARCH_ROWS / lead.rest.len()).max(SEARCH_ROWS / 4 / data.last_band()),
            )
        };
        let tuner = Tuner::new(data, &data.by_band(&lead.rest).flat_map(share).collect_vec(), &variables);
        Some(Self {
            data,
            lead,
            variables,
            genetics,
            tuner,
            niches: vec![Vec::new(); MAX_SIZE + 1],
            models: vec![None; SIZES.len()],
            births: 0,
        })
    }

    /// Whether the formula is finite everywhere and, read this way up, keeps the risk directions.
    fn is_sound(&self, tuned: &Tuned) -> bool {
        self.genetics.domain.admits(&upright(tuned, tuned.tree.formula(0, &Formula::Attribute)))
    }

    fn raise(&self, genes: Vec<Gene>, inherited: Option<&Reading>) -> (Option<Tuned>, usize) {
        let tree = self.genetics.derive(genes).filter(|tree| tree.len() <= MAX_SIZE && tree.is_lean());
        let Some(tree) =
            tree.filter(|tree| self.genetics.domain.range(&tree.formula(0, &Formula::Attribute)).is_some())
        else {
            return (None, 0);
        };
        let niche = &self.niches[tree.len()];
        let bar = niche.get(NICHE - 1).map_or(f64::INFINITY, |worst| worst.loss + 1.0);
        let (tuned, work) = self.tuner.tune(tree, inherited, 20, bar);
        (tuned.filter(|tuned| tuned.loss <= bar && !tuned.is_outdone(niche) && self.is_sound(tuned)), work)
    }

    /// The better of two members, for a randomly chosen price of length.
    fn select(&self, random: &mut Random) -> Option<&Tuned> {
        let price = [0.3, 0.6, 1.0, 2.0, 4.0, 8.0].choose(random)?;
        let entrants = (0..4).filter_map(|_| self.niches.choose(random)?.choose(random));
        entrants.min_by(|one, other| {
            (one.loss + price * one.price).total_cmp(&(other.loss + price * other.price))
        })
    }

    fn child(&self, random: &mut Random) -> (Option<Tuned>, usize) {
        // Most variations that fail do so before they cost anything, so they are tried again.
        for _ in 0..10 {
            let raised = match (self.select(random), self.select(random)) {
                (Some(parent), _) if random.random_bool(0.03) => self.raise(
                    parent.tree.genes.clone(),
                    Some(&parent.reading.spaced(parent.reading.scale.even == random.random_bool(0.2))),
                ),
                (Some(parent), Some(donor)) if random.random_bool(0.97) => {
                    let mut genes = self.genetics.vary(&parent.tree, &donor.tree, random);
                    if random.random_bool(0.25) {
                        genes = genes.and_then(|genes| {
                            self.genetics.vary(&self.genetics.derive(genes)?, &donor.tree, random)
                        });
                    }
                    genes.map_or((None, 0), |genes| self.raise(genes, Some(&parent.reading)))
                }
                _ => self.raise(self.genetics.grow(random.random_range(1..=4), random), None),
            };
            if raised.1 > 0 {
                return raised;
            }
        }
        (None, 0)
    }

    /// Keeps `child` if it is among the best of its length.
    fn admit(&mut self, child: Tuned) {
        let niche = &mut self.niches[child.tree.len()];
        if child.is_outdone(niche) {
            return;
        }
        niche.retain(|other| !child.is_twin(other));
        niche.insert(niche.partition_point(|other| other.demerit() <= child.demerit()), child);
        niche.truncate(NICHE);
    }

    fn best(&self, most: usize) -> Option<&Tuned> {
        self.niches[..=most]
            .iter()
            .filter_map(|niche| niche.first())
            .min_by(|one, other| one.demerit().total_cmp(&other.demerit()))
    }

    /// Tunes a formula on all rows, then rounds its constants one by one while the others can make up for it.
    fn finish(&self, tuned: &Tuned, all_rows: &Tuner) -> Tuned {
        let retune = |tree, reading: &Reading| {
            all_rows.tune(tree, Some(reading), 40, f64::INFINITY).0.filter(|tuned| self.is_sound(tuned))
        };
        let Some(mut best) = retune(tuned.tree.clone(), &tuned.reading) else { return tuned.clone() };
        let bar = best.loss + ROUNDING_PRICE;
        for digits in 1..=2 {
            for node in best.tree.constants().collect_vec() {
                let mut tree = best.tree.clone();
                tree.genes[node] = Gene {
                    number: rounded(tree.genes[node].number.into(), digits) as f32,
                    settled: true,
                    ..tree.genes[node]
                };
                best = retune(tree, &best.reading).filter(|rounded| rounded.loss <= bar).unwrap_or(best);
            }
        }
        best
    }

    fn present(&self, tuned: &Tuned) -> Model {
        let formula = present::simplified(upright(
            tuned,
            tuned.tree.formula(0, &|index| self.variables[index].formula.clone()),
        ));
        let Reading { sharpness, centre, scale } = &tuned.reading;
        let cuts = scale.cuts.iter().map(|cut| f64::from(*cut) + f64::from(*sharpness) * f64::from(*centre));
        present::model(self.data, &self.lead, formula, cuts, sharpness.abs().into())
    }
}

/// `formula` turned so that it rises with risk.
fn upright(tuned: &Tuned, formula: Formula) -> Formula {
    if tuned.reading.sharpness < 0.0 { Formula::unary(Unary::Negate, formula) } else { formula }
}

/// `formula` without an outer sign, factor or shift.
fn core(formula: &Formula) -> &Formula {
    match formula {
        Formula::Unary(Unary::Negate, inner) => core(inner),
        Formula::Binary(Binary::Add | Binary::Minus | Binary::Multiply, left, right) => {
            match (&**left, &**right) {
                (Formula::Constant(_), inner) | (inner, Formula::Constant(_)) => core(inner),
                _ => formula,
            }
        }
        _ => formula,
    }
}

impl Search for Formulas<'_> {
    fn levels(&self) -> usize {
        SIZES.len()
    }

    fn adopt(&mut self, model: &Model) {
        let Answer::Score(score) = &model.program.otherwise else { return };
        // Tables and stand-ins differ a little with the rows, so a variable is known by what it reads.
        let variable = |formula: &Formula| {
            self.variables.iter().position(|variable| match (&variable.formula, formula) {
                (Formula::Weights(own), Formula::Weights(other)) => own.attributes == other.attributes,
                (Formula::If(own, ..), Formula::If(other, ..)) => own == other,
                (_, Formula::Attribute(attribute)) => variable.attribute == Some(*attribute),
                _ => false,
            })
        };
        let Some(genes) = Genetics::encode(core(&score.formula), &variable) else { return };
        let (Some(even), _) = self.raise(genes, None) else { return };
        let (free, _) = self.raise(even.tree.genes.clone(), Some(&even.reading.spaced(false)));
        [even].into_iter().chain(free).for_each(|tuned| self.admit(tuned));
    }

    fn advance(&mut self, wanted: &[bool], meter: &Meter, random: &mut Random) {
        let demerit = |formulas: &Self| formulas.best(MAX_SIZE).map_or(f64::MAX, Tuned::demerit);
        let (mut record, mut idle) = (demerit(self), 0);
        while idle < meter.patience(12_000) {
            let brood = (self.births / 16).clamp(BROODS.0, BROODS.1);
            self.births += brood;
            let children: Vec<_> = streams(random, brood).map(|mut random| self.child(&mut random)).collect();
            meter.note(children.iter().map(|(_, work)| work * self.tuner.sample.count).sum());
            children.into_iter().filter_map(|(child, _)| child).for_each(|child| self.admit(child));
            (record, idle) =
                if demerit(self) < record - 0.5 { (demerit(self), 0) } else { (record, idle + brood) };
            if !meter.spend(brood) {
                break;
            }
        }
        let all_rows = Tuner::new(self.data, &thinned(&self.lead.rest, FINAL_ROWS), &self.variables);
        let model = |(most, wanted): (usize, &bool)| {
            Some(self.present(&self.finish(self.best(most).filter(|_| *wanted)?, &all_rows)))
        };
        let models: Vec<_> = SIZES.into_par_iter().zip(wanted).map(model).collect();
        self.models.iter_mut().zip(models).filter(|(_, new)| new.is_some()).for_each(|(old, new)| *old = new);
    }

    fn model(&self, level: usize) -> Option<Model> {
        self.models[level].clone()
    }
}
