use std::fs;

use serde_json::{Value, json};

use crate::harness::{Api, Server, each, folder, run, run_json, send};
use crate::{SOURCE, defined, request};

const MODEL: &str = include_str!("../../examples/physician.yaml");
const LOG: &str = include_str!("../../examples/visits.csv");

fn put(api: &Api, text: &str) -> crate::harness::Reply {
    send(api.request("PUT", "/v1/purpose-models/clinic").body(text.to_owned()))
}

/// The job's result, and the verdicts.
fn audit(api: &Api, trail: &Value) -> (Value, Value) {
    let asked = json!({"kind": "purpose", "trail": trail["id"], "model": "clinic", "rule": {"only_for": ["treatment"]}});
    let result = api.result(&api.post("/v1/audits", asked).ok());
    let verdicts = api.all(&format!("/v1/verdicts?limit=2&audit={}", result["audit"].as_str().unwrap()));
    (result, verdicts)
}

#[test]
fn models_are_versioned_and_behaviours_are_audited_at_once() {
    let server = Server::start();
    let api = server.with_role("audit");
    put(&server.with_role("review"), MODEL).refused(403, "audit");
    assert_eq!(put(&api, &MODEL.replace("0.1}", "0.2}")).refused(422, "x-ray")["field"], "transitions[0].to");
    let versions =
        [MODEL, MODEL, &MODEL.replace("12", "24")].map(|text| put(&api, text).ok()["version"].clone());
    assert_eq!(versions, [1, 1, 2]);
    assert_eq!(api.get("/v1/purpose-models/clinic/source?version=1").text, MODEL);
    for method in ["auto", "lp", "value-iteration"] {
        let solution = api.get(&format!("/v1/purpose-models/clinic/solution?method={method}")).ok();
        assert!((solution["values"]["treatment"]["clear"].as_f64().unwrap() - 24.0).abs() < 1e-6);
        assert_eq!(solution["actions"]["treatment"]["clear"]["optimal"], json!(["diagnose"]));
    }

    let steps = json!([{"state": "clear", "action": "send", "actor": "u1"}, {"action": "diagnose"}, {"action": "send", "actor": "u2"}]);
    let ask = |rule| {
        let behaviours =
            json!([{"case": "a\0", "steps": [{"action": "x-ray"}]}, {"case": 17, "steps": steps}]);
        api.post("/v1/purpose-models/clinic/audit", json!({"rule": rule, "behaviours": behaviours}))
    };
    ask(json!({"only_for": ["treatment"], "protected": ["sell"]})).refused(422, "sell");
    ask(json!({})).refused(422, "only_for");
    let answer = ask(json!({"only_for": ["treatment"]})).ok();
    assert_eq!(each(&answer["verdicts"], "outcome"), ["clear", "violation"]);
    for (query, count) in [
        ("actor=u1", 1),
        ("actor=u2", 1),
        ("actor=u3", 0),
        ("case=17", 1),
        ("kind=purpose", 2),
        ("outcome=clear", 1),
    ] {
        assert_eq!(each(&api.all(&format!("/v1/verdicts?{query}")), "id").len(), count, "{query}");
    }
    assert!(api.get("/v1/verdicts/export?case=17").text.contains("would have served it"));
}

#[test]
fn a_trail_is_audited_and_drafted_from_as_jobs() {
    let server = Server::start();
    put(&server, MODEL).ok();
    let trail =
        server.upload("/v1/trails?name=visits.csv&column=case=Stay", LOG.replacen("case", "stay", 1)).ok();
    let (result, verdicts) = audit(&server, &trail);
    assert_eq!(
        (&result["new"], each(&verdicts, "case")),
        (&json!(2), ["103", "104", "101", "102", "105"].map(Value::from).into())
    );
    assert_eq!(
        ["actor", "file", "line"].map(|field| verdicts[0]["findings"][0][field].clone()),
        [json!("u204"), json!("visits.csv"), json!(7)]
    );
    let dismiss = |verdict: &Value| {
        server.put(&format!("/v1/verdicts/{}/status", verdict["id"]), json!({"status": "dismissed"}))
    };
    dismiss(&verdicts[0]).ok();
    dismiss(&verdicts[4]).refused(409, "clear");
    let (result, verdicts) = audit(&server, &trail);
    assert_eq!(
        (&result["new"], &verdicts[0]["status"], &verdicts[1]["status"]),
        (&json!(0), &json!("dismissed"), &json!("open"))
    );

    let draft = |goal| {
        server
            .post(
                "/v1/purpose-models/clinic/drafts",
                json!({"trail": trail["id"], "goals": {"treatment": [goal]}}),
            )
            .ok()
    };
    assert!(server.finished(&draft("cure"))["error"].as_str().unwrap().contains("no action \"cure\""));
    let result = server.result(&draft("diagnose"));
    assert_eq!((&result["version"], &result["outcomes"]["violation"]), (&json!(2), &json!(1)));
    let (result, verdicts) = audit(&server, &trail);
    assert_eq!((&result["drafted"], &verdicts[0]["case"]), (&json!(true), &json!("104")));
}

#[test]
fn the_decision_log_is_a_log_of_cases_without_its_denials() {
    let server = defined();
    server.serve("docs", SOURCE);
    put(&server, MODEL).ok();
    let asked = [("x-ray", "public"), ("gossip", "secret"), ("diagnose", "public"), ("send", "public")].map(|(action, label)| {
        let changes = json!({"resource.id": "r1", "subject.id": "u9", "action.name": action, "resource.label": label, "context.mfa": false});
        json!({"attributes": request(changes)})
    });
    server.post("/v1/policies/docs/decisions/batch", json!({"requests": asked})).ok();
    let (_, verdicts) = audit(&server, &server.post("/v1/trails/from-decisions", json!({})).ok());
    assert_eq!(
        (each(&verdicts, "case"), each(&verdicts[0]["findings"], "step")),
        (vec![json!("r1")], vec![json!(2)])
    );
    assert_eq!(verdicts[0]["findings"][0]["actor"], "u9");
}

#[test]
fn the_commands_tell_by_their_status_what_they_found() {
    let (home, clean) = (folder(), LOG.lines().take(5).collect::<Vec<_>>().join("\n"));
    let grid = include_str!("../../examples/gridworld.yaml");
    for (name, text) in [
        ("model", MODEL),
        ("grid", grid),
        ("log", LOG),
        ("clean", &clean),
        ("torn", &format!("{clean}\n1,2")),
        ("other", "a,b\n1,2"),
    ] {
        fs::write(home.path().join(name), text).unwrap();
    }
    for (log, status) in [("log", 1), ("clean", 0), ("torn", 3), ("other", 2), ("log --column case=nope", 2)]
    {
        let output = run(home.path(), &format!("purpose audit {log} --model model --only-for treatment"));
        assert_eq!(output.status.code(), Some(status), "{log}");
    }
    let solution = run_json(home.path(), "purpose solve --model grid --actions");
    assert_eq!(solution["actions"]["corner"]["a1"]["optimal"], json!(["right", "up"]));
    assert_eq!(run(home.path(), "purpose draft log --goal care=diagnose --out ./log").status.code(), Some(2));
    assert_eq!(run_json(home.path(), "purpose draft log --goal care=diagnose --out drafted")["states"], 2);
    assert_eq!(
        run_json(home.path(), "purpose solve --model drafted --method lp")["values"]["care"]["done"],
        0.0
    );
}
