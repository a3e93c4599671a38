//! Turns what Temporal reports into the scheduler's inputs, and keeps track of its actions.
//!
//! Temporal replays this, so it must stay deterministic, and must treat old histories as it did when they were made.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use serde_json::Value;
use workflow_core::{AnyEvent, ItemKind, Outcome, Source, StepError, StreamItem, fatal};
use workflow_engine::ext::{AnyEventExt, StreamItemExt};
use workflow_engine::scheduler::{
    Action, Ending, Id, Input, Notice, PlanRef, Rejection, Report, Scheduler, Ticket, Time,
};

use super::state::{Remote, State};
use crate::wire::{
    self, Backlog, Batch, Blob, Carried, Entry, Header, Look, Order, Questions, Submission, Summary,
};

/// A step that takes its worker down must not take down one after another for ever.
const MAX_LOSSES: u32 = 5;

/// With the delays between them, about an hour in which to deploy code that fits.
const MAX_REFUSALS: u32 = 20;

pub(super) enum Command {
    /// Start an attempt's activity: on the workflow's queue, or on this worker's own.
    Start {
        ticket: Ticket,
        name: String,
        worker: Option<String>,
        job: Blob,
    },
    Cancel(Ticket),
    /// The result of this attempt's activity no longer matters.
    Forget(Ticket),
    Deliver {
        worker: String,
        job: Blob,
    },
    /// Write these stream items into the history.
    Record(Blob),
}

pub(super) struct Engine {
    pub(super) header: Header,
    pub(super) state: State,
    pub(super) now: Time,
    /// The attempts without an activity: the root workflow's, and its children's.
    pub(super) queued: [BTreeSet<Id>; 2],
    /// The attempts with one.
    pub(super) pending: BTreeSet<Id>,
    /// For each worker with a delivery under way, how many orders each attempt has in it.
    pub(super) delivering: BTreeMap<String, Vec<(Ticket, usize)>>,
    /// Stream items, as JSON, that are not in the history yet.
    pub(super) unrecorded: VecDeque<Vec<u8>>,
    pub(super) commands: Vec<Command>,
    /// Stands in for the outcome of a run that Temporal's limits end.
    pub(super) verdict: Option<Outcome>,
    pub(super) last_item: Option<StreamItem>,
}

impl Engine {
    pub(super) fn new(header: Header, mut state: State) -> Self {
        state.scheduler.set_detail(header.detail);
        let (mut queued, mut pending) = <([BTreeSet<Id>; 2], BTreeSet<Id>)>::default();
        for (call, attempt) in &state.attempts {
            match &attempt.launch {
                Some(launch) => queued[usize::from(launch.parent.is_some())].insert(*call),
                None => pending.insert(*call),
            };
        }
        Self {
            now: state.scheduler.now(),
            header,
            state,
            queued,
            pending,
            delivering: BTreeMap::new(),
            unrecorded: VecDeque::new(),
            commands: Vec::new(),
            verdict: None,
            last_item: None,
        }
    }

    /// Takes over the stream items that the execution before left unrecorded.
    pub(super) fn take_over(&mut self, carried: Carried) {
        self.unrecorded.extend(carried.items.iter().map(wire::json));
        self.header.next_seq = carried.next_seq;
    }

    pub(super) fn advance(&mut self, now: Time) {
        self.now = self.now.max(now);
    }

    /// Applies an input that cannot be rejected, unless the run's outcome is decided.
    pub(super) fn steer(&mut self, input: Input) {
        if self.state.scheduler.outcome().is_none() {
            let _ = self.apply(input);
        }
    }

    pub(super) fn submit(&mut self, submission: Submission) -> Result<(), Rejection> {
        self.apply(match submission {
            Submission::Answer { question, answer } => Input::Answer { question, answer },
            Submission::AnswerKey { question, key, answer } => Input::AnswerKey { question, key, answer },
            Submission::Send(event) => Input::Send(event),
        })
    }

    fn apply(&mut self, input: Input) -> Result<(), Rejection> {
        self.state.scheduler.handle(self.now, input)?;
        self.perform();
        Ok(())
    }

    fn perform(&mut self) {
        let mut unstarted = VecDeque::new();
        loop {
            for action in std::mem::take(self.state.scheduler.actions()) {
                match action {
                    Action::Start(launch) => {
                        self.queued[usize::from(launch.parent.is_some())].insert(launch.ticket.call);
                        self.state.attempts.insert(launch.ticket.call, Remote::new(launch));
                    }
                    Action::Notify(ticket, notice) => self.notify(ticket, notice),
                    Action::Stop(ticket) if self.attempt(ticket).is_some_and(|a| a.launch.is_some()) => {
                        self.forget(ticket);
                        unstarted.push_back(ticket);
                    }
                    Action::Stop(ticket) => self.stop(ticket),
                    Action::Note(source, kind) => self.note(source, kind),
                    Action::NoteStep(note) => self.note(Some(note.source()), note.kind()),
                    Action::Finish(outcome) => {
                        let kind = ItemKind::Ended(self.verdict.take().unwrap_or(outcome));
                        self.last_item = Some(StreamItem::new(self.header.next_seq, self.now, None, kind));
                        self.header.next_seq += 1;
                    }
                }
            }
            let Some(ticket) = unstarted.pop_front() else { return };
            let stopped = Input::Report(ticket, Report::Ended(Ending::Stopped));
            let _ = self.state.scheduler.handle(self.now, stopped);
        }
    }

