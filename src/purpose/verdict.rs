//! What an audit says of each case, and of them all.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Rule;
use crate::input::trail::Input;
use crate::policy::Text;

/// How many actors a summary ranks.
const MAX_ACTORS: usize = 1_000;

/// The gravest first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = PurposeOutcome)]
pub enum Outcome {
    Violation,
    Suspect,
    Unexplained,
    Undecided,
    Clear,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = PurposeReason)]
pub enum Reason {
    Impossible,
    Suboptimal,
    Redundant,
    /// It may have served a forbidden purpose.
    Serves,
    /// The history behind a drafted model seldom has it here.
    Rare,
    Undecided,
}

impl Reason {
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Suboptimal | Self::Redundant => Outcome::Violation,
            Self::Serves | Self::Rare => Outcome::Suspect,
            Self::Impossible => Outcome::Unexplained,
            Self::Undecided => Outcome::Undecided,
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = PurposeVerdict)]
pub struct Verdict {
    #[schema(value_type = String)]
    pub case: Text,
    pub outcome: Outcome,
    /// A line of the case could not be read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
    /// Among the cases that are not clear, from 1 for the one to look at first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<usize>,
    pub first: Option<DateTime<Utc>>,
    pub last: Option<DateTime<Utc>>,
    pub findings: Vec<Finding>,
    /// The AUDIT algorithm's own answer for each purpose of the rule, whatever is protected.
    #[schema(value_type = BTreeMap<String, Answer>)]
    pub purposes: BTreeMap<Text, Answer>,
    /// All steps of a case that is not clear.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<Visit>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Visit {
    /// As logged, or as follows from the actions.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub state: Option<Text>,
    #[schema(value_type = String)]
    pub action: Text,
}

#[derive(Debug, Default, Serialize, ToSchema)]
#[schema(as = PurposeAnswer)]
pub struct Answer {
    /// True if no best plan without redundant steps yields the case. Null if that can't be settled.
    pub audit: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regret: Option<f64>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Finding {
    /// From 0.
    pub step: usize,
    #[schema(value_type = String)]
    pub action: Text,
    #[schema(value_type = Option<String>)]
    pub actor: Option<Text>,
    pub time: Option<DateTime<Utc>>,
    #[schema(value_type = Option<String>)]
    pub file: Option<Arc<str>>,
    pub line: Option<u64>,
    #[serde(flatten)]
    #[schema(value_type = Grounds)]
    pub grounds: Arc<Grounds>,
    /// Without states, the offence may lie in this step or in one of these earlier ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shared_with: Vec<usize>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Grounds {
    pub reason: Reason,
    /// V* − Q*: how much of the purpose was given up, at the least.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regret: Option<f64>,
    /// Of a rare step, by the history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub likelihood: Option<f64>,
    /// The actions that would have served the purpose.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub better: Vec<String>,
    pub explanation: String,
}

impl Grounds {
    pub fn new(reason: Reason, explanation: String) -> Self {
        Self { reason, regret: None, likelihood: None, better: Vec::new(), explanation }
    }

    /// Orders findings of one outcome.
    fn weight(&self) -> f64 {
        self.likelihood.map_or(1.0 + self.regret.unwrap_or(0.0), |likelihood| -likelihood.ln())
    }
}

impl Verdict {
    /// The actors of its findings.
    pub fn actors(&self) -> impl Iterator<Item = &str> {
        self.findings.iter().filter_map(|finding| finding.actor.as_deref()).unique()
    }

    fn weight(&self) -> f64 {
        let gravest = self.findings.iter().filter(|finding| finding.grounds.reason.outcome() == self.outcome);
        gravest.map(|finding| finding.grounds.weight()).sum()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ActorRank {
    pub actor: String,
    /// Steps that are certainly this actor's own offence.
    pub violations: u64,
    /// Suspect steps, and offences that may lie in another step.
    pub suspicions: u64,
    pub cases: u64,
    pub regret: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = PurposeSummary)]
pub struct Summary {
    /// Null for behaviours that came in a request.
    pub input: Option<Input>,
    pub rule: Rule,
    pub drafted: bool,
    pub cases: usize,
    pub steps: usize,
    /// How many cases have each outcome.
    pub outcomes: BTreeMap<Outcome, usize>,
    /// The worst first.
    pub actors: Vec<ActorRank>,
    /// Something could not be read or placed in a case.
    pub incomplete: bool,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = PurposeReport)]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    /// One for each case, in the log's order.
    pub verdicts: Vec<Verdict>,
}

impl Summary {
    pub fn count(&self, outcome: Outcome) -> usize {
        self.outcomes.get(&outcome).copied().unwrap_or(0)
    }
}

/// Ranks the verdicts, and gives the ranking of their actors.
pub fn rank(verdicts: &mut [Verdict]) -> Vec<ActorRank> {
    let mut flagged = verdicts.iter_mut().filter(|verdict| verdict.outcome != Outcome::Clear).collect_vec();
    // Weights are not negative, so their bits order as they do.
    flagged.sort_by_cached_key(|verdict| (verdict.outcome, Reverse(verdict.weight().abs().to_bits())));
    (1..).zip(&mut flagged).for_each(|(rank, verdict)| verdict.rank = Some(rank));
    let mut actors = foldhash::HashMap::<&str, (ActorRank, Option<usize>)>::default();
    for verdict in &flagged {
        for Finding { actor, grounds, shared_with, .. } in &verdict.findings {
            let (Some(actor), outcome @ (Outcome::Violation | Outcome::Suspect)) =
                (actor, grounds.reason.outcome())
            else {
                continue;
            };
            let (own, last) = actors.entry(actor).or_default();
            own.cases += u64::from(std::mem::replace(last, verdict.rank) != verdict.rank);
            if outcome == Outcome::Violation && shared_with.is_empty() {
                own.violations += 1;
                own.regret += grounds.regret.unwrap_or(0.0);
            } else {
                own.suspicions += 1;
            }
        }
    }
    let ranks = actors
        .into_iter()
        .sorted_by_key(|(actor, (own, _))| (Reverse((own.violations, own.suspicions)), *actor));
    ranks.take(MAX_ACTORS).map(|(actor, (own, _))| ActorRank { actor: actor.to_owned(), ..own }).collect()
}
