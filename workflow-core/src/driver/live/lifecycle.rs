//! How a run begins, gets its place under `max_runs`, and comes to an end.

use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Waker};

use tokio::sync::{Notify, OwnedSemaphorePermit};
use tracing::field::Empty;

use super::config::Config;
use super::shared::{Core, Shared, Turn};
use super::stream::Stream;
use crate::scheduler::{Detail, Input, ItemKind, Outcome, RunError, Scheduler, StreamItem};

/// A stored run reads older items from its store.
const STORED_TAIL: usize = 1_024;

impl Shared {
    /// A run that nothing has been applied to yet.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    #[inline]
    pub fn new(
        config: &Arc<Config>,
        id: Option<Arc<str>>,
        mut scheduler: Box<Scheduler>,
        detail: Detail,
    ) -> Arc<Self> {
        scheduler.set_detail(detail);
        let capacity = if config.store.is_some() {
            config.stream_capacity.min(STORED_TAIL)
        } else {
            config.stream_capacity
        };
        let shared = Arc::new(Self {
            config: config.clone(),
            id: id.map_or_else(OnceLock::new, OnceLock::from),
            runtime: tokio::runtime::Handle::current(),
            has_stream: detail != Detail::Silent,
            core: Mutex::new(Core {
                scheduler: Some(scheduler),
                stream: Stream::new(capacity),
                ..Core::default()
            }),
            progress: Notify::new(),
            ended: Notify::new(),
        });
        let span = tracing::info_span!(
            "workflow.run",
            otel.name = &*config.name,
            workflow = &*config.name,
            run_id = &**shared.id(),
            outcome = Empty,
            error = Empty,
            otel.status_code = Empty,
        );
        if !span.is_disabled() {
            shared.lock().span = Some(Box::new(span));
        }
        shared
    }

    /// Stops the work of a run whose owner was dropped.
    pub fn abandon(self: &Arc<Self>) {
        self.turn(|turn| {
            if !turn.core.concluded {
                turn.remember_closing();
                turn.stop_run();
            }
        });
    }
}

impl Turn<'_> {
    /// Lets calls start: now, or when the runs before this one have made room.
    #[inline]
    pub fn admit(&mut self) {
        let Some(gate) = self.shared.config.gate.clone() else { return self.activate(None) };
        // Polled here, so that runs queue in the order they were started and not in that of their tasks.
        let mut permit = Box::pin(tokio::task::coop::unconstrained(gate.acquire_owned()));
        if let Poll::Ready(permit) = Pin::new(&mut permit).poll(&mut Context::from_waker(Waker::noop())) {
            return self.activate(permit.ok());
        }
        if self.core.scheduler.as_deref().is_some_and(Scheduler::is_active) {
            self.signal(Input::Pause);
        }
        let shared = self.shared.clone();
        self.shared.runtime.spawn(async move {
            // A run that ends while it waits leaves the queue.
            let mut ended = std::pin::pin!(shared.finished());
            let permit = std::future::poll_fn(|cx| match ended.as_mut().poll(cx) {
                Poll::Ready(_) => Poll::Ready(None),
                Poll::Pending => permit.as_mut().poll(cx).map(Result::ok),
            });
            let permit = permit.await;
            shared.turn(|turn| turn.activate(permit));
        });
    }

    #[inline]
    fn activate(&mut self, permit: Option<OwnedSemaphorePermit>) {
        if self.core.closing.is_some() || self.core.draining {
            return;
        }
        self.core.permit = permit;
        if self.core.scheduler.as_deref().is_some_and(|scheduler| !scheduler.is_active()) {
            self.signal(Input::Activate);
        }
    }

    pub fn fail_to_begin(&mut self, error: RunError) {
        self.core.durable = None;
        self.core.scheduler = None;
        self.close(if matches!(error, RunError::Stopped) {
            Outcome::Stopped
        } else {
            Outcome::Failed(error)
        });
    }

    /// Stops the run's work without cancelling the run. One whose end is decided is left to reach it.
    pub fn stop_run(&mut self) {
        if self.core.scheduler.as_ref().is_none_or(|scheduler| scheduler.outcome().is_none()) {
            self.close(Outcome::Stopped);
        }
    }

    /// Decides the outcome and stops every attempt. The scheduler is left as it is, and so stays resumable.
    pub fn close(&mut self, outcome: Outcome) {
        if self.core.closing.is_none() {
            self.core.closing = Some(outcome);
            self.core.alarm = None;
            self.core.attempts.ids().into_iter().for_each(|call| self.stop(call));
        }
        self.conclude_when_still();
    }

    pub fn conclude_when_still(&mut self) {
        match (&self.core.closing, &self.core.durable) {
            _ if self.core.concluded || !self.core.attempts.is_empty() => {}
            (None, _) => {}
            // The writer first stores what is left, and gives up the lease.
            (Some(_), Some(_)) => self.write(),
            (Some(_), None) => self.conclude(),
        }
    }

    /// Makes the outcome public.
    pub fn conclude(&mut self) {
        let Some(outcome) = &self.core.closing else { return };
        if let Some(span) = self.core.span.take() {
            span.record(
                "outcome",
                if matches!(outcome, Outcome::Stopped) { "stopped" } else { outcome.status().as_str() },
            );
            if let Some(error) = outcome.error() {
                span.record("error", error.to_string()).record("otel.status_code", "ERROR");
            }
        }
        if self.shared.has_stream {
            let kind = ItemKind::Ended(outcome.clone());
            let now = self.now();
            self.show(StreamItem::new(self.core.stream.next_seq(), now, None, kind));
            self.shared.unregister();
        }
        (self.core.concluded, self.core.permit) = (true, None);
        self.shared.ended.notify_waiters();
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.has_stream && !self.lock().concluded {
            self.forget_closing();
            self.release_lease();
        }
    }
}
