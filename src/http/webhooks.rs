//! Webhooks.

use axum::Json;
use axum::http::StatusCode;
use utoipa_axum::routes;
use uuid::Uuid;

use super::access::Admin;
use super::extract::{Document, Path, Query};
use super::{Pages, Reply, Routes, State};
use crate::service::{NewWebhook, Subscribed};
use crate::store::webhooks::{Delivery, Webhook};
use crate::store::{Page, Paging};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(add_webhook, list_webhooks))
        .routes(routes!(remove_webhook))
        .routes(routes!(list_deliveries))
}

/// Send signed notices to an address (admin)
#[utoipa::path(
    post, path = "/v1/webhooks", tag = "webhooks", request_body = NewWebhook,
    responses((status = CREATED, body = Subscribed))
)]
async fn add_webhook(
    Admin(caller): Admin,
    service: State,
    Document(new): Document<NewWebhook>,
) -> Reply<(StatusCode, Json<Subscribed>)> {
    Ok((StatusCode::CREATED, Json(service.add_webhook(caller, new).await?)))
}

/// List webhooks (admin)
#[utoipa::path(get, path = "/v1/webhooks", tag = "webhooks", responses((status = OK, body = Page<Webhook>)))]
async fn list_webhooks(_: Admin, service: State) -> Reply<Json<Page<Webhook>>> {
    Ok(Json(service.webhooks().await?))
}

/// Remove a webhook, with its deliveries (admin)
#[utoipa::path(
    delete, path = "/v1/webhooks/{id}", tag = "webhooks", params(("id" = Uuid, Path)),
    responses((status = NO_CONTENT))
)]
async fn remove_webhook(Admin(caller): Admin, service: State, Path(id): Path<Uuid>) -> Reply<StatusCode> {
    service.remove_webhook(caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List a webhook's deliveries, newest first (admin)
#[utoipa::path(
    get, path = "/v1/webhooks/{id}/deliveries", tag = "webhooks", params(("id" = Uuid, Path), Pages),
    responses((status = OK, body = Page<Delivery>))
)]
async fn list_deliveries(
    _: Admin,
    service: State,
    Path(id): Path<Uuid>,
    Query(paging): Query<Paging<i64>>,
) -> Reply<Json<Page<Delivery>>> {
    Ok(Json(service.deliveries(id, paging).await?))
}
