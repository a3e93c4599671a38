//! What goes into a run's lifecycle and what comes out.

use std::sync::Arc;

use crate::commands::{Answer, KeyedAnswer, Posted, Refusal};
use crate::event::Message;
use crate::journal::Loaded;
use crate::scheduler::{
    Id, Launch, Limits, Notice, Outcome, PlanRef, QuestionId, Report, RunError, Source, StepNote, StreamItem,
    Ticket, Time,
};
use crate::store::{Commit, Lease};

/// Something that happened to a run. `C` stands for a caller who awaits a reply.
#[derive(Debug)]
pub enum Input<C> {
    /// The first input of every run that is not refused with [`Stop`](Self::Stop) or [`Fail`](Self::Fail).
    Start(Start),
    /// The run has a place among those that may work at once.
    Admitted,
    /// There is no place now. [`Admitted`](Self::Admitted) follows when there is.
    NoPlace,
    /// An attempt has news.
    Report(Ticket, Report),
    /// An attempt adds an event to the stream.
    Publish(Source, Message),
    /// A caller wants something, and gets exactly one [`Action::Reply`].
    Command(Command, C),
    /// The time of the last [`Action::SetTimer`] has come. That timer is spent, even if this is early.
    Timer,
    /// It is this suspect's turn to start.
    StartSuspect(Id),
    /// The time that the run has used must be brought up to date, for a snapshot.
    UpdateTime,
    /// The reply to [`Action::WakeWriter`].
    WriterReady,
    /// The commit is durable, or has failed. A commit that created the run gives its lease.
    Committed(Result<Option<Lease>, RunError>),
    /// The lease has been given back, or is left to lapse.
    Released,
    /// The reply to [`Action::Load`].
    Loaded(Result<Box<Loaded>, RunError>),
    /// The runner shuts down: nothing more starts, and the run stops once no attempt is at work.
    Shutdown,
    /// Stop now, and stay resumable. A run whose end is decided is left to reach it.
    Stop,
    /// Stop now with this error, and stay resumable.
    Fail(RunError),
    /// A run that was interrupted here has since been taken up and ended so. Its handles are to say that.
    EndedElsewhere(Outcome),
}

/// How a run begins its life in this process.
#[derive(Debug)]
pub enum Start {
    /// It is new.
    New,
    /// It goes on from a snapshot or a store, with all its attempts gone.
    Resume {
        /// The code that it goes on under.
        plan: PlanRef,
        /// The limits that it goes on under.
        limits: Limits,
        /// Whether it is no longer what its journal replays to.
        migrated: bool,
    },
    /// It is taken up only to reach its end: the one that is decided, or else a cancel. That needs no code.
    End,
}

/// What a caller wants of a run.
#[derive(Clone, Debug)]
pub enum Command {
    /// Answer this question.
    Answer(QuestionId, Answer),
    /// Answer the questions with this type and key, now or when they are put.
    AnswerKey(Box<KeyedAnswer>),
    /// Take this event, which has passed [`check_event`](crate::commands::check_event).
    Send(Message),
    /// Cancel the run, unless its end is decided.
    Cancel,
    /// Do what another process has put in the inbox, and commit the verdict with the effect. A run that is
    /// stopping, or has begun its last commit, leaves it there.
    Posted(Box<Posted>),
    /// Only reply, once all that the run knows now is durable.
    AwaitDurable,
}

/// What the runtime must do, in order.
#[derive(Debug)]
pub enum Action<C> {
    /// Ask for a place, and feed [`Input::Admitted`] or [`Input::NoPlace`] before any other input.
    RequestPlace,
    /// Give the place up, if the run has one.
    ReleasePlace,
    /// Start an attempt. Exactly one [`Report::Ended`] must follow.
    Start(Box<Launch>),
    /// Pass a notice to an attempt, if it still exists.
    Notify(Ticket, Notice),
    /// Drop an attempt, and then report its end.
    Stop(Ticket),
    /// Do that for every attempt.
    StopAll,
    /// Show an item to the stream's readers.
    Publish(StreamItem),
    /// The run is no longer [congested](super::Lifecycle::is_congested). Wake the attempts that were held for that.
    ResumePublishers,
    /// Tell a caller how its command went.
    Reply(C, Result<(), Refusal>),
    /// Replace the run's one timer.
    SetTimer(Option<Time>),
    /// Feed [`Input::WriterReady`] soon. The inputs that come before it share one commit.
    WakeWriter,
    /// Write to the store. There is one write at a time.
    Write(Box<Write>),
    /// The run has left memory. Its stream is to be read from the store.
    Unloaded,
    /// Read the run from the store, and feed [`Input::Loaded`].
    Load,
    /// The run is over. No attempt or lease is left.
    Finish(Arc<Outcome>),
}

/// A write to the store.
#[derive(Debug)]
pub enum Write {
    /// Create the run, and feed [`Input::Committed`].
    Create(Commit),
    /// Commit, and feed [`Input::Committed`].
    Commit(Arc<Lease>, Commit),
    /// Give the lease back, and feed [`Input::Released`].
    Release(Lease),
}

/// Takes a run's [`Action`]s as they are decided.
pub trait Actions<C> {
    /// Takes the next action.
    fn push(&mut self, action: Action<C>);

    /// Takes the [`Action::Publish`] of a note, whose item need not be built before somebody reads it.
    fn publish_step(&mut self, seq: u64, at: Time, note: &StepNote) {
        self.push(Action::Publish(note.to_item(seq, at)));
    }
}

impl<C> Actions<C> for Vec<Action<C>> {
    fn push(&mut self, action: Action<C>) {
        Self::push(self, action);
    }
}
