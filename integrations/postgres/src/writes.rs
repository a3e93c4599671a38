//! The kinds of write, and finding out why one changed nothing.
//!
//! After a lost connection nobody knows whether a statement took effect, or is still about to. So a run's
//! row remembers its owner's latest write number: a write with that number or a lower one changes
//! nothing. Nor does one whose row is locked. A second look tells "done already" from "locked" and "refused".

use tokio_postgres::types::Type;
use tokio_postgres::{Error, Row};
use workflow_core::store::StoreErrorKind::{Conflict, Exists, Fenced, Io, NotFound};
use workflow_core::store::{Commit, LogPositions, Record, StoreError};
use workflow_engine::store::{check_follows, clamp};

use crate::owner::free;
use crate::rows::Failure;
use crate::session::Query;

/// The server answers a message of a gigabyte by closing the connection, which would look like an outage.
pub const MAX_RECORD: usize = 256 << 20;

/// A larger record would hold up the caller's thread, and is left to the server, which compresses none below 2 KB.
pub const LARGEST_PACKED: usize = 64 << 10;

pub enum Write {
    Create {
        workflow: String,
        first: Commit,
    },
    Claim,
    Commit {
        token: u64,
        commit: Commit,
    },
    Release {
        token: u64,
    },
    /// The server says that this store has the lease, but may have lost its release.
    ReleaseUnlessHeld {
        token: u64,
    },
    /// Releases the lease that write number `write` granted, if it did.
    Abandon {
        write: i64,
    },
    Delete,
    Post {
        command: Vec<u8>,
    },
    Withdraw {
        command: u64,
    },
    /// Changes nothing, and is answered once the run's earlier writes are.
    Wait,
}

impl Write {
    pub fn is_release(&self) -> bool {
        matches!(self, Self::Release { .. } | Self::ReleaseUnlessHeld { .. } | Self::Abandon { .. })
    }

    pub fn grants_lease(&self) -> bool {
        matches!(self, Self::Create { .. } | Self::Claim)
    }

    /// Whether it leaves the run's row alone, so that no later write need wait for it.
    pub fn is_to_inbox(&self) -> bool {
        matches!(self, Self::Post { .. } | Self::Withdraw { .. })
    }

    pub fn commit(&self) -> Option<&Commit> {
        match self {
            Self::Create { first: commit, .. } | Self::Commit { commit, .. } => Some(commit),
            _ => None,
        }
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        self.commit().into_iter().flat_map(|commit| {
            [&commit.journal, &commit.stream, &commit.checkpoint]
                .into_iter()
                .flatten()
                .chain(&commit.verdicts)
        })
    }

    fn sizes(&self) -> impl Iterator<Item = usize> {
        let command = if let Self::Post { command } = self { Some(command.len()) } else { None };
        self.records().map(|record| record.bytes.len()).chain(command)
    }

    pub fn size(&self) -> usize {
        self.sizes().sum()
    }

    /// The result of a write for which the server need not be asked.
    pub fn foregone(&self, id: &str) -> Option<Outcome> {
        if let Some(size) = self.sizes().find(|size| *size > MAX_RECORD) {
            return Some(Err(refusal(id, &format!("a record of {size} bytes is over the limit of 256 MiB"))));
        } else if let Some(record) = self.records().find(|record| i64::try_from(record.seq).is_err()) {
            return Some(Err(refusal(id, &format!("record number {} is too large", record.seq))));
        }
        match self {
            Self::Wait => Some(Ok(Done::default())),
            // PostgreSQL's text cannot hold a NUL, so no run has such an id, and the server rejects a new one.
            _ if !id.contains('\0') => None,
            Self::Create { .. } => None,
            write if write.is_release() => Some(Ok(Done::default())),
            _ => Some(Err(Failure::about(id, NotFound))),
        }
    }
}

/// Whether a commit gives its run up. Its journal record is then all that shows that it took effect.
pub fn ends_lease(commit: &Commit) -> bool {
    commit.is_last && commit.status.is_finished() && commit.journal.is_some()
}

fn refusal(id: &str, reason: &str) -> Failure {
    Failure::Refused(StoreError::new(Io, format!("run `{id}` could not be stored: {reason}")))
}

/// What a write that took effect gives.
#[derive(Clone, Copy, Default)]
pub struct Done {
    /// The token of a lease, or the number of a command.
    pub number: i64,
    pub follows_crash: bool,
}

pub type Outcome = Result<Done, Failure>;

