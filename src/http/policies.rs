//! Definitions, and which version is active.

use axum::Json;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Admin, Staff};
use super::extract::{Document, Path, Query};
use super::{Pages, Reply, Routes, State};
use crate::policy::Definition;
use crate::service::{Activation, Name};
use crate::store::policies::Policy;
use crate::store::{Page, Paging};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_policies)).routes(routes!(define, get_policy)).routes(routes!(activate))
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

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Active {
    version: i32,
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
    Ok(Json(service.activate(caller, &name, active.version).await?))
}
