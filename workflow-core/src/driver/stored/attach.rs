//! Taking up stored runs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::admin::{RefusedRun, overlap};
use super::claim::Claim;
use crate::driver::live::journal::load::{Loaded, load, stream_end};
use crate::driver::live::journal::{Durable, wait_for_closing};
use crate::driver::live::{Shared, Turn};
use crate::driver::options::check_id;
use crate::driver::{AnyRun, AnyRunner, Snapshot};
use crate::event::panic_text;
use crate::scheduler::{Detail, Ending, Input, ItemKind, Outcome, Report, RunError, Scheduler, StreamItem};
use crate::store::{RunInfo, RunStatus, RunStore, StoreError, StoreErrorKind};

impl Shared {
    /// Marks a stored run as cancelled after this process has let it go.
    pub(in crate::driver) async fn cancel_stopped(&self) {
        if self.config.store.is_none() {
            return;
        }
        // Its runner may be gone or shut down, and may also have attached the run again.
        let registry = self.config.registry.upgrade().filter(|registry| !registry.is_shut_down());
        let runner = AnyRunner { config: self.config.clone(), registry: registry.unwrap_or_default() };
        let taken_up = runner.fetch(self.id(), false).await.and_then(|mut fetched| {
            if let Fetched::Stored { resumes, .. } = &mut fetched {
                *resumes = false;
            }
            runner.install(self.id(), fetched)
        });
        let outcome = match taken_up {
            Ok((run, _)) => run.cancel_here().await,
            Err(error) => Outcome::Failed(error),
        };
        self.lock().closing = Some(outcome);
    }
}

/// A stored run that is ready to be set going, or one that goes on here already.
enum Fetched {
    Here(AnyRun),
    Stored { loaded: Loaded, next_seq: u64, claim: Claim, resumes: bool, migrated: bool },
}

impl AnyRunner {
    /// [`Runner::attach`](crate::Runner::attach), giving a detached run. With no store it finds unfinished runs only.
    ///
    /// # Errors
    /// As for that.
    pub async fn attach(&self, id: impl AsRef<str>) -> Result<AnyRun, RunError> {
        Ok(self.take_up(id.as_ref(), false).await?.0)
    }

    /// [`Runner::retry`](crate::Runner::retry), giving a detached run.
    ///
    /// # Errors
    /// As for that.
    pub async fn retry(&self, id: impl AsRef<str>) -> Result<AnyRun, RunError> {
        Ok(self.take_up(id.as_ref(), true).await?.0)
    }

    /// Gives the runs, and those that were refused.
    pub(in crate::driver) async fn recover_any(&self) -> Result<(Vec<AnyRun>, Vec<RefusedRun>), RunError> {
        wait_for_closing(None).await;
        let (mut runs, mut refused) = (Vec::new(), Vec::new());
        let keep = |id: String, run| match run {
            Ok(run) => runs.push(run),
            Err(error) => {
                tracing::warn!(run_id = id, %error, "a stored run was not recovered");
                refused.push(RefusedRun { id, error });
            }
        };
        self.recover_each(|_| true, keep).await?;
        Ok((runs, refused))
    }

    /// Takes up the unfinished runs whose ids are `wanted` when their turn comes.
    pub(crate) async fn recover_each(
        &self,
        wanted: impl Fn(&str) -> bool,
        mut then: impl FnMut(String, Result<AnyRun, RunError>),
    ) -> Result<(), RunError> {
        let fetch = |info: RunInfo| {
            let runner = wanted(&info.id).then(|| self.clone());
            async move { Some((runner?.fetch(&info.id, false).await, info.id)) }
        };
        // They are set going in order, so that the oldest are the first to pass `max_runs`.
        overlap(self.unfinished().await?, fetch, |fetched| {
            if let Some((fetched, id)) = fetched {
                let run = fetched.and_then(|fetched| self.install(&id, fetched));
                then(id, run.map(|(run, _)| run));
            }
        })
        .await
    }

    pub(super) fn needs_store(&self) -> Result<&Arc<dyn RunStore>, RunError> {
        self.config
            .store
            .as_ref()
            .ok_or_else(|| RunError::invalid("this runner has no store; give it one with `Runner::store`"))
    }

    /// Also returns whether this call set the run going.
    pub(in crate::driver) async fn take_up(&self, id: &str, retry: bool) -> Result<(AnyRun, bool), RunError> {
        check_id(id)?;
        wait_for_closing(Some(id)).await;
        let (run, taken_up) = self.install(id, self.fetch(id, retry).await?)?;
        Ok((if taken_up { run.begun().await? } else { run }, taken_up))
    }

