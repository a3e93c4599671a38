//! A store that can be watched and made to fail, and small workflows that several tests use.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::Duration;

use workflow_core::prelude::*;
use workflow_core::store::{
    Commit, Lease, Log, MemoryStore, Need, Record, RunInfo, RunQuery, SharedStore, StoreError,
    StoreErrorKind, StoreFuture, Subscription, Topic,
};
use workflow_core::{Events, StreamItem};

use crate::scenario::Witness;
use crate::tape::Tape;

pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);

/// Wraps a [`MemoryStore`], and gives each write and read a duration on the paused clock.
#[derive(Clone, Default)]
pub struct Rig {
    pub inner: MemoryStore,
    is_shared: bool,
    state: Arc<Mutex<RigState>>,
}

#[derive(Default)]
pub struct RigState {
    pub tape: Tape,
    pub lease: Option<Lease>,
    pub latency: Duration,
    pub writes: usize,
    /// How long it takes to say who owns a run.
    pub ownership_latency: Duration,
    pub ownership_reads: usize,
    pub inbox_reads: usize,
    /// The write to fail, and whether it takes effect first.
    pub fault: Option<(usize, bool)>,
    pub failed: bool,
    pub unreadable: bool,
    pub panics: bool,
    /// Whether it confirms commits that it does not keep.
    pub loses: bool,
    /// The size of its largest record, and whether it says so.
    pub record_limit: Option<(usize, bool)>,
    /// The latest lease of each run, and whether its owner has died.
    owners: HashMap<String, (Lease, bool)>,
}

impl Rig {
    pub fn with_latency(latency: Duration) -> Self {
        let rig = Self::default();
        rig.state().latency = latency;
        rig
    }

    /// One through which processes reach each other's runs.
    pub fn for_many_processes() -> Self {
        Self { is_shared: true, ..Self::default() }
    }

    /// Ends a run's lease as the death of its owner would.
    pub fn lapse(&self, id: &str) {
        let lease =
            self.state().owners.get_mut(id).map(|(lease, has_died)| (*has_died = true, lease.clone()).1);
        drop(self.inner.release(lease.unwrap()));
    }

    pub fn state(&self) -> MutexGuard<'_, RigState> {
        self.state.lock().unwrap()
    }

    pub fn fail_next_write(&self) {
        let mut state = self.state();
        state.fault = Some((state.writes, false));
    }

    async fn delay(&self) {
        let latency = self.state().latency;
        take(latency).await;
    }

    async fn write(
        &self,
        commit: Commit,
        write: StoreFuture<'_, Option<Lease>>,
    ) -> Result<Option<Lease>, StoreError> {
        self.delay().await;
        let panics = self.state().panics;
        assert!(!panics, "the driver is broken");
        let limit = self.state().record_limit.map_or(usize::MAX, |(bytes, _)| bytes);
        let records = [&commit.journal, &commit.stream, &commit.checkpoint];
        if records.into_iter().flatten().any(|record| record.bytes.len() > limit) {
            return Err(StoreError::new(StoreErrorKind::Io, "the record is too large"));
        }
        if self.state().loses {
            return Ok(None);
        }
        let fault = {
            let mut state = self.state();
            state.writes += 1;
            let fault = state.fault.filter(|(at, _)| at + 1 == state.writes).map(|(_, after)| after);
            state.failed |= fault.is_some();
            fault
        };
        let error = StoreError::new(StoreErrorKind::Io, "the disk is full");
        if fault == Some(false) {
            return Err(error);
        }
        let lease = write.await?;
        self.state().tape.0.push(commit);
        if fault.is_some() {
            lease.into_iter().for_each(|lease| drop(self.inner.release(lease)));
            return Err(error);
        }
        if let Some(lease) = &lease {
            self.state().lease = Some(lease.clone());
            self.state().owners.insert(lease.id.clone(), (lease.clone(), false));
        }
        Ok(lease)
    }
}

/// Even a sleep of no time would let other tasks run.
async fn take(latency: Duration) {
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
}

