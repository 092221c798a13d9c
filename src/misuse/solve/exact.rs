//! Branch and bound, for small groups.

use itertools::Itertools;

use super::Knapsack;

/// Groups of up to this many attacks are always solved exactly.
pub const ALWAYS: usize = 20;

struct Search<'k> {
    knapsack: &'k Knapsack,
    /// The heaviest first.
    order: Vec<usize>,
    room: Vec<u64>,
    chosen: Vec<bool>,
    best: (f64, Vec<bool>),
}

impl Search<'_> {
    fn branch(&mut self, depth: usize, weight: f64) {
        if weight > self.best.0 {
            self.best = (weight, self.chosen.clone());
        }
        let items = &self.knapsack.items;
        let open =
            self.order[depth..].iter().map(|index| &items[*index]).filter(|item| item.fits(&self.room));
        if weight + open.map(|item| item.weight).sum::<f64>() <= self.best.0 {
            return;
        }
        let index = self.order[depth];
        if items[index].take(&mut self.room) {
            self.chosen[index] = true;
            self.branch(depth + 1, weight + items[index].weight);
            self.chosen[index] = false;
            items[index].needs.iter().for_each(|(resource, amount)| self.room[*resource] += amount);
        }
        self.branch(depth + 1, weight);
    }
}

pub fn solve(knapsack: &Knapsack) -> Vec<bool> {
    let (items, none) = (&knapsack.items, vec![false; knapsack.items.len()]);
    let order = (0..items.len())
        .sorted_by(|one, other| items[*other].weight.total_cmp(&items[*one].weight))
        .collect();
    let mut search = Search {
        knapsack,
        order,
        room: knapsack.capacities.clone(),
        chosen: none.clone(),
        best: (0.0, none),
    };
    search.branch(0, 0.0);
    search.best.1
}
