//! Paths, queries and bodies, refused as problem documents that name the place.

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use futures_util::{Stream, TryStreamExt};
use serde::de::DeserializeOwned;
use std::time::{Duration, Instant};

use super::admission::{DECISIONS, MAX_PAUSE, OTHERS};
use super::{Problem, Reply};
use crate::input::{self, document};
use crate::service::{BodyError, Error, MAX_REFERENCE_BYTES, blocking};

pub const MIB: usize = 1 << 20;
/// Enough for a version with a million weights.
pub const MAX_DOCUMENT: usize = 32 * MIB;
const MAX_REQUESTS: usize = 8 * MIB;
/// The bytes a second that a body must keep to, but for one pause.
const MIN_RATE: f64 = 4_096.0;

pub struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Reply<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0))
            .map_err(|rejection| Problem::new(rejection.status(), rejection.body_text()))
    }
}

pub struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Reply<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query
            .map(|query| Self(query.0))
            .map_err(|rejection| Problem::new(rejection.status(), rejection.body_text()))
    }
}

/// A body of at most `limit` bytes. A declared length above that is refused unread.
pub fn stream(body: Body, limit: usize) -> Result<impl Stream<Item = Result<Bytes, Error>>, BodyError> {
    if body.size_hint().lower() > limit as u64 {
        return Err(BodyError::TooLarge(limit / MIB));
    }
    Ok(limited(body.into_data_stream().map_err(|_| BodyError::CutShort), limit))
}

/// The same chunks, until they pass `limit` bytes, stall, or come too slowly for too long.
pub fn limited(
    chunks: impl Stream<Item = Result<Bytes, BodyError>> + Unpin,
    limit: usize,
) -> impl Stream<Item = Result<Bytes, Error>> {
    futures_util::stream::try_unfold(
        (chunks, limit, MAX_PAUSE),
        move |(mut chunks, left, patience)| async move {
            let (asked, next) = (Instant::now(), tokio::time::timeout(patience, chunks.try_next()).await);
            let Some(chunk) = next.map_err(|_| BodyError::Stalled(MAX_PAUSE.as_secs()))?? else {
                return Ok(None);
            };
            let left = left.checked_sub(chunk.len()).ok_or(BodyError::TooLarge(limit / MIB))?;
            let patience = patience.saturating_sub(asked.elapsed())
                + Duration::from_secs_f64(chunk.len() as f64 / MIN_RATE);
            Ok(Some((chunk, (chunks, left, patience.min(MAX_PAUSE)))))
        },
    )
}

pub async fn gather(chunks: impl Stream<Item = Result<Bytes, Error>>) -> Reply<Bytes> {
    OTHERS.hold(chunks).await
}

pub async fn read(body: Body, limit: usize) -> Reply<Bytes> {
    gather(stream(body, limit)?).await
}

/// A body of requests to decide.
pub async fn requests(body: Body) -> Reply<Bytes> {
    DECISIONS.hold(stream(body, MAX_REQUESTS)?).await
}

/// The request's id, which is logged as the reference of callers that have no field for one.
pub fn request_id(headers: &HeaderMap) -> Option<&str> {
    headers.get("x-request-id")?.to_str().ok().filter(|id| id.len() <= MAX_REFERENCE_BYTES)
}

fn is_type(headers: &HeaderMap, name: &str) -> bool {
    headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|value| value.contains(name))
}

/// A JSON or YAML body. An empty one is an empty object.
pub struct Document<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send + 'static> FromRequest<S> for Document<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Reply<Self> {
        let [json, yaml] = ["json", "yaml"].map(|name| is_type(request.headers(), name));
        let bytes = read(request.into_body(), MAX_DOCUMENT).await?;
        let parse = move || -> Result<T, Error> {
            Ok(match &*input::text(&bytes)? {
                "" => document::json(b"{}"),
                text if yaml || !(json || document::opens_as_json(text)) => document::yaml(text),
                text => document::json(text.as_bytes()),
            }?)
        };
        Ok(Self(blocking(parse).await?))
    }
}

/// Requests to decide, as JSON that the handler can borrow from.
pub struct Requests(pub Bytes);

impl<S: Send + Sync> FromRequest<S> for Requests {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Reply<Self> {
        let yaml = is_type(request.headers(), "yaml");
        let bytes = requests(request.into_body()).await?;
        if !yaml {
            return Ok(Self(bytes));
        }
        Ok(Self(
            blocking(move || {
                Ok(document::yaml::<serde_json::Value>(&input::text(&bytes)?)?.to_string().into())
            })
            .await?,
        ))
    }
}
