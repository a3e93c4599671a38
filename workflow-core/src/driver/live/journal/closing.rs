//! Lets an `attach` wait for a run that was only just dropped.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use crate::driver::live::{Shared, Turn};
use crate::sync::lock;

/// The stored runs of this process whose `Run` was dropped and whose lease is not yet released.
///
/// `Drop` cannot wait, so an `attach` that follows it waits instead, through whichever runner.
static CLOSING: Mutex<BTreeMap<ClosingKey, Weak<Shared>>> = Mutex::new(BTreeMap::new());

/// A run's id and its address.
type ClosingKey = (Arc<str>, usize);

impl Turn<'_> {
    pub fn remember_closing(&self) {
        if self.core.durable.is_some() {
            lock(&CLOSING).insert(self.shared.closing_key(), Arc::downgrade(self.shared));
        }
    }
}

impl Shared {
    fn closing_key(&self) -> ClosingKey {
        (self.id().clone(), std::ptr::from_ref(self).addr())
    }

    pub fn forget_closing(&self) {
        if self.config.store.is_some() {
            lock(&CLOSING).remove(&self.closing_key());
        }
    }
}

pub async fn wait_for_closing(id: Option<&str>) {
    let closing: Vec<Weak<Shared>> = lock(&CLOSING)
        .iter()
        .filter(|((key, _), _)| id.is_none_or(|id| **key == *id))
        .map(|(_, run)| run.clone())
        .collect();
    let here = tokio::runtime::Handle::current().id();
    // Another runtime may be gone, or be a test that has nothing to do with this one.
    for run in closing.iter().filter_map(Weak::upgrade).filter(|run| run.runtime.id() == here) {
        run.finished().await;
    }
}
