//! Writes a large event once, however many calls and joins wait with it.
//!
//! The stored form lists such events under `shared`. In each place stands an event with an empty name, whose value
//! is an index into that list.

use std::collections::BTreeMap;

use super::{Piece, Scheduler};
use crate::event::{Json, Message, Name, Payload};

/// A smaller event costs little more than a reference to it.
const LARGE: usize = 256;

impl Scheduler {
    /// The copy to write in this one's place, if it has events to share.
    pub(super) fn with_shared_events_apart(&self) -> Option<Self> {
        if !self.rules.shared_events_are_stored_once() || self.scopes.is_empty() {
            return None;
        }
        // The original keeps every payload alive, so no address is used again meanwhile.
        let identity = |event: &Message| (event.value.address(), event.name.clone());
        let (mut copy, mut counts) = (self.clone(), BTreeMap::<(usize, Name), usize>::new());
        copy.visit_events(&mut |event| {
            if event.value.as_json().is_some_and(|json| json.is_larger_than(LARGE)) {
                *counts.entry(identity(event)).or_default() += 1;
            }
        });
        counts.retain(|_, count| *count > 1);
        if counts.is_empty() {
            return None;
        }
        let (mut shared, mut indexes) = (Vec::new(), BTreeMap::new());
        copy.visit_events(&mut |event| {
            if counts.contains_key(&identity(event)) {
                let index = *indexes.entry(identity(event)).or_insert_with(|| {
                    shared.push(event.clone());
                    shared.len() - 1
                });
                *event = Message { name: "".into(), value: Payload::from_stored(Json::Number(index.into())) };
            }
        });
        *copy.shared = shared;
        Some(copy)
    }

    pub(super) fn restore_shared_events(&mut self) -> Result<(), String> {
        let (shared, mut verdict) = (self.shared.take(), Ok(()));
        if shared.is_empty() {
            return verdict;
        }
        self.visit_events(&mut |event| {
            if event.name.is_empty() {
                match event.value.get::<usize>().ok().and_then(|index| shared.get(index)) {
                    Some(found) => *event = found.clone(),
                    None => verdict = Err("it refers to a shared event that it does not have".to_owned()),
                }
            }
        });
        verdict
    }

    fn visit_events(&mut self, visit: &mut dyn FnMut(&mut Message)) {
        for flow in self.flows.ids() {
            self.edit_flow(flow, &mut |piece| {
                if let Piece::Event(event) | Piece::Compared(event) = piece {
                    visit(event);
                }
            });
        }
    }
}
