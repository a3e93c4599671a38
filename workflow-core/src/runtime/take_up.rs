//! Taking up stored runs: claiming, loading and checking each, and then setting it going.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::task::JoinError;
use workflow_engine::ext::{RunErrorExt, RunQueryExt};
use workflow_engine::journal::Loaded;
use workflow_engine::lifecycle::{Input, Lifecycle, Start};
use workflow_engine::options::check_id;
use workflow_engine::provided::Provided;
use workflow_engine::scheduler::{Outcome, RunError, Scheduler};

use super::access::check_tag;
use super::live_run::LiveRun;
use super::registry::Reservation;
use super::runs::Runs;
use super::stopping::wait_for_stopping;
use super::store_reads::load_with_stream_end;
use crate::step::RunValues;
use crate::store::{Lease, RunInfo, RunQuery, RunStatus, RunStore, StoreError, StoreErrorKind};

/// How many stored runs are worked on at a time.
const OVERLAP: usize = 64;

/// Why a run is taken up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Attach,
    Retry,
    /// To cancel it, if it has this tag or none is given. That needs no code that fits, since no step will run.
    Cancel(Option<u32>),
}

enum Fetched {
    /// It goes on in this runner already.
    Here(Arc<LiveRun>),
    Finished(Loaded, u64),
    Claimed {
        loaded: Loaded,
        next_seq: u64,
        start: Start,
        claim: Claim,
    },
}

/// A lease that is given back if this is dropped before a run has it.
struct Claim {
    store: Arc<dyn RunStore>,
    lease: Option<Lease>,
    _reservation: Reservation<LiveRun>,
}

impl Claim {
    /// Claims the run in a task of its own, so that the lease is given back even if the caller has gone by then.
    async fn take(mut self, id: String) -> Result<Self, RunError> {
        let claiming = tokio::spawn(async move {
            self.lease = Some(self.store.claim(&id).await?);
            Ok(self)
        });
        joined(claiming.await)?
    }
}

fn joined<T>(result: Result<T, JoinError>) -> Result<T, RunError> {
    result.map_err(|error| {
        error.try_into_panic().map_or(RunError::Stopped, |panic| std::panic::resume_unwind(panic))
    })
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.lease.take().into_iter().for_each(|lease| drop(self.store.release(lease)));
    }
}

impl Runs {
    /// Gives a stored run, and whether this call set it going.
    pub async fn take_up(&self, id: &str, purpose: Purpose) -> Result<(Arc<LiveRun>, bool), RunError> {
        let (run, set_going) = self.take_up_detached(id, purpose).await?;
        if set_going {
            run.begun_or_stopped().await?;
        }
        Ok((run, set_going))
    }

    /// Takes a failed run up again, with values that are never stored.
    pub async fn retry_with(&self, id: &str, provided: Provided) -> Result<Arc<LiveRun>, RunError> {
        let (run, _) = self.set_going(id, self.fetch(id, Purpose::Retry).await?, provided)?;
        run.begun_or_stopped().await.map(|()| run)
    }

    /// The same, without waiting for the run's first commit.
    pub(super) async fn take_up_detached(
        &self,
        id: &str,
        purpose: Purpose,
    ) -> Result<(Arc<LiveRun>, bool), RunError> {
        check_id(id)?;
        wait_for_stopping(Some(id)).await;
        self.set_going(id, self.fetch(id, purpose).await?, Provided::default())
    }

    /// Takes up the unfinished runs whose ids are `wanted` when their turn comes.
    pub async fn recover_each(
        &self,
        wanted: impl Fn(&str) -> bool,
        mut then: impl FnMut(String, Result<Arc<LiveRun>, RunError>),
    ) -> Result<(), RunError> {
        wait_for_stopping(None).await;
        self.take_up_each(self.list_unfinished().await?, wanted, &mut then).await
    }

