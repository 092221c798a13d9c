//! Tunes a score's constants and its cuts together, by damped Newton steps.

use super::lanes::{Lanes, dot, total, vectorised};
use super::likelihood::{PRIOR_ROWS, Pull, Sample, Scale, measure};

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

pub fn tune(score: &mut impl Tunable, sample: &Sample, fit: &mut Fit, effort: &Effort, pull: &mut Pull) {
    let assess = |score: &mut dyn Tunable, fit: &mut Fit, pull: &mut Pull| {
        measure(sample, &fit.scale, score.scores(&fit.constants), pull);
        fit.loss = pull.loss
            + effort.ridge / 2.0
                * fit.constants.iter().map(|constant| f64::from(*constant).powi(2)).sum::<f64>();
    };
    assess(score, fit, pull);
    let (mut damping, mut system) = (1e-3, None);
    for step in 0..effort.steps {
        let (equations, noise) = system.get_or_insert_with(|| {
            (System::new(sample, fit, &score.slopes(), pull, effort.ridge), pull.noise(sample))
        });
        let mut trial = equations.step(fit, damping, *noise);
        trial.iter_mut().for_each(|trial| assess(score, trial, pull));
        let Some(trial) = trial.filter(|trial| trial.loss < fit.loss) else {
            damping *= 12.0;
            if damping > 100.0 {
                break;
            }
            continue;
        };
        let gain = fit.loss - trial.loss;
        (*fit, system, damping) = (trial, None, (damping / 8.0).max(1e-6));
        if gain < SETTLED || (step > 0 && fit.loss - 8.0 * gain > effort.bar) {
            break;
        }
    }
}

/// The loss to second order in the constants, followed by the scale's parameters.
struct System {
    gradient: Vec<f64>,
    /// Square, row by row. Only the lower triangle is used.
    hessian: Vec<f64>,
}

/// The parameters that move a cut, and by how much.
fn movers(scale: &Scale, cut: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
    let both = if scale.even { [(0, 1.0), (1, cut as f64)] } else { [(cut, 1.0), (0, 0.0)] };
    both.into_iter().filter(|(_, rate)| *rate != 0.0)
}

vectorised! {
    fn accumulate(system: &mut System, sample: &Sample, scale: &Scale, slopes: &[&[Lanes]], pull: &Pull) {
        let (count, size) = (slopes.len(), system.gradient.len());
        let mut weighted = Vec::new();
        for (index, slope) in slopes.iter().enumerate() {
            weighted.clear();
            for (band, run) in &sample.runs {
                let [mut net, mut upper, mut lower] = [Lanes::default(); 3];
                for block in run.clone() {
                    let (up, down) = (slope[block] * pull.up_curve[block], slope[block] * pull.down_curve[block]);
                    net = net + slope[block] * (pull.up[block] - pull.down[block]);
                    (upper, lower) = (upper + up, lower + down);
                    weighted.push(up + down);
                }
                system.gradient[index] += net.sum();
                for (cut, curve) in [(*band, upper.sum()), (band.wrapping_sub(1), lower.sum())] {
                    if cut < scale.cuts.len() {
                        movers(scale, cut).for_each(|(mover, rate)| system.hessian[(count + mover) * size + index] -= rate * curve);
                    }
                }
            }
            for (other, slope) in slopes[..=index].iter().enumerate() {
                for (weighted, slope) in weighted.chunks(256).zip(slope.chunks(256)) {
                    system.hessian[index * size + other] += dot(weighted, slope);
                }
            }
        }
        for (band, run) in &sample.runs {
            for (cut, sign, force, curve) in [(*band, -1.0, &pull.up, &pull.up_curve), (band.wrapping_sub(1), 1.0, &pull.down, &pull.down_curve)] {
                if cut < scale.cuts.len() {
                    system.add(count, movers(scale, cut), sign * total(&force[run.clone()]), total(&curve[run.clone()]));
                }
            }
        }
    }
}

