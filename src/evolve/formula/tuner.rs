//! Brings one formula to its best: constants, sharpness and cuts.

use std::cell::RefCell;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::genes::Tree;
use super::kernel::{Kernel, Scratch};
use crate::evolve::data::{Data, Row};
use crate::evolve::lanes::{Lanes, Vector, dot, sum, vectorised};
use crate::evolve::score::Variable;
use crate::evolve::score::likelihood::{Sample, Scale};
use crate::evolve::score::newton::{Effort, Fit, Tunable, Workspace};

/// The log-likelihood that a node, and beyond that a constant or cut, must earn.
const NODE_PRICE: f64 = 1.0;
const CONSTANT_PRICE: f64 = 1.2;

thread_local! {
    static BUFFERS: RefCell<(Scratch, Workspace)> = RefCell::default();
}

/// How a formula's values become logits: `sharpness * (value - centre)`, held against `scale`.
#[derive(Clone, Debug)]
pub struct Reading {
    pub sharpness: f32,
    pub centre: f32,
    pub scale: Scale,
}

#[derive(Clone, Debug)]
pub struct Tuned {
    pub tree: Tree,
    pub reading: Reading,
    pub loss: f64,
    /// What its length and its tuned numbers must earn.
    pub price: f64,
}

impl Tuned {
    pub fn demerit(&self) -> f64 {
        self.loss + self.price
    }

    /// Two formulas of one shape, or of one loss, are one idea.
    pub fn is_twin(&self, other: &Self) -> bool {
        (other.loss - self.loss).abs() < 0.01 * (1.0 + self.loss).sqrt()
            || other.tree.ops().eq(self.tree.ops())
    }

    pub fn is_outdone(&self, others: &[Self]) -> bool {
        others.iter().any(|other| other.demerit() <= self.demerit() && self.is_twin(other))
    }
}

impl Reading {
    /// The same bands, with every logit multiplied by `factor`.
    fn softened(&self, factor: f32) -> Self {
        let cuts = self.scale.cuts.iter().map(|cut| cut * factor).collect();
        Self { sharpness: self.sharpness * factor, centre: self.centre, scale: Scale { cuts, ..self.scale } }
    }

    /// The same reading with free cuts, or with the even ones that come closest.
    pub fn spaced(&self, even: bool) -> Self {
        let cuts = &self.scale.cuts;
        let gap = (cuts[cuts.len() - 1] - cuts[0]) / (cuts.len() - 1).max(1) as f32;
        let cuts =
            if even { (0..cuts.len()).map(|cut| cuts[0] + cut as f32 * gap).collect() } else { cuts.clone() };
        Self { scale: Scale { cuts, even, noise: self.scale.noise }, ..*self }
    }
}

pub struct Tuner {
    pub sample: Sample,
    columns: Vec<Vec<Lanes>>,
}

impl Tuner {
    pub fn new(data: &Data, rows: &[Row], variables: &[Variable]) -> Self {
        let sample = Sample::new(data, rows);
        Self {
            columns: variables
                .iter()
                .map(|variable| sample.column(|row| variable.value(data, row) as f32))
                .collect(),
            sample,
        }
    }

    /// Tunes `tree`, starting from a parent's reading if that suits it. Also gives the nodes evaluated.
    pub fn tune(
        &self,
        mut tree: Tree,
        inherited: Option<&Reading>,
        steps: usize,
        bar: f64,
    ) -> (Option<Tuned>, usize) {
        BUFFERS.with_borrow_mut(|(scratch, workspace)| {
            let mut kernel = Kernel::new(&tree, &self.columns, scratch);
            let constants = tree.constants().map(|node| tree.genes[node].number).chain([1.0]).collect();
            let Some(mut fit) = self.start(&mut kernel, constants, inherited, bar, workspace) else {
                return (None, kernel.work);
            };
            fit.tune(&mut kernel, &self.sample, &Effort { steps, bar, ridge: 0.0 }, workspace);
            let nodes: Vec<_> = tree.constants().collect();
            nodes.iter().zip(&fit.constants).for_each(|(node, value)| tree.genes[*node].number = *value);
            let reading =
                Reading { sharpness: fit.constants[nodes.len()], centre: kernel.centre, scale: fit.scale };
            let sound = fit.loss.is_finite() && reading.sharpness.is_normal();
            let price = NODE_PRICE * tree.len() as f64
                + CONSTANT_PRICE * (nodes.len() + reading.scale.parameters()) as f64;
            (sound.then_some(Tuned { tree, reading, loss: fit.loss, price }), kernel.work)
        })
    }

    /// The inherited reading if it is near `bar`, and otherwise the best of it, a softer one and a fresh one.
    fn start(
        &self,
        kernel: &mut Kernel,
        constants: Vec<f32>,
        inherited: Option<&Reading>,
        bar: f64,
        workspace: &mut Workspace,
    ) -> Option<Fit> {
        let mut assess = |kernel: &mut Kernel, reading: &Reading| {
            let mut fit = Fit { constants: constants.clone(), scale: reading.scale.clone(), loss: 0.0 };
            (kernel.centre, fit.constants[constants.len() - 1]) = (reading.centre, reading.sharpness);
            fit.assess(kernel, &self.sample, 0.0, workspace);
            fit
        };
        let mut tried = Vec::new();
        for reading in
            inherited.into_iter().flat_map(|reading| [1.0, 0.2].map(|factor| reading.softened(factor)))
        {
            match assess(kernel, &reading) {
                fit if fit.loss.is_nan() => return None,
                fit if fit.loss < 1.2 * bar => return Some(fit),
                fit => tried.push((fit.loss, reading)),
            }
        }
        if tried.is_empty() {
            kernel.scores(&constants);
        }
        let even = inherited.is_none_or(|reading| reading.scale.even);
        let fresh = assess(kernel, &vectorised!(regressed(&self.sample, kernel.values(), even))?);
        let better = tried
            .into_iter()
            .filter(|(loss, _)| *loss < fresh.loss)
            .min_by(|one, other| one.0.total_cmp(&other.0));
        Some(better.map_or(fresh, |(_, reading)| assess(kernel, &reading)))
    }
}

/// A first reading, from the straight line through the bands. `None` if the values don't vary.
#[simd]
fn regressed<S: Simd>(simd: S, sample: &Sample, values: &[Lanes], even: bool) -> Option<Reading> {
    let count = sample.count as f64;
    let centre = (dot(simd, values, &sample.weights) / count) as f32;
    let [mut bands, mut squares, mut products, mut spread] = [Vector::splat(simd, 0.0); 4];
    for (band, run) in &sample.runs {
        for (value, weight) in values[run.clone()].iter().zip(&sample.weights[run.clone()]) {
            let (value, band) =
                ((value.load(simd) - centre) * weight.load(simd), weight.load(simd) * *band as f32);
            (bands, squares, products, spread) =
                (bands + band, squares + band * band, products + band * value, spread + value * value);
        }
    }
    let (mean, slope) = (sum(bands) / count, sum(products) / sum(spread));
    // A logistic distribution of scale 1 has a standard deviation of 1.8.
    let logits = 1.8 / ((sum(squares) - slope * sum(products)) / count - mean * mean).max(0.01).sqrt();
    let cuts = (0..sample.last_band).map(|cut| ((cut as f64 + 0.5 - mean) * logits) as f32).collect();
    let sharpness = (slope * logits) as f32;
    (sharpness.is_normal() && centre.is_finite()).then_some(Reading {
        sharpness,
        centre,
        scale: Scale { cuts, noise: 0.02, even },
    })
}
