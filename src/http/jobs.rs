//! Inferences, and jobs of any kind.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;
use uuid::Uuid;

use super::access::{Reviewer, Staff};
use super::extract::{Document, Path, Query};
use super::{Pages, Reply, Routes, State};
use crate::evolve::Settings;
use crate::service::Name;
use crate::store::jobs::Job;
use crate::store::{Page, Paging};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(infer))
        .routes(routes!(list_jobs))
        .routes(routes!(get_job))
        .routes(routes!(cancel_job))
}

pub fn accepted(job: Job) -> Response {
    (StatusCode::ACCEPTED, [(header::LOCATION, format!("/v1/jobs/{}", job.id))], Json(job)).into_response()
}

/// Learn a candidate version from the examples (review)
#[utoipa::path(
    post, path = "/v1/policies/{name}/inferences", tag = "jobs",
    params(("name" = String, Path)),
    request_body = Settings,
    responses((status = ACCEPTED, body = Job))
)]
async fn infer(
    Reviewer(caller): Reviewer,
    service: State,
    Path(name): Path<Name>,
    Document(settings): Document<Settings>,
) -> Reply<Response> {
    Ok(accepted(service.infer(caller, name, settings).await?))
}

/// List the jobs of the kinds that your role can start, newest first
#[utoipa::path(
    get, path = "/v1/jobs", tag = "jobs",
    params(Pages),
    responses((status = OK, body = Page<Job>))
)]
async fn list_jobs(
    Staff(caller): Staff,
    service: State,
    Query(paging): Query<Paging<Uuid>>,
) -> Reply<Json<Page<Job>>> {
    Ok(Json(service.jobs(caller, paging).await?))
}

/// Follow a job
#[utoipa::path(
    get, path = "/v1/jobs/{id}", tag = "jobs",
    params(("id" = Uuid, Path)),
    responses((status = OK, body = Job))
)]
async fn get_job(Staff(caller): Staff, service: State, Path(id): Path<Uuid>) -> Reply<Json<Job>> {
    Ok(Json(service.job(caller, id).await?))
}

/// Cancel a job
#[utoipa::path(
    post, path = "/v1/jobs/{id}/cancel", tag = "jobs",
    params(("id" = Uuid, Path)),
    responses((status = OK, body = Job))
)]
async fn cancel_job(Staff(caller): Staff, service: State, Path(id): Path<Uuid>) -> Reply<Json<Job>> {
    Ok(Json(service.cancel_job(caller, id).await?))
}
