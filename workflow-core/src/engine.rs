//! The scheduler, the attempt runner, the checks and some helpers, for the other crates of this repository.
//!
//! Not public API: a crate that uses it must pin this one's exact version.

#![allow(missing_docs)]

use std::fmt::Display;
use std::sync::Arc;

use serde_json::Value;

pub use crate::driver::{Start, random, read_state, within_writer};
pub use crate::event::{AnswerType, Arg, Asked, Digest, Gather, List, Message, Output};
pub use crate::scheduler::{
    Action, Detail, Ending, Id, Input, Key, KeyKind, Launch, Limits, Notice, PlanRef, Rejection, Reply,
    Report, Request, Scheduler, Ticket, Time,
};
pub use crate::step::{Attempt, Code, Mailbox, Port};
pub use crate::store::support::*;
use crate::{
    AnswerError, AnyEvent, AnyRun, AnyRunner, Graph, HistoryEntry, ItemKind, OpenQuestion, Outcome, Payload,
    RunError, RunOptions, RunStatus, SendError, Source, StreamItem,
};

/// The workflow, its plan and its limits.
pub fn parts(runner: &AnyRunner) -> (Arc<dyn Code>, PlanRef, Limits) {
    runner.parts()
}

pub async fn recover_each(
    runner: &AnyRunner,
    wanted: impl Fn(&str) -> bool,
    then: impl FnMut(String, Result<AnyRun, RunError>),
) -> Result<(), RunError> {
    runner.recover_each(wanted, then).await
}

pub fn check_input(runner: &AnyRunner, input: Value) -> Result<Payload, RunError> {
    runner.check_input(input)
}

pub fn check_options(options: RunOptions, graph: Graph) -> Result<Start, RunError> {
    options.check(graph)
}

pub fn check_answer(graph: Graph, question: &OpenQuestion, answer: &Payload) -> Result<(), AnswerError> {
    AnswerError::check(graph, question, answer)
}

pub fn check_event(graph: Graph, event: AnyEvent) -> Result<Message, SendError> {
    SendError::check(graph, event)
}

pub fn answer_rejected(rejection: &Rejection) -> AnswerError {
    AnswerError::of(rejection)
}

pub fn wrong_answer(question: &OpenQuestion, reason: impl Display) -> AnswerError {
    AnswerError::wrong_type(question, reason)
}

pub fn event_rejected(rejection: &Rejection, event: &str) -> SendError {
    SendError::of(rejection, event)
}

pub fn invalid_event(event: &str, reason: impl Display) -> SendError {
    SendError::invalid(event, reason)
}

pub fn id_taken(id: impl Into<String>) -> RunError {
    RunError::id_taken(id)
}

pub fn invalid(reason: impl Into<String>) -> RunError {
    RunError::invalid(reason)
}

pub fn aborted(reason: impl Into<String>) -> RunError {
    RunError::Aborted { reason: reason.into() }
}

pub fn stream_item(seq: u64, at: Time, source: Option<Source>, kind: ItemKind) -> StreamItem {
    StreamItem::new(seq, at, source, kind)
}

/// The entry in the journal's own format.
pub fn entry_json(entry: &HistoryEntry) -> &Value {
    entry.json()
}

pub fn status_of(outcome: &Outcome) -> RunStatus {
    outcome.status()
}
