//! Locking.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No user code runs under these locks, so their data stays sound.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
