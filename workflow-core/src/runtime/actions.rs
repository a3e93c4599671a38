//! The one path by which an input reaches a run's lifecycle, and what each of its actions does.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tracing::Span;
use tracing::field::Empty;
use workflow_engine::event::PayloadError;
use workflow_engine::ext::{GraphExt, OutcomeExt};
use workflow_engine::lifecycle::{Action, Actions, Input, Lifecycle, StreamTail};
use workflow_engine::scheduler::{Ending, Launch, Outcome, RunError, StepNote, Ticket, Time};

use super::live_run::{Caller, LiveRun, Resources, State};
use super::task::{Call, Chore, Place, Task, Tasks};
use super::timer::Timer;
use crate::step::{ChildCode, Mailbox, Port};

/// A run whose lock is held, so that it can be changed.
pub struct LockedRun<'a> {
    run: &'a Arc<LiveRun>,
    pub state: &'a mut State,
    /// To be done once the lock is released.
    pub tasks: &'a mut Tasks,
    /// Whether a caller has been woken by a reply.
    pub(super) replied: bool,
}

impl LiveRun {
    /// Changes the run, and leaves the work that this starts in `tasks`.
    #[inline]
    pub(super) fn update_with<T>(
        self: &Arc<Self>,
        tasks: &mut Tasks,
        change: impl FnOnce(&mut LockedRun<'_>) -> T,
    ) -> T {
        let mut state = self.lock();
        let result = change(&mut LockedRun { run: self, state: &mut state, tasks, replied: false });
        if std::mem::take(&mut state.watched) {
            drop(state);
            self.changed.notify_waiters();
        }
        result
    }
}

impl LockedRun<'_> {
    /// Feeds the lifecycle an input that it cannot refuse.
    pub fn feed(&mut self, input: Input<Caller>) {
        let fed = self.try_feed(input);
        debug_assert!(fed.is_ok(), "an input with no value to store was refused");
    }

    /// Feeds the lifecycle an input whose value may not be storable.
    pub(super) fn try_feed(&mut self, input: Input<Caller>) -> Result<(), PayloadError> {
        let State { lifecycle, resources, .. } = self.state;
        let now = match &input {
            // The machine may have slept since the run last looked at the wall clock.
            Input::Timer | Input::Loaded(_) => resources.clock.sync(lifecycle.now()),
            input if lifecycle.needs_time(input) => resources.clock.now(lifecycle.now()),
            _ => lifecycle.now(),
        };
        self.advance(now, |lifecycle, performer| lifecycle.handle(now, input, performer))
    }

    /// Feeds the lifecycle the end of an attempt, which it never refuses.
    pub(super) fn end_attempt(&mut self, ticket: Ticket, ending: Box<Ending>) {
        let State { lifecycle, resources, .. } = self.state;
        resources.attempts.end(ticket);
        let needs_time = !matches!(*ending, Ending::Done { .. }) || lifecycle.is_timed();
        let now = if needs_time { resources.clock.now(lifecycle.now()) } else { lifecycle.now() };
        self.advance(now, |lifecycle, performer| lifecycle.end_attempt(now, ticket, ending, performer));
    }

    #[inline(always)]
    fn advance<T>(
        &mut self,
        now: Time,
        feed: impl FnOnce(&mut Lifecycle<Caller>, &mut Performer<'_>) -> T,
    ) -> T {
        let State { lifecycle, resources, .. } = self.state;
        let mut performer = Performer {
            run: self.run,
            resources,
            tasks: self.tasks,
            replied: &mut self.replied,
            now,
            next: None,
        };
        let result = feed(lifecycle, &mut performer);
        let next = performer.next;
        resources.gauges.update(&self.run.config.deployment.name, lifecycle);
        match next {
            Some(Immediate::Admitted) => self.feed(Input::Admitted),
            Some(Immediate::NoPlace) => self.feed(Input::NoPlace),
            Some(Immediate::Fail(error)) => self.feed(Input::Fail(*error)),
            None if lifecycle.rests() => resources.stream_tail.shrink(),
            None => {}
        }
        result
    }
}

/// Performs a run's actions as they are decided.
struct Performer<'a> {
    run: &'a Arc<LiveRun>,
    resources: &'a mut Resources,
    tasks: &'a mut Tasks,
    replied: &'a mut bool,
    now: Time,
    next: Option<Immediate>,
}

/// The result of an action, which is fed before any other input.
enum Immediate {
    Admitted,
    NoPlace,
    Fail(Box<RunError>),
}

impl Actions<Caller> for Performer<'_> {
    #[inline(always)]
    fn push(&mut self, action: Action<Caller>) {
        // Every place that decides an action gets a copy of this, so it has only the one that each call leads to.
        match action {
            Action::Start(launch) => self.start(launch),
            other => self.perform(other),
        }
    }

    fn publish_step(&mut self, seq: u64, at: Time, note: &StepNote) {
        let config = &self.run.config;
        if config.verbose {
            self.perform(Action::Publish(note.to_item(seq, at)));
        } else {
            self.resources.stream_tail.push_step(at, note, config.tail_length());
        }
    }
}

