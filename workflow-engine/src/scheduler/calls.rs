//! The life of a call: queued, started, and ended or stopped.

use super::plan::Access;
use super::state::{After, Call, Load, Phase, Timer, Trail};
use super::{
    Action, Detail, Ending, EventSummary, Id, ItemKind, KeyKind, Launch, Moment, Notice, Outcome, Plan,
    Report, RunError, Scheduler, Source, Stage, StepNote, Ticket, Time,
};
use crate::event::{Arg, Args, Name, Output, Payload, Shape};

impl Scheduler {
    /// Adds a call, and starts it if a worker is free and nothing waits before it.
    #[inline(always)]
    pub(super) fn create_call(
        &mut self,
        plan: &Plan,
        flow: Id,
        scope: Id,
        step: u32,
        args: Args,
        trail: Trail,
    ) {
        let pool = plan.workers[step as usize].pool;
        let queued = self.flows.get(flow).is_some_and(|flow| !flow.pools[pool as usize].queue.is_empty());
        let at_once = self.has_worker(flow, pool) && (!queued || self.first_in_line(flow, pool).is_none());
        // An earlier taker of the same event may have ended the flow, and the scope with it.
        let Some(id) = self.insert_call(plan, scope, step, args, trail) else { return };
        if at_once { self.launch(id) } else { self.join_queue(flow, pool, self.last_order, id) }
    }

    #[inline(always)]
    pub(super) fn insert_call(
        &mut self,
        plan: &Plan,
        scope: Id,
        step: u32,
        args: Args,
        mut trail: Trail,
    ) -> Option<Id> {
        let (id, order) = (self.next_id(), self.next_order());
        let holder = self.scopes.get_mut(scope)?;
        let (flow, step) = (holder.flow, plan.step_ref(step));
        trail.advance(&step.name, self.flows.get(flow)?.limits.max_depth);
        holder.work.insert(id, ());
        let mut call = self.spares.call.take().unwrap_or_default();
        (call.flow, call.scope, call.step, call.args, call.trail) = (flow, scope, step, args, trail);
        (call.phase, call.order, call.attempt, call.launch, call.first_started) =
            (Phase::Queued, order, 1, 0, self.now);
        call.crashes = 0;
        self.calls.insert(id, call);
        Some(id)
    }

    /// Puts a call at the back of its step's queue, to start an attempt.
    pub(super) fn enqueue(&mut self, id: Id) {
        self.wait_for_worker(id, Phase::Queued);
    }

    /// Puts a call that had a worker ahead of those that had none, so that an interruption changes no order.
    pub(super) fn enqueue_first(&mut self, id: Id) {
        self.set_phase(id, Phase::Queued);
        let call = invariant!(self.calls.get_mut(id));
        call.order = 0;
        let (flow, step) = (call.flow, call.step.index);
        let pool = invariant!(self.plan(flow).map(|plan| plan.workers[step as usize].pool));
        self.join_queue(flow, pool, 0, id);
        let flow = invariant!(self.flows.get_mut(flow));
        let queue = &mut flow.pools[pool as usize].queue;
        if let Some(entry) = queue.pop_back() {
            queue.insert(queue.partition_point(|other| *other < entry), entry);
        }
    }

    pub(super) fn wait_for_worker(&mut self, id: Id, phase: Phase) {
        self.set_phase(id, phase);
        let order = self.next_order();
        let call = invariant!(self.calls.get_mut(id));
        call.order = order;
        let (flow, step) = (call.flow, call.step.index);
        if let Some(plan) = self.plan(flow) {
            self.join_queue(flow, plan.workers[step as usize].pool, order, id);
        }
    }

    pub(super) fn join_queue(&mut self, flow_id: Id, pool: u32, order: u64, id: Id) {
        let flow = invariant!(self.flows.get_mut(flow_id));
        flow.pools[pool as usize].queue.push_back((order, id));
        match &flow.parent {
            Some(parent) if !flow.attached => {
                let parent = parent.call;
                self.wake_call(parent);
            }
            _ if self.ready.last() == Some(&(flow_id, pool)) => {}
            _ => self.ready.push((flow_id, pool)),
        }
    }

    #[inline]
    fn has_worker(&self, flow: Id, pool: u32) -> bool {
        self.stage == Stage::Active
            && self.flows.get(flow).is_some_and(|flow| {
                let free = flow.pools[pool as usize].busy < flow.plan.workers[pool as usize].count;
                free && flow.attached && flow.outcome.is_none()
            })
    }

