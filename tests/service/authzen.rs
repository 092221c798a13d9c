//! Numbers such as 2.2.1 are those of the checks in AuthZEN's certification scenario.

use serde_json::{Value, json};

use crate::harness::{Reply, Server, each, eventually, send};

const ONE: &str = "/access/v1/evaluation";
const MANY: &str = "/access/v1/evaluations";

fn fixture() -> Server {
    let server = Server::with(|command| _ = command.env("RISKBAND_PUBLIC_URL", "https://pdp.example.com/a/"));
    let (word, optional) = (json!({"type": "category"}), json!({"type": "category", "optional": true}));
    let definition = json!({
        "attributes": {"subject.id": word, "subject.role": optional, "subject.properties.id": optional, "resource.status": optional,
            "action.name": word, "action.soft": {"type": "boolean", "optional": true}, "context.site.name": optional},
        "bands": [{"name": "allow"}, {"name": "careful", "mitigations": ["step-up", "watermark"]}, {"name": "deny"}],
        "obligations": {"step-up": {"properties": {"acr_value": "high"}}, "watermark": {"type": "custom"}},
        "resource_types": ["record"],
    });
    server.put("/v1/policies/records", definition.clone()).ok();
    server.put("/v1/policies/rival", definition).refused(409, "already governs \"record\"");
    server.serve(
        "records",
        r#"when action.name == "read" || action.name == "delete" && action.soft then allow
        when action.name == "write" && resource.status == "archived" && subject.role == "admin" then allow
        when action.name == "write" && resource.status == "active" && subject.id == "alice" then allow
        when action.name == "print" then careful
        when action.name == "guess" then uncertain
        otherwise deny"#,
    );
    let entity = |kind, id, properties| json!({"type": kind, "id": id, "properties": properties});
    let entities = [
        entity("user", "bob", json!({"role": "admin"})),
        entity("record", "record-1", json!({"status": "active"})),
        entity("record", "record-2", json!({"status": "archived"})),
    ];
    server.post("/v1/entities", json!(entities)).ok();
    server
}

/// A request such as `alice read record-1`, with a `-` for a part to leave out, and then `more` merged in.
fn ask(words: &str, more: Value) -> Value {
    fn merge(into: &mut Value, more: Value) {
        match more {
            Value::Object(fields) if into.is_object() => {
                fields.into_iter().for_each(|(name, value)| merge(&mut into[name], value))
            }
            other => *into = other,
        }
    }
    let (words, mut request) = (words.split(' ').collect::<Vec<_>>(), json!({}));
    let parts = [
        ("subject", json!({"type": "user", "id": words[0]})),
        ("action", json!({"name": words[1]})),
        ("resource", json!({"type": "record", "id": words[2]})),
    ];
    parts
        .into_iter()
        .zip(words)
        .filter(|(_, word)| *word != "-")
        .for_each(|((name, part), _)| request[name] = part);
    merge(&mut request, more);
    request
}

fn plain(words: &str) -> Value {
    ask(words, json!({}))
}

fn with(side: &str, properties: Value) -> Value {
    json!({side: {"properties": properties}})
}

fn is_json(reply: &Reply) -> bool {
    reply.status == 200 && reply.headers["content-type"] == "application/json"
}

