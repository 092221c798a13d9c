//! How well a score and its cuts explain the bands that people chose.
//!
//! The model is ordinal logistic regression, mixed with a chance that a label is simply wrong.
//! That chance caps what any one row can cost, so wrong labels don't bend the fit.

use std::ops::Range;

use super::lanes::{self, Lanes, WIDTH, flat, flat_mut, vectorised};
use crate::evolve::data::{Data, Row};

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

    /// The width of an inner band.
    pub fn gap(&self, band: usize) -> Option<f32> {
        Some(self.cuts.get(band)? - self.cuts[band.checked_sub(1)?])
    }
}

/// The loss of some scores, and how each row pulls on the cuts above and below it.
#[derive(Default)]
pub struct Pull {
    /// The negative log-likelihood.
    pub loss: f64,
    /// For each band, how many of its rows the score accounts for.
    pub explained: Vec<f64>,
    /// The loss falls at this rate as the upper cut rises, or the lower cut sinks.
    pub up: Vec<Lanes>,
    pub down: Vec<Lanes>,
    /// The loss curves this much in each of the two.
    pub up_curve: Vec<Lanes>,
    pub down_curve: Vec<Lanes>,
}

impl Pull {
    /// The share of wrong labels that these pulls suggest.
    pub fn noise(&self, sample: &Sample) -> f32 {
        (1.0 - self.explained.iter().sum::<f64>() / sample.count as f64).clamp(1e-4, 0.5) as f32
    }

    /// The slope and curvature of the loss in each row's score.
    pub fn on_scores(&self) -> impl Iterator<Item = (f32, f32)> {
        let slopes = flat(&self.up).iter().zip(flat(&self.down)).map(|(up, down)| up - down);
        slopes.zip(flat(&self.up_curve).iter().zip(flat(&self.down_curve)).map(|(up, down)| up + down))
    }
}

vectorised! {
    pub fn measure(sample: &Sample, scale: &Scale, scores: &[Lanes], pull: &mut Pull) {
        for column in [&mut pull.up, &mut pull.down, &mut pull.up_curve, &mut pull.down_curve] {
            column.resize(sample.blocks(), Lanes::default());
        }
        pull.explained.clear();
        pull.explained.resize(sample.last_band + 1, 0.0);
        // A band's probability is σ(upper - s) · σ(s - lower) · (1 - e^-gap).
        let width = |band| scale.gap(band).map_or(1.0, |gap| 1.0 - lanes::exp(-gap, CERTAIN));
        pull.loss = (1..sample.last_band).map(|band| -PRIOR_ROWS * f64::from(lanes::ln(width(band)))).sum();
        let floor = scale.noise / (sample.last_band + 1) as f32;
        for (band, run) in &sample.runs {
            let upper = scale.cuts.get(*band).copied().unwrap_or(f32::MAX);
            let lower = band.checked_sub(1).map_or(f32::MIN, |cut| scale.cuts[cut]);
            let share = (1.0 - scale.noise) * width(*band);
            let (mut loss, mut explained) = (Lanes::default(), Lanes::default());
            for block in run.clone() {
                let [mut up, mut down, mut up_curve, mut down_curve] = [Lanes::default(); 4];
                let (scores, weights) = (&scores[block].0, &sample.weights[block].0);
                for lane in 0..WIDTH {
                    let over = lanes::exp(scores[lane] - upper, CERTAIN);
                    let under = lanes::exp(lower - scores[lane], CERTAIN);
                    let (below, above) = (1.0 / (1.0 + over), 1.0 / (1.0 + under));
                    let likelihood = share * below * above;
                    let trust = weights[lane] * likelihood / (likelihood + floor);
                    loss.0[lane] -= weights[lane] * lanes::ln(likelihood + floor);
                    explained.0[lane] += trust;
                    up.0[lane] = trust * over * below;
                    down.0[lane] = trust * under * above;
                    up_curve.0[lane] = up.0[lane] * below;
                    down_curve.0[lane] = down.0[lane] * above;
                }
                (pull.up[block], pull.down[block]) = (up, down);
                (pull.up_curve[block], pull.down_curve[block]) = (up_curve, down_curve);
            }
            pull.loss += loss.sum();
            pull.explained[*band] += explained.sum();
        }
    }
}

/// Adds `weight * column` to `scores`.
#[inline(always)]
pub fn add_scaled(scores: &mut [Lanes], column: &[Lanes], weight: f32) {
    flat_mut(scores).iter_mut().zip(flat(column)).for_each(|(score, value)| *score += weight * value);
}