    /// The call or batch at the head of a queue, once outdated entries are dropped.
    #[inline]
    pub(super) fn first_in_line(&mut self, flow: Id, pool: u32) -> Option<Id> {
        let queue = &mut self.flows.get_mut(flow)?.pools[pool as usize].queue;
        loop {
            let (order, id) = *queue.front()?;
            let current = match self.batches.get(id) {
                Some(batch) => batch.queued == Some(order),
                None => (self.calls.get(id)).is_some_and(|call| {
                    call.order == order && matches!(call.phase, Phase::Queued | Phase::Waking)
                }),
            };
            if current {
                return Some(id);
            }
            queue.pop_front();
        }
    }

    /// Starts queued work while the pool has a worker for it.
    #[inline(never)]
    pub(super) fn dispatch(&mut self, flow: Id, pool: u32) {
        while self.has_worker(flow, pool)
            && let Some(id) = self.first_in_line(flow, pool)
        {
            // Starting outdates the entry, which the next look then drops.
            if self.batches.get(id).is_some() {
                self.launch_next_item(id);
                continue;
            }
            match self.calls.get(id) {
                Some(call) if call.phase == Phase::Waking => self.go(id),
                _ => self.launch(id),
            }
        }
    }

    pub(super) fn go(&mut self, id: Id) {
        self.set_phase(id, Phase::Running);
        self.notify(id, Notice::Go);
    }

    pub(super) fn notify(&mut self, id: Id, notice: Notice) {
        if let Some(call) = self.calls.get(id) {
            self.actions.push(Action::Notify(Ticket { call: id, launch: call.launch }, notice));
        }
    }

    /// Starts an attempt at a call that is queued.
    #[inline]
    pub(super) fn launch(&mut self, id: Id) {
        let call = invariant!(self.calls.get_mut(id));
        let flow = invariant!(self.flows.get(call.flow));
        if call.trail.depth > flow.limits.max_depth {
            let (flow, error) = (
                call.flow,
                RunError::Runaway { steps: call.trail.last_loop(), limit: flow.limits.max_depth },
            );
            return self.end_flow(flow, Outcome::Failed(error));
        }
        if call.launch == 0 || (call.first_started == Time::default() && self.rules.retries_renew_time()) {
            call.first_started = self.now;
        }
        call.launch = call.launch.wrapping_add(1);
        let step = flow.plan.step(call.step.index);
        let mut launch = self.spares.launch.take().unwrap_or_default();
        launch.ticket = Ticket { call: id, launch: call.launch };
        launch.parent = flow.parent.clone();
        // Field by field, since a whole clone is built on the stack, and its copy stalls the processor.
        launch.step.name.clone_from(&call.step.name);
        launch.step.index = call.step.index;
        launch.args = call.args.clone();
        launch.state = if step.state == Access::None { None } else { flow.state.clone() };
        launch.attempt = call.attempt;
        launch.elapsed = self.now.since(call.first_started);
        launch.tag = self.tags.last().copied().unwrap_or_default();
        launch.recorded = call.begin_attempt();
        launch.rules = self.rules;
        launch.past = match &call.waiting {
            Some(waiting) if self.rules.calls_keep_notes() => {
                Some(waiting.past(call.launch, &self.questions))
            }
            _ => None,
        };
        let (emits, flow, index) = (step.emitter.is_some(), call.flow, call.step.index);
        call.phase = Phase::Running;
        self.account(flow, index, Phase::Queued, Phase::Running);
        if self.detail != Detail::Silent {
            self.note_started(&launch);
        }
        self.act(|| Action::Start(launch));
        if emits {
            self.open_emission(id);
        }
    }

    pub(super) fn set_phase(&mut self, id: Id, phase: Phase) {
        let call = invariant!(self.calls.get_mut(id));
        let (flow, step, before) = (call.flow, call.step.index, std::mem::replace(&mut call.phase, phase));
        if let Phase::Backoff { until, .. } = before {
            self.timers.remove(&(until, id));
        }
        if let Phase::Backoff { until, .. } = phase {
            self.timers.insert((until, id), Timer::Backoff);
        }
        self.account(flow, step, before, phase);
    }

    /// Keeps the worker slots and the loads in step with a change of phase.
    #[inline(always)]
    pub(super) fn account(&mut self, flow_id: Id, step: u32, before: Phase, after: Phase) {
        let flow = invariant!(self.flows.get_mut(flow_id));
        let mut change = after.load();
        change.add(before.load(), -1);
        flow.load.add(change, 1);
        if before.holds_slot() != after.holds_slot()
            && let Some(index) = flow.plan.workers.get(step as usize).map(|workers| workers.pool)
        {
            let pool = &mut flow.pools[index as usize];
            pool.busy = if after.holds_slot() { pool.busy + 1 } else { pool.busy.saturating_sub(1) };
            if before.holds_slot() && !pool.queue.is_empty() {
                self.ready.push((flow_id, index));
            }
        }
        if let Some(parent) = flow.parent.as_ref().map(|parent| parent.flow) {
            self.changed_children.push(flow_id);
            self.add_load(parent, change);
        }
    }

