//! The state machine that decides what a run does next.
//!
//! It has no clock, task, lock or I/O: [`Input`]s go in, with the time, and [`Action`]s come out. The same
//! inputs always give the same state, so a journal of them can stand in for a run.
//!
//! Work forms a tree. A *flow* (the root workflow or a child) has a root *scope*. A scope holds calls,
//! questions, batches and half-filled joins, and each item of a batch is a scope in turn.
//!
//! The data comes in layers, each using only the earlier ones: `names` and `time`, `plan`, `protocol`, `state`.
//! Every other file holds the rules for one topic, as methods of [`Scheduler`].

mod batches;
mod calls;
mod crashes;
mod emitters;
mod failed_children;
mod failures;
mod flows;
mod inspect;
mod joins;
mod keyed_answers;
mod link;
mod migrate;
mod names;
mod notes;
mod path_diagram;
mod plan;
mod protocol;
mod questions;
mod routing;
mod shared_events;
mod state;
mod time;
mod waits;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use inspect::PendingCall;
pub use keyed_answers::{KeyStatus, MAX_EARLY_ANSWERS};
pub(crate) use migrate::Piece;
pub use names::{ChildRef, Id, Key, KeyKind, Parent, Source, StepRef};
pub use plan::{Plan, PlanRef};
pub use protocol::*;
pub use routing::MAX_WAITING;
pub use state::IdMap;
use state::{Batch, Call, Flow, Question, Scope, Timer};
pub use time::Time;

use crate::collections::{DroppedApart, Seldom, SmallMap, as_object};
use crate::event::{Message, Payload, Shape};
use crate::rules::Rules;

/// The root flow, and its root scope.
pub(crate) const ROOT: Id = 1;

/// One run, with all its children.
///
/// Its serde form is a stored format. Deserializing checks it and rebuilds all that is derived.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Scheduler {
    #[serde(default)]
    rules: Rules,
    now: Time,
    last_id: Id,
    /// Numbers arrivals, so that queues can be rebuilt in order.
    last_order: u64,
    /// Random; signs question ids. Each fork adds one.
    tags: SmallVec<[u32; 2]>,
    /// For a fork, the id of the run that it is a copy of, and that run's time when it was copied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    origin: Option<Box<(String, Time)>>,
    stage: Stage,
    flows: IdMap<Flow>,
    scopes: IdMap<Scope>,
    calls: IdMap<Box<Call>>,
    batches: IdMap<Box<Batch>>,
    #[serde(with = "as_object")]
    questions: SmallMap<Id, Box<Question>>,
    /// The work of failed children, by flow.
    #[serde(default, skip_serializing_if = "IdMap::is_empty")]
    set_aside: Seldom<IdMap<Box<failed_children::Work>>>,
    #[serde(default, skip_serializing_if = "keyed_answers::has_none")]
    keyed: Option<Box<keyed_answers::Keyed>>,
    /// The calls that are held back because their process has kept dying. Some may have been cancelled since.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    suspects: Seldom<BTreeSet<Id>>,
    /// Empty except while it is written or read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    shared: Seldom<Vec<Message>>,

    #[serde(skip)]
    timers: SmallMap<(Time, Id), Timer>,
    #[serde(skip)]
    detail: Detail,
    #[serde(skip)]
    actions: Vec<Action>,
    /// Scopes and batches that may have come to their end.
    #[serde(skip)]
    to_review: SmallVec<[Id; 2]>,
    /// Queues that may be able to start a call.
    #[serde(skip)]
    ready: SmallVec<[(Id, u32); 1]>,
    /// Child flows whose load has changed.
    #[serde(skip)]
    changed_children: Seldom<Vec<Id>>,
    #[serde(skip)]
    spares: Spares,
}

/// Emptied boxes. One call usually ends just as the next begins, so keeping them saves two allocations a step.
#[derive(Clone, Debug, Default)]
struct Spares {
    /// Its `waiting` is `None`, so only the other fields need setting.
    call: DroppedApart<Box<Call>>,
    launch: DroppedApart<Box<Launch>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    /// New or restarted: nothing starts, and no clock runs.
    Dormant,
    Active,
    /// Nothing new starts.
    Paused,
    /// The outcome has been reported.
    Finished,
}

impl Serialize for Scheduler {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self.with_shared_events_apart().as_ref().unwrap_or(self), serializer)
    }
}