#[test]
fn the_basic_checks_pass() {
    let (server, archived) = (fixture(), with("resource", json!({"status": "archived"})));
    let many = json!({"subject": {"properties": {"role": "manager", "unit": "x"}}, "action": {"properties": {"method": "GET"}}, "resource": {"properties": {"owner": "bob"}}});
    for (check, request, expected) in [
        ("2.2.1", plain("alice read record-1"), true),
        ("2.2.2", plain("bob write record-1"), false),
        (
            "2.2.3",
            ask("alice read record-1", json!({"context": {"time": "2027-01-01T00:00Z", "ip": "192.0.2.1"}})),
            true,
        ),
        ("2.2.4", ask("alice write record-2", archived.clone()), false),
        (
            "2.2.5",
            ask(
                "bob write record-2",
                json!({"subject": {"properties": {"role": "admin"}}, "resource": archived["resource"]}),
            ),
            true,
        ),
        ("2.2.6", ask("alice delete record-1", with("action", json!({"soft": true}))), true),
        ("2.2.7", ask("alice delete record-1", with("action", json!({"soft": false}))), false),
        ("2.2.8", ask("alice read record-1", many), true),
        (
            "2.2.9",
            ask(
                "alice read record-1",
                json!({"later": {"nested": true}, "subject": {"more": 1}, "evaluations": 7}),
            ),
            true,
        ),
    ] {
        // 2.3 is the shape of the answer, 2.5.2 a request without an id, and 2.6 asking again.
        for reply in [0; 3].map(|_| server.post(ONE, request.clone())) {
            assert!(
                is_json(&reply) && reply.body["decision"] == expected && reply.body["context"].is_object(),
                "{check}: {}",
                reply.text
            );
        }
    }
    let without = |side: &str, field| {
        let mut request = plain("alice read record-1");
        request[side].as_object_mut().unwrap().remove(field);
        (request, format!("{side}.{field}"))
    };
    let wrong = |more, field: &str| (ask("alice read record-1", more), field.to_owned());
    // 2.4.1, 2.4.2 and 2.4.6.
    for (request, field) in [
        (plain("- read record-1"), "subject".into()),
        (plain("alice - record-1"), "action".into()),
        (plain("alice read -"), "resource".into()),
        without("subject", "type"),
        without("subject", "id"),
        without("action", "name"),
        without("resource", "type"),
        without("resource", "id"),
        wrong(json!({"subject": "alice"}), "subject"),
        wrong(json!({"subject": ["user", "alice", null]}), "subject"),
        wrong(json!({"action": {"name": 123}}), "action.name"),
        wrong(json!({"context": []}), "context"),
    ] {
        [ONE, MANY].iter().for_each(|route| _ = server.post(route, request.clone()).refused(400, &field));
    }
    // 2.4.3 to 2.4.5, with 2.5.1.
    let good = plain("alice read record-1").to_string();
    for (media_type, body, status) in [
        ("text/plain", &*good, 400),
        ("application/json", "{", 400),
        ("application/json", "", 400),
        ("Application/JSON; charset=utf-8", &good, 200),
    ] {
        let reply = send(
            server
                .request("POST", ONE)
                .header("content-type", media_type)
                .header("x-request-id", "r-17")
                .body(body.to_owned()),
        );
        assert_eq!(
            (reply.status, reply.headers["x-request-id"].to_str().unwrap()),
            (status, "r-17"),
            "{body}"
        );
    }
    assert_eq!(each(&server.all("/v1/decisions?reference=r-17"), "subject"), ["alice"]);
}

