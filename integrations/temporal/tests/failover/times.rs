//! The default times. The server's clock cannot be paused, so these wait in earnest.

use std::time::{Duration, Instant};

use tokio::sync::watch;
use workflow_core::ItemKind;
use workflow_core::prelude::*;
use workflow_temporal::Config;

use crate::LIMIT;
use crate::support::{Server, connect, play, read};
use crate::workflows::Proceed;

/// Waits for an answer, or else works for ever. Each attempt holds a receiver.
#[derive(Default)]
struct Idler(watch::Sender<()>);

#[workflow]
impl Idler {
    #[step(attempts = 100)]
    async fn idle(&self, asks: StartEvent<bool>, ctx: Context) -> Result<StopEvent<bool>> {
        let _alive = self.0.subscribe();
        self.0.send_replace(());
        Ok(StopEvent(if asks.0 { ctx.ask(Proceed).await? } else { std::future::pending().await }))
    }
}

async fn next_attempt(attempts: &watch::Sender<()>) {
    attempts.subscribe().changed().await.unwrap();
}

/// The upper bound only tells one default from another, and leaves room for a busy machine.
#[track_caller]
fn assert_took(began: Instant, seconds: u64) {
    assert!((seconds..seconds + 25).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());
}

#[test]
#[ignore = "needs `temporal` on PATH"]
fn slow_unloading_takes_5_seconds_a_takeover_10_grace_20_and_giving_up_30() {
    let server = Server::start(None, &[]);
    play(LIMIT, async {
        let (config, idler) = (Config::new().address(server.address()), Idler::default());
        let (attempts, runner) = (idler.0.clone(), Runner::new(idler));
        let (first, second) = (connect(config.clone()).await, connect(config).await);
        let client = first.client(&runner);
        let doomed = tokio::spawn(first.worker().workflow(&runner).run_until(std::future::pending()));

        let began = Instant::now();
        let asking = client.start(true).await.unwrap();
        asking.next_question().await.unwrap();
        attempts.closed().await;
        assert_took(began, 5);

        let began = Instant::now();
        tokio::join!(biased; next_attempt(&attempts), async { client.start(false).await.unwrap() });
        doomed.abort();
        let mut stopped = began;
        let taken_over = async {
            next_attempt(&attempts).await;
            assert_took(began, 10);
            stopped = Instant::now();
        };
        second.worker().workflow(&runner).run_until(taken_over).await.unwrap();
        assert_took(stopped, 20);

        let began = Instant::now();
        let error = asking.questions().await.unwrap_err();
        assert!(matches!(error, RunError::Store(_)), "{error}");
        // It does not begin a try that could not end in time.
        assert_took(began, 28);
    });
}

struct Stranger;

#[workflow(name = "Idler")]
impl Stranger {
    #[step]
    async fn greet(&self, asks: StartEvent<bool>) -> StopEvent<bool> {
        StopEvent(asks.0)
    }
}

#[test]
#[ignore = "needs `temporal` on PATH"]
fn slow_code_that_does_not_fit_is_tried_for_about_an_hour() {
    let server = Server::start(None, &[]);
    play(Duration::from_secs(7_200), async {
        let temporal = connect(Config::new().address(server.address())).await;
        tokio::spawn(temporal.worker().workflow(&Runner::new(Stranger)).run_until(std::future::pending()));
        let began = Instant::now();
        let run = temporal.client(&Runner::new(Idler::default())).start(true).await.unwrap();
        let error = run.result().await.unwrap_err().to_string();
        assert!(error.contains("`idle`") && error.contains("no longer in the workflow"), "{error}");
        let items = read(run.events()).await;
        let tries = items.iter().filter(|item| matches!(item.kind(), ItemKind::AttemptFailed { .. })).count();
        assert!(tries == 20 && began.elapsed().as_secs() > 50 * 60, "{tries} in {:?}", began.elapsed());
    });
}
