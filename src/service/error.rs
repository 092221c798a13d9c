//! Why a use case fails.

use std::fmt::Display;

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
    #[error("the body stalled for {0} seconds")]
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

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
        // The classes are lost connections, conflicts of transactions, lack of resources, and shutdowns.
        let passing = ["08", "40", "53", "57"].iter().any(|class| code.starts_with(class));
        match error {
            _ if code == "22021" => Self::invalid("request", "text may not hold a NUL character"),
            sqlx::Error::Io(_)
            | sqlx::Error::Tls(_)
            | sqlx::Error::PoolTimedOut
            | sqlx::Error::PoolClosed => unavailable(&error),
            _ if passing => unavailable(&error),
            _ => Self::Internal(error.into()),
        }
    }
}

fn unavailable(error: &sqlx::Error) -> Error {
    tracing::warn!(%error, "Postgres is unavailable");
    Error::Unavailable("Postgres is unavailable")
}
