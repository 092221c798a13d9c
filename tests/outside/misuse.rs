use std::fs;

use riskband::misuse::solve::{Budget, Item, Knapsack, paper};
use serde_json::{Value, json};

use crate::data;
use crate::harness::{Server, each, run, run_json};

fn document(path: &str) -> Value {
    serde_json::from_slice(&fs::read(data(path)).unwrap()).unwrap()
}

fn detect(arguments: &str) -> Value {
    serde_json::from_slice(
        &run(&data("misuse/paper"), &format!("detect {arguments} --catalogue catalogue.json --json")).stdout,
    )
    .unwrap()
}

fn selected(found: &Value) -> Value {
    found["verdicts"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|verdict| verdict["selected"] == true)
        .map(|verdict| verdict["attack"].clone())
        .collect()
}

#[test]
fn the_papers_network_gives_its_tables_on_the_constructed_matrix() {
    let (expected, found) = (
        document("misuse/paper/expected.json")["paper_nn"].clone(),
        detect("observed.json --method paper-nn"),
    );
    assert_eq!(json!(each(&found["verdicts"], "attack")), expected["found"]);
    assert_eq!(selected(&found), expected["second_phase_s1"]);

    let seen = document("misuse/paper/observed.json").as_object().unwrap().clone();
    let need = |(event, count): (&String, &Value)| {
        (seen.keys().position(|name| name == event).unwrap(), count.as_u64().unwrap())
    };
    let items = each(&document("misuse/paper/catalogue.json")["attacks"], "needs")
        .into_iter()
        .map(|needs| Item { weight: 1.0, needs: needs.as_object().unwrap().iter().map(need).collect() });
    let matrix = Knapsack {
        items: items.collect(),
        capacities: seen.values().map(|count| count.as_u64().unwrap()).collect(),
    };
    let neurons = paper::network(&matrix, 0.0, &Budget { seed: 0, seconds: None, going: &|| true });
    assert!(
        (neurons[20] - 0.241).abs() < 5e-4 && (neurons[47] - 0.6426).abs() < 5e-5,
        "{} {}",
        neurons[20],
        neurons[47]
    );
}

#[test]
fn auto_lists_every_possible_attack_and_the_papers_ga_no_false_one() {
    let (possible, found) =
        (document("misuse/paper/expected.json")["possible"].clone(), detect("observed.json"));
    assert_eq!(json!(each(&found["verdicts"], "attack")), possible);
    assert_eq!((selected(&found).as_array().unwrap().len(), &found["value"]), (31, &json!(31.0)));
    let gathered = each(&detect("observed.json --method paper-ga --seed 1")["verdicts"], "attack");
    assert!(
        gathered.len() > 10 && gathered.iter().all(|attack| possible.as_array().unwrap().contains(attack))
    );
}

#[test]
fn each_public_log_gives_its_stated_count_of_events_at_both_doors() {
    let server = Server::start();
    for entry in document("trails/manifest.json").as_array().unwrap() {
        let file = entry["file"].as_str().unwrap();
        let input = run_json(&data("trails"), &format!("trail {file}"))["input"].clone();
        assert_eq!(
            (&input["events"], input["format"].as_str()),
            (&entry["events"], file.split('/').next()),
            "{file}"
        );
        assert_eq!(
            server
                .upload(&format!("/v1/trails?name={file}"), fs::read(data("trails").join(file)).unwrap())
                .ok()["input"],
            input
        );
    }
}
