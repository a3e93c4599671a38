//! Batches, their items, and the joins that wait in them.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{IdMap, Trail};
use crate::collections::Seldom;
use crate::event::{Arg, Failure, Message, Name, Output};
use crate::scheduler::{Id, Source, StepRef, Time};

/// An item's place in its batch. Items that an item adds extend its position, so the order is depth-first.
pub type Position = SmallVec<[u32; 4]>;

/// A batch item, or the top level of a flow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scope {
    pub flow: Id,
    pub batch: Option<Id>,
    pub position: Position,
    /// How many lists were added to its batch from within it.
    pub added: u32,
    /// Whether the batch holds an event from this item.
    pub found: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub joins: Seldom<Vec<Partial>>,
    /// Batches that failed here, with their events. What was to go beside their lists goes beside
    /// no other.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost: Seldom<Vec<(Id, Vec<Name>)>>,
    /// The calls, questions and batches that keep it open.
    #[serde(skip)]
    pub work: IdMap<()>,
}

impl Scope {
    pub fn root(flow: Id) -> Self {
        let (position, joins, lost, work) = Default::default();
        Self { flow, batch: None, position, added: 0, found: false, joins, lost, work }
    }

    /// All that waits in its joins.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.joins.iter().flat_map(|join| &join.slots).flatten()
    }
}

/// What has arrived for a step with several inputs: a queue for each.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Partial {
    pub step: StepRef,
    pub slots: Vec<VecDeque<Entry>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub arg: Arg,
    pub trail: Trail,
    pub order: u64,
    /// The batch that a list came from.
    pub batch: Option<Id>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    pub flow: Id,
    /// Where it was opened, and where its joins fire.
    pub scope: Id,
    pub of: Vec<Name>,
    /// What its joins inherit.
    pub trail: Trail,
    pub in_flight: Option<u32>,
    pub deadline: Option<Time>,
    /// The call whose `Emitter` keeps it open.
    pub feeder: Option<Id>,
    /// Items that have not begun.
    pub backlog: VecDeque<Chunk>,
    /// Its order number while the backlog stands in a step's queue.
    pub queued: Option<u64>,
    pub found: Vec<Found<Message>>,
    pub failed: Vec<Found<Failure>>,
    /// Under each position, the items up to this id no longer count.
    #[serde(with = "super::pairs")]
    pub withdrawn: BTreeMap<Position, Id>,

    #[serde(skip)]
    pub items: IdMap<()>,
    #[serde(skip)]
    pub backlog_len: usize,
    /// How many batches and children lie around its items, itself included.
    #[serde(skip)]
    pub level: u32,
    /// The list inputs that it leads to, as indexes into the plan's.
    #[serde(skip)]
    pub joins: SmallVec<[u32; 2]>,
    /// The one step that takes all its items, if there is one. They then begin only as workers come free.
    #[serde(skip)]
    pub sole_taker: Option<u32>,
}

/// Consecutive items from one call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub from: Source,
    pub trail: Trail,
    /// The position of the first.
    pub next: Position,
    pub items: VecDeque<Output>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found<T> {
    pub position: Position,
    pub item: Id,
    pub value: T,
}

impl Batch {
    pub fn unfinished(&self) -> usize {
        self.items.len() + self.backlog_len
    }

    pub fn can_admit(&self) -> bool {
        self.backlog_len > 0 && self.in_flight.is_none_or(|limit| self.items.len() < limit as usize)
    }

    /// Drops what withdrawn items had led to. Put off until it matters, as it reads every entry.
    pub fn purge(&mut self) {
        if self.withdrawn.is_empty() {
            return;
        }
        let withdrawn = std::mem::take(&mut self.withdrawn);
        let counts = |position: &Position, item: Id| {
            (1..=position.len()).all(|len| withdrawn.get(&position[..len]).is_none_or(|last| item > *last))
        };
        self.found.retain(|found| counts(&found.position, found.item));
        self.failed.retain(|found| counts(&found.position, found.item));
    }
}
