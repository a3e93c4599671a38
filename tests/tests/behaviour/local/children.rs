//! Children: their limits, their progress, and their place in the diagram.

use std::sync::{Arc, OnceLock};

use tokio::time::Instant;
use workflow_core::StepErrorKind;

use super::*;
use crate::portable::support::*;

struct Parent<W>(Runner<W>);

#[workflow]
impl<W: Workflow<Input = u32, Output = u32>> Parent<W> {
    #[step(timeout = "10s")]
    async fn delegate(&self, n: StartEvent<u32>, ctx: Context) -> Result<StopEvent<u32>> {
        Ok(StopEvent(ctx.child(&self.0, *n).await?))
    }
}

#[tokio::test(start_paused = true)]
async fn a_descendants_wait_counts_toward_no_timeout() {
    let child = Runner::new(Parent(Runner::new(Poll).timeout(secs(10)))).timeout(secs(10));
    let runner = Runner::new(Parent(child)).timeout(secs(10));
    let mut run = runner.start(0);
    let id = run.next_question().await.unwrap().id();
    for _ in 0..2 {
        wait(1_000).await;
        run = reload(&runner, run).await;
    }
    run.answer::<Rate>(id, 4).await.unwrap();
    assert_eq!(run.await.unwrap(), 4);
}

struct Stages(Probe);

#[workflow]
impl Stages {
    #[step]
    async fn first(&self, n: StartEvent<u32>, ctx: Context) -> Item {
        self.0.note(ctx.run_id());
        wait(8).await;
        Item(*n)
    }
    #[step]
    async fn second(&self, item: Item) -> StopEvent<u32> {
        let _alive = self.0.enter();
        wait(8).await;
        StopEvent(item.0)
    }
}