impl<'de> Deserialize<'de> for Scheduler {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut scheduler = Self::deserialize(deserializer)?;
        scheduler
            .link()
            .and_then(|()| scheduler.restore_shared_events())
            .map_err(serde::de::Error::custom)?;
        Ok(scheduler)
    }
}

impl Scheduler {
    /// A run whose start event is queued. Nothing starts until [`Input::Activate`].
    pub fn new(plan: PlanRef, limits: Limits, input: Payload, state: Option<Payload>, tag: u32) -> Self {
        let mut scheduler = Self::empty(Flow::new(plan, limits, None, state), tag);
        scheduler.begin(ROOT, input);
        // Activating it looks at every queue.
        scheduler.ready.clear();
        scheduler
    }

    #[inline(always)]
    fn empty(root: Flow, tag: u32) -> Self {
        Self {
            rules: Rules::CURRENT,
            now: Time::default(),
            last_id: ROOT,
            last_order: 0,
            tags: smallvec::smallvec![tag],
            origin: None,
            stage: Stage::Dormant,
            flows: IdMap::with(ROOT, root),
            scopes: IdMap::with(ROOT, Scope::root(ROOT)),
            calls: IdMap::default(),
            batches: IdMap::default(),
            questions: SmallMap::default(),
            set_aside: Seldom::default(),
            keyed: None,
            suspects: Seldom::default(),
            shared: Seldom::default(),
            timers: SmallMap::default(),
            detail: Detail::default(),
            actions: Vec::new(),
            to_review: SmallVec::new(),
            ready: SmallVec::new(),
            changed_children: Seldom::default(),
            spares: Spares::default(),
        }
    }

    /// The random number that tells this run from any other, also from a fork and from a later one with its id.
    pub fn tag(&self) -> u32 {
        self.tags.last().copied().unwrap_or_default()
    }

    /// The rules that it follows.
    pub fn rules(&self) -> Rules {
        self.rules
    }

    /// Moves it to the current rules. Returns whether it followed others, and so needs a new base in its journal.
    pub fn upgrade(&mut self) -> bool {
        std::mem::replace(&mut self.rules, Rules::CURRENT) != Rules::CURRENT
    }

    /// A copy that has had an [`Input::Restart`]. This is how every runtime finds out whether a deploy fits a run.
    ///
    /// # Errors
    /// Which of its work has no place in the plan.
    pub fn restarted(&self, now: Time, plan: PlanRef, limits: Limits) -> Result<Self, String> {
        let mut copy = self.clone();
        match copy.handle(now, Input::Restart { plan, limits }) {
            Err(Rejection::Refused(reason)) => Err(reason),
            _ => Ok(copy),
        }
    }

    /// Sets how much [`Action::Note`]s say. It changes no decision.
    pub fn set_detail(&mut self, detail: Detail) {
        self.detail = detail;
    }

    /// Applies one input. Collect what follows from it with [`actions`](Self::actions).
    ///
    /// # Errors
    /// A rejected input changes nothing, and belongs in no journal. The exception is [`Rejection::Refused`],
    /// after which the scheduler is only good for dropping.
    pub fn handle(&mut self, now: Time, input: Input) -> Result<(), Rejection> {
        match input {
            Input::Report(ticket, report) => {
                self.now = self.now.max(now);
                self.report(ticket, report);
            }
            other => self.handle_from_outside(now, other)?,
        }
        self.settle();
        Ok(())
    }

    /// [`handle`](Self::handle) for a [`Report::Ended`].
    #[inline(always)]
    pub(crate) fn end_attempt(&mut self, now: Time, ticket: Ticket, ending: Ending) {
        self.now = self.now.max(now);
        self.ended(ticket, ending);
        self.settle();
    }

