//! How a step that starts again recognises what its earlier starts did.
//!
//! Each `once`, `ask`, `sleep` and `child` makes a [`Claim`], among the calls of its kind and name.
//!
//! - An `ask` or a `child` takes the record whose value is equal, wherever that stands.
//! - A `once` or a `sleep` has only its place in the order of those calls. That order is the same at every start if
//!   the step sees its results in the same order, so the runtime hands them over one at a time, as they first came.
//! - The order is in doubt if a call was made because of something that is not recorded, such as a tokio timer, while
//!   another of its name was under way. A `once` is then refused, rather than given a value that may be another's.

mod earlier;
mod items;

use std::hash::Hasher;
use std::num::NonZeroU64;
use std::time::Duration;

use siphasher::sip::SipHasher13;

use crate::collections::SmallMap;
use crate::event::{Codec, Digest, Name, Payload, Sets, rename};
use crate::scheduler::{Earlier, Key, KeyKind, Launch, Note, Reply, Trace};
use earlier::{Compared, EarlierCalls};
pub use items::EmittedItems;

/// A step fails when so many of its starts in a row have changed a question or a child's input.
pub const MAX_CHANGES: u32 = 5;

/// What one attempt knows of its call's past, and of the calls that it has made itself.
#[derive(Default)]
pub struct Recall {
    mode: Mode,
    /// By the key of each one's first call.
    groups: SmallMap<Key, Group>,
    cause: Cause,
    /// Rises whenever the step goes on for a new reason.
    stretch: u32,
    changes: u32,
    change_reported: bool,
    /// Its `Emitter`'s part.
    pub items: EmittedItems,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Mode {
    /// The step cannot start again, so nothing need be recognised.
    #[default]
    SingleStart,
    FirstRules,
    Noted,
}

/// Why the step's code is running.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Cause {
    #[default]
    Start,
    /// It was given the result of the key with this hash.
    Result(u32),
    Unrecorded,
}

/// The calls of one kind and name.
#[derive(Default)]
struct Group {
    made: u32,
    under_way: u32,
    /// That in which the last was made.
    stretch: u32,
    /// How many were made in an order that is in doubt.
    races: u32,
    earlier: Option<Box<EarlierCalls>>,
}

/// What earlier starts left for a call.
#[derive(Debug, Default)]
pub enum Found {
    /// Nothing that is finished, so it must make its request.
    #[default]
    Nothing,
    /// Its result, and where that came among the step's results.
    Finished(u32, Reply),
    /// The step went on without it after waiting so long, and most likely will again. It may have a result even so.
    Lost(Duration, Option<Reply>),
    /// The step must fail, for this reason.
    Refused(String),
}

/// One `once`, `ask`, `sleep` or `child` of an attempt.
#[derive(Debug)]
pub struct Claim {
    /// Its key.
    pub key: Key,
    /// The digest for its request.
    pub digest: Option<Digest>,
    /// What its request says of it.
    pub trace: Trace,
    found: Found,
    question_key: Option<Option<String>>,
    races: u32,
}

fn group_of(key: &Key) -> Key {
    Key { occurrence: 0, ..key.clone() }
}

impl Recall {
    /// Takes the past out of a launch. `may_rerun` says whether the step could ever start again.
    pub fn new(launch: &mut Launch, may_rerun: bool) -> Self {
        let mode = match (may_rerun, launch.rules.calls_keep_notes()) {
            (false, _) => Mode::SingleStart,
            (true, false) => Mode::FirstRules,
            (true, true) => Mode::Noted,
        };
        let past = launch.past.take().map(|past| *past).unwrap_or_default();
        let items = EmittedItems::new(mode, past.emitted, past.fields);
        let mut recall = Self {
            mode,
            changes: past.changes,
            change_reported: past.change_reported,
            items,
            ..Self::default()
        };
        past.requests.into_iter().for_each(|earlier| recall.earlier_calls(&earlier.key).add(earlier));
        for (key, value) in launch.recorded.take() {
            recall.earlier_calls(&key).add_value(key, value);
        }
        recall
    }

    fn earlier_calls(&mut self, key: &Key) -> &mut EarlierCalls {
        self.groups.or_default(&group_of(key)).earlier.get_or_insert_default()
    }

    /// Whether the run keeps notes, so that results must be handed over one at a time, and lost waits reported.
    pub fn is_noted(&self) -> bool {
        self.mode == Mode::Noted
    }

    /// The step is polled, and not because it has just begun or has only yielded.
    pub fn woken(&mut self) {
        (self.cause, self.stretch) = (Cause::Unrecorded, self.stretch.wrapping_add(1));
    }

