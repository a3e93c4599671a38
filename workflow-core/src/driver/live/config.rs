//! The settings that a runner shares with its runs.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Semaphore;

use super::registry::Registry;
use crate::driver::snapshot::Snapshot;
use crate::event::{Name, Result};
use crate::graph::Graph;
use crate::scheduler::{Limits, PlanRef};
use crate::step::Code;
use crate::store::RunStore;

#[derive(Clone)]
pub struct Config {
    pub code: Arc<dyn Code>,
    pub graph: Graph,
    pub plan: PlanRef,
    pub name: Name,
    pub limits: Limits,
    pub verbose: bool,
    pub stream_capacity: usize,
    pub gate: Option<Arc<Semaphore>>,
    pub store: Option<Arc<dyn RunStore>>,
    pub unload_after: Duration,
    pub migrations: Vec<Arc<Migration>>,
    pub registry: Weak<Registry>,
}

pub type Migration = dyn Fn(&mut Snapshot) -> Result<()> + Send + Sync;
