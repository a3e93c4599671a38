//! Reaching a stored run from any process, whoever owns it.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::task::Wake;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use workflow_engine::commands::{Posted, Refusal, read_verdict};
use workflow_engine::lifecycle::{Command, Lifecycle, is_interruption};
use workflow_engine::scheduler::{Outcome, RunError, Scheduler, StreamItem};

use super::live_run::{LiveRun, State};
use super::runs::Runs;
use super::store_reads::{load, load_with_stream_end};
use super::take_up::Purpose;
use crate::store::{RunInfo, RunStore, SharedStore, StoreError, StoreErrorKind, Subscription, Topic};

/// How long a command waits for a verdict: twice the lease on PostgreSQL, which a dead owner keeps.
const PATIENCE: Duration = Duration::from_secs(30);

/// How long a command that this process cannot take is offered to others, which look for such runs every 250 ms.
const OFFER: Duration = Duration::from_secs(2);

/// How often to look where nothing tells of a change: a lease that lapses, or a store that is not shared.
const POLL: Duration = Duration::from_millis(250);

/// The longest time for which a command relies on the read that found its run.
const FRESH: Duration = Duration::from_millis(10);

/// How many stream items a reader takes from memory at a time.
const BATCH: usize = 64;

/// One run of a store. It holds nothing of the run.
pub struct Remote {
    pub runs: Runs,
    pub store: Arc<dyn RunStore>,
    pub id: String,
    /// Tells it from a later run with its id.
    number: u64,
    /// Whether it was unfinished and had an owner when it was found, and until when that counts as current.
    found_owned: Option<(bool, Instant)>,
}

/// Tells when a run may have changed, from its making on.
pub struct Changes {
    signal: Arc<Signal>,
    subscription: Option<Subscription>,
}

#[derive(Default)]
struct Signal(Notify);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

impl Changes {
    pub async fn next(&self) {
        if self.subscription.is_some() {
            self.signal.0.notified().await
        } else {
            tokio::time::sleep(POLL).await
        }
    }

    /// Waits for one, but only until shortly after `began`, and says whether it came.
    pub async fn soon_after(&self, began: Instant) -> bool {
        began.elapsed() < POLL && timeout_at(began + POLL, self.next()).await.is_ok()
    }
}

fn is_over(run: &LiveRun) -> bool {
    let lifecycle = &run.lock().lifecycle;
    lifecycle.phase().is_closed() || lifecycle.scheduler().is_some_and(Scheduler::is_finished)
}

/// Whether another process has the run, or a start in this one that is about to find that out is in the way.
fn is_conflict(error: &RunError) -> bool {
    matches!(error, RunError::Store(error) if error.kind() == StoreErrorKind::Conflict)
        || matches!(error, RunError::IdTaken { .. })
}

impl Remote {
    pub async fn find(runs: &Runs, id: &str) -> Result<Self, RunError> {
        workflow_engine::options::check_id(id)?;
        let (store, began) = (runs.config.require_store()?.clone(), Instant::now());
        let (info, found_owned) = match store.shared() {
            Some(shared) => {
                let (info, is_owned) = shared.ownership(id).await?;
                // A second read could be as old on its arrival as this one took, so a command that soon needs none.
                let until = Instant::now() + began.elapsed().min(FRESH);
                let found_owned = Some((is_owned && !info.status.is_finished(), until));
                (info, found_owned)
            }
            None => (store.info(id).await?, None),
        };
        runs.config.deployment.check_name(id, &info.workflow)?;
        Ok(Self { runs: runs.clone(), store, id: id.to_owned(), number: info.number, found_owned })
    }

    pub fn changes(&self) -> Changes {
        let signal = Arc::<Signal>::default();
        let subscription =
            self.store.shared().map(|store| store.subscribe(&self.id, Topic::Changes, signal.clone().into()));
        Changes { signal, subscription }
    }

    fn own(&self, info: RunInfo) -> Result<RunInfo, RunError> {
        let gone = || StoreError::for_run(StoreErrorKind::NotFound, &self.id).into();
        if info.number == self.number { Ok(info) } else { Err(gone()) }
    }

