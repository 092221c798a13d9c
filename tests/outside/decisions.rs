use std::collections::HashMap;
use std::fs;

use serde_json::{Map, Value, json};

use crate::data;
use crate::harness::{Server, each, run_json};

fn survives_a_restart_and_agrees_with_the_command_line(name: &str) {
    let (set, mut server) = (data(&format!("decisions/{name}")), Server::start());
    let (home, path) = (server.home.path().to_owned(), format!("/v1/policies/{name}"));
    let definition: Value = serde_json::from_slice(&fs::read(set.join("definition.json")).unwrap()).unwrap();
    server.put(&path, definition.clone()).ok();
    server.upload(&format!("{path}/examples"), fs::read(set.join("train.csv")).unwrap()).ok();
    let version = server
        .result(&server.post(&format!("{path}/inferences"), json!({"seed": 1, "evaluations": 20_000})).ok())
        ["version"]
        .clone();
    server.activate(name, &version);

    let request = |row: csv::Result<HashMap<String, String>>| {
        let value = |name: &str, cell: String| {
            if definition["attributes"][name]["type"] == "number" {
                cell.parse().unwrap()
            } else {
                Value::from(cell)
            }
        };
        let attributes: Map<_, _> =
            row.unwrap().into_iter().map(|(name, cell)| (name.clone(), value(&name, cell))).collect();
        json!({"attributes": attributes})
    };
    let requests: Vec<_> =
        csv::Reader::from_path(set.join("test.csv")).unwrap().deserialize().map(request).collect();
    let decide = |batch| {
        server.post(&format!("{path}/decisions/batch"), json!({"requests": batch})).ok()["decisions"]
            .as_array()
            .unwrap()
            .clone()
    };
    let decisions: Value = requests.chunks(1_000).flat_map(decide).collect();

    server.restart(|_| {});
    assert_eq!(server.get(&path).ok()["active"], version);
    let logged: Value =
        server.all("/v1/decisions?limit=1000").as_array().unwrap().iter().rev().cloned().collect();
    assert_eq!(
        (each(&logged, "id"), each(&logged, "band")),
        (each(&decisions, "id"), each(&decisions, "band"))
    );

    let out = home.join("version.json");
    run_json(
        &set,
        &format!(
            "infer train.csv --definition definition.json --seed 1 --evaluations 20000 --threads 1 --out {}",
            out.display()
        ),
    );
    let decided = run_json(&set, &format!("decide test.csv --version {}", out.display()));
    assert_eq!(each(&decided["decisions"], "band"), each(&decisions, "band"));
    let bands = definition["bands"].as_array().unwrap().len() as f64;
    assert!(decided["agreement"]["balanced_agreement"].as_f64().unwrap() > 1.0 / bands + 0.1);
}

#[test]
fn swd_goes_from_examples_to_logged_decisions() {
    survives_a_restart_and_agrees_with_the_command_line("swd");
}

#[test]
fn amazon_goes_from_examples_to_logged_decisions() {
    survives_a_restart_and_agrees_with_the_command_line("amazon");
}

#[test]
fn the_typed_fuzzy_mls_gives_every_band_of_the_papers_grid() {
    let shipped = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("policies/fuzzy-mls");
    let grid = data("decisions/fuzzy-mls-grid/train.csv");
    let decided = run_json(
        &shipped,
        &format!("decide {} --version version.yaml --definition definition.yaml", grid.display()),
    );
    assert_eq!(
        (&decided["agreement"]["examples"], &decided["agreement"]["agreement"]),
        (&json!(100), &json!(1.0))
    );
    assert!(each(&decided["decisions"], "reason").iter().all(|reason| reason == "policy"));
}