#[test]
fn the_batch_checks_pass() {
    let (server, [active, archived]) =
        (fixture(), ["active", "archived"].map(|status| with("resource", json!({"status": status}))));
    let batch = |defaults: &str, more: Value, items: Value| {
        let mut request = ask(defaults, more);
        request["evaluations"] = items;
        server.post(MANY, request)
    };
    let (none, admin) = (json!({}), with("subject", json!({"role": "admin"})));
    let mixed = json!([plain("- read -"), plain("- write -"), plain("- read -")]);
    let semantic = |name| json!({"options": {"evaluations_semantic": name}});
    for (check, defaults, more, items, expected) in [
        (
            "3.2.1",
            "alice read -",
            &none,
            json!([plain("- - record-1"), plain("- - record-2")]),
            &[true, true][..],
        ),
        ("3.2.2", "bob - record-1", &none, mixed.clone(), &[true, false, true]),
        (
            "3.2.3",
            "alice write -",
            &none,
            json!([ask("- - record-1", active), ask("- - record-2", archived.clone())]),
            &[true, false],
        ),
        (
            "3.2.4",
            "- write record-2",
            &archived,
            json!([plain("alice - -"), ask("bob - -", admin)]),
            &[false, true],
        ),
        (
            "3.2.5",
            "- - -",
            &none,
            json!([plain("alice read record-1"), plain("bob write record-1")]),
            &[true, false],
        ),
        (
            "3.2.6",
            "alice read record-1",
            &json!({"context": {"a": 1}}),
            json!([{}, {"context": {"b": 2}}]),
            &[true, true],
        ),
        ("3.2.7", "alice write record-1", &archived, json!([{}, plain("- - record-1")]), &[false, true]),
        ("all", "bob - record-1", &semantic("execute_all"), mixed.clone(), &[true, false, true]),
        ("first deny", "bob - record-1", &semantic("deny_on_first_deny"), mixed.clone(), &[true, false]),
        ("first permit", "bob - record-1", &semantic("permit_on_first_permit"), mixed.clone(), &[true]),
    ] {
        // Equality covers 3.3: the length, the order, the booleans, and nothing beside them.
        let expected: Value = expected.iter().map(|decision| json!({"decision": decision})).collect();
        let reply = batch(defaults, more.clone(), items);
        assert!(is_json(&reply) && reply.body == json!({"evaluations": expected}), "{check}: {}", reply.text);
    }
    // 3.4.1
    let partly = batch(
        "alice read -",
        none.clone(),
        json!([{}, {"resource": {"id": "record-1"}}, plain("- - record-1")]),
    )
    .ok();
    assert_eq!(each(&partly["evaluations"], "decision"), [false, false, true]);
    assert!(
        partly["evaluations"][1]["context"]["error"]["message"].as_str().unwrap().contains("resource.type")
    );
    // 3.4.2 and 3.4.3
    assert_eq!(server.post(MANY, plain("alice read record-1")).ok()["decision"], true);
    assert_eq!(batch("alice read record-1", none.clone(), json!([])).ok()["decision"], true);
    batch("alice read record-1", json!({"resource": {"id": "x".repeat(100_000)}}), json!(vec![&none; 1_000]))
        .refused(400, "32 MiB");
    batch("bob - record-1", semantic("some"), mixed).refused(400, "evaluations_semantic");
    batch("alice read record-1", none.clone(), json!(vec![&none; 1_001])).refused(400, "1000");
}

#[test]
fn the_discovery_checks_pass_whatever_the_host_header_says() {
    let server = fixture();
    let get = |path: &str| {
        send(
            server
                .client
                .get(format!("{}/.well-known/authzen-configuration{path}", server.url))
                .header("host", "other.example"),
        )
    };
    for reply in ["", "/a"].map(get) {
        assert!(is_json(&reply));
        let expected = json!({
            "policy_decision_point": "https://pdp.example.com/a", "supported_obligations": ["custom", "step-up"],
            "access_evaluation_endpoint": format!("https://pdp.example.com/a{ONE}"), "access_evaluations_endpoint": format!("https://pdp.example.com/a{MANY}"),
        });
        assert_eq!(reply.body, expected);
    }
    get("/b").refused(404, "path");
}

