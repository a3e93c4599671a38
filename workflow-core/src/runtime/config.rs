//! The settings that a runner shares with its runs.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use workflow_engine::deployment::Deployment;
use workflow_engine::ext::RunErrorExt;
use workflow_engine::scheduler::RunError;

use crate::step::{Code, Providers};
use crate::store::RunStore;

/// A stored run reads older items from its store.
const STORED_TAIL: usize = 1_024;

#[derive(Clone)]
pub struct Config {
    pub code: Arc<dyn Code>,
    pub providers: Providers,
    pub deployment: Deployment,
    pub verbose: bool,
    pub stream_capacity: usize,
    /// The places under `max_runs`.
    pub places: Option<Arc<Semaphore>>,
    pub store: Option<Arc<dyn RunStore>>,
    pub unload_after: Duration,
    pub max_crashes: u32,
    pub keep_history: Option<Duration>,
}

impl Config {
    pub fn new(code: Arc<dyn Code>) -> Self {
        Self {
            deployment: Deployment {
                find_workflows: super::known_workflows::find,
                ..Deployment::new(code.graph())
            },
            code,
            providers: Providers::default(),
            verbose: false,
            stream_capacity: 65_536,
            places: None,
            store: None,
            unload_after: Duration::from_secs(60),
            max_crashes: 10,
            keep_history: None,
        }
    }

    pub fn require_store(&self) -> Result<&Arc<dyn RunStore>, RunError> {
        let missing = || RunError::invalid("this runner has no store; give it one with `Runner::store`");
        self.store.as_ref().ok_or_else(missing)
    }

    /// How many of its latest items a run keeps in memory.
    #[inline]
    pub fn tail_length(&self) -> usize {
        if self.store.is_some() { self.stream_capacity.min(STORED_TAIL) } else { self.stream_capacity }
    }

    /// How long a run or a step may only wait before it leaves memory. Without a store it never does.
    pub fn unloads_after(&self) -> Option<Duration> {
        self.store.as_ref().map(|_| self.unload_after)
    }
}
