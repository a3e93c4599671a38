//! Runs one attempt to its end: waiting for its limit, catching panics, keeping its timeout, and deciding on a retry.

use std::future::{Future, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::time::Instant;

use super::blocking::Blocking;
use super::watch::Watch;
use super::{Code, Invocation, Mailbox, StepFuture};
use crate::limit::Place;
use crate::metrics::Stopwatch;
use workflow_engine::event::{Shape, StepError};
use workflow_engine::ext::{GraphExt, StepErrorExt};
use workflow_engine::retry::retry_in;
use workflow_engine::scheduler::Ending;

/// An attempt that is ready to run.
pub struct Attempt<'a> {
    /// The workflow.
    pub code: &'a Arc<dyn Code>,
    /// The step's number in it.
    pub step: usize,
    /// What the scheduler asked for.
    pub call: &'a mut Invocation,
    /// Drops the attempt once it has only waited for this long.
    pub unload_after: Option<Duration>,
}

impl Attempt<'_> {
    /// Runs the step. Its future has been dropped when this returns; a plain `fn` has returned.
    ///
    /// `stopped` says whether to give up, and if not, must wake the waker when that changes. It is told whether
    /// the step has begun, which one that still waits for its limit has not.
    /// `run_id` seeds the jitter. The ending is boxed, since each move of one stalls the processor.
    #[inline]
    #[expect(
        clippy::manual_async_fn,
        reason = "an `async fn` would hold its arguments twice, in every waiting step"
    )]
    pub fn run<'id>(
        self,
        mut stopped: impl FnMut(&Waker, bool) -> bool,
        run_id: impl FnOnce() -> &'id str,
    ) -> impl Future<Output = Box<Ending>> {
        async move {
            let Some(info) = self.code.graph().table().steps.get(self.step) else {
                return failed(StepError::permanent("the workflow has no such step"));
            };
            let place = if info.limit {
                let waited = Stopwatch::start();
                match Box::pin(wait_for_limit(&**self.code, self.step, &mut stopped)).await {
                    Ok(place) => {
                        waited.passed_limit(self.code.graph(), info.name);
                        place
                    }
                    Err(ending) => return Box::new(ending),
                }
            } else {
                None
            };
            let began = (info.retry || info.attempts > 1 || info.timeout.is_some()).then(Instant::now);
            let (mailbox, took) = (self.call.mailbox.clone(), Stopwatch::start());
            let mut ending = if info.blocking {
                let call = self.call.take();
                Box::pin(run_blocking(self.code.clone(), self.step, call, mailbox, place, stopped)).await
            } else {
                let mut watch =
                    Watch::new(self.call.mailbox.as_ref(), began.zip(info.timeout), self.unload_after, place);
                let mut future = Guarded { future: Some(self.code.call(self.step, self.call)), mailbox };
                let mut first = true;
                let mut ending = poll_fn(|cx| {
                    // Most steps that are quick never wait, and so never have to look.
                    if !first && stopped(cx.waker(), true) {
                        return Poll::Ready(Box::new(Ending::Stopped));
                    }
                    let poll = match &mut watch {
                        Some(watch) => {
                            watch.poll(cx, |cx| future.poll(cx)).map(|ending| ending.unwrap_or_else(Box::new))
                        }
                        None => future.poll(cx),
                    };
                    if poll.is_pending() && std::mem::take(&mut first) && stopped(cx.waker(), true) {
                        return Poll::Ready(Box::new(Ending::Stopped));
                    }
                    poll
                })
                .await;
                let fault = future.close();
                drop(future);
                complete(&mut ending, fault, self.call);
                ending
            };
            if cfg!(feature = "metrics") {
                took.attempt_ended(self.code.graph(), info.name, &ending);
            }
            if let (Ending::Failed { error, retry_in: delay }, Some(began)) = (&mut *ending, began) {
                let policy = || self.code.retry(self.step);
                *delay = retry_in(info, policy, run_id(), &self.call.launch, began.elapsed(), error);
            }
            ending
        }
    }
}

