//! A run's whole life in one process, as a state machine around the scheduler.
//!
//! [`Input`]s go in, with the time, and [`Action`]s come out. The machine decides when to admit, commit, unload, load
//! and release, and holds back what follows from an input until its commit is durable. A runtime feeds it and does
//! what it says. `docs/architecture.md` has a diagram of the [`Phase`]s.
//!
//! # Invariants
//!
//! A debug build checks these after every input, and checks each change of phase against `Phase::leads_to`.
//!
//! 1. An open run has its scheduler unless it is `Unloaded` or `Loading`. Unless it is `Draining`, that follows the
//!    current rules.
//! 2. Only a `Working` run starts calls. A `Queued` one has no attempt.
//! 3. A run that is not in memory, is `Releasing` or has `Ended` has no attempt and nothing unwritten.
//! 4. If anything is unwritten, the writer has been woken or is at work.
//! 5. Commands wait only while the run is `Loading` or `Admitting`.
//! 6. A closed run has no timer, and one that has `Ended` no lease.
//! 7. Until it ends, a stored run shows only stream items that its journal has numbered.
//! 8. Nothing is journaled behind a commit that was called the last.
//!
//! An input that cannot occur in the present phase fails a `debug_assert!`. Those that may merely come late, such as
//! a timer, a place, a load, or a report from a `Context` that outlived its step, are expected and say so.

mod commands;
mod commits;
mod ending;
mod inspect;
mod phase;
mod protocol;
mod residence;
mod storage;
mod stream_tail;

use std::time::Duration;

pub use phase::{Phase, is_interruption};
pub use protocol::{Action, Actions, Command, Input, Start, Write};
use storage::{NotApplied, Storage};
pub use stream_tail::StreamTail;

use crate::event::{AnyEvent, Message, PayloadError, StepError};
use crate::journal::{Loaded, StoreLimits, Writer};
use crate::rules::Rules;
use crate::scheduler::{
    self, Detail, Ending, ItemKind, Launch, Outcome, Report, RunError, Scheduler, Source, StreamItem, Ticket,
    Time,
};
use crate::store::Lease;

/// One run, from its start in this process to its end. `C` stands for a caller who awaits a reply.
pub struct Lifecycle<C> {
    phase: Phase,
    scheduler: Option<Box<Scheduler>>,
    storage: Option<Box<Storage<C>>>,
    /// The attempts that the runtime was told to start, and whose end it has not reported.
    attempts: u32,
    /// The number of the next stream item that readers will see.
    next_seq: u64,
    /// What the runtime's timer is set to.
    timer: Option<Time>,
    detail: Detail,
    unattended: bool,
}

/// How a run that its store does not have yet is to be run.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How much its stream says.
    pub detail: Detail,
    /// For a run with a store, how long it may only wait before it leaves memory.
    pub unload_after: Option<Duration>,
    /// Whether nobody has a handle to answer it through. Without a store, it then fails if it comes to need one.
    pub unattended: bool,
}

impl<C> Lifecycle<C> {
    /// A new run, or one from a snapshot.
    pub fn new(mut run: Box<Scheduler>, settings: Settings) -> Self {
        let Settings { detail, unload_after, unattended } = settings;
        run.set_detail(detail);
        let storage = unload_after.map(|after| Storage::new(Writer::new(detail), None, after));
        let scheduler = Some(run);
        Self {
            phase: Phase::New,
            scheduler,
            storage,
            attempts: 0,
            next_seq: 0,
            timer: None,
            detail,
            unattended,
        }
    }

    /// A stored run that this process has claimed, and whose stream goes on at `next_seq`.
    pub fn claimed(loaded: Loaded, next_seq: u64, lease: Lease, unload_after: Duration) -> Self {
        let journal = Writer::resuming(loaded.progress, next_seq);
        let detail = journal.detail().max(Detail::Names);
        let storage = Some(Storage::new(journal, Some(lease), unload_after));
        let settings = Settings { detail, unload_after: None, unattended: false };
        Self { storage, next_seq, ..Self::new(loaded.run, settings) }
    }

