//! How much work an inference may do, shared out among its searches.
//!
//! One evaluation is one candidate brought to its best: a formula with its constants tuned, a
//! rule with its conditions polished, a term tried in a weighted sum, or one classic genome.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::time::Instant;

use super::{Preset, Settings};

/// How many rows a user's grammar is evaluated on in all, unless the user says otherwise.
const MAX_CLASSIC_ROWS: f64 = 1e9;

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The share of the budget that is used. A search that stops improving ends before 1.
    pub fraction: f64,
    pub evaluations: u64,
    /// The lowest cost for each example that a version has had so far, on a sample of those it was fitted to.
    pub cost: Option<f64>,
}

/// Hears of progress many times a second, and cancels the inference by breaking.
pub type Watcher<'a> = &'a (dyn Fn(Progress) -> ControlFlow<()> + Sync);

pub struct Budget<'a> {
    started: Instant,
    /// In seconds if `timed`, and otherwise in evaluations.
    total: f64,
    timed: bool,
    /// The user gave no budget, so searches give up sooner.
    impatient: bool,
    spent: Cell<u64>,
    row_nodes: Cell<u64>,
    cost: Cell<Option<f64>>,
    cancelled: Cell<bool>,
    watcher: Watcher<'a>,
}

impl<'a> Budget<'a> {
    pub fn new(settings: &Settings, examples: usize, watcher: Watcher<'a>) -> Self {
        let given = settings.seconds.or(settings.evaluations.map(|count| count as f64));
        Self {
            started: Instant::now(),
            total: given.unwrap_or_else(|| ceiling(settings, examples)),
            timed: settings.seconds.is_some(),
            impatient: given.is_none(),
            spent: Cell::new(0),
            row_nodes: Cell::new(0),
            cost: Cell::new(None),
            cancelled: Cell::new(false),
            watcher,
        }
    }

    pub fn meter(&self) -> Meter<'_> {
        Meter { budget: self, end: self.total }
    }

    pub fn spent(&self) -> u64 {
        self.spent.get()
    }

    pub fn row_nodes(&self) -> u64 {
        self.row_nodes.get()
    }

    pub fn cancelled(&self) -> bool {
        self.cancelled.get()
    }

    fn used(&self) -> f64 {
        if self.timed { self.started.elapsed().as_secs_f64() } else { self.spent.get() as f64 }
    }
}

/// The most evaluations when no budget is given. It depends on the data alone, so that the
/// result is repeatable, and it falls as each evaluation gets dearer.
fn ceiling(settings: &Settings, examples: usize) -> f64 {
    if settings.is_classic() {
        let engine = settings.engine();
        let births = (engine.population * (engine.generations + 1)) as f64;
        let as_told = settings.preset == Preset::Paper || settings.generations.is_some();
        return if as_told { births } else { births.min(MAX_CLASSIC_ROWS / examples as f64) };
    }
    let rows = examples as f64;
    let each = 1e-5 + 2.5e-8 * rows.min(1_000.0) + 5e-9 * rows;
    let seconds = if examples <= 5_000 { 6.0 } else { (rows.sqrt() / 4.0).min(90.0) };
    seconds / each
}

/// A part of the budget.
#[derive(Clone, Copy)]
pub struct Meter<'a> {
    budget: &'a Budget<'a>,
    end: f64,
}

impl Meter<'_> {
    /// A `fraction` of what is left. What the share does not use stays available.
    pub fn share(&self, fraction: f64) -> Self {
        let used = self.budget.used();
        Self { end: used + (self.end - used).max(0.0) * fraction, ..*self }
    }

    /// For work that must be finished once begun. It can still be cancelled.
    pub fn unbounded(&self) -> Self {
        Self { end: f64::INFINITY, ..*self }
    }

    pub fn note(&self, row_nodes: usize) {
        self.budget.row_nodes.update(|count| count + row_nodes as u64);
    }

    /// Tells of a version with this cost.
    pub fn found(&self, cost: f64) {
        self.budget.cost.update(|best| Some(best.map_or(cost, |best| best.min(cost))));
        self.spend(0);
    }

    /// Counts evaluations, and says whether to go on.
    pub fn spend(&self, evaluations: usize) -> bool {
        let budget = self.budget;
        budget.spent.set(budget.spent.get() + evaluations as u64);
        let used = budget.used();
        let progress = Progress {
            fraction: (used / budget.total).min(1.0),
            evaluations: budget.spent.get(),
            cost: budget.cost.get(),
        };
        if (budget.watcher)(progress).is_break() {
            budget.cancelled.set(true);
        }
        !budget.cancelled() && used < self.end
    }

    pub fn cancelled(&self) -> bool {
        self.budget.cancelled()
    }

    /// Whether the whole budget is as much as a small set can use.
    pub fn is_ample(&self) -> bool {
        self.budget.impatient || self.budget.total >= if self.budget.timed { 5.0 } else { 200_000.0 }
    }

    /// How long to go on without improvement, given a search's `usual` figure.
    pub fn patience(&self, usual: usize) -> usize {
        if self.budget.impatient { usual } else { usual * 4 }
    }
}
