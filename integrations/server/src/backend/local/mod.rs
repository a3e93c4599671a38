//! The backend of a `Runner`: runs that execute in this process.
//!
//! Every unfinished run has an [`Entry`]. Without a store, the latest finished ones keep theirs; with one, the
//! store is the record and an entry only spares a look-up.

mod run;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, SystemTime};

use serde_json::Value;
use workflow_core::graph::Graph;
use workflow_core::store::{RunInfo, RunQuery, RunStatus, RunStore, StoreErrorKind};
use workflow_core::{AnyRun, AnyRunner, RunError, RunOptions};

use super::{Backend, BackendError, BackendErrorKind, BackendFuture, BackendRun};
use run::LocalRun;

/// How often the store is searched for runs whose owner has gone, or whose lease had not yet run out.
const SWEEP_EVERY: Duration = Duration::from_secs(10);

/// The limits on runs, and the count that all of a server's runners share.
pub(crate) struct Capacity {
    active: AtomicUsize,
    max_active: usize,
    keep_finished: usize,
}

/// One active run's share of the [`Capacity`].
struct Slot(Arc<Capacity>);

impl Capacity {
    pub(crate) fn new(max_active: usize, keep_finished: usize) -> Self {
        Self { active: AtomicUsize::new(0), max_active, keep_finished }
    }

    fn admits(&self, active: usize) -> Result<(), BackendError> {
        if active < self.max_active {
            return Ok(());
        }
        let message = format!("The server is at its limit of {} active runs", self.max_active);
        Err(BackendError::new(BackendErrorKind::Unavailable, message))
    }

    fn take(self: &Arc<Self>) -> Result<Slot, BackendError> {
        let before = self.active.fetch_add(1, Ordering::Relaxed);
        let slot = Slot(self.clone());
        self.admits(before).map(|()| slot)
    }

    /// A stored run was admitted once, and resumes whatever the count.
    fn force(self: &Arc<Self>) -> Slot {
        self.active.fetch_add(1, Ordering::Relaxed);
        Slot(self.clone())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.active.fetch_sub(1, Ordering::Relaxed);
    }
}

struct Entry {
    run: AnyRun,
    number: u64,
    started_at: SystemTime,
    ended_at: OnceLock<SystemTime>,
    slot: Mutex<Option<Slot>>,
}

impl Entry {
    /// Notes the run's end. Whoever sees it first does so, so that no client hears of an end before its slot is free.
    fn settle(&self) -> SystemTime {
        *self.ended_at.get_or_init(|| {
            self.slot.lock().unwrap_or_else(PoisonError::into_inner).take();
            SystemTime::now()
        })
    }

    fn info(&self, workflow: &str) -> RunInfo {
        let status = self.run.status();
        let updated_at = if status.is_finished() { self.settle() } else { self.started_at };
        RunInfo::new(self.run.id(), workflow, self.number, status, self.started_at, updated_at)
    }
}

#[derive(Default)]
struct Entries {
    by_id: HashMap<String, Arc<Entry>>,
    finished: VecDeque<Arc<Entry>>,
    last_number: u64,
}

impl Entries {
    /// Removes this very entry, and not a later one that took its id.
    fn remove(&mut self, entry: &Arc<Entry>) {
        if self.holds(entry) {
            self.by_id.remove(entry.run.id());
        }
    }

    fn holds(&self, entry: &Arc<Entry>) -> bool {
        self.by_id.get(entry.run.id()).is_some_and(|held| Arc::ptr_eq(held, entry))
    }
}

pub(crate) struct Local {
    this: Weak<Self>,
    runner: AnyRunner,
    store: Option<Arc<dyn RunStore>>,
    check: fn(&Value) -> Result<(), BackendError>,
    capacity: Arc<Capacity>,
    entries: Mutex<Entries>,
    draining: AtomicBool,
}

