use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::harness::{each, folder, riskband, run, run_json};

fn tickets() -> TempDir {
    let rows = (0..120).map(|row| {
        let (team, amount) = (["red", "blue", "green"][row % 3], row * 37 % 100);
        let outcome = if row % 40 == 7 {
            "Cancelled"
        } else if team == "green" || amount >= 80 {
            "Rejected"
        } else {
            "Approved"
        };
        format!("T-{row},{team},{amount},{},{outcome}\n", 4_000 + row % 4)
    });
    let home = folder();
    fs::write(
        home.path().join("t.csv"),
        "Ticket,Team,Amount,Manager ID,Outcome\n".to_owned() + &rows.collect::<String>(),
    )
    .unwrap();
    home
}

const INFER: &str = "infer t.csv --band-column Outcome --allow Approved --deny Rejected --skip Cancelled --evaluations 5000 --out v.json";

#[test]
fn infer_proposes_a_definition_but_never_guesses_the_words() {
    let home = tickets();
    for (line, asks) in [
        ("infer t.csv --out v.json", "--band-column"),
        ("infer t.csv --band-column Outcome --out v.json", "--allow"),
        ("infer t.csv --band-column Outcome --allow Approved --deny Rejected --out v.json", "\"Cancelled\""),
        ("infer t.csv --out t.csv", "overwrite"),
        ("purpose draft . --goal care=a --out t.csv", "overwrite"),
        ("infer t.csv --out nowhere/v.json", "can't write"),
    ] {
        let output = run(home.path(), line);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8(output.stderr).unwrap().contains(asks), "{line}");
        assert!(!home.path().join("v.json").exists());
    }
    let output = run(home.path(), INFER);
    assert!(String::from_utf8(output.stderr).unwrap().contains("Manager ID:\n    type: category"));
    assert!(String::from_utf8(output.stdout).unwrap().contains("otherwise"));

    fs::write(
        home.path().join("r.csv"),
        "Team,Amount,Manager ID\nred,10,4000\ngreen,10,4000\npink,10,4000\nred,-500,4000\nred,many,4000\n",
    )
    .unwrap();
    let decided = run_json(home.path(), "decide r.csv --version v.json");
    assert_eq!(
        each(&decided["decisions"], "reason"),
        ["policy", "policy", "unfamiliar", "unfamiliar", "invalid_attribute"]
    );
    assert_eq!(each(&decided["decisions"], "band"), [0, 1, 1, 1, 1]);
    assert_eq!(decided["agreement"], json!(null));
}

#[test]
fn another_version_can_be_picked_from_the_front() {
    let home = tickets();
    let learned = run_json(home.path(), INFER);
    let shortest = run_json(home.path(), "pick v.json 0 --out short.json");
    assert!(shortest["size"]["nodes"].as_u64() < learned["size"]["nodes"].as_u64());
    assert_eq!(
        run_json(home.path(), "decide t.csv --version short.json")["agreement"],
        shortest["report"]["training"]
    );
    assert_eq!(run(home.path(), "pick v.json 99 --out x.json").status.code(), Some(2));
}

#[test]
fn a_shipped_typed_version_decides_files() {
    let home = folder();
    fs::write(
        home.path().join("r.jsonl"),
        "{\"sl\": 9, \"ol\": 1}\n{\"attributes\": {\"sl\": 0, \"ol\": 3}}\n{\"sl\": 1, \"ol\": 10}",
    )
    .unwrap();
    for name in ["definition.yaml", "version.yaml"] {
        fs::copy(format!("{}/policies/fuzzy-mls/{name}", env!("CARGO_MANIFEST_DIR")), home.path().join(name))
            .unwrap();
    }
    let decided = run_json(home.path(), "decide r.jsonl --version version.yaml --definition definition.yaml");
    assert_eq!(each(&decided["decisions"], "band"), [0, 3, 9]);
}

#[test]
fn infer_finishes_when_nobody_reads_its_notes() {
    let (home, (_, closed)) = (tickets(), std::io::pipe().unwrap());
    let output = riskband().current_dir(home.path()).args(INFER.split(' ')).stderr(closed).output().unwrap();
    assert!(output.status.success() && home.path().join("v.json").exists());
}

#[test]
fn a_file_that_is_named_twice_is_read_once() {
    let home = folder();
    fs::write(home.path().join("a.log"), "Jan  1 00:00:01 h a: x\n").unwrap();
    assert_eq!(run_json(home.path(), "trail a.log ./a.log .")["input"]["events"], 1);
}
