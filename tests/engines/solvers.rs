use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use riskband::evolve::Random;
use riskband::misuse::Method;
use riskband::misuse::solve::{Budget, Item, Knapsack, select};

fn knapsack(items: usize, random: &mut Random) -> Knapsack {
    let (resources, whole) = (random.random_range(1..6), random.random_bool(0.5));
    let capacities = (0..resources).map(|_| random.random_range(9..40)).collect_vec();
    let mut item = || {
        let first = random.random_range(0..resources);
        let used =
            (0..resources).filter(|resource| *resource == first || random.random_bool(0.3)).collect_vec();
        let weight: f64 = random.random_range(0.1..9.0);
        Item {
            weight: if whole { weight.ceil() } else { weight },
            needs: used.into_iter().map(|resource| (resource, random.random_range(1..10))).collect(),
        }
    };
    Knapsack { items: (0..items).map(|_| item()).collect(), capacities }
}

/// The best weight among all subsets of the items from `first` on.
fn optimum(knapsack: &Knapsack, first: usize, room: &[u64]) -> f64 {
    let Some(item) = knapsack.items.get(first) else { return 0.0 };
    let mut left = room.to_vec();
    let with = if item.take(&mut left) { item.weight + optimum(knapsack, first + 1, &left) } else { 0.0 };
    with.max(optimum(knapsack, first + 1, room))
}

#[test]
fn selections_are_feasible_small_groups_are_optimal_and_the_bound_holds() {
    let random = &mut Random::seed_from_u64(1);
    for seed in 0..120 {
        let knapsack = knapsack(1 + seed as usize % 24, random);
        let best = optimum(&knapsack, 0, &knapsack.capacities);
        for method in [Method::Auto, Method::Ga, Method::Nn] {
            let solution = select(&knapsack, method, &Budget { seed, seconds: None, going: &|| true });
            let mut room = knapsack.capacities.clone();
            assert!(
                knapsack
                    .items
                    .iter()
                    .zip(&solution.chosen)
                    .all(|(item, chosen)| !chosen || item.take(&mut room)),
                "{knapsack:?}"
            );
            assert!(solution.bound >= best - 1e-9, "{method:?} {knapsack:?}");
            let least =
                if method == Method::Auto && knapsack.items.len() <= 20 { best - 1e-9 } else { 0.7 * best };
            assert!(knapsack.weight(&solution.chosen) >= least, "{method:?} {knapsack:?}");
        }
    }
}

#[test]
fn split_sets_are_each_feasible_and_exclude_each_other() {
    let knapsack = knapsack(60, &mut Random::seed_from_u64(1));
    let solution = select(&knapsack, Method::Auto, &Budget { seed: 1, seconds: None, going: &|| true });
    let mut sets = solution.chosen.iter().map(|chosen| Some(usize::from(*chosen))).collect_vec();
    knapsack.split(&mut sets);
    assert!(sets.iter().all(|set| *set > Some(0)) && sets.contains(&Some(3)));
    for set in sets.iter().unique() {
        let (mut room, members) = (knapsack.capacities.clone(), || knapsack.items.iter().zip(&sets));
        assert!(members().filter(|(_, own)| *own == set).all(|(item, _)| item.take(&mut room)));
        assert!(members().filter(|(_, own)| *own > set).all(|(item, _)| !item.fits(&room)));
    }
}