    /// A stored run that has finished, with its stream's final item. `None` if it has not.
    ///
    /// The item is made from the run, so that the stream has an end whatever state its records are in.
    pub fn finished(run: Box<Scheduler>, next_seq: u64) -> Option<(Self, StreamItem)> {
        let (outcome, next_seq) = (run.outcome().filter(|_| run.is_finished())?.clone(), next_seq.max(1));
        let item = StreamItem::new(next_seq - 1, run.now(), None, ItemKind::Ended(outcome.clone()));
        let settings = Settings { detail: Detail::Names, unload_after: None, unattended: false };
        Some((Self { phase: Phase::Ended(outcome.into()), next_seq, ..Self::new(run, settings) }, item))
    }

    /// Has a stored run keep to its store's limits, and to that on a call's crashes. It must have had no input.
    pub fn limit_store(&mut self, limits: StoreLimits, max_crashes: u32) {
        debug_assert!(matches!(self.phase, Phase::New) || self.storage.is_none());
        self.storage
            .iter_mut()
            .for_each(|storage| (storage.journal.limits, storage.max_crashes) = (limits, max_crashes));
    }

    /// Takes one input, and hands `out` all that follows from it.
    ///
    /// # Errors
    /// If a stored run cannot store the value in a [`Input::Report`] or a [`Input::Publish`]. Nothing changes then.
    /// An attempt's end is never refused: one that cannot be stored counts as its failure.
    pub fn handle(
        &mut self,
        now: Time,
        input: Input<C>,
        out: &mut impl Actions<C>,
    ) -> Result<(), PayloadError> {
        let mut result = Ok(());
        match input {
            Input::Report(ticket, Report::Ended(ending)) => {
                self.end_attempt(now, ticket, Box::new(ending), out);
                return Ok(());
            }
            Input::Report(ticket, report) => result = self.report(now, ticket, report, out),
            Input::Publish(source, event) => result = self.publish(now, source, event, out),
            Input::Start(start) => self.start(now, start, out),
            Input::Admitted => self.admitted(now, out),
            Input::NoPlace => self.queue(now, out),
            Input::Command(command, caller) => self.command(now, command, caller, out),
            Input::Timer => self.timer_fired(now, out),
            // The run may have stopped or finished while the suspect waited for its turn.
            Input::StartSuspect(_) if !self.hears_attempts() => {}
            Input::StartSuspect(call) => self.steer(now, scheduler::Input::StartSuspect(call), out),
            Input::UpdateTime => self.update_time(now, out),
            Input::WriterReady => self.writer_ready(now, out),
            Input::Committed(result) => self.committed(now, result, out),
            Input::Released => self.released(now, out),
            Input::Loaded(result) => self.loaded(now, result, out),
            Input::Shutdown => self.shut_down(now, out),
            Input::Stop => self.stop(out),
            Input::Fail(error) => self.close(Outcome::Failed(error), out),
            Input::EndedElsewhere(outcome) => self.ended_elsewhere(outcome),
        }
        self.follow_up(now, out);
        result
    }

    /// Hands back the launch of an attempt that is over, so that its memory can serve the next.
    pub fn recycle(&mut self, launch: Box<Launch>) {
        if let Some(run) = &mut self.scheduler {
            run.recycle(launch);
        }
    }

    /// Takes the lease of a run that is being dropped before its end, for the caller to give back.
    pub fn take_lease(&mut self) -> Option<Lease> {
        self.storage.as_mut()?.lease.take().map(std::sync::Arc::unwrap_or_clone)
    }

    /// What any input may have made due.
    #[inline(always)]
    fn follow_up(&mut self, now: Time, out: &mut impl Actions<C>) {
        if !matches!(self.phase, Phase::Working) {
            self.approach_end(now, out);
        }
        self.wake_writer(out);
        self.set_timer(out);
        if cfg!(debug_assertions) {
            self.check_invariants();
        }
    }

    fn enter(&mut self, phase: Phase) {
        debug_assert!(self.phase.leads_to(&phase), "a run cannot go from {:?} to {phase:?}", self.phase);
        self.phase = phase;
    }

