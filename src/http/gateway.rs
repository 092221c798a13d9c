//! The route for nginx's `auth_request`, Envoy's HTTP `ext_authz` and Traefik's `forwardAuth`.

use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri};
use axum::routing::any;
use utoipa_axum::routes;

use super::access::Client;
use super::extract;
use super::{Reply, Routes, State};
use crate::policy::Effect;

/// Envoy keeps the original request's method, and appends its path.
pub fn routes() -> Routes {
    let (schemas, paths, _) = routes!(check);
    let route = "/v1/policies/{name}/gateway";
    let routes = Routes::new().routes((schemas, paths, any(check)));
    routes.route(&format!("{route}/"), any(check)).route(&format!("{route}/{{*rest}}"), any(check))
}

/// Decide a gateway's request from the headers that the definition names (decide)
///
/// It takes any method, and any further path. The headers `Riskband-Decision`, `-Band`, `-Effect`,
/// `-Reason`, `-Mitigations` and `-Review` describe the decision.
#[utoipa::path(
    get, path = "/v1/policies/{name}/gateway", tag = "decisions", params(("name" = String, Path)),
    responses((status = OK, description = "Allowed"), (status = FORBIDDEN, description = "Denied"))
)]
async fn check(
    Client(caller): Client,
    service: State,
    uri: Uri,
    headers: HeaderMap,
) -> Reply<(StatusCode, HeaderMap)> {
    // The rest of the path is the end user's, and need not even decode.
    let policy = service.live_policy(uri.path().split('/').nth(3).unwrap_or_default())?;
    let values = |name: &str| headers.get_all(name).into_iter().map(HeaderValue::as_bytes);
    let decision = service.check(caller, &policy, values, extract::request_id(&headers)).await?;
    let ruling = &decision.ruling;
    let told = [
        ("cache-control", "no-store"),
        ("riskband-decision", &decision.id.to_string()),
        ("riskband-band", &policy.decider.definition().bands[ruling.band].name),
        ("riskband-effect", ruling.effect.into()),
        ("riskband-reason", ruling.reason.into()),
        // It is sent even when empty, so that it replaces any that the end user sent.
        ("riskband-mitigations", &ruling.mitigations.join(", ")),
        ("riskband-review", &decision.review.map(|review| review.to_string()).unwrap_or_default()),
    ];
    let told = told.into_iter().filter_map(|(name, value)| {
        Some((HeaderName::from_static(name), HeaderValue::from_bytes(value.as_bytes()).ok()?))
    });
    Ok((if ruling.effect == Effect::Deny { StatusCode::FORBIDDEN } else { StatusCode::OK }, told.collect()))
}
