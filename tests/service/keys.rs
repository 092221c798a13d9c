use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::{ADMIN, Server, each, send};

const OPEN: [&str; 3] = ["/healthz", "/readyz", "/.well-known/authzen-configuration"];

/// The roles beside admin that may use a route.
fn allowed(method: &str, path: &str) -> &'static [&'static str] {
    match (method, path) {
        (_, "/metrics" | "/v1/decisions/{id}/appeal") | ("get", "/v1/reviews/{id}") => {
            &["decide", "review", "audit"]
        }
        _ if path.ends_with("/replays") => &["audit"],
        ("post", _) if path.contains("/decisions") => &["decide"],
        _ if path.starts_with("/access") || path.ends_with("/gateway") => &["decide"],
        ("get", _) if path.starts_with("/v1/entities") => &["audit"],
        (_, "/v1/changes") => &["audit"],
        _ if [
            "decisions",
            "trails",
            "catalogues",
            "suppressions",
            "audits",
            "verdicts",
            "purpose-models",
        ]
        .contains(&path.split('/').nth(2).unwrap()) =>
        {
            &["audit"]
        }
        _ if path.starts_with("/v1/keys") || path.starts_with("/v1/webhooks") => &[],
        _ if path.starts_with("/v1/jobs") => &["review", "audit"],
        ("get", _) => &["review", "audit"],
        _ if ["/examples", "/uploads", "/inferences", "/front", "/reviews", "/questions"]
            .iter()
            .any(|part| path.contains(part)) =>
        {
            &["review"]
        }
        _ => &[],
    }
}

#[test]
fn every_route_needs_a_key_with_its_role() {
    let server = Server::start();
    let clients = ["decide", "review", "audit"].map(|role| (role, server.with_role(role)));
    let api = server.with_key("").get("/openapi.json").ok();
    let paths = api["paths"].as_object().unwrap();
    assert!(paths.len() > 20);
    for (path, item) in paths.iter().filter(|(path, _)| !OPEN.contains(&path.as_str())) {
        for method in item.as_object().unwrap().keys() {
            let call = |api: &crate::harness::Api| {
                send(api.request(&method.to_uppercase(), &path.replace(['{', '}'], ""))).status
            };
            assert_eq!(call(&server.with_key("wrong")), 401, "{method} {path}");
            assert!(![401, 403].contains(&call(&server)), "{method} {path}");
            for (role, client) in &clients {
                assert_eq!(
                    call(client) != 403,
                    allowed(method, path).contains(role),
                    "{role}: {method} {path}"
                );
            }
        }
    }
    for path in ["/healthz", "/readyz", "/docs"] {
        assert_eq!(send(server.client.get(format!("{}{path}", server.url))).status, 200);
    }
}

#[test]
fn a_key_is_shown_once_and_stops_working_when_revoked() {
    let server = Server::start();
    let issued = server.post("/v1/keys", json!({"name": "gateway", "roles": ["decide"]})).ok();
    let (id, key) = (issued["id"].as_str().unwrap(), issued["key"].as_str().unwrap());
    server.with_key(key).get("/metrics").ok();
    let listed = server.all("/v1/keys?limit=1");
    assert_eq!(each(&listed, "name"), ["bootstrap", "gateway"]);
    assert!(!listed.to_string().contains(key) && !server.log().contains(key));

    server.delete(&format!("/v1/keys/{id}")).ok();
    server.with_key(key).get("/metrics").refused(401, "revoked");
    let changes = server.all("/v1/changes");
    assert_eq!(each(&changes, "action"), ["key.revoked", "key.issued"]);
    assert_eq!(each(&changes, "key"), [listed[0]["id"].clone(), listed[0]["id"].clone()]);

    server.delete(&format!("/v1/keys/{}", listed[0]["id"].as_str().unwrap())).refused(409, "last admin");
    server.post("/v1/keys", json!({"name": "x", "roles": ["root"]})).refused(422, "roles[0]");
    server.post("/v1/keys", json!({"name": "x", "roles": []})).refused(422, "roles");
}

#[test]
fn the_first_start_writes_a_private_key_and_a_configured_one_replaces_it() {
    let mut server = Server::with(|command| _ = command.env_remove("RISKBAND_ADMIN_KEY"));
    let file = server.data().join("admin.key");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let key = fs::read_to_string(&file).unwrap();
    server.restart(|_| {});
    server.with_key(key.trim()).get("/v1/keys").ok();

    server.restart(|command| _ = command.env("RISKBAND_ADMIN_KEY", ADMIN));
    server.with_key(key.trim()).get("/v1/keys").refused(401, "revoked");
    assert_eq!(each(&server.all("/v1/changes"), "action"), ["key.replaced"]);
    let second = server.with_role("admin");
    second.delete(&format!("/v1/keys/{}", server.all("/v1/keys")[1]["id"].as_str().unwrap())).ok();
    server.restart(|_| {});
    server.get("/v1/keys").refused(401, "revoked");

    server.restart(|command| _ = command.env_remove("RISKBAND_ADMIN_KEY"));
    server.get("/healthz").ok();
    server.stop(rustix::process::Signal::TERM);
    assert!(
        !std::io::read_to_string(&mut server.stdout).unwrap().contains("admin.key"),
        "its key is revoked"
    );
}
