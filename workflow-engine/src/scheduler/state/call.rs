//! One call of a step, across all its attempts.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Load, Position, Record, Trail};
use crate::collections::{Seldom, SmallMap};
use crate::event::{Args, Digest, Payload};
use crate::scheduler::{Id, Key, KeyKind, Note, OpenQuestion, Reply, StepRef, Time, is_default};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Call {
    pub flow: Id,
    pub scope: Id,
    pub step: StepRef,
    pub args: Args,
    pub trail: Trail,
    pub phase: Phase,
    pub order: u64,
    /// From 1. Only a failure raises it.
    pub attempt: u32,
    /// Rises with every start, so that a report from an earlier one is recognised.
    pub launch: u32,
    /// Zero in a call that failed its run or its child, until a retry starts it.
    pub first_started: Time,
    /// How often its process has died while it was at work, since it last had a result or failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub crashes: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Box<Waiting>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Waits for a worker slot to start an attempt.
    #[default]
    Queued,
    Running,
    /// The attempt waits for a reply.
    Suspended {
        holds_slot: bool,
    },
    /// The attempt waits for a worker slot to go on.
    Waking,
    Backoff {
        until: Time,
        /// A step with `hold_state` keeps its turn at the state between attempts.
        #[serde(default, skip_serializing_if = "is_default")]
        holds_slot: bool,
    },
    /// Waits for a reply with no attempt alive; the reply starts one.
    Parked,
    /// Parked, but with the worker slot that it kept for a child, an `Emitter` or the state.
    Reserved,
    /// The attempt was told to stop, and has not yet.
    Stopping {
        holds_slot: bool,
        then: After,
    },
}

/// What becomes of a call once its attempt has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum After {
    Requeue,
    Park,
    Forget,
}

impl Phase {
    #[inline]
    pub fn holds_slot(self) -> bool {
        match self {
            Self::Running | Self::Reserved => true,
            Self::Suspended { holds_slot }
            | Self::Stopping { holds_slot, .. }
            | Self::Backoff { holds_slot, .. } => holds_slot,
            _ => false,
        }
    }

    #[inline]
    pub fn is_alive(self) -> bool {
        !matches!(self, Self::Queued | Self::Backoff { .. } | Self::Parked | Self::Reserved)
    }

    pub fn is_forgotten(self) -> bool {
        matches!(self, Self::Stopping { then: After::Forget, .. })
    }

    #[inline]
    pub fn load(self) -> Load {
        Load {
            alive: self.is_alive().into(),
            running: matches!(self, Self::Running | Self::Stopping { .. }).into(),
            retrying: matches!(self, Self::Backoff { .. }).into(),
            sleeping: 0,
        }
    }
}

/// The part of a call that only steps with a `Context` or an `Emitter` need.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Waiting {
    pub records: SmallMap<Key, Record>,
    /// A note may outlast its record.
    #[serde(default, skip_serializing_if = "SmallMap::is_empty")]
    pub notes: SmallMap<Key, Note>,
    /// How many results have come, which is the `finished` of the latest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finished: u32,
    /// How many had when it last made a request. It has not been seen to go on from the later ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub handled: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Option<Changes>,
    /// The unfinished records of earlier launches that this one has yet to request. It is not told their
    /// results, since it may be about to request something else under the same key.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unclaimed: Seldom<BTreeSet<Key>>,
    pub emission: Option<Box<Emission>>,
    /// The replies sent to this launch. One that saw fewer has a reply on its way.
    pub replies: u32,
}

/// The launches in a row that found a question or a child's input changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub count: u32,
    /// The last of them.
    pub launch: u32,
}

/// What a call's `Emitter` has put into a batch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Emission {
    pub batch: Id,
    /// Where its items lie in the batch; empty if the batch is its own.
    pub prefix: Position,
    /// The items of this launch.
    pub count: u32,
    /// One for each item of any launch.
    pub digests: Vec<Option<Digest>>,
    pub wants_room: bool,
    /// As in [`Past`](crate::scheduler::Past).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<(u32, u32)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub open: OpenQuestion,
    pub waiter: Waiter,
    /// How long it was to stay open, for when a retry puts it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed: Option<Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Waiter {
    /// An `InputRequired`: the reply is an event in this scope.
    Scope { scope: Id, trail: Trail },
    /// A `ctx.ask`.
    Call { call: Id, key: Key },
}

impl Waiting {
    /// Takes a key out of `unclaimed`, and says whether it was there.
    pub fn claim(&mut self, key: &Key) -> bool {
        self.unclaimed.used().is_some_and(|unclaimed| unclaimed.remove(key))
    }
}

impl Call {
    /// Resets what is counted for each attempt, and gives the `once` values so far.
    #[inline]
    pub fn begin_attempt(&mut self) -> Seldom<Vec<(Key, Payload)>> {
        let Some(waiting) = &mut self.waiting else { return Seldom::default() };
        waiting.replies = 0;
        let unfinished = waiting.records.iter().filter(|(_, record)| !matches!(record, Record::Done { .. }));
        waiting.unclaimed = unfinished.map(|(key, _)| key.clone()).collect();
        if let Some(emission) = &mut waiting.emission {
            (emission.count, emission.wants_room) = (0, false);
        }
        let once = |(key, record): (&Key, &Record)| match record {
            Record::Done { reply: Reply::Value(value), .. } if key.kind == KeyKind::Once => {
                Some((key.clone(), value.clone()))
            }
            _ => None,
        };
        waiting.records.iter().filter_map(once).collect()
    }

    /// Queues a call whose attempt is gone. One that had a worker comes first. Linking rebuilds the queues.
    pub fn lose_attempt(&mut self, is_suspect: bool) {
        if self.phase.is_alive() || (is_suspect && self.phase == Phase::Reserved) {
            self.order = if self.phase.holds_slot() { 0 } else { self.order };
            self.phase = Phase::Queued;
        }
    }

    /// The flows of its unfinished children.
    pub fn children(&self) -> impl Iterator<Item = Id> {
        self.records().filter_map(
            |(_, record)| if let Record::Child { flow, .. } = record { Some(*flow) } else { None },
        )
    }

    pub fn replies(&self) -> u32 {
        self.waiting.as_ref().map_or(0, |waiting| waiting.replies)
    }

    pub fn emission(&self) -> Option<&Emission> {
        self.waiting.as_ref()?.emission.as_deref()
    }

    pub fn emission_mut(&mut self) -> Option<&mut Emission> {
        self.waiting.as_mut()?.emission.as_deref_mut()
    }

    pub fn records(&self) -> impl Iterator<Item = (&Key, &Record)> {
        self.waiting.iter().flat_map(|waiting| waiting.records.iter())
    }
}