#[tokio::test(start_paused = true)]
async fn a_steps_timeout_drops_its_working_child() {
    let (probe, began) = (Probe::default(), Instant::now());
    let run = Runner::new(Parent(Runner::new(Stages(probe.clone())))).start(0);
    assert_eq!(
        (step_failure(run.result().await).2.kind(), began.elapsed()),
        (StepErrorKind::Timeout, secs(10))
    );
    assert_eq!((probe.seen().alive, probe.seen().notes), (0, vec![run.id().to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn a_child_keeps_its_progress_across_a_retry() {
    struct Twice(Runner<Stages>);
    #[workflow]
    impl Twice {
        #[step(timeout = "10s", retry = RetryPolicy::new().fixed(secs(1)))]
        async fn delegate(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<u32>> {
            Ok(StopEvent(ctx.child(&self.0, 5).await? * ctx.attempt()))
        }
    }
    let (probe, began) = (Probe::default(), Instant::now());
    assert_eq!(Twice(Runner::new(Stages(probe.clone()))).run(()).await.unwrap(), 10);
    assert_eq!((probe.seen().notes.len(), probe.seen().peak, began.elapsed()), (1, 1, secs(19)));
}

#[tokio::test(start_paused = true)]
async fn children_run_side_by_side_outside_max_runs_and_a_dropped_one_ends() {
    struct Pair(Runner<Nap>, Probe);
    #[workflow]
    impl Pair {
        #[step]
        async fn both(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<(u64, u64, usize)>> {
            let (long, short) = tokio::try_join!(ctx.child(&self.0, 9), ctx.child(&self.0, 4))?;
            tokio::time::timeout(secs(1), ctx.child(&self.0, 1_000)).await.unwrap_err();
            wait(1).await;
            Ok(StopEvent((long, short, self.1.seen().alive)))
        }
    }
    let (probe, began) = (Probe::default(), Instant::now());
    let pair = Pair(Runner::new(Nap(probe.clone())).max_runs(1), probe);
    assert_eq!((pair.run(()).await.unwrap(), began.elapsed()), ((9, 4, 0), secs(11)));
}

#[tokio::test(start_paused = true)]
async fn children_nest_64_deep() {
    struct Nest(Arc<OnceLock<Runner<Nest>>>);
    #[workflow(children(Nest))]
    impl Nest {
        #[step]
        async fn descend(&self, depth: StartEvent<u32>, ctx: Context) -> Result<StopEvent<u32>> {
            Ok(StopEvent(match *depth {
                0 => ctx.ask(Rate(0)).await?,
                depth => ctx.child(self.0.get().unwrap(), depth - 1).await? + 1,
            }))
        }
    }
    let cell = Arc::new(OnceLock::new());
    let runner = cell.get_or_init(|| Runner::new(Nest(cell.clone())));
    let run = runner.start(64);
    let open = run.next_question().await.unwrap();
    let run = reload(runner, run).await;
    run.answer::<Rate>(open.id(), 100).await.unwrap();
    assert_eq!((open.source().child().len(), run.await.unwrap()), (64, 164));
    assert_mentions(runner.run(65).await.unwrap_err(), &["nest only 64 deep"]);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_only_listens_stalls() {
    struct Listener;
    #[workflow]
    impl Listener {
        #[step]
        async fn open(&self, _: StartEvent<u32>) {}
        #[step]
        async fn listen(&self, item: External<Item>) -> StopEvent<u32> {
            StopEvent(item.0.0)
        }
    }
    assert_mentions(Parent(Runner::new(Listener)).run(0).await.unwrap_err(), &["stalled", "External"]);
}

#[test]
fn declared_descendants_are_in_the_diagram() {
    struct Middle(Runner<Poll>);
    #[workflow(children(Poll))]
    impl Middle {
        #[step]
        async fn relay(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<u32>> {
            Ok(StopEvent(ctx.child(&self.0, 0).await?))
        }
    }
    struct Top(Runner<Middle>);
    #[workflow(children(Middle))]
    impl Top {
        #[step]
        async fn order(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<u32>> {
            Ok(StopEvent(ctx.child(&self.0, ()).await?))
        }
    }
    let graph = Runner::new(Top(Runner::new(Middle(Runner::new(Poll))))).graph();
    for diagram in [graph.to_mermaid(), graph.to_dot()] {
        assert_mentions(diagram, &["order", "Middle", "relay", "Poll", "put", "Rate"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_for_a_resumed_child_must_fit_its_type_and_not_only_its_schema() {
    struct Survey;
    #[workflow]
    impl Survey {
        #[step]
        async fn put(&self, _: StartEvent<()>) -> InputRequired<Rate> {
            InputRequired::new(Rate(0))
        }
        #[step]
        async fn hear(&self, response: HumanResponse<Rate>) -> StopEvent<u32> {
            StopEvent(response.answer)
        }
    }
    struct Study(Runner<Survey>);
    #[workflow(children(Survey))]
    impl Study {
        #[step]
        async fn order(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<u32>> {
            Ok(StopEvent(ctx.child(&self.0, ()).await?))
        }
    }
    let runner = Runner::new(Study(Runner::new(Survey)));
    let run = runner.start(());
    let id = run.next_question().await.unwrap().id();
    let run = reload(&runner, run).await;
    let refused = run.answer_json(id, 5_000_000_000_u64.into()).await;
    assert!(matches!(refused, Err(workflow_core::AnswerError::WrongType { .. })), "{refused:?}");
    run.answer_json(id, 5.into()).await.unwrap();
    assert_eq!(run.await.unwrap(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_childs_fatal_error_does_not_stop_its_parents_retries() {
    struct Doomed;
    #[workflow]
    impl Doomed {
        #[step(attempts = 5)]
        async fn fail(&self, _: StartEvent<()>) -> anyhow::Result<StopEvent<()>> {
            Err(anyhow::Error::from_boxed(fatal("bad key")).context("the call"))
        }
    }
    struct Patient(Runner<Doomed>);
    #[workflow]
    impl Patient {
        #[step(attempts = 2)]
        async fn delegate(&self, _: StartEvent<()>, ctx: Context) -> Result<StopEvent<()>> {
            Ok(StopEvent(ctx.child(&self.0, ()).await?))
        }
    }
    let error = Patient(Runner::new(Doomed)).run(()).await.unwrap_err();
    assert_eq!(error.to_string(), "step `delegate` failed after 2 attempts: step `fail` failed: the call");
}