    /// Takes up those of these runs whose ids are `wanted` when their turn comes.
    pub(super) async fn take_up_each(
        &self,
        listed: Vec<RunInfo>,
        wanted: impl Fn(&str) -> bool,
        mut then: impl FnMut(String, Result<Arc<LiveRun>, RunError>),
    ) -> Result<(), RunError> {
        let fetch = |info: RunInfo| {
            let runs = wanted(&info.id).then(|| self.clone());
            async move { Some((runs?.fetch(&info.id, Purpose::Attach).await, info.id)) }
        };
        // They are set going in order, so that the oldest are the first to pass `max_runs`.
        overlap(listed, fetch, |fetched| {
            if let Some((fetched, id)) = fetched {
                let run = fetched.and_then(|fetched| self.set_going(&id, fetched, Provided::default()));
                then(id, run.map(|(run, _)| run));
            }
        })
        .await
    }

    /// Marks a stored run as cancelled after this process has let it go.
    pub async fn cancel_stopped(stopped: &Arc<LiveRun>) {
        // Its runner may be gone or shut down, and may also have attached the run again.
        let registry = stopped.registry.upgrade().filter(|registry| !registry.is_shut_down());
        let runs = Self { config: stopped.config.clone(), registry: registry.unwrap_or_default() };
        let outcome = match runs.take_up(stopped.id(), Purpose::Cancel(Some(stopped.tag))).await {
            Ok((run, _)) => run.cancel().await,
            Err(error) => Outcome::Failed(error),
        };
        stopped.feed(Input::EndedElsewhere(outcome));
    }

    /// Claims, loads, migrates and checks a run. Nothing is written to it.
    async fn fetch(&self, id: &str, purpose: Purpose) -> Result<Fetched, RunError> {
        let retries = purpose == Purpose::Retry;
        let not_failed = || RunError::invalid(format!("run `{id}` has not failed, so it cannot be retried"));
        let reservation = self.registry.reserve(id).await;
        let check = |tag| {
            if let Purpose::Cancel(Some(wanted)) = purpose { check_tag(id, wanted, tag) } else { Ok(()) }
        };
        if let Some(run) = self.registry.get(id) {
            check(run.tag)?;
            return if retries { Err(not_failed()) } else { Ok(Fetched::Here(run)) };
        }
        let store = self.config.store.as_ref().ok_or_else(|| {
            let message = format!("run `{id}` is not running here, and this runner has no store");
            StoreError::new(StoreErrorKind::NotFound, message)
        })?;
        // It may have been parked since the caller last looked.
        wait_for_stopping(Some(id)).await;
        let status = self.info(id).await?.status;
        if retries && status != RunStatus::Failed {
            return Err(not_failed());
        }
        let mut claim = Claim { store: store.clone(), lease: None, _reservation: reservation };
        if retries || !status.is_finished() {
            if self.registry.is_shut_down() {
                return Err(RunError::Stopped);
            }
            claim = claim.take(id.to_owned()).await?;
        }
        let (mut loaded, next_seq) = load_with_stream_end(&**store, id).await?;
        check(loaded.run.tag())?;
        let outcome = loaded.run.outcome();
        let start = match outcome {
            Some(Outcome::Failed(_)) if retries => None,
            _ if retries => return Err(not_failed()),
            _ if loaded.run.is_finished() => return Ok(Fetched::Finished(loaded, next_seq)),
            // It was retried between the two reads.
            _ if claim.lease.is_none() => {
                return Err(StoreError::for_run(StoreErrorKind::Conflict, id).into());
            }
            // With an outcome, its process died while its attempts were stopping.
            _ => (outcome.is_some() || matches!(purpose, Purpose::Cancel(_))).then_some(Start::End),
        };
        let start = match start {
            Some(start) => start,
            None => {
                let migrated;
                (loaded.run, migrated) = self.config.deployment.fit(id, loaded.run)?;
                self.resumption(migrated)
            }
        };
        Ok(Fetched::Claimed { loaded, next_seq, start, claim })
    }