impl System {
    fn new(sample: &Sample, fit: &Fit, slopes: &[&[Lanes]], pull: &Pull, ridge: f64) -> Self {
        let (scale, size) = (&fit.scale, slopes.len() + fit.scale.parameters());
        let mut system = Self { gradient: vec![0.0; size], hessian: vec![0.0; size * size] };
        accumulate(&mut system, sample, scale, slopes, pull);
        for (index, constant) in fit.constants.iter().enumerate() {
            system.add(0, [(index, 1.0)].into_iter(), ridge * f64::from(*constant), ridge);
        }
        for band in 1..sample.last_band {
            let inverse = 1.0 / libm::expm1(scale.gap(band).map_or(0.0, f64::from).min(50.0));
            let rows = pull.explained[band] + PRIOR_ROWS;
            let widening =
                movers(scale, band).chain(movers(scale, band - 1).map(|(mover, rate)| (mover, -rate)));
            system.add(slopes.len(), widening, -rows * inverse, rows * inverse * (1.0 + inverse));
        }
        system
    }

    /// Adds a term in one quantity, which each parameter from `first` on moves at its rate.
    fn add(
        &mut self,
        first: usize,
        rates: impl Iterator<Item = (usize, f64)> + Clone,
        slope: f64,
        curve: f64,
    ) {
        let size = self.gradient.len();
        for (one, rate) in rates.clone() {
            self.gradient[first + one] += rate * slope;
            rates.clone().for_each(|(other, other_rate)| {
                self.hessian[(first + one) * size + first + other] += rate * other_rate * curve
            });
        }
    }

    /// The fit after one step, if the step keeps the cuts in order.
    fn step(&self, fit: &Fit, damping: f64, noise: f32) -> Option<Fit> {
        let change = self.solve(damping)?;
        let (for_constants, for_scale) = change.split_at(fit.constants.len());
        let constants =
            fit.constants.iter().zip(for_constants).map(|(constant, change)| constant - *change as f32);
        let moved = |(cut, at): (usize, &f32)| {
            at - movers(&fit.scale, cut).map(|(mover, rate)| rate * for_scale[mover]).sum::<f64>() as f32
        };
        let scale = Scale {
            cuts: fit.scale.cuts.iter().enumerate().map(moved).collect(),
            noise,
            even: fit.scale.even,
        };
        let ordered = scale.cuts.is_sorted_by(|low, high| low + 1e-3 < *high);
        let trial = Fit { constants: constants.collect(), scale, loss: f64::INFINITY };
        (ordered && trial.constants.iter().chain(&trial.scale.cuts).all(|number| number.is_finite()))
            .then_some(trial)
    }

    /// Solves `hessian · x = gradient` by Cholesky's method, with the diagonal raised by `damping`.
    fn solve(&self, damping: f64) -> Option<Vec<f64>> {
        let size = self.gradient.len();
        let (mut lower, mut x) = (self.hessian.clone(), self.gradient.clone());
        let inner =
            |one: &[f64], other: &[f64]| one.iter().zip(other).map(|(one, other)| one * other).sum::<f64>();
        for row in 0..size {
            let (done, rest) = lower.split_at_mut(row * size);
            for column in 0..row {
                rest[column] = (rest[column] - inner(&rest[..column], &done[column * size..]))
                    * done[column * size + column];
            }
            let pivot = rest[row] * (1.0 + damping) + 1e-9 - inner(&rest[..row], rest);
            // The diagonal holds reciprocals.
            rest[row] = (pivot > 0.0).then(|| 1.0 / pivot.sqrt())?;
            x[row] = (x[row] - inner(&rest[..row], &x)) * rest[row];
        }
        for row in (0..size).rev() {
            x[row] *= lower[row * size + row];
            let value = x[row];
            x[..row].iter_mut().zip(&lower[row * size..]).for_each(|(x, factor)| *x -= factor * value);
        }
        Some(x)
    }
}
