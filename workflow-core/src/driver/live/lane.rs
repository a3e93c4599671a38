//! The tasks that run calls. A lane whose call leads to exactly one more runs that one too.

use std::borrow::Borrow;
use std::sync::Arc;
use std::task::Waker;

use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::held::Held;
use super::shared::{Alive, Jobs, Refusal, Shared, Turn};
use crate::event::StepError;
use crate::scheduler::{Ending, Input, Launch, Outcome, Parent, Report, Ticket};
use crate::step::{Attempt, ChildCode, Mailbox, Port};

/// An attempt that waits for a lane.
pub struct Job {
    pub launch: Box<Launch>,
    mailbox: Option<Arc<Mailbox>>,
    /// `None` for a step of the root workflow.
    child: Option<Box<ChildCode>>,
    span: Option<Box<Span>>,
}

impl Turn<'_> {
    #[inline]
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
            parent: child.map(|child| &child.span).or(self.core.span.as_ref()).and_then(Span::id),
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

    #[inline]
    fn end_attempt(&mut self, ticket: Ticket, ending: Ending) {
        self.core.attempts.remove(ticket.call);
        match self.apply(Input::Report(ticket, Report::Ended(ending))) {
            Ok(()) => {}
            Err(Refusal::Unstorable(error)) => {
                let error = StepError::permanent(format!(
                    "what the step returned or wrote cannot be stored: {error}"
                ));
                self.signal(Input::Report(ticket, Report::Ended(Ending::Failed { error, retry_in: None })));
            }
            Err(Refusal::Closed | Refusal::Rejected(_)) => self.conclude_when_still(),
        }
    }

    /// The only job, unless it was stopped in the turn that started it.
    #[inline]
    pub fn lone_job(&self) -> bool {
        matches!(&**self.jobs, [job] if self.core.attempts.get(job.launch.ticket.call).is_some_and(|alive| !alive.stopped))
    }
}

impl Shared {
    pub fn spawn(self: &Arc<Self>, job: Job) {
        let ticket = job.launch.ticket;
        // A runtime that ends drops its tasks, whether or not they have begun.
        let mut unstarted = Abandoned { shared: self.clone(), ticket: Some(ticket) };
        self.runtime.spawn(async move {
            let shared = unstarted.disarm();
            if shared.is_stopped(ticket, None) {
                drop(job);
                return shared.turn(|turn| turn.end_attempt(ticket, Ending::Stopped));
            }
            shared.lane(smallvec::smallvec![job]).await;
        });
    }

    /// Runs the one job in `jobs`, and each lone one that follows from it.
    pub async fn lane(self: &Arc<Self>, mut jobs: Jobs) {
        let mut guard = Abandoned { shared: self, ticket: None };
        while let Some(Job { mut launch, mailbox, child, span }) = jobs.pop() {
            let (ticket, step, config) = (launch.ticket, launch.step.index as usize, &self.config);
            guard.ticket = Some(ticket);
            let unload_after = config.store.is_some().then_some(config.unload_after);
            let attempt = Attempt {
                code: child.as_ref().map_or(&config.code, |child| &child.code),
                step,
                launch: &mut launch,
                mailbox,
                unload_after,
            };
            let stopped = |waker: &Waker| self.is_stopped(ticket, Some(waker));
            let ending = match span {
                None => attempt.run(stopped, || self.id()).await,
                Some(span) => Box::pin(traced(attempt.run(stopped, || self.id()), *span)).await,
            };
            // Here no attempt is under way, so a chain of quick steps can make way for other tasks.
            tokio::task::coop::consume_budget().await;
            guard.ticket = None;
            // A task spawned last cannot be taken by another thread until this one waits. So of several
            // calls none is kept, or one that blocks would hold up another.
            let lone = self.turn_with(&mut jobs, |turn| {
                if let Some(scheduler) = &mut turn.core.scheduler {
                    scheduler.recycle(launch);
                }
                turn.end_attempt(ticket, ending);
                turn.lone_job()
            });
            if !lone {
                jobs.drain(..).for_each(|job| self.spawn(job));
            }
        }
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

async fn traced(attempt: impl Future<Output = Ending>, span: Span) -> Ending {
    let ending = attempt.instrument(span.clone()).await;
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

impl<S: Borrow<Arc<Shared>>> Abandoned<S> {
    fn disarm(&mut self) -> &Arc<Shared> {
        self.ticket = None;
        self.shared.borrow()
    }
}

impl<S: Borrow<Arc<Shared>>> Drop for Abandoned<S> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.shared.borrow().turn(|turn| {
                turn.close(Outcome::Stopped);
                turn.end_attempt(ticket, Ending::Stopped);
            });
        }
    }
}