    fn handle_from_outside(&mut self, now: Time, input: Input) -> Result<(), Rejection> {
        self.check_input(&input)?;
        // A restart must first stop the clocks at the old time, since downtime is free.
        if !matches!(input, Input::Restart { .. }) {
            self.now = self.now.max(now);
        }
        match input {
            Input::Report(..) => unreachable!("`handle` takes reports itself"),
            Input::Activate => self.activate(),
            Input::Pause if self.stage == Stage::Active => self.stage = Stage::Paused,
            Input::Pause => {}
            Input::Tick => self.fire_timers(),
            Input::Answer { question, answer } => self.answer(question.number(), answer),
            Input::AnswerKey { question, key, answer } => self.answer_key(question, key, answer),
            Input::Send(event) => self.receive(event),
            Input::Crashed { calls, limit } => self.count_crash(&calls, limit),
            Input::StartSuspect(call) => self.start_suspect(call),
            Input::Cancel => self.end_flow(ROOT, Outcome::Cancelled),
            Input::Restart { plan, limits } => {
                self.restart(plan, limits, self.now.max(now)).map_err(Rejection::Refused)?;
                self.now = self.now.max(now);
                self.fire_timers();
            }
        }
        Ok(())
    }

    /// What the runtime must do, in order. The runtime empties the list.
    #[inline]
    pub fn actions(&mut self) -> &mut Vec<Action> {
        &mut self.actions
    }

    /// Hands back the launch of an attempt that is over, so that its memory can serve the next.
    #[inline]
    pub(crate) fn recycle(&mut self, mut launch: Box<Launch>) {
        (launch.args, launch.state) = Default::default();
        *self.spares.launch = Some(launch);
    }

    /// When the next [`Input::Tick`] is due.
    #[inline]
    pub fn next_deadline(&self) -> Option<Time> {
        self.timers.first().filter(|_| !self.is_ending()).map(|((at, _), _)| *at)
    }

    #[inline]
    pub(crate) fn has_timers(&self) -> bool {
        !self.timers.is_empty()
    }

    fn check_input(&self, input: &Input) -> Result<(), Rejection> {
        match input {
            Input::Answer { question, .. } => self.open_question(*question).map(drop),
            Input::AnswerKey { question, key, answer } => self.check_keyed_answer(question, key, answer),
            Input::Send(event) => self.check_external(event),
            _ => Ok(()),
        }
    }

    fn begin(&mut self, flow: Id, input: Payload) {
        self.route(flow, Message { name: Shape::START.into(), value: input }, state::Trail::default());
    }

    fn fire_timers(&mut self) {
        while self.next_deadline().is_some_and(|at| at <= self.now)
            && let Some(((_, id), timer)) = self.timers.pop_first()
        {
            match timer {
                Timer::Backoff if self.calls.get(id).is_some_and(|call| call.phase.holds_slot()) => {
                    self.enqueue_first(id)
                }
                Timer::Backoff => self.enqueue(id),
                Timer::Sleep { call, key } => self.resolve(call, key, Reply::Done),
                Timer::Question => self.expire(id),
                Timer::Deadline => self.close_batch(id),
                Timer::Timeout => self.time_out(id),
            }
        }
    }

    /// Follows up an input until nothing more comes of it. Work lists keep the stack flat.
    fn settle(&mut self) {
        loop {
            if let Some(id) = self.to_review.pop() {
                self.review(id);
            } else if let Some((flow, pool)) = self.ready.pop() {
                self.dispatch(flow, pool);
            } else if let Some(flow) = self.changed_children.used().and_then(Vec::pop) {
                self.review_child(flow);
            } else if !self.review_root() {
                return;
            }
        }
    }

    #[inline(never)]
    fn review(&mut self, id: Id) {
        if self.is_ending() {
            return;
        }
        match self.scopes.get(id) {
            Some(scope) if !scope.work.is_empty() => {}
            Some(scope) if scope.batch.is_some() => self.close_item(id),
            Some(_) => self.review_idle_flow(id),
            None => self.review_batch(id),
        }
    }

    fn is_ending(&self) -> bool {
        self.outcome().is_some()
    }

    fn next_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    fn next_order(&mut self) -> u64 {
        self.last_order += 1;
        self.last_order
    }

    #[inline]
    fn plan(&self, flow: Id) -> Option<PlanRef> {
        self.flows.get(flow).map(|flow| flow.plan.clone())
    }

    /// Builds an action in its place. `push` would build it on the stack, and stall on the copy.
    #[inline(always)]
    fn act(&mut self, action: impl FnOnce() -> Action) {
        self.actions.extend(std::iter::once_with(action));
    }

    fn note(&mut self, source: Option<Source>, kind: ItemKind) {
        if self.detail != Detail::Silent {
            self.actions.push(Action::Note(source, kind));
        }
    }
}
