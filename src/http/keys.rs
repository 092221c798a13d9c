//! Keys, and the record of what each has changed.

use axum::Json;
use axum::http::StatusCode;
use utoipa_axum::routes;
use uuid::Uuid;

use super::access::{Admin, Auditor};
use super::extract::{Document, Path, Query};
use super::{Pages, Reply, Routes, State};
use crate::service::{Issued, NewKey};
use crate::store::changes::Change;
use crate::store::keys::Key;
use crate::store::{Page, Paging};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(issue_key, list_keys))
        .routes(routes!(revoke_key))
        .routes(routes!(list_changes))
}

/// Issue a key (admin)
#[utoipa::path(
    post, path = "/v1/keys", tag = "keys",
    request_body = NewKey,
    responses((status = CREATED, body = Issued))
)]
async fn issue_key(
    Admin(caller): Admin,
    service: State,
    Document(new): Document<NewKey>,
) -> Reply<(StatusCode, Json<Issued>)> {
    Ok((StatusCode::CREATED, Json(service.issue_key(caller, new).await?)))
}

/// List keys (admin)
#[utoipa::path(
    get, path = "/v1/keys", tag = "keys",
    params(Pages),
    responses((status = OK, body = Page<Key>))
)]
async fn list_keys(_: Admin, service: State, Query(paging): Query<Paging<Uuid>>) -> Reply<Json<Page<Key>>> {
    Ok(Json(service.keys(paging).await?))
}

/// Revoke a key (admin)
#[utoipa::path(
    delete, path = "/v1/keys/{id}", tag = "keys",
    params(("id" = Uuid, Path)),
    responses((status = NO_CONTENT))
)]
async fn revoke_key(Admin(caller): Admin, service: State, Path(id): Path<Uuid>) -> Reply<StatusCode> {
    service.revoke_key(caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List changes and the keys that made them, newest first (audit)
#[utoipa::path(
    get, path = "/v1/changes", tag = "keys",
    params(Pages),
    responses((status = OK, body = Page<Change>))
)]
async fn list_changes(
    _: Auditor,
    service: State,
    Query(paging): Query<Paging<i64>>,
) -> Reply<Json<Page<Change>>> {
    Ok(Json(service.changes(paging).await?))
}
