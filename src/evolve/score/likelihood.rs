//! How well a score and its cuts explain the bands that people chose.
//!
//! The model is ordinal logistic regression, mixed with a chance that a label is simply wrong.
//! That chance caps what any one row can cost, so wrong labels don't bend the fit.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::evolve::data::{Data, Row};
use crate::evolve::lanes::{Lanes, Vector, WIDTH, exp, flat, flat_mut, ln, sum, vectorised};

/// Single-precision sums stay exact enough over this many blocks.
const MAX_RUN: usize = 64;
/// Beyond this many logits, a row's side of a cut is certain.
const CERTAIN: f32 = 25.0;
/// The pretended rows in every inner band, which keep its cuts apart.
pub const PRIOR_ROWS: f64 = 0.25;

/// Rows in blocks of one band each. A band's last block is filled up with rows of no weight.
pub struct Sample {
    pub rows: Vec<Row>,
    pub weights: Vec<Lanes>,
    /// A band, and some of its blocks.
    pub runs: Vec<(usize, Range<usize>)>,
    pub count: usize,
    pub last_band: usize,
}

impl Sample {
    pub fn new(data: &Data, rows: &[Row]) -> Self {
        let mut sample = Self {
            rows: Vec::new(),
            weights: Vec::new(),
            runs: Vec::new(),
            count: rows.len(),
            last_band: data.last_band(),
        };
        for run in data.by_band(rows).flat_map(|rows| rows.chunks(MAX_RUN * WIDTH)) {
            let start = sample.blocks();
            for block in run.chunks(WIDTH) {
                sample.rows.extend((0..WIDTH).map(|lane| block[lane.min(block.len() - 1)]));
                sample.weights.push(Lanes(std::array::from_fn(|lane| f32::from(lane < block.len()))));
            }
            sample.runs.push((data.band(run[0]), start..sample.blocks()));
        }
        sample
    }

    pub fn blocks(&self) -> usize {
        self.weights.len()
    }

    pub fn column(&self, value: impl Fn(Row) -> f32) -> Vec<Lanes> {
        self.rows.chunks(WIDTH).map(|block| Lanes(std::array::from_fn(|lane| value(block[lane])))).collect()
    }
}

/// How scores, in logits, become bands.
#[derive(Clone, Debug)]
pub struct Scale {
    pub cuts: Vec<f32>,
    /// The share of labels that are wrong whatever the score.
    pub noise: f32,
    /// The cuts are evenly spaced, so they take two parameters in all.
    pub even: bool,
}

impl Scale {
    pub fn parameters(&self) -> usize {
        if self.even { self.cuts.len().min(2) } else { self.cuts.len() }
    }
}

/// The loss of some scores, and how each row pulls on the cuts above and below it.
#[derive(Default)]
pub struct Pull {
    /// The negative log-likelihood.
    pub loss: f64,
    /// For each band, how many of its rows the score accounts for, and `1 - e^-gap`.
    pub explained: Vec<f64>,
    pub widths: Vec<Lanes>,
    pub blocks: Vec<Forces>,
}

#[derive(Clone, Copy, Default)]
pub struct Forces {
    /// The loss falls at this rate as the upper cut rises, or the lower cut sinks.
    pub up: Lanes,
    pub down: Lanes,
    /// The loss curves this much in each of the two.
    pub up_curve: Lanes,
    pub down_curve: Lanes,
}

impl Pull {
    /// The share of wrong labels that these pulls suggest.
    pub fn noise(&self, sample: &Sample) -> f32 {
        (1.0 - self.explained.iter().sum::<f64>() / sample.count as f64).clamp(1e-4, 0.5) as f32
    }

    /// The slope and curvature of the loss in each row's score.
    pub fn on_scores(&self) -> Vec<(f32, f32)> {
        let rows = |Forces { up, down, up_curve, down_curve }: &Forces| -> [_; WIDTH] {
            std::array::from_fn(|lane| (up.0[lane] - down.0[lane], up_curve.0[lane] + down_curve.0[lane]))
        };
        self.blocks.iter().map(rows).collect::<Vec<_>>().into_flattened()
    }

    pub fn measure(&mut self, sample: &Sample, scale: &Scale, scores: &[Lanes]) {
        vectorised!(measure(sample, scale, scores, self));
    }
}

