//! Drives one run in a random order, and checks what must hold for any graph.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use workflow_core::{ItemKind, Outcome, QuestionId, RunError};
use workflow_engine::scheduler::{
    Action, Detail, Ending, Id, Input, KeyKind, Launch, Limits, Notice, Rejection, Report, Scheduler, Ticket,
    Time,
};

use crate::attempt::{Attempt, Dice, Script};
use crate::model::{Model, News};
use crate::values::{Event, answer_to, id_of, payload};

/// Far more moves than any run needs once its fuel is gone.
const MAX_MOVES: u32 = 20_000;

pub struct World<'a> {
    dice: Dice<'a>,
    scheduler: Scheduler,
    /// A copy that went through JSON at some point, and has been fed from a JSON journal since.
    twin: Option<Scheduler>,
    model: Option<Model<'a>>,
    limits: Limits,
    now: Time,
    active: bool,
    finished: Option<Outcome>,
    attempts: BTreeMap<Id, Attempt>,
    scripts: BTreeMap<Id, Script>,
    /// The root's calls that may keep a worker while they are unloaded, each with its pool of workers.
    reserved: BTreeMap<Id, usize>,
    /// Tickets whose attempts are gone.
    stale: Vec<Ticket>,
    /// The open questions as the stream tells them, with their events' numbers.
    open: Vec<(QuestionId, u64)>,
    answered: Vec<(QuestionId, u64)>,
    /// Every attempt that was started.
    started: Vec<Launch>,
}

fn through_json<T: Serialize + DeserializeOwned>(value: &T) -> T {
    let json = serde_json::to_string(value).expect("it serializes");
    serde_json::from_str(&json).unwrap_or_else(|error| panic!("it does not read back: {error}\n{json}"))
}

fn restored(scheduler: &Scheduler) -> Scheduler {
    let mut copy = through_json(scheduler);
    copy.set_detail(Detail::Names);
    copy
}

impl<'a> World<'a> {
    pub fn new(mut dice: Dice<'a>) -> Self {
        let (limits, input) = (dice.limits(), dice.id());
        let mut scheduler = Scheduler::new(dice.plans[0].clone(), limits, payload(input), None, 7);
        scheduler.set_detail(Detail::Names);
        let model = dice.case.rewirings.is_none().then(|| Model::new(dice.graphs, input, dice.coverage));
        let (twin, now, active, finished, attempts, scripts, reserved, stale, open, answered) =
            Default::default();
        Self {
            dice,
            scheduler,
            twin,
            model,
            limits,
            now,
            active,
            finished,
            attempts,
            scripts,
            reserved,
            stale,
            open,
            answered,
            started: Vec::new(),
        }
    }

    /// Restarts a run that another world began, and gives its outcome and the attempts that it took.
    pub fn take_up(
        dice: Dice<'a>,
        scheduler: &Scheduler,
        scripts: BTreeMap<Id, Script>,
    ) -> (Outcome, Vec<Launch>) {
        let open =
            scheduler.questions().iter().map(|open| (open.id(), id_of(open.event().payload()))).collect();
        let (scheduler, now) = (restored(scheduler), scheduler.now());
        let mut world = Self { scheduler, model: None, now, scripts, open, ..Self::new(dice) };
        world.restart();
        world.run();
        (world.finished.expect("the run ends"), world.started)
    }

    pub fn run(&mut self) {
        for _ in 0..MAX_MOVES {
            self.dice.fuel = self.dice.fuel.saturating_sub(1);
            self.now = self.now + Duration::from_micros(self.dice.rng.u64(1..500));
            if self.dice.per_mille(15) {
                self.dice.coverage.hit("restored twin");
                self.twin = Some(restored(self.twin.as_ref().unwrap_or(&self.scheduler)));
            }
            match &self.finished {
                Some(outcome) if !outcome.is_completed() && self.dice.per_mille(800) => self.restart(),
                Some(_) => return self.check_end(),
                None if self.dice.per_mille(self.dice.case.upsets) => self.upset(),
                None => self.advance(),
            }
        }
        // A rewired graph can multiply its events for ever, which only `max_depth` ends, and slowly.
        assert!(self.dice.case.rewirings > Some(0), "the run does not end");
        self.dice.coverage.hit("cut short");
    }

