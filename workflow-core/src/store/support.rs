//! What this repository's stores and backends have in common. They reach it through `__engine`.

#![allow(missing_docs)]

use std::time::{Duration, SystemTime};

use tokio::sync::oneshot;

use super::{Lease, RunInfo, RunQuery, RunStore, StoreError, StoreErrorKind};

/// The result of a write: the lease, if it grants one.
pub type Written = Result<Option<Lease>, StoreError>;

/// A write that a store has queued for its thread. If it grants a lease that nobody collects, that is given back.
pub struct QueuedWrite<'a> {
    /// Its `release` must take effect without being awaited.
    pub store: &'a dyn RunStore,
    pub result: oneshot::Receiver<Written>,
}

impl QueuedWrite<'_> {
    async fn wait(mut self) -> Written {
        (&mut self.result).await.map_err(|_| thread_stopped())?
    }

    pub async fn done(self) -> Result<(), StoreError> {
        self.wait().await.map(drop)
    }

    pub async fn lease(self) -> Result<Lease, StoreError> {
        self.wait().await?.ok_or_else(thread_stopped)
    }
}

impl Drop for QueuedWrite<'_> {
    fn drop(&mut self) {
        self.result.close();
        if let Ok(Ok(Some(lease))) = self.result.try_recv() {
            drop(self.store.release(lease));
        }
    }
}

pub fn thread_stopped() -> StoreError {
    StoreError::new(StoreErrorKind::Io, "the store's thread has stopped")
}

/// Answers a query from runs that come in any order.
pub fn select_runs(query: &RunQuery, runs: impl IntoIterator<Item = RunInfo>) -> Vec<RunInfo> {
    let place = |number: u64| if query.newest_first { !number } else { number };
    let wanted = |run: &RunInfo| query.matches(run) && Some(place(run.number)) > query.after.map(place);
    let mut runs: Vec<RunInfo> = runs.into_iter().filter(wanted).collect();
    runs.sort_by_key(|run| place(run.number));
    runs.truncate(query.limit);
    runs
}

/// A time as a database column holds it.
pub fn to_micros(time: SystemTime) -> i64 {
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => clamp(after.as_micros()),
        Err(before) => -clamp(before.duration().as_micros()),
    }
}

pub fn from_micros(micros: i64) -> SystemTime {
    let (epoch, distance) = (SystemTime::UNIX_EPOCH, Duration::from_micros(micros.unsigned_abs()));
    if micros < 0 { epoch.checked_sub(distance) } else { epoch.checked_add(distance) }.unwrap_or(epoch)
}

pub fn clamp(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
