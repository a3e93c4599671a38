//! `StepTest`, `RunTest`, the stepper, and the drawing of a run.

use workflow_core::WaitError;

use super::*;
use crate::portable::support::*;

#[event]
struct Note(u32);

/// Fans out, doubles each item, and has the sum rated. A rating of 0 is a refusal.
#[derive(Default)]
struct Sums(Probe);

#[workflow(publishes(Note))]
impl Sums {
    #[step(in_flight = 2)]
    async fn feed(&self, count: StartEvent<u32>, out: Emitter<Item>) {
        for n in 1..=*count {
            out.emit(Item(n)).await;
        }
    }
    #[step(attempts = 2)]
    async fn double(&self, item: Item, ctx: Context) -> Result<Done> {
        ctx.sleep(secs(60)).await?;
        let _alive = self.0.enter();
        wait(1).await;
        ctx.publish(Note(item.0));
        if (item.0, ctx.attempt()) == (2, 1) { Err("again".into()) } else { Ok(Done(item.0 * 2)) }
    }
    #[step]
    async fn add(&self, done: Vec<Done>, sum: &mut u32) -> InputRequired<Rate> {
        *sum = done.iter().map(|done| done.0).sum();
        InputRequired::new(Rate(*sum)).deadline(secs(3_600))
    }
    #[step]
    async fn rated(&self, reply: HumanResponse<Rate>) -> StopEvent<u32> {
        StopEvent(reply.question.0 * reply.answer)
    }
    #[step]
    async fn give_up(&self, _: Expired<Rate>) -> StopEvent<u32> {
        StopEvent(0)
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_is_an_ordinary_method() {
    let (sums, test) = (Sums::default(), StepTest::new());
    sums.feed(StartEvent(3), test.emitter()).await;
    assert_eq!(test.emitted::<Item>().iter().map(|item| item.0).collect::<Vec<_>>(), [1, 2, 3]);

    assert!(sums.double(Item(2), test.context()).await.is_err());
    assert_eq!((test.published::<Note>()[0].0, test.slept()), (2, vec![secs(60)]));
    assert_eq!(sums.double(Item(2), StepTest::new().attempt(2).context()).await.unwrap().0, 4);

    let mut sum = 0;
    assert_eq!((sums.add(vec![Done(2), Done(3)], &mut sum).await.question().0, sum), (5, 5));
    assert_eq!(*sums.rated(HumanResponse::new(Rate(5), 2)).await, 10);
    assert_eq!(*sums.give_up(Expired::new(Rate(5))).await, 0);
}

#[test]
fn every_wrapper_has_a_constructor() {
    let failed = Failed::new(AnyEvent::new(Item(1)), "work", "down", 3);
    assert_eq!(
        (failed.event.get::<Item>().unwrap().0, failed.error.message(), failed.attempts),
        (1, "down", 3)
    );
    let settled = Settled::new(vec![Done(1)], vec![failed], 2);
    assert_eq!((settled.ok.len(), settled.failed.len(), settled.unfinished), (1, 1, 2));
    assert_eq!(*First::<u32, 2>::new([1, 2, 3]), [1, 2]);
    assert_eq!(External::new(Item(4)).into_inner().0, 4);
}

#[tokio::test]
async fn a_step_test_scripts_answers_for_children_too() {
    let test = StepTest::new().answer::<Rate>(7).expire::<Rate>().answer_with(|rate: Rate| rate.0 + 100);
    let ctx = test.context();
    assert_eq!(ctx.ask(Rate(1)).await, Ok(7));
    assert_eq!(ctx.ask(Rate(2)).deadline(secs(60)).await, Err(WaitError::Expired));
    assert_eq!(ctx.child(&Runner::new(Poll), 3).await.unwrap(), 103);
    assert_eq!(ctx.once("effect", async { Ok(9) }).await.unwrap(), 9);
    assert_eq!(test.asked::<Rate>().iter().map(|rate| rate.0).collect::<Vec<_>>(), [1, 2, 3]);
}

#[tokio::test]
#[should_panic(expected = "no answer for `Rate`")]
async fn a_step_test_with_no_answer_says_so() {
    let _ = Poll.put(StartEvent(1), StepTest::new().context()).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "no answer for `Rate`")]
async fn a_run_test_with_no_answer_says_so() {
    RunTest::new(Poll).run(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_run_test_gives_the_result_with_the_stream() {
    let report = RunTest::new(Sums::default()).answer::<Rate>(10).run(3).await;
    assert_eq!((report.result().unwrap(), report.state::<u32>()), (120, Ok(12)));
    assert_eq!((report.published::<Note>().len(), report.asked::<Rate>()[0].0), (4, 12));
    assert!(report.steps().ends_with(&["double", "add", "rated"]));
    assert!(ending(report.items()).is_completed());

    let expired = RunTest::new(Sums::default()).expire::<Rate>().run(0).await;
    assert_eq!(expired.steps(), ["feed", "add", "give_up"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_test_sends_events_and_ends_with_a_chat_that_has_no_more() {
    struct Chat;
    #[workflow(output = ())]
    impl Chat {
        #[step]
        async fn greet(&self, _: StartEvent<()>) {}
        #[step]
        async fn hear(&self, item: External<Item>, heard: &mut Vec<u32>) {
            wait(1).await;
            heard.push(item.0.0);
        }
    }
    let test = RunTest::new(Chat).send(Item(1)).send(Item(2)).run(());
    let report = tokio::time::timeout(secs(1_000), test).await.expect("the test hangs");
    assert_eq!(report.state(), Ok(vec![1_u32, 2]));
    assert!(matches!(report.result(), Err(RunError::Stopped)));
}

#[tokio::test(start_paused = true)]
async fn the_drawing_has_only_the_path_that_was_taken() {
    let drawing = RunTest::new(Sums::default()).answer::<Rate>(1).run(3).await.to_mermaid();
    assert_mentions(&drawing, &["flowchart", "feed", "double", "add", "rated"]);
    assert!(!drawing.contains("give_up") && !drawing.contains("Expired"), "{drawing}");
    // Into and out of `Item` and `Done`; the retry does not count.
    assert_eq!(drawing.matches("×3").count(), 4, "{drawing}");
}

#[tokio::test(start_paused = true)]
async fn the_stepper_makes_one_call_at_a_time_and_each_gap_resumes() {
    let probe = Probe::default();
    let mut stepper = Runner::new(Sums(probe.clone())).stepper(3);
    let (mut steps, mut snapshots) = (Vec::new(), Vec::new());
    wait(1_000).await;
    assert_eq!(probe.seen().peak, 0);
    while stepper.outcome().is_none() {
        snapshots.push(through_json(&stepper.snapshot().await.unwrap()));
        match stepper.step().await {
            Some(source) => steps.push(source.step().to_owned()),
            None => stepper.answer::<Rate>(stepper.questions().await[0].id(), 10).await.unwrap(),
        }
        assert_eq!(probe.seen().alive, 0);
    }
    assert_eq!(
        (&*steps[0], &steps[steps.len() - 2..]),
        ("feed", &["add".to_owned(), "rated".to_owned()][..])
    );
    assert!(stepper.step().await.is_none());
    assert_eq!((stepper.finish().await.unwrap(), probe.seen().peak), (120, 1));

    for snapshot in snapshots {
        let run = Runner::new(Sums::default()).resume(snapshot).unwrap();
        while let Some(open) = run.next_question().await {
            run.answer::<Rate>(open.id(), 10).await.unwrap();
        }
        assert_eq!(run.await.unwrap(), 120);
    }
}

#[tokio::test(start_paused = true)]
async fn the_stepper_enters_children_and_can_finish_or_be_cancelled() {
    struct Parent(Runner<Nap>);
    #[workflow]
    impl Parent {
        #[step(timeout = "10s")]
        async fn delegate(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<u64>> {
            Ok(StopEvent(ctx.child(&self.0, 1).await?))
        }
    }
    let runner = Runner::new(Parent(Runner::new(Nap(Probe::default())))).timeout(secs(20));
    let (mut stepper, mut steps) = (runner.stepper(()), Vec::new());
    while let Some(source) = stepper.step().await {
        steps.push(format!("{} {}", source.child().len(), source.step()));
    }
    assert_eq!(stepper.finish().await.unwrap(), 1);
    assert_eq!(steps, ["0 delegate", "1 nap", "0 delegate"]);

    let mut stepper = runner.stepper(());
    stepper.step().await.unwrap();
    assert_eq!(stepper.finish().await.unwrap(), 1);
    let stepper = runner.stepper(());
    stepper.cancel().await;
    assert!(matches!(stepper.finish().await, Err(RunError::Cancelled)));
}

#[tokio::test]
async fn the_stepper_moves_on_from_a_plain_fn_that_waits_for_room() {
    struct Feed;
    #[workflow]
    impl Feed {
        #[step(in_flight = 1)]
        fn feed(&self, count: StartEvent<u32>, out: Emitter<Item>) {
            (0..*count).for_each(|n| out.blocking_emit(Item(n)));
        }
        #[step]
        async fn work(&self, item: Item) -> Done {
            Done(item.0)
        }
        #[step]
        async fn sum(&self, all: Vec<Done>) -> StopEvent<u32> {
            StopEvent(all.iter().map(|done| done.0).sum())
        }
    }
    let mut stepper = Runner::new(Feed).stepper(3);
    let mut steps = Vec::new();
    while let Some(source) = tokio::time::timeout(secs(60), stepper.step()).await.expect("it hangs") {
        steps.push(source.step().to_owned());
    }
    assert_eq!(steps, ["feed", "work", "work", "work", "sum"]);
    assert_eq!(stepper.finish().await.unwrap(), 3);
}
