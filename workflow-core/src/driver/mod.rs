//! Carries out the scheduler's actions on tokio.
//!
//! The files here are the public handles. `live` is the run behind them, and `stored` takes runs up from a store.

mod any_run;
mod any_runner;
mod child;
mod descendants;
mod errors;
mod events;
mod live;
mod options;
mod random;
mod recovered;
mod resume;
mod run;
mod run_diagram;
mod runner;
mod snapshot;
mod stepper;
mod stored;
mod sync_future;
mod workflow;

pub use any_run::AnyRun;
pub use any_runner::AnyRunner;
pub use errors::{AnswerError, SendError};
pub use events::Events;
pub use live::journal::within_writer;
pub use options::{RunOptions, Start};
pub use random::random;
pub use recovered::Recovered;
pub use run::{Run, RunHandle};
pub use runner::Runner;
pub use snapshot::{Snapshot, read_state};
pub use stepper::Stepper;
pub use stored::{History, HistoryEntry, Prune, RefusedRun};
pub use workflow::Workflow;
