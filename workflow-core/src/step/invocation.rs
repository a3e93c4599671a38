//! The values that the dispatcher makes a step's parameters from.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::Mailbox;
use workflow_engine::event::{Payload, Shape, StepError, Stored, Wire, wrong_input};
use workflow_engine::ext::{PayloadExt, StepErrorExt};
use workflow_engine::scheduler::Launch;

/// The arguments of one attempt.
pub struct Invocation {
    pub(crate) launch: Box<Launch>,
    /// Atomic only so that a step's future may hold a borrow of this and still be `Send`.
    taken: AtomicU32,
    default_state: OnceLock<Payload>,
    written: Option<Payload>,
    is_stored: bool,
    pub(super) mailbox: Option<Arc<Mailbox>>,
}

impl Invocation {
    /// `mailbox` is from [`Mailbox::open`].
    #[inline]
    pub fn new(launch: Box<Launch>, mailbox: Option<Arc<Mailbox>>, is_stored: bool) -> Self {
        Self {
            launch,
            taken: AtomicU32::new(0),
            default_state: OnceLock::new(),
            written: None,
            is_stored,
            mailbox,
        }
    }

    /// The next parameter that is not a reference: an input, `Context` or `Emitter`. Call in signature order.
    #[inline]
    pub fn param<T: Wire>(&self) -> Result<T, StepError> {
        if const { matches!(T::SHAPE, Shape::Context | Shape::Emitter(_)) } {
            return self.mailbox.as_ref().and_then(|mailbox| T::supply(mailbox)).ok_or_else(wrong_input);
        }
        let index = self.taken.load(Relaxed);
        self.taken.store(index + 1, Relaxed);
        T::take(self.launch.args.get(index as usize).ok_or_else(wrong_input)?)
    }

    /// For `&S`.
    pub fn state<S: Stored + Default>(&self) -> Result<&S, StepError> {
        let state = self
            .launch
            .state
            .as_ref()
            .unwrap_or_else(|| self.default_state.get_or_init(|| Payload::new(S::default())));
        state.get_ref().map_err(|error| StepError::permanent(format!("cannot read the state: {error}")))
    }

    /// For `&mut S`: a copy, which [`set_state`](Self::set_state) hands back after the step returns.
    pub fn state_copy<S: Stored + Default>(&self) -> Result<S, StepError> {
        if self.launch.state.is_some() { self.state().cloned() } else { Ok(S::default()) }
    }

    /// Sets the state that the call commits if it succeeds.
    pub fn set_state<S: Stored>(&mut self, state: S) {
        self.written = Some(match &self.launch.state {
            Some(earlier) if self.is_stored => earlier.followed_by(state),
            _ => Payload::new(state),
        });
    }

    /// A copy for another thread, which takes the arguments and the state with it.
    pub(super) fn take(&mut self) -> Self {
        let (args, state) = (std::mem::take(&mut self.launch.args), self.launch.state.take());
        Self::new(Box::new(Launch { args, state, ..Launch::default() }), self.mailbox.clone(), self.is_stored)
    }

    #[inline]
    pub(crate) fn into_launch(self) -> Box<Launch> {
        self.launch
    }

    #[inline]
    pub(super) fn take_written(&mut self) -> Option<Payload> {
        self.written.take()
    }
}
