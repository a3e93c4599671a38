//! Where a server is, and how patient to be with it.

use std::fmt;
use std::time::Duration;

use async_openai::config::Config;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use super::{misconfigured, setting};
use crate::ModelError;

/// The address and key of an OpenAI-compatible server, with its timeout and retries.
#[derive(Clone)]
pub struct OpenAiEndpoint {
    base_url: String,
    key: SecretString,
    pub(super) timeout: Duration,
    pub(super) attempts: u32,
    pub(super) backoff: Duration,
}

impl OpenAiEndpoint {
    /// A server at `base_url`, such as `http://localhost:11434/v1`.
    pub fn new(base_url: impl Into<String>) -> Self {
        let (timeout, backoff) = (Duration::from_secs(600), Duration::from_millis(500));
        Self { base_url: base_url.into(), key: SecretString::default(), timeout, attempts: 4, backoff }
    }

    /// Reads `OPENAI_BASE_URL` (OpenAI's own by default) and `OPENAI_API_KEY`.
    ///
    /// # Errors
    /// If neither is set.
    pub fn from_env() -> Result<Self, ModelError> {
        match (setting::<String>("OPENAI_BASE_URL")?, setting::<String>("OPENAI_API_KEY")?) {
            (None, None) => {
                Err(misconfigured("set OPENAI_BASE_URL for a server, or OPENAI_API_KEY for OpenAI"))
            }
            (url, key) => {
                let url = url.unwrap_or_else(|| async_openai::config::OPENAI_API_BASE.into());
                Ok(Self::new(url).api_key(key.unwrap_or_default()))
            }
        }
    }

    /// Sets the key. It is sent as a bearer token, and blanked out of whatever the server sends back.
    #[must_use]
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { key: key.into().trim().into(), ..self }
    }

    /// How long the server may stay silent, before its reply or within it (default 10 minutes).
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How often to send a request that meets 408, 429, 5xx or no connection, in all (default 4).
    #[must_use]
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// The first delay between attempts (default 500 ms). It doubles, and is at most a minute.
    ///
    /// `Retry-After` overrides it.
    #[must_use]
    pub fn backoff(self, backoff: Duration) -> Self {
        Self { backoff, ..self }
    }

    /// The errors leave out the URL: a malformed one may hold a secret.
    pub(super) fn checked(&self) -> Result<Target, ModelError> {
        let url =
            Url::parse(self.base_url.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url =
            url.ok_or_else(|| misconfigured("the base URL must look like http://localhost:11434/v1"))?;
        if !url.username().is_empty() || url.password().is_some() || url.query().or(url.fragment()).is_some()
        {
            return Err(misconfigured(
                "the base URL must have no password or query; give the key separately",
            ));
        }
        let mut headers = HeaderMap::new();
        if !self.key.expose_secret().is_empty() {
            let mut value = HeaderValue::try_from(format!("Bearer {}", self.key.expose_secret()))
                .map_err(|_| misconfigured("the API key has a line break or a control character in it"))?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        Ok(Target { url, headers, key: self.key.clone() })
    }
}

impl fmt::Debug for OpenAiEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = self.checked().map_or_else(|_| "invalid".into(), |target| target.url.to_string());
        f.debug_struct("OpenAiEndpoint")
            .field("base_url", &url)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}

/// Stands in for async-openai's own configuration, which falls back on other keys in the environment.
#[derive(Clone)]
pub(super) struct Target {
    pub url: Url,
    pub key: SecretString,
    headers: HeaderMap,
}

impl Config for Target {
    fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.api_base())
    }

    fn query(&self) -> Vec<(&str, &str)> {
        Vec::new()
    }

    fn api_base(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    fn api_key(&self) -> &SecretString {
        &self.key
    }
}
