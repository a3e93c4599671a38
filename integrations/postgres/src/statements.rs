//! The statements that change runs: one for all the writes of a kind in a group.
//!
//! Each has the store as `$1` and its writes as the table `c`, and gives a row for each write that took effect: the
//! write's number, then a lease's token or a command's number, then whether a lease follows a crash.
//!
//! A row is found by a lateral subquery that locks it, and is then changed by its `ctid`. That leaves the planner no
//! choice which a growing table could make bad. A row that changed since the statement began counts as locked.

use tokio_postgres::types::{ToSql, Type};
use workflow_core::store::{Commit, LogPositions, Record, Topic};
use workflow_engine::store::{clamp, to_micros};

use crate::owner::free;
use crate::session::Query;
use crate::signals;
use crate::writes::{Attempt, Write, ends_lease};

/// As `due_at`, it stands for the run's `updated_at`.
pub const DUE_AT_ONCE: i64 = i64::MIN;

/// `updated_tick` is `updated_at` shifted by this.
pub const TICK_BITS: u32 = 26;

/// Lets the transaction commit without waiting for the disk.
const UNFLUSHED: &str = "set_config('synchronous_commit', 'off', true)";

/// The statements for a group, which has at most one write for each run besides those to its inbox.
pub fn for_group<'a>(me: i64, group: &[Attempt<'a>]) -> Vec<Query<'a>> {
    let (mut posts, mut withdrawals, mut creates, mut claims) = (vec![], vec![], vec![], vec![]);
    let (mut commits, mut releases, mut deletes) = (vec![], vec![], vec![]);
    for &attempt in group {
        match attempt.write {
            Write::Post { .. } if attempt.is_late => {}
            Write::Post { command } => posts.push((attempt, &**command)),
            Write::Withdraw { command } => withdrawals.push((attempt, clamp(*command))),
            Write::Create { workflow, first } => creates.push((attempt, (first, &**workflow))),
            Write::Claim => claims.push((attempt, ())),
            Write::Commit { token, commit } => commits.push((attempt, (commit, *token as i64))),
            Write::Release { token } | Write::ReleaseUnlessHeld { token } => {
                releases.push((attempt, (Some(*token as i64), None)))
            }
            Write::Abandon { write } => releases.push((attempt, (None, Some(*write)))),
            Write::Delete => deletes.push((attempt, ())),
            Write::Wait => {}
        }
    }
    let only = |count: usize| count == group.len();
    let queries = [
        Batch::of(me, &posts).map(|batch| post(me, batch)),
        Batch::of(me, &withdrawals).map(|batch| withdraw(batch, only(withdrawals.len()))),
        Batch::of(me, &creates).map(create),
        Batch::of(me, &claims).map(claim),
        Batch::of(me, &commits).map(commit),
        Batch::of(me, &releases).map(|batch| release(batch, only(releases.len()))),
        Batch::of(me, &deletes).map(delete),
    ];
    queries.into_iter().flatten().collect()
}

/// Writes of one kind, as a table that is sent column by column.
struct Batch<'a, 'w, T> {
    writes: &'w [(Attempt<'a>, T)],
    query: Query<'a>,
    /// Each one's name and parameter.
    columns: Vec<(&'static str, usize)>,
}

const INTEGER: [Type; 2] = [Type::INT8, Type::INT8_ARRAY];
const TEXT: [Type; 2] = [Type::TEXT, Type::TEXT_ARRAY];
const BYTES: [Type; 2] = [Type::BYTEA, Type::BYTEA_ARRAY];
const BOOLEAN: [Type; 2] = [Type::BOOL, Type::BOOL_ARRAY];

