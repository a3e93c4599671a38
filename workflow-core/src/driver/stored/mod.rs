//! What a runner does with the runs in its store: taking them up, listing, checking, pruning and history.

mod admin;
mod attach;
mod claim;
mod history;

pub use admin::{Prune, RefusedRun};
pub use history::{History, HistoryEntry};
