//! Writes what a run has recorded, one commit at a time, and then lets through what waited for it.

use std::borrow::Cow;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Poll;

use super::format::{self, Checkpoint, Header};
use super::{Durable, Pending};
use crate::driver::live::{Core, Jobs, Shared, Turn};
use crate::event::panic_text;
use crate::scheduler::{Action, Outcome, RunError, Scheduler, Time};
use crate::store::{Commit, Lease, RunStore, StoreError, StoreErrorKind};

/// A checkpoint is written when the journal has grown by this much, and by as much as the last checkpoint
/// took. So they at most double what is written.
const CHECKPOINT_EVERY: usize = 64 * 1024;

thread_local! {
    static WRITING: Cell<bool> = const { Cell::new(false) };
}

/// Whether the caller runs within a run's writer. That is a spawned task, never on a `LocalSet`, with nothing to do
/// but wait for the store.
pub fn within_writer() -> bool {
    WRITING.get()
}

enum Task {
    Commit(Arc<dyn RunStore>, Option<Arc<Lease>>, Box<Commit>, Pending),
    Release(Arc<dyn RunStore>, Option<Arc<Lease>>),
    Rest,
}

impl Turn<'_> {
    /// Sees to it that the writer runs.
    pub fn write(&mut self) {
        if self.core.durable.as_mut().is_some_and(|durable| !std::mem::replace(&mut durable.writer, true)) {
            self.jobs.write = true;
        }
    }

    fn next_task(&mut self) -> Task {
        let now = self.now();
        let Core { durable: Some(durable), scheduler, closing, attempts, .. } = self.core else {
            return Task::Rest;
        };
        if let Some(run) = scheduler.as_deref().filter(|_| !durable.is_written()) {
            let (commit, waiting) = durable.take_commit(run, now, closing.is_some());
            return Task::Commit(durable.store.clone(), durable.lease.clone(), Box::new(commit), waiting);
        }
        if closing.is_some() && attempts.is_empty() {
            return Task::Release(durable.store.clone(), durable.lease.take());
        }
        durable.writer = false;
        self.set_alarm();
        Task::Rest
    }

    fn committed(&mut self, result: Result<Option<Lease>, StoreError>, waiting: Pending) {
        let now = self.now();
        let Some(durable) = &mut self.core.durable else { return };
        durable.committing = false;
        let created = match result {
            Ok(created) => created,
            Err(error) => {
                let id = self.shared.id();
                let error = if error.kind() == StoreErrorKind::Exists {
                    RunError::id_taken(&**id)
                } else {
                    error.into()
                };
                tracing::error!(run_id = &**id, %error, "a write failed, so the run stops");
                durable.failure = Some(error.clone());
                // Whatever was about to be reported, the failure comes first.
                self.core.closing = None;
                return self.close(Outcome::Failed(error));
            }
        };
        durable.lease = created.map(Arc::new).or(durable.lease.take());
        durable.commits += 1;
        waiting.shown.into_iter().for_each(|item| self.show(item));
        for action in waiting.actions {
            match action {
                // The store says that it ended, even if it was being stopped at the time.
                Action::Finish(outcome) => (self.core.closing = None, self.close(outcome)).1,
                action if self.core.closing.is_none() => self.perform(now, action),
                _ => {}
            }
        }
    }
}

impl Durable {
    fn take_commit(&mut self, run: &Scheduler, now: Time, closing: bool) -> (Commit, Pending) {
        let mut pending = std::mem::take(&mut self.pending);
        let (entries, items) = (std::mem::take(&mut pending.entries), std::mem::take(&mut pending.items));
        let header = Header { stream: self.next_seq, detail: self.detail };
        let mut commit = Commit::new(run.status(), now.into());
        if !items.is_empty() {
            commit.stream = Some(format::seal(self.next_seq - 1, &[b"[", &items, b"]"]));
        }
        if !entries.is_empty()
            && let (Ok(header), Ok(starts)) = (format::encode(&header), format::encode(&pending.starts))
        {
            let pieces: [&[u8]; 7] =
                [br#"{"header":"#, &header, br#","starts":"#, &starts, br#","entries":["#, &entries, b"]}"];
            commit.journal = Some(format::seal(self.position - 1, &pieces));
            self.since_checkpoint += entries.len();
        }
        let last = closing || run.is_finished();
        if self.since_checkpoint >= if last { CHECKPOINT_EVERY } else { CHECKPOINT_EVERY.max(self.checkpoint_size) }
            // Without it the run only loads more slowly.
            && let Ok(json) = format::encode(&Checkpoint { header, run: Cow::Borrowed(run) })
        {
            (self.since_checkpoint, self.checkpoint_size) = (0, json.len());
            commit.checkpoint = Some(format::seal(self.position, &[&json]));
        }
        self.committing = true;
        (commit, pending)
    }
}

/// Turns a store's panic into a failed write, which would otherwise leave the run without its writer.
async fn contained<T>(write: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
    let mut write = std::pin::pin!(write);
    std::future::poll_fn(|cx| {
        let outer = WRITING.replace(true);
        let poll = catch_unwind(AssertUnwindSafe(|| write.as_mut().poll(cx)));
        WRITING.set(outer);
        poll.unwrap_or_else(|panic| {
            let message = format!("the store panicked: {}", panic_text(&*panic));
            Poll::Ready(Err(StoreError::new(StoreErrorKind::Io, message)))
        })
    })
    .await
}

impl Shared {
    /// Writes until nothing is left to. A lone piece of work that follows stays in `jobs`.
    pub async fn write(self: &Arc<Self>, jobs: &mut Jobs) {
        let mut task = self.turn(|turn| turn.next_task());
        loop {
            match task {
                Task::Rest => return,
                Task::Commit(store, lease, commit, waiting) => {
                    let result = contained(async {
                        match lease {
                            Some(lease) => store.commit(&lease, *commit).await.map(|()| None),
                            None => store.create(self.id(), &self.config.name, *commit).await.map(Some),
                        }
                    });
                    let result = result.await;
                    // With a store that is always ready, this task would otherwise never make way.
                    tokio::task::coop::consume_budget().await;
                    let lone;
                    (task, lone) = self.turn_with(jobs, |turn| {
                        turn.committed(result, waiting);
                        let task = turn.next_task();
                        // Whoever this commit woke could not be taken by another thread while the call ran here.
                        (task, turn.lone_job() && !turn.core.watched && turn.core.attempts.len() <= 1)
                    });
                    if !(lone && matches!(task, Task::Rest)) {
                        self.spawn(jobs);
                    }
                }
                Task::Release(store, lease) => {
                    if let Some(lease) = lease
                        && let Err(error) =
                            contained(async { store.release(Arc::unwrap_or_clone(lease)).await }).await
                    {
                        tracing::warn!(run_id = &**self.id(), %error, "the run's lease was not released, and is left to lapse");
                    }
                    return self.turn(|turn| turn.conclude());
                }
            }
        }
    }

    /// For a run that is dropped before it concludes.
    pub fn release_lease(&self) {
        if let Some(durable) = &mut self.lock().durable
            && let Some(lease) = durable.lease.take()
        {
            drop(durable.store.release(Arc::unwrap_or_clone(lease)));
        }
    }

    /// Waits until there have been `mark` commits.
    pub async fn written(&self, mark: Option<u64>) -> Result<(), RunError> {
        let Some(mark) = mark else { return Ok(()) };
        let look = |core: &mut Core| {
            let durable = core.durable.as_ref()?;
            if durable.commits >= mark { Some(Ok(())) } else { durable.failure.clone().map(Err) }
        };
        self.until(look).await
    }
}