    fn start(&mut self, now: Time, start: Start, out: &mut impl Actions<C>) {
        debug_assert!(matches!(self.phase, Phase::New), "a run starts in {:?}", self.phase);
        let run = invariant!(self.scheduler.as_deref_mut());
        let as_stored = (matches!(start, Start::End) && run.rules() != Rules::CURRENT).then(|| run.clone());
        let changed = run.upgrade() || matches!(start, Start::Resume { migrated: true, .. });
        if let Some(storage) = &mut self.storage {
            let is_new = storage.journal.position() == 0;
            if is_new {
                storage.active_at = now;
            }
            if (is_new || changed)
                && let Err(error) = storage.add_base(run, now)
            {
                // A run that is too large for a new base can still end, under its old rules.
                let Some(as_stored) = as_stored else { return self.close(Outcome::Failed(error), out) };
                *run = as_stored;
            }
        }
        match start {
            Start::New => {}
            Start::Resume { plan, limits, .. } => {
                let crashed = self.storage.as_ref().and_then(|storage| storage.count_of_crash(run));
                self.steer(now, scheduler::Input::Restart { plan, limits }, out);
                crashed.into_iter().for_each(|crashed| self.steer(now, crashed, out));
            }
            Start::End => return self.end_without_code(now, out),
        }
        // In memory, a snapshot of a completed run has ended already.
        if !self.phase.is_closed() {
            self.request_place(out);
        }
    }

    /// Takes the commonest input, a [`Report::Ended`], without moving it through the others' forms.
    #[inline]
    #[expect(clippy::boxed_local, reason = "it is read from the box that the attempt gave")]
    pub fn end_attempt(&mut self, now: Time, ticket: Ticket, ending: Box<Ending>, out: &mut impl Actions<C>) {
        self.attempts = invariant!(self.attempts.checked_sub(1));
        match &mut self.scheduler {
            // A closed run is left as it is, and makes this call again when it is resumed.
            _ if self.phase.is_closed() => {}
            Some(run) if self.storage.is_none() => {
                run.end_attempt(now, ticket, *ending);
                self.perform_actions(now, out);
            }
            _ => self.store_ending(now, ticket, *ending, out),
        }
        self.follow_up(now, out);
    }

    #[inline(never)]
    fn store_ending(&mut self, now: Time, ticket: Ticket, ending: Ending, out: &mut impl Actions<C>) {
        let input = scheduler::Input::Report(ticket, Report::Ended(ending));
        if let Err(NotApplied::Unstorable(error)) = self.apply(now, input, out) {
            let error =
                StepError::permanent(format!("what the step returned or wrote cannot be stored: {error}"));
            let failed = Report::Ended(Ending::Failed { error, retry_in: None });
            self.steer(now, scheduler::Input::Report(ticket, failed), out);
        }
    }

    fn report(
        &mut self,
        now: Time,
        ticket: Ticket,
        report: Report,
        out: &mut impl Actions<C>,
    ) -> Result<(), PayloadError> {
        if !self.hears_attempts() {
            return Ok(());
        }
        match self.apply(now, scheduler::Input::Report(ticket, report), out) {
            Err(NotApplied::Unstorable(error)) => Err(error),
            _ => Ok(()),
        }
    }

    fn publish(
        &mut self,
        now: Time,
        source: Source,
        event: Message,
        out: &mut impl Actions<C>,
    ) -> Result<(), PayloadError> {
        if !self.hears_attempts() || self.detail == Detail::Silent {
            return Ok(());
        }
        if let (Some(storage), Some(run)) = (&mut self.storage, &self.scheduler) {
            return storage.publish(run, now, source, AnyEvent(event));
        }
        self.show(
            StreamItem::new(self.next_seq, now, Some(source), ItemKind::Published(AnyEvent(event))),
            out,
        );
        Ok(())
    }

    /// A `Context` may outlive its step, and so speak when the run has left memory or has finished.
    fn hears_attempts(&self) -> bool {
        self.open_scheduler().is_some_and(|run| !run.is_finished())
    }

