//! A flow as a whole: its start, its clock, and the ways it ends.

use std::collections::VecDeque;

use super::state::{After, Flow, Phase, Record, Timer};
use super::{
    Action, CloseReason, Id, Limits, Notice, Outcome, PlanRef, ROOT, Reply, RunError, Scheduler, Stage, Time,
};

/// How deep batches and children may nest together; it bounds the recursion of cancelling.
pub(super) const MAX_LEVELS: u32 = 512;

pub(super) fn too_deep() -> RunError {
    RunError::invalid(format!("batches and children may nest only {MAX_LEVELS} levels deep"))
}

/// Everything in a flow, without its children.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) scopes: Vec<Id>,
    pub(super) batches: Vec<Id>,
    pub(super) calls: Vec<Id>,
    /// Those that were returned, not those of `ctx.ask`.
    pub(super) questions: Vec<Id>,
}

impl Scheduler {
    pub(super) fn contents(&self, flow: Id) -> Contents {
        let mut contents = Contents::default();
        let mut scopes = vec![flow];
        while let Some(id) = scopes.pop() {
            let Some(scope) = self.scopes.get(id) else { continue };
            contents.scopes.push(id);
            for work in scope.work.ids() {
                if let Some(batch) = self.batches.get(work) {
                    contents.batches.push(work);
                    scopes.extend(batch.items.ids().into_iter().rev());
                } else if self.calls.get(work).is_some() {
                    contents.calls.push(work);
                } else {
                    contents.questions.push(work);
                }
            }
        }
        contents
    }

    /// How many batches and children lie around a scope.
    pub(super) fn level(&self, mut scope: Id) -> u32 {
        let mut children = 0;
        loop {
            if let Some(batch) = self.scopes.get(scope).and_then(|scope| self.batches.get(scope.batch?)) {
                return children + batch.level;
            }
            match self.flows.get(scope).and_then(|flow| self.calls.get(flow.parent.as_ref()?.call)) {
                Some(call) => (scope, children) = (call.scope, children + 1),
                None => return children,
            }
        }
    }

    pub(super) fn activate(&mut self) {
        if matches!(self.stage, Stage::Dormant | Stage::Paused) && !self.is_ending() {
            self.stage = Stage::Active;
            self.flows.ids().into_iter().rev().for_each(|flow| self.schedule_queues(flow));
            self.to_review.push(ROOT);
        }
    }

    /// Has every queue of a flow looked at.
    pub(super) fn schedule_queues(&mut self, id: Id) {
        let flow = invariant!(self.flows.get(id));
        let waiting = flow.pools.iter().enumerate().rev().filter(|(_, pool)| !pool.queue.is_empty());
        self.ready.extend(waiting.map(|(pool, _)| (id, pool as u32)));
        if id != ROOT {
            self.changed_children.push(id);
        }
    }

    /// Decides a flow's outcome, which is reported once its attempts have stopped.
    pub(super) fn end_flow(&mut self, id: Id, outcome: Outcome) {
        let Some(flow) = self.flows.get_mut(id).filter(|flow| flow.outcome.is_none()) else { return };
        let keep_work = id == ROOT && !outcome.is_completed();
        flow.outcome = Some(Box::new(outcome));
        if id == ROOT {
            self.stage = Stage::Paused;
        } else {
            self.changed_children.push(id);
        }
        if self.set_aside.get(id).is_some() {
            // The copy takes over the children that had failed within it.
            let set_aside = std::mem::take(&mut self.set_aside);
            self.cancel_scope(id);
            self.set_aside = set_aside;
            return;
        }
        if !keep_work {
            return self.cancel_scope(id);
        }
        // The work stays, so that the run can be retried, or resumed from a snapshot.
        self.calls.ids().into_iter().for_each(|call| self.stop(call, After::Requeue));
        self.all_questions().iter().for_each(|open| self.announce_closed(open, CloseReason::Withdrawn));
    }