#[test]
fn the_log_shows_what_was_really_answered() {
    let server = fixture();
    let logged = |request: Value| {
        let answer = server.post(ONE, request).ok();
        (server.get(&format!("/v1/decisions/{}", answer["context"]["id"].as_str().unwrap())).ok(), answer)
    };
    let print = |supported| {
        logged(ask("alice print record-1", json!({"context": {"supported_obligations": supported}})))
    };
    for (record, answer) in [json!(null), json!(["step-up"]), json!("step-up custom")].map(print) {
        assert_eq!((&answer["decision"], &answer["context"]["obligations"]), (&json!(false), &json!(null)));
        assert_eq!(
            ["effect", "reason", "band_name"].map(|field| &record[field]),
            ["deny", "unsupported_obligations", "careful"]
        );
    }
    let (record, answer) = print(json!(["custom", "step-up"]));
    let obligations = json!([{"id": "step-up", "type": "step-up", "properties": {"acr_value": "high"}}, {"id": "watermark", "type": "custom", "properties": {}}]);
    assert_eq!(
        (&answer["decision"], &answer["context"]["obligations"], &record["effect"]),
        (&json!(true), &obligations, &json!("mitigate"))
    );
    assert_eq!(
        server.result(&server.post("/v1/policies/records/versions/1/replays", json!({})).ok())["newly_allowed"]
            ["count"],
        0
    );

    let (record, answer) = logged(ask("alice read record-1", json!({"resource": {"type": "vault"}})));
    assert_eq!(
        (&answer["decision"], &record["reason"], &record["attributes"]["resource.type"]),
        (&json!(false), &json!("no_policy"), &json!("vault"))
    );
    assert!(logged(plain("alice guess record-1")).1["context"]["review"].is_string());
    let forged = json!({"subject": {"properties": {"id": "alice"}}, "action": {"properties": {"name": "read"}}, "context": {"site": {"name": "x"}, "token": "t"}});
    let (record, answer) = logged(ask("bob write record-1", forged));
    let attributes = json!({
        "subject.id": "bob", "subject.role": "admin", "subject.properties.id": "alice", "resource.status": "active", "action.name": "write",
        "context.site.name": "x", "subject.type": "user", "resource.id": "record-1", "resource.type": "record",
    });
    assert_eq!((&answer["decision"], &record["attributes"]), (&json!(false), &attributes));
}

#[test]
fn entities_fill_gaps_on_every_route_and_replica_and_load_whole_or_not_at_all() {
    let mut server = fixture();
    let replica = Server::with(|command| _ = command.env("DATABASE_URL", server.database_url()));
    let writes =
        |server: &Server, more| server.post(ONE, ask("bob write record-2", more)).ok()["decision"] == true;
    assert!(writes(&replica, json!({})) && !writes(&server, with("subject", json!({"role": null}))));
    let native = json!({"subject": {"type": "user", "id": "bob"}, "action.name": "write", "resource.status": "archived"});
    assert_eq!(server.decide("records", native)["effect"], "allow");

    let line = |role| json!({"type": "user", "id": "bob", "properties": {"role": role}}).to_string();
    for (bad, naming) in [
        (r#"{"type": "user", "id": "x"}"#, "properties"),
        (r#"{"type": "user", "id": "", "properties": {}}"#, "id"),
        ("{", "EOF"),
    ] {
        let problem = server.upload("/v1/entities", format!("{}\n{bad}", line("guest"))).refused(422, naming);
        assert!(problem["detail"].as_str().unwrap().starts_with("entity 2"));
    }
    assert_eq!(
        server.upload("/v1/entities", [line("guest"), line("admin")].join("\r\n")).ok(),
        json!({"entities": 2, "changed": 0})
    );
    server.put("/v1/entities/user/bob", json!({"properties": {"role": "guest"}})).ok();
    assert!(!writes(&server, json!({})));
    eventually("the replica to follow", || (!writes(&replica, json!({}))).then_some(()));
    server.put("/v1/entities/user/bob", json!({"properties": {"role": "admin"}})).ok();
    server.delete("/v1/entities/record/record-2").ok();
    server.get("/v1/entities/record/record-2").refused(404, "record-2");
    drop(replica);
    server.restart(|_| {});
    assert!(!writes(&server, json!({})) && writes(&server, with("resource", json!({"status": "archived"}))));
    server.put("/v1/entities/record/a%2F%26", json!({"properties": {}})).ok();
    assert_eq!(each(&server.all("/v1/entities/record?limit=1"), "id"), ["a/&", "record-1"]);
}
