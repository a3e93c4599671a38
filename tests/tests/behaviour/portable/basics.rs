//! Routing, workers, state, and the ways a run ends.

use workflow_core::prelude::*;
use workflow_core::{ItemKind, SendError, StepErrorKind};

use super::support::*;
use crate::harness::{cases, start, ticks};

cases!(
    two_steps_on_one_event_overlap,
    unions_tuples_and_options_route,
    workers_default_to_four_and_are_never_exceeded,
    one_worker_takes_events_in_order,
    state_writers_take_turns,
    a_failed_attempt_leaves_no_state_but_keeps_what_it_published,
    a_stop_drops_the_other_steps,
    a_failure_drops_the_other_steps,
    a_cancel_drops_every_step,
    a_timeout_drops_every_step_and_reaches_no_handler,
    a_panic_is_a_failure,
    a_starved_join_fails_at_once,
    a_run_with_nothing_left_fails,
    a_runaway_loop_is_named,
    external_events_arrive_in_order,
    a_question_is_answered,
);

#[event]
struct Left(u32);
#[event]
struct Right(u32);
#[event]
struct Item(u32);
#[event]
struct Done(u32);

async fn two_steps_on_one_event_overlap() {
    struct Both(Probe);
    #[workflow]
    impl Both {
        #[step]
        async fn left(&self, start: StartEvent<u32>) -> Left {
            self.0.note("left");
            self.0.noted("right").await;
            Left(*start + 1)
        }
        #[step]
        async fn right(&self, start: StartEvent<u32>) -> Right {
            self.0.note("right");
            self.0.noted("left").await;
            Right(*start + 2)
        }
        #[step]
        fn join(&self, right: Right, left: Left) -> StopEvent<(u32, u32)> {
            StopEvent((left.0, right.0))
        }
    }
    assert_eq!(run(Both(Probe::default()), 10).await.unwrap(), (11, 12));
}

async fn unions_tuples_and_options_route() {
    #[derive(OneOf)]
    enum Side {
        Left(Left),
        Right(Right),
    }
    struct Router;
    #[workflow]
    impl Router {
        #[step]
        async fn pick(&self, n: StartEvent<u32>) -> Result<OneOf<(Side, Option<Item>), StopEvent<String>>> {
            Ok(match *n {
                0 => OneOf::B(StopEvent("early".into())),
                1 => OneOf::A((Left(1).into(), None)),
                n => OneOf::A((Right(n).into(), Some(Item(n)))),
            })
        }
        #[step]
        async fn side(&self, side: Side) -> OneOf<StopEvent<String>, Done> {
            match side {
                Side::Left(left) => OneOf::new(StopEvent(format!("left {}", left.0))),
                Side::Right(right) => OneOf::new(Done(right.0)),
            }
        }
        #[step(name = "renamed")]
        async fn both(&self, done: Done, item: Item) -> StopEvent<String> {
            StopEvent(format!("right {} {}", done.0, item.0))
        }
    }
    assert_eq!(run(Router, 0).await.unwrap(), "early");
    assert_eq!(run(Router, 1).await.unwrap(), "left 1");
    let run = start(Runner::new(Router), 2).await;
    assert_eq!(run.result().await.unwrap(), "right 2 2");
    assert_eq!(commits(&run.events().await, "renamed"), 1);
}

async fn workers_default_to_four_and_are_never_exceeded() {
    struct Pools(Probe, Probe);
    #[workflow]
    impl Pools {
        #[step]
        async fn open(&self, _: StartEvent<()>) -> Vec<Item> {
            (0..12).map(Item).collect()
        }
        #[step]
        async fn wide(&self, item: Item) -> Left {
            let _alive = self.0.enter();
            self.0.until(|seen| seen.peak >= 4).await;
            pause(1).await;
            Left(item.0)
        }
        #[step(workers = 2)]
        async fn narrow(&self, left: Left) -> Done {
            let _alive = self.1.enter();
            self.1.until(|seen| seen.peak >= 2).await;
            pause(1).await;
            Done(left.0)
        }
        #[step]
        async fn join(&self, done: Vec<Done>) -> StopEvent<usize> {
            StopEvent(done.len())
        }
    }
    let (wide, narrow) = (Probe::default(), Probe::default());
    assert_eq!(run(Pools(wide.clone(), narrow.clone()), ()).await.unwrap(), 12);
    assert_eq!((wide.seen().peak, narrow.seen().peak), (4, 2));
}

