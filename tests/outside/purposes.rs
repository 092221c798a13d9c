use std::ops::ControlFlow;
use std::process::Command;

use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use riskband::input::cases::Cases;
use riskband::purpose::{Audit, Drafting, Method, Model, Outcome, Report, Rule, Solved};
use serde_json::{Value, json};

use crate::data;
use crate::harness::{each, folder, run, run_json};

const LABS: [&str; 3] = ["CRP", "Leucocytes", "LacticAcid"];
const GOALS: [&str; 6] = ["IV Antibiotics", "Release A", "Release B", "Release C", "Release D", "Release E"];

fn cases(steps: impl Iterator<Item = Vec<Value>>) -> Cases {
    Cases::given(
        &serde_json::from_value::<Vec<_>>(steps.map(|steps| json!({"steps": steps})).collect()).unwrap(),
    )
    .unwrap()
}

fn audit(solved: &Solved, purpose: &str, protected: &[&str], cases: &Cases) -> Report {
    let rule: Rule = serde_json::from_value(json!({"only_for": [purpose], "protected": protected})).unwrap();
    Audit { solved, rule: &rule, restart: &[], watcher: &|_| ControlFlow::Continue(()) }.run(cases).unwrap()
}

#[test]
fn every_verdict_equals_the_oracles_and_without_states_nobody_innocent_is_accused() {
    let (mut guilty, mut caught) = (0, 0);
    for seed in ["1", "2", "3"] {
        let output = Command::new("python3")
            .arg(data("../tools/purpose_oracle.py"))
            .args([seed, "50"])
            .output()
            .unwrap();
        assert!(output.status.success());
        for line in String::from_utf8(output.stdout).unwrap().lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            let solved =
                Solved::new(Model::read(case["model"].to_string().as_bytes()).unwrap(), Method::Auto)
                    .unwrap();
            let log = |states: bool| {
                let step = |step: &Value| json!({"state": states.then(|| &step[0]), "action": step[1]});
                cases(
                    case["behaviours"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .map(|steps| steps.as_array().unwrap().iter().map(step).collect()),
                )
            };
            for method in
                [Method::Auto, Method::ValueIteration, Method::Lp].into_iter().filter(|_| seed == "1")
            {
                for (purpose, own) in
                    solved.model.purposes.iter().zip(solved.model.values(method, 1e-6).unwrap())
                {
                    for (state, value) in solved.model.states.iter().zip(own.values) {
                        let off =
                            (value - case["expected"][purpose]["values"][state].as_f64().unwrap()).abs();
                        assert!(off <= own.error && off < 2e-6, "{}, {method:?}: {off}", case["name"]);
                    }
                }
            }
            for (purpose, expected) in case["expected"].as_object().unwrap() {
                let [with, without] =
                    [true, false].map(|states| audit(&solved, purpose, &[], &log(states)).verdicts);
                for ((with, without), expected) in
                    with.iter().zip(without).zip(expected["verdicts"].as_array().unwrap())
                {
                    let (own, fields) = (json!(with.purposes[purpose.as_str()]), ["audit", "step", "reason"]);
                    assert_eq!(
                        fields.map(|field| &own[field]),
                        fields.map(|field| &expected[field]),
                        "{seed}: {}",
                        case["name"]
                    );
                    assert_eq!(with.outcome == Outcome::Clear, expected["audit"] == false);
                    assert!(
                        expected["audit"] == true || without.outcome == Outcome::Clear,
                        "{seed}: {}",
                        case["name"]
                    );
                    if expected["audit"] == true && expected["reason"] != "impossible" {
                        (guilty, caught) =
                            (guilty + 1, caught + u32::from(without.outcome == Outcome::Violation));
                    }
                }
            }
        }
    }
    println!("without states, {caught} of {guilty} guilty cases are caught");
    assert!(2 * caught > guilty);
}

/// Each case's actions, with their months.
fn sepsis() -> Vec<Vec<(String, String)>> {
    let text = std::fs::read_to_string(data("purpose/sepsis.csv")).unwrap();
    let rows = text.lines().skip(1).map(|line| line.split(';').collect_vec()).collect_vec();
    let case =
        |rows: &[Vec<&str>]| rows.iter().map(|row| (row[1].to_owned(), row[2][..7].to_owned())).collect();
    rows.chunk_by(|one, other| one[0] == other[0]).map(case).collect()
}

fn log(all: &[Vec<&str>]) -> Cases {
    cases(all.iter().map(|case| case.iter().map(|action| json!({"action": action})).collect()))
}

fn drafted(history: &[Vec<&str>]) -> Solved {
    let drafting: Drafting = serde_json::from_value(json!({"goals": {"treatment": GOALS}})).unwrap();
    Solved::new(Model::read(drafting.run(&log(history)).unwrap().source.as_bytes()).unwrap(), Method::Auto)
        .unwrap()
}

