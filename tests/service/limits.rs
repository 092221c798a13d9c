//! Keeps `docs/reference.md` true.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use itertools::Itertools;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use crate::harness::{Api, Reply, Server, eventually, folder, riskband, run, send};
use crate::{SOURCE, defined, definition, request};

const REFERENCE: &str = include_str!("../../docs/reference.md");

/// A server that dies if it takes over 4 GiB of address space for data. The client's own timeout caps the time.
fn capped() -> Server {
    let (server, most) = (defined(), Some(4 << 30));
    prlimit(Pid::from_raw(server.child.id() as i32), Resource::Data, Rlimit { current: most, maximum: most })
        .unwrap();
    server.serve("docs", SOURCE);
    server
}

#[track_caller]
fn stated(what: &str, figure: &str) {
    let found = REFERENCE.lines().any(|row| row.starts_with(&format!("| {what}")) && row.contains(figure));
    assert!(found, "{what}: {figure}");
}

/// A connection on which a request's head is sent, but not its body.
fn begin(server: &Api, route: &str, length: usize) -> TcpStream {
    begin_with(server, route, length, "")
}

fn begin_with(server: &Api, route: &str, length: usize, header: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    write!(
        stream,
        "{route} HTTP/1.1\r\nHost: x\r\n{header}Authorization: Bearer {}\r\nContent-Length: {length}\r\n\r\n",
        server.key
    )
    .unwrap();
    stream
}

fn status(mut stream: impl Read) -> String {
    let mut line = [0; 12];
    stream
        .read_exact(&mut line)
        .map_or("closed".to_owned(), |()| String::from_utf8_lossy(&line[9..]).into_owned())
}

#[test]
fn every_setting_and_metric_is_in_the_reference_and_nothing_else() {
    let listed = |section: &str| -> BTreeSet<_> {
        let rows = REFERENCE.split("\n## ").find(|own| own.starts_with(section)).unwrap().lines();
        rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next()).map(str::to_owned).collect()
    };
    let refusal =
        String::from_utf8(riskband().arg("serve").env("RISKBAND_NOTHING", "1").output().unwrap().stderr)
            .unwrap();
    assert_eq!(
        listed("Settings"),
        refusal.split("expected").nth(1).unwrap().split('`').skip(1).step_by(2).map(str::to_owned).collect()
    );
    for (name, value) in include_str!("../../config/riskband.toml")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split_once(" = "))
    {
        assert!(REFERENCE.contains(&format!("| `{name}` | `{}` |", value.trim_matches('"'))), "{name}");
    }
    let sources = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src"))
        .into_iter()
        .flatten()
        .flat_map(|own| std::fs::read_to_string(own.path()));
    let named = |text: String| {
        text.split("metrics::")
            .filter_map(|call| {
                call.split_once("!(")?
                    .1
                    .trim_start()
                    .strip_prefix("\"riskband_")?
                    .split('"')
                    .next()
                    .map(|name| format!("riskband_{name}"))
            })
            .collect_vec()
    };
    assert_eq!(listed("Metrics"), sources.flat_map(named).collect());
    assert!(
        String::from_utf8(run(folder().path(), "completions bash").stdout).unwrap().contains("--only-for")
    );
}

