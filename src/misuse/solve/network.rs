//! A recurrent network that solves the problem with attacks allowed to be partly chosen.
//!
//! One layer holds the attacks and another a price for each resource. Unlike the paper's network
//! it is stable: it is the primal-dual method of Chambolle and Pock, with a step for each neuron.
//! Any prices at all give a valid upper bound, so stopping early only loosens it.

use itertools::Itertools;

use super::{Knapsack, Limit};

/// The fixed amount of work, in connections visited, and the most steps.
const WORK: f64 = 2e8;
const MAX_STEPS: usize = 6_400;
/// The network starts again from the mean of its states this often, which damps its circling.
const ROUND: usize = 32;

pub struct Relaxed {
    /// How far each item is chosen, from 0 to 1.
    pub shares: Vec<f64>,
    /// Of one unit of each resource.
    pub prices: Vec<f64>,
    /// The bound that these prices give.
    pub dual: f64,
    /// The same, rounded down where weights are whole.
    pub bound: f64,
}

fn dual(knapsack: &Knapsack, prices: &[f64]) -> f64 {
    let rent: f64 =
        knapsack.capacities.iter().zip(prices).map(|(capacity, price)| *capacity as f64 * price).sum();
    rent + knapsack.items.iter().map(|item| (item.weight - item.cost(prices)).max(0.0)).sum::<f64>()
}

pub fn relax(knapsack: &Knapsack, limit: &Limit, until: f64) -> Relaxed {
    let (items, resources) = (&knapsack.items, knapsack.capacities.len());
    // Each resource is measured in its typical need, and weights in the typical weight.
    let (mut demand, mut users) = (vec![0.0; resources], vec![0.0; resources]);
    for (resource, amount) in items.iter().flat_map(|item| &item.needs) {
        (demand[*resource], users[*resource]) = (demand[*resource] + *amount as f64, users[*resource] + 1.0);
    }
    let units = demand.iter().zip(&users).map(|(demand, users)| demand / users).collect_vec();
    let typical = items.iter().map(|item| item.weight).sum::<f64>() / items.len() as f64;
    let links = items
        .iter()
        .map(|item| {
            item.needs
                .iter()
                .map(|(resource, amount)| (*resource, *amount as f64 / units[*resource]))
                .collect_vec()
        })
        .collect_vec();
    let fan_in =
        links.iter().map(|links| links.iter().map(|(_, strength)| strength).sum::<f64>()).collect_vec();
    let mean_fan_in = fan_in.iter().sum::<f64>() / items.len() as f64;
    // Shares must move from 0 to 1 on far smaller differences than prices do.
    let balance = 4.0 * mean_fan_in;

    let (mut shares, mut prices) = (vec![0.0; items.len()], vec![0.5 / mean_fan_in; resources]);
    let mut best =
        Relaxed { shares: shares.clone(), prices: vec![0.0; resources], dual: f64::INFINITY, bound: 0.0 };
    let (mut load, connections) = (vec![0.0; resources], users.iter().sum::<f64>());
    for steps in (ROUND..=MAX_STEPS).step_by(ROUND) {
        let (mut mean_shares, mut mean_prices) = (vec![0.0; items.len()], vec![0.0; resources]);
        for _ in 0..ROUND {
            load.fill(0.0);
            for (index, links) in links.iter().enumerate() {
                let gain = items[index].weight / typical
                    - links.iter().map(|(resource, strength)| strength * prices[*resource]).sum::<f64>();
                let old = shares[index];
                if old > 0.0 || gain > 0.0 {
                    shares[index] = (old + balance * gain / fan_in[index]).clamp(0.0, 1.0);
                    links.iter().for_each(|(resource, strength)| {
                        load[*resource] += strength * (2.0 * shares[index] - old)
                    });
                    mean_shares[index] += shares[index] / ROUND as f64;
                }
            }
            for resource in 0..resources {
                let excess = load[resource] - knapsack.capacities[resource] as f64 / units[resource];
                prices[resource] = (prices[resource] + excess / (balance * users[resource])).max(0.0);
                mean_prices[resource] += prices[resource] / ROUND as f64;
            }
        }
        let real = mean_prices.iter().zip(&units).map(|(price, unit)| price * typical / unit).collect_vec();
        let value = dual(knapsack, &real);
        if value < best.dual {
            (best.prices, best.dual) = (real, value);
        }
        best.shares = mean_shares;
        if limit.reached(steps as f64 * connections / WORK, until) {
            break;
        }
    }
    // The margin covers the rounding of the sums.
    let safe = (best.dual * (1.0 + 1e-9)).min(items.iter().map(|item| item.weight).sum());
    Relaxed {
        bound: if items.iter().all(|item| item.weight.fract() == 0.0) { safe.floor() } else { safe },
        ..best
    }
}

impl Relaxed {
    /// Weight for each unit of cost at these prices.
    pub fn utility(&self, knapsack: &Knapsack) -> Vec<f64> {
        knapsack
            .items
            .iter()
            .map(|item| item.weight / (item.cost(&self.prices) + 1e-9 * item.weight))
            .collect()
    }

    /// Takes the items that are most nearly chosen, as far as they fit.
    pub fn rounded(&self, knapsack: &Knapsack) -> Vec<bool> {
        let utility = self.utility(knapsack);
        let order = (0..utility.len()).sorted_by(|one, other| {
            self.shares[*other].total_cmp(&self.shares[*one]).then(utility[*other].total_cmp(&utility[*one]))
        });
        knapsack.first_fit(order)
    }
}
