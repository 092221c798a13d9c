//! A place, a thread, a span, a log line and a timing for every request.

use std::time::Instant;

use axum::body::HttpBody;
use axum::extract::{MatchedPath, Request};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tracing::Instrument;

use super::Problem;
use super::admission::{DECISIONS, OTHERS, Room, STRANGERS};
use super::console::SIGN_IN;
use crate::service::aside;

/// A longer body takes so long to decide that it would hold up other decisions.
const QUICK_BYTES: u64 = 256 << 10;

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
    let room = match &*route {
        // Probes are answered whatever the load.
        "/healthz" | "/readyz" => None,
        SIGN_IN => Some(&STRANGERS),
        _ => Some(if decides { &DECISIONS } else { &OTHERS }),
    };
    let _place = match room.map(Room::enter).transpose() {
        Ok(place) => place,
        Err(problem) => return problem.into_response(),
    };
    let quick = room.is_none()
        || (decides && request.body().size_hint().upper().is_some_and(|most| most <= QUICK_BYTES));
    let answer = next.run(request).instrument(span.clone());
    let response = match quick {
        true => answer.await,
        false => aside(answer).await.unwrap_or_else(|error| Problem::from(error).into_response()),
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
