//! What a call notes beside its records, so that its next start can recognise them and take the same path.

use std::time::Duration;

use super::state::{Question, Record, Waiting};
use super::{Earlier, Id, ItemKind, Key, KeyKind, Past, Reply, Request, Scheduler, Trace};
use crate::collections::SmallMap;
use crate::event::{Message, Shape};

impl Scheduler {
    pub(super) fn note_request(&mut self, id: Id, key: &Key, request: &Request, trace: &Trace) {
        if !self.rules.calls_keep_notes() {
            return;
        }
        let call = invariant!(self.calls.get_mut(id));
        let waiting = call.waiting.get_or_insert_default();
        waiting.note_request(key, request, trace);
        let Some(field) = trace.changed.clone() else { return };
        let is_first = waiting.changes.is_none();
        let changes = waiting.changes.get_or_insert_default();
        match call.launch.wrapping_sub(std::mem::replace(&mut changes.launch, call.launch)) {
            0 => {}
            1 => changes.count = changes.count.saturating_add(1),
            _ => changes.count = 1,
        }
        if is_first {
            self.note(self.source_of(id), ItemKind::Changed { name: key.name.to_string(), field });
        }
    }

    /// Ends a wait that its step has given up. A result that had come is kept, in case a later start does wait.
    pub(super) fn lose(&mut self, id: Id, key: &Key, waited: Duration) {
        let waiting = invariant!(self.calls.get_mut(id)).waiting.get_or_insert_default();
        waiting.notes.or_default(key).lost = Some(waited);
        waiting.claim(key);
        if !matches!(waiting.records.get(key), Some(Record::Done { .. })) {
            self.remove_record(id, key);
        }
    }
}

impl Waiting {
    pub(super) fn note_request(&mut self, key: &Key, request: &Request, trace: &Trace) {
        self.handled = self.finished;
        let note = self.notes.or_default(key);
        (note.after, note.resumable, note.lost) = (trace.after, trace.resumable, None);
        (note.raced, note.place) = (note.raced || trace.raced, trace.place.or(note.place));
        // A value without a digest has no JSON, and would keep a snapshot from being taken.
        match request {
            Request::Ask { asked, digest, .. } => {
                note.value = digest.map(|_| asked.question.clone());
                note.question_key.clone_from(&asked.key);
            }
            Request::Child { input, digest, .. } => {
                note.value = digest.map(|_| Message { name: Shape::START.into(), value: input.clone() });
            }
            Request::Once(_) | Request::Sleep(_) => {}
        }
    }

    pub(super) fn note_result(&mut self, key: &Key) {
        self.finished = self.finished.saturating_add(1);
        self.notes.or_default(key).finished = self.finished;
    }

    /// What to tell the launch with this number.
    #[inline(never)]
    pub(super) fn past(&self, launch: u32, questions: &SmallMap<Id, Box<Question>>) -> Box<Past> {
        let recorded = self.records.iter().map(|(key, record)| {
            let (mut note, mut reply) = (self.notes.get(key).cloned().unwrap_or_default(), None::<Reply>);
            match record {
                Record::Done { reply: done, .. } if key.kind != KeyKind::Once => reply = Some(done.clone()),
                // A record of format 1 has no note, but its question is at hand.
                Record::Asking { question, digest: Some(_) } if note.value.is_none() => {
                    note.value = questions.get(question).map(|question| question.open.event().0.clone());
                }
                _ => {}
            }
            Earlier { key: key.clone(), digest: record.digest(), reply, note }
        });
        let only_noted = self.notes.iter().filter(|(key, _)| self.records.get(key).is_none());
        let only_noted = only_noted.map(|(key, note)| Earlier {
            key: key.clone(),
            digest: None,
            reply: None,
            note: note.clone(),
        });
        let in_a_row = self.changes.filter(|changes| changes.launch.wrapping_add(1) == launch);
        Box::new(Past {
            requests: recorded.chain(only_noted).collect(),
            changes: in_a_row.map_or(0, |changes| changes.count),
            change_reported: self.changes.is_some(),
            emitted: self.emission.as_ref().map_or(0, |emission| emission.digests.len() as u32),
            fields: self.emission.as_ref().map(|emission| emission.fields.clone()).unwrap_or_default(),
        })
    }
}
