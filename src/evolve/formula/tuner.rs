//! Brings one formula to its best: constants, sharpness and cuts.

use std::cell::RefCell;

use super::genes::Tree;
use super::kernel::{Kernel, Scratch};
use crate::evolve::data::{Data, Row};
use crate::evolve::score::Variable;
use crate::evolve::score::lanes::{Lanes, dot, total};
use crate::evolve::score::likelihood::{Pull, Sample, Scale, measure};
use crate::evolve::score::newton::{Effort, Fit, Tunable, tune};

thread_local! {
    static BUFFERS: RefCell<(Scratch, Pull)> = RefCell::default();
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
        BUFFERS.with_borrow_mut(|(scratch, pull)| {
            let mut kernel = Kernel::new(&tree, &self.columns, scratch);
            let mut constants: Vec<_> =
                tree.constants().map(|node| tree.genes[node].number).chain([1.0]).collect();
            let fresh =
                self.regressed(kernel.values(&constants), inherited.is_none_or(|reading| reading.scale.even));
            let Some(fresh) = fresh else { return (None, kernel.work) };
            let (last, mut best) = (constants.len() - 1, (f64::INFINITY, fresh.clone()));
            for reading in inherited
                .into_iter()
                .flat_map(|reading| [reading.clone(), reading.softened(0.2)])
                .chain([fresh])
            {
                (kernel.centre, constants[last]) = (reading.centre, reading.sharpness);
                measure(&self.sample, &reading.scale, kernel.scores(&constants), pull);
                if pull.loss < best.0 {
                    best = (pull.loss, reading);
                }
                if best.0 < 1.2 * bar {
                    break;
                }
            }
            let Reading { sharpness, centre, scale } = best.1;
            (kernel.centre, constants[last]) = (centre, sharpness);
            let mut fit = Fit { constants, scale, loss: 0.0 };
            tune(&mut kernel, &self.sample, &mut fit, &Effort { steps, bar, ridge: 0.0 }, pull);
            let nodes: Vec<_> = tree.constants().collect();
            nodes.into_iter().zip(&fit.constants).for_each(|(node, value)| tree.genes[node].number = *value);
            let reading = Reading { sharpness: fit.constants[last], centre, scale: fit.scale };
            (
                (fit.loss.is_finite() && reading.sharpness.is_normal()).then_some(Tuned {
                    tree,
                    reading,
                    loss: fit.loss,
                }),
                kernel.work,
            )
        })
    }

    /// A first reading, from the straight line through the bands. `None` if the values don't vary.
    fn regressed(&self, values: &[Lanes], even: bool) -> Option<Reading> {
        let (sample, count) = (&self.sample, self.sample.count as f64);
        let centre = (dot(values, &sample.weights) / count) as f32;
        let centred: Vec<_> =
            values.iter().zip(&sample.weights).map(|(value, weight)| (*value - centre) * *weight).collect();
        let [mut bands, mut squares, mut products] = [0.0; 3];
        for (band, run) in &sample.runs {
            let (band, rows) = (*band as f64, total(&sample.weights[run.clone()]));
            (bands, squares, products) = (
                bands + band * rows,
                squares + band * band * rows,
                products + band * total(&centred[run.clone()]),
            );
        }
        let (mean, slope) = (bands / count, products / dot(&centred, &centred));
        // A logistic distribution of scale 1 has a standard deviation of 1.8.
        let logits = 1.8 / ((squares - mean * bands - slope * products) / count).max(0.01).sqrt();
        let cuts = (0..sample.last_band).map(|cut| ((cut as f64 + 0.5 - mean) * logits) as f32).collect();
        let sharpness = (slope * logits) as f32;
        (sharpness.is_normal() && centre.is_finite()).then_some(Reading {
            sharpness,
            centre,
            scale: Scale { cuts, noise: 0.02, even },
        })
    }
}
