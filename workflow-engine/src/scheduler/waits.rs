//! A call's `once`, `ask`, `sleep` and `child`: recorded, so that another attempt repeats none of them.

use std::sync::Arc;

use super::flows::{MAX_LEVELS, too_deep};
use super::state::{After, Flow, Load, Phase, Record, Scope, Timer, Waiter, Waiting};
use super::{
    ChildRef, Id, Key, KeyKind, Limits, Notice, Outcome, Parent, PlanRef, Reply, Request, RunError,
    Scheduler, Trace,
};
use crate::event::{AnswerType, Digest, Name, Payload, rename};

/// How deep children may nest.
pub const MAX_CHILD_DEPTH: usize = 64;

const ONE_SLEEP: Load = Load { alive: 0, running: 0, retrying: 0, sleeping: 1 };

impl Scheduler {
    pub(super) fn request(&mut self, id: Id, key: Key, request: Request, trace: &Trace) {
        if let Request::Ask { asked, aliases, .. } = &request {
            self.rename_asks(id, aliases);
            self.rename_keyed_answers(aliases);
            if trace.unreadable {
                self.forget_keyed_answer(asked);
            }
        }
        let call = invariant!(self.calls.get_mut(id));
        if key.kind == KeyKind::Once {
            call.crashes = 0;
        }
        let (flow, waiting) = (call.flow, call.waiting.get_or_insert_default());
        let was_unfinished = waiting.claim(&key);
        let unchanged = |record: &&Record| match &request {
            Request::Sleep(_) => true,
            Request::Once(_) => false,
            Request::Ask { asked, .. }
                if asked.key.as_ref()
                    != waiting.notes.get(&key).and_then(|note| note.question_key.as_ref()) =>
            {
                false
            }
            Request::Ask { digest, .. } | Request::Child { digest, .. } => {
                digest.is_some() && record.digest() == *digest
            }
        };
        let earlier = waiting.records.get(&key).filter(unchanged).cloned();
        if earlier.is_none() {
            self.remove_record(id, &key);
        }
        self.note_request(id, &key, &request, trace);
        match (earlier, request) {
            (Some(Record::Done { reply, .. }), _) => {
                // It came after this attempt had started, which sees it only now, and so after any other.
                if was_unfinished && self.rules.calls_keep_notes() {
                    invariant!(self.calls.get_mut(id)).waiting.get_or_insert_default().note_result(&key);
                }
                self.reply(id, Notice::Reply(key, reply));
            }
            (Some(Record::Child { flow, .. }), Request::Child { plan, limits, .. }) => {
                self.attach(flow, plan, limits)
            }
            (Some(Record::Asking { question, .. }), Request::Ask { asked, .. }) => {
                if let (Some(question), live @ AnswerType::Live(..)) =
                    (self.questions.get_mut(&question), asked.answer)
                {
                    question.open.set_answer_type(live);
                }
            }
            (Some(_), _) => {}
            (None, request) => {
                let record = self.begin_request(id, flow, &key, request);
                if let Record::Done { reply, .. } = &record {
                    self.reply(id, Notice::Reply(key.clone(), reply.clone()));
                }
                if let Some(call) = self.calls.get_mut(id) {
                    let waiting = call.waiting.get_or_insert_default();
                    if matches!(record, Record::Done { .. }) && self.rules.calls_keep_notes() {
                        waiting.note_result(&key);
                    }
                    waiting.records.insert(key, record);
                }
            }
        }
    }