impl<'a, 'w, T: Copy> Batch<'a, 'w, T> {
    fn of(me: i64, writes: &'w [(Attempt<'a>, T)]) -> Option<Self> {
        writes.first()?;
        let mut batch = Self { writes, query: Query::new("").with(me, Type::INT8), columns: Vec::new() };
        batch.add("id", TEXT, writes.iter().map(|(attempt, _)| attempt.id));
        batch.add("write", INTEGER, writes.iter().map(|(attempt, _)| attempt.number));
        Some(batch)
    }

    fn add<V>(&mut self, name: &'static str, [one, many]: [Type; 2], values: impl Iterator<Item = V>)
    where
        V: ToSql + Send + Sync + 'a,
    {
        let mut values: Vec<V> = values.collect();
        let parameter = match values.len() {
            1 => self.query.bind(values.remove(0), one),
            _ => self.query.bind(values, many),
        };
        self.columns.push((name, parameter));
    }

    fn column<V: ToSql + Send + Sync + 'a>(
        &mut self,
        name: &'static str,
        kind: [Type; 2],
        value: impl Fn(T) -> V,
    ) {
        self.add(name, kind, self.writes.iter().map(|(_, write)| value(*write)));
    }

    /// The table `c`. A lone write has no arrays to unpack.
    fn table(&self) -> String {
        let names = self.columns.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        let values =
            self.columns.iter().map(|(_, number)| format!("${number}")).collect::<Vec<_>>().join(", ");
        match self.writes.len() {
            1 => format!("(SELECT {values}) AS c ({names})"),
            _ => format!("unnest({values}) AS c ({names})"),
        }
    }

    /// Follows `FROM` or `USING`, and picks each write's run as `r` if it meets `condition`. It never waits for a row.
    fn runs_where(&self, condition: &str, lock: &str) -> String {
        format!(
            "{}, LATERAL (SELECT ctid FROM workflow_runs WHERE id = c.id AND {condition} FOR {lock} SKIP LOCKED) AS l
             WHERE r.ctid = l.ctid",
            self.table()
        )
    }

    fn finish(mut self, sql: String) -> Query<'a> {
        self.query.sql = sql;
        self.query
    }
}

fn seq(record: &Option<Record>) -> Option<i64> {
    record.as_ref().map(|record| clamp(record.seq))
}

fn bytes(record: &Option<Record>) -> Option<&[u8]> {
    record.as_ref().map(|record| &*record.bytes)
}

fn due_at(commit: &Commit) -> Option<i64> {
    let due_at = to_micros(commit.summary?.due_at.filter(|_| !commit.status.is_finished())?);
    Some(if due_at == to_micros(commit.at) { DUE_AT_ONCE } else { due_at })
}

const HOLDER: &str = "CASE WHEN c.status IN ('running', 'waiting') THEN $1 ELSE 0 END";

impl<'a, T: Copy> Batch<'a, '_, (&'a Commit, T)> {
    /// Adds the columns of the commits. Gives the queries that store their records, which follow a query `run` that
    /// yields `c.*` and the run's `number` for each commit that is admitted.
    fn append(&mut self) -> String {
        self.column("status", TEXT, |(commit, _)| commit.status.as_str());
        self.column("at", INTEGER, |(commit, _)| to_micros(commit.at));
        self.column("due_at", INTEGER, |(commit, _)| due_at(commit));
        self.column("asking", BOOLEAN, |(commit, _)| commit.summary.map(|summary| summary.asking));
        self.column("journal_seq", INTEGER, |(commit, _)| seq(&commit.journal));
        self.column("journal", BYTES, |(commit, _)| bytes(&commit.journal));
        self.column("stream_seq", INTEGER, |(commit, _)| seq(&commit.stream));
        self.column("stream", BYTES, |(commit, _)| bytes(&commit.stream));
        let mut sql = String::from(
            ", records AS (
                INSERT INTO workflow_records SELECT number, log, seq, bytes
                FROM run, LATERAL (VALUES (0, journal_seq, journal), (1, stream_seq, stream)) AS new (log, seq, bytes)
                WHERE seq IS NOT NULL)",
        );
        if self.writes.iter().any(|(_, (commit, _))| commit.checkpoint.is_some()) {
            self.column("checkpoint_seq", INTEGER, |(commit, _)| seq(&commit.checkpoint));
            self.column("checkpoint", BYTES, |(commit, _)| bytes(&commit.checkpoint));
            sql += ", checkpoints AS (
                INSERT INTO workflow_checkpoints SELECT number, checkpoint_seq, checkpoint FROM run
                WHERE checkpoint_seq IS NOT NULL
                ON CONFLICT (run) DO UPDATE SET seq = excluded.seq, bytes = excluded.bytes)";
        }
        sql
    }
}

