//! The queue of writes: whatever arrived during one transaction goes into the next.
//!
//! A write whose row is locked is set aside and tried again. Only later writes to the same run wait for it.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};
use workflow_core::__integration::Written;
use workflow_core::store::{Lease, StoreError, StoreErrorKind};

use crate::link::Link;
use crate::owner::Owner;
use crate::rows::Failure;
use crate::service::Releasing;
use crate::session::Session;
use crate::signals::Signals;
use crate::statements;
use crate::writes::{Attempt, Done, Outcome, Write, ends_lease};

const MAX_GROUP: usize = 256;

/// A write that would take a group past this many bytes waits for the next.
const MAX_GROUP_BYTES: usize = 8 << 20;

/// Numbers the writes of all stores in the process.
static LAST_NUMBER: AtomicI64 = AtomicI64::new(0);

const RELEASE_RETRY: Duration = Duration::from_secs(1);

/// How long a claim or a deletion waits for a locked row. `recover` takes up runs in order, so this is short.
const CLAIM_PATIENCE: Duration = Duration::from_secs(2);

/// How long a row is locked before the writer looks who has it, and how often it looks again.
const STALE_CHECK: Duration = Duration::from_millis(250);

/// How long a post that may have taken effect is repeated: half of the time for which its row is surely kept.
const POST_PATIENCE: Duration = Duration::from_secs(300);

/// Who waits for a write.
pub enum Reply {
    Nobody,
    Written(oneshot::Sender<Written>),
    /// For the number of a command.
    Posted(oneshot::Sender<Result<u64, StoreError>>),
}

pub struct Job {
    pub id: String,
    write: Write,
    reply: Reply,
    /// Rises with each write of this store, and stays the same when one is repeated. 0 until the first try.
    number: i64,
    /// How many of its tries may have taken effect.
    sent: AtomicU32,
    /// By the wall clock, which also counts the time that the machine was suspended.
    queued_at: SystemTime,
    locked: Option<Locked>,
    /// Lasts until a release has been tried.
    pub releasing: Option<Releasing>,
}

#[derive(Clone, Copy)]
struct Locked {
    since: Instant,
    retry_at: Instant,
}

impl Job {
    pub fn new(id: String, write: Write, reply: Reply) -> Self {
        let (sent, queued_at) = (AtomicU32::new(0), SystemTime::now());
        Self { id, write, reply, number: 0, sent, queued_at, locked: None, releasing: None }
    }
}

struct Writer<'a> {
    link: Link,
    signals: &'a Signals,
    queue: VecDeque<Job>,
    /// Releases that failed, and are still to be made.
    owed: Vec<Job>,
    /// The token of each run whose lease has been handed out and has not come back.
    held: HashMap<String, u64>,
    last_stale_check: Instant,
}

pub async fn run(link: Link, signals: &Signals, mut jobs: mpsc::UnboundedReceiver<Job>) {
    let (queue, owed, held) = Default::default();
    let mut writer = Writer { link, signals, queue, owed, held, last_stale_check: Instant::now() };
    loop {
        let group = writer.take_group();
        if group.is_empty() {
            let next = match writer.next_retry() {
                Some(at) => timeout_at(at, jobs.recv()).await,
                None => Ok(jobs.recv().await),
            };
            match next {
                Ok(None) => return,
                next => writer.queue.extend(next.ok().flatten()),
            }
        } else {
            writer.write(group).await;
            writer.end_stale_sessions().await;
            if jobs.is_empty() {
                continue;
            }
        }
        writer.queue.extend(std::iter::from_fn(|| jobs.try_recv().ok()));
        writer.owed.drain(..).for_each(|job| writer.queue.push_front(job));
    }
}

