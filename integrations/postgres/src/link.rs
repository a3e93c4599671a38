//! A connection that is made again when it is lost.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::rows::{Failure, describe};

pub struct Server {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    pub lease: Duration,
    pub reconnect_timeout: Duration,
}

/// Closes its socket when dropped, even with a statement under way.
pub struct Connection(Client, AbortHandle);

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.1.abort();
    }
}

pub struct Link {
    server: Arc<Server>,
    current: Mutex<Option<Arc<Connection>>>,
}

impl Link {
    pub fn new(server: &Arc<Server>) -> Self {
        Self { server: server.clone(), current: Mutex::new(None) }
    }

    async fn connection(&self) -> Result<Arc<Connection>, Failure> {
        let mut current = self.current.lock().await;
        if let Some(connection) = current.as_ref().filter(|connection| !connection.is_closed()) {
            return Ok(connection.clone());
        }
        let connected = self.server.config.connect(self.server.tls.clone()).await;
        let (client, socket) = connected.map_err(|error| Failure::Away(describe(&error)))?;
        Ok(current.insert(Arc::new(Connection(client, tokio::spawn(socket).abort_handle()))).clone())
    }

    /// Runs `operation` once. A connection that failed or hung is not used again.
    pub async fn once<T, F>(
        &self,
        deadline: Instant,
        operation: impl FnOnce(Arc<Connection>) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let silent = |_| Failure::Away("the server did not answer in time".into());
        let connection = timeout_at(deadline, self.connection()).await.map_err(silent)??;
        let result = timeout_at(deadline, operation(connection.clone())).await.map_err(silent).flatten();
        if let Err(Failure::Away(_)) = result {
            self.current.lock().await.take_if(|current| Arc::ptr_eq(current, &connection));
        }
        result
    }

    /// Repeats `operation` while the server is away, until `deadline`.
    pub async fn persist<T, F>(
        &self,
        deadline: Instant,
        operation: impl Fn(Arc<Connection>) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut pause = Duration::from_millis(10);
        loop {
            match self.once(deadline, &operation).await {
                Err(Failure::Away(cause)) if Instant::now() + pause < deadline => {
                    tracing::warn!(cause, "PostgreSQL is out of reach; trying again");
                    sleep(pause).await;
                    pause = (pause * 2).min(Duration::from_millis(500));
                }
                result => return result,
            }
        }
    }

    pub fn deadline(&self) -> Instant {
        Instant::now() + self.server.reconnect_timeout
    }
}
