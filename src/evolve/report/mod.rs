//! What a security officer reads before signing a learned version off.

mod examples;
mod figures;
mod lessons;

use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use figures::{Figures, Trade};
pub use lessons::{Incumbent, Lessons, Source, Taught};

use super::budget::Budget;
use super::data::{Data, Row};
use super::search::{Answered, Entry, Found};
use super::{LearnError, Learned, Preset, Task};
use crate::policy::language::{self, Printer};
use crate::policy::syntax::{Program, Size};
use crate::policy::{Review, Text};

/// The longest list of examples in a report.
const MAX_LISTED: usize = 500;
/// The error rates that every report prices.
const RATES: [f64; 7] = [1.0, 0.2, 0.1, 0.05, 0.02, 0.01, 0.001];

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub preset: Preset,
    pub seed: u64,
    pub evaluations: u64,
    /// The nodes of formulas that the search evaluated, times the rows that it evaluated them on.
    pub row_nodes: u64,
    pub examples: usize,
    /// Which examples the held-out figures come from.
    pub held_out_method: String,
    #[serde(flatten)]
    pub assessment: Assessment,
    pub baseline: Baseline,
    /// The version that a warm start began from, on all examples.
    pub warm_start: Option<Figures>,
    pub warnings: Vec<String>,
    /// Groups of examples with the same attributes and different bands.
    pub contradictions: Listing<Vec<Choice>>,
    /// In the service: how it differs from the active version, and who taught it that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lessons: Option<Lessons>,
    /// Versions from short to long: this one, and each that is better on held-out examples than all shorter ones.
    pub front: Vec<Candidate>,
    /// This version's position in the front, from 0.
    pub chosen: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Assessment {
    pub size: Size,
    /// How the search that made it did on examples that it had not seen, when it had to decide them all.
    pub held_out: Option<Figures>,
    /// How the version itself does on all examples. An uncertain answer counts as the deny that it is.
    pub training: Figures,
    /// What the definition's `review` gives, if it has one.
    pub review: Option<Trade>,
    pub trade: Vec<Trade>,
    pub disagreements: Listing<Disagreement>,
}

