//! What a run has because it is stored: its journal, its lease, and all that waits for a commit.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::protocol::{Command, Write};
use crate::commands::Refusal;
use crate::event::{AnyEvent, PayloadError};
use crate::journal::Writer;
use crate::scheduler::{
    self, Ending, ItemKind, Report, RunError, Scheduler, Source, StreamItem, Ticket, Time,
};
use crate::store::{Commit, Lease};

/// With so many bytes of its stream unwritten, a run has the steps that publish wait.
const CONGESTED: usize = 1 << 20;

/// With so many, it refuses what is published by those that cannot be made to wait.
const MAX_UNWRITTEN_STREAM: usize = 64 << 20;

pub(super) struct Storage<C> {
    pub journal: Writer,
    /// `None` until the first commit has created the run, and again once it has been released.
    pub lease: Option<Arc<Lease>>,
    pub writing: Writing<C>,
    /// Whether its last commit has begun, with which the store may give the run up.
    pub is_sealed: bool,
    /// Commits that were full before the writer came for them, oldest first.
    full: VecDeque<(Commit, Deferred<C>)>,
    /// The size of their stream records.
    full_stream_bytes: usize,
    /// What waits for the commit that is being gathered.
    pub deferred: Deferred<C>,
    /// The commands that wait for the run to be loaded, oldest first.
    pub commands: Vec<(Command, C)>,
    pub unload_after: Duration,
    pub max_crashes: u32,
    /// When the run last did anything but go to sleep.
    pub active_at: Time,
    /// While it is not in memory, its next deadline.
    pub wake_at: Option<Time>,
}

/// What the run's writer does.
pub(super) enum Writing<C> {
    Idle,
    /// It has been asked for, and takes what there is when it comes.
    Woken,
    /// It has a commit under way, for which this waits.
    Committing(Deferred<C>),
    /// A commit failed. The store may or may not have it, so nothing more is written.
    Failed(RunError),
}

/// What follows from some inputs, and may be done only once they are durable.
pub(super) struct Deferred<C> {
    pub items: Vec<StreamItem>,
    pub actions: Vec<scheduler::Action>,
    pub replies: Vec<(C, Result<(), Refusal>)>,
}

impl<C> Default for Deferred<C> {
    fn default() -> Self {
        Self { items: Vec::new(), actions: Vec::new(), replies: Vec::new() }
    }
}

fn stream_bytes(commit: &Commit) -> usize {
    commit.stream.as_ref().map_or(0, |record| record.bytes.len())
}

impl<C> Storage<C> {
    pub fn new(journal: Writer, lease: Option<Lease>, unload_after: Duration) -> Box<Self> {
        Box::new(Self {
            journal,
            lease: lease.map(Arc::new),
            writing: Writing::Idle,
            is_sealed: false,
            full: VecDeque::new(),
            full_stream_bytes: 0,
            deferred: Deferred::default(),
            commands: Vec::new(),
            unload_after,
            max_crashes: u32::MAX,
            active_at: Time::default(),
            wake_at: None,
        })
    }

    /// The input that is to follow the restart of a run which was just claimed, if it has crashes to count or suspects.
    pub fn count_of_crash(&self, run: &Scheduler) -> Option<scheduler::Input> {
        let calls = if self.lease.as_ref()?.follows_crash { run.calls_at_work() } else { Vec::new() };
        (!calls.is_empty() || run.has_crashed_calls())
            .then_some(scheduler::Input::Crashed { calls, limit: self.max_crashes })
    }

    /// Whether there is a commit for the writer to begin.
    pub fn has_commit(&self) -> bool {
        !self.journal.is_empty() || !self.full.is_empty()
    }

    /// Whether a commit is under way or due.
    pub fn has_unwritten(&self) -> bool {
        match self.writing {
            Writing::Committing(_) => true,
            Writing::Failed(_) => false,
            Writing::Idle | Writing::Woken => self.has_commit(),
        }
    }

    pub fn is_congested(&self) -> bool {
        self.full_stream_bytes >= CONGESTED
    }

    /// What waits for the newest commit that is not yet durable, if there is one.
    pub fn last_deferred(&mut self) -> Option<&mut Deferred<C>> {
        match (self.full.back_mut(), &mut self.writing) {
            _ if !self.journal.is_empty() => Some(&mut self.deferred),
            (Some((_, deferred)), _) | (None, Writing::Committing(deferred)) => Some(deferred),
            (None, _) => None,
        }
    }

    /// What waits for each commit that has not begun.
    pub fn later_deferred(&mut self) -> impl Iterator<Item = &mut Deferred<C>> {
        self.full.iter_mut().map(|(_, deferred)| deferred).chain([&mut self.deferred])
    }

    /// Gives up the commits that have not begun, and gives the callers who wait for them.
    pub fn discard_later(&mut self) -> Vec<C> {
        let replies = self.later_deferred().flat_map(|deferred| std::mem::take(deferred).replies);
        let callers = replies.map(|(caller, _)| caller).collect();
        (self.full, self.full_stream_bytes) = Default::default();
        callers
    }

