//! A span, a log line and a timing for every request.

use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use tracing::Instrument;

pub async fn observe(request: Request, next: Next) -> Response {
    let started = Instant::now();
    // The route's pattern, not its path: paths are unbounded, and queries may name people.
    let route = request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str).to_owned();
    let id = request.headers().get("x-request-id").and_then(|id| id.to_str().ok()).unwrap_or_default();
    let span = tracing::info_span!("request", id, method = %request.method(), route);
    // Decisions have a log of their own, and reading changes nothing.
    let routine = request.method() == Method::GET
        || ["/decisions", "/access/", "/gateway"].iter().any(|part| route.contains(part));
    let response = next.run(request).instrument(span.clone()).await;

    let (status, seconds) = (response.status(), started.elapsed().as_secs_f64());
    // A gateway's denial is a decision like any other.
    if routine && (status.as_u16() < 400 || response.headers().contains_key("riskband-decision")) {
        tracing::debug!(parent: &span, status = status.as_u16(), seconds, "answered");
    } else {
        tracing::info!(parent: &span, status = status.as_u16(), seconds, "answered");
    }
    metrics::histogram!("riskband_http_request_seconds", "route" => route, "status" => status.as_str().to_owned()).record(seconds);
    response
}
