//! Catalogues and suppressions.

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use utoipa_axum::routes;
use uuid::Uuid;

use super::access::Auditor;
use super::extract::{self, Document, MAX_DOCUMENT, Path, Query};
use super::{Reply, Routes, State, Which};
use crate::misuse::Suppression;
use crate::service::Name;
use crate::store::Page;
use crate::store::catalogues::{StoredCatalogue, StoredSuppression};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_catalogues))
        .routes(routes!(put_catalogue, get_catalogue))
        .routes(routes!(suppress, list_suppressions))
        .routes(routes!(lift_suppression))
}

/// List the built-in catalogues, and the latest version of each other (audit)
#[utoipa::path(
    get, path = "/v1/catalogues", tag = "catalogues",
    responses((status = OK, body = Page<StoredCatalogue>))
)]
async fn list_catalogues(_: Auditor, service: State) -> Reply<Json<Page<StoredCatalogue>>> {
    Ok(Json(service.catalogues().await?))
}

/// Store a version of a catalogue: a matrix of attacks, or Sigma rules (audit)
#[utoipa::path(
    put, path = "/v1/catalogues/{name}", tag = "catalogues", params(("name" = String, Path)),
    request_body(content((Object = "application/json"), (String = "application/yaml"))),
    responses((status = OK, body = StoredCatalogue))
)]
async fn put_catalogue(
    Auditor(caller): Auditor,
    service: State,
    Path(name): Path<Name>,
    body: Body,
) -> Reply<Json<StoredCatalogue>> {
    Ok(Json(service.put_catalogue(caller, &name, extract::read(body, MAX_DOCUMENT).await?).await?))
}

/// Read a catalogue's text (audit)
#[utoipa::path(
    get, path = "/v1/catalogues/{name}", tag = "catalogues", params(("name" = String, Path), Which),
    responses((status = OK, body = StoredCatalogue))
)]
async fn get_catalogue(
    _: Auditor,
    service: State,
    Path(name): Path<Name>,
    Query(which): Query<Which>,
) -> Reply<Json<StoredCatalogue>> {
    Ok(Json(service.catalogue(&name, which.version).await?))
}

/// Suppress an attack, an actor or both in later audits (audit)
#[utoipa::path(
    post, path = "/v1/suppressions", tag = "catalogues", request_body = Suppression,
    responses((status = CREATED, body = StoredSuppression))
)]
async fn suppress(
    Auditor(caller): Auditor,
    service: State,
    Document(suppression): Document<Suppression>,
) -> Reply<(StatusCode, Json<StoredSuppression>)> {
    Ok((StatusCode::CREATED, Json(service.suppress(caller, suppression).await?)))
}

/// List suppressions, expired ones too (audit)
#[utoipa::path(
    get, path = "/v1/suppressions", tag = "catalogues",
    responses((status = OK, body = Page<StoredSuppression>))
)]
async fn list_suppressions(_: Auditor, service: State) -> Reply<Json<Page<StoredSuppression>>> {
    Ok(Json(service.suppressions().await?))
}

/// Lift a suppression (audit)
#[utoipa::path(
    delete, path = "/v1/suppressions/{id}", tag = "catalogues", params(("id" = Uuid, Path)),
    responses((status = NO_CONTENT))
)]
async fn lift_suppression(
    Auditor(caller): Auditor,
    service: State,
    Path(id): Path<Uuid>,
) -> Reply<StatusCode> {
    service.lift_suppression(caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