/// `ON CONFLICT` alone would wait for whoever is writing to a run with the same id.
fn create<'a>(mut batch: Batch<'a, '_, (&'a Commit, &'a str)>) -> Query<'a> {
    batch.column("workflow", TEXT, |(_, workflow)| workflow);
    let append = batch.append();
    let sql = format!(
        "WITH new AS (
             SELECT c.*, nextval('workflow_tokens') AS token FROM {}
             WHERE (SELECT true FROM workflow_runs WHERE id = c.id) IS NULL
         ), added AS (
             INSERT INTO workflow_runs (id, workflow, status, created_at, updated_at, owner, held, token, last_write,
                 journal_seq, stream_seq, inbox_token, due_at, holder, updated_tick, asking)
             SELECT id, workflow, status, at, at, $1, true, token, write,
                 journal_seq, stream_seq, token, due_at, {HOLDER}, at >> {TICK_BITS}, asking FROM new AS c
             ON CONFLICT (id) DO NOTHING RETURNING number, token
         ), run AS (SELECT * FROM new JOIN added USING (token)){append}
         SELECT write, token, false FROM run",
        batch.table()
    );
    batch.finish(sql)
}

/// An owner that left in good order has removed its row from `workflow_owners`.
fn claim<'a>(batch: Batch<'a, '_, ()>) -> Query<'a> {
    let condition = format!("{} AND NOT (owner = $1 AND last_write >= c.write)", free());
    let sql = format!(
        "UPDATE workflow_runs AS r
         SET (token, inbox_token) = (SELECT next, next FROM nextval('workflow_tokens') AS next WHERE r.number > 0),
             owner = $1, held = true, last_write = c.write, holder = CASE WHEN finished THEN 0 ELSE $1 END,
             follows_crash = held AND EXISTS (SELECT FROM workflow_owners o WHERE o.id = r.owner)
         FROM {} RETURNING c.write, token, follows_crash",
        batch.runs_where(&condition, "NO KEY UPDATE")
    );
    batch.finish(sql)
}

const MAY_COMMIT: &str = "owner = $1 AND held AND token = c.token AND last_write < c.write
    AND coalesce(c.journal_seq > journal_seq, true) AND coalesce(c.stream_seq > stream_seq, true)
    AND coalesce(journal_seq, -1) >= c.follows_journal AND coalesce(stream_seq, -1) >= c.follows_stream";

fn commit<'a>(mut batch: Batch<'a, '_, (&'a Commit, i64)>) -> Query<'a> {
    batch.column("token", INTEGER, |(_, token)| token);
    batch.column("follows_journal", INTEGER, |(commit, _)| clamp(commit.follows.journal) - 1);
    batch.column("follows_stream", INTEGER, |(commit, _)| clamp(commit.follows.stream) - 1);
    batch.column("is_last", BOOLEAN, |(commit, _)| ends_lease(commit));
    let mut append = batch.append();
    if batch.writes.iter().any(|(_, (commit, _))| commit.trim != LogPositions::default()) {
        batch.column("trim_journal", INTEGER, |(commit, _)| clamp(commit.trim.journal));
        batch.column("trim_stream", INTEGER, |(commit, _)| clamp(commit.trim.stream));
        append += ", trimmed AS (
            DELETE FROM workflow_records WHERE ctid = ANY (ARRAY(
                SELECT old.ctid FROM run, LATERAL (VALUES (0, trim_journal), (1, trim_stream)) AS cut (log, seq),
                LATERAL (SELECT ctid FROM workflow_records WHERE run = number AND log = cut.log AND seq < cut.seq
                         OFFSET 0) AS old)))";
    }
    let writes = batch.writes;
    let verdicts = || {
        writes
            .iter()
            .flat_map(|(attempt, (commit, _))| commit.verdicts.iter().map(|one| (attempt.number, one)))
    };
    if verdicts().next().is_some() {
        let query = &mut batch.query;
        let writes = query.bind(verdicts().map(|(write, _)| write).collect::<Vec<_>>(), Type::INT8_ARRAY);
        let numbers =
            query.bind(verdicts().map(|(_, one)| clamp(one.seq)).collect::<Vec<_>>(), Type::INT8_ARRAY);
        let bytes = query.bind(verdicts().map(|(_, one)| &*one.bytes).collect::<Vec<_>>(), Type::BYTEA_ARRAY);
        append += &format!(
            ", verdicts AS (
                UPDATE workflow_inbox AS i SET command = NULL, verdict = v.bytes, settled_at = now()
                FROM run JOIN unnest(${writes}, ${numbers}, ${bytes}) AS v (write, command, bytes) USING (write),
                LATERAL (SELECT ctid FROM workflow_inbox
                         WHERE run = run.number AND number = v.command AND command IS NOT NULL FOR UPDATE) AS l
                WHERE i.ctid = l.ctid)"
        );
    }
    let sql = format!(
        "WITH run AS (
             UPDATE workflow_runs AS r SET status = c.status, updated_at = c.at, last_write = c.write,
                 journal_seq = coalesce(c.journal_seq, r.journal_seq), stream_seq = coalesce(c.stream_seq, r.stream_seq),
                 due_at = c.due_at, asking = c.asking, updated_tick = c.at >> {TICK_BITS},
                 held = NOT c.is_last, holder = {HOLDER}
             FROM {} RETURNING r.number, c.*){append}
         SELECT write, token, false FROM run",
        batch.runs_where(MAY_COMMIT, "NO KEY UPDATE")
    );
    batch.finish(sql)
}