    /// The run's summary. After a read, this also shows that what was read is this run's.
    pub async fn info(&self) -> Result<RunInfo, RunError> {
        let info = self.own(self.store.info(&self.id).await?)?;
        // Whoever hears of the end may retry or delete the run at once, so this runner lets go of it first.
        if let Some(run) =
            self.runs.registry.get(&self.id).filter(|run| info.status.is_finished() && is_over(run))
        {
            run.finished().await;
        }
        Ok(info)
    }

    /// How the run has ended, if it has.
    pub async fn outcome(&self) -> Result<Option<Outcome>, RunError> {
        self.read(|run| run.outcome().filter(|_| run.is_finished()).cloned()).await
    }

    /// Waits until the run has ended, in whichever process.
    pub async fn finished(&self) -> Result<Outcome, RunError> {
        let changes = self.changes();
        loop {
            // It may be retried between the two reads.
            if self.info().await?.status.is_finished()
                && let Some(outcome) = self.outcome().await?
            {
                return Ok(outcome);
            }
            changes.next().await;
            // A run that is busy here need not be looked up after each of its commits.
            while self.here().is_some_and(|run| !is_over(&run)) && changes.soon_after(Instant::now()).await {}
        }
    }

    /// The run, if it goes on in this runner.
    fn here(&self) -> Option<Arc<LiveRun>> {
        let goes_on = |lifecycle: &Lifecycle<_>| lifecycle.has_lease() && !lifecycle.phase().is_closed();
        self.runs.registry.get(&self.id).filter(|run| goes_on(&run.lock().lifecycle))
    }

    /// Looks at the run as it was last committed.
    pub async fn read<T>(&self, look: impl FnOnce(&Scheduler) -> T) -> Result<T, RunError> {
        let seen = match self.here() {
            Some(run) => run.read(look).await?,
            None => look(&load(&*self.store, &self.id).await?.run),
        };
        self.info().await.map(|_| seen)
    }

    /// The stream's items from `from` on, if the run is at work in this runner and has them in memory.
    ///
    /// `known` remembers which run of this runner has been found to be this one.
    pub async fn recent_items(&self, from: u64, known: &mut Weak<LiveRun>) -> Option<VecDeque<StreamItem>> {
        let run = self.here()?;
        if known.as_ptr() != Arc::as_ptr(&run) {
            self.info().await.ok()?;
            *known = Arc::downgrade(&run);
        }
        run.until(|State { lifecycle, resources, .. }| {
            let is_open =
                !lifecycle.phase().is_closed() && lifecycle.scheduler().is_some_and(|run| !run.is_finished());
            let read = || resources.stream_tail.read(from, lifecycle.next_seq(), BATCH);
            let Some(unread) = is_open.then(read).flatten() else { return Some(None) };
            // The store tells of a commit before the run has heard that it is done.
            (!unread.is_empty() || !lifecycle.has_unwritten()).then_some(Some(unread))
        })
        .await
    }

    pub async fn next_seq(&self) -> Result<u64, RunError> {
        let next_seq = match self.here() {
            Some(run) => run.lock().lifecycle.next_seq(),
            None => load_with_stream_end(&*self.store, &self.id).await?.1,
        };
        self.info().await.map(|_| next_seq)
    }

    /// Gives the run a command: directly if it is here or free, and else through its inbox.
    pub async fn command(&self, command: Command) -> Result<(), Refusal> {
        let purpose =
            if matches!(command, Command::Cancel) { Purpose::Cancel(None) } else { Purpose::Attach };
        let shared = self.store.shared();
        let is_owned = match (self.found_owned, shared) {
            (Some((is_owned, until)), _) if Instant::now() < until => is_owned,
            (_, Some(store)) => self.ownership(store).await? == (false, true),
            (_, None) => self.info().await.map(|_| false).map_err(Refusal::Run)?,
        };
        let obstacle = match (is_owned && self.here().is_none(), shared) {
            (true, _) => None,
            (false, None) => return self.command_here(&command, purpose).await.map_err(Refusal::Run)?,
            (false, Some(_)) => match self.command_here(&command, purpose).await {
                // Another process may be able to take it up.
                Err(error @ (RunError::Refused { .. } | RunError::Stopped)) => Some(error),
                Err(error) if is_conflict(&error) => None,
                verdict => return verdict.map_err(Refusal::Run)?,
            },
        };
        let store = shared.ok_or(Refusal::ENDED)?;
        let (changes, bytes) = (self.changes(), Posted::encode(&command, self.store.max_record_bytes())?);
        let number = store.post(&self.id, bytes).await.map_err(|error| Refusal::Run(error.into()))?;
        let verdict = self.await_verdict(store, &changes, number, (&command, purpose), obstacle).await;
        let (store, id) = (self.store.clone(), self.id.clone());
        // If this fails, the store forgets the verdict by itself.
        let withdraw = async move { store.shared()?.withdraw(&id, number).await.ok() };
        if verdict.is_ok() {
            tokio::spawn(withdraw);
        } else {
            withdraw.await;
        }
        verdict
    }

