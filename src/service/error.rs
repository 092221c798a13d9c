//! Why a use case fails.

use std::fmt::Display;
use std::sync::atomic::{AtomicI64, Ordering};

use crate::evolve::LearnError;
use crate::input::InputError;
use crate::input::document::DocumentError;
use crate::input::trail::TrailError;
use crate::misuse::CatalogueError;
use crate::policy::DefinitionError;
use crate::policy::language::SyntaxError;
use crate::purpose::PurposeError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{field}: {message}")]
    Invalid { field: String, message: String },
    #[error(transparent)]
    Document(#[from] DocumentError),
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error(transparent)]
    Trail(#[from] TrailError),
    #[error(transparent)]
    Catalogue(#[from] CatalogueError),
    #[error(transparent)]
    Body(#[from] BodyError),
    #[error("this key is unknown or revoked")]
    Revoked,
    #[error("there is no {0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// Trying again later may work.
    #[error("{0}")]
    Unavailable(&'static str),
    /// Its cause is logged, and never shown.
    #[error("an internal error occurred")]
    Internal(anyhow::Error),
}

/// Why a stream of a caller's bytes ended early.
#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("this route takes at most {0} MiB")]
    TooLarge(usize),
    #[error("the body stalled, or came too slowly, for {0} seconds")]
    Stalled(u64),
    #[error("the body was cut short")]
    CutShort,
}

impl Error {
    pub fn invalid(field: impl Display, message: impl Display) -> Self {
        Self::Invalid { field: field.to_string(), message: message.to_string() }
    }
}

impl From<DefinitionError> for Error {
    fn from(DefinitionError { field, message }: DefinitionError) -> Self {
        Self::Invalid { field, message }
    }
}

impl From<PurposeError> for Error {
    fn from(error: PurposeError) -> Self {
        match error {
            PurposeError::Invalid { field, message } => Self::Invalid { field, message },
            PurposeError::Cancelled => Self::Conflict(error.to_string()),
        }
    }
}

impl From<LearnError> for Error {
    fn from(error: LearnError) -> Self {
        match error {
            LearnError::Setting { field, message } => Self::invalid(field, message),
            LearnError::Grammar(error) => Self::invalid("grammar", error),
            LearnError::Examples(_) | LearnError::Cancelled => Self::Conflict(error.to_string()),
            LearnError::Unreadable(_) => Self::Internal(error.into()),
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Internal(error.into())
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error {
            _ if crate::store::is_of(&error, &["22021"]) => {
                Self::invalid("request", "text may not hold a NUL character")
            }
            // At start-up this is a wrong setting; once it has worked, it is an outage.
            sqlx::Error::Tls(_) => unavailable(&error),
            _ if crate::store::is_passing(&error) => unavailable(&error),
            _ => Self::Internal(error.into()),
        }
    }
}

fn unavailable(error: &sqlx::Error) -> Error {
    // Polls fail many times a second in an outage. The pool is closed only while stopping.
    static REPORTED: AtomicI64 = AtomicI64::new(0);
    let period = chrono::Utc::now().timestamp() / 10;
    if !matches!(error, sqlx::Error::PoolClosed) && REPORTED.swap(period, Ordering::Relaxed) != period {
        tracing::warn!(%error, "Postgres is unavailable");
    }
    Error::Unavailable("Postgres is unavailable")
}
