//! The insides of a run. Nothing here knows the handles of the folder above.
//!
//! A run is a [`Shared`], whose mutable part, [`Core`], lies behind one lock; a [`Turn`] is that lock held. Each
//! file adds one concern to these. A run has no task of its own: whoever has an input takes a turn, feeds the
//! scheduler and performs what comes out. Calls run in `lane`s, and a run that only waits is just data.

mod access;
mod alarm;
pub mod clock;
mod config;
mod held;
pub mod journal;
mod lane;
mod lifecycle;
mod registry;
mod shared;
mod stream;
mod verbose;

pub use config::Config;
pub use held::Held;
pub use lane::Jobs;
pub use registry::Registry;
pub use shared::{Core, Refusal, Shared, Turn};
