//! The HTTP layer under async-openai: retries, limits, and errors that hold no key.
//!
//! async-openai logs the bodies that it cannot use, and servers quote keys in their errors. So failing responses
//! end here, and it is handed only successful ones, with the key blanked out.

use std::error::Error;
use std::future::ready;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use async_openai::error::OpenAIError;
use async_openai::middleware::HttpRequestFactory;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Body, Response};
use rustls_platform_verifier::BuilderVerifierExt;
use secrecy::ExposeSecret;
use serde_json::Value;

use super::endpoint::Target;
use super::{OpenAiEndpoint, broken, misconfigured};
use crate::{ModelError, ModelErrorKind};

/// A longer `Retry-After` is left to the step's retry policy, whose waits are durable and hold no worker.
const MAX_WAIT: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: usize = 64 << 20;
/// An event is parsed whole, into a tree that can take a hundred times its length.
const MAX_EVENT_BYTES: usize = 1 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// Shorter keys are placeholders such as "ollama", which may well occur in a reply.
const MIN_SECRET_BYTES: usize = 16;

pub(super) struct Transport {
    http: reqwest::Client,
    pub target: Target,
    endpoint: OpenAiEndpoint,
}

/// What a successful response holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expect {
    Events,
    Document,
}

/// One request and its response.
pub(super) struct Exchange {
    pub client: async_openai::Client<Target>,
    failure: Failure,
}

/// Carries our error past async-openai, which would reduce it to text.
#[derive(Clone, Default)]
struct Failure(Arc<Mutex<Option<ModelError>>>);

impl Failure {
    fn keep(&self, error: ModelError) -> io::Error {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
        io::ErrorKind::Other.into()
    }
}

impl Exchange {
    /// What was behind an error of async-openai's.
    pub fn explain(&self, error: OpenAIError) -> ModelError {
        let kept = self.failure.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        kept.unwrap_or_else(|| match error {
            OpenAIError::JSONDeserialize(error, _) if error.is_data() => {
                broken(format!("the reply has the wrong shape: {error:.500}", error = error.to_string()))
            }
            OpenAIError::JSONDeserialize(error, _) => broken(format!("the reply is not valid JSON: {error}")),
            other => broken(format!("the reply cannot be read: {}", describe(&other))),
        })
    }
}

fn http_client(target: &Target, timeout: Duration) -> Result<reqwest::Client, Box<dyn Error>> {
    // The provider is named here, so the process-wide default stays the application's choice.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds in a fraction of aws-lc's time"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = match target.url.scheme() {
        "https" => tls.with_platform_verifier()?,
        _ => tls.with_root_certificates(rustls::RootCertStore::empty()),
    };
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls.with_no_client_auth())
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(timeout.min(Duration::from_secs(10)))
        .read_timeout(timeout);
    let local = matches!(target.url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    Ok(if local { builder.no_proxy() } else { builder }.build()?)
}

impl Transport {
    pub fn new(endpoint: &OpenAiEndpoint) -> Result<Arc<Self>, ModelError> {
        let target = endpoint.checked()?;
        let http = http_client(&target, endpoint.timeout)
            .map_err(|error| misconfigured(format!("cannot set up HTTP: {}", describe(&*error))))?;
        Ok(Arc::new(Self { http, target, endpoint: endpoint.clone() }))
    }

    pub fn exchange(self: &Arc<Self>, expect: Expect) -> Exchange {
        let failure = Failure::default();
        let shared = (self.clone(), failure.clone());
        let service = tower::service_fn(move |request| {
            let (transport, failure) = shared.clone();
            async move {
                match transport.send(request).await {
                    Ok(response) => Ok(transport.screen(response, expect, failure)),
                    Err(error) => Err(OpenAIError::Boxed(failure.keep(error).into())),
                }
            }
        });
        let client = async_openai::Client::build(self.http.clone(), self.target.clone());
        Exchange { client: client.with_http_service(service), failure }
    }

    async fn send(&self, request: HttpRequestFactory) -> Result<Response, ModelError> {
        let (mut attempt, mut backoff) = (1, self.endpoint.backoff.min(MAX_WAIT));
        loop {
            let built = request.build().await.map_err(|error| misconfigured(describe(&error)))?;
            let error = match self.http.execute(built).await {
                Ok(response) if response.status().is_success() => return Ok(response),
                Ok(response) => self.refusal(response).await,
                Err(error) => self.network(error),
            };
            let wait = error.retry_after().unwrap_or_else(|| backoff.mul_f64(1.0 - fastrand::f64() / 4.0));
            if error.kind() != ModelErrorKind::Unavailable
                || attempt >= self.endpoint.attempts
                || wait > MAX_WAIT
            {
                return Err(error);
            }
            tracing::warn!(attempt, ?wait, %error, "model request failed; retrying");
            tokio::time::sleep(wait).await;
            (attempt, backoff) = (attempt + 1, (backoff * 2).min(MAX_WAIT));
        }
    }

