//! Read-only views of a run.

use super::state::{Flow, Phase};
use super::{Id, OpenQuestion, Outcome, QuestionId, ROOT, Scheduler, Source, Stage, Ticket, Time};
use crate::event::{AnyEvent, Arg, Payload};
use crate::store::{RunStatus, Summary};

/// A call that has not finished.
#[derive(Clone, Debug)]
pub struct PendingCall {
    source: Source,
    inputs: Vec<AnyEvent>,
    started: bool,
}

impl PendingCall {
    /// The step, the call and its current attempt.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// What the step takes. A joined batch is one event, named `Vec<E>`.
    pub fn inputs(&self) -> &[AnyEvent] {
        &self.inputs
    }

    /// Whether an attempt has begun, so that its effects may have happened.
    pub fn has_started(&self) -> bool {
        self.started
    }
}

impl Scheduler {
    /// The time of the latest input.
    pub fn now(&self) -> Time {
        self.now
    }

    /// How the run ends. It is decided before the last attempts have stopped.
    #[inline]
    pub fn outcome(&self) -> Option<&Outcome> {
        self.flows.get(ROOT)?.outcome.as_deref()
    }

    /// Whether [`Action::Finish`](super::Action::Finish) has been given.
    pub fn is_finished(&self) -> bool {
        self.stage == Stage::Finished
    }

    /// Whether calls may start.
    pub(crate) fn is_active(&self) -> bool {
        self.stage == Stage::Active
    }

    /// Where the run stands.
    pub fn status(&self) -> RunStatus {
        let Some(root) = self.flows.get(ROOT) else { return RunStatus::Failed };
        match &root.outcome {
            Some(outcome) if self.is_finished() => outcome.status(),
            _ if root.load.running > 0 || !self.suspects.is_empty() => RunStatus::Running,
            _ if !self.is_active() && root.pools.iter().any(|pool| !pool.queue.is_empty()) => {
                RunStatus::Running
            }
            _ => RunStatus::Waiting,
        }
    }

    /// What a store is to know of it, at the time `now`.
    pub(crate) fn summary(&self, now: Time) -> Summary {
        let has_queued = |flow: &Flow| flow.pools.iter().any(|pool| !pool.queue.is_empty());
        let has_work = self.status() == RunStatus::Running
            || (self.is_ending() && !self.is_finished())
            || (!self.is_active() && self.flows.sorted().into_iter().any(|(_, flow)| has_queued(flow)));
        let due_at = if has_work && !self.is_finished() { Some(now) } else { self.next_deadline() };
        Summary::new(due_at.map(Into::into), self.question_after(None).is_some())
    }

    /// How many attempts exist, suspended ones included.
    pub fn attempts_alive(&self) -> usize {
        self.flows.get(ROOT).map_or(0, |root| root.load.alive as usize)
    }

    /// How many attempts are at work.
    #[inline]
    pub fn attempts_running(&self) -> usize {
        self.flows.get(ROOT).map_or(0, |root| root.load.running as usize)
    }

    /// The attempts whose end it expects.
    pub fn tickets(&self) -> Vec<Ticket> {
        let alive = self.calls.sorted().into_iter().filter(|(_, call)| call.phase.is_alive());
        alive.map(|(id, call)| Ticket { call: id, launch: call.launch }).collect()
    }

    /// Whether the time at which a call succeeds can matter. If not, a runtime need not read the clock for it.
    #[inline]
    pub(crate) fn is_timed(&self) -> bool {
        self.flows.len() > 1
            || self.flows.get(ROOT).is_none_or(|root| root.plan.timed || root.limits.timeout.is_some())
    }

    /// Whether only an answer or an `External` event can move it on.
    pub(crate) fn needs_outside(&self) -> bool {
        self.is_active() && self.attempts_running() == 0 && self.timers.is_empty()
    }

    /// Whether it waits for a timer of its own, as opposed to a deadline on the outside.
    pub(crate) fn is_delayed(&self) -> bool {
        self.flows.get(ROOT).is_some_and(|root| root.load.retrying + root.load.sleeping > 0)
    }

    /// Whether nothing but an `External` event could bring it more work.
    pub fn only_listens(&self) -> bool {
        self.is_active() && self.scopes.get(ROOT).is_some_and(|scope| scope.work.is_empty())
    }

    /// The root workflow's state; `None` while it is the default.
    pub fn state(&self) -> Option<&Payload> {
        self.state_of(ROOT)
    }

    pub(crate) fn state_of(&self, flow: Id) -> Option<&Payload> {
        self.flows.get(flow)?.state.as_ref()
    }

    /// The state that a call's copy was made from.
    pub(crate) fn state_for(&self, call: Id) -> Option<&Payload> {
        self.state_of(self.calls.get(call)?.flow)
    }

    /// What a call was given: the state, and then each argument that is one event.
    pub(crate) fn values_of(&self, call: Id) -> impl Iterator<Item = Option<&Payload>> {
        let args = self.calls.get(call).into_iter().flat_map(|call| call.args.iter());
        let events = args.map(|arg| if let Arg::Event(event) = arg { Some(&event.value) } else { None });
        std::iter::once(self.state_for(call)).chain(events)
    }

    /// The open questions, oldest first. A run that has ended has none.
    pub fn questions(&self) -> Vec<OpenQuestion> {
        if self.is_ending() { Vec::new() } else { self.all_questions() }
    }

    /// How many [`questions`](Self::questions) there are.
    pub fn question_count(&self) -> usize {
        if self.is_ending() { 0 } else { self.questions.len() }
    }

    pub(super) fn all_questions(&self) -> Vec<OpenQuestion> {
        self.questions.values().map(|question| question.open.clone()).collect()
    }

    /// The oldest open question that was put after `earlier`, or of all.
    pub fn question_after(&self, earlier: Option<QuestionId>) -> Option<&OpenQuestion> {
        let id = earlier.map_or(0, QuestionId::number);
        self.questions.first_after(&id).map(|question| &question.open).filter(|_| !self.is_ending())
    }

    /// The unfinished calls, oldest first, and then the batch items that wait for a worker, as call 0.
    pub fn pending(&self) -> Vec<PendingCall> {
        let calls = self.calls.sorted().into_iter().filter(|(_, call)| !call.phase.is_forgotten());
        let mut pending: Vec<PendingCall> = calls
            .map(|(id, call)| PendingCall {
                source: self.source(id, call),
                inputs: call.args.iter().map(Arg::to_message).map(AnyEvent).collect(),
                started: call.launch > 0 || call.phase != Phase::Queued,
            })
            .collect();
        for (_, batch) in self.batches.sorted() {
            let Some(flow) = self.flows.get(batch.flow) else { continue };
            for item in batch.backlog.iter().flat_map(|chunk| &chunk.items) {
                let crate::event::Output::Event(event) = item else { continue };
                for step in flow.plan.route(&event.name).into_iter().flat_map(|route| &route.takers) {
                    let source =
                        Source::new(flow.parent.as_deref(), flow.plan.step(*step).name.clone(), 0, 1);
                    pending.push(PendingCall {
                        source,
                        inputs: vec![AnyEvent(event.clone())],
                        started: false,
                    });
                }
            }
        }
        pending
    }
}
