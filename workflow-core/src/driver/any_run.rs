//! What can be done with a run, whatever its workflow.

use std::fmt;
use std::sync::Arc;

use super::live::{Refusal, Shared, Turn};
use super::{AnswerError, Events, SendError, Snapshot};
use crate::event::{AnyEvent, Event, Payload, Question, Stored};
use crate::scheduler::{Input, OpenQuestion, Outcome, QuestionId, RunError, Scheduler};
use crate::store::RunStatus;

/// Watches and steers a run of any workflow. Cheap to clone, and valid after the run's end.
///
/// In a stored run, what a method reports or accepts is durable by the time it returns.
///
/// # Cancel safety
/// Dropping one of its futures never harms the run. An answer, an event or a cancel may have gone in.
#[derive(Clone)]
pub struct AnyRun(pub(super) Arc<Shared>);

impl AnyRun {
    /// The run's id.
    pub fn id(&self) -> &str {
        self.0.id()
    }

    /// Where the run stands. One that was stopped counts as waiting.
    pub fn status(&self) -> RunStatus {
        let core = self.0.lock();
        match (core.outcome(), core.scheduler.as_deref().map(Scheduler::status)) {
            (Some(outcome), _) => outcome.status(),
            (None, Some(RunStatus::Waiting) | None) => RunStatus::Waiting,
            (None, Some(_)) => RunStatus::Running,
        }
    }

    /// How the run ended, if it has.
    pub fn outcome(&self) -> Option<Outcome> {
        self.0.lock().outcome().cloned()
    }

    /// Waits until the run has ended and every one of its steps has been dropped.
    pub async fn finished(&self) -> Outcome {
        self.0.finished().await
    }

    /// The run's stream from its first item. There may be any number of readers, and none slows the run.
    pub fn events(&self) -> Events {
        Events::new(self.0.clone(), 0)
    }

    /// The items numbered above `seq`.
    pub fn events_after(&self, seq: u64) -> Events {
        Events::new(self.0.clone(), seq.saturating_add(1))
    }

    /// The number that the stream's next item will have.
    pub fn next_seq(&self) -> u64 {
        self.0.lock().stream.next_seq()
    }

    /// The open questions, children's included, oldest first. A run that has ended has none.
    ///
    /// If the store fails, the run stops with that as its [`outcome`](Self::outcome), and stays resumable.
    /// [`try_questions`](Self::try_questions) returns the error instead.
    pub async fn questions(&self) -> Vec<OpenQuestion> {
        self.or_stop(self.try_questions().await).unwrap_or_default()
    }