/// One try at a write.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub id: &'a str,
    pub write: &'a Write,
    pub number: i64,
    /// Whether an earlier try may have taken effect.
    pub repeated: bool,
    /// Whether the row that such a try may have put in an inbox could be swept before this one arrives.
    pub is_late: bool,
}

/// What a run's row says after a statement changed nothing.
struct Standing {
    mine: bool,
    free: bool,
    lease: Done,
    last_write: i64,
    ends: LogPositions,
    reads_inbox: bool,
    /// The command that this write has posted.
    posted: Option<i64>,
    /// Whether the journal has the record of this write, which is a commit that gave the run up.
    has_record: bool,
}

impl Standing {
    fn read(row: &Row) -> Result<Self, Error> {
        let end = |index| row.try_get(index).map(|last: Option<i64>| last.map_or(0, |last| last as u64 + 1));
        Ok(Self {
            mine: row.try_get(0)?,
            free: row.try_get(1)?,
            lease: Done { number: row.try_get(2)?, follows_crash: row.try_get(3)? },
            last_write: row.try_get(4)?,
            ends: LogPositions::new(end(5)?, end(6)?),
            reads_inbox: row.try_get(7)?,
            posted: row.try_get(8)?,
            has_record: row.try_get(9)?,
        })
    }
}

impl<'a> Attempt<'a> {
    /// The query whose row [`explain`](Self::explain) needs.
    pub fn look(&self, me: i64) -> Query<'a> {
        let sql = format!(
            "SELECT held AND owner = $1, {}, token, follows_crash IS TRUE, last_write, journal_seq, stream_seq,
                 (inbox_token = token) IS TRUE, (SELECT number FROM workflow_inbox WHERE poster = $1 AND write = $3),
                 (SELECT bytes = $5 FROM workflow_records WHERE run = r.number AND log = 0 AND seq = $4) IS TRUE
             FROM workflow_runs r WHERE id = $2",
            free()
        );
        let record = match self.write {
            Write::Commit { commit, .. } if self.repeated && ends_lease(commit) => commit.journal.as_ref(),
            _ => None,
        };
        (Query::new(sql).with(me, Type::INT8).with(self.id, Type::TEXT).with(self.number, Type::INT8))
            .with(record.map(|record| clamp(record.seq)), Type::INT8)
            .with(record.map(|record| &*record.bytes), Type::BYTEA)
    }

    /// Finds out why the write changed nothing, which may be that it had been done already.
    pub fn explain(&self, row: Option<&Row>) -> Outcome {
        let refuse = |kind| Err(Failure::about(self.id, kind));
        let locked = || Err(Failure::Busy("another transaction keeps its row locked".into()));
        let Some(run) = row.map(Standing::read).transpose()? else {
            return match self.write {
                Write::Create { .. } => refuse(Exists),
                Write::Commit { .. } => refuse(Fenced),
                Write::Delete if self.repeated => Ok(Done::default()),
                write if write.is_release() => Ok(Done::default()),
                _ => refuse(NotFound),
            };
        };
        let done = run.mine && run.last_write == self.number;
        let has = |token: &u64| run.mine && run.lease.number == *token as i64;
        match self.write {
            Write::Create { .. } | Write::Claim if done => Ok(run.lease),
            Write::Create { .. } => refuse(Exists),
            Write::Claim | Write::Delete if run.free => locked(),
            Write::Claim | Write::Delete => refuse(Conflict),
            Write::Commit { .. } if run.has_record => Ok(Done::default()),
            Write::Commit { token, .. } if !has(token) => refuse(Fenced),
            Write::Commit { .. } if done => Ok(run.lease),
            Write::Commit { commit, .. } => {
                let is_old =
                    |record: &Option<Record>, end| record.as_ref().is_some_and(|record| record.seq < end);
                if is_old(&commit.journal, run.ends.journal) || is_old(&commit.stream, run.ends.stream) {
                    Err(refusal(self.id, "record numbers must rise"))
                } else {
                    check_follows(self.id, commit, run.ends).map_err(Failure::Refused).and_then(|()| locked())
                }
            }
            Write::Release { token } | Write::ReleaseUnlessHeld { token } if has(token) => locked(),
            Write::Abandon { write } if run.mine && run.last_write == *write => locked(),
            Write::Post { .. } => match run.posted {
                Some(number) => Ok(Done { number, follows_crash: false }),
                None if self.is_late => Err(refusal(
                    self.id,
                    "the server was away for too long, and the command may have gone in",
                )),
                None if run.reads_inbox || run.free => locked(),
                None => refuse(Conflict),
            },
            _ => Ok(Done::default()),
        }
    }
}
