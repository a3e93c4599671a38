//! One run's state, and the one path by which an input becomes actions.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::task::Waker;

use tokio::sync::{Notify, OwnedSemaphorePermit};
use tracing::Span;

use super::alarm::Alarm;
use super::clock::Clock;
use super::config::Config;
use super::held::Held;
use super::journal::Durable;
use super::lane::Jobs;
use super::stream::Stream;
use crate::event::{AnyEvent, Message, Output, Payload, PayloadError};
use crate::scheduler::{
    Action, Id, IdMap, Input, ItemKind, Notice, Outcome, Rejection, Report, RunError, Scheduler, Source,
    StreamItem, Ticket, Time,
};
use crate::step::{Mailbox, Port};
use crate::sync::lock;

/// What a run's handles, lanes and timers share.
pub struct Shared {
    pub config: Arc<Config>,
    /// Made on first use, since a run without a handle seldom needs one.
    pub id: OnceLock<Arc<str>>,
    pub runtime: tokio::runtime::Handle,
    /// Whether a handle, a store or `verbose` may read its stream. Only such a run can be resumed.
    pub has_stream: bool,
    pub core: Mutex<Core>,
    pub progress: Notify,
    pub ended: Notify,
}

#[derive(Default)]
pub struct Core {
    /// `None` while a stored run is unloaded.
    pub scheduler: Option<Box<Scheduler>>,
    pub attempts: IdMap<Alive>,
    pub stream: Stream,
    pub durable: Option<Box<Durable>>,
    /// What a `Stepper` has yet to let go.
    #[expect(clippy::box_collection, reason = "every run would otherwise pay for the room")]
    pub held: Option<Box<VecDeque<Held>>>,
    pub clock: Clock,
    pub alarm: Option<Alarm>,
    pub permit: Option<OwnedSemaphorePermit>,
    pub span: Option<Box<Span>>,
    /// The last question that `next_question` gave out.
    pub last_question: Id,
    /// Whether it came from `run`, whose caller has no handle to answer through.
    pub unattended: bool,
    /// The runner is shutting down, so nothing more may start.
    pub draining: bool,
    /// Whether anybody waits on `progress`.
    pub watched: bool,
    /// The outcome, from when it is decided. No further input is taken.
    pub closing: Option<Outcome>,
    /// Whether all work has stopped, and the outcome is public.
    pub concluded: bool,
}

/// An attempt that has been started and has not reported its end.
pub struct Alive {
    pub ticket: Ticket,
    pub stopped: bool,
    pub suspended: bool,
    pub waker: Option<Waker>,
    pub mailbox: Option<Arc<Mailbox>>,
}

/// A spell with the run locked.
pub struct Turn<'a> {
    pub shared: &'a Arc<Shared>,
    pub core: &'a mut Core,
    /// Spawned once the lock is released.
    pub jobs: &'a mut Jobs,
}

/// Why an input was not applied.
pub enum Refusal {
    Rejected(Rejection),
    Unstorable(PayloadError),
    Closed,
}

impl Shared {
    pub fn id(&self) -> &Arc<str> {
        self.id.get_or_init(|| crate::driver::random::run_id().into())
    }

