use std::collections::HashSet;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Api, Reply, Server, each, eventually, folder, riskband, signal, try_send, within};
use crate::{SOURCE, defined, request, table};

/// The promise is one second. This leaves room for a machine that is busy with other tests.
const SOON: u64 = 4;

/// Runs `disturb` under load, and gives the ids of the decisions that were answered.
/// It is handed a function that waits for more answers.
fn under_load(api: Api, disturb: impl FnOnce(&dyn Fn())) -> Vec<Value> {
    let (answered, done) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    std::thread::scope(|scope| {
        for size in [1, 1, 1, 1, 1, 1, 1, 30] {
            let (api, answered, done) = (&api, &answered, &done);
            scope.spawn(move || {
                for _ in (0..100_000).take_while(|_| !done.load(Ordering::Relaxed)) {
                    let body = json!({"requests": vec![json!({"attributes": request(json!({}))}); size]});
                    match try_send(api.request("POST", "/v1/policies/docs/decisions/batch").json(&body)) {
                        Ok(reply) if reply.status == 200 => {
                            answered.lock().unwrap().extend(each(&reply.body["decisions"], "id"))
                        }
                        Ok(reply) => assert_eq!(reply.status, 503),
                        Err(_) => return,
                    }
                }
            });
        }
        let count = || answered.lock().unwrap().len();
        disturb(&|| {
            // The moment differs from run to run, since no seed could fix the processes' timing anyway.
            let wanted = count() + rand::random_range(100..500);
            eventually("answers", || (count() > wanted).then_some(()));
        });
        done.store(true, Ordering::Relaxed);
    });
    answered.into_inner().unwrap()
}

fn assert_logged_once(server: &Server, answered: &[Value]) {
    let spooled = || {
        walkdir::WalkDir::new(server.data().join("spool"))
            .into_iter()
            .flatten()
            .any(|own| own.path().extension().is_some_and(|own| own == "v1"))
    };
    eventually("the spool to drain", || {
        (!spooled() && server.get("/v1/decisions").status == 200).then_some(())
    });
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
        server.upload("/v1/trails", include_str!("../../examples/auth.log")).ok();
        let pid = std::fs::read_to_string(server.data().join("postgres/postmaster.pid")).unwrap();
        signal(pid.lines().next().unwrap().parse().unwrap(), Signal::KILL);
        eventually("the restart", || server.log().contains("starting it again").then_some(()));
        eventually("readiness", || (server.get("/readyz").status == 200).then_some(()));
        more();
    });
    assert_logged_once(&server, &answered);
    assert_eq!(server.all("/v1/trails")[0]["input"]["events"], 15);
}

#[test]
fn a_commit_that_hangs_or_is_killed_is_logged_once() {
    let server = defined();
    server.serve("docs", SOURCE);
    let writer = || {
        let find = "select pid from pg_stat_activity where query like 'copy decisions%' order by backend_start limit 1";
        eventually("the writer", || server.sql(find).parse().ok())
    };
    let answered = under_load(server.api.clone(), |more| {
        more();
        let hung = writer();
        signal(hung, Signal::STOP);
        let resume = Resume(hung);
        eventually("the outage", || server.log().contains("spooling").then_some(()));
        more();
        drop(resume);
        let hung = format!("select from pg_stat_activity where pid = {hung}");
        eventually("it to end", || (server.sql(&format!("select exists ({hung})")) == "f").then_some(()));
        signal(writer(), Signal::KILL);
        more();
    });
    assert_logged_once(&server, &answered);
}

struct Resume(u32);

impl Drop for Resume {
    fn drop(&mut self) {
        signal(self.0, Signal::CONT);
    }
}

/// A server on the Postgres of `owner`, with settings such as `SPOOL_MIB`.
fn replica(owner: &Server, settings: &[(&str, &str)]) -> Server {
    let settings = settings.iter().map(|(name, value)| (format!("RISKBAND_{name}"), value));
    Server::with(|command| _ = command.env("DATABASE_URL", owner.database_url()).envs(settings))
}

fn ask(api: &Api) -> Reply {
    api.post("/v1/policies/docs/decisions", json!({"attributes": request(json!({}))}))
}