    fn begin_request(&mut self, call: Id, flow: Id, key: &Key, request: Request) -> Record {
        let refuse = |error| Record::Done { reply: Reply::Failed(Box::new(error)), digest: None };
        match (request, self.source_of(call)) {
            (Request::Once(value), _) => Record::Done { reply: Reply::Value(value), digest: None },
            (Request::Sleep(span), _) => {
                let (timer, until) = (self.next_id(), self.now + span);
                self.start_sleep(flow, call, key.clone(), timer, until);
                Record::Sleeping { timer, until }
            }
            (Request::Ask { asked, digest, .. }, Some(source)) => match self.use_keyed_answer(&asked) {
                Some(answer) => Record::Done { reply: Reply::Value(answer), digest },
                None => Record::Asking {
                    question: self.ask(asked, source, Waiter::Call { call, key: key.clone() }),
                    digest,
                },
            },
            (Request::Child { .. }, _)
                if self.calls.get(call).is_some_and(|call| self.level(call.scope) >= MAX_LEVELS) =>
            {
                refuse(too_deep())
            }
            (Request::Child { plan, limits, input, digest }, Some(source))
                if source.child().len() < MAX_CHILD_DEPTH =>
            {
                let link =
                    ChildRef { workflow: key.name.clone(), step: source.step().to_owned().into(), call };
                let path = source.child().iter().cloned().chain([link]).collect();
                self.begin_child(Parent { flow, call, key: key.clone(), path }, plan, limits, input, digest)
            }
            _ => refuse(RunError::invalid(format!("child workflows may nest only {MAX_CHILD_DEPTH} deep"))),
        }
    }

    pub(super) fn start_sleep(&mut self, flow: Id, call: Id, key: Key, timer: Id, until: super::Time) {
        self.timers.insert((until, timer), Timer::Sleep { call, key });
        self.add_load(flow, ONE_SLEEP);
    }

    fn begin_child(
        &mut self,
        parent: Parent,
        plan: PlanRef,
        limits: Limits,
        input: Payload,
        digest: Option<Digest>,
    ) -> Record {
        let flow = self.next_id();
        self.flows.insert(flow, Flow::new(plan, limits, Some(Arc::new(parent)), None));
        self.scopes.insert(flow, Scope::root(flow));
        self.begin(flow, input);
        self.to_review.push(flow);
        self.changed_children.push(flow);
        Record::Child { flow, digest }
    }

    /// Gives a child its code again.
    fn attach(&mut self, id: Id, plan: PlanRef, limits: Limits) {
        self.stop_clock(id);
        let Some(flow) = self.flows.get_mut(id).filter(|flow| flow.outcome.is_none()) else { return };
        (flow.attached, flow.resting, flow.limits) = (true, false, limits);
        let workflow = flow.parent.as_ref().map(|parent| parent.key.name.to_string()).unwrap_or_default();
        match self.rebind(id, plan) {
            Ok(()) => self.schedule_queues(id),
            Err(reason) => {
                self.set_child_aside(id);
                self.end_flow(id, Outcome::Failed(RunError::Refused { id: workflow, reason }));
            }
        }
    }

    /// Takes their code from a call's children, since its attempt is over. Returns whether any has work queued.
    pub(super) fn detach_children(&mut self, id: Id) -> bool {
        let children: Vec<Id> = self.calls.get(id).into_iter().flat_map(|call| call.children()).collect();
        let mut has_work = false;
        for child in children {
            let flow = invariant!(self.flows.get_mut(child), else continue);
            flow.attached = false;
            let pools = flow.pools.len() as u32;
            for call in self.contents(child).calls {
                let waits =
                    self.calls.get(call).is_some_and(|call| matches!(call.phase, Phase::Suspended { .. }));
                self.stop(call, if waits { After::Park } else { After::Requeue });
            }
            has_work |= (0..pools).any(|pool| self.first_in_line(child, pool).is_some());
        }
        has_work
    }

    /// Records the result of a wait and passes it on.
    pub(super) fn resolve(&mut self, id: Id, key: Key, reply: Reply) {
        let call = invariant!(self.calls.get_mut(id));
        let Some(record) = call.waiting.as_mut().and_then(|waiting| waiting.records.get_mut(&key)) else {
            return;
        };
        let done = Record::Done { reply: reply.clone(), digest: record.digest() };
        let pending = std::mem::replace(record, done);
        if key.kind == KeyKind::Sleep || (key.kind == KeyKind::Ask && matches!(reply, Reply::Value(_))) {
            call.trail.depth = 0;
        }
        if let Some(waiting) = call.waiting.as_mut().filter(|_| self.rules.calls_keep_notes()) {
            waiting.note_result(&key);
        }
        let flow = call.flow;
        call.crashes = 0;
        let unclaimed = call.waiting.as_ref().is_some_and(|waiting| waiting.unclaimed.contains(&key));
        if matches!(pending, Record::Sleeping { .. }) {
            self.release(flow, &pending);
        }
        if unclaimed { self.wake_call(id) } else { self.reply(id, Notice::Reply(key, reply)) }
    }

