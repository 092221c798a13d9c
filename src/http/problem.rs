//! The one place where errors become statuses, as RFC 9457 problem documents.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::input::Place;
use crate::input::trail::TrailError;
use crate::service::{BodyError, Error};

pub const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Problem {
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    status: u16,
    pub detail: String,
    #[serde(flatten)]
    #[schema(value_type = Whereabouts)]
    whereabouts: Box<Whereabouts>,
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
struct Whereabouts {
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    row: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    /// A table's column by name, or a rule text's by number.
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<serde_json::Value>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            kind: "about:blank",
            title,
            status: status.as_u16(),
            detail: detail.to_string(),
            ..Self::default()
        }
    }

    /// AuthZEN answers 400 to every request that is at fault.
    pub fn bad_request(self) -> Self {
        match self.status {
            422 => Self { whereabouts: self.whereabouts, ..Self::new(StatusCode::BAD_REQUEST, self.detail) },
            _ => self,
        }
    }
}

impl<E: Into<Error>> From<E> for Problem {
    fn from(error: E) -> Self {
        let error = error.into();
        let status = match &error {
            Error::Document(error) if error.malformed => StatusCode::BAD_REQUEST,
            Error::Invalid { .. } | Error::Document(_) | Error::Input(_) | Error::Syntax(_) => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            Error::Trail(_) | Error::Catalogue(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Body(BodyError::TooLarge(_)) => StatusCode::PAYLOAD_TOO_LARGE,
            Error::Body(BodyError::Stalled(_)) => StatusCode::REQUEST_TIMEOUT,
            Error::Body(BodyError::CutShort) => StatusCode::BAD_REQUEST,
            Error::Revoked => StatusCode::UNAUTHORIZED,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Conflict(_) => StatusCode::CONFLICT,
            Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Internal(cause) => {
                tracing::error!(cause = format!("{cause:#}"), "internal error");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        let mut problem = Self::new(status, &error);
        let at = &mut problem.whereabouts;
        match error {
            Error::Invalid { field, .. } => at.field = Some(field),
            Error::Document(error) => at.field = error.field,
            Error::Syntax(error) => {
                (at.field, at.line, at.column) =
                    (Some("source".to_owned()), Some(error.line as u64), Some(error.column.into()))
            }
            Error::Input(error) | Error::Trail(TrailError::File { error, .. }) => {
                at.column = error.column.map(Into::into);
                (at.row, at.line) = match error.place {
                    Some(Place::Row { row, line }) => (Some(row), Some(line)),
                    Some(Place::Line(line)) => (None, Some(line)),
                    Some(Place::Item(item)) => (Some(item), None),
                    None => (None, None),
                };
            }
            _ => {}
        }
        problem
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(&self)).into_response();
        // The console shows it as a page instead.
        response.extensions_mut().insert(self);
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
