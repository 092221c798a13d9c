//! Paths, queries and bodies, refused as problem documents that name the place.

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use std::time::Duration;

use super::{Problem, Reply};
use crate::input::{self, document};
use crate::service::{Error, blocking};

pub const MIB: usize = 1 << 20;
/// Enough for a version with a million weights.
const MAX_DOCUMENT: usize = 32 * MIB;
const MAX_REQUESTS: usize = 8 * MIB;
/// How long a client may pause while it sends a body.
const MAX_PAUSE: Duration = Duration::from_secs(30);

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

/// Reads a body of at most `limit` bytes. A declared length above that is refused unread.
pub async fn read(body: Body, limit: usize) -> Reply<Bytes> {
    let too_large = || {
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("this route takes at most {} MiB", limit / MIB))
    };
    let declared = usize::try_from(body.size_hint().lower())
        .ok()
        .filter(|length| *length <= limit)
        .ok_or_else(too_large)?;
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::with_capacity(declared));
    let stalled = |_| {
        Problem::new(
            StatusCode::REQUEST_TIMEOUT,
            format!("the body stalled for {} seconds", MAX_PAUSE.as_secs()),
        )
    };
    while let Some(chunk) = tokio::time::timeout(MAX_PAUSE, chunks.next()).await.map_err(stalled)? {
        let chunk = chunk.map_err(|_| Problem::new(StatusCode::BAD_REQUEST, "the body was cut short"))?;
        if bytes.len() + chunk.len() > limit {
            return Err(too_large());
        }
        bytes.extend(&*chunk);
    }
    Ok(bytes.into())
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
                text if yaml || !(json || document::is_json(text)) => document::yaml(text),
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
        let bytes = read(request.into_body(), MAX_REQUESTS).await?;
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