impl RunStore for Rig {
    fn create<'a>(&'a self, id: &'a str, workflow: &'a str, first: Commit) -> StoreFuture<'a, Lease> {
        let commit = first.clone();
        let write = Box::pin(async move { self.inner.create(id, workflow, first).await.map(Some) });
        Box::pin(async move { Ok(self.write(commit, write).await?.unwrap()) })
    }

    fn claim<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Lease> {
        Box::pin(async move {
            self.delay().await;
            let lease = self.inner.claim(id).await?;
            let last = self.state().owners.insert(id.to_owned(), (lease.clone(), false));
            Ok(lease.after_crash(last.is_some_and(|(_, has_died)| has_died)))
        })
    }

    fn commit<'a>(&'a self, lease: &'a Lease, commit: Commit) -> StoreFuture<'a, ()> {
        let copy = commit.clone();
        let write = Box::pin(async move {
            let gives_up = commit.is_last && self.is_shared;
            self.inner.commit(lease, commit).await?;
            // As PostgreSQL's store does.
            if gives_up {
                self.inner.release(lease.clone()).await?;
            }
            Ok(None)
        });
        Box::pin(async move { self.write(copy, write).await.map(drop) })
    }

    fn release(&self, lease: Lease) -> StoreFuture<'_, ()> {
        self.inner.release(lease)
    }

    fn info<'a>(&'a self, id: &'a str) -> StoreFuture<'a, RunInfo> {
        self.inner.info(id)
    }

    fn checkpoint<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Option<Record>> {
        self.inner.checkpoint(id)
    }

    fn read<'a>(&'a self, id: &'a str, log: Log, from: u64, limit: usize) -> StoreFuture<'a, Vec<Record>> {
        Box::pin(async move {
            self.delay().await;
            if self.state().unreadable {
                return Err(StoreError::new(StoreErrorKind::Io, "the disk is gone"));
            }
            self.inner.read(id, log, from, limit).await
        })
    }

    fn list<'a>(&'a self, query: &'a RunQuery) -> StoreFuture<'a, Vec<RunInfo>> {
        self.inner.list(query)
    }

    fn delete<'a>(&'a self, id: &'a str) -> StoreFuture<'a, ()> {
        self.inner.delete(id)
    }

    fn shared(&self) -> Option<&dyn SharedStore> {
        self.is_shared.then_some(self)
    }

    fn max_record_bytes(&self) -> usize {
        self.state().record_limit.filter(|(_, says_so)| *says_so).map_or(usize::MAX, |(bytes, _)| bytes)
    }
}

impl SharedStore for Rig {
    fn ownership<'a>(&'a self, id: &'a str) -> StoreFuture<'a, (RunInfo, bool)> {
        self.state().ownership_reads += 1;
        let latency = self.state().ownership_latency;
        Box::pin(async move {
            take(latency).await;
            self.inner.ownership(id).await
        })
    }

    fn post<'a>(&'a self, id: &'a str, command: Vec<u8>) -> StoreFuture<'a, u64> {
        self.inner.post(id, command)
    }

    fn inbox<'a>(&'a self, id: &'a str, limit: usize) -> StoreFuture<'a, Vec<Record>> {
        self.state().inbox_reads += 1;
        self.inner.inbox(id, limit)
    }

    fn verdict<'a>(&'a self, id: &'a str, number: u64) -> StoreFuture<'a, Option<Vec<u8>>> {
        self.inner.verdict(id, number)
    }

    fn withdraw<'a>(&'a self, id: &'a str, number: u64) -> StoreFuture<'a, ()> {
        self.inner.withdraw(id, number)
    }

    fn orphans<'a>(
        &'a self,
        workflow: &'a str,
        need: Need,
        after: u64,
        limit: usize,
    ) -> StoreFuture<'a, Vec<RunInfo>> {
        self.inner.orphans(workflow, need, after, limit)
    }

    fn subscribe(&self, id: &str, topic: Topic, waker: Waker) -> Subscription {
        self.inner.subscribe(id, topic, waker)
    }
}

/// Every byte that a store holds for a run.
pub async fn bytes(store: &impl RunStore, id: &str) -> [Vec<Record>; 3] {
    let read = async |log| store.read(id, log, 0, usize::MAX).await.unwrap();
    [read(Log::Journal).await, read(Log::Stream).await, Vec::from_iter(store.checkpoint(id).await.unwrap())]
}

