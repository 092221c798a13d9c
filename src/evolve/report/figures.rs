//! How well given bands agree with the ones that people chose.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::evolve::data::Data;
use crate::evolve::search::{Answered, Thresholds};
use crate::policy::{Definition, Review};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Figures {
    pub examples: usize,
    /// The share with exactly the chosen band.
    pub agreement: f64,
    /// The same with every band that has examples counting equally.
    pub balanced_agreement: f64,
    pub mean_band_difference: f64,
    /// The share given a lower band than people chose.
    pub under_estimation_rate: f64,
    pub over_estimation_rate: f64,
    /// The mean of the definition's costs.
    pub cost: f64,
    /// A row for each chosen band, and a column for each given one.
    pub confusion: Vec<Vec<usize>>,
}

impl Figures {
    /// From pairs of a chosen and a given band. `None` if there are none.
    pub fn new(pairs: impl IntoIterator<Item = (usize, usize)>, definition: &Definition) -> Option<Self> {
        let bands = definition.bands.len();
        let mut confusion = vec![vec![0; bands]; bands];
        pairs.into_iter().for_each(|(chosen, given)| confusion[chosen][given] += 1);
        let examples: usize = confusion.iter().flatten().sum();
        let mean = |value: &dyn Fn(usize, usize) -> f64| {
            let cells = (0..bands).cartesian_product(0..bands);
            cells.map(|(chosen, given)| confusion[chosen][given] as f64 * value(chosen, given)).sum::<f64>()
                / examples as f64
        };
        let recalls = confusion
            .iter()
            .enumerate()
            .map(|(band, row)| row[band] as f64 / row.iter().sum::<usize>() as f64);
        let recalls = recalls.filter(|recall| recall.is_finite()).collect_vec();
        (examples > 0).then(|| Self {
            examples,
            agreement: mean(&|chosen, given| f64::from(chosen == given)),
            balanced_agreement: recalls.iter().sum::<f64>() / recalls.len() as f64,
            mean_band_difference: mean(&|chosen, given| chosen.abs_diff(given) as f64),
            under_estimation_rate: mean(&|chosen, given| f64::from(given < chosen)),
            over_estimation_rate: mean(&|chosen, given| f64::from(given > chosen)),
            cost: mean(&|chosen, given| definition.costs.of(chosen, given)),
            confusion: confusion.clone(),
        })
    }
}

/// What some error rates would cost in automation, on held-out examples.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Trade {
    #[serde(flatten)]
    pub review: Review,
    /// The share of requests that the version would decide.
    pub automated: f64,
    /// The share of its allows that people put in a higher band.
    pub wrong_allow: f64,
    /// The share of its denies that people let through.
    pub wrong_deny: f64,
}

impl Trade {
    pub(super) fn new(review: Review, held_out: &[Answered], data: &Data) -> Self {
        let thresholds = Thresholds::new(review, held_out, data);
        let decided = held_out.iter().filter(|answer| thresholds.decides(answer, data));
        let (denies, allows): (Vec<&Answered>, Vec<&Answered>) =
            decided.partition(|answer| answer.denies(data));
        let wrong = |side: &[&Answered]| {
            side.iter().filter(|answer| answer.is_wrong(data)).count() as f64 / side.len().max(1) as f64
        };
        let automated = (allows.len() + denies.len()) as f64 / held_out.len() as f64;
        Self { review, automated, wrong_allow: wrong(&allows), wrong_deny: wrong(&denies) }
    }
}