impl Performer<'_> {
    #[inline(never)]
    fn perform(&mut self, action: Action<Caller>) {
        let Resources { attempts, stream_tail, place, .. } = self.resources;
        let config = &self.run.config;
        match action {
            Action::RequestPlace => self.request_place(),
            Action::ReleasePlace => *place = None,
            Action::Start(launch) => self.start(launch),
            Action::Notify(ticket, notice) => attempts.notify(ticket, notice),
            Action::Stop(ticket) => attempts.stop(ticket.call, self.tasks),
            Action::StopAll => attempts.stop_all(self.tasks),
            Action::Publish(item) => {
                if config.verbose {
                    super::verbose::print(&config.deployment.name, self.run.id(), &item);
                }
                stream_tail.push(item, config.tail_length());
            }
            Action::ResumePublishers => self.resources.publishers.take().into_iter().for_each(Waker::wake),
            // A caller who has gone needs no reply.
            Action::Reply(caller, verdict) => *self.replied |= caller.send(verdict).is_ok(),
            Action::SetTimer(at) => self.set_timer(at),
            Action::WakeWriter => self.tasks.push(Task::Chore(Chore::WakeWriter)),
            Action::Write(write) => self.tasks.push(Task::Chore(Chore::Write(write))),
            Action::Unloaded => {
                *stream_tail = StreamTail::default();
                attempts.free_memory();
            }
            Action::Load => self.tasks.push(Task::Chore(Chore::Load)),
            Action::Finish(outcome) => self.finish(&outcome),
        }
    }

    fn request_place(&mut self) {
        let mut reply = Immediate::Admitted;
        if let Some(places) = self.run.config.places.clone() {
            // Polled here, so that runs queue in the order they were started and not in that of their tasks.
            let mut place: Place = Box::pin(tokio::task::coop::unconstrained(places.acquire_owned()));
            match place.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(permit) => self.resources.place = permit.ok(),
                Poll::Pending => {
                    self.tasks.push(Task::Chore(Chore::WaitForPlace(place)));
                    reply = Immediate::NoPlace;
                }
            }
        }
        self.next = Some(reply);
    }

    fn start(&mut self, mut launch: Box<Launch>) {
        let Self { run, resources, .. } = self;
        let child =
            launch.parent.as_deref().and_then(|parent| resources.attempts.child_code(parent).map(Box::new));
        // The parent's attempt has just ended, and the scheduler is about to hear of it.
        let orphaned = launch.parent.is_some() && child.is_none();
        let graph = child.as_ref().map_or(run.config.deployment.graph, |child| child.code.graph());
        let step = graph.table().steps.get(launch.step.index as usize).filter(|_| !orphaned);
        let port = || Arc::clone(run) as Arc<dyn Port>;
        let providers = child.as_ref().map_or(&run.config.providers, |child| &child.providers);
        let mailbox = step.and_then(|step| Mailbox::open(step, &mut launch, run.has_stream, providers, port));
        let traced = tracing::Level::INFO <= tracing::level_filters::LevelFilter::current();
        let span = if traced { self.step_span(&launch, child.as_deref()) } else { None };
        self.resources.attempts.start(Call { launch, mailbox, child, span }, orphaned, self.tasks);
    }

    fn step_span(&self, launch: &Launch, child: Option<&ChildCode>) -> Option<Box<Span>> {
        let span = tracing::info_span!(
            parent: child.map(|child| &child.span).or(self.resources.span.as_deref()).and_then(Span::id),
            "workflow.step",
            otel.name = &*launch.step.name,
            workflow = launch.parent.as_ref().map_or(&*self.run.config.deployment.name, |parent| &parent.key.name),
            step = &*launch.step.name,
            call = launch.ticket.call,
            attempt = launch.attempt,
            error = Empty,
            otel.status_code = Empty,
        );
        (!span.is_disabled()).then(|| Box::new(span))
    }

    fn set_timer(&mut self, at: Option<Time>) {
        self.resources.timer = None;
        let Some(at) = at else { return };
        // The waker keeps the run alive until then, even if nobody holds a handle.
        let (delay, waker) = (at.since(self.resources.clock.now(self.now)), Waker::from(self.run.clone()));
        match Timer::start(&self.run.runtime, delay, waker) {
            Ok(timer) => self.resources.timer = Some(timer),
            Err(error) => self.next = Some(Immediate::Fail(Box::new(error))),
        }
    }

    fn finish(&mut self, outcome: &Outcome) {
        if let Some(span) = self.resources.span.take() {
            let stopped = matches!(outcome, Outcome::Stopped);
            span.record("outcome", if stopped { "stopped" } else { outcome.status().as_str() });
            if let Some(error) = outcome.error() {
                span.record("error", error.to_string()).record("otel.status_code", "ERROR");
            }
        }
        crate::metrics::run_ended(&self.run.config.deployment.name, outcome);
        if let Some(RunError::Store(_)) = outcome.error()
            && let Some(registry) = self.run.registry.upgrade()
        {
            registry.rest(self.run.id());
        }
        self.run.unregister();
        self.resources.values = None;
        self.resources.inbox = None;
        self.resources.stopping = None;
        self.run.ended.notify_waiters();
    }
}