    fn set_going(
        &self,
        id: &str,
        fetched: Fetched,
        provided: Provided,
    ) -> Result<(Arc<LiveRun>, bool), RunError> {
        let live = |lifecycle| {
            LiveRun::new(&self.config, Arc::downgrade(&self.registry), Some(id.into()), lifecycle)
        };
        match fetched {
            Fetched::Here(run) => Ok((run, false)),
            Fetched::Finished(loaded, next_seq) => {
                let (lifecycle, last_item) =
                    Lifecycle::finished(loaded.run, next_seq).ok_or(RunError::Stopped)?;
                let run = live(lifecycle);
                run.lock().resources.stream_tail.push(last_item, 1);
                Ok((run, false))
            }
            Fetched::Claimed { loaded, next_seq, start, mut claim } => {
                let lease = claim.lease.take().ok_or(RunError::Stopped)?;
                if lease.follows_crash {
                    crate::metrics::took_over(&self.config.deployment.name);
                }
                let run = live(Lifecycle::claimed(loaded, next_seq, lease, self.config.unload_after));
                let has_suspects = run.update(|locked| {
                    self.registry.add(run.id(), &run)?;
                    locked.state.resources.values = RunValues::new(provided);
                    run.open_inbox(&mut locked.state.resources);
                    locked.feed(Input::Start(start));
                    Ok::<_, RunError>(
                        locked.state.lifecycle.scheduler().and_then(Scheduler::next_suspect).is_some(),
                    )
                })?;
                if run.shared_store().is_some() {
                    tokio::spawn(run.clone().read_inbox());
                }
                if has_suspects {
                    tokio::spawn(run.clone().start_suspects());
                }
                Ok((run, true))
            }
        }
    }

    /// A stored run's summary, if it is a run of this workflow.
    pub async fn info(&self, id: &str) -> Result<RunInfo, RunError> {
        let info = self.config.require_store()?.info(id).await?;
        self.config.deployment.check_name(id, &info.workflow).map(|()| info)
    }

    /// One page of this workflow's stored runs.
    pub async fn list(&self, mut query: RunQuery) -> Result<Vec<RunInfo>, RunError> {
        query.workflows = vec![self.config.deployment.name.to_string()];
        let store = self.config.require_store()?;
        if store.shared().is_some()
            || !(query.asking || query.updated_after.is_some() || query.id_prefix.is_some())
        {
            return Ok(store.list(&query).await?);
        } else if query.asking {
            return Err(RunError::invalid(
                "this store cannot list the runs that ask, since it is not a shared one",
            ));
        }
        // The store does not know the newer filters, so they are applied to its pages.
        let (mut plain, mut found) = (query.clone().limit(1_000), Vec::new());
        (plain.updated_after, plain.id_prefix) = (None, None);
        while found.len() < query.limit {
            let page = store.list(&plain).await?;
            let Some(last) = page.last() else { break };
            plain = plain.after(last);
            found.extend(page.into_iter().filter(|run| query.matches(run)).take(query.limit - found.len()));
        }
        Ok(found)
    }

    pub async fn list_all(&self, query: RunQuery) -> Result<Vec<RunInfo>, RunError> {
        let (mut query, mut runs) = (query.limit(1_000), Vec::new());
        loop {
            let page = self.list(query.clone()).await?;
            let Some(last) = page.last() else { return Ok(runs) };
            query = query.after(last);
            runs.extend(page);
        }
    }

    pub async fn list_unfinished(&self) -> Result<Vec<RunInfo>, RunError> {
        self.list_all(RunQuery::new().status(RunStatus::Running).status(RunStatus::Waiting)).await
    }
}

/// Works on several runs at a time, so that they share commits and round trips. `then` gets the results in order.
pub async fn overlap<F: Future<Output: Send> + Send + 'static>(
    runs: Vec<RunInfo>,
    work: impl Fn(RunInfo) -> F,
    mut then: impl FnMut(F::Output),
) -> Result<(), RunError> {
    let mut tasks = runs.into_iter().map(|run| tokio::spawn(work(run)));
    let mut window: VecDeque<_> = tasks.by_ref().take(OVERLAP).collect();
    while let Some(task) = window.pop_front() {
        then(joined(task.await)?);
        window.extend(tasks.next());
    }
    Ok(())
}
