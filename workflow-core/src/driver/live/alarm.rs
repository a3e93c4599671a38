//! A run's next deadline, kept without a task: the timer's waker spawns one when it is due.

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use tokio::time::Sleep;

use super::shared::{Shared, Turn};
use crate::scheduler::{Input, Outcome, RunError, Scheduler, Time};
use crate::store::StoreErrorKind;

/// Later deadlines are reached in stages, since tokio's timers end at about two years.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);

const RELOAD_AFTER: Duration = Duration::from_secs(5);

pub struct Alarm {
    at: Time,
    _sleep: Pin<Box<Sleep>>,
}

/// Keeps the run alive until then, even if nobody holds a handle.
struct Ring(Arc<Shared>);

impl Wake for Ring {
    fn wake(self: Arc<Self>) {
        self.0.runtime.spawn(self.0.clone().ring());
    }
}

impl Turn<'_> {
    #[inline]
    pub fn set_alarm(&mut self) {
        let timeless =
            self.core.scheduler.as_ref().is_some_and(|scheduler| scheduler.next_deadline().is_none());
        if !timeless || self.core.alarm.is_some() || self.core.durable.is_some() {
            self.move_alarm();
        }
    }

    #[inline(never)]
    fn move_alarm(&mut self) {
        let deadline = match &self.core.scheduler {
            Some(scheduler) => scheduler.next_deadline(),
            None => self.core.durable.as_ref().and_then(|durable| durable.wake_at),
        };
        let at = deadline.into_iter().chain(self.unload_at()).min().filter(|_| self.core.closing.is_none());
        if at != self.core.alarm.as_ref().map(|alarm| alarm.at) {
            self.core.alarm = at.and_then(|at| self.arm(at));
        }
    }

    fn arm(&mut self, at: Time) -> Option<Alarm> {
        let _runtime = self.shared.runtime.enter();
        let delay = at.since(self.now()).min(LONGEST);
        // Nothing but this panic tells that a runtime has no timers, and the run would be left to hang.
        let Ok(mut sleep) = std::panic::catch_unwind(|| Box::pin(tokio::time::sleep(delay))) else {
            let reason =
                "the run needs a timer, but its tokio runtime has none; build that with `enable_time`";
            self.close(Outcome::Failed(RunError::invalid(reason)));
            return None;
        };
        let waker = Waker::from(Arc::new(Ring(self.shared.clone())));
        if Pin::new(&mut tokio::task::coop::unconstrained(&mut sleep))
            .poll(&mut Context::from_waker(&waker))
            .is_ready()
        {
            waker.wake();
        }
        Some(Alarm { at, _sleep: sleep })
    }
}

impl Shared {
    async fn ring(self: Arc<Self>) {
        let must_load = self.turn(|turn| {
            turn.core.alarm = None;
            let floor = turn.core.scheduler.as_deref().map(Scheduler::now).unwrap_or_default();
            let now = turn.core.clock.sync(floor);
            let Some(scheduler) = &turn.core.scheduler else {
                let due = turn
                    .core
                    .durable
                    .as_ref()
                    .and_then(|durable| durable.wake_at)
                    .is_some_and(|at| at <= now);
                if !due {
                    turn.set_alarm();
                }
                return due;
            };
            if scheduler.next_deadline().is_some_and(|at| at <= now) {
                turn.signal(Input::Tick);
            } else if turn.unload_at().is_some_and(|at| at <= now) {
                turn.unload();
            }
            turn.set_alarm();
            false
        });
        if must_load && let Err(error) = self.load().await {
            tracing::error!(run_id = &**self.id(), %error, "a run whose timer is due could not be loaded");
            self.turn(|turn| match &error {
                // Nobody may be there to notice that it stopped, so it tries until the store is back.
                RunError::Store(store) if store.kind() == StoreErrorKind::Io => {
                    let again = turn.now() + RELOAD_AFTER;
                    turn.core.durable.iter_mut().for_each(|durable| durable.wake_at = Some(again));
                    turn.set_alarm();
                }
                _ => turn.close(Outcome::Failed(error)),
            });
        }
    }
}
