//! How an emitted item is recognised. A run keeps only its digest, since there may be millions.
//!
//! To survive a deploy, the run also keeps which fields the items had. An item that is emitted again is then
//! offered under the digests that the earlier code would have given it too.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::sync::Arc;

use siphasher::sip::SipHasher13;

use super::Mode;
use crate::collections::Seldom;
use crate::event::{Digest, Json, Message, Name, Output, Payload, Sets, Shape};
use crate::scheduler::ItemTrace;

/// A map's keys count as fields too, so there must be a limit.
const MAX_FIELDS: usize = 512;

/// What an attempt knows of the items that its call has emitted.
#[derive(Default)]
pub struct EmittedItems {
    mode: Mode,
    /// How many the earlier starts emitted.
    earlier: u32,
    /// The first item that had each field, by the hash of the field's path.
    fields: Seldom<BTreeMap<u32, u32>>,
}

fn digest(item: &Output, sets: Sets) -> Option<Digest> {
    let (mut item, mut has_json) = (item.clone(), true);
    item.visit_messages(&mut |event| match event.value.comparable(sets) {
        Some(json) => event.value = Payload::from_stored(json),
        None => has_json = false,
    });
    has_json.then(|| Json::encode(&item).ok())?.as_ref().map(Digest::of)
}

/// The same, for one event whose JSON is at hand.
fn digest_of_event(name: &str, value: Json) -> Digest {
    let event = vec![("type".to_owned(), Json::String(name.into())), ("value".to_owned(), value)];
    Digest::of(&Json::Object(vec![("event".to_owned(), Json::Object(event.into()))].into()))
}

/// Drops each field for which `keep` says so, given the hash of its path.
fn retain_fields(json: &mut Json, path: u32, keep: &mut dyn FnMut(u32) -> bool) {
    match json {
        Json::Array(items) => {
            Arc::make_mut(items).iter_mut().for_each(|item| retain_fields(item, path, keep))
        }
        Json::Object(fields) => Arc::make_mut(fields).retain_mut(|(name, field)| {
            let path = extend(path, name);
            keep(path) && (retain_fields(field, path, keep), true).1
        }),
        _ => {}
    }
}

fn extend(path: u32, name: &str) -> u32 {
    let mut hasher = SipHasher13::new_with_keys(path.into(), 0);
    hasher.write(name.as_bytes());
    hasher.finish() as u32
}

impl EmittedItems {
    pub(super) fn new(mode: Mode, earlier: u32, fields: Vec<(u32, u32)>) -> Self {
        Self { mode, earlier, fields: fields.into_iter().collect() }
    }

    /// What to report with the attempt's item number `index`, whose type has this shape.
    pub fn identify(
        &mut self,
        index: u32,
        item: &Output,
        shape: &'static Shape,
    ) -> (Option<Digest>, Option<Box<ItemTrace>>) {
        match self.mode {
            Mode::SingleStart => return (None, None),
            Mode::FirstRules => return (digest(item, Sets::AsIterated), None),
            Mode::Noted => {}
        }
        let mut trace = ItemTrace::default();
        let own = match item {
            Output::Event(event) => event.value.comparable(Sets::All).map(|mut json| {
                if index < self.earlier {
                    trace.former = self.former_digests(index, event, &json, shape);
                } else {
                    trace.fields = self.add_fields(index, &event.name, &mut json);
                }
                digest_of_event(&event.name, json)
            }),
            other => digest(other, Sets::All),
        };
        if index < self.earlier {
            trace.former.extend(digest(item, Sets::AsIterated));
            trace.former.retain(|former| Some(*former) != own);
            trace.former.dedup();
        }
        (own, (trace != ItemTrace::default()).then(|| Box::new(trace)))
    }

    fn add_fields(&mut self, index: u32, name: &str, json: &mut Json) -> Vec<u32> {
        let mut added = Vec::new();
        retain_fields(json, extend(0, name), &mut |field| {
            if self.fields.len() < MAX_FIELDS && !self.fields.contains_key(&field) {
                self.fields.insert(field, index);
                added.push(field);
            }
            true
        });
        added
    }

    /// The event's digests under each of its names, with and without the fields that it did not have then.
    fn former_digests(&self, index: u32, event: &Message, json: &Json, shape: &'static Shape) -> Vec<Digest> {
        let mut digests = Vec::new();
        shape.walk(&mut |shape| {
            let Shape::Event(info, codec) = shape else { return };
            let names = info.aliases.iter().map(|alias| Name::from(*alias)).chain([event.name.clone()]);
            for name in names.filter(|_| info.name == event.name) {
                let mut fewer = json.clone();
                retain_fields(&mut fewer, extend(0, &name), &mut |field| {
                    self.fields.get(&field).is_some_and(|first| *first <= index)
                });
                // They may be left out only if they hold their defaults.
                let read = || codec.read(&Payload::from_stored(fewer.clone())).ok()?.comparable(Sets::All);
                if fewer != *json && read().is_some_and(|read| read.difference(json).is_none()) {
                    digests.push(digest_of_event(&name, fewer));
                }
                digests.push(digest_of_event(&name, json.clone()));
            }
        });
        digests
    }
}
