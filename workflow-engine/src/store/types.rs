//! What goes into a store and comes out of it.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// The right to write to one run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// The run.
    pub id: String,
    /// The fencing token.
    pub token: u64,
    /// Whether the run's last owner died while it held the run. A store that cannot tell says no.
    pub follows_crash: bool,
}

impl Lease {
    /// A lease on run `id`.
    pub fn new(id: impl Into<String>, token: u64) -> Self {
        Self { id: id.into(), token, follows_crash: false }
    }

    /// Sets [`follows_crash`](#structfield.follows_crash).
    #[must_use]
    pub fn after_crash(self, follows_crash: bool) -> Self {
        Self { follows_crash, ..self }
    }
}

/// One of a run's two logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Log {
    /// The scheduler's inputs.
    Journal,
    /// The items of the event stream.
    Stream,
}

/// A numbered piece of a log, or a checkpoint. Numbers rise, and may have gaps.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its number.
    pub seq: u64,
    /// Its content, which only the runtime reads.
    pub bytes: Vec<u8>,
}

impl Record {
    /// A record numbered `seq`.
    pub fn new(seq: u64, bytes: impl Into<Vec<u8>>) -> Self {
        Self { seq, bytes: bytes.into() }
    }
}

/// What is written to a run in one transaction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Commit {
    /// The run's status from now on.
    pub status: RunStatus,
    /// The run's `updated_at` from now on. Stores keep it to the microsecond.
    pub at: SystemTime,
    /// A record to add to the journal.
    pub journal: Option<Record>,
    /// A record to add to the stream.
    pub stream: Option<Record>,
    /// A checkpoint that replaces the one before.
    pub checkpoint: Option<Record>,
    /// How far the writer knows the logs to reach. If one ends short of that, the store has lost commits, and must
    /// refuse this one. A store that can never lose a commit may ignore it.
    pub follows: LogPositions,
    /// The earlier records that are no longer wanted. A store that ignores it only keeps more.
    pub trim: LogPositions,
    /// What the run waits for from now on, if the writer says. Only a shared store keeps it.
    pub summary: Option<Summary>,
    /// The verdicts on commands of the run's inbox, each under its command's number. Only a shared store has any.
    pub verdicts: Vec<Record>,
    /// Whether only the release of its lease will follow. A store may then give the run up in the same transaction.
    pub is_last: bool,
}

/// What a store must know of a run to find it without reading it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// When it next needs a process: its next deadline, or the time of the commit if it has work to do.
    pub due_at: Option<SystemTime>,
    /// Whether it has an open question, in a child or not.
    pub asking: bool,
}

impl Summary {
    /// A summary with these fields.
    pub fn new(due_at: Option<SystemTime>, asking: bool) -> Self {
        Self { due_at, asking }
    }
}

/// A place in each of a run's logs, which stands for the records that are numbered below it. 0 stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogPositions {
    /// The place in the journal.
    pub journal: u64,
    /// The place in the stream.
    pub stream: u64,
}

impl LogPositions {
    /// These places.
    pub fn new(journal: u64, stream: u64) -> Self {
        Self { journal, stream }
    }
}

impl Commit {
    /// A commit that only sets the status.
    pub fn new(status: RunStatus, at: SystemTime) -> Self {
        let (journal, stream, checkpoint, follows, trim, summary, verdicts) = Default::default();
        Self { status, at, journal, stream, checkpoint, follows, trim, summary, verdicts, is_last: false }
    }
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    /// It has work to do.
    Running,
    /// It only waits: for an answer, an event or a timer.
    Waiting,
    /// It has a result.
    Completed,
    /// It failed or timed out.
    Failed,
    /// It was cancelled.
    Cancelled,
}

impl RunStatus {
    const ALL: [Self; 5] = [Self::Running, Self::Waiting, Self::Completed, Self::Failed, Self::Cancelled];

    /// Whether the run has ended.
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting)
    }

    /// The status in lower case, as stores write it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    /// The reverse of [`as_str`](Self::as_str).
    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.as_str() == text)
    }
}

