//! Knowing when not to decide: how sure a version must be to keep to given error rates.

use itertools::Itertools;

use super::{Answered, Model};
use crate::evolve::data::{Data, shortest_between};
use crate::policy::Review;
use crate::policy::syntax::{Answer, Program, Score};

/// Stands for "however far" in a range of scores.
const FAR: f64 = 1e300;

/// The least confidence at which a version allows, and at which it denies.
#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    allow: f64,
    deny: f64,
}

impl Answered {
    pub fn denies(&self, data: &Data) -> bool {
        self.band == data.last_band()
    }

    /// A wrong allow lets through what a person put higher; a wrong deny stops what a person let through.
    pub fn is_wrong(&self, data: &Data) -> bool {
        if self.denies(data) { data.band(self.row) < self.band } else { data.band(self.row) > self.band }
    }
}

impl Thresholds {
    pub fn new(review: Review, held_out: &[Answered], data: &Data) -> Self {
        // Picking the longest run that happens to pass would flatter it, so one more mistake is counted
        // than was seen, unless the version made none at all.
        let extra = usize::from(held_out.iter().any(|answer| answer.is_wrong(data)));
        let side = |denies, rate| {
            let answers = held_out
                .iter()
                .filter(|answer| answer.denies(data) == denies && answer.confidence > f64::NEG_INFINITY);
            threshold(answers.map(|answer| (answer.confidence, answer.is_wrong(data))).collect(), extra, rate)
        };
        Self { allow: side(false, review.max_wrong_allow), deny: side(true, review.max_wrong_deny) }
    }

    fn of(self, denies: bool) -> f64 {
        if denies { self.deny } else { self.allow }
    }

    pub fn decides(self, answer: &Answered, data: &Data) -> bool {
        answer.confidence > f64::NEG_INFINITY && answer.confidence >= self.of(answer.denies(data))
    }

    /// The model's program, with `uncertain` wherever it is less sure than this.
    pub fn apply(self, Model { mut program, sharpness, confidence, .. }: Model, data: &Data) -> Program {
        let answers = program.rules.iter_mut().map(|rule| &mut rule.then).chain([&mut program.otherwise]);
        for (rule, answer) in answers.enumerate() {
            match answer {
                Answer::Band(band) if confidence[rule] < self.of(*band == data.last_band()) => {
                    *answer = Answer::Uncertain
                }
                Answer::Score(score) if score.cuts.is_empty() => {
                    let doubted = (0..=data.last_band())
                        .filter(|band| confidence[rule] < self.of(*band == data.last_band()));
                    score.uncertain = joined(doubted.map(|band| (band as f64, band as f64 + 1.0)));
                }
                Answer::Score(score) => self.widen(score, sharpness, data.caution()),
                _ => {}
            }
        }
        program
    }

    fn widen(self, score: &mut Score, sharpness: f64, caution: f64) {
        // Margins are rounded up, by a fiftieth at most.
        let edge = |cut: f64, margin: f64| match (cut + margin, cut + 1.02 * margin) {
            _ if margin.is_infinite() => FAR.copysign(margin),
            (near, far) => shortest_between(near.min(far), near.max(far)),
        };
        let (allow, deny) =
            (((self.allow - caution) / sharpness).max(0.0), ((self.deny + caution) / sharpness).max(0.0));
        let below = score.cuts.iter().map(|cut| (edge(*cut, -allow), *cut));
        score.uncertain = joined(below.chain(score.cuts.last().map(|cut| (*cut, edge(*cut, deny)))));
    }
}

/// Rising ranges, without empty ones and with overlapping ones made one.
fn joined(ranges: impl Iterator<Item = (f64, f64)>) -> Vec<(f64, f64)> {
    let join = |one: (f64, f64), other: (f64, f64)| {
        if other.0 <= one.1 { Ok((one.0, other.1)) } else { Err((one, other)) }
    };
    ranges.filter(|(from, to)| from < to).coalesce(join).collect()
}

/// The lowest confidence down to which the share of wrong answers stays within `rate`.
fn threshold(mut answers: Vec<(f64, bool)>, extra: usize, rate: f64) -> f64 {
    if rate >= 1.0 {
        return f64::NEG_INFINITY;
    }
    answers.sort_by(|one, other| other.0.total_cmp(&one.0));
    let (mut count, mut wrong, mut lowest) = (extra, extra, f64::INFINITY);
    for equals in answers.chunk_by(|one, other| one.0 == other.0) {
        count += equals.len();
        wrong += equals.iter().filter(|(_, wrong)| *wrong).count();
        if wrong as f64 <= rate * count as f64 {
            lowest = equals[0].0;
        }
    }
    lowest
}
