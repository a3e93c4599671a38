//! A map by id that needs no allocation for one entry, which is all that a sequential run ever has.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::collections::{DroppedApart, Empty};
use crate::scheduler::Id;

/// Hands out entries only by id or in id order, so nothing can depend on hash order.
#[derive(Clone, Debug)]
pub struct IdMap<T> {
    first: DroppedApart<(Id, T)>,
    rest: DroppedApart<Box<Rest<T>>>,
}

type Rest<T> = HashMap<Id, T, BuildHasherDefault<IdHasher>>;

impl<T> Default for IdMap<T> {
    fn default() -> Self {
        Self { first: DroppedApart::new(None), rest: DroppedApart::new(None) }
    }
}

impl<T: 'static> Empty for IdMap<Box<T>> {
    fn empty() -> &'static Self {
        const { &Self { first: DroppedApart::new(None), rest: DroppedApart::new(None) } }
    }
}

impl<T> IdMap<T> {
    pub(crate) fn with(id: Id, value: T) -> Self {
        Self { first: DroppedApart::new(Some((id, value))), rest: DroppedApart::new(None) }
    }

    /// The entry with this id.
    #[inline]
    pub fn get(&self, id: Id) -> Option<&T> {
        match &*self.first {
            Some((first, value)) if *first == id => Some(value),
            _ => Self::find(self.rest.as_ref()?, id),
        }
    }

    /// The entry with this id.
    #[inline]
    pub fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        match &mut *self.first {
            Some((first, value)) if *first == id => Some(value),
            _ => Self::find_mut(self.rest.as_mut()?, id),
        }
    }

    // Out of line, so that the many inlined lookups stay a comparison and a call.
    #[inline(never)]
    fn find(rest: &Rest<T>, id: Id) -> Option<&T> {
        rest.get(&id)
    }

    #[inline(never)]
    fn find_mut(rest: &mut Rest<T>, id: Id) -> Option<&mut T> {
        rest.get_mut(&id)
    }

    /// Adds an entry under an id that is not in the map.
    #[inline]
    pub fn insert(&mut self, id: Id, value: T) {
        // The newest entry is the likeliest to be wanted next.
        if let Some((id, value)) = self.first.replace((id, value)) {
            self.demote(id, value);
        }
    }

    #[inline(never)]
    fn demote(&mut self, id: Id, value: T) {
        self.rest.get_or_insert_default().insert(id, value);
    }

    /// Takes the entry with this id out.
    #[inline]
    pub fn remove(&mut self, id: Id) -> Option<T> {
        match &*self.first {
            Some((first, _)) if *first == id => self.first.take().map(|(_, value)| value),
            _ => Self::take(self.rest.as_mut()?, id),
        }
    }

    #[inline(never)]
    fn take(rest: &mut Rest<T>, id: Id) -> Option<T> {
        rest.remove(&id)
    }

    /// How many entries it has.
    pub fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.rest.as_ref().map_or(0, |rest| rest.len())
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.first.is_none() && self.rest.as_ref().is_none_or(|rest| rest.is_empty())
    }

    pub(crate) fn sorted(&self) -> Vec<(Id, &T)> {
        self.ids().into_iter().filter_map(|id| Some((id, self.get(id)?))).collect()
    }

    /// The ids, in order.
    pub fn ids(&self) -> smallvec::SmallVec<[Id; 2]> {
        let mut ids = smallvec::SmallVec::new();
        if let Some((first, _)) = *self.first {
            ids.push(first);
        }
        if let Some(rest) = &*self.rest {
            ids.extend(rest.keys().copied());
            ids.sort_unstable();
        }
        ids
    }

    /// Gives back the memory of a burst that is over.
    pub(crate) fn trim(&mut self) {
        self.rest.take_if(|rest| rest.is_empty());
        if let Some(rest) = self.rest.as_mut().filter(|rest| rest.capacity() > 4 * rest.len()) {
            rest.shrink_to_fit();
        }
    }
}

impl<T: Serialize> Serialize for IdMap<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.sorted())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for IdMap<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut map = Self::default();
        for (id, value) in Vec::<(Id, T)>::deserialize(deserializer)? {
            if map.get(id).is_some() {
                return Err(serde::de::Error::custom(format_args!("id {id} is used twice")));
            }
            map.insert(id, value);
        }
        Ok(map)
    }
}

/// Ids are our own counter, so one multiplication spreads them well enough.
#[derive(Default)]
struct IdHasher(u64);

impl Hasher for IdHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|byte| self.write_u64(self.0 ^ u64::from(*byte)));
    }

    fn write_u64(&mut self, id: u64) {
        self.0 = id.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
}