impl Writer<'_> {
    /// The first write of each run, if that is due: a group's writes are made together, and repeated together.
    fn take_group(&mut self) -> Vec<Job> {
        let (mut group, mut later, mut runs, now) = (Vec::new(), Vec::new(), HashSet::new(), Instant::now());
        let mut bytes = 0;
        while group.len() < MAX_GROUP
            && let Some(mut job) = self.queue.pop_front()
        {
            let must_wait = runs.contains(&job.id) || job.locked.is_some_and(|locked| locked.retry_at > now);
            if !must_wait {
                if matches!(job.write, Write::ReleaseUnlessHeld { token } if self.holds(&job.id, token)) {
                    continue;
                } else if let Some(outcome) = job.write.foregone(&job.id) {
                    self.settle(job, outcome);
                    continue;
                }
                bytes += job.write.size();
                if bytes > MAX_GROUP_BYTES && !group.is_empty() {
                    later.push(job);
                    break;
                } else if job.number == 0 {
                    job.number = LAST_NUMBER.fetch_add(1, Relaxed) + 1;
                }
            }
            if !job.write.is_to_inbox() {
                runs.insert(job.id.clone());
            }
            if must_wait { later.push(job) } else { group.push(job) }
        }
        later.into_iter().rev().for_each(|job| self.queue.push_front(job));
        group
    }

    fn holds(&self, id: &str, token: u64) -> bool {
        self.held.get(id) == Some(&token)
    }

    /// A job that is due, but waits behind another of its run, does not count.
    fn next_retry(&self) -> Option<Instant> {
        let mut runs = HashSet::new();
        let first = self.queue.iter().filter(|job| match job.write.is_to_inbox() {
            true => !runs.contains(&job.id),
            false => runs.insert(&job.id),
        });
        let locked = first.filter_map(|job| job.locked);
        let owed = self.owed.first().map(|_| Instant::now() + RELEASE_RETRY);
        locked.map(|locked| locked.retry_at).chain(owed).min()
    }

    /// Answers each job, or puts it back in the queue.
    async fn write(&mut self, group: Vec<Job>) {
        let deadline = self.link.deadline();
        let mut groups = VecDeque::from([group]);
        while let Some(group) = groups.pop_front() {
            match self.link.persist(deadline, |db| transact(db, &self.link.server.me, &group)).await {
                Ok(results) => {
                    group.into_iter().zip(results).for_each(|(job, result)| self.settle(job, result))
                }
                Err(away @ Failure::Away(_)) => {
                    // Those in the queue have waited as long as the group has.
                    let all = group.into_iter().chain(groups.into_iter().flatten());
                    return all.chain(std::mem::take(&mut self.queue)).for_each(|job| self.fail(job, &away));
                }
                // One run may be at fault.
                Err(_) if group.len() > 1 => groups.extend(group.into_iter().map(|job| vec![job])),
                Err(failure) => group.into_iter().for_each(|job| self.settle(job, Err(failure.clone()))),
            }
        }
    }

    fn settle(&mut self, mut job: Job, outcome: Outcome) {
        let busy = match outcome {
            Ok(done) => {
                self.signals.announce(&job.id, &job.write);
                return self.answer(job, Ok(done));
            }
            Err(Failure::Refused(error)) => return self.answer(job, Err(error)),
            Err(busy @ Failure::Busy(_)) => busy,
            Err(failure) => return self.fail(job, &failure),
        };
        let now = Instant::now();
        let since = job.locked.map_or(now, |locked| locked.since);
        if matches!(job.write, Write::Claim | Write::Delete) && now - since >= CLAIM_PATIENCE {
            let conflict = Failure::about(&job.id, StoreErrorKind::Conflict);
            self.fail(job, &conflict);
        } else if now - since >= self.link.server.reconnect_timeout {
            self.fail(job, &busy);
        } else {
            let pause = (now - since).clamp(Duration::from_millis(2), STALE_CHECK);
            job.locked = Some(Locked { since, retry_at: now + pause });
            self.queue.push_front(job);
        }
    }

    async fn end_stale_sessions(&mut self) {
        // Jobs that are set aside go to the front.
        let mut locked = self.queue.iter().take(MAX_GROUP).filter_map(|job| job.locked);
        if self.last_stale_check.elapsed() < STALE_CHECK
            || !locked.any(|job| job.since.elapsed() >= STALE_CHECK)
        {
            return;
        }
        let (me, Some(mark)) = (&self.link.server.me, self.link.mark) else { return };
        let tables = ["workflow_runs", "workflow_inbox"];
        let ended =
            self.link.once(self.link.deadline(), async |db| me.end_stale_sessions(&db, mark, &tables).await);
        if let Err(failure) = ended.await {
            tracing::warn!(error = %failure.explain("could not end the session that keeps a run locked"));
        }
        self.last_stale_check = Instant::now();
    }

    fn fail(&mut self, job: Job, failure: &Failure) {
        if job.write.grants_lease() && job.sent.load(Relaxed) > 0 {
            // It may have taken effect, and our heartbeat would then hold the run for ever.
            self.owed.push(Job::new(job.id.clone(), Write::Abandon { write: job.number }, Reply::Nobody));
        }
        let error = failure.explain(&format!("run `{}` could not be written to PostgreSQL", job.id));
        self.answer(job, Err(error));
    }

    fn answer(&mut self, job: Job, result: Result<Done, StoreError>) {
        drop(job.releasing);
        let lease = result.as_ref().ok().filter(|_| job.write.grants_lease());
        let lease = lease.map(|done| Lease::new(&job.id, done.number as u64).after_crash(done.follows_crash));
        match (&job.write, &lease) {
            (_, Some(lease)) => drop(self.held.insert(lease.id.clone(), lease.token)),
            (Write::Release { token }, _) if self.holds(&job.id, *token) => drop(self.held.remove(&job.id)),
            (Write::Commit { token, commit }, _)
                if result.is_ok() && ends_lease(commit) && self.holds(&job.id, *token) =>
            {
                self.held.remove(&job.id);
            }
            _ => {}
        }
        let failed = result.is_err();
        let uncollected = match job.reply {
            Reply::Nobody => None,
            Reply::Written(sender) => {
                sender.send(result.map(|_| lease)).err().and_then(|unsent| unsent.ok()?)
            }
            Reply::Posted(sender) => return drop(sender.send(result.map(|done| done.number as u64))),
        };
        if let Some(Lease { token, .. }) = uncollected {
            self.queue.push_front(Job::new(job.id, Write::Release { token }, Reply::Nobody));
        } else if failed && job.write.is_release() {
            self.owed.push(Job::new(job.id, job.write, Reply::Nobody));
        }
    }
}

