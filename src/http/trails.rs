//! Trails.

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;
use uuid::Uuid;

use super::access::Auditor;
use super::extract::{self, Document, MIB, Path, Query};
use super::{Pages, Reply, Routes, State};
use crate::input::trail::{Format, Options};
use crate::policy::DateOrder;
use crate::service::{Caller, Cut, Error, ReadEvent};
use crate::store::trails::{StoredTrail, TrailFile};
use crate::store::{Page, Paging};

pub const MAX_FILE: usize = 16 * 1_024 * MIB;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_trail, list_trails))
        .routes(routes!(cut_trail))
        .routes(routes!(get_trail, delete_trail))
        .routes(routes!(add_file))
        .routes(routes!(list_events))
}

/// Describes the query of an upload, which is read as pairs because `column` may repeat.
#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it only describes")]
struct Reading {
    /// The file's name, for evidence.
    name: Option<String>,
    /// Without it, the first records tell.
    #[param(inline)]
    format: Option<Format>,
    /// `ROLE=NAME`, for the role `time`, `actor`, `event`, `id`, `count`, `case`, `action` or `state`.
    column: Option<Vec<String>>,
    /// Of the first time in a syslog file that gives no years.
    year: Option<u16>,
    /// Of times that give none, such as `Europe/Oslo` or `+01:00`.
    zone: Option<String>,
    #[param(inline)]
    dates: Option<DateOrder>,
}

type Pairs = Query<Vec<(String, String)>>;

/// A file's name, and how to read it.
pub fn reading(pairs: impl IntoIterator<Item = (String, String)>) -> Reply<(Option<String>, Options)> {
    let (mut name, mut options) = (None, Options::default());
    for (key, value) in pairs {
        let (invalid, word) =
            (|message: String| Error::invalid(&key, message), serde_json::Value::from(&*value));
        match &*key {
            "name" => name = Some(value),
            "format" => {
                options.format = serde_json::from_value(word).map_err(|error| invalid(error.to_string()))?
            }
            "dates" => {
                options.dates = serde_json::from_value(word).map_err(|error| invalid(error.to_string()))?
            }
            "column" => options.name(value.parse().map_err(invalid)?),
            "year" => options.year = Some(Options::year(&value).map_err(invalid)?),
            "zone" => options.zone = value.parse().map_err(invalid)?,
            _ => {
                return Err(invalid(
                    "the parameters are name, format, column, year, zone and dates".to_owned(),
                )
                .into());
            }
        }
    }
    Ok((name, options))
}

async fn upload(
    caller: Caller,
    service: State,
    trail: Option<Uuid>,
    Query(pairs): Pairs,
    body: Body,
) -> Reply<(StatusCode, Json<StoredTrail>)> {
    let (name, options) = reading(pairs)?;
    Ok((
        StatusCode::CREATED,
        Json(service.add_trail_file(caller, trail, name, options, extract::stream(body, MAX_FILE)?).await?),
    ))
}

/// Start a trail with a log file, plain or gzip (audit)
#[utoipa::path(
    post, path = "/v1/trails", tag = "trails", params(Reading),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = CREATED, body = StoredTrail))
)]
async fn create_trail(
    Auditor(caller): Auditor,
    service: State,
    query: Pairs,
    body: Body,
) -> Reply<(StatusCode, Json<StoredTrail>)> {
    upload(caller, service, None, query, body).await
}

/// Add a further file to a trail (audit)
#[utoipa::path(
    post, path = "/v1/trails/{id}/files", tag = "trails", params(("id" = Uuid, Path), Reading),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = CREATED, body = StoredTrail))
)]
async fn add_file(
    Auditor(caller): Auditor,
    service: State,
    Path(id): Path<Uuid>,
    query: Pairs,
    body: Body,
) -> Reply<(StatusCode, Json<StoredTrail>)> {
    upload(caller, service, Some(id), query, body).await
}

/// Cut a trail from the decision log (audit)
#[utoipa::path(
    post, path = "/v1/trails/from-decisions", tag = "trails", request_body = Cut,
    responses((status = CREATED, body = StoredTrail))
)]
async fn cut_trail(
    Auditor(caller): Auditor,
    service: State,
    Document(cut): Document<Cut>,
) -> Reply<(StatusCode, Json<StoredTrail>)> {
    Ok((StatusCode::CREATED, Json(service.cut_trail(caller, cut).await?)))
}

/// List trails, newest first (audit)
#[utoipa::path(
    get, path = "/v1/trails", tag = "trails", params(Pages),
    responses((status = OK, body = Page<StoredTrail>))
)]
async fn list_trails(
    Auditor(caller): Auditor,
    service: State,
    Query(paging): Query<Paging<Uuid>>,
) -> Reply<Json<Page<StoredTrail>>> {
    Ok(Json(service.trails(caller, paging).await?))
}

#[derive(Serialize, ToSchema)]
struct TrailWithFiles {
    #[serde(flatten)]
    trail: StoredTrail,
    files: Vec<TrailFile>,
}

/// Read how a trail was read, and its files (audit)
#[utoipa::path(
    get, path = "/v1/trails/{id}", tag = "trails", params(("id" = Uuid, Path)),
    responses((status = OK, body = TrailWithFiles))
)]
async fn get_trail(
    Auditor(caller): Auditor,
    service: State,
    Path(id): Path<Uuid>,
) -> Reply<Json<TrailWithFiles>> {
    let (trail, files) = service.trail(caller, id).await?;
    Ok(Json(TrailWithFiles { trail, files }))
}

/// Page through a trail's events and unread lines (audit)
#[utoipa::path(
    get, path = "/v1/trails/{id}/events", tag = "trails", params(("id" = Uuid, Path), Pages),
    responses((status = OK, body = Page<ReadEvent>))
)]
async fn list_events(
    Auditor(caller): Auditor,
    service: State,
    Path(id): Path<Uuid>,
    Query(paging): Query<Paging<u64>>,
) -> Reply<Json<Page<ReadEvent>>> {
    Ok(Json(service.trail_events(caller, id, paging).await?))
}

/// Delete a trail, and the lines that verdicts quote from it (audit)
#[utoipa::path(
    delete, path = "/v1/trails/{id}", tag = "trails", params(("id" = Uuid, Path)),
    responses((status = NO_CONTENT))
)]
async fn delete_trail(Auditor(caller): Auditor, service: State, Path(id): Path<Uuid>) -> Reply<StatusCode> {
    service.delete_trail(caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
