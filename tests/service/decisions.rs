use serde_json::{Value, json};

use crate::harness::each;
use crate::{SOURCE, defined, request};

#[test]
fn a_decision_is_logged_and_explained_without_stray_attributes() {
    let server = defined();
    server.serve("docs", SOURCE);
    let attributes = json!({
        "subject": {"id": "u1", "clearance": 5, "team": 7, "token": "secret-token"},
        "resource.label": "secret", "context": {"mfa": true}
    });
    let decision = server
        .post("/v1/policies/docs/decisions", json!({"attributes": attributes, "reference": "r-1"}))
        .ok();
    let expected = json!({
        "id": decision["id"], "policy": "docs", "version": 1, "band": 1, "effect": "mitigate",
        "mitigations": ["step-up"], "reason": "policy", "score": 1.0, "reference": "r-1"
    });
    assert_eq!(decision, expected);
    let guarded = server.decide("docs", request(json!({"subject.clearance": 0})));

    server.serve("docs", "otherwise deny");
    let explain =
        |decision: &Value| server.get(&format!("/v1/decisions/{}", decision["id"].as_str().unwrap())).ok();
    let explained = explain(&decision);
    assert_eq!(
        (&explained["rule"], &explained["rule_number"]),
        (&json!("when context.mfa then watched"), &json!(2))
    );
    let kept = json!({"subject.clearance": 5, "resource.label": "secret", "subject.team": "7", "subject.groups": [], "context.mfa": true, "subject.id": "u1"});
    assert_eq!(explained["attributes"], kept);
    assert_eq!(explain(&guarded)["guardrail"]["when"], "subject.clearance < 1");
}

#[test]
fn faulty_requests_are_denied_and_logged_without_failing_their_neighbours() {
    let server = defined();
    server.serve("docs", SOURCE);
    let cases = [
        (json!({}), "policy"),
        (json!({"subject.team": null}), "missing_attribute"),
        (json!({"subject.clearance": "5"}), "invalid_attribute"),
        (json!({"subject.clearance": 11}), "invalid_attribute"),
        (json!({"resource.label": "Public"}), "invalid_attribute"),
        (json!({"subject.groups": "a"}), "invalid_attribute"),
        (json!({"subject": {"team": "red"}}), "invalid_attribute"),
        (json!({"subject.team": "a\u{0}b"}), "invalid_attribute"),
        (json!({"subject.id": "a\u{0}b"}), "policy"),
        (json!({"subject.id": (0..9_000).map(|n| n.to_string()).collect::<String>()}), "policy"),
    ];
    let requests: Vec<_> = cases
        .iter()
        .map(|(changes, _)| json!({"attributes": request(changes.clone()), "reference": "\u{0}"}))
        .collect();
    let decisions =
        server.post("/v1/policies/docs/decisions/batch", json!({"requests": requests})).ok()["decisions"]
            .clone();
    assert_eq!(each(&decisions, "reason"), cases.each_ref().map(|(_, reason)| *reason));
    assert_eq!(
        each(&decisions, "band"),
        cases.each_ref().map(|(_, reason)| if *reason == "policy" { 0 } else { 2 })
    );
    assert_eq!(each(&server.all("/v1/decisions"), "id").len(), cases.len());

    let deep = format!("{}1{}", "[".repeat(50_000), "]".repeat(50_000));
    for value in ["1e999", "5, \"subject.clearance\": 5", "\"\\ud800\"", &deep] {
        let body = json!({"attributes": request(json!({"subject.clearance": "HERE"}))})
            .to_string()
            .replace("\"HERE\"", value);
        assert_eq!(server.upload("/v1/policies/docs/decisions", body).ok()["reason"], "invalid_attribute");
    }
    server.upload("/v1/policies/docs/decisions", "{").refused(400, "line 1");
    server.post("/v1/policies/docs/decisions", json!({"attributes": []})).refused(422, "attributes");
}

#[test]
fn a_batch_holds_a_thousand_requests() {
    let server = defined();
    let batch = |count| {
        server.post(
            "/v1/policies/docs/decisions/batch",
            json!({"requests": vec![json!({"attributes": {}}); count]}),
        )
    };
    assert_eq!(each(&batch(1_000).ok()["decisions"], "id").len(), 1_000);
    batch(1_001).refused(422, "1000");
    assert_eq!(each(&server.all("/v1/decisions?limit=333"), "id").len(), 1_000);
}

#[test]
fn the_log_is_searched_by_policy_subject_band_reason_and_time() {
    let server = defined();
    server.serve("docs", SOURCE);
    let ids = [
        json!({"subject.id": "ann"}),
        json!({"subject.id": "bo", "resource.label": "secret"}),
        json!({"subject.id": "ann", "context.mfa": 1}),
    ]
    .map(|changes| {
        std::thread::sleep(std::time::Duration::from_millis(3));
        server.decide("docs", request(changes))["id"].clone()
    });
    let middle = server.all("/v1/decisions")[1]["time"].as_str().unwrap().to_owned();
    for (query, expected) in [
        ("policy=docs".to_owned(), &[2, 1, 0][..]),
        ("policy=other".to_owned(), &[]),
        ("subject=ann".to_owned(), &[2, 0]),
        ("band=1".to_owned(), &[1]),
        ("band=deny&subject=ann".to_owned(), &[2]),
        ("reason=invalid_attribute".to_owned(), &[2]),
        (format!("from={middle}"), &[2, 1]),
        (format!("to={middle}"), &[0]),
        ("from=2000-01-01T00:00:00+01:00".to_owned(), &[2, 1, 0]),
    ] {
        let expected: Vec<_> = expected.iter().map(|index: &usize| ids[*index].clone()).collect();
        assert_eq!(each(&server.all(&format!("/v1/decisions?{query}")), "id"), expected, "{query}");
    }
    server.get("/v1/decisions?subjct=ann").refused(400, "subjct");
    server.get("/v1/decisions?from=soon").refused(400, "from");
    server.get("/v1/decisions?subject=%00").refused(422, "NUL");
}

#[test]
fn a_growing_log_is_summarised_by_vacuums_and_fills_no_log_file() {
    let server = defined();
    server.sql(
        "insert into decisions (id, time, policy, revision, key, band, band_name, effect, mitigations, reason, score, attributes)
        select first_id(now() + n * interval '1 ms'), now(), 'docs', 1, first_id(now()), 0, 'allow', 'allow', '[]', 'policy', 0, to_json(repeat('x', 1700))
        from generate_series(1, 40000) n",
    );
    assert!(!std::fs::read_to_string(server.data().join("postgres.log")).unwrap().contains("BRIN"));
    let eager = "select count(*) from pg_class where relname like 'decisions%' and reloptions::text like '%vacuum_insert%'";
    assert_eq!(server.sql(eager), "3");
}
