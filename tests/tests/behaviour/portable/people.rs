//! Questions, and what a step records while it waits.

use std::collections::HashSet;
use std::time::Duration;

use workflow_core::prelude::*;
use workflow_core::{AnswerError, CloseReason, ItemKind, StepErrorKind, StreamItem, WaitError};

use super::support::*;
use crate::harness::{cases, start, ticks};

cases!(
    five_callers_get_their_own_answers,
    bad_answers_get_distinct_errors_and_change_nothing,
    once_happens_once_in_each_round,
    a_retry_repeats_nothing_that_succeeded,
    a_changed_question_is_put_anew,
    a_deadline_takes_the_expired_branch_once,
    an_expiry_that_no_step_takes_is_a_failure,
    an_ask_can_expire_in_place,
    a_response_stays_in_its_item,
    waiting_counts_toward_no_timeout,
    a_state_writer_cannot_wait,
    a_cancel_withdraws_the_questions,
    answers_and_sleeps_restart_the_depth,
);

#[event]
struct Rate(u32);
impl Question for Rate {
    type Answer = u32;
}
#[event]
struct Item(u32);
#[event]
struct Done(u32);

fn closings(items: &[StreamItem]) -> Vec<CloseReason> {
    let reason = |item: &StreamItem| match item.kind() {
        ItemKind::QuestionClosed { reason, .. } => Some(*reason),
        _ => None,
    };
    items.iter().filter_map(reason).collect()
}

/// Asks the same question for each item, with only one worker.
struct Survey;

#[workflow(asks(Rate))]
impl Survey {
    #[step]
    async fn open(&self, count: StartEvent<u32>) -> Vec<Item> {
        (0..*count).map(Item).collect()
    }
    #[step(workers = 1)]
    async fn poll(&self, item: Item, ctx: Context) -> Result<Done> {
        Ok(Done(item.0 * 100 + ctx.ask(Rate(0)).await?))
    }
    #[step]
    async fn join(&self, done: Vec<Done>) -> StopEvent<Vec<u32>> {
        StopEvent(done.iter().map(|done| done.0).collect())
    }
}

async fn five_callers_get_their_own_answers() {
    let run = start(Runner::new(Survey), 5).await;
    let mut ids = Vec::new();
    for _ in 0..5 {
        ids.push(run.next_question().await.unwrap().id());
    }
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), 5);
    pause(3).await;
    assert_eq!(run.questions().await.iter().map(|open| open.id()).collect::<Vec<_>>(), ids);
    for (n, id) in ids.into_iter().enumerate().rev() {
        run.answer::<Rate>(id, n as u32).await.unwrap();
    }
    assert_eq!(run.result().await.unwrap(), [0, 101, 202, 303, 404]);
}

async fn bad_answers_get_distinct_errors_and_change_nothing() {
    #[event]
    struct Name;
    impl Question for Name {
        type Answer = String;
    }
    let (run, other) = (start(Runner::new(Survey), 2).await, start(Runner::new(Survey), 2).await);
    let (first, second) = (run.next_question().await.unwrap().id(), run.next_question().await.unwrap().id());
    let foreign = other.next_question().await.unwrap().id();
    assert!(matches!(run.answer::<Rate>(foreign, 9).await, Err(AnswerError::Unknown)));
    assert!(matches!(run.answer::<Name>(first, "9".into()).await, Err(AnswerError::WrongType { .. })));
    run.answer::<Rate>(first, 1).await.unwrap();
    assert!(matches!(run.answer::<Rate>(first, 9).await, Err(AnswerError::Closed)));
    assert_eq!(run.questions().await.len(), 1);
    run.answer::<Rate>(second, 2).await.unwrap();
    assert_eq!(run.result().await.unwrap(), [1, 102]);
    other.cancel().await;
}