#[test]
fn decisions_go_on_without_postgres_and_reach_the_log_once_even_across_a_kill() {
    let mut owner = defined();
    owner.serve("docs", SOURCE);
    let mut server = replica(&owner, &[("OUTAGE_SECONDS", "600")]);
    let answered = under_load(server.api.clone(), |more| {
        more();
        owner.stop(Signal::KILL);
        eventually("the outage", || server.log().contains("spooling").then_some(()));
        more();
        server.get("/readyz").ok();
        server.stop(Signal::KILL);
    });
    server.restart(|_| {});
    server.get("/healthz").ok();
    server.get("/readyz").refused(503, "since the service started");
    ask(&server).refused(503, "Postgres");
    owner.restart(|_| {});
    eventually("readiness", || {
        try_send(server.request("GET", "/readyz")).ok().filter(|reply| reply.status == 200)
    });
    assert_logged_once(&server, &answered);
    assert!(server.get("/metrics").text.contains("riskband_spool_bytes"));
}

#[test]
fn a_review_that_is_opened_without_postgres_waits_for_its_decision() {
    let mut owner = defined();
    owner.serve("docs", &format!("expect subject.team in [\"red\"]\n{SOURCE}"));
    let server = replica(&owner, &[]);
    owner.stop(Signal::KILL);
    eventually("the outage", || {
        (ask(&server).status == 200 && server.log().contains("spooling")).then_some(())
    });
    let doubt = server.decide("docs", request(json!({"subject.team": "green"})));
    owner.restart(|_| {});
    eventually("the review", || {
        (server.get(&format!("/v1/reviews/{}", doubt["review"].as_str().unwrap())).status == 200)
            .then_some(())
    });
}

#[test]
fn nothing_is_allowed_that_cannot_be_recorded_or_on_keys_that_are_too_old() {
    let mut owner = defined();
    owner.serve("docs", SOURCE);
    let (full, brief) = (replica(&owner, &[("SPOOL_MIB", "0")]), replica(&owner, &[("OUTAGE_SECONDS", "2")]));
    owner.stop(Signal::TERM);
    assert_eq!(ask(&full).headers["retry-after"], "1");
    full.get("/readyz").refused(503, "spool is full");
    eventually("the grace to end", || Some(ask(&brief)).filter(|reply| reply.status != 200))
        .refused(503, "outage_seconds");
    brief.get("/readyz").refused(503, "outage_seconds");
    owner.restart(|_| {});
    for server in [full, brief] {
        eventually("decisions", || {
            (server.get("/readyz").status == 200 && ask(&server).status == 200).then_some(())
        });
    }
}

struct Worker(Child);

