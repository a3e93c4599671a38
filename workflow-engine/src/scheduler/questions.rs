//! Questions: opened, and then answered, expired or withdrawn.

use super::state::{Question, Timer, Trail, Waiter};
use super::{CloseReason, Id, ItemKind, OpenQuestion, QuestionId, Rejection, Reply, Scheduler, Source, Time};
use crate::event::{Answered, Asked, Failure, Message, Payload, StepError, StepErrorKind, Wrapper};

impl Scheduler {
    pub(super) fn ask(&mut self, asked: Asked, source: Source, waiter: Waiter) -> Id {
        let (id, allowed) = (self.next_id(), asked.deadline.filter(|_| self.rules.retries_renew_time()));
        let mut open = OpenQuestion::new(QuestionId::new(id, self.tag()), asked, self.now, source);
        if self.rules.questions_know_their_age() {
            open.set_asked_at(self.now);
        }
        if let Waiter::Scope { scope, .. } = &waiter {
            self.scopes.get_mut(*scope).into_iter().for_each(|scope| scope.work.insert(id, ()));
        }
        if let Some(at) = open.expiry() {
            self.timers.insert((at, id), Timer::Question);
        }
        if !self.has_withdrawn_questions() {
            self.announce(open.clone());
        }
        self.list_keyed_question(&open);
        self.questions.insert(id, Box::new(Question { open, waiter, allowed }));
        id
    }

    /// Puts a question that a step returned, unless its key has an answer already.
    pub(super) fn ask_in_scope(&mut self, asked: Asked, source: Source, scope: Id, trail: Trail) {
        match self.use_keyed_answer(&asked) {
            Some(answer) => self.route(scope, response(asked.question, answer), trail),
            None => drop(self.ask(asked, source, Waiter::Scope { scope, trail })),
        }
    }

    /// Puts questions again that a failure or a cancel had closed. One that had expired gets its full time anew.
    pub(super) fn reopen_questions(&mut self, ids: &[Id], now: Time) {
        for id in ids {
            let Some(question) = self.questions.get_mut(id) else { continue };
            if let (None, Some(allowed)) = (question.open.expiry(), question.allowed) {
                question.open.set_deadline(Some(now + allowed));
                self.timers.insert((now + allowed, *id), Timer::Question);
            }
            let open = question.open.clone();
            self.list_keyed_question(&open);
            self.announce(open);
        }
        ids.iter().for_each(|id| self.answer_if_kept(*id));
    }

    fn announce(&mut self, open: OpenQuestion) {
        self.note(Some(open.source().clone()), ItemKind::Question(open));
    }

    pub(super) fn announce_closed(&mut self, open: &OpenQuestion, reason: CloseReason) {
        self.note(Some(open.source().clone()), ItemKind::QuestionClosed { id: open.id(), reason });
    }

    /// The question that an answer to `id` would go to.
    ///
    /// # Errors
    /// What [`handle`](Self::handle) would say to that answer.
    pub fn open_question(&self, id: QuestionId) -> Result<&OpenQuestion, Rejection> {
        match self.questions.get(&id.number()).filter(|question| question.open.id() == id) {
            Some(_) if self.is_ending() => Err(Rejection::Ended),
            Some(question) => Ok(&question.open),
            // The id's check digits show that it was ours, so closed questions need no memory.
            None if id.number() <= self.last_id
                && self.tags.iter().any(|tag| QuestionId::new(id.number(), *tag) == id) =>
            {
                Err(Rejection::ClosedQuestion)
            }
            None => Err(Rejection::UnknownQuestion),
        }
    }

    fn close_question(&mut self, id: Id, reason: CloseReason) -> Option<Question> {
        let question = self.questions.remove(&id)?;
        if let Some(at) = question.open.expiry() {
            self.timers.remove(&(at, id));
        }
        self.unlist_keyed_question(&question.open);
        if let Waiter::Scope { scope, .. } = question.waiter {
            self.leave_scope(scope, id);
        }
        if !self.has_withdrawn_questions() {
            self.announce_closed(&question.open, reason);
        }
        Some(*question)
    }

    /// A run that failed or was cancelled keeps its questions for a retry, but its stream has closed them all.
    fn has_withdrawn_questions(&self) -> bool {
        self.outcome().is_some_and(|outcome| !outcome.is_completed())
    }

    pub(super) fn withdraw_question(&mut self, id: Id) {
        self.close_question(id, CloseReason::Withdrawn);
    }

    pub(super) fn answer(&mut self, id: Id, answer: Payload) {
        let open = &invariant!(self.questions.get(&id)).open;
        match open.key() {
            Some(key) => self.answer_key(open.event().0.name.clone(), key.to_owned(), answer),
            None => self.answer_one(id, answer),
        }
    }

    pub(super) fn answer_one(&mut self, id: Id, answer: Payload) {
        let Question { open, waiter, .. } = invariant!(self.close_question(id, CloseReason::Answered));
        for ancestor in open.source().child() {
            self.calls.get_mut(ancestor.call).into_iter().for_each(|call| call.trail.depth = 0);
        }
        match waiter {
            Waiter::Call { call, key } => self.resolve(call, key, Reply::Value(answer)),
            Waiter::Scope { scope, mut trail } => {
                trail.depth = 0;
                self.route(scope, response(open.event().0.clone(), answer), trail);
            }
        }
    }

    pub(super) fn expire(&mut self, id: Id) {
        let Some(Question { open, waiter, .. }) =
            self.questions.get(&id).map(|question| (**question).clone())
        else {
            return;
        };
        let (scope, trail) = match waiter {
            Waiter::Scope { scope, trail } => (scope, trail),
            Waiter::Call { call, key } => {
                self.close_question(id, CloseReason::Expired);
                return self.resolve(call, key, Reply::Expired);
            }
        };
        let event = Message {
            name: Wrapper::Expired.wrap(open.event().name()),
            value: open.event().payload().clone(),
        };
        let plan = self.scopes.get(scope).and_then(|scope| self.plan(scope.flow));
        if plan.is_some_and(|plan| plan.route(&event.name).is_some()) {
            self.close_question(id, CloseReason::Expired);
            return self.route(scope, event, trail);
        }
        let catcher = self.catcher(scope, &trail, true);
        // Set aside, so that the run's end does not call it withdrawn.
        let kept = if self.keeps_work(&catcher, scope) { self.questions.remove(&id) } else { None };
        let flow = invariant!(self.scopes.get(scope)).flow;
        if kept.is_some() {
            self.unlist_keyed_question(&open);
            self.set_child_aside(flow);
            self.announce_closed(&open, CloseReason::Expired);
        } else {
            self.close_question(id, CloseReason::Expired);
        }
        let reason =
            format!("question `{}` expired, and no step takes `{}`", open.event().name(), event.name);
        let (step, error) =
            (open.source().step().to_owned().into(), StepError::of_kind(StepErrorKind::Expired, reason));
        self.raise(catcher, scope, Failure { event, step, error, attempts: 1 }, trail);
        if let Some(mut question) = kept {
            // A retry puts it again.
            question.open.set_deadline(None);
            match self.set_aside.get_mut(flow) {
                Some(work) => work.questions.insert(id, question),
                None => self.questions.insert(id, question),
            }
        }
    }
}

fn response(question: Message, answer: Payload) -> Message {
    let name = Wrapper::Response.wrap(&question.name);
    Message { name, value: Payload::composite(Answered { question: question.value, answer }) }
}
