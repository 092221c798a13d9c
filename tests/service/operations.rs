use std::fs;
use std::io::{BufRead, Read, Write};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Api, Server, client, each, eventually, folder, riskband, send};
use crate::{SOURCE, defined, request};

#[test]
fn requests_have_ids_logs_and_metrics() {
    let server = defined();
    server.decide("docs", json!({}));
    assert_eq!(server.get("/healthz").headers["x-request-id"].len(), 36);
    assert_eq!(
        send(server.request("GET", "/nowhere").header("x-request-id", "abc-1")).headers["x-request-id"],
        "abc-1"
    );
    server.delete("/healthz").refused(405, "method");
    let lines: Vec<Value> = server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["span"]["id"] == "abc-1" && line["status"] == 404));
    let metrics = server.get("/metrics").text;
    assert!(
        metrics.contains(
            r#"riskband_decisions_total{policy="docs",effect="deny",reason="no_active_version"} 1"#
        ),
        "{metrics}"
    );
}

#[test]
fn every_reference_in_the_api_document_resolves() {
    let api = Server::start().get("/openapi.json").ok();
    let text = api.to_string();
    for reference in text.split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(api.pointer(reference).is_some(), "{reference}");
    }
    let wholes =
        api["components"]["schemas"].as_object().unwrap().values().filter_map(|own| own["allOf"].as_array());
    for part in wholes.flatten() {
        let schema = part["$ref"].as_str().and_then(|reference| api.pointer(&reference[1..])).unwrap_or(part);
        assert_ne!(schema["additionalProperties"], false, "{part}");
    }
}

#[test]
fn an_oversized_body_is_refused_before_it_is_sent() {
    let server = defined();
    let mut stream = std::net::TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    write!(stream, "POST /v1/policies/docs/decisions HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\nContent-Length: 99999999\r\n\r\n", server.key).unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
}

#[test]
fn an_unknown_setting_is_an_error_and_later_sources_win() {
    let home = folder();
    fs::create_dir(home.path().join("config")).unwrap();
    let error = |file: &str, variables: &[(&str, &str)], flags: &[&str]| {
        fs::write(home.path().join("config/riskband.toml"), file).unwrap();
        let output = riskband()
            .current_dir(home.path())
            .arg("serve")
            .args(flags)
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(error("lisen = 1", &[], &[]).contains("lisen"));
    assert!(error("", &[("RISKBAND_WORKER", "1")], &[]).contains("worker"));
    assert!(error("tls_key = 'k'", &[], &[]).contains("both"));
    let (file, variable) = ("data_dir = '/dev/null/file'", [("RISKBAND_DATA_DIR", "/dev/null/variable")]);
    assert!(error(file, &[], &[]).contains("null/file"));
    assert!(error(file, &variable, &[]).contains("null/variable"));
    assert!(error(file, &variable, &["--data-dir", "/dev/null/flag"]).contains("null/flag"));
    assert!(
        error("postgres_bin = '/nowhere'", &[], &["--data-dir", "data"])
            .contains("apt-get install postgresql")
    );
}

#[test]
fn it_serves_tls_when_given_a_certificate() {
    let (files, made) = (folder(), rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let (certificate, key) = (files.path().join("certificate.pem"), files.path().join("key.pem"));
    fs::write(&certificate, made.cert.pem()).unwrap();
    fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    let server = Server::with(|command| {
        _ = command.env("RISKBAND_TLS_CERTIFICATE", &certificate).env("RISKBAND_TLS_KEY", &key)
    });
    let trusting = client()
        .tls_certs_only([reqwest::Certificate::from_pem(made.cert.pem().as_bytes()).unwrap()])
        .build()
        .unwrap();
    Api { client: trusting, ..server.api.clone() }.get("/v1/keys").ok();
    assert!(server.client.get(server.url.replace("https", "http")).send().is_err());
}

#[test]
fn the_demo_learns_a_policy_once_and_prints_a_request_that_works() {
    let mut server = Server::with(|command| _ = command.arg("--demo"));
    let line =
        (&mut server.stdout).lines().map(Result::unwrap).find(|line| line.starts_with("curl")).unwrap();
    let quoted: Vec<_> = line.split('\'').collect();
    let (url, key) = (quoted[0].split(' ').nth(1).unwrap(), quoted[1].rsplit(' ').next().unwrap());
    let decision = send(server.client.post(url).bearer_auth(key).body(quoted[5].to_owned())).ok();
    assert_eq!(
        (&decision["band"], &decision["reason"], &decision["version"]),
        (&json!(6), &json!("policy"), &json!(2))
    );
    server.with_key(key).get("/v1/policies").refused(403, "role");
    assert_eq!(server.get("/v1/policies/fuzzy-mls/versions/2").ok()["report"]["examples"], 100);

    let reads = |clearance| json!({"subject.clearance": clearance, "resource.label": "secret", "action.name": "read"});
    assert_eq!(
        ["top-secret", "confidential"]
            .map(|clearance| server.decide("bell-lapadula", reads(clearance))["band"].clone()),
        [0, 1]
    );
    server.all("/v1/jobs").as_array().unwrap().iter().for_each(|job| _ = server.result(job));
    assert_eq!(each(&server.all("/v1/verdicts?kind=misuse"), "attack").len(), 3);
    assert_eq!(each(&server.all("/v1/verdicts?outcome=violation"), "case"), ["103", "104"]);
    let changes = server.all("/v1/changes");
    server.restart(|_| {});
    assert_eq!(server.all("/v1/changes"), changes);
}

#[test]
fn a_second_process_shares_the_database_but_not_the_data_directory() {
    let mut first = defined();
    let clash = riskband()
        .args(["serve", "--listen", "127.0.0.1:0", "--data-dir"])
        .arg(first.data())
        .output()
        .unwrap();
    assert!(String::from_utf8(clash.stderr).unwrap().contains("another Riskband"));

    let second = Server::with(|command| _ = command.env("DATABASE_URL", first.database_url()));
    assert!(!second.data().exists());
    first.serve("docs", SOURCE);
    eventually("the activation to spread", || {
        (second.decide("docs", request(json!({})))["effect"] == "allow").then_some(())
    });
    assert!(each(&first.all("/v1/decisions"), "effect").contains(&json!("allow")));
    drop(second);
    assert!(first.stop(Signal::INT));
    assert!(!first.data().join("postgres/postmaster.pid").exists());
}