    #[inline(never)]
    pub(super) fn add_load(&mut self, mut flow_id: Id, change: Load) {
        while let Some(flow) = self.flows.get_mut(flow_id) {
            flow.load.add(change, 1);
            let Some(parent) = &flow.parent else { return };
            self.changed_children.push(flow_id);
            flow_id = parent.flow;
        }
    }

    pub(super) fn report(&mut self, ticket: Ticket, report: Report) {
        match report {
            Report::Ended(ending) => self.ended(ticket, ending),
            other => self.attempt_reported(ticket, other),
        }
    }

    #[inline(always)]
    pub(super) fn ended(&mut self, ticket: Ticket, ending: Ending) {
        match ending {
            Ending::Done { output, state } => self.attempt_succeeded(ticket, output, state),
            other => self.attempt_reported(ticket, Report::Ended(other)),
        }
    }

    /// The call that a ticket is for, unless that attempt is outdated.
    fn call_of(&self, ticket: Ticket) -> Option<&Call> {
        let call = self.calls.get(ticket.call)?;
        (call.launch == ticket.launch && call.phase.is_alive()).then_some(call)
    }

    fn attempt_succeeded(&mut self, ticket: Ticket, output: Output, state: Option<Payload>) {
        let Some(phase) = self.call_of(ticket).map(|call| call.phase) else { return };
        match phase {
            Phase::Stopping { then, .. } if phase.is_forgotten() || self.is_ending() => {
                self.attempt_dropped(ticket.call, then)
            }
            // An attempt that was stopped only to be started again may as well keep what it has achieved.
            _ => self.commit(ticket.call, output, state),
        }
    }

    fn attempt_reported(&mut self, ticket: Ticket, report: Report) {
        let Some(call) = self.call_of(ticket) else { return };
        let (id, phase) = (ticket.call, call.phase);
        let stopping = matches!(phase, Phase::Stopping { .. });
        match report {
            Report::Ended(Ending::Failed { error, retry_in }) if !stopping => {
                self.attempt_failed(id, error, retry_in)
            }
            Report::Ended(Ending::Unloaded { replies }) if !stopping => {
                let woken = call.replies() > replies || !matches!(phase, Phase::Suspended { .. });
                self.attempt_dropped(id, if woken { After::Requeue } else { After::Park });
            }
            Report::Ended(_) => {
                self.attempt_dropped(
                    id,
                    if let Phase::Stopping { then, .. } = phase { then } else { After::Requeue },
                );
            }
            Report::Request(key, request, trace) if !stopping || key.kind == KeyKind::Once => {
                let trace = trace.map(|trace| *trace).unwrap_or_default();
                if phase.is_forgotten() {
                    self.record_in_failed_child(id, key, *request, &trace);
                } else {
                    self.request(id, key, *request, &trace);
                }
            }
            _ if stopping => {}
            Report::Abandon(key) => self.forget_record(id, &key),
            Report::Lost(key, waited) => self.lose(id, &key, waited),
            Report::Emit { item, digest, trace } => {
                self.emit(id, item, digest, trace.map(|trace| *trace).unwrap_or_default())
            }
            Report::NeedRoom => self.need_room(id),
            Report::Suspend { replies, .. } if call.replies() > replies && phase == Phase::Running => {
                self.go(id)
            }
            Report::Suspend { holds_slot, .. } if phase == Phase::Running => {
                self.set_phase(id, Phase::Suspended { holds_slot });
            }
            Report::Wake => self.wake_call(id),
            Report::Suspend { .. } | Report::Request(..) => {}
        }
    }

    /// Lands a call's state, its events and its end together.
    #[inline]
    fn commit(&mut self, id: Id, output: Output, state: Option<Payload>) {
        let mut call = invariant!(self.calls.remove(id));
        let flow = invariant!(self.flows.get_mut(call.flow));
        if state.is_some() {
            flow.state = state;
        }
        if let Some(scope) = self.scopes.get_mut(call.scope) {
            scope.work.remove(id);
        }
        match call.phase {
            // Spelled out, so that the usual change is worked out while compiling.
            Phase::Running => self.account(call.flow, call.step.index, Phase::Running, Phase::Parked),
            phase => self.account(call.flow, call.step.index, phase, Phase::Parked),
        }
        if self.detail != Detail::Silent {
            self.note_finished(id, &call, &output);
        }
        let (flow, scope, trail) = (call.flow, call.scope, std::mem::take(&mut call.trail));
        match (output, call.waiting.is_some()) {
            (Output::Event(event), false) => {
                call.args = Args::Taken;
                *self.spares.call = Some(call);
                self.route(scope, event, trail);
            }
            (Output::Stop(result), false) => self.end_flow(flow, Outcome::Completed(result)),
            (output, _) => self.commit_any(id, call, output, trail),
        }
        if self.scopes.get(scope).is_some_and(|scope| scope.work.is_empty()) {
            self.to_review.push(scope);
        }
    }

