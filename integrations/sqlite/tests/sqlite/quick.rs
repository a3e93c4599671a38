//! Runs of quick steps on a multi-thread runtime, which commit in their own task.

use std::sync::{Mutex, mpsc};
use std::time::SystemTime;

use rusqlite::Connection;
use tempfile::tempdir;
use tokio::task::{JoinSet, LocalSet};
use workflow_core::RunStatus;
use workflow_core::prelude::*;
use workflow_core::store::{Commit, Record, StoreErrorKind};
use workflow_sqlite::SqliteStore;

#[event]
struct Left(u32);

/// Counts down, and shows each number to its closure.
struct Countdown(Box<dyn Fn(u32) + Send + Sync>);

#[workflow]
impl Countdown {
    #[step]
    async fn begin(&self, from: StartEvent<u32>) -> Left {
        Left(*from)
    }

    #[step]
    async fn count(&self, Left(left): Left, calls: &mut u32) -> OneOf<Left, StopEvent<u32>> {
        self.0(left);
        *calls += 1;
        if left == 1 { OneOf::new(StopEvent(*calls)) } else { OneOf::new(Left(left - 1)) }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_call_is_stored_in_order_alone_and_beside_others() {
    let folder = tempdir().unwrap();
    let store = SqliteStore::open(folder.path().join("runs.db")).unwrap();
    let runner = Runner::new(Countdown(Box::new(drop))).store(store.clone());
    let mut runs = JoinSet::new();
    // The longest is alone for most of its way, and passes several checkpoints.
    for steps in [900, 20, 60] {
        let run = runner.start_with(steps, RunOptions::new().id(steps.to_string())).await.unwrap();
        runs.spawn(async move { (steps, run.await.unwrap()) });
    }
    for (steps, calls) in runs.join_all().await {
        let id = steps.to_string();
        let replayed: u32 = runner.history(&id).await.unwrap().replay().unwrap().state().unwrap();
        let loaded = runner.attach(&id).await.unwrap().await.unwrap();
        assert_eq!([calls, replayed, loaded], [steps; 3]);
        assert_eq!(store.info(&id).await.unwrap().status, RunStatus::Completed);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_lease_that_is_lost_between_two_commits_fences_the_second() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("runs.db");
    let store = SqliteStore::open(&path).unwrap();
    let rival = Mutex::new(Connection::open(&path).unwrap());
    rival.lock().unwrap().pragma_update(None, "synchronous", "OFF").unwrap();
    let take_over = move |left| {
        if left == 10 {
            rival.lock().unwrap().execute("UPDATE runs SET token = token + 1, owner = NULL", []).unwrap();
        }
    };
    let runner = Runner::new(Countdown(Box::new(take_over))).store(store);
    for steps in 30..40 {
        let run = runner.start_with(steps, RunOptions::new().id(steps.to_string())).await.unwrap();
        let result = run.await;
        assert!(
            matches!(&result, Err(RunError::Store(e)) if e.kind() == StoreErrorKind::Fenced),
            "{result:?}"
        );
        let stored: u32 = runner.history(steps.to_string()).await.unwrap().replay().unwrap().state().unwrap();
        assert_eq!(stored, steps - 10);
    }
}

/// `block_in_place` would panic here.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_local_set_may_start_runs_and_commit() {
    let folder = tempdir().unwrap();
    let store = SqliteStore::open(folder.path().join("runs.db")).unwrap();
    let local = async {
        let runner = Runner::new(Countdown(Box::new(drop))).store(store.clone());
        assert_eq!(runner.run(50).await.unwrap(), 50);
        let commit = |seq| {
            let mut commit = Commit::new(RunStatus::Running, SystemTime::now());
            commit.journal = Some(Record::new(seq, "entry"));
            commit
        };
        let lease = store.create("direct", "flow", commit(0)).await.unwrap();
        for seq in 1..50 {
            store.commit(&lease, commit(seq)).await.unwrap();
        }
    };
    LocalSet::new().run_until(local).await;
}

#[test]
fn what_goes_wrong_as_the_runtime_ends_is_not_stored() {
    let folder = tempdir().unwrap();
    let store = SqliteStore::open(folder.path().join("runs.db")).unwrap();
    let runtime =
        || tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap();
    let (ending, (reached, wait)) = (runtime(), mpsc::channel());
    // Stands for a client whose task ends with the runtime.
    let (client, gone) = mpsc::channel::<()>();
    ending.spawn(async move {
        let _client = client;
        std::future::pending::<()>().await
    });
    let gone = Mutex::new(gone);
    let trip = move |left| {
        if left == 10 {
            reached.send(()).unwrap();
            gone.lock().unwrap().recv().expect("the client is gone");
        }
    };
    let runner = Runner::new(Countdown(Box::new(trip))).store(store.clone());
    ending.block_on(async { runner.start_with(30, RunOptions::new().id("job")).await.unwrap().detach() });
    wait.recv().unwrap();
    drop((ending, runner));

    let runner = Runner::new(Countdown(Box::new(drop))).store(store);
    assert_eq!(runtime().block_on(async { runner.attach("job").await.unwrap().await }), Ok(30));
}
