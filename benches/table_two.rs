//! Rebuilds Table II of "Policy Evolution with Grammatical Evolution": `cargo bench --bench table_two`.

use std::ops::ControlFlow;

use anyhow::Result;
use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use riskband::evolve::Crossover::{Effective, OnePoint};
use riskband::evolve::{self, Fitness, Initialisation, Preset, Random, Settings, Task};
use riskband::input::document;
use riskband::policy::{Definition, Example, Value, language};
use riskband::service::Typed;

const SEEDS: u64 = 10;

fn main() -> Result<()> {
    let definition: Definition = document::yaml(include_str!("../policies/fuzzy-mls/definition.yaml"))?;
    let typed: Typed = document::yaml(include_str!("../policies/fuzzy-mls/version.yaml"))?;
    let formula = language::parse(&typed.source, &definition)?;
    let example = |(sl, ol): (f64, f64)| {
        let values = [Value::Number(sl), Value::Number(ol)];
        Example {
            band: formula.evaluate(&values, 9).band,
            values: values.into(),
            id: None,
            time: None,
            place: 0,
        }
    };
    let grid = (0..10).map(f64::from).cartesian_product((0..10).map(f64::from)).map(example).collect_vec();
    let random = &mut Random::seed_from_u64(0);
    let real = (0..10_000)
        .map(|_| example((random.random_range(0.0..=9.0), random.random_range(0.0..=9.0))))
        .collect_vec();

    println!("| Initialisation, crossover | Fitness | Set | 0 | 1 | 2 | 3+ | Mean | Published: 0 | Mean |");
    println!("|{}", " --- |".repeat(10));
    for (initialisation, crossover, fitness, published) in [
        (Initialisation::Sensible, Effective, Fitness::Weighted, ["78.0 | 0.435", "47.7 | 0.766"]),
        (Initialisation::Sensible, OnePoint, Fitness::Weighted, ["80.5 | 0.373", "51.4 | 0.672"]),
        (Initialisation::Random, Effective, Fitness::Weighted, ["78.7 | 0.456", "49.8 | 0.731"]),
        (Initialisation::Random, OnePoint, Fitness::Weighted, ["76.6 | 0.504", "47.0 | 0.843"]),
        (Initialisation::Sensible, OnePoint, Fitness::Absolute, ["|", "|"]),
    ] {
        let run = |seed| {
            let (initialisation, crossover, fitness) = (Some(initialisation), Some(crossover), Some(fitness));
            let settings = Settings {
                preset: Preset::Paper,
                seed,
                initialisation,
                crossover,
                fitness,
                ..Settings::default()
            };
            let task = Task { definition: &definition, examples: &grid, settings: &settings, warm: None };
            let learned = rayon::ThreadPoolBuilder::new()
                .num_threads(1)
                .build()?
                .install(|| evolve::learn(&task, &|_| ControlFlow::Continue(())))?;
            Ok(language::parse(&learned.source, &definition)?)
        };
        let programs = (1..=SEEDS).into_par_iter().map(run).collect::<Result<Vec<_>>>()?;
        for ((name, set), published) in [("grid", &grid), ("real pairs", &real)].into_iter().zip(published) {
            let pairs = programs.iter().cartesian_product(set);
            let gaps = pairs
                .map(|(program, example)| program.evaluate(&example.values, 9).band.abs_diff(example.band))
                .collect_vec();
            let share = |gap| {
                100.0 * gaps.iter().filter(|other| (**other).min(3) == gap).count() as f64 / gaps.len() as f64
            };
            let (shares, mean) = (
                (0..4).map(|gap| format!("{:.1}", share(gap))).join(" | "),
                gaps.iter().sum::<usize>() as f64 / gaps.len() as f64,
            );
            println!(
                "| {initialisation:?}, {crossover:?} | {fitness:?} | {name} | {shares} | {mean:.3} | {published} |"
            );
        }
    }
    Ok(())
}