impl Assessment {
    /// The held-out figures, or else those on all examples.
    pub fn headline(&self) -> &Figures {
        self.held_out.as_ref().unwrap_or(&self.training)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Candidate {
    pub source: String,
    #[serde(flatten)]
    pub assessment: Assessment,
}

/// Always giving the commonest band, on the same examples as the headline figures.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Baseline {
    pub band: String,
    #[serde(flatten)]
    pub figures: Figures,
}

/// How many there are, and the first of them.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Listing<T> {
    pub count: usize,
    pub items: Vec<T>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Choice {
    /// The example's row in its file, or its number in the service.
    pub example: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub id: Option<Text>,
    pub band: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Disagreement {
    #[serde(flatten)]
    pub choice: Choice,
    pub given: String,
}

impl<T> Listing<T> {
    fn of<S>(mut all: impl Iterator<Item = S>, show: impl FnMut(S) -> T) -> Self {
        let items = all.by_ref().take(MAX_LISTED).map(show).collect_vec();
        Self { count: items.len() + all.count(), items }
    }
}

impl Choice {
    fn of(data: &Data, row: Row) -> Self {
        let example = data.example(row);
        Self {
            example: example.place,
            id: example.id.clone(),
            band: data.definition.bands[example.band].name.clone(),
        }
    }
}

/// The band that the service would give each example.
fn served(data: &Data, program: &Program) -> Vec<usize> {
    let band = |row| program.evaluate(data.values(row), data.last_band()).band.max(data.floor(row));
    (0..data.len() as Row).into_par_iter().with_min_len(256).map(band).collect()
}

fn figures(data: &Data, given: impl Iterator<Item = (Row, usize)>) -> Result<Figures, LearnError> {
    let figures = Figures::new(given.map(|(row, band)| (data.band(row), band)), data.definition);
    figures.ok_or_else(|| LearnError::Examples("there are no examples to report on".to_owned()))
}

impl Candidate {
    /// The figures come from the text as it will be stored, read back.
    fn new(data: &Data, Entry { program, held_out }: &Entry) -> Result<Self, LearnError> {
        let source = Printer(data.definition).program(program);
        let program = language::parse(&source, data.definition)?;
        let given = served(data, &program);
        let cost = |row: &Row| data.definition.costs.of(data.band(*row), given[*row as usize]);
        let worst_first = data
            .rows()
            .into_iter()
            .filter(|row| cost(row) > 0.0)
            .sorted_by(|one, other| cost(other).total_cmp(&cost(one)));
        let disagreement = |row| Disagreement {
            choice: Choice::of(data, row),
            given: data.definition.bands[given[row as usize]].name.clone(),
        };
        let trade = |review| (!held_out.is_empty()).then(|| Trade::new(review, held_out, data));
        let assessment = Assessment {
            size: program.size(),
            held_out: figures(data, held_out.iter().map(|Answered { row, band, .. }| (*row, *band))).ok(),
            training: figures(data, (0..).zip(given.iter().copied()))?,
            review: data.definition.review.and_then(trade),
            trade: RATES
                .into_iter()
                .filter_map(|rate| trade(Review { max_wrong_allow: rate, max_wrong_deny: rate }))
                .collect(),
            disagreements: Listing::of(worst_first, disagreement),
        };
        Ok(Self { source, assessment })
    }
}

impl Report {
    pub(super) fn write(
        task: &Task,
        data: &Data,
        found: Found,
        budget: &Budget,
    ) -> Result<Learned, LearnError> {
        let front: Vec<_> =
            found.front.par_iter().map(|entry| Candidate::new(data, entry)).collect::<Result<_, _>>()?;
        let (rows, held_out) = (data.rows(), &found.front[found.chosen].held_out);
        let commonest =
            data.by_band(&rows).max_by_key(|rows| rows.len()).map_or(0, |rows| data.band(rows[0]));
        let compared =
            if held_out.is_empty() { rows } else { held_out.iter().map(|answer| answer.row).collect() };
        let baseline = Baseline {
            band: data.definition.bands[commonest].name.clone(),
            figures: figures(data, compared.into_iter().map(|row| (row, commonest)))?,
        };
        let warm_start =
            task.warm.map(|program| figures(data, (0..).zip(served(data, program)))).transpose()?;

        let report = Self {
            preset: task.settings.preset,
            seed: task.settings.seed,
            evaluations: budget.spent(),
            row_nodes: budget.row_nodes(),
            examples: data.len(),
            held_out_method: found.method,
            contradictions: examples::contradictions(data),
            lessons: None,
            chosen: found.chosen,
            assessment: front[found.chosen].assessment.clone(),
            baseline,
            warm_start,
            warnings: examples::warnings(data),
            front,
        };
        report.pick(found.chosen).map_err(LearnError::Examples)
    }

    /// The version at `position` of the front, with this report rewritten for it.
    pub fn pick(mut self, position: usize) -> Result<Learned, String> {
        let last = self.front.len().saturating_sub(1);
        let Candidate { source, assessment } =
            self.front.get(position).cloned().ok_or(format!("the front has the positions 0 to {last}"))?;
        let cost = assessment.headline().cost;
        let set_back = self.warm_start.as_ref().is_some_and(|before| before.cost < assessment.training.cost);
        for (applies, warning) in [
            (
                cost >= self.baseline.figures.cost,
                "The version does no better than always giving the commonest band.",
            ),
            (set_back, "The version that it started from agrees better with these examples."),
        ] {
            self.warnings.retain(|known| known != warning);
            self.warnings.extend(applies.then(|| warning.to_owned()));
        }
        (self.assessment, self.chosen, self.lessons) = (assessment, position, None);
        Ok(Learned { source, size: self.assessment.size, report: self })
    }
}
