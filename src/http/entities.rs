//! Entities.

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Admin, Auditor};
use super::extract::{self, Document, MIB, Path, Query};
use super::{Pages, Reply, Routes, State};
use crate::service::{Error, Loaded};
use crate::store::entities::Entity;
use crate::store::{Page, Paging};

const MAX_FILE: usize = 2_048 * MIB;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(load_entities)).routes(routes!(list_entities)).routes(routes!(
        put_entity,
        get_entity,
        delete_entity
    ))
}

/// Set many entities from a JSON array or JSON Lines, all or none (admin)
#[utoipa::path(
    post, path = "/v1/entities", tag = "entities",
    request_body(content((Vec<Entity> = "application/json"), (String = "application/x-ndjson"))),
    responses((status = OK, body = Loaded))
)]
async fn load_entities(Admin(caller): Admin, service: State, body: Body) -> Reply<Json<Loaded>> {
    Ok(Json(service.load_entities(caller, extract::stream(body, MAX_FILE)?).await?))
}

/// List the entities of a type (audit)
#[utoipa::path(
    get, path = "/v1/entities/{type}", tag = "entities", params(("type" = String, Path), Pages),
    responses((status = OK, body = Page<Entity>))
)]
async fn list_entities(
    _: Auditor,
    service: State,
    Path(kind): Path<String>,
    Query(paging): Query<Paging<String>>,
) -> Reply<Json<Page<Entity>>> {
    Ok(Json(service.entities(&kind, paging).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Properties {
    #[schema(value_type = Object)]
    properties: serde_json::Map<String, serde_json::Value>,
}

/// Set an entity's properties, in place of any that it had (admin)
#[utoipa::path(
    put, path = "/v1/entities/{type}/{id}", tag = "entities", params(("type" = String, Path), ("id" = String, Path)),
    request_body = Properties,
    responses((status = OK, body = Entity))
)]
async fn put_entity(
    Admin(caller): Admin,
    service: State,
    Path((kind, id)): Path<(String, String)>,
    Document(Properties { properties }): Document<Properties>,
) -> Reply<Json<Entity>> {
    let properties =
        serde_json::value::to_raw_value(&properties).map_err(|error| Error::Internal(error.into()))?;
    let entity = Entity { kind, id, properties: Some(properties.into()) };
    service.set_entity(caller, &entity).await?;
    Ok(Json(entity))
}

/// Read an entity (audit)
#[utoipa::path(
    get, path = "/v1/entities/{type}/{id}", tag = "entities", params(("type" = String, Path), ("id" = String, Path)),
    responses((status = OK, body = Entity))
)]
async fn get_entity(
    _: Auditor,
    service: State,
    Path((kind, id)): Path<(String, String)>,
) -> Reply<Json<Entity>> {
    Ok(Json(service.entity(&kind, &id).await?))
}

/// Delete an entity (admin)
#[utoipa::path(
    delete, path = "/v1/entities/{type}/{id}", tag = "entities", params(("type" = String, Path), ("id" = String, Path)),
    responses((status = NO_CONTENT))
)]
async fn delete_entity(
    Admin(caller): Admin,
    service: State,
    Path((kind, id)): Path<(String, String)>,
) -> Reply<StatusCode> {
    service.set_entity(caller, &Entity { kind, id, properties: None }).await?;
    Ok(StatusCode::NO_CONTENT)
}