    /// Finds the records of a question that were made under its former names.
    pub fn rename_questions(&mut self, aliases: &[(Name, Name)]) {
        let asks = self.groups.iter().filter(|(key, group)| key.kind == KeyKind::Ask && group.made == 0);
        for old in asks.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            let mut new = old.clone();
            rename(&mut new.name, aliases);
            if self.groups.get(&new).is_none() {
                self.groups.remove(&old).into_iter().for_each(|group| self.groups.insert(new.clone(), group));
            }
        }
    }

    /// Gives a call its key. `value` is the question or the child's input, with the codec of its type.
    ///
    /// `in_step` says whether the step's own future makes the call, and not a task that it spawned.
    pub fn claim(
        &mut self,
        (kind, name, within): (KeyKind, Name, Option<NonZeroU64>),
        value: Option<(&Payload, Codec)>,
        in_step: bool,
    ) -> Claim {
        let mut key = Key { kind, name, occurrence: 0, within };
        let group = self.groups.or_default(&key);
        let (place, races, cause) =
            (group.made, group.races, if in_step { self.cause } else { Cause::Unrecorded });
        let is_new_stretch = std::mem::replace(&mut group.stretch, self.stretch) != self.stretch || !in_step;
        group.races += u32::from(cause == Cause::Unrecorded && is_new_stretch && group.under_way > 0);
        (group.made, key.occurrence) = (place.saturating_add(1), place);
        let after = if let (KeyKind::Once, Cause::Result(hash)) = (kind, cause) { Some(hash) } else { None };
        let trace = Trace { after, ..Trace::default() };
        let mut claim = Claim { key, digest: None, trace, found: Found::Nothing, question_key: None, races };
        let earlier = match (value, self.mode, group.earlier.as_deref_mut()) {
            (None, _, None) | (Some(_), Mode::SingleStart, _) => None,
            (None, _, Some(earlier)) => {
                let taken = earlier.take(place);
                let is_sure =
                    |taken: &Earlier| taken.reply.is_none() || earlier.is_in_order(&taken.note, after);
                if kind == KeyKind::Once && !taken.as_ref().is_none_or(is_sure) {
                    claim.found = Found::Refused(order_in_doubt(&claim.key.name));
                    return claim;
                }
                taken
            }
            (Some((value, _)), Mode::FirstRules, _) => {
                claim.digest = value.comparable(Sets::AsIterated).as_ref().map(Digest::of);
                None
            }
            (Some((value, codec)), Mode::Noted, earlier) => {
                let compared = Compared::new(value, codec);
                claim.digest = compared.as_ref().map(|compared| compared.digest);
                earlier
                    .zip(compared)
                    .and_then(|(earlier, compared)| earlier.take_equal(&compared, &mut claim))
            }
        };
        if let Some(Earlier { digest, reply, note: Note { lost, finished, question_key, .. }, .. }) = earlier
        {
            claim.question_key = digest.map(|_| question_key);
            claim.digest = digest.or(claim.digest);
            claim.found = match (lost, reply) {
                (Some(waited), reply) => Found::Lost(waited, reply),
                (None, Some(reply)) => Found::Finished(finished, reply),
                (None, None) => Found::Nothing,
            };
        }
        claim
    }

    /// A call is awaited for the first time. Also says whether a change that it found is the first to be reported.
    pub fn begin(&mut self, claim: &mut Claim) -> (Found, bool) {
        self.groups.or_default(&group_of(&claim.key)).under_way += 1;
        let Some(field) = &claim.trace.changed else { return (std::mem::take(&mut claim.found), false) };
        if self.changes + 1 >= MAX_CHANGES {
            return (Found::Refused(keeps_changing(&claim.key, field)), false);
        }
        (Found::Nothing, !std::mem::replace(&mut self.change_reported, true))
    }

    /// What a call's request is to say of it, as things stand now.
    pub fn trace(&self, claim: &mut Claim) -> Option<Box<Trace>> {
        let raced = self.groups.get(&group_of(&claim.key)).is_some_and(|group| group.races != claim.races);
        let trace = Trace { raced, ..std::mem::take(&mut claim.trace) };
        (self.is_noted() && trace != Trace::default()).then(|| Box::new(trace))
    }

    /// A call that had begun is over. `handed_over` says that the step goes on because it was given the result.
    pub fn end(&mut self, key: &Key, handed_over: bool) {
        let group = self.groups.or_default(&group_of(key));
        group.under_way = group.under_way.saturating_sub(1);
        // Sleeps whose order is in doubt may have swapped their records, so they vouch for nothing that follows.
        let in_doubt = group.races > 0 || group.earlier.as_ref().is_some_and(|earlier| earlier.raced);
        if handed_over {
            let mut hasher =
                SipHasher13::new_with_keys(key.within.map_or(0, u64::from), key.occurrence.into());
            hasher.write(key.name.as_bytes());
            hasher.write(&[key.kind as u8]);
            let vouches = !(key.kind == KeyKind::Sleep && in_doubt);
            self.woken();
            self.cause = if vouches { Cause::Result(hasher.finish() as u32) } else { Cause::Unrecorded };
        }
    }
}

impl Claim {
    /// Makes a question a new one if an earlier start put it under another key.
    pub fn set_question_key(&mut self, key: Option<&str>) {
        if self.question_key.take().is_some_and(|earlier| earlier.as_deref() != key) {
            self.trace.changed = Some("key".to_owned());
        }
    }

    /// Whether the run knows that the step goes on without this call.
    pub fn is_lost(&self) -> bool {
        matches!(self.found, Found::Lost(..))
    }
}

fn order_in_doubt(name: &str) -> String {
    format!(
        "the step has started again, and cannot tell its concurrent calls of `once(\"{name}\")` apart, since their \
         order depends on timing; give each a distinct name, such as `format!(\"{name}-{{id}}\")`"
    )
}

fn keeps_changing(key: &Key, field: &str) -> String {
    let what = if key.kind == KeyKind::Ask { "question" } else { "input of the child" };
    let place = if field.is_empty() { String::new() } else { format!(" in `{field}`") };
    format!(
        "the {what} `{}` has differed{place} each of the last {MAX_CHANGES} times that the step started again, so it \
         is made anew for ever; compute what varies inside `ctx.once`",
        key.name
    )
}
