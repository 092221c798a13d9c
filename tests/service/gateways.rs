use std::fs;
use std::net::TcpListener;
use std::process::{Child, Command};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Server, eventually, folder, send, signal, try_send};
use crate::{SOURCE, definition};

#[test]
fn attributes_come_only_from_the_named_headers() {
    let (server, mut definition) = (Server::start(), definition());
    definition["gateway"] = json!({"headers": {"subject.team": "Cookie"}});
    server.put("/v1/policies/docs", definition.clone()).refused(422, "secrets");
    definition["gateway"] = json!({"headers": {
        "subject.clearance": "X-Level", "resource.label": "X-Label", "subject.team": "X-Team", "subject.groups": "X-Groups",
        "context.mfa": "X-Mfa", "subject.id": "X-User", "context.supported_obligations": "X-Can",
    }});
    server.put("/v1/policies/docs", definition).ok();
    server.serve("docs", SOURCE);
    let key = server.with_role("decide").key;
    let check = |method: &str, path: &str, more: &[(&str, &str)]| {
        let request = server
            .with_key("the end user's own")
            .request(method, &format!("/v1/policies/docs/gateway{path}"));
        let usual = [
            ("riskband-key", &*key),
            ("x-level", "5"),
            ("x-team", "red"),
            ("x-groups", "b, a"),
            ("x-mfa", "true"),
        ];
        let reply = send(
            usual.iter().chain(more).fold(request, |request, (name, value)| request.header(*name, *value)),
        );
        let told = ["band", "reason", "mitigations"]
            .map(|name| reply.headers[format!("riskband-{name}")].to_str().unwrap().to_owned());
        (
            format!("{} {}", reply.status, told.join(" ")),
            reply.headers["riskband-decision"].to_str().unwrap().to_owned(),
        )
    };
    let (public, secret) = (("x-label", "public"), ("x-label", "secret"));
    for (method, path, more, expected) in [
        ("GET", "", &[public][..], "200 allow policy "),
        ("DELETE", "/", &[public], "200 allow policy "),
        ("POST", "/an/original/path%ff?with=query", &[public], "200 allow policy "),
        ("GET", "?resource.label=public", &[("resource.label", "public")], "403 deny missing_attribute "),
        ("GET", "", &[public, public], "403 deny invalid_attribute "),
        ("GET", "", &[public, ("x-user", "a"), ("x-user", "b")], "403 deny invalid_attribute "),
        ("GET", "", &[secret], "403 watched unsupported_obligations "),
        ("GET", "", &[secret, ("x-can", "log, step-up")], "200 watched policy step-up"),
    ] {
        assert_eq!(check(method, path, more).0, expected, "{method} {path} {more:?}");
    }
    let logged = server.get(&format!("/v1/decisions/{}", check("GET", "", &[public]).1)).ok();
    assert_eq!(logged["attributes"]["subject.groups"], json!(["a", "b"]));
}

struct Nginx(Child);

impl Drop for Nginx {
    fn drop(&mut self) {
        signal(self.0.id(), Signal::TERM);
        self.0.wait().unwrap();
    }
}

#[test]
fn nginx_guards_a_page_with_the_documented_configuration() {
    let (mut server, home) = (Server::start(), folder());
    send(
        server
            .request("PUT", "/v1/policies/handbook")
            .body(include_str!("../../examples/gateways/handbook.yaml")),
    )
    .ok();
    server.serve(
        "handbook",
        r#"when subject.team == "sales" && action.name == "GET" then allow otherwise deny"#,
    );
    for (user, team) in [("u7", "sales"), ("u8", "legal")] {
        server.put(&format!("/v1/entities/user/{user}"), json!({"properties": {"team": team}})).ok();
    }
    let (address, root) =
        (TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string(), home.path().display());
    let site = include_str!("../../examples/gateways/nginx.conf")
        .replace("127.0.0.1:8000", &address)
        .replace("http://127.0.0.1:8080", &server.url)
        .replace("Key KEY", &format!("Key {}", server.with_role("decide").key))
        .replace("/etc/nginx", &root.to_string())
        .replace("/var/www", &root.to_string());
    let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|name| format!("{name}_temp_path {root}/{name};"))
        .concat();
    let whole =
        format!("daemon off; pid {root}/pid; events {{}} http {{ access_log off; {scratch}\n{site} }}");
    fs::create_dir(home.path().join("handbook")).unwrap();
    for (name, text) in [
        ("nginx.conf", &*whole),
        ("users", "u7:{PLAIN}seven\nu8:{PLAIN}eight\n"),
        ("handbook/page", "the page"),
    ] {
        fs::write(home.path().join(name), text).unwrap();
    }
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    let arguments = ["-c".to_owned(), format!("{root}/nginx.conf"), "-e".to_owned(), format!("{root}/log")];
    let _nginx =
        Nginx(Command::new("nginx").env("PATH", path).args(arguments).spawn().expect("nginx is needed"));

    let client = server.client.clone();
    let get = |user, password| {
        client.get(format!("http://{address}/handbook/page")).basic_auth(user, Some(password))
    };
    let allowed = eventually("nginx", || try_send(get("u7", "seven")).ok());
    assert_eq!((allowed.status, &*allowed.text), (200, "the page"));
    assert_eq!(
        server.get(&format!("/v1/decisions/{}", allowed.headers["riskband-decision"].to_str().unwrap())).ok()
            ["subject"],
        "u7"
    );
    assert_eq!(send(get("u8", "eight")).status, 403);
    assert_eq!(send(get("u8", "eight").header("x-subject-id", "u7")).status, 403);
    assert_eq!(send(get("u7", "eight")).status, 401);
    server.stop(Signal::TERM);
    assert_eq!(send(get("u7", "seven")).status, 500);
}
