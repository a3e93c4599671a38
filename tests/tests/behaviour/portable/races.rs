//! `First` and `Settled`.

use std::time::Duration;

use workflow_core::StepErrorKind;
use workflow_core::prelude::*;

use super::support::*;
use crate::harness::{cases, start, ticks};

cases!(
    settled_gets_the_rest_and_the_failure,
    a_deadline_gives_what_is_ready,
    first_drops_the_losers,
    first_fails_only_if_short_and_an_item_failed,
    an_item_fails_whole,
    the_nearest_race_takes_the_failure,
    a_handler_comes_before_settled_and_the_catch_all_after,
    unfilled_joins_and_expired_questions_fail_only_their_item,
    first_withdraws_the_questions_of_the_losers,
    a_short_first_goes_to_the_catch_all,
);

/// What an item is to do.
#[event]
enum Task {
    After(u32),
    Skip,
    Fail,
    Hang,
}
#[event]
struct Done(u32);
#[event]
struct Group(Vec<Task>);
#[event]
struct Sum(u32);
#[event]
struct Pick(u32);
impl Question for Pick {
    type Answer = u32;
}

use Task::{After, Fail, Hang, Skip};

async fn perform(task: Task, probe: &Probe) -> Result<Option<Done>> {
    match task {
        After(count) => {
            pause(count.into()).await;
            Ok(Some(Done(count)))
        }
        Skip => Ok(None),
        Fail => Err("out of paper".into()),
        Hang => probe.hang().await,
    }
}

#[data]
#[derive(PartialEq)]
struct Tally {
    ok: Vec<u32>,
    failed: Vec<String>,
    unfinished: usize,
}

fn tally<E>(all: Settled<E>, number: impl Fn(E) -> u32) -> StopEvent<Tally> {
    let failed = all.failed.iter().map(|f| format!("{} {} {}", f.step, f.event.name(), f.error)).collect();
    StopEvent(Tally { ok: all.ok.into_iter().map(number).collect(), failed, unfinished: all.unfinished })
}

fn expect(ok: &[u32], failed: usize, unfinished: usize) -> Tally {
    Tally { ok: ok.to_vec(), failed: vec!["work Task out of paper".into(); failed], unfinished }
}

async fn settled_gets_the_rest_and_the_failure() {
    struct Fifty;
    #[workflow]
    impl Fifty {
        #[step]
        async fn open(&self, _: StartEvent<()>) -> Vec<Sum> {
            (0..50).map(Sum).collect()
        }
        #[step(attempts = 2, backoff = "1ms", workers = 10)]
        async fn work(&self, item: Sum) -> Result<Done> {
            if item.0 == 17 { Err("unlucky".into()) } else { Ok(Done(item.0)) }
        }
        #[step]
        async fn join(&self, all: Settled<Done>) -> StopEvent<Tally> {
            assert_eq!((all.failed[0].event.get::<Sum>().unwrap().0, all.failed[0].attempts), (17, 2));
            tally(all, |done| done.0)
        }
    }
    let ok = (0..50).filter(|n| *n != 17).collect();
    assert_eq!(
        run(Fifty, ()).await.unwrap(),
        Tally { ok, failed: vec!["work Sum unlucky".into()], unfinished: 0 }
    );
}

async fn a_deadline_gives_what_is_ready() {
    const DEADLINE: Duration = ticks(20);
    struct Hurried(Probe);
    #[workflow]
    impl Hurried {
        #[step]
        async fn open(&self, tasks: StartEvent<Vec<Task>>) -> Vec<Task> {
            tasks.0
        }
        #[step(workers = 2)]
        async fn work(&self, task: Task) -> Result<Option<Done>> {
            perform(task, &self.0).await
        }
        #[step(deadline = DEADLINE)]
        async fn join(&self, all: Settled<Done>) -> StopEvent<Tally> {
            self.0.until(|seen| seen.alive == 0).await;
            tally(all, |done| done.0)
        }
    }
    let tasks = vec![After(2), After(0), Fail, Hang, Skip, Hang, After(1)];
    assert_eq!(run(Hurried(Probe::default()), tasks).await.unwrap(), expect(&[2, 0], 1, 3));
    assert_eq!(run(Hurried(Probe::default()), vec![]).await.unwrap(), expect(&[], 0, 0));
}

struct Race(Probe);

