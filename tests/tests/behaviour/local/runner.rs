//! Starting, sharing, limiting and dropping runs.

use std::sync::Arc;

use serde_json::json;
use tokio::time::Instant;
use workflow_core::{AnyEvent, RunStatus, SendError};

use super::*;
use crate::portable::support::*;

fn naps() -> (Runner<Nap>, Probe) {
    let probe = Probe::default();
    (Runner::from_arc(Arc::new(Nap(probe.clone()))), probe)
}

#[tokio::test(start_paused = true)]
async fn there_is_no_default_timeout_and_no_limit_on_runs() {
    let (runner, probe) = naps();
    let runs: Vec<_> = (0..100).map(|_| runner.start(1_000_000)).collect();
    futures_util::future::try_join_all(runs).await.unwrap();
    assert_eq!(probe.seen().peak, 100);
}

#[tokio::test(start_paused = true)]
async fn runs_past_max_runs_wait_in_order_and_off_the_clock() {
    let (runner, probe) = naps();
    let runner = runner.max_runs(1).timeout(secs(10));
    let runs = [9, 8, 1, 2, 7].map(|seconds| runner.clone().start(seconds));
    let [first, second, cancelled, dropped, last] = runs;
    cancelled.cancel().await;
    assert!(probe.seen().notes.len() <= 1, "a cancel waited for its turn");
    drop(dropped);
    assert_eq!(tokio::try_join!(last, second, first).unwrap(), (7, 8, 9));
    assert_eq!((probe.seen().notes, probe.seen().peak), (["9", "8", "7"].map(String::from).to_vec(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_dropped_in_the_queue_leaves_no_task() {
    let (runner, _) = naps();
    let (runner, metrics) = (runner.max_runs(1), tokio::runtime::Handle::current().metrics());
    let _first = runner.start(1_000);
    wait(1).await;
    let before = metrics.num_alive_tasks();
    (0..50).for_each(|_| drop(runner.start(1)));
    wait(1).await;
    assert_eq!(metrics.num_alive_tasks(), before);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_run_stops_its_work_without_cancelling_it() {
    let (runner, probe) = naps();
    let run = runner.start(100);
    let handle = run.handle();
    wait(1).await;
    drop(run);
    assert!(matches!(handle.result().await, Err(RunError::Stopped)));
    assert_eq!(probe.seen().alive, 0);
    handle.cancel().await;
    assert!(matches!(ending(&stream(&handle).await), Outcome::Stopped));
    assert_eq!(runner.resume(handle.snapshot().await.unwrap()).unwrap().await.unwrap(), 100);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_future_of_run_stops_the_work() {
    let (runner, probe) = naps();
    assert!(tokio::time::timeout(secs(1), runner.run(100)).await.is_err());
    wait(1).await;
    assert_eq!((probe.seen().peak, probe.seen().alive), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_detached_run_goes_on_with_no_handle_or_runner() {
    let (runner, probe) = naps();
    let began = Instant::now();
    drop((runner.start(100).detach(), runner));
    wait(1).await;
    probe.until(|seen| seen.alive == 0).await;
    assert_eq!(began.elapsed(), secs(100));
}

#[tokio::test(start_paused = true)]
async fn handles_stay_valid_after_the_end() {
    let run = naps().0.start(5);
    let handle = run.handle();
    drop(run.handle());
    assert_eq!((handle.status(), handle.outcome().is_none()), (RunStatus::Running, true));
    assert_eq!(tokio::try_join!(handle.result(), run).unwrap(), (5, 5));
    handle.cancel().await;
    assert_eq!((handle.status(), handle.clone().result().await.unwrap()), (RunStatus::Completed, 5));
    assert_mentions(handle.state::<u32>().await.unwrap_err(), &["no state"]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_lets_quick_calls_finish_and_stops_the_rest() {
    let (runner, probe) = naps();
    let (quick, slow, began) = (runner.start(3), runner.start(100), Instant::now());
    wait(1).await;
    runner.shutdown(secs(5)).await;
    assert_eq!((probe.seen().alive, began.elapsed()), (0, secs(6)));
    assert_eq!(quick.await.unwrap(), 3);
    assert!(matches!(slow.await, Err(RunError::Stopped)));
}

struct Tab;

#[workflow(name = "tab", ignore(Done))]
impl Tab {
    #[step]
    async fn add(&self, amount: StartEvent<u32>, total: &mut u32) -> Done {
        *total += *amount;
        Done(0)
    }
    #[step]
    async fn close(&self, _: External<Item>, _: &mut u32, ctx: Context) -> StopEvent<String> {
        StopEvent(ctx.run_id().to_owned())
    }
}

#[tokio::test(start_paused = true)]
async fn options_give_the_id_and_the_first_state() {
    let runner = Runner::new(Tab);
    let mut total = 10_u32;
    for expected in [11, 12] {
        let run = runner.start_with(1, RunOptions::new().id("a").state(total)).await.unwrap();
        let taken = runner.start_with(1, RunOptions::new().id("a")).await.unwrap_err();
        assert!(matches!(taken, RunError::IdTaken { .. }), "{taken:?}");
        run.send(Item(0)).await.unwrap();
        assert_eq!(run.result().await.unwrap(), "a");
        total = run.state().await.unwrap();
        assert_eq!(total, expected);
    }
    assert_ne!(runner.start(0).id(), runner.start(0).id());
    assert_eq!(runner.workflow_name(), "tab");
}

#[tokio::test(start_paused = true)]
async fn bad_options_inputs_and_events_are_refused_by_name() {
    let runner = Runner::new(Tab);
    let refusal = async |options| runner.start_with(1, options).await.unwrap_err();
    assert_mentions(refusal(RunOptions::new().state("ten".to_owned())).await, &["state", "u32"]);
    assert_mentions(refusal(RunOptions::new().state_json(json!("ten"))).await, &["state", "u32"]);
    for id in [String::new(), "a\nb".into(), "a".repeat(256)] {
        assert_mentions(refusal(RunOptions::new().id(id)).await, &["run id"]);
    }
    assert_mentions(runner.start_json(json!("one"), RunOptions::new()).await.unwrap_err(), &["input"]);

    let run = runner.start(1);
    assert_mentions(run.state::<String>().await.unwrap_err(), &["state", "u32"]);
    let wrong = run.send_any(AnyEvent::from_json("Item", json!("one"))).await;
    assert!(matches!(wrong, Err(SendError::Invalid { .. })), "{wrong:?}");
    run.send_any(AnyEvent::from_json("Item", json!(1))).await.unwrap();
    run.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn bare_start_and_stop_events_hold_json() {
    struct Echo;
    #[workflow]
    impl Echo {
        #[step]
        async fn echo(&self, start: StartEvent) -> StopEvent {
            StopEvent(start["topic"].clone())
        }
    }
    assert_eq!(Echo.run(json!({ "topic": "pirates" })).await.unwrap(), "pirates");
}

#[tokio::test(start_paused = true)]
async fn a_stop_beside_other_events_starts_nothing_and_commits_its_state() {
    struct Last(Probe);
    #[workflow]
    impl Last {
        #[step]
        async fn end(&self, _: StartEvent<()>, total: &mut u32) -> (Item, StopEvent<()>) {
            *total = 3;
            (Item(0), StopEvent(()))
        }
        #[step]
        async fn late(&self, _: Item) {
            self.0.note("ran");
        }
    }
    let probe = Probe::default();
    let run = Runner::new(Last(probe.clone())).start(());
    run.result().await.unwrap();
    wait(1).await;
    assert_eq!((run.state::<u32>().await.unwrap(), probe.seen().notes.len()), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_clone_or_a_policy_fails_the_step_and_not_the_runner() {
    #[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
    struct Brittle;
    impl Clone for Brittle {
        fn clone(&self) -> Self {
            panic!("cannot be copied")
        }
    }
    struct Fragile;
    #[workflow]
    impl Fragile {
        #[step(retry = RetryPolicy::new().when(|_| panic!("no verdict")))]
        async fn write(&self, _: StartEvent<()>, _: &mut Brittle) -> StopEvent<()> {
            StopEvent(())
        }
    }
    let runner = Runner::new(Fragile);
    for _ in 0..2 {
        let run = runner.start_with((), RunOptions::new().state(Brittle)).await.unwrap();
        assert_mentions(step_failure(run.await).2, &["cannot be copied"]);
    }
}

#[tokio::test]
async fn a_programs_seed_repeats_no_run_id_and_no_idempotency_key() {
    struct Charge;
    #[workflow]
    impl Charge {
        #[step]
        async fn charge(&self, _: StartEvent<()>, ctx: Context) -> StopEvent<(String, String)> {
            StopEvent((ctx.run_id().to_owned(), ctx.idempotency_key()))
        }
    }
    let seeded = async |options| {
        fastrand::seed(7);
        Runner::new(Charge).start_with((), options).await.unwrap().await.unwrap()
    };
    assert_ne!(seeded(RunOptions::new()).await.0, seeded(RunOptions::new()).await.0);
    assert_ne!(seeded(RunOptions::new().id("a")).await.1, seeded(RunOptions::new().id("a")).await.1);
}

#[tokio::test]
async fn a_loop_of_short_runs_makes_way_for_other_tasks() {
    struct Echo;
    #[workflow]
    impl Echo {
        #[step]
        async fn echo(&self, n: StartEvent<u32>) -> StopEvent<u32> {
            StopEvent(*n)
        }
    }
    let (runner, other) = (Runner::new(Echo), tokio::spawn(async {}));
    for n in 0..1_000 {
        assert_eq!(runner.run(n).await.unwrap(), n);
    }
    assert!(other.is_finished());
}

/// Counts its calls until another task has run, and spends this long on each.
struct UntilOtherHasRun(tokio::task::JoinHandle<()>, Duration);

#[workflow]
impl UntilOtherHasRun {
    #[step]
    async fn count(&self, calls: OneOf<StartEvent<()>, Calls>) -> OneOf<Calls, StopEvent<u32>> {
        let began = std::time::Instant::now();
        while began.elapsed() < self.1 {}
        let calls = if let OneOf::B(Calls(calls)) = calls { calls + 1 } else { 1 };
        if self.0.is_finished() { OneOf::new(StopEvent(calls)) } else { OneOf::new(Calls(calls)) }
    }
}

#[event]
struct Calls(u32);

async fn calls_until_other_has_run(each: Duration) -> u32 {
    Runner::new(UntilOtherHasRun(tokio::spawn(async {}), each)).max_depth(10_000).run(()).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_chain_of_empty_calls_makes_way_even_on_a_paused_clock() {
    assert!(calls_until_other_has_run(Duration::ZERO).await <= 4_100);
}

#[tokio::test]
async fn a_chain_of_busy_calls_makes_way_after_a_few() {
    assert!(calls_until_other_has_run(Duration::from_micros(100)).await <= 66);
}
