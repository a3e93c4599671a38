//! The settings, and reading them from a URL.

use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use workflow_core::store::{StoreError, StoreErrorKind};

use crate::link::Server;
use crate::rows::describe;
use crate::tls::Tls;

/// How to connect a [`PostgresStore`](crate::PostgresStore).
///
/// The URL is libpq's: `postgres://user:password@host:port/database?name=value`. The tables, whose names
/// start with `workflow_`, go in the first schema of the search path; `options=-c%20search_path%3Dname`
/// picks another.
///
/// | `sslmode` | Encrypts | Checks the certificate |
/// |---|---|---|
/// | `disable` | no | no |
/// | `prefer` (the default) | if the server can | its issuer, if a root certificate is given |
/// | `require` | yes | its issuer, if a root certificate is given |
/// | `verify-ca` | yes | its issuer, which must be given |
/// | `verify-full` | yes | its issuer and host name |
///
/// `sslrootcert` names a PEM file of trusted issuers. Without it, or with `sslrootcert=system`,
/// `verify-full` trusts the system's. `sslcert` and `sslkey` name a client certificate and its key.
/// The cryptography is rustls's default provider if the program has installed one, and `ring` otherwise.
#[derive(Clone)]
#[must_use]
pub struct PostgresOptions {
    url: String,
    root_certificate: Option<Vec<u8>>,
    lease: Duration,
    reconnect_timeout: Duration,
}

/// Keeps sums of times far from overflow.
const LONGEST: Duration = Duration::from_secs(24 * 3600);

impl PostgresOptions {
    /// The defaults, for the database at `url`.
    pub fn new(url: impl Into<String>) -> Self {
        let (lease, reconnect_timeout) = (Duration::from_secs(15), Duration::from_secs(60));
        Self { url: url.into(), root_certificate: None, lease, reconnect_timeout }
    }

    /// How long this store's runs stay its own after its last heartbeat: 15 s by default, from 100 ms to a day.
    ///
    /// A shorter lease frees a dead process's runs sooner, and loses them sooner in a network fault.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// How long an operation keeps trying while the server is away: 60 s by default, from 100 ms to a day.
    pub fn reconnect_timeout(self, reconnect_timeout: Duration) -> Self {
        Self { reconnect_timeout, ..self }
    }

    /// Trusts the issuers in this PEM text, in place of `sslrootcert`.
    pub fn root_certificate(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { root_certificate: Some(pem.into()), ..self }
    }

    /// Reads certificate files, so it runs on the store's thread.
    pub(crate) fn resolve(self) -> Result<Server, StoreError> {
        self.parse().map_err(|reason| {
            StoreError::new(StoreErrorKind::Config, format!("invalid PostgreSQL settings: {reason}"))
        })
    }

    fn parse(self) -> Result<Server, String> {
        for (name, value) in [("lease", self.lease), ("reconnect_timeout", self.reconnect_timeout)] {
            if !(Duration::from_millis(100)..=LONGEST).contains(&value) {
                return Err(format!("`{name}` is {value:?}, and must be from 100 ms to a day"));
            }
        }
        if !["postgres://", "postgresql://"].iter().any(|scheme| self.url.starts_with(scheme)) {
            return Err("the URL must start with `postgres://`".into());
        }
        // The driver knows only some of the TLS parameters, so all of them are taken out here.
        // Like the driver, look for the query after the credentials: a password may hold a `?`.
        let host = self.url.find('@').unwrap_or(0);
        let (base, query) =
            self.url.split_at(self.url[host..].find('?').map_or(self.url.len(), |at| host + at));
        let mut tls = Tls { root_pem: self.root_certificate, ..Tls::default() };
        let mut rest = Vec::new();
        for pair in query.trim_start_matches('?').split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let setting = match name {
                "sslmode" => &mut tls.mode,
                "sslrootcert" => &mut tls.root_file,
                "sslcert" => &mut tls.certificate,
                "sslkey" => &mut tls.key,
                _ => {
                    rest.push(pair);
                    continue;
                }
            };
            *setting = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
        }
        let mut config: Config =
            format!("{base}?{}", rest.join("&")).parse().map_err(|error| describe(&error))?;
        let (mode, tls) = tls.build()?;
        config.ssl_mode(mode);
        if config.get_application_name().is_none() {
            config.application_name("workflow-postgres");
        }
        // Without these, a server that vanishes is noticed after minutes.
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(5));
        }
        if config.get_tcp_user_timeout().is_none() {
            config.tcp_user_timeout(Duration::from_secs(10));
        }
        if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
            config.keepalives_idle(Duration::from_secs(5)).keepalives_interval(Duration::from_secs(2));
        }
        Ok(Server { config, tls, lease: self.lease, reconnect_timeout: self.reconnect_timeout })
    }
}

/// Leaves out the URL, which may hold a password.
impl fmt::Debug for PostgresOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut options = f.debug_struct("PostgresOptions");
        options
            .field("lease", &self.lease)
            .field("reconnect_timeout", &self.reconnect_timeout)
            .finish_non_exhaustive()
    }
}