fn actions(case: &[(String, String)]) -> Vec<&str> {
    case.iter().map(|(action, _)| action.as_str()).collect()
}

#[test]
fn both_sepsis_files_give_their_stated_counts() {
    let home = folder();
    for (file, counts) in [("sepsis.csv", [1_050, 15_214]), ("sepsis-variants.xes.gz", [846, 13_775])] {
        let file = data(&format!("purpose/{file}")).display().to_string();
        let draft = run_json(home.path(), &format!("purpose draft {file} --goal treatment=CRP --out model"));
        assert_eq!([&draft["cases"], &draft["steps"]], counts);
        let output =
            run(home.path(), &format!("purpose audit {file} --model model --only-for treatment --json"));
        assert!(
            each(&serde_json::from_slice::<Value>(&output.stdout).unwrap()["verdicts"], "case")
                .iter()
                .all(Value::is_string)
        );
    }
}

#[test]
fn sepsis_cut_into_months_has_no_violation_that_the_whole_lacks() {
    let all = sepsis();
    let whole = all.iter().map(|case| actions(case)).collect_vec();
    let months = all
        .iter()
        .enumerate()
        .flat_map(|(id, case)| case.chunk_by(|a, b| a.1 == b.1).map(move |part| (id, actions(part))));
    let (ids, parts): (Vec<_>, Vec<_>) = months.unzip();
    for model in [drafted(&whole), drafted(&parts)] {
        let [of_whole, of_parts] =
            [&whole, &parts].map(|cases| audit(&model, "treatment", &LABS, &log(cases)).verdicts);
        let accused = ids
            .iter()
            .zip(of_parts)
            .filter(|(_, verdict)| verdict.outcome == Outcome::Violation)
            .collect_vec();
        assert!(
            !accused.is_empty() && accused.iter().all(|(id, _)| of_whole[**id].outcome == Outcome::Violation)
        );
    }
}

#[test]
fn drafts_of_sepsis_spare_real_cases_and_catch_accesses_after_release() {
    let (all, random) = (sepsis(), &mut rand_pcg::Pcg64::seed_from_u64(1));
    let real = all.iter().map(|case| actions(case)).collect_vec();
    // A lab test at a random place after the release, or before it.
    let mut inject = |after: bool| {
        let one = |case: &Vec<&'_ str>| {
            let release = case.iter().position(|action| action.starts_with("Release"))?;
            Some((
                if after {
                    random.random_range(release + 1..=case.len())
                } else {
                    random.random_range(1..=release)
                },
                *LABS.choose(random)?,
            ))
        };
        let places = real.iter().map(one).collect_vec();
        let insert = |(case, place): (&Vec<_>, Option<(usize, _)>)| {
            place.map(|(at, lab)| [&case[..at], &[lab], &case[at..]].concat())
        };
        real.iter().zip(places).map(insert).collect_vec()
    };
    let (late, midway, real) = (inject(true), inject(false), real.iter().cloned().map(Some).collect_vec());
    let habitual = late.iter().zip(&real).map(|(late, real)| late.clone().or(real.clone())).collect_vec();
    // The shares of tested cases that are a violation, and that are flagged at all.
    let folds = |name: &str, history: &[Option<Vec<&str>>], tested: &[Option<Vec<&str>>]| {
        let outcomes = (0..5).flat_map(|fold| {
            let history = history
                .iter()
                .enumerate()
                .filter(|(case, _)| case % 5 != fold)
                .flat_map(|(_, case)| case.clone());
            let tested = tested.iter().skip(fold).step_by(5).flatten().cloned().collect_vec();
            audit(&drafted(&history.collect_vec()), "treatment", &LABS, &log(&tested)).verdicts
        });
        let outcomes = outcomes.map(|verdict| verdict.outcome).collect_vec();
        let share =
            |test: fn(&&Outcome) -> bool| outcomes.iter().filter(test).count() as f64 / outcomes.len() as f64;
        let shares =
            (share(|outcome| **outcome == Outcome::Violation), share(|outcome| **outcome != Outcome::Clear));
        println!("{name}: {:.1}% violations, {:.1}% flagged", 100.0 * shares.0, 100.0 * shares.1);
        shares
    };
    let (violations, flagged) = folds("real", &real, &real);
    assert!(violations <= 0.01 && flagged <= 0.05);
    assert!(
        folds("after release", &real, &late).0 >= 0.99
            && folds("the same, habitual", &habitual, &late).0 >= 0.99
    );
    assert!(folds("before release", &real, &midway).1 > flagged);
}