    /// Whether the run has finished, and whether a living owner holds it.
    async fn ownership(&self, store: &dyn SharedStore) -> Result<(bool, bool), Refusal> {
        let (info, is_owned) = store.ownership(&self.id).await.map_err(|error| Refusal::Run(error.into()))?;
        Ok((self.own(info).map_err(Refusal::Run)?.status.is_finished(), is_owned))
    }

    /// The verdict, or else why this runner cannot have the run.
    async fn command_here(
        &self,
        command: &Command,
        purpose: Purpose,
    ) -> Result<Result<(), Refusal>, RunError> {
        // The run goes on by itself, and must not stop if this caller gives up.
        let (run, _) = self.runs.take_up_detached(&self.id, purpose).await?;
        if !run.lock().lifecycle.has_lease()
            && let Err(error @ RunError::IdTaken { .. }) = run.begun().await
        {
            return Err(error);
        }
        let verdict = run.command(command.clone()).await;
        // A run that was being stopped did not take it, whatever it said.
        let was_untaken = verdict == Err(Refusal::ENDED) || matches!(command, Command::Cancel);
        if was_untaken && run.lock().lifecycle.phase().is_closed() && is_interruption(&run.finished().await) {
            return Err(RunError::Stopped);
        }
        Ok(verdict)
    }

    async fn await_verdict(
        &self,
        store: &dyn SharedStore,
        changes: &Changes,
        number: u64,
        (command, purpose): (&Command, Purpose),
        mut obstacle: Option<RunError>,
    ) -> Result<(), Refusal> {
        let (began, mut free_since, mut has_finished) = (Instant::now(), Instant::now(), false);
        let untaken = || {
            let message = format!(
                "no process took the command for run `{}` within {}s; it may yet go in",
                self.id,
                began.elapsed().as_secs()
            );
            RunError::from(StoreError::new(StoreErrorKind::Io, message))
        };
        while began.elapsed() < PATIENCE {
            if !has_finished {
                changes.soon_after(Instant::now()).await;
            }
            if let Some(verdict) =
                store.verdict(&self.id, number).await.map_err(|error| Refusal::Run(error.into()))?
            {
                return read_verdict(&verdict);
            } else if has_finished {
                // It ended without the command, and says the same to any caller.
                store.withdraw(&self.id, number).await.map_err(|error| Refusal::Run(error.into()))?;
                return self.command_here(command, purpose).await.map_err(Refusal::Run)?;
            }
            let is_owned;
            (has_finished, is_owned) = self.ownership(store).await?;
            if has_finished || is_owned {
                free_since = Instant::now();
            } else if matches!(obstacle, Some(RunError::Refused { .. } | RunError::Stopped)) {
                if free_since.elapsed() >= OFFER {
                    store.withdraw(&self.id, number).await.map_err(|error| Refusal::Run(error.into()))?;
                    // A process that took the run up just now may have read the command.
                    let is_untouched = self.ownership(store).await? == (false, false);
                    return Err(Refusal::Run(obstacle.filter(|_| is_untouched).unwrap_or_else(untaken)));
                }
            } else {
                free_since = Instant::now();
                // Its new owner reads the inbox.
                obstacle = self
                    .runs
                    .take_up_detached(&self.id, purpose)
                    .await
                    .err()
                    .filter(|error| !is_conflict(error));
            }
        }
        Err(Refusal::Run(
            obstacle.filter(|error| matches!(error, RunError::Store(_))).unwrap_or_else(untaken),
        ))
    }
}