#[workflow]
impl Race {
    #[step]
    async fn open(&self, tasks: StartEvent<Vec<Task>>) -> Vec<Task> {
        tasks.0
    }
    #[step(workers = 8)]
    async fn work(&self, task: Task) -> Result<Option<Done>> {
        perform(task, &self.0).await
    }
    #[step]
    async fn join(&self, first: First<Done, 2>) -> StopEvent<Vec<u32>> {
        self.0.until(|seen| seen.alive == 0).await;
        StopEvent(first.iter().map(|done| done.0).collect())
    }
}

async fn first_drops_the_losers() {
    let probe = Probe::default();
    let run =
        start(Runner::new(Race(probe.clone())), vec![Hang, After(10), Hang, After(0), After(1_000)]).await;
    assert_eq!(run.result().await.unwrap(), [0, 10]);
    assert_eq!((probe.seen().peak, commits(&run.events().await, "join")), (2, 1));
}

async fn first_fails_only_if_short_and_an_item_failed() {
    let race = |tasks| run(Race(Probe::default()), tasks);
    assert!(race(vec![]).await.unwrap().is_empty());
    assert_eq!(race(vec![Skip, After(1), Skip]).await.unwrap(), [1]);
    assert_eq!(race(vec![Fail, After(1), After(1)]).await.unwrap(), [1, 1]);
    let (step, _, error) = step_failure(race(vec![Fail, After(1)]).await);
    assert_eq!((step.as_str(), error.message()), ("work", "out of paper"));
}

async fn an_item_fails_whole() {
    struct Groups(Probe);
    #[workflow]
    impl Groups {
        #[step]
        async fn open(&self, groups: StartEvent<Vec<Group>>) -> Vec<Group> {
            groups.0
        }
        #[step]
        async fn split(&self, group: Group) -> (Sum, Vec<Task>) {
            (Sum(100 + group.0.len() as u32), group.0)
        }
        #[step]
        async fn work(&self, task: Task) -> Result<Option<Done>> {
            perform(task, &self.0).await
        }
        #[step]
        async fn add(&self, done: Vec<Done>) -> Sum {
            Sum(done.iter().map(|done| done.0).sum())
        }
        #[step]
        async fn join(&self, all: Settled<Sum>) -> StopEvent<Tally> {
            tally(all, |sum| sum.0)
        }
    }
    let groups = vec![Group(vec![After(0), Hang, Fail]), Group(vec![After(1), After(2)])];
    let run = start(Runner::new(Groups(Probe::default())), groups).await;
    assert_eq!(run.result().await.unwrap(), expect(&[102, 3], 1, 0));
    assert_eq!(commits(&run.events().await, "add"), 1);
}

async fn the_nearest_race_takes_the_failure() {
    struct Mirrors(Probe);
    #[workflow]
    impl Mirrors {
        #[step]
        async fn open(&self, groups: StartEvent<Vec<Group>>) -> Vec<Group> {
            groups.0
        }
        #[step]
        async fn split(&self, group: Group) -> Vec<Task> {
            group.0
        }
        #[step]
        async fn work(&self, task: Task) -> Result<Option<Done>> {
            perform(task, &self.0).await
        }
        #[step]
        async fn fastest(&self, first: First<Done, 1>) -> Sum {
            Sum(first[0].0)
        }
        #[step]
        async fn join(&self, all: Settled<Sum>) -> StopEvent<Tally> {
            tally(all, |sum| sum.0)
        }
    }
    let groups = [vec![Fail, After(2)], vec![Fail, Fail], vec![Hang, After(1)]].map(Group).to_vec();
    assert_eq!(run(Mirrors(Probe::default()), groups).await.unwrap(), expect(&[2, 1], 1, 0));
}

async fn a_handler_comes_before_settled_and_the_catch_all_after() {
    struct Order(Probe);
    #[workflow]
    impl Order {
        #[step]
        async fn open(&self, _: StartEvent<()>) -> Vec<OneOf<Sum, Task>> {
            vec![OneOf::new(Sum(5)), OneOf::new(Fail), OneOf::new(After(0))]
        }
        #[step]
        async fn work(&self, task: Task) -> Result<Option<Done>> {
            perform(task, &self.0).await
        }
        #[step]
        async fn add(&self, _: Sum) -> Result<Done> {
            Err("overflow".into())
        }
        #[step]
        async fn mend(&self, failed: Failed<Sum>) -> Done {
            Done(failed.event.0)
        }
        #[step]
        async fn catch_all(&self, failed: Failed<AnyEvent>) -> StopEvent<Tally> {
            panic!("the catch-all got {failed:?}")
        }
        #[step]
        async fn join(&self, all: Settled<Done>) -> StopEvent<Tally> {
            tally(all, |done| done.0)
        }
    }
    assert_eq!(run(Order(Probe::default()), ()).await.unwrap(), expect(&[5, 0], 1, 0));
}

