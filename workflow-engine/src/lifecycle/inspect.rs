//! Read-only views of a run's lifecycle, and the check of its invariants.

use super::storage::Writing;
use super::{Input, Lifecycle, Phase, Start};
use crate::rules::Rules;
use crate::scheduler::{Detail, Outcome, Scheduler, Ticket, Time};
use crate::store::RunStatus;

impl<C> Lifecycle<C> {
    /// Where the run stands in its life.
    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    /// The scheduler, unless the run is only in its store or never began. It may be ahead of the store.
    pub fn scheduler(&self) -> Option<&Scheduler> {
        self.scheduler.as_deref()
    }

    /// How the run ended, once that is public.
    pub fn outcome(&self) -> Option<&Outcome> {
        if let Phase::Ended(outcome) = &self.phase { Some(outcome) } else { None }
    }

    /// What the run's handles report. One that was stopped counts as waiting.
    pub fn status(&self) -> RunStatus {
        match (self.outcome(), self.scheduler().map(Scheduler::status)) {
            (Some(outcome), _) => outcome.status(),
            (None, Some(RunStatus::Waiting) | None) => RunStatus::Waiting,
            (None, Some(_)) => RunStatus::Running,
        }
    }

    /// The time of the scheduler's latest input. No later input may be earlier.
    pub fn now(&self) -> Time {
        self.scheduler().map(Scheduler::now).unwrap_or_default()
    }

    /// Whether the time of this input can matter. If not, a runtime may pass [`now`](Self::now) and spare its clock.
    #[inline]
    pub fn needs_time(&self, input: &Input<C>) -> bool {
        !matches!(input, Input::Start(Start::New) | Input::Admitted) || self.is_timed()
    }

    /// Whether the time matters even of a run's start, and of a call's success.
    #[inline]
    pub fn is_timed(&self) -> bool {
        self.has_stream() || self.scheduler().is_none_or(Scheduler::is_timed)
    }

    /// Whether a handle, a store or a log may read its stream. Only such a run can be resumed.
    pub fn has_stream(&self) -> bool {
        self.detail != Detail::Silent
    }

    /// The number of the next stream item that readers will see.
    pub fn next_seq(&self) -> u64 {
        self.next_seq
    }

    /// Whether a store has the run or is about to, and so can give it when [`scheduler`](Self::scheduler) cannot.
    pub fn is_stored(&self) -> bool {
        self.storage.is_some()
    }

    /// Whether it holds its stored run. A new one does not yet, and may find that another process has its id.
    pub fn has_lease(&self) -> bool {
        self.storage.as_ref().is_some_and(|storage| storage.lease.is_some())
    }

    /// Whether all that the scheduler shows would survive a crash, or there is no store.
    pub fn is_durable(&self) -> bool {
        let fails = |writing: &Writing<C>| matches!(writing, Writing::Failed(_));
        self.storage.as_ref().is_none_or(|storage| !storage.has_unwritten() && !fails(&storage.writing))
    }

    /// Whether a commit is under way or due.
    pub fn has_unwritten(&self) -> bool {
        self.storage.as_ref().is_some_and(|storage| storage.has_unwritten())
    }

    /// Whether so much of its stream waits for the store that the attempts which publish are to be held.
    pub fn is_congested(&self) -> bool {
        self.storage.as_ref().is_some_and(|storage| storage.is_congested())
    }

    /// Whether a notice to this attempt waits for a commit. If it were unloaded now, it would only start again.
    pub fn has_notice_for(&self, ticket: Ticket) -> bool {
        self.storage.as_ref().is_some_and(|storage| storage.has_notice_for(ticket))
    }

    /// Whether the run is open, and nothing will happen in it before an answer, an event or a deadline on those.
    pub fn waits_for_outside(&self) -> bool {
        let busy = match self.scheduler() {
            Some(run) => !run.is_active() || run.attempts_running() > 0 || run.is_delayed(),
            None => self.storage.as_ref().is_some_and(|storage| storage.wake_at.is_some()),
        };
        !busy && !self.has_unwritten() && !self.phase.is_closed()
    }

    /// Whether the run is at work in this process, but has nothing to do for now.
    #[inline]
    pub fn rests(&self) -> bool {
        self.scheduler().is_some_and(|run| run.attempts_running() == 0)
            && matches!(self.phase, Phase::Working)
            && !self.has_unwritten()
    }

    /// The invariants at the head of the module, by their numbers there.
    pub(super) fn check_invariants(&self) {
        let (phase, storage, unwritten) = (&self.phase, self.storage.as_deref(), self.has_unwritten());
        let holds = |number: u32, holds: bool| assert!(holds, "invariant {number} is broken in {phase:?}");
        let away = matches!(phase, Phase::Unloaded | Phase::Loading);
        let over = matches!(phase, Phase::Releasing(_) | Phase::Ended(_));
        if !phase.is_closed() {
            let fits = |run: &Scheduler| run.rules() == Rules::CURRENT || matches!(phase, Phase::Draining);
            holds(1, self.scheduler().map(fits) == (!away).then_some(true));
        }
        let starts_calls = self.scheduler().is_some_and(Scheduler::is_active);
        match phase {
            Phase::Queued => holds(2, !starts_calls && self.attempts == 0),
            Phase::Draining => holds(2, !starts_calls),
            Phase::Working => {
                holds(2, starts_calls || self.scheduler().and_then(Scheduler::outcome).is_some())
            }
            _ => {}
        }
        holds(3, !(away || over) || (self.attempts == 0 && !unwritten));
        holds(6, !phase.is_closed() || self.timer.is_none());
        let Some(storage) = storage else { return holds(3, !away) };
        holds(4, !unwritten || !matches!(storage.writing, Writing::Idle));
        holds(5, storage.commands.is_empty() || matches!(phase, Phase::Loading | Phase::Admitting));
        holds(6, self.outcome().is_none() || storage.lease.is_none());
        holds(7, over || self.next_seq <= storage.journal.next_seq());
        holds(8, !storage.is_sealed || !storage.has_commit());
    }
}