async fn wait_for_limit(
    code: &dyn Code,
    step: usize,
    stopped: &mut impl FnMut(&Waker, bool) -> bool,
) -> Result<Option<Arc<Place>>, Ending> {
    let limit = catch_unwind(AssertUnwindSafe(|| code.limit(step)))
        .map_err(|panic| Ending::Failed { error: StepError::panicked(&*panic), retry_in: None })?;
    let Some(limit) = limit else { return Ok(None) };
    let mut place = pin!(Place::take(limit));
    poll_fn(|cx| {
        if stopped(cx.waker(), false) {
            return Poll::Ready(Err(Ending::Stopped));
        }
        place.as_mut().poll(cx).map(|place| Ok(Some(place)))
    })
    .await
}

fn failed(error: StepError) -> Box<Ending> {
    Box::new(Ending::Failed { error, retry_in: None })
}

/// Adds the state that a step has written, or else the fault that its `Context` has met.
#[inline]
fn complete(ending: &mut Ending, fault: Option<StepError>, call: &mut Invocation) {
    match (&mut *ending, fault) {
        (Ending::Done { state, .. }, None) => *state = call.take_written(),
        (Ending::Done { .. } | Ending::Failed { .. }, Some(error)) => {
            *ending = Ending::Failed { error, retry_in: None }
        }
        _ => {}
    }
}

/// A step's future, whose panics go no further, and which is dropped only after its mailbox is closed.
struct Guarded<'a> {
    future: Option<StepFuture<'a>>,
    mailbox: Option<Arc<Mailbox>>,
}

impl Guarded<'_> {
    #[inline]
    fn close(&mut self) -> Option<StepError> {
        self.mailbox.as_deref().and_then(Mailbox::close)
    }

    #[inline(always)]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Box<Ending>> {
        let Some(future) = &mut self.future else { return Poll::Pending };
        let ending = |result| match result {
            Ok(output) => Box::new(Ending::Done { output, state: None }),
            Err(error) => failed(error),
        };
        catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(cx).map(ending)))
            .unwrap_or_else(|panic| Poll::Ready(failed(StepError::panicked(&*panic))))
    }
}

impl Drop for Guarded<'_> {
    #[inline]
    fn drop(&mut self) {
        self.close();
        // The panic hook has reported it, and the attempt is over either way.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(self.future.take())));
    }
}

async fn run_blocking(
    code: Arc<dyn Code>,
    step: usize,
    mut call: Invocation,
    mailbox: Option<Arc<Mailbox>>,
    place: Option<Arc<Place>>,
    mut stopped: impl FnMut(&Waker, bool) -> bool,
) -> Box<Ending> {
    let span = tracing::Span::current();
    let params = code.graph().table().steps.get(step).map_or(&[][..], |info| info.params);
    let emits = params.iter().any(|param| matches!(param, Shape::Emitter(_)));
    let task = Blocking::spawn(emits, move || {
        // A plain `fn` never waits, so one poll finishes it.
        let mut future = Guarded { future: Some(code.call(step, &mut call)), mailbox: None };
        let step = || future.poll(&mut Context::from_waker(Waker::noop()));
        let poll = span.in_scope(|| Place::scope(place.as_ref(), step));
        drop(future);
        (poll, call)
    });
    let mut task = match task {
        Ok(task) => task,
        Err(error) => {
            return failed(StepError::new(format!("the step could not get a thread: {error}")));
        }
    };
    // A runtime that ends drops this future, and the thread must then wait for room no longer.
    let mut closer = Guarded { future: None, mailbox };
    let mut given_up = false;
    let joined = poll_fn(|cx| {
        if !given_up && stopped(cx.waker(), true) {
            given_up = true;
            closer.close();
            task.abort();
        }
        task.poll(cx)
    })
    .await;
    let fault = closer.close();
    match joined {
        // With its mailbox closed, it may have lost emitted items on the way.
        Some((Poll::Ready(mut ending), mut call)) if !(given_up && closer.mailbox.is_some()) => {
            complete(&mut ending, fault, &mut call);
            ending
        }
        _ => Box::new(Ending::Stopped),
    }
}
