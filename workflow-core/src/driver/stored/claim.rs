//! What is held while a run is being taken up.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::driver::AnyRunner;
use crate::store::{Lease, RunStore, StoreError};
use crate::sync::lock;

/// A runner, by the address of its registry, and a run's id.
type Key = (usize, String);

static UNDER_WAY: Mutex<BTreeSet<Key>> = Mutex::new(BTreeSet::new());
static FREED: Notify = Notify::const_new();

/// One caller's turn at taking a run up, and then its lease. Dropping it gives both back.
pub(super) struct Claim {
    key: Key,
    lease: Option<(Arc<dyn RunStore>, Lease)>,
}

impl Claim {
    /// Waits for the runner's other callers, who would otherwise be in conflict with this one.
    pub(super) async fn queue(runner: &AnyRunner, id: &str) -> Self {
        let key = (Arc::as_ptr(&runner.registry).addr(), id.to_owned());
        loop {
            let freed = FREED.notified();
            if lock(&UNDER_WAY).insert(key.clone()) {
                return Self { key, lease: None };
            }
            freed.await;
        }
    }

    pub(super) async fn take(&mut self, store: &Arc<dyn RunStore>, id: &str) -> Result<(), StoreError> {
        self.lease = Some((store.clone(), store.claim(id).await?));
        Ok(())
    }

    pub(super) fn hand_over(&mut self) -> Option<Lease> {
        self.lease.take().map(|(_, lease)| lease)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some((store, lease)) = self.lease.take() {
            drop(store.release(lease));
        }
        lock(&UNDER_WAY).remove(&self.key);
        FREED.notify_waiters();
    }
}