    fn network(&self, error: reqwest::Error) -> ModelError {
        let url = &self.target.url;
        if error.is_timeout() && !error.is_connect() {
            return ModelError::new(
                ModelErrorKind::Timeout,
                format!("{url} was silent for {:?}", self.endpoint.timeout),
            );
        }
        let message = format!("no reply from {url}: {}", describe(&error.without_url()));
        ModelError::new(ModelErrorKind::Unavailable, message)
    }

    async fn refusal(&self, mut response: Response) -> ModelError {
        let mut body = Vec::new();
        // The status is the news; a body that breaks off is reported as far as it came.
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        let body = String::from_utf8_lossy(&body);
        let json: Value = serde_json::from_str(&body).unwrap_or_default();
        let detail = self.blank(error_text(&json).unwrap_or(&body), 4);
        let detail: String =
            detail.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(500).collect();
        let status = response.status();
        let kind = match status.as_u16() {
            400 | 413 | 422 | 500 if is_too_long(&detail) => ModelErrorKind::TooLong,
            429 if json["error"]["code"] == "insufficient_quota" => ModelErrorKind::Rejected,
            // 501 is llama.cpp's "this server does no embeddings".
            408 | 429 | 500 | 502.. => ModelErrorKind::Unavailable,
            _ => ModelErrorKind::Rejected,
        };
        let message = format!("{} answered {status}: {detail}", response.url());
        let error = ModelError::new(kind, message).with_status(status.as_u16());
        match requested_wait(response.headers()) {
            Some(wait) => error.with_retry_after(wait),
            None => error,
        }
    }

    fn blank(&self, text: &str, shortest: usize) -> String {
        let key = self.target.key.expose_secret();
        if key.len() < shortest { text.into() } else { text.replace(key, "[API key]") }
    }

    /// Passes the body on in whole lines, so that neither the key nor a character is split.
    fn screen(self: Arc<Self>, response: Response, expect: Expect, failure: Failure) -> Response {
        let lines = stream::try_unfold((self, Some(response), Vec::new(), 0), |state| async move {
            let (transport, mut response, mut pending, mut total) = state;
            while let Some(open) = &mut response {
                let end = match open.chunk().await.map_err(|error| transport.interrupted(error))? {
                    Some(chunk) if total + chunk.len() > MAX_RESPONSE_BYTES => {
                        return Err(broken(format!("the reply is over {} MiB", MAX_RESPONSE_BYTES >> 20)));
                    }
                    Some(chunk) => {
                        total += chunk.len();
                        pending.extend_from_slice(&chunk);
                        let Some(rest) = chunk.iter().rev().position(|byte| *byte == b'\n') else { continue };
                        pending.len() - rest
                    }
                    None => {
                        response = None;
                        pending.len()
                    }
                };
                let text = transport.blank(&String::from_utf8_lossy(&pending[..end]), MIN_SECRET_BYTES);
                pending.drain(..end);
                return Ok(Some((text, (transport, response, pending, total))));
            }
            Ok(None)
        });
        let keep = move |error| failure.keep(error);
        let body = match expect {
            Expect::Events => Body::wrap_stream(metered(lines).map_err(keep)),
            Expect::Document => Body::wrap_stream(lines.map_err(keep)),
        };
        http::Response::new(body).into()
    }

    fn interrupted(&self, error: reqwest::Error) -> ModelError {
        if error.is_timeout() {
            return self.network(error);
        }
        broken(format!("the reply broke off: {}", describe(&error)))
    }
}

/// Limits the size of each event. Lines go on singly, since the parser copies all that it holds for each one.
fn metered(
    texts: impl Stream<Item = Result<String, ModelError>>,
) -> impl Stream<Item = Result<String, ModelError>> {
    let mut event = 0;
    let split = move |text: String| {
        let lines = text.split_inclusive('\n').map(|line| {
            event = if matches!(line, "\n" | "\r\n") { 0 } else { event + line.len() };
            if event > MAX_EVENT_BYTES {
                return Err(broken(format!("one event of the reply is over {} MiB", MAX_EVENT_BYTES >> 20)));
            }
            Ok(line.to_owned())
        });
        ready(lines.collect::<Result<Vec<_>, _>>().map(|lines| stream::iter(lines).map(Ok)))
    };
    texts.and_then(split).try_flatten()
}

/// Where OpenAI and llama.cpp, Ollama, and vLLM put an error's message.
pub(super) fn error_text(body: &Value) -> Option<&str> {
    [&body["error"]["message"], &body["error"], &body["message"], &body["detail"]]
        .into_iter()
        .find_map(Value::as_str)
}

fn is_too_long(detail: &str) -> bool {
    let signs =
        ["context length", "context size", "context window", "too large to process", "maximum input length"];
    signs.iter().any(|sign| detail.contains(sign))
}

fn requested_wait(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let number = |name, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
    let date = || {
        let at = httpdate::parse_http_date(text(RETRY_AFTER.as_str())?).ok()?;
        Some(at.duration_since(SystemTime::now()).unwrap_or_default())
    };
    number("retry-after-ms", 0.001).or_else(|| number("retry-after", 1.0)).or_else(date)
}

/// The deepest cause, which is the one that says what happened.
fn describe(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}