    /// Whether a notice to this attempt waits for a commit.
    pub fn has_notice_for(&self, ticket: Ticket) -> bool {
        let under_way = if let Writing::Committing(deferred) = &self.writing { Some(deferred) } else { None };
        let all = under_way.into_iter().chain(self.full.iter().map(|(_, deferred)| deferred));
        let mut actions = all.chain([&self.deferred]).flat_map(|deferred| &deferred.actions);
        actions.any(|action| matches!(action, scheduler::Action::Notify(to, _) if *to == ticket))
    }

    /// Applies an input, adds it to the next commit, and defers its actions until then.
    pub fn apply(
        &mut self,
        run: &mut Scheduler,
        now: Time,
        mut input: scheduler::Input,
    ) -> Result<(), NotApplied> {
        use scheduler::Input::{Activate, Report as Reported, Restart};
        let goes_to_sleep = matches!(
            input,
            Restart { .. } | Activate | Reported(_, Report::Ended(Ending::Unloaded { .. } | Ending::Stopped))
        );
        if !goes_to_sleep {
            self.active_at = now;
        }
        let entry = self.journal.encode(run, now, &mut input).map_err(NotApplied::Unstorable)?;
        self.make_room(run, now);
        run.handle(now, input).map_err(NotApplied::Rejected)?;
        self.journal.add_input(&entry, run);
        self.defer_actions(run, self.journal.reserve_for(entry.len()));
        Ok(())
    }

    /// Journals the whole state.
    pub fn add_base(&mut self, run: &mut Scheduler, now: Time) -> Result<(), RunError> {
        self.journal.add_base(run, now).map_err(|error| {
            RunError::invalid(format!("the run's input or state cannot be stored: {error}"))
        })?;
        self.defer_actions(run, self.journal.reserve_for(0));
        Ok(())
    }

    pub fn publish(
        &mut self,
        run: &Scheduler,
        now: Time,
        source: Source,
        event: AnyEvent,
    ) -> Result<(), PayloadError> {
        if self.full_stream_bytes + self.journal.stream_bytes() >= MAX_UNWRITTEN_STREAM {
            return Err(PayloadError::new(
                "64 MiB of the run's stream wait for the store; await between two calls of `publish`, so that the \
                 step can be slowed down",
            ));
        }
        self.make_room(run, now);
        let item = StreamItem::new(self.journal.next_seq(), now, Some(source), ItemKind::Published(event));
        self.journal.add_item(&item, 0).map(|()| self.deferred.items.push(item))
    }

    /// Sets a full commit aside. That is done between two inputs, where the run is what its journal says.
    fn make_room(&mut self, run: &Scheduler, now: Time) {
        if self.journal.is_full() {
            let commit = self.journal.take_commit(run, now, false);
            self.full_stream_bytes += stream_bytes(&commit);
            self.full.push_back((commit, std::mem::take(&mut self.deferred)));
        }
    }

    /// `reserve` is the room that the payloads in the notes must leave in their record.
    fn defer_actions(&mut self, run: &mut Scheduler, reserve: usize) {
        let now = run.now();
        for action in run.actions().drain(..) {
            // Every value in an item has been stored before. One can still fail here, if it changes under us or its
            // record has no room left. The stream then lacks that item, and the run is still sound.
            match action {
                scheduler::Action::Note(source, kind) => {
                    let mut item = StreamItem::new(self.journal.next_seq(), now, source, kind);
                    let added = self.journal.add_item(&item, reserve).or_else(|_| {
                        item.drop_summary_payloads();
                        self.journal.add_item(&item, 0)
                    });
                    self.deferred.items.extend(added.is_ok().then_some(item));
                }
                scheduler::Action::NoteStep(note) => {
                    let item = note.to_item(self.journal.next_seq(), now);
                    self.deferred.items.extend(self.journal.add_item(&item, 0).is_ok().then_some(item));
                }
                scheduler::Action::Finish(outcome) => {
                    // Readers in this process get the final item later, once the lease is released.
                    let kind = ItemKind::Ended(outcome.clone());
                    drop(
                        self.journal.add_item(&StreamItem::new(self.journal.next_seq(), now, None, kind), 0),
                    );
                    self.deferred.actions.push(scheduler::Action::Finish(outcome));
                }
                other => self.deferred.actions.push(other),
            }
        }
    }

    /// Takes the oldest commit that is unwritten.
    pub fn begin_commit(&mut self, run: &Scheduler, now: Time, last: bool) -> Write {
        let (mut commit, deferred) = match self.full.pop_front() {
            Some(full) => {
                self.full_stream_bytes -= stream_bytes(&full.0);
                if self.full.is_empty() {
                    self.full = VecDeque::new();
                }
                full
            }
            None => (self.journal.take_commit(run, now, last), std::mem::take(&mut self.deferred)),
        };
        let finishes = deferred.actions.iter().any(|action| matches!(action, scheduler::Action::Finish(_)));
        self.is_sealed = finishes && self.lease.is_some() && !self.has_commit();
        (commit.is_last, self.writing) = (self.is_sealed, Writing::Committing(deferred));
        match &self.lease {
            Some(lease) => Write::Commit(lease.clone(), commit),
            None => Write::Create(commit),
        }
    }
}

/// Why the scheduler did not get an input.
pub(super) enum NotApplied {
    Rejected(scheduler::Rejection),
    Unstorable(PayloadError),
}
