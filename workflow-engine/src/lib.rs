//! All that decides what a workflow run does, with no runtime, clock, lock, task or I/O.
//!
//! Programs depend on `workflow-core`, which re-exports what they need. This crate serves the runtimes and stores of
//! the same repository, is versioned with them, and may change in any release.
//!
//! Each module uses only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | [`collections`] | Maps and lists that keep a waiting run small |
//! | [`event`] | The types of a step's signature, and their untyped form |
//! | [`graph`] | The constant routing table, its checks and its diagrams |
//! | [`store`] | What goes into a store and comes out of it |
//! | [`rules`] | The versions of the scheduler's rules, and how they differ |
//! | [`scheduler`] | Routes events to calls |
//! | [`recall`] | How a step that starts again recognises what it did before |
//! | [`retry`] | Whether a failed or lost attempt is followed by another |
//! | [`provided`], [`options`], [`snapshot`] | A run's unstored values, its options, and a run as a value |
//! | [`deployment`] | Whether a run fits the code |
//! | [`commands`] | The checks of answers and events from outside |
//! | [`journal`] | The records of a stored run, and their replay |
//! | [`lifecycle`] | A run's whole life around the scheduler: admitting, committing, unloading and ending |
//! | [`ext`] | Methods that runtimes need on the types that users see |

/// Unwraps what an invariant says is there. If it is not, a debug build panics, and a release build returns from
/// the function or does what follows `else`, so that one broken run cannot take the process with it.
macro_rules! invariant {
    ($option:expr) => {
        invariant!($option, else return Default::default())
    };
    ($option:expr, else $otherwise:expr) => {
        match $option {
            Some(value) => value,
            None => {
                debug_assert!(false, concat!("`", stringify!($option), "` must exist"));
                $otherwise
            }
        }
    };
}

pub mod collections;
pub mod commands;
pub mod deployment;
pub mod event;
pub mod ext;
pub mod graph;
pub mod journal;
pub mod lifecycle;
pub mod options;
pub mod provided;
pub mod recall;
pub mod retry;
pub mod rules;
pub mod scheduler;
pub mod snapshot;
pub mod store;
