//! The tokio tasks that do a run's work, and the ways in which that reports back.
//!
//! A task whose work leads to exactly one more piece does that too, so a chain of steps needs only one.

use std::borrow::Borrow;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use tracing::{Instrument, Span};
use workflow_engine::event::{Message, PayloadError};
use workflow_engine::lifecycle::Input;
use workflow_engine::scheduler::{Ending, Report, Source, Ticket};

use super::actions::LockedRun;
use super::fairness::{Chain, Pause};
use super::live_run::{Caller, LiveRun};
use super::task::{Call, Chore, Place, Task, Tasks};
use super::{store_reads, store_writes};
use crate::metrics::Stopwatch;
use crate::step::{Attempt, ChildCode, Invocation, Port, RunValues};

impl LockedRun<'_> {
    /// Whether there is just one task, which the caller may do itself.
    ///
    /// Of several none is kept. A task spawned last cannot be taken by another thread until this one waits, so a
    /// call that blocks would hold up another.
    #[inline]
    pub(super) fn has_one_task(&mut self) -> bool {
        match self.tasks.only() {
            Some(Task::Call(call)) => !self.state.resources.attempts.is_stopped(call.launch.ticket, None),
            other => other.is_some(),
        }
    }
}

impl LiveRun {
    /// Changes the run, and spawns the work that this starts.
    pub fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut LockedRun<'_>) -> T) -> T {
        let mut tasks = Tasks::default();
        let result = self.update_with(&mut tasks, change);
        self.spawn(&mut tasks);
        result
    }

    /// Feeds the run one input.
    pub fn feed(self: &Arc<Self>, input: Input<Caller>) {
        self.update(|run| run.feed(input));
    }

    pub(super) fn spawn(self: &Arc<Self>, tasks: &mut Tasks) {
        for task in tasks.take_all() {
            let ticket = if let Task::Call(call) = &task { Some(call.launch.ticket) } else { None };
            // A runtime that ends drops its tasks, whether or not they have begun.
            let mut guard = StopOnDrop { run: self.clone(), ticket };
            let mut tasks = Tasks::from(task);
            self.runtime.spawn(async move {
                if let Some(ticket) = guard.ticket.take()
                    && guard.run.lock().resources.attempts.is_stopped(ticket, None)
                {
                    drop(tasks);
                    return guard.run.update(|run| run.end_attempt(ticket, Box::new(Ending::Stopped)));
                }
                guard.run.work_on(&mut tasks, &mut guard.ticket).await;
            });
        }
    }

    /// Does the one task in `tasks`, and each single one that follows from it.
    pub(super) async fn work(self: &Arc<Self>, tasks: &mut Tasks) {
        let mut guard = StopOnDrop { run: self, ticket: None };
        self.work_on(tasks, &mut guard.ticket).await;
    }

    /// `under_way` belongs to a [`StopOnDrop`].
    #[expect(clippy::manual_async_fn, reason = "an `async fn` would hold its arguments twice")]
    fn work_on(
        self: &Arc<Self>,
        tasks: &mut Tasks,
        under_way: &mut Option<Ticket>,
    ) -> impl Future<Output = ()> {
        async move {
            let mut chain = Chain::default();
            loop {
                let (mut call, child, span) = match tasks.take_first() {
                    Some(Task::Call(Call { launch, mailbox, child, span })) => {
                        *under_way = Some(launch.ticket);
                        (Invocation::new(launch, mailbox, self.config.store.is_some()), child, span)
                    }
                    Some(Task::Chore(chore)) => {
                        Box::pin(self.do_chore(chore, tasks)).await;
                        continue;
                    }
                    None => return,
                };
                let ending = match span {
                    None => self.attempt(&mut call, child.as_deref()).await,
                    Some(span) => Box::pin(traced(self.attempt(&mut call, child.as_deref()), span)).await,
                };
                let pause = if self.config.store.is_some() {
                    Some(self.pause_to_store(&ending))
                } else {
                    chain.pause_after_call()
                };
                match pause {
                    Some(Pause::ConsumeBudget) => tokio::task::coop::consume_budget().await,
                    Some(Pause::Yield) => tokio::task::yield_now().await,
                    None => {}
                }
                *under_way = None;
                let launch = call.into_launch();
                let goes_on = self.update_with(tasks, |run| {
                    let ticket = launch.ticket;
                    run.state.lifecycle.recycle(launch);
                    run.end_attempt(ticket, ending);
                    run.has_one_task()
                });
                if !goes_on {
                    return self.spawn(tasks);
                }
            }
        }
    }

    #[inline]
    fn attempt<'a>(
        &'a self,
        call: &'a mut Invocation,
        child: Option<&'a ChildCode>,
    ) -> impl Future<Output = Box<Ending>> {
        let (ticket, step) = (call.launch.ticket, call.launch.step.index as usize);
        let code = child.map_or(&self.config.code, |child| &child.code);
        let stopped = move |waker: &Waker, begun: bool| {
            let attempts = &mut self.lock().resources.attempts;
            attempts.is_stopped(ticket, Some(waker)) || (!begun && attempts.is_draining(ticket))
        };
        Attempt { code, step, call, unload_after: self.config.unloads_after() }.run(stopped, || self.id())
    }

    /// A runtime that ends makes steps go wrong, which must not be stored. It drops this task at a yield. If it
    /// does not even count this task, it has ended already, while a store held the thread.
    fn pause_to_store(&self, ending: &Ending) -> Pause {
        if matches!(ending, Ending::Failed { .. }) || self.runtime.metrics().num_alive_tasks() == 0 {
            Pause::Yield
        } else {
            Pause::ConsumeBudget
        }
    }

    /// Does a chore and feeds the run its result. A single task that follows stays in `tasks`.
    async fn do_chore(self: &Arc<Self>, chore: Chore, tasks: &mut Tasks) {
        let (id, store) = (&**self.id(), self.config.store.as_deref());
        let input = match (chore, store) {
            (Chore::WaitForPlace(place), _) => return self.wait_for_place(place).await,
            (Chore::WakeWriter, _) => Input::WriterReady,
            (Chore::Write(write), Some(store)) => {
                store_writes::write(store, id, &self.config.deployment.name, *write).await
            }
            (Chore::Load, Some(store)) => Input::Loaded(
                (store_writes::catch_panic(store_reads::load(store, id)).await.map(Box::new))
                    .inspect_err(|error| tracing::error!(run_id = id, %error, "a run could not be loaded")),
            ),
            (Chore::Write(_) | Chore::Load, None) => unreachable!("only a run with a store is given one"),
        };
        let goes_on = self.update_with(tasks, |run| {
            run.feed(input);
            // Whoever this woke could not be taken by another thread while a call ran here.
            let woke = run.replied || run.state.watched || run.state.resources.attempts.len() > 1;
            run.has_one_task() && !(woke && matches!(run.tasks.only(), Some(Task::Call(_))))
        });
        if !goes_on {
            self.spawn(tasks);
        }
    }

    /// A run that ends while it waits leaves the queue.
    async fn wait_for_place(self: &Arc<Self>, mut place: Place) {
        let (mut ended, waited) = (std::pin::pin!(self.finished()), Stopwatch::start());
        let permit = poll_fn(|cx| match ended.as_mut().poll(cx) {
            Poll::Ready(_) => Poll::Ready(None),
            Poll::Pending => place.as_mut().poll(cx).map(Result::ok),
        });
        if let Some(permit) = permit.await {
            waited.got_place(&self.config.deployment.name);
            self.update(|run| {
                run.state.resources.place = Some(permit);
                run.feed(Input::Admitted);
            });
        }
    }
}

