//! Why a command or a query did not succeed.

use counterfoil_aggregates::Refusal;
use counterfoil_projections::{ReadError, Unreadable};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// SQLSTATE classes that blame a row, not the server: cardinality, data, constraint, limit and `RAISE`.
/// Citus reports any row that a worker rejects in a bulk insert as `XX000`.
const REJECTIONS: [&str; 6] = ["21", "22", "23", "54", "P0", "XX000"];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{field} {problem}")]
    Invalid { field: String, problem: String },
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("send a valid API key as `Authorization: Bearer KEY`")]
    Unauthenticated,
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    TooLarge(String),
    #[error(
        "this needs a secret key, and the service has none; make one with `counterfoil secret generate` and pass it as --secret-key"
    )]
    NoSecretKey,
    #[error("too many requests of this tenant are waiting; nothing was recorded, so try again")]
    Overloaded,
    /// A command may or may not have been recorded. Repeating it is safe.
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    #[error(transparent)]
    Unreadable(Box<Unreadable>),
    #[error("the database rejected a row: {0}")]
    Rejected(String),
    #[error("{0}")]
    Internal(String),
}

impl Error {
    /// `problem` completes a sentence that begins with the field's name.
    pub fn invalid(field: impl Into<String>, problem: impl ToString) -> Self {
        Self::Invalid {
            field: field.into(),
            problem: problem.to_string(),
        }
    }

    pub fn not_found(what: &'static str) -> Self {
        Refusal::NotFound(what).into()
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::*;
        match &error {
            Database(refusal) => {
                let code = refusal.code().unwrap_or_default();
                let message = refusal.message().to_owned();
                if REJECTIONS.iter().any(|class| code.starts_with(class)) {
                    Self::Rejected(message)
                } else {
                    Self::Unavailable(message)
                }
            }
            PoolTimedOut => Self::Unavailable("no connection could be had in time".to_owned()),
            Io(_) | Tls(_) | Protocol(_) | PoolClosed => Self::Unavailable(error.to_string()),
            _ => Self::Internal(error.to_string()),
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Internal(error.to_string())
    }
}

impl From<Unreadable> for Error {
    fn from(unreadable: Unreadable) -> Self {
        Self::Unreadable(Box::new(unreadable))
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Database(error) => error.into(),
            ReadError::Unreadable(error) => error.into(),
        }
    }
}

impl From<crate::channels::Invalid> for Error {
    fn from(invalid: crate::channels::Invalid) -> Self {
        Self::invalid(invalid.field, invalid.problem)
    }
}
