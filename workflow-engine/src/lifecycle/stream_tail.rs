//! The latest items of a run's stream, kept for its readers at half the size that those get.

use std::collections::VecDeque;

use crate::scheduler::{ItemKind, OpenQuestion, StepNote, StreamItem, Time};

/// The room that it starts with, which is enough for a short run.
const FIRST_ROOM: usize = 8;

/// Consecutive items, oldest first. Their numbers follow from that of the item which is to come next.
#[derive(Default)]
pub struct StreamTail(VecDeque<Entry>);

enum Entry {
    Step(Time, StepNote),
    Question(Time, OpenQuestion),
    Other(Box<StreamItem>),
}

impl StreamTail {
    /// Adds an item, and drops the oldest if there would be more than `most`.
    pub fn push(&mut self, item: StreamItem, most: usize) {
        self.make_room(most);
        self.0.push_back(match item.question() {
            Some(open) if item.source() == Some(open.source()) => Entry::Question(item.time(), open.clone()),
            _ => Entry::Other(Box::new(item)),
        });
    }

    /// The same, for a note.
    #[inline(always)]
    pub fn push_step(&mut self, at: Time, note: &StepNote, most: usize) {
        self.make_room(most);
        self.0.push_back(Entry::Step(at, note.clone()));
    }

    #[inline(always)]
    fn make_room(&mut self, most: usize) {
        if self.0.len() >= most {
            self.0.pop_front();
        } else if self.0.capacity() == 0 {
            self.0 = VecDeque::with_capacity(FIRST_ROOM);
        }
    }

    /// Gives back what a run that has come to wait has not used of its first room. A longer tail is left alone,
    /// since it would be copied at every wait.
    #[inline]
    pub fn shrink(&mut self) {
        if self.0.capacity() <= FIRST_ROOM {
            self.0.shrink_to_fit();
        }
    }

    /// The number of its oldest item, which is `next_seq` if it has none.
    pub fn first_seq(&self, next_seq: u64) -> u64 {
        next_seq - self.0.len() as u64
    }

    /// Up to `most` items from number `from` on. `None` if it no longer has that one.
    pub fn read(&self, from: u64, next_seq: u64, most: usize) -> Option<VecDeque<StreamItem>> {
        let read = from.checked_sub(self.first_seq(next_seq))?.min(self.0.len() as u64) as usize;
        let item = |(entry, seq): (&Entry, u64)| match entry {
            Entry::Step(at, note) => note.to_item(seq, *at),
            Entry::Question(at, open) => {
                StreamItem::new(seq, *at, Some(open.source().clone()), ItemKind::Question(open.clone()))
            }
            Entry::Other(item) => (**item).clone(),
        };
        Some(self.0.range(read..).zip(from..next_seq).take(most).map(item).collect())
    }
}
