//! How each level did on held-out rows, and which version to offer.

use itertools::Itertools;
use rayon::prelude::*;

use super::folds::Fold;
use super::team::{Level, Team};
use super::{Answered, Model, Thresholds};
use crate::evolve::data::Data;

pub struct Trial {
    pub level: Level,
    /// One for each fold.
    pub models: Vec<Model>,
    /// One for each held-out example.
    answers: Vec<Answered>,
    /// Each held-out example's band as people chose it, and what its answers cost.
    costs: Vec<(usize, f64)>,
    cost: f64,
    nodes: usize,
}

/// A level's version as fitted on all examples.
pub struct Finalist {
    trial: Trial,
    model: Model,
    /// On all examples.
    cost: f64,
    /// It agrees with every example, and is too short to have learned them by heart.
    flawless: bool,
}

impl Trial {
    /// Tries every level that all folds have a version for, keeping `earlier` results that still stand.
    pub fn all(data: &Data, folds: &[Fold], teams: &[Team], mut earlier: Vec<Self>) -> Vec<Self> {
        let trial =
            |level| {
                let models: Vec<_> = teams.iter().map(|team| team.model(level)).collect::<Option<_>>()?;
                let known = earlier.iter().position(|trial| trial.level == level && trial.models == models);
                Some(known.map_or_else(
                    || Self::new(data, folds, level, models),
                    |known| earlier.swap_remove(known),
                ))
            };
        teams[0].levels().filter_map(trial).collect()
    }

    fn new(data: &Data, folds: &[Fold], level: Level, models: Vec<Model>) -> Self {
        let mut answers = Vec::new();
        for (fold, model) in folds.iter().zip(&models) {
            let model = Model { program: fold.familiar.guard(model.program.clone()), ..model.clone() };
            answers
                .par_extend(fold.held_out.par_iter().with_min_len(256).map(|row| model.answer(data, *row)));
        }
        // Under `review` the rates bound the mistakes, so what counts is each request not decided rightly.
        let thresholds = data.definition.review.map(|review| Thresholds::new(review, &answers, data));
        let cost = |answer: &Answered| match thresholds {
            Some(thresholds) => {
                f64::from(!thresholds.decides(answer, data) || answer.band != data.band(answer.row))
            }
            None => data.definition.costs.of(data.band(answer.row), answer.band),
        };
        // An example that is held out several times is still one piece of evidence.
        let mut by_row = vec![None; data.len()];
        answers.iter().for_each(|answer| *by_row[answer.row as usize].get_or_insert(0.0) += cost(answer));
        let costs = (0..).zip(by_row).filter_map(|(row, cost)| Some((data.band(row), cost?))).collect_vec();
        answers.truncate(costs.len());
        let nodes = models.iter().map(|model| model.program.size().nodes).sum::<usize>() / models.len();
        Self { level, cost: costs.iter().map(|(_, cost)| cost).sum(), models, answers, costs, nodes }
    }

    /// How much more this costs than `other` on the rows of some bands, and the standard error of that.
    fn behind(&self, other: &Self, counted: impl Fn(usize) -> bool) -> (f64, f64) {
        let differences = self
            .costs
            .iter()
            .zip(&other.costs)
            .filter(|(own, _)| counted(own.0))
            .map(|(own, other)| own.1 - other.1);
        let (count, sum, squares) = differences.fold((0.0, 0.0, 0.0), |(count, sum, squares), step| {
            (count + 1.0, sum + step, squares + step * step)
        });
        (sum, (squares - sum * sum / f64::max(count, 1.0)).max(0.0).sqrt())
    }

    fn is_within(&self, best: &Self, errors: f64) -> bool {
        let (gap, error) = self.behind(best, |_| true);
        gap <= errors * error
    }

    pub fn may_catch_up(&self, best: &Self) -> bool {
        self.cost <= 1.3 * best.cost || self.is_within(best, 3.0)
    }

    /// As good as `best` within noise, and not by giving up a rare band.
    fn ties_with(&self, best: &Self) -> bool {
        let mut bands = self.costs.iter().map(|(band, _)| *band).unique();
        let neglects = |band| {
            let ((gap, error), own) = (
                self.behind(best, |own| own == band),
                self.costs.iter().filter(|(own, _)| *own == band).map(|(_, cost)| cost).sum::<f64>(),
            );
            gap > 2.0 * error && gap > own / 3.0
        };
        self.is_within(best, NOISE) && !bands.any(neglects)
    }

