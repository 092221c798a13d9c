use std::process::Command;

use serde_json::{Value, json};

use crate::data;
use crate::harness::Server;

fn document(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(data(&format!("authzen/{name}"))).unwrap()).unwrap()
}

fn todo() -> Server {
    let server = Server::start();
    let definition = json!({
        "attributes": {"subject.email": {"type": "category"}, "subject.roles": {"type": "set"}, "action.name": {"type": "category"},
            "resource.ownerID": {"type": "category", "optional": true}},
        "bands": [{"name": "allow"}, {"name": "deny"}], "resource_types": ["user", "todo"],
    });
    server.put("/v1/policies/todo", definition).ok();
    server.serve(
        "todo",
        r#"when action.name in ["can_read_user", "can_read_todos"] then allow
        when action.name == "can_create_todo" && subject.roles intersects ["editor", "admin"] then allow
        when action.name == "can_update_todo" && subject.roles contains "evil_genius" then allow
        when action.name == "can_delete_todo" && subject.roles contains "admin" then allow
        when action.name in ["can_update_todo", "can_delete_todo"] && subject.roles intersects ["editor", "admin"]
            && resource.ownerID == subject.email then allow
        otherwise deny"#,
    );
    let users = document("todo-users.json");
    let users = users
        .as_object()
        .unwrap()
        .iter()
        .map(|(id, properties)| json!({"type": "user", "id": id, "properties": properties}));
    assert_eq!(server.post("/v1/entities", users.collect()).ok()["entities"], 5);
    server
}

#[test]
fn all_todo_cases_pass() {
    let (server, cases, mut count) = (todo(), document("todo-decisions.json"), 0);
    for (route, field) in [("evaluation", "decision"), ("evaluations", "evaluations")] {
        for case in cases[route].as_array().unwrap() {
            assert_eq!(
                server.post(&format!("/access/v1/{route}"), case["request"].clone()).ok()[field],
                case["expected"],
                "{case}"
            );
            count += 1;
        }
    }
    assert_eq!(count, 43);
}

/// Needs `pip install apparitor`.
#[test]
fn a_third_party_client_gets_right_answers() {
    let server = todo();
    let mut command = Command::new("python3");
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outside/third_party.py"));
    let output =
        command.args([&server.url, &server.key]).arg(data("authzen/todo-decisions.json")).output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout).trim(),
        "43",
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