async fn one_worker_takes_events_in_order() {
    struct Serial(Probe);
    #[workflow]
    impl Serial {
        #[step]
        async fn open(&self, _: StartEvent<()>) -> (Item, Item, Item, Item) {
            (Item(3), Item(2), Item(1), Item(0))
        }
        #[step(workers = 1)]
        async fn work(&self, item: Item) -> Option<StopEvent<()>> {
            pause(item.0.into()).await;
            self.0.note(item.0);
            (item.0 == 0).then_some(StopEvent(()))
        }
    }
    let probe = Probe::default();
    run(Serial(probe.clone()), ()).await.unwrap();
    assert_eq!(probe.seen().notes, ["3", "2", "1", "0"]);
}

async fn state_writers_take_turns() {
    struct Counter(Probe);
    impl Counter {
        async fn add(&self, total: &mut u32, amount: u32) {
            let (_alive, before) = (self.0.enter(), *total);
            pause(1).await;
            *total = before + amount;
        }
    }
    #[workflow]
    impl Counter {
        #[step]
        async fn open(&self, _: StartEvent<()>) -> Vec<Item> {
            (1..=5).map(Item).collect()
        }
        #[step]
        async fn ones(&self, item: Item, total: &mut u32) -> Done {
            self.add(total, item.0).await;
            Done(0)
        }
        #[step]
        async fn hundreds(&self, total: &mut u32, item: Item) {
            self.add(total, item.0 * 100).await;
        }
        #[step]
        async fn join(&self, _: Vec<Done>, total: &u32) -> StopEvent<u32> {
            StopEvent(*total)
        }
    }
    let probe = Probe::default();
    let run = start(Runner::new(Counter(probe.clone())), ()).await;
    assert_eq!(run.result().await.unwrap(), 1515);
    assert_eq!((run.state::<u32>().await, probe.seen().peak), (1515, 1));
}

async fn a_failed_attempt_leaves_no_state_but_keeps_what_it_published() {
    struct Writer;
    #[workflow]
    impl Writer {
        #[step(attempts = 3, backoff = "1ms")]
        async fn write(
            &self,
            _: StartEvent<()>,
            state: &mut JsonState,
            ctx: Context,
        ) -> Result<StopEvent<()>> {
            state.set(&format!("attempt.n{}", ctx.attempt()), true)?;
            ctx.publish(Item(ctx.attempt()));
            if ctx.attempt() < 3 { Err("not yet".into()) } else { Ok(StopEvent(())) }
        }
    }
    let run = start(Runner::new(Writer), ()).await;
    let mut published: Vec<u32> =
        run.events().await.iter().filter_map(|item| Some(item.get::<Item>()?.0)).collect();
    published.dedup();
    assert_eq!(published, [1, 2, 3]);
    assert_eq!(run.state::<JsonState>().await.get("attempt"), Some(serde_json::json!({ "n3": true })));
}

#[data]
enum End {
    Stop,
    Fail,
    Never,
}

/// Ends as told, once a second step is under way.
struct Racing(Probe);

#[workflow]
impl Racing {
    #[step]
    async fn bystander(&self, _: StartEvent<End>) {
        self.0.hang().await
    }
    #[step]
    async fn decider(&self, end: StartEvent<End>) -> Result<StopEvent<u32>> {
        self.0.until(|seen| seen.alive > 0).await;
        match *end {
            End::Stop => Ok(StopEvent(7)),
            End::Fail => Err("broken".into()),
            End::Never => self.0.hang().await,
        }
    }
}