/// A band's probability is σ(upper - score) · σ(score - lower) · (1 - e^-gap).
#[simd]
fn measure<S: Simd>(simd: S, sample: &Sample, scale: &Scale, scores: &[Lanes], pull: &mut Pull) {
    let (bands, zero, one) = (sample.last_band + 1, Vector::splat(simd, 0.0), Vector::splat(simd, 1.0));
    pull.blocks.resize(sample.blocks(), Forces::default());
    pull.explained.clear();
    pull.explained.resize(bands, 0.0);
    pull.widths.clear();
    pull.widths.resize(bands.div_ceil(WIDTH), Lanes([CERTAIN; WIDTH]));
    flat_mut(&mut pull.widths)[1..]
        .iter_mut()
        .zip(scale.cuts.windows(2))
        .for_each(|(gap, cuts)| *gap = cuts[1] - cuts[0]);
    pull.loss = 0.0;
    for widths in &mut pull.widths {
        widths.store(one - exp(-widths.load(simd), CERTAIN));
        pull.loss -= PRIOR_ROWS * sum(ln(widths.load(simd)));
    }
    let floor = scale.noise / bands as f32;
    for (band, run) in &sample.runs {
        let upper = scale.cuts.get(*band).copied().unwrap_or(f32::MAX);
        let lower = band.checked_sub(1).map_or(f32::MIN, |cut| scale.cuts[cut]);
        let share = (1.0 - scale.noise) * flat(&pull.widths)[*band];
        let (mut loss, mut explained) = (zero, zero);
        let rows = scores[run.clone()].iter().zip(&sample.weights[run.clone()]);
        for ((scores, weights), forces) in rows.zip(&mut pull.blocks[run.clone()]) {
            let (scores, weights) = (scores.load(simd), weights.load(simd));
            let (over, under) = (exp(scores - upper, CERTAIN), exp(-scores + lower, CERTAIN));
            let both = one / ((over + 1.0) * (under + 1.0));
            let (below, above, likelihood) = (both * (under + 1.0), both * (over + 1.0), both * share);
            let trust = weights * likelihood / (likelihood + floor);
            // The cut-off in `exp` would make a score of NaN fit every band, so it spoils the loss.
            loss += scores * 0.0 - weights * ln(likelihood + floor);
            explained += trust;
            let (up, down) = (trust * over * below, trust * under * above);
            forces.up.store(up);
            forces.down.store(down);
            forces.up_curve.store(up * below);
            forces.down_curve.store(down * above);
        }
        pull.loss += sum(loss);
        pull.explained[*band] += sum(explained);
    }
}

/// Adds `weight * column` to `scores`.
pub fn add_scaled(scores: &mut [Lanes], column: &[Lanes], weight: f32) {
    flat_mut(scores).iter_mut().zip(flat(column)).for_each(|(score, value)| *score += weight * value);
}

/// For a new term: the slope of the loss in its weight, and what one Newton step would gain.
/// Each item is the term's value, and the slope and curvature of the loss in the score there.
pub fn score_test(items: impl Iterator<Item = (f64, f64, f64)>) -> (f64, f64) {
    let [mut along, mut square, mut cross, mut slopes, mut curves] = [0.0, 0.0, 0.0, 0.0, 1e-9];
    for (value, slope, curve) in items {
        (along, square, cross) =
            (along + value * slope, square + value * value * curve, cross + value * curve);
        (slopes, curves) = (slopes + slope, curves + curve);
    }
    // The cuts take up the term's mean.
    let slope = along - cross / curves * slopes;
    (slope, slope * slope / (square - cross * cross / curves + 0.01) / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_score_that_is_not_finite_never_looks_like_a_fit() {
        let sample = Sample {
            rows: vec![0; WIDTH],
            weights: vec![Lanes([1.0; WIDTH])],
            runs: vec![(0, 0..1)],
            count: WIDTH,
            last_band: 1,
        };
        let mut pull = Pull::default();
        for score in [-3.0, f32::NAN, f32::NEG_INFINITY] {
            pull.measure(
                &sample,
                &Scale { cuts: vec![0.0], noise: 0.01, even: false },
                &[Lanes([score; WIDTH])],
            );
            assert_eq!(pull.loss.is_finite(), score.is_finite());
        }
    }
}