    /// Lets one thing happen that the run waits for.
    fn advance(&mut self) {
        let restless = self.dice.per_mille(80);
        let movers: Vec<Id> = self
            .attempts
            .iter()
            .filter(|(_, attempt)| restless || attempt.is_runnable())
            .map(|(id, _)| *id)
            .collect();
        let deadline = self.scheduler.next_deadline();
        if !self.active && self.scheduler.outcome().is_none() && (movers.is_empty() || self.dice.rng.bool()) {
            self.active = true;
            self.apply(Input::Activate, News::Quiet);
        } else if deadline.is_some_and(|at| at <= self.now) && !self.dice.per_mille(300) {
            self.apply(Input::Tick, News::Tick);
        } else if !movers.is_empty() && !self.dice.per_mille(40) {
            let call = movers[self.dice.rng.usize(..movers.len())];
            self.move_attempt(call);
        } else if !self.open.is_empty() && (deadline.is_none() || self.dice.rng.u8(..3) > 0) {
            let (question, id) = self.open[self.dice.rng.usize(..self.open.len())];
            self.answered.push((question, id));
            self.apply(Input::Answer { question, answer: payload(answer_to(id)) }, News::Answered(id));
        } else if let Some(at) = deadline {
            self.now = self.now.max(at);
            self.apply(Input::Tick, News::Tick);
        } else if movers.is_empty() {
            self.wait_for_caller();
        }
    }

    fn wait_for_caller(&mut self) {
        let listens = !self.dice.graphs[0].externals().is_empty();
        assert!(listens && self.attempts.is_empty() && self.scheduler.pending().is_empty(), "the run hangs");
        self.model.iter().for_each(Model::check_idle);
        if self.dice.per_mille(800) { self.send() } else { self.apply(Input::Cancel, News::Cancelled) }
    }

    fn send(&mut self) {
        if let Some(name) =
            self.dice.graphs[0].externals().pop().filter(|_| self.scheduler.outcome().is_none())
        {
            self.dice.coverage.hit("`External` event");
            let event = Event::new(name, self.dice.id());
            self.apply(Input::Send(event.message()), News::Sent(event));
        }
    }

    fn move_attempt(&mut self, call: Id) {
        let attempt = self.attempts.get_mut(&call).expect("an attempt");
        let (ticket, script) = (attempt.launch.ticket, self.scripts.get_mut(&call).expect("a script"));
        let Some((report, news)) = attempt.act(script, &mut self.dice) else { return };
        if matches!(report, Report::Ended(Ending::Unloaded { .. }))
            && attempt.holds_slot
            && attempt.graph == 0
        {
            self.reserved.insert(call, self.dice.graphs[0].pool(attempt.step).0);
        }
        if matches!(report, Report::Ended(_)) {
            self.attempts.remove(&call);
            self.stale.push(ticket);
        }
        self.apply(Input::Report(ticket, report), news);
    }

    /// Does something that the run does not wait for.
    fn upset(&mut self) {
        match self.dice.rng.u8(..10) {
            0 => self.apply(Input::Cancel, News::Cancelled),
            1..=3 => self.restart(),
            4 => {
                self.active = false;
                self.apply(Input::Pause, News::Quiet);
            }
            5 | 6 => self.send(),
            7 => {
                let Some((question, _)) = self.dice.rng.choice(&self.answered).copied() else { return };
                let again = self.scheduler.handle(self.now, Input::Answer { question, answer: payload(0) });
                assert_eq!(again, Err(Rejection::ClosedQuestion), "a second answer");
            }
            _ => {
                let Some(ticket) = self.dice.rng.choice(&self.stale).copied() else { return };
                let ending = Ending::Done { output: Event::new(crate::graph::STOP, 0).output(), state: None };
                self.apply(Input::Report(ticket, Report::Ended(ending)), News::Quiet);
            }
        }
    }

    /// The process dies, and another takes the run up.
    fn restart(&mut self) {
        self.dice.coverage.hit(if self.finished.is_some() { "retried run" } else { "restart" });
        self.stale.extend(std::mem::take(&mut self.attempts).values().map(|attempt| attempt.launch.ticket));
        (self.active, self.finished, self.now) = (false, None, self.now + self.dice.span());
        if self.dice.rng.bool() {
            self.twin = Some(restored(&self.scheduler));
        }
        self.apply(Input::Restart { plan: self.dice.plans[0].clone(), limits: self.limits }, News::Restarted);
    }

