//! Time spent waiting: for people, in sleeps, and against timeouts and deadlines.

use serde_json::json;
use tokio::time::Instant;
use workflow_core::{AnswerError, QuestionId, RunStatus, StepErrorKind};

use super::*;
use crate::portable::support::*;

const WEEK: u64 = 7 * 86_400;

#[tokio::test(start_paused = true)]
async fn a_weeks_wait_survives_default_settings_and_repeats_nothing() {
    struct Patient(Probe);
    #[workflow]
    impl Patient {
        #[step]
        async fn put(&self, _: StartEvent<()>, ctx: Context) -> Result<InputRequired<Rate>> {
            self.0.note("began");
            ctx.sleep(secs(WEEK)).await?;
            Ok(InputRequired::new(Rate(ctx.ask(Rate(0)).await?)))
        }
        #[step]
        async fn take(&self, reply: HumanResponse<Rate>) -> StopEvent<u32> {
            StopEvent(reply.answer)
        }
    }
    let probe = Probe::default();
    let run = Runner::new(Patient(probe.clone())).start(());
    while let Some(open) = run.next_question().await {
        wait(WEEK).await;
        assert_eq!(run.status(), RunStatus::Waiting);
        run.answer::<Rate>(open.id(), open.get::<Rate>().unwrap().0 + 1).await.unwrap();
    }
    assert_eq!((run.await.unwrap(), probe.seen().notes.len()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn once_happens_once_in_each_round_with_a_resume_in_each_wait() {
    struct Review(Probe);
    #[workflow]
    impl Review {
        #[step]
        async fn begin(&self, _: StartEvent<()>) -> Item {
            Item(1)
        }
        #[step]
        async fn round(&self, round: Item, ctx: Context) -> Result<OneOf<Item, StopEvent<()>>> {
            let send = async {
                self.0.note(round.0);
                Ok(())
            };
            ctx.once("send", send).await?;
            let more = ctx.ask(Rate(round.0)).await? < 3;
            Ok(if more { OneOf::new(Item(round.0 + 1)) } else { OneOf::new(StopEvent(())) })
        }
    }
    let probe = Probe::default();
    let runner = Runner::new(Review(probe.clone()));
    let mut run = runner.start(());
    for round in 1..=3 {
        let id = run.next_question().await.unwrap().id();
        run = reload(&runner, run).await;
        wait(1).await;
        run = reload(&runner, run).await;
        run.answer::<Rate>(id, round).await.unwrap();
    }
    run.await.unwrap();
    assert_eq!(probe.seen().notes, ["1", "2", "3"]);
}

#[tokio::test(start_paused = true)]
async fn json_answers_are_checked_before_and_after_a_resume() {
    let runner = Runner::new(Poll);
    let mut run = runner.start(0);
    let open = run.next_question().await.unwrap();
    assert_eq!(open.answer_schema()["type"], "integer");
    let id: QuestionId = open.id().to_string().parse().unwrap();
    for _ in 0..2 {
        for wrong in [json!("five"), json!(-1), json!(null)] {
            let error = run.answer_json(id, wrong).await.unwrap_err();
            assert!(matches!(error, AnswerError::WrongType { .. }), "{error:?}");
            assert_mentions(error, &["`Rate`"]);
        }
        run = reload(&runner, run).await;
    }
    run.answer_json(id, json!(5)).await.unwrap();
    assert_eq!(run.await.unwrap(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_resumed_step_that_asks_something_else_does_not_get_the_answer() {
    struct Quote(u32);
    #[workflow]
    impl Quote {
        #[step]
        async fn put(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<u32>> {
            Ok(StopEvent(ctx.ask(Rate(self.0)).await?))
        }
    }
    let run = Runner::new(Quote(100)).start(());
    let seen = run.next_question().await.unwrap();
    let run = reload(&Runner::new(Quote(900)), run).await;
    run.answer::<Rate>(seen.id(), 1).await.unwrap();
    let anew = run.next_question().await.unwrap();
    assert_ne!(anew.id(), seen.id());
    assert_eq!(anew.get::<Rate>().unwrap().0, 900);
    run.answer::<Rate>(anew.id(), 2).await.unwrap();
    assert_eq!(run.await.unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_order_of_a_maps_keys_does_not_change_a_question() {
    #[event]
    struct Form(std::collections::HashMap<String, u32>);
    impl Question for Form {
        type Answer = ();
    }
    struct Clerk;
    #[workflow]
    impl Clerk {
        #[step]
        async fn put(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<()>> {
            Ok(StopEvent(ctx.ask(Form((0..30).map(|n| (n.to_string(), n)).collect())).await?))
        }
    }
    let runner = Runner::new(Clerk);
    let run = runner.start(());
    let id = run.next_question().await.unwrap().id();
    let run = reload(&runner, run).await;
    wait(1).await;
    run.answer::<Form>(id, ()).await.unwrap();
    run.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn sleeps_and_deadlines_keep_their_time_across_resumes() {
    struct Timed;
    #[workflow]
    impl Timed {
        #[step]
        async fn nap(&self, _: StartEvent<()>, ctx: Context) -> Result<InputRequired<Rate>> {
            ctx.sleep(secs(10)).await?;
            ctx.ask(Rate(0)).deadline(secs(20)).await.unwrap_err();
            Ok(InputRequired::new(Rate(1)).deadline(secs(30)))
        }
        #[step]
        async fn open(&self, _: OneOf<Expired<Rate>, HumanResponse<Rate>>) -> Vec<Item> {
            vec![Item(0)]
        }
        #[step]
        async fn work(&self, _: Item) -> Done {
            std::future::pending().await
        }
        #[step(deadline = "40s")]
        async fn join(&self, all: Settled<Done>) -> StopEvent<usize> {
            StopEvent(all.unfinished)
        }
    }
    let (runner, began) = (Runner::new(Timed), Instant::now());
    let mut run = runner.start(());
    for _ in 0..14 {
        wait(7).await;
        run = reload(&runner, run).await;
    }
    assert_eq!((run.await.unwrap(), began.elapsed()), (1, secs(100)));
}

#[tokio::test(start_paused = true)]
async fn a_step_timeout_is_paused_by_waits_and_not_reset() {
    struct Budget;
    #[workflow]
    impl Budget {
        #[step(timeout = "10s")]
        async fn work(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<()>> {
            wait(4).await;
            ctx.sleep(secs(100)).await?;
            wait(4).await;
            ctx.ask(Rate(0)).await?;
            wait(4).await;
            Ok(StopEvent(()))
        }
    }
    let (began, run) = (Instant::now(), Runner::new(Budget).start(()));
    let open = run.next_question().await.unwrap();
    wait(1_000).await;
    run.answer::<Rate>(open.id(), 0).await.unwrap();
    assert_eq!((step_failure(run.await).2.kind(), began.elapsed()), (StepErrorKind::Timeout, secs(1_110)));
}

#[tokio::test(start_paused = true)]
async fn the_run_timeout_counts_work_but_not_waits_or_downtime() {
    struct Shifts;
    #[workflow]
    impl Shifts {
        #[step]
        async fn first(&self, _: StartEvent<()>) {
            wait(6).await;
        }
        #[step]
        async fn second(&self, _: External<Item>) -> StopEvent<()> {
            std::future::pending().await
        }
    }
    let runner = Runner::new(Shifts).timeout(secs(10));
    let run = runner.start(());
    wait(1_000).await;
    run.send(Item(0)).await.unwrap();
    wait(1).await;
    let saved = put_away(run).await;
    wait(1_000).await;
    let began = Instant::now();
    let error = runner.resume(saved).unwrap().await.unwrap_err();
    assert_eq!(
        (error.to_string().as_str(), began.elapsed()),
        ("the run timed out after 10s, in `second`", secs(3))
    );
}

#[tokio::test(start_paused = true)]
async fn a_woken_step_waits_for_a_worker() {
    struct Narrow(Probe);
    #[workflow]
    impl Narrow {
        #[step]
        async fn open(&self, _: StartEvent<()>) -> Vec<Item> {
            (0..6).map(Item).collect()
        }
        #[step(workers = 2, timeout = "6s")]
        async fn work(&self, item: Item, ctx: Context) -> Result<Done> {
            ctx.sleep(secs(10)).await?;
            let _alive = self.0.enter();
            wait(5).await;
            Ok(Done(item.0))
        }
        #[step]
        async fn join(&self, done: Vec<Done>) -> StopEvent<usize> {
            StopEvent(done.len())
        }
    }
    let (probe, began) = (Probe::default(), Instant::now());
    assert_eq!(Narrow(probe.clone()).run(()).await.unwrap(), 6);
    assert_eq!((probe.seen().peak, began.elapsed()), (2, secs(25)));
}

#[tokio::test(start_paused = true)]
async fn a_step_may_wait_for_several_things_and_give_some_up() {
    struct Juggler;
    #[workflow]
    impl Juggler {
        #[step]
        async fn put(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<(u32, u32)>> {
            assert!(tokio::time::timeout(secs(5), ctx.ask(Rate(0))).await.is_err());
            let (one, two) = tokio::join!(ctx.ask(Rate(1)), ctx.ask(Rate(2)));
            Ok(StopEvent((one?, two?)))
        }
    }
    let run = Runner::new(Juggler).start(());
    let given_up = run.next_question().await.unwrap();
    wait(6).await;
    assert!(matches!(run.answer::<Rate>(given_up.id(), 0).await, Err(AnswerError::Closed)));
    for open in run.questions().await.into_iter().rev() {
        run.answer::<Rate>(open.id(), open.get::<Rate>().unwrap().0 * 10).await.unwrap();
    }
    assert_eq!(run.await.unwrap(), (10, 20));
}

#[tokio::test(start_paused = true)]
async fn a_race_between_a_question_and_a_sleep_has_the_same_winner_after_a_resume() {
    struct Reminder;
    #[workflow]
    impl Reminder {
        #[step]
        async fn put(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<u32>> {
            tokio::select! {
                biased;
                answer = ctx.ask(Rate(1)) => return Ok(StopEvent(answer?)),
                slept = ctx.sleep(secs(60)) => slept?,
            }
            Ok(StopEvent(ctx.ask(Rate(2)).await?))
        }
    }
    let runner = Runner::new(Reminder);
    let run = runner.start(());
    wait(61).await;
    let second = run.questions().await.remove(0);
    let run = reload(&runner, run).await;
    wait(1).await;
    assert_eq!(run.questions().await.iter().map(|open| open.id()).collect::<Vec<_>>(), [second.id()]);
    run.answer::<Rate>(second.id(), 7).await.unwrap();
    assert_eq!(run.await.unwrap(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_reader_keeps_its_snapshot_and_does_not_wait_for_a_writer() {
    struct Ledger;
    #[workflow]
    impl Ledger {
        #[step]
        async fn write(&self, _: StartEvent<()>, total: &mut u32) {
            *total = 5;
            wait(10).await;
        }
        #[step]
        async fn read(&self, _: StartEvent<()>, total: &u32) -> Item {
            wait(20).await;
            Item(*total)
        }
        #[step]
        async fn read_again(&self, before: Item, total: &u32) -> StopEvent<(u32, u32)> {
            StopEvent((before.0, *total))
        }
    }
    let (began, run) = (Instant::now(), Runner::new(Ledger).start(()));
    wait(5).await;
    assert_eq!(run.state::<u32>().await.unwrap(), 0);
    assert_eq!((run.await.unwrap(), began.elapsed()), ((0, 5), secs(20)));
}