    pub(super) fn attempt(&mut self, ticket: Ticket) -> Option<&mut Remote> {
        self.state.attempts.get_mut(&ticket.call).filter(|attempt| attempt.ticket == ticket)
    }

    fn notify(&mut self, ticket: Ticket, mut notice: Notice) {
        let Some(attempt) = self.attempt(ticket) else { return };
        match &mut notice {
            Notice::Go => attempt.suspended = false,
            // This settles an earlier attempt's wait. By the time that it arrived, this attempt might have asked
            // something else under the same key. It must still be counted, so it gets a key that matches nothing.
            Notice::Reply(key, _) if !attempt.requests.contains(key) => key.occurrence = u32::MAX,
            Notice::Reply(key, _) => _ = attempt.requests.remove(key),
            Notice::Room(_) | Notice::Resting(..) => {}
        }
        attempt.orders.push_back(Order::Notice(notice));
    }

    pub(super) fn stop(&mut self, ticket: Ticket) {
        let Some(attempt) = self.attempt(ticket).filter(|attempt| !attempt.stopping) else { return };
        attempt.stopping = true;
        attempt.orders.push_back(Order::Stop);
        // A delivery is quicker than a heartbeat, but needs an address.
        if attempt.worker.is_none() {
            self.commands.push(Command::Cancel(ticket));
        }
    }

    fn note(&mut self, source: Option<Source>, kind: ItemKind) {
        let item = StreamItem::new(self.header.next_seq, self.now, source, kind);
        self.header.next_seq += 1;
        let json = wire::json(&item);
        self.unrecorded.push_back(if json.len() > wire::MAX_BLOB { without_payloads(&item) } else { json });
    }

    pub(super) fn receive(&mut self, batch: Batch) {
        let (ticket, ours) = (batch.ticket, batch.tag == self.header.tag);
        let Some(attempt) = self.attempt(ticket).filter(|attempt| ours && attempt.batches <= batch.number)
        else {
            return;
        };
        // Going on would leave out what the missing batch held. After one that Temporal refused, a failure comes.
        let failed =
            matches!(batch.entries.last(), Some(Entry::Report(Report::Ended(Ending::Failed { .. }))));
        if attempt.batches < batch.number && !failed {
            tracing::warn!(expected = attempt.batches, got = batch.number, "a call's news has a gap");
            return self.resolved(ticket, Err("some of its news did not arrive".to_owned()));
        }
        (attempt.batches, attempt.worker) = (batch.number.saturating_add(1), Some(batch.worker));
        for entry in batch.entries {
            let Some(attempt) = self.attempt(ticket) else { return };
            match entry {
                Entry::Publish(event) => {
                    let source = attempt.source.clone();
                    self.note(Some(source), ItemKind::Published(AnyEvent::from_message(event)));
                }
                Entry::OtherPlan(plan) => self.consider(ticket, plan),
                Entry::Report(Report::Ended(ending)) => {
                    self.state.losses.clear(ticket.call);
                    self.state.refusals.clear(ticket.call);
                    self.end(ticket, ending);
                }
                Entry::Report(report) => {
                    match &report {
                        Report::Suspend { .. } => attempt.suspended = true,
                        Report::Request(key, ..) => _ = attempt.requests.insert(key.clone()),
                        _ => {}
                    }
                    let _ = self.apply(Input::Report(ticket, report));
                }
            }
        }
    }

    /// Takes the result of an attempt's activity.
    pub(super) fn resolved(&mut self, ticket: Ticket, result: Result<Option<Batch>, String>) {
        let cause = match result {
            Ok(batch) => {
                batch.into_iter().for_each(|batch| self.receive(batch));
                "its worker no longer has it".to_owned()
            }
            Err(cause) => cause,
        };
        let Some(attempt) = self.attempt(ticket) else { return };
        if attempt.stopping {
            return self.end(ticket, Ending::Stopped);
        }
        match self.state.losses.count(ticket.call, MAX_LOSSES) {
            Ok(_) => self.end(ticket, Ending::Stopped),
            Err(losses) => {
                self.state.losses.clear(ticket.call);
                self.fail(ticket, format!("the call lost its worker {losses} times in a row: {cause}"), None);
            }
        }
    }