    /// Fails a flow whose top level has no work left, unless the outside can still bring some.
    pub(super) fn review_idle_flow(&mut self, id: Id) {
        let (flow, scope) = (invariant!(self.flows.get(id)), invariant!(self.scopes.get(id)));
        let plan = &flow.plan;
        let listens = id == ROOT && plan.takes_external;
        let hopeless = |join: &&super::state::Partial| {
            let has_list = || join.slots.iter().flatten().any(|entry| entry.batch.is_some());
            !listens
                || (has_list()
                    && join.missing().any(|slot| !plan.can_fill_from_outside(join.step.index, slot)))
        };
        let stuck: Vec<String> =
            scope.joins.iter().filter(hopeless).map(|join| join.describe(plan)).collect();
        let reason = match stuck.is_empty() {
            true if listens => return,
            true if plan.takes_external => {
                "the child workflow waits for an `External` event, which only a root can be sent".to_owned()
            }
            true => "nothing is left to run, and no step returned a `StopEvent`".to_owned(),
            false => format!("{}, and nothing is left that could bring it", stuck.join("; ")),
        };
        self.end_flow(id, Outcome::Failed(RunError::Stalled { reason }));
    }

    /// Tells a child's parent when it has ended, and when it starts or stops working.
    #[inline(never)]
    pub(super) fn review_child(&mut self, id: Id) {
        self.update_clock(id);
        let Some(flow) = self.flows.get_mut(id) else { return };
        let parent = invariant!(flow.parent.clone());
        let resting = !flow.load.is_working();
        if flow.outcome.is_none() {
            if flow.attached && std::mem::replace(&mut flow.resting, resting) != resting {
                self.notify(parent.call, Notice::Resting(parent.key.clone(), resting));
            }
            return;
        }
        if flow.load.alive > 0 {
            return;
        }
        let outcome = invariant!(self.flows.remove(id).and_then(|flow| flow.outcome));
        let record =
            self.calls.get(parent.call).and_then(|call| call.waiting.as_ref()?.records.get(&parent.key));
        if matches!(record, Some(Record::Child { flow, .. }) if *flow == id) {
            let reply = outcome
                .payload()
                .map_or_else(|error| Reply::Failed(Box::new(error)), |result| Reply::Value(result.clone()));
            if self.set_aside.get(id).is_some() {
                let waiting = invariant!(self.calls.get_mut(parent.call)).waiting.get_or_insert_default();
                waiting.notes.or_default(&parent.key).failed_child = Some(id);
            }
            self.resolve(parent.call, parent.key.clone(), reply);
        }
    }

    /// The last word after each input. Returns whether it caused more to settle.
    #[inline]
    pub(super) fn review_root(&mut self) -> bool {
        let goes_on = |root: &Flow| root.load.running > 0 && root.limits.timeout.is_none();
        !self.flows.get(ROOT).is_some_and(goes_on) && self.review_root_fully()
    }

    #[inline(never)]
    fn review_root_fully(&mut self) -> bool {
        let root = invariant!(self.flows.get(ROOT));
        let (load, timed) = (root.load, root.limits.timeout.is_some());
        if let Some(outcome) =
            root.outcome.as_ref().filter(|_| load.alive == 0 && self.stage != Stage::Finished)
        {
            self.stage = Stage::Finished;
            self.actions.push(Action::Finish((**outcome).clone()));
        }
        if timed {
            self.update_clock(ROOT);
        }
        if load.is_working() || self.stage != Stage::Active {
            return false;
        }
        self.spares = super::Spares::default();
        self.calls.trim();
        self.scopes.trim();
        let pools = self.flows.get_mut(ROOT).into_iter().flat_map(|root| &mut root.pools);
        pools.filter(|pool| pool.queue.is_empty()).for_each(|pool| pool.queue = VecDeque::new());
        self.fail_if_deadlocked()
    }

    /// Work can wait on other work in a circle only through worker slots, which emitters and parents keep.
    fn fail_if_deadlocked(&mut self) -> bool {
        let awaited =
            !self.questions.is_empty() || self.timers.values().any(|timer| !matches!(timer, Timer::Timeout));
        if awaited
            || !self.suspects.is_empty()
            || self.scopes.get(ROOT).is_none_or(|scope| scope.work.is_empty())
        {
            return false;
        }
        let blocked = self.begun_steps(&self.calls.ids()).join("`, `");
        let reason = format!(
            "`{blocked}` waits for work that needs the worker it holds; raise `workers` or `in_flight`"
        );
        self.end_flow(ROOT, Outcome::Failed(RunError::Stalled { reason }));
        true
    }

