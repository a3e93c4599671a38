//! Listing, checking and pruning a workflow's stored runs.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use tokio::task::JoinError;

use crate::driver::AnyRunner;
use crate::driver::live::clock;
use crate::driver::live::journal::load::{load, stream_end};
use crate::scheduler::RunError;
use crate::store::{RunInfo, RunQuery, RunStatus, StoreErrorKind};

/// How many stored runs are worked on at a time.
const OVERLAP: usize = 64;

/// A stored run that cannot be taken up. It was left as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RefusedRun {
    /// The run's id.
    pub id: String,
    /// Why.
    pub error: RunError,
}

/// Which finished runs to delete.
#[derive(Clone, Debug)]
pub struct Prune(Rule);

#[derive(Clone, Copy, Debug)]
enum Rule {
    OlderThan(Duration),
    KeepLatest(usize),
}

impl Prune {
    /// Those that ended more than `age` ago.
    pub fn older_than(age: Duration) -> Self {
        Self(Rule::OlderThan(age))
    }

    /// All but the `count` that ended last.
    pub fn keep_latest(count: usize) -> Self {
        Self(Rule::KeepLatest(count))
    }
}

impl AnyRunner {
    /// One page of this workflow's stored runs.
    ///
    /// # Errors
    /// If there is no store, or it fails.
    pub async fn list(&self, mut query: RunQuery) -> Result<Vec<RunInfo>, RunError> {
        query.workflows = vec![self.workflow_name().to_owned()];
        Ok(self.needs_store()?.list(&query).await?)
    }

    pub(super) async fn unfinished(&self) -> Result<Vec<RunInfo>, RunError> {
        self.list_all(RunQuery::new().status(RunStatus::Running).status(RunStatus::Waiting)).await
    }

    async fn list_all(&self, query: RunQuery) -> Result<Vec<RunInfo>, RunError> {
        let (mut query, mut runs) = (query.limit(1_000), Vec::new());
        loop {
            let page = self.list(query.clone()).await?;
            let Some(last) = page.last() else { return Ok(runs) };
            query = query.after(last);
            runs.extend(page);
        }
    }

    /// A stored run's summary, if it is a run of this workflow.
    pub(super) async fn info_of(&self, id: &str) -> Result<RunInfo, RunError> {
        let info = self.needs_store()?.info(id).await?;
        if info.workflow != self.workflow_name() {
            return Err(RunError::refused(
                id,
                format!("it is a run of `{}`, not of `{}`", info.workflow, self.workflow_name()),
            ));
        }
        Ok(info)
    }

    /// The unfinished stored runs that could not resume under this code and its migrations.
    ///
    /// It runs nothing, writes nothing and takes no lease, so it is safe beside the program that it is to replace.
    ///
    /// # Errors
    /// If there is no store, or it cannot list the runs.
    pub async fn check_stored(&self) -> Result<Vec<RefusedRun>, RunError> {
        let mut refused = Vec::new();
        let check = |info: RunInfo| {
            let runner = self.clone();
            async move { runner.check_one(&info.id).await.err().map(|error| RefusedRun { id: info.id, error }) }
        };
        overlap(self.unfinished().await?, check, |refusal| refused.extend(refusal)).await?;
        Ok(refused)
    }

    async fn check_one(&self, id: &str) -> Result<(), RunError> {
        let store = &**self.needs_store()?;
        let loaded = load(store, id).await?;
        stream_end(store, id, &loaded).await?;
        // As in `attach`, a run whose end is decided needs no code to reach it.
        if loaded.run.outcome().is_some() { Ok(()) } else { self.fit(id, loaded.run).map(drop) }
    }

    /// Deletes finished runs of this workflow with all their history, and returns how many.
    ///
    /// A runner deletes nothing otherwise. `workflow-server` does, when a client purges a run or reuses its id.
    ///
    /// # Errors
    /// If there is no store, or it fails.
    pub async fn prune(&self, prune: Prune) -> Result<usize, RunError> {
        let finished = RunQuery::new()
            .status(RunStatus::Completed)
            .status(RunStatus::Failed)
            .status(RunStatus::Cancelled);
        let mut runs = self.list_all(finished).await?;
        match prune.0 {
            Rule::OlderThan(age) => {
                let now = SystemTime::from(clock::now());
                runs.retain(|run| now.duration_since(run.updated_at).unwrap_or_default() >= age);
            }
            Rule::KeepLatest(count) => {
                runs.sort_by_key(|run| (run.updated_at, run.number));
                runs.truncate(runs.len().saturating_sub(count));
            }
        }
        let store = self.needs_store()?;
        let delete = |run: RunInfo| {
            let store = store.clone();
            async move {
                // It may have been retried since it was listed.
                if store.info(&run.id).await? == run {
                    store.delete(&run.id).await.map(|()| 1)
                } else {
                    Ok(0)
                }
            }
        };
        let (mut deleted, mut failure) = (0, None);
        overlap(runs, delete, |result| match result {
            Ok(count) => deleted += count,
            // It is being retried, or somebody else has pruned it.
            Err(error) if matches!(error.kind(), StoreErrorKind::Conflict | StoreErrorKind::NotFound) => {}
            Err(error) => drop(failure.get_or_insert(error)),
        })
        .await?;
        failure.map_or(Ok(deleted), |error| Err(error.into()))
    }
}

/// Works on several runs at a time, so that they share commits and round trips. `then` gets the results in order.
pub(super) async fn overlap<F: Future<Output: Send> + Send + 'static>(
    runs: Vec<RunInfo>,
    work: impl Fn(RunInfo) -> F,
    mut then: impl FnMut(F::Output),
) -> Result<(), RunError> {
    let mut tasks = runs.into_iter().map(|run| tokio::spawn(work(run)));
    let mut window: VecDeque<_> = tasks.by_ref().take(OVERLAP).collect();
    while let Some(task) = window.pop_front() {
        match task.await.map_err(JoinError::try_into_panic) {
            Ok(result) => then(result),
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            Err(Err(_)) => return Err(RunError::Stopped),
        }
        window.extend(tasks.next());
    }
    Ok(())
}