    /// [`questions`](Self::questions), leaving the run alone if the store fails.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn try_questions(&self) -> Result<Vec<OpenQuestion>, RunError> {
        let questions = self.0.read(Scheduler::questions).await?;
        Ok(if self.0.lock().closing.is_some() { Vec::new() } else { questions })
    }

    /// For a method that returns no error: makes the error the run's outcome, so that it is not hidden.
    fn or_stop<T>(&self, result: Result<T, RunError>) -> Option<T> {
        result.map_err(|error| self.0.turn(|turn| turn.close(Outcome::Failed(error)))).ok()
    }

    /// Waits for an open question that it has not given before, through any handle. `None` once the run has ended.
    pub async fn next_question(&self) -> Option<OpenQuestion> {
        loop {
            let (after, seen) = {
                let core = self.0.lock();
                (core.last_question, core.stream.next_seq())
            };
            let found = self.or_stop(self.0.read(|run| run.question_after(after).cloned()).await).flatten();
            let next = self.0.until(|core| match &found {
                _ if core.concluded => Some(Some(None)),
                _ if core.closing.is_some() => None,
                Some(open) if core.last_question == after => {
                    core.last_question = open.id().number();
                    Some(Some(Some(open.clone())))
                }
                // Every question comes with an item, so only then is another look worth taking.
                _ => (core.last_question != after || core.stream.next_seq() > seen).then_some(None),
            });
            if let Some(next) = next.await {
                return next;
            }
        }
    }

    /// Answers an open question.
    ///
    /// # Errors
    /// If the id is unknown, the question is closed or is not a `Q`, or the run has ended. Nothing changes then.
    pub async fn answer<Q: Question>(&self, id: QuestionId, answer: Q::Answer) -> Result<(), AnswerError> {
        let other = |open: &OpenQuestion| {
            (!open.event().is::<Q>()).then(|| format!("it was given as one for `{}`", Q::NAME))
        };
        self.submit_answer(id, Payload::new(answer), other).await
    }

    /// [`answer`](Self::answer), given as JSON.
    ///
    /// # Errors
    /// As for that.
    pub async fn answer_json(&self, id: QuestionId, answer: serde_json::Value) -> Result<(), AnswerError> {
        self.answer_payload(id, Payload::from_json(answer)).await
    }

    pub(crate) async fn answer_payload(&self, id: QuestionId, answer: Payload) -> Result<(), AnswerError> {
        self.submit_answer(id, answer, |_| None).await
    }

    async fn submit_answer(
        &self,
        id: QuestionId,
        answer: Payload,
        objection: impl FnOnce(&OpenQuestion) -> Option<String>,
    ) -> Result<(), AnswerError> {
        let submit = |turn: &mut Turn<'_>| {
            let scheduler = turn.core.scheduler.as_deref().ok_or(AnswerError::Ended)?;
            let open = scheduler.open_question(id).map_err(|rejection| AnswerError::of(&rejection))?.clone();
            if let Some(reason) = objection(&open) {
                return Err(AnswerError::wrong_type(&open, reason));
            }
            AnswerError::check(turn.shared.config.graph, &open, &answer)?;
            turn.apply(Input::Answer { question: id, answer }).map_err(|refusal| match refusal {
                Refusal::Rejected(rejection) => AnswerError::of(&rejection),
                Refusal::Unstorable(error) => AnswerError::wrong_type(&open, error),
                Refusal::Closed => AnswerError::Ended,
            })
        };
        self.0.submit(submit).await.map_err(AnswerError::Run)?
    }

    /// Sends an event to the steps that take `External<E>`.
    ///
    /// # Errors
    /// If no step does, 100,000 events wait already, or the run has ended.
    pub async fn send<E: Event>(&self, event: E) -> Result<(), SendError> {
        self.send_any(AnyEvent::new(event)).await
    }

    /// [`send`](Self::send), for an event whose type is not known while compiling.
    ///
    /// # Errors
    /// As for that, and if the event's JSON does not fit its name.
    pub async fn send_any(&self, event: AnyEvent) -> Result<(), SendError> {
        let event = SendError::check(self.0.config.graph, event)?;
        let name = event.name.clone();
        self.0.submit(|turn| turn.apply(Input::Send(event))).await.map_err(SendError::Run)?.map_err(
            |refusal| match refusal {
                Refusal::Rejected(rejection) => SendError::of(&rejection, &name),
                Refusal::Unstorable(error) => SendError::invalid(&name, error),
                Refusal::Closed => SendError::Ended,
            },
        )
    }

    /// The state as last committed.
    ///
    /// # Errors
    /// If the workflow has no state, its state is not an `S`, or the store fails.
    pub async fn state<S: Stored>(&self) -> Result<S, RunError> {
        super::snapshot::read_state(
            self.0.config.graph.table.state.map(|(info, _)| info.name),
            self.state_payload().await?,
        )
    }

    /// The state as last committed, whatever its type; `None` if the workflow has none.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn state_payload(&self) -> Result<Option<Payload>, RunError> {
        let state = self.0.read(|run| run.state().cloned()).await?;
        Ok(state.or_else(|| self.0.config.graph.table.state.map(|(_, default)| default())))
    }

    /// A copy of the run as it stands, children included. The run goes on.
    ///
    /// # Errors
    /// If the run holds a value that cannot be stored, or the store fails.
    pub async fn snapshot(&self) -> Result<Snapshot, RunError> {
        self.0.turn(|turn| {
            // Brings the time used up to date. A stored run's snapshot matches its journal instead.
            if turn.core.durable.is_none() {
                turn.signal(Input::Tick);
            }
        });
        let config = &self.0.config;
        Snapshot::of(self.id(), &config.name, config.graph, &self.0.read(Scheduler::clone).await?)
    }

    /// Cancels the run, and returns once every one of its steps has been dropped. A run that has ended stays as it is.
    ///
    /// A stored run whose `Run` was dropped is marked cancelled too, so that nothing recovers it.
    /// If the store fails, that is the run's [`outcome`](Self::outcome).
    pub async fn cancel(&self) {
        if matches!(self.cancel_here().await, Outcome::Stopped) {
            self.0.cancel_stopped().await;
        }
    }

    pub(super) async fn cancel_here(&self) -> Outcome {
        let cancel = |turn: &mut Turn<'_>| {
            if turn.core.scheduler.as_ref().is_some_and(|run| run.outcome().is_none()) {
                turn.signal(Input::Cancel);
            }
        };
        self.or_stop(self.0.submit(cancel).await);
        self.0.finished().await
    }

    /// Stops the run once it has no work left and only waits for an `External` event.
    pub(crate) async fn stop_when_idle(self) {
        let idle = |core: &mut super::live::Core| {
            let idle = core.scheduler.as_deref().is_some_and(Scheduler::only_listens);
            (idle || core.closing.is_some()).then_some(idle)
        };
        if self.0.until(idle).await {
            self.0.abandon();
        }
    }

    /// Waits until a store has the run, and reports one that could not begin.
    pub(super) async fn begun(self) -> Result<Self, RunError> {
        self.0.read(|_| ()).await.map(|()| self.clone())
    }
}

impl fmt::Debug for AnyRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("id", &self.id()).field("status", &self.status()).finish_non_exhaustive()
    }
}
