//! Runs that only wait leave memory, and come back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use workflow_core::prelude::*;
use workflow_core::store::MemoryStore;
use workflow_core::{AnswerError, RunStatus};

use crate::support::*;

fn tasks() -> usize {
    tokio::runtime::Handle::current().metrics().num_alive_tasks()
}

/// A state whose copies in memory can be counted.
#[data]
#[derive(Default)]
struct Ballast(#[serde(skip)] Arc<()>, u8);

#[derive(Default)]
struct Waiter {
    bookings: AtomicU32,
    /// Each suspended step holds a clone, and so does each state.
    in_memory: Arc<()>,
}

#[event]
struct Loaded;

#[workflow]
impl Waiter {
    #[step]
    async fn load(&self, _: StartEvent<()>, ballast: &mut Ballast) -> Loaded {
        ballast.0 = self.in_memory.clone();
        Loaded
    }

    #[step]
    async fn wait(&self, _: Loaded, ctx: Context) -> Result<StopEvent<bool>> {
        let _held = self.in_memory.clone();
        ctx.once("book", async { Ok(self.bookings.fetch_add(1, SeqCst)) }).await?;
        let answer = ctx.ask(Finish).await?;
        ctx.sleep(5 * HOUR).await?;
        Ok(StopEvent(answer))
    }
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_parked_runs_hold_no_task_no_step_and_no_state() {
    let waiter = Arc::<Waiter>::default();
    let runner = Runner::from_arc(waiter.clone()).store(MemoryStore::new());
    let runs: Vec<_> = (0..10_000).map(|_| runner.start(()).detach()).collect();
    tokio::time::sleep(59 * SECOND).await;
    assert!(Arc::strong_count(&waiter.in_memory) > 20_000);
    tokio::time::sleep(2 * SECOND).await;
    assert_eq!((tasks(), Arc::strong_count(&waiter.in_memory)), (0, 1));

    let run = &runs[5_000];
    assert_eq!(run.status(), RunStatus::Waiting);
    run.answer::<Finish>(run.questions().await[0].id(), true).await.unwrap();
    let start = tokio::time::Instant::now();
    tokio::time::sleep(HOUR).await;
    assert_eq!((tasks(), Arc::strong_count(&waiter.in_memory)), (0, 1));
    assert!(soon(run.result()).await.unwrap());
    assert!(start.elapsed().abs_diff(5 * HOUR) < 60 * SECOND);
    assert_eq!(waiter.bookings.load(SeqCst), 10_000);
}

#[tokio::test(start_paused = true)]
async fn recovering_a_parked_run_leaves_it_parked() {
    let store = MemoryStore::new();
    let runner = Runner::new(Waiter::default()).store(store.clone());
    (0..20).for_each(|_| drop(runner.start(()).detach()));
    tokio::time::sleep(HOUR).await;
    runner.shutdown(SECOND).await;

    let waiter = Arc::<Waiter>::default();
    let runner = Runner::from_arc(waiter.clone()).store(store).max_runs(2);
    let recovered = runner.recover().await.unwrap();
    tokio::time::sleep(SECOND).await;
    assert_eq!((recovered.len(), tasks(), Arc::strong_count(&waiter.in_memory)), (20, 0, 1));
    for run in recovered {
        run.answer::<Finish>(run.questions().await[0].id(), true).await.unwrap();
        assert!(soon(run).await.unwrap());
    }
    assert_eq!(waiter.bookings.load(SeqCst), 0);
}

#[tokio::test(start_paused = true)]
async fn an_event_or_a_deadline_wakes_a_parked_run_and_its_reader() {
    let run = Runner::new(Chat).store(MemoryStore::new()).start(10);
    let reader = tokio::spawn(collect(run.events()));
    for text in ["one", "two"] {
        tokio::time::sleep(HOUR).await;
        say(&run, text).await;
    }
    assert_eq!(soon(run).await.unwrap(), "expired after 2");
    let items = reader.await.unwrap();
    assert!(items.iter().map(|item| item.seq()).eq(0..items.len() as u64));
    assert_eq!(items.iter().filter_map(|item| item.get::<Token>()).count(), 2);
}

#[tokio::test(start_paused = true)]
async fn events_that_race_with_unloading_all_arrive_in_order() {
    let millis = std::time::Duration::from_millis;
    let run = Runner::new(Chat).store(Rig::with_latency(millis(3))).unload_after(millis(2)).start(10);
    let send_all = async |sender: u64| {
        let mut random = fastrand::Rng::with_seed(sender);
        for n in 0..50 {
            tokio::time::sleep(millis(random.u64(..60))).await;
            run.send(Say(format!("{sender}:{n}"))).await.unwrap();
        }
    };
    soon(futures_util::future::join_all((0..3).map(send_all))).await;
    tokio::time::sleep(SECOND).await;
    let heard = run.state::<Transcript>().await.unwrap().0;
    for sender in ["0:", "1:", "2:"] {
        assert!(heard.iter().filter_map(|text| text.strip_prefix(sender)?.parse::<u32>().ok()).eq(0..50));
    }
}

#[tokio::test(start_paused = true)]
async fn a_parked_run_that_cannot_be_loaded_says_so_and_can_be_answered_later() {
    let rig = Rig::default();
    let run = Runner::new(Chat).store(rig.clone()).start(10);
    let id = run.next_question().await.unwrap().id();
    tokio::time::sleep(HOUR).await;
    rig.state().unreadable = true;
    assert!(matches!(run.answer::<Finish>(id, true).await, Err(AnswerError::Run(RunError::Store(_)))));
    rig.state().unreadable = false;
    run.answer::<Finish>(id, true).await.unwrap();
    assert_eq!(run.await.unwrap(), "answered after 0");
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_finds_the_store_down_fires_once_it_is_back() {
    let rig = Rig::default();
    let run = Runner::new(Chat).store(rig.clone()).start(2);
    tokio::time::sleep(HOUR).await;
    rig.state().unreadable = true;
    tokio::time::sleep(2 * HOUR).await;
    assert!(run.outcome().is_none());
    rig.state().unreadable = false;
    assert_eq!(tokio::time::timeout(10 * SECOND, run).await.unwrap().unwrap(), "expired after 0");
}
