//! A place, a span, a log line and a timing for every request.

use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tracing::Instrument;

use super::admission::{DECISIONS, OTHERS};

pub async fn observe(request: Request, next: Next) -> Response {
    let started = Instant::now();
    // The route's pattern, not its path: paths are unbounded, and queries may name people.
    let route = request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str).to_owned();
    let id = super::extract::request_id(request.headers()).unwrap_or_default();
    let span = tracing::info_span!("request", id, method = %request.method(), route);
    // Decisions have a log of their own, and reading changes nothing.
    let decides = route.starts_with("/access/")
        || (route.starts_with("/v1/policies/")
            && ["/decisions", "/gateway"].iter().any(|part| route.contains(part)));
    let routine = decides || request.method() == Method::GET;
    // Probes are answered whatever the load.
    let room = (!["/healthz", "/readyz"].contains(&&*route))
        .then(|| if decides { &DECISIONS } else { &OTHERS }.enter());
    let response = match room.transpose() {
        Ok(_place) => next.run(request).instrument(span.clone()).await,
        Err(problem) => return problem.into_response(),
    };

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
