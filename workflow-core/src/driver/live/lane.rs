//! The tasks that run calls and write the journal. A lane whose work leads to exactly one more piece does that too.

use std::borrow::Borrow;
use std::sync::Arc;
use std::task::Waker;

use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::held::Held;
use super::shared::{Alive, Refusal, Shared, Turn};
use crate::event::StepError;
use crate::scheduler::{Ending, Input, Launch, Outcome, Parent, Report, Ticket};
use crate::step::{Attempt, ChildCode, Mailbox, Port};

/// How many calls count as one operation toward tokio's cooperative budget. Making way costs as much as 20 empty
/// calls, and a step that does any I/O draws on the budget itself.
const CALLS_PER_BUDGET: u8 = 4;

/// An attempt that waits for a lane.
pub struct Job {
    pub launch: Box<Launch>,
    mailbox: Option<Arc<Mailbox>>,
    /// `None` for a step of the root workflow.
    child: Option<Box<ChildCode>>,
    span: Option<Box<Span>>,
}

/// The work that a turn has started.
#[derive(Default)]
pub struct Jobs {
    first: Option<Job>,
    rest: Vec<Job>,
    /// Whether the journal needs a writer.
    pub write: bool,
}

impl Jobs {
    #[inline(always)]
    pub fn push(&mut self, job: Job) {
        if self.first.is_none() { self.first = Some(job) } else { self.rest.push(job) }
    }
}

impl Turn<'_> {
    #[inline(always)]
    pub fn start(&mut self, mut launch: Box<Launch>) {
        let (shared, ticket) = (self.shared, launch.ticket);
        let child = launch.parent.as_deref().and_then(|parent| self.child_code(parent));
        // The parent's attempt has just ended, and the scheduler is about to hear of it.
        let orphaned = launch.parent.is_some() && child.is_none();
        let table = child.as_ref().map_or(shared.config.graph.table, |child| child.code.table());
        let step = table.steps.get(launch.step.index as usize).filter(|_| !orphaned);
        let port = || shared.clone() as Arc<dyn Port>;
        let mailbox = step.and_then(|step| Mailbox::open(step, &mut launch, shared.has_stream, port));
        let traced = tracing::Level::INFO <= tracing::level_filters::LevelFilter::current();
        let span = if traced { self.step_span(&launch, child.as_deref()) } else { None };
        let alive =
            Alive { ticket, stopped: orphaned, suspended: false, waker: None, mailbox: mailbox.clone() };
        self.core.attempts.insert(ticket.call, alive);
        let job = Job { launch, mailbox, child, span };
        if self.core.held.is_some() { self.hold(Held::Job(job)) } else { self.jobs.push(job) }
    }

    #[inline(never)]
    fn child_code(&self, parent: &Parent) -> Option<Box<ChildCode>> {
        self.core.attempts.get(parent.call)?.mailbox.as_ref()?.child(&parent.key).map(Box::new)
    }

    #[inline(never)]
    fn step_span(&self, launch: &Launch, child: Option<&ChildCode>) -> Option<Box<Span>> {
        let span = tracing::info_span!(
            parent: child.map(|child| &child.span).or(self.core.span.as_deref()).and_then(Span::id),
            "workflow.step",
            otel.name = &*launch.step.name,
            workflow = launch.parent.as_ref().map_or(&*self.shared.config.name, |parent| &parent.key.name),
            step = &*launch.step.name,
            call = launch.ticket.call,
            attempt = launch.attempt,
            error = Empty,
            otel.status_code = Empty,
        );
        (!span.is_disabled()).then(|| Box::new(span))
    }

    #[inline(always)]
    fn end_attempt(&mut self, ticket: Ticket, ending: Ending) {
        self.core.attempts.remove(ticket.call);
        let applied = match ending {
            Ending::Done { output, state } if self.core.durable.is_none() => {
                self.apply_success(ticket, output, state)
            }
            ending => self.apply(Input::Report(ticket, Report::Ended(ending))),
        };
        if let Err(refusal) = applied {
            self.ending_refused(ticket, refusal);
        }
    }

    #[inline(never)]
    fn end_stopped(&mut self, ticket: Ticket) {
        self.end_attempt(ticket, Ending::Stopped);
    }

    #[cold]
    fn ending_refused(&mut self, ticket: Ticket, refusal: Refusal) {
        match refusal {
            Refusal::Unstorable(error) => {
                let error = StepError::permanent(format!(
                    "what the step returned or wrote cannot be stored: {error}"
                ));
                self.signal(Input::Report(ticket, Report::Ended(Ending::Failed { error, retry_in: None })));
            }
            Refusal::Closed | Refusal::Rejected(_) => self.conclude_when_still(),
        }
    }

    /// Whether there is just one piece of work, which was not stopped in the turn that started it.
    #[inline]
    pub fn lone_job(&self) -> bool {
        let Jobs { first, rest, write } = &*self.jobs;
        let Some(job) = first else { return *write };
        rest.is_empty()
            && !write
            && self.core.attempts.get(job.launch.ticket.call).is_some_and(|alive| !alive.stopped)
    }
}

