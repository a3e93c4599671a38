//! The work that a run's actions leave to be done once its lock is released.

use std::pin::Pin;
use std::sync::Arc;

use tokio::sync::{AcquireError, OwnedSemaphorePermit};
use tracing::Span;
use workflow_engine::collections::Seldom;
use workflow_engine::lifecycle::Write;
use workflow_engine::scheduler::Launch;

use crate::step::{ChildCode, Mailbox};

pub enum Task {
    Call(Call),
    Chore(Chore),
}

/// An attempt that is ready to run.
pub struct Call {
    pub launch: Box<Launch>,
    pub mailbox: Option<Arc<Mailbox>>,
    /// `None` for a step of the root workflow.
    pub child: Option<Box<ChildCode>>,
    pub span: Option<Box<Span>>,
}

/// Work that runs no step.
pub enum Chore {
    WakeWriter,
    Write(Box<Write>),
    Load,
    WaitForPlace(Place),
}

/// A run's place in the queue for `max_runs`.
pub type Place = Pin<Box<dyn Future<Output = Result<OwnedSemaphorePermit, AcquireError>> + Send>>;

/// A list that does not allocate for a single task, which is what most inputs lead to.
#[derive(Default)]
pub struct Tasks {
    first: Option<Task>,
    rest: Seldom<Vec<Task>>,
}

impl Tasks {
    #[inline(always)]
    pub fn push(&mut self, task: Task) {
        if self.first.is_none() { self.first = Some(task) } else { self.rest.push(task) }
    }

    /// The task, if there is exactly one.
    pub fn only(&self) -> Option<&Task> {
        self.first.as_ref().filter(|_| self.rest.is_empty())
    }

    pub fn take_first(&mut self) -> Option<Task> {
        self.first.take()
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Task> + use<> {
        self.first.take().into_iter().chain(self.rest.take())
    }
}

impl From<Task> for Tasks {
    fn from(task: Task) -> Self {
        Self { first: Some(task), rest: Seldom::default() }
    }
}