    pub fn lock(&self) -> MutexGuard<'_, Core> {
        lock(&self.core)
    }

    /// Lanes of quick steps would hand the lock, and all that it guards, from core to core for every call, with a
    /// sleep and a wake each time. Keeping away for a few microseconds lets the holder do several in a row.
    #[cold]
    fn lock_patiently(&self) -> MutexGuard<'_, Core> {
        for _ in 0..10 {
            (0..4).for_each(|_| std::thread::yield_now());
            if let Ok(core) = self.core.try_lock() {
                return core;
            }
        }
        self.lock()
    }

    /// Changes the run, and spawns the work that this starts.
    pub fn turn<T>(self: &Arc<Self>, change: impl FnOnce(&mut Turn<'_>) -> T) -> T {
        let mut jobs = Jobs::default();
        let result = self.turn_with(&mut jobs, change);
        self.spawn(&mut jobs);
        result
    }

    /// Changes the run, and leaves the work that this starts in `jobs`.
    #[inline]
    pub fn turn_with<T>(self: &Arc<Self>, jobs: &mut Jobs, change: impl FnOnce(&mut Turn<'_>) -> T) -> T {
        let mut core = self.core.try_lock().unwrap_or_else(|_| self.lock_patiently());
        let result = change(&mut Turn { shared: self, core: &mut core, jobs });
        if std::mem::take(&mut core.watched) {
            drop(core);
            self.progress.notify_waiters();
        }
        result
    }

    /// Waits until `look` finds something.
    pub async fn until<T>(&self, mut look: impl FnMut(&mut Core) -> Option<T>) -> T {
        loop {
            let progress = self.progress.notified();
            {
                let mut core = self.lock();
                if let Some(found) = look(&mut core) {
                    return found;
                }
                core.watched = true;
            }
            progress.await;
        }
    }

    pub async fn finished(&self) -> Outcome {
        loop {
            let ended = self.ended.notified();
            if let Some(outcome) = self.lock().outcome() {
                return outcome.clone();
            }
            ended.await;
        }
    }
}

impl Core {
    /// What an input needs, unless the run takes no more. The clock is not read for a `routine` input whose time
    /// nothing can show or depend on.
    #[inline(always)]
    fn open(
        &mut self,
        shared: &Shared,
        routine: bool,
    ) -> Result<(Time, &mut Scheduler, Option<&mut Durable>), Refusal> {
        let scheduler =
            self.scheduler.as_deref_mut().filter(|_| self.closing.is_none()).ok_or(Refusal::Closed)?;
        let unread = routine && !shared.has_stream && !scheduler.is_timed();
        let now = if unread { scheduler.now() } else { self.clock.now(scheduler.now()) };
        Ok((now, scheduler, self.durable.as_deref_mut()))
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        self.closing.as_ref().filter(|_| self.concluded)
    }
}

impl Turn<'_> {
    pub fn now(&mut self) -> Time {
        let floor = self.core.scheduler.as_deref().map(Scheduler::now).unwrap_or_default();
        self.core.clock.now(floor)
    }

    /// Feeds the scheduler, and performs its actions: at once, or in a stored run once the input is durable.
    pub fn apply(&mut self, mut input: Input) -> Result<(), Refusal> {
        let (now, scheduler, durable) = self.core.open(self.shared, matches!(input, Input::Activate))?;
        if let Some(durable) = durable {
            let entry = durable.encode(scheduler, now, &mut input).map_err(Refusal::Unstorable)?;
            scheduler.handle(now, input).map_err(Refusal::Rejected)?;
            durable.record(&entry, scheduler);
            self.write();
        } else {
            scheduler.handle(now, input).map_err(Refusal::Rejected)?;
            self.perform_actions(now);
        }
        self.set_alarm();
        Ok(())
    }

    /// [`apply`](Self::apply) for the commonest input: a success in a run with no journal to write.
    #[inline(always)]
    pub fn apply_success(
        &mut self,
        ticket: Ticket,
        output: Output,
        state: Option<Payload>,
    ) -> Result<(), Refusal> {
        let (now, scheduler, _) = self.core.open(self.shared, true)?;
        scheduler.handle_success(now, ticket, output, state);
        self.perform_actions(now);
        self.set_alarm();
        Ok(())
    }

    #[inline(always)]
    fn perform_actions(&mut self, now: Time) {
        let Some(scheduler) = self.core.scheduler.as_deref_mut() else { return };
        let busy = scheduler.attempts_running() > 0;
        if let [Action::Start(_)] = &**scheduler.actions()
            && busy
            && let Some(Action::Start(launch)) = scheduler.actions().pop()
        {
            self.start(launch);
        } else {
            self.perform_all(now, busy);
        }
    }

    #[inline(never)]
    fn perform_all(&mut self, now: Time, busy: bool) {
        let Some(scheduler) = self.core.scheduler.as_deref_mut() else { return };
        let mut actions = std::mem::take(scheduler.actions());
        actions.drain(..).for_each(|action| self.perform(now, action));
        let Some(scheduler) = self.core.scheduler.as_deref_mut() else { return };
        if busy {
            // The buffer is worth keeping only while more is to come.
            *scheduler.actions() = actions;
        } else if self.core.unattended && scheduler.needs_outside() {
            let reason = "it waits for an answer or an `External` event, but `run` gives no handle to send one \
                          through; use `Runner::start`";
            self.close(Outcome::Failed(RunError::Stalled { reason: reason.to_owned() }));
        }
    }

    /// Applies an input that holds no value and cannot be rejected, unless the run is closing.
    pub fn signal(&mut self, input: Input) {
        let _ = self.apply(input);
    }

    pub fn perform(&mut self, now: Time, action: Action) {
        match action {
            Action::Start(launch) => self.start(launch),
            Action::Notify(ticket, Notice::Go) if self.core.held.is_some() => self.hold(Held::Go(ticket)),
            Action::Notify(ticket, notice) => self.notify(ticket, notice),
            Action::Stop(ticket) => self.stop(ticket.call),
            Action::Note(source, kind) => {
                self.show(StreamItem::new(self.core.stream.next_seq(), now, source, kind))
            }
            Action::Finish(outcome) => self.close(outcome),
        }
    }

    pub fn notify(&mut self, ticket: Ticket, notice: Notice) {
        if let Some(alive) = self.core.attempts.get_mut(ticket.call).filter(|alive| alive.ticket == ticket) {
            alive.suspended &= !matches!(notice, Notice::Go);
            alive.mailbox.iter().for_each(|mailbox| mailbox.deliver(notice.clone()));
        }
    }

    pub fn stop(&mut self, call: Id) {
        if let Some(alive) = self.core.attempts.get_mut(call) {
            alive.stopped = true;
            alive.waker.take().into_iter().for_each(Waker::wake);
            self.let_go_of(call);
        }
    }

    /// Makes an item visible to the stream's readers.
    pub fn show(&mut self, item: StreamItem) {
        if self.shared.config.verbose {
            super::verbose::print(&self.shared.config.name, self.shared.id(), &item);
        }
        self.core.stream.push(item);
    }
}