async fn a_stop_drops_the_other_steps() {
    let probe = Probe::default();
    let run = start(Runner::new(Racing(probe.clone())), End::Stop).await;
    assert_eq!(run.result().await.unwrap(), 7);
    assert_eq!(probe.seen().alive, 0);
    assert_eq!(ending(&run.events().await).result::<u32>().unwrap(), 7);
}

async fn a_failure_drops_the_other_steps() {
    let probe = Probe::default();
    let run = start(Runner::new(Racing(probe.clone())), End::Fail).await;
    let (step, attempts, error) = step_failure(run.result().await);
    assert_eq!((step.as_str(), attempts, error.message()), ("decider", 1, "broken"));
    assert_eq!(probe.seen().alive, 0);
    assert_mentions(ending(&run.events().await).error().unwrap(), &["`decider`", "broken"]);
}

async fn a_cancel_drops_every_step() {
    let probe = Probe::default();
    let run = start(Runner::new(Racing(probe.clone())), End::Never).await;
    probe.until(|seen| seen.alive == 2).await;
    run.cancel().await;
    assert_eq!(probe.seen().alive, 0);
    run.cancel().await;
    assert!(matches!(run.result().await, Err(RunError::Cancelled)));
    assert!(matches!(ending(&run.events().await), Outcome::Cancelled));
}

async fn a_timeout_drops_every_step_and_reaches_no_handler() {
    struct Slow(Probe);
    #[workflow]
    impl Slow {
        #[step]
        async fn crawl(&self, _: StartEvent<()>) -> Result<StopEvent<()>> {
            self.0.hang().await
        }
        #[step]
        async fn rescue(&self, _: Failed<AnyEvent>) -> StopEvent<()> {
            StopEvent(())
        }
    }
    let probe = Probe::default();
    let run = start(Runner::new(Slow(probe.clone())).timeout(ticks(10)), ()).await;
    let Err(RunError::TimedOut { after, active, .. }) = run.result().await else { panic!("no timeout") };
    assert_eq!((after, active, probe.seen().alive), (ticks(10), vec!["crawl".to_owned()], 0));
    assert_mentions(ending(&run.events().await).error().unwrap(), &["timed out", "`crawl`"]);
}

async fn a_panic_is_a_failure() {
    struct Panicky;
    #[workflow]
    impl Panicky {
        #[step(attempts = 2, backoff = "1ms")]
        async fn first(&self, _: StartEvent<()>, ctx: Context) -> Item {
            assert!(ctx.attempt() > 1, "only once");
            Item(9)
        }
        #[step]
        fn second(&self, item: Item) -> StopEvent<()> {
            panic!("no room for {}", item.0)
        }
    }
    let run = start(Runner::new(Panicky), ()).await;
    let (step, _, error) = step_failure(run.result().await);
    assert_eq!((step.as_str(), error.kind()), ("second", StepErrorKind::Panic));
    assert_mentions(error, &["no room for 9"]);
    let failed = |item: &workflow_core::StreamItem| match item.kind() {
        ItemKind::AttemptFailed { error, retry_in, .. } => Some((error.kind(), retry_in.is_some())),
        _ => None,
    };
    let failures: Vec<_> = run.events().await.iter().filter_map(failed).collect();
    assert_eq!(failures, [(StepErrorKind::Panic, true), (StepErrorKind::Panic, false)]);
}

async fn a_starved_join_fails_at_once() {
    struct Starved;
    #[workflow]
    impl Starved {
        #[step]
        async fn open(&self, _: StartEvent<()>) -> (Left, Option<Right>) {
            (Left(1), None)
        }
        #[step]
        async fn merge(&self, _: Left, _: Right) -> StopEvent<()> {
            StopEvent(())
        }
    }
    let error = run(Starved, ()).await.unwrap_err();
    assert!(matches!(error, RunError::Stalled { .. }), "{error:?}");
    assert_mentions(error, &["`merge`", "lacks `Right`"]);
}