/// Releases alone need not wait for the disk, since the store repeats those that a crash of the server loses.
fn release<'a>(mut batch: Batch<'a, '_, (Option<i64>, Option<i64>)>, is_alone: bool) -> Query<'a> {
    batch.column("token", INTEGER, |(token, _)| token);
    batch.column("granted_by", INTEGER, |(_, write)| write);
    let condition = "owner = $1 AND held AND (token = c.token OR last_write = c.granted_by)";
    let sql = format!(
        "UPDATE workflow_runs AS r SET held = false, holder = 0 FROM {} RETURNING c.write, r.token, false, {}",
        batch.runs_where(condition, "NO KEY UPDATE"),
        if is_alone { UNFLUSHED } else { "''" }
    );
    batch.finish(sql)
}

fn delete<'a>(batch: Batch<'a, '_, ()>) -> Query<'a> {
    let runs = batch.runs_where(&free(), "UPDATE");
    batch.finish(format!("DELETE FROM workflow_runs AS r USING {runs} RETURNING c.write, token, false"))
}

fn post<'a>(me: i64, mut batch: Batch<'a, '_, &'a [u8]>) -> Query<'a> {
    batch.column("command", BYTES, |command| command);
    let ids = batch.writes.iter().map(|(attempt, _)| attempt.id);
    let notify = signals::notify(&mut batch.query, me, Topic::Commands, ids);
    let sql = format!(
        "INSERT INTO workflow_inbox (run, poster, write, command) SELECT r.number, $1, c.write, c.command
         FROM {}, LATERAL (SELECT number FROM workflow_runs WHERE id = c.id AND (inbox_token = token OR {})
                           FOR KEY SHARE SKIP LOCKED) AS r
         ON CONFLICT DO NOTHING RETURNING write, number, false, ({notify})",
        batch.table(),
        free()
    );
    batch.finish(sql)
}

/// A verdict that a crash of the server brings back does no harm, so removing only verdicts need not wait for the disk.
fn withdraw<'a>(mut batch: Batch<'a, '_, i64>, is_alone: bool) -> Query<'a> {
    batch.column("command", INTEGER, |command| command);
    let sql = format!(
        "WITH run AS (
             SELECT c.*, r.number FROM {}, LATERAL (SELECT number FROM workflow_runs WHERE id = c.id OFFSET 0) AS r
         ), withdrawn AS (
             UPDATE workflow_inbox AS i SET command = NULL, verdict = NULL, settled_at = now()
             FROM run, LATERAL (SELECT ctid, command IS NOT NULL AS was_open FROM workflow_inbox
                                WHERE run = run.number AND number = run.command FOR UPDATE) AS l
             WHERE i.ctid = l.ctid RETURNING was_open
         ) SELECT write, number, false, CASE WHEN NOT EXISTS (SELECT FROM withdrawn WHERE was_open) THEN {} END FROM run",
        batch.table(),
        if is_alone { UNFLUSHED } else { "''" }
    );
    batch.finish(sql)
}
