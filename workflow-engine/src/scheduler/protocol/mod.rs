//! What goes into the scheduler and what comes out. The serde form of [`Input`] is the journal's format.

mod item;
mod outcome;
mod past;
mod question;
mod step_note;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use item::{CloseReason, EventSummary, ItemKind, StreamItem};
pub use outcome::{Outcome, RunError};
pub(crate) use past::{Earlier, is_default};
pub use past::{ItemTrace, Note, Past, Trace};
pub use question::{OpenQuestion, QuestionId};
pub(super) use step_note::Moment;
pub use step_note::StepNote;

use super::{Id, Key, Parent, PlanRef, Source, StepRef};
use crate::collections::Seldom;
use crate::event::{Args, Asked, Digest, Message, Name, Output, Payload, StepError};
use crate::rules::Rules;

/// A runner's limits on each of its runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// The longest chain of calls.
    pub max_depth: u32,
    /// The most time spent on anything but waiting for the outside.
    pub timeout: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_depth: 1_000, timeout: None }
    }
}

/// Something that happened to a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Input {
    /// Calls may start.
    Activate,
    /// No further call may start.
    Pause,
    /// The time has moved on.
    Tick,
    /// An attempt has news.
    Report(Ticket, Report),
    /// A person answered. The runtime has checked the answer's type.
    Answer { question: QuestionId, answer: Payload },
    /// The outside answered whichever questions have this name and key, now or later. The type has been checked.
    AnswerKey { question: Name, key: String, answer: Payload },
    /// The caller sent an event, named without its `External<>`.
    Send(Message),
    /// The caller cancelled the run.
    Cancel,
    /// Every attempt is gone, and the run goes on under this plan. It also takes back a failure or a cancel.
    Restart { plan: PlanRef, limits: Limits },
    /// Follows a restart. These calls were at work when the last process died, and fail at `limit` deaths in a row.
    Crashed { calls: Vec<Id>, limit: u32 },
    /// This suspect may start.
    StartSuspect(Id),
}

/// Names one attempt. Reports under an outdated ticket are ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ticket {
    /// The call.
    pub call: Id,
    /// Which of its starts.
    pub launch: u32,
}

/// What an attempt tells the scheduler.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Report {
    /// The attempt is over. Every [`Action::Start`] is answered by exactly one of these.
    Ended(Ending),
    /// It asks for something; a [`Notice::Reply`] follows.
    Request(Key, Box<Request>, #[serde(default, skip_serializing_if = "Option::is_none")] Option<Box<Trace>>),
    /// It no longer waits for this, which is to be forgotten.
    Abandon(Key),
    /// It went on without this result after waiting so long, which its next start is to know.
    Lost(Key, Duration),
    /// Its `Emitter` has an item.
    Emit {
        item: Output,
        digest: Option<Digest>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        trace: Option<Box<ItemTrace>>,
    },
    /// Its `Emitter` has used up its room; a [`Notice::Room`] follows.
    NeedRoom,
    /// It only waits, having seen so many replies, and goes on at the next [`Notice::Go`].
    Suspend { replies: u32, holds_slot: bool },
    /// Something other than a reply woke it while it was suspended.
    Wake,
}

/// How an attempt ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Ending {
    /// The step returned, with its copy of the state if it took `&mut S`.
    Done {
        output: Output,
        #[serde(
            default,
            skip_serializing_if = "Option::is_none",
            deserialize_with = "crate::event::present"
        )]
        state: Option<Payload>,
    },
    /// It failed, and is tried again after this delay, if any.
    Failed { error: StepError, retry_in: Option<Duration> },
    /// It was dropped after a long wait, having seen so many replies.
    Unloaded { replies: u32 },
    /// It was dropped. Unless the scheduler asked for that, the call starts again.
    Stopped,
}

/// A `once`, `ask`, `sleep` or `child`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Request {
    /// Remember this value.
    Once(Payload),
    Ask {
        asked: Asked,
        digest: Option<Digest>,
        aliases: Vec<(Name, Name)>,
    },
    Sleep(Duration),
    Child {
        plan: PlanRef,
        limits: Limits,
        input: Payload,
        digest: Option<Digest>,
    },
}

/// The result of a [`Request`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The sleep is over.
    Done,
    /// The `once` value, the answer, or the child's result.
    Value(Payload),
    /// The question's deadline passed.
    Expired,
    /// The child failed.
    Failed(Box<RunError>),
}

/// What the scheduler tells an attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// A request's result. Counts as a reply.
    Reply(Key, Reply),
    /// Its `Emitter` may go on until it has emitted this many items in all. Counts as a reply.
    Room(u32),
    /// It has a worker slot again.
    Go,
    /// Whether this child only waits.
    Resting(Key, bool),
}

/// What the runtime must do.
#[derive(Clone, Debug)]
pub enum Action {
    /// Start an attempt.
    Start(Box<Launch>),
    /// Pass a notice to an attempt.
    Notify(Ticket, Notice),
    /// Drop an attempt, and then report that it has ended.
    Stop(Ticket),
    /// Add an item to the stream.
    Note(Option<Source>, ItemKind),
    /// The same, for the commonest kinds.
    NoteStep(StepNote),
    /// The run is over, and no attempt is left.
    Finish(Outcome),
}

/// All that is needed to make an attempt.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    /// What its reports must carry.
    pub ticket: Ticket,
    /// For a step of a child workflow, the call that supplies that workflow.
    pub parent: Option<Arc<Parent>>,
    /// The step.
    pub step: StepRef,
    /// Its inputs.
    pub args: Args,
    /// The state, if the step takes it and it is not the default.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "crate::event::present")]
    pub state: Option<Payload>,
    /// From 1.
    pub attempt: u32,
    /// The time since the first attempt started.
    pub elapsed: Duration,
    /// The run's random tag, which keeps idempotency keys apart when a run id is used again.
    pub tag: u32,
    /// The `once` values of earlier attempts.
    pub recorded: Seldom<Vec<(Key, Payload)>>,
    /// The run's rules, which say what reports it understands.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: Rules,
    /// All else that earlier attempts did, if anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub past: Option<Box<Past>>,
}

impl Launch {
    /// How the stream names this attempt.
    pub fn source(&self) -> Source {
        Source::new(self.parent.as_deref(), self.step.name.clone(), self.ticket.call, self.attempt)
    }
}

/// How much the notes say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    /// Nobody can read them, so there are none.
    #[default]
    Silent,
    /// They name the events that steps take and return.
    Names,
    /// They carry those events too.
    Payloads,
}

/// Why an input was not applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rejection {
    /// This run never asked that question.
    UnknownQuestion,
    /// The question was answered, has expired, or was withdrawn.
    ClosedQuestion,
    /// The key has that very answer already, which its caller takes as a success.
    Repeated,
    /// No step takes that `External` event.
    NotAccepted,
    /// Too many events or early answers wait already.
    Full,
    /// The run has ended.
    Ended,
    /// The run cannot go on under the new plan, for this reason.
    Refused(String),
}