impl Port for Shared {
    fn run_id(&self) -> &str {
        self.id()
    }

    fn report(self: Arc<Self>, ticket: Ticket, report: Report) -> Result<(), PayloadError> {
        self.turn(|turn| {
            if let (Report::Suspend { .. }, Some(alive)) = (&report, turn.core.attempts.get_mut(ticket.call))
            {
                alive.suspended = true;
            }
            match turn.apply(Input::Report(ticket, report)) {
                Err(Refusal::Unstorable(error)) => Err(error),
                // A closing run is about to drop the attempt.
                _ => Ok(()),
            }
        })
    }

    fn publish(self: Arc<Self>, source: &Source, event: Message) -> Result<(), PayloadError> {
        if !self.has_stream {
            return Ok(());
        }
        self.turn(|turn| {
            if turn.core.closing.is_some()
                || turn.core.scheduler.as_ref().is_none_or(|scheduler| scheduler.is_finished())
            {
                return Ok(());
            }
            let (now, source, kind) =
                (turn.now(), Some(source.clone()), ItemKind::Published(AnyEvent(event)));
            match &mut turn.core.durable {
                Some(durable) => durable.note(now, source, kind).map(|()| turn.write())?,
                None => turn.perform(now, Action::Note(source, kind)),
            }
            Ok(())
        })
    }
}
