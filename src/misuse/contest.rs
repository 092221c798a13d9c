//! Which possible attacks compete for the same events, and which of them are selected.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::catalogue::Measure;
use super::gather::{Gathered, UNIT};
use super::solve::{self, Budget, Item, Knapsack, paper};
use super::windows::Occurrence;
use super::{Check, Method};

pub struct Contest {
    pub occurrences: Vec<Occurrence>,
    /// An item for each occurrence. A resource is one actor's events of one type, over the time
    /// that overlapping occurrences span.
    pub knapsack: Knapsack,
    /// The set that each is in, from 1 for the selected ones. 0 for none, and `None` if it is not listed.
    pub sets: Vec<Option<usize>>,
    pub bound: f64,
}

/// Splits `members`, which are in order of their first time, into runs that overlap.
fn overlapping<T>(members: Vec<T>, occurrence: impl Fn(&T) -> Occurrence) -> Vec<(i64, i64, Vec<T>)> {
    let mut runs: Vec<(i64, i64, Vec<T>)> = Vec::new();
    for member in members {
        let Occurrence { first, last, .. } = occurrence(&member);
        match runs.last_mut() {
            Some((_, end, members)) if first <= *end => {
                *end = last.max(*end);
                members.push(member);
            }
            _ => runs.push((first, last, vec![member])),
        }
    }
    runs
}

fn knapsack(check: &Check, gathered: &Gathered, occurrences: &[Occurrence]) -> Knapsack {
    let (attacks, rows) = (&check.catalogue.attacks, &check.catalogue.rows);
    let mut claims = BTreeMap::<_, Vec<_>>::new();
    for (index, found) in occurrences.iter().enumerate() {
        for need in &attacks[found.attack].needs {
            claims
                .entry((need.row, &gathered.words[found.actor as usize]))
                .or_default()
                .push((index, need.units()));
        }
    }
    let items =
        occurrences.iter().map(|found| Item { weight: attacks[found.attack].weight, needs: Vec::new() });
    let mut knapsack = Knapsack { items: items.collect(), capacities: Vec::new() };
    for ((row, _), claims) in claims {
        let (actor, measure) = (occurrences[claims[0].0].actor, &rows[row].measure);
        // Sums compete in thousandths. Rounding both sides up lets every possible attack fit alone.
        let grain = if let Measure::Sum(_) = measure { UNIT / 1_000 } else { UNIT };
        let grains = |units: u128| u64::try_from(units.div_ceil(grain)).unwrap_or(u64::MAX);
        for (first, last, claims) in overlapping(claims, |(index, _)| occurrences[*index]) {
            claims.into_iter().for_each(|(index, least)| {
                knapsack.items[index].needs.push((knapsack.capacities.len(), grains(least)))
            });
            knapsack.capacities.push(grains(measure.total(gathered.within(row, actor, first, last))));
        }
    }
    knapsack
}

impl Contest {
    pub fn settle(
        check: &Check,
        gathered: &Gathered,
        occurrences: Vec<Occurrence>,
        going: &(dyn Fn() -> bool + Sync),
    ) -> Self {
        let (settings, knapsack) = (check.settings, knapsack(check, gathered, &occurrences));
        let budget = Budget { seed: settings.seed, seconds: settings.seconds, going };
        let papers = matches!(settings.method, Method::PaperGa | Method::PaperNn);
        let solution = solve::select(&knapsack, if papers { Method::Nn } else { settings.method }, &budget);
        let sets = solution.chosen.into_iter().map(|chosen| Some(usize::from(chosen))).collect();
        let mut contest = Self { occurrences, knapsack, sets, bound: solution.bound };
        if papers {
            contest.as_in_the_paper(check, gathered, &budget);
        }
        if settings.split {
            contest.knapsack.split(&mut contest.sets);
        }
        contest
    }

    /// Runs one of the paper's methods on the whole matrix, wherever an actor has possible attacks.
    fn as_in_the_paper(&mut self, check: &Check, gathered: &Gathered, budget: &Budget) {
        let item = |attack: &super::catalogue::Attack| Item {
            weight: attack.weight,
            needs: attack.needs.iter().map(|need| (need.row, need.least)).collect(),
        };
        let mut matrix =
            Knapsack { items: check.catalogue.attacks.iter().map(item).collect(), capacities: Vec::new() };
        let possible = self.occurrences.clone();
        let by_actor =
            (0..possible.len()).into_group_map_by(|index| &gathered.words[possible[*index].actor as usize]);
        let episodes = by_actor
            .into_iter()
            .sorted()
            .flat_map(|(_, members)| overlapping(members, |index| possible[*index]))
            .collect_vec();
        let budget =
            Budget { seconds: budget.seconds.map(|seconds| seconds / episodes.len() as f64), ..*budget };
        let mut room = self.knapsack.capacities.clone();
        self.sets.fill(None);
        for (first, last, members) in episodes {
            let actor = possible[members[0]].actor;
            let seen = check
                .catalogue
                .rows
                .iter()
                .enumerate()
                .map(|(index, row)| row.measure.of(gathered.within(index, actor, first, last)));
            matrix.capacities = seen.collect();
            let found = match check.settings.method {
                Method::PaperGa => paper::genetic(&matrix, &budget),
                _ => paper::network(&matrix, check.settings.start.into(), &budget)
                    .iter()
                    .positions(|x| *x > paper::FOUND)
                    .collect(),
            };
            let members = members.into_iter().into_group_map_by(|index| possible[*index].attack);
            for attack in found {
                // S1 takes what fits, in the order found. The rest is S2.
                for index in members.get(&attack).into_iter().flatten() {
                    self.sets[*index] = Some(usize::from(self.knapsack.items[*index].take(&mut room)));
                }
                // The network also finds attacks that are not possible. They are listed, and never selected.
                if !members.contains_key(&attack) && !matrix.items[attack].fits(&matrix.capacities) {
                    let own = self.knapsack.capacities.len();
                    self.knapsack.capacities.push(0);
                    self.knapsack
                        .items
                        .push(Item { weight: matrix.items[attack].weight, needs: vec![(own, 1)] });
                    self.occurrences.push(Occurrence { attack, actor, first, last });
                    self.sets.push(Some(0));
                }
            }
        }
    }
}
