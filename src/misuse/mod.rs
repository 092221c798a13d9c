//! Finds which known attacks a trail may hold.
//!
//! Events are matched to the catalogue's event types and gathered by actor. Sliding windows show
//! where each attack is possible. Possible attacks that need the same events compete, and a solver
//! selects the heaviest set that the events can bear together. It ranks them, and never hides one.

mod catalogue;
mod contest;
mod gather;
mod matcher;
mod matrix;
mod sigma;
pub mod solve;
mod verdict;
mod windows;

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use catalogue::{BUILT_IN, Catalogue, CatalogueError, Level, Span};
pub use verdict::{Evidence, Outcome, Suppression, Verdict};

use crate::input::time::Moment;
use crate::input::trail::{Format, Input, Trail, TrailError};

/// More verdicts than this mean a catalogue that does not fit the trail.
const MAX_VERDICTS: usize = 200_000;
const MAX_SECONDS: f64 = 86_400.0;
const NO_ACTOR: &str = "A verdict without an actor may add up the events of different people. Name the actor's column, or give the rule a group-by.";

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Method {
    #[default]
    Auto,
    Ga,
    Nn,
    PaperGa,
    PaperNn,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[schema(as = DetectionSettings)]
pub struct Settings {
    pub method: Method,
    pub seed: u64,
    /// For the search among contested attacks. Without it, the result is repeatable.
    pub seconds: Option<f64>,
    /// Where `paper-nn` starts: 0 or 1.
    pub start: u8,
    /// Also split what is not selected into sets that exclude each other.
    pub split: bool,
    /// For attacks that have no window of their own.
    #[schema(value_type = Option<String>, example = "15m")]
    pub window: Option<Span>,
    /// Only attacks with an event from this time on, however long before it they began.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub from: Option<Moment>,
    /// Only events before this time.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub to: Option<Moment>,
}

impl Settings {
    /// The field at fault, and what would be right.
    pub fn check(&self) -> Result<(), (&'static str, &'static str)> {
        match self {
            Self { seconds: Some(seconds), .. } if !(*seconds > 0.0 && *seconds <= MAX_SECONDS) => {
                Err(("seconds", "give more than 0 and at most 86400"))
            }
            Self { start, method, .. } if *start > u8::from(*method == Method::PaperNn) => {
                Err(("start", "paper-nn starts at 0 or 1, and no other method has a start"))
            }
            Self { from: Some(from), to: Some(to), .. } if from.0 >= to.0 => {
                Err(("from", "it must be before `to`"))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Detection {
    #[serde(flatten)]
    pub summary: Summary,
    pub verdicts: Vec<Verdict>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    pub input: Input,
    /// The weight of all that is selected.
    pub value: f64,
    /// No joint explanation weighs more.
    pub upper_bound: f64,
    /// Something could not be read or checked, so finding nothing proves little.
    pub incomplete: bool,
    pub warnings: Vec<String>,
}

/// Hears how many events have been read, and cancels the check by breaking.
pub type Watcher<'a> = &'a (dyn Fn(u64) -> ControlFlow<()> + Sync);

pub struct Check<'a> {
    pub catalogue: &'a Catalogue,
    pub settings: &'a Settings,
    pub suppressions: &'a [Suppression],
    pub watcher: Watcher<'a>,
}

impl Check<'_> {
    pub fn run(&self, trail: &Trail) -> Result<Detection, TrailError> {
        let gathered = gather::gather(self, trail)?;
        let ((possible, more), mut warnings) =
            (windows::possible(self, &gathered), gathered.warnings.clone());
        warnings.extend(
            more.then(|| {
                format!("More attacks are possible, but only the {MAX_VERDICTS} heaviest are listed.")
            }),
        );
        let input = gathered.input.clone();
        let going = || (self.watcher)(input.events).is_continue();
        let contest = contest::Contest::settle(self, &gathered, possible, &going);
        if !going() {
            return Err(TrailError::Cancelled);
        }
        let verdicts = verdict::write(self, trail, &gathered, &contest)?;
        let value =
            verdicts.iter().filter(|verdict| verdict.selected).fold(0.0, |sum, verdict| sum + verdict.weight);
        let incomplete = input.unread > 0 || !warnings.is_empty();
        if input.formats().any(|format| format != Format::Counts)
            && verdicts.iter().any(|verdict| verdict.actor.is_none())
        {
            warnings.push(NO_ACTOR.to_owned());
        }
        let summary = Summary { incomplete, upper_bound: contest.bound.max(value), input, value, warnings };
        Ok(Detection { summary, verdicts })
    }
}
