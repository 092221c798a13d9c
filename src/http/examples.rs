//! Examples and their uploads.

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;
use uuid::Uuid;

use super::access::{Reviewer, Staff};
use super::extract::{self, MIB, Path, Query};
use super::{Pages, Reply, Routes, State};
use crate::service::{ExportFormat, Name, Turn, Uploaded};
use crate::store::examples::{ExampleFilter, Recall, StoredExample, Upload};
use crate::store::{Page, Paging};

pub const MAX_UPLOAD: usize = 512 * MIB;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(add_examples, list_examples))
        .routes(routes!(export_examples))
        .routes(routes!(withdraw_example))
        .routes(routes!(list_uploads, recall))
        .routes(routes!(withdraw_upload))
}

/// Upload examples as CSV, JSON or JSON Lines, whole or not at all (review)
#[utoipa::path(
    post, path = "/v1/policies/{name}/examples", tag = "examples",
    params(("name" = String, Path), ("Idempotency-Key" = Option<String>, Header, description = "A repeat adds nothing", nullable = false)),
    request_body(content((String = "text/csv"), (String = "application/x-ndjson"), (Vec<Object> = "application/json"))),
    responses((status = CREATED, body = Uploaded))
)]
async fn add_examples(
    Reviewer(caller): Reviewer,
    service: State,
    Path(name): Path<Name>,
    headers: HeaderMap,
    body: Body,
) -> Reply<(StatusCode, Json<Uploaded>)> {
    let key = headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()));
    let _turn = Turn::take().await?;
    let bytes = extract::read(body, MAX_UPLOAD).await?;
    Ok((StatusCode::CREATED, Json(service.add_examples(caller, &name, bytes, key.as_deref()).await?)))
}

/// List the current examples (review, audit)
#[utoipa::path(
    get, path = "/v1/policies/{name}/examples", tag = "examples",
    params(("name" = String, Path), ExampleFilter),
    responses((status = OK, body = Page<StoredExample>))
)]
async fn list_examples(
    _: Staff,
    service: State,
    Path(name): Path<Name>,
    Query(filter): Query<ExampleFilter>,
) -> Reply<Json<Page<StoredExample>>> {
    Ok(Json(service.examples(&name, &filter).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Export {
    #[serde(default)]
    #[param(inline)]
    format: ExportFormat,
}

/// Export the current examples as a file that can be uploaded again (review, audit)
#[utoipa::path(
    get, path = "/v1/policies/{name}/examples/export", tag = "examples", params(("name" = String, Path), Export),
    responses((status = OK, content((String = "text/csv"), (String = "application/x-ndjson"))))
)]
async fn export_examples(
    _: Staff,
    service: State,
    Path(name): Path<Name>,
    Query(Export { format }): Query<Export>,
) -> Reply<impl IntoResponse> {
    let (media_type, ending) = match format {
        ExportFormat::Csv => ("text/csv; charset=utf-8", "csv"),
        ExportFormat::Jsonl => ("application/x-ndjson", "jsonl"),
    };
    let headers = [
        (header::CONTENT_TYPE, media_type.to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{}.{ending}\"", &*name)),
    ];
    Ok((headers, Body::from_stream(service.0.export_examples(&name, format).await?)))
}

/// Withdraw one example (review)
#[utoipa::path(
    delete, path = "/v1/policies/{name}/examples/{example}", tag = "examples",
    params(("name" = String, Path), ("example" = i64, Path)),
    responses((status = NO_CONTENT))
)]
async fn withdraw_example(
    Reviewer(caller): Reviewer,
    service: State,
    Path((name, example)): Path<(Name, i64)>,
) -> Reply<StatusCode> {
    service.withdraw_example(caller, &name, example).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List uploads, newest first (review, audit)
#[utoipa::path(
    get, path = "/v1/policies/{name}/uploads", tag = "examples",
    params(("name" = String, Path), Pages),
    responses((status = OK, body = Page<Upload>))
)]
async fn list_uploads(
    _: Staff,
    service: State,
    Path(name): Path<Name>,
    Query(paging): Query<Paging<Uuid>>,
) -> Reply<Json<Page<Upload>>> {
    Ok(Json(service.uploads(&name, paging).await?))
}

/// Withdraw a whole upload, which brings back the examples that it replaced (review)
#[utoipa::path(
    delete, path = "/v1/policies/{name}/uploads/{upload}", tag = "examples",
    params(("name" = String, Path), ("upload" = Uuid, Path)),
    responses((status = NO_CONTENT))
)]
async fn withdraw_upload(
    Reviewer(caller): Reviewer,
    service: State,
    Path((name, upload)): Path<(Name, Uuid)>,
) -> Reply<StatusCode> {
    service.withdraw_upload(caller, &name, upload).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Withdraw all of one key's uploads and answers (review)
#[utoipa::path(
    delete, path = "/v1/policies/{name}/uploads", tag = "examples", params(("name" = String, Path), Recall),
    responses((status = OK, body = Object, example = json!({"withdrawn": 40})))
)]
async fn recall(
    Reviewer(caller): Reviewer,
    service: State,
    Path(name): Path<Name>,
    Query(which): Query<Recall>,
) -> Reply<Json<serde_json::Value>> {
    Ok(Json(serde_json::json!({ "withdrawn": service.recall(caller, &name, which).await? })))
}