#[test]
fn each_stated_limit_refuses_what_is_past_it() {
    let server = capped();
    for (what, figure, route, mebibytes) in [
        ("A request for decisions", "8 MiB", "POST /v1/policies/docs/decisions", 8),
        ("A definition, version", "32 MiB", "PUT /v1/policies/docs", 32),
        ("An upload of examples", "512 MiB", "POST /v1/policies/docs/examples", 512),
        ("A trail's file", "16 GiB", "POST /v1/trails", 16 << 10),
        ("A purpose model", "768 MiB", "PUT /v1/purpose-models/m", 768),
        ("A file of entities", "2 GiB", "POST /v1/entities", 2 << 10),
    ] {
        stated(what, figure);
        assert_eq!(status(begin(&server, route, (mebibytes << 20) + 1)), "413", "{route}");
    }

    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    member.write_all(&vec![b'a'; 8 << 20]).unwrap();
    let (typed, infer) = (
        |source: String| server.post("/v1/policies/docs/versions", json!({"source": source})),
        |settings| server.post("/v1/policies/docs/inferences", settings),
    );
    let model = |purposes: Vec<String>, reward: String| {
        let transition = json!({"state": "a", "action": "b", "to": {"a": 1}, "rewards": {"0": reward}});
        server.put(
            "/v1/purpose-models/m",
            json!({"discount": 0.5, "purposes": purposes, "transitions": [transition]}),
        )
    };
    let mut wide = definition();
    wide["attributes"] = (0..1_001).map(|name| (format!("a{name}"), json!({"type": "number"}))).collect();
    let deep = |open: &str, close: &str| open.repeat(100_000) + "1" + &close.repeat(100_000);
    let refusals: [(&str, &str, Reply); 12] = [
        (
            "A request for decisions",
            "1,000",
            server.post(
                "/v1/policies/docs/decisions/batch",
                json!({"requests": vec![json!({"attributes": {}}); 1_001]}),
            ),
        ),
        (
            "A request for decisions",
            "1,024",
            server.post(
                "/v1/policies/docs/decisions",
                json!({"attributes": {}, "reference": "x".repeat(1_025)}),
            ),
        ),
        ("A trail's file", "500", server.upload("/v1/trails", member.finish().unwrap().repeat(20))),
        ("A definition |", "1,000", server.put("/v1/policies/docs", wide)),
        ("A version", "10,000", typed("when context.mfa then allow\n".repeat(10_001) + "otherwise deny")),
        ("A version", "64", typed(format!("otherwise score {}", deep("(", ")")))),
        (
            "A grammar",
            "1,000",
            infer(json!({"grammar": (0..1_001).map(|rule| format!("<r{rule}> ::= 1\n")).join("")})),
        ),
        ("An inference", "86,400", infer(json!({"seconds": 86_401}))),
        ("An inference", "1,000,000,000", infer(json!({"evaluations": 1_000_000_001}))),
        ("A purpose model", "64", model((0..65).map(|name| name.to_string()).collect(), "1".into())),
        ("A purpose model", "1,000", model(vec!["0".into()], "1".repeat(1_001))),
        ("Questions", "1,000", server.post("/v1/policies/docs/questions", json!({"count": 1_001}))),
    ];
    for (what, figure, reply) in refusals {
        stated(what, figure);
        reply.refused(422, &figure.replace(',', ""));
    }
    for (method, route) in [
        ("PUT", "policies/docs"),
        ("PUT", "catalogues/c"),
        ("PUT", "purpose-models/m"),
        ("POST", "entities"),
        ("POST", "trails"),
        ("POST", "policies/docs/examples"),
    ] {
        for body in [deep("[", "]"), deep("{\"a\": ", "}"), deep("{a: ", "}")] {
            assert!(
                [400, 422].contains(&send(server.request(method, &format!("/v1/{route}")).body(body)).status),
                "{route}"
            );
        }
    }
    send(server.request("PUT", "/v1/catalogues/c").body(deep("{a: ", "}"))).refused(422, "nested too deeply");
    assert_eq!(server.decide("docs", request(json!({})))["effect"], "allow");
}

