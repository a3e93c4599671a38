//! The stated defaults and limits.

use workflow_core::{ItemKind, SendError};

use super::*;
use crate::portable::support::*;

#[tokio::test(start_paused = true)]
async fn a_thousand_items_come_in_batch_order_whatever_the_finishing_order() {
    struct Shuffled;
    #[workflow]
    impl Shuffled {
        #[step]
        async fn open(&self, _: StartEvent<()>) -> Vec<Item> {
            (0..1_000).map(Item).collect()
        }
        #[step(workers = 64)]
        async fn work(&self, item: Item) -> Done {
            wait(fastrand::Rng::with_seed(item.0.into()).u64(0..20)).await;
            Done(item.0)
        }
        #[step]
        async fn join(&self, done: Vec<Done>, fired: &mut u32) -> Rate {
            *fired += 1;
            Rate(done.iter().zip(0..).filter(|(done, n)| done.0 == *n).count() as u32)
        }
        #[step]
        async fn linger(&self, in_place: Rate) -> StopEvent<u32> {
            wait(1_000).await;
            StopEvent(in_place.0)
        }
    }
    let runner = Runner::new(Shuffled);
    for resumes in [0, 4] {
        let mut run = runner.start(());
        for _ in 0..resumes {
            wait(30).await;
            run = reload(&runner, run).await;
        }
        assert_eq!((run.result().await.unwrap(), run.state::<u32>().await.unwrap()), (1_000, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_chain_may_be_a_thousand_steps_long() {
    struct Countdown;
    #[workflow]
    impl Countdown {
        #[step]
        async fn open(&self, steps: StartEvent<u32>) -> Item {
            Item(*steps - 1)
        }
        #[step]
        async fn tick(&self, left: Item) -> OneOf<Item, StopEvent<()>> {
            if left.0 == 1 { OneOf::new(StopEvent(())) } else { OneOf::new(Item(left.0 - 1)) }
        }
    }
    Countdown.run(1_000).await.unwrap();
    assert_mentions(Countdown.run(1_001).await.unwrap_err(), &["runaway", "`tick`", "1000"]);
    Runner::new(Countdown).max_depth(usize::MAX).run(20_000).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_loop_through_a_join_or_a_crawler_is_a_runaway_too() {
    struct Endless;
    #[workflow]
    impl Endless {
        #[step]
        async fn open(&self, crawl: StartEvent<bool>) -> Vec<Item> {
            vec![Item((*crawl).into())]
        }
        #[step]
        async fn work(&self, item: Item) -> (Done, Vec<Item>) {
            (Done(0), vec![Item(1); item.0 as usize])
        }
        #[step]
        async fn join(&self, _: Vec<Done>) -> OneOf<Vec<Item>, StopEvent<()>> {
            OneOf::new(vec![Item(0)])
        }
    }
    assert_mentions(Endless.run(false).await.unwrap_err(), &["runaway", "`work`", "`join`"]);
    assert_mentions(Endless.run(true).await.unwrap_err(), &["runaway", "`work`"]);
}

#[tokio::test(start_paused = true)]
async fn an_emitter_stops_at_1024_unfinished_items() {
    struct Flood(Probe);
    #[workflow]
    impl Flood {
        #[step]
        async fn feed(&self, _: StartEvent<()>, out: Emitter<Item>) {
            for n in 0..5_000 {
                out.emit(Item(n)).await;
                self.0.note(n);
            }
        }
        #[step(workers = 1)]
        async fn work(&self, _: Item) -> Done {
            wait(10).await;
            Done(0)
        }
        #[step]
        async fn join(&self, done: Vec<Done>) -> StopEvent<usize> {
            StopEvent(done.len())
        }
    }
    let probe = Probe::default();
    let run = Runner::new(Flood(probe.clone())).start(());
    wait(5).await;
    assert_eq!(probe.seen().notes.len(), 1_024);
    wait(30).await;
    assert_eq!(probe.seen().notes.len(), 1_027);
    assert_eq!(run.await.unwrap(), 5_000);
}

#[tokio::test(start_paused = true)]
async fn a_full_run_refuses_events_until_it_has_room() {
    struct Inbox;
    #[workflow(output = ())]
    impl Inbox {
        #[step]
        async fn open(&self, _: StartEvent<()>) {}
        #[step(workers = 1)]
        async fn read(&self, _: External<Item>) {
            wait(10).await;
        }
    }
    let run = Runner::new(Inbox).start(());
    wait(1).await;
    for n in 0..100_000 {
        run.send(Item(n)).await.unwrap();
    }
    assert!(matches!(run.send(Item(0)).await, Err(SendError::Full { limit: 100_000, .. })));
    wait(15).await;
    run.send(Item(0)).await.unwrap();
    run.cancel().await;
}

#[tokio::test(start_paused = true)]
async fn the_longest_durations_mean_never() {
    struct Forever;
    #[workflow]
    impl Forever {
        #[step(attempts = 2)]
        async fn back_off(&self, _: StartEvent<()>) -> Result<()> {
            Err(retry_after(Duration::MAX, "never again"))
        }
        #[step]
        async fn nap(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<u32>> {
            ctx.sleep(Duration::MAX).await?;
            Ok(StopEvent(0))
        }
        #[step]
        async fn put(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<u32>> {
            Ok(StopEvent(ctx.ask(Rate(0)).deadline(Duration::MAX).await?))
        }
    }
    let runner = Runner::new(Forever).timeout(Duration::MAX).max_runs(usize::MAX);
    let run = runner.start(());
    wait(100_000_000).await;
    let run = reload(&runner, run).await;
    let open = run.next_question().await.unwrap();
    assert!(open.deadline().unwrap() > std::time::SystemTime::now() + secs(1_000_000_000));
    run.answer::<Rate>(open.id(), 1).await.unwrap();
    assert_eq!(run.await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_waits_on_its_own_worker_fails() {
    struct Knot;
    #[workflow]
    impl Knot {
        #[step]
        async fn open(&self, _: StartEvent<()>) -> (Done, InputRequired<Rate>) {
            (Done(0), InputRequired::new(Rate(0)))
        }
        #[step(workers = 1, in_flight = 1)]
        async fn feed(&self, done: Done, out: Emitter<Item>) {
            for n in done.0..3 {
                out.emit(Item(n)).await;
            }
        }
        #[step]
        async fn work(&self, _: Item) -> Done {
            Done(3)
        }
        #[step]
        async fn take(&self, _: HumanResponse<Rate>) -> Option<StopEvent<()>> {
            None
        }
    }
    let run = Runner::new(Knot).start(());
    wait(1).await;
    // Either order is sound: the run may see the knot at once, or when nothing else is awaited.
    if let Some(open) = run.next_question().await {
        run.answer::<Rate>(open.id(), 0).await.unwrap();
    }
    assert_mentions(run.await.unwrap_err(), &["stalled", "`feed`", "`workers`"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_item_carries_the_first_100_of_a_list() {
    struct Lister;
    #[workflow]
    impl Lister {
        #[step]
        async fn open(&self, count: StartEvent<u32>) -> Vec<Item> {
            (0..*count).map(Item).collect()
        }
        #[step]
        async fn join(&self, _: Vec<Item>) -> StopEvent<()> {
            StopEvent(())
        }
    }
    for count in [100, 101, 100_000] {
        let run = Runner::new(Lister).start_with(count, RunOptions::new().payloads(true)).await.unwrap();
        let items = stream(&run).await;
        let ItemKind::StepFinished { outputs, .. } = items[1].kind() else { panic!("{:?}", items[1]) };
        let shown: Vec<u32> =
            serde_json::from_value(outputs[0].payload().unwrap().to_json().unwrap()).unwrap();
        assert_eq!((outputs[0].count(), shown), (count as usize, (0..100).collect()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_returned_tuple_has_twelve_members_and_a_named_one_four() {
    #[event]
    struct Boxed<T>(T);
    type B = Boxed<(u8, u8, u8, u8)>;
    struct Dozen;
    #[workflow]
    impl Dozen {
        #[step]
        async fn open(&self, _: StartEvent<()>) -> (B, B, B, B, B, B, B, B, B, B, B, B) {
            std::array::repeat::<_, 12>(Boxed((1, 2, 3, 4))).into()
        }
        #[step]
        async fn count(&self, _: B, seen: &mut u32) -> Option<StopEvent<u32>> {
            *seen += 1;
            (*seen == 12).then_some(StopEvent(*seen))
        }
    }
    assert_eq!(Dozen.run(()).await.unwrap(), 12);
}

#[tokio::test(start_paused = true)]
async fn what_was_to_go_beside_a_failed_batch_never_goes_beside_another() {
    #[event]
    struct Label(u32);
    #[event]
    struct Late(u32);
    struct Races;
    #[workflow]
    impl Races {
        #[step]
        async fn begin(&self, _: StartEvent<()>) {}
        #[step]
        async fn open(&self, External(Rate(n)): External<Rate>) -> (Late, Vec<Item>) {
            (Late(n), vec![Item(n)])
        }
        #[step(workers = 64)]
        async fn label(&self, late: Late) -> Label {
            // The first outlasts thousands of failures, and the last comes after its list.
            wait(if late.0 == 1 { 5_000 } else { 10 }).await;
            Label(late.0)
        }
        #[step]
        async fn work(&self, item: Item) -> Result<Done> {
            if item.0 == 0 { Ok(Done(0)) } else { Err("lost".into()) }
        }
        #[step]
        async fn join(&self, _: First<Done, 1>, label: Label) -> StopEvent<u32> {
            StopEvent(label.0)
        }
        #[step]
        async fn shrug(&self, _: Failed<AnyEvent>) {}
    }
    let run = Runner::new(Races).start(());
    for n in 1..3_000 {
        run.send(Rate(n)).await.unwrap();
        wait(1).await;
    }
    wait(5_000).await;
    run.send(Rate(0)).await.unwrap();
    assert_eq!(run.await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn what_goes_beside_a_list_may_open_any_number_of_batches_on_its_way() {
    #[event]
    struct Lap {
        of: u32,
        left: u32,
    }
    #[event]
    struct Chore(Lap);
    #[event]
    struct Label(u32);
    struct Detours;
    #[workflow]
    impl Detours {
        #[step]
        async fn begin(&self, _: StartEvent<()>) -> (Rate, Rate) {
            (Rate(200), Rate(100))
        }
        #[step]
        async fn open(&self, Rate(n): Rate) -> (Lap, Vec<Item>) {
            (Lap { of: n, left: n }, vec![Item(n)])
        }
        #[step]
        async fn lap(&self, lap: Lap) -> OneOf<Vec<Chore>, Label> {
            wait(1).await;
            if lap.left == 0 { OneOf::new(Label(lap.of)) } else { OneOf::new(vec![Chore(lap)]) }
        }
        #[step]
        async fn again(&self, chores: First<Chore, 1>) -> Lap {
            let Chore(Lap { of, left }) = chores.into_vec().remove(0);
            Lap { of, left: left - 1 }
        }
        #[step]
        async fn join(&self, items: Vec<Item>, label: Label) -> StopEvent<(u32, u32)> {
            StopEvent((items[0].0, label.0))
        }
    }
    assert_eq!(Detours.run(()).await.unwrap(), (100, 100));
}

#[tokio::test(start_paused = true)]
async fn an_endless_chain_of_batches_does_not_grow() {
    #[event]
    struct Tick;
    #[event]
    struct Lap;
    #[event]
    struct Bet;
    /// One chain goes round through an `Emitter`. The other leaves a failed batch behind each time.
    struct Poller;
    #[workflow(output = ())]
    impl Poller {
        #[step]
        async fn begin(&self, _: StartEvent<()>) -> (Lap, Tick) {
            (Lap, Tick)
        }
        #[step]
        async fn feed(&self, _: Lap, out: Emitter<Item>) -> Rate {
            out.emit(Item(0)).await;
            Rate(0)
        }
        #[step]
        async fn round(&self, _: Vec<Item>, _: Rate, ctx: Context) -> Result<Lap> {
            ctx.sleep(secs(1)).await?;
            Ok(Lap)
        }
        #[step]
        async fn tick(&self, _: Tick, ctx: Context) -> Result<(Tick, Vec<Bet>)> {
            ctx.sleep(secs(1)).await?;
            Ok((Tick, vec![Bet]))
        }
        #[step]
        async fn play(&self, _: Bet) -> Result<Done> {
            Err("lost".into())
        }
        #[step]
        async fn win(&self, _: First<Done, 1>) {}
        #[step]
        async fn shrug(&self, _: Failed<AnyEvent>) {}
        #[step]
        async fn quit(&self, _: External<Done>) -> StopEvent<()> {
            StopEvent(())
        }
    }
    let run = Runner::new(Poller).start(());
    let size = async || serde_json::to_string(&run.snapshot().await.unwrap()).unwrap().len();
    wait(1).await;
    let at_first = size().await;
    wait(3_000).await;
    assert!(run.outcome().is_none() && size().await < at_first + 3_000, "{at_first} to {}", size().await);
}
