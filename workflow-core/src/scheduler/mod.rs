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
mod emitters;
mod failures;
mod flows;
mod inspect;
mod joins;
mod link;
mod migrate;
mod names;
mod plan;
mod protocol;
mod questions;
mod routing;
mod state;
mod time;
mod waits;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use inspect::PendingCall;
pub(crate) use migrate::Piece;
pub use names::{ChildRef, Id, Key, KeyKind, Parent, Source, StepRef};
pub use plan::{Plan, PlanRef};
pub use protocol::*;
pub use routing::MAX_WAITING;
pub(crate) use state::IdMap;
use state::{Batch, Call, Flow, Question, Scope, Timer};
pub use time::Time;

use crate::event::{Message, Output, Payload, Shape};

/// The root flow, and its root scope.
pub(crate) const ROOT: Id = 1;

/// One run, with all its children.
///
/// Its serde form is a stored format. Deserializing checks it and rebuilds all that is derived.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Scheduler {
    now: Time,
    last_id: Id,
    /// Numbers arrivals, so that queues can be rebuilt in order.
    last_order: u64,
    /// Random; signs question ids. Each fork adds one.
    tags: SmallVec<[u32; 2]>,
    stage: Stage,
    flows: IdMap<Flow>,
    scopes: IdMap<Scope>,
    calls: IdMap<Box<Call>>,
    batches: IdMap<Box<Batch>>,
    questions: BTreeMap<Id, Box<Question>>,

    #[serde(skip)]
    timers: BTreeMap<(Time, Id), Timer>,
    #[serde(skip)]
    detail: Detail,
    #[serde(skip)]
    actions: Vec<Action>,
    /// Scopes and batches that may have come to their end.
    #[serde(skip)]
    loose: SmallVec<[Id; 2]>,
    /// Queues that may be able to start a call.
    #[serde(skip)]
    ready: SmallVec<[(Id, u32); 1]>,
    /// Child flows whose load has changed.
    #[serde(skip)]
    stirred: Vec<Id>,
    #[serde(skip)]
    spares: Spares,
}

/// Emptied boxes. One call usually ends just as the next begins, so keeping them saves two allocations a step.
#[derive(Clone, Debug, Default)]
struct Spares {
    /// Its `waiting` is `None`, so only the other fields need setting.
    call: Option<Box<Call>>,
    launch: Option<Box<Launch>>,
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
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Scheduler {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut scheduler = Self::deserialize(deserializer)?;
        scheduler.link().map_err(serde::de::Error::custom)?;
        Ok(scheduler)
    }
}

impl Scheduler {
    /// A run whose start event is queued. Nothing starts until [`Input::Activate`].
    pub fn new(plan: PlanRef, limits: Limits, input: Payload, state: Option<Payload>, tag: u32) -> Self {
        let mut scheduler = Self {
            now: Time::default(),
            last_id: ROOT,
            last_order: 0,
            tags: smallvec::smallvec![tag],
            stage: Stage::Dormant,
            flows: IdMap::with(ROOT, Flow::new(plan, limits, None, state)),
            scopes: IdMap::with(ROOT, Scope::root(ROOT)),
            calls: IdMap::default(),
            batches: IdMap::default(),
            questions: BTreeMap::new(),
            timers: BTreeMap::new(),
            detail: Detail::default(),
            actions: Vec::new(),
            loose: SmallVec::new(),
            ready: SmallVec::new(),
            stirred: Vec::new(),
            spares: Spares::default(),
        };
        scheduler.begin(ROOT, input);
        scheduler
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
        self.vet(&input)?;
        // A restart must first stop the clocks at the old time, since downtime is free.
        if !matches!(input, Input::Restart { .. }) {
            self.now = self.now.max(now);
        }
        match input {
            Input::Report(ticket, report) => self.report(ticket, report),
            Input::Activate => self.activate(),
            Input::Pause if self.stage == Stage::Active => self.stage = Stage::Paused,
            Input::Pause => {}
            Input::Tick => self.fire_timers(),
            Input::Answer { question, answer } => self.answer(question.number(), answer),
            Input::Send(event) => self.receive(event),
            Input::Cancel => self.end_flow(ROOT, Outcome::Cancelled),
            Input::Restart { plan, limits } => {
                self.restart(plan, limits).map_err(Rejection::Refused)?;
                self.now = self.now.max(now);
                self.fire_timers();
            }
        }
        self.settle();
        Ok(())
    }

    /// [`handle`](Self::handle) for the commonest input, the report of a success, without its wrapping.
    #[inline]
    pub(crate) fn handle_success(
        &mut self,
        now: Time,
        ticket: Ticket,
        output: Output,
        state: Option<Payload>,
    ) {
        self.now = self.now.max(now);
        self.succeeded(ticket, output, state);
        self.settle();
    }

    /// What the driver must do, in order. The driver empties the list.
    #[inline]
    pub fn actions(&mut self) -> &mut Vec<Action> {
        &mut self.actions
    }

    /// Hands back the launch of an attempt that is over, so that its memory can serve the next.
    #[inline]
    pub(crate) fn recycle(&mut self, launch: Box<Launch>) {
        self.spares.launch = Some(launch);
    }

    /// When the next [`Input::Tick`] is due.
    #[inline]
    pub fn next_deadline(&self) -> Option<Time> {
        self.timers.first_key_value().filter(|_| !self.is_ending()).map(|((at, _), _)| *at)
    }

    fn vet(&self, input: &Input) -> Result<(), Rejection> {
        match input {
            Input::Answer { question, .. } => self.open_question(*question).map(drop),
            Input::Send(event) => self.vet_external(event),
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
                Timer::Backoff => self.enqueue(id),
                Timer::Sleep { call, key } => self.resolve(call, key, Reply::Done),
                Timer::Question => self.expire(id),
                Timer::Deadline => self.close_batch(id),
                Timer::Timeout => self.time_out(id),
            }
        }
    }

    /// Follows up an input until nothing more comes of it. Work lists keep the stack flat.
    #[inline]
    fn settle(&mut self) {
        loop {
            if let Some(id) = self.loose.pop() {
                self.review(id);
            } else if let Some((flow, pool)) = self.ready.pop() {
                self.dispatch(flow, pool);
            } else if let Some(flow) = self.stirred.pop() {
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

    fn note(&mut self, source: Option<Source>, kind: ItemKind) {
        if self.detail != Detail::Silent {
            self.actions.push(Action::Note(source, kind));
        }
    }
}
