use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Api, Server, each, eventually, riskband, signal, try_send};
use crate::{SOURCE, defined, request, table};

/// Runs `disturb` under load, and gives the ids of the decisions that were answered.
/// It is handed a function that waits for more answers.
fn under_load(api: Api, disturb: impl FnOnce(&dyn Fn())) -> Vec<Value> {
    let (answered, done) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for _ in (0..20_000).take_while(|_| !done.load(Ordering::Relaxed)) {
                    let body = json!({"attributes": request(json!({}))});
                    match try_send(api.request("POST", "/v1/policies/docs/decisions").json(&body)) {
                        Ok(reply) if reply.status == 200 => {
                            answered.lock().unwrap().push(reply.body["id"].clone())
                        }
                        Ok(reply) => assert_eq!(reply.status, 503),
                        Err(_) => return,
                    }
                }
            });
        }
        let count = || answered.lock().unwrap().len();
        disturb(&|| {
            let before = count();
            eventually("answers", || (count() > before + 300).then_some(()));
        });
        done.store(true, Ordering::Relaxed);
    });
    answered.into_inner().unwrap()
}

fn assert_logged_once(server: &Server, answered: &[Value]) {
    let logged = each(&server.all("/v1/decisions?limit=1000"), "id");
    let distinct: HashSet<_> = logged.iter().collect();
    assert_eq!(distinct.len(), logged.len());
    assert!(answered.iter().all(|id| distinct.contains(id)));
}

fn running_job(server: &Server) -> Value {
    server.upload("/v1/policies/docs/examples", table()).ok();
    let job = server.post("/v1/policies/docs/inferences", json!({"preset": "paper", "seconds": 6})).ok();
    eventually("the job to run", || (server.job(&job)["state"] == "running").then_some(()));
    job
}

#[test]
fn a_kill_under_load_loses_no_answered_decision_and_no_job() {
    let mut server = defined();
    server.serve("docs", SOURCE);
    let mut job = Value::Null;
    let answered = under_load(server.api.clone(), |more| {
        more();
        job = running_job(&server);
        server.stop(Signal::KILL);
    });
    server.restart(|_| {});
    assert_eq!(server.job(&job)["state"], "running");
    assert_logged_once(&server, &answered);
    assert_eq!(server.result(&job)["version"], 2);
    assert_eq!(each(&server.all("/v1/policies/docs/versions"), "active"), [false, true]);
}

#[test]
fn a_killed_postgres_comes_back_and_has_every_answered_decision() {
    let server = defined();
    server.serve("docs", SOURCE);
    let answered = under_load(server.api.clone(), |more| {
        more();
        let pid = std::fs::read_to_string(server.data().join("postgres/postmaster.pid")).unwrap();
        signal(pid.lines().next().unwrap().parse().unwrap(), Signal::KILL);
        eventually("the restart", || server.log().contains("starting it again").then_some(()));
        eventually("readiness", || (server.get("/readyz").status == 200).then_some(()));
        more();
    });
    assert_logged_once(&server, &answered);
}

#[test]
fn nothing_is_allowed_that_cannot_be_recorded() {
    let mut owner = defined();
    owner.serve("docs", SOURCE);
    let server = Server::with(|command| _ = command.env("DATABASE_URL", owner.database_url()));
    owner.stop(Signal::TERM);
    server
        .post("/v1/policies/docs/decisions", json!({"attributes": request(json!({}))}))
        .refused(503, "recorded");
    server.get("/readyz").refused(503, "Postgres");
    server.get("/healthz").ok();
    owner.restart(|_| {});
    assert_eq!(server.decide("docs", request(json!({})))["effect"], "allow");
}

#[test]
fn a_graceful_stop_hands_a_running_job_to_a_separate_worker() {
    let mut server = defined();
    let job = running_job(&server);
    assert!(server.stop(Signal::TERM));
    server.restart(|command| _ = command.args(["--workers", "0"]));
    assert_eq!(server.job(&job)["state"], "queued");
    let mut worker = riskband()
        .arg("worker")
        .env("DATABASE_URL", server.database_url())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let job = server.finished(&job);
    signal(worker.id(), Signal::TERM);
    assert!(worker.wait().unwrap().success());
    assert_eq!(job["result"]["version"], 1);
}