    /// The steps of those of these calls that are no longer queued.
    fn begun_steps(&self, calls: &[Id]) -> Vec<String> {
        let calls =
            calls.iter().filter_map(|id| self.calls.get(*id)).filter(|call| call.phase != Phase::Queued);
        let mut names: Vec<String> = calls.map(|call| call.step.name.to_string()).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Runs a flow's clock while it does anything but wait for the outside.
    fn update_clock(&mut self, id: Id) {
        let Some(flow) = self.flows.get_mut(id).filter(|flow| flow.limits.timeout.is_some()) else { return };
        let busy = flow.load.is_working() || flow.load.sleeping > 0;
        if !busy || self.stage == Stage::Dormant || flow.outcome.is_some() {
            self.stop_clock(id);
        } else if flow.running_since.is_none() {
            flow.running_since = Some(self.now);
            self.timers.extend(flow.expiry().map(|at| ((at, id), Timer::Timeout)));
        }
    }

    pub(super) fn stop_clock(&mut self, id: Id) {
        let Some(flow) = self.flows.get_mut(id) else { return };
        if let Some(at) = flow.expiry() {
            self.timers.remove(&(at, id));
        }
        if let Some(since) = flow.running_since.take() {
            flow.used = flow.used.saturating_add(self.now.since(since));
        }
    }

    pub(super) fn time_out(&mut self, id: Id) {
        let after = invariant!(self.flows.get(id).and_then(|flow| flow.limits.timeout));
        let active = self.begun_steps(&self.contents(id).calls);
        self.set_child_aside(id);
        self.reset_time_of_failed_child(id);
        self.end_flow(id, Outcome::Failed(RunError::TimedOut { after, active }));
    }

    /// Takes up a run whose attempts are all gone, at the time `now`.
    pub(super) fn restart(&mut self, plan: PlanRef, limits: Limits, now: Time) -> Result<(), String> {
        self.stage = Stage::Dormant;
        if self.outcome().is_some_and(Outcome::is_completed) {
            self.calls = super::IdMap::default();
            return self.link();
        }
        for id in self.flows.ids() {
            self.stop_clock(id);
            self.flows.get_mut(id).into_iter().for_each(|flow| flow.attached = id == ROOT);
        }
        for id in self.calls.ids() {
            match self.calls.get_mut(id) {
                Some(call) if call.phase.is_forgotten() => drop(self.calls.remove(id)),
                Some(call) => call.lose_attempt(self.suspects.contains(&id)),
                None => {}
            }
        }
        self.suspects.clear();
        let root = self.flows.get_mut(ROOT).ok_or("it has no root")?;
        root.limits = limits;
        let taken_back = root.outcome.take();
        if matches!(taken_back.as_deref().and_then(Outcome::error), Some(RunError::TimedOut { .. })) {
            root.used = std::time::Duration::ZERO;
        }
        self.link()?;
        self.rebind(ROOT, plan)?;
        if taken_back.is_some() {
            self.reopen_questions(&self.questions.keys().copied().collect::<Vec<_>>(), now);
        }
        if taken_back.is_some_and(|outcome| outcome.error().is_some()) {
            // One outage often fails several children, of which only the first got to fail its step.
            self.now = if self.set_aside.is_empty() { self.now } else { now };
            self.calls.ids().into_iter().for_each(|call| self.resume_failed_children(call));
        }
        for id in self.flows.ids().into_iter().filter(|id| *id != ROOT) {
            self.changed_children.push(id);
            let Some(flow) = self.flows.get(id) else { continue };
            let parent =
                flow.parent.as_ref().filter(|_| flow.pools.iter().any(|pool| !pool.queue.is_empty()));
            parent.map(|parent| parent.call).into_iter().for_each(|call| self.wake_call(call));
        }
        self.to_review.extend(self.scopes.ids().into_iter().chain(self.batches.ids()));
        Ok(())
    }

    pub(super) fn leave_scope(&mut self, scope: Id, work: Id) {
        if let Some(holder) = self.scopes.get_mut(scope) {
            holder.work.remove(work);
            self.to_review.push(scope);
        }
    }

    /// Ends a scope and all the work in it.
    pub(super) fn cancel_scope(&mut self, id: Id) {
        let Some(scope) = self.scopes.remove(id) else { return };
        for work in scope.work.ids() {
            self.discard_call(work);
            self.cancel_batch(work);
            self.withdraw_question(work);
        }
        if let Some(batch_id) = scope.batch
            && let Some(batch) = self.batches.get_mut(batch_id)
        {
            batch.items.remove(id);
            self.to_review.push(batch_id);
        }
    }
}
