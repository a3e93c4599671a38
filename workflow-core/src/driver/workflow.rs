//! The trait that `#[workflow]` implements.

use std::future::Future;
use std::sync::Arc;

use super::AnyRunner;
use crate::event::{Payload, Stored};
use crate::graph::Graph;
use crate::scheduler::RunError;
use crate::step::{Code, Invocation, RetryPolicy, StepFuture};

/// A type whose methods are steps. Implemented by `#[workflow]`, and not by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a workflow",
    note = "put `#[workflow]` on the impl block that holds its steps"
)]
pub trait Workflow: Send + Sync + Sized + 'static {
    /// The `T` of its `StartEvent<T>`.
    type Input: Stored;
    /// The `T` of its `StopEvent<T>`.
    type Output: Stored;

    /// Its steps and events, for diagrams and schemas.
    fn graph() -> Graph;

    /// Runs it once, with default options. A [`Runner`](super::Runner) has the options, and can run it many times.
    ///
    /// # Cancel safety
    /// Dropping the future stops the run's work.
    fn run(self, input: Self::Input) -> impl Future<Output = Result<Self::Output, RunError>> + Send {
        async move { AnyRunner::new(Arc::new(self), Self::graph()).run_to_end(Payload::new(input)).await.result() }
    }

    /// Calls step number `step`.
    #[doc(hidden)]
    fn __call<'a>(&'a self, step: usize, call: &'a mut Invocation) -> StepFuture<'a>;

    /// Evaluates the `retry` option of step number `step`.
    #[doc(hidden)]
    fn __retry(&self, _step: usize) -> Option<RetryPolicy> {
        None
    }
}

impl<W: Workflow> Code for W {
    fn table(&self) -> &'static crate::graph::table::Table {
        W::graph().table
    }

    fn call<'a>(&'a self, step: usize, call: &'a mut Invocation) -> StepFuture<'a> {
        self.__call(step, call)
    }

    fn retry(&self, step: usize) -> Option<RetryPolicy> {
        self.__retry(step)
    }
}
