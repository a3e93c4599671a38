//! Does on tokio what a run's lifecycle says. Nothing here knows the public handles.
//!
//! A run has no task of its own. Whoever has an input locks the [`LiveRun`], feeds its lifecycle, and performs the
//! actions that come out. Those that take time become tasks, and a run that only waits is just data.
//!
//! Each module uses only those declared above it.

// Parts that know no run.
pub mod clock;
mod config;
mod fairness;
mod registry;
mod stopping;
pub mod store_reads;
mod store_writes;
mod task;
mod timer;
mod verbose;

// One run.
mod attempts;

pub mod known_workflows;
mod live_run;

mod actions;

mod worker;

mod access;
mod inbox;
mod suspects;

// One runner's runs.
mod runs;

mod take_up;

mod remote;
mod supervisor;

pub use config::Config;
pub use live_run::{LiveRun, State};
pub use remote::{Changes, Remote};
pub use runs::{Runs, Starter};
pub use store_writes::within_writer;
pub use take_up::{Purpose, overlap};
