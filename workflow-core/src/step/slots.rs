//! An attempt's waits, from their requests until the step has their results.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::task::{Poll, Waker};

use workflow_engine::collections::{Seldom, SmallMap};
use workflow_engine::scheduler::{Key, KeyKind, Reply};

use super::ChildCode;

#[derive(Default)]
pub(super) struct Slots {
    by_key: SmallMap<Key, Slot>,
    /// The results that wait to be handed over, first to last.
    queue: Seldom<BinaryHeap<Reverse<(Turn, Key)>>>,
    arrivals: u64,
    pub(super) open: Open,
}

/// How many requests have no reply, without those of `once`.
#[derive(Clone, Copy, Default)]
pub(super) struct Open {
    pub(super) all: i32,
    pub(super) within_effects: i32,
    pub(super) children: i32,
    pub(super) working_children: i32,
}

/// When a result is handed over. A step that starts again so sees its results in the order that it first did.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Turn {
    Recorded(u32),
    New(u64),
    /// It had lost to another, which must get to win again.
    Lost,
}

struct Slot {
    reply: Option<Reply>,
    waker: Waker,
    child: Option<Box<ChildCode>>,
    resting: bool,
    /// Whether its result must wait to be handed over.
    queues: bool,
}

impl Open {
    fn count(&mut self, key: &Key, slot: &Slot, sign: i32) {
        if slot.reply.is_none() && key.kind != KeyKind::Once {
            self.all += sign;
            self.within_effects += sign * i32::from(key.within.is_some());
            self.children += sign * i32::from(slot.child.is_some());
            self.working_children += sign * i32::from(slot.child.is_some() && !slot.resting);
        }
    }
}

impl Slots {
    /// Adds a request that awaits its reply.
    pub(super) fn add(&mut self, key: &Key, waker: &Waker, child: Option<Box<ChildCode>>, queues: bool) {
        let slot = Slot { reply: None, waker: waker.clone(), child, resting: false, queues };
        self.open.count(key, &slot, 1);
        self.by_key.insert(key.clone(), slot);
    }

    fn change<T>(&mut self, key: &Key, change: impl FnOnce(&mut Slot) -> T) -> Option<T> {
        let slot = self.by_key.get_mut(key)?;
        self.open.count(key, slot, -1);
        let result = change(slot);
        self.open.count(key, slot, 1);
        Some(result)
    }

    /// Gives a request its reply, and the waker of its future unless the reply waits for its turn.
    pub(super) fn reply(&mut self, key: Key, reply: Reply, turn: Option<Turn>) -> Option<Waker> {
        let waker = self.change(&key, |slot| {
            slot.reply = Some(reply);
            (!slot.queues).then(|| slot.waker.clone())
        })?;
        if waker.is_none() {
            self.arrivals += 1;
            self.queue.push(Reverse((turn.unwrap_or(Turn::New(self.arrivals)), key)));
        }
        waker
    }

    pub(super) fn set_resting(&mut self, key: &Key, resting: bool) {
        self.change(key, |slot| slot.resting = resting);
    }

    /// Lets the next result be taken, and gives the waker of its future.
    pub(super) fn hand_over(&mut self) -> Option<Waker> {
        while let Some(Reverse((_, key))) = self.queue.used().and_then(BinaryHeap::pop) {
            if let Some(slot) = self.by_key.get_mut(&key).filter(|slot| slot.queues && slot.reply.is_some()) {
                slot.queues = false;
                return Some(slot.waker.clone());
            }
        }
        self.queue.clear();
        None
    }

    /// Takes a result once it has been handed over. `None` if the attempt has ended.
    pub(super) fn poll(&mut self, key: &Key, waker: &Waker) -> Poll<Option<Reply>> {
        match self.by_key.get_mut(key) {
            Some(slot) if slot.queues || slot.reply.is_none() => {
                slot.waker.clone_from(waker);
                Poll::Pending
            }
            _ => Poll::Ready(self.by_key.remove(key).and_then(|slot| slot.reply)),
        }
    }

    /// Removes a wait, and gives it back to be dropped outside the lock. Also says whether it had no reply.
    pub(super) fn remove(&mut self, key: &Key) -> Option<(bool, impl Sized + use<>)> {
        let slot = self.by_key.remove(key)?;
        self.open.count(key, &slot, -1);
        Some((slot.reply.is_none(), slot))
    }

    pub(super) fn child(&self, key: &Key) -> Option<&ChildCode> {
        self.by_key.get(key)?.child.as_deref()
    }

    pub(super) fn wake_all(mut self) {
        self.by_key.take_all().into_iter().for_each(|(_, slot)| slot.waker.wake());
    }
}
