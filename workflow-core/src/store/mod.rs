//! Where durable runs are kept.
//!
//! A store knows nothing of workflows. For each run it keeps a summary, two append-only logs and the
//! latest checkpoint, all as opaque bytes, and it lets one owner at a time write to them.

pub mod conformance;
mod memory;
pub(crate) mod queued_write;
mod shared;

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;

pub use memory::MemoryStore;
pub use shared::{Need, SharedStore, Subscribers, Subscription, Topic};
#[doc(inline)]
pub use workflow_engine::store::{
    Commit, Lease, Log, LogPositions, Record, RunInfo, RunQuery, RunStatus, StoreError, StoreErrorKind,
    Summary,
};

/// What the methods of a [`RunStore`] return.
pub type StoreFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// Keeps runs across restarts. No method may hold up the runtime's other tasks.
pub trait RunStore: Send + Sync + 'static {
    /// Adds a run together with its first commit, and makes the caller its owner.
    ///
    /// The run's `created_at` is the commit's `at`. Fails with [`StoreErrorKind::Exists`] if the id is taken.
    fn create<'a>(&'a self, id: &'a str, workflow: &'a str, first: Commit) -> StoreFuture<'a, Lease>;

    /// Makes the caller a run's owner, with a token above every earlier one.
    ///
    /// Fails with [`StoreErrorKind::Conflict`] while a living owner holds the run, even one that came
    /// through this same store. The store keeps its leases alive by itself, however many they are.
    /// If this future or `create`'s is dropped, the run must not stay owned.
    fn claim<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Lease>;

    /// Writes all of `commit` or none of it, and returns once that is durable.
    ///
    /// Fails with [`StoreErrorKind::Fenced`] unless `lease` is the run's current one, and with any
    /// error if a record's number is not above its log's last, or a log ends short of [`Commit::follows`].
    /// A commit that [is the last](Commit::is_last) may end the lease, which is released all the same.
    fn commit<'a>(&'a self, lease: &'a Lease, commit: Commit) -> StoreFuture<'a, ()>;

    /// Gives a run up. A lease that is no longer current is ignored.
    ///
    /// Destructors call this, perhaps outside any runtime, so it must take effect even if the returned
    /// future is dropped unpolled, and before any later call on this store.
    fn release(&self, lease: Lease) -> StoreFuture<'_, ()>;

    /// A run's summary. This and the other reads fail with [`StoreErrorKind::NotFound`] for an unknown id.
    fn info<'a>(&'a self, id: &'a str) -> StoreFuture<'a, RunInfo>;

    /// The latest checkpoint, if one was written.
    fn checkpoint<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Option<Record>>;

    /// The first `limit` records of a log whose `seq` is `from` or more, in order.
    fn read<'a>(&'a self, id: &'a str, log: Log, from: u64, limit: usize) -> StoreFuture<'a, Vec<Record>>;

    /// The runs that match, in the order of their [`RunInfo::number`].
    fn list<'a>(&'a self, query: &'a RunQuery) -> StoreFuture<'a, Vec<RunInfo>>;

    /// Removes a run with all its history. Fails with [`StoreErrorKind::Conflict`] while it has an owner.
    fn delete<'a>(&'a self, id: &'a str) -> StoreFuture<'a, ()>;

    /// The size of the largest record that it takes; by default there is no limit.
    ///
    /// A run refuses a value that would not fit when that is offered, and leaves out a checkpoint that would not.
    /// A store that wraps another should pass this on.
    fn max_record_bytes(&self) -> usize {
        usize::MAX
    }

    /// This store as one through which processes can reach each other's runs; by default it is not.
    ///
    /// Without that, a command for another process's run is a conflict. A store that wraps another should pass this on.
    fn shared(&self) -> Option<&dyn SharedStore> {
        None
    }
}

impl<S: RunStore + ?Sized> RunStore for Arc<S> {
    fn create<'a>(&'a self, id: &'a str, workflow: &'a str, first: Commit) -> StoreFuture<'a, Lease> {
        (**self).create(id, workflow, first)
    }

    fn claim<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Lease> {
        (**self).claim(id)
    }

    fn commit<'a>(&'a self, lease: &'a Lease, commit: Commit) -> StoreFuture<'a, ()> {
        (**self).commit(lease, commit)
    }

    fn release(&self, lease: Lease) -> StoreFuture<'_, ()> {
        (**self).release(lease)
    }

    fn info<'a>(&'a self, id: &'a str) -> StoreFuture<'a, RunInfo> {
        (**self).info(id)
    }

    fn checkpoint<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Option<Record>> {
        (**self).checkpoint(id)
    }

    fn read<'a>(&'a self, id: &'a str, log: Log, from: u64, limit: usize) -> StoreFuture<'a, Vec<Record>> {
        (**self).read(id, log, from, limit)
    }

    fn list<'a>(&'a self, query: &'a RunQuery) -> StoreFuture<'a, Vec<RunInfo>> {
        (**self).list(query)
    }

    fn delete<'a>(&'a self, id: &'a str) -> StoreFuture<'a, ()> {
        (**self).delete(id)
    }

    fn max_record_bytes(&self) -> usize {
        (**self).max_record_bytes()
    }

    fn shared(&self) -> Option<&dyn SharedStore> {
        (**self).shared()
    }
}