#[test]
fn too_many_rows_or_states_are_refused_and_nothing_is_stored() {
    let server = capped();
    let narrow = json!({"attributes": {"a": {"type": "number"}}, "bands": definition()["bands"]});
    server.put("/v1/policies/narrow", narrow).ok();
    stated("Examples in a file", "5 million");
    let rows = "a,band\n".to_owned() + &"1,allow\n".repeat(5_000_001);
    server.upload("/v1/policies/narrow/examples", rows).refused(422, "5000000");
    assert_eq!(server.all("/v1/policies/narrow/examples"), json!([]));

    stated("A purpose model", "20 million states");
    let transition = |from: u32| {
        let to = (1_000 * from + 1..=1_000 * (from + 1)).map(|state| format!("\"{state}\":0")).join(",");
        format!(r#"{{"state": "0", "action": "{from}", "to": {{"0": 1, {to}}}}}"#)
    };
    let transitions = (0..20_000).map(transition).join(",");
    let model = format!(r#"{{"discount": 0.5, "purposes": ["p"], "transitions": [{transitions}]}}"#);
    send(server.request("PUT", "/v1/purpose-models/m").body(model)).refused(422, "20000000 states");
    server.get("/v1/purpose-models/m").refused(404, "m");
    assert_eq!(server.decide("docs", request(json!({})))["effect"], "allow");
}

#[test]
fn overload_is_refused_with_retry_after_and_slow_clients_time_out() {
    let (server, almost) = (capped(), vec![b' '; (8 << 20) - 1]);
    let connect = || TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    let (silent, mut halfway) = (connect(), connect());
    halfway.write_all(b"GET /healthz HTTP/1.1\r\nHo").unwrap();
    // This could also be the start of HTTP/2.
    let mut undecided = connect();
    undecided.write_all(b"P").unwrap();
    // Stalled uploads and a busy inference leave decisions alone.
    server.upload("/v1/policies/docs/examples", crate::table()).ok();
    let job = server.post("/v1/policies/docs/inferences", json!({"preset": "paper", "seconds": 5})).ok();
    eventually("the job to start", || (server.job(&job)["state"] != "queued").then_some(()));
    let uploads = [0; 2].map(|_| begin(&server, "POST /v1/trails", 1_000));
    server.decide("docs", request(json!({})));

    let hog = || {
        Some(begin(&server, "POST /v1/policies/docs/decisions", 8 << 20))
            .filter(|mut stream| stream.write_all(&almost).is_ok())
    };
    let mut hogs = (0..7).filter_map(|_| hog()).collect_vec();
    let large = json!({"attributes": request(json!({})), "padding": " ".repeat(30_000)});
    let refused = eventually("overload", || {
        // A probe that overtakes a hog's last bytes gets the hog refused instead.
        hogs.extend(hog());
        std::thread::sleep(Duration::from_millis(300));
        Some(server.post("/v1/policies/docs/decisions", large.clone())).filter(|reply| reply.status != 200)
    });
    assert_eq!((refused.status, refused.headers["retry-after"].to_str().unwrap()), (503, "1"));
    server.get("/healthz").ok();

    assert_eq!(uploads.map(status), ["408"; 2]);
    assert!(hogs.into_iter().map(status).all(|status| ["408", "503", "closed"].contains(&&*status)));
    for stream in [silent, halfway, undecided] {
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        (&stream).read_to_end(&mut Vec::new()).unwrap();
    }
    let answer: Value = server.post("/v1/policies/docs/decisions", large).ok();
    assert_eq!(answer["effect"], "allow");
}

#[test]
fn a_slow_body_does_not_outlast_its_key_and_strangers_take_no_room_from_keys() {
    let server = capped();
    let key = server.post("/v1/keys", json!({"name": "k", "roles": ["admin"]})).ok();
    let bodies = [
        ("POST /v1/keys", json!({"name": "heir", "roles": ["admin"]}).to_string()),
        ("POST /v1/policies/docs/decisions", json!({"attributes": request(json!({}))}).to_string()),
    ];
    let begun = bodies.map(|(route, body)| {
        let mut stream = begin_with(
            &server.with_key(key["key"].as_str().unwrap()),
            route,
            body.len(),
            "Expect: 100-continue\r\n",
        );
        // The server asks for the body once the key has passed.
        assert_eq!(status(&mut stream), "100");
        stream.read_exact(&mut [0; " Continue\r\n\r\n".len()]).unwrap();
        (stream, body)
    });
    let _strangers = [0; 600].map(|_| begin(&server, "POST /console/sign-in", 100));
    eventually("the room to fill", || {
        (server.upload("/console/sign-in", "key=a").status == 503).then_some(())
    });
    server.delete(&format!("/v1/keys/{}", key["id"].as_str().unwrap())).ok();
    for (mut stream, body) in begun {
        let _ = stream.write_all(body.as_bytes());
        assert_eq!(status(stream), "401");
    }
    assert_eq!(
        (server.all("/v1/keys").as_array().unwrap().len(), server.all("/v1/decisions")),
        (2, json!([]))
    );
}

#[test]
fn large_values_are_bounded_by_their_bytes_and_hold_up_no_decision() {
    let (server, large) = (capped(), "x".repeat(1_000_000));
    let evaluation = json!({
        "subject": {"type": "user", "id": "a"}, "action": {"name": "read"}, "resource": {"type": "doc", "id": "1"},
        "context": {"unused": large}, "evaluations": vec![json!({}); 40],
    });
    stated("A request for decisions", "32 MiB of properties");
    server.post("/access/v1/evaluations", evaluation).refused(400, "32 MiB");

    for id in 0..20 {
        server.decide("docs", request(json!({"subject.team": large})));
        server.put(&format!("/v1/entities/user/{id}"), json!({"properties": {"team": large}})).ok();
    }
    stated("A page", "16 MiB");
    for list in ["/v1/decisions", "/v1/entities/user"] {
        assert_eq!(server.get(list).ok()["items"].as_array().unwrap().len(), 17);
        assert_eq!(server.all(list).as_array().unwrap().len(), 20);
    }

    let line = "2026-06-01T10:00:00Z h sshd[1]: Failed password for ann from 192.0.2.1 port 22 ssh2\n";
    std::thread::scope(|scope| {
        let upload = scope.spawn(|| server.upload("/v1/trails", line.repeat(1_000_000)).ok());
        let decided = std::iter::repeat_with(|| server.decide("docs", request(json!({}))));
        assert!(decided.take_while(|_| !upload.is_finished()).count() > 20);
    });
}