async fn unfilled_joins_and_expired_questions_fail_only_their_item() {
    struct Gaps;
    #[workflow]
    impl Gaps {
        #[step]
        async fn open(&self, _: StartEvent<()>) -> Vec<Task> {
            vec![Skip, Hang, After(3), Fail]
        }
        #[step]
        async fn work(&self, task: Task) -> (Sum, Option<OneOf<Group, InputRequired<Pick>>>) {
            let second = match task {
                Skip => None,
                Hang => Some(OneOf::new(InputRequired::new(Pick(0)).deadline(ticks(1)))),
                After(_) => Some(OneOf::new(Group(vec![]))),
                Fail => panic!("out of paper"),
            };
            (Sum(3), second)
        }
        #[step]
        async fn picked(&self, _: HumanResponse<Pick>) -> Group {
            Group(vec![])
        }
        #[step]
        async fn pair(&self, sum: Sum, _: Group) -> Done {
            Done(sum.0)
        }
        #[step]
        async fn join(&self, all: Settled<Done>) -> StopEvent<(usize, Vec<StepErrorKind>)> {
            StopEvent((all.ok.len(), all.failed.iter().map(|failed| failed.error.kind()).collect()))
        }
    }
    let kinds = vec![StepErrorKind::Unfilled, StepErrorKind::Expired, StepErrorKind::Panic];
    assert_eq!(run(Gaps, ()).await.unwrap(), (1, kinds));
}

async fn first_withdraws_the_questions_of_the_losers() {
    struct Quorum;
    #[workflow]
    impl Quorum {
        #[step]
        async fn open(&self, _: StartEvent<()>) -> Vec<OneOf<Sum, InputRequired<Pick>>> {
            vec![OneOf::new(Sum(0)), OneOf::new(Sum(1)), OneOf::new(InputRequired::new(Pick(2)))]
        }
        #[step]
        async fn poll(&self, voter: Sum, ctx: Context) -> Result<Done> {
            Ok(Done(ctx.ask(Pick(voter.0)).await?))
        }
        #[step]
        async fn count(&self, vote: HumanResponse<Pick>) -> Done {
            Done(vote.answer)
        }
        #[step]
        async fn join(&self, first: First<Done, 1>, ctx: Context) -> Result<StopEvent<u32>> {
            Ok(StopEvent(ctx.ask(Pick(first[0].0)).await?))
        }
    }
    let run = start(Runner::new(Quorum), ()).await;
    let mut ids = Vec::new();
    for _ in 0..3 {
        ids.push(run.next_question().await.unwrap().id());
    }
    run.answer::<Pick>(ids.remove(1), 50).await.unwrap();
    let last = run.next_question().await.unwrap();
    assert_eq!((last.get::<Pick>().unwrap().0, run.questions().await.len()), (50, 1));
    for id in ids {
        assert!(matches!(run.answer::<Pick>(id, 0).await, Err(workflow_core::AnswerError::Closed)));
    }
    run.answer::<Pick>(last.id(), 51).await.unwrap();
    assert_eq!(run.result().await.unwrap(), 51);
}

async fn a_short_first_goes_to_the_catch_all() {
    struct Fallback(Probe);
    #[workflow]
    impl Fallback {
        #[step]
        async fn open(&self, tasks: StartEvent<Vec<Task>>) -> Vec<Task> {
            tasks.0
        }
        #[step]
        async fn work(&self, task: Task) -> Result<Option<Done>> {
            perform(task, &self.0).await
        }
        #[step]
        async fn join(&self, first: First<Done, 1>) -> StopEvent<String> {
            StopEvent(first[0].0.to_string())
        }
        #[step]
        async fn catch_all(&self, failed: Failed<AnyEvent>) -> StopEvent<String> {
            StopEvent(failed.error.to_string())
        }
    }
    assert_eq!(run(Fallback(Probe::default()), vec![Fail, After(1)]).await.unwrap(), "1");
    assert_eq!(run(Fallback(Probe::default()), vec![Fail, Skip]).await.unwrap(), "out of paper");
}
