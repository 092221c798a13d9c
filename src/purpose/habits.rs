//! How usual each step is in the history that a model was drafted from.
//!
//! A step is predicted from the two before it, falling back on one and on none by Witten-Bell
//! smoothing. A case's first step is never rare, since an export may cut a case anywhere.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::input::names::Names;

/// The share of the history's own cases that rarity would flag, were each one new.
const ALARMS: f64 = 0.04;
/// A step this likely is never rare, however regular the history.
const COMMON: f64 = 0.1;
/// In how many parts that share is kept for each action.
const RUNGS: usize = 40;

/// The mark of a drafted model, as it is written.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Drafted {
    /// How many cases the history had.
    pub cases: usize,
    pub habits: Vec<Habit>,
    /// For each action, the likelihoods below which it would flag ever more cases, up to [`ALARMS`].
    pub rarity: BTreeMap<String, Vec<f64>>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Habit {
    after: Vec<String>,
    then: BTreeMap<String, u32>,
}

/// Up to two actions, the latest last.
type Context = [Option<u32>; 2];

#[derive(Debug, Default)]
pub struct Habits {
    counts: foldhash::HashMap<(Context, u32), i64>,
    /// How many steps followed a context, and how many kinds of them.
    totals: foldhash::HashMap<Context, (i64, i64)>,
    /// By action.
    rungs: Vec<Vec<f64>>,
}

fn context(before: &[u32]) -> Context {
    [2, 1].map(|back| before.len().checked_sub(back).map(|at| before[at]))
}

/// The contexts of the last step, the shortest first.
fn contexts(steps: &[u32]) -> impl Iterator<Item = (Context, u32)> {
    steps.split_last().into_iter().flat_map(|(action, before)| {
        (0..=before.len().min(2)).map(|length| (context(&before[before.len() - length..]), *action))
    })
}

impl Habits {
    fn add(&mut self, key: (Context, u32), more: i64) {
        let (count, (total, kinds)) =
            (self.counts.entry(key).or_default(), self.totals.entry(key.0).or_default());
        *kinds += i64::from(*count + more > 0) - i64::from(*count > 0);
        (*count, *total) = (*count + more, *total + more);
    }

    fn add_case(&mut self, case: &[u32], times: i64) {
        (1..=case.len()).flat_map(|end| contexts(&case[..end])).for_each(|key| self.add(key, times));
    }

    /// Of the last of these steps.
    pub fn likelihood(&self, steps: &[u32]) -> f64 {
        contexts(steps).fold(1.0 / self.rungs.len() as f64, |shorter, key| match self.totals.get(&key.0) {
            Some(&(total @ 1.., kinds)) => {
                (self.counts.get(&key).copied().unwrap_or(0) as f64 + kinds as f64 * shorter)
                    / (total + kinds) as f64
            }
            _ => shorter,
        })
    }

    /// The likelihood below which the judged actions together flag at most [`ALARMS`] of the cases.
    pub fn threshold(&self, judged: &[bool]) -> f64 {
        let rungs = self.rungs.iter().zip(judged).filter(|(_, judged)| **judged).flat_map(|(rungs, _)| rungs);
        rungs.copied().sorted_by(f64::total_cmp).take(RUNGS).next_back().unwrap_or(0.0).min(COMMON)
    }

    /// What names an action that the model no longer has is left out.
    pub fn read(drafted: &Drafted, actions: &Names) -> Self {
        let rungs =
            actions.iter().map(|action| drafted.rarity.get(action).cloned().unwrap_or_default()).collect();
        let mut habits = Self { rungs, ..Self::default() };
        for Habit { after, then } in &drafted.habits {
            let Some(after) = after.iter().map(|action| actions.get(action)).collect::<Option<Vec<_>>>()
            else {
                continue;
            };
            for (action, count) in
                then.iter().filter_map(|(action, count)| Some((actions.get(action)?, count)))
            {
                habits.add((context(&after), action), (*count).into());
            }
        }
        habits
    }

    /// Each case is scored without itself, so that the share of alarms holds for new cases.
    pub fn learn(cases: &[Vec<u32>], actions: &Names) -> Drafted {
        let mut habits = Self { rungs: vec![Vec::new(); actions.len()], ..Self::default() };
        cases.iter().for_each(|case| habits.add_case(case, 1));
        let mut lowest = vec![Vec::new(); actions.len()];
        for case in cases {
            habits.add_case(case, -1);
            let scores = (1..case.len()).map(|step| (case[step], habits.likelihood(&case[..=step])));
            for (action, score) in scores.into_grouping_map().reduce(|low, _, score| low.min(score)) {
                lowest[action as usize].push(score);
            }
            habits.add_case(case, 1);
        }
        let rungs = |mut scores: Vec<f64>| {
            scores.sort_by(f64::total_cmp);
            let places =
                (0..RUNGS).map(|rung| (rung as f64 / RUNGS as f64 * ALARMS * cases.len() as f64) as usize);
            let short = |score: &f64| format!("{:.2e}", 0.99 * score).parse().unwrap_or(0.0);
            places.filter_map(|place| scores.get(place)).map(short).collect_vec()
        };
        let name = |action: u32| actions[action].to_owned();
        let mut by_context = BTreeMap::<_, BTreeMap<_, _>>::new();
        for ((context, action), count) in habits.counts {
            by_context.entry(context).or_default().insert(name(action), count as u32);
        }
        let habit = |(after, then): (Context, _)| Habit {
            after: after.into_iter().flatten().map(name).collect(),
            then,
        };
        let rarity = actions.iter().map(str::to_owned).zip(lowest.into_iter().map(rungs));
        Drafted {
            cases: cases.len(),
            habits: by_context.into_iter().map(habit).collect(),
            rarity: rarity.filter(|(_, rungs)| !rungs.is_empty()).collect(),
        }
    }
}
