//! Runs the searches, tries what they find on held-out examples, and fits the best on all.
//!
//! Each family of versions has levels, from short to long. Every level is searched once for
//! each fold and judged on the rows that the fold held out. The promising ones get a second
//! round. The last search sees every example, and starts from all that the folds found.

mod folds;
mod model;
mod review;
mod team;
mod trial;

use itertools::Itertools;
use rayon::prelude::*;

use folds::Fold;
pub use model::{Answered, Model, confidence};
pub use review::Thresholds;
use team::{Family, Plan, Team, Tools};
use trial::{Finalist, Trial};

use super::budget::Meter;
use super::classic::{Classic, Language};
use super::data::Data;
use super::familiar::Familiar;
use super::score::present;
use super::{LearnError, Random, Task};
use crate::policy::syntax::Program;

const MANY: usize = 5_000;

/// One family's search on one set of rows.
pub trait Search {
    fn levels(&self) -> usize;
    /// Takes what it can use from a version found elsewhere.
    fn adopt(&mut self, model: &Model);
    /// Works on the `wanted` levels until they stop improving or the meter runs out.
    fn advance(&mut self, wanted: &[bool], meter: &Meter, random: &mut Random);
    fn model(&self, level: usize) -> Option<Model>;
}

/// A finished version, and how its recipe did on rows that it had not seen.
pub struct Entry {
    pub program: Program,
    pub held_out: Vec<Answered>,
}

pub struct Found {
    /// From the shortest version to the longest.
    pub front: Vec<Entry>,
    pub chosen: usize,
    /// Which examples were held out.
    pub method: String,
}

fn nothing_found() -> LearnError {
    LearnError::Examples("no version was found within the budget; give a larger one".to_owned())
}

/// The paper's experiment: one run on all examples, and its fittest individual.
pub fn paper(task: &Task, data: &Data, meter: &Meter, random: &mut Random) -> Result<Found, LearnError> {
    let (language, rows) = (Language::new(task.settings, task.definition)?, data.rows());
    let mut run = Classic::new(&language, task.settings.engine(), data, &rows);
    run.advance(&[], meter, random);
    let program =
        Familiar::new(data, &rows).guard(run.model(run.levels() - 1).ok_or_else(nothing_found)?.program);
    let method =
        "none: the paper preset learns from every example, so its figures are not held out".to_owned();
    Ok(Found { front: vec![Entry { program, held_out: Vec::new() }], chosen: 0, method })
}

pub fn front(task: &Task, data: &Data, meter: &Meter, random: &mut Random) -> Result<Found, LearnError> {
    let tools = Tools::new(task, data)?;
    let (folds, method) = Fold::split(data, meter.is_ample(), random);
    let mut teams = folds.iter().map(|fold| Team::new(&tools, &fold.train, Vec::new())).collect_vec();
    // Finishing and reporting are not metered, so they are left some time.
    let meter = meter.share(0.92);

    let (mut plan, mut trials) = (Plan::everything(&tools), Vec::new());
    // With many examples the folds tell the levels apart early, and the last search needs the most.
    for share in if data.len() > MANY { [0.2, 0.35] } else { [0.25, 0.5] } {
        let round = meter.share(share);
        for (index, team) in teams.iter_mut().enumerate() {
            team.advance(&plan, &round.share(1.0 / (folds.len() - index) as f64), false, random);
        }
        if meter.cancelled() {
            return Err(LearnError::Cancelled);
        }
        trials = Trial::all(data, &folds, &teams, trials);
        let best = trial::best(&trials).ok_or_else(nothing_found)?;
        plan = Plan::of(
            trials.iter().filter(|trial| trial.may_catch_up(best)).map(|trial| trial.level),
            best.level.0,
        );
    }
    drop(teams);

    // The last search for a formula, or from a warm start, may do well where those of the folds did not.
    let hopeful = task.warm.iter().flat_map(|program| Family::of(program)).chain([&Family::Formula]);
    let deepest =
        |family: &Family| trials.iter().map(|trial| trial.level).filter(|level| level.0 == *family).max();
    let hopeful = hopeful.filter_map(deepest).collect_vec();
    let trials = trial::shortlist(trials, &hopeful);
    let favourite = trial::best(&trials).ok_or_else(nothing_found)?.level.0;
    // The active version has seen the held-out rows, so only this last search may start from it.
    let warm = task.warm.into_iter().flat_map(|program| {
        Family::of(program).iter().map(|family| (*family, Model::new(program.clone(), 1.0, Vec::new())))
    });
    let seeds =
        trials.iter().flat_map(|trial| trial.models.iter().map(|model| (trial.level.0, model.clone())));
    let rows = data.rows();
    let mut team = Team::new(&tools, &rows, warm.chain(seeds).collect());
    team.advance(&Plan::of(trials.iter().map(|trial| trial.level), favourite), &meter, true, random);

    let fitted = trials.into_iter().filter_map(|trial| Some((team.model(trial.level)?, trial))).collect_vec();
    let finalists: Vec<_> = fitted
        .into_par_iter()
        .map(|(mut model, trial)| {
            if task.settings.grammar.is_none() {
                present::shorten(data, &mut model);
            }
            trial.finalist(data, model)
        })
        .collect();
    let (finalists, chosen) = trial::choose(finalists).ok_or_else(nothing_found)?;
    let familiar = Familiar::new(data, &rows);
    let entry = |Finalist { model, trial: Trial { answers: held_out, .. }, .. }| {
        let program = match task.definition.review {
            Some(review) => Thresholds::new(review, &held_out, data).apply(model, data),
            None => model.program,
        };
        Entry { program: familiar.guard(program), held_out }
    };
    Ok(Found { front: finalists.into_iter().map(entry).collect(), chosen, method })
}
