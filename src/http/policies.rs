//! Definitions, and which version is active.

use axum::Json;
use utoipa_axum::routes;

use super::access::{Admin, Staff};
use super::extract::{Document, Path, Query};
use super::{Pages, Reply, Routes, State};
use crate::policy::Definition;
use crate::service::{Activation, Active, Name};
use crate::store::changes::PastActivation;
use crate::store::policies::Policy;
use crate::store::{Page, Paging};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_policies))
        .routes(routes!(define, get_policy))
        .routes(routes!(activate))
        .routes(routes!(list_activations))
}

/// List policies (review, audit)
#[utoipa::path(
    get, path = "/v1/policies", tag = "policies",
    params(Pages),
    responses((status = OK, body = Page<Policy>))
)]
async fn list_policies(
    _: Staff,
    service: State,
    Query(paging): Query<Paging<String>>,
) -> Reply<Json<Page<Policy>>> {
    Ok(Json(service.policies(paging).await?))
}

/// Create a policy, or change its definition (admin)
#[utoipa::path(
    put, path = "/v1/policies/{name}", tag = "policies",
    params(("name" = String, Path)),
    request_body = Definition,
    responses((status = OK, body = Policy))
)]
async fn define(
    Admin(caller): Admin,
    service: State,
    Path(name): Path<Name>,
    Document(definition): Document<Definition>,
) -> Reply<Json<Policy>> {
    Ok(Json(service.define(caller, &name, definition).await?))
}

/// Read a policy (review, audit)
#[utoipa::path(
    get, path = "/v1/policies/{name}", tag = "policies",
    params(("name" = String, Path)),
    responses((status = OK, body = Policy))
)]
async fn get_policy(_: Staff, service: State, Path(name): Path<Name>) -> Reply<Json<Policy>> {
    Ok(Json(service.policy(&name).await?))
}

/// List who activated which version, when and why, newest first (review, audit)
#[utoipa::path(
    get, path = "/v1/policies/{name}/activations", tag = "policies",
    params(("name" = String, Path), Pages),
    responses((status = OK, body = Page<PastActivation>))
)]
async fn list_activations(
    _: Staff,
    service: State,
    Path(name): Path<Name>,
    Query(paging): Query<Paging<i64>>,
) -> Reply<Json<Page<PastActivation>>> {
    Ok(Json(service.activations(&name, paging).await?))
}

/// Activate a version, or roll back to one (admin)
#[utoipa::path(
    put, path = "/v1/policies/{name}/active", tag = "policies",
    params(("name" = String, Path)),
    request_body = Active,
    responses((status = OK, body = Activation))
)]
async fn activate(
    Admin(caller): Admin,
    service: State,
    Path(name): Path<Name>,
    Document(active): Document<Active>,
) -> Reply<Json<Activation>> {
    Ok(Json(service.activate(caller, &name, active).await?))
}
