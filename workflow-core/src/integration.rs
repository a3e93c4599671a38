//! The parts of the tokio runtime that this repository's stores, server, agents and Temporal worker share.
//!
//! Not public API: a crate that uses it must pin this one's exact version. All that decides is in `workflow-engine`.

use std::sync::Arc;

use workflow_engine::deployment::Deployment;
use workflow_engine::event::StepError;
use workflow_engine::ext::StepErrorExt;
use workflow_engine::journal::HistoryReader;
use workflow_engine::options::{CheckedOptions, RunOptions};
use workflow_engine::scheduler::{OpenQuestion, Outcome, QuestionId, RunError, Scheduler};

use crate::handles::{AnyRun, AnyRunner, AnyStoredRun};
pub use crate::random::random;
pub use crate::runtime::known_workflows::find as known_workflows;
pub use crate::runtime::within_writer;
pub use crate::step::{Attempt, Code, Invocation, Mailbox, Port, Providers, RunValues, working_timeout};
pub use crate::store::queued_write::{QueuedWrite, Written, thread_stopped};

/// Whether a step failed for lack of a provided value, here or in a child.
pub fn is_not_provided(error: &StepError) -> bool {
    StepError::is_not_provided(error)
}

/// The workflow instance of a runner.
pub fn code(runner: &AnyRunner) -> &Arc<dyn Code> {
    &runner.0.config.code
}

/// The providers of a runner.
pub fn providers(runner: &AnyRunner) -> &Providers {
    &runner.0.config.providers
}

/// The name, plan and limits of a runner.
pub fn deployment(runner: &AnyRunner) -> &Deployment {
    &runner.0.config.deployment
}

/// Takes up the unfinished stored runs whose ids are `wanted` when their turn comes.
pub async fn recover_each(
    runner: &AnyRunner,
    wanted: impl Fn(&str) -> bool,
    mut then: impl FnMut(String, Result<AnyRun, RunError>),
) -> Result<(), RunError> {
    runner.0.recover_each(wanted, |id, run| then(id, run.map(AnyRun))).await
}

/// Reads `limit` entries of a stored run's history, from position `from` on.
pub async fn read_history(
    runner: &AnyRunner,
    id: &str,
    from: u64,
    limit: usize,
) -> Result<HistoryReader, RunError> {
    runner.read_history(id, from, limit).await
}

/// The open question with this id, or with `None` the oldest. It copies no other.
pub async fn question(run: &AnyRun, id: Option<QuestionId>) -> Result<Option<OpenQuestion>, RunError> {
    let open = run.0.read(|run| find_question(run, id)).await?;
    Ok(open.filter(|_| !run.0.lock().lifecycle.phase().is_closed()))
}

/// [`question`], of a run that any process may own.
pub async fn stored_question(
    run: &AnyStoredRun,
    id: Option<QuestionId>,
) -> Result<Option<OpenQuestion>, RunError> {
    run.run.read(|run| find_question(run, id)).await
}

fn find_question(run: &Scheduler, id: Option<QuestionId>) -> Option<OpenQuestion> {
    id.map_or_else(|| run.question_after(None), |id| run.open_question(id).ok()).cloned()
}

/// How a stored run has ended, if it has.
pub async fn stored_outcome(run: &AnyStoredRun) -> Result<Option<Outcome>, RunError> {
    run.run.outcome().await
}

/// `AnyRunner::retry`, which gives the run the provided values of `options`.
pub async fn retry_with(runner: &AnyRunner, id: &str, options: RunOptions) -> Result<AnyRun, RunError> {
    runner.0.retry_with(id, CheckedOptions::new(options, runner.graph())?.provided).await.map(AnyRun)
}

/// Whether a runner has this run going.
pub fn owns(runner: &AnyRunner, id: &str) -> bool {
    runner.0.registry.get(id).is_some()
}

/// How many runs a runner has going. Those that it has given up do not count.
pub fn owned_runs(runner: &AnyRunner) -> usize {
    runner.0.registry.count()
}

/// Waits until a shutdown of the runner has stopped all its runs.
pub async fn drained(runner: &AnyRunner) {
    runner.0.registry.drained.wait().await;
}
