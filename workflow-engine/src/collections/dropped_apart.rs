//! Keeps the code that drops a large structure in one place.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

/// An `Option` that is dropped by a call.
///
/// A release build otherwise copies that code into every unit which may drop the value. For a run's scheduler that
/// made an eighth of the machine code of `workflow-core`.
#[derive(Clone, Debug)]
pub struct DroppedApart<T>(ManuallyDrop<Option<T>>);

impl<T> DroppedApart<T> {
    pub const fn new(value: Option<T>) -> Self {
        Self(ManuallyDrop::new(value))
    }

    #[inline(never)]
    fn drop_value(&mut self) {
        *self.0 = None;
    }
}

impl<T> Default for DroppedApart<T> {
    fn default() -> Self {
        Self::new(None)
    }
}

impl<T> Drop for DroppedApart<T> {
    #[inline]
    fn drop(&mut self) {
        if std::mem::needs_drop::<T>() && self.0.is_some() {
            self.drop_value();
        }
    }
}

impl<T> Deref for DroppedApart<T> {
    type Target = Option<T>;

    #[inline(always)]
    fn deref(&self) -> &Option<T> {
        &self.0
    }
}

impl<T> DerefMut for DroppedApart<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Option<T> {
        &mut self.0
    }
}