    pub fn finalist(mut self, data: &Data, model: Model) -> Finalist {
        self.nodes = model.program.size().nodes;
        let cost =
            |row| data.definition.costs.of(data.band(row).max(data.floor(row)), model.answer(data, row).band);
        let cost = data.rows().into_iter().map(cost).sum();
        Finalist {
            flawless: cost == 0.0 && self.nodes <= data.len() && data.definition.review.is_none(),
            trial: self,
            model,
            cost,
        }
    }
}

/// Two levels are as good as each other within this many standard errors.
const NOISE: f64 = 1.0;
/// A cost below this share of another is clearly lower.
const CLEARLY: f64 = 0.9;

fn cheaper(one: &Trial, other: &Trial) -> std::cmp::Ordering {
    one.cost.total_cmp(&other.cost).then(one.nodes.cmp(&other.nodes))
}

pub fn best(trials: &[Trial]) -> Option<&Trial> {
    trials.iter().min_by(|one, other| cheaper(one, other))
}

fn is_dominated<'t>(trial: &Trial, mut others: impl Iterator<Item = &'t Trial>) -> bool {
    others.any(|other| other.nodes <= trial.nodes && cheaper(other, trial).is_lt())
}

/// The levels worth fitting on all examples: the front, the best family's near misses, and `also`.
pub fn shortlist(trials: Vec<Trial>, also: &[Level]) -> Vec<Trial> {
    let Some(best) = best(&trials) else { return trials };
    let close = |trial: &Trial| {
        trial.level.0 == best.level.0 && trial.is_within(best, 2.0) && trial.nodes <= 3 * best.nodes
    };
    let keep = trials
        .iter()
        .map(|trial| close(trial) || also.contains(&trial.level) || !is_dominated(trial, trials.iter()))
        .collect_vec();
    trials.into_iter().zip(keep).filter_map(|(trial, keep)| keep.then_some(trial)).collect()
}

/// The front of size against held-out cost, and the position of the version to offer.
///
/// That is the shortest one that ties with the best. Where a close rival agrees with every example,
/// people are consistent, so a shorter version's mistakes are no noise and the rival is offered.
#[expect(clippy::type_complexity, reason = "used once, by the caller that takes it apart")]
pub fn choose(mut finalists: Vec<Finalist>) -> Option<(Vec<(Model, Vec<Answered>)>, usize)> {
    finalists.sort_by(|one, other| {
        one.trial.nodes.cmp(&other.trial.nodes).then(cheaper(&one.trial, &other.trial))
    });
    let trials = || finalists.iter().map(|finalist| &finalist.trial);
    let best = trials().min_by(|one, other| cheaper(one, other))?;
    let flawless =
        finalists.iter().position(|finalist| finalist.flawless && finalist.trial.is_within(best, 2.0));
    let chosen = flawless.or_else(|| trials().position(|trial| trial.ties_with(best)))?;
    // The last search may have found a shorter version that does clearly better than its folds did.
    let outdoes = |finalist: &Finalist| {
        finalist.cost < CLEARLY * finalists[chosen].cost || (finalist.flawless && finalists[chosen].flawless)
    };
    let chosen = finalists[..chosen]
        .iter()
        .positions(outdoes)
        .min_by(|one, other| finalists[*one].cost.total_cmp(&finalists[*other].cost))
        .unwrap_or(chosen);
    let mut least = f64::INFINITY;
    let on_front = trials().enumerate().map(|(index, trial)| {
        let cheapest = trial.cost < least;
        least = least.min(trial.cost);
        index == chosen || (cheapest && finalists[index].model.program != finalists[chosen].model.program)
    });
    let on_front = on_front.collect_vec();
    let position = on_front[..chosen].iter().filter(|kept| **kept).count();
    let front = finalists.into_iter().zip(on_front).filter(|(_, kept)| *kept);
    Some((front.map(|(finalist, _)| (finalist.model, finalist.trial.answers)).collect(), position))
}