    /// Sends a reply to a call's attempt, and sees to it that the call goes on.
    pub(super) fn reply(&mut self, id: Id, notice: Notice) {
        let Some(call) = self.calls.get_mut(id) else { return };
        if matches!(call.phase, Phase::Running | Phase::Suspended { .. } | Phase::Waking) {
            let waiting = call.waiting.get_or_insert_default();
            waiting.replies = waiting.replies.saturating_add(1);
            self.notify(id, notice);
        }
        self.wake_call(id);
    }

    /// Gets a call that only waits going again.
    pub(super) fn wake_call(&mut self, id: Id) {
        match self.calls.get(id).map(|call| call.phase) {
            Some(Phase::Suspended { holds_slot: true }) => self.go(id),
            Some(Phase::Suspended { holds_slot: false }) => self.wait_for_worker(id, Phase::Waking),
            Some(Phase::Parked) => self.enqueue(id),
            Some(Phase::Reserved) if !self.suspects.contains(&id) => self.enqueue_first(id),
            Some(Phase::Stopping { holds_slot, then: After::Park }) => {
                self.set_phase(id, Phase::Stopping { holds_slot, then: After::Requeue });
            }
            _ => {}
        }
    }

    /// Removes a record and its note.
    pub(super) fn forget_record(&mut self, id: Id, key: &Key) {
        self.remove_record(id, key);
        if let Some(waiting) = self.calls.get_mut(id).and_then(|call| call.waiting.as_mut()) {
            waiting.notes.remove(key);
        }
    }

    /// Removes a record. Its note goes on saying what was requested.
    pub(super) fn remove_record(&mut self, id: Id, key: &Key) {
        let Some(call) = self.calls.get_mut(id) else { return };
        let (flow, Some(waiting)) = (call.flow, &mut call.waiting) else { return };
        let Some(record) = waiting.records.remove(key) else { return };
        if let Some(note) = waiting.notes.get_mut(key) {
            note.finished = 0;
            note.failed_child.take().into_iter().for_each(|child| self.discard_failed_child(child));
        }
        self.release(flow, &record);
    }

    /// Ends all that a call which is over waited for or kept.
    pub(super) fn release_all(&mut self, flow: Id, waiting: &Waiting) {
        waiting.records.values().for_each(|record| self.release(flow, record));
        waiting
            .notes
            .values()
            .filter_map(|note| note.failed_child)
            .for_each(|child| self.discard_failed_child(child));
    }

    /// Ends what an unfinished record waits for.
    pub(super) fn release(&mut self, flow: Id, record: &Record) {
        match record {
            Record::Asking { question, .. } => self.withdraw_question(*question),
            Record::Child { flow, .. } => {
                self.discard_failed_child(*flow);
                self.end_flow(*flow, Outcome::Cancelled);
            }
            Record::Sleeping { timer, until } => {
                self.timers.remove(&(*until, *timer));
                self.add_load(flow, Load { sleeping: -1, ..Load::default() });
            }
            Record::Done { .. } => {}
        }
    }

    /// Moves a call's asks from their questions' former names to the present ones.
    fn rename_asks(&mut self, id: Id, aliases: &[(Name, Name)]) {
        let waiting = self.calls.get_mut(id).and_then(|call| call.waiting.as_mut());
        let Some(waiting) = waiting.filter(|_| !aliases.is_empty()) else {
            return;
        };
        let renamed = |mut key: Key| {
            if key.kind == KeyKind::Ask {
                rename(&mut key.name, aliases);
            }
            key
        };
        waiting.unclaimed = waiting.unclaimed.take().into_iter().map(renamed).collect();
        waiting.notes.take_all().into_iter().for_each(|(key, note)| waiting.notes.insert(renamed(key), note));
        for (key, record) in waiting.records.take_all() {
            let key = renamed(key);
            if let Record::Asking { question, .. } = &record
                && let Some(question) = self.questions.get_mut(question)
            {
                question.open.rename(aliases);
                question.waiter = Waiter::Call { call: id, key: key.clone() };
            }
            waiting.records.insert(key, record);
        }
    }
}
