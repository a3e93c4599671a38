//! Extractors whose refusals are in the protocol's form.

use std::convert::Infallible;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_LENGTH;
use axum::http::request::Parts;
use futures_util::StreamExt;

use crate::app::App;
use crate::wire::{ApiError, MAX_PAGE};

const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// The route's one path parameter.
pub(super) struct Param(pub(super) String);

impl<S: Send + Sync> FromRequestParts<S> for Param {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        // The last, since an application may nest us under parameters of its own.
        let all = Path::<Vec<String>>::from_request_parts(parts, state).await;
        all.ok().and_then(|Path(mut all)| all.pop()).map(Self).ok_or_else(super::common::not_found)
    }
}

/// The query string. An empty value counts as none, because that is what the Python client sends.
pub(super) struct Query(Vec<(String, String)>);

impl<S: Send + Sync> FromRequestParts<S> for Query {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        Ok(Self(
            pairs
                .filter(|(_, value)| !value.is_empty())
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        ))
    }
}

impl Query {
    pub(super) fn all(&self, key: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(name, _)| name == key).map(|(_, value)| &**value)
    }

    pub(super) fn get(&self, key: &'static str) -> Option<&str> {
        self.all(key).last()
    }

    pub(super) fn flag(&self, key: &'static str, default: bool) -> bool {
        self.get(key).map_or(default, |value| value.eq_ignore_ascii_case("true"))
    }

    pub(super) fn parse<T: FromStr>(&self, key: &'static str) -> Result<Option<T>, ApiError> {
        self.get(key).map(|value| value.parse().map_err(|_| invalid(key, value))).transpose()
    }

    pub(super) fn limit(&self, default: usize) -> Result<usize, ApiError> {
        match self.parse("limit")?.unwrap_or(default) {
            limit @ 1..=MAX_PAGE => Ok(limit),
            other => Err(ApiError::bad(format_args!("Invalid limit: '{other}'. Expected 1 to {MAX_PAGE}"))),
        }
    }
}

pub(super) fn invalid(key: &str, value: &str) -> ApiError {
    ApiError::bad(format_args!("Invalid {key}: '{value}'"))
}

/// A body within the limits on size, weight and time, whatever its `Content-Type`.
pub(super) struct Body(pub(super) Vec<u8>);

impl FromRequest<Arc<App>> for Body {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, ApiError> {
        let limit = app.max_body_bytes;
        let too_large = || {
            ApiError::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format_args!("The body is over the limit of {limit} bytes"),
            )
        };
        let declared =
            request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        if declared.is_some_and(|length: u64| length > limit as u64) {
            return Err(too_large());
        }
        let mut chunks = request.into_body().into_data_stream();
        let read = async {
            let mut body = Vec::new();
            while let Some(chunk) = chunks.next().await {
                let chunk =
                    chunk.map_err(|error| ApiError::bad(format_args!("The body was cut off: {error}")))?;
                if body.len() + chunk.len() > limit {
                    return Err(too_large());
                }
                body.extend_from_slice(&chunk);
            }
            app.max_weight().check(&body)?;
            Ok(Self(body))
        };
        tokio::time::timeout(BODY_TIMEOUT, read).await.unwrap_or_else(|_| {
            let detail = format!("The body took more than {} s to arrive", BODY_TIMEOUT.as_secs());
            Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, detail))
        })
    }
}