/// Frames JSON as docs/formats.md says.
pub fn seal(seq: u64, json: &[u8]) -> Record {
    let checksum = siphasher::sip::SipHasher13::new_with_keys(seq, 0).hash(json);
    Record::new(seq, [format!("1 {checksum:016x} ").as_bytes(), json].concat())
}

pub fn notebook() -> (Witness, Arc<Mutex<Vec<String>>>) {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let shared = lines.clone();
    (Witness(Arc::new(move |line| shared.lock().unwrap().push(line))), lines)
}

/// Turns a hang into a failure. It costs no time on the paused clock.
pub async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(1000 * HOUR, future).await.expect("it hangs")
}

pub async fn collect(mut events: Events) -> Vec<StreamItem> {
    let mut items = Vec::new();
    while let Some(item) = soon(events.next()).await {
        items.push(item);
    }
    items
}

pub fn named(id: impl Into<String>) -> RunOptions {
    RunOptions::new().id(id.into())
}

#[track_caller]
pub fn store_error<T>(result: Result<T, RunError>) -> StoreErrorKind {
    match result.err() {
        Some(RunError::Store(error)) => error.kind(),
        other => panic!("expected a store error, got {other:?}"),
    }
}

#[event]
pub struct Fetched(u64);

/// Two steps in a row. The input is how many seconds the first one takes.
#[derive(Default)]
pub struct Job {
    pub fetches: AtomicU32,
    pub saves: AtomicU32,
    pub broken: AtomicBool,
}

#[workflow]
impl Job {
    #[step]
    async fn fetch(&self, StartEvent(seconds): StartEvent<u64>) -> Fetched {
        self.fetches.fetch_add(1, SeqCst);
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        Fetched(seconds)
    }

    #[step(attempts = 2, backoff = "1ms")]
    async fn save(&self, fetched: Fetched) -> Result<StopEvent<u64>> {
        self.saves.fetch_add(1, SeqCst);
        if self.broken.load(SeqCst) { Err("the service is down".into()) } else { Ok(StopEvent(fetched.0)) }
    }
}

impl Job {
    pub fn on(store: &(impl RunStore + Clone)) -> (Arc<Self>, Runner<Self>) {
        let job = Arc::<Self>::default();
        (job.clone(), Runner::from_arc(job).store(store.clone()))
    }

    pub fn calls(&self) -> (u32, u32) {
        (self.fetches.load(SeqCst), self.saves.load(SeqCst))
    }
}

#[event]
pub struct Say(pub String);

#[event]
pub struct Token(pub String);

#[event]
pub struct Finish;
impl Question for Finish {
    type Answer = bool;
}

#[data]
#[derive(Default, PartialEq)]
pub struct Transcript(pub Vec<String>);

/// Notes what it is sent until its question is answered, or expires after as many hours as the input says.
pub struct Chat;

#[workflow]
impl Chat {
    #[step]
    async fn open(&self, hours: StartEvent<u32>) -> InputRequired<Finish> {
        InputRequired::new(Finish).deadline(hours.0 * HOUR)
    }

    #[step]
    async fn hear(&self, External(Say(text)): External<Say>, transcript: &mut Transcript, ctx: Context) {
        text.split(' ').for_each(|word| ctx.publish(Token(word.into())));
        transcript.0.push(text);
    }

    #[step]
    async fn close(
        &self,
        end: OneOf<HumanResponse<Finish>, Expired<Finish>>,
        heard: &Transcript,
    ) -> StopEvent<String> {
        let how = if matches!(end, OneOf::A(_)) { "answered" } else { "expired" };
        StopEvent(format!("{how} after {}", heard.0.len()))
    }
}

pub fn chat(store: &Rig) -> Runner<Chat> {
    Runner::new(Chat).store(store.clone())
}

/// Sends a message, and waits until the run has noted it.
pub async fn say(run: &RunHandle<Chat>, text: impl Into<String>) {
    run.send(Say(text.into())).await.unwrap();
    tokio::time::sleep(SECOND).await;
}

pub async fn end_chat(run: &RunHandle<Chat>) -> String {
    let open = soon(run.next_question()).await.unwrap();
    run.answer::<Finish>(open.id(), true).await.unwrap();
    soon(run.result()).await.unwrap()
}
