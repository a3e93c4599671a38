//! The server, driven over HTTP.

mod answers;
mod client;
mod describing;
mod durable;
mod fuzz;
mod outage;
mod peers;
#[cfg(unix)]
mod process;
mod runs;
mod safety;
mod streams;
mod unique_ids;
mod workflows;
