//! When a task that makes one call after another lets other tasks run.
//!
//! Making way wakes a second thread, which costs far more than an empty call. So a chain does it about once a
//! millisecond, and a step that does any I/O draws on tokio's budget itself.

use std::time::Duration;

use tokio::time::Instant;

/// How many calls count as one operation toward tokio's cooperative budget, and share one look at the clock.
const CALLS_PER_PAUSE: u32 = 32;

/// How long a chain of calls may keep its thread. The budget is the bound where the clock is paused.
const TURN: Duration = Duration::from_millis(1);

/// What a task does between two calls.
pub enum Pause {
    ConsumeBudget,
    Yield,
}

/// One task's chain of calls.
#[derive(Default)]
pub struct Chain {
    calls: u32,
    /// When its turn began. A short chain never reads the clock.
    since: Option<Instant>,
}

impl Chain {
    /// Counts a call that has ended. The first has a pause, so that a loop of short runs makes way too.
    #[inline]
    pub fn pause_after_call(&mut self) -> Option<Pause> {
        let earlier = self.calls;
        self.calls = earlier.wrapping_add(1);
        if !earlier.is_multiple_of(CALLS_PER_PAUSE) {
            None
        } else if earlier > 0 && self.is_turn_over() {
            Some(Pause::Yield)
        } else {
            Some(Pause::ConsumeBudget)
        }
    }

    fn is_turn_over(&mut self) -> bool {
        let now = Instant::now();
        let is_over = now - *self.since.get_or_insert(now) >= TURN;
        if is_over {
            self.since = None;
        }
        is_over
    }
}
