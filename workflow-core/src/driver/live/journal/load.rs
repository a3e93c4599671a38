//! Reading a run back from its store, and unloading one that only waits.

use std::collections::VecDeque;
use std::sync::Arc;

use super::format::{self, Checkpoint, Entries, Entry, Header};
use crate::driver::live::{Shared, Turn};
use crate::scheduler::{ItemKind, RunError, Scheduler, StreamItem, Time};
use crate::store::{Log, Record, RunStore, StoreError, StoreErrorKind};

const PAGE: usize = 256;

/// A run as its store has it.
pub struct Loaded {
    pub run: Box<Scheduler>,
    pub header: Header,
    pub position: u64,
    pub since_checkpoint: usize,
    pub checkpoint_size: usize,
}

pub fn unreadable(id: &str, reason: impl std::fmt::Display) -> RunError {
    StoreError::new(StoreErrorKind::Unreadable, format!("run `{id}` cannot be read: {reason}")).into()
}

/// Hands each record of a log, from `from` on, to `visit`.
pub async fn scan(
    store: &dyn RunStore,
    id: &str,
    log: Log,
    mut from: u64,
    mut visit: impl FnMut(&Record) -> Result<(), String>,
) -> Result<(), RunError> {
    loop {
        let page = store.read(id, log, from, PAGE).await?;
        page.iter().try_for_each(&mut visit).map_err(|reason| unreadable(id, reason))?;
        match page.last().and_then(|last| last.seq.checked_add(1)) {
            Some(next) if page.len() == PAGE => from = next,
            _ => return Ok(()),
        }
    }
}

/// Opens the journal record that must follow `position`, and moves that on.
pub fn next_entries<T: serde::de::DeserializeOwned>(
    record: &Record,
    position: &mut u64,
) -> Result<Entries<T>, String> {
    let entries: Entries<T> = format::open(record)?;
    let next = position
        .checked_add(entries.entries.len() as u64)
        .filter(|next| Some(*next) == record.seq.checked_add(1));
    *position =
        next.ok_or_else(|| format!("its journal is damaged: entries before {} are missing", record.seq))?;
    Ok(entries)
}

pub async fn load(store: &dyn RunStore, id: &str) -> Result<Loaded, RunError> {
    let (mut run, mut header, mut position, mut checkpoint_size, mut since_checkpoint) =
        (None, Header::default(), 0, 0, 0);
    if let Some(record) = store.checkpoint(id).await? {
        let checkpoint: Checkpoint<'_> = format::open(&record).map_err(|reason| unreadable(id, reason))?;
        (run, header) = (Some(Box::new(checkpoint.run.into_owned())), checkpoint.header);
        (position, checkpoint_size) = (record.seq, record.bytes.len());
    }
    scan(store, id, Log::Journal, position, |record| {
        let entries = next_entries::<Entry<'_>>(record, &mut position)?;
        (header, since_checkpoint) = (entries.header, since_checkpoint + record.bytes.len());
        entries.replay(record.seq, |entry, starts| entry.replay(&mut run, starts))
    })
    .await?;
    let run = run.ok_or_else(|| unreadable(id, "its journal is empty"))?;
    Ok(Loaded { run, header, position, since_checkpoint, checkpoint_size })
}

/// The number of the next stream item. It also finds out if the journal has lost its last records.
pub async fn stream_end(store: &dyn RunStore, id: &str, loaded: &Loaded) -> Result<u64, RunError> {
    let (mut end, mut unexplained) = (loaded.header.stream, false);
    scan(store, id, Log::Stream, end, |record| {
        end = record.seq.saturating_add(1);
        // Only published items are written without an entry. A damaged record is for its readers to report.
        let items: Vec<StreamItem> = format::open(record).unwrap_or_default();
        unexplained |= items.iter().any(|item| !matches!(item.kind(), ItemKind::Published(_)));
        Ok(())
    })
    .await?;
    // The run may just have gone on, under another owner.
    if unexplained && store.read(id, Log::Journal, loaded.position, 1).await?.is_empty() {
        let position = loaded.position;
        return Err(unreadable(
            id,
            format_args!("its journal is damaged: entries from {position} are missing"),
        ));
    }
    // Numbers that no run reaches would overflow as this one goes on.
    if end.max(loaded.position) > u64::MAX >> 2 {
        return Err(unreadable(id, "its records are damaged: their numbers are too large"));
    }
    Ok(end)
}

impl Turn<'_> {
    /// When the run may leave memory, if nothing keeps it there.
    #[inline]
    pub fn unload_at(&self) -> Option<Time> {
        let (durable, run) = (self.core.durable.as_ref()?, self.core.scheduler.as_ref()?);
        let idle =
            !durable.writer && run.is_active() && run.attempts_alive() == 0 && self.core.closing.is_none();
        idle.then(|| durable.active_at + self.shared.config.unload_after)
    }

    pub fn unload(&mut self) {
        let (Some(durable), Some(run)) = (&mut self.core.durable, self.core.scheduler.take()) else { return };
        durable.wake_at = run.next_deadline();
        self.core.stream.skip_to(durable.next_seq);
        self.core.attempts = Default::default();
        self.core.permit = None;
    }
}

impl Shared {
    /// The store and the journal's length, if the run is not in memory.
    fn unloaded(&self) -> Option<(Arc<dyn RunStore>, u64)> {
        let core = self.lock();
        core.durable
            .as_ref()
            .filter(|_| core.scheduler.is_none())
            .map(|durable| (durable.store.clone(), durable.position))
    }

    /// Brings the run back into memory.
    pub async fn load(self: &Arc<Self>) -> Result<(), RunError> {
        let Some((store, position)) = self.unloaded() else { return Ok(()) };
        let mut loaded = load(&*store, self.id()).await?;
        self.turn(|turn| {
            let now = turn.core.clock.sync(loaded.run.now());
            // Somebody else may have loaded it meanwhile, and even have let it go again.
            let Some(durable) = turn.core.durable.as_mut().filter(|durable| durable.position == position)
            else {
                return Ok(());
            };
            if turn.core.scheduler.is_some() {
                return Ok(());
            }
            if loaded.position != position && turn.core.closing.is_none() {
                return Err(StoreError::for_run(StoreErrorKind::Fenced, self.id()).into());
            }
            loaded.run.set_detail(durable.detail);
            (durable.active_at, durable.wake_at) = (now, None);
            let due = loaded.run.next_deadline().is_some_and(|at| at <= now);
            turn.core.scheduler = Some(loaded.run);
            turn.admit();
            if due {
                turn.signal(crate::scheduler::Input::Tick);
            }
            turn.set_alarm();
            Ok(())
        })
    }

    /// Some of the stream's items from `from` to before `until`; at least one.
    pub async fn stored_items(&self, from: u64, until: u64) -> Result<VecDeque<StreamItem>, RunError> {
        let store = self.config.store.as_ref().ok_or(RunError::Stopped)?;
        let mut items = VecDeque::new();
        for record in store.read(self.id(), Log::Stream, from, 16).await? {
            let group: Vec<StreamItem> =
                format::open(&record).map_err(|reason| unreadable(self.id(), reason))?;
            items.extend(group.into_iter().filter(|item| (from..until).contains(&item.seq())));
        }
        if items.is_empty() || items.iter().zip(from..).any(|(item, seq)| item.seq() != seq) {
            return Err(unreadable(
                self.id(),
                format_args!("its stream is damaged: items from {from} are missing"),
            ));
        }
        Ok(items)
    }
}
