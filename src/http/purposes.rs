//! Purpose models.

use axum::Json;
use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::access::Auditor;
use super::extract::{self, Document, MIB, Path, Query};
use super::jobs::accepted;
use super::{Reply, Routes, State, Which};
use crate::purpose::Method;
use crate::service::{Audited, Behaviours, Name, NewDraft};
use crate::store::Page;
use crate::store::jobs::Job;
use crate::store::models::StoredModel;

pub const MAX_MODEL: usize = 768 * MIB;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_models))
        .routes(routes!(put_model, get_model))
        .routes(routes!(get_model_source))
        .routes(routes!(get_solution))
        .routes(routes!(audit_behaviours))
        .routes(routes!(start_draft))
}

/// List the latest version of each purpose model (audit)
#[utoipa::path(
    get, path = "/v1/purpose-models", tag = "purposes",
    responses((status = OK, body = Page<StoredModel>))
)]
async fn list_models(_: Auditor, service: State) -> Reply<Json<Page<StoredModel>>> {
    Ok(Json(service.models().await?))
}

/// Store a version of a purpose model, and solve it (audit)
#[utoipa::path(
    put, path = "/v1/purpose-models/{name}", tag = "purposes", params(("name" = String, Path)),
    request_body(content((Object = "application/json"), (String = "application/yaml"))),
    responses((status = OK, body = StoredModel))
)]
async fn put_model(
    Auditor(caller): Auditor,
    service: State,
    Path(name): Path<Name>,
    body: Body,
) -> Reply<Json<StoredModel>> {
    Ok(Json(service.put_model(caller, &name, extract::read(body, MAX_MODEL).await?).await?))
}

/// Describe a purpose model (audit)
#[utoipa::path(
    get, path = "/v1/purpose-models/{name}", tag = "purposes", params(("name" = String, Path), Which),
    responses((status = OK, body = StoredModel))
)]
async fn get_model(
    _: Auditor,
    service: State,
    Path(name): Path<Name>,
    Query(which): Query<Which>,
) -> Reply<Json<StoredModel>> {
    Ok(Json(service.model(&name, which.version).await?))
}

/// Read a purpose model's text, as it was stored (audit)
#[utoipa::path(
    get, path = "/v1/purpose-models/{name}/source", tag = "purposes", params(("name" = String, Path), Which),
    responses((status = OK, body = String, content_type = "text/plain"))
)]
async fn get_model_source(
    _: Auditor,
    service: State,
    Path(name): Path<Name>,
    Query(which): Query<Which>,
) -> Reply<impl IntoResponse> {
    Ok((
        [(header::CONTENT_TYPE, "text/plain; charset=utf-8")],
        service.model_source(&name, which.version).await?,
    ))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Solving {
    /// The default is the latest.
    version: Option<i32>,
    #[serde(default)]
    #[param(inline)]
    method: Method,
}

/// Read V*, Q* and the optimal actions, by purpose and state (audit)
#[utoipa::path(
    get, path = "/v1/purpose-models/{name}/solution", tag = "purposes", params(("name" = String, Path), Solving),
    responses((status = OK, body = Object))
)]
async fn get_solution(
    _: Auditor,
    service: State,
    Path(name): Path<Name>,
    Query(how): Query<Solving>,
) -> Reply<impl IntoResponse> {
    Ok((
        [(header::CONTENT_TYPE, "application/json")],
        service.solution(&name, how.version, how.method).await?,
    ))
}

/// Audit the behaviours in the request, and store the verdicts (audit)
#[utoipa::path(
    post, path = "/v1/purpose-models/{name}/audit", tag = "purposes", params(("name" = String, Path)),
    request_body = Behaviours,
    responses((status = OK, body = Audited))
)]
async fn audit_behaviours(
    Auditor(caller): Auditor,
    service: State,
    Path(name): Path<Name>,
    Document(behaviours): Document<Behaviours>,
) -> Reply<Json<Audited>> {
    Ok(Json(service.audit_behaviours(caller, &name, behaviours).await?))
}

/// Draft a new version of a purpose model from a trail (audit)
#[utoipa::path(
    post, path = "/v1/purpose-models/{name}/drafts", tag = "purposes", params(("name" = String, Path)),
    request_body = NewDraft,
    responses((status = ACCEPTED, body = Job))
)]
async fn start_draft(
    Auditor(caller): Auditor,
    service: State,
    Path(name): Path<Name>,
    Document(draft): Document<NewDraft>,
) -> Reply<Response> {
    Ok(accepted(service.start_draft(caller, name, draft).await?))
}
