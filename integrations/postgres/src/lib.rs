//! Keeps workflow runs in PostgreSQL, for processes that have no lasting disk.
//!
//! ```no_run
//! # async fn example() -> Result<(), workflow_core::store::StoreError> {
//! let url = "postgres://app:secret@db.example.com/app?sslmode=verify-full";
//! let store = workflow_postgres::PostgresStore::connect(url).await?;
//! // Runner::new(workflow).store(store)
//! # Ok(()) }
//! ```

mod connector;
mod heartbeat;
mod link;
mod listing;
mod options;
mod owner;
mod reads;
mod rows;
mod schema;
mod service;
mod session;
mod settings;
mod signals;
mod statements;
mod tls;
mod transaction;
mod writer;
mod writes;

use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use workflow_core::__integration::QueuedWrite;
#[cfg(doc)]
use workflow_core::store::StoreErrorKind;
use workflow_core::store::{
    Commit, Lease, Log, Need, Record, RunInfo, RunQuery, RunStore, SharedStore, StoreError, StoreFuture,
    Subscription, Topic,
};
use workflow_engine::store::packing::pack;

pub use crate::options::PostgresOptions;
use crate::service::{Opening, Service};
use crate::writes::{LARGEST_PACKED, Write, ends_lease};

/// A [`RunStore`] in a PostgreSQL database, version 12 or later.
///
/// It keeps its connections, for writes, reads, notifications and its heartbeat, on a thread of its own, so a busy
/// runtime cannot cost it its leases. Commits that arrive together share one transaction. When a connection
/// is lost, the store reconnects and repeats the operation, which then takes effect once.
///
/// The runs of a process that died are free when its [lease](PostgresOptions::lease) runs out.
///
/// Clones share everything. Dropping the last one gives up all leases, and waits up to two seconds for the
/// server to hear of it.
#[derive(Clone)]
pub struct PostgresStore(Arc<Service>);

impl PostgresStore {
    /// Connects with the default [`PostgresOptions`].
    ///
    /// # Errors
    /// As for [`PostgresOptions::connect`].
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        PostgresOptions::new(url).connect().await
    }

    /// Queues `write` at once, whether or not the result is awaited.
    fn write(&self, id: &str, write: Write) -> QueuedWrite<'_> {
        QueuedWrite { store: self, result: self.0.write(id, write) }
    }
}

impl PostgresOptions {
    /// Connects, and creates or upgrades the tables. A server that is away is reported at once.
    ///
    /// # Errors
    /// [`Config`](StoreErrorKind::Config) for a bad setting, and [`Io`](StoreErrorKind::Io) for a failed
    /// connection. [`Unreadable`](StoreErrorKind::Unreadable) if the tables are not ours or have a newer
    /// format; they are then left as they were.
    pub async fn connect(self) -> Result<PostgresStore, StoreError> {
        Ok(PostgresStore(Arc::new(Service::start(|| self.resolve(), Opening::Now).await?)))
    }

    /// Checks the settings, and connects in the background, so that a program can start while the server is away.
    ///
    /// Each operation waits for the connection, for the [`reconnect_timeout`](Self::reconnect_timeout), and then
    /// fails with the error that [`connect`](Self::connect) would have given.
    ///
    /// # Errors
    /// [`Config`](StoreErrorKind::Config) for a bad setting.
    pub async fn connect_lazy(self) -> Result<PostgresStore, StoreError> {
        Ok(PostgresStore(Arc::new(Service::start(|| self.resolve(), Opening::InTheBackground).await?)))
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}

impl RunStore for PostgresStore {
    fn create<'a>(&'a self, id: &'a str, workflow: &'a str, first: Commit) -> StoreFuture<'a, Lease> {
        let first = pack(first, LARGEST_PACKED);
        Box::pin(self.write(id, Write::Create { workflow: workflow.to_owned(), first }).lease())
    }

    fn claim<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Lease> {
        Box::pin(self.write(id, Write::Claim).lease())
    }

    fn commit<'a>(&'a self, lease: &'a Lease, commit: Commit) -> StoreFuture<'a, ()> {
        let (is_last, commit) = (ends_lease(&commit), pack(commit, LARGEST_PACKED));
        let write = self.write(&lease.id, Write::Commit { token: lease.token, commit });
        Box::pin(async move {
            write.done().await?;
            if is_last {
                self.0.ended.lock().insert((lease.id.clone(), lease.token));
            }
            Ok(())
        })
    }

    fn release(&self, lease: Lease) -> StoreFuture<'_, ()> {
        if self.0.ended.lock().remove(&(lease.id.clone(), lease.token)) {
            return Box::pin(std::future::ready(Ok(())));
        }
        Box::pin(self.write(&lease.id, Write::Release { token: lease.token }).done())
    }

    fn info<'a>(&'a self, id: &'a str) -> StoreFuture<'a, RunInfo> {
        Box::pin(reads::info(&self.0, id))
    }

    fn checkpoint<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Option<Record>> {
        Box::pin(reads::checkpoint(&self.0, id))
    }

    fn read<'a>(&'a self, id: &'a str, log: Log, from: u64, limit: usize) -> StoreFuture<'a, Vec<Record>> {
        Box::pin(reads::records(&self.0, id, log, from, limit))
    }

    fn list<'a>(&'a self, query: &'a RunQuery) -> StoreFuture<'a, Vec<RunInfo>> {
        Box::pin(listing::list(&self.0, query))
    }

    fn delete<'a>(&'a self, id: &'a str) -> StoreFuture<'a, ()> {
        Box::pin(self.write(id, Write::Delete).done())
    }

    fn max_record_bytes(&self) -> usize {
        writes::MAX_RECORD
    }

    fn shared(&self) -> Option<&dyn SharedStore> {
        Some(self)
    }
}

impl SharedStore for PostgresStore {
    fn ownership<'a>(&'a self, id: &'a str) -> StoreFuture<'a, (RunInfo, bool)> {
        Box::pin(reads::ownership(&self.0, id))
    }

    fn post<'a>(&'a self, id: &'a str, command: Vec<u8>) -> StoreFuture<'a, u64> {
        Box::pin(self.0.post(id, command))
    }

    fn inbox<'a>(&'a self, id: &'a str, limit: usize) -> StoreFuture<'a, Vec<Record>> {
        Box::pin(reads::inbox(&self.0, id, limit))
    }

    fn verdict<'a>(&'a self, id: &'a str, number: u64) -> StoreFuture<'a, Option<Vec<u8>>> {
        Box::pin(reads::verdict(&self.0, id, number))
    }

    fn withdraw<'a>(&'a self, id: &'a str, number: u64) -> StoreFuture<'a, ()> {
        Box::pin(self.write(id, Write::Withdraw { command: number }).done())
    }

    fn orphans<'a>(
        &'a self,
        workflow: &'a str,
        need: Need,
        after: u64,
        limit: usize,
    ) -> StoreFuture<'a, Vec<RunInfo>> {
        Box::pin(listing::orphans(&self.0, workflow, need, after, limit))
    }

    fn subscribe(&self, id: &str, topic: Topic, waker: Waker) -> Subscription {
        self.0.signals.subscribers.add(id, topic, waker)
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/postgres.md")]
mod manual {}
