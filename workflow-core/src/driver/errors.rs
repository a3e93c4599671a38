//! The checks of answers and events from outside, and why one did not go in. The run is then unchanged.

use std::fmt;

use super::descendants::descendants;
use crate::event::{AnswerType, AnyEvent, Message, Name, Payload, Shape, conforms};
use crate::graph::Graph;
use crate::scheduler::{MAX_WAITING, OpenQuestion, Rejection, RunError};

/// Why an answer was not taken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AnswerError {
    /// This run never put a question with that id.
    Unknown,
    /// The question has been answered, has expired, or was withdrawn.
    Closed,
    /// The answer is not of the type that the question needs.
    #[non_exhaustive]
    WrongType {
        /// The question's stored name.
        question: String,
        /// What does not fit.
        reason: String,
    },
    /// The run has ended or been stopped.
    Ended,
    /// The store failed.
    Run(RunError),
}

impl fmt::Display for AnswerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("unknown question: this run never put one with that id"),
            Self::Closed => {
                f.write_str("the question is no longer open: it was already answered, expired or withdrawn")
            }
            Self::WrongType { question, reason } => {
                write!(f, "wrong type of answer for `{question}`: {reason}")
            }
            Self::Ended => f.write_str("the run has ended"),
            Self::Run(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for AnswerError {}

/// Why an event was not taken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendError {
    /// No step takes it as an `External`.
    #[non_exhaustive]
    NotAccepted {
        /// The event's stored name.
        event: String,
    },
    /// It is not a valid event of its name, or cannot be stored.
    #[non_exhaustive]
    Invalid {
        /// The event's stored name.
        event: String,
        /// What is wrong with it.
        reason: String,
    },
    /// Too many events wait in the run already.
    #[non_exhaustive]
    Full {
        /// How many may.
        limit: usize,
    },
    /// The run has ended or been stopped.
    Ended,
    /// The store failed.
    Run(RunError),
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAccepted { event } => write!(f, "no step takes `External<{event}>`"),
            Self::Invalid { event, reason } => write!(f, "the event is not a valid `{event}`: {reason}"),
            Self::Full { limit } => write!(f, "the run is full: {limit} events wait in it already"),
            Self::Ended => f.write_str("the run has ended"),
            Self::Run(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for SendError {}

impl AnswerError {
    pub(crate) fn of(rejection: &Rejection) -> Self {
        match rejection {
            Rejection::UnknownQuestion => Self::Unknown,
            Rejection::ClosedQuestion => Self::Closed,
            _ => Self::Ended,
        }
    }

    pub(crate) fn wrong_type(question: &OpenQuestion, reason: impl fmt::Display) -> Self {
        Self::WrongType { question: question.event().name().to_owned(), reason: reason.to_string() }
    }

    /// Checks an answer against its question's Rust type if this process knows it, or else against its schema.
    pub(crate) fn check(graph: Graph, question: &OpenQuestion, answer: &Payload) -> Result<(), Self> {
        let mut declared = None;
        let asker = match question.source().child().last() {
            Some(child) => descendants(graph).get(child.workflow()).copied(),
            None => Some(graph),
        };
        if let Some(asker) = asker {
            asker.table.visit_shapes(|shape| match shape {
                Shape::Ask(info, _, codec) if info.answers_to(question.event().name()) => {
                    declared = Some(*codec)
                }
                _ => {}
            });
        }
        let checked = answer.check_nesting().and_then(|()| {
            match (question.answer_type(), declared, answer.as_json()) {
                (AnswerType::Live(codec, _), ..) => codec.check(answer),
                (_, Some(codec), _) => codec.check(answer),
                (AnswerType::Stored(schema), None, Some(json)) => conforms(json, schema),
                // The compiler has matched it to a question of this name.
                (AnswerType::Stored(_), None, None) => Ok(()),
            }
        });
        checked.map_err(|error| Self::wrong_type(question, error))
    }
}

impl SendError {
    pub(crate) fn of(rejection: &Rejection, event: &str) -> Self {
        match rejection {
            Rejection::NotAccepted => Self::NotAccepted { event: event.to_owned() },
            Rejection::Full => Self::Full { limit: MAX_WAITING },
            _ => Self::Ended,
        }
    }

    pub(crate) fn invalid(event: &str, reason: impl fmt::Display) -> Self {
        Self::Invalid { event: event.to_owned(), reason: reason.to_string() }
    }

    /// Checks an event against the `External` step that takes it, and gives it its present name.
    pub(crate) fn check(graph: Graph, event: AnyEvent) -> Result<Message, Self> {
        let mut taken = None;
        graph.table.visit_shapes(|shape| match shape {
            Shape::External(info, codec) if info.answers_to(event.name()) => {
                taken = Some((info.name, *codec))
            }
            _ => {}
        });
        let (name, codec) = taken.ok_or_else(|| Self::of(&Rejection::NotAccepted, event.name()))?;
        let value = event.0.value;
        value
            .check_nesting()
            .and_then(|()| codec.check(&value))
            .map_err(|error| Self::invalid(name, error))?;
        Ok(Message { name: Name::Borrowed(name), value })
    }
}
