//! The store's thread: its start, its work and its end.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc as blocking};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::Row;
use tokio_postgres::types::Type;
use workflow_core::__integration::{Written, thread_stopped};
use workflow_core::store::{StoreError, StoreErrorKind};

use crate::heartbeat;
use crate::link::{Link, Server};
use crate::owner::Mark;
use crate::rows::Failure;
use crate::session::Query;
use crate::signals::Signals;
use crate::writer::{self, Job, Reply};
use crate::writes::Write;

const FAREWELL: Duration = Duration::from_secs(2);

/// How long a read waits for this store's releases, one of which may be held up by a locked row.
const RELEASE_PATIENCE: Duration = Duration::from_millis(500);

pub struct Service {
    /// The store's id as an owner.
    pub me: i64,
    pub signals: Arc<Signals>,
    runtime: Handle,
    reads: Arc<Link>,
    /// Those whose releases are queued.
    releases: Leases,
    /// The leases that a last commit has ended, until their owners release them.
    pub ended: Leases,
    // Fields drop in order: the queue closes, which ends the thread, which is then waited for.
    writes: mpsc::UnboundedSender<Job>,
    _end: End,
}

/// Leases by their runs and tokens. Runs that were claimed together have the same token.
#[derive(Clone, Default)]
pub struct Leases(Arc<Mutex<HashSet<(String, u64)>>>);

impl Leases {
    pub fn lock(&self) -> MutexGuard<'_, HashSet<(String, u64)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Counts a release as queued until it is dropped.
pub struct Releasing(Leases, (String, u64));

impl Drop for Releasing {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

/// The thread drops the sender when it is done.
struct End(Mutex<blocking::Receiver<()>>);

impl Drop for End {
    fn drop(&mut self) {
        if let Ok(end) = self.0.get_mut() {
            let _ = end.recv_timeout(FAREWELL);
        }
    }
}

type Started = Result<(Handle, Arc<Link>), StoreError>;

/// When a store first connects.
#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    Now,
    InTheBackground,
}

impl Service {
    /// `resolve` may block, so it runs on the new thread.
    pub async fn start(
        resolve: impl FnOnce() -> Result<Server, StoreError> + Send + 'static,
        opening: Opening,
    ) -> Result<Self, StoreError> {
        let (writes, jobs) = mpsc::unbounded_channel();
        let own_writes = writes.downgrade();
        let signals = Arc::<Signals>::default();
        let own_signals = signals.clone();
        let (started, start) = oneshot::channel();
        let (alive, end) = blocking::channel();
        let failed =
            |error| StoreError::new(StoreErrorKind::Io, format!("cannot start the store's thread: {error}"));
        let thread = std::thread::Builder::new().name("postgres-store".into()).spawn(move || {
            match Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    runtime.block_on(serve(resolve(), opening, started, jobs, own_writes, &own_signals))
                }
                Err(error) => drop(started.send(Err(failed(error)))),
            }
            drop(alive);
        });
        thread.map_err(failed)?;
        let (runtime, reads) = start.await.map_err(|_| thread_stopped())??;
        let (me, (releases, ended)) = (reads.server.me.id, Default::default());
        Ok(Self { me, signals, runtime, reads, releases, ended, writes, _end: End(Mutex::new(end)) })
    }

    /// If the thread is gone, so is the job's reply, and the wait for that reports it.
    fn queue(&self, job: Job) {
        let _ = self.writes.send(job);
    }

    pub fn write(&self, id: &str, write: Write) -> oneshot::Receiver<Written> {
        let (reply, result) = oneshot::channel();
        let token = if let Write::Release { token } = write { Some(token) } else { None };
        let mut job = Job::new(id.to_owned(), write, Reply::Written(reply));
        if let Some(token) = token {
            self.releases.lock().insert((id.to_owned(), token));
            job.releasing = Some(Releasing(self.releases.clone(), (id.to_owned(), token)));
        }
        self.queue(job);
        result
    }

    pub async fn post(&self, id: &str, command: Vec<u8>) -> Result<u64, StoreError> {
        let (reply, number) = oneshot::channel();
        self.queue(Job::new(id.to_owned(), Write::Post { command }, Reply::Posted(reply)));
        number.await.map_err(|_| thread_stopped())?
    }

    /// Lets the releases that are queued, of one run or of all, take effect before a read of who owns what.
    pub async fn await_releases(&self, id: Option<&str>) {
        let ids: Vec<_> = self
            .releases
            .lock()
            .iter()
            .map(|(queued, _)| queued)
            .filter(|queued| id.is_none_or(|id| id == *queued))
            .cloned()
            .collect();
        if !ids.is_empty() {
            let waits = join_all(ids.iter().map(|id| self.write(id, Write::Wait)));
            let _ = self.runtime.spawn(async { timeout(RELEASE_PATIENCE, waits).await }).await;
        }
    }

    pub async fn query(&self, query: Query<'static>) -> Result<Vec<Row>, StoreError> {
        let link = self.reads.clone();
        let task = self.runtime.spawn(async move { read(&link, &query).await });
        task.await
            .map_err(|_| thread_stopped())?
            .map_err(|failure| failure.explain("cannot read from PostgreSQL"))
    }
}

