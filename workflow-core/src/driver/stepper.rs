//! Running one call at a time.

use std::fmt;
use std::ops::Deref;

use super::live::{Core, Held};
use super::{Run, RunHandle, Workflow};
use crate::scheduler::{RunError, Source};

/// A run that makes one call at a time. Between calls its handle, which it derefs to, can look at the
/// state, take a snapshot or answer a question. Timeouts and deadlines keep running meanwhile.
///
/// # Dropping
/// Dropping it stops the run, as dropping a [`Run`] does.
#[must_use = "it runs nothing until `step` is called"]
pub struct Stepper<W>(Run<W>);

impl<W: Workflow> Stepper<W> {
    pub(super) fn new(run: Run<W>) -> Self {
        Self(run)
    }

    /// Runs the next call until it ends or has to wait, and says which it was. It sits out retry delays and sleeps.
    ///
    /// `None` means that the run has ended, or only waits for an answer or an `External` event.
    ///
    /// # Cancel safety
    /// If the future is dropped, a call that it began goes on.
    pub async fn step(&mut self) -> Option<Source> {
        let shared = &self.0.0;
        let settled = |core: &Core| core.durable.as_ref().is_none_or(|durable| durable.is_written());
        let (ticket, source) = loop {
            let has_work = shared.until(|core| {
                let busy =
                    core.scheduler.as_deref().map_or(
                        core.durable.as_ref().is_some_and(|durable| durable.wake_at.is_some()),
                        |run| !run.is_active() || run.attempts_running() > 0 || run.is_delayed(),
                    );
                let has_work = core.held.as_ref().is_some_and(|held| !held.is_empty());
                (has_work || core.concluded || (!busy && settled(core) && core.closing.is_none()))
                    .then_some(has_work)
            });
            has_work.await.then_some(())?;
            let next = shared.turn(|turn| {
                let work = turn.core.held.as_mut()?.pop_front()?;
                let ticket = work.ticket();
                let source = match &work {
                    Held::Job(job) => Some(job.launch.source()),
                    Held::Go(_) => turn
                        .core
                        .attempts
                        .get(ticket.call)?
                        .mailbox
                        .as_ref()
                        .map(|mailbox| mailbox.source().clone()),
                };
                turn.let_go(work);
                Some((ticket, source?))
            });
            if let Some(next) = next {
                break next;
            }
        };
        let at_work = |core: &Core| {
            core.attempts.get(ticket.call).is_some_and(|alive| {
                alive.ticket == ticket
                    && !alive.suspended
                    && !alive.mailbox.as_ref().is_some_and(|mailbox| mailbox.is_blocked())
            })
        };
        shared.until(|core| (!at_work(core) && settled(core)).then_some(())).await;
        Some(source)
    }

    /// Lets the rest run freely, and gives the result.
    ///
    /// # Errors
    /// As awaiting a [`Run`].
    pub async fn finish(self) -> Result<W::Output, RunError> {
        self.0.0.turn(|turn| {
            turn.core.held.take().into_iter().flat_map(|held| *held).for_each(|work| turn.let_go(work))
        });
        self.0.await
    }
}

impl<W> Deref for Stepper<W> {
    type Target = RunHandle<W>;

    fn deref(&self) -> &RunHandle<W> {
        &self.0
    }
}

impl<W> fmt::Debug for Stepper<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stepper").field(&self.0).finish()
    }
}