    /// The scheduler, if it is in memory and takes inputs.
    fn open_scheduler(&self) -> Option<&Scheduler> {
        self.scheduler.as_deref().filter(|_| !self.phase.is_closed())
    }

    /// Gives the scheduler an input. Its actions are performed at once, or in a stored run once that is durable.
    fn apply(
        &mut self,
        now: Time,
        input: scheduler::Input,
        out: &mut impl Actions<C>,
    ) -> Result<(), NotApplied> {
        debug_assert!(self.open_scheduler().is_some(), "{input:?} reaches the scheduler in {:?}", self.phase);
        let run = self.scheduler.as_deref_mut().ok_or(NotApplied::Rejected(scheduler::Rejection::Ended))?;
        if let Some(storage) = &mut self.storage {
            return storage.apply(run, now, input);
        }
        run.handle(now, input).map_err(NotApplied::Rejected)?;
        self.perform_actions(now, out);
        Ok(())
    }

    /// Applies an input that holds no value of the user's, and that the scheduler cannot reject.
    fn steer(&mut self, now: Time, input: scheduler::Input, out: &mut impl Actions<C>) {
        let applied = self.apply(now, input, out);
        debug_assert!(applied.is_ok(), "the scheduler refused an input of the lifecycle's own");
    }

    /// Performs what the scheduler of a run without a store has just decided.
    #[inline(always)]
    fn perform_actions(&mut self, now: Time, out: &mut impl Actions<C>) {
        let run = invariant!(self.scheduler.as_deref_mut());
        // One call mostly leads to one other, with or without its notes, and that needs no action moved.
        let is_note = |action: &scheduler::Action| matches!(action, scheduler::Action::NoteStep(_));
        if let [notes @ .., scheduler::Action::Start(_)] = &run.actions()[..]
            && notes.iter().all(is_note)
            && run.attempts_running() > 0
            && let Some(start @ scheduler::Action::Start(_)) = run.actions().pop()
        {
            for action in run.actions().iter() {
                if let scheduler::Action::NoteStep(note) = action {
                    out.publish_step(self.next_seq, now, note);
                    self.next_seq += 1;
                }
            }
            if !run.actions().is_empty() {
                run.actions().clear();
            }
            self.perform(now, start, out);
        } else {
            self.perform_all_actions(now, out);
        }
    }

    fn perform_all_actions(&mut self, now: Time, out: &mut impl Actions<C>) {
        let mut actions = std::mem::take(invariant!(self.scheduler.as_deref_mut()).actions());
        actions.drain(..).for_each(|action| self.perform(now, action, out));
        let run = invariant!(self.scheduler.as_deref_mut());
        if run.attempts_running() > 0 {
            // The buffer is worth keeping only while more is to come.
            *run.actions() = actions;
        } else if self.unattended && run.needs_outside() {
            let reason = "it waits for an answer or an `External` event, but `run` gives no handle to send one \
                          through; use `Runner::start`";
            self.close(Outcome::Failed(RunError::Stalled { reason: reason.to_owned() }), out);
        }
    }

    #[inline(always)]
    fn perform(&mut self, now: Time, action: scheduler::Action, out: &mut impl Actions<C>) {
        match action {
            scheduler::Action::Start(launch) => {
                self.attempts += 1;
                out.push(Action::Start(launch));
            }
            scheduler::Action::Notify(ticket, notice) => out.push(Action::Notify(ticket, notice)),
            scheduler::Action::Stop(ticket) => out.push(Action::Stop(ticket)),
            scheduler::Action::Note(source, kind) => {
                self.show(StreamItem::new(self.next_seq, now, source, kind), out)
            }
            scheduler::Action::NoteStep(note) => {
                out.publish_step(self.next_seq, now, &note);
                self.next_seq += 1;
            }
            scheduler::Action::Finish(outcome) => self.override_outcome(outcome, out),
        }
    }

    #[inline(always)]
    fn show(&mut self, item: StreamItem, out: &mut impl Actions<C>) {
        debug_assert_eq!(item.seq(), self.next_seq, "the stream has a gap");
        self.next_seq += 1;
        out.push(Action::Publish(item));
    }
}
