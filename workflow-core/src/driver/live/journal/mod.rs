//! Stored runs: every input goes into a journal before anything that follows from it is done.

mod closing;
pub mod format;
pub mod load;
mod patch;
mod writer;

use std::sync::Arc;

pub use closing::wait_for_closing;
use format::{BUFFER, Encoded, Entry, Starts};
use load::Loaded;
pub use writer::within_writer;

use super::shared::{Core, Turn};
use crate::event::PayloadError;
use crate::scheduler::{
    Action, Detail, Ending, Input, ItemKind, Report, RunError, Scheduler, Source, StreamItem, Time,
};
use crate::store::{Lease, RunStore};

/// What a run has because it is stored.
pub struct Durable {
    pub store: Arc<dyn RunStore>,
    /// `None` until the first commit has created the run, and again once it is released.
    pub lease: Option<Arc<Lease>>,
    detail: Detail,
    /// The number of the next journal entry.
    position: u64,
    /// The number of the next stream item; readers see only those that are written.
    next_seq: u64,
    pending: Pending,
    /// Whether a lane writes or has been asked to, and whether it has a commit under way.
    writer: bool,
    committing: bool,
    commits: u64,
    failure: Option<RunError>,
    /// The journal's bytes since the last checkpoint, and that checkpoint's.
    since_checkpoint: usize,
    checkpoint_size: usize,
    /// When the run last did anything but go to sleep.
    active_at: Time,
    /// While unloaded, its next deadline.
    pub wake_at: Option<Time>,
}

/// What the next commit writes, and what waits for it.
#[derive(Default)]
struct Pending {
    entries: Vec<u8>,
    starts: Starts,
    items: Vec<u8>,
    shown: Vec<StreamItem>,
    actions: Vec<Action>,
}

impl Pending {
    fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.items.is_empty()
    }
}

fn append(list: &mut Vec<u8>, json: &[u8]) {
    if list.is_empty() {
        list.reserve(json.len().max(BUFFER));
    } else {
        list.push(b',');
    }
    list.extend_from_slice(json);
}

impl Durable {
    fn new(store: Arc<dyn RunStore>, detail: Detail) -> Box<Self> {
        Box::new(Self {
            store,
            lease: None,
            detail,
            position: 0,
            next_seq: 0,
            pending: Pending::default(),
            writer: false,
            committing: false,
            commits: 0,
            failure: None,
            since_checkpoint: 0,
            checkpoint_size: 0,
            active_at: Time::default(),
            wake_at: None,
        })
    }

    /// For a run that goes on from what was loaded.
    pub fn resuming(store: Arc<dyn RunStore>, loaded: &Loaded, next_seq: u64) -> Box<Self> {
        let Loaded { header, position, since_checkpoint, checkpoint_size, .. } = *loaded;
        Box::new(Self {
            position,
            next_seq,
            since_checkpoint,
            checkpoint_size,
            ..*Self::new(store, header.detail)
        })
    }

    /// Serializes an input before the scheduler sees it, so that one which cannot be stored changes nothing.
    pub fn encode(&mut self, run: &Scheduler, now: Time, input: &mut Input) -> Result<Encoded, PayloadError> {
        let idle = matches!(
            input,
            Input::Restart { .. }
                | Input::Activate
                | Input::Report(_, Report::Ended(Ending::Unloaded { .. } | Ending::Stopped))
        );
        if !idle {
            self.active_at = now;
        }
        Entry::encode_input(run, now, input)
    }

    /// Adds an applied input to the next commit, and holds back its actions until then.
    pub fn record(&mut self, entry: &Encoded, run: &mut Scheduler) {
        append(&mut self.pending.entries, entry);
        self.position += 1;
        let now = run.now();
        for action in run.actions().drain(..) {
            self.pending.starts.add(&action);
            let stored = match action {
                Action::Note(source, kind) => self.note(now, source, kind),
                Action::Finish(outcome) => {
                    // Readers get it from `conclude`, after the lease is released.
                    let stored = self
                        .note(now, None, ItemKind::Ended(outcome.clone()))
                        .map(|()| drop(self.pending.shown.pop()));
                    self.pending.actions.push(Action::Finish(outcome));
                    stored
                }
                other => {
                    self.pending.actions.push(other);
                    continue;
                }
            };
            // Every value in a note has been stored before, so only one that changes under us fails here.
            if let Err(error) = stored {
                tracing::error!(%error, "a stream item could not be stored");
            }
        }
    }

    pub fn note(&mut self, now: Time, source: Option<Source>, kind: ItemKind) -> Result<(), PayloadError> {
        let item = StreamItem::new(self.next_seq, now, source, kind);
        append(&mut self.pending.items, &format::encode(&item)?);
        self.pending.shown.push(item);
        self.next_seq += 1;
        Ok(())
    }

    pub fn is_written(&self) -> bool {
        self.failure.is_some() || (self.pending.is_empty() && !self.committing)
    }

    /// How many commits there will have been once all that is known now is written.
    pub fn mark(&self) -> u64 {
        self.commits
            + u64::from(self.committing || self.failure.is_some())
            + u64::from(!self.pending.is_empty())
    }
}

impl Turn<'_> {
    /// Makes a new run a stored one, if its runner has a store.
    pub fn begin_journal(&mut self, detail: Detail) -> Result<(), RunError> {
        let Some(store) = self.shared.config.store.clone() else { return Ok(()) };
        let now = self.now();
        self.core.durable.insert(Durable::new(store, detail)).active_at = now;
        self.record_base()
    }

    /// Journals the whole state, for what no input accounts for: the beginning, or a migration.
    pub fn record_base(&mut self) -> Result<(), RunError> {
        let now = self.now();
        let Core { scheduler: Some(run), durable: Some(durable), .. } = self.core else { return Ok(()) };
        let entry = Entry::encode_base(run, now).map_err(|error| {
            RunError::invalid(format!("the run's input or state cannot be stored: {error}"))
        })?;
        durable.record(&entry, run);
        self.write();
        Ok(())
    }
}
