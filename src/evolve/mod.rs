//! Learns a version from examples by grammatical evolution.
//!
//! The work runs on the current rayon pool. Randomness comes from one stream for each candidate,
//! so a seed and an evaluation budget give the same version on any number of threads.

mod budget;
mod classic;
mod data;
mod familiar;
mod formula;
pub mod grammar;
mod lanes;
mod manners;
mod questions;
mod recent;
mod report;
mod rules;
mod score;
mod search;
mod settings;

use rand::SeedableRng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use budget::{Progress, Watcher};
pub use manners::be_polite;
pub use questions::{Asking, Question};
pub use recent::recent;
pub use report::{Assessment, Candidate, Figures, Incumbent, Lessons, Report, Source, Taught, Trade};
pub use settings::{Crossover, Fitness, Initialisation, Preset, Settings};

use crate::policy::language::SyntaxError;
use crate::policy::syntax::{Program, Size};
use crate::policy::{Definition, Example};

/// A portable generator: the same seed gives the same numbers everywhere.
pub type Random = rand_pcg::Pcg64Mcg;

/// The positions of the set bits of a word.
pub fn bits(word: u64) -> impl Iterator<Item = usize> {
    let rest = std::iter::successors(Some(word), |word| Some(word & word.wrapping_sub(1)));
    rest.take_while(|word| *word != 0).map(|word| word.trailing_zeros() as usize)
}

/// Independent generators for `count` candidates, to be used on any thread.
fn streams(random: &mut Random, count: usize) -> impl IndexedParallelIterator<Item = Random> + use<> {
    let streams: Vec<_> = (0..count).map(|_| Random::from_rng(random)).collect();
    streams.into_par_iter().inspect(|_| manners::give_way())
}

#[derive(Debug, thiserror::Error)]
pub enum LearnError {
    #[error("{field}: {message}")]
    Setting { field: &'static str, message: String },
    #[error("grammar: {0}")]
    Grammar(#[from] grammar::GrammarError),
    #[error("{0}")]
    Examples(String),
    #[error("the inference was cancelled")]
    Cancelled,
    #[error("the learned text does not read back: {0}")]
    Unreadable(#[from] SyntaxError),
}

pub struct Task<'a> {
    pub definition: &'a Definition,
    pub examples: &'a [Example],
    pub settings: &'a Settings,
    /// A version to start from, read against this definition.
    pub warm: Option<&'a Program>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Learned {
    pub source: String,
    pub size: Size,
    pub report: Report,
}

pub fn learn(task: &Task, watcher: Watcher) -> Result<Learned, LearnError> {
    task.settings.check(task.definition)?;
    let data = data::Data::new(task.definition, task.examples)?;
    let budget = budget::Budget::new(task.settings, data.len(), watcher);
    let random = &mut Random::seed_from_u64(task.settings.seed);
    let found = match task.settings.preset {
        Preset::Paper => search::paper(task, &data, &budget.meter(), random),
        Preset::Default => search::front(task, &data, &budget.meter(), random),
    };
    if budget.cancelled() {
        return Err(LearnError::Cancelled);
    }
    Report::write(task, &data, found?, &budget)
}