    fn apply(&mut self, input: Input, news: News) {
        let trace = self.dice.case.trace;
        if trace {
            println!("{:?} {}", self.now, brief(&input));
        }
        let journaled = self.twin.is_some().then(|| through_json(&input));
        self.scheduler.handle(self.now, input).expect("the input is accepted");
        let actions = std::mem::take(self.scheduler.actions());
        if trace {
            actions.iter().filter_map(describe).for_each(|line| println!("    {line}"));
        }
        if let Some((twin, input)) = self.twin.as_mut().zip(journaled) {
            twin.handle(self.now, input).expect("the twin accepts the input");
            let replayed = std::mem::take(twin.actions());
            let text = |action: &Action| match action {
                Action::NoteStep(note) => {
                    format!("{:?}", Action::Note(Some(note.source()), note.kind()))
                }
                other => format!("{other:?}"),
            };
            let [replayed, actions] = [&replayed, &actions].map(|all| Vec::from_iter(all.iter().map(text)));
            assert_eq!(replayed, actions, "a restored run acts differently");
            assert_eq!(
                twin.next_deadline(),
                self.scheduler.next_deadline(),
                "a restored run's next deadline"
            );
        }
        if let Some(model) = &mut self.model {
            model.now = self.now;
            model.hear(news);
        }
        let stops = |action: &Action| if let Action::Stop(ticket) = action { Some(*ticket) } else { None };
        let stopped: BTreeSet<Ticket> = actions.iter().filter_map(stops).collect();
        actions.into_iter().for_each(|action| self.perform(action, &stopped));
        self.check();
    }

    fn attempt(&mut self, ticket: Ticket) -> &mut Attempt {
        let attempt = self.attempts.get_mut(&ticket.call).filter(|attempt| attempt.launch.ticket == ticket);
        attempt.unwrap_or_else(|| panic!("{ticket:?} is addressed, but does not exist"))
    }

    fn perform(&mut self, action: Action, stopped: &BTreeSet<Ticket>) {
        assert!(self.finished.is_none(), "{action:?} comes after `Finish`");
        match action {
            Action::Start(launch) => self.start(stopped.contains(&launch.ticket), Launch::clone(&launch)),
            Action::Stop(ticket) => {
                assert!(!std::mem::replace(&mut self.attempt(ticket).told_to_stop, true), "a second `Stop`");
            }
            // A parent that has failed the run keeps its children, and drivers drop such news of them.
            Action::Notify(ticket, Notice::Resting(..)) if !self.attempts.contains_key(&ticket.call) => {}
            Action::Notify(ticket, notice) => {
                if let (Some(model), Notice::Reply(key, reply)) = (&self.model, &notice)
                    && key.kind == KeyKind::Child
                {
                    model.check_child_result(ticket.call, key, reply);
                }
                let attempt = self.attempt(ticket);
                attempt.holds_slot |= matches!(notice, Notice::Go);
                attempt.inbox.push_back(notice);
            }
            Action::Note(_, ItemKind::Question(open)) => {
                let id = id_of(open.event().payload());
                let known = self.open.iter().chain(&self.answered).any(|(_, other)| *other == id);
                assert!(!known, "question {id} is put twice");
                self.open.push((open.id(), id));
            }
            Action::Note(_, ItemKind::QuestionClosed { id, .. }) => {
                let index = self.open.iter().position(|(open, _)| *open == id);
                self.open.remove(index.expect("only an open question is closed"));
            }
            Action::Note(..) | Action::NoteStep(..) => {}
            Action::Finish(outcome) => {
                assert!(self.attempts.is_empty(), "`Finish` while attempts are alive");
                self.finished = Some(outcome);
            }
        }
    }

    fn start(&mut self, doomed: bool, launch: Launch) {
        assert!(self.active, "a call starts while the run is paused");
        self.model.iter_mut().for_each(|model| model.check_start(&launch, doomed));
        let graph =
            launch.parent.as_ref().map_or(0, |parent| parent.key.name.parse().expect("a graph's number"));
        let (call, index) = (launch.ticket.call, self.dice.graphs[graph].step(&launch.step.name));
        if let Some(parent) = &launch.parent {
            let code = self.attempts.contains_key(&parent.call);
            assert!(code || doomed, "a child's step starts with no parent to supply its code");
        }
        let step = &self.dice.graphs[graph].steps[index];
        (self.scripts.entry(call).and_modify(|script| script.vary(step, &mut self.dice)))
            .or_insert_with(|| Script::new(graph, step, &mut self.dice));
        self.reserved.remove(&call);
        self.started.push(launch.clone());
        let earlier = self.attempts.insert(call, Attempt::new(launch, graph, index));
        assert!(earlier.is_none(), "call {call} has two attempts at once");
    }

