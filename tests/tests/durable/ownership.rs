//! One owner for each run, and handing runs over.

use workflow_core::RunStatus;
use workflow_core::prelude::*;
use workflow_core::store::{MemoryStore, StoreErrorKind};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn of_two_runners_one_gets_the_run_and_the_other_a_conflict() {
    let rig = Rig::with_latency(SECOND);
    drop(Job::on(&rig).1.start_with(60, named("job")).await.unwrap());
    let ((a, first), (b, second)) = (Job::on(&rig), Job::on(&rig));
    let (won, lost) = match tokio::join!(first.attach("job"), second.attach("job")) {
        (Ok(won), lost) | (lost, Ok(won)) => (won, lost),
        neither => panic!("{neither:?}"),
    };
    assert_eq!(store_error(lost), StoreErrorKind::Conflict);
    assert!(matches!(Job::on(&rig).1.start_with(1, named("job")).await, Err(RunError::IdTaken { .. })));
    let recovered = Job::on(&rig).1.recover().await.unwrap();
    assert!(recovered.is_empty() && recovered.refused()[0].id == "job");
    assert_eq!(won.await.unwrap(), 60);
    assert_eq!(a.calls().1 + b.calls().1, 1);
}

#[tokio::test(start_paused = true)]
async fn one_runner_is_never_in_conflict_with_itself() {
    let rig = Rig::with_latency(SECOND);
    drop(Job::on(&rig).1.start_with(60, named("job")).await.unwrap());
    let (job, runner) = Job::on(&rig);
    let (a, b, recovered) = tokio::join!(
        workflow_core::AnyRunner::attach(&runner, "job"),
        workflow_core::AnyRunner::attach(&runner, "job"),
        runner.recover()
    );
    assert_eq!(recovered.unwrap().len(), 1);
    assert!(a.is_ok() && b.unwrap().finished().await.error().is_none());
    assert_eq!(job.calls(), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_former_owners_late_write_is_refused() {
    let rig = Rig::default();
    let (old, runner) = Job::on(&rig);
    let stale = runner.start_with(60, named("job")).await.unwrap();
    tokio::time::sleep(SECOND).await;
    // Its lease lapses, and it does not know.
    let lease = rig.state().lease.clone().unwrap();
    rig.inner.release(lease).await.unwrap();
    let (new, runner) = Job::on(&rig.inner);
    let run = runner.attach("job").await.unwrap();
    assert_eq!(store_error(stale.await), StoreErrorKind::Fenced);
    assert_eq!(run.await.unwrap(), 60);
    assert_eq!((old.calls(), new.calls()), ((1, 0), (1, 1)));
}

#[tokio::test(start_paused = true)]
async fn shutdown_lets_short_steps_finish_stops_long_ones_and_leaves_both_resumable() {
    let store = MemoryStore::new();
    let (old, runner) = Job::on(&store);
    let short = runner.start_with(5, named("short")).await.unwrap();
    let long = runner.start_with(500, named("long")).await.unwrap();
    let start = tokio::time::Instant::now();
    runner.shutdown(10 * SECOND).await;
    assert_eq!(start.elapsed().as_secs(), 10);
    assert!(matches!((short.await, long.await), (Err(RunError::Stopped), Err(RunError::Stopped))));
    assert_eq!(old.calls(), (2, 0));
    assert!(matches!(runner.start_with(1, named("late")).await, Err(RunError::Stopped)));
    assert!(matches!(runner.attach("long").await, Err(RunError::Stopped)));

    let (new, runner) = Job::on(&store);
    let mut results = Vec::new();
    for run in runner.recover().await.unwrap() {
        results.push(run.await.unwrap());
    }
    assert_eq!((results, new.calls()), (vec![5, 500], (1, 2)));
}

#[tokio::test(start_paused = true)]
async fn shutdown_does_not_wait_for_runs_that_only_wait() {
    let store = MemoryStore::new();
    let runner = Runner::new(Chat).store(store.clone());
    runner.start_with(9, named("unloaded")).await.unwrap().detach();
    tokio::time::sleep(HOUR).await;
    runner.start_with(9, named("loaded")).await.unwrap().detach().next_question().await;
    let start = tokio::time::Instant::now();
    runner.shutdown(HOUR).await;
    assert!(start.elapsed() < SECOND);
    let recovered = Runner::new(Chat).store(store).recover().await.unwrap();
    assert_eq!(recovered.len(), 2);
    for run in recovered {
        assert_eq!(end_chat(&run).await, "answered after 0");
    }
}

#[tokio::test(start_paused = true)]
async fn only_cancel_marks_a_run_cancelled() {
    let store = MemoryStore::new();
    drop(Job::on(&store).1.start_with(60, named("job")).await.unwrap());
    let run = Job::on(&store).1.attach("job").await.unwrap();
    assert_eq!(store.info("job").await.unwrap().status, RunStatus::Running);
    run.cancel().await;
    assert_eq!(store.info("job").await.unwrap().status, RunStatus::Cancelled);
    let (job, runner) = Job::on(&store);
    assert!(runner.recover().await.unwrap().is_empty());
    assert!(matches!(runner.attach("job").await.unwrap().await, Err(RunError::Cancelled)));
    assert_eq!(job.calls(), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn an_attach_or_a_recover_that_is_given_up_leaves_the_run_free() {
    for patience in (0..8).map(|n| n * SECOND + SECOND / 2) {
        for recovering in [false, true] {
            let rig = Rig::with_latency(SECOND);
            drop(Job::on(&rig).1.start_with(600, named("job")).await.unwrap());
            tokio::time::sleep(HOUR).await;
            let (_, runner) = Job::on(&rig);
            if recovering {
                drop(tokio::time::timeout(patience, runner.recover()).await);
            } else {
                drop(tokio::time::timeout(patience, runner.attach("job")).await);
            }
            tokio::time::sleep(HOUR).await;
            assert_eq!(Job::on(&rig).1.attach("job").await.unwrap().await.unwrap(), 600);
        }
    }
}
