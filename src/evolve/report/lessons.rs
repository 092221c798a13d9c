//! Where a candidate contradicts older examples, and who taught it that.

use std::cmp::Reverse;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::Listing;
use crate::policy::{Decider, Example, Likeness, Reason};

/// Each contradiction is traced through at most this many of the newest examples that could explain it.
const MAX_SUSPECTS: usize = 5_000;
const MAX_TRACED: usize = 2_000;

/// One upload, or all of one reviewer's answers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[schema(as = ExampleSource)]
pub struct Source {
    /// Null for answers to reviews.
    pub upload: Option<Uuid>,
    pub key: Uuid,
    pub key_name: String,
}

/// A source of examples that the active version was not made from.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Teacher {
    #[serde(flatten)]
    pub source: Source,
    pub examples: usize,
    /// Its examples to which the active version gives another band.
    pub disputed: usize,
    /// Of those, the ones that the candidate follows.
    pub followed: usize,
    /// Of those, the ones that get a lower band than now.
    pub eased: usize,
    /// The contradictions that were traced to it.
    pub overruled: usize,
}

/// An example that the active version agrees with, and the candidate does not.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Overruled {
    pub example: u64,
    pub band: String,
    pub given: String,
    /// The most similar later example that pulls that way, and its source.
    pub taught_by_example: Option<u64>,
    pub taught_by: Option<Source>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Lessons {
    /// The version that was active.
    pub compared_with: Option<i32>,
    /// The number of the newest example, and when the examples were read.
    pub through: u64,
    pub as_of: DateTime<Utc>,
    /// Those that the candidate gives a lower band come first.
    pub contradicts: Listing<Overruled>,
    /// Those that overruled or disputed most come first.
    pub teachers: Listing<Teacher>,
}

/// Examples, the oldest first, and where each came from.
#[derive(Default)]
pub struct Taught {
    pub examples: Vec<Example>,
    /// For each example, its place in `sources`.
    pub origins: Vec<u32>,
    pub sources: indexmap::IndexSet<Source>,
    /// Examples that a later one with their id gave another band, and the number of that one.
    pub replaced: Vec<(Example, u64)>,
    pub as_of: DateTime<Utc>,
}

/// The active version, read against the candidate's definition.
pub struct Incumbent<'a> {
    pub version: i32,
    pub decider: Option<&'a Decider>,
    /// The number of the newest example that it was learned from.
    pub through: u64,
}

impl Taught {
    pub fn lessons(&self, candidate: &Decider, active: Option<Incumbent>) -> Lessons {
        let (Self { examples, origins, sources, replaced, as_of }, definition) =
            (self, candidate.definition());
        let (decider, through) = active.as_ref().map_or((None, 0), |active| (active.decider, active.through));
        // A version that is in doubt contradicts nobody.
        let said = |decider: &Decider, example: &Example| {
            let ruling = decider.rule_on(&example.values, None);
            (ruling.band, matches!(ruling.reason, Reason::Policy | Reason::Guardrail))
        };
        let both =
            |example: &Example| (decider.map(|active| said(active, example).0), said(candidate, example));
        let bands: Vec<_> = examples.par_iter().with_min_len(256).map(both).collect();
        let disputed = |index: usize| bands[index].0.is_some_and(|before| before != examples[index].band);
        let fresh = |index: &usize| examples[*index].place > through;

        let suspects =
            (0..examples.len()).rev().filter(fresh).filter(|index| decider.is_none() || disputed(*index));
        let suspects = suspects.take(MAX_SUSPECTS).collect_vec();
        let broken = (0..examples.len()).filter(|index| {
            let (_, (given, sure)) = bands[*index];
            sure && given != examples[*index].band && !disputed(*index)
        });
        let broken = broken.sorted_by_key(|index| bands[*index].1.0 > examples[*index].band).collect_vec();
        let likeness = Likeness::new(definition, examples.iter().map(|example| &*example.values));
        let trace = |&index: &usize| {
            let (own, way) = (&examples[index], bands[index].1.0.cmp(&examples[index].band));
            let pulls = |other: &usize| {
                *other > index
                    && origins[*other] != origins[index]
                    && examples[*other].band.cmp(&own.band) == way
            };
            let distances = suspects
                .iter()
                .copied()
                .filter(pulls)
                .map(|other| (other, likeness.distance(&own.values, &examples[other].values)));
            distances.min_by(|one, other| one.1.total_cmp(&other.1)).map(|(other, _)| other)
        };
        let blamed: Vec<_> = broken.par_iter().take(MAX_TRACED).map(trace).collect();
        let blamed = blamed.into_iter().chain(std::iter::repeat(None));
        let broken =
            broken.iter().zip(blamed).map(|(index, other)| (&examples[*index], bands[*index].1.0, other));
        let hidden = replaced.iter().filter(|(_, by)| *by > through).filter_map(|(example, by)| {
            let (before, (given, sure)) = both(example);
            let by = examples.binary_search_by_key(by, |other| other.place).ok();
            (sure && given != example.band && before.is_none_or(|before| before == example.band))
                .then_some((example, given, by))
        });
        let broken =
            broken.chain(hidden).sorted_by_key(|(example, given, _)| *given > example.band).collect_vec();

        let blank = |source: &Source| Teacher {
            source: source.clone(),
            examples: 0,
            disputed: 0,
            followed: 0,
            eased: 0,
            overruled: 0,
        };
        let mut teachers = sources.iter().map(blank).collect_vec();
        for index in (0..examples.len()).filter(fresh) {
            let (teacher, (before, (given, _))) = (&mut teachers[origins[index] as usize], bands[index]);
            let followed = disputed(index) && given == examples[index].band;
            teacher.examples += 1;
            teacher.disputed += usize::from(disputed(index));
            teacher.followed += usize::from(followed);
            teacher.eased += usize::from(followed && Some(given) < before);
        }
        broken
            .iter()
            .filter_map(|(.., other)| *other)
            .for_each(|other| teachers[origins[other] as usize].overruled += 1);
        let teachers = teachers.into_iter().filter(|teacher| teacher.examples > 0);
        let name = |band: usize| definition.bands[band].name.clone();
        let overruled = |(example, given, other): (&Example, usize, Option<usize>)| Overruled {
            example: example.place,
            band: name(example.band),
            given: name(given),
            taught_by_example: other.map(|other| examples[other].place),
            taught_by: other.map(|other| sources[origins[other] as usize].clone()),
        };
        Lessons {
            compared_with: active.map(|active| active.version),
            through: examples.last().map_or(0, |example| example.place),
            as_of: *as_of,
            contradicts: Listing::of(broken.into_iter(), overruled),
            teachers: Listing::of(
                teachers.sorted_by_key(|own| Reverse((own.overruled, own.disputed))),
                |teacher| teacher,
            ),
        }
    }
}
