//! Health, readiness and metrics.

use axum::Extension;
use axum::http::header;
use axum::response::IntoResponse;
use metrics_exporter_prometheus::PrometheusHandle;
use utoipa_axum::routes;

use super::access::Anyone;
use super::{Reply, Routes, State};

pub fn routes(recorder: PrometheusHandle) -> Routes {
    Routes::new()
        .routes(routes!(health))
        .routes(routes!(ready))
        .routes(routes!(metrics))
        .layer(Extension(recorder))
}

/// Whether the process is alive
#[utoipa::path(
    get, path = "/healthz", tag = "operations", security(()),
    responses((status = OK, body = String))
)]
async fn health() -> &'static str {
    "ok\n"
}

/// Whether decisions can be given and recorded
#[utoipa::path(
    get, path = "/readyz", tag = "operations", security(()),
    responses((status = OK, body = String))
)]
async fn ready(service: State) -> Reply<&'static str> {
    service.check_ready()?;
    Ok("ready\n")
}

/// Prometheus metrics, for any key
#[utoipa::path(get, path = "/metrics", tag = "operations", responses((status = OK, body = String)))]
async fn metrics(_: Anyone, Extension(recorder): Extension<PrometheusHandle>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], recorder.render())
}
