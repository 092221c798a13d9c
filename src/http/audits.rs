//! Audits and verdicts.

use axum::Json;
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;
use uuid::Uuid;

use super::access::Auditor;
use super::extract::{Document, Path, Query};
use super::jobs::accepted;
use super::{Pages, Reply, Routes, State, csv_download};
use crate::service::{Judgement, NewAudit};
use crate::store::audits::Audit;
use crate::store::jobs::Job;
use crate::store::verdicts::{StoredVerdict, VerdictFilter};
use crate::store::{Page, Paging};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(start_audit, list_audits))
        .routes(routes!(get_audit))
        .routes(routes!(search_verdicts))
        .routes(routes!(export_verdicts))
        .routes(routes!(get_verdict))
        .routes(routes!(judge))
}

/// Check a trail (audit)
#[utoipa::path(
    post, path = "/v1/audits", tag = "audits", request_body = NewAudit,
    responses((status = ACCEPTED, body = Job))
)]
async fn start_audit(
    Auditor(caller): Auditor,
    service: State,
    Document(audit): Document<NewAudit>,
) -> Reply<Response> {
    Ok(accepted(service.start_audit(caller, audit).await?))
}

/// List finished audits, newest first (audit)
#[utoipa::path(
    get, path = "/v1/audits", tag = "audits", params(Pages),
    responses((status = OK, body = Page<Audit>))
)]
async fn list_audits(
    _: Auditor,
    service: State,
    Query(paging): Query<Paging<Uuid>>,
) -> Reply<Json<Page<Audit>>> {
    Ok(Json(service.audits(paging).await?))
}

/// Read an audit (audit)
#[utoipa::path(
    get, path = "/v1/audits/{id}", tag = "audits", params(("id" = Uuid, Path)),
    responses((status = OK, body = Audit))
)]
async fn get_audit(_: Auditor, service: State, Path(id): Path<Uuid>) -> Reply<Json<Audit>> {
    Ok(Json(service.audit(id).await?))
}

/// Search verdicts (audit)
#[utoipa::path(
    get, path = "/v1/verdicts", tag = "audits", params(VerdictFilter),
    responses((status = OK, body = Page<StoredVerdict>))
)]
async fn search_verdicts(
    Auditor(caller): Auditor,
    service: State,
    Query(filter): Query<VerdictFilter>,
) -> Reply<Json<Page<StoredVerdict>>> {
    Ok(Json(service.verdicts(caller, &filter).await?))
}

/// Export all verdicts that fit the filters, as CSV (audit)
#[utoipa::path(
    get, path = "/v1/verdicts/export", tag = "audits", params(VerdictFilter),
    responses((status = OK, body = String, content_type = "text/csv"))
)]
async fn export_verdicts(
    Auditor(caller): Auditor,
    service: State,
    Query(filter): Query<VerdictFilter>,
) -> Reply<impl IntoResponse> {
    Ok(csv_download("verdicts", service.0.export_verdicts(caller, filter).await?))
}

/// Read a verdict (audit)
#[utoipa::path(
    get, path = "/v1/verdicts/{id}", tag = "audits", params(("id" = i64, Path)),
    responses((status = OK, body = StoredVerdict))
)]
async fn get_verdict(
    Auditor(caller): Auditor,
    service: State,
    Path(id): Path<i64>,
) -> Reply<Json<StoredVerdict>> {
    Ok(Json(service.verdict(caller, id).await?))
}

/// Confirm, dismiss or reopen a verdict (audit)
#[utoipa::path(
    put, path = "/v1/verdicts/{id}/status", tag = "audits", params(("id" = i64, Path)),
    request_body = Judgement,
    responses((status = OK, body = StoredVerdict))
)]
async fn judge(
    Auditor(caller): Auditor,
    service: State,
    Path(id): Path<i64>,
    Document(judgement): Document<Judgement>,
) -> Reply<Json<StoredVerdict>> {
    Ok(Json(service.judge(caller, id, judgement).await?))
}
