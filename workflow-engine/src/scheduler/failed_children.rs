//! The work of a child that has failed, which a retry goes on with.
//!
//! A copy of it is set aside, and the child then ends as any other does. So nothing else has to know of work that
//! is neither going on nor gone.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::state::{Batch, Call, Flow, Question, Record, Scope};
use super::{Id, IdMap, Key, Parent, ROOT, Reply, Request, Scheduler, Trace};

/// A child with its descendants, as a restart would find them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Work {
    flows: IdMap<Flow>,
    scopes: IdMap<Scope>,
    calls: IdMap<Box<Call>>,
    batches: IdMap<Box<Batch>>,
    pub(super) questions: IdMap<Box<Question>>,
}

fn copy<T: Clone>(ids: &[Id], from: &IdMap<T>, to: &mut IdMap<T>) {
    ids.iter()
        .filter_map(|id| Some((*id, from.get(*id)?)))
        .for_each(|(id, value)| to.insert(id, value.clone()));
}

fn move_all<T>(mut from: IdMap<T>, to: &mut IdMap<T>) {
    from.ids()
        .into_iter()
        .filter_map(|id| Some((id, from.remove(id)?)))
        .for_each(|(id, value)| to.insert(id, value));
}

impl Scheduler {
    /// Keeps the work of a flow that is about to fail, unless it is the root, which keeps it in place.
    pub(super) fn set_child_aside(&mut self, child: Id) {
        if child == ROOT || !self.rules.failed_children_keep_work() {
            return;
        }
        let (mut work, mut unseen) = (Work::default(), vec![child]);
        while let Some(id) = unseen.pop() {
            self.stop_clock(id);
            let flow = invariant!(self.flows.get(id), else continue);
            work.flows.insert(id, Flow { attached: false, ..flow.clone() });
            let mut contents = self.contents(id);
            copy(&contents.scopes, &self.scopes, &mut work.scopes);
            copy(&contents.batches, &self.batches, &mut work.batches);
            copy(&contents.calls, &self.calls, &mut work.calls);
            for id in contents.calls {
                let call = invariant!(work.calls.get_mut(id), else continue);
                call.lose_attempt(self.suspects.contains(&id));
                unseen.extend(call.children());
                contents.questions.extend(call.records().filter_map(|(_, record)| record.question()));
            }
            for id in contents.questions {
                self.questions
                    .get(&id)
                    .into_iter()
                    .for_each(|question| work.questions.insert(id, question.clone()));
            }
        }
        self.set_aside.remove(child);
        self.set_aside.insert(child, Box::new(work));
    }

    /// Lets a child that has timed out have its full time again.
    pub(super) fn reset_time_of_failed_child(&mut self, child: Id) {
        if let Some(flow) = self.set_aside.get_mut(child).and_then(|work| work.flows.get_mut(child)) {
            flow.used = Duration::ZERO;
        }
    }

    /// Keeps the value of an effect that ended while its child was being stopped.
    pub(super) fn record_in_failed_child(&mut self, id: Id, key: Key, request: Request, trace: &Trace) {
        let parent = |flow: &Id| Some(self.flows.get(*flow)?.parent.as_ref()?.flow);
        let flows: Vec<Id> =
            std::iter::successors(self.calls.get(id).map(|call| call.flow), parent).collect();
        for flow in flows {
            let call = self.set_aside.get_mut(flow).and_then(|work| work.calls.get_mut(id));
            if let (Some(call), Request::Once(value)) = (call, &request) {
                let waiting = call.waiting.get_or_insert_default();
                waiting.note_request(&key, &request, trace);
                waiting.note_result(&key);
                return waiting
                    .records
                    .insert(key, Record::Done { reply: Reply::Value(value.clone()), digest: None });
            }
        }
    }

    /// Drops the work of a failed child, if there is any, and that of the children which had failed in it.
    pub(super) fn discard_failed_child(&mut self, child: Id) {
        let Some(work) = self.set_aside.remove(child) else { return };
        let mut unseen = vec![work];
        while let Some(work) = unseen.pop() {
            for (_, call) in work.calls.sorted() {
                let failed = call.waiting.iter().flat_map(|waiting| waiting.notes.values());
                let children = failed.filter_map(|note| note.failed_child).chain(call.children());
                unseen.extend(children.filter_map(|child| self.set_aside.remove(child)));
            }
        }
    }

