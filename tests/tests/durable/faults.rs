//! Writes that fail, and downtime.

use std::time::Duration;

use workflow_core::prelude::*;
use workflow_core::store::{MemoryStore, StoreErrorKind};
use workflow_core::{AnswerError, CloseReason, ItemKind, SendError};

use crate::scenario::{audit, carry_on};
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_fault_before_or_after_any_write_is_reported_and_changes_no_result() {
    // A slow store groups the inputs differently from an instant one.
    for latency in [0, 1, 7].map(Duration::from_millis) {
        for after in [false, true] {
            for write in 0.. {
                let (rig, (witness, lines)) = (Rig::with_latency(latency), notebook());
                rig.state().fault = Some((write, after));
                let first = soon(carry_on(rig.clone(), "run", &witness)).await;
                if !rig.state().failed {
                    assert!(first.is_ok() && write > 10, "{first:?} after {write} writes");
                    break;
                }
                let error = first.expect_err("a failed write was taken for success");
                assert!(error.to_string().contains("the disk is full"), "write {write}: {error}");
                soon(carry_on(rig, "run", &witness)).await.unwrap();
                audit(&lines.lock().unwrap());
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_gets_through_though_every_few_writes_fail() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (rig, (witness, lines)) = (Rig::with_latency(Duration::from_millis(seed % 3)), notebook());
        let mut lives = 0;
        loop {
            let writes = rig.state().writes;
            rig.state().fault = Some((writes + random.usize(..8), random.bool()));
            match soon(carry_on(rig.clone(), "run", &witness)).await {
                Ok(()) => break,
                failed => assert_eq!(store_error(failed), StoreErrorKind::Io),
            }
            lives += 1;
            assert!(lives < 500, "seed {seed} makes no progress");
        }
        assert!(lives > 1);
        audit(&lines.lock().unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_starts_before_its_cause_is_written() {
    let (job, runner) = Job::on(&Rig::with_latency(HOUR));
    let run = runner.start(0);
    for calls in [(0, 0), (1, 0), (1, 1)] {
        tokio::time::sleep(HOUR - SECOND).await;
        assert_eq!((job.calls(), run.outcome().is_some()), (calls, false));
    }
    assert_eq!(run.await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_start_an_answer_or_an_event_that_was_not_stored_is_not_acknowledged() {
    let rig = Rig::default();
    let runner = Runner::new(Chat).store(rig.clone());
    rig.fail_next_write();
    assert_eq!(store_error(runner.start_with(9, named("chat")).await), StoreErrorKind::Io);

    let run = runner.start_with(9, named("chat")).await.unwrap();
    let open = run.next_question().await.unwrap();
    rig.fail_next_write();
    assert!(matches!(run.answer::<Finish>(open.id(), true).await, Err(AnswerError::Run(RunError::Store(_)))));
    assert_eq!(store_error(run.await), StoreErrorKind::Io);

    let run = runner.attach("chat").await.unwrap();
    rig.fail_next_write();
    assert!(matches!(run.send(Say("lost".into())).await, Err(SendError::Run(RunError::Store(_)))));
    assert_eq!(store_error(run.await), StoreErrorKind::Io);

    let run = runner.attach("chat").await.unwrap();
    rig.fail_next_write();
    run.cancel().await;
    assert_eq!(store_error(run.await), StoreErrorKind::Io);

    let run = runner.attach("chat").await.unwrap();
    run.answer::<Finish>(open.id(), true).await.unwrap();
    assert_eq!(run.await.unwrap(), "answered after 0");
}

#[tokio::test(start_paused = true)]
async fn an_acknowledged_event_is_in_the_store() {
    let rig = Rig::with_latency(SECOND);
    let run = Runner::new(Chat).store(rig.clone()).start(9);
    run.send(Say("kept".into())).await.unwrap();
    let (tape, copy) = (rig.state().tape.clone(), MemoryStore::new());
    tape.play(&copy, "copy", "Chat").await;
    assert_eq!(Runner::new(Chat).store(copy).attach("copy").await.unwrap().await.unwrap(), "expired after 1");
}

#[tokio::test(start_paused = true)]
async fn a_deadline_keeps_its_time_and_fires_once_if_it_passed_while_down() {
    for downtime in [3, 30] {
        let store = MemoryStore::new();
        let start = tokio::time::Instant::now();
        let run = Runner::new(Chat).store(store.clone()).start_with(10, named("chat")).await.unwrap();
        run.next_question().await.unwrap();
        drop(run);
        tokio::time::sleep(downtime * HOUR).await;
        for _ in 0..2 {
            let run = Runner::new(Chat).store(store.clone()).attach("chat").await.unwrap();
            let items = collect(run.events()).await;
            let expiries = items.iter().filter(|item| {
                matches!(item.kind(), ItemKind::QuestionClosed { reason: CloseReason::Expired, .. })
            });
            assert_eq!((expiries.count(), run.await.unwrap().as_str()), (1, "expired after 0"));
            assert!(start.elapsed().abs_diff(downtime.max(10) * HOUR) < 60 * SECOND, "{:?}", start.elapsed());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_panics_fails_the_write_and_leaves_the_run_resumable() {
    let rig = Rig::default();
    let (job, runner) = Job::on(&rig);
    let run = runner.start_with(5, named("job")).await.unwrap();
    rig.state().panics = true;
    let error = soon(run).await.unwrap_err().to_string();
    assert!(error.contains("the store panicked: the driver is broken"), "{error}");
    rig.state().panics = false;
    assert_eq!((runner.attach("job").await.unwrap().await.unwrap(), job.calls()), (5, (2, 1)));
}

#[test]
fn a_run_that_comes_to_rest_on_a_runtime_without_timers_stops_and_frees_its_lease() {
    let (store, runtime) =
        (MemoryStore::new(), tokio::runtime::Builder::new_current_thread().build().unwrap());
    struct Asker;
    #[workflow]
    impl Asker {
        #[step]
        async fn ask(&self, _: StartEvent<()>) -> InputRequired<Finish> {
            InputRequired::new(Finish)
        }
        #[step]
        async fn hear(&self, response: HumanResponse<Finish>) -> StopEvent<bool> {
            StopEvent(response.answer)
        }
    }
    runtime.block_on(async {
        let run = Runner::new(Asker).store(store.clone()).start(());
        for _ in 0..100 {
            tokio::task::yield_now().await;
        }
        assert!(run.outcome().unwrap().error().unwrap().to_string().contains("enable_time"));
        store.claim(run.id()).await.unwrap();
    });
}
