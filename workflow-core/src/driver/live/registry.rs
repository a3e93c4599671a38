//! The unfinished runs of one runner, by id.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::shared::Shared;
use crate::scheduler::RunError;
use crate::sync::lock;

/// It keeps them alive, so that a detached run can be attached by its id for as long as the runner lives.
#[derive(Default)]
pub struct Registry {
    runs: Mutex<HashMap<Arc<str>, Arc<Shared>>>,
    /// Set only under the lock, so that no run slips in behind a shutdown.
    shut_down: AtomicBool,
}

impl Registry {
    pub fn add(&self, run: &Arc<Shared>) -> Result<(), RunError> {
        // In memory, an id is free as soon as its run is over, even if a step is still being dropped.
        if run.config.store.is_none()
            && let Some(earlier) = self.get(run.id()).filter(|earlier| earlier.lock().closing.is_some())
        {
            earlier.unregister();
        }
        match lock(&self.runs).entry(run.id().clone()) {
            _ if self.is_shut_down() => Err(RunError::Stopped),
            Entry::Occupied(_) => Err(RunError::id_taken(&**run.id())),
            Entry::Vacant(place) => {
                place.insert(run.clone());
                Ok(())
            }
        }
    }

    pub fn get(&self, id: &str) -> Option<Arc<Shared>> {
        lock(&self.runs).get(id).cloned()
    }

    /// Refuses further runs, and gives those that it has.
    pub fn shut_down(&self) -> Vec<Arc<Shared>> {
        let runs = lock(&self.runs);
        self.shut_down.store(true, Ordering::Relaxed);
        runs.values().cloned().collect()
    }

    pub fn is_shut_down(&self) -> bool {
        self.shut_down.load(Ordering::Relaxed)
    }
}

impl Shared {
    pub fn unregister(&self) {
        self.forget_closing();
        let (Some(registry), Some(id)) = (self.config.registry.upgrade(), self.id.get()) else { return };
        let mut runs = lock(&registry.runs);
        if runs.get(id).is_some_and(|registered| std::ptr::eq(&**registered, self)) {
            runs.remove(id);
            if runs.capacity() > 64 + 8 * runs.len() {
                runs.shrink_to_fit();
            }
        }
    }
}