    /// Claims, loads, migrates and checks a run. Nothing is written to it.
    async fn fetch(&self, id: &str, retry: bool) -> Result<Fetched, RunError> {
        let not_failed = || RunError::invalid(format!("run `{id}` has not failed, so it cannot be retried"));
        let mut claim = Claim::queue(self, id).await;
        if let Some(run) = self.registry.get(id) {
            return if retry { Err(not_failed()) } else { Ok(Fetched::Here(AnyRun(run))) };
        }
        let store = self.config.store.as_ref().ok_or_else(|| {
            StoreError::new(
                StoreErrorKind::NotFound,
                format!("run `{id}` is not running here, and this runner has no store"),
            )
        })?;
        let info = self.info_of(id).await?;
        if retry && info.status != RunStatus::Failed {
            return Err(not_failed());
        }
        let claims = retry || !info.status.is_finished();
        if claims {
            claim.take(store, id).await?;
        }
        let mut loaded = load(&**store, id).await?;
        let next_seq = stream_end(&**store, id, &loaded).await?;

        let outcome = loaded.run.outcome();
        if retry && !matches!(outcome, Some(Outcome::Failed(_))) {
            return Err(not_failed());
        }
        if !claims && !loaded.run.is_finished() {
            // It was retried between the two reads.
            return Err(StoreError::for_run(StoreErrorKind::Conflict, id).into());
        }
        let (resumes, mut migrated) = (retry || outcome.is_none(), false);
        if resumes {
            (loaded.run, migrated) = self.fit(id, loaded.run)?;
        }
        Ok(Fetched::Stored { loaded, next_seq, claim, resumes, migrated })
    }

    /// Migrates a run and checks that it can go on. Also returns whether that changed it.
    pub(super) fn fit(&self, id: &str, run: Box<Scheduler>) -> Result<(Box<Scheduler>, bool), RunError> {
        let mut snapshot = Snapshot::new(id, self.workflow_name(), self.graph(), run);
        // A migration that trips over one odd run must not stop the others from being recovered.
        let migrated =
            catch_unwind(AssertUnwindSafe(|| self.run_migrations(&mut snapshot))).map_err(|panic| {
                RunError::refused(id, format!("its migration panicked: {}", panic_text(&*panic)))
            })??;
        self.check_resumable(&snapshot)?;
        Ok((snapshot.run, migrated))
    }

    fn install(&self, id: &str, fetched: Fetched) -> Result<(AnyRun, bool), RunError> {
        let (loaded, next_seq, mut claim, resumes, migrated) = match fetched {
            Fetched::Here(run) => return Ok((run, false)),
            Fetched::Stored { loaded, next_seq, claim, resumes, migrated } => {
                (loaded, next_seq, claim, resumes, migrated)
            }
        };
        let (store, outcome) = (self.needs_store()?, loaded.run.outcome().cloned());
        let (ended, at) = (!resumes && loaded.run.is_finished(), loaded.run.now());
        let durable = Durable::resuming(store.clone(), &loaded, next_seq);
        let shared =
            Shared::new(&self.config, Some(id.into()), loaded.run, loaded.header.detail.max(Detail::Names));
        shared.turn(|turn| {
            turn.core.stream.skip_to(next_seq.saturating_sub(ended.into()));
            let durable = turn.core.durable.insert(durable);
            if let Some(outcome) = outcome.filter(|_| ended) {
                // Made from the journal, so that the stream has its final item whatever state it is in.
                let stream = &mut turn.core.stream;
                stream.push(StreamItem::new(stream.next_seq(), at, None, ItemKind::Ended(outcome.clone())));
                (turn.core.closing, turn.core.concluded, turn.core.span) = (Some(outcome), true, None);
                return Ok(());
            }
            self.registry.add(&shared)?;
            durable.lease = claim.hand_over().map(Arc::new);
            self.set_going(turn, resumes, migrated);
            Ok::<_, RunError>(())
        })?;
        Ok((AnyRun(shared), !ended))
    }

    fn set_going(&self, turn: &mut Turn<'_>, resumes: bool, migrated: bool) {
        if !resumes {
            // It is being cancelled, or its end was decided and the process died while its attempts were stopping.
            if turn.core.scheduler.as_ref().is_some_and(|run| run.outcome().is_none()) {
                turn.signal(Input::Cancel);
            }
            let tickets = turn.core.scheduler.as_ref().map(|run| run.tickets()).unwrap_or_default();
            tickets
                .into_iter()
                .for_each(|ticket| turn.signal(Input::Report(ticket, Report::Ended(Ending::Stopped))));
        } else if let Some(Err(error)) = migrated.then(|| turn.record_base()) {
            turn.close(Outcome::Failed(error));
        } else {
            turn.signal(self.restart());
            turn.admit();
        }
    }
}
