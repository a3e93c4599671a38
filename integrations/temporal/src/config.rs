//! The settings.

use std::fmt;
use std::time::Duration;

use temporalio_client::{ClientTlsOptions, ConnectionOptions, GrpcCompression, TlsOptions, Url};

use crate::Error;

/// Where Temporal is, and how to use it. The defaults fit `temporal server start-dev`.
#[derive(Clone)]
pub struct Config {
    pub(crate) address: String,
    pub(crate) namespace: String,
    pub(crate) task_queue: String,
    tls: Option<TlsOptions>,
    api_key: Option<String>,
    pub(crate) heartbeat_timeout: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            address: "127.0.0.1:7233".to_owned(),
            namespace: "default".to_owned(),
            task_queue: "workflows".to_owned(),
            tls: None,
            api_key: None,
            heartbeat_timeout: Duration::from_secs(10),
        }
    }
}

impl Config {
    /// `127.0.0.1:7233` without TLS, the namespace `default` and the task queue `workflows`.
    pub fn new() -> Self {
        Self::default()
    }

    /// The defaults, changed by `TEMPORAL_ADDRESS`, `TEMPORAL_NAMESPACE`, `TEMPORAL_TASK_QUEUE`,
    /// `TEMPORAL_API_KEY` and `TEMPORAL_TLS` (`true` or `false`) where those are set and not empty.
    ///
    /// # Errors
    /// If a variable is not Unicode, or `TEMPORAL_TLS` has another value.
    pub fn from_env() -> Result<Self, Error> {
        let read = |name: &str| match std::env::var(name) {
            Ok(value) => Ok(Some(value).filter(|value| !value.is_empty())),
            Err(std::env::VarError::NotPresent) => Ok(None),
            Err(_) => Err(Error::new(format!("{name} is not Unicode"))),
        };
        let mut config = Self::new();
        config.address = read("TEMPORAL_ADDRESS")?.unwrap_or(config.address);
        config.namespace = read("TEMPORAL_NAMESPACE")?.unwrap_or(config.namespace);
        config.task_queue = read("TEMPORAL_TASK_QUEUE")?.unwrap_or(config.task_queue);
        config.api_key = read("TEMPORAL_API_KEY")?;
        match read("TEMPORAL_TLS")?.as_deref() {
            Some("true" | "1") => Ok(config.tls()),
            Some("false" | "0") | None => Ok(config),
            Some(other) => Err(Error::new(format!("TEMPORAL_TLS must be `true` or `false`, not `{other}`"))),
        }
    }

    /// Sets the frontend's `host:port`. A leading `https://` switches TLS on.
    #[must_use]
    pub fn address(self, address: impl Into<String>) -> Self {
        Self { address: address.into(), ..self }
    }

    /// Sets the namespace. Run ids are unique within it.
    #[must_use]
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// Sets the task queue that clients and workers meet on.
    #[must_use]
    pub fn task_queue(self, task_queue: impl Into<String>) -> Self {
        Self { task_queue: task_queue.into(), ..self }
    }

    /// Uses TLS, trusting the system's certificate authorities.
    #[must_use]
    pub fn tls(mut self) -> Self {
        self.tls.get_or_insert_default();
        self
    }

    /// Uses TLS, trusting only this certificate authority (PEM).
    #[must_use]
    pub fn tls_ca(mut self, certificate: impl Into<Vec<u8>>) -> Self {
        self.tls.get_or_insert_default().server_root_ca_cert = Some(certificate.into());
        self
    }

    /// Uses TLS, and expects this name in the server's certificate rather than the address's host.
    #[must_use]
    pub fn tls_server_name(mut self, name: impl Into<String>) -> Self {
        self.tls.get_or_insert_default().domain = Some(name.into());
        self
    }

    /// Uses mutual TLS, with this certificate and private key (both PEM).
    #[must_use]
    pub fn tls_identity(mut self, certificate: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        let identity = ClientTlsOptions::builder().client_cert(certificate.into());
        self.tls.get_or_insert_default().client_tls_options =
            Some(identity.client_private_key(key.into()).build());
        self
    }

    /// Sends an API key. That switches TLS on, unless the address starts with `http://`.
    #[must_use]
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(key.into()), ..self }
    }

    /// Sets how long a worker may be silent before its calls start again elsewhere: 1 s to 1 h, by default 10 s.
    ///
    /// A run keeps the value of the client that started it. A call learns within a fifth of it that it is cancelled.
    #[must_use]
    pub fn heartbeat_timeout(self, heartbeat_timeout: Duration) -> Self {
        Self { heartbeat_timeout, ..self }
    }

    pub(crate) fn connection(&self) -> Result<ConnectionOptions, Error> {
        if !(1..=3_600).contains(&self.heartbeat_timeout.as_secs()) {
            return Err(Error::new("the heartbeat timeout must be between 1 s and 1 h"));
        }
        if !(1..=200).contains(&self.task_queue.len()) {
            return Err(Error::new("the task queue's name must be 1 to 200 bytes"));
        }
        let (secure, host) = match self.address.split_once("://") {
            None => (self.tls.is_some() || self.api_key.is_some(), &*self.address),
            Some(("https", host)) => (true, host),
            Some(("http", host)) if self.tls.is_none() => (false, host),
            Some(("http", _)) => return Err(Error::new("TLS is on, but the address starts with `http://`")),
            Some((scheme, _)) => return Err(Error::new(format!("`{scheme}://` is no scheme of Temporal's"))),
        };
        let url = Url::parse(&format!("{}://{host}", if secure { "https" } else { "http" }))
            .map_err(|error| Error::new(format!("`{}` is not a `host:port`: {error}", self.address)))?;
        Ok(ConnectionOptions::new(url)
            .identity(identity())
            .maybe_tls_options(secure.then(|| self.tls.clone().unwrap_or_default()))
            .maybe_api_key(self.api_key.clone())
            // Most requests are small, and gzip would cost more than the rest of the request.
            .grpc_compression(GrpcCompression::None)
            .connect_timeout(Duration::from_secs(10))
            .build())
    }
}

/// How Temporal's UI names this process.
fn identity() -> String {
    let named = ["HOSTNAME", "COMPUTERNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    let host = named.or_else(|| std::fs::read_to_string("/etc/hostname").ok()).unwrap_or_default();
    format!("{}@{}", std::process::id(), host.trim())
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("address", &self.address)
            .field("namespace", &self.namespace)
            .field("task_queue", &self.task_queue)
            .finish_non_exhaustive()
    }
}