/// Gives each job's outcome, unless the whole transaction failed.
async fn transact(db: Arc<Session>, owner: &Owner, group: &[Job]) -> Result<Vec<Outcome>, Failure> {
    let me = owner.id;
    let attempts = group.iter().map(|Job { id, write, number, sent, queued_at, .. }| {
        let repeated = sent.fetch_add(1, Relaxed) > 0;
        let is_late = repeated && queued_at.elapsed().is_ok_and(|age| age > POST_PATIENCE);
        Attempt { id, write, number: *number, repeated, is_late }
    });
    let attempts: Vec<_> = attempts.collect();
    let changes = db.run(&statements::for_group(me, &attempts)).await.and_then(|rows| {
        let change = |row: &tokio_postgres::Row| {
            Ok((row.try_get(0)?, Done { number: row.try_get(1)?, follows_crash: row.try_get(2)? }))
        };
        rows.iter().flatten().map(change).collect::<Result<HashMap<i64, Done>, Failure>>()
    });
    for job in group {
        let surely_failed = match &changes {
            Ok(changes) => !changes.contains_key(&job.number),
            Err(failure) => !matches!(failure, Failure::Away(_)),
        };
        job.sent.fetch_sub(surely_failed.into(), Relaxed);
    }
    let changes = changes?;
    let unchanged = attempts.iter().filter(|attempt| !changes.contains_key(&attempt.number));
    let looks: Vec<_> = unchanged.map(|attempt| attempt.look(me)).collect();
    let mut rows = if looks.is_empty() { Vec::new() } else { db.run(&looks).await? }.into_iter();
    let outcome = |attempt: &Attempt| match changes.get(&attempt.number) {
        Some(done) => Ok(*done),
        None => attempt.explain(rows.next().unwrap_or_default().first()),
    };
    let outcomes: Vec<_> = attempts.iter().map(outcome).collect();
    // A session that was ended while it waited for a standby leaves its commit visible. A new write waits again.
    if attempts.iter().zip(&outcomes).any(|(attempt, outcome)| attempt.repeated && outcome.is_ok()) {
        owner.beat(&db).await?;
    }
    Ok(outcomes)
}