impl Worker {
    fn start(url: &str) -> Self {
        Self(riskband().arg("worker").env("DATABASE_URL", url).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn replicas_migrate_at_once_and_follow_changes_even_after_their_connections_are_cut() {
    let owner = Server::start();
    owner.sql("create database shared");
    let url = owner.database_url().replace("///postgres", "///shared");
    let _workers = [0; 2].map(|_| Worker::start(&url));
    let start = || Server::with(|command| _ = command.env("DATABASE_URL", &url).args(["--workers", "0"]));
    let [one, other] =
        std::thread::scope(|scope| [0; 2].map(|_| scope.spawn(start)).map(|own| own.join().unwrap()));
    one.put("/v1/policies/docs", crate::definition()).ok();
    for (source, effect) in [("otherwise allow", "allow"), ("otherwise deny", "deny")] {
        let key = one.post("/v1/keys", json!({"name": "k", "roles": ["decide"]})).ok();
        let client = other.with_key(key["key"].as_str().unwrap());
        one.serve("docs", source);
        within(SOON, "the activation", || (ask(&client).body["effect"] == effect).then_some(()));
        owner.sql("select pg_terminate_backend(pid) from pg_stat_activity where datname = 'shared'");
        eventually("a connection", || {
            (one.delete(&format!("/v1/keys/{}", key["id"].as_str().unwrap())).status == 204).then_some(())
        });
        within(SOON, "the revocation", || (ask(&client).status == 401).then_some(()));
    }
    one.upload("/v1/policies/docs/examples", table()).ok();
    one.result(&one.post("/v1/policies/docs/inferences", json!({"evaluations": 2_000})).ok());
}

#[test]
fn a_dead_workers_job_is_finished_by_another_unless_it_keeps_crashing() {
    let server = Server::with(|command| _ = command.args(["--workers", "0"]));
    let mut definition = crate::definition();
    definition["feedback"] = json!({"relearn": false});
    server.put("/v1/policies/docs", definition).ok();
    server.serve("docs", SOURCE);
    server.upload("/v1/policies/docs/examples", table()).ok();
    let [crasher, job] = [0; 2]
        .map(|_| server.post("/v1/policies/docs/inferences", json!({"preset": "paper", "seconds": 6})).ok());
    // Three crashes are behind it, and the kill is its fourth.
    server.sql(&format!("update jobs set attempts = 3 where id = '{}'", crasher["id"].as_str().unwrap()));
    let doomed = [0; 2].map(|_| Worker::start(&server.database_url()));
    let answered = under_load(server.api.clone(), |more| {
        eventually("both to run", || {
            [&crasher, &job].iter().all(|own| server.job(own)["state"] == "running").then_some(())
        });
        more();
        drop(doomed);
        more();
    });
    let _heir = Worker::start(&server.database_url());
    within(30, "both to end", || {
        [&crasher, &job].iter().all(|own| !server.job(own)["finished_at"].is_null()).then_some(())
    });
    assert!(server.job(&crasher)["error"].as_str().unwrap().contains("cut short 4 times"));
    assert_logged_once(&server, &answered);
    eventually("the gauge", || {
        server.get("/metrics").text.contains("riskband_jobs{state=\"failed\"} 1").then_some(())
    });
    assert_eq!(
        (
            server.result(&job)["version"].clone(),
            each(&server.all("/v1/policies/docs/versions"), "version").len()
        ),
        (json!(2), 2)
    );
}

#[test]
fn a_backup_restores_into_a_private_postgres_or_a_database_and_retention_is_a_choice() {
    let server = defined();
    server.serve("docs", SOURCE);
    let (decision, trail) =
        (ask(&server).ok(), server.upload("/v1/trails", include_str!("../../examples/auth.log")).ok());
    let whole = |copy: &Server| {
        assert_eq!(
            (each(&copy.all("/v1/decisions"), "id"), each(&copy.all("/v1/trails"), "id")),
            (vec![decision["id"].clone()], vec![trail["id"].clone()])
        );
        assert_eq!(ask(copy).ok()["version"], 1);
    };
    let (home, data) = (folder(), server.data().display().to_string());
    let shell = |line: String| {
        assert!(
            Command::new("sh").args(["-ec", &line]).current_dir(home.path()).status().unwrap().success(),
            "{line}"
        )
    };
    shell(format!("pg_basebackup -h {data}/postgres -U riskband --checkpoint=fast -D data/postgres"));
    whole(&Server::with(|command| _ = command.current_dir(home.path())));

    let url = server.database_url().replace("///postgres", "///copy");
    server.sql("create database copy");
    shell(format!(
        "pg_dump --format=custom --file=dump '{}'; pg_restore --no-owner --exit-on-error --dbname='{url}' dump",
        server.database_url()
    ));
    let mut copy = Server::with(|command| _ = command.env("DATABASE_URL", &url));
    whole(&copy);
    copy.restart(|command| {
        _ = command.env("RISKBAND_KEEP_DECISIONS_DAYS", "1").env("RISKBAND_KEEP_TRAILS_DAYS", "1e-8")
    });
    eventually("the trail to go", || (copy.all("/v1/trails") == json!([])).then_some(()));
    assert_eq!(each(&copy.all("/v1/decisions"), "id").len(), 2);
    copy.restart(|command| _ = command.env("RISKBAND_KEEP_DECISIONS_DAYS", "1e-8"));
    eventually("the decisions to go", || (copy.all("/v1/decisions") == json!([])).then_some(()));
}

#[test]
fn a_database_that_cannot_hold_every_name_is_refused_at_the_start() {
    let owner = Server::start();
    owner.sql("create database narrow encoding 'LATIN1' template template0");
    let url = owner.database_url().replace("///postgres", "///narrow");
    let output = riskband().arg("worker").env("DATABASE_URL", url).output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("its encoding is LATIN1"));
}

#[test]
fn a_graceful_stop_hands_a_running_job_to_a_separate_worker() {
    let mut server = defined();
    let job = running_job(&server);
    assert!(server.stop(Signal::TERM));
    server.restart(|command| _ = command.args(["--workers", "0"]));
    assert_eq!(server.job(&job)["state"], "queued");
    let mut worker = Worker::start(&server.database_url());
    let job = server.finished(&job);
    signal(worker.0.id(), Signal::TERM);
    assert!(worker.0.wait().unwrap().success());
    assert_eq!(job["result"]["version"], 1);
}
