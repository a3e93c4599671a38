//! How values and errors cross between PostgreSQL and the store's interface.

use std::error::Error;

use tokio_postgres::types::{ToSql, Type};
use workflow_core::store::{StoreError, StoreErrorKind};

/// A statement's parameter. Naming its type saves a round trip, and leaves no prepared statement on the
/// connection for a pooler to lose.
pub type Param<'a> = (&'a (dyn ToSql + Sync), Type);

/// The error with its causes; by itself the driver says only "db error".
pub fn describe(error: &tokio_postgres::Error) -> String {
    if let Some(reported) = error.as_db_error() {
        return reported.message().to_owned();
    }
    let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Why an operation did not happen.
#[derive(Debug)]
pub enum Failure {
    /// It was turned down without a change, so its transaction can go on.
    Refused(StoreError),
    /// The server rejected a statement, and would again.
    Rejected(String),
    /// The server is out of reach, and the operation may or may not have taken effect.
    Away(String),
}

impl Failure {
    pub fn about(id: &str, kind: StoreErrorKind) -> Self {
        Self::Refused(StoreError::for_run(kind, id))
    }

    pub fn explain(&self, context: &str) -> StoreError {
        match self {
            Self::Refused(error) => error.clone(),
            Self::Rejected(cause) | Self::Away(cause) => {
                StoreError::new(StoreErrorKind::Io, format!("{context}: {cause}"))
            }
        }
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        let away = match error.code() {
            // A lost connection, a shutdown, a primary that became a standby, an idle transaction cut off.
            Some(state) => {
                ["08", "57P", "25006", "25P03"].iter().any(|class| state.code().starts_with(class))
            }
            None => error.is_closed() || error.source().is_some_and(|cause| cause.is::<std::io::Error>()),
        };
        if away { Self::Away(describe(&error)) } else { Self::Rejected(describe(&error)) }
    }
}