async fn a_run_with_nothing_left_fails() {
    struct Quiet;
    #[workflow]
    impl Quiet {
        #[step]
        async fn maybe(&self, _: StartEvent<()>) -> Option<StopEvent<()>> {
            None
        }
    }
    let error = run(Quiet, ()).await.unwrap_err();
    assert!(matches!(error, RunError::Stalled { .. }), "{error:?}");
    assert_mentions(error, &["StopEvent"]);
}

async fn a_runaway_loop_is_named() {
    struct Rally;
    #[workflow]
    impl Rally {
        #[step]
        async fn serve(&self, hits: StartEvent<u32>) -> Left {
            Left(*hits)
        }
        #[step]
        async fn ping(&self, left: Left) -> OneOf<Right, StopEvent<()>> {
            if left.0 == 0 { OneOf::new(StopEvent(())) } else { OneOf::new(Right(left.0 - 1)) }
        }
        #[step]
        async fn pong(&self, right: Right) -> Left {
            Left(right.0)
        }
    }
    // Four hits make a chain of exactly ten steps.
    start(Runner::new(Rally).max_depth(10), 4).await.result().await.unwrap();
    let error = start(Runner::new(Rally).max_depth(9), 4).await.result().await.unwrap_err();
    assert_mentions(&error, &["`ping`", "`pong`", "max_depth"]);
    let RunError::Runaway { mut steps, limit, .. } = error else { panic!("{error:?}") };
    steps.sort();
    steps.dedup();
    assert_eq!((steps, limit), (vec!["ping".to_owned(), "pong".to_owned()], 9));
}

async fn external_events_arrive_in_order() {
    struct Inbox;
    #[workflow]
    impl Inbox {
        #[step]
        async fn open(&self, _: StartEvent<()>) {}
        #[step]
        async fn read(&self, item: External<Item>, seen: &mut Vec<u32>) -> Option<StopEvent<Vec<u32>>> {
            pause((item.0.0 % 3).into()).await;
            seen.push(item.0.0);
            (item.0.0 == 0).then(|| StopEvent(seen.clone()))
        }
    }
    let run = start(Runner::new(Inbox), ()).await;
    assert!(matches!(run.send(Done(1)).await, Err(SendError::NotAccepted { .. })));
    for n in (0..6).rev() {
        run.send(Item(n)).await.unwrap();
    }
    assert_eq!(run.result().await.unwrap(), [5, 4, 3, 2, 1, 0]);
    assert!(matches!(run.send(Item(1)).await, Err(SendError::Ended)));
}

async fn a_question_is_answered() {
    #[event]
    struct Double(u32);
    impl Question for Double {
        type Answer = u32;
    }
    struct Quiz;
    #[workflow]
    impl Quiz {
        #[step]
        async fn put(&self, n: StartEvent<u32>) -> InputRequired<Double> {
            InputRequired::new(Double(*n))
        }
        #[step]
        async fn mark(&self, reply: HumanResponse<Double>) -> StopEvent<(u32, u32)> {
            StopEvent((reply.question.0, reply.answer))
        }
    }
    let run = start(Runner::new(Quiz), 21).await;
    let open = run.next_question().await.unwrap();
    assert_eq!((open.get::<Double>().unwrap().0, open.source().step()), (21, "put"));
    assert_eq!(run.questions().await[0].id(), open.id());
    run.answer::<Double>(open.id(), 42).await.unwrap();
    assert_eq!(run.result().await.unwrap(), (21, 42));
    assert!(run.next_question().await.is_none());
    assert!(run.questions().await.is_empty());
    assert_eq!(run.events().await.iter().filter_map(|item| item.question()).count(), 1);
}
