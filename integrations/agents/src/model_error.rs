//! How models fail.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use workflow_core::{BoxError, fatal, retry_after};

/// Why a call to a model failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// A setting is missing or malformed. Fatal.
    Config,
    /// The server or the model refused the request: a bad key, an unknown model, filtered content. Fatal.
    Rejected,
    /// The input is longer than the model takes. Fatal.
    TooLong,
    /// The server cannot be reached, is over its rate limit, or failed.
    Unavailable,
    /// The server was silent for longer than the timeout.
    Timeout,
    /// The reply broke off, or did not follow the protocol.
    Broken,
    /// The reply is not of the type that was asked for.
    Unparsable,
}

/// A failed call to a model.
///
/// Returned from a step with `?`, it steers the step's retry policy: a fatal kind stops retries, and the
/// server's `Retry-After` sets the next delay.
#[derive(Debug)]
pub struct ModelError {
    kind: ModelErrorKind,
    message: String,
    status: Option<u16>,
    wait: Option<Duration>,
    /// The runtime looks for retry hints among an error's causes.
    hint: Option<BoxError>,
}

impl ModelError {
    /// An error for your own [`ChatModel`](crate::ChatModel) or [`Embedder`](crate::Embedder) to return.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        let mut error = Self { kind, message: message.into(), status: None, wait: None, hint: None };
        error.hint = error.is_fatal().then(|| fatal("the same request would fail again"));
        error
    }

    /// Records the HTTP status.
    #[must_use]
    pub fn with_status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Records how long the server asked to be left alone. A fatal error stays fatal.
    #[must_use]
    pub fn with_retry_after(self, wait: Duration) -> Self {
        if self.is_fatal() {
            return self;
        }
        let hint = retry_after(wait, format!("the server asked for a pause of {wait:?}"));
        Self { wait: Some(wait), hint: Some(hint), ..self }
    }

    /// Why the call failed.
    pub fn kind(&self) -> ModelErrorKind {
        self.kind
    }

    /// The HTTP status, if the server sent a failing one.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// How long the server asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.wait
    }

    /// Whether the same request would fail again.
    pub fn is_fatal(&self) -> bool {
        matches!(self.kind, ModelErrorKind::Config | ModelErrorKind::Rejected | ModelErrorKind::TooLong)
    }
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for ModelError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.hint.as_deref().map(|hint| hint as _)
    }
}