impl Local {
    pub(crate) fn new(
        runner: AnyRunner,
        check: fn(&Value) -> Result<(), BackendError>,
        capacity: Arc<Capacity>,
    ) -> Arc<Self> {
        let (store, entries, draining) = (runner.run_store(), Mutex::default(), AtomicBool::new(false));
        Arc::new_cyclic(|this| Self { this: this.clone(), runner, store, check, capacity, entries, draining })
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn entry(&self, id: &str) -> Option<Arc<Entry>> {
        self.entries().by_id.get(id).cloned()
    }

    fn handle(&self, id: &str, entry: Option<Arc<Entry>>) -> Arc<dyn BackendRun> {
        let local = self.this.upgrade().expect("`self` lives in this `Arc`");
        Arc::new(LocalRun::new(local, id.to_owned(), entry))
    }

    /// Keeps track of a run until it ends.
    fn adopt(&self, run: AnyRun, started_at: SystemTime, slot: Slot) -> Arc<Entry> {
        let mut entries = self.entries();
        if let Some(held) = entries.by_id.get(run.id()).filter(|held| held.run.outcome().is_none()) {
            return held.clone();
        }
        entries.last_number += 1;
        let (number, slot) = (entries.last_number, Mutex::new(Some(slot)));
        let entry = Arc::new(Entry { run, number, started_at, ended_at: OnceLock::new(), slot });
        entries.by_id.insert(entry.run.id().to_owned(), entry.clone());
        drop(entries);
        let (this, watched) = (self.this.clone(), entry.clone());
        tokio::spawn(async move {
            watched.run.finished().await;
            watched.settle();
            if let Some(this) = this.upgrade() {
                this.retire(watched);
            }
        });
        entry
    }

    fn retire(&self, entry: Arc<Entry>) {
        let mut entries = self.entries();
        if self.store.is_some() || !entries.holds(&entry) {
            return entries.remove(&entry);
        }
        entries.finished.push_back(entry);
        if entries.finished.len() > self.capacity.keep_finished
            && let Some(oldest) = entries.finished.pop_front()
        {
            entries.remove(&oldest);
            // A run may hold much, so it is freed outside the lock.
            drop(entries);
        }
    }

    /// Takes up a stored run, or reads a finished one.
    async fn attach(&self, id: &str) -> Result<Arc<Entry>, RunError> {
        let run = self.runner.attach(id).await?;
        let now = SystemTime::now();
        if run.outcome().is_none() {
            return Ok(self.adopt(run, now, self.capacity.force()));
        }
        Ok(Arc::new(Entry { run, number: 0, started_at: now, ended_at: now.into(), slot: Mutex::new(None) }))
    }

    /// Takes up every unfinished run that has no owner. `refused` spares trying and logging a run twice.
    async fn sweep(&self, refused: &mut HashSet<String>) -> Result<(), BackendError> {
        let mut query = RunQuery::new().status(RunStatus::Running).status(RunStatus::Waiting).limit(1_000);
        loop {
            let page = self.runner.list(query.clone()).await?;
            for RunInfo { id, .. } in &page {
                if self.draining.load(Ordering::Relaxed) || refused.contains(id) || self.entry(id).is_some() {
                    continue;
                }
                match self.attach(id).await {
                    Ok(_) => {}
                    Err(RunError::Store(error)) if error.kind() == StoreErrorKind::Io => {
                        return Err(error.into());
                    }
                    Err(RunError::Store(error)) if error.kind() != StoreErrorKind::Unreadable => {}
                    Err(error) => {
                        tracing::error!(run_id = id, %error, "a stored run cannot resume");
                        refused.insert(id.clone());
                    }
                }
            }
            match page.last() {
                Some(last) if page.len() == query.limit => query = query.after(last),
                _ => return Ok(()),
            }
        }
    }
}

async fn keep_sweeping(local: Weak<Local>, mut refused: HashSet<String>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(local) = local.upgrade().filter(|local| !local.draining.load(Ordering::Relaxed)) else {
            return;
        };
        if let Err(error) = local.sweep(&mut refused).await {
            tracing::warn!(%error, "stored runs could not be listed");
        }
    }
}

fn options(id: String, state: Option<Value>) -> RunOptions {
    let options = RunOptions::new().id(id).payloads(true);
    match state {
        Some(state) => options.state_json(state),
        None => options,
    }
}

impl Backend for Local {
    fn graph(&self) -> Graph {
        self.runner.graph()
    }

    fn check(&self, input: &Value) -> Result<(), BackendError> {
        self.capacity.admits(self.capacity.active.load(Ordering::Relaxed))?;
        (self.check)(input)
    }

    fn start(
        &self,
        id: String,
        input: Value,
        state: Option<Value>,
    ) -> BackendFuture<'_, Arc<dyn BackendRun>> {
        Box::pin(async move {
            let (slot, now) = (self.capacity.take()?, SystemTime::now());
            let run = self.runner.start_json(input, options(id.clone(), state)).await?;
            Ok(self.handle(&id, Some(self.adopt(run, now, slot))))
        })
    }

    fn find<'a>(&'a self, id: &'a str) -> BackendFuture<'a, Option<Arc<dyn BackendRun>>> {
        Box::pin(async move {
            let Some(store) = &self.store else { return Ok(self.find_cached(id)) };
            match store.info(id).await {
                Ok(info) => Ok((info.workflow == self.runner.workflow_name()).then(|| self.handle(id, None))),
                Err(error) if error.kind() == StoreErrorKind::NotFound => Ok(None),
                Err(error) => Err(error.into()),
            }
        })
    }

    fn find_cached(&self, id: &str) -> Option<Arc<dyn BackendRun>> {
        let current = |entry: &Arc<Entry>| self.store.is_none() || entry.run.outcome().is_none();
        self.entry(id).filter(current).map(|entry| self.handle(id, Some(entry)))
    }

    fn list(&self, query: RunQuery) -> BackendFuture<'_, Vec<RunInfo>> {
        Box::pin(async move {
            if self.store.is_some() {
                return Ok(self.runner.list(query).await?);
            }
            let follows = |entry: &&Arc<Entry>| match query.after {
                Some(after) if query.newest_first => entry.number < after,
                Some(after) => entry.number > after,
                None => true,
            };
            let mut entries: Vec<_> = self.entries().by_id.values().filter(follows).cloned().collect();
            entries
                .sort_unstable_by_key(|entry| if query.newest_first { !entry.number } else { entry.number });
            let infos = entries.iter().map(|entry| entry.info(self.runner.workflow_name()));
            let wanted = |info: &RunInfo| query.statuses.is_empty() || query.statuses.contains(&info.status);
            Ok(infos.filter(wanted).take(query.limit).collect())
        })
    }

    fn launch(&self) -> BackendFuture<'_, ()> {
        Box::pin(async move {
            if self.store.is_none() {
                return Ok(());
            }
            let mut refused = HashSet::new();
            let swept = self.sweep(&mut refused).await;
            tokio::spawn(keep_sweeping(self.this.clone(), refused));
            swept
        })
    }

    fn shutdown(&self, grace: Duration) -> BackendFuture<'_, ()> {
        Box::pin(async move {
            self.draining.store(true, Ordering::Relaxed);
            let began = tokio::time::Instant::now();
            // Without a store there is no next process to leave the rest of a run to.
            let at_work =
                || self.entries().by_id.values().any(|entry| entry.run.status() == RunStatus::Running);
            while self.store.is_none() && began.elapsed() < grace && at_work() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            self.runner.shutdown(grace.saturating_sub(began.elapsed())).await;
            Ok(())
        })
    }
}