    #[inline(never)]
    fn commit_any(&mut self, id: Id, mut call: Box<Call>, output: Output, trail: Trail) {
        let waiting = call.waiting.take().map(|waiting| *waiting).unwrap_or_default();
        self.release_all(call.flow, &waiting);
        let emitted = waiting.emission.and_then(|emission| self.close_emission(&emission));
        let in_flight = self.plan(call.flow).and_then(|plan| plan.step(call.step.index).in_flight);
        let from = self.source(id, &call);
        self.deliver(call.scope, &from, output, trail, in_flight, emitted);
    }

    #[inline(never)]
    fn note_started(&mut self, launch: &Launch) {
        if let ([Arg::Event(event)], Detail::Names) = (&launch.args[..], self.detail)
            && let (&Name::Borrowed(step), &Name::Borrowed(event)) = (&launch.step.name, &event.name)
        {
            let (parent, call, attempt) = (launch.parent.clone(), launch.ticket.call, launch.attempt);
            return self.act(|| {
                Action::NoteStep(StepNote { parent, step, call, attempt, moment: Moment::Took, event })
            });
        }
        let inputs = EventSummary::of_args(&launch.args, self.detail == Detail::Payloads);
        self.note(Some(launch.source()), ItemKind::StepStarted { inputs });
    }

    #[inline(never)]
    fn note_finished(&mut self, id: Id, call: &Call, output: &Output) {
        let count = call.emission().map(|emission| emission.count);
        let single = match output {
            Output::Event(event) => Some((Moment::Returned, &event.name)),
            Output::Ask(asked) => Some((Moment::Asked, &asked.question.name)),
            Output::Stop(_) => Some((Moment::Returned, &Name::Borrowed(Shape::STOP))),
            _ => None,
        };
        if let (Some((moment, &Name::Borrowed(event))), &Name::Borrowed(step), None, Detail::Names) =
            (single, &call.step.name, count, self.detail)
        {
            let (parent, attempt) = (invariant!(self.flows.get(call.flow)).parent.clone(), call.attempt);
            return self
                .act(|| Action::NoteStep(StepNote { parent, step, call: id, attempt, moment, event }));
        }
        let plan = invariant!(self.plan(call.flow));
        let emitted = plan.step(call.step.index).emitter.as_deref().zip(count);
        let outputs = EventSummary::of_output(output, emitted, self.detail == Detail::Payloads);
        self.note(Some(self.source(id, call)), ItemKind::StepFinished { outputs });
    }

    fn attempt_dropped(&mut self, id: Id, then: After) {
        self.note(self.source_of(id), ItemKind::StepStopped);
        if then == After::Forget {
            self.set_phase(id, Phase::Parked);
            self.calls.remove(id);
            return;
        }
        let had_worker = self.calls.get(id).is_some_and(|call| call.phase.holds_slot());
        self.set_phase(id, if had_worker { Phase::Reserved } else { Phase::Parked });
        let children_have_work = self.detach_children(id);
        if then == After::Requeue || children_have_work {
            self.wake_call(id);
        }
    }

    /// Tells a call's attempt to stop, if it has one.
    pub(super) fn stop(&mut self, id: Id, then: After) {
        let Some(call) = self.calls.get(id).filter(|call| call.phase.is_alive()) else { return };
        let (phase, launch) = (call.phase, call.launch);
        match phase {
            Phase::Stopping { .. } if then != After::Forget => return,
            Phase::Stopping { .. } => {}
            _ => self.actions.push(Action::Stop(Ticket { call: id, launch })),
        }
        self.set_phase(id, Phase::Stopping { holds_slot: phase.holds_slot(), then });
    }

    /// Gives a call up for good, with its questions, timers, children and emitted items.
    pub(super) fn discard_call(&mut self, id: Id) {
        let Some(call) = self.calls.get_mut(id).filter(|call| !call.phase.is_forgotten()) else { return };
        let (flow, scope, waiting) = (call.flow, call.scope, call.waiting.take());
        if call.phase.is_alive() {
            self.stop(id, After::Forget);
        } else {
            self.set_phase(id, Phase::Parked);
            self.calls.remove(id);
        }
        self.leave_scope(scope, id);
        if let Some(waiting) = waiting {
            self.release_all(flow, &waiting);
            waiting.emission.iter().for_each(|emission| self.discard_emission(emission));
        }
    }

    pub(super) fn source(&self, id: Id, call: &Call) -> Source {
        let parent = self.flows.get(call.flow).and_then(|flow| flow.parent.as_deref());
        Source::new(parent, call.step.name.clone(), id, call.attempt)
    }

    pub(crate) fn source_of(&self, id: Id) -> Option<Source> {
        self.calls.get(id).map(|call| self.source(id, call))
    }
}
