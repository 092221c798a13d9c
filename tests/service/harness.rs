//! Runs the real program, with a private Postgres, and talks to it.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::time::{Duration, Instant};

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const ADMIN: &str = "an-admin-key-that-only-tests-use";

pub fn riskband() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_riskband"));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.envs(std::env::var_os("RISKBAND_POSTGRES_BIN").map(|bin| ("RISKBAND_POSTGRES_BIN", bin)));
    command
}

/// A folder that Postgres's user can pass through when the tests run as root.
pub fn folder() -> TempDir {
    let folder = TempDir::new_in("/tmp").unwrap();
    fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
    folder
}

/// Runs a command line, split at spaces, in `folder`.
pub fn run(folder: &Path, line: &str) -> Output {
    riskband().current_dir(folder).args(line.split(' ')).output().unwrap()
}

pub fn run_json(folder: &Path, line: &str) -> Value {
    let output = run(folder, &format!("{line} --json"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
pub fn eventually<T>(what: &str, attempt: impl FnMut() -> Option<T>) -> T {
    within(240, what, attempt)
}

#[track_caller]
pub fn within<T>(seconds: u64, what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(started.elapsed().as_secs() < seconds, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// One field of every item of an array.
pub fn each(items: &Value, field: &str) -> Vec<Value> {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{}: {}", self.status, self.text);
        self.body
    }

    #[track_caller]
    pub fn refused(self, status: u16, naming: &str) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert!(self.body["detail"].as_str().unwrap().contains(naming), "{}", self.text);
        self.body
    }
}

/// A client with one key.
#[derive(Clone)]
pub struct Api {
    pub client: Client,
    pub url: String,
    pub key: String,
}

pub fn client() -> reqwest::blocking::ClientBuilder {
    #[allow(deprecated, reason = "the server uses this provider too")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().timeout(Duration::from_secs(240))
}

pub fn try_send(request: RequestBuilder) -> reqwest::Result<Reply> {
    let response = request.send()?;
    let (status, headers, text) = (response.status().as_u16(), response.headers().clone(), response.text()?);
    Ok(Reply { status, headers, body: serde_json::from_str(&text).unwrap_or_default(), text })
}

pub fn send(request: RequestBuilder) -> Reply {
    try_send(request).unwrap()
}

impl Api {
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.client.request(method.parse().unwrap(), format!("{}{path}", self.url)).bearer_auth(&self.key)
    }

    pub fn get(&self, path: &str) -> Reply {
        send(self.request("GET", path))
    }

    pub fn delete(&self, path: &str) -> Reply {
        send(self.request("DELETE", path))
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        send(self.request("POST", path).json(&body))
    }

    pub fn put(&self, path: &str, body: Value) -> Reply {
        send(self.request("PUT", path).json(&body))
    }

    pub fn upload(&self, path: &str, bytes: impl Into<Vec<u8>>) -> Reply {
        send(self.request("POST", path).body(bytes.into()))
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self { key: key.to_owned(), ..self.clone() }
    }

    pub fn with_role(&self, role: &str) -> Self {
        self.with_key(
            self.post("/v1/keys", json!({"name": role, "roles": [role]})).ok()["key"].as_str().unwrap(),
        )
    }

    /// The items of every page of a list.
    pub fn all(&self, path: &str) -> Value {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let page =
                self.get(&format!("{path}{}{cursor}", if path.contains('?') { '&' } else { '?' })).ok();
            items.extend(page["items"].as_array().unwrap().clone());
            let Some(next) = page["next"].as_str() else { return items.into() };
            cursor = format!("cursor={next}");
        }
    }

    pub fn job(&self, job: &Value) -> Value {
        self.get(&format!("/v1/jobs/{}", job["id"].as_str().unwrap())).ok()
    }

    pub fn finished(&self, job: &Value) -> Value {
        eventually("the job to end", || Some(self.job(job)).filter(|job| !job["finished_at"].is_null()))
    }

    #[track_caller]
    pub fn result(&self, job: &Value) -> Value {
        let job = self.finished(job);
        assert_eq!(job["state"], "succeeded", "{job}");
        job["result"].clone()
    }

    pub fn activate(&self, policy: &str, version: &Value) -> Value {
        self.put(&format!("/v1/policies/{policy}/active"), json!({"version": version})).ok()
    }

    /// Adds a typed version and activates it.
    pub fn serve(&self, policy: &str, source: &str) -> Value {
        let version =
            self.post(&format!("/v1/policies/{policy}/versions"), json!({"source": source})).ok()["version"]
                .clone();
        self.activate(policy, &version);
        version
    }

    pub fn decide(&self, policy: &str, attributes: Value) -> Value {
        self.post(&format!("/v1/policies/{policy}/decisions"), json!({"attributes": attributes})).ok()
    }
}

pub struct Server {
    pub api: Api,
    pub child: Child,
    pub stdout: BufReader<ChildStdout>,
    command: Command,
    pub home: TempDir,
}

impl std::ops::Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

fn launch(command: &mut Command, home: &Path) -> (Child, BufReader<ChildStdout>, String) {
    let log = File::options().create(true).append(true).open(home.join("log")).unwrap();
    let mut child = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
    let (mut stdout, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    stdout.read_line(&mut line).unwrap();
    assert!(line.contains("listening"), "{}", fs::read_to_string(home.join("log")).unwrap());
    (child, stdout, line.split_whitespace().last().unwrap().to_owned())
}

impl Server {
    pub fn start() -> Self {
        Self::with(|_| {})
    }

    pub fn with(adjust: impl FnOnce(&mut Command)) -> Self {
        let (home, mut command) = (folder(), riskband());
        command.current_dir(home.path()).args(["serve", "--listen", "127.0.0.1:0", "--data-dir", "data"]);
        adjust(command.env("RISKBAND_ADMIN_KEY", ADMIN));
        let (child, stdout, url) = launch(&mut command, home.path());
        Self {
            api: Api { client: client().build().unwrap(), url, key: ADMIN.to_owned() },
            child,
            stdout,
            command,
            home,
        }
    }

    pub fn data(&self) -> PathBuf {
        self.home.path().join("data")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.home.path().join("log")).unwrap()
    }

    pub fn database_url(&self) -> String {
        format!("postgres:///postgres?user=riskband&host={}", self.data().join("postgres").display())
    }

    /// The rows, one on each line.
    pub fn sql(&self, statement: &str) -> String {
        let output = Command::new("psql").args([&self.database_url(), "-XAtc", statement]).output().unwrap();
        assert!(output.status.success(), "{statement}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Whether it ended well.
    pub fn stop(&mut self, with: Signal) -> bool {
        if self.child.try_wait().unwrap().is_none() {
            signal(self.child.id(), with);
        }
        self.child.wait().unwrap().success()
    }

    pub fn restart(&mut self, adjust: impl FnOnce(&mut Command)) {
        self.stop(Signal::TERM);
        adjust(&mut self.command);
        (self.child, self.stdout, self.api.url) = launch(&mut self.command, self.home.path());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop(Signal::TERM);
    }
}
