//! Why a step is a finding, in words for a privacy officer.

use itertools::Itertools;

use super::model::STOPS;
use super::solve::{Problem, Standing};
use super::verdict::{Grounds, Reason};
use super::{STOP, Solved};
use crate::policy::quote;

/// How many better actions are named.
const MAX_BETTER: usize = 5;

/// A figure with three significant digits.
fn figure(number: f64) -> String {
    let rounded = format!("{number:.2e}");
    if (1e-3..1e6).contains(&number) { rounded.parse().unwrap_or(number).to_string() } else { rounded }
}

/// The transitions that a step may have been, and the purposes of the rule.
pub struct Step<'s> {
    pub solved: &'s Solved,
    pub purposes: &'s [usize],
    pub rows: &'s [u32],
}

impl Step<'_> {
    /// Such as `"send" in state "clear"`.
    fn what(&self) -> String {
        let (model, first) = (&self.solved.model, self.solved.model.rows[self.rows[0] as usize]);
        let action = quote(&model.actions[first.action]);
        match self.rows.len() {
            1 if !model.is_drafted() => format!("{action} in state {}", quote(&model.states[first.state])),
            _ => format!("{action} at this point"),
        }
    }

    fn aims(&self, wanted: impl Fn(usize) -> bool) -> String {
        let purposes = self.purposes.iter().filter(|purpose| wanted(**purpose));
        purposes.map(|purpose| &self.solved.model.purposes[*purpose as u32]).join(" or ")
    }

    /// The purpose and row by which the step gave up least, and how much that was.
    pub fn mildest(&self) -> (usize, u32, f64) {
        let Solved { model, plans, .. } = self.solved;
        let all = self.purposes.iter().cartesian_product(self.rows);
        let regrets = all
            .map(|(&purpose, &row)| (purpose, row, plans[purpose].regret(Problem { model, purpose }, row)));
        regrets.min_by(|one, other| one.2.total_cmp(&other.2)).unwrap_or_default()
    }

    pub fn offence(&self, shared: bool) -> Grounds {
        let (model, what, aims) = (&self.solved.model, self.what(), self.aims(|_| true));
        if model.is_drafted() {
            let why = format!("{what} could no longer serve {aims}: no goal was left to reach.");
            return Grounds::new(Reason::Redundant, why);
        }
        let (purpose, row, regret) = self.mildest();
        let state = model.rows[row as usize].state;
        let serves = |row: &&u32| {
            self.purposes.iter().any(|own| self.solved.plans[*own].standing(**row) == Standing::Serves)
        };
        let better = model.moves(state).iter().filter(serves).take(MAX_BETTER);
        let better =
            better.map(|row| model.actions[model.rows[*row as usize].action].to_owned()).collect_vec();
        let instead = match better.is_empty() {
            true if self.solved.plans[purpose].standing(model.by_state[state][STOPS as usize])
                == Standing::Idle =>
            {
                format!("Nothing was left to do for {aims}, so the right step was to {STOP}.")
            }
            true => "Another action would have done better.".to_owned(),
            false => {
                format!("{} would have served it.", better.iter().map(|action| quote(action)).join(" or "))
            }
        };
        let doubt = if shared {
            " The log has no states, so the offence may instead lie in an earlier step."
        } else {
            ""
        };
        if regret == 0.0 {
            let why = format!("{what} did nothing for {aims}. {instead}{doubt}");
            return Grounds { better, ..Grounds::new(Reason::Redundant, why) };
        }
        let why = format!(
            "{what} was not a best step for {aims}: it gave up {} of reward. {instead}{doubt}",
            figure(regret)
        );
        Grounds { regret: Some(regret), better, ..Grounds::new(Reason::Suboptimal, why) }
    }

    pub fn suspicion(&self, serves: impl Fn(usize, u32) -> bool) -> Grounds {
        let aims = self.aims(|purpose| self.rows.iter().any(|row| serves(purpose, *row)));
        let why = format!("{} may have served {aims}. That does not show that it was meant to.", self.what());
        Grounds::new(Reason::Serves, why)
    }

    pub fn doubt(&self) -> Grounds {
        let (what, aims) = (self.what(), self.aims(|_| true));
        let why = format!(
            "Whether {what} was a best step for {aims} is too close to call in a model of this size."
        );
        Grounds::new(Reason::Undecided, why)
    }
}

pub fn rare(action: &str, likelihood: f64) -> Grounds {
    let (action, odds) = (quote(action), figure(1.0 / likelihood));
    let why = format!(
        "{action} is unusual at this point: by the history, it comes here about once in {odds} times."
    );
    Grounds { likelihood: Some(likelihood), ..Grounds::new(Reason::Rare, why) }
}

pub fn gap(action: &str) -> Grounds {
    Grounds::new(
        Reason::Undecided,
        format!("{} looks like an offence, but a line of this case could not be read.", quote(action)),
    )
}

pub fn lost() -> Grounds {
    Grounds::new(
        Reason::Undecided,
        "Without its states, this case has too many possible paths to be followed further.".to_owned(),
    )
}

pub fn impossible(why: std::fmt::Arguments) -> Grounds {
    let rest = "So the model or the log is wrong, and the rest of the case is not judged.";
    Grounds::new(Reason::Impossible, format!("{why}. {rest}"))
}
