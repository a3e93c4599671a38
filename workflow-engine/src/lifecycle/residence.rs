//! Whether a run has a place and is in memory: admitting it, its timer, unloading it and loading it again.

use std::time::Duration;

use super::storage::Writing;
use super::{Action, Actions, Lifecycle, Phase};
use crate::commands::Refusal;
use crate::journal::Loaded;
use crate::scheduler::{Input, Outcome, RunError, Time};
use crate::store::StoreErrorKind;

/// How long a run whose deadline is due waits for a store that failed, before it tries again.
const RELOAD_AFTER: Duration = Duration::from_secs(5);

impl<C> Lifecycle<C> {
    pub(super) fn request_place(&mut self, out: &mut impl Actions<C>) {
        self.enter(Phase::Admitting);
        out.push(Action::RequestPlace);
    }

    pub(super) fn admitted(&mut self, now: Time, out: &mut impl Actions<C>) {
        if matches!(self.phase, Phase::Draining) || self.phase.is_closed() {
            // It came too late.
            return out.push(Action::ReleasePlace);
        }
        self.enter(Phase::Working);
        let run = invariant!(self.scheduler.as_deref());
        if !run.is_active() && run.outcome().is_none() {
            self.steer(now, Input::Activate, out);
        }
        self.catch_up(now, out);
    }

    pub(super) fn queue(&mut self, now: Time, out: &mut impl Actions<C>) {
        self.enter(Phase::Queued);
        // A run that was loaded again was active when it left memory.
        if invariant!(self.scheduler.as_deref()).is_active() {
            self.steer(now, Input::Pause, out);
        }
        self.catch_up(now, out);
    }

    /// Does what came up while a stored run was not in memory: first its deadlines, and then its commands.
    fn catch_up(&mut self, now: Time, out: &mut impl Actions<C>) {
        if self.storage.is_some() {
            self.fire_deadlines(now, out);
            self.resume_commands(now, out);
        }
    }

    fn fire_deadlines(&mut self, now: Time, out: &mut impl Actions<C>) {
        if self.deadline().is_some_and(|at| at <= now) {
            self.steer(now, Input::Tick, out);
        }
    }

    pub(super) fn update_time(&mut self, now: Time, out: &mut impl Actions<C>) {
        // A stored run's snapshot must match its journal instead.
        if self.storage.is_none() && !self.phase.is_closed() {
            self.steer(now, Input::Tick, out);
        }
    }

    /// When the scheduler next needs the time.
    #[inline]
    fn deadline(&self) -> Option<Time> {
        match &self.scheduler {
            Some(run) => run.next_deadline(),
            None => self.storage.as_ref()?.wake_at,
        }
    }

    /// When the run may leave memory, if nothing keeps it there.
    #[inline]
    fn unload_at(&self) -> Option<Time> {
        let (storage, run) = (self.storage.as_ref()?, self.scheduler.as_ref()?);
        let rests = matches!((&self.phase, &storage.writing), (Phase::Working, Writing::Idle));
        (rests && run.is_active() && run.attempts_alive() == 0 && run.next_suspect().is_none())
            .then(|| storage.active_at + storage.unload_after)
    }

    #[inline(always)]
    pub(super) fn set_timer(&mut self, out: &mut impl Actions<C>) {
        let has_timers = self.scheduler.as_ref().is_some_and(|run| run.has_timers());
        if has_timers || self.timer.is_some() || self.storage.is_some() {
            self.update_timer(out);
        }
    }

    fn update_timer(&mut self, out: &mut impl Actions<C>) {
        let at = match self.phase {
            Phase::Queued | Phase::Working | Phase::Draining | Phase::Unloaded => {
                match (self.deadline(), self.unload_at()) {
                    (Some(deadline), Some(unload)) => Some(deadline.min(unload)),
                    (deadline, unload) => deadline.or(unload),
                }
            }
            _ => None,
        };
        if at != self.timer {
            self.timer = at;
            out.push(Action::SetTimer(at));
        }
    }

    pub(super) fn timer_fired(&mut self, now: Time, out: &mut impl Actions<C>) {
        self.timer = None;
        let is_due = |at: Option<Time>| at.is_some_and(|at| at <= now);
        match self.phase {
            Phase::Unloaded if is_due(self.deadline()) => self.load(out),
            Phase::Queued | Phase::Working | Phase::Draining if is_due(self.deadline()) => {
                self.steer(now, Input::Tick, out)
            }
            Phase::Working if is_due(self.unload_at()) => self.unload(out),
            // It is early, or was replaced as it fired.
            _ => {}
        }
    }

    fn unload(&mut self, out: &mut impl Actions<C>) {
        self.enter(Phase::Unloaded);
        invariant!(self.storage.as_mut()).wake_at = invariant!(self.scheduler.take()).next_deadline();
        out.push(Action::ReleasePlace);
        out.push(Action::Unloaded);
    }

    /// Has the run read from its store, unless that is under way.
    pub(super) fn load(&mut self, out: &mut impl Actions<C>) {
        if !matches!(self.phase, Phase::Loading) {
            self.enter(Phase::Loading);
            out.push(Action::Load);
        }
    }

    pub(super) fn loaded(
        &mut self,
        now: Time,
        result: Result<Box<Loaded>, RunError>,
        out: &mut impl Actions<C>,
    ) {
        if self.phase.is_closed() {
            // It was stopped meanwhile.
            return;
        }
        debug_assert!(matches!(self.phase, Phase::Loading), "a load ends in {:?}", self.phase);
        let storage = invariant!(self.storage.as_mut());
        let error = match result {
            Ok(mut loaded) if loaded.progress.position == storage.journal.position() => {
                loaded.run.set_detail(self.detail);
                (storage.active_at, storage.wake_at, self.scheduler) = (now, None, Some(loaded.run));
                return self.request_place(out);
            }
            // Another owner has written to it, or the store has lost its last commits.
            Ok(_) => {
                let id = &invariant!(&storage.lease).id;
                crate::store::StoreError::for_run(StoreErrorKind::Fenced, id).into()
            }
            Err(error) => error,
        };
        for (_, caller) in std::mem::take(&mut storage.commands) {
            out.push(Action::Reply(caller, Err(Refusal::Run(error.clone()))));
        }
        let kind = if let RunError::Store(error) = &error { Some(error.kind()) } else { None };
        // No later load would fit either, and only a run that has stopped can be attached again.
        if matches!(kind, Some(StoreErrorKind::Fenced | StoreErrorKind::NotFound)) {
            return self.close(Outcome::Failed(error), out);
        }
        if storage.wake_at.is_some_and(|at| at <= now) {
            // Nobody may be there to notice that the run stopped, so it tries until the store is back.
            if kind != Some(StoreErrorKind::Io) {
                return self.close(Outcome::Failed(error), out);
            }
            storage.wake_at = Some(now + RELOAD_AFTER);
        }
        self.enter(Phase::Unloaded);
    }
}