async fn read(link: &Link, query: &Query<'_>) -> Result<Vec<Row>, Failure> {
    link.persist(link.deadline(), |db| async move { db.run_one(query).await }).await
}

async fn serve(
    server: Result<Server, StoreError>,
    opening: Opening,
    started: oneshot::Sender<Started>,
    jobs: mpsc::UnboundedReceiver<Job>,
    writes: mpsc::WeakUnboundedSender<Job>,
    signals: &Arc<Signals>,
) {
    let server = match server {
        Ok(server) => Arc::new(server),
        Err(error) => return drop(started.send(Err(error))),
    };
    let (pulse, doubt) = (Link::new(&server, Some(Mark::Heartbeat)), Notify::new());
    let (reads, listener) = (Arc::new(Link::new(&server, None)), Link::new(&server, None));
    if opening == Opening::Now
        && let Err(failure) = pulse.connection(pulse.deadline()).await
    {
        return drop(started.send(Err(failure.explain("cannot open the PostgreSQL store"))));
    }
    let _ = started.send(Ok((Handle::current(), reads.clone())));

    // In a task of its own, a write wakes nothing else, and the runtime does not first ask the system for news.
    let (link, heard) = (Link::new(&server, Some(Mark::Writer)), signals.clone());
    tokio::select! {
        _ = tokio::spawn(async move { writer::run(link, &heard, jobs).await }) => {}
        () = signals.run(&listener) => {}
        () = sweep_inboxes(&pulse) => {}
        () = heartbeat::run(&pulse, &doubt) => {}
        () = repeat_lost_releases(&reads, &doubt, &writes) => {}
    }
    if server.opened.initialized() {
        // If this fails, the lease runs out instead.
        let me = &server.me;
        let _ = pulse.persist(Instant::now() + FAREWELL, |db| async move { me.leave(&db).await }).await;
        let _ = timeout(FAREWELL / 10, signals.flush(&listener)).await;
    }
}

/// Forgets the commands that were settled over ten minutes ago.
async fn sweep_inboxes(link: &Link) {
    const MOST: usize = 10_000;
    let sql = format!(
        "DELETE FROM workflow_inbox WHERE ctid = ANY (ARRAY(
             SELECT ctid FROM workflow_inbox WHERE settled_at < now() - interval '10 minutes'
             LIMIT {MOST} FOR UPDATE SKIP LOCKED)) RETURNING true"
    );
    let mut pause = Duration::from_secs(1);
    loop {
        sleep(pause).await;
        let swept =
            link.once(link.deadline(), async |db| db.run_one(&Query::planned_anew(&*sql)).await).await;
        pause = Duration::from_millis(if swept.is_ok_and(|rows| rows.len() == MOST) { 100 } else { 60_000 });
    }
}

/// A server that has lost a release would keep that run ours for as long as our heartbeat goes on.
async fn repeat_lost_releases(reads: &Link, doubt: &Notify, writes: &mpsc::WeakUnboundedSender<Job>) {
    let sql = "SELECT id, token FROM workflow_runs WHERE held AND owner = $1";
    let query = Query::planned_anew(sql).with(reads.server.me.id, Type::INT8);
    loop {
        doubt.notified().await;
        let Ok(rows) = read(reads, &query).await else {
            sleep(Duration::from_secs(1)).await;
            doubt.notify_one();
            continue;
        };
        for row in rows {
            if let (Ok(id), Ok(token)) = (row.try_get::<_, String>(0), row.try_get::<_, i64>(1))
                && let Some(writes) = writes.upgrade()
            {
                let _ = writes.send(Job::new(
                    id,
                    Write::ReleaseUnlessHeld { token: token as u64 },
                    Reply::Nobody,
                ));
            }
        }
    }
}