/// The summary of a stored run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunInfo {
    /// The run's id.
    pub id: String,
    /// The name of its workflow.
    pub workflow: String,
    /// Its place in the order of creation, never reused; the cursor for paging.
    pub number: u64,
    /// Where it stands.
    pub status: RunStatus,
    /// When it started.
    pub created_at: SystemTime,
    /// When it was last written to.
    pub updated_at: SystemTime,
}

impl RunInfo {
    /// A summary with these fields.
    pub fn new(
        id: impl Into<String>,
        workflow: impl Into<String>,
        number: u64,
        status: RunStatus,
        created_at: SystemTime,
        updated_at: SystemTime,
    ) -> Self {
        Self { id: id.into(), workflow: workflow.into(), number, status, created_at, updated_at }
    }
}

/// Which runs to list. A run must pass every filter that is set.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunQuery {
    /// Only runs of these workflows; empty means all.
    pub workflows: Vec<String>,
    /// Only runs with one of these statuses; empty means all.
    pub statuses: Vec<RunStatus>,
    /// Only runs last written to before this time.
    pub updated_before: Option<SystemTime>,
    /// Only runs last written to at or after this time. Only a shared store is given this and the next two.
    pub updated_after: Option<SystemTime>,
    /// Only runs whose ids begin with this text.
    pub id_prefix: Option<String>,
    /// Only runs whose [`Summary`] says that they have an open question.
    pub asking: bool,
    /// Only runs that come after this [`RunInfo::number`] in the listing's order.
    pub after: Option<u64>,
    /// Whether the order is reversed.
    pub newest_first: bool,
    /// The most runs to return; 100 by default.
    pub limit: usize,
}

impl Default for RunQuery {
    fn default() -> Self {
        let (workflows, statuses, updated_before, updated_after, id_prefix, asking, after, newest_first) =
            Default::default();
        Self {
            workflows,
            statuses,
            updated_before,
            updated_after,
            id_prefix,
            asking,
            after,
            newest_first,
            limit: 100,
        }
    }
}

impl RunQuery {
    /// The first 100 runs, oldest first.
    pub fn new() -> Self {
        Self::default()
    }

    /// Admits the runs of this workflow. May be repeated. A runner's `list` sets it to the runner's own.
    #[must_use]
    pub fn workflow(mut self, name: impl Into<String>) -> Self {
        self.workflows.push(name.into());
        self
    }

    /// Admits runs with this status. May be repeated.
    #[must_use]
    pub fn status(mut self, status: RunStatus) -> Self {
        self.statuses.push(status);
        self
    }

    /// Admits only runs last written to before `time`.
    #[must_use]
    pub fn updated_before(self, time: SystemTime) -> Self {
        Self { updated_before: Some(time), ..self }
    }

    /// Admits only runs last written to at or after `time`.
    #[must_use]
    pub fn updated_after(self, time: SystemTime) -> Self {
        Self { updated_after: Some(time), ..self }
    }

    /// Admits only runs whose ids begin with `prefix`, in which no character is special.
    #[must_use]
    pub fn id_prefix(self, prefix: impl Into<String>) -> Self {
        Self { id_prefix: Some(prefix.into()), ..self }
    }

    /// Admits only runs that have an open question.
    #[must_use]
    pub fn asking(self) -> Self {
        Self { asking: true, ..self }
    }

    /// Continues after `run`, the last of the previous page.
    #[must_use]
    pub fn after(self, run: &RunInfo) -> Self {
        Self { after: Some(run.number), ..self }
    }

    /// Reverses the order.
    #[must_use]
    pub fn newest_first(self) -> Self {
        Self { newest_first: true, ..self }
    }

    /// Sets the size of a page.
    #[must_use]
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Whether a run passes the filters other than `asking`, wherever it stands in the order.
    pub(crate) fn matches(&self, run: &RunInfo) -> bool {
        (self.workflows.is_empty() || self.workflows.contains(&run.workflow))
            && (self.statuses.is_empty() || self.statuses.contains(&run.status))
            && self.updated_before.is_none_or(|time| run.updated_at < time)
            && self.updated_after.is_none_or(|time| run.updated_at >= time)
            && self.id_prefix.as_ref().is_none_or(|prefix| run.id.starts_with(prefix))
    }
}

impl std::fmt::Display for RunStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.as_str())
    }
}
