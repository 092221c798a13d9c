use std::sync::mpsc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::harness::{each, eventually};
use crate::{defined, request};

#[test]
fn notices_are_signed_and_tried_again() {
    let (server, runtime, (sender, received)) =
        (defined(), tokio::runtime::Runtime::new().unwrap(), mpsc::channel());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (url, failed) = (
        format!("http://{}/", listener.local_addr().unwrap()),
        std::sync::Arc::new(std::sync::OnceLock::new()),
    );
    let receive = move |headers: HeaderMap, body: String| {
        sender.send((headers, body)).unwrap();
        std::future::ready(if failed.set(()).is_ok() { StatusCode::BAD_GATEWAY } else { StatusCode::OK })
    };
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());

    assert_eq!(server.all("/v1/webhooks"), json!([]));
    server.with_role("review").post("/v1/webhooks", json!({"url": url})).refused(403, "admin");
    server.post("/v1/webhooks", json!({"url": "not an address"})).refused(422, "http");
    let webhook = server.post("/v1/webhooks", json!({"url": url})).ok();
    let secret = BASE64_STANDARD.decode(&webhook["secret"].as_str().unwrap()["whsec_".len()..]).unwrap();
    assert!(!server.get("/v1/webhooks").text.contains("secret"));
    let next = || {
        let (headers, body): (HeaderMap, String) = received.recv_timeout(Duration::from_secs(240)).unwrap();
        let [id, time, signature] = ["webhook-id", "webhook-timestamp", "webhook-signature"]
            .map(|name| headers[name].to_str().unwrap());
        let signer = Hmac::<sha2::Sha256>::new_from_slice(&secret)
            .unwrap()
            .chain_update(format!("{id}.{time}.{body}"));
        signer.verify_slice(&BASE64_STANDARD.decode(&signature["v1,".len()..]).unwrap()).unwrap();
        (id.to_owned(), serde_json::from_str::<Value>(&body).unwrap())
    };

    server.serve("docs", "otherwise uncertain");
    let first = next();
    assert_eq!(
        (&first.1["type"], &first.1["data"]),
        (&json!("candidate.created"), &json!({"policy": "docs", "version": 1}))
    );
    assert_eq!(next(), first);
    let review = [0; 2].map(|_| server.decide("docs", request(json!({})))["review"].clone())[0].clone();
    assert_eq!(next().1["data"], json!({"review": review, "policy": "docs", "cause": "doubt"}));
    server.post(&format!("/v1/reviews/{}/answer", review.as_str().unwrap()), json!({"band": "deny"})).ok();
    assert_eq!(next().1["type"], "review.answered");
    let trail = server.upload("/v1/trails", include_str!("../../examples/auth.log")).ok();
    for _ in 0..2 {
        server.result(
            &server
                .post(
                    "/v1/audits",
                    json!({"kind": "misuse", "trail": trail["id"], "catalogue": "linux-auth"}),
                )
                .ok(),
        );
    }
    assert_eq!(next().1["data"]["new"], 3);
    let deliveries = || server.all(&format!("/v1/webhooks/{}/deliveries", webhook["id"].as_str().unwrap()));
    eventually("all deliveries", || {
        each(&deliveries(), "delivered_at").iter().all(Value::is_string).then_some(())
    });
    assert_eq!(each(&deliveries(), "attempts"), [1, 1, 1, 2]);
}