    /// What must hold between any two inputs.
    fn check(&mut self) {
        let mut busy = BTreeMap::<_, usize>::new();
        for attempt in self.attempts.values().filter(|attempt| attempt.holds_slot) {
            let (pool, workers) = self.dice.graphs[attempt.graph].pool(attempt.step);
            let count = busy.entry((attempt.launch.parent.as_ref().map(Arc::as_ptr), pool)).or_default();
            *count += 1;
            assert!(*count <= workers, "`{}` has more than {workers} workers", attempt.launch.step.name);
        }
        let tickets: Vec<Ticket> = self.attempts.values().map(|attempt| attempt.launch.ticket).collect();
        assert_eq!(self.scheduler.tickets(), tickets, "the attempts that are alive");
        assert_eq!(self.scheduler.attempts_alive(), tickets.len(), "the count of attempts");
        let (questions, outcome) = (self.scheduler.questions(), self.scheduler.outcome());
        assert!(
            questions.len() == self.open.len()
                && questions.iter().all(|open| self.open.iter().any(|(id, _)| *id == open.id())),
            "the stream and the list of questions disagree"
        );
        assert_eq!(self.finished.is_some(), outcome.is_some() && tickets.is_empty(), "whether `Finish` came");
        let mut going_on = self.attempts.iter().filter(|(_, attempt)| !attempt.told_to_stop);
        assert!(outcome.is_none() || going_on.clone().count() == 0, "an attempt outlives the run");

        let Some(model) = &mut self.model else { return };
        model.check_outcome(outcome);
        model.check_questions(&questions);
        assert!(going_on.all(|(call, _)| model.is_wanted(*call)), "a cancelled call goes on");
        for step in model.waiting_steps().filter(|_| self.active && outcome.is_none()) {
            let (pool, workers) = self.dice.graphs[0].pool(step);
            let reserved =
                self.reserved.iter().filter(|(call, other)| **other == pool && model.is_wanted(**call));
            assert!(
                busy.get(&(None, pool)).unwrap_or(&0) + reserved.count() >= workers,
                "step {step} is owed a call and has a free worker"
            );
        }
    }

    fn check_end(&self) {
        let outcome = self.finished.as_ref().expect("an outcome");
        self.dice.coverage.hit(match outcome.error() {
            None if outcome.is_completed() => "completed run",
            None => "cancelled run",
            Some(RunError::Step { .. }) => "failed run",
            Some(RunError::Stalled { .. }) => "stalled run",
            Some(RunError::Runaway { .. }) => "runaway run",
            Some(RunError::TimedOut { .. }) => "timed-out run",
            Some(error) => panic!("the run ended with {error}"),
        });
        let state = serde_json::to_value(&self.scheduler).expect("it serializes");
        if let Some(twin) = &self.twin {
            assert_eq!(
                serde_json::to_value(twin).expect("it serializes"),
                state,
                "a restored run's last state"
            );
        }
        if outcome.is_completed() {
            let size = |table: &str| {
                let table = &state[table];
                table.as_array().map(Vec::len).or(table.as_object().map(serde_json::Map::len))
            };
            let sizes = ["flows", "scopes", "calls", "batches", "questions"].map(size);
            assert_eq!(sizes, [1, 0, 0, 0, 0].map(Some), "something is left over: {state}");
        }
    }
}

fn brief(input: &Input) -> String {
    serde_json::to_string(input).expect("it serializes").chars().take(300).collect()
}

fn describe(action: &Action) -> Option<String> {
    match action {
        Action::Start(launch) => {
            let Launch { ticket, step, args, parent, .. }: &Launch = launch;
            let args: Vec<_> = args.iter().map(crate::values::Value::of).collect();
            Some(format!(
                "Start({ticket:?}, {}, {args:?}) under {:?}",
                step.name,
                parent.as_ref().map(|p| p.call)
            ))
        }
        Action::Note(_, ItemKind::Question(open)) => Some(format!("Question({:?})", open.event())),
        Action::Note(_, closed @ ItemKind::QuestionClosed { .. }) => Some(format!("{closed:?}")),
        Action::Note(..) | Action::NoteStep(..) => None,
        other => Some(format!("{other:?}")),
    }
}
