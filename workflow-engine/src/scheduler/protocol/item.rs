//! The items of a run's event stream. Their serde form is a stored format.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{OpenQuestion, Outcome, QuestionId};
use crate::event::{AnyEvent, Arg, Message, Name, Named, Output, Payload, Shape, StepError, Stored, Wrapper};
use crate::scheduler::{Source, Time};

/// One numbered item of a run's stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StreamItem {
    seq: u64,
    at: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source: Option<Source>,
    kind: ItemKind,
}

/// What a [`StreamItem`] reports.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ItemKind {
    /// A step called `publish`.
    Published(AnyEvent),
    /// An attempt began.
    #[non_exhaustive]
    StepStarted {
        /// What it took.
        inputs: Box<[EventSummary]>,
    },
    /// An attempt succeeded.
    #[non_exhaustive]
    StepFinished {
        /// What it returned and emitted.
        outputs: Box<[EventSummary]>,
    },
    /// An attempt failed.
    #[non_exhaustive]
    AttemptFailed {
        /// Why.
        error: StepError,
        /// The delay before the next, if there is one.
        retry_in: Option<Duration>,
    },
    /// An attempt was dropped: its work was cancelled, or it was unloaded during a long wait.
    #[non_exhaustive]
    StepStopped,
    /// A person is asked.
    Question(OpenQuestion),
    /// A question is no longer open.
    #[non_exhaustive]
    QuestionClosed {
        /// The question.
        id: QuestionId,
        /// Why.
        reason: CloseReason,
    },
    /// A step started again and made another question, or another input for a child, than it had before.
    /// Each call says this once. Put what varies in `once`.
    #[non_exhaustive]
    Changed {
        /// The stored name of the question or the child.
        name: String,
        /// The path of the first field that differs. It is empty if the value differs as a whole, or is not known.
        field: String,
    },
    /// This reader fell behind, and so many items are gone. It has the number of the last of them.
    Missed(u64),
    /// The final item.
    Ended(Outcome),
}

/// Why a question is no longer open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CloseReason {
    /// It has its answer.
    Answered,
    /// Its deadline passed.
    Expired,
    /// The work that asked was cancelled, or now asks something else.
    Withdrawn,
}

impl StreamItem {
    pub(crate) fn new(seq: u64, at: Time, source: Option<Source>, kind: ItemKind) -> Self {
        Self { seq, at, source, kind }
    }

    pub(crate) fn time(&self) -> Time {
        self.at
    }

    /// Leaves only the names and counts of the events that a step took or returned.
    pub(crate) fn drop_summary_payloads(&mut self) {
        if let ItemKind::StepStarted { inputs: events } | ItemKind::StepFinished { outputs: events } =
            &mut self.kind
        {
            events.iter_mut().for_each(|event| event.payload = None);
        }
    }

    /// Its number, from 0. Pass it to `events_after` to read on from here.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// When it happened.
    pub fn at(&self) -> SystemTime {
        self.at.into()
    }

    /// The attempt that it is about; `None` for an item about the whole run.
    pub fn source(&self) -> Option<&Source> {
        self.source.as_ref()
    }

    /// What it reports.
    pub fn kind(&self) -> &ItemKind {
        &self.kind
    }

    /// The published event or the question, if it is an `E`.
    pub fn get<E: Stored + Named>(&self) -> Option<E> {
        match &self.kind {
            ItemKind::Published(event) => event.get(),
            ItemKind::Question(open) => open.event().get(),
            _ => None,
        }
    }

    /// The question, if this item puts one.
    pub fn question(&self) -> Option<&OpenQuestion> {
        match &self.kind {
            ItemKind::Question(open) => Some(open),
            _ => None,
        }
    }

    /// How the run ended, if this is the final item.
    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.kind {
            ItemKind::Ended(outcome) => Some(outcome),
            _ => None,
        }
    }

    /// How many items this reader missed, if it fell behind.
    pub fn missed(&self) -> Option<u64> {
        match &self.kind {
            ItemKind::Missed(count) => Some(*count),
            _ => None,
        }
    }
}

