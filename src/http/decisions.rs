//! Decisions and their log.

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::access::{Auditor, Client};
use super::extract::{Path, Query, Requests};
use super::{Reply, Routes, State, csv_download};
use crate::input::document;
use crate::service::{Asked, Decision, Explanation, Name};
use crate::store::Page;
use crate::store::decisions::{DecisionFilter, LoggedDecision};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(decide))
        .routes(routes!(decide_batch))
        .routes(routes!(search_decisions))
        .routes(routes!(export_decisions))
        .routes(routes!(explain))
}

/// Decide a request (decide)
///
/// The answer leaves only after its record is committed. Treat anything but 200 as a deny.
#[utoipa::path(
    post, path = "/v1/policies/{name}/decisions", tag = "decisions",
    params(("name" = String, Path)),
    request_body = Asked,
    responses((status = OK, body = Decision))
)]
async fn decide(
    Client(caller): Client,
    service: State,
    Path(name): Path<Name>,
    Requests(body): Requests,
) -> Reply<Response> {
    let (policy, asked) = (service.live_policy(&name)?, [document::json::<Asked>(&body)?]);
    Ok(Json(service.decide(caller, &policy, &asked).await?.first()).into_response())
}

#[derive(Deserialize, ToSchema)]
struct Batch<'a> {
    #[serde(borrow)]
    #[schema(max_items = 1000)]
    requests: Vec<Asked<'a>>,
}

#[derive(Serialize, ToSchema)]
struct Decisions<'a> {
    decisions: Vec<Decision<'a>>,
}

/// Decide up to 1,000 requests, in order and with one version (decide)
#[utoipa::path(
    post, path = "/v1/policies/{name}/decisions/batch", tag = "decisions",
    params(("name" = String, Path)),
    request_body = Batch,
    responses((status = OK, body = Decisions))
)]
async fn decide_batch(
    Client(caller): Client,
    service: State,
    Path(name): Path<Name>,
    Requests(body): Requests,
) -> Reply<Response> {
    let (policy, batch) = (service.live_policy(&name)?, document::json::<Batch>(&body)?);
    Ok(Json(Decisions { decisions: service.decide(caller, &policy, &batch.requests).await? }).into_response())
}

/// Search the decision log, newest first (audit)
#[utoipa::path(
    get, path = "/v1/decisions", tag = "decisions",
    params(DecisionFilter),
    responses((status = OK, body = Page<LoggedDecision>))
)]
async fn search_decisions(
    _: Auditor,
    service: State,
    Query(filter): Query<DecisionFilter>,
) -> Reply<Json<Page<LoggedDecision>>> {
    Ok(Json(service.decisions(&filter).await?))
}

/// Export all decisions that fit the filters, as CSV (audit)
#[utoipa::path(
    get, path = "/v1/decisions/export", tag = "decisions", params(DecisionFilter),
    responses((status = OK, body = String, content_type = "text/csv"))
)]
async fn export_decisions(
    Auditor(caller): Auditor,
    service: State,
    Query(filter): Query<DecisionFilter>,
) -> Reply<Response> {
    Ok(csv_download("decisions", service.0.export_decisions(caller, filter).await?))
}

/// Explain a decision: its attributes, its version and the rule that fired (audit)
#[utoipa::path(
    get, path = "/v1/decisions/{id}", tag = "decisions",
    params(("id" = Uuid, Path)),
    responses((status = OK, body = Explanation))
)]
async fn explain(_: Auditor, service: State, Path(id): Path<Uuid>) -> Reply<Json<Explanation>> {
    Ok(Json(service.explain(id).await?))
}
