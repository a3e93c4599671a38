//! A field that takes one word for as long as it is unused.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::ops::{Deref, DerefMut};
use std::slice;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::DroppedApart;

/// A collection that is mostly empty. It is boxed when it is first borrowed mutably, and is stored as itself.
#[derive(Clone, Debug, Default)]
pub struct Seldom<T>(DroppedApart<Box<T>>);

/// A collection of which an empty one can be lent out.
pub trait Empty: Default + 'static {
    fn empty() -> &'static Self;
}

macro_rules! empty {
    ($($kind:ident<$($item:ident $(: $bound:ident)?),*>),*) => {$(
        impl<$($item: 'static $(+ $bound)?),*> Empty for $kind<$($item),*> {
            #[inline]
            fn empty() -> &'static Self {
                const { &Self::new() }
            }
        }
    )*};
}

empty!(Vec<T>, BinaryHeap<T: Ord>, BTreeSet<T>, BTreeMap<K, V>);

impl<T> Seldom<T> {
    /// The collection, unless it is unused. Taking something out through this allocates nothing.
    #[inline]
    pub fn used(&mut self) -> Option<&mut T> {
        self.0.as_deref_mut()
    }

    /// Empties it, and gives its memory back.
    #[inline]
    pub fn clear(&mut self) {
        self.0 = DroppedApart::default();
    }

    /// Takes the collection out.
    pub fn take(&mut self) -> T
    where
        T: Default,
    {
        self.0.take().map(|used| *used).unwrap_or_default()
    }
}

impl<T: Empty> Deref for Seldom<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or(T::empty())
    }
}

impl<T: Empty> DerefMut for Seldom<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.0.get_or_insert_default()
    }
}

impl<T: Empty + Extend<A>, A> FromIterator<A> for Seldom<T> {
    fn from_iter<I: IntoIterator<Item = A>>(items: I) -> Self {
        let (mut items, mut all) = (items.into_iter().peekable(), Self::default());
        if items.peek().is_some() {
            all.extend(items);
        }
        all
    }
}

impl<'a, T: 'static> IntoIterator for &'a Seldom<Vec<T>> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T> IntoIterator for &'a mut Seldom<Vec<T>> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.used().map(|items| items.iter_mut()).unwrap_or_default()
    }
}

impl<T: Empty + Serialize> Serialize for Seldom<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (**self).serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Seldom<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::deserialize(deserializer).map(|used| Self(DroppedApart::new(Some(used))))
    }
}
