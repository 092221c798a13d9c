use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use crate::harness::{Api, Server, each, folder, run};
use crate::{SOURCE, defined, request};

const LOG: &str = include_str!("../../examples/auth.log");
const ATTACKS: [&str; 3] =
    ["Password guessing that ends in success", "New account made admin", "Logging switched off"];

fn lines(range: std::ops::Range<usize>) -> String {
    LOG.split_inclusive('\n').collect::<Vec<_>>()[range].concat()
}

fn trail(api: &Api, text: &str) -> String {
    api.upload("/v1/trails?name=auth.log", text).ok()["id"].as_str().unwrap().to_owned()
}

/// The job's result, and the verdicts.
fn audit(api: &Api, trail: &str, catalogue: &str) -> (Value, Value) {
    let result = api.result(
        &api.post("/v1/audits", json!({"kind": "misuse", "trail": trail, "catalogue": catalogue})).ok(),
    );
    let verdicts = api.all(&format!("/v1/verdicts?limit=2&audit={}", result["audit"].as_str().unwrap()));
    (result, verdicts)
}

#[test]
fn a_trail_of_rotated_files_gives_verdicts_whose_evidence_goes_with_it() {
    let server = Server::start();
    let (api, mut packed) =
        (server.with_role("audit"), flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    let id = trail(&api, &lines(8..15));
    packed.write_all((lines(0..8) + "a stray secret\n").as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    api.upload(&format!("/v1/trails/{id}/files"), &packed[..packed.len() - 9]).refused(422, "file-2");
    api.upload(&format!("/v1/trails/{id}/files"), "").ok();
    let input =
        api.upload(&format!("/v1/trails/{id}/files?name=auth.log.1.gz"), packed).ok()["input"].clone();
    assert_eq!(["files", "lines", "events", "unread"].map(|field| &input[field]), [3, 16, 15, 1]);
    assert_eq!(each(&api.all(&format!("/v1/trails/{id}/events?limit=5")), "line").len(), 16);

    let (result, verdicts) = audit(&api, &id, "linux-auth");
    assert_eq!(
        (each(&verdicts, "attack"), &result["incomplete"]),
        (ATTACKS.map(Value::from).into(), &json!(true))
    );
    assert_eq!(verdicts[0]["needs"][0], json!({"event": "login-failed", "needed": 10, "seen": 11}));
    let quoted = verdicts[0]["evidence"].as_array().unwrap().iter().find(|own| own["line"] == 5).unwrap();
    assert_eq!(
        ["event", "file", "text"].map(|field| &quoted[field]),
        ["login-failed", "auth.log.1.gz", lines(4..5).trim()]
    );
    assert!(quoted["time"].is_string());
    for (query, count) in [
        ("actor=203.0.113.7", 1),
        ("attack=Logging switched off", 1),
        ("outcome=contested", 0),
        ("kind=misuse&to=2000-01-01", 0),
        ("from=2000-01-01", 3),
    ] {
        assert_eq!(each(&api.all(&format!("/v1/verdicts?{query}")), "id").len(), count, "{query}");
    }
    let actions = each(&api.all("/v1/changes"), "action");
    assert!(
        ["trail.read", "verdicts.read", "trail.uploaded"]
            .iter()
            .all(|action| actions.contains(&json!(action)))
    );

    api.delete(&format!("/v1/trails/{id}")).ok();
    api.get(&format!("/v1/trails/{id}")).refused(404, "trail");
    let left = ["verdicts", "audits", "jobs", "changes", "trails"]
        .map(|list| api.all(&format!("/v1/{list}")).to_string())
        .concat();
    assert!(left.contains(ATTACKS[0]) && !left.contains("ssh2") && !left.contains("stray secret"));
    api.upload("/v1/trails", "nothing like a log").refused(422, "no event");
    api.upload("/v1/trails?zone=Mars", LOG).refused(422, "zone");
    assert_eq!(api.all("/v1/trails"), json!([]));
}

#[test]
fn an_attack_seen_again_keeps_its_status_and_suppressions_expire() {
    let server = Server::start();
    let (_, first) = audit(&server, &trail(&server, &lines(0..10)), "linux-auth");
    let judged = json!({"status": "dismissed", "comment": "=our own test"});
    server.put(&format!("/v1/verdicts/{}/status", first[0]["id"]), judged).ok();
    for (attack, expires) in [(ATTACKS[1], "2001-01-01"), (ATTACKS[2], "2999-01-01")] {
        server
            .post("/v1/suppressions", json!({"attack": attack, "reason": "planned", "expires": expires}))
            .ok();
    }
    server.post("/v1/suppressions", json!({"attack": "x", "reason": "planned"})).refused(422, "expires");

    // The next upload begins within the attack.
    let (result, second) = audit(&server, &trail(&server, &lines(5..15)), "linux-auth");
    assert_eq!((&second[0]["fingerprint"], &result["new"]), (&first[0]["fingerprint"], &json!(1)));
    assert_eq!(
        (each(&second, "new"), &second[0]["status"]),
        ([false, true, true].map(Value::from).into(), &json!("dismissed"))
    );
    assert_eq!(each(&second, "suppressed"), [json!(null), json!(null), json!("planned")]);
    let export = server.get("/v1/verdicts/export?status=dismissed").text;
    assert!(
        csv::Reader::from_reader(export.as_bytes()).records().count() == 2
            && export.contains(",'=our own test,"),
        "{export}"
    );
}

#[test]
fn catalogues_are_versioned_and_source_ids_count_across_files() {
    let server = Server::start();
    let matrix = |least| json!({"attacks": [{"name": "x", "needs": {"GetObject": least}}]});
    assert_eq!(
        [3, 3, 2].map(|least| server.put("/v1/catalogues/own", matrix(least)).ok()["version"].clone()),
        [1, 1, 2]
    );
    server.put("/v1/catalogues/auditd", matrix(1)).refused(409, "built in");
    server.put("/v1/catalogues/own", matrix(0)).refused(422, "at least one event");
    let record = |id| json!({"eventSource": "s3", "eventTime": "2026-06-01T10:00:00Z", "eventID": id, "eventName": "GetObject"});
    let id = trail(&server, &json!({"Records": [record("1")]}).to_string());
    let input = server
        .post(&format!("/v1/trails/{id}/files"), json!({"Records": [record("1"), record("2")]}))
        .ok()["input"]
        .clone();
    assert_eq!((&input["events"], &input["duplicates"]), (&json!(2), &json!(1)));
    assert_eq!(each(&audit(&server, &id, "own").1, "catalogue_version"), ["2"]);
    let asked = |more: Value| {
        let mut body = json!({"kind": "misuse", "trail": id, "catalogue": "own"});
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        server.post("/v1/audits", body)
    };
    assert_eq!(
        server.result(&asked(json!({"version": 1, "method": "paper-nn", "seconds": 1.5})).ok())["verdicts"],
        0
    );
    asked(json!({"methd": "ga"})).refused(422, "methd");
    asked(json!({"catalogue": "other"})).refused(404, "other");
}

#[test]
fn a_trail_is_cut_from_the_decision_log() {
    let server = defined();
    server.serve("docs", SOURCE);
    let ask = |clearance| json!({"attributes": request(json!({"subject.id": "eve", "subject.clearance": clearance}))});
    server.post("/v1/policies/docs/decisions/batch", json!({"requests": vec![ask(0); 12]})).ok();
    server.post("/v1/policies/docs/decisions", ask(5)).ok();
    let cut = server.post("/v1/trails/from-decisions", json!({"from": "2000-01-01"})).ok();
    let (_, verdicts) = audit(&server, cut["id"].as_str().unwrap(), "decisions");
    assert_eq!((each(&verdicts, "actor"), &cut["input"]["events"]), (vec![json!("eve")], &json!(13)));
    server.post("/v1/trails/from-decisions", json!({"to": "2000-01-01"})).refused(422, "no event");
}

#[test]
fn the_exit_status_tells_found_from_clean_from_unread() {
    let home = folder();
    fs::create_dir(home.path().join("logs")).unwrap();
    let suppression =
        json!([{"actor": "203.0.113.7", "reason": "our scanner", "expires": "2999-01-01"}]).to_string();
    for (name, text) in [
        ("logs/a", lines(0..6)),
        ("logs/b", lines(6..10)),
        ("clean", lines(0..3)),
        ("torn", lines(0..3) + "torn"),
        ("junk", "junk".to_owned()),
        ("s.json", suppression),
    ] {
        fs::write(home.path().join(name), text).unwrap();
    }
    for (arguments, status) in [
        ("logs", 1),
        ("logs --fail-on critical", 0),
        ("logs --suppressions s.json", 0),
        ("clean", 0),
        ("torn", 3),
        ("junk", 2),
        ("nowhere", 2),
    ] {
        assert_eq!(
            run(home.path(), &format!("detect {arguments} --catalogue linux-auth")).status.code(),
            Some(status),
            "{arguments}"
        );
    }
}
