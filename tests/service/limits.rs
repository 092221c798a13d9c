//! Keeps `docs/reference.md` true.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use itertools::Itertools;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use crate::harness::{Reply, Server, eventually, folder, riskband, run, send};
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

/// A connection on which a request's head is sent, but not its body.
fn begin(server: &Server, route: &str, length: usize) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    write!(
        stream,
        "{route} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\nContent-Length: {length}\r\n\r\n",
        server.key
    )
    .unwrap();
    stream
}

fn status(mut stream: TcpStream) -> String {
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
    let stated = |what: &str, figure: &str| {
        assert!(
            REFERENCE.lines().any(|row| row.starts_with(&format!("| {what}")) && row.contains(figure)),
            "{what}: {figure}"
        );
    };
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
fn overload_is_refused_with_retry_after_and_slow_clients_time_out() {
    let (server, almost) = (capped(), vec![b' '; (8 << 20) - 1]);
    let connect = || TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    let (silent, mut halfway) = (connect(), connect());
    halfway.write_all(b"GET /healthz HTTP/1.1\r\nHo").unwrap();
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
    for stream in [silent, halfway] {
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        (&stream).read_to_end(&mut Vec::new()).unwrap();
    }
    let answer: Value = server.post("/v1/policies/docs/decisions", large).ok();
    assert_eq!(answer["effect"], "allow");
}
