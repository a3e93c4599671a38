//! The part of a run's stream that is in memory.

use std::collections::VecDeque;

use crate::scheduler::StreamItem;

/// The latest items.
#[derive(Default)]
pub struct Stream {
    pub items: VecDeque<StreamItem>,
    next_seq: u64,
    capacity: usize,
}

impl Stream {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    pub fn next_seq(&self) -> u64 {
        self.next_seq
    }

    pub fn push(&mut self, item: StreamItem) {
        if self.items.len() >= self.capacity {
            self.items.pop_front();
        }
        // A run that soon waits has few items, and may wait for long.
        if self.items.len() < 4 {
            self.items.reserve_exact(2 - self.items.len() % 2);
        }
        self.items.push_back(item);
        self.next_seq += 1;
    }

    /// Leaves all before `next_seq` to the store.
    pub fn skip_to(&mut self, next_seq: u64) {
        (self.items, self.next_seq) = (VecDeque::new(), next_seq);
    }

    pub fn first_seq(&self) -> u64 {
        self.next_seq - self.items.len() as u64
    }
}