    pub(super) fn delivered(&mut self, worker: &str, arrived: bool) {
        for (ticket, count) in self.delivering.remove(worker).into_iter().flatten().filter(|_| arrived) {
            if let Some(attempt) = self.attempt(ticket) {
                attempt.orders.drain(..count);
                attempt.delivered += count as u32;
            }
        }
    }

    pub(super) fn fail(&mut self, ticket: Ticket, reason: String, retry_in: Option<Duration>) {
        self.end(ticket, Ending::Failed { error: StepError::new(fatal(reason)), retry_in });
    }

    pub(super) fn end(&mut self, ticket: Ticket, ending: Ending) {
        self.forget(ticket);
        let _ = self.apply(Input::Report(ticket, Report::Ended(ending)));
    }

    fn forget(&mut self, ticket: Ticket) {
        self.state.attempts.remove(&ticket.call);
        for queue in &mut self.queued {
            queue.remove(&ticket.call);
        }
        if self.pending.remove(&ticket.call) {
            self.commands.push(Command::Forget(ticket));
        }
    }

    /// A worker has other code. The run moves to it if its pending work fits, and else waits for another worker.
    fn consider(&mut self, ticket: Ticket, plan: PlanRef) {
        if wire::fingerprint(&plan) != self.state.plan && self.state.next_plan.as_ref() != Some(&plan) {
            if let Err(reason) = self.restarted(plan.clone()) {
                let refusals = self.state.refusals.count(ticket.call, MAX_REFUSALS);
                let delay = refusals.ok().map(|refusals| Duration::from_secs(1 << refusals.min(9)) / 2);
                return self.fail(
                    ticket,
                    format!("the run cannot go on under this worker's code: {reason}"),
                    delay,
                );
            }
            self.state.next_plan = Some(plan);
            self.steer(Input::Pause);
        }
        self.end(ticket, Ending::Stopped);
    }

    fn restarted(&self, plan: PlanRef) -> Result<Scheduler, String> {
        self.state.scheduler.restarted(self.now, plan, self.header.limits)
    }

    /// Moves to the next plan, once the attempts at work have ended and those that wait have been stopped.
    pub(super) fn change_plan(&mut self) {
        if self.state.next_plan.is_none() || self.state.scheduler.outcome().is_some() {
            return;
        }
        while let Some(attempt) = self.queued.iter().flatten().find_map(|call| self.state.attempts.get(call))
        {
            self.end(attempt.ticket, Ending::Stopped);
        }
        if self.state.scheduler.attempts_running() == 0 {
            self.state.scheduler.tickets().into_iter().for_each(|ticket| self.stop(ticket));
        }
        let Some(plan) = self.state.next_plan.take_if(|_| self.state.attempts.is_empty()) else { return };
        // Work that has come up meanwhile may not fit. The next worker with this plan is then refused.
        if let Ok(scheduler) = self.restarted(plan.clone()) {
            (self.state.scheduler, self.state.plan) = (scheduler, wire::fingerprint(&plan));
            self.perform();
        }
        self.steer(Input::Activate);
    }

    pub(super) fn look(&self, look: Look) -> Blob {
        let (scheduler, next_seq) = (&self.state.scheduler, self.header.next_seq);
        match look {
            Look::Summary => {
                wire::encode(&Summary { status: scheduler.status().as_str().to_owned(), next_seq })
            }
            Look::Backlog(ticket) => {
                let attempt =
                    self.state.attempts.get(&ticket.call).filter(|attempt| attempt.ticket == ticket);
                let batches = attempt.map(|attempt| attempt.batches);
                wire::encode(&Backlog { batches, unrecorded: !self.unrecorded.is_empty() })
            }
            Look::Question(id) => wire::encode(&scheduler.open_question(id)),
            Look::Key(key) => wire::encode(&scheduler.key_status(&key)),
            Look::State => wire::encode(&scheduler.state().into_iter().collect::<Vec<_>>()),
            Look::Questions { after } => {
                let mut open = scheduler.questions();
                open.retain(|question| Some(question.id()) > after);
                let mut size = 0;
                let beyond = open.iter().position(|question| {
                    size += wire::json(question).len() + 1;
                    size > wire::MAX_BLOB
                });
                open.truncate(beyond.map_or(usize::MAX, |beyond| beyond.max(1)));
                wire::encode(&Questions { open, more: beyond.is_some(), next_seq })
            }
        }
    }
}

/// Only the start of a call whose inputs are over the limit gives an item that large.
fn without_payloads(item: &StreamItem) -> Vec<u8> {
    let mut json = serde_json::to_value(item).unwrap_or_default();
    let notes = json.pointer_mut("/kind/step_started/inputs").and_then(Value::as_array_mut);
    for note in notes.into_iter().flatten().filter_map(Value::as_object_mut) {
        note.remove("payload");
    }
    wire::json(&json)
}