async fn traced(attempt: impl Future<Output = Box<Ending>>, span: Box<Span>) -> Box<Ending> {
    let ending = attempt.instrument((*span).clone()).await;
    if let Ending::Failed { error, .. } = &*ending {
        span.record("error", error.message()).record("otel.status_code", "ERROR");
    }
    ending
}

/// Stops the run if a task is dropped with a call under way: by the caller of `run`, or with the runtime.
struct StopOnDrop<R: Borrow<Arc<LiveRun>>> {
    run: R,
    ticket: Option<Ticket>,
}

impl<R: Borrow<Arc<LiveRun>>> Drop for StopOnDrop<R> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.run.borrow().update(|run| {
                run.feed(Input::Stop);
                run.end_attempt(ticket, Box::new(Ending::Stopped));
            });
        }
    }
}

/// The run's timer fires.
impl Wake for LiveRun {
    fn wake(self: Arc<Self>) {
        // A timer that is due at once is woken under the run's lock.
        self.runtime.clone().spawn(async move {
            self.update(|run| {
                run.state.resources.timer = None;
                run.feed(Input::Timer);
            });
        });
    }
}

impl Port for LiveRun {
    fn run_id(&self) -> &str {
        self.id()
    }

    fn values(&self) -> Arc<RunValues> {
        self.lock().resources.values.get_or_insert_default().clone()
    }

    fn report(self: Arc<Self>, ticket: Ticket, report: Report) -> Result<(), PayloadError> {
        self.update(|run| {
            if matches!(report, Report::Suspend { .. }) {
                run.state.resources.attempts.suspend(ticket);
            }
            run.try_feed(Input::Report(ticket, report))
        })
    }

    fn keeps_up(&self, waker: &Waker) -> bool {
        if self.config.store.is_none() {
            return true;
        }
        let mut state = self.lock();
        let is_congested = state.lifecycle.is_congested();
        if is_congested {
            state.resources.publishers.push(waker.clone());
        }
        !is_congested
    }

    fn has_notice_for(&self, ticket: Ticket) -> bool {
        self.lock().lifecycle.has_notice_for(ticket)
    }

    fn publish(self: Arc<Self>, source: &Source, event: Message) -> Result<(), PayloadError> {
        if self.has_stream {
            self.update(|run| run.try_feed(Input::Publish(source.clone(), event)))
        } else {
            Ok(())
        }
    }
}
