//! The stream: its items, their order, and its readers.

use workflow_core::{EventSummary, ItemKind};

use super::*;
use crate::portable::support::*;

struct Talker;

#[workflow(publishes(Item))]
impl Talker {
    #[step]
    async fn talk(&self, count: StartEvent<u32>, ctx: Context) -> StopEvent<()> {
        (0..*count).for_each(|n| ctx.publish(Item(n)));
        wait(10).await;
        StopEvent(())
    }
}

struct Chain;

#[workflow]
impl Chain {
    #[step(attempts = 2)]
    async fn open(&self, n: StartEvent<u32>, ctx: Context) -> Result<Vec<Item>> {
        ctx.publish(Item(ctx.attempt()));
        if ctx.attempt() == 1 { Err("not yet".into()) } else { Ok(vec![Item(*n); 2]) }
    }
    #[step]
    async fn join(&self, items: Vec<Item>) -> StopEvent<usize> {
        StopEvent(items.len())
    }
}

fn describe(item: &StreamItem) -> String {
    let list = |notes: &[EventSummary]| {
        let value =
            |note: &EventSummary| note.payload().map(|value| format!("={}", value.to_json().unwrap()));
        let each = |note: &EventSummary| {
            format!("{} {}{}", note.count(), note.name(), value(note).unwrap_or_default())
        };
        notes.iter().map(each).collect::<Vec<_>>().join(", ")
    };
    let what = match item.kind() {
        ItemKind::StepStarted { inputs, .. } => format!("takes {}", list(inputs)),
        ItemKind::StepFinished { outputs, .. } => format!("gives {}", list(outputs)),
        ItemKind::Published(event) => format!("publishes {:?}", event.get::<Item>().unwrap()),
        ItemKind::AttemptFailed { error, .. } => format!("fails: {error}"),
        ItemKind::Ended(outcome) => return format!("{:?}", outcome.result::<usize>()),
        other => panic!("{other:?}"),
    };
    format!("{}#{} {what}", item.source().unwrap().step(), item.source().unwrap().attempt())
}

#[tokio::test(start_paused = true)]
async fn starts_ends_and_failed_attempts_are_items() {
    let run = Runner::new(Chain).start(7);
    let items = stream(&run).await;
    let expected = [
        "open#1 takes 1 StartEvent",
        "open#1 publishes Item(1)",
        "open#1 fails: not yet",
        "open#2 takes 1 StartEvent",
        "open#2 publishes Item(2)",
        "open#2 gives 2 Item",
        "join#1 takes 2 Item",
        "join#1 gives 1 StopEvent",
        "Ok(2)",
    ];
    assert_eq!(items.iter().map(describe).collect::<Vec<_>>(), expected);
    assert!(items.iter().map(StreamItem::seq).eq(0..9));
    assert!(items.is_sorted_by_key(StreamItem::at) && items[2].at() < items[3].at());
    let call = |index: usize| items[index].source().unwrap().call();
    assert!(call(0) == call(5) && call(5) != call(6));

    let stored: Vec<StreamItem> = serde_json::from_str(&serde_json::to_string(&items).unwrap()).unwrap();
    assert_eq!(stored.iter().map(describe).collect::<Vec<_>>(), expected);
}

#[tokio::test(start_paused = true)]
async fn step_items_carry_values_on_request() {
    let run = Runner::new(Chain).start_with(7, RunOptions::new().payloads(true)).await.unwrap();
    let items = stream(&run).await;
    assert_eq!(
        [&items[0], &items[5]].map(describe),
        ["open#1 takes 1 StartEvent=7", "open#2 gives 2 Item=[7,7]"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_published_event_arrives_while_its_step_runs() {
    let (began, run) = (tokio::time::Instant::now(), Runner::new(Talker).start(1));
    let mut events = run.events();
    while events.next().await.unwrap().get::<Item>().is_none() {}
    assert_eq!(began.elapsed(), secs(0));
}

#[tokio::test(start_paused = true)]
async fn early_late_and_resuming_readers_see_the_same() {
    let run = Runner::new(Talker).start(200);
    let numbers = |events: workflow_core::Events| events.map(|item| item.seq()).collect::<Vec<_>>();
    let (early, ahead) = (tokio::spawn(numbers(run.events())), tokio::spawn(numbers(run.events_after(200))));
    let handle = run.handle();
    run.await.unwrap();
    assert_eq!(early.await.unwrap(), Vec::from_iter(0..203));
    assert_eq!(ahead.await.unwrap(), [201, 202]);
    assert_eq!(numbers(handle.events()).await, Vec::from_iter(0..203));
    assert_eq!(numbers(handle.events_after(99)).await, Vec::from_iter(100..203));
    assert!(numbers(handle.events_after(202)).await.is_empty());
    assert!(numbers(handle.events_after(u64::MAX)).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_next_that_is_dropped_loses_nothing() {
    let run = Runner::new(Talker).start(3);
    let (mut events, mut seen) = (run.events(), Vec::new());
    loop {
        match tokio::time::timeout(secs(1), events.next()).await {
            Ok(Some(item)) => seen.push(item.seq()),
            Ok(None) => break,
            Err(_) => {}
        }
    }
    assert_eq!(seen, Vec::from_iter(0..6));
    assert!(events.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_falls_off_the_end_is_told_how_much_it_missed() {
    let default = Runner::new(Talker);
    for (runner, kept) in [
        (default.clone().stream_capacity(1), 1),
        (default.clone().stream_capacity(10), 10),
        (default, 65_536),
    ] {
        let run = runner.start(kept + 97);
        run.result().await.unwrap();
        let items = stream(&run).await;
        assert_eq!((items[0].missed(), items[1].seq(), items.len()), (Some(100), 100, kept as usize + 1));
        assert!(ending(&items).is_completed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_context_that_outlives_its_run_adds_nothing() {
    struct Leaky(tokio::sync::mpsc::UnboundedSender<Context>);
    #[workflow]
    impl Leaky {
        #[step]
        async fn leak(&self, _: StartEvent<()>, ctx: Context) -> StopEvent<()> {
            self.0.send(ctx).unwrap();
            StopEvent(())
        }
    }
    let (sender, mut leaked) = tokio::sync::mpsc::unbounded_channel();
    let run = Runner::new(Leaky(sender)).start(());
    run.result().await.unwrap();
    let ctx = leaked.recv().await.unwrap();
    ctx.publish(Item(0));
    assert_eq!(ctx.ask(Rate(0)).await, Err(workflow_core::WaitError::Ended));
    assert!(ctx.once("late", async { Ok(()) }).await.is_err());
    assert!(ending(&stream(&run).await).is_completed());
    assert_eq!(run.next_seq(), 3);
}
