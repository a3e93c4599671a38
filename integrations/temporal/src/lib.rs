//! Runs unchanged workflows across machines, on [Temporal](https://temporal.io).
//!
//! A run is one Temporal workflow, which holds the same scheduler as a local run. Each call of a step is an
//! activity. A [`Worker`] executes both, and a [`Client`] starts and steers runs from any process.
//!
//! ```no_run
//! use workflow_core::prelude::*;
//! use workflow_temporal::{Config, Temporal};
//!
//! struct Greeter;
//!
//! #[workflow]
//! impl Greeter {
//!     #[step]
//!     async fn greet(&self, name: StartEvent<String>) -> StopEvent<String> {
//!         StopEvent(format!("Hello, {}", name.0))
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<()> {
//!     let temporal = Temporal::connect(Config::new().address("127.0.0.1:7233")).await?;
//!     let runner = Runner::new(Greeter);
//!     tokio::spawn(temporal.worker().workflow(&runner).run_until(std::future::pending()));
//!     println!("{}", temporal.client(&runner).run("fleet".to_owned()).await?);
//!     Ok(())
//! }
//! ```
//!
//! # Features
//! - `server`: a [`Client`] is a backend for `workflow-server`.

mod client;
mod config;
mod connection;
mod error;
mod host;
mod rpc;
#[cfg(feature = "server")]
mod server;
mod wire;
mod worker;

pub use client::{Client, RemoteEvents, RemoteRun};
pub use config::Config;
pub use connection::Temporal;
pub use error::Error;
pub use host::replay;
pub use worker::Worker;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/temporal.md")]
struct Manual;