/// The events of one type that a step took or returned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventSummary {
    name: Name,
    count: usize,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "crate::event::present")]
    payload: Option<Payload>,
}

impl EventSummary {
    /// The stored name, such as `Draft`, `StopEvent` or `InputRequired<Approve>`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many there were.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The event, or a list of the first 100 if there were several. Kept only with `RunOptions::payloads`.
    pub fn payload(&self) -> Option<&Payload> {
        self.payload.as_ref()
    }

    pub(super) fn one(name: Name) -> Box<[Self]> {
        Box::new([Self { name, count: 1, payload: None }])
    }

    pub(crate) fn of_args(args: &[Arg], payloads: bool) -> Box<[Self]> {
        if let ([Arg::Event(event)], false) = (args, payloads) {
            return Self::one(event.name.clone());
        }
        let mut tally = Tally::new(payloads);
        for arg in args {
            match arg {
                Arg::Event(event) => tally.add(event),
                Arg::List(list) => {
                    tally.expect(&list.of);
                    list.events.iter().for_each(|event| tally.add(event));
                }
            }
        }
        tally.finish()
    }

    pub(crate) fn of_output(output: &Output, emitted: Option<(&[Name], u32)>, payloads: bool) -> Box<[Self]> {
        if let (Output::Event(event), None, false) = (output, emitted, payloads) {
            return Self::one(event.name.clone());
        }
        let mut tally = Tally::new(payloads);
        if let Some((of, count)) = emitted {
            tally.entry(&of.join(" | ").into()).0.count += count as usize;
        }
        tally.add_output(output);
        tally.finish()
    }
}

struct Tally {
    notes: smallvec::SmallVec<[(EventSummary, Vec<Payload>); 2]>,
    samples: usize,
}

impl Tally {
    fn new(payloads: bool) -> Self {
        Self { notes: smallvec::SmallVec::new(), samples: if payloads { 100 } else { 0 } }
    }

    fn entry(&mut self, name: &Name) -> &mut (EventSummary, Vec<Payload>) {
        let index = self.notes.iter().position(|(note, _)| note.name == *name).unwrap_or_else(|| {
            self.notes.push((EventSummary { name: name.clone(), count: 0, payload: None }, Vec::new()));
            self.notes.len() - 1
        });
        &mut self.notes[index]
    }

    /// An empty list still shows, with a count of 0.
    fn expect(&mut self, names: &[Name]) {
        for name in names {
            self.entry(name);
        }
    }

    fn add(&mut self, event: &Message) {
        self.count(&event.name, &event.value);
    }

    fn count(&mut self, name: &Name, value: &Payload) {
        let limit = self.samples;
        let (note, samples) = self.entry(name);
        note.count += 1;
        if samples.len() < limit {
            samples.push(value.clone());
        }
    }

    fn add_output(&mut self, output: &Output) {
        match output {
            Output::Nothing => {}
            Output::Event(event) => self.add(event),
            Output::Stop(result) => self.count(&Shape::STOP.into(), result),
            Output::Ask(asked) => self.count(&Wrapper::Ask.wrap(&asked.question.name), &asked.question.value),
            Output::List(list) if list.items.is_empty() => self.expect(&list.of),
            Output::List(list) => list.items.iter().for_each(|item| self.add_output(item)),
            Output::All(outputs) => outputs.iter().for_each(|output| self.add_output(output)),
        }
    }

    fn finish(self) -> Box<[EventSummary]> {
        let note = |(note, mut samples): (EventSummary, Vec<Payload>)| {
            let payload = if samples.len() > 1 { Some(Payload::composite(samples)) } else { samples.pop() };
            EventSummary { payload, ..note }
        };
        self.notes.into_iter().map(note).collect()
    }
}
