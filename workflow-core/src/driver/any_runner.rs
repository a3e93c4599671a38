//! The part of a runner that does not depend on its workflow's type.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::live::{Config, Core, Jobs, Registry, Shared};
use super::options::Start;
use super::random::random;
use super::{AnyRun, RunOptions};
use crate::event::{Payload, Result};
use crate::graph::Graph;
use crate::scheduler::{Detail, Input, Limits, Outcome, PlanRef, RunError, Scheduler};
use crate::step::Code;
use crate::store::RunStore;

/// A [`Runner`](super::Runner) whose workflow's type is forgotten, for servers and tools. Values go in as JSON.
#[derive(Clone)]
pub struct AnyRunner {
    pub(super) config: Arc<Config>,
    pub(super) registry: Arc<Registry>,
}

/// What the one who starts a run can then do with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Caller {
    HasHandle,
    Steps,
    Awaits,
}

impl AnyRunner {
    pub(super) fn new(code: Arc<dyn Code>, graph: Graph) -> Self {
        let registry = Arc::default();
        let config = Config {
            code,
            graph,
            plan: PlanRef::of(graph),
            name: graph.name().into(),
            limits: Limits::default(),
            verbose: false,
            stream_capacity: 65_536,
            gate: None,
            store: None,
            unload_after: Duration::from_secs(60),
            migrations: Vec::new(),
            registry: Arc::downgrade(&registry),
        };
        Self { config: Arc::new(config), registry }
    }

    /// Starts a detached run of a child workflow by itself.
    pub(crate) fn start_alone(code: Arc<dyn Code>, limits: Limits, input: Payload) -> AnyRun {
        let mut runner = Self::new(code.clone(), Graph::from_table(code.table()));
        let config = Arc::make_mut(&mut runner.config);
        (config.limits, config.stream_capacity) = (limits, usize::MAX);
        runner.begin(input, Start::default(), Caller::HasHandle)
    }

    /// The name that its runs are stored under.
    pub fn workflow_name(&self) -> &str {
        &self.config.name
    }

    /// The workflow's steps and events.
    pub fn graph(&self) -> Graph {
        self.config.graph
    }

    /// The store, if it has one.
    pub fn run_store(&self) -> Option<Arc<dyn RunStore>> {
        self.config.store.clone()
    }

    /// Starts a detached run.
    ///
    /// # Errors
    /// If `input` is not the workflow's input, and as [`Runner::start_with`](super::Runner::start_with).
    pub async fn start_json(
        &self,
        input: serde_json::Value,
        options: RunOptions,
    ) -> Result<AnyRun, RunError> {
        self.begin(self.check_input(input)?, options.check(self.graph())?, Caller::HasHandle).begun().await
    }

    pub(crate) fn check_input(&self, input: serde_json::Value) -> Result<Payload, RunError> {
        let info = self.config.graph.table.input;
        let input = Payload::from_json(input);
        let checked = input.check_nesting().and_then(|()| info.codec.check(&input)).map(|()| input);
        checked
            .map_err(|error| RunError::invalid(format!("the input is not a valid `{}`: {error}", info.name)))
    }

    /// The workflow, its plan and its limits, for another driver.
    pub(crate) fn parts(&self) -> (Arc<dyn Code>, PlanRef, Limits) {
        (self.config.code.clone(), self.config.plan.clone(), self.config.limits)
    }

    #[inline]
    fn scheduler(&self, input: Payload, state: Option<Payload>) -> Box<Scheduler> {
        Box::new(Scheduler::new(self.config.plan.clone(), self.config.limits, input, state, random() as u32))
    }

    /// Stops every run that was started, attached or recovered through this runner, and refuses new ones.
    ///
    /// No further step starts. Those under way get `grace` to finish, and are then dropped; a plain `fn` is
    /// waited for. The runs end as [`Outcome::Stopped`], not cancelled: a stored one can be attached again.
    ///
    /// A `run(..)` under way with no store belongs to its caller, who stops it by dropping the future.
    pub async fn shutdown(&self, grace: Duration) {
        let runs = self.registry.shut_down();
        let at_work = |core: &Core| {
            core.closing.is_none() && core.scheduler.as_ref().is_some_and(|run| run.attempts_running() > 0)
        };
        for run in &runs {
            run.turn(|turn| {
                turn.core.draining = true;
                if at_work(turn.core) { turn.signal(Input::Pause) } else { turn.stop_run() }
            });
        }
        let drain = async {
            for run in &runs {
                run.until(|core| (!at_work(core)).then_some(())).await;
                run.turn(|turn| turn.stop_run());
            }
        };
        let _ = tokio::time::timeout(grace, drain).await;
        runs.iter().for_each(|run| run.turn(|turn| turn.stop_run()));
        for run in runs {
            run.finished().await;
        }
    }

    /// Starts a run. What goes wrong once it exists is its outcome.
    pub(super) fn begin(&self, input: Payload, start: Start, caller: Caller) -> AnyRun {
        let Start { id, state, detail } = start;
        let shared = Shared::new(&self.config, id, self.scheduler(input, state), detail);
        let registered = self.registry.add(&shared);
        shared.turn(|turn| match registered.and_then(|()| turn.begin_journal(detail)) {
            Ok(()) => {
                turn.core.held = (caller == Caller::Steps).then(Box::default);
                turn.core.unattended = caller == Caller::Awaits;
                turn.admit();
            }
            Err(error) => turn.fail_to_begin(error),
        });
        AnyRun(shared)
    }

    /// Runs to the end. With no handle there is no stream to keep, and the caller's task is the first lane.
    pub(super) async fn run_to_end(&self, input: Payload) -> Outcome {
        if self.config.store.is_some() || self.config.verbose || self.registry.is_shut_down() {
            return Owner(self.begin(input, Start::default(), Caller::Awaits).0).0.finished().await;
        }
        let owner = Owner(Shared::new(&self.config, None, self.scheduler(input, None), Detail::Silent));
        let mut jobs = Jobs::default();
        let lone = owner.0.turn_with(&mut jobs, |turn| {
            turn.core.unattended = true;
            turn.admit();
            turn.lone_job()
        });
        if lone {
            owner.0.lane(&mut jobs).await;
        } else {
            owner.0.spawn(&mut jobs);
        }
        owner.0.finished().await
    }
}

/// Stops a run's work when dropped.
struct Owner(Arc<Shared>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.abandon();
    }
}

impl fmt::Debug for AnyRunner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner")
            .field("workflow", &self.config.name)
            .field("limits", &self.config.limits)
            .finish_non_exhaustive()
    }
}
