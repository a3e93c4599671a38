//! A sorted map that mostly has an entry or two, for which a tree's first node would be mostly waste.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Seldom;

/// How many entries it keeps in a list.
const FEW: usize = 8;

/// Sorted by key, and stored as a list of pairs.
#[derive(Clone, Debug)]
pub struct SmallMap<K, V>(Entries<K, V>);

#[derive(Clone, Debug)]
enum Entries<K, V> {
    Few(Vec<(K, V)>),
    Many(Seldom<BTreeMap<K, V>>),
}

impl<K, V> Default for SmallMap<K, V> {
    fn default() -> Self {
        Self(Entries::Few(Vec::new()))
    }
}

fn find<K: Ord, V>(entries: &[(K, V)], key: &K) -> Result<usize, usize> {
    entries.binary_search_by(|(other, _)| other.cmp(key))
}

impl<K: Ord + 'static, V: 'static> SmallMap<K, V> {
    /// The entry with this key.
    pub fn get(&self, key: &K) -> Option<&V> {
        match &self.0 {
            Entries::Few(entries) => find(entries, key).ok().map(|index| &entries[index].1),
            Entries::Many(entries) => entries.get(key),
        }
    }

    /// The entry with this key.
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        match &mut self.0 {
            Entries::Few(entries) => find(entries, key).ok().map(|index| &mut entries[index].1),
            Entries::Many(entries) => entries.get_mut(key),
        }
    }

    /// The entry with this key, which is added if it is missing.
    pub fn or_default(&mut self, key: &K) -> &mut V
    where
        K: Clone,
        V: Default,
    {
        if self.get(key).is_none() {
            self.insert(key.clone(), V::default());
        }
        self.get_mut(key).expect("it was just added")
    }

    /// Adds or replaces an entry.
    pub fn insert(&mut self, key: K, value: V) {
        match &mut self.0 {
            Entries::Many(entries) => drop(entries.insert(key, value)),
            Entries::Few(entries) => match find(entries, &key) {
                Ok(index) => entries[index].1 = value,
                Err(index) if entries.len() < FEW => {
                    entries.reserve_exact(1);
                    entries.insert(index, (key, value));
                }
                Err(_) => {
                    // One by one, since `collect` would bring a sort of its own for each kind of map.
                    let mut many = Seldom::<BTreeMap<K, V>>::default();
                    entries.push((key, value));
                    entries.drain(..).for_each(|(key, value)| drop(many.insert(key, value)));
                    self.0 = Entries::Many(many);
                }
            },
        }
    }

    /// Takes the entry with this key out.
    pub fn remove(&mut self, key: &K) -> Option<V> {
        match &mut self.0 {
            Entries::Few(entries) => find(entries, key).ok().map(|index| entries.remove(index).1),
            Entries::Many(entries) => entries.remove(key),
        }
    }

    pub(crate) fn contains_key(&self, key: &K) -> bool {
        self.get(key).is_some()
    }

    /// The entry with the lowest key.
    #[inline]
    pub(crate) fn first(&self) -> Option<(&K, &V)> {
        match &self.0 {
            Entries::Few(entries) => entries.first().map(|(key, value)| (key, value)),
            Entries::Many(entries) => entries.first_key_value(),
        }
    }

    pub(crate) fn pop_first(&mut self) -> Option<(K, V)> {
        match &mut self.0 {
            Entries::Few(entries) => (!entries.is_empty()).then(|| entries.remove(0)),
            Entries::Many(entries) => entries.pop_first(),
        }
    }

    /// The value with the lowest key above this one.
    pub(crate) fn first_after(&self, key: &K) -> Option<&V> {
        match &self.0 {
            Entries::Few(entries) => entries.iter().find(|(other, _)| other > key).map(|(_, value)| value),
            Entries::Many(entries) => {
                entries.range((Bound::Excluded(key), Bound::Unbounded)).next().map(|(_, value)| value)
            }
        }
    }

    /// How many entries it has.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Entries::Few(entries) => entries.len(),
            Entries::Many(entries) => entries.len(),
        }
    }

    /// Whether it has none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entries, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        let (few, many) = match &self.0 {
            Entries::Few(entries) => (&entries[..], Default::default()),
            Entries::Many(entries) => (&[][..], entries.iter()),
        };
        few.iter().map(|(key, value)| (key, value)).chain(many)
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        let (few, many) = match &mut self.0 {
            Entries::Few(entries) => (&mut entries[..], Default::default()),
            Entries::Many(entries) => (&mut [][..], entries.iter_mut()),
        };
        few.iter_mut().map(|(key, value)| (&*key, value)).chain(many)
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &K> {
        self.iter().map(|(key, _)| key)
    }

    /// The values, in the order of their keys.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    /// Takes all entries out, in order.
    pub fn take_all(&mut self) -> Vec<(K, V)> {
        match std::mem::take(self).0 {
            Entries::Few(entries) => entries,
            Entries::Many(mut entries) => entries.take().into_iter().collect(),
        }
    }
}

impl<K: Ord + 'static, V: 'static> Extend<(K, V)> for SmallMap<K, V> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(key, value)| self.insert(key, value));
    }
}

impl<K: Ord + 'static, V: 'static> FromIterator<(K, V)> for SmallMap<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut map = Self::default();
        map.extend(entries);
        map
    }
}

impl<K: Ord + Serialize + 'static, V: Serialize + 'static> Serialize for SmallMap<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de, K: Ord + Deserialize<'de> + 'static, V: Deserialize<'de> + 'static> Deserialize<'de>
    for SmallMap<K, V>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<(K, V)>::deserialize(deserializer).map(Self::from_iter)
    }
}

/// Stores a map as a JSON object instead.
pub mod as_object {
    use super::{BTreeMap, Deserialize, Deserializer, Serialize, Serializer, SmallMap};

    pub fn serialize<K: Ord + Serialize + 'static, V: Serialize + 'static, S: Serializer>(
        map: &SmallMap<K, V>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_map(map.iter())
    }

    pub fn deserialize<'de, K, V, D>(from: D) -> Result<SmallMap<K, V>, D::Error>
    where
        K: Deserialize<'de> + Ord + 'static,
        V: Deserialize<'de> + 'static,
        D: Deserializer<'de>,
    {
        BTreeMap::<K, V>::deserialize(from).map(SmallMap::from_iter)
    }
}
