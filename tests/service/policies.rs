use serde_json::json;

use crate::harness::{each, send};
use crate::{SOURCE, defined, definition, request};

#[test]
fn versions_are_activated_and_rolled_back() {
    let server = defined();
    let inactive = server.decide("docs", request(json!({})));
    assert_eq!((&inactive["band"], &inactive["reason"]), (&json!(2), &json!("no_active_version")));
    let first = server.serve("docs", SOURCE);
    assert_eq!(server.decide("docs", request(json!({})))["effect"], "allow");
    let second = server.serve("docs", "otherwise deny");
    assert_eq!(server.decide("docs", request(json!({})))["effect"], "deny");
    assert_eq!(server.activate("docs", &first)["previous"], second);
    assert_eq!(server.decide("docs", request(json!({})))["version"], first);

    let version = server.get("/v1/policies/docs/versions/1").ok();
    assert_eq!((&version["source"], &version["size"]), (&json!(SOURCE), &json!({"rules": 3, "nodes": 7})));
    assert_eq!(each(&server.all("/v1/policies/docs/versions?limit=1"), "active"), [false, true]);
    server.put("/v1/policies/docs/active", json!({"version": 9})).refused(404, "version 9");
    server.post("/v1/policies/other/decisions", json!({"attributes": {}})).refused(404, "other");
}

#[test]
fn faults_in_definitions_and_rule_texts_name_their_place() {
    let server = defined();
    let problem = server.post(
        "/v1/policies/docs/versions",
        json!({"source": "when context.mfa then allow\nwhen subject.teem == \"x\" then allow"}),
    );
    let problem = problem.refused(422, "subject.team");
    assert_eq!((&problem["line"], &problem["column"]), (&json!(2), &json!(6)));

    for (pointer, value, field) in [
        ("/attributes/subject.team/type", json!("text"), "attributes.subject.team.type"),
        ("/attributes/subject.clearance/min", json!(11), "attributes.subject.clearance"),
        ("/bands/1/name", json!("7"), "bands[1].name"),
        ("/bands/1/name", json!("Deny"), "bands[2].name"),
        ("/guardrails/0/when", json!("subject.team < 1"), "guardrails[0].when"),
        ("/guardrails/0/at_least", json!("block"), "guardrails[0].at_least"),
    ] {
        let mut faulty = definition();
        *faulty.pointer_mut(pointer).unwrap() = value;
        assert_eq!(server.put("/v1/policies/docs", faulty).refused(422, field)["field"], field);
    }
    send(server.request("PUT", "/v1/policies/docs").body("{\"attributes\":")).refused(400, "line 1");
    server.put("/v1/policies/a%20b", definition()).refused(400, "letters");
    assert_eq!(server.put("/v1/policies/docs", definition()).ok()["revision"], 1);
}

#[test]
fn a_definition_may_be_yaml() {
    let server = defined();
    let yaml = "attributes:\n  z: {type: ordinal, levels: [no, yes, 3]}\n  a: {type: boolean}\nbands: [{name: allow}, {name: deny}]";
    send(server.request("PUT", "/v1/policies/yaml").body(yaml)).ok();
    let stored = server.get("/v1/policies/yaml").ok()["definition"]["attributes"].to_string();
    assert_eq!(stored, r#"{"z":{"type":"ordinal","levels":["no","yes","3"]},"a":{"type":"boolean"}}"#);
}

#[test]
fn guardrails_apply_at_once_and_attributes_only_by_activation() {
    let server = defined();
    let first = server.serve("docs", SOURCE);
    let mut next = definition();
    next["attributes"]["context.country"] = json!({"type": "category"});
    next["guardrails"] = json!([{"when": "subject.team == \"red\"", "at_least": "watched"}]);
    server.put("/v1/policies/docs", next.clone()).ok();
    let raised = server.decide("docs", request(json!({})));
    assert_eq!(
        (&raised["band"], &raised["reason"], &raised["mitigations"]),
        (&json!(1), &json!("guardrail"), &json!(["step-up"]))
    );

    next["guardrails"] = json!([{"when": "context.country == \"xx\"", "at_least": "deny"}]);
    server.put("/v1/policies/docs", next.clone()).refused(422, "does not fit the active version");
    server.serve("docs", SOURCE);
    assert_eq!(server.decide("docs", request(json!({})))["reason"], "missing_attribute");
    server.put("/v1/policies/docs", next).ok();

    // A rollback works, and the newer guardrail still holds.
    assert_eq!(server.activate("docs", &first)["warnings"].as_array().unwrap().len(), 1);
    assert_eq!(server.decide("docs", request(json!({"context.country": "xx"})))["reason"], "guardrail");
    assert_eq!(server.decide("docs", request(json!({"context.country": "nz"})))["effect"], "allow");
}
