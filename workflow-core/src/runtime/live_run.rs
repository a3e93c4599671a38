//! One run in this process: its lifecycle, and what the runtime holds for it, behind one lock.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::task::Waker;
use std::time::SystemTime;

use tokio::runtime::Handle;
use tokio::sync::{Notify, OwnedSemaphorePermit, oneshot};
use tracing::Span;
use tracing::field::Empty;
use workflow_engine::collections::Seldom;
use workflow_engine::commands::Refusal;
use workflow_engine::journal::StoreLimits;
use workflow_engine::lifecycle::{Lifecycle, StreamTail};
use workflow_engine::scheduler::{Outcome, QuestionId, Scheduler};

use super::attempts::Attempts;
use super::clock::Clock;
use super::config::Config;
use super::registry::Registry;
use super::stopping::Stopping;
use super::timer::Timer;
use crate::metrics::RunGauges;
use crate::step::RunValues;
use crate::store::Subscription;
use crate::sync::lock;

/// Where the reply to a command goes.
pub type Caller = oneshot::Sender<Result<(), Refusal>>;

/// What a run's handles, tasks and timer share.
pub struct LiveRun {
    pub config: Arc<Config>,
    /// That of its runner, which may be gone.
    pub(super) registry: Weak<Registry<Self>>,
    /// Made on first use, since a run without a handle seldom needs one.
    id: OnceLock<Arc<str>>,
    /// Tells it from a later run with its id.
    pub(super) tag: u32,
    pub(super) runtime: Handle,
    /// Whether a handle, a store or `verbose` may read its stream. Only such a run can be resumed.
    pub(super) has_stream: bool,
    state: Mutex<State>,
    /// Notified after every change, while `State::watched` is set.
    pub(super) changed: Notify,
    pub(super) ended: Notify,
}

pub struct State {
    pub lifecycle: Lifecycle<Caller>,
    pub resources: Resources,
    /// The last question that `next_question` gave out.
    pub last_question: Option<QuestionId>,
    /// Whether anybody waits on `LiveRun::changed`.
    pub(super) watched: bool,
}

/// What the lifecycle's actions act on.
#[derive(Default)]
pub struct Resources {
    pub attempts: Attempts,
    /// The stream's latest items, up to the lifecycle's `next_seq`.
    pub stream_tail: StreamTail,
    /// Kept while the run is unloaded, and dropped at its end.
    pub(super) values: Option<Arc<RunValues>>,
    /// Its number and time of creation, once a reader has found that these are its own.
    pub(super) place_in_store: Option<Box<(u64, SystemTime)>>,
    /// The attempts that are held until the store has caught up with what they published.
    pub(super) publishers: Seldom<Vec<Waker>>,
    pub(super) clock: Clock,
    pub(super) timer: Option<Timer>,
    /// Its place under `max_runs`.
    pub(super) place: Option<OwnedSemaphorePermit>,
    pub(super) span: Option<Box<Span>>,
    pub(super) stopping: Option<Box<Stopping>>,
    pub(super) inbox: Option<Box<Inbox>>,
    pub(super) gauges: RunGauges,
}

pub(super) struct Inbox {
    pub(super) _subscription: Subscription,
    /// How often it has been woken since a task began to read it; 0 while none does.
    pub(super) rings: u64,
    /// The numbers of the last page that was taken. A store that does not keep verdicts would have it applied for ever.
    pub(super) taken: Box<[u64]>,
}

impl LiveRun {
    /// # Panics
    /// Outside a tokio runtime.
    #[inline]
    pub(super) fn new(
        config: &Arc<Config>,
        registry: Weak<Registry<Self>>,
        id: Option<Arc<str>>,
        mut lifecycle: Lifecycle<Caller>,
    ) -> Arc<Self> {
        if let Some(store) = &config.store {
            let (max_record_bytes, keep_history) = (store.max_record_bytes(), config.keep_history);
            let limits = StoreLimits { max_record_bytes, keep_history, ..StoreLimits::default() };
            lifecycle.limit_store(limits, config.max_crashes);
        }
        let has_ended = lifecycle.outcome().is_some();
        let run = Arc::new(Self {
            config: config.clone(),
            registry,
            id: id.map_or_else(OnceLock::new, OnceLock::from),
            tag: lifecycle.scheduler().map_or(0, Scheduler::tag),
            runtime: Handle::current(),
            has_stream: lifecycle.has_stream(),
            state: Mutex::new(State {
                lifecycle,
                resources: Resources::default(),
                last_question: None,
                watched: false,
            }),
            changed: Notify::new(),
            ended: Notify::new(),
        });
        let span = tracing::info_span!(
            "workflow.run",
            otel.name = &*config.deployment.name,
            workflow = &*config.deployment.name,
            run_id = &**run.id(),
            outcome = Empty,
            error = Empty,
            otel.status_code = Empty,
        );
        if !span.is_disabled() && !has_ended {
            run.lock().resources.span = Some(Box::new(span));
        }
        run
    }

    pub fn id(&self) -> &Arc<str> {
        self.id.get_or_init(crate::random::run_id)
    }

    /// Locks the run to look at it. Changes go through [`update`](Self::update).
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Waits until `look` finds something.
    pub async fn until<T>(&self, mut look: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            {
                let mut state = self.lock();
                if let Some(found) = look(&mut state) {
                    return found;
                }
                state.watched = true;
            }
            changed.await;
        }
    }

    pub async fn finished(&self) -> Outcome {
        loop {
            let ended = self.ended.notified();
            if let Some(outcome) = self.lock().lifecycle.outcome() {
                return outcome.clone();
            }
            ended.await;
        }
    }

    pub(super) fn unregister(self: &Arc<Self>) {
        if let Some(registry) = self.registry.upgrade() {
            registry.remove(self.id(), self);
        }
    }
}

/// A run is dropped before its end only with its runtime, or with its runner while it waits.
impl Drop for LiveRun {
    fn drop(&mut self) {
        if let Some(store) = &self.config.store
            && let Some(lease) = self.lock().lifecycle.take_lease()
        {
            drop(store.release(lease));
        }
    }
}