impl Shared {
    /// Gives each piece of work a lane of its own.
    pub fn spawn(self: &Arc<Self>, jobs: &mut Jobs) {
        if std::mem::take(&mut jobs.write) {
            let shared = self.clone();
            self.runtime
                .spawn(async move { shared.lane(&mut Jobs { write: true, ..Jobs::default() }).await });
        }
        jobs.first
            .take()
            .into_iter()
            .chain(std::mem::take(&mut jobs.rest))
            .for_each(|job| self.spawn_call(job));
    }

    fn spawn_call(self: &Arc<Self>, job: Job) {
        let ticket = job.launch.ticket;
        // A runtime that ends drops its tasks, whether or not they have begun.
        let mut unstarted = Abandoned { shared: self.clone(), ticket: Some(ticket) };
        let mut jobs = Jobs { first: Some(job), ..Jobs::default() };
        self.runtime.spawn(async move {
            if let Some(ticket) = unstarted.ticket.take()
                && unstarted.shared.is_stopped(ticket, None)
            {
                drop(jobs);
                return unstarted.shared.turn(|turn| turn.end_stopped(ticket));
            }
            unstarted.shared.lane(&mut jobs).await;
        });
    }

    /// Does the one piece of work in `jobs`, and each lone one that follows from it.
    pub async fn lane(self: &Arc<Self>, jobs: &mut Jobs) {
        let mut guard = Abandoned { shared: self, ticket: None };
        let mut calls = 0_u8;
        loop {
            while std::mem::take(&mut jobs.write) {
                Box::pin(self.write(jobs)).await;
            }
            let Some(Job { mut launch, mailbox, child, span }) = jobs.first.take() else { return };
            let ticket = launch.ticket;
            guard.ticket = Some(ticket);
            let ending = match span {
                None => self.attempt(&mut launch, mailbox, child.as_deref()).await,
                Some(span) => {
                    Box::pin(traced(self.attempt(&mut launch, mailbox, child.as_deref()), span)).await
                }
            };
            let pauses = calls.is_multiple_of(CALLS_PER_BUDGET) || self.config.store.is_some();
            let ending = if pauses { self.make_way(ending).await } else { ending };
            calls = calls.wrapping_add(1);
            guard.ticket = None;
            // A task spawned last cannot be taken by another thread until this one waits. So of several
            // calls none is kept, or one that blocks would hold up another.
            let lone = self.turn_with(jobs, |turn| {
                if let Some(scheduler) = &mut turn.core.scheduler {
                    scheduler.recycle(launch);
                }
                turn.end_attempt(ticket, ending);
                turn.lone_job()
            });
            if !lone {
                self.spawn(jobs);
            }
        }
    }

    #[inline(always)]
    fn attempt<'a>(
        &'a self,
        launch: &'a mut Launch,
        mailbox: Option<Arc<Mailbox>>,
        child: Option<&'a ChildCode>,
    ) -> impl Future<Output = Ending> {
        let (ticket, step, config) = (launch.ticket, launch.step.index as usize, &self.config);
        let code = child.map_or(&config.code, |child| &child.code);
        let unload_after = config.store.is_some().then_some(config.unload_after);
        Attempt { code, step, launch, mailbox, unload_after }
            .run(move |waker| self.is_stopped(ticket, Some(waker)), || self.id())
    }

    /// Lets other tasks run, between two attempts of a chain. Holding the ending here keeps it out of the state of a
    /// lane whose step waits.
    async fn make_way(&self, ending: Ending) -> Ending {
        // A runtime that ends makes steps go wrong, which must not be stored. It drops this task at a yield. If it
        // does not even count this task, it has ended already, while a store held the thread.
        if self.config.store.is_some()
            && (matches!(ending, Ending::Failed { .. }) || self.runtime.metrics().num_alive_tasks() == 0)
        {
            tokio::task::yield_now().await;
        } else {
            tokio::task::coop::consume_budget().await;
        }
        ending
    }

    fn is_stopped(&self, ticket: Ticket, waker: Option<&Waker>) -> bool {
        let mut core = self.lock();
        let Some(alive) = core.attempts.get_mut(ticket.call) else { return true };
        if let Some(waker) =
            waker.filter(|waker| !alive.waker.as_ref().is_some_and(|known| known.will_wake(waker)))
        {
            alive.waker = Some(waker.clone());
        }
        alive.stopped
    }
}

async fn traced(attempt: impl Future<Output = Ending>, span: Box<Span>) -> Ending {
    let ending = attempt.instrument((*span).clone()).await;
    if let Ending::Failed { error, .. } = &ending {
        span.record("error", error.message()).record("otel.status_code", "ERROR");
    }
    ending
}

/// Stops the run if a lane is dropped with a call under way: by the caller of `run`, or with the runtime.
struct Abandoned<S: Borrow<Arc<Shared>>> {
    shared: S,
    ticket: Option<Ticket>,
}

impl<S: Borrow<Arc<Shared>>> Drop for Abandoned<S> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.shared.borrow().turn(|turn| {
                turn.close(Outcome::Stopped);
                turn.end_stopped(ticket);
            });
        }
    }
}
