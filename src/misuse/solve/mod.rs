//! Selects the heaviest set of attacks that the events can bear: a multidimensional knapsack.

mod exact;
mod genetic;
mod network;
pub mod paper;

use std::time::{Duration, Instant};

use itertools::Itertools;
use rayon::prelude::*;

use super::Method;

#[derive(Clone, Debug)]
pub struct Item {
    pub weight: f64,
    /// How much of which resources it takes. Each stands once.
    pub needs: Vec<(usize, u64)>,
}

#[derive(Clone, Debug)]
pub struct Knapsack {
    pub items: Vec<Item>,
    pub capacities: Vec<u64>,
}

#[derive(Debug)]
pub struct Solution {
    pub chosen: Vec<bool>,
    /// No feasible set weighs more.
    pub bound: f64,
}

#[derive(Clone, Copy)]
pub struct Budget<'a> {
    pub seed: u64,
    pub seconds: Option<f64>,
    pub going: &'a (dyn Fn() -> bool + Sync),
}

/// Ends a search at a deadline or, where there is none, after a fixed amount of work.
struct Limit<'a> {
    started: Instant,
    time: Option<Duration>,
    going: &'a (dyn Fn() -> bool + Sync),
}

impl Budget<'_> {
    fn limit(&self, share: f64) -> Limit<'_> {
        Limit {
            started: Instant::now(),
            time: self.seconds.map(|seconds| Duration::from_secs_f64(seconds * share)),
            going: self.going,
        }
    }
}

impl Limit<'_> {
    /// Whether to stop, having done the share `work` of the fixed amount, at the share `until` of the time.
    fn reached(&self, work: f64, until: f64) -> bool {
        !(self.going)() || self.time.map_or(work >= 1.0, |time| self.started.elapsed() >= time.mul_f64(until))
    }
}

impl Item {
    pub fn fits(&self, room: &[u64]) -> bool {
        self.needs.iter().all(|(resource, amount)| *amount <= room[*resource])
    }

    /// Takes its needs out of `room` if they fit.
    pub fn take(&self, room: &mut [u64]) -> bool {
        let fits = self.fits(room);
        if fits {
            self.needs.iter().for_each(|(resource, amount)| room[*resource] -= amount);
        }
        fits
    }

    fn cost(&self, prices: &[f64]) -> f64 {
        self.needs.iter().map(|(resource, amount)| *amount as f64 * prices[*resource]).sum()
    }
}

impl Knapsack {
    pub fn weight(&self, chosen: &[bool]) -> f64 {
        self.items
            .iter()
            .zip(chosen)
            .filter(|(_, chosen)| **chosen)
            .fold(0.0, |sum, (item, _)| sum + item.weight)
    }

    /// For each resource, the items that need it if together they need too much, and otherwise none.
    pub fn scarce(&self) -> Vec<Vec<usize>> {
        let mut users = vec![(0u64, Vec::new()); self.capacities.len()];
        for (index, item) in self.items.iter().enumerate() {
            for (resource, amount) in &item.needs {
                users[*resource].0 = users[*resource].0.saturating_add(*amount);
                users[*resource].1.push(index);
            }
        }
        users
            .into_iter()
            .zip(&self.capacities)
            .map(|((demand, users), capacity)| if demand > *capacity { users } else { Vec::new() })
            .collect()
    }

    /// Takes the items in `order` as long as they fit.
    fn first_fit(&self, order: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let (mut chosen, mut room) = (vec![false; self.items.len()], self.capacities.clone());
        order.into_iter().for_each(|index| chosen[index] = self.items[index].take(&mut room));
        chosen
    }

    /// Puts the items of set 0 into sets from 2 on, the heaviest first, each into the first that can bear it.
    pub fn split(&self, sets: &mut [Option<usize>]) {
        let left = sets
            .iter()
            .positions(|set| *set == Some(0))
            .filter(|index| self.items[*index].fits(&self.capacities));
        let mut left = left
            .sorted_by(|one, other| self.items[*other].weight.total_cmp(&self.items[*one].weight))
            .collect_vec();
        for set in 2.. {
            if left.is_empty() {
                return;
            }
            let mut room = self.capacities.clone();
            left.extract_if(.., |index| self.items[*index].take(&mut room))
                .for_each(|index| sets[index] = Some(set));
        }
    }

    /// The groups of items that compete, each with a knapsack of its scarce resources alone.
    fn groups(&self) -> Vec<(Vec<usize>, Self)> {
        let (mut scarce, mut groups) = (self.scarce(), Vec::new());
        let (mut placed, mut numbers) = (vec![false; self.items.len()], vec![None; self.capacities.len()]);
        for start in 0..self.items.len() {
            if std::mem::replace(&mut placed[start], true) {
                continue;
            }
            let (mut members, mut group) = (vec![start], Self { items: Vec::new(), capacities: Vec::new() });
            while let Some(item) = members.get(group.items.len()).map(|member| &self.items[*member]) {
                for (resource, _) in &item.needs {
                    if !scarce[*resource].is_empty() {
                        members.extend(
                            scarce[*resource]
                                .drain(..)
                                .filter(|user| !std::mem::replace(&mut placed[*user], true)),
                        );
                        numbers[*resource] = Some(group.capacities.len());
                        group.capacities.push(self.capacities[*resource]);
                    }
                }
                let needs =
                    item.needs.iter().filter_map(|(resource, amount)| Some((numbers[*resource]?, *amount)));
                group.items.push(Item { weight: item.weight, needs: needs.collect() });
            }
            groups.push((members, group));
        }
        groups
    }

    fn solve(&self, method: Method, seed: u64, limit: &Limit) -> Solution {
        if self.capacities.is_empty() || (method == Method::Auto && self.items.len() <= exact::ALWAYS) {
            let chosen = exact::solve(self);
            return Solution { bound: self.weight(&chosen), chosen };
        }
        let relaxed = network::relax(self, limit, if method == Method::Nn { 0.9 } else { 0.3 });
        let chosen = if method == Method::Nn {
            relaxed.rounded(self)
        } else {
            genetic::evolve(self, &relaxed, seed, limit)
        };
        Solution { chosen, bound: relaxed.bound }
    }
}

/// Every item must fit on its own.
pub fn select(knapsack: &Knapsack, method: Method, budget: &Budget) -> Solution {
    let groups = knapsack.groups();
    let size = |group: &Knapsack| {
        if group.items.len() > exact::ALWAYS || method != Method::Auto {
            group.items.len() * group.capacities.len().min(1)
        } else {
            0
        }
    };
    let total = groups.iter().map(|(_, group)| size(group)).sum::<usize>().max(1);
    let solve = |(_, group): &(_, Knapsack)| {
        group.solve(method, budget.seed, &budget.limit(size(group) as f64 / total as f64))
    };
    let solutions: Vec<_> = groups.par_iter().map(solve).collect();
    let mut whole = Solution { chosen: vec![false; knapsack.items.len()], bound: 0.0 };
    for ((members, _), Solution { chosen, bound }) in groups.iter().zip(solutions) {
        members.iter().zip(chosen).for_each(|(member, chosen)| whole.chosen[*member] = chosen);
        whole.bound += bound;
    }
    whole
}
