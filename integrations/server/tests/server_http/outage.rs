//! A store that fails for a while.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use serde_json::json;
use workflow_core::Runner;
use workflow_core::store::{
    Commit, Lease, Log, MemoryStore, Record, RunInfo, RunQuery, RunStore, StoreError, StoreErrorKind,
    StoreFuture,
};
use workflow_server::Server;

use crate::client::{Client, types};
use crate::workflows::Approval;

#[derive(Default)]
struct Unreliable {
    store: MemoryStore,
    down: Arc<AtomicBool>,
}

impl RunStore for Unreliable {
    fn commit<'a>(&'a self, lease: &'a Lease, commit: Commit) -> StoreFuture<'a, ()> {
        if self.down.load(Ordering::SeqCst) {
            return Box::pin(async { Err(StoreError::new(StoreErrorKind::Io, "the disk is full")) });
        }
        self.store.commit(lease, commit)
    }

    fn create<'a>(&'a self, id: &'a str, workflow: &'a str, first: Commit) -> StoreFuture<'a, Lease> {
        self.store.create(id, workflow, first)
    }

    fn claim<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Lease> {
        if self.down.load(Ordering::SeqCst) {
            return Box::pin(async {
                tokio::time::sleep(Duration::from_secs(60)).await;
                Err(StoreError::new(StoreErrorKind::Io, "the database is away"))
            });
        }
        self.store.claim(id)
    }

    fn release(&self, lease: Lease) -> StoreFuture<'_, ()> {
        self.store.release(lease)
    }

    fn info<'a>(&'a self, id: &'a str) -> StoreFuture<'a, RunInfo> {
        self.store.info(id)
    }

    fn checkpoint<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Option<Record>> {
        self.store.checkpoint(id)
    }

    fn read<'a>(&'a self, id: &'a str, log: Log, from: u64, limit: usize) -> StoreFuture<'a, Vec<Record>> {
        self.store.read(id, log, from, limit)
    }

    fn list<'a>(&'a self, query: &'a RunQuery) -> StoreFuture<'a, Vec<RunInfo>> {
        self.store.list(query)
    }

    fn delete<'a>(&'a self, id: &'a str) -> StoreFuture<'a, ()> {
        self.store.delete(id)
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_interrupts_a_run_and_does_not_end_it() {
    let down = Arc::new(AtomicBool::new(false));
    let runner =
        Runner::new(Approval).store(Unreliable { store: MemoryStore::default(), down: down.clone() });
    let client = Client::new(Server::new().workflow("approval", runner.clone()));
    client.start("approval", "a", json!({ "input": "x" })).await;
    let (cursor, _) = client.asked("a", 1).await.remove(0);
    let mut open = client.follow("a", "").await;

    down.store(true, Ordering::SeqCst);
    client.answer("a", false.into()).await.refused(503, "the disk is full");
    assert!(open.chunks.next().await.unwrap().is_err());
    assert_eq!(client.get("/handlers/a").await.status, 202);

    down.store(false, Ordering::SeqCst);
    tokio::time::sleep(Duration::from_secs(11)).await;
    let taken = runner.run_store().unwrap().claim("a").await.unwrap_err();
    assert_eq!(taken.kind(), StoreErrorKind::Conflict, "the server takes the run up again unasked");
    let rest = client.follow("a", &format!("after_sequence={cursor}")).await;
    client.answer("a", true.into()).await.ok();
    assert_eq!(types(&rest.rest().await), ["Progress", "StopEvent"]);
    assert_eq!(client.get("/handlers/a").await.result(), "x: true");
}

#[tokio::test(start_paused = true)]
async fn start_up_does_not_wait_out_an_outage_for_every_run() {
    let store = Unreliable::default();
    let earlier = Runner::new(Approval).store(store.store.clone());
    (0..1_000).for_each(|_| drop(earlier.start(String::new()).detach()));
    tokio::time::sleep(Duration::from_secs(1)).await;
    earlier.shutdown(Duration::ZERO).await;

    store.down.store(true, Ordering::SeqCst);
    let server = Server::new().workflow("approval", Runner::new(Approval).store(store));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let began = tokio::time::Instant::now();
    let error = server.serve_until(listener, std::future::pending()).await.unwrap_err();
    assert!(error.to_string().contains("the database is away"), "{error}");
    assert_eq!(began.elapsed().as_secs(), 60);
}