async fn once_happens_once_in_each_round() {
    struct Review(Probe);
    #[workflow]
    impl Review {
        #[step]
        async fn review(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<Vec<u32>>> {
            let mut marks = Vec::new();
            for round in 0..3 {
                let send = async {
                    self.0.note(round);
                    Ok(self.0.seen().notes.len() as u32)
                };
                let draft = ctx.once("send", send).await?;
                marks.push(ctx.ask(Rate(draft)).await?);
            }
            Ok(StopEvent(marks))
        }
    }
    let probe = Probe::default();
    let run = start(Runner::new(Review(probe.clone())), ()).await;
    while let Some(open) = run.next_question().await {
        pause(3).await;
        run.answer::<Rate>(open.id(), open.get::<Rate>().unwrap().0 * 10).await.unwrap();
    }
    assert_eq!(run.result().await.unwrap(), [10, 20, 30]);
    assert_eq!(probe.seen().notes, ["0", "1", "2"]);
}

async fn a_retry_repeats_nothing_that_succeeded() {
    struct Replay;
    #[workflow]
    impl Replay {
        #[step(attempts = 3, backoff = "1ms")]
        async fn work(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<[u32; 3]>> {
            let attempt = ctx.attempt();
            let early = ctx.once("early", async { Ok(attempt) }).await?;
            let answer = ctx.ask(Rate(0)).await?;
            let late =
                ctx.once("late", async { if attempt == 1 { Err("no".into()) } else { Ok(attempt) } }).await?;
            if attempt < 3 { Err("again".into()) } else { Ok(StopEvent([early, answer, late])) }
        }
    }
    let run = start(Runner::new(Replay), ()).await;
    run.answer::<Rate>(run.next_question().await.unwrap().id(), 8).await.unwrap();
    assert!(run.next_question().await.is_none());
    assert_eq!(run.result().await.unwrap(), [1, 8, 2]);
}

async fn a_changed_question_is_put_anew() {
    struct Moving;
    #[workflow]
    impl Moving {
        #[step(attempts = 3, backoff = "1ms")]
        async fn work(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<u32>> {
            let mut ask = std::pin::pin!(ctx.ask(Rate(ctx.attempt())));
            if ctx.attempt() == 1 {
                assert!(futures_util::poll!(&mut ask).is_pending());
                return Err("failed with the question open".into());
            }
            let answer = ask.await?;
            if ctx.attempt() == 2 { Err("failed after the answer".into()) } else { Ok(StopEvent(answer)) }
        }
    }
    let run = start(Runner::new(Moving), ()).await;
    while let Some(open) = run.next_question().await {
        let seen = open.get::<Rate>().unwrap().0;
        if seen > 1 {
            assert_eq!(run.questions().await.len(), 1);
            run.answer::<Rate>(open.id(), seen * 10).await.unwrap();
        }
    }
    assert_eq!(run.result().await.unwrap(), 30);
    assert_eq!(
        closings(&run.events().await),
        [CloseReason::Withdrawn, CloseReason::Answered, CloseReason::Answered]
    );
}

async fn a_deadline_takes_the_expired_branch_once() {
    struct Escalate;
    #[workflow]
    impl Escalate {
        #[step]
        async fn put(&self, _: StartEvent<()>) -> InputRequired<Rate> {
            InputRequired::new(Rate(1)).deadline(ticks(10))
        }
        #[step]
        async fn escalate(&self, late: Expired<Rate>) -> InputRequired<Rate> {
            InputRequired::new(Rate(late.question.0 + 1)).deadline(ticks(100))
        }
        #[step]
        async fn take(&self, reply: HumanResponse<Rate>) -> StopEvent<u32> {
            StopEvent(reply.question.0)
        }
    }
    let run = start(Runner::new(Escalate), ()).await;
    let (first, second) = (run.next_question().await.unwrap(), run.next_question().await.unwrap());
    assert!(first.deadline().unwrap() < second.deadline().unwrap());
    assert!(matches!(run.answer::<Rate>(first.id(), 0).await, Err(AnswerError::Closed)));
    run.answer::<Rate>(second.id(), 0).await.unwrap();
    assert_eq!(run.result().await.unwrap(), 2);
    let events = run.events().await;
    assert_eq!(
        (commits(&events, "escalate"), closings(&events)),
        (1, vec![CloseReason::Expired, CloseReason::Answered])
    );
}

async fn an_expiry_that_no_step_takes_is_a_failure() {
    struct Strict;
    #[workflow]
    impl Strict {
        #[step]
        async fn put(&self, _: StartEvent<()>) -> InputRequired<Rate> {
            InputRequired::new(Rate(1)).deadline(ticks(1))
        }
        #[step]
        async fn take(&self, _: HumanResponse<Rate>) -> StopEvent<()> {
            StopEvent(())
        }
    }
    let run = start(Runner::new(Strict), ()).await;
    let (step, _, error) = step_failure(run.result().await);
    assert_eq!((step.as_str(), error.kind()), ("put", StepErrorKind::Expired));
    assert_mentions(error, &["`Rate`", "expired"]);
    assert_eq!(closings(&run.events().await), [CloseReason::Expired]);
}

async fn an_ask_can_expire_in_place() {
    struct Patient;
    #[workflow]
    impl Patient {
        #[step]
        async fn put(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<u32>> {
            assert_eq!(ctx.ask(Rate(1)).deadline(ticks(3)).await, Err(WaitError::Expired));
            Ok(StopEvent(ctx.ask(Rate(2)).await?))
        }
    }
    let run = start(Runner::new(Patient), ()).await;
    while run.next_question().await.unwrap().get::<Rate>().unwrap().0 == 1 {}
    pause(3).await;
    run.answer::<Rate>(run.questions().await[0].id(), 5).await.unwrap();
    assert_eq!(run.result().await.unwrap(), 5);
    assert_eq!(closings(&run.events().await), [CloseReason::Expired, CloseReason::Answered]);
}

async fn a_response_stays_in_its_item() {
    struct Panel;
    #[workflow]
    impl Panel {
        #[step]
        async fn open(&self, _: StartEvent<()>) -> Vec<Item> {
            (1..=3).map(Item).collect()
        }
        #[step]
        async fn put(&self, item: Item) -> InputRequired<Rate> {
            let question = InputRequired::new(Rate(item.0));
            if item.0 == 2 { question.deadline(ticks(2)) } else { question }
        }
        #[step]
        async fn take(&self, item: Item, reply: OneOf<HumanResponse<Rate>, Expired<Rate>>) -> Done {
            match reply {
                OneOf::A(reply) => Done(item.0 * 10 + reply.answer),
                OneOf::B(_) => Done(item.0 * 10),
            }
        }
        #[step]
        async fn join(&self, done: Vec<Done>) -> StopEvent<Vec<u32>> {
            StopEvent(done.iter().map(|done| done.0).collect())
        }
    }
    let run = start(Runner::new(Panel), ()).await;
    let mut ids = std::collections::BTreeMap::new();
    while !(ids.contains_key(&1) && ids.contains_key(&3)) {
        let open = run.next_question().await.unwrap();
        ids.insert(open.get::<Rate>().unwrap().0, open.id());
    }
    for n in [3, 1] {
        run.answer::<Rate>(ids[&n], n).await.unwrap();
    }
    assert_eq!(run.result().await.unwrap(), [11, 20, 33]);
}

async fn waiting_counts_toward_no_timeout() {
    const LIMIT: Duration = ticks(10);
    struct Patient;
    #[workflow]
    impl Patient {
        #[step(timeout = LIMIT)]
        async fn put(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<u32>> {
            ctx.sleep(ticks(12)).await?;
            Ok(StopEvent(ctx.ask(Rate(0)).await?))
        }
    }
    let run = start(Runner::new(Patient).timeout(ticks(30)), ()).await;
    let open = run.next_question().await.unwrap();
    pause(30).await;
    run.answer::<Rate>(open.id(), 4).await.unwrap();
    assert_eq!(run.result().await.unwrap(), 4);
}

async fn a_state_writer_cannot_wait() {
    struct Greedy(Runner<Survey>);
    #[workflow]
    impl Greedy {
        #[step]
        async fn hog(
            &self,
            _: StartEvent<()>,
            state: &mut u32,
            ctx: Context,
        ) -> Result<StopEvent<[String; 3]>> {
            *state = ctx.once("allowed", async { Ok(1) }).await?;
            Ok(StopEvent([
                ctx.ask(Rate(0)).await.unwrap_err().to_string(),
                ctx.sleep(ticks(1)).await.unwrap_err().to_string(),
                ctx.child(&self.0, 0).await.unwrap_err().to_string(),
            ]))
        }
    }
    for message in run(Greedy(Runner::new(Survey)), ()).await.unwrap() {
        assert_mentions(message, &["`&mut`", "split the step"]);
    }
}

async fn a_cancel_withdraws_the_questions() {
    let run = start(Runner::new(Survey), 2).await;
    run.next_question().await.unwrap();
    let open = run.next_question().await.unwrap();
    run.cancel().await;
    assert!(run.questions().await.is_empty());
    assert!(matches!(run.answer::<Rate>(open.id(), 1).await, Err(AnswerError::Ended | AnswerError::Closed)));
    assert_eq!(closings(&run.events().await), [CloseReason::Withdrawn; 2]);
}

async fn answers_and_sleeps_restart_the_depth() {
    struct Rounds;
    #[workflow]
    impl Rounds {
        #[step]
        async fn open(&self, _: StartEvent<()>) -> Item {
            Item(0)
        }
        #[step]
        async fn round(
            &self,
            item: Item,
            ctx: Context,
        ) -> Result<OneOf<Item, InputRequired<Rate>, StopEvent<()>>> {
            match item.0 {
                0..5 => return Ok(OneOf::new(InputRequired::new(Rate(item.0)))),
                5..10 => _ = ctx.ask(Rate(item.0)).await?,
                10..15 => ctx.sleep(Duration::from_millis(1)).await?,
                _ => return Ok(OneOf::new(StopEvent(()))),
            }
            Ok(OneOf::new(Item(item.0 + 1)))
        }
        #[step]
        async fn take(&self, reply: HumanResponse<Rate>) -> Item {
            Item(reply.question.0 + 1)
        }
    }
    let run = start(Runner::new(Rounds).max_depth(3), ()).await;
    while let Some(open) = run.next_question().await {
        run.answer::<Rate>(open.id(), 0).await.unwrap();
    }
    run.result().await.unwrap();
}
