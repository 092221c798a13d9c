//! Tunes a score's constants and its cuts together, by damped Newton steps.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::likelihood::{PRIOR_ROWS, Pull, Sample, Scale};
use crate::evolve::lanes::{Lanes, Vector, dot, flat, sum, vectorised};

/// A score with constants to tune.
pub trait Tunable {
    fn scores(&mut self, constants: &[f32]) -> &[Lanes];
    /// The slope of the last scores in each constant.
    fn slopes(&mut self) -> Vec<&[Lanes]>;
}

#[derive(Clone, Debug)]
pub struct Fit {
    pub constants: Vec<f32>,
    pub scale: Scale,
    pub loss: f64,
}

pub struct Effort {
    pub steps: usize,
    /// Give up once the loss is unlikely to get below this.
    pub bar: f64,
    /// The weight of a pull of every constant towards 0.
    pub ridge: f64,
}

/// A step that gains less than this ends the tuning.
const SETTLED: f64 = 0.02;

/// Memory that one tuning after another can reuse.
#[derive(Default)]
pub struct Workspace {
    pub pull: Pull,
    system: System,
}

impl Fit {
    /// Sets the loss, and leaves the pulls of these constants in `workspace`.
    pub fn assess(
        &mut self,
        score: &mut impl Tunable,
        sample: &Sample,
        ridge: f64,
        workspace: &mut Workspace,
    ) {
        workspace.pull.measure(sample, &self.scale, score.scores(&self.constants));
        let length = self.constants.iter().map(|constant| f64::from(*constant).powi(2)).sum::<f64>();
        self.loss = workspace.pull.loss + ridge / 2.0 * length;
    }

    /// Improves a fit that has just been assessed.
    pub fn tune(
        &mut self,
        score: &mut impl Tunable,
        sample: &Sample,
        effort: &Effort,
        workspace: &mut Workspace,
    ) {
        let (mut damping, mut moved, mut trial) = (1e-3, true, self.clone());
        for step in 0..effort.steps {
            if moved {
                workspace.system.set(sample, self, &score.slopes(), &workspace.pull, effort.ridge);
                trial.scale.noise = workspace.pull.noise(sample);
            }
            moved = workspace.system.step(self, damping, &mut trial) && {
                trial.assess(score, sample, effort.ridge, workspace);
                trial.loss < self.loss
            };
            if moved {
                let gain = self.loss - trial.loss;
                std::mem::swap(self, &mut trial);
                damping = (damping / 8.0).max(1e-6);
                if gain < SETTLED || (step > 0 && self.loss - 8.0 * gain > effort.bar) {
                    break;
                }
            } else {
                damping *= 12.0;
                if damping > 100.0 {
                    break;
                }
            }
        }
    }
}

/// The loss to second order in the constants, followed by the scale's parameters.
#[derive(Default)]
struct System {
    gradient: Vec<f64>,
    /// Square, row by row. Only the lower triangle is used.
    hessian: Vec<f64>,
    factor: Vec<f64>,
    change: Vec<f64>,
    weighted: Vec<Lanes>,
    /// A sum for each cut, with a spare one at either end for the outer bands' open sides.
    by_cut: [Vec<f64>; 2],
}

/// From a value for each cut to one for each parameter: the cut itself, or the first cut and the gap.
#[inline(always)]
fn project(scale: &Scale, by_cut: &[f64], mut set: impl FnMut(usize, f64)) {
    let by_cut = by_cut[1..=scale.cuts.len()].iter().enumerate();
    if scale.even && scale.cuts.len() > 1 {
        let (first, gap) =
            by_cut.fold((0.0, 0.0), |(first, gap), (cut, value)| (first + value, gap + cut as f64 * value));
        set(0, first);
        set(1, gap);
    } else {
        by_cut.for_each(|(cut, value)| set(cut, *value));
    }
}

/// Fills in the rows and columns of the constants, and leaves the slope and curvature in each cut.
#[simd]
fn accumulate<S: Simd>(
    simd: S,
    system: &mut System,
    sample: &Sample,
    scale: &Scale,
    slopes: &[&[Lanes]],
    pull: &Pull,
) {
    let System { gradient, hessian, weighted, by_cut: [forces, curves], .. } = system;
    let (count, size, zero) = (slopes.len(), gradient.len(), Vector::splat(simd, 0.0));
    for (index, slope) in slopes.iter().enumerate() {
        let mut net = zero;
        curves.fill(0.0);
        for (band, run) in &sample.runs {
            let (mut upper, mut lower) = (zero, zero);
            for ((slope, pull), weighted) in
                slope[run.clone()].iter().zip(&pull.blocks[run.clone()]).zip(&mut weighted[run.clone()])
            {
                let slope = slope.load(simd);
                let (up, down) = (slope * pull.up_curve.load(simd), slope * pull.down_curve.load(simd));
                net += slope * (pull.up.load(simd) - pull.down.load(simd));
                (upper, lower) = (upper + up, lower + down);
                weighted.store(up + down);
            }
            curves[band + 1] -= sum(upper);
            curves[*band] -= sum(lower);
        }
        gradient[index] = sum(net);
        project(scale, curves, |parameter, value| hessian[(count + parameter) * size + index] = value);
        for (other, slope) in slopes[..=index].iter().enumerate() {
            hessian[index * size + other] = dot(simd, weighted, slope);
        }
    }
    forces.fill(0.0);
    curves.fill(0.0);
    for (band, run) in &sample.runs {
        let [mut up, mut down, mut up_curve, mut down_curve] = [zero; 4];
        for pull in &pull.blocks[run.clone()] {
            (up, down) = (up + pull.up.load(simd), down + pull.down.load(simd));
            (up_curve, down_curve) =
                (up_curve + pull.up_curve.load(simd), down_curve + pull.down_curve.load(simd));
        }
        forces[band + 1] -= sum(up);
        forces[*band] += sum(down);
        curves[band + 1] += sum(up_curve);
        curves[*band] += sum(down_curve);
    }
}