    /// Takes back the failures of a call's children, unless the call has gone on from them. It has no attempt now.
    pub(super) fn resume_failed_children(&mut self, call: Id) {
        let mut unseen = if self.set_aside.is_empty() { Vec::new() } else { vec![call] };
        while let Some(id) = unseen.pop() {
            let Some(waiting) = self.calls.get(id).and_then(|call| call.waiting.as_ref()) else { continue };
            let failed = waiting
                .notes
                .iter()
                .filter(|(_, note)| note.finished > waiting.handled && note.lost.is_none());
            let failed: Vec<_> =
                failed.filter_map(|(key, note)| Some((key.clone(), note.failed_child?))).collect();
            for (key, child) in failed {
                let digest =
                    self.calls.get(id).and_then(|call| call.waiting.as_ref()?.records.get(&key)?.digest());
                let work = self.set_aside.remove(child);
                self.remove_record(id, &key);
                // Work that does not hang together can only be damaged, and the child then starts anew.
                if let Some(linked) = work.and_then(|work| self.link_apart(id, &key, child, *work)) {
                    let waiting = invariant!(self.calls.get_mut(id)).waiting.get_or_insert_default();
                    waiting.records.insert(key, Record::Child { flow: child, digest });
                    unseen.extend(linked.calls.ids());
                    self.take_in(id, child, linked);
                }
            }
        }
    }

    /// Links a child's work as a run of its own, so that the time taken does not grow with the rest of this one.
    fn link_apart(&self, call: Id, key: &Key, child: Id, mut work: Work) -> Option<Self> {
        let top = work.flows.get_mut(child)?;
        let parent = top.parent.clone().filter(|parent| parent.call == call && parent.key == *key)?;
        top.parent = Some(Arc::new(Parent { flow: ROOT, call, key: key.clone(), path: parent.path.clone() }));
        let mut apart = Self::empty(Flow::new(top.plan.clone(), top.limits, None, None), 0);
        let ids =
            [work.flows.ids(), work.scopes.ids(), work.calls.ids(), work.batches.ids(), work.questions.ids()];
        let is_taken = |id: &Id| {
            *id < child
                || (self.flows.get(*id).is_some() || self.scopes.get(*id).is_some())
                || (self.calls.get(*id).is_some()
                    || self.batches.get(*id).is_some()
                    || self.questions.contains_key(id))
        };
        if ids.iter().flatten().any(is_taken) || parent.flow != self.calls.get(call)?.flow {
            return None;
        }
        apart.last_id = self.last_id;
        move_all(work.flows, &mut apart.flows);
        move_all(work.scopes, &mut apart.scopes);
        (apart.calls, apart.batches) = (work.calls, work.batches);
        apart.questions =
            work.questions.sorted().into_iter().map(|(id, question)| (id, question.clone())).collect();
        apart.link().ok()?;
        apart.flows.remove(ROOT);
        apart.scopes.remove(ROOT);
        apart.flows.get_mut(child)?.parent = Some(parent);
        Some(apart)
    }

    fn take_in(&mut self, call: Id, child: Id, mut linked: Self) {
        let (flow, scope) = invariant!(self.calls.get(call).map(|call| (call.flow, call.scope)));
        let level = self.level(scope) + 1;
        for id in linked.batches.ids() {
            linked.batches.get_mut(id).into_iter().for_each(|batch| batch.level += level);
        }
        self.add_load(flow, invariant!(linked.flows.get(child)).load);
        self.changed_children.extend(linked.flows.ids());
        self.to_review.extend(linked.scopes.ids().into_iter().chain(linked.batches.ids()));
        move_all(linked.flows, &mut self.flows);
        move_all(linked.scopes, &mut self.scopes);
        move_all(linked.calls, &mut self.calls);
        move_all(linked.batches, &mut self.batches);
        self.timers.extend(linked.timers.take_all());
        let questions: Vec<Id> = linked.questions.keys().copied().collect();
        self.questions.extend(linked.questions.take_all());
        // In a run that has failed, the retry puts them.
        if !self.is_ending() {
            self.reopen_questions(&questions, self.now);
        }
    }
}
