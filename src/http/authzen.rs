//! The OpenID AuthZEN Authorization API 1.0.

use std::collections::BTreeSet;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::Client;
use super::extract;
use super::{Problem, PublicUrl, Reply, Routes, State};
use crate::input::authzen::{Evaluation, Evaluations, Semantic};
use crate::input::document;
use crate::input::json::OnlyObject;
use crate::service::{Caller, Evaluated};

const WELL_KNOWN: &str = "/.well-known/authzen-configuration";

pub fn routes(public_url: PublicUrl) -> Routes {
    Routes::new()
        .routes(routes!(metadata))
        .route(&format!("{WELL_KNOWN}/{{*path}}"), axum::routing::get(metadata))
        .layer(Extension(public_url))
        .routes(routes!(evaluation))
        .routes(routes!(evaluations))
}

async fn read(headers: &HeaderMap, body: Body) -> Reply<Bytes> {
    let media_type =
        headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    if !media_type.is_some_and(|own| own.trim().eq_ignore_ascii_case("application/json")) {
        return Err(Problem::new(StatusCode::BAD_REQUEST, "send the body as application/json"));
    }
    extract::requests(body).await
}

#[derive(Serialize)]
struct Answers<'a> {
    evaluations: Vec<Evaluated<'a>>,
}

async fn answer(
    caller: Caller,
    service: State,
    headers: &HeaderMap,
    body: Body,
    batch: bool,
) -> Reply<Response> {
    let (body, governors) = (read(headers, body).await?, service.governors());
    let OnlyObject(defaults) = document::json::<OnlyObject<Evaluation>>(&body)?;
    let rest: Option<Evaluations> = batch.then(|| document::json(&body)).transpose()?;
    let items: Vec<_> =
        rest.iter().flat_map(|rest| &rest.evaluations).flatten().map(|item| &item.0).collect();
    let semantic = rest
        .as_ref()
        .and_then(|rest| rest.options.as_ref()?.0.evaluations_semantic)
        .unwrap_or(Semantic::ExecuteAll);
    let evaluations = service
        .evaluate(caller, &governors, &defaults, (&items, semantic), extract::request_id(headers))
        .await?;
    Ok(if items.is_empty() {
        Json(evaluations.first()).into_response()
    } else {
        Json(Answers { evaluations }).into_response()
    })
}

/// Decide an AuthZEN request (decide)
#[utoipa::path(
    post, path = "/access/v1/evaluation", tag = "authzen", request_body = Evaluation,
    responses((status = OK, body = Evaluated))
)]
async fn evaluation(
    Client(caller): Client,
    service: State,
    headers: HeaderMap,
    body: Body,
) -> Reply<Response> {
    answer(caller, service, &headers, body, false).await.map_err(Problem::bad_request)
}

/// Describes a batch, which is read in two parts.
#[derive(Serialize, ToSchema)]
struct AuthzenBatch {
    #[serde(flatten)]
    #[schema(value_type = Evaluation)]
    defaults: (),
    #[serde(flatten)]
    #[schema(value_type = Evaluations)]
    rest: (),
}

/// Decide up to 1,000 AuthZEN requests (decide)
///
/// Without `evaluations`, it answers as the route for one request does.
#[utoipa::path(
    post, path = "/access/v1/evaluations", tag = "authzen", request_body = AuthzenBatch,
    responses((status = OK, body = Object, description = "`evaluations`, a list of decisions"))
)]
async fn evaluations(
    Client(caller): Client,
    service: State,
    headers: HeaderMap,
    body: Body,
) -> Reply<Response> {
    answer(caller, service, &headers, body, true).await.map_err(Problem::bad_request)
}

#[derive(Serialize, ToSchema)]
#[schema(as = AuthzenMetadata)]
struct Metadata {
    policy_decision_point: String,
    access_evaluation_endpoint: String,
    access_evaluations_endpoint: String,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    supported_obligations: BTreeSet<String>,
}

/// Where AuthZEN's routes are, by the setting `public_url`
#[utoipa::path(
    get, path = "/.well-known/authzen-configuration", tag = "authzen", security(),
    responses((status = OK, body = Metadata))
)]
async fn metadata(
    service: State,
    Extension(PublicUrl(base)): Extension<PublicUrl>,
    uri: Uri,
) -> Reply<Json<Metadata>> {
    // A base address with a path has its metadata below the well-known one.
    let (asked, own) = (&uri.path()[WELL_KNOWN.len()..], base.splitn(4, '/').nth(3));
    if !asked.is_empty() && asked.strip_prefix('/') != own {
        return Err(Problem::new(StatusCode::NOT_FOUND, "there is no decision point at that path"));
    }
    Ok(Json(Metadata {
        access_evaluation_endpoint: format!("{base}/access/v1/evaluation"),
        access_evaluations_endpoint: format!("{base}/access/v1/evaluations"),
        policy_decision_point: base.to_string(),
        supported_obligations: service.obligation_types(),
    }))
}