impl System {
    fn set(
        &mut self,
        sample: &Sample,
        Fit { constants, scale, .. }: &Fit,
        slopes: &[&[Lanes]],
        pull: &Pull,
        ridge: f64,
    ) {
        let (first, size) = (slopes.len(), slopes.len() + scale.parameters());
        self.gradient.resize(size, 0.0);
        self.hessian.clear();
        self.hessian.resize(size * size, 0.0);
        self.weighted.resize(sample.blocks(), Lanes::default());
        self.by_cut.iter_mut().for_each(|sums| sums.resize(scale.cuts.len() + 2, 0.0));
        vectorised!(accumulate(self, sample, scale, slopes, pull));

        let Self { gradient, hessian, by_cut: [forces, curves], .. } = self;
        let mut bend = |row: usize, column: usize, curve: f64| hessian[row * size + column] += curve;
        for (index, constant) in constants.iter().enumerate() {
            gradient[index] += ridge * f64::from(*constant);
            bend(index, index, ridge);
        }
        for (cut, curve) in curves[1..=scale.cuts.len()].iter().enumerate() {
            match cut {
                _ if !scale.even => bend(first + cut, first + cut, *curve),
                0 => bend(first, first, *curve),
                _ => {
                    bend(first, first, *curve);
                    bend(first + 1, first, cut as f64 * curve);
                    bend(first + 1, first + 1, (cut * cut) as f64 * curve);
                }
            }
        }
        // Each inner band's rows push its two cuts apart.
        for band in 1..sample.last_band {
            let (rows, odds) =
                (pull.explained[band] + PRIOR_ROWS, 1.0 / f64::from(flat(&pull.widths)[band]) - 1.0);
            forces[band + 1] -= rows * odds;
            forces[band] += rows * odds;
            let (curve, upper) = (rows * odds * (1.0 + odds), first + band);
            if scale.even {
                bend(first + 1, first + 1, curve);
            } else {
                bend(upper, upper, curve);
                bend(upper - 1, upper - 1, curve);
                bend(upper, upper - 1, -curve);
            }
        }
        project(scale, forces, |parameter, value| gradient[first + parameter] = value);
    }

    /// Sets `trial` one step on from `fit`. False if there is no such step, or it disorders the cuts.
    fn step(&mut self, fit: &Fit, damping: f64, trial: &mut Fit) -> bool {
        if !self.solve(damping) {
            return false;
        }
        let (for_constants, for_scale) = self.change.split_at(fit.constants.len());
        for ((new, old), change) in trial.constants.iter_mut().zip(&fit.constants).zip(for_constants) {
            *new = old - *change as f32;
        }
        for (cut, (new, old)) in trial.scale.cuts.iter_mut().zip(&fit.scale.cuts).enumerate() {
            *new = old
                - if fit.scale.even && cut > 0 {
                    for_scale[0] + cut as f64 * for_scale[1]
                } else {
                    for_scale[cut]
                } as f32;
        }
        let finite = trial.constants.iter().chain(&trial.scale.cuts).all(|number| number.is_finite());
        finite && trial.scale.cuts.is_sorted_by(|low, high| low + 1e-3 < *high)
    }

    /// Solves `hessian · change = gradient`, with the diagonal raised by `damping`, by elimination.
    /// The matrix is small, symmetric and positive, so it needs no pivoting.
    fn solve(&mut self, damping: f64) -> bool {
        let Self { gradient, hessian, factor, change, .. } = self;
        let size = gradient.len();
        factor.clone_from(hessian);
        change.clone_from(gradient);
        factor
            .iter_mut()
            .step_by(size + 1)
            .for_each(|diagonal| *diagonal = *diagonal * (1.0 + damping) + 1e-9);
        for last in (0..size).rev() {
            let (earlier, row) = factor.split_at_mut(last * size);
            if row[last].is_nan() || row[last] <= 0.0 {
                return false;
            }
            row[last] = 1.0 / row[last];
            for (index, other) in earlier.chunks_exact_mut(size).enumerate() {
                let share = row[index] * row[last];
                other[..=index].iter_mut().zip(&*row).for_each(|(other, value)| *other -= share * value);
                change[index] -= share * change[last];
            }
        }
        for (index, row) in factor.chunks_exact(size).enumerate() {
            let known: f64 = row[..index].iter().zip(&*change).map(|(factor, change)| factor * change).sum();
            change[index] = (change[index] - known) * row[index];
        }
        true
    }
}
